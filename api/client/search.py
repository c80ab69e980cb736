"""The part of `Memory` that finds facts by what they are about."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import tell
from ...ledger.base.scope_patterns import is_pattern
from ...ledger.base.times import Time
from ...ledger.base.validation import check_count, check_name, check_words
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.limits import MAX_HITS
from ...ledger.lineage.premises import stale_among
from ...ledger.model.results import Fact
from ...ledger.queries.blame import blame
from ...ledger.queries.many_scopes import Visible, positions_matching
from ...ledger.queries.points import Point, PointResolver, Position
from ...ledger.store.branches import has_history
from ...ledger.store.heads import BranchRef, no_such_scope
from ...projections.search.context import (
    DEPTHS,
    Context,
    Depth,
    Line,
    compose,
    context_line,
    distinct,
    estimate_tokens,
    quoting,
)
from ...projections.search.embedding import Reranker
from ...projections.search.paths import with_links
from ...projections.search.queries import Index
from ...projections.search.ranking import Mode
from ...projections.search.searcher import Hits, basic_facts, erased_since
from ...projections.search.walks import Neighbourhood, facts_at, related
from ...projections.state.filters import Filter
from ...projections.state.queries import read_facts
from .base import MemoryBase
from .search_request import Locator, SearchRequest, check_query, on_indexes, read_said
from .signatures import documents_arguments, given

_BASIC_FACTS, _ABOUT_A_SUBJECT = 1_000, 200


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
        said_since: Time | None = None,
        said_until: Time | None = None,
        min_similarity: float | None = None,
        also: Sequence[str] = (),
        reranker: Reranker | str | None = None,
    ) -> Hits:
        """Find the facts that best match a query, among those that `facts` would give.

        A few texts that the workers have not embedded yet are embedded first. If a model is out of
        reach, the search goes on without that model, and the result's `notes` say so.

        Args:
            query: Words, or a question. A time in it, such as "3 days ago", counts from `valid_at`.
            limit: The most hits to give.

        Returns:
            The hits, best first, each with its fact and an explanation of its score.

        Raises:
            InvalidInput: The query is empty or too long, or `limit` is too high.
            NotFound: A point names nothing in this history.
        """
        arguments = given(locals())
        with self._recorder.reading("search", self._address.scope, arguments) as shown:
            request = SearchRequest.of(self._runtime, **arguments)
            return request.run(self._locator(also, as_of), shown)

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
        said_since: Time | None = None,
        said_until: Time | None = None,
        also: Sequence[str] = (),
        count_tokens: Callable[[str], int] = estimate_tokens,
    ) -> Context:
        """Compose text for a prompt, with dates and fact ids, within a budget of tokens.

        With `also`, each line names its scope. A fact that `stale` would list is marked so.

        Args:
            query: What the prompt is about. With no query, the depth is basic.
            depth: How much to look for. basic has the pinned and profile facts, wide adds search
                hits and what they link to, deep adds all else about their subjects, and temporal
                adds what those facts replaced and what is planned.
            max_tokens: The most tokens that the text may take.
            count_tokens: Counts the tokens of a text. Default: an estimate.

        Returns:
            The text, with the facts that it cites.

        Raises:
            NotFound: A point names nothing in this history.
        """
        arguments = given(locals())
        only = Filter.of(**arguments)
        if depth not in DEPTHS:
            raise InvalidInput(f"depth: {excerpt(depth)} is not one of {', '.join(DEPTHS)}")
        check_count(max_tokens, "max_tokens")
        text = None if depth == "basic" or query is None else check_query(query)
        runtime, limit = self._runtime, min(max(10, max_tokens // 100), 200)

        def line_for(indexes: list[Index], facts: list[Fact]) -> Line:
            stale = _stale(indexes, facts, self._visible)
            zone = runtime.calendar.zone
            return partial(context_line, zone=zone, with_scope=bool(also), stale=stale)

        def gather(indexes: list[Index]) -> Context:
            basic = [fact for index in indexes for fact in basic_facts(index, _BASIC_FACTS)]
            if text is None:
                return compose(
                    (basic, [], [], []), max_tokens, count_tokens, line_for(indexes, basic), []
                )
            reranker = runtime.models.default_reranker
            # Twice as many are fetched, so that near-duplicates cannot take all the places.
            hits, asked = runtime.searcher.answer(indexes, text, "hybrid", 2 * limit, reranker)
            best = distinct(hit.fact for hit in hits)[:limit]
            kept = [hit for hit in hits if any(hit.fact is fact for fact in best)]
            found = with_links(indexes, kept, asked, partial(runtime.searcher.reword, asked))
            most = max(_ABOUT_A_SUBJECT, max_tokens // 4)
            around = [] if depth == "wide" else _around(indexes, best, depth, most, hits.notes)
            erased = erased_since(indexes, basic + found + around)
            basic, found, around = (
                [fact for fact in facts if (fact.scope, fact.id) not in erased]
                for facts in (basic, found, around)
            )
            related = [fact for fact in around if fact.status == "active"]
            past = [fact for fact in around if fact.status != "active"]
            sections, line = (
                (basic, found, related, past),
                line_for(indexes, basic + found + related),
            )
            return compose(
                sections, max_tokens, count_tokens, line, hits.notes, quoting(hits, asked)
            )

        said = read_said(runtime, said_since, said_until)
        with self._recorder.reading("context", self._address.scope, arguments) as shown:
            locate = self._locator(also, as_of)
            context = on_indexes(runtime, locate, shown, valid_at, only, gather, said)
            shown.facts = context.facts
        return context

    def related(
        self,
        name: str,
        *,
        hops: int = 2,
        predicate: str | None = None,
        as_of: Point | None = None,
        valid_at: Time | None = None,
        limit: int = 500,
    ) -> list[Fact]:
        """List the facts within some links of a name, nearest first.

        A fact that holds links its subject and its object, in both directions. Past the limit, each
        predicate keeps its newest facts, and a note says that there are more.

        Args:
            name: The subject or object from which to start.
            hops: The most links between the name and a fact, counting that fact.
            predicate: Follow only the links of this predicate.
            limit: The most facts to give.

        Returns:
            The facts that have the name, then those that share a name with them, and so on.

        Raises:
            NotFound: `as_of` names nothing in this history.
        """
        name, only = check_words(name, "name"), Filter.of(predicate=predicate)
        check_count(hops, "hops")
        if check_count(limit, "limit") > MAX_HITS:
            raise InvalidInput(f"limit: at most {MAX_HITS:,}")

        def walk(layers: list[Index]) -> Neighbourhood:
            if not layers:
                return Neighbourhood([], [])
            session, at = layers[0].session, layers[0].at
            start = Filter.of(subject=name).resolved(session, at.head, at.seq).subject
            return related(layers, start or name, hops, limit)

        asked = given({"query": name, "hops": hops, "predicate": predicate, "limit": limit})
        with self._recorder.reading("related", self._address.scope, asked) as shown:
            locate = self._locator((), as_of)
            facts, notes = on_indexes(self._runtime, locate, shown, valid_at, only, walk)
            shown.facts = facts
        for note in notes:
            tell(note)
        return facts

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


def _stale(indexes: list[Index], facts: list[Fact], visible: Visible) -> set[tuple[str, str]]:
    """Those of the active `facts` that have gone stale, each as its scope and its id."""
    found = set[tuple[str, str]]()
    for scope, index in {index.scope: index for index in indexes}.items():
        own = (fact.id for fact in facts if fact.scope == scope and fact.status == "active")
        found.update((scope, fact) for fact in stale_among(index.session, index.at, own, visible))
    return found


def _around(
    indexes: list[Index], found: list[Fact], depth: Depth, most: int, notes: list[str]
) -> list[Fact]:
    """What else there is on the subjects of `found`, and for `temporal`, what they replaced."""
    around: list[Fact] = []
    for scope in dict.fromkeys(fact.scope for fact in found):
        layers = [index for index in indexes if index.scope == scope]
        own = [fact for fact in found if fact.scope == scope]
        if depth == "temporal":
            around += _replaced_by(layers[0], own)
            layers = [index.with_status("any") for index in layers]
        for subject in dict.fromkeys(fact.subject for fact in own if fact.subject):
            about = facts_at(layers, [("subject", subject)], most + 1)
            around += about[:most]
            if len(about) > most:
                notes.append(f"only {most:,} of the facts about {excerpt(subject)} were looked at")
    return around


def _replaced_by(index: Index, found: list[Fact]) -> list[Fact]:
    session, at = index.session, index.at
    replaced: set[str] = set()
    for fact in found:
        with suppress(NotFound):  # It has just been erased.
            life = blame(session, at.head, fact.id, at.seq, at.moment)
            replaced.update(event.fact_id for event in life.replaced)
    return read_facts(session, at, replace(index.only, status="any").among(replaced))
