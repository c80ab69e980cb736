"""Reading and locking a branch's head, and listing scopes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ..base.display import excerpt
from ..base.scope_patterns import is_pattern
from ..base.times import BEGINNING
from ..db.session import SCHEMA_REVISION, Session
from ..errors import NotFound
from ..model.results import Closing
from .directory import note_number

MAIN = "main"
END_OF_LOG = 2**63 - 1
# A row for each number in the parameter `scopes`, for a LATERAL subquery on `scope = wanted`. The
# rows come from the table, so that on a cluster each server runs the subquery for its own scopes.
EACH_SCOPE = """(
    SELECT scope AS wanted FROM everwas.scopes WHERE scope = ANY (%(scopes)s::integer[])) each"""

_SELECT_HEAD = f"SELECT * FROM everwas.read_head('{SCHEMA_REVISION}', %(scope)s, %(branch)s)"
_LOCK_HEAD = (
    f"SELECT * FROM everwas.open_head('{SCHEMA_REVISION}', %(scope)s, %(branch)s, %(idle_ms)s)"
)
# By the scope's number, since its name would get a new row if it had just been renamed or dropped.
_SETTLE = """
SELECT set_config('idle_in_transaction_session_timeout', %(idle_ms)s::text, true),
       everwas.settle(%(number)s, %(moment)s, waits => true)
"""
_SETTLE_UNBORN = "SELECT everwas.settle_unborn(%(moment)s)"
_WAIT_FOR_WRITER = "SELECT FROM everwas.lock_scope(%(scope)s, %(idle_ms)s)"

_SELECT_SCOPES = """
SELECT s.name, b.head, b.hash, coalesce(first.recorded_at, other.created_at),
       CASE WHEN b.head > 0 THEN b.recorded_at ELSE other.created_at END, first.imported_at,
       (SELECT body FROM everwas.contents WHERE scope = s.scope AND digest = first.basis)
FROM everwas.scopes s
JOIN everwas.branches b ON b.scope = s.scope AND b.branch = 0
LEFT JOIN LATERAL (
    SELECT recorded_at, imported_at, basis FROM everwas.commits
    WHERE scope = s.scope AND branch = 0 ORDER BY seq LIMIT 1
) first ON true
LEFT JOIN everwas.branches other ON other.scope = s.scope AND other.branch = 1
WHERE b.head > 0 OR other.branch = 1
ORDER BY s.name
"""


class BranchRef(NamedTuple):
    """A branch of a scope, by name."""

    scope: str
    branch: str = MAIN


class Head(NamedTuple):
    """Where a branch stands at one moment. A scope with no commits yet has `seq` 0.

    A branch stores only its own commits. Its history is a series of *segments*: the commits of each
    ancestor up to the next fork, and then its own.
    """

    scope: int
    branch: int
    seq: int
    hash: str | None
    recorded_at: datetime
    now: datetime  # For a writer, the time of its commit.
    read_through: datetime = BEGINNING
    ancestors: Sequence[int] = ()  # The branches that hold its earlier commits, oldest first.
    forks: Sequence[int] = ()  # The last commit that it has of each.
    has_reverts: bool = False
    closed: Closing | None = None
    vocabulary: str | None = None  # The version of its declarations, if it has ever had one.
    has_links: bool = False  # Whether any write of the scope names a premise.
    has_blocks: bool = False  # Whether any retraction of the scope blocks its claim.
    upto: int = END_OF_LOG  # Where this is an ancestor, the last commit that counts.
    scope_name: str = ""

    @property
    def forked_at(self) -> int:
        return self.forks[-1] if self.forks else 0

    def params(self, **more: Any) -> dict[str, Any]:
        """Return the parameters that name this branch in a statement, with `more`."""
        return {"scope": self.scope, "branch": self.branch, "upto": self.upto, **more}

    def segments(self, end: int = END_OF_LOG, start: int = 0) -> list["Head"]:
        """Return a head for each segment that has commits from `start` to `end`, oldest first."""
        found = [
            self._replace(
                branch=branch,
                seq=fork,
                upto=fork,
                ancestors=self.ancestors[:n],
                forks=self.forks[:n],
            )
            for n, (branch, fork) in enumerate(zip(self.ancestors, self.forks, strict=True))
            if fork >= start
        ]
        return [head for head in (*found, self) if head.forked_at < max(end, 1)]

    def shared_with(self, other: "Head") -> int:
        """Return the `seq` of the last commit that both branches have."""
        pairs = zip(self.segments(), other.segments(), strict=False)
        return max((min(a.seq, b.seq) for a, b in pairs if a.branch == b.branch), default=0)


@dataclass(frozen=True)
class Scope:
    """A scope, and the head of its main branch.

    Attributes:
        name: Its name.
        head: The `seq` of the last commit on main.
        hash: That commit's hash.
        created_at: When its first commit was recorded.
        updated_at: When the last commit on main was recorded.
        imported_at: The real time of the import that created it, if one did.
        imported_from: The kind of store that this import read.
        cannot_tell: What that store did not record.
    """

    name: str
    head: int
    hash: str | None
    created_at: datetime
    updated_at: datetime
    imported_at: datetime | None
    imported_from: str | None
    cannot_tell: list[str] = field(hash=False)


def read_head(session: Session, address: BranchRef) -> Head:
    """Return a branch's head, taking no lock. Any branch but main must exist."""
    [row] = session.rows(_SELECT_HEAD, address._asdict())
    scope, branch, _, _, _, now, read_through = row[:7]
    note_number(session, address.scope, scope)
    if branch is not None:
        return Head(*row, scope_name=address.scope)
    if address.branch != MAIN:
        raise _no_branch(address)
    final = read_through or BEGINNING
    return Head(scope, 0, 0, None, BEGINNING, now, final, scope_name=address.scope)


