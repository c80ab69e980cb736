"""Verifying a hash chain of commits, whether its records come from a database or from files."""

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
    """The result of checking a chain of commits. It is true if `ok` is.

    Attributes:
        ok: Whether every check passed.
        commits: The number of the last commit that was found sound.
        hash: The hash of that commit, or None if there is none.
        problem: The first fault that was found, or None if `ok`.
        notes: Sentences that say what has been erased, and what could not be checked.
    """

    ok: bool
    commits: int
    hash: str | None
    problem: str | None = None
    notes: list[str] = field(default_factory=list, hash=False)

    def __bool__(self) -> bool:
        return self.ok


def failing(found: Verification, problem: str) -> Verification:
    """Return `found` as a failed verification that reports `problem`."""
    return replace(found, ok=False, problem=problem)


class _BrokenChain(InvalidInput):
    """A record does not continue the chain. The message becomes the verification's `problem`."""


class Chain:
    """Checks a stream of records: their hashes, their order, and the content that they refer to.

    The records must come in the order in which they are hashed, each after the content that it
    refers to. `after` is the commit that the first one must follow. Pass `repeated` if the stream
    sends the content again before each run of records, so that the chain need not keep earlier
    content.

    Attributes:
        last: The last commit that was found sound.
        counts: How many commit, write and event records have been seen, by their class.
        reverts: Whether any commit reverts something.
        tombstones: The ids and digests for which the stream had a tombstone in place of content.
        erases: The ids and digests that the commits list as erased.
    """

    def __init__(self, after: CommitRecord | None = None, *, repeated: bool = False) -> None:
        self.last = after
        self.counts: Counter[type] = Counter()
        self.reverts = False
        self.tombstones: set[str] = set()
        self.erases: set[str] = set()
        self._problem: str | None = None
        self._current: tuple[CommitRecord, CommitHash] | None = None
        self._repeated, self._content_was_used = repeated, False
        # Maps a fact's id to its claim's digest and slot, and other content's digest to "".
        # Content that does not match its digest maps to `_ALTERED`.
        self._content: MutableMapping[str, str] = {} if repeated else DiskCache(100_000)

    @property
    def verdict(self) -> Verification:
        """The result of checking the records seen so far."""
        seq, last = (self.last.seq, self.last.hash) if self.last else (0, None)
        return Verification(self._problem is None, seq, last, self._problem)

    def check(self, records: Iterable[Record]) -> Verification:
        """Check `records` up to the first fault, and return the verdict."""
        with suppress(InvalidInput):
            for _ in self.passing(records):
                pass
        return self.verdict

    def passing(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield `records` while checking them, and raise `InvalidInput` at the first fault."""
        try:
            for record in records:
                self._add(record)
                yield record
            self._finish_commit()
        except InvalidInput as error:
            self._problem = str(error)
            raise

    def holds(self, key: str) -> bool:
        """Return whether the stream had content for this fact id or digest."""
        return key in self._content

    def _add(self, record: Record) -> None:
        if isinstance(record, Said):
            self._add_content(record)
            return
        if isinstance(record, CommitRecord):
            self._finish_commit()
            self._begin_commit(record)
        elif self._current and self._current[0].seq == record.seq:
            self._current[1].add(record)
            if isinstance(record, WriteRecord) and record.format > self._current[0].format:
                raise _BrokenChain(f"commit #{record.seq} has a write that its format cannot hold")
        else:
            self._finish_commit()
            raise _BrokenChain(f"commit #{record.seq} is missing, yet it has writes or events")
        self.counts[type(record)] += 1
        self._content_was_used = True
        self._check_content(record)

    def _add_content(self, record: ClaimRecord | ContentRecord | Tombstone) -> None:
        if self._repeated and self._content_was_used:
            self._content, self._content_was_used = {}, False
        if isinstance(record, Tombstone):
            self.tombstones.add(record.id)
        elif isinstance(record, ClaimRecord):
            self._content[record.fact] = (
                record.digest + record.slot if is_intact(record) else _ALTERED
            )
        else:
            self._content[record.digest] = "" if is_intact(record) else _ALTERED

    def _finish_commit(self) -> None:
        if self._current:
            (commit, computed), self._current = self._current, None
            if computed.hex() != commit.hash:
                raise _BrokenChain(f"commit #{commit.seq} does not match its hash")
            self.last = commit

    def _begin_commit(self, commit: CommitRecord) -> None:
        before = self.last
        expected = before.seq + 1 if before else 1
        if commit.seq != expected:
            raise _BrokenChain(f"commit #{expected} is missing; #{commit.seq} stands in its place")
        if commit.format not in FORMATS:
            raise _BrokenChain(newer_format(f"commit #{commit.seq}", commit.format))
        if commit.parent != (before and before.hash):
            raise _BrokenChain(f"commit #{commit.seq} does not follow from the one before it")
        if before and commit.recorded_at < before.recorded_at:
            raise _BrokenChain(f"commit #{commit.seq} is recorded earlier than the one before it")
        if before and before.closes:
            raise _BrokenChain(f"commit #{commit.seq} comes after its branch was {before.closes}")
        runs, writes = commit.reverts or [], commit.drops or []
        if not all(map(_is_pair, runs + writes)):
            raise _BrokenChain(f"commit #{commit.seq} has a shape that everwas never writes")
        if any(not 0 < pair[0] < commit.seq for pair in runs + writes) or any(
            not first <= last < commit.seq for first, last in runs
        ):
            raise _BrokenChain(
                f"commit #{commit.seq} reverts something that did not come before it"
            )
        self.reverts |= bool(runs or writes)
        self.erases.update(key for key in commit.erases or () if isinstance(key, str))
        self._current = commit, CommitHash(commit)

    def _check_content(self, record: LogRecord) -> None:
        """Require that all the content that `record` refers to is intact, or was erased."""
        facts, digests = references(record)
        for key in facts + digests:
            found = self._content.get(key)
            if found and isinstance(record, WriteRecord) and key == record.fact:
                found = found if found == record.claim + record.slot else _ALTERED
            if found == _ALTERED or (found is None and key not in self.tombstones):
                what = f"the claim of fact {key[:8]}" if key in facts else f"content {key[:8]}"
                raise _BrokenChain(f"commit #{record.seq}: {what} is {found or 'missing'}")


def _is_pair(value: object) -> bool:
    """Return whether `value` is two integers. Postgres does not enforce an array's dimensions."""
    return isinstance(value, list) and len(value) == 2 and all(type(each) is int for each in value)
