"""Seeded sentences, their vectors, and histories of slots.

Words follow Zipf's law, with English function words at the top, and half of a sentence's other
words belong to its topic. Its vector is the weighted sum of its words', so it lies near those that
share its topic or its words. As with a real model, all vectors lean one way, and most of their
variance is in a few dozen directions.
"""

import random
import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any

import numpy as np

DIMENSIONS = 384
PREDICATE = "WORKS_ON"
START = datetime(2020, 1, 1, tzinfo=UTC)

_WORDS, _TOPICS = 10_000, 100
_COMMON = "the of and to a in is that for it with was on as at by from has but not they we will"
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def _zipf(count: int, offset: float) -> list[float]:
    return list(accumulate(1 / (rank + offset) for rank in range(count)))


class Corpus:
    def __init__(self, seed: int = 1) -> None:
        self._random = rng = random.Random(seed)
        made: dict[str, None] = {}
        while len(made) < _WORDS:
            made["".join(rng.choices(_SYLLABLES, k=rng.randint(2, 4)))] = None
        self._common, self._words = _COMMON.split(), sorted(made, key=len)
        self._numbers = {word: n for n, word in enumerate(self._words)}
        self._topics = [self._words[topic::_TOPICS] for topic in range(_TOPICS)]
        self._of_common, self._of_words = _zipf(len(self._common), 2), _zipf(_WORDS, 20)
        self._of_topics, self._in_topic = _zipf(_TOPICS, 10), _zipf(_WORDS // _TOPICS, 3)

        normal = np.random.default_rng(seed).standard_normal
        spread = np.arange(5, DIMENSIONS + 5, dtype="f") ** -0.5
        table = normal((_WORDS, DIMENSIONS), "f")
        table += 0.25 * normal(DIMENSIONS, "f")
        for topic in range(_TOPICS):
            table[topic::_TOPICS] += 0.6 * normal(DIMENSIONS, "f")
        table *= spread
        rotation = np.linalg.qr(normal((DIMENSIONS, DIMENSIONS), "f")).Q
        self._table = table @ rotation
        self._table *= np.log(np.arange(20, _WORDS + 20, dtype="f"))[:, None]
        self._vectors: dict[str, np.ndarray] = {}

    def sentence(self, shortest: int = 8, longest: int = 22) -> str:
        rng = self._random
        [topic] = rng.choices(self._topics, cum_weights=self._of_topics)
        kinds = (
            (self._common, self._of_common),
            (self._words, self._of_words),
            (topic, self._in_topic),
        )
        chosen = [kinds[2], *rng.choices(kinds, k=rng.randint(shortest, longest) - 1)]
        words = (rng.choices(words, cum_weights=weights)[0] for words, weights in chosen)
        return " ".join(words).capitalize() + "."

    def texts(self, count: int, shortest: int = 8, longest: int = 22) -> list[str]:
        """Sentences that have not been given before, with their vectors worked out."""
        made: list[str] = []
        while len(made) < count:
            if (text := self.sentence(shortest, longest)) not in self._vectors:
                self._vectors[text] = self.vector(text)
                made.append(text)
        return made

    def queries(self, count: int) -> list[str]:
        return self.texts(count, 5, 10)

    def vector(self, text: str) -> np.ndarray:
        if (known := self._vectors.get(text)) is not None:
            return known
        words = [word for word in text.lower().rstrip(".").split() if word not in self._common]
        rows = [self._numbers.get(word, zlib.crc32(word.encode()) % _WORDS) for word in words]
        total = self._table[rows or [0]].sum(axis=0)
        return total / np.linalg.norm(total)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return [self.vector(text).tolist() for text in texts]

    def nearest(self, texts: list[str], queries: list[str]) -> list[set[str]]:
        """The exact top 10 of each query."""
        matrix = np.array([self.vector(text) for text in texts])
        orders = (np.argsort(-(matrix @ self.vector(query)))[:10] for query in queries)
        return [{texts[at] for at in order} for order in orders]


def triple(slot: object, version: int = 0) -> dict[str, Any]:
    return {
        "subject": f"person {slot}",
        "predicate": PREDICATE,
        "object": f"project {slot}, phase {version}",
    }


def moment(commit: float) -> datetime:
    """When `history` records the commit with this `seq`."""
    return START + timedelta(minutes=commit)


def history(slots: int, versions: int, step: int) -> Iterator[dict[str, Any]]:
    """Rows that give every slot its first value, then its second, and so on, `step` to a commit."""
    for n in range(slots * versions):
        commit = n // step + 1
        when = {"step": f"step {commit}", "recorded_at": moment(commit).isoformat()}
        yield triple(n % slots, n // slots) | {"exclusive": True} | when
