"""Holds: the commits that place and release them, and the table of those that are in force.

The commits are history, and travel with it. The table is what the database's triggers enforce, and
only a release that is made in this database takes a row from it.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ..base.display import excerpt
from ..db.session import Session, array
from ..model.custody import Hold
from .directory import names_by_number
from .heads import Head

# The step labels of the commits, by the key of their basis. An index finds a commit by its step,
# and the step still tells what the commit did once its basis has been erased.
STEPS = {"holds": "legal-hold", "releases": "legal-hold-release", "retains": "retention-policy"}

_SELECT_HOLDS = """
SELECT scope, name,
       (SELECT body FROM everwas.contents WHERE scope = h.scope AND digest = h.message),
       actor, placed_at, seq, hash
FROM everwas.holds h WHERE scope = ANY (%(scopes)s::integer[]) ORDER BY scope, name
"""
_INSERT_HOLD = """
INSERT INTO everwas.holds
SELECT scope, %(name)s, seq, hash, actor, recorded_at, message FROM everwas.commits
WHERE scope = %(scope)s AND branch = %(branch)s AND seq = %(seq)s
ON CONFLICT DO NOTHING
"""
_DELETE_HOLD = "DELETE FROM everwas.holds WHERE scope = %(scope)s AND name = %(name)s"
# A caller may use the same labels, but not on a commit that has a basis and nothing else.
_SELECT_COMMITS = """
SELECT c.* FROM everwas.branches b, unnest(%(steps)s::text[]) label, LATERAL (
    SELECT recorded_at, branch, seq, hash, step,
           (SELECT body FROM everwas.contents WHERE scope = %(scope)s AND digest = basis)
    FROM everwas.commits own
    WHERE scope = %(scope)s AND branch = b.branch AND step = label AND format > 1
      AND basis IS NOT NULL AND source IS NULL AND (
        SELECT n FROM everwas.writes WHERE scope = %(scope)s AND branch = b.branch AND seq = own.seq
        ORDER BY n LIMIT 1) IS NULL
    ORDER BY recorded_at, seq OFFSET 0) c
WHERE b.scope = %(scope)s
"""
_SELECT_ERASURES_ON_MAIN = """
SELECT seq, recorded_at FROM everwas.commits
WHERE scope = %(scope)s AND erases IS NOT NULL AND branch + 0 = 0 ORDER BY recorded_at
"""


class CustodyCommit(NamedTuple):
    """A commit that `holds`, `releases` or `retains`. Its `value` is None if that was erased."""

    recorded_at: datetime
    branch: int
    seq: int
    hash: str
    does: str
    value: Any


def list_holds(session: Session, scopes: Sequence[str]) -> list[Hold]:
    """Return the holds that are in force in these scopes, by scope and then oldest first."""
    names = names_by_number(session, scopes)
    rows = session.rows(_SELECT_HOLDS, {"scopes": array(map(str, names))})
    found = (Hold(names[n], name, said and json.loads(said), *by) for n, name, said, *by in rows)
    return sorted(found, key=lambda hold: (hold.scope, hold.placed_at))


def refuse_if_held(session: Session, head: Head) -> None:
    """Raise a `Conflict` that names the scope's holds, if it has any. That ends the transaction.

    The answer stands for as long as the caller has the scope's lock.
    """
    session.rows("SELECT everwas.refuse_if_held(%(scope)s)", head.params())


def place(session: Session, head: Head, name: str, seq: int) -> None:
    """Put in force the hold that the stored commit `seq` of this branch places."""
    session.rows(_INSERT_HOLD, head.params(name=name, seq=seq))


def lift(session: Session, head: Head, name: str) -> None:
    """Lift a hold. The last stored commit on main must be its release."""
    session.rows(_DELETE_HOLD, head.params(name=name))


def custody_commits(session: Session, head: Head) -> list[CustodyCommit]:
    """Return the scope's commits about holds and retention, on every branch, oldest first."""
    found: list[CustodyCommit] = []
    key_of = {step: key for key, step in STEPS.items()}
    for *where, step, body in session.rows(_SELECT_COMMITS, head.params(steps=list(key_of))):
        if key_of[step] in (basis := json.loads(body) if body else {key_of[step]: None}):
            found.append(CustodyCommit(*where, does=key_of[step], value=basis[key_of[step]]))
    return sorted(found, key=lambda commit: commit[:4])


def unreleased(commits: Iterable[CustodyCommit]) -> dict[str | None, CustodyCommit]:
    """Return the holds that these commits place and do not release afterwards, by name."""
    placed: dict[str | None, CustodyCommit] = {}
    for commit in commits:
        if commit.does == "holds":
            placed.setdefault(commit.value, commit)
        elif commit.does == "releases":
            placed.pop(commit.value, None)
    return placed


def adopt(session: Session, head: Head, known: Collection[str]) -> list[str]:
    """After a pull or clone, put in force the holds that arrived, and return notes.

    `known` has the hashes of the `custody_commits` that the scope had before.
    """
    arrived = [commit for commit in custody_commits(session, head) if commit.hash not in known]
    if not arrived:
        return []
    held = {hold.name for hold in list_holds(session, [head.scope_name])}
    placed, notes = unreleased(arrived), list[str]()
    for name, commit in placed.items():
        if name is not None and name not in held:
            place(session, head._replace(branch=commit.branch), name, commit.seq)
            notes.append(f"the hold {excerpt(name)} came with these commits, and is in force here")
    released = {commit.value for commit in arrived if commit.does == "releases"}
    notes += (
        f"the hold {excerpt(name)} was released there, and stays in force until it is released here"
        for name in sorted(held & released - placed.keys())
    )
    if any(commit.does == "retains" for commit in arrived):
        notes.append("a retention policy was set there; here only `retain` sets or changes one")
    return notes


def faults(session: Session, main: Head) -> Iterator[str]:
    """Yield a fault for a hold that is gone with no release, and for an erasure under a hold."""
    if not (commits := custody_commits(session, main)):
        return
    held = {hold.name for hold in list_holds(session, [main.scope_name])}
    for name, commit in unreleased(commits).items():
        if name is not None and name not in held:
            yield f"the hold of commit #{commit.seq} is gone, and no commit releases it"
    # Another database may have erased before it knew of a hold, but never on the same chain.
    for seq, at in session.rows(_SELECT_ERASURES_ON_MAIN, main.params()):
        before = (
            each
            for each in commits
            if (each.seq < seq if each.branch == 0 else each.does == "releases")
            and each.recorded_at <= at
        )
        for commit in unreleased(before).values():
            yield f"commit #{seq} erases under the hold of commit #{commit.seq}"