def lock_head(session: Session, address: BranchRef) -> Head:
    """Take the scope's lock until the transaction ends, and return a branch's head.

    This creates the scope and its main branch if they do not exist.
    """
    [row] = session.rows(_LOCK_HEAD, {**address._asdict(), "idle_ms": session.idle_ms})
    if row[0] is None:
        raise _no_branch(address)
    note_number(session, address.scope, row[0])
    return Head(*row, scope_name=address.scope)


def settle(session: Session, address: BranchRef, head: Head, moment: datetime) -> Head:
    """Make the past up to `moment` final, and return the head after that."""
    params = {"scope": address.scope, "moment": moment, "idle_ms": session.idle_ms}
    if head.scope:
        session.rows(_SETTLE, params | {"number": head.scope})
        session.commit_so_far()
    else:
        session.rows(_SETTLE_UNBORN, params)
        session.commit_so_far()
        # Its first writer may be in flight. Waiting for it takes a row, which must not be kept.
        session.begin()
        session.rows(_WAIT_FOR_WRITER, params)
        session.rollback()
        if (head := read_head(session, address)).scope:
            return settle(session, address, head, moment)
    return read_head(session, address)


def list_scopes(session: Session) -> list[Scope]:
    """Return every scope that has a commit or a branch, by name."""
    rows = ((row, json.loads(basis or "{}")) for *row, basis in session.rows(_SELECT_SCOPES))
    return [
        Scope(*row, imported_from=basis.get("store"), cannot_tell=basis.get("cannot_tell", []))
        for row, basis in rows
    ]


def no_such_scope(name: str) -> str:
    """The note for a read of a scope that has never been written to."""
    hint = "; this call takes one scope's name, not a pattern" if is_pattern(name) else ""
    return f"there is no scope {excerpt(name)}{hint}"


def scope_gone() -> NotFound:
    """The error for work that began on a scope which has lost its name since. It names none."""
    return NotFound("the scope has just been renamed or dropped")


def _no_branch(address: BranchRef) -> NotFound:
    return NotFound(f"scope {excerpt(address.scope)} has no branch {excerpt(address.branch)}")
