"""Gathering a search's candidates from an index, each with its BM25 score and its cosine."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pgvector import Vector

from ...ledger.model.english.time_mentions import Range
from ...ledger.model.fact_types import Types
from .candidates import Candidate
from .queries import Index
from .question import Question
from .ranking import Mode, Ranker

if TYPE_CHECKING:
    from .bm25 import Scores


@dataclass(frozen=True)
class Prepared:
    """A question, with the BM25 weight of each of its terms and its vector for each index."""

    question: Question
    weights: dict[str, float]
    average_length: float
    vectors: dict[Index, Vector]
    types: Types

    def bm25(self, index: Index, among: Collection[str] | None = None) -> "Scores | None":
        """Score an index's documents by the terms, or by some. None means that there are none."""
        kept = {term: w for term, w in self.weights.items() if among is None or term in among}
        return index.bm25(kept, self.average_length) if kept else None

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
    vector = asked.vectors.get(index)
    # A vector search still finds by keyword what it could not find otherwise.
    after = index.embedded if mode == "vector" and vector else 0
    scores = asked.bm25(index) if after < index.known or index.refused else None
    findable = scores.among(index.refused, after) if scores and after else scores
    pool: dict[int, Candidate] = {}

    def add_best(source: Index) -> set[int]:
        by_vector = source.best_by_vector(size, vector) if vector else {}
        by_words = source.best_by_keyword(size, findable, vector, by_vector) if findable else {}
        for doc, c in (by_words | by_vector).items():
            pool.setdefault(doc, c)
        return by_words.keys() | by_vector.keys()

    add_best(index)
    then = index.said_in(said) if said else None
    if then and len(add_best(then)) < size:
        pool = then.newest(size) | pool
    if mode == "hybrid":
        beside = {
            (d + n, c.conversation) for d, c in pool.items() if c.conversation for n in (-1, 1)
        }
        more = index.describe({doc for doc, _ in beside} - pool.keys(), vector)
        pool |= {doc: c for doc, c in more.items() if (doc, c.conversation) in beside}
    if then:
        in_time = then.describe(pool.keys())
        for doc, c in pool.items():
            c.index, c.in_time = index, doc in in_time
    score_candidates(index, pool, scores, vector)
    return list(pool.values())


def score_candidates(
    index: Index, pool: dict[int, Candidate], scores: "Scores | None", vector: Vector | None
) -> None:
    """Give candidates their BM25 scores, and the cosines that they lack."""
    if scores:
        for c, bm25 in zip(pool.values(), scores.look_up(list(pool)), strict=True):
            c.bm25 = bm25
    if vector:
        lacking = [doc for doc, c in pool.items() if c.cosine is None and doc <= index.embedded]
        for doc, cosine in index.cosine(lacking, vector).items():
            pool[doc].cosine = cosine
