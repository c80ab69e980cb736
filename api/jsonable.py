"""Results as JSON: the fields of the Python objects, under the same names."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from ..ledger.times import stamp
from ..ledger.words import Period
from ..projections.search.context import Context
from ..projections.search.query import Hits

# JSON leaves these as they are, and a terminal would obey them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def to_json(result: object, indent: int | None = 2) -> str:
    text = json.dumps(_plain(result), ensure_ascii=False, indent=indent)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def search_fields(hits: Hits) -> dict[str, Any]:
    return {"hits": hits, **vars(hits)}


def context_fields(context: Context) -> dict[str, Any]:
    return {"text": context.text, **vars(context)}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime):
        return stamp(value)
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Period):
        return _plain(value._asdict())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")
