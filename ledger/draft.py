"""One commit in the making: its guards, its writes, and its receipt."""

import hashlib
from collections import UserList
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from . import vocabulary
from .aging import Types
from .blame import fact_at
from .branches import branch_status, create_branch
from .commits import assemble, read_commits
from .database import Database, Session
from .errors import Conflict, EverwasError, InvalidInput, Unavailable
from .heads import Address, Head, lock_head
from .leases import check_leases
from .records import CommitRecord, EventRecord, WriteRecord, new_id
from .requests import Envelope, Request
from .rules.desk import FactTip
from .values import excerpt
from .words import Claim, Fact, Period, Receipt, fact_of, periods_of, status_at
from .writer import Writer

PROPOSAL = "proposal/"

_EARLIER = """
SELECT seq, fingerprint FROM everwas.requests
WHERE scope = %(scope)s AND branch = %(branch)s AND key = %(key)s
"""


class _PeriodsOnDemand(UserList[Period]):
    """A write does not read its fact's whole past, so its receipt does that only when asked to."""

    def __init__(self, read: Callable[[], list[Period]] | list[Period]) -> None:
        # UserList makes its slices, sums and copies by calling this with a list.
        self._read = read if callable(read) else list(read).copy

    @cached_property
    def data(self) -> list[Period]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._read()

    def __copy__(self) -> list[Period]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.data.copy()

    def __reduce__(self) -> tuple[type, tuple[list[Period]]]:
        return list, (self.data,)


class Draft:
    def __init__(
        self,
        database: Database,
        session: Session,
        address: Address,
        types: Types,
        envelope: Envelope,
        *,
        lock: bool = True,
    ) -> None:
        self.database = database
        self._envelope = envelope
        self._records: list[WriteRecord | EventRecord] = []
        self._last: WriteRecord | None = None
        self._finished: list[Receipt | None] = []
        self._proposal = None
        if envelope.proposed:
            self._proposal = _open_proposal(session, address, envelope)
            address = address._replace(branch=self._proposal)
        self._fingerprint = hashlib.sha256(envelope.fingerprint().encode())
        self.writer = writer = Writer(session, address, types, self._records.append, lock=lock)
        self.open = True
        self.receipt: Receipt | None = None

        head, key = writer.head, envelope.key
        found = writer.session.rows(_EARLIER, head.params(key=key)) if key else []
        self._earlier: tuple[int, str | None] | None = found[0] if found else None
        # A repeat comes first, since the commit that it repeats has moved the head.
        if not self._earlier and envelope.expect_head not in (None, head.seq):
            raise Conflict(f"expected the head at #{envelope.expect_head}, but it is #{head.seq}")
        if self._earlier:  # It is answered even if the branch has been closed since.
            writer.head = head._replace(closed=None)
        writer.begin(envelope)

    @property
    def repeats(self) -> bool:
        return self._earlier is not None

    def add(self, request: Request) -> Claim:
        """Decide one write, and return its fact."""
        self.check_open()
        unchanged_since = None if self._earlier else request.unchanged_since
        self._last = self.writer.write(request, unchanged_since)
        self.note(request.fingerprint)
        return self._claim(self._last.fact)

    def only(self, *requests: Request) -> None:
        """Add all the commit's writes. A repeat is not decided again: by now it might not fit."""
        if len(requests) > 1 and not self._earlier:
            self.writer.contents.look_up(request.identity() for request in requests)
        for request in requests:
            if self._earlier:
                self.note(request.fingerprint)
            else:
                self.add(request)

    def gained(self) -> dict[str, str]:
        """The facts that have gained time so far, with their slots."""
        self.writer.flush()
        events = (record for record in self._records if isinstance(record, EventRecord))
        return {event.fact: event.slot for event in events if event.kind == "asserted"}

    def check_open(self) -> None:
        if not self.open:
            raise InvalidInput("this commit's `with` block has ended; open another")

    def note(self, content: Callable[[], str]) -> None:
        """Add to what a repeat under the same key must match."""
        if self._envelope.key:
            self._fingerprint.update(content().encode())

    def finish(self, *, even_if_empty: bool = False) -> Receipt | None:
        """Store the commit, all but making it durable. A second call gives the same receipt."""
        if not self._finished:
            self._finished.append(self._finish(even_if_empty))
        return self._finished[0]

    def _finish(self, even_if_empty: bool) -> Receipt | None:
        writer = self.writer
        if self._earlier:
            return self._repeat(*self._earlier)
        if self._last is None and not even_if_empty:
            writer.session.rollback()
            return None
        commit = writer.seal(self._envelope.key, self._fingerprint.hexdigest())
        writer.contents.load_for(self._records)
        [whole] = assemble([commit, *self._records], writer.contents)
        fact = self._last and self._fact(self._last, commit)
        writer.flush()  # Without the lock this commits, so nothing that can fail comes after it.
        if commit.reverts or (commit.basis and commit.step == vocabulary.STEP):
            vocabulary.refresh(writer.session, writer.head)
        check_leases(self.database, writer.session, commit.actor)
        return Receipt(**vars(whole), fact=fact or None, proposal=self._proposal)

    def _repeat(self, seq: int, fingerprint: str | None) -> Receipt:
        if fingerprint is None:
            raise Conflict(
                f"key {excerpt(self._envelope.key)} was used by commit #{seq}, "
                "and what that said has been erased"
            )
        if fingerprint != self._fingerprint.hexdigest():
            raise Conflict(
                f"key {excerpt(self._envelope.key)} was used by commit #{seq} for other content"
            )
        session, head = self.writer.session, self.writer.head
        session.rollback()
        [first] = read_commits(session, head, seq - 1, seq)
        fact = None
        if first.writes and not first.merges and not (last := first.writes[-1]).whole_slot:
            fact = fact_at(session, head, last.fact, seq, first.recorded_at)
        return Receipt(**vars(first), fact=fact, proposal=self._proposal, repeated=True)

    def _claim(self, fact: str) -> Claim:
        tip = self.writer.tip.desk.tips.get(fact)
        if wording := tip and tip.wording:
            self.writer.contents.load(digests=[wording])
        return self.writer.contents.claim(fact, wording)

    def _fact(self, write: WriteRecord, commit: CommitRecord) -> Fact | None:
        if write.whole_slot:
            return None
        tip, claim = self.writer.tip, self._claim(write.fact)
        spans = tip.desk.fold.slot(write.slot).fact(write.fact).spans
        ending = tip.desk.tips.get(write.fact, FactTip()).ending
        periods = periods_of(spans)
        if write.fact in tip.cut_short:
            periods = _on_demand(self.database, self.writer.head, claim)
        return fact_of(claim, status_at(commit.recorded_at, spans, ending), periods)


