"""The canonical commits in an export: two files for each, under `verify/`.

`N.commit` holds exactly the bytes that were hashed. `N.content` holds that hash, and then the
erasable content that the commit is the first to use.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...ledger.contents import Shelf
from ...ledger.errors import InvalidInput, Unavailable
from ...ledger.heads import Address
from ...ledger.log import assemble
from ...ledger.records import (
    FORMAT,
    ClaimRecord,
    CommitRecord,
    ContentRecord,
    EventRecord,
    LogRecord,
    Record,
    line,
    parse_line,
    references,
)
from ...ledger.values import canonical
from ...ledger.words import Commit

MANIFEST = "verify/export.json"
# Keeps the chain out of `git log -p`, and line endings as they were hashed.
ATTRIBUTES = "* -text\nverify/** -diff\n"


class Chapter(NamedTuple):
    """One commit: as people read it, as it was hashed, and the content that it brings."""

    commit: Commit
    records: list[LogRecord]
    content: list[ClaimRecord | ContentRecord]

    def files(self) -> dict[str, str]:
        seq, hashed = self.commit.seq, "".join(map(line, self.records))
        if hashlib.sha256(hashed.encode()).hexdigest() != self.commit.hash:
            raise Unavailable(f"commit #{seq} does not match its hash; run verify")
        stem = f"verify/{seq // 1000:04}/{seq:07}"
        content = canonical({"hash": self.commit.hash}) + "\n" + "".join(map(line, self.content))
        return {f"{stem}.commit": hashed, f"{stem}.content": content}


def fixed_files(address: Address) -> dict[str, str]:
    manifest = canonical({"format": FORMAT, **address._asdict()}) + "\n"
    return {".gitattributes": ATTRIBUTES, MANIFEST: manifest}


def chapters(records: Iterable[Record]) -> Iterator[Chapter]:
    shelf, brought = Shelf(), set[str]()
    pending: list[LogRecord] = []

    def chapter() -> Chapter:
        [commit] = assemble(pending, shelf)
        content: list[ClaimRecord | ContentRecord] = []
        for facts, digests in map(references, pending):
            for key in (*facts, *digests):
                if key not in brought:
                    brought.add(key)
                    content.append(shelf.claims.get(key) or shelf.contents[key])
        # Sources can be large, and each belongs to one commit.
        for record in pending:
            if not isinstance(record, EventRecord):
                for digest in filter(None, (record.source, record.message)):
                    shelf.contents.pop(digest, None)
                    brought.discard(digest)
        return Chapter(commit, pending, content)

    for record in records:
        if isinstance(record, ClaimRecord | ContentRecord):
            shelf.put(record)
            continue
        if isinstance(record, CommitRecord) and pending:
            yield chapter()
            pending = []
        pending.append(record)
    if pending:
        yield chapter()


def read_address(folder: Path) -> Address:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        found = manifest["format"], Address(str(manifest["scope"]), str(manifest["branch"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InvalidInput(f"{folder} is not an everwas export: cannot read {MANIFEST}") from error
    if found[0] != FORMAT:
        raise InvalidInput(f"{folder} has format {found[0]}, which needs a newer everwas")
    return found[1]


def read_records(folder: Path) -> Iterator[Record]:
    """The records of an export's files, in the order that the database gives them."""
    paths = (folder / "verify").glob("*/*.commit")
    for path in sorted(paths, key=lambda path: (len(path.name), path.name)):
        try:
            with path.with_suffix(".content").open(encoding="utf-8", newline="\n") as lines:
                stated = str(json.loads(next(lines, ""))["hash"])
                yield from _parse(lines, (ClaimRecord, ContentRecord))
            with path.open(encoding="utf-8", newline="\n") as lines:
                for record in map(parse_line, lines):
                    yield (
                        record._replace(hash=stated) if isinstance(record, CommitRecord) else record
                    )
        except (OSError, ValueError, KeyError, TypeError) as error:
            where = path.relative_to(folder).with_suffix("")
            raise InvalidInput(f"{where} cannot be read: {error}") from error


def _parse(lines: Iterable[str], kinds: tuple[type, ...]) -> Iterator[Record]:
    for record in map(parse_line, lines):
        if not isinstance(record, kinds):
            raise InvalidInput("a record is in the wrong file")
        yield record
