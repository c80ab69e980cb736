"""LangGraph's `BaseStore` on a memory: a namespace is a subject, and a key a predicate."""

import asyncio
import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any, get_args

from langchain_core.runnables import ensure_config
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
    TTLConfig,
)

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import collecting_notes, tell
from ...ledger.base.validation import check_count, check_name
from ...ledger.errors import InvalidInput, Locked, Unavailable
from ...ledger.limits import MAX_HITS
from ...ledger.model.langgraph_items import Slot, labels, slot_of, under
from ...ledger.model.metadata_filters import Test
from ...ledger.model.results import Fact
from ...projections.search.ranking import Mode
from ...projections.search.searcher import EMBEDDED_BY_A_SEARCH, Hit, Hits
from ...projections.state.filters import Filter
from ...projections.state.queries import read_facts
from ...workers import catch_up
from ..client.internals import (
    address_of,
    commit_time,
    in_run,
    reading,
    recording,
    runtime_of,
    scope_exists,
    unrecorded,
)
from ..client.memory import Memory
from ..client.recording import Shown
from ..client.search_request import SearchRequest
from ..client.signatures import given
from . import langgraph_items as items
from .langgraph_filters import read_filter

_FEWEST_HITS = 10  # So that the first few pages are cut from one ranking.
_EMBEDDED_BY_THE_STORE = 1_000  # A larger backlog is left to the workers.


