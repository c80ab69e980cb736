"""Showing what people said as plain text, in an error message or on a terminal."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

from ..limits import (
    MAX_INTEGER_BITS,
)

# Controls, line separators, surrogates, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal would obey spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(value: Any) -> str:
    """A string as it is, and any other JSON value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def excerpt(value: object, limit: int = 60) -> str:
    """A value quoted for an error message."""
    text = ""
    for piece in _spelling(value, limit + 1, str):
        if len(text := text + piece) > limit:
            break
    text = printable(text[: limit + 1])
    text = text if len(text) <= limit else text[:limit] + "…"
    return f"'{text}'" if isinstance(value, str) else text


def _spelling(value: object, limit: int, spell: Callable[[object], str] = repr) -> Iterator[str]:
    """A piece at a time, since the whole of it may be endless."""
    if isinstance(value, Mapping | list | tuple | Set):
        keyed = isinstance(value, Mapping)
        yield "{" if keyed else "["
        for n, item in enumerate(value):
            yield ", " if n else ""
            yield from _spelling(item, limit)
            if isinstance(value, Mapping):
                yield ": "
                yield from _spelling(value[item], limit)
        yield "}" if keyed else "]"
    elif isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        yield "a very large number"
    else:
        long = isinstance(value, str | bytes) and len(value) > limit
        yield spell(value[:limit] if long else value)  # pyright: ignore[reportIndexIssue]
