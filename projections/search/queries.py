"""The documents of one build at one point, behind one filter: the SQL of search.

Each statement orders documents by score and then walks down that order, checking the filter, until
it has enough. So a filter never shortens a result.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Any

from ...ledger.db.connection import Packed
from ...ledger.db.session import Session, array
from ...ledger.errors import Unavailable
from ...ledger.model.results import Fact
from ...ledger.queries.points import Position
from ...ledger.store.reverts import read_reverts, undone_by
from ..base import BUILT, Build, Layers, Listing, still_there
from ..state.filters import Filter
from ..state.queries import View
from .dates import SAID_AT, is_date, term_ranges, year_of
from .keywords import Keywords
from .vectors import EXACT_UP_TO, indexed_form

# BM25's usual constants for short passages.
_K1, _B = 0.9, 0.4
# A larger graph needs a wider search for the same recall. These are pgvector's `ef_search`.
_VECTORS_TO_A_CANDIDATE, _USUAL_WIDTH, _WIDEST = 250, 100, 1_000

_KNOWN = f"""
SELECT doc FROM everwas.documents
WHERE {BUILT} AND seq <= %(end)s ORDER BY seq DESC, doc DESC LIMIT 1
"""
_POSTINGS = f"FROM everwas.postings WHERE {BUILT} AND term = q.term AND doc <= %(known)s"
_FREQUENCIES = f"""
SELECT q.term, (SELECT count(*) {_POSTINGS}) FROM unnest(%(terms)s::text[]) q (term)
UNION ALL
SELECT NULL, total_length FROM everwas.documents WHERE {BUILT} AND doc = %(known)s
"""
_INSTANTS = f"""SELECT {{}}(term) FROM everwas.postings
    WHERE {BUILT} AND term > '{SAID_AT}' AND term < '{SAID_AT}~'"""
_FIRST_AND_LAST_SAID = f"SELECT ({_INSTANTS.format('min')}), ({_INSTANTS.format('max')})"
# Each range of instants stands for a date, which is one of the query's terms.
_SAID_ON = f"""
FROM unnest(%(dates)s::text[], %(starts)s::text[], %(stops)s::text[]) r (date, start, stop),
     LATERAL (
    SELECT doc FROM everwas.postings
    WHERE {BUILT} AND term >= r.start COLLATE "C" AND term < r.stop COLLATE "C"
      AND doc <= %(known)s {{0}} OFFSET 0) p
"""
_DATE_FREQUENCIES = f"SELECT date, count(*) {_SAID_ON.format('')} GROUP BY date"
# A date is not one of a document's words, so its length does not weigh on it. An outdated build
# holds its dates as terms.
_WORD_SCORES = f"""
SELECT doc, q.weight * CASE WHEN q.is_date THEN 1 ELSE
    count * {_K1 + 1}::float8 / (count + {_K1 * (1 - _B)}::float8 + length * q.per_length)
    END AS score
FROM (SELECT term COLLATE "C", weight, starts_with(term, '@') AS is_date,
             {_K1 * _B} / %(average)s::float8 AS per_length
      FROM unnest(%(terms)s::text[], %(weights)s::float8[]) given (term, weight) OFFSET 0) q,
     LATERAL (SELECT doc, count, length {_POSTINGS} {{0}} OFFSET 0) p
