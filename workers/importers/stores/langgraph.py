"""Import LangGraph's `PostgresStore`, as the facts that `LangGraphStore` reads as its items."""

import json
from datetime import UTC, datetime
from typing import Any

from ....ledger.base.display import excerpt
from ....ledger.base.times import format_timestamp
from ....ledger.model.langgraph_items import Slot, slot_of, under
from ....ledger.model.results import Fact
from ..model import (
    EarlierImports,
    Entry,
    Note,
    PlannedWrite,
    Skipped,
    Store,
    StoreContents,
    parse_time,
)
from .postgres import Table, tables_at

COLUMNS = ("prefix", "key", "value", "created_at", "updated_at")

_FROM = "imported_from"  # A later put through `LangGraphStore` replaces the metadata, and so this.
_CANNOT_TELL = [
    "LangGraph's store keeps only the latest value of an item, and not who put it",
    "LangGraph's store does not record when an item was deleted",
]
_GONE = "the item has left LangGraph's store, which is taken as its end at the import"
_WHOLE_VALUES = (
    "LangGraph embedded chosen fields of some items; here their whole values are indexed, until "
    "they are put again through a LangGraphStore whose `index` names the fields"
)

# Early versions of the table have no columns for the lifetime, so those are read by name.
_SELECT_ITEMS = """
SELECT prefix, key, value, created_at, updated_at, more -> 'expires_at', more -> 'ttl_minutes', %s
FROM {0} item, LATERAL (SELECT to_jsonb(item) - 'value') rest (more)
"""
_EMBEDDED_FIELDS = (
    "ARRAY (SELECT field_name FROM {1} WHERE (prefix, key) = (item.prefix, item.key))"
)


def store(table: Table) -> Store:
    """Return the importer for a table that has `COLUMNS`."""
    return Store("langgraph", lambda earlier: _read(table, earlier), _CANNOT_TELL)


def _read(table: Table, earlier: EarlierImports) -> StoreContents:
    vectors = tables_at(table.url, f"{table.schema}.{table.name}_vectors")
    rows = table.rows(_SELECT_ITEMS % (_EMBEDDED_FIELDS if vectors else "NULL"), *vectors)
    [(database,)] = table.rows("SELECT current_database()")
    origin, now, by_fields = f"{database}.{table!r}", datetime.now(UTC), False
    held = {
        Slot(str(fact.subject), str(fact.predicate)): fact
        for fact in earlier.facts(None, {_FROM: origin})
        if fact.status == "active"
    }
    for prefix, key, value, created_at, updated_at, expires_at, ttl, fields in rows:
        namespace, end = tuple(prefix.split(".")), parse_time(expires_at)
        slot, at = slot_of(namespace, key), parse_time(updated_at)
        if not isinstance(value, dict) or (end and end <= now):
            why = "it has expired" if isinstance(value, dict) else "its value is not a JSON object"
            yield Skipped(f"item {excerpt(key)} of {excerpt(prefix)}", why)
            continue
        by_fields |= any(name != "$" for name in fields or ())
        times = {"created_at": parse_time(created_at), "updated_at": at}
        metadata = under(namespace) | {"value": value, "indexed": fields != [], _FROM: origin}
        metadata |= {name: format_timestamp(time) for name, time in times.items() if time}
        metadata |= {"ttl": ttl} if end and ttl else {}
        put = {
            "object": value,
            "exclusive": True,
            "metadata": metadata,
            "valid_to": end or "forever",
        }
        writes = [PlannedWrite("remember", slot._asdict() | put)]
        # What a value with an end displaces would come back at that end.
        if (before := held.pop(slot, None)) and end and before.object != value:
            writes.insert(0, _ending(before))
        yield Entry(None, json.dumps([origin, slot, value, at, end], default=str), at, writes)
    for fact in held.values():
        gone = f"{fact.id} is gone since {fact.periods[-1].valid_from}"
        yield Entry(None, gone, None, [_ending(fact, _GONE)], records=0)
    if by_fields:
        yield Note(_WHOLE_VALUES)


def _ending(fact: Fact, inferred: str | None = None) -> PlannedWrite:
    arguments: dict[str, Any] = {"fact": fact}
    return PlannedWrite("end", arguments, None, inferred)
