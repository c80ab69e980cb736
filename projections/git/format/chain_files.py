"""The canonical commits in an export: two files for each, under `verify/`.

`N.commit` holds exactly the bytes that were hashed. `N.content` holds that hash, and then the
erasable content that the commit is the first to use.
"""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ....ledger.base.canonical_json import canonical
from ....ledger.base.display import printable
from ....ledger.errors import InvalidInput
from ....ledger.format.consistency import validate_records
from ....ledger.format.encoding import parse_line
from ....ledger.format.records import FORMATS, CommitRecord, Record, Said, newer_format
from ....ledger.store.heads import BranchRef

MANIFEST = "verify/export.json"
# Keeps the chain out of `git log -p`, and line endings as they were hashed.
ATTRIBUTES = "* -text\nverify/** -diff\n"


def stem_of(seq: int) -> str:
    return f"verify/{seq // 1000:04}/{seq:07}"


def fixed_files(address: BranchRef, erasures: list[str], highest_format: int) -> dict[str, str]:
    """The manifest and Git's attributes, for commits of which none has a higher format."""
    applied = {"erasures": erasures} if erasures else {}
    manifest = canonical({"format": highest_format, **address._asdict(), **applied}) + "\n"
    return {".gitattributes": ATTRIBUTES, MANIFEST: manifest}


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


def read_address(files: Files) -> BranchRef:
    """The scope and branch that were exported. An export of an unknown format is refused."""
    try:
        manifest = json.loads(files.read(MANIFEST) or b"")
        stated = manifest["format"]
        if type(stated) is not int or stated < 1:
            raise ValueError(stated)
        if stated in FORMATS:
            return BranchRef(str(manifest["scope"]), str(manifest["branch"]))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InvalidInput(
            f"{files.name} is not an everwas export: cannot read {MANIFEST}"
        ) from error
    raise InvalidInput(newer_format(files.name, stated))


def read_erasures(files: Files) -> set[str]:
    """The hashes of the erasures that had been made when these files were written."""
    try:
        return set(map(str, json.loads(files.read(MANIFEST) or b"").get("erasures", ())))
    except (ValueError, AttributeError, TypeError, RecursionError):
        return set()


def read_records(files: Files) -> Iterator[Record]:
    """The records of an export's files, in the order that the database gives them."""
    return validate_records(_records(files))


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
