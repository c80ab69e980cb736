"""Name and read the files under `verify/`, which hold an export's manifest and hash chain.

Each commit has two files. `N.commit` holds exactly the bytes that were hashed. `N.content` holds
that hash, and then the erasable content that the commit is the first to use.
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
# These attributes keep the chain out of `git log -p`, and stop Git from converting line endings,
# which would change the hashed bytes.
ATTRIBUTES = "* -text\nverify/** -diff\n"


def stem_of(seq: int) -> str:
    """Return the path of the two files of commit `seq`, without their extension."""
    return f"verify/{seq // 1000:04}/{seq:07}"


def fixed_files(address: BranchRef, erasures: list[str], highest_format: int) -> dict[str, str]:
    """Return the text of the manifest and of `.gitattributes`, by path.

    `erasures` holds the hashes of the erasures that the export reflects, and `highest_format` is
    the highest format among its commits.
    """
    applied = {"erasures": erasures} if erasures else {}
    manifest = canonical({"format": highest_format, **address._asdict(), **applied}) + "\n"
    return {".gitattributes": ATTRIBUTES, MANIFEST: manifest}


class ExportFiles(NamedTuple):
    """Read access to the files of an export, in a folder or in a Git commit.

    Attributes:
        name: What error messages call the export.
        paths: The paths under `verify/` from which to read commits.
        read: Returns the bytes of the file at a path, or None if there is no such file.
    """

    name: str
    paths: Iterable[str]
    read: Callable[[str], bytes | None]

    @classmethod
    def in_folder(cls, folder: Path) -> "ExportFiles":
        def read(path: str) -> bytes | None:
            try:
                return (folder / path).read_bytes()
            except OSError:
                return None

        found = (folder / "verify").glob("*/*.commit")
        return cls(str(folder), [path.relative_to(folder).as_posix() for path in found], read)


def read_address(files: ExportFiles) -> BranchRef:
    """Read the exported scope and branch from the manifest, refusing an unknown format."""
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


def read_erasures(files: ExportFiles) -> set[str]:
    """Read from the manifest the hashes of the erasures that the export reflects."""
    try:
        return set(map(str, json.loads(files.read(MANIFEST) or b"").get("erasures", ())))
    except (ValueError, AttributeError, TypeError, RecursionError):
        return set()


def read_records(files: ExportFiles) -> Iterator[Record]:
    """Read and validate an export's records, in the order in which the database yields them."""
    return validate_records(_parse_records(files))


def _parse_records(files: ExportFiles) -> Iterator[Record]:
    stems = (path.removesuffix(".commit") for path in files.paths if path.endswith(".commit"))
    for stem in sorted(stems, key=lambda stem: (len(stem), stem)):
        try:
            lines = _read_lines(files, f"{stem}.content")
            stated = str(json.loads(next(lines, ""))["hash"])
            yield from _parse_content(lines)
            for record in map(parse_line, _read_lines(files, f"{stem}.commit")):
                if isinstance(record, Said):
                    raise InvalidInput("a record is in the wrong file")
                yield record._replace(hash=stated) if isinstance(record, CommitRecord) else record
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InvalidInput(printable(f"{stem} cannot be read: {error}")) from error


def _read_lines(files: ExportFiles, path: str) -> Iterator[str]:
    if (content := files.read(path)) is None:
        raise InvalidInput(f"{path} is missing")
    return (line.decode() for line in io.BytesIO(content))


def _parse_content(lines: Iterable[str]) -> Iterator[Record]:
    for record in map(parse_line, lines):
        if not isinstance(record, Said):
            raise InvalidInput("a record is in the wrong file")
        yield record
