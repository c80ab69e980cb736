"""The part of `Memory` that finds facts by what they are about."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.scope_patterns import is_pattern
from ...ledger.base.times import Time
from ...ledger.base.validation import check_count, check_name
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.model.results import Fact
from ...ledger.queries.blame import blame
from ...ledger.queries.many_scopes import positions_matching
from ...ledger.queries.points import Point, PointResolver, Position
from ...ledger.store.branches import has_history
from ...ledger.store.heads import BranchRef, no_such_scope
from ...projections.search.context import (
    DEPTHS,
    Context,
    Depth,
    compose,
    context_line,
    estimate_tokens,
)
from ...projections.search.queries import Index
from ...projections.search.ranking import Mode
from ...projections.search.searcher import Hits, Reranker, basic_facts, erased_since
from ...projections.state.filters import Filter
from ...projections.state.queries import read_facts
from .base import MemoryBase
from .search_request import Locator, SearchRequest, check_query, on_indexes
from .signatures import documents_arguments, given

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
        filters: Mapping[str, Any] | None = None,
        by_actor: str | None = None,
        step: str | None = None,
        status: str = "active",
        min_similarity: float | None = None,
        also: Sequence[str] = (),
        reranker: Reranker | str | None = None,
    ) -> Hits:
        """Find the facts that best match a query, among those that `facts` would give.

        A few texts that the workers have not embedded yet are embedded first. If a model is out of
        reach, the search goes on without that model, and the result's `notes` say so.

        Args:
            query: Words, or a question.
            limit: The most hits to give.

        Returns:
            The hits, best first, each with its fact and an explanation of its score.

        Raises:
            InvalidInput: The query is empty or too long, or `limit` is too high.
            NotFound: A point names nothing in this history.
        """
        request = SearchRequest.of(self._runtime, **given(locals()))
        return request.run(self._locator(also, as_of))

    def context(
        self,
        query: str | None = None,
        *,
        depth: Depth = "wide",
        max_tokens: int = 2_000,
        as_of: Point | None = None,
        valid_at: Time | None = None,
        where: Mapping[str, Any] | None = None,
        filters: Mapping[str, Any] | None = None,
        by_actor: str | None = None,
        step: str | None = None,
        also: Sequence[str] = (),
        count_tokens: Callable[[str], int] = estimate_tokens,
    ) -> Context:
        """Compose text for a prompt, with dates and fact ids, within a budget of tokens.

        With `also`, each line names its scope.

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
        only = Filter.of(**given(locals()))
        if depth not in DEPTHS:
            raise InvalidInput(f"depth: {excerpt(depth)} is not one of {', '.join(DEPTHS)}")
        check_count(max_tokens, "max_tokens")
        text = None if depth == "basic" or query is None else check_query(query)
        runtime, limit = self._runtime, min(max(10, max_tokens // 100), 200)
        line = partial(context_line, zone=runtime.calendar.zone, with_scope=bool(also))

        def gather(indexes: list[Index]) -> Context:
            basic = [fact for index in indexes for fact in basic_facts(index, _BASIC_FACTS)]
            if text is None:
                return compose((basic, [], [], []), max_tokens, count_tokens, line, [])
            reranker = runtime.models.default_reranker
            hits = runtime.searcher.search(indexes, text, "hybrid", limit, reranker)
            around = [
                fact
                for index in ({ix.scope: ix for ix in indexes}.values() if depth != "wide" else [])
                for fact in _around(
                    index, only, [h.fact for h in hits if h.scope == index.scope], depth
                )
            ]
            found = [hit.fact for hit in hits]
            erased = erased_since(indexes, basic + found + around)
            basic, found, around = (
                [fact for fact in facts if (fact.scope, fact.id) not in erased]
                for facts in (basic, found, around)
            )
            related = [fact for fact in around if fact.status == "active"]
            past = [fact for fact in around if fact.status != "active"]
            sections = basic, found, related, past
            return compose(sections, max_tokens, count_tokens, line, hits.notes)

        return on_indexes(runtime, self._locator(also, as_of), valid_at, only, gather)

    def _locator(self, also: Sequence[str], as_of: Point | None) -> Locator:
        """Make the function that finds this branch and the scopes in `also`, as of one moment."""
        if not isinstance(also, list | tuple):
            raise InvalidInput(f"also: expected a list of scope names, got {excerpt(also)}")
        others = dict.fromkeys(check_name(name, "also") for name in also)

        def locate(session: Session, notes: list[str]) -> list[Position]:
            own = self._resolver(session).place(as_of, "as_of")
            then = None if own.moment == own.head.now else own.moment
            found = {self._address.scope: own}
            for name in (name for name in others if name not in found):
                if is_pattern(name):
                    fitting = positions_matching(self._database, session, name, self._visible, then)
                    notes += [] if fitting else [f"no scope fits {excerpt(name)}"]
                else:
                    other = PointResolver(self._database, session, BranchRef(name), self._calendar)
                    fitting = [other.place(then, "as_of")]
                for at in fitting:
                    found.setdefault(at.head.scope_name, at)
            notes += (
                no_such_scope(n) for n, at in found.items() if not has_history(session, at.head)
            )
            return list(found.values())

        return locate


def _around(index: Index, only: Filter, found: list[Fact], depth: Depth) -> list[Fact]:
    """What else there is on the subjects of `found`, and for `temporal`, what they replaced."""
    session, at = index.session, index.at
    around: list[Fact] = []
    if depth == "temporal":
        replaced: set[str] = set()
        for fact in found:
            with suppress(NotFound):  # It has just been erased.
                life = blame(session, at.head, fact.id, at.seq, at.moment)
                replaced.update(event.fact_id for event in life.replaced)
        around += read_facts(session, at, replace(only, status="any").among(replaced))
    for subject in dict.fromkeys(fact.subject for fact in found if fact.subject):
        about = only.about(subject, "any" if depth == "temporal" else "active")
        around += reversed(read_facts(session, at, about))
    return around
