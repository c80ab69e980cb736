"""Checks on what callers hand in, and the canonical JSON that is hashed and compared."""

import json
import math
import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import InvalidInput

MAX_NAME_CHARS = 500  # Names are indexed as they are, and a B-tree entry ends at 2,704 bytes.
MAX_DEPTH = 64
MAX_INTEGER_BITS = 4096

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# Controls, line separators, surrogates, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

canonical = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, sort_keys=True, separators=(",", ":")
).encode


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal would obey spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(value: Any) -> str:
    """A string as it is, and any other JSON value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def excerpt(value: object, limit: int = 60) -> str:
    """A value quoted for an error message."""
    if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        return "a very large number"
    text = printable(str(value)[: limit + 1])
    text = text if len(text) <= limit else text[:limit] + "…"
    return f"'{text}'" if isinstance(value, str) else text


def check_string(value: object, field: str) -> str:
    """A string that Postgres can store, unchanged."""
    if not isinstance(value, str):
        raise InvalidInput(f"{field}: expected a string, got {type(value).__name__}")
    if found := _UNSTORABLE.search(value):
        what = "a NUL character" if found[0] == "\x00" else "a lone surrogate"
        raise InvalidInput(f"{field}: {what} at position {found.start()} cannot be stored")
    return str.__str__(value)


def check_name(value: object, field: str) -> str:
    """The name of a scope, branch, actor, step or key. Names compare exactly."""
    name = check_string(value, field)
    if not name.strip():
        raise InvalidInput(f"{field}: must not be empty")
    if len(name) > MAX_NAME_CHARS:
        raise InvalidInput(f"{field}: {len(name)} characters, and the limit is {MAX_NAME_CHARS}")
    return name


def check_words(value: object, field: str) -> str:
    """A text, subject, predicate or type, in NFC and trimmed."""
    words = _nfc(check_string(value, field)).strip()
    if not words:
        raise InvalidInput(f"{field}: must not be empty")
    return words


def check_object(value: object) -> Any:
    checked = check_json(value, "object")
    return _nfc(checked).strip() if isinstance(checked, str) else checked


def check_path(value: Any) -> Path:
    try:
        if b"\0" not in os.fsencode(value):
            return Path(value)
    except (TypeError, UnicodeError):
        pass
    raise InvalidInput(f"path: {excerpt(value)} is not a path")


def check_count(value: object, field: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**63:
        raise InvalidInput(f"{field}: expected a whole number from 0 up, got {excerpt(value)}")
    return value


def check_mapping(value: object, field: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{field}: expected a JSON object, got {type(value).__name__}")
    return check_json(value, field)


def check_json(value: object, field: str, depth: int = 0) -> Any:
    """A copy of a JSON value. An error names the path to the part that is not JSON."""
    if isinstance(value, str):
        return check_string(value, field)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        if value.bit_length() > MAX_INTEGER_BITS:
            raise InvalidInput(f"{field}: an integer may have at most {MAX_INTEGER_BITS} bits")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InvalidInput(f"{field}: {value} is not a JSON number")
        return float(value)
    if depth >= MAX_DEPTH:
        raise InvalidInput(f"{field[:60]}: nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, list | tuple):
        return [check_json(item, f"{field}[{i}]", depth + 1) for i, item in enumerate(value)]
    if isinstance(value, Mapping):
        copy: dict[str, Any] = {}
        for key, item in value.items():
            name = check_string(key, f"{field} key {excerpt(key)}")
            copy[name] = check_json(item, f"{field}.{printable(name[:40])}", depth + 1)
        return copy
    raise InvalidInput(f"{field}: a {type(value).__name__} is not a JSON value")


def comparable(value: Any) -> Any:
    """A JSON value in the form in which two objects are the same: `1.0` as `1`, text in NFC."""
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


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
