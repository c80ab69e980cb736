"""Find and read the files of conversations in a chat app's export, in folders and zip files."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from ....ledger.errors import InvalidInput
from .json_rows import json_rows
from .text import as_text

Rows = Iterator[tuple[str, Any]]
Opener = Callable[[], IO[bytes]]

# Matches the name that the apps give the file, and what a browser makes of a second download.
_CONVERSATIONS = re.compile(r"conversations(?:[-_]\d+)? ?(?:\(\d+\))?\.jsonl?", re.IGNORECASE)
_PART_OF_EXPORT = re.compile("conversations|batch", re.IGNORECASE)
_DEEPEST_FOLDER = 4
_DEEPEST_ZIP = 3


def exported_rows(path: Path, encoding: str | None, unread: set[str]) -> Rows:
    """Yield the rows of every file of conversations in a folder or zip file, in order of name.

    `unread` gains the zip files and folders that were not looked into.
    """
    if not path.is_dir():
        return _read(str(path), partial(path.open, "rb"), encoding, unread, zip_depth=1)
    found = [each for depth in range(_DEEPEST_FOLDER) for each in path.glob("*/" * depth + "*")]
    deepest = (each for each in found if len(each.relative_to(path).parts) == _DEEPEST_FOLDER)
    unread.update(str(each) for each in deepest if each.is_dir())
    files = ((str(each), partial(each.open, "rb")) for each in found if each.is_file())
    return _search(files, encoding, unread, 0)


def _search(
    files: Iterable[tuple[str, Opener]], encoding: str | None, unread: set[str], depth: int
) -> Rows:
    """Read the files of conversations among `files`, and look into zip files that may hold more."""
    openers = dict(files)
    # A zip file may separate folders with either kind of slash.
    names = {where: PureWindowsPath(where).name for where in sorted(openers)}
    # A zip file beside the conversations is usually one that the user once uploaded, so there it is
    # opened only if its name says that it is part of the export.
    any_zip = not any(map(_CONVERSATIONS.fullmatch, names.values()))
    for where, name in names.items():
        is_zip = name.lower().endswith(".zip") and not name.startswith("._")
        if _CONVERSATIONS.fullmatch(name):
            yield from _read(where, openers[where], encoding, unread, zip_depth=None)
        elif is_zip and depth < _DEEPEST_ZIP and (any_zip or _PART_OF_EXPORT.search(name)):
            yield from _read(where, openers[where], encoding, unread, zip_depth=depth + 1)
        elif is_zip:
            unread.add(where)


def _read(
    where: str, opener: Opener, encoding: str | None, unread: set[str], zip_depth: int | None
) -> Rows:
    """Yield the rows of a JSON file if `zip_depth` is None, and otherwise those in a zip file."""
    try:
        with opener() as file:
            if zip_depth is None:
                with as_text(file, "it", encoding, None) as (_, text):
                    yield from json_rows(text, several_arrays=True)
            else:
                with zipfile.ZipFile(file) as archive:
                    inside = ((name, partial(archive.open, name)) for name in archive.namelist())
                    yield from _search(inside, encoding, unread, zip_depth)
    except (InvalidInput, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise InvalidInput(f"cannot read {where}: {error}") from error
