"""The canonical lines that a commit's hash covers.

docs/storage.md defines this format. A field that is absent, null or false is left out of a line,
so that a field added later changes no earlier hash.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from json.encoder import encode_basestring
from typing import Any

from ..base.canonical_json import canonical
from ..base.times import format_timestamp, parse_timestamp
from ..base.type_adapters import adapter
from ..errors import InvalidInput
from .record_checks import malformed_field
from .records import (
    FORMATS,
    ClaimRecord,
    CommitRecord,
    ContentRecord,
    EventRecord,
    Record,
    Tombstone,
    WriteRecord,
    newer_format,
)

_RECORD_TYPES: dict[str, Any] = {
    "commit": CommitRecord,
    "write": WriteRecord,
    "event": EventRecord,
    "claim": ClaimRecord,
    "content": ContentRecord,
    "erased": Tombstone,
}
_RECORD_NAMES = {kind: name for name, kind in _RECORD_TYPES.items()}
_TIME_FIELDS = (
    "recorded_at",
    "imported_at",
    "made_at",
    "said_at",
    "valid_from",
    "valid_to",
    "shown_until",
)
_NOT_CANONICAL = "a line is not a record in canonical form"


def _array(items: Iterable[Any]) -> str:
    return f"[{','.join([_TO_JSON[type(item)](item) for item in items])}]"


# A line is put together from its values, since `canonical` takes twice as long to sort the same
# keys again for each record.
_TO_JSON: dict[type, Callable[[Any], str]] = defaultdict(lambda: canonical)
_TO_JSON |= {str: encode_basestring, int: repr, bool: ("false", "true").__getitem__, list: _array}
_TO_JSON[datetime] = lru_cache(maxsize=1024)(lambda moment: f'"{format_timestamp(moment)}"')
_TO_JSON[tuple] = lru_cache(maxsize=1024)(_array)  # A span.
# For each type of record, the sorted keys of its line, each with the index of its value.
_KEYS = {
    kind: sorted(
        (f'"{key}":', n) for n, key in enumerate((*kind._fields, "record")) if key != "hash"
    )
    for kind in _RECORD_NAMES
}


def line(record: Record) -> str:
    """Encode a record as one line of canonical JSON, with every field that has a value."""
    values = (*record, _RECORD_NAMES[type(record)])
    members = [
        key + _TO_JSON[type(value)](value)
        for key, n in _KEYS[type(record)]
        if (value := values[n]) is not None and value is not False
    ]
    return f"{{{','.join(members)}}}\n"


def hashed_line(commit: CommitRecord) -> str:
    """Encode a commit's line with its hash added, as the SQL function `everwas.append` takes it."""
    return f'{{"hash":"{commit.hash}",{line(commit)[1:]}'


def parse_line(text: str) -> Record:
    """Decode the output of `line`.

    Raises `InvalidInput` for a malformed record, and for any other JSON spelling of a valid one.
    """
    stated = None
    try:
        found = json.loads(text)
        kind, stated = _RECORD_TYPES[found.pop("record")], found.get("format")
        found.update({name: parse_timestamp(found[name]) for name in _TIME_FIELDS if name in found})
        if "spans" in found:
            found["spans"] = [
                (parse_timestamp(start), parse_timestamp(end)) for start, end in found["spans"]
            ]
        record = adapter(kind).validate_python(kind(**found), strict=True)
        same = line(record).encode() == text.encode()
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        # A commit of a newer format may have failed only because it has fields unknown here.
        newer = type(stated) is int and stated > FORMATS[-1]
        raise InvalidInput(newer_format("a commit", stated) if newer else _NOT_CANONICAL) from None
    if not same:
        raise InvalidInput(_NOT_CANONICAL)
    if name := malformed_field(_RECORD_NAMES[kind], record._asdict()):
        raise InvalidInput(
            f"the {name} of one {_RECORD_NAMES[kind]} is altered, or was written wrongly"
        )
    return record


class CommitHash:
    """SHA-256 over a commit's line, then each write's line followed by those of its events.

    The commit's line comes first and states its format, which a writer knows only after the last
    write. So a writer asks for several `formats`, and gets a hash for each.
    """

    def __init__(self, commit: CommitRecord, formats: Iterable[int] = ()) -> None:
        self._format = commit.format
        self._hashes = {
            number: hashlib.sha256(line(commit._replace(format=number)).encode())
            for number in {commit.format, *formats}
        }

    def add(self, record: WriteRecord | EventRecord) -> str:
        """Add a record's line to the hash, and return the line."""
        data = (text := line(record)).encode()
        for each in self._hashes.values():
            each.update(data)
        return text

    def hex(self, number: int | None = None) -> str:
        """Return the hash for the format `number`, which by default is the commit's own."""
        return self._hashes[number or self._format].hexdigest()
