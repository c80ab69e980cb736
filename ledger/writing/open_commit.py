"""One commit for a caller: its idempotency key, its expected head, its writes and its receipt."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from ..db.pool import Database
from ..db.session import Session
from ..errors import Conflict, InvalidInput
from ..format.records import CommitRecord, LogRecord, WriteRecord
from ..model.commands import Command, CommitMetadata
from ..model.fact_types import Types
from ..model.ids import new_id
from ..model.results import Claim, Fact, Receipt, fact_of
from ..queries.blame import fact_at
from ..rules.decider import FactSnapshot
from ..store.branches import PROPOSAL, create_branch, parents_to_open
from ..store.heads import BranchRef, Head, read_head
from ..store.hydration import assemble, read_commits
from ..store.idempotency_keys import PARTLY_MERGED, UsedKey, find_key, proposal_under
from ..store.reverts import read_reverts, undone_by
from .new_scopes import declare_standing
from .unit_of_work import UnitOfWork, unit_of_work
from .write_notes import notes_on_step
from .writer import REFUSALS, cut_short

T = TypeVar("T")
# From about this many on, it pays to go on in Python while Postgres stores them.
_WRITES_SENT_TOGETHER = 50


class OpenCommit:
    """A commit that is being made under the scope's lock.

    An exception may land anywhere in a call, as from a signal handler, and the caller may catch it
    and go on. So each call sets `_busy` first, and clears it only as its last act, or when a write
    has been refused before anything was changed. While that flag is set, nothing can be added and
    the commit cannot be finished. A commit is therefore whole, or it raises.
    """

    def __init__(self, unit: UnitOfWork, branch: str, types: Types, meta: CommitMetadata) -> None:
        self.unit = unit
        self.records: list[LogRecord] = []  # In hash order, once it is finished.
        self._meta = meta
        self._last: WriteRecord | None = None
        self._finished: list[Receipt | None] = []
        self._busy = self._asked_to_write = False
        self._proposal = None
        if meta.proposed:
            self._proposal = branch = _open_proposal(unit, branch, meta)
        self._fingerprint = hashlib.sha256(meta.fingerprint().encode())
        self.writer = writer = unit.writer(branch, types, self.records.append)
        self.open = True
        self.receipt: Receipt | None = None

        self._earlier = find_key(unit.session, writer.head, meta.key)
        # A repeat comes first, since the commit that it repeats has moved the head.
        if not self._earlier and meta.expect_head not in (None, seq := writer.head.seq):
            raise Conflict(f"expected the head at #{meta.expect_head}, but it is #{seq}")
        declare_standing(writer)
        self.parent = writer.head
        if self._earlier:  # It is answered even if the branch has been closed since.
            writer.head, writer.repeating = writer.head._replace(closed=None), True
            # What a repeat stores is rolled back, which an application's transaction cannot do.
            writer.stores = not unit.session.is_borrowed
        self.note(lambda: "".join(sorted(premise.fact for premise in meta.passes_on or ())))
        writer.begin(meta if self._earlier else writer.lineage.of_conversation(meta))
        if "declares" not in (meta.basis or {}):
            writer.note(notes_on_step(meta.step))

    @property
    def repeats(self) -> bool:
        """Whether its key has been used before. If so, `finish` gives the earlier commit."""
        return self._earlier is not None

    def add(self, command: Command) -> Claim:
        """Decide one write, and return the claim that it wrote."""
        self._enter()
        try:
            record = self.writer.write(command, None if self._earlier else command.unchanged_since)
        except REFUSALS:
            self._busy = False  # If the write was under way after all, the writer knows that.
            raise
        self._last, self._asked_to_write = record, True
        self.note(command.fingerprint)
        claim = self.writer.claim(record.fact)
        self._busy = False
        return claim

    def add_many(self, commands: Sequence[Command]) -> Iterator[Claim]:
        """Do as `add` for each command, with their reads together and their storing overlapped."""
        self._enter()
        self.writer.read_ahead(commands)
        self._busy = False
        for n, command in enumerate(commands):
            if n and not n % _WRITES_SENT_TOGETHER:
                self._enter()
                self.writer.flush(wait=False)
                self._busy = False
            yield self.add(command)

    def read(self, query: Callable[[], T]) -> T:
        """Run a query in the commit's transaction, where it sees the writes so far."""
        self._enter()
        self.writer.flush()
        found = query()
        self._busy = False
        return found

    def only(self, *commands: Command) -> None:
        """Add all the commit's writes. A repeat is not decided again, as it might no longer fit."""
        if self._earlier:
            for command in commands:
                self._asked_to_write = True
                self.note(command.fingerprint)
        elif len(commands) == 1:
            self.add(*commands)
        else:
            list(self.add_many(commands))

    def _enter(self) -> None:
        was_busy, self._busy = self._busy, True
        if not self.open:
            self._busy = was_busy
            raise InvalidInput("this commit's `with` block has ended; open another")
        if was_busy:
            raise cut_short()

    def note(self, content: Callable[[], str]) -> None:
        """Add what `content` returns to the fingerprint that a repeat of the key must match."""
        if self._meta.key:
            self._fingerprint.update(content().encode())

    def finish(self, *, even_if_empty: bool = False) -> Receipt | None:
        """Store the commit and return its receipt. It is durable once the unit of work ends.

        With no writes, nothing is stored and this returns None, unless `even_if_empty` is set. A
        second call returns the same receipt.
        """
        if not self._finished:
            self._finished.append(self._finish(even_if_empty))
        return self._finished[0]

    def _finish(self, even_if_empty: bool) -> Receipt | None:
        writer = self.writer
        if self._busy:
            raise cut_short()
        if self._earlier:
            return self._repeat(self._earlier)
        if self._last is None and not even_if_empty:
            self.unit.abandon()
            return None
        commit = writer.seal(self._meta.key, self._fingerprint.hexdigest())
        self.records.insert(0, commit)
        writer.contents.load_for(self.records)
        fact = self._fact(self._last, commit) if self._last else None
        writer.flush(wait=len(self.records) < _WRITES_SENT_TOGETHER)
        [whole] = assemble(self.records, writer.contents)
        return Receipt(**vars(whole), fact=fact, proposal=self._proposal, notes=writer.notes)

    def _repeat(self, earlier: UsedKey) -> Receipt:
        earlier.expect(self._fingerprint.hexdigest())
        session, head, seq = self.writer.session, self.parent, earlier.seq
        self.unit.abandon()
        [first] = read_commits(session, head, seq - 1, seq)
        if self._asked_to_write and not first.writes:  # Format 1 kept such keys on a merge.
            raise earlier._replace(fingerprint=PARTLY_MERGED).conflict()
        fact, notes = None, list[str]()
        if first.writes and not first.merges and not (last := first.writes[-1]).whole_slot:
            fact = fact_at(session, head, last.fact, seq, first.recorded_at)
        dead = undone_by(read_reverts(session, head))
        if dead.has(seq) or any(dead.has(seq, write.n) for write in first.writes):
            notes.append(f"this repeats #{seq}, which has been reverted since; it stays reverted")
        if head.closed == "discarded":
            notes.append(f"this repeats #{seq} of a branch or proposal that has been discarded")
        if head.closed == "merged":
            notes += _notes_on_merged(session, self.unit.scope, head, earlier)
        more = {"fact": fact, "proposal": self._proposal, "repeated": True, "notes": notes}
        return Receipt(**vars(first), **more)

    def _fact(self, write: WriteRecord, commit: CommitRecord) -> Fact | None:
        if write.whole_slot:
            return None
        model, claim = self.writer.write_model, self.writer.claim(write.fact)
        spans = model.periods(write.slot, write.fact)
        ending = model.decider.snapshots.get(write.fact, FactSnapshot()).ending
        return fact_of(self.unit.scope, claim, spans, ending, commit.recorded_at)


