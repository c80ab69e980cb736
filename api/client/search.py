"""The part of `Memory` that finds facts by what they are about."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from ...ledger.base.display import excerpt
from ...ledger.base.times import Time
from ...ledger.base.validation import check_count, check_name, check_words
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.limits import MAX_HITS, MAX_QUERY_CHARS
from ...ledger.model.results import Fact
from ...ledger.queries.blame import blame
from ...ledger.queries.points import Point, PointResolver, Position
from ...ledger.store.branches import has_history
from ...ledger.store.heads import BranchRef, no_such_scope
from ...projections.search.context import DEPTHS, Context, Depth, compose, estimate_tokens
from ...projections.search.queries import Index, open_indexes, were_whole
from ...projections.search.ranking import Mode
from ...projections.search.searcher import Hits, Reranker, basic_facts, erased_since
from ...projections.state.filters import Filter
from ...projections.state.queries import read_facts
from .base import MemoryBase
from .signatures import documents_arguments

T = TypeVar("T", Hits, Context)

_BASIC_FACTS = 1_000


@documents_arguments
class Searching(MemoryBase):
    """The calls of `Memory` that search."""

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        mode: Mode = "hybrid",
        as_of: Point | None = None,
        valid_at: Time | None = None,
        subject: str | None = None,
        predicate: str | None = None,
        object: Any = None,
        type: str | None = None,
        where: Mapping[str, Any] | None = None,
        status: str = "active",
        also: Sequence[str] = (),
        reranker: Reranker | str | None = None,
    ) -> Hits:
        """Find the facts that best match a query, among those that `facts` would give.

        If a model is out of reach, the search goes on without that model, and the result's `notes`
        say so.

        Args:
            query: Words, or a question.
            limit: The most hits to give.
            mode: Whether to match by keyword, by meaning (vector), or by both (hybrid).
            reranker: A reranker in place of the ledger's: local, cohere:MODEL, chat:MODEL or none.

        Returns:
            The hits, best first, each with its fact and an explanation of its score.

        Raises:
            InvalidInput: The query is empty or too long, or `limit` is too high.
            NotFound: A point names nothing in this history.
        """
        only = Filter.of(
            subject=subject,
            predicate=predicate,
            object=object,
            type=type,
            where=where,
            status=status,
        )
        if mode not in ("hybrid", "keyword", "vector"):
            raise InvalidInput(f"mode: {excerpt(mode)} is not hybrid, keyword or vector")
        if check_count(limit, "limit") > MAX_HITS:
            raise InvalidInput(f"limit: at most {MAX_HITS:,}; `facts` gives them all")
        text, models = _check_query(query), self._runtime.models
        rerank = models.default_reranker if reranker is None else models.reranker(reranker)
        search = self._runtime.searcher.search
        hits = self._over(
            also, as_of, valid_at, only, lambda ix: search(ix, text, mode, limit, rerank)
        )
        if not hits and (note := only.note_if_empty()):
            hits.notes.append(note)
        return hits

    def context(
        self,
        query: str | None = None,
        *,
        depth: Depth = "wide",
        max_tokens: int = 2_000,
        as_of: Point | None = None,
        valid_at: Time | None = None,
        also: Sequence[str] = (),
        count_tokens: Callable[[str], int] = estimate_tokens,
    ) -> Context:
        """Compose text for a prompt, with dates and fact ids, within a budget of tokens.

        Args:
            query: What the prompt is about. With no query, the depth is basic.
            depth: How much to look for. basic has the pinned and profile facts, wide adds search
                hits, deep adds all else about their subjects, and temporal adds what those facts
                replaced and what is planned.
            max_tokens: The most tokens that the text may take.
            count_tokens: Counts the tokens of a text. Default: an estimate.

        Returns:
            The text, with the facts that it cites.

        Raises:
            NotFound: A point names nothing in this history.
        """
        if depth not in DEPTHS:
            raise InvalidInput(f"depth: {excerpt(depth)} is not one of {', '.join(DEPTHS)}")
        check_count(max_tokens, "max_tokens")
        text = None if depth == "basic" or query is None else _check_query(query)
        runtime, limit = self._runtime, min(max(10, max_tokens // 100), 200)

        zone = runtime.calendar.zone

        def gather(indexes: list[Index]) -> Context:
            basic = [fact for index in indexes for fact in basic_facts(index, _BASIC_FACTS)]
            if text is None:
                return compose((basic, [], [], []), max_tokens, count_tokens, zone, [])
            reranker = runtime.models.default_reranker
            hits = runtime.searcher.search(indexes, text, "hybrid", limit, reranker)
            around = [
                fact
                for index in ({ix.scope: ix for ix in indexes}.values() if depth != "wide" else [])
                for fact in _around(index, [h.fact for h in hits if h.scope == index.scope], depth)
            ]
            found = [hit.fact for hit in hits]
            erased = {fact for _, fact in erased_since(indexes, basic + found + around)}
            basic, found, around = (
                [fact for fact in facts if fact.id not in erased]
                for facts in (basic, found, around)
            )
            related = [fact for fact in around if fact.status == "active"]
            past = [fact for fact in around if fact.status != "active"]
            sections = basic, found, related, past
            return compose(sections, max_tokens, count_tokens, zone, hits.notes)

        return self._over(also, as_of, valid_at, Filter.of(), gather)

    def _over(
        self,
        also: Sequence[str],
        as_of: Point | None,
        valid_at: Time | None,
        only: Filter,
        read: Callable[[list[Index]], T],
    ) -> T:
        """Run `read` on the search indexes of this scope and of `also`, all as of one moment.

        The read is repeated if an index was replaced while it ran.
        """
        if not isinstance(also, list | tuple):
            raise InvalidInput(f"also: expected a list of scope names, got {excerpt(also)}")
        others = dict.fromkeys(check_name(name, "also") for name in also)
        others.pop(self._address.scope, None)
        runtime = self._runtime
        moment = None if valid_at is None else runtime.calendar.read(valid_at, "valid_at")
        with runtime.database.session(autocommit=True, pool="models") as session:
            at = PointResolver(runtime.database, session, self._address, runtime.calendar)
            place = at.place(as_of, "as_of")
            points = [(self._address.scope, place)]
            for name in others:
                other = PointResolver(runtime.database, session, BranchRef(name), runtime.calendar)
                then = None if place.moment == place.head.now else place.moment
                points.append((name, other.place(then, "as_of")))
            while True:
                indexes = self._indexes(session, points, moment, only)
                result = read(indexes)
                if were_whole(indexes):
                    break
            result.notes += (
                no_such_scope(n) for n, at in points if not has_history(session, at.head)
            )
        for scope in {index.scope for index in indexes}:
            runtime.wake(scope, wrote=False)
        return result

    def _indexes(
        self,
        session: Session,
        points: list[tuple[str, Position]],
        moment: datetime | None,
        only: Filter,
    ) -> list[Index]:
        keywords = self._runtime.registry.keywords
        return [
            index
            for name, at in points
            if at.seq
            for index in open_indexes(
                session, name, at._replace(moment=moment or at.moment), only, keywords
            )
        ]


def _check_query(query: object) -> str:
    return check_words(query, "query", MAX_QUERY_CHARS)


def _around(index: Index, found: list[Fact], depth: Depth) -> list[Fact]:
    """What else there is on the subjects of `found`, and for `temporal`, what they replaced."""
    session, at = index.session, index.at
    around: list[Fact] = []
    if depth == "temporal":
        replaced: set[str] = set()
        for fact in found:
            with suppress(NotFound):  # It has just been erased.
                life = blame(session, at.head, fact.id, at.seq, at.moment)
                replaced.update(event.fact_id for event in life.replaced)
        around += index.facts(replaced)
    for subject in dict.fromkeys(fact.subject for fact in found if fact.subject):
        only = Filter.of(subject=subject, status="any" if depth == "temporal" else "active")
        around += reversed(read_facts(session, at, only))
    return around
