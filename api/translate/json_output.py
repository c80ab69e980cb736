"""Results as JSON: the fields of the Python objects, under the same names."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ...ledger.base.times import format_timestamp
from ...ledger.model.results import Period

# JSON leaves these as they are, and a terminal would obey them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_LARGE_CHARS = 1_000  # A smaller value takes about as much room as the record around it.
_REPEATED_CHARS = 1_000_000
_FREE_FORM = frozenset({"source", "object", "metadata", "basis"})  # Fields that hold any JSON.

# A place in the result, as the place of its parent and its key there. None is the root.
_Place = tuple["_Place", object] | None


def to_json(result: object, indent: int | None = 2) -> str:
    """`result` as JSON text.

    Every write and event of a commit shows the commit's source, so the text could grow by the
    square of the commit's size. Once repeats of large values pass a million characters, each such
    value is given once. A record that would repeat one has null in that field, and maps the field's
    name to a JSON Pointer in `same_as`, such as `"same_as": {"source": "/source"}`.
    """
    converter = _Converter()
    plain = converter.convert(result, None)
    converter.replace_repeats()
    text = json.dumps(plain, ensure_ascii=False, indent=indent)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


class _Repeat(NamedTuple):
    record: dict[str, Any]
    field: str
    size: int
    first: _Place


class _Converter:
    """Turns one result into dicts and lists, and notes where a large value occurs again."""

    def __init__(self) -> None:
        self._first: dict[tuple[bool, str], _Place] = {}
        self._repeats: list[_Repeat] = []
        # By `id`. The value itself is kept too, so that no other can get its id.
        self._free_form: dict[int, tuple[object, Any, str]] = {}

    def convert(self, value: Any, place: _Place) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, datetime):
            return format_timestamp(value)
        if is_dataclass(value):
            return self._record(value, place)
        if isinstance(value, Period):
            value = value._asdict()
        if isinstance(value, Mapping):
            return {key: self.convert(item, (place, key)) for key, item in value.items()}
        if isinstance(value, Sequence):
            return [self.convert(item, (place, n)) for n, item in enumerate(value)]
        if isinstance(value, Path):
            return str(value)
        raise TypeError(f"a {type(value).__name__} has no JSON form")

    def replace_repeats(self) -> None:
        if sum(repeat.size for repeat in self._repeats) > _REPEATED_CHARS:
            for record, field, _, first in self._repeats:
                record[field] = None
                record.setdefault("same_as", {})[field] = _pointer(first)

    def _record(self, value: Any, place: _Place) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for field in fields(value):
            name, text = field.name, ""
            item = getattr(value, name)
            if isinstance(item, str):
                record[name] = text = item
            elif item and name in _FREE_FORM:
                record[name], text = self._convert_once(item)
            else:
                record[name] = self.convert(item, (place, name))
            if len(text) >= _LARGE_CHARS:
                here = place, name
                first = self._first.setdefault((isinstance(item, str), text), here)
                if first is not here:
                    self._repeats.append(_Repeat(record, name, len(text), first))
        return record

    def _convert_once(self, value: object) -> tuple[Any, str]:
        """A value that many records may share, converted, and its JSON text."""
        if id(value) not in self._free_form:
            plain = self.convert(value, None)
            self._free_form[id(value)] = value, plain, json.dumps(plain, ensure_ascii=False)
        return self._free_form[id(value)][1:]


def _pointer(place: _Place) -> str:
    """The place as an RFC 6901 JSON Pointer."""
    if place is None:
        return ""
    parent, key = place
    return f"{_pointer(parent)}/{str(key).replace('~', '~0').replace('/', '~1')}"
