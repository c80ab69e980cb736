"""The canonical commits in an export: two files for each, under `verify/`.

`N.commit` holds exactly the bytes that were hashed. `N.content` holds that hash, and then the
erasable content that the commit is the first to use.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...ledger.contents import Shelf
from ...ledger.errors import InvalidInput, Unavailable
from ...ledger.heads import Address
from ...ledger.lines import line, parse_line
from ...ledger.log import assemble
from ...ledger.records import (
    FORMAT,
    CommitRecord,
    EventRecord,
    LogRecord,
    Record,
    Said,
    provenance,
    references,
)
from ...ledger.soundness import sound
from ...ledger.spill import Spill
from ...ledger.values import canonical, excerpt, printable
from ...ledger.words import Commit

MANIFEST = "verify/export.json"
# Keeps the chain out of `git log -p`, and line endings as they were hashed.
ATTRIBUTES = "* -text\nverify/** -diff\n"


class Chapter(NamedTuple):
    """One commit: as people read it, as it was hashed, and the content that it brings."""

    commit: Commit
    records: list[LogRecord]
    content: list[Said]

    def files(self) -> dict[str, str]:
        seq, hashed = self.commit.seq, "".join(map(line, self.records))
        if hashlib.sha256(hashed.encode()).hexdigest() != self.commit.hash:
            raise Unavailable(f"commit #{seq} does not match its hash; run verify")
        stem = stem_of(seq)
        content = canonical({"hash": self.commit.hash}) + "\n" + "".join(map(line, self.content))
        return {f"{stem}.commit": hashed, f"{stem}.content": content}


def stem_of(seq: int) -> str:
    return f"verify/{seq // 1000:04}/{seq:07}"


def fixed_files(address: Address, erasures: list[str]) -> dict[str, str]:
    applied = {"erasures": erasures} if erasures else {}
    manifest = canonical({"format": FORMAT, **address._asdict(), **applied}) + "\n"
    return {".gitattributes": ATTRIBUTES, MANIFEST: manifest}


def chapters(records: Iterable[Record]) -> Iterator[Chapter]:
    shelf, brought, spent = Shelf(), Spill[bool](100_000), set[str]()
    shelf.claims, shelf.contents = Spill(20_000), Spill(20_000)
    pending: list[LogRecord] = []

    def chapter() -> Chapter:
        [commit] = assemble(pending, shelf)
        content: list[Said] = []
        for facts, digests in map(references, pending):
            for key in (*facts, *digests):
                if key not in brought:
                    brought[key] = True
                    content.append(shelf.record(key))
        for digest in _sources(pending):
            spent.add(digest)
            del brought[digest]
        return Chapter(commit, pending, content)

    for record in records:
        if isinstance(record, Said):
            # Sources can be large, and new content brings again those that are still needed.
            for digest in spent - _sources(pending) if spent else ():
                shelf.contents.pop(digest, None)
            spent.clear()
            shelf.put(record)
            continue
        if isinstance(record, CommitRecord) and pending:
            yield chapter()
            pending = []
        pending.append(record)
    if pending:
        yield chapter()


def _sources(records: list[LogRecord]) -> set[str]:
    said = (record for record in records if not isinstance(record, EventRecord))
    return {digest for record in said for digest in provenance(record) if digest}


class Files(NamedTuple):
    """The files of an export, in a folder or in a Git commit. `paths` are those under `verify/`."""

    name: str
    paths: Iterable[str]
    read: Callable[[str], bytes | None]

    @classmethod
    def in_folder(cls, folder: Path) -> "Files":
        def read(path: str) -> bytes | None:
            try:
                return (folder / path).read_bytes()
            except OSError:
                return None

        found = (folder / "verify").glob("*/*.commit")
        return cls(str(folder), [path.relative_to(folder).as_posix() for path in found], read)


def read_address(files: Files) -> Address:
    try:
        manifest = json.loads(files.read(MANIFEST) or b"")
        found = manifest["format"], Address(str(manifest["scope"]), str(manifest["branch"]))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InvalidInput(
            f"{files.name} is not an everwas export: cannot read {MANIFEST}"
        ) from error
    if found[0] != FORMAT:
        raise InvalidInput(
            f"{files.name} has format {excerpt(found[0])}, which needs a newer everwas"
        )
    return found[1]


def read_erasures(files: Files) -> set[str]:
    """The hashes of the erasures that had been made when these files were written."""
    try:
        return set(map(str, json.loads(files.read(MANIFEST) or b"").get("erasures", ())))
    except (ValueError, AttributeError, TypeError, RecursionError):
        return set()


def read_records(files: Files) -> Iterator[Record]:
    """The records of an export's files, in the order that the database gives them."""
    return sound(_records(files))


def _records(files: Files) -> Iterator[Record]:
    stems = (path.removesuffix(".commit") for path in files.paths if path.endswith(".commit"))
    for stem in sorted(stems, key=lambda stem: (len(stem), stem)):
        try:
            lines = _lines(files, f"{stem}.content")
            stated = str(json.loads(next(lines, ""))["hash"])
            yield from _parse(lines)
            for record in map(parse_line, _lines(files, f"{stem}.commit")):
                if isinstance(record, Said):
                    raise InvalidInput("a record is in the wrong file")
                yield record._replace(hash=stated) if isinstance(record, CommitRecord) else record
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InvalidInput(printable(f"{stem} cannot be read: {error}")) from error


def _lines(files: Files, path: str) -> Iterator[str]:
    if (content := files.read(path)) is None:
        raise InvalidInput(f"{path} is missing")
    return (line.decode() for line in io.BytesIO(content))


def _parse(lines: Iterable[str]) -> Iterator[Record]:
    for record in map(parse_line, lines):
        if not isinstance(record, Said):
            raise InvalidInput("a record is in the wrong file")
        yield record
