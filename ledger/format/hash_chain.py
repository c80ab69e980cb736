"""Checking a chain of commits, wherever its records come from."""

from collections import Counter
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..base.disk_cache import DiskCache
from ..errors import InvalidInput
from .encoding import CommitHash
from .records import (
    FORMATS,
    ClaimRecord,
    CommitRecord,
    ContentRecord,
    LogRecord,
    Record,
    Said,
    Tombstone,
    WriteRecord,
    is_intact,
    newer_format,
    references,
)

_ALTERED = "altered"


@dataclass(frozen=True)
class Verification:
    """`commits` were found sound, ending in `hash`. If not `ok`, `problem` is the first fault.

    `notes` say what was erased, and what could not be checked.
    """

    ok: bool
    commits: int
    hash: str | None
    problem: str | None = None
    notes: list[str] = field(default_factory=list, hash=False)

    def __bool__(self) -> bool:
        return self.ok


def failing(found: Verification, problem: str) -> Verification:
    return replace(found, ok=False, problem=problem)


class _Broken(InvalidInput):
    pass


class Chain:
    """Takes records in hash order, each after the content that it refers to.

    If that content is `repeated` before each run of records, none is kept for later.
    """

    def __init__(self, after: CommitRecord | None = None, *, repeated: bool = False) -> None:
        self.last = after
        self.counts: Counter[type] = Counter()
        self.reverts = False
        self.tombstones: set[str] = set()
        self.erases: set[str] = set()
        self._problem: str | None = None
        self._open: tuple[CommitRecord, CommitHash] | None = None
        self._repeated, self._used = repeated, False
        # For an intact claim, its digest and slot.
        self._said: MutableMapping[str, str] = {} if repeated else DiskCache(100_000)

    @property
    def verdict(self) -> Verification:
        seq, last = (self.last.seq, self.last.hash) if self.last else (0, None)
        return Verification(self._problem is None, seq, last, self._problem)

    def check(self, records: Iterable[Record]) -> Verification:
        with suppress(InvalidInput):
            for _ in self.passing(records):
                pass
        return self.verdict

    def passing(self, records: Iterable[Record]) -> Iterator[Record]:
        """The same records, up to the first fault, which is raised."""
        try:
            for record in records:
                self._add(record)
                yield record
            self._close()
        except InvalidInput as error:
            self._problem = str(error)
            raise

    def holds(self, key: str) -> bool:
        return key in self._said

    def _add(self, record: Record) -> None:
        if isinstance(record, Said):
            self._keep(record)
            return
        if isinstance(record, CommitRecord):
            self._close()
            self._begin(record)
        elif self._open and self._open[0].seq == record.seq:
            self._open[1].add(record)
            if isinstance(record, WriteRecord) and record.format > self._open[0].format:
                raise _Broken(f"commit #{record.seq} has a write that its format cannot hold")
        else:
            self._close()
            raise _Broken(f"commit #{record.seq} is missing, yet it has writes or events")
        self.counts[type(record)] += 1
        self._used = True
        self._check_content(record)

    def _keep(self, record: ClaimRecord | ContentRecord | Tombstone) -> None:
        if self._repeated and self._used:
            self._said, self._used = {}, False
        if isinstance(record, Tombstone):
            self.tombstones.add(record.id)
        elif isinstance(record, ClaimRecord):
            self._said[record.fact] = record.digest + record.slot if is_intact(record) else _ALTERED
        else:
            self._said[record.digest] = "" if is_intact(record) else _ALTERED

    def _close(self) -> None:
        if self._open:
            (commit, computed), self._open = self._open, None
            if computed.hex() != commit.hash:
                raise _Broken(f"commit #{commit.seq} does not match its hash")
            self.last = commit

    def _begin(self, commit: CommitRecord) -> None:
        before = self.last
        expected = before.seq + 1 if before else 1
        if commit.seq != expected:
            raise _Broken(f"commit #{expected} is missing; #{commit.seq} stands in its place")
        if commit.format not in FORMATS:
            raise _Broken(newer_format(f"commit #{commit.seq}", commit.format))
        if commit.parent != (before and before.hash):
            raise _Broken(f"commit #{commit.seq} does not follow from the one before it")
        if before and commit.recorded_at < before.recorded_at:
            raise _Broken(f"commit #{commit.seq} is recorded earlier than the one before it")
        if before and before.closes:
            raise _Broken(f"commit #{commit.seq} comes after its branch was {before.closes}")
        runs, writes = commit.reverts or [], commit.drops or []
        if not all(map(_is_pair, runs + writes)):
            raise _Broken(f"commit #{commit.seq} has a shape that everwas never writes")
        if any(not 0 < pair[0] < commit.seq for pair in runs + writes) or any(
            not first <= last < commit.seq for first, last in runs
        ):
            raise _Broken(f"commit #{commit.seq} reverts something that did not come before it")
        self.reverts |= bool(runs or writes)
        self.erases.update(key for key in commit.erases or () if isinstance(key, str))
        self._open = commit, CommitHash(commit)

    def _check_content(self, record: LogRecord) -> None:
        facts, digests = references(record)
        for key in facts + digests:
            found = self._said.get(key)
            if found and isinstance(record, WriteRecord) and key == record.fact:
                found = found if found == record.claim + record.slot else _ALTERED
            if found == _ALTERED or (found is None and key not in self.tombstones):
                what = f"the claim of fact {key[:8]}" if key in facts else f"content {key[:8]}"
                raise _Broken(f"commit #{record.seq}: {what} is {found or 'missing'}")


def _is_pair(value: object) -> bool:
    """Postgres does not hold an array column to its declared dimensions."""
    return isinstance(value, list) and len(value) == 2 and all(type(each) is int for each in value)
