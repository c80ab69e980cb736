"""The reads that a search makes: statistics, candidates and scores from one layer of a branch."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from itertools import islice
from typing import TYPE_CHECKING, Any

from pgvector import Vector

from ...ledger.base.fork_safety import late_import
from ...ledger.db.composed import Composed
from ...ledger.db.session import Session, array
from ...ledger.errors import Unavailable
from ...ledger.model.english.time_mentions import Range
from ...ledger.model.results import Fact
from ...ledger.queries.points import Position
from ...ledger.store.log import IN_BRANCH
from ...ledger.store.reverts import read_reverts, undone_by
from ..base import BUILT, Build, Layers, Listing, still_there
from ..state.filters import Filter
from ..state.view import View
from . import postings
from .candidates import Candidate, CandidateShape
from .dates import instant_term
from .keywords import Keywords
from .links import End, link_prefix, link_term
from .metadata_index import documents_that_may_pass
from .said import documents_said_in, first_with_a_write, multirange, overlap
from .tokenizer import query_terms
from .vectors import EXACT_UP_TO, Vectors

if TYPE_CHECKING:
    from ..sql import Query
    from . import statements
    from .bm25 import Scores
else:
    statements = Composed(f"{__package__}.statements")

# A larger graph needs a wider search for the same recall. The width is pgvector's `ef_search`.
_VECTORS_PER_UNIT_OF_WIDTH, _USUAL_WIDTH, _WIDEST = 250, 100, 1_000

_PASSAGES_OF_A_HIT = 5
_TRIED_FOR_EACH = 3  # The documents that a first statement is given, for each that must pass.

_WORTH_NARROWING, _INDEXED_BY_A_READ = 200, 2_000

_COUNT_EVENTS = f"""
SELECT count(*) FROM (
    SELECT FROM everwas.events WHERE {IN_BRANCH} AND seq > %(after)s AND seq <= %(end)s
    ORDER BY seq, n LIMIT {_INDEXED_BY_A_READ + 1}) e
"""
_SELECT_FACTS_OF_DOCUMENTS = f"""
SELECT fact FROM everwas.documents WHERE {BUILT} AND doc = ANY (%(among)s::integer[])
"""
# Documents are in the order of their commits, so a binary search does the work of an index.
_SELECT_LAST_KNOWN_DOCUMENT = f"""
WITH RECURSIVE span (low, high) AS (
    SELECT 0, %(items)s::integer
    UNION ALL
    SELECT CASE WHEN known THEN doc ELSE low END, CASE WHEN known THEN high ELSE doc - 1 END
    FROM span, LATERAL (
        SELECT doc, seq <= %(end)s AS known FROM everwas.documents
        WHERE {BUILT} AND doc = high - (high - low) / 2 LIMIT 1) middle
    WHERE low < high)
SELECT max(low) FROM span
"""
_SUM_LENGTHS = f"""
SELECT coalesce(sum(length), 0) FROM everwas.documents
WHERE {BUILT} AND doc > %(after)s AND doc <= %(known)s
"""
# The distinct terms that start with each prefix, by one descent of the index for each.
_SELECT_TERMS_WITH_PREFIXES = f"""
WITH RECURSIVE found (term, stop, n) AS (
    SELECT prefix COLLATE "C", prefix || '~' COLLATE "C", 0 FROM unnest(%(prefixes)s::text[]) prefix
    UNION ALL
    SELECT next.term, stop, n + 1 FROM found, LATERAL (
        SELECT term FROM everwas.postings
        WHERE {BUILT} AND term > found.term AND term < stop AND doc <= %(known)s
        ORDER BY term LIMIT 1) next
    WHERE n < %(most)s)
