"""Turn a stream of ledger records into the files that an export holds for each commit.

A commit is processed in batches of records, so memory use does not grow with its size.
"""

import hashlib
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO

from ....ledger.base.canonical_json import canonical
from ....ledger.base.disk_cache import DiskCache
from ....ledger.errors import Unavailable
from ....ledger.format.encoding import line
from ....ledger.format.records import (
    CommitRecord,
    EventRecord,
    LogRecord,
    Record,
    Said,
    provenance,
    references,
)
from ....ledger.model.ids import is_id
from ....ledger.store.contents import ContentCache
from .chain_files import stem_of
from .markdown import CommitSummary
from .pages import Pages

_RECORDS_AT_ONCE = 2_000
_BYTES_IN_MEMORY = 4_000_000


class ExportedCommit:
    """One ledger commit as it appears in an export.

    The commit's `.commit` and `.content` files are written to `hashed` and `content`, replacing
    whatever those held.

    Attributes:
        record: The commit's own record.
        summary: What the timeline and the Git commit message say about the commit.
        changed: The paths of the pages that the commit changes.
        sources: The digests of the provenance texts that the commit refers to.
    """

    def __init__(self, record: CommitRecord, hashed: IO[bytes], content: IO[bytes]) -> None:
        self.record = record
        self.summary = CommitSummary()
        self.changed: set[str] = set()
        self.sources: set[str] = set()
        self._sha = hashlib.sha256()
        self._hashed, self._content = hashed, content
        for file in (hashed, content):
            file.truncate(file.seek(0))
        self.write([record], [])
        self._content.write(canonical({"hash": record.hash}).encode() + b"\n")

    def write(self, records: Iterable[LogRecord], content: Iterable[Said]) -> None:
        """Append `records` to the `.commit` file and `content` to the `.content` file."""
        hashed = "".join(map(line, records)).encode()
        self._sha.update(hashed)
        self._hashed.write(hashed)
        self._content.write("".join(map(line, content)).encode())

    def files(self) -> dict[str, IO[bytes]]:
        """Return the commit's two files by path, after checking that they match its hash."""
        if self._sha.hexdigest() != self.record.hash:
            raise Unavailable(f"commit #{self.record.seq} does not match its hash; run verify")
        stem = stem_of(self.record.seq)
        return {f"{stem}.commit": self._hashed, f"{stem}.content": self._content}


def export_commits(
    records: Iterable[Record], pages: Pages, *, repeated: bool = False
) -> Generator[ExportedCommit, None, None]:
    """Group `records` into commits, and yield each commit once it has been applied to `pages`.

    A commit's files are valid only until the next commit is requested. Pass `repeated` if the
    stream sends all content again before each run of records, and not only the sources.
    """
    cache, written = ContentCache(), DiskCache[bool](50_000)
    used = set[str]()  # What is written, and will come again if it is needed again.
    if not repeated:
        cache.claims, cache.contents = DiskCache(10_000), DiskCache(10_000)
    exported_commit: ExportedCommit | None = None
    pending: list[LogRecord] = []

    def flush_pending(exported_commit: ExportedCommit) -> None:
        batch, content = [exported_commit.record, *pending], list[Said]()
        for key in (keys := _references(batch)):
            if key not in written:
                written[key] = True
                content.append(cache.record(key))
        exported_commit.write(pending, content)
        exported_commit.summary.add(batch, cache)
        events = (record for record in pending if isinstance(record, EventRecord))
        exported_commit.changed |= pages.add_events(
            (event, cache.claim(event.fact, event.wording)) for event in events
        )
        exported_commit.sources |= (sources := _sources(batch))
        used.update(keys if repeated else sources)
        pending.clear()

    def finish(exported_commit: ExportedCommit) -> Iterator[ExportedCommit]:
        flush_pending(exported_commit)
        exported_commit.changed |= pages.add_entry(exported_commit.summary)
        # Unlike a claim, a source is written again by every commit that refers to it.
        for digest in exported_commit.sources:
            del written[digest]
        yield exported_commit

    # All commits share two temporary files. Each such file has a finaliser, and a Ctrl-C that
    # arrives during a finaliser is lost, so a new pair for each commit would be a hazard.
    with (
        SpooledTemporaryFile(_BYTES_IN_MEMORY) as hashed,
        SpooledTemporaryFile(_BYTES_IN_MEMORY) as content,
    ):
        for record in records:
            if isinstance(record, Said):
                if exported_commit and used:
                    for key in used.difference(_references([exported_commit.record, *pending])):
                        (cache.claims if is_id(key) else cache.contents).pop(key, None)
                used.clear()
                cache.put(record)
            elif isinstance(record, CommitRecord):
                yield from finish(exported_commit) if exported_commit else ()
                exported_commit = ExportedCommit(record, hashed, content)
            elif exported_commit:
                # An event is rendered together with its write and that write's other events, so a
                # batch must not end between them.
                may_split = not isinstance(record, EventRecord) or record.write is None
                if may_split and len(pending) >= _RECORDS_AT_ONCE:
                    flush_pending(exported_commit)
                pending.append(record)
        yield from finish(exported_commit) if exported_commit else ()


def _references(records: list[LogRecord]) -> dict[str, None]:
    """Return the facts and digests that `records` refer to, in the order of their first use."""
    return dict.fromkeys(chain.from_iterable(chain.from_iterable(map(references, records))))


def _sources(records: list[LogRecord]) -> set[str]:
    """Return the digests of the provenance texts that `records` refer to."""
    origins = (record for record in records if not isinstance(record, EventRecord))
    return {digest for record in origins for digest in provenance(record) if digest}
