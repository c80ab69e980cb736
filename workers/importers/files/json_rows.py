"""Stream the values of a JSON array or of JSON Lines, with line numbers for errors."""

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
    """Return whether a file that starts with `beginning` is meant as JSON, even if invalid."""
    return not beginning.strip() or bool(_START.match(beginning))


def _usual_fault(text: str, at: int) -> str | None:
    """Explain the syntax error at index `at`, if it is a mistake that people often make."""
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
    """Reads JSON values from a file through a bounded buffer, keeping count of the `line`."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        """Skip white space and return the next character, or an empty string at the end."""
        while True:
            self._skip_to(_SPACE.match(self._text, self._at).end())  # pyright: ignore
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        """Consume `character` if it comes next, and return whether it did."""
        if found := self.peek() == character:
            self._at += 1
        return found

    def value(self, where: str) -> Any:
        """Parse the next value, reading more of the file as needed. Errors start with `where`."""
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # If no line break follows the error, the cause may be that the buffer ends in the
                # middle of the value.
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
        """Add to the buffer, and return False at the end of the file."""
        rest = check_json_text(self._text[self._at :], f"line {self.line}")
        if len(rest) >= MAX_ROW_CHARS:
            raise row_too_long(self.line, "is not valid JSON")
        more = self._read(min(max(_CHUNK, len(rest)), MAX_ROW_CHARS - len(rest)))
        self._text, self._at = rest + more, 0
        check_decoded(more, self.line + rest.count("\n"))
        return bool(more)

    def _read(self, size: int) -> str:
        """Read up to `size` characters, and fewer if they hold very many values.

        The text is parsed before its values are counted against the limit, so dense text must come
        in small pieces to bound the memory that parsing takes.
        """
        chunks: list[str] = []
        parts = 0
        while size and parts < _LARGEST_CHUNK:
            chunks.append(chunk := self._file.read(min(size, _LARGEST_CHUNK)))
            size = size - len(chunk) if chunk else 0
            parts += sum(map(chunk.count, ",[{"))
        return "".join(chunks)


def json_rows(file: TextIO, *, several_arrays: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield each row's place in the file, for errors, and its value.

    With `several_arrays`, more arrays may follow the first, and `array_of` tells their rows apart.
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
    """Given a row's place from `json_rows`, return a key that all rows of its array share."""
    return where.partition(_OF_ARRAY)[2]


def _items(scanner: _Scanner, array: str) -> Iterator[tuple[str, Any]]:
    """Yield the rows of an array whose opening bracket has been consumed."""
    number = 0
    while not scanner.take("]"):
        if number and not scanner.take(","):
            problem = "expected a comma or ]" if scanner.peek() else "the file ends before its ]"
            raise InvalidInput(f"line {scanner.line}: after row {number}, {problem}")
        if scanner.peek() != "]":
            number += 1
            where = f"row {number} (line {scanner.line}){array}"
            yield where, scanner.value(where)
