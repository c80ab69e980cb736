"""Checks on the values that callers pass in.

Each `check_` function returns the value in the form in which it is stored, or raises `InvalidInput`
with a message that starts with `field`, the name of the argument.
"""

import math
import os
import re
import unicodedata
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import InvalidInput
from ..limits import (
    MAX_COMBINING_MARKS,
    MAX_DEPTH,
    MAX_INTEGER_BITS,
    MAX_NAME_CHARS,
    MAX_PARTS,
    MAX_SOURCE_CHARS,
    MAX_TEXT_CHARS,
)
from .display import excerpt, printable

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def check_string(value: object, field: str, limit: int = MAX_TEXT_CHARS) -> str:
    """Check for a string of up to `limit` characters that Postgres can store unchanged."""
    if not isinstance(value, str):
        raise InvalidInput(f"{field}: expected a string, got {type(value).__name__}")
    if len(value) > limit:
        raise InvalidInput(f"{field}: {len(value):,} characters, and the limit is {limit:,}")
    if ("\x00" in value or not value.isascii()) and (found := _UNSTORABLE.search(value)):
        what = "a NUL character" if found[0] == "\x00" else "a lone surrogate"
        raise InvalidInput(f"{field}: {what} at position {found.start()} cannot be stored")
    return str.__str__(value)


def check_name(value: object, field: str) -> str:
    """Check the name of a scope, branch, actor, step or key. Names are never normalized."""
    name = check_string(value, field, MAX_NAME_CHARS)
    if not name.strip():
        raise InvalidInput(f"{field}: must not be empty")
    return name


def check_words(value: object, field: str, limit: int = MAX_TEXT_CHARS) -> str:
    """Check a text, subject, predicate or type, and return it trimmed and in Unicode NFC."""
    words = _nfc(check_string(value, field, limit), field).strip()
    if not words:
        raise InvalidInput(f"{field}: must not be empty")
    return words


def check_object(value: object) -> Any:
    """Check a fact's object, which is any JSON value. A string is trimmed and put in NFC."""
    checked = check_json(value, "object", MAX_TEXT_CHARS)
    return _nfc(checked).strip() if isinstance(checked, str) else checked


def check_path(value: Any) -> Path:
    """Check for a value that the operating system can take as a path."""
    try:
        if b"\0" not in os.fsencode(value):
            return Path(value)
    except (TypeError, UnicodeError):
        pass
    raise InvalidInput(f"path: {excerpt(value)} is not a path")


def check_count(value: object, field: str) -> int:
    """Check for a whole number from 0 up that fits in a Postgres bigint."""
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**63:
        raise InvalidInput(f"{field}: expected a whole number from 0 up, got {excerpt(value)}")
    return value


def check_mapping(value: object, field: str, limit: int = MAX_TEXT_CHARS) -> dict[str, Any]:
    """Check for a JSON object, and return a copy of it."""
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{field}: expected a JSON object, got {type(value).__name__}")
    return check_json(value, field, limit)


def check_json(value: object, field: str, limit: int = MAX_SOURCE_CHARS) -> Any:
    """Check for a JSON value, and return a copy that the caller's later changes cannot affect.

    Its strings, keys and large integers may have `limit` characters in all, and a part that occurs
    twice counts twice. The error for a part that is not JSON gives the path to that part.
    """
    if value is None:
        return None
    if isinstance(value, str):
        return check_string(value, field, limit)
    try:
        return _JsonCopier(field, limit).copy(value, 0)
    except _NotJson as error:
        raise InvalidInput(field + "".join(reversed(error.args))) from None


class _NotJson(Exception):
    """A part is not JSON. The arguments are the fault, then the path to it, innermost first."""


class _JsonCopier:
    """Copies one JSON value while counting its characters and parts against the limits."""

    __slots__ = ("_chars_left", "_field", "_limit", "_parts_left")

    def __init__(self, field: str, limit: int) -> None:
        self._field = field
        self._limit = self._chars_left = limit
        self._parts_left = MAX_PARTS

    def copy(self, value: object, depth: int) -> Any:
        if isinstance(value, str):
            self._count_chars(len(value))
            try:
                return check_string(value, "", self._limit)
            except InvalidInput as error:
                raise _NotJson(str(error)) from None
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int):
            if (bits := value.bit_length()) > MAX_INTEGER_BITS:
                raise _NotJson(f": an integer may have at most {MAX_INTEGER_BITS} bits")
            if bits > 64:
                self._count_chars(bits * 3 // 10)
            return int(value)
        if isinstance(value, float):
            if not math.isfinite(value):
                raise _NotJson(f": {value} is not a JSON number")
            return float(value)
        if not isinstance(value, dict | list | tuple | Mapping):
            raise _NotJson(f": a {type(value).__name__} is not a JSON value")
        if depth >= MAX_DEPTH:
            raise InvalidInput(f"{self._field}: nested more than {MAX_DEPTH} levels deep")
        self._parts_left -= len(value)
        if self._parts_left < 0:
            raise InvalidInput(f"{self._field}: too many parts; the limit is {MAX_PARTS:,}")
        if isinstance(value, list | tuple):
            return self._list(value, depth + 1)
        return self._mapping(value, depth + 1)

    def _list(self, value: list[Any] | tuple[Any, ...], depth: int) -> list[Any]:
        copy: list[Any] = []
        try:
            for item in value:
                copy.append(self.copy(item, depth))
        except _NotJson as error:
            raise _NotJson(*error.args, f"[{len(copy)}]") from None
        return copy

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for key, item in value.items():
            self._count_chars(len(key) if isinstance(key, str) else 0)
            try:
                name = check_string(key, "", self._limit)
            except InvalidInput as error:
                raise _NotJson(f" key {excerpt(key)}{error}") from None
            try:
                copy[name] = self.copy(item, depth)
            except _NotJson as error:
                raise _NotJson(*error.args, f".{printable(name[:40])}") from None
        return copy

    def _count_chars(self, chars: int) -> None:
        self._chars_left -= chars
        if self._chars_left < 0:
            raise InvalidInput(
                f"{self._field}: too many characters in all; the limit is {self._limit:,}"
            )


def comparable(value: Any) -> Any:
    """Normalize a JSON value so that equal objects look alike: `1.0` becomes `1`, and text NFC."""
    if isinstance(value, str):
        return _nfc(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        same = {_nfc(key): comparable(item) for key, item in value.items()}
        if len(same) < len(value):
            raise InvalidInput("object: two of its keys are the same text, composed differently")
        return same
    return value


def _nfc(text: str, field: str = "object") -> str:
    if len(text) > MAX_COMBINING_MARKS and not text.isascii() and _too_many_marks().search(text):
        raise InvalidInput(
            f"{field}: too many combining marks in a row; the limit is {MAX_COMBINING_MARKS}"
        )
    return unicodedata.normalize("NFC", text)


@cache
def _too_many_marks() -> re.Pattern[str]:
    """Return a pattern that finds a run of more combining marks than the limit allows."""
    basic = map(chr, range(0x300, 0x10000))
    marks = "".join(c for c in basic if unicodedata.combining(unicodedata.normalize("NFKD", c)[0]))
    marks += "".join(filter(unicodedata.combining, map(chr, range(0x10000, 0x1F000))))
    return re.compile(f"[{marks}](?<![{marks}].)[{marks}]{{{MAX_COMBINING_MARKS}}}")