class LangGraphStore(BaseStore):
    """A LangGraph store that keeps its items as the facts of `memory`.

    The puts of one batch are one commit. So is the refreshing of the `ttl` of the items that a
    batch reads, which is skipped while under a hundredth of that time has gone by.

    Args:
        memory: Where to keep the items.
        mode: How a `query` ranks: by cosine, as in LangGraph's own stores, or with keywords too.
        index: `{"fields": [...]}` gives the paths to index in a put that names none. The embedding
            model is the ledger's.
        ttl: LangGraph's `default_ttl`, in minutes, and `refresh_on_read`.
        runs: Inside a graph, take its `thread_id` as the run, unless `memory` has one. What each
            thread gets and finds is then recorded, for `impact` and cascades.
    """

    supports_ttl = True

    def __init__(
        self,
        memory: Memory,
        *,
        mode: Mode = "vector",
        index: Mapping[str, Any] | None = None,
        ttl: TTLConfig | None = None,
        runs: bool = True,
    ) -> None:
        if mode not in get_args(Mode):
            raise InvalidInput(f"mode: {excerpt(mode)} is not hybrid, keyword or vector")
        if others := sorted((index or {}).keys() - {"fields"}):
            raise InvalidInput(
                f"index: only `fields` is taken, not {', '.join(others)}; give the model to "
                "Ledger.open, as `embedder`"
            )
        self.memory = memory
        self.mode: Mode = mode
        self.ttl_config = ttl
        self._runs = runs
        self._fields: Sequence[str] | None = (index or {}).get("fields")

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Do the reads, and then the puts. A search's notes come as `EverwasWarning`."""
        return _told(*self._batch(list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """As `batch`, on a thread."""
        return _told(*await asyncio.to_thread(self._batch, list(ops)))

    def _batch(self, ops: list[Op]) -> tuple[list[Result], list[str]]:
        notes, read = list[str](), list[Fact]()
        # To LangGraph, a scope that nothing has been put in yet is only an empty store.
        with collecting_notes():
            results = [None if isinstance(op, PutOp) else self._read(op, notes, read) for op in ops]
            if due := {fact.id: fact for fact in read if items.ttl_to_refresh(fact)}:
                self._refresh(due.values())
            if puts := [op for op in ops if isinstance(op, PutOp)]:
                self._write(puts)
        return results, notes

    def _in_thread(self) -> Memory:
        """The memory, with the thread id of the graph that is calling as its run."""
        thread = ensure_config().get("configurable", {}).get("thread_id") if self._runs else None
        if thread is None:
            return self.memory
        try:
            return in_run(self.memory, check_name(str(thread), "thread_id"))
        except InvalidInput:  # LangGraph takes any text as an id.
            return in_run(self.memory, hashlib.sha256(ascii(thread).encode()).hexdigest())

    def _write(self, puts: list[PutOp]) -> None:
        """Store the last put of each key."""
        last = {slot_of(put.namespace, put.key): put for put in puts}
        with unrecorded(self._in_thread()).commit() as tx:
            now = commit_time(tx)
            before = {
                slot: items.first_item(tx.facts(**slot._asdict()))
                for slot, put in last.items()
                if put.value is not None
            }
            for slot, put in last.items():
                # A remember never shortens a fact, so a new `ttl` takes an end first.
                if put.value is None or put.ttl is not None:
                    tx.end(**slot._asdict())
                if put.value is not None:
                    details = items.details(put, self._fields, before[slot], now)
                    tx.remember(**slot._asdict(), **details)

    def _refresh(self, read: Iterable[Fact]) -> None:
        """Start the lifetimes of these items again, but for any that has changed meanwhile."""
        if self.memory._proposing:
            return  # A read must not file a proposal.
        with unrecorded(self.memory).commit(message="A read refreshed the ttl") as tx:
            slots = [Slot(str(f.subject), str(f.predicate))._asdict() for f in read]
            for slot, fact in [(slot, items.first_item(tx.facts(**slot))) for slot in slots]:
                if fact and (ttl := items.ttl_to_refresh(fact)):
                    tx.remember(**slot, object=fact.object, exclusive=True, ttl=ttl)

    def _read(self, op: Op, notes: list[str], to_refresh: list[Fact]) -> Result:
        if isinstance(op, GetOp):
            slot = slot_of(op.namespace, op.key)
            fact = items.first_item(self._in_thread().facts(**slot._asdict()))
            to_refresh += [fact] if fact and op.refresh_ttl else []
            return fact and Item(**items.fields_of(fact))
        if isinstance(op, SearchOp):
            asked = {"query": op.query, "filter": op.filter, "limit": op.limit}
            asked |= {"namespace": list(op.namespace_prefix)}
            with recording(self._in_thread(), "search", given(asked)) as shown:
                found = self._candidates(op, read_filter(op.filter), notes, shown)
                page = list(islice(found, *_page(op)))
                shown.facts = [fact for fact, _ in page]
            to_refresh += [fact for fact, _ in page] if op.refresh_ttl else []
            return [SearchItem(**items.fields_of(fact), score=score) for fact, score in page]
        if isinstance(op, ListNamespacesOp):
            conditions = op.match_conditions or ()
            prefix = next((c.path for c in conditions if c.match_type == "prefix"), ())
            under = self._items(tuple(takewhile(lambda label: label != "*", prefix)), None, Shown())
            used = {items.names_in(fact.subject) for fact in under}
            fitting = {
                ns[: op.max_depth] for ns in used if all(_matches(c, ns) for c in conditions)
            }
            return sorted(fitting)[slice(*_page(op))]
        raise InvalidInput(f"{type(op).__name__} is not an operation that this store knows")

    def _items(self, prefix: tuple[str, ...], test: Test | None, shown: Shown) -> list[Fact]:
        """Read the items under a namespace that pass `test`, which Postgres applies."""
        start = slot_of(prefix, "").subject if prefix else ""
        with reading(self.memory) as at:
            only = Filter.of().testing_claims(test, start)
            shown.read_at(place := at.place(None, "as_of"))
            found = filter(items.is_item, read_facts(at.session, place, only))
        return [fact for fact in found if items.names_in(fact.subject)[: len(prefix)] == prefix]

    def _candidates(
        self, op: SearchOp, test: Test, notes: list[str], shown: Shown
    ) -> Iterator[tuple[Fact, float | None]]:
        """The hits, and then all else that passes, newest first. Only what is asked for is read."""
        prefix, seen = labels(op.namespace_prefix), set[str]()
        if op.query and op.query.strip():
            limit = min(max(_page(op)[1], _FEWEST_HITS), MAX_HITS)
            where = under(prefix) | {"indexed": True}
            hits = self._search(op.query, limit, where, test, shown)
            if hits.notes and scope_exists(self.memory):
                notes += hits.notes
            scored = [(hit.fact, self._score(hit)) for hit in hits if items.is_item(hit.fact)]
            seen = {fact.id for fact, _ in scored}
            yield from sorted(scored, key=lambda pair: -pair[1])
        rest = [fact for fact in self._items(prefix, test, shown) if fact.id not in seen]
        rest.sort(key=lambda fact: items.times_of(fact)["updated_at"], reverse=True)
        yield from ((fact, None) for fact in rest)

    def _score(self, hit: Hit) -> float:
        """The ledger's own score would favour an item for having been put many times."""
        plain = self.mode == "vector" and hit.explanation.reranked is None
        return hit.explanation.match if plain else hit.score

    def _search(
        self, query: str, limit: int, where: dict[str, Any], test: Test, shown: Shown
    ) -> Hits:
        """LangGraph's stores find an item by meaning as soon as it is put, so embed what waits."""
        runtime = runtime_of(self.memory)
        mode = self.mode if runtime.registry.vectors else "keyword"
        request = SearchRequest.of(runtime, query=query, limit=limit, where=where, mode=mode)
        request = replace(request, only=request.only.testing_claims(test))
        hits = request.run(locate := self.memory._locator((), None), shown)
        if mode != "keyword" and EMBEDDED_BY_A_SEARCH < hits.pending <= _EMBEDDED_BY_THE_STORE:
            try:
                scopes = [address_of(self.memory).scope]
                catch_up.catch_up(runtime.database, runtime.registry, scopes, None)
            except (Unavailable, Locked) as error:
                hits.notes.append(f"the newest items could not be embedded: {error}")
            else:
                return request.run(locate, shown)
        return hits


def _told(results: list[Result], notes: list[str]) -> list[Result]:
    for note in dict.fromkeys(notes):
        tell(note)
    return results


def _page(op: SearchOp | ListNamespacesOp) -> tuple[int, int]:
    start = check_count(op.offset, "offset")
    return start, min(start + check_count(op.limit, "limit"), sys.maxsize)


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
