"""The values of a JSON array, or of JSON Lines, one at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from ....ledger.base.display import excerpt
from ....ledger.base.sizes import check_json_text
from ....ledger.errors import InvalidInput
from ....ledger.limits import MAX_ROW_CHARS, MAX_ROW_PARTS
from .text import check_decoded, row_too_long

_OF_ARRAY = " of array "
_CHUNK = 1 << 16
_LARGEST_CHUNK = 1 << 20
# A byte order mark turns up in the middle where two files were joined.
_SPACE = re.compile(r"[\s\ufeff]*")
_START = re.compile(r"\s*(?:(?:```|//|#|/\*)[^\n]*\n\s*){0,5}(\{|\[\s*([\[\]{\"\d]|null|$))")
_USUAL_FAULTS = {
    ("```",): "remove the Markdown fence",
    ("//", "/*", "#"): "JSON has no comments",
    ("'", "“", "”"): 'JSON needs straight double quotes, "',
}


def looks_like_json(beginning: str) -> bool:
    """Whether a file that begins so was meant to be JSON, even if it is not valid."""
    return not beginning.strip() or bool(_START.match(beginning))


def _usual_fault(text: str, at: int) -> str | None:
    """Plain words for what the parser met at `at`, if it is something that people often type."""
    if text.startswith(("]", "}"), at) and text[:at].rstrip().endswith(","):
        return "remove the trailing comma"
    return next(
        (fault for marks, fault in _USUAL_FAULTS.items() if text.startswith(marks, at)), None
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        repeated = next(key for key, value in pairs if found.pop(key, found) is found)
        raise InvalidInput(f"the key {excerpt(repeated)} is given twice")
    return found


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode


class _Scanner:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            self._skip_to(_SPACE.match(self._text, self._at).end())  # pyright: ignore
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        if found := self.peek() == character:
            self._at += 1
        return found

    def value(self, where: str) -> Any:
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # With no line break after the fault, the value may only be cut off by the buffer.
                line = self.line + self._text.count("\n", self._at, error.pos)
                if self._text.find("\n", error.pos) < 0 and self._read_more():
                    continue
                place = "" if line == self.line else f" on line {line}"
                reason = error.msg.removesuffix(" at").removesuffix(" starting")
                reason = _usual_fault(error.doc, error.pos) or reason
                raise InvalidInput(f"{where}: not valid JSON{place}: {reason}") from None
            except RecursionError:
                raise InvalidInput(f"{where}: nested too deeply") from None
            except ValueError as error:
                raise InvalidInput(f"{where}: {error}") from None
            if end - self._at > MAX_ROW_PARTS:
                check_json_text(self._text[self._at : end], where)
            self._skip_to(end)
            return value

    def _skip_to(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def _read_more(self) -> bool:
        rest = check_json_text(self._text[self._at :], f"line {self.line}")
        if len(rest) >= MAX_ROW_CHARS:
            raise row_too_long(self.line, "is not valid JSON")
        more = self._read(min(max(_CHUNK, len(rest)), MAX_ROW_CHARS - len(rest)))
        self._text, self._at = rest + more, 0
        check_decoded(more, self.line + rest.count("\n"))
        return bool(more)

    def _read(self, size: int) -> str:
        """Less than `size` where it is dense, since it is parsed before its parts are counted."""
        chunks: list[str] = []
        parts = 0
        while size and parts < _LARGEST_CHUNK:
            chunks.append(chunk := self._file.read(min(size, _LARGEST_CHUNK)))
            size = size - len(chunk) if chunk else 0
            parts += sum(map(chunk.count, ",[{"))
        return "".join(chunks)


def json_rows(file: TextIO, *, several_arrays: bool = False) -> Iterator[tuple[str, Any]]:
    """Each row, with the words that place it in an error.

    With `several_arrays`, more arrays may follow the first, and `array_of` tells them apart.
    """
    scanner = _Scanner(file)
    if not scanner.take("["):
        while scanner.peek():
            where = f"line {scanner.line}"
            yield where, scanner.value(where)
        return
    yield from _items(scanner, "")
    arrays = 1
    while several_arrays and scanner.take("["):
        arrays += 1
        yield from _items(scanner, f"{_OF_ARRAY}{arrays}")
    if scanner.peek():
        raise InvalidInput(f"line {scanner.line}: there is more after the array's ]")


def array_of(where: str) -> str:
    """What is the same for all the rows of one array, given the words that place one of them."""
    return where.partition(_OF_ARRAY)[2]


def _items(scanner: _Scanner, array: str) -> Iterator[tuple[str, Any]]:
    number = 0
    while not scanner.take("]"):
        if number and not scanner.take(","):
            problem = "expected a comma or ]" if scanner.peek() else "the file ends before its ]"
            raise InvalidInput(f"line {scanner.line}: after row {number}, {problem}")
        if scanner.peek() != "]":
            number += 1
            where = f"row {number} (line {scanner.line}){array}"
            yield where, scanner.value(where)