"""
_DATE_SCORES = f"""
SELECT doc, (%(weights)s::float8[])[array_position(%(terms)s::text[], date)] {_SAID_ON}
WHERE date = ANY (%(terms)s::text[])
"""
_SUM = "SELECT doc, sum(score) AS score FROM ({}) scores GROUP BY doc"
_BM25 = _SUM.format(_WORD_SCORES)
_BM25_WITH_DATES = _SUM.format(f"{_WORD_SCORES} UNION ALL {_DATE_SCORES}")
_COSINE = """
SELECT doc, -(embedding <#> %(vector)s::vector) AS score FROM {table}
WHERE scope = %(scope)s AND build = %(vectors)s AND doc <= %(known)s {narrow}
"""
_NEAR = """
SELECT doc, -(embedding <#> %(vector)s::vector) AS score FROM {table}
WHERE doc <= %(known)s ORDER BY {stored} <#> {query}
"""
_AMONG = "AND doc = ANY (%(docs)s::integer[])"
_BEST = " ORDER BY score DESC, doc DESC"
_AFTER = "AND doc > %(after)s"
_AFTER_OR_REFUSED = "AND (doc > %(after)s OR doc = ANY (%(refused)s::integer[]))"
_OF_SUBJECT = f"""AND doc = ANY (ARRAY (
    SELECT d.doc FROM (
        SELECT fact FROM everwas.claims
        WHERE scope = %(scope)s AND subject_key = %(subject_key)s::uuid
        ORDER BY predicate_key) claim,
    LATERAL (SELECT doc FROM everwas.documents WHERE {BUILT} AND fact = claim.fact ORDER BY seq) d))
"""
# The first `count` documents of a query that pass a filter, with what the ranking needs.
_DESCRIBE = f"""
SELECT c.doc, c.fact, c.length, c.subject, c.type, c.confidence, c.conversation, c.asks, said.*,
       s.score
FROM ({{documents}} OFFSET 0) s, LATERAL (
    SELECT * FROM everwas.documents c WHERE {BUILT} AND doc = s.doc AND {{passes}} LIMIT 1
) c, LATERAL (
    SELECT max(said_at), CASE WHEN count(*) < 2 THEN count(*) ELSE (
        SELECT count(DISTINCT source) FROM ({{confirmations}}) said) END
    FROM ({{confirmations}}) said) said
LIMIT %(count)s
"""
_GIVEN = """
SELECT doc, NULL AS score FROM unnest(%(docs)s::integer[]) given (doc) WHERE doc <= %(known)s
"""
_CONFIRMED = (
    f"SELECT * FROM everwas.confirmations WHERE {BUILT} AND fact = c.fact AND seq <= %(end)s"
)
_CONFIRMED_AND_LIVE = """
SELECT said.* FROM unnest(%(words)s::integer[], %(ends)s::bigint[]) layer (build, upto), LATERAL (
    SELECT * FROM everwas.confirmations
    WHERE scope = %(scope)s AND build = layer.build AND fact = c.fact AND seq <= layer.upto
    OFFSET 0) said
WHERE NOT seq <@ %(reverted)s::int8multirange AND seq || ' ' || write <> ALL (%(dropped)s::text[])
"""
_describing = lru_cache(maxsize=256)(_DESCRIBE.format)


@dataclass(eq=False, slots=True)
class Candidate:
    index: "Index"
    doc: int
    fact: str
    length: int
    subject: str | None
    type: str | None
    confidence: float | None
    conversation: str | None
    asks: bool
    confirmed_at: datetime | None
    sources: int
    bm25: float | None = None
    cosine: float | None = None


def open_indexes(
    session: Session, scope: str, at: Position, only: Filter, keywords: Keywords
) -> list["Index"]:
    """One for the branch and one for each ancestor, all filtered by the branch's state."""
    listed = Listing(session)
    view = View(session, at.head, at.seq, listed)
    words = keywords.layers(session, at.head, at.seq, listed)
    only = only.spelled(session, at.head, at.seq)
    undone = undone_by(read_reverts(session, at.head), at.seq)
    shared: dict[str, Any] = view.params | only.params | {"moment": at.moment, "words": words.ids}
    for name in ("states", "ends", "words"):  # Spelled once, for the statements of every layer.
        shared[name] = _numbers(shared[name])
    shared["reverted"] = undone.multirange()
    shared["dropped"] = [f"{seq} {n}" for seq, n in undone.writes]
    return [
        Index(session, scope, at, view, view.passes(only), shared, words, layer, listed)
        for layer in range(len(words.builds))
    ]


def were_whole(indexes: list["Index"]) -> bool:
    """Whether no replay took a build away while these indexes were being read."""
    by_scope: dict[str, list[Index]] = {}
    for index in indexes:
        by_scope.setdefault(index.scope, []).append(index)
    return all(first.was_whole(*rest) for first, *rest in by_scope.values())


class Index:
    def __init__(
        self,
        session: Session,
        scope: str,
        at: Position,
        view: View,
        passes: str,
        params: dict[str, Any],
        words: Layers,
        layer: int,
        listed: Listing,
    ) -> None:
        self.session = session
        self.scope = scope
        self.at = at
        self.head = words.heads[layer]
        self.moment = at.moment
        self._view = view
        self._passes = passes
        self._words = words.builds[layer]
        self._params = self._words.params(self.head, **params, end=words.ends[layer])
        plain = len(words.builds) == 1 and not at.head.has_reverts
        self._confirmations = _CONFIRMED if plain else _CONFIRMED_AND_LIVE
        whole = self._words.checkpoint == words.ends[layer]
        self.known: int = self._words.items if whole else session.value(_KNOWN, self._params) or 0
        self.vector_builds = [build for build in listed.of(self.head, "vectors") if build.serving]
        self._params["known"] = self.known
        self.vectors: Build | None = None
        self._bm25 = _BM25

    @property
    def embedded(self) -> int:
        """How many of the documents, from the first, have a vector."""
        return min(self.known, self.vectors.checkpoint) if self.vectors else 0

    @property
    def variant(self) -> str:
        """That of the keyword build."""
        return self._words.variant

    @property
    def refused(self) -> dict[int, str]:
        """The documents that the model would not embed, each with its fact."""
        refused = self.vectors.refused if self.vectors else {}
        return {int(doc): fact for doc, fact in refused.items() if int(doc) <= self.known}

    def frequencies(self, terms: list[str], zone: tzinfo) -> tuple[dict[str, int], int]:
        """How many documents have each term, and the length of them all.

        From here on, the dates among `terms` stand for those days in `zone`.
        """
        found = dict(self._rows(_FREQUENCIES, terms=terms))
        if (dates := list(filter(is_date, terms))) and self._resolve(dates, zone):
            for date, count in self._rows(_DATE_FREQUENCIES):
                found[date] += count
        return found, found.pop(None, 0)

    def best_by_keyword(self, count: int, after: int = 0, **query: Any) -> dict[int, Candidate]:
        """With `after`, only among the later documents and those that the model refused."""
        refused = self.refused if after else {}
        ordered = self._bm25.format(_AFTER_OR_REFUSED if refused else _AFTER) + _BEST
        query |= {"after": after, "refused": _numbers(refused)}
        return self._first(ordered, count, query, "bm25")

    def bm25(self, docs: list[int], **query: Any) -> dict[int, float]:
        if not docs:
            return {}
        return dict(self._rows(self._bm25.format(_AMONG), docs=_numbers(docs), **query))

    def best_by_vector(self, count: int, vector: Packed) -> dict[int, Candidate]:
        if (build := self.vectors) is None:
            return {}
        query, table = {"vector": vector, "vectors": build.id}, build.vector_table
        narrow = _OF_SUBJECT if "subject_key" in self._params else ""
        if build.has_graph and self.known > EXACT_UP_TO and not narrow:
            if (width := min(build.items // _VECTORS_TO_A_CANDIDATE, _WIDEST)) > _USUAL_WIDTH:
                self.session.begin()
                self.session.script(f"SET LOCAL hnsw.ef_search = {width:d}")
            stored, asked = (indexed_form(build, v) for v in ("embedding", "%(vector)s::vector"))
            near = _NEAR.format(table=table, stored=stored, query=asked)
            # A graph search gives up after a while. A short result proves nothing.
            if len(found := self._first(near, count, query, "cosine")) == count:
                return found
        exact = _COSINE.format(table=table, narrow=narrow) + _BEST
        return self._first(exact, count, query, "cosine")

    def cosine(self, docs: list[int], vector: Packed) -> dict[int, float]:
        if not docs or self.vectors is None:
            return {}
        query = {"docs": _numbers(docs), "vector": vector, "vectors": self.vectors.id}
        among = _COSINE.format(table=self.vectors.vector_table, narrow=_AMONG)
        return dict(self._rows(among, **query))

    def describe(self, docs: Collection[int]) -> dict[int, Candidate]:
        """Those of `docs` that pass the filter."""
        return self._first(_GIVEN, len(docs), {"docs": _numbers(docs)}, "bm25") if docs else {}

    def facts(self, ids: Iterable[str]) -> list[Fact]:
        return self._view.by_id(self.moment, wanted) if (wanted := list(ids)) else []

    def was_whole(self, *layers: "Index") -> bool:
        """Whether no replay took a build away from this index or from its other `layers`."""
        own = (build for index in (self, *layers) for build in (index._words, index.vectors))
        return still_there(self.session, self.head, *self._view.builds, *filter(None, own))

    def _resolve(self, dates: list[str], zone: tzinfo) -> bool:
        """Turn dates into ranges of instants, and return whether any message may be in them."""
        [(first, last)] = self._rows(_FIRST_AND_LAST_SAID)
        years = range(year_of(first) - 1, year_of(last) + 2) if first else range(0)
        ranges = [(date, *bounds) for date in dates for bounds in term_ranges(date, years, zone)]
        if not first or not ranges:
            return False
        columns = map(list, zip(*ranges, strict=True))
        self._params.update(zip(("dates", "starts", "stops"), columns, strict=True))
        self._bm25 = _BM25_WITH_DATES
        return True

    def _first(
        self, ordered: str, count: int, query: dict[str, Any], score: str
    ) -> dict[int, Candidate]:
        sql = _describing(documents=ordered, passes=self._passes, confirmations=self._confirmations)
        rows = self._rows(sql, count=count, **query)
        return {row[0]: Candidate(self, *row[:-1], **{score: row[-1]}) for row in rows}

    def _rows(self, sql: str, **more: Any) -> list[Any]:
        try:
            return self.session.rows(sql, self._params | more)
        except Unavailable:
            # A replay may have dropped the vectors' table, and then the search is run again.
            if "vectors" in more and self.vectors and self.vectors.own_table:
                self.session.rollback()
                if not self.was_whole():
                    return []
            raise


def _numbers(docs: Iterable[int]) -> str:
    return array(map(str, docs))
