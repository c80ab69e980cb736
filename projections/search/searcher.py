"""A search from start to end: gather candidates from each scope, rank them, fetch the facts."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any

from pgvector import Vector

from ...ledger.base.display import excerpt
from ...ledger.errors import EverwasError, Locked, Unavailable
from ...ledger.model.fact_types import Types
from ...ledger.model.rendering import count, line_text
from ...ledger.model.results import Fact
from ...ledger.store.contents import erased_among
from .candidates import Candidate
from .embedding import Embedder, query_vector, refusal_note
from .keywords import BASIC, SPEAKER, Keywords
from .queries import Index
from .ranking import Explanation, Mode, Ranker
from .tokenizer import query_spellings, query_terms
from .vectors import Vectors

# Gives each text a score for a query, or None for a text that it refuses.
Reranker = Callable[[str, list[str]], Iterable[float | None]]

_POOL, _VECTOR_POOL = 60, 20  # The fewest candidates that are fetched from each index.
EMBEDDED_BY_A_SEARCH = 256  # A larger backlog is left to the workers.
_RERANKED = 30  # The fewest hits that a reranker is shown.
_OUTDATED = (
    "an older keyword index answers until workers or `catch_up` have built the new one; "
    "it may miss a word that is spelled another way"
)
_FIRST_PERSON = re.compile(r"\b(i|me|my|mine|myself)\b", re.IGNORECASE)
_NAME = re.compile(r"(\w+)(?:['\u2019]s)?")


@dataclass(frozen=True)
class Hit:
    """A fact that a search found, with its score, its scope, and how the score came about."""

    fact: Fact
    score: float
    scope: str
    explanation: Explanation


class Hits(list[Hit]):
    """The hits, best first.

    `mode` is the one that was used, `pending` the number of texts that only keywords could find,
    and `notes` says in words whatever kept the search from being all that was asked for.
    """

    mode: Mode
    pending: int
    notes: list[str]

    def __init__(self, hits: Iterable[Hit], mode: Mode, pending: int, notes: list[str]) -> None:
        super().__init__(hits)
        self.mode = mode
        self.pending = pending
        self.notes = notes


@dataclass(frozen=True)
class Searcher:
    """Runs searches with one process's language, time zone, fact types and embedding model.

    `earlier` gives the model of an older build of vectors by its name, if that model is still
    available.
    """

    keywords: Keywords
    zone: tzinfo
    types: Types
    vectors: Vectors | None
    earlier: Callable[[str], Embedder | None]

    def search(
        self,
        indexes: list[Index],
        query: str,
        mode: Mode,
        limit: int,
        reranker: Reranker | None,
        min_similarity: float | None = None,
    ) -> Hits:
        """Find the `limit` best facts for `query` in all of `indexes`, ranked together."""
        notes, failures = list[str](), [] if mode == "keyword" else self._embed_backlog(indexes)
        language = self.keywords.language
        spelled = query_spellings(query, language)
        asked = list(dict.fromkeys(term for word in spelled for term in word))
        speakers = [SPEAKER + word.casefold() for word in _NAME.findall(query)]
        models = {index: self._choose_vectors(index) for index in indexes}
        known = sum(index.known for index in indexes)
        pending = known - sum(index.embedded for index in indexes)
        refused = list({fact: None for index in indexes for fact in index.refused.values()})
        # A vector search needs the terms' frequencies only if it has to fall back on keywords.
        early = asked if mode != "vector" or pending or refused else []
        frequency, length = _frequencies(indexes, [*early, *dict.fromkeys(speakers)], self.zone)
        average = max(length / max(known, 1), 1.0)

        # A speaker's name is left out of what is embedded, where it would drown the rest of a short
        # query. The ranking counts who spoke separately.
        rest = _NAME.sub(lambda m: "" if frequency[SPEAKER + m[1].casefold()] else m[0], query)
        about = rest if _NAME.search(rest) else query
        vectors = self._embed(models, about, notes) if mode != "keyword" and known else {}
        if not vectors and early is not asked:
            frequency = _frequencies(indexes, asked, self.zone)[0]
        used: Mode = mode if vectors or not known else "keyword"
        if vectors and pending:
            notes.append(f"{count(pending, 'text')} not embedded yet; only keywords find those")
        notes += failures
        if mode != "keyword" and refused:
            notes.append(refusal_note(refused))
        if any(index.variant != self.keywords.variant for index in indexes):
            notes.append(_OUTDATED)

        found = _weights(spelled, frequency, known)
        weighed = {"terms": list(found), "weights": list(found.values()), "average": average}
        words = weighed if found else None
        wanted = max(limit, _RERANKED) if reranker else limit
        size = max(_VECTOR_POOL if mode == "vector" else _POOL, 2 * wanted)
        pool = [
            c for index in indexes for c in _gather(index, words, vectors.get(index), size, mode)
        ]

        cosines = sorted((c.cosine for c in pool if c.cosine is not None), reverse=True)
        background = cosines[size - 1] if len(cosines) >= size else 0.0
        # Without vectors, a hybrid search still has its other signals.
        style = "hybrid" if mode == "hybrid" else used
        oneself = query_terms("user", language) if _FIRST_PERSON.search(query) else []
        ranker = Ranker(style, frozenset(asked + oneself), language, self.types, background)
        ranked = ranker.rank(pool)
        if min_similarity is not None:
            ranked = [pair for pair in ranked if not _is_below(pair[0].cosine, min_similarity)]
        hits = _hits(indexes, ranked, wanted)
        if min_similarity is not None and any(h.explanation.cosine is None for h in hits[:limit]):
            notes.append("some hits have no vector, so min_similarity could not be tried on them")
        if reranker and hits:
            hits = _rerank(reranker, query, hits, notes)
            erased = erased_since(indexes, [hit.fact for hit in hits])
            hits = [hit for hit in hits if (hit.scope, hit.fact.id) not in erased]
        return Hits(hits[:limit], used, pending, notes)

    def _embed_backlog(self, indexes: list[Index]) -> list[str]:
        """Embed the texts that the workers have not come to, if they are few, and return notes."""
        if (vectors := self.vectors) is None:
            return []
        # While an older index or model answers, the new one is left to the workers.
        backlogs = {
            index: vectors.backlog(index.vector_builds, index.known)
            for index in indexes
            if index.variant == self.keywords.variant
            and self._choose_vectors(index) in (None, vectors.embedder)
        }
        if sum(backlogs.values()) > EMBEDDED_BY_A_SEARCH:
            return []
        for index in (index for index, backlog in backlogs.items() if backlog):
            try:
                index.vector_builds = [vectors.catch_up(index.session, index.head, index.known)]
            except (Unavailable, Locked) as error:
                index.session.rollback()
                return [f"the newest texts could not be embedded: {error}"]
        return []

    def _choose_vectors(self, index: Index) -> Embedder | None:
        """Pick the index's build of vectors, and return its model.

        That is the configured model's build or, until that one serves, the fullest earlier build.
        """
        if self.vectors is None:
            return None
        current = self.vectors.embedder
        serving = index.vector_builds
        for build in sorted(serving, key=lambda b: (b.variant != current.name, -b.checkpoint)):
            if model := current if build.variant == current.name else self.earlier(build.variant):
                index.vectors = build
                return model
        return None

    def _embed(
        self, models: dict[Index, Embedder | None], query: str, notes: list[str]
    ) -> dict[Index, Vector]:
        """Embed the query with the model of each index that has one. Note why if none can be."""
        by_model: dict[str, Vector] = {}
        vectors: dict[Index, Vector] = {}
        reason = "nothing is embedded yet" if self.vectors else "no embedding model is set"
        try:
            for index, model in models.items():
                if model and index.vectors and index.embedded and index.vectors.dimensions:
                    if model.name not in by_model:
                        vector = query_vector(model, query, index.vectors.dimensions)
                        by_model[model.name] = Vector(list(vector))
                    vectors[index] = by_model[model.name]
        except Unavailable as error:
            reason, vectors = str(error), {}
        if not vectors:
            notes.append(f"{reason}; this was a keyword search")
        elif self.vectors and (older := by_model.keys() - {self.vectors.variant}):
            notes.append(f"the index of {excerpt(min(older))} answers until the new one is whole")
        return vectors


def basic_facts(index: Index, most: int) -> list[Fact]:
    """Read the newest pinned and profile facts."""
    found = index.best_by_keyword(most, terms=[BASIC], weights=[0.0], average=1.0)
    return index.facts(candidate.fact for candidate in found.values())


def erased_since(indexes: list[Index], facts: list[Fact]) -> set[tuple[str, str]]:
    """Return the scope and id of each of these facts that has been erased since it was read."""
    ids = [fact.id for fact in facts]
    scopes = {index.scope: index for index in indexes} if ids else {}
    return {
        (scope, fact)
        for scope, index in scopes.items()
        for fact in erased_among(index.session, index.head, ids)
    }


def _is_below(cosine: float | None, least: float) -> bool:
    return cosine is not None and cosine < least


def _frequencies(indexes: list[Index], terms: list[str], zone: tzinfo) -> tuple[Counter[str], int]:
    frequency, length = Counter[str](), 0
    for counts, more in (index.frequencies(terms, zone) for index in indexes):
        frequency.update(counts)
        length += more
    return frequency, length


def _weights(words: list[tuple[str, ...]], frequency: Counter[str], known: int) -> dict[str, float]:
    """Work out BM25's weight for each term that occurs. A word's spellings share one weight."""
    weights: dict[str, float] = {}
    for word in words:
        found = [term for term in word if frequency[term]]
        # A word is as common as its commonest spelling.
        most = max((frequency[term] for term in found), default=0)
        rarity = math.log1p((known - most + 0.5) / (most + 0.5))
        for term in found:
            weights[term] = max(weights.get(term, 0.0), rarity / len(found))
    return weights


def _gather(
    index: Index, words: dict[str, Any] | None, vector: Vector | None, size: int, mode: Mode
) -> list[Candidate]:
    """Fetch an index's best candidates by keyword and by vector, and give each both scores.

    A hybrid search adds the messages next to those that it found.
    """
    # A vector search still finds by keyword what it could not find otherwise.
    after = index.embedded if mode == "vector" and vector else 0
    words = words if after < index.known or index.refused else None
    by_words = index.best_by_keyword(size, after, **words) if words else {}
    by_vector = index.best_by_vector(size, vector) if vector else {}
    bm25 = {doc: c.bm25 for doc, c in by_words.items()}
    cosine = {doc: c.cosine for doc, c in by_vector.items()}
    pool = by_words | by_vector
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


def _hits(
    indexes: list[Index], ranked: Sequence[tuple[Candidate, Explanation]], wanted: int
) -> list[Hit]:
    """Read the facts of the first `wanted` candidates, skipping any that were just erased."""
    hits: list[Hit] = []
    any_layer = {index.scope: index for index in indexes}
    while ranked and (missing := wanted - len(hits)):
        best, ranked = ranked[:missing], ranked[missing:]
        facts = {
            (scope, fact.id): fact
            for scope, index in any_layer.items()
            for fact in index.facts(c.fact for c, _ in best if c.index.scope == scope)
        }
        hits += (
            Hit(fact, why.score, c.index.scope, why)
            for c, why in best
            if (fact := facts.get((c.index.scope, c.fact)))
        )
    return hits


def _rerank(reranker: Reranker, query: str, hits: list[Hit], notes: list[str]) -> list[Hit]:
    try:
        given = reranker(query, [line_text(hit.fact) for hit in hits])
        scores = [None if score is None else float(score) for score in given]
        if len(scores) != len(hits) or not all(math.isfinite(score or 0) for score in scores):
            raise Unavailable(f"it did not give a number for each of {len(hits)} texts")
    except (EverwasError, TypeError, ValueError) as error:
        notes.append(f"the reranker failed, so this is the order before it: {error}")
        return hits
    rescored = (
        replace(hit, score=score, explanation=replace(hit.explanation, reranked=score))
        for hit, score in zip(hits, scores, strict=True)
        if score is not None
    )
    best = iter(sorted(rescored, key=lambda hit: -hit.score))
    if refused := scores.count(None):
        notes.append(f"the reranker refused {count(refused, 'text')}; each keeps its place")
    return [hit if score is None else next(best) for hit, score in zip(hits, scores, strict=True)]
