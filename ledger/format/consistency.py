"""Checks that the records of an export or a backup, each well formed, also fit together."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..base.disk_cache import DiskCache
from ..errors import InvalidInput
from .basis import is_basis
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


_WORDING_CHECKS: dict[str, Callable[[Any], bool]] = {
    "text": _is_text,
    "type": _is_text,
    "confidence": lambda value: type(value) is float and 0 <= value <= 1,
    "metadata": lambda value: isinstance(value, dict),
}


def _possible_uses(value: Any) -> tuple[str, ...]:
    """Return the fields of a record that may refer to content with this value.

    `source` is not listed, since any value may be a source.
    """
    if not isinstance(value, dict):
        return ("message",) if isinstance(value, str) else ()
    if not is_basis(value):
        return ()
    worded = all(
        name in _WORDING_CHECKS and _WORDING_CHECKS[name](part) for name, part in value.items()
    )
    if is_as_said(value):
        return "basis", "as_said"
    return ("basis", "wording") if worded else ("basis",)


def validate_records(records: Iterable[Record]) -> Iterator[Record]:
    """Yield `records`, and raise `InvalidInput` at the first that does not fit the earlier ones.

    This checks the numbering of writes and events, the slots of facts, and the shape of the content
    that each field refers to. Finding content that is missing is left to `Chain`.
    """
    uses, slots = DiskCache[tuple[str, ...]](50_000), DiskCache[str](50_000)
    writes = events = 0
    for record in records:
        fault = None
        if isinstance(record, ContentRecord):
            uses[record.digest] = _possible_uses(json.loads(record.body))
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
