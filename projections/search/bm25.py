"""Scoring documents by BM25, from the postings of a query's terms.

NumPy is slow to import, so this module is imported only when a search runs.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

# BM25's usual constants for short passages.
_K1, _B = 0.9, 0.4
_POSTING = np.dtype([("doc", ">u4"), ("count", ">u2"), ("length", ">u2")])  # See `postings`.
_GROWTH = 16  # From one batch of the best documents to the next.


class Scores:
    """The score of each document that has any term of a query."""

    def __init__(self, docs: NDArray[np.int64], scores: NDArray[np.float64]) -> None:
        self._docs, self._scores = docs, scores  # In the order of the documents.

    @classmethod
    def of(
        cls,
        postings: Mapping[str, bytes],
        weights: Mapping[str, float],
        average_length: float,
        dates: Collection[str],
    ) -> "Scores":
        """Score by the terms in `weights`. Those in `dates` count the same in any text."""
        lists = [postings[term] for term in weights]
        sizes = np.array([len(each) // _POSTING.itemsize for each in lists], np.intp)
        found = np.frombuffer(b"".join(lists), _POSTING)
        count, length = found["count"].astype(float), found["length"].astype(float)
        parts = count * (_K1 + 1) / (count + _K1 * (1 - _B) + length * (_K1 * _B / average_length))
        if dates:
            parts[np.array([term in dates for term in weights]).repeat(sizes)] = 1.0
        parts *= np.array(list(weights.values())).repeat(sizes)
        docs = found["doc"].astype(np.int64)
        order = docs.argsort(kind="stable")  # This merges the lists, which are sorted already.
        docs = docs[order]
        is_first = np.ones(len(docs), bool)
        is_first[1:] = docs[1:] != docs[:-1]
        return cls(docs[is_first], np.add.reduceat(parts[order], is_first.nonzero()[0]))

    def among(self, docs: Collection[int], or_after: int | None = None) -> "Scores":
        """Keep only the scores of `docs`, and of the documents after a number."""
        kept = np.isin(self._docs, np.fromiter(docs, np.int64))
        if or_after is not None:
            kept |= self._docs > or_after
        return Scores(self._docs[kept], self._scores[kept])

    def look_up(self, docs: list[int]) -> list[float]:
        """Give the score of each of `docs`, which is 0 if it has none of the terms."""
        if not len(self._docs):
            return [0.0] * len(docs)
        wanted = np.array(docs, np.int64)
        places = self._docs[:-1].searchsorted(wanted)
        return (self._scores[places] * (self._docs[places] == wanted)).tolist()

    def best_first(self, count: int) -> Iterator[list[int]]:
        """Yield the `count` best documents, then ever more. Of equals, the newer comes first."""
        given, scores = 0, self._scores
        while given < len(scores):
            stop = min(given + count, len(scores))
            least = np.partition(scores, -stop)[-stop]
            good = (scores >= least).nonzero()[0]
            order = good[scores[good].argsort(kind="stable")][::-1]
            yield self._docs[order[given:stop]].tolist()
            given, count = stop, count * _GROWTH
