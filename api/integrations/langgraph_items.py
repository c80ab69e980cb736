"""A LangGraph item as a fact: its namespace is the subject, and its key the predicate."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from langgraph.store.base import (
    PutOp,
    get_text_at_path,
)

from ...ledger.base.display import excerpt
from ...ledger.base.times import BEGINNING, format_timestamp
from ...ledger.base.validation import check_object
from ...ledger.errors import InvalidInput
from ...ledger.model.identity import object_key
from ...ledger.model.langgraph_items import PLAIN_NAME, labels, slot_of, under
from ...ledger.model.rendering import own_text
from ...ledger.model.results import Fact, triple_text
from .langgraph_filters import as_stored

_NAME = re.compile(rf'{PLAIN_NAME.pattern}|"(?:[ !#-\[\]-\x7f]|\\["\\bfnrt]|\\u[0-9a-f]{{4}})*"')


def details(
    put: PutOp, fields: Sequence[str] | None, before: Fact | None, now: datetime
) -> dict[str, Any]:
    """The arguments of the `remember` that stores `put` in the place of the item `before`.

    An object is compared loosely, so the metadata has the value exactly as it was put. A put over
    an item also has its times there, since the fact's period cannot show them. `fields` are the
    parts of the value to index if `put` names none, and None stands for all of it.
    """
    if not isinstance(value := as_stored(put.value, "value"), dict):
        raise InvalidInput(f"value: expected a dict, got {excerpt(put.value)}")
    metadata = under(put.namespace) | {"value": value, "indexed": put.index is not False}
    # A value that comes back would keep the text that it had, unless one is given.
    text = (
        triple_text(*slot_of(put.namespace, put.key), value)
        if before and own_text(before)
        else None
    )
    paths = fields if put.index is None else put.index
    if paths is not None and paths is not False:
        parts = (part for path in labels(paths) for part in get_text_at_path(value, path))
        chosen = "\n\n".join(parts).strip()
        metadata |= {"indexed": bool(chosen), "index_text_only": bool(chosen)}
        text = chosen or text
    if before:
        created_at = format_timestamp(times_of(before)["created_at"])
        metadata |= {"created_at": created_at, "updated_at": format_timestamp(now)}
    lifetime: dict[str, Any] = {"valid_to": "forever"}
    if put.ttl is not None:
        lifetime, metadata["ttl"] = {"ttl": timedelta(minutes=put.ttl)}, put.ttl
    return {"object": value, "text": text, "exclusive": True, "metadata": metadata} | lifetime


def ttl_to_refresh(fact: Fact) -> timedelta | None:
    """The item's lifetime, unless it has none, or under a hundredth of that has gone by."""
    minutes, end = fact.metadata.get("ttl"), fact.periods[-1].valid_to
    if not isinstance(minutes, int | float) or end is None:
        return None
    ttl = timedelta(minutes=minutes)
    return ttl if end - datetime.now(UTC) < ttl * 0.99 else None


def names_in(spelled: str | None) -> tuple[str, ...]:
    """The inverse of how `slot_of` spells them, or nothing for any other text."""
    found = _NAME.findall(spelled or "")
    names = tuple(json.loads(name) if name[0] == '"' else name for name in found)
    return names if ".".join(found) == spelled else ()


def is_item(fact: Fact) -> bool:
    """By its shape, since a correction made through the ledger has none of the store's metadata."""
    return (
        isinstance(fact.object, dict)
        and bool(names_in(fact.subject))
        and len(names_in(fact.predicate)) == 1
    )


def first_item(facts: list[Fact]) -> Fact | None:
    return next(filter(is_item, facts), None)


def fields_of(fact: Fact) -> dict[str, Any]:
    exact = fact.metadata.get("value")
    same = isinstance(exact, dict) and object_key(check_object(exact)) == object_key(fact.object)
    item = {"namespace": names_in(fact.subject), "key": names_in(fact.predicate)[0]}
    return item | {"value": exact if same else fact.object} | times_of(fact)


def times_of(fact: Fact) -> dict[str, datetime]:
    """As `details` stored them, or else both are when the item took its present value."""
    since = fact.periods[-1].valid_from or BEGINNING
    times = {"created_at": since, "updated_at": since}
    for name in times:
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            times[name] = datetime.fromisoformat(fact.metadata[name]).astimezone(UTC)
    return times
