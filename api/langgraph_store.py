"""LangGraph's `BaseStore` on a memory: a namespace is a subject, and a key a predicate."""

import asyncio
import json
import operator
import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from ..ledger.errors import InvalidInput
from ..ledger.identity import object_key
from ..ledger.limits import MAX_HITS
from ..ledger.values import check_object
from ..ledger.words import Fact
from .memory import Memory

_PLAIN = re.compile(r"[A-Za-z0-9_@:/-]+")
_NAME = re.compile(rf'{_PLAIN.pattern}|"(?:[ !#-\[\]-\x7f]|\\["\\bfnrt]|\\u[0-9a-f]{{4}})*"')
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class LangGraphStore(BaseStore):
    """The puts of one batch are one commit. Reading an item does not refresh its `ttl`."""

    supports_ttl = True

    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        listed = list(ops)
        results = [None if isinstance(op, PutOp) else self._read(op) for op in listed]
        if puts := {(op.namespace, op.key): op for op in listed if isinstance(op, PutOp)}:
            with self.memory.commit() as tx:
                for put in puts.values():
                    slot: dict[str, Any] = _slot(put.namespace, put.key)
                    # A remember never shortens a fact, so a new `ttl` takes an end first.
                    if put.value is None or put.ttl is not None:
                        tx.end(**slot)
                    if put.value is not None:
                        tx.remember(**slot, **_details(put))
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            facts = self.memory.facts(**_slot(op.namespace, op.key))
            return next((Item(**_fields(fact)) for fact in facts if _is_item(fact)), None)
        if isinstance(op, SearchOp):
            items = (
                SearchItem(**_fields(fact), score=score) for fact, score in self._candidates(op)
            )
            wanted = (op.filter or {}).items()
            found = [item for item in items if all(_fits(item.value.get(k), v) for k, v in wanted)]
            return found[op.offset : op.offset + op.limit]
        if isinstance(op, ListNamespacesOp):
            used = {_fields(fact)["namespace"] for fact in self._items(())}
            conditions = op.match_conditions or ()
            fitting = {
                ns[: op.max_depth] for ns in used if all(_matches(c, ns) for c in conditions)
            }
            return sorted(fitting)[op.offset : op.offset + op.limit]
        raise InvalidInput(f"{type(op).__name__} is not an operation that this store knows")

    def _items(self, prefix: tuple[str, ...]) -> list[Fact]:
        items = filter(_is_item, self.memory.facts())
        return [fact for fact in items if _names(fact.subject)[: len(prefix)] == prefix]

    def _candidates(self, op: SearchOp) -> Iterator[tuple[Fact, float | None]]:
        """The hits, and then all else, newest first. Only what is asked for is read."""
        where, seen = _under(op.namespace_prefix), set[str]()
        if op.query and op.query.strip():
            limit = MAX_HITS if op.filter else min(op.offset + op.limit, MAX_HITS)
            for hit in self.memory.search(op.query, limit=limit, where=where | {"indexed": True}):
                if _is_item(hit.fact):
                    seen.add(hit.fact.id)
                    yield hit.fact, hit.score
        if op.filter or len(seen) < op.offset + op.limit:
            rest = [fact for fact in self._items(op.namespace_prefix) if fact.id not in seen]
            rest.sort(key=lambda fact: _fields(fact)["updated_at"], reverse=True)
            yield from ((fact, None) for fact in rest)


def _slot(namespace: tuple[str, ...], key: str) -> dict[str, Any]:
    """The ledger trims and normalises names, so any that is not plain is spelled as JSON."""

    def spelled(name: str) -> str:
        return name if _PLAIN.fullmatch(name) else json.dumps(name)

    return {"subject": ".".join(map(spelled, namespace)) or ".", "predicate": spelled(key)}


def _under(prefix: tuple[str, ...]) -> dict[str, Any]:
    return {"namespace": {str(depth): label for depth, label in enumerate(prefix)}}


def _details(put: PutOp) -> dict[str, Any]:
    """An object is compared loosely, so the metadata has the value exactly as it was put."""
    value = dict(put.value or {})
    metadata = _under(put.namespace) | {
        "value": value,
        "indexed": put.index is not False,
    }
    lifetime = {"valid_to": "forever"} if put.ttl is None else {"ttl": timedelta(minutes=put.ttl)}
    return {"object": value, "exclusive": True, "metadata": metadata} | lifetime


def _names(spelled: str | None) -> tuple[str, ...]:
    """The inverse of how `_slot` spells them, or nothing for any other text."""
    found = _NAME.findall(spelled or "")
    names = tuple(json.loads(name) if name[0] == '"' else name for name in found)
    return names if ".".join(found) == spelled else ()


def _is_item(fact: Fact) -> bool:
    """By its shape, since a correction made through the ledger has none of the store's metadata."""
    return (
        isinstance(fact.object, dict)
        and bool(_names(fact.subject))
        and len(_names(fact.predicate)) == 1
    )


def _fields(fact: Fact) -> dict[str, Any]:
    exact, since = fact.metadata.get("value"), fact.periods[-1].valid_from
    same = isinstance(exact, dict) and object_key(check_object(exact)) == object_key(fact.object)
    item = {"namespace": _names(fact.subject), "key": _names(fact.predicate)[0]}
    return item | {
        "value": exact if same else fact.object,
        "created_at": since,
        "updated_at": since,
    }


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and any(name.startswith("$") for name in wanted):
        return all(_compares(value, name, other) for name, other in wanted.items())
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(_fits(value.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list | tuple):
        return (
            isinstance(value, list) and len(value) == len(wanted) and all(map(_fits, value, wanted))
        )
    return value == wanted


def _compares(value: Any, name: str, other: Any) -> bool:
    if name in ("$eq", "$ne"):
        return (value == other) == (name == "$eq")
    if name not in _ORDERINGS:
        raise InvalidInput(f"filter: there is no operator {name}")
    try:
        return _ORDERINGS[name](float(value), float(other))
    except (TypeError, ValueError):
        return False


def _matches(condition: MatchCondition, namespace: tuple[str, ...]) -> bool:
    path = condition.path
    part = (
        namespace[: len(path)]
        if condition.match_type == "prefix"
        else namespace[len(namespace) - len(path) :]
    )
    return len(namespace) >= len(path) and all(
        a in ("*", b) for a, b in zip(path, part, strict=False)
    )
