"""From records to what an export has for each commit, in flat memory however large that is."""

import hashlib
from collections.abc import Iterable, Iterator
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
from ....ledger.store.contents import ContentCache
from ....ledger.store.hydration import assemble
from .chain_files import stem_of
from .markdown import CommitSummary
from .pages import Pages

_RECORDS_AT_ONCE = 2_000
_BYTES_IN_MEMORY = 4_000_000


class ExportedCommit:
    """One commit: its `gist` for people, the pages that it has `changed`, and its two files.

    Those are written over whatever `hashed` and `content` held.
    """

    def __init__(self, record: CommitRecord, hashed: IO[bytes], content: IO[bytes]) -> None:
        self.record = record
        self.gist = CommitSummary()
        self.changed: set[str] = set()
        self.sources: set[str] = set()
        self._sha = hashlib.sha256()
        self._hashed, self._content = hashed, content
        for file in (hashed, content):
            file.truncate(file.seek(0))
        self.write([record], [])
        self._content.write(canonical({"hash": record.hash}).encode() + b"\n")

    def write(self, records: Iterable[LogRecord], content: Iterable[Said]) -> None:
        hashed = "".join(map(line, records)).encode()
        self._sha.update(hashed)
        self._hashed.write(hashed)
        self._content.write("".join(map(line, content)).encode())

    def files(self) -> dict[str, IO[bytes]]:
        if self._sha.hexdigest() != self.record.hash:
            raise Unavailable(f"commit #{self.record.seq} does not match its hash; run verify")
        stem = stem_of(self.record.seq)
        return {f"{stem}.commit": self._hashed, f"{stem}.content": self._content}


def chapters(records: Iterable[Record], pages: Pages) -> Iterator[ExportedCommit]:
    """Each is added to `pages` before it comes, and lasts until the next is asked for."""
    cache, brought, spent = ContentCache(), DiskCache[bool](50_000), set[str]()
    cache.claims, cache.contents = DiskCache(10_000), DiskCache(10_000)
    chapter: ExportedCommit | None = None
    pending: list[LogRecord] = []

    def take_in(chapter: ExportedCommit) -> None:
        piece, content = [chapter.record, *pending], list[Said]()
        for facts, digests in map(references, piece):
            for key in (*facts, *digests):
                if key not in brought:
                    brought[key] = True
                    content.append(cache.record(key))
        chapter.write(pending, content)
        [part] = assemble(piece, cache)
        chapter.gist.add(part)
        chapter.changed |= pages.add_events(part.events)
        chapter.sources |= (sources := _sources(piece))
        spent.update(sources)
        pending.clear()

    def finished(chapter: ExportedCommit) -> Iterator[ExportedCommit]:
        take_in(chapter)
        chapter.changed |= pages.add_entry(chapter.gist)
        for digest in chapter.sources:
            del brought[digest]
        yield chapter

    # All chapters share two files. Each file has a finaliser, in which a Ctrl-C would be lost.
    with (
        SpooledTemporaryFile(_BYTES_IN_MEMORY) as hashed,
        SpooledTemporaryFile(_BYTES_IN_MEMORY) as content,
    ):
        for record in records:
            if isinstance(record, Said):
                # Sources can be large, and new content brings again those that are still needed.
                if chapter and spent:
                    for digest in spent - _sources([chapter.record, *pending]):
                        cache.contents.pop(digest, None)
                spent.clear()
                cache.put(record)
            elif isinstance(record, CommitRecord):
                yield from finished(chapter) if chapter else ()
                chapter = ExportedCommit(record, hashed, content)
            elif chapter:
                # An event is shown with its write, and with that write's other events.
                apart = not isinstance(record, EventRecord) or record.write is None
                if apart and len(pending) >= _RECORDS_AT_ONCE:
                    take_in(chapter)
                pending.append(record)
        yield from finished(chapter) if chapter else ()


def _sources(records: list[LogRecord]) -> set[str]:
    said = (record for record in records if not isinstance(record, EventRecord))
    return {digest for record in said for digest in provenance(record) if digest}