def _notes_on_merged(session: Session, scope: str, head: Head, used: UsedKey) -> list[str]:
    """For a repeat on a merged branch: say so if the parent does not have the write in force."""
    parent = read_head(session, BranchRef(scope, parents_to_open(session, head)[-1].name))
    repeats = f"this repeats #{used.seq} of a branch or proposal"
    if (carried := find_key(session, parent, used.key)) is None:
        return []
    if carried.fingerprint == PARTLY_MERGED:
        return [f"{repeats} whose merge, #{carried.seq}, left out some or all of it"]
    dead = undone_by(read_reverts(session, parent))
    if dead.has(carried.seq) or any(seq == carried.seq for seq, _ in dead.writes):
        return [f"{repeats} whose merge, #{carried.seq}, has been reverted since, or part of it"]
    return []


def _open_proposal(unit: UnitOfWork, branch: str, meta: CommitMetadata) -> str:
    """Create the branch that holds a proposed commit, or find the one made under its key."""
    session, parent = unit.session, unit.head(branch)
    if not parent.seq:
        declare_standing(writer := unit.writer(branch))
        parent = writer.head
    if meta.key and (name := proposal_under(session, parent, meta.key, PROPOSAL)):
        return name
    if parent.closed:
        raise Conflict(f"this branch was {parent.closed}, and takes no more proposals")
    name = PROPOSAL + new_id()[:12]
    create_branch(session, parent, parent.seq, name, meta.actor, parent.now)
    return name


@contextmanager
def open_commit(
    database: Database,
    address: BranchRef,
    types: Types,
    meta: CommitMetadata,
    within: Session | None = None,
) -> Iterator[OpenCommit]:
    """A unit of work that makes one commit, which gets its `receipt` once it is durable."""
    with unit_of_work(database, address.scope, meta.actor, within) as unit:
        pending = OpenCommit(unit, address.branch, types, meta)
        try:
            yield pending
        finally:
            pending.open = False
        receipt = pending.finish()
    pending.receipt = receipt
