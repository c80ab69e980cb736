"""LangGraph's `BaseStore` on a memory: a namespace is a subject, and a key a predicate."""

import asyncio
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple, get_args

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

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import collecting_notes, tell
from ...ledger.base.times import BEGINNING, format_timestamp
from ...ledger.base.validation import check_count, check_object
from ...ledger.errors import InvalidInput, Locked, Unavailable
from ...ledger.limits import MAX_HITS
from ...ledger.model.identity import object_key
from ...ledger.model.results import Fact
from ...projections.search.ranking import Mode
from ...projections.search.searcher import Hit, Hits
from ...workers import catch_up
from ..client.internals import (
    address_of,
    commit_time,
    runtime_of,
    scope_exists,
)
from ..client.memory import Memory
from .langgraph_filters import as_stored, read_filter

_PLAIN = re.compile(r"[A-Za-z0-9_@:/-]+")
_NAME = re.compile(rf'{_PLAIN.pattern}|"(?:[ !#-\[\]-\x7f]|\\["\\bfnrt]|\\u[0-9a-f]{{4}})*"')
_FEWEST_HITS = 10  # So that the first few pages are cut from one ranking.
_EMBEDDED_BY_A_SEARCH = 1_000  # A larger backlog is left to the workers.


class LangGraphStore(BaseStore):
    """A LangGraph store that keeps its items as the facts of `memory`.

    The puts of one batch are one commit. Reading an item does not refresh its `ttl`. A `query`
    ranks by cosine, as in LangGraph's own stores, and `mode="hybrid"` uses keywords too.
    """

    supports_ttl = True

    def __init__(self, memory: Memory, *, mode: Mode = "vector") -> None:
        if mode not in get_args(Mode):
            raise InvalidInput(f"mode: {excerpt(mode)} is not hybrid, keyword or vector")
        self.memory = memory
        self.mode: Mode = mode

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Do the reads, and then the puts. A search's notes come as `EverwasWarning`."""
        return _told(*self._batch(list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """As `batch`, on a thread."""
        return _told(*await asyncio.to_thread(self._batch, list(ops)))

    def _batch(self, ops: list[Op]) -> tuple[list[Result], list[str]]:
        notes: list[str] = []
        # To LangGraph, a scope that nothing has been put in yet is only an empty store.
        with collecting_notes():
            results = [None if isinstance(op, PutOp) else self._read(op, notes) for op in ops]
            if puts := [op for op in ops if isinstance(op, PutOp)]:
                self._write(puts)
        return results, notes

    def _write(self, puts: list[PutOp]) -> None:
        """Store the last put of each key."""
        last = {_slot(put.namespace, put.key): put for put in puts}
        with self.memory.commit() as tx:
            now = commit_time(tx)
            before = {
                slot: _first_item(tx.facts(subject=slot.subject, predicate=slot.predicate))
                for slot, put in last.items()
                if put.value is not None
            }
            for slot, put in last.items():
                # A remember never shortens a fact, so a new `ttl` takes an end first.
                if put.value is None or put.ttl is not None:
                    tx.end(**slot._asdict())
                if put.value is not None:
                    tx.remember(**slot._asdict(), **_details(put, before[slot], now))

    def _read(self, op: Op, notes: list[str]) -> Result:
        if isinstance(op, GetOp):
            return _first_item(self.memory.facts(**_slot(op.namespace, op.key)._asdict()))
        if isinstance(op, SearchOp):
            fits, (start, stop) = read_filter(op.filter), _page(op)
            items = (SearchItem(**_fields(f), score=s) for f, s in self._candidates(op, notes))
            return list(islice((item for item in items if fits(item.value)), start, stop))
        if isinstance(op, ListNamespacesOp):
            used = {_names(fact.subject) for fact in self._items(())}
            conditions = op.match_conditions or ()
            fitting = {
                ns[: op.max_depth] for ns in used if all(_matches(c, ns) for c in conditions)
            }
            return sorted(fitting)[slice(*_page(op))]
        raise InvalidInput(f"{type(op).__name__} is not an operation that this store knows")

    def _items(self, prefix: tuple[str, ...]) -> list[Fact]:
        items = filter(_is_item, self.memory.facts())
        return [fact for fact in items if _names(fact.subject)[: len(prefix)] == prefix]

    def _candidates(self, op: SearchOp, notes: list[str]) -> Iterator[tuple[Fact, float | None]]:
        """The hits, and then all else, newest first. Only what is asked for is read."""
        prefix, seen = _labels(op.namespace_prefix), set[str]()
        if op.query and op.query.strip():
            limit = MAX_HITS if op.filter else min(max(_page(op)[1], _FEWEST_HITS), MAX_HITS)
            hits = self._search(op.query, limit, _under(prefix) | {"indexed": True})
            if hits.notes and scope_exists(self.memory):
                notes += hits.notes
            scored = [(hit.fact, self._score(hit)) for hit in hits if _is_item(hit.fact)]
            seen = {fact.id for fact, _ in scored}
            yield from sorted(scored, key=lambda pair: -pair[1])
        rest = [fact for fact in self._items(prefix) if fact.id not in seen]
        rest.sort(key=lambda fact: _times(fact)["updated_at"], reverse=True)
        yield from ((fact, None) for fact in rest)

    def _score(self, hit: Hit) -> float:
        """The ledger's own score would favour an item for having been put many times."""
        plain = self.mode == "vector" and hit.explanation.reranked is None
        return hit.explanation.match if plain else hit.score

    def _search(self, query: str, limit: int, where: dict[str, Any]) -> Hits:
        """LangGraph's stores find an item by meaning as soon as it is put, so embed what waits."""
        memory, runtime = self.memory, runtime_of(self.memory)
        mode = self.mode if runtime.registry.vectors else "keyword"
        hits = memory.search(query, limit=limit, where=where, mode=mode)
        if mode != "keyword" and 0 < hits.pending <= _EMBEDDED_BY_A_SEARCH:
            try:
                catch_up.catch_up(
                    runtime.database, runtime.registry, [address_of(memory).scope], None
                )
            except (Unavailable, Locked) as error:
                hits.notes.append(f"the newest items could not be embedded: {error}")
            else:
                return memory.search(query, limit=limit, where=where, mode=mode)
        return hits


class _Slot(NamedTuple):
    subject: str
    predicate: str


def _told(results: list[Result], notes: list[str]) -> list[Result]:
    for note in dict.fromkeys(notes):
        tell(note)
    return results


def _page(op: SearchOp | ListNamespacesOp) -> tuple[int, int]:
    start = check_count(op.offset, "offset")
    return start, min(start + check_count(op.limit, "limit"), sys.maxsize)


def _labels(namespace: Sequence[str]) -> tuple[str, ...]:
    if not all(isinstance(label, str) for label in namespace):
        raise InvalidInput(f"namespace: expected strings, got {excerpt(namespace)}")
    return tuple(namespace)


def _slot(namespace: Sequence[str], key: object) -> _Slot:
    """The ledger trims and normalises names, so any that is not plain is spelled as JSON."""

    def spelled(name: str) -> str:
        return name if _PLAIN.fullmatch(name) else json.dumps(name)

    return _Slot(".".join(map(spelled, _labels(namespace))) or ".", spelled(str(key)))


def _under(prefix: Sequence[str]) -> dict[str, Any]:
    return {"namespace": {str(depth): label for depth, label in enumerate(prefix)}}


def _details(put: PutOp, before: Item | None, now: datetime) -> dict[str, Any]:
    """The arguments of the `remember` that stores `put` in the place of the item `before`.

    An object is compared loosely, so the metadata has the value exactly as it was put. A put over
    an item also has its times there, since the fact's period cannot show them.
    """
    if not isinstance(value := as_stored(put.value, "value"), dict):
        raise InvalidInput(f"value: expected a dict, got {excerpt(put.value)}")
    metadata = _under(put.namespace) | {"value": value, "indexed": put.index is not False}
    if before:
        metadata |= {
            "created_at": format_timestamp(before.created_at),
            "updated_at": format_timestamp(now),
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


def _first_item(facts: list[Fact]) -> Item | None:
    return next((Item(**_fields(fact)) for fact in facts if _is_item(fact)), None)


def _fields(fact: Fact) -> dict[str, Any]:
    exact = fact.metadata.get("value")
    same = isinstance(exact, dict) and object_key(check_object(exact)) == object_key(fact.object)
    item = {"namespace": _names(fact.subject), "key": _names(fact.predicate)[0]}
    return item | {"value": exact if same else fact.object} | _times(fact)


def _times(fact: Fact) -> dict[str, datetime]:
    """As `_details` stored them, or else both are when the item took its present value."""
    since = fact.periods[-1].valid_from or BEGINNING
    times = {"created_at": since, "updated_at": since}
    for name in times:
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            times[name] = datetime.fromisoformat(fact.metadata[name]).astimezone(UTC)
    return times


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
