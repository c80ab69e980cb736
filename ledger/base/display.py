"""Showing users' values safely as plain text, in an error message or on a terminal."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

from ..limits import MAX_INTEGER_BITS

# Controls, line separators, surrogates, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return `text` on one line, with an escape for each character that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(value: Any) -> str:
    """Return a string unchanged, and any other JSON value as JSON text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def excerpt(value: object, limit: int = 60) -> str:
    """Return about `limit` printable characters of `value`, to quote in an error message."""
    text = ""
    for piece in _repr_pieces(value, limit + 1, str):
        if len(text := text + piece) > limit:
            break
    text = printable(text[: limit + 1])
    text = text if len(text) <= limit else text[:limit] + "…"
    return f"'{text}'" if isinstance(value, str) else text


def _repr_pieces(value: object, limit: int, spell: Callable[[object], str] = repr) -> Iterator[str]:
    """Yield the text of `value` piece by piece, since all of it may be huge or circular."""
    if isinstance(value, Mapping | list | tuple | Set):
        keyed = isinstance(value, Mapping)
        yield "{" if keyed else "["
        for n, item in enumerate(value):
            yield ", " if n else ""
            yield from _repr_pieces(item, limit)
            if isinstance(value, Mapping):
                yield ": "
                yield from _repr_pieces(value[item], limit)
        yield "}" if keyed else "]"
    elif isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        yield "a very large number"
    else:
        long = isinstance(value, str | bytes) and len(value) > limit
        yield spell(value[:limit] if long else value)  # pyright: ignore[reportIndexIssue]
