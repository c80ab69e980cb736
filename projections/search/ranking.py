"""Ranking a search's candidates, with an explanation of each score."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from ...ledger.model.conversations import ASSISTANTS
from ...ledger.model.fact_types import Types
from ...ledger.model.results import construct_unchecked
from .candidates import Candidate
from .cues import Cue
from .tokenizer import spellings

Mode = Literal["hybrid", "keyword", "vector"]

_VECTOR_SHARE = 0.43  # Of a hybrid match. The rest is BM25's.
# The share of their matches that a message gets from the messages around it, by distance. An answer
# seldom repeats the words of its question, so the message before counts double if it is a question.
_NEIGHBOURS = {-2: 0.1, -1: 0.3, 1: 0.3, 2: 0.1}
_CONVERSATION = 0.4  # The share that a message gets from the best match in its conversation.
# A fact that stands alone gets what a message would whose neighbours matched half as well.
_ALONE = _CONVERSATION + sum(_NEIGHBOURS.values()) / 2
_NAMED = 1.6  # The factor for a fact whose subject the query names.
# A message with fewer words than this loses score, by this power of the share that it has.
_SUBSTANCE, _SUBSTANTIAL_TERMS = 0.2, 30
# The factor for an assistant's message. It repeats what it was asked, at length, and so matches as
# well as the user's own words.
_ASSISTANT = 0.7
# The factor for a kind of statement that the query wants. "When?" wants one that names a time. A
# request for help wants what the user has laid down about such help, in whatever words.
_KINDS = {Cue.TIME: 1.4, Cue.INSTRUCTION: 2.0, Cue.PREFERENCE: 1.4}
_SAID_THEN = 0.25  # What being said at the query's time adds to a match, as a share of the best.
# The furthest from 1 that the factors for freshness, confidence and sources can be.
_STALEST, _LEAST_CONFIDENT, _BEST_SUPPORTED = 0.8, 0.5, 1.2


@dataclass(frozen=True)
class Explanation:
    """A hit's score is `(match + context)` times each of `factors`, unless it was `reranked`.

    `bm25` and `cosine` are the raw measures behind `match`. `freshness` and `sources` are behind
    the factors of those names.
    """

    bm25: float | None
    cosine: float | None
    match: float
    context: float
    factors: dict[str, float]
    freshness: float
    sources: int
    reranked: float | None = None

    @property
    def score(self) -> float:
        if self.reranked is not None:
            return self.reranked
        return (self.match + self.context) * math.prod(self.factors.values())


Ranked = list[tuple[Candidate, Explanation]]


@dataclass(frozen=True)
class Ranker:
    """Scores the candidates of one search."""

    mode: Mode
    asked: frozenset[str]  # The terms by which the query may name a subject.
    language: str
    types: Types
    # The cosine of the last candidate fetched. Models differ in what they give unrelated texts.
    background: float
    time_factor: float = 1.0  # For a fact that was said at a time that the query names.
    about_the_assistant: bool = False
    wanted: int = 0  # The `Cue`s of the statements that would help with this query.

    def rank(self, pool: list[Candidate]) -> Ranked:
        """Score the candidates, and return them best first, each with its explanation."""
        matches = self.matches(pool)
        if self.time_factor > 1:  # "What did we discuss yesterday?" has no word of its answers.
            least = _SAID_THEN * (max(matches.values(), default=0.0) or 1.0)
            matches = {c: m + least if c.in_time else m for c, m in matches.items()}
        contexts = _contexts(matches) if self.mode == "hybrid" else {}
        ranked = [(c, self._explain(c, matches[c], contexts.get(c, 0.0))) for c in pool]
        return sorted(ranked, key=lambda r: (-r[1].score, -(r[0].cosine or 0), -r[0].doc))

    def matches(self, pool: list[Candidate]) -> dict[Candidate, float]:
        """Work out how well each candidate's own text matches the query."""
        if self.mode == "keyword":
            return {c: c.bm25 or 0.0 for c in pool}
        best_bm25 = max((c.bm25 or 0.0 for c in pool), default=0.0) or 1.0
        best_cosine = max((c.cosine or 0.0 for c in pool), default=0.0)
        reach = best_cosine - self.background

        def match(c: Candidate) -> float:
            by_words = (c.bm25 or 0.0) / best_bm25
            if c.cosine is None:  # A text that is not embedded yet must not lose by that.
                return by_words
            if self.mode == "vector":
                return max(c.cosine, 0.0)
            by_meaning = max(c.cosine - self.background, 0.0) / reach if reach > 1e-6 else 0.0
            return (1 - _VECTOR_SHARE) * by_words + _VECTOR_SHARE * by_meaning

        return {c: match(c) for c in pool}

    def _explain(self, c: Candidate, match: float, context: float) -> Explanation:
        freshness, factors = 1.0, {"freshness": 1.0, "confidence": 1.0, "sources": 1.0}
        if c.type and c.confirmed_at and (aging := self.types.get(c.type)):
            freshness = aging.freshness(c.index.moment - c.confirmed_at)
            factors["freshness"] = _between(_STALEST, 1, freshness)
        if c.confidence is not None:
            factors["confidence"] = _between(_LEAST_CONFIDENT, 1, c.confidence)
        if c.sources > 1:
            factors["sources"] = _between(_BEST_SUPPORTED, 1, 1 / c.sources)
        if self.time_factor > 1:
            factors["time"] = self.time_factor if c.in_time else 1.0
        if self.mode == "hybrid":
            factors["named"] = _NAMED if c.subject and self._names(c.subject) else 1.0
            # "Wow, thanks!" is close to everything and answers nothing.
            share = min(max(c.length, 1) / _SUBSTANTIAL_TERMS, 1.0) if c.conversation else 1.0
            factors["substance"] = share**_SUBSTANCE
            if cues := c.cues & self.wanted:
                factors["kind"] = max(factor for cue, factor in _KINDS.items() if cue & cues)
            if c.conversation and str(c.subject).lower() in ASSISTANTS:
                factors["assistant"] = 1.0 if self.about_the_assistant else _ASSISTANT
        fields = {
            "bm25": c.bm25,
            "cosine": c.cosine,
            "match": match,
            "context": context,
            "factors": factors,
            "freshness": freshness,
            "sources": c.sources,
            "reranked": None,
        }
        return construct_unchecked(Explanation, fields)

    def _names(self, subject: str) -> bool:
        """Whether the query has at least half the words of `subject`."""
        words = spellings(subject, self.language)
        return sum(not self.asked.isdisjoint(word) for word in words) * 2 >= len(words) > 0


def _between(at_zero: float, at_one: float, share: float) -> float:
    return at_zero + (at_one - at_zero) * share


def _contexts(matches: dict[Candidate, float]) -> dict[Candidate, float]:
    """Work out what each candidate gains from the matches of the messages around it."""
    conversations: dict[object, dict[int, Candidate]] = defaultdict(dict)
    for c in matches:
        if c.conversation:
            conversations[c.index, c.conversation][c.doc] = c
    contexts = {c: _ALONE * match for c, match in matches.items()}
    for messages in conversations.values():
        best = max(matches[c] for c in messages.values())
        for doc, c in messages.items():
            contexts[c] = _CONVERSATION * best
            for distance, share in _NEIGHBOURS.items():
                if near := messages.get(doc + distance):
                    contexts[c] += (
                        matches[near] * share * (2 if distance == -1 and near.asks else 1)
                    )
    return contexts
