"""A search from start to end: gather candidates from each scope, rank them, fetch the facts."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...ledger.aging import Types
from ...ledger.errors import EverwasError, Unavailable
from ...ledger.phrases import count, line_text
from ...ledger.values import excerpt
from ...ledger.words import Fact
from .embedding import Embedder, literal
from .index import Candidate, Index
from .keywords import BASIC, SPEAKER
from .ranking import Explanation, Mode, Ranker
from .terms import query_terms
from .vectors import Vectors

Reranker = Callable[[str, list[str]], Iterable[float]]

_POOL = 60
_RERANKED = 30
_NAME = re.compile(r"(\w+)(?:['\u2019]s)?")


@dataclass(frozen=True)
class Hit:
    fact: Fact
    score: float
    scope: str
    explanation: Explanation


class Hits(list[Hit]):
    """The hits, best first.

    `mode` is the one that was used, `pending` the number of texts that only keywords could find,
    and `notes` says in words whatever kept the search from being all that was asked for.
    """

    def __init__(self, hits: Iterable[Hit], mode: Mode, pending: int, notes: list[str]) -> None:
        super().__init__(hits)
        self.mode = mode
        self.pending = pending
        self.notes = notes


@dataclass(frozen=True)
class Searcher:
    """`earlier` gives the model of an older index by its name, if that is still to be had."""

    language: str
    types: Types
    vectors: Vectors | None
    earlier: Callable[[str], Embedder | None]

    def search(
        self, indexes: list[Index], query: str, mode: Mode, limit: int, reranker: Reranker | None
    ) -> Hits:
        notes: list[str] = []
        asked = query_terms(query, self.language)
        speakers = [SPEAKER + word.casefold() for word in _NAME.findall(query)]
        frequency: Counter[str] = Counter()
        for index in indexes:
            frequency.update(index.frequencies([*asked, *dict.fromkeys(speakers)]))
        known = sum(index.known for index in indexes)
        average = max(sum(index.total_length for index in indexes) / max(known, 1), 1.0)

        vector = None
        if mode != "keyword":
            # Who spoke is a signal of its own, and a name would drown the rest of a short query.
            rest = _NAME.sub(lambda m: "" if frequency[SPEAKER + m[1].casefold()] else m[0], query)
            about = rest if _NAME.search(rest) else query
            vector = self._embed(indexes, about, notes)
        else:
            self._choose_vectors(indexes)
        pending = sum(max(0, i.known - (i.vectors.checkpoint if i.vectors else 0)) for i in indexes)
        used: Mode = mode if vector or not known else "keyword"
        if vector and pending:
            notes.append(f"{count(pending, 'text')} not embedded yet; only keywords find those")

        found = [term for term in asked if frequency[term]] if used != "vector" else []
        weights = [math.log1p((known - frequency[t] + 0.5) / (frequency[t] + 0.5)) for t in found]
        words = {"terms": found, "weights": weights, "average": average} if found else None
        wanted = max(limit, _RERANKED) if reranker else limit
        size = max(_POOL, 2 * wanted)
        pool = [c for index in indexes for c in _gather(index, words, vector, size, mode)]

        cosines = sorted((c.cosine for c in pool if c.cosine is not None), reverse=True)
        background = cosines[size - 1] if len(cosines) >= size else 0.0
        # Without vectors, a hybrid search still has its other signals.
        style = "hybrid" if mode == "hybrid" else used
        ranker = Ranker(style, frozenset(asked), self.language, self.types, average, background)
        hits = _hits(indexes, ranker.rank(pool)[:wanted])
        if reranker and hits:
            hits = _rerank(reranker, query, hits, notes)
        return Hits(hits[:limit], used, pending, notes)

    def _choose_vectors(self, indexes: list[Index]) -> Embedder | None:
        """The configured model, or while its index is not whole, the one before it."""
        if self.vectors is None:
            return None
        serving = {
            index: {
                b.variant: b for b in self.vectors.builds(index.session, index.head) if b.serving
            }
            for index in indexes
        }
        embedder = self.vectors.embedder
        if not any(embedder.name in builds for builds in serving.values()):
            others = (self.earlier(name) for builds in serving.values() for name in builds)
            embedder = next(filter(None, others), embedder)
        for index, builds in serving.items():
            index.vectors = builds.get(embedder.name)
        return embedder

    def _embed(self, indexes: list[Index], query: str, notes: list[str]) -> str | None:
        embedder = self._choose_vectors(indexes)
        sizes = [i.vectors.dimensions for i in indexes if i.vectors and i.vectors.dimensions]
        if embedder is None or self.vectors is None:
            notes.append("no embedding model is set, so this was a keyword search")
            return None
        if not any(index.known for index in indexes):
            return None
        if embedder is not self.vectors.embedder:
            notes.append(
                f"the index of {excerpt(embedder.name)} answers until the new one is whole"
            )
        if not sizes:
            notes.append("nothing is embedded yet, so this was a keyword search")
            return None
        try:
            return literal(embedder.vectors([query], sizes[0])[0])
        except Unavailable as error:
            notes.append(f"{error}; this was a keyword search")
            return None


def basic_facts(index: Index, most: int) -> list[Fact]:
    """The newest pinned and profile facts."""
    docs = index.best_by_keyword(most, terms=[BASIC], weights=[0.0], average=1.0)
    return index.facts(candidate.fact for candidate in index.describe(docs).values())


def _gather(
    index: Index, words: dict[str, Any] | None, vector: str | None, size: int, mode: Mode
) -> list[Candidate]:
    bm25 = index.best_by_keyword(size, **words) if words else {}
    cosine = index.best_by_vector(size, vector) if vector else {}
    pool = index.describe(bm25.keys() | cosine.keys())
    if mode == "hybrid":
        beside = {
            (d + n, c.conversation) for d, c in pool.items() if c.conversation for n in (-1, 1)
        }
        more = index.describe({doc for doc, _ in beside} - pool.keys())
        pool |= {doc: c for doc, c in more.items() if (doc, c.conversation) in beside}
    bm25 |= index.bm25(list(pool.keys() - bm25.keys()), **words) if words else {}
    cosine |= index.cosine(list(pool.keys() - cosine.keys()), vector) if vector else {}
    for doc, candidate in pool.items():
        candidate.bm25 = bm25.get(doc, 0.0 if words else None)
        candidate.cosine = cosine.get(doc)
    return list(pool.values())


def _hits(indexes: list[Index], ranked: Sequence[tuple[Candidate, Explanation]]) -> list[Hit]:
    facts = {
        (index, fact.id): fact
        for index in indexes
        for fact in index.facts(c.fact for c, _ in ranked if c.index is index)
    }
    # One is missing only if a replay has come between, and then the search is run again.
    return [
        Hit(fact, why.score, c.index.scope, why)
        for c, why in ranked
        if (fact := facts.get((c.index, c.fact)))
    ]


def _rerank(reranker: Reranker, query: str, hits: list[Hit], notes: list[str]) -> list[Hit]:
    try:
        scores = list(map(float, reranker(query, [line_text(hit.fact) for hit in hits])))
        if len(scores) != len(hits) or not all(map(math.isfinite, scores)):
            raise Unavailable(f"it did not give a number for each of {len(hits)} texts")
    except EverwasError as error:
        notes.append(f"the reranker failed, so this is the order before it: {error}")
        return hits
    rescored = (
        replace(hit, score=score, explanation=replace(hit.explanation, reranked=score))
        for hit, score in zip(hits, scores, strict=True)
    )
    return sorted(rescored, key=lambda hit: -hit.score)
