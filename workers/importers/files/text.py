"""Open a text file as a stream, honouring a byte order mark and refusing binary formats."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from ....ledger.base.display import excerpt
from ....ledger.base.urls import shown_path
from ....ledger.errors import InvalidInput
from ....ledger.limits import MAX_ROW_CHARS

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook (save the sheet as CSV), or a zip file with no conversations",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


class _CountingReader(io.RawIOBase):
    """Wraps a binary file, and reports the total of bytes read to `progress`."""

    def __init__(self, file: Any, progress: Callable[[int], object] | None) -> None:
        self._file = file
        self._progress = progress
        self._total = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer) or 0
        self._total += size
        if self._progress:
            self._progress(self._total)
        return size


@contextmanager
def open_text(
    path: Path, encoding: str | None, progress: Callable[[int], object] | None
) -> Iterator[tuple[str, TextIO]]:
    """Open `path`, and yield its first characters, to tell its format by, and a stream of it all.

    Bytes that are invalid in the encoding come through as surrogates, so that `check_decoded` can
    say on which line they are.
    """
    try:
        file = io.FileIO(path)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InvalidInput(f"cannot read {shown_path(path)}: {reason}") from None
    with file, as_text(file, str(path), encoding, progress) as opened:
        yield opened


@contextmanager
def as_text(
    file: IO[bytes], path: str, encoding: str | None, progress: Callable[[int], object] | None
) -> Iterator[tuple[str, TextIO]]:
    """Do as `open_text` does, for a file that is already open. `path` names the file in errors."""
    with io.BufferedReader(_CountingReader(file, progress), 1 << 16) as buffered:
        start = buffered.peek()
        for magic, what in _NOT_TEXT.items():
            if start.startswith(magic):
                raise InvalidInput(f"{path} is {what}")
        name = next(
            (name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)),
            encoding or "utf-8",
        )
        try:
            text = io.TextIOWrapper(buffered, name, errors="surrogateescape", newline="")
            beginning = start.decode(name, errors="ignore")
        except (LookupError, TypeError, ValueError):
            raise InvalidInput(f"encoding: {excerpt(name)} is not a text encoding") from None
        if "\0" in beginning[:4]:
            raise InvalidInput(f"{path} is not {name} text; if it is UTF-16, give its encoding")
        try:
            yield beginning, text
        except UnicodeError as error:
            raise InvalidInput(f"{path} is not {name} throughout: {error}") from error


def row_too_long(line: int, doubt: str) -> InvalidInput:
    """Build the error for a row past the size limit. `doubt` names another likely cause."""
    return InvalidInput(
        f"line {line}: a row is too long, or {doubt}; the limit is {MAX_ROW_CHARS:,} characters"
    )


def check_decoded(text: str, line: int) -> None:
    """Refuse `text`, which starts on `line`, if it holds bytes that could not be decoded."""
    if not text.isascii() and (found := _UNDECODED.search(text)):
        line += text.count("\n", 0, found.start())
        raise InvalidInput(
            f"line {line}: byte 0x{ord(found[0]) - 0xDC00:X} is not UTF-8; "
            "save the file as UTF-8, or give its encoding, such as --encoding cp1252"
        )
