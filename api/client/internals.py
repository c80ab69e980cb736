"""What the command line, the servers and the integrations need from inside the client.

These are functions and not methods so that `Memory` and `Ledger` show only their public calls.
Nothing here is part of the public interface.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ...ledger.base.times import format_timestamp
from ...ledger.lineage.reads import Reader
from ...ledger.queries.points import Point, PointResolver
from ...ledger.store.branches import Branch, branch_name
from ...ledger.store.heads import MAIN, BranchRef
from ...ledger.store.log import hash_at
from ..bootstrap.runtime import Runtime
from .authority import Authority
from .base import MemoryBase
from .ledger_base import LedgerBase
from .recording import Shown

if TYPE_CHECKING:
    from .ledger import Ledger
    from .memory import Memory
    from .transaction import Transaction

M = TypeVar("M", bound=MemoryBase)


class PinnedPoint(NamedTuple):
    """A point in a form that means the same commit and the same moment in any later request.

    Attributes:
        memory: The memory of the branch that the point is on.
        seq: The commit's number there.
        as_of: The commit's hash, since a pull may give the number to another commit.
        valid_at: The moment at which a read there judges facts. None at the empty start.
    """

    memory: Memory
    seq: int
    as_of: str
    valid_at: str | None


def runtime_of(client: LedgerBase | MemoryBase) -> Runtime:
    """The database, settings, calendar and models behind a ledger or a memory."""
    return client._runtime


def memory_of(
    ledger: LedgerBase,
    kind: type[M],
    name: str,
    actor: str | None = None,
    branch: str = MAIN,
    run: str | None = None,
) -> M:
    """As `Ledger.scope`, where `kind` is `Memory` or one of its parts."""
    return ledger._memory(kind, name, actor, branch, run)


def address_of(memory: Memory) -> BranchRef:
    """The scope and branch that a memory points at."""
    return memory._address


def reading(memory: Memory) -> AbstractContextManager[PointResolver]:
    """Borrow a session for a read. The resolver has that session and the branch's head."""
    return memory._reading()


def scope_exists(memory: MemoryBase) -> bool:
    """Whether the memory's scope has any history."""
    return memory._exists()


def branch_called(memory: Memory, name: str) -> Branch:
    """A branch of the memory's scope that is known to exist, open or closed."""
    return memory._branch_called(name)


def seen_by(ledger: Ledger, authority: Authority) -> Ledger:
    """The ledger as a caller has it who has only this authority."""
    return ledger._seen_by(authority)


def proposing(memory: M) -> M:
    """As `Memory.proposing`, for any of its parts."""
    return memory._only_proposing()


def unrecorded(memory: Memory) -> Memory:
    """The memory for reads whose results the agent does not get to see."""
    return memory._recording(muted=True)


def in_run(memory: Memory, run: str) -> Memory:
    """The memory in the run of this name, unless it has one already."""
    reader = Reader(run, memory._actor, memory._authority.may_write)
    return memory if memory._recorder.reader else memory._recording(reader=reader)


def recording(memory: Memory, call: str, asked: dict[str, Any]) -> AbstractContextManager[Shown]:
    """Trace and record a read that an integration puts together itself."""
    return memory._recorder.reading(call, memory._address.scope, asked)


def showing(memory: Memory, part: slice) -> Memory:
    """The memory for a read of which the agent gets only this part, such as a page."""
    return memory._recording(part=part)


def showing_across(ledger: Ledger, part: slice) -> Ledger:
    """As `showing`, for a read of many scopes."""
    return ledger._showing(part)


def is_visible(ledger: Ledger, scope: str) -> bool:
    """Whether the ledger's caller may know of the scope."""
    return ledger._visible(scope)


def scopes_matching(ledger: Ledger, pattern: str) -> list[str]:
    """The names of the scopes that fit a pattern. Raises `NotFound` if none does."""
    return ledger._matching(pattern)


def commit_time(transaction: Transaction) -> datetime:
    """The time that the transaction's commit will have."""
    return transaction._pending.writer.commit.recorded_at


def pin(memory: Memory, as_of: Point | None) -> PinnedPoint:
    """Resolve `as_of`, which may be on another branch, so that several reads see one state."""
    with memory._reading() as at:
        place = at.place(as_of, "as_of")
        if place.head.branch != at.head.branch:
            memory = memory._on(branch_name(at.session, place.head))
        commit = hash_at(at.session, place.head, place.seq) or "#0"
    moment = format_timestamp(place.moment) if place.seq else None
    return PinnedPoint(memory, place.seq, commit, moment)
