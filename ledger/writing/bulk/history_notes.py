"""Watching a history's rows take effect, for an outcome that the file's author cannot have meant.

Rows with no time of their own apply in the order written. So in a file that lists the newest value
first, each older row would wipe out the rows above it.
"""

from collections import deque
from datetime import datetime
from typing import NamedTuple

from ...base.disk_cache import DiskCache
from ...base.times import FOREVER, format_short, format_timestamp, parse_timestamp
from ...errors import InvalidInput
from ...format.records import EventRecord, WriteRecord
from ...rules.events import LOSSES
from ...rules.intervals import end_of
from ..write_notes import MOST_NOTES

_REMEDY = "sort the rows oldest first, or give each a said_at or a valid_to"


def bounded(notes: list[str], total: int) -> list[str]:
    """The first few of `total` notes, and a last one that counts the rest."""
    more = [f"there are {total - MOST_NOTES:,} more notes"] if total > MOST_NOTES else []
    return notes[:MOST_NOTES] + more


class _Row(NamedTuple):
    where: str
    told_at: datetime | None  # Its `said_at` or `recorded_at`, if it states either.
    start: datetime


def _pack(row: _Row) -> tuple[str, str | None, str]:
    return row.where, row.told_at and format_timestamp(row.told_at), format_timestamp(row.start)


def _unpack(packed: tuple[str, str | None, str]) -> _Row:
    where, told_at, start = packed
    return _Row(where, parse_timestamp(told_at) if told_at else None, parse_timestamp(start))


class RowWatcher:
    """Call `expect` before each row is written, and `see` with each record that is made."""

    def __init__(self) -> None:
        self._expected: deque[tuple[str, datetime | None]] = deque()
        # For each fact, the row that starts it latest.
        self._facts = DiskCache(50_000, _pack, _unpack)
        # For each fact or slot, the undated row that ends it latest.
        self._ends = DiskCache(10_000, _pack, _unpack)
        self._current: tuple[_Row, WriteRecord] | None = None
        self._refusal: str | None = None
        self._notes: list[str] = []
        self._total = 0
        self.writes = self.events = 0  # How many it has seen.

    def expect(self, where: str, told_at: datetime | None) -> None:
        self._expected.append((where, told_at))

    def see(self, record: WriteRecord | EventRecord) -> None:
        if isinstance(record, WriteRecord):
            self.writes += 1
            self._see_write(record)
            return
        self.events += 1
        if self._current and record.kind in LOSSES and record.cause in ("remember", "end"):
            self._see_loss(*self._current, record)

    def check(self) -> None:
        """Raise `InvalidInput` if the order of the rows so far has wiped out one of them."""
        if self._refusal:
            raise InvalidInput(self._refusal)

    def notes(self) -> list[str]:
        return bounded(self._notes, self._total)

    def _see_write(self, write: WriteRecord) -> None:
        row = _Row(*self._expected.popleft(), write.valid_from or write.said_at)
        self._current = row, write
        if write.op == "end" and write.valid_from and not row.told_at:
            _keep_latest(self._ends, write.slot if write.whole_slot else write.fact, row)
        elif write.gives:
            _keep_latest(self._facts, write.fact, row)
            for key in () if row.told_at else (write.fact, write.slot):
                if (end := self._ends.get(key)) and row.start < end.start and _is_open(write):
                    self._refuse(row, end, "ends at")

    def _see_loss(self, row: _Row, write: WriteRecord, event: EventRecord) -> None:
        earlier = self._facts.get(event.fact)
        if earlier is None:
            if write.gives and not row.told_at and event.spans[0][0] > row.start:
                self.note(
                    f"{row.where} has no said_at, so it counts as said now, and replaces a value "
                    f"that the scope had from {format_short(event.spans[0][0])}, "
                    "after its own start"
                )
        elif earlier.start >= row.start and end_of(event.spans, earlier.start):
            undated = not row.told_at and not earlier.told_at
            if undated and earlier.start > row.start and _is_open(write):
                self._refuse(row, earlier, "starts at")
            elif row.told_at in (None, earlier.told_at):
                self.note(
                    f"{row.where} overrides {earlier.where} from its very start, "
                    f"{format_short(earlier.start)}, only because it is further down in the file"
                )

    def _refuse(self, row: _Row, other: _Row, verb: str) -> None:
        self._refusal = self._refusal or (
            f"{row.where}: this holds from {format_short(row.start)} on, so it would wipe out "
            f"{other.where}, which {verb} {format_short(other.start)}; "
            "rows with no said_at apply in the "
            f"order written, so {_REMEDY}"
        )

    def note(self, note: str) -> None:
        self._total += 1
        if self._total <= MOST_NOTES:
            self._notes.append(note)


def _is_open(write: WriteRecord) -> bool:
    return write.valid_to in (None, FOREVER)


def _keep_latest(rows: DiskCache[_Row], key: str, row: _Row) -> None:
    if (kept := rows.get(key)) is None or kept.start <= row.start:
        rows[key] = row