SELECT term FROM found WHERE n > 0
"""
_ANY_NUMBER = 2**31 - 1


def open_indexes(
    session: Session, at: Position, only: Filter, keywords: Keywords, said: Range | None = None
) -> list["Index"]:
    """Open an index on the branch and one on each ancestor, all filtered by the branch's state.

    With `said`, they give only the facts that were said in that range.
    """
    listed = Listing(session)
    view = View(session, at.head, at.seq, listed)
    words = keywords.layers(session, at.head, at.seq, listed)
    only = only.resolved(session, at.head, at.seq)
    shared = view.params | only.params | {"moment": at.moment, "words": _numbers(words.ids)}
    shared |= undone_by(read_reverts(session, at.head), at.seq).params()
    indexes = [
        Index(session, at, view, only, shared, words, layer, listed, keywords)
        for layer in range(len(words.builds))
    ]
    for index in indexes:
        if not index.outdated:  # An outdated build has no index of the metadata.
            index.narrow()
    return [index.said_in([said]) for index in indexes] if said else indexes


def narrowed(
    session: Session, at: Position, only: Filter, keywords: Keywords, limit: int | None
) -> Filter:
    """Return `only` with the ids of the facts that may pass, if the index of metadata can tell.

    A small scope is quicker to read whole, and no read of facts waits for many keywords.
    """
    if not (only.where or only.test) or only.subject or not at.seq:
        return only
    listed, unindexed, items = Listing(session), 0, 0
    for part in at.head.segments(at.seq):
        builds = (b for b in listed.of(part, keywords.name) if b.variant == keywords.variant)
        build = next((build for build in builds if build.serving), None)
        window = {"after": build.checkpoint if build else 0, "end": min(part.upto, at.seq)}
        unindexed += session.value(_COUNT_EVENTS, part.params(**window))
        items += build.items if build else 0
    if unindexed > _INDEXED_BY_A_READ or items + unindexed < _WORTH_NARROWING:
        return only
    indexes = open_indexes(session, at, only, keywords)
    found = [index.facts_that_may_pass() for index in indexes]
    if None in found or not were_whole(indexes):
        return only
    ids = {fact for facts in found for fact in facts or ()}
    # A page walks past `items / len(ids)` facts for each that it takes, or else reads all the ids.
    walks_less = isinstance(limit, int) and limit * (items + unindexed) < len(ids) ** 2
    return only if walks_less else only.among(ids)


def were_whole(indexes: list["Index"]) -> bool:
    """Whether all the builds that these indexes read are still there. If not, search again."""
    by_scope: dict[str, list[Index]] = {}
    for index in indexes:
        by_scope.setdefault(index.scope, []).append(index)
    return all(first.was_whole(*rest) for first, *rest in by_scope.values())


class Index:
    """The documents of one keyword build and their vectors, at a position and behind a filter."""

    def __init__(
        self,
        session: Session,
        at: Position,
        view: View,
        only: Filter,
        params: dict[str, Any],
        words: Layers,
        layer: int,
        listed: Listing,
        keywords: Keywords,
    ) -> None:
        self.session = session
        self.scope = at.head.scope_name
        self.only = only
        self.at = at
        self.head = words.heads[layer]
        self.moment = at.moment
        self._view = view
        self._words = words.builds[layer]
        self._params = self._words.params(self.head, **params, end=words.ends[layer])
        sift = len(words.builds) > 1 or at.head.has_reverts
        self._shape = CandidateShape(view.source, only.shape, sift, narrowed=False)
        self._among: list[int] | None = None
        self.known: int = self._words.items  # How many documents were known at the position.
        if self._words.checkpoint != words.ends[layer]:
            self.known = session.value(
                _SELECT_LAST_KNOWN_DOCUMENT, self._params | {"items": self.known}
            )
        self.vector_builds = [b for b in listed.of(self.head, Vectors.name) if b.serving]
        self._params["known"] = self.known
        self.vectors: Build | None = None  # The searcher picks one of `vector_builds`.
        self.outdated = self._words.variant != keywords.variant
        self._language = keywords.language
        self._postings: dict[str, bytes] = {}  # Of each term that has been read.
        self._dates: Mapping[str, Sequence[Range]] = {}
        self.total_length = 0  # Of the known documents. It is read along with any postings.
        self._said: Sequence[Range] | None = None

    @property
    def embedded(self) -> int:
        """How many of the documents, from the first, have a vector."""
        return min(self.known, self.vectors.checkpoint) if self.vectors else 0

    @property
    def refused(self) -> dict[int, str]:
        """The documents that the model would not embed, each with its fact."""
        refused = self.vectors.refused if self.vectors else {}
        return {int(doc): fact for doc, fact in refused.items() if int(doc) <= self.known}

    def words_in_last(self, count: int) -> int:
        """Add up the lengths of the last `count` documents that are known."""
        return self.session.value(_SUM_LENGTHS, self._params | {"after": self.known - count})

    def narrow(self) -> None:
        """Look up which documents may pass the filter, so that no other has to be tested."""
        self._among = documents_that_may_pass(self.session, self._params, self.only)
        if self._among is not None:
            self._params["among"] = _numbers(self._among)
            self._shape = self._shape._replace(narrowed=True)

    def facts_that_may_pass(self) -> list[str] | None:
        """The facts of the documents that `narrow` found, or None if it ruled none out."""
        if self._among is None:
            return None
        return [fact for (fact,) in self.session.rows(_SELECT_FACTS_OF_DOCUMENTS, self._params)]

    def said_in(self, ranges: Sequence[Range]) -> "Index":
        """Return this index for only the facts that have a live write said in one of `ranges`."""
        timed = copy(self)
        timed._said = ranges = ranges if self._said is None else overlap(self._said, ranges)
        timed._params = self._params | {"said": multirange(ranges)}
        timed._shape = self._shape._replace(timed=True)
        if (docs := documents_said_in(self.session, self._params, ranges)) is not None:
            timed._among = sorted(docs if self._among is None else docs & set(self._among))
            timed._params["among"] = _numbers(timed._among)
            timed._shape = timed._shape._replace(narrowed=True)
        return timed

    def with_status(self, status: str) -> "Index":
        """Return this index for the facts of another status."""
        other = copy(self)
        other._shape = self._shape._replace(filter=self._shape.filter._replace(status=status))
        return other

    def first_with_a_write(self, ranges: Sequence[Range]) -> Range | None:
        """Pick the first of `ranges` in which anything was said."""
        return first_with_a_write(self.session, self._params, ranges)

    def frequencies(self, terms: list[str], dates: Mapping[str, Sequence[Range]]) -> dict[str, int]:
        """Count the documents that have each term or date.

        From here on, each of `dates` is a term of the messages that were said in its ranges.
        """
        self._dates = dates
        self._read_postings(terms := [*terms, *dates])
        return {term: len(self._postings[term]) // postings.POSTING.size for term in terms}

    def bm25(self, weights: Mapping[str, float], average_length: float = 1.0) -> "Scores":
        """Score the documents by the terms in `weights`."""
        with late_import():
            from .bm25 import Scores

        self._read_postings(weights)
        return Scores.of(self._postings, weights, average_length, self._dates)

    def best_by_keyword(
        self,
        count: int,
        scores: "Scores",
        vector: Vector | None = None,
        have: Mapping[int, Candidate] | None = None,
    ) -> dict[int, Candidate]:
        """Find the `count` candidates with the best `scores`, by their document's number.

        They get their cosines with `vector`. Those that the caller has need no second check.
        """
        found: dict[int, Candidate] = {}
        have = have or {}
        scores = scores if self._among is None else scores.among(self._among)
        for docs in scores.best_first(_TRIED_FOR_EACH * count):
            wanted = count - len(found)
            lacking = sum(doc not in have for doc in docs[:wanted])
            new = self.describe([doc for doc in docs if doc not in have], vector, lacking)
            passing = (c for doc in docs if (c := have.get(doc) or new.get(doc)))
            found.update((c.doc, c) for c in islice(passing, wanted))
            if len(found) == count:
                break
        return found

    def best_by_vector(self, count: int, vector: Vector) -> dict[int, Candidate]:
        """Find the `count` candidates that are nearest to `vector`, by their document's number."""
        if (build := self.vectors) is None:
            return {}
        query, table = {"vector": vector, "vectors": build.id}, build.vector_table
        # A few documents are quicker to compare exactly than to come upon in the graph.
        passages = max(build.items / max(build.checkpoint, 1), 1)  # Of an average document.
        many = (self.known if self._among is None else len(self._among)) * passages > EXACT_UP_TO
        if build.has_graph and many and "subject_key" not in self._params:
            if (width := min(build.items // _VECTORS_PER_UNIT_OF_WIDTH, _WIDEST)) > _USUAL_WIDTH:
                self.session.begin()
                self.session.script(f"SET LOCAL hnsw.ef_search = {width:d}")
            near = statements.best_in_graph(self._shape, table, build.dimensions)
            # A graph search gives up after a while, so a short result may have missed candidates.
            # It gives a document once for each near passage, the nearest first.
            for rows in (count, _PASSAGES_OF_A_HIT * count) if passages > 1 else (count,):
                if len(found := self._candidates(near, rows, query)) >= count:
                    return dict(islice(found.items(), count))
        exact = statements.best_by_cosine(self._shape, table)
        return self._candidates(exact, count, query)

    def cosine(self, docs: list[int], vector: Vector) -> dict[int, float]:
        """Compare `vector` with the nearest passage of those of `docs` that are embedded."""
        return dict(self._compare(statements.cosine_of_documents, docs, vector=vector))

    def cosine_of_passages(self, doc: int, vector: Vector) -> dict[int, float]:
        """Compare `vector` with each passage of a document, by the passage's number."""
        rows = self._compare(statements.cosine_of_passages, [doc], vector=vector)
        return {passage: cosine for _, passage, cosine in rows}

    def cosine_with(self, doc: int, others: list[int]) -> dict[int, float]:
        """Compare a document with those of `others` that are embedded."""
        rows = self._compare(statements.cosine_with_document, others, doc=doc)
        return {other: cosine for other, cosine in rows if cosine is not None}

    def linked(
        self, ends: list[End], each: int, count: int, kinds: int = _ANY_NUMBER
    ) -> dict[int, Candidate]:
        """Find `count` candidates with one of these ends: the `each` newest of each predicate.

        At most `kinds` predicates of each end are tried. An outdated build has no links, so it
        gives the best matches for the names' words, whose ends the caller must check.
        """
        if self.outdated:
            terms = query_terms(" ".join(name[:200] for _, name in ends), self._language)
            return self.best_by_keyword(count, self.bm25(dict.fromkeys(terms, 1.0), 9.0))
        if self.only.predicate is not None:
            terms = [link_term(end, self.only.predicate) for end in ends]
        else:
            wanted = {"prefixes": [link_prefix(end) for end in ends], "most": kinds}
            rows = self.session.rows(_SELECT_TERMS_WITH_PREFIXES, self._params | wanted)
            terms = [term for (term,) in rows]
        statement = statements.newest_of_terms(self._shape)
        return self._candidates(statement, count, {"terms": terms, "each": each}) if terms else {}

    def newest(self, count: int) -> dict[int, Candidate]:
        """Make candidates, with no score, of the last documents that may pass the filter."""
        return self.describe((self._among or [])[-count:])

    def describe(
        self, docs: Collection[int], vector: Vector | None = None, most: int | None = None
    ) -> dict[int, Candidate]:
        """Make candidates of the first of `docs` that pass the filter, with cosines if asked."""
        if not docs or most == 0:
            return {}
        query: dict[str, Any] = {"docs": _numbers(docs)}
        build = self.vectors if vector else None
        query |= {"vector": vector, "vectors": build.id} if build else {}
        statement = statements.given_documents(self._shape, build and build.vector_table)
        return self._candidates(statement, most or len(docs), query)

    def facts(self, ids: Iterable[str]) -> list[Fact]:
        """Read these facts as they are at the index's position."""
        return self._view.by_id(self.moment, wanted) if (wanted := list(ids)) else []

    def was_whole(self, *layers: "Index") -> bool:
        """Whether no replay has removed a build of this index or of the other `layers`."""
        own = (build for index in (self, *layers) for build in (index._words, index.vectors))
        return still_there(self.session, self.head, *self._view.builds, *filter(None, own))

    def _compare(
        self, statement: Callable[[str], "Query"], docs: list[int], **more: Any
    ) -> list[Any]:
        if not docs or (build := self.vectors) is None:
            return []
        return self._rows(
            statement(build.vector_table), docs=_numbers(docs), vectors=build.id, **more
        )

    def _read_postings(self, terms: Iterable[str]) -> None:
        ranges = {
            term: [(instant_term(a), instant_term(b)) for a, b in self._dates[term]]
            if term in self._dates
            else [postings.only(term)]
            for term in terms
            if term not in self._postings
        }
        if ranges:
            flat = [each for own in ranges.values() for each in own]
            found, self.total_length = postings.read(self.session, self._params, flat)
            packed = iter(found)
            for term, own in ranges.items():
                self._postings[term] = b"".join(islice(packed, len(own)))

    def _candidates(
        self, statement: "Query", count: int, query: dict[str, Any]
    ) -> dict[int, Candidate]:
        found: dict[int, Candidate] = {}
        for row in self._rows(statement, count=count, **query):
            if row[0] not in found:
                found[row[0]] = Candidate(self, *row)
        return found

    def _rows(self, statement: "Query", **more: Any) -> list[Any]:
        try:
            return self.session.execute(statement, self._params | more)
        except Unavailable:
            # A replay may have dropped the vectors' table, in which case the search runs again.
            if "vectors" in more and self.vectors and self.vectors.own_table:
                self.session.rollback()
                if not self.was_whole():
                    return []
            raise


def _numbers(docs: Iterable[int]) -> str:
    return array(map(str, docs))
