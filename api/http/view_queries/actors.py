"""Find what one actor has done in a scope, for the web view's list of scopes and its undo."""

from dataclasses import dataclass
from heapq import nlargest
from typing import Any

from ....ledger.base.times import BEGINNING, FOREVER, Calendar
from ....ledger.db.session import Session
from ....ledger.errors import NotFound
from ....ledger.queries.selection import Selection
from ....ledger.rules.intervals import add, within, without
from ....ledger.store.heads import Head
from ....ledger.store.reverts import CommitSet, Runs, read_reverts, runs_of, undone_by
from .log_pages import LogEntry, read_entries
from .windows import Window

_LATEST_COMMITS = 3
_ROWS_A_COMMIT = 4

_SELECT_BRANCHES_OF_ACTOR = """
SELECT b.name FROM everwas.branches b, LATERAL (
    SELECT FROM everwas.commits WHERE scope = %(scope)s AND branch = b.branch AND actor = %(actor)s
      AND recorded_at BETWEEN %(since)s AND %(until)s ORDER BY recorded_at, seq LIMIT 1) c
WHERE b.scope = %(scope)s AND b.branch > 0 AND b.closed IS NULL ORDER BY b.branch
"""


@dataclass(frozen=True)
class Trace:
    """A summary of one actor's commits in one scope.

    Attributes:
        scope: The scope's name.
        commits: How many commits on main are the actor's or hold a write of the actor's.
        live: How many of those have not been reverted.
        latest: The newest few of those commits.
        branches: The open branches and proposals on which the actor has also committed.
    """

    scope: str
    commits: int
    live: int
    latest: list[LogEntry]
    branches: list[str]


def trace(session: Session, main: Head, scope: str, only: Selection) -> Trace | None:
    """Summarise the commits that match `only`, which names an actor. Return None if none do."""
    picked = only.pick(session, main)
    times = {"since": only.since or BEGINNING, "until": only.through or FOREVER}
    rows = session.rows(_SELECT_BRANCHES_OF_ACTOR, main.params(actor=only.actor, **times))
    if not picked and not rows:
        return None
    reverted = undone_by(read_reverts(session, main))
    writes = {write for write in picked.writes if not reverted.has(*write)}
    live = CommitSet(without(picked.commits, reverted.commits), writes)
    seqs = _seqs(_commit_runs(picked))
    latest = read_entries(session, main, nlargest(_LATEST_COMMITS, seqs), _ROWS_A_COMMIT)
    return Trace(
        scope, len(seqs), len(_seqs(_commit_runs(live))), latest, [name for (name,) in rows]
    )


def revert_arguments(
    session: Session, head: Head, window: Window, actor: str | None
) -> dict[str, Any]:
    """Return the arguments with which `revert` undoes the window's commits, or only an actor's.

    A range of times usually selects exactly those commits. If a commit outside the window shares an
    instant with one inside, the commits are listed by number as well.
    """
    only = Selection.of(Calendar(), None, actor, window.first_at, window.last_at)
    touched = _commit_runs(only.pick(session, head))
    inside = within(touched, window.start + 1, window.end + 1)
    if not inside:
        raise NotFound("no commit in this window matches, so there is nothing to undo")
    arguments = {"by_actor": actor, "since": only.since, "until": only.until}
    return arguments | {"points": [] if inside == touched else _seqs(inside)}


def _commit_runs(picked: CommitSet) -> Runs:
    """Return the runs of commits that are in `picked`, wholly or by some of their writes."""
    runs = runs_of(seq for seq, _ in picked.writes)
    add(runs, picked.commits)
    return runs


def _seqs(runs: Runs) -> list[int]:
    return [seq for first, stop in runs for seq in range(first, stop)]