def _open_proposal(session: Session, address: Address, envelope: Envelope) -> str:
    """A proposal is a branch that is made along with its commit. A `key` leads to the same one."""
    keyed = envelope.key and hashlib.sha256(f"{address.branch} {envelope.key}".encode()).hexdigest()
    name, parent = PROPOSAL + (keyed or new_id())[:12], lock_head(session, address)
    if not branch_status(session, parent, name):
        if parent.closed:
            raise Conflict(f"this branch was {parent.closed}, and takes no more proposals")
        create_branch(session, parent, parent.seq, name, envelope.actor, parent.now)
    return name


def _on_demand(database: Database, head: Head, claim: Claim) -> _PeriodsOnDemand:
    def read() -> list[Period]:
        try:
            with database.session(loose=True) as session:
                return list(fact_at(session, head, claim, head.seq, head.recorded_at).periods)
        except EverwasError as error:
            stored = f"commit #{head.seq} is stored, but its fact's periods could not be read"
            raise Unavailable(f"{error}; {stored}") from error

    return _PeriodsOnDemand(read)


@contextmanager
def drafting(
    database: Database, address: Address, types: Types, envelope: Envelope
) -> Iterator[Draft]:
    """Hold the scope's lock for the block. The draft gets its receipt once it is durable."""
    with database.writing(address.scope) as session:
        draft = Draft(database, session, address, types, envelope)
        try:
            yield draft
        finally:
            draft.open = False
        receipt = draft.finish()
    draft.receipt = receipt
