"""One commit in the making: its guards (`key` and `expect_head`), its writes, and its receipt."""

import hashlib
from collections import UserList
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from .aging import Types
from .blame import fact_at
from .database import Database, Session
from .errors import Conflict, InvalidInput
from .heads import Address, Head
from .log import assemble, read_commits
from .records import CommitRecord, EventRecord, WriteRecord
from .requests import Envelope, Request
from .rules.desk import FactTip
from .values import excerpt
from .words import Claim, Fact, Period, Receipt, periods_of, status_at
from .writer import Writer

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
    ) -> None:
        self._database = database
        self._envelope = envelope
        self._records: list[WriteRecord | EventRecord] = []
        self._last: WriteRecord | None = None
        self._fingerprint = hashlib.sha256(envelope.fingerprint().encode())
        self.writer = writer = Writer(session, address, types, self._records.append)
        self.open = True
        self.receipt: Receipt | None = None

        head, key = writer.head, envelope.key
        found = writer.session.rows(_EARLIER, head.params(key=key)) if key else []
        self._earlier: tuple[int, str] | None = found[0] if found else None
        # A repeat comes first, since the commit that it repeats has moved the head.
        if not self._earlier and envelope.expect_head not in (None, head.seq):
            raise Conflict(f"expected the head at #{envelope.expect_head}, but it is #{head.seq}")
        writer.begin(envelope)

    def add(self, request: Request) -> Claim:
        """Decide one write, and return its fact."""
        self.check_open()
        self._last = self.writer.write(request)
        self._note(request)
        return self._claim(self._last.fact)

    def only(self, *requests: Request) -> None:
        """Add all the commit's writes. A repeat is not decided again: by now it might not fit."""
        if len(requests) > 1 and not self._earlier:
            self.writer.contents.look_up(request.identity() for request in requests)
        for request in requests:
            (self._note if self._earlier else self.add)(request)

    def check_open(self) -> None:
        if not self.open:
            raise InvalidInput("this commit's `with` block has ended; open another")

    def finish(self) -> Receipt | None:
        if self._earlier:
            return self._repeat(*self._earlier)
        if self._last is None:
            self.writer.session.rollback()
            return None
        commit = self.writer.seal(self._envelope.key, self._fingerprint.hexdigest())
        self.writer.flush()
        self.writer.contents.load_for(self._records)
        [made] = assemble([commit, *self._records], self.writer.contents)
        return Receipt(**vars(made), fact=self._fact(self._last, commit))

    def _note(self, request: Request) -> None:
        if self._envelope.key:
            self._fingerprint.update(request.fingerprint().encode())

    def _repeat(self, seq: int, fingerprint: str) -> Receipt:
        if fingerprint != self._fingerprint.hexdigest():
            raise Conflict(
                f"key {excerpt(self._envelope.key)} was used by commit #{seq} for other content"
            )
        session, head = self.writer.session, self.writer.head
        session.rollback()
        [first] = read_commits(session, head, seq - 1, seq)
        last = first.writes[-1]
        fact = (
            None if last.whole_slot else fact_at(session, head, last.fact, seq, first.recorded_at)
        )
        return Receipt(**vars(first), fact=fact, repeated=True)

    def _claim(self, fact: str) -> Claim:
        wording = self.writer.tip.desk.tips.get(fact, FactTip()).wording
        self.writer.contents.load(digests=[wording] if wording else [])
        return self.writer.contents.claim(fact, wording)

    def _fact(self, write: WriteRecord, commit: CommitRecord) -> Fact | None:
        if write.whole_slot:
            return None
        tip, claim = self.writer.tip, self._claim(write.fact)
        spans = tip.desk.fold.slot(write.slot).fact(write.fact).spans
        ending = tip.desk.tips.get(write.fact, FactTip()).ending
        periods = periods_of(spans)
        if write.fact in tip.cut_short:
            periods = _on_demand(self._database, self.writer.head, claim)
        return claim.at(status_at(commit.recorded_at, spans, ending), periods)


def _on_demand(database: Database, head: Head, claim: Claim) -> _PeriodsOnDemand:
    def read() -> list[Period]:
        with database.session() as session:
            return list(fact_at(session, head, claim, head.seq, head.recorded_at).periods)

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
