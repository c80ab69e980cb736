"""Gathering a search's candidates from an index, each with its BM25 score and its cosine."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pgvector import Vector

from ...ledger.model.english.time_mentions import Range
from ...ledger.model.fact_types import Types
from .candidates import Candidate
from .queries import Index
from .question import Question
from .ranking import Mode, Ranker


@dataclass(frozen=True)
class Prepared:
    """A question, with the BM25 weight of each of its terms and its vector for each index."""

    question: Question
    weights: dict[str, float]
    average_length: float
    vectors: dict[Index, Vector]
    types: Types

    def words(self, among: Collection[str] | None = None) -> dict[str, Any]:
        """Make the arguments with which an index scores documents by the terms, or by some."""
        kept = {term: w for term, w in self.weights.items() if among is None or term in among}
        words = {"terms": list(kept), "weights": list(kept.values())}
        return words | {"average": self.average_length} if kept else {}

    def ranker(self, mode: Mode, background: float, time_factor: float = 1.0) -> Ranker:
        question = self.question
        if mode != "hybrid":
            return Ranker(mode, frozenset(), question.language, self.types, background, time_factor)
        asked = question.naming, question.language, self.types
        cues = question.about_the_assistant, question.wanted
        return Ranker(mode, *asked, background, time_factor, *cues)


def term_weights(
    words: Sequence[tuple[str, ...]], frequency: Counter[str], known: int
) -> dict[str, float]:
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


def gather(
    index: Index, asked: Prepared, size: int, mode: Mode, said: Sequence[Range]
) -> list[Candidate]:
    """Fetch an index's best candidates by keyword and by vector, and give each both scores.

    The best of those that were `said` in some ranges come besides. A hybrid search adds the
    messages next to those that it found.
    """
    words, vector = asked.words(), asked.vectors.get(index)
    # A vector search still finds by keyword what it could not find otherwise.
    after = index.embedded if mode == "vector" and vector else 0
    words = words if after < index.known or index.refused else {}
    pool: dict[int, Candidate] = {}

    def add_best(source: Index) -> set[int]:
        by_words = source.best_by_keyword(size, after, **words) if words else {}
        by_vector = source.best_by_vector(size, vector) if vector else {}
        for doc, c in by_words.items():
            pool.setdefault(doc, c).bm25 = c.bm25
        for doc, c in by_vector.items():
            pool.setdefault(doc, c).cosine = c.cosine
        return by_words.keys() | by_vector.keys()

    add_best(index)
    then = index.said_in(said) if said else None
    if then and len(add_best(then)) < size:
        pool = then.newest(size) | pool
    if mode == "hybrid":
        beside = {
            (d + n, c.conversation) for d, c in pool.items() if c.conversation for n in (-1, 1)
        }
        more = index.describe({doc for doc, _ in beside} - pool.keys())
        pool |= {doc: c for doc, c in more.items() if (doc, c.conversation) in beside}
    if then:
        in_time = then.describe(pool.keys())
        for doc, c in pool.items():
            c.index, c.in_time = index, doc in in_time
    score_candidates(index, pool, words, vector)
    return list(pool.values())


def score_candidates(
    index: Index, pool: dict[int, Candidate], words: dict[str, Any], vector: Vector | None
) -> None:
    """Give candidates the scores that they lack."""
    lacking = [doc for doc, c in pool.items() if c.bm25 is None] if words else []
    bm25 = index.bm25(lacking, **words)
    for doc in lacking:
        pool[doc].bm25 = bm25.get(doc, 0.0)
    if vector:
        lacking = [doc for doc, c in pool.items() if c.cosine is None]
        for doc, cosine in index.cosine(lacking, vector).items():
            pool[doc].cosine = cosine
