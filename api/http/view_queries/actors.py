"""What one actor has done in a scope, for the web view's list across scopes and its undo."""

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
from .log_pages import Entry, read_entries
from .windows import Window

_LATEST = 3
_ROWS = 4

_BRANCHES_WRITTEN = """
SELECT b.name FROM everwas.branches b, LATERAL (
    SELECT FROM everwas.commits WHERE scope = b.scope AND branch = b.branch AND actor = %(actor)s
      AND recorded_at BETWEEN %(since)s AND %(until)s ORDER BY recorded_at, seq LIMIT 1) c
WHERE b.scope = %(scope)s AND b.branch > 0 AND b.closed IS NULL ORDER BY b.branch
"""


@dataclass(frozen=True)
class Trace:
    """How many `commits` an actor has on a scope's main, how many are `live`, and the `latest`.

    `branches` names the open branches and proposals on which the actor has committed too.
    """

    scope: str
    commits: int
    live: int
    latest: list[Entry]
    branches: list[str]


def trace(session: Session, main: Head, scope: str, only: Selection) -> Trace | None:
    """None if nothing in the scope meets `only`, which names the actor."""
    picked = only.pick(session, main)
    times = {"since": only.since or BEGINNING, "until": only.through or FOREVER}
    rows = session.rows(_BRANCHES_WRITTEN, main.params(actor=only.actor, **times))
    if not picked and not rows:
        return None
    dead = undone_by(read_reverts(session, main))
    writes = {write for write in picked.writes if not dead.has(*write)}
    live = CommitSet(without(picked.commits, dead.commits), writes)
    seqs = _seqs(_touched(picked))
    latest = read_entries(session, main, nlargest(_LATEST, seqs), _ROWS)
    return Trace(scope, len(seqs), len(_seqs(_touched(live))), latest, [name for (name,) in rows])


def revert_arguments(
    session: Session, head: Head, window: Window, actor: str | None
) -> dict[str, Any]:
    """The arguments with which `revert` undoes just the window's commits, or an actor's of them.

    Times say that briefly. Commits can share an instant, though, and then they are listed too.
    """
    only = Selection.of(Calendar(), None, actor, window.first_at, window.last_at)
    touched = _touched(only.pick(session, head))
    inside = within(touched, window.start + 1, window.end + 1)
    if not inside:
        raise NotFound("no commit in this window matches, so there is nothing to undo")
    arguments = {"by_actor": actor, "since": only.since, "until": only.until}
    return arguments | {"points": [] if inside == touched else _seqs(inside)}


def _touched(picked: CommitSet) -> Runs:
    runs = runs_of(seq for seq, _ in picked.writes)
    add(runs, picked.commits)
    return runs


def _seqs(runs: Runs) -> list[int]:
    return [seq for first, stop in runs for seq in range(first, stop)]
