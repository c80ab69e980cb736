"""Whether records from elsewhere, each well formed, also fit together as the ledger writes them."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..base.disk_cache import DiskCache
from ..errors import InvalidInput
from ..model.predicates import check_predicate
from .records import (
    ClaimRecord,
    CommitRecord,
    ContentRecord,
    EventRecord,
    Record,
    WriteRecord,
    is_as_said,
)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_declaration(value: Any) -> bool:
    try:
        given = value["name"], value["exclusive"], value["aliases"], value["description"]
        return vars(check_predicate(*given)) == value
    except (InvalidInput, KeyError, TypeError):
        return False


_WORDING: dict[str, Callable[[Any], bool]] = {
    "text": _is_text,
    "type": _is_text,
    "confidence": lambda value: type(value) is float and 0 <= value <= 1,
    "metadata": lambda value: isinstance(value, dict),
}
_BASIS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("quote", "model", "inferred", "store", "said_at"), _is_text),
    "cannot_tell": lambda value: isinstance(value, list) and all(map(_is_text, value)),
    "extracts": lambda value: type(value) is int,
    "declares": _is_declaration,
}


def _use_of(value: Any) -> tuple[str, ...]:
    """The fields that may refer to this content. Any may be a source."""
    if not isinstance(value, dict):
        return ("message",) if isinstance(value, str) else ()
    if not all(_BASIS[name](value[name]) for name in value.keys() & _BASIS):
        return ()
    worded = all(name in _WORDING and _WORDING[name](part) for name, part in value.items())
    if is_as_said(value):
        return "basis", "as_said"
    return ("basis", "wording") if worded else ("basis",)


def validate_records(records: Iterable[Record]) -> Iterator[Record]:
    """`records`, up to one that does not fit. What is missing is for `verify` to find."""
    uses, slots = DiskCache[tuple[str, ...]](50_000), DiskCache[str](50_000)
    writes = events = 0
    for record in records:
        fault = None
        if isinstance(record, ContentRecord):
            uses[record.digest] = _use_of(json.loads(record.body))
        elif isinstance(record, ClaimRecord):
            slots[record.fact] = record.slot
        elif isinstance(record, CommitRecord):
            writes = events = 0
        elif isinstance(record, WriteRecord):
            writes += 1
            old_slot = record.old_slot or record.slot
            fault = (record.n != writes and "number") or (
                record.old and slots.get(record.old, old_slot) != old_slot and "old_slot"
            )
        elif isinstance(record, EventRecord):
            events += 1
            fault = ((record.n, record.write or 0) != (events, writes) and "number") or (
                slots.get(record.fact, record.slot) != record.slot and "slot"
            )
        if isinstance(record, CommitRecord | WriteRecord | EventRecord):
            for name in ("message", "wording", "basis", "as_said"):
                digest = getattr(record, name, None)
                if digest and name not in uses.get(digest, (name,)):
                    fault = name
            if fault:
                raise InvalidInput(f"commit #{record.seq} has a {fault} that does not fit")
        yield record
