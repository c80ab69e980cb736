"""Tracing each read, and recording what it shows if it is part of a run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from ...ledger.base.tracing import Span
from ...ledger.base.validation import check_json
from ...ledger.db.freshness import see_all_writes
from ...ledger.db.pool import Database
from ...ledger.db.session import Session
from ...ledger.errors import EverwasError
from ...ledger.lineage.reads import Reader, ReadPoint, record_read
from ...ledger.model.results import Claim, Fact
from ...ledger.queries.points import Position

# The arguments that a record leaves out. It has the first two as its `seq` and `valid_at`, and
# the names of other scopes must not outlive those scopes.
_NOT_ASKED = {"as_of", "valid_at", "also", "pattern", "run", "actor", "reranker", "count_tokens"}
WHOLE = slice(None)


@dataclass
class Shown:
    """Where a call has read, and the facts that it is about to return."""

    points: list[ReadPoint] = field(default_factory=list)
    facts: Sequence[Fact] = ()

    def read_at(self, *positions: Position) -> None:
        self.points = [
            ReadPoint(at.head.scope_name, at.head.branch, at.seq, at.moment) for at in positions
        ]


@dataclass(frozen=True)
class Recorder:
    """Records the reads of one run. With no `reader`, it only traces them.

    Attributes:
        part: The part of a result that will reach the caller, where a server cuts a page from it.
        muted: The results are for everwas's own use, and nobody is shown them.
        within: The session of an open commit. A read is recorded there only if no other session
            can see its scope yet, since a rollback does not unshow anything.
    """

    database: Database
    reader: Reader | None = None
    part: slice = field(default_factory=lambda: WHOLE)
    muted: bool = False
    within: Session | None = None

    @property
    def run(self) -> str | None:
        return self.reader and self.reader.run

    @contextmanager
    def reading(self, call: str, store: str, arguments: Mapping[str, Any]) -> Iterator[Shown]:
        """Give a block a `Shown` to fill in. Its record is durable when the block has ended."""
        with Span("search_memory", call, store, arguments.get("query")) as span:
            if self.reader:  # Or a run could be shown a fact after a cascade had taken it back.
                see_all_writes()
            yield (shown := Shown())
            span.touched(shown.facts)
            if self.reader and not self.muted:
                self._record(self.reader, call, self._asked(arguments), shown, span.trace_id)

    def _record(
        self, reader: Reader, call: str, asked: dict[str, Any], shown: Shown, trace: str | None
    ) -> None:
        # A scope that this thread is creating has no row that another session could refer to.
        points = [p for p in shown.points if p.seq or not self.database.holds_lock(p.scope)]

        def store(session: Session, points: list[ReadPoint]) -> None:
            scopes = {point.scope for point in points}
            facts = [fact for fact in shown.facts[self.part] if fact.scope in scopes]
            record_read(session, reader, call, asked, points, facts, trace)

        if self.within and not all(point.seq for point in shown.points):
            store(self.within, shown.points)
        elif points:
            try:
                with self.database.session(autocommit=True) as session:
                    store(session, points)
            except EverwasError:
                if not self.within:
                    raise
                store(self.within, points)  # An earlier block of its transaction made the scope.

    def _asked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        asked = {name: _plain(v, name) for name, v in arguments.items() if name not in _NOT_ASKED}
        if self.part.stop is not None:
            asked["limit"] = self.part.stop - (self.part.start or 0)
        return asked | ({"offset": self.part.start} if self.part.start else {})


def _plain(value: object, name: str) -> Any:
    if isinstance(value, Claim):
        return value.id
    return value.isoformat() if isinstance(value, date) else check_json(value, name)
