"""mem0's reads, with arguments that have been checked: get, list, search and history."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from ....ledger.base.read_notes import collecting_notes, tell
from ....ledger.errors import Locked, Unavailable
from ....ledger.limits import MAX_HITS
from ....ledger.model.results import Fact
from ....projections.search.ranking import Mode
from ....projections.search.searcher import EMBEDDED_BY_A_SEARCH, Hit, Hits
from ....workers.catch_up import catch_up
from ...client.internals import runtime_of
from . import items
from .filters import Filters
from .items import Item
from .scopes import Scopes, only_memories

_EMBEDDED_BY_THE_SEARCH = 5_000  # A larger backlog is left to the workers.
_OF_AN_EMPTY_STORE = ("there is no scope", "no scope fits")


@contextmanager
def new_scopes_are_empty() -> Iterator[None]:
    """Pass on the block's notes, but for those that a scope is missing. To mem0, it is empty."""
    with collecting_notes() as notes:
        yield
    for note in notes:
        if not note.startswith(_OF_AN_EMPTY_STORE):
            tell(note)


def get(scopes: Scopes, memory_id: object) -> Fact | None:
    """Return the fact that the memory now is, or None if there is no such memory."""
    return items.current(scopes.versions(memory_id))


def get_all(scopes: Scopes, filters: Filters, limit: int | None, show_expired: bool) -> list[Fact]:
    """List the memories that pass the filters, with those that have expired last."""
    with new_scopes_are_empty():
        found = scopes.facts(filters, "active", limit)
        found += scopes.facts(filters, "expired", limit) if show_expired else []
    return found[:limit]


@dataclass(frozen=True)
class Search:
    """One of mem0's searches."""

    scopes: Scopes
    query: str
    filters: Filters
    top_k: int
    threshold: float
    mode: Mode = "vector"
    rerank: bool = False
    explain: bool = False
    valid_at: datetime | None = None
    show_expired: bool = False

    def run(self) -> list[Item]:
        """Return the best memories, each with a `score` from 0 to 1."""
        if self.rerank and not runtime_of(self.scopes.ledger).models.default_reranker:
            tell("rerank: no reranker is set (EVERWAS_RERANKER), so the order is the search's own")
        hits: list[Hit] = []
        with new_scopes_are_empty():
            for status in ("active", "expired")[: 1 + bool(self.show_expired)]:
                found = self._hits(status) if self.top_k else Hits([], self.mode, 0, [])
                hits += found
                for note in found.notes:
                    tell(note)
        # Only BM25 has no upper bound. The ledger's own score would favour a memory for its age.
        best = max([1.0, *(hit.explanation.match for hit in hits)])
        hits.sort(
            key=lambda hit: (hit.explanation.reranked or 0, hit.explanation.match), reverse=True
        )
        return [self._item(hit, best) for hit in hits[: self.top_k]]

    def _hits(self, status: str) -> Hits:
        """A user's scope seldom has anything else, so first try without the cost of a filter.

        Not in a run, though, whose record would list hits that the caller never saw.
        """
        user = None if self.scopes.reader else self.filters.get("user_id")
        if self.filters.keys() == {"user_id"} and isinstance(user, str) and user != "*":
            hits = self._embedded_hits(status, None)
            if all(items.id_of(h.fact) and h.fact.metadata.get("user_id") == user for h in hits):
                return hits
        return self._embedded_hits(status, only_memories(self.filters))

    def _embedded_hits(self, status: str, filters: Filters | None) -> Hits:
        """mem0 finds a memory by meaning as soon as it is added, so embed what waits."""
        hits, runtime = self._search(status, filters), runtime_of(self.scopes.ledger)
        if not runtime.registry.vectors:
            return hits
        if EMBEDDED_BY_A_SEARCH < hits.pending <= _EMBEDDED_BY_THE_SEARCH:
            names = self.scopes.named_by(self.filters) or self.scopes.names()
            try:
                catch_up(runtime.database, runtime.registry, names, None)
            except (Unavailable, Locked) as error:
                hits.notes.append(f"the newest memories could not be embedded: {error}")
            else:
                return self._search(status, filters)
        return hits

    def _search(self, status: str, filters: Filters | None) -> Hits:
        scopes = self.scopes
        mode = self.mode if runtime_of(scopes.ledger).registry.vectors else "keyword"
        asked: dict[str, Any] = {
            "limit": min(self.top_k, MAX_HITS),
            "mode": mode,
            "filters": filters,
            "status": status,
            "valid_at": self.valid_at,
            # mem0 takes a negative cosine for 0, so a threshold of 0 leaves nothing out.
            "min_similarity": self.threshold if self.threshold and mode != "keyword" else None,
            "reranker": None if self.rerank else "none",
        }
        if (names := scopes.named_by(self.filters)) is None:
            hits = scopes.ledger.search(scopes.pattern, self.query, **asked, **scopes.reader)
        elif readers := [scopes.open("read", name, None) for name in names]:
            hits = readers[0].search(self.query, also=names[1:], **asked)
        else:
            hits = Hits([], mode, 0, [])
        if len(hits) == MAX_HITS < self.top_k:
            hits.notes.append(f"top_k: a search gives at most {MAX_HITS:,} memories")
        return hits

    def _item(self, hit: Hit, best: float) -> Item:
        why = hit.explanation
        item = items.item_of(hit.fact, score=why.match / best)
        if why.reranked is not None:
            item["rerank_score"] = why.reranked
        if self.explain:
            item["score_details"] = {
                "semantic_score": max(why.cosine or 0.0, 0.0),
                "bm25_score": why.bm25 or 0.0,
                "entity_boost": 0.0,
                "raw_score": why.match,
                "max_possible_score": best,
                "final_score": item["score"],
                "threshold": self.threshold,
            }
        return item


def history(scopes: Scopes, memory_id: object) -> list[Item]:
    """Return a row for each commit that changed the memory, also through the ledger's own calls."""
    if not (versions := scopes.all_versions(memory_id)):
        return []
    memory, rows = scopes.open("read", versions[0].scope, None), list[Item]()
    events = sorted((e for fact in versions for e in memory.blame(fact)), key=lambda e: e.seq)
    known: dict[str, Fact] = {}
    old = None
    for seq, group in groupby(events, key=lambda event: event.seq):
        own = {event.fact_id: event for event in group}
        known |= {fact: memory.get(fact, as_of=seq) for fact in own}
        new, event = items.current(known.values()), next(iter(own.values()))
        if (shown := new or old) and new != old:
            times = items.times_of(shown)
            written = new and event.write is not None
            rows.append(
                {
                    "id": str(uuid5(NAMESPACE_OID, f"{event.hash} {memory_id}")),
                    "memory_id": items.id_of(shown),
                    "old_memory": old and items.text_of(old),
                    "new_memory": new and items.text_of(new),
                    "event": "UPDATE" if old and new else "ADD" if new else "DELETE",
                    "created_at": times["created_at"],
                    "updated_at": times["updated_at"] if written else event.said_at.isoformat(),
                    "is_deleted": new is None,
                    "actor_id": shown.metadata.get("actor_id"),
                    "role": shown.metadata.get("role"),
                }
            )
        old = new
    return rows
