"""The part of `Ledger` that reads and declares in all the scopes that fit a pattern."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, Self

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import tell
from ...ledger.base.scope_patterns import is_pattern
from ...ledger.base.times import Time
from ...ledger.base.validation import check_name, check_words
from ...ledger.db.pool import Database
from ...ledger.db.session import Session
from ...ledger.errors import NotFound
from ...ledger.model.predicates import Vocabulary, check_aliases_size, check_predicate
from ...ledger.model.results import Fact
from ...ledger.queries.many_scopes import (
    await_first_writers,
    heads_matching,
    positions_matching,
)
from ...ledger.queries.points import Position
from ...ledger.store import standing_declarations as standing
from ...ledger.store.heads import MAIN
from ...ledger.store.standing_declarations import StandingDeclaration
from ...projections.search.embedding import Reranker
from ...projections.search.ranking import Mode
from ...projections.search.searcher import Hits
from ...projections.state.filters import Filter
from ...projections.state.many_scopes import read_facts_of_scopes
from .authority import Authority
from .ledger_base import LedgerBase
from .memory import Memory
from .search_request import Locator, SearchRequest
from .signatures import documents_arguments, given
from .vocabulary import Declared, declare_across


@documents_arguments
class AcrossScopes(LedgerBase):
    """The calls of `Ledger` that give one scope's memory, or take a pattern of scopes."""

    def scope(
        self, name: str, *, actor: str | None = None, branch: str = MAIN, run: str | None = None
    ) -> Memory:
        """Get a handle on one memory. The first write creates the scope.

        Args:
            name: The scope's name.
            branch: The branch to read and write.
            run: A name for this piece of the agent's work. The memory's reads are then recorded,
                and its writes carry the name, which cannot be erased.

        Returns:
            The memory. Making it does not touch the database.

        Raises:
            InvalidInput: A name is not allowed.
        """
        return self._memory(Memory, name, actor, branch, run)

    def facts(
        self,
        pattern: str,
        *,
        as_of: Time | None = None,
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
        limit: int | None = None,
        after: Fact | str | None = None,
        run: str | None = None,
        actor: str | None = None,
    ) -> list[Fact]:
        """List facts as `Memory.facts` does, on main in each scope that fits, as of one moment.

        Args:
            as_of: Read what was known at this time. Default: now.
            limit: The most facts to give. Default: all.
            after: To get the next page, the last fact of the page before, or its id.
            actor: Who reads, for the record of a `run`. Default: EVERWAS_ACTOR, or your login.

        Returns:
            The facts, each with its `scope`, in order of scope and then as in `Memory.facts`. If no
            scope fits, there is a warning.

        Raises:
            NotFound: `after` names no fact of these scopes.
        """
        arguments = given(locals())
        only, notes = Filter.of(**arguments), list[str]()
        moment = None if valid_at is None else self._runtime.calendar.read(valid_at, "valid_at")

        def read(database: Database) -> list[Fact]:
            notes.clear()
            with database.session(autocommit=True) as session:
                located = self._locator(pattern, as_of)(session, notes)
                positions = [at._replace(moment=moment) for at in located] if moment else located
                shown.read_at(*positions if run else ())
                return read_facts_of_scopes(session, positions, only, limit, after)

        with self._recorder(run, actor).reading("facts", pattern, arguments) as shown:
            shown.facts = found = self._runtime.read(read)
        if not found and after is None and (note := only.note_if_empty()):
            notes.append(note)
        for note in notes:
            tell(note)
        return found

    def search(
        self,
        pattern: str,
        query: str,
        *,
        limit: int = 10,
        mode: Mode = "hybrid",
        as_of: Time | None = None,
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
        reranker: Reranker | str | None = None,
        run: str | None = None,
        actor: str | None = None,
    ) -> Hits:
        """Search as `Memory.search` does, on main in each scope that fits, as of one moment.

        Each scope has its own indexes, so the time grows with the number of scopes.

        Args:
            query: Words, or a question.
            limit: The most hits to give.
            as_of: Read what was known at this time. Default: now.
            actor: Who reads, for the record of a `run`. Default: EVERWAS_ACTOR, or your login.

        Returns:
            The hits of all those scopes, ranked together. If no scope fits, a note says so.

        Raises:
            InvalidInput: The query is empty or too long, or `limit` is too high.
        """
        arguments = given(locals())
        with self._recorder(run, actor).reading("search", pattern, arguments) as shown:
            request = SearchRequest.of(self._runtime, **arguments)
            return request.run(self._locator(pattern, as_of), shown)

    def declare(
        self,
        pattern: str,
        predicate: str,
        *,
        exclusive: bool,
        aliases: Sequence[str] = (),
        description: str | None = None,
        actor: str | None = None,
        dry_run: bool = False,
        progress: Callable[[str], object] | None = None,
    ) -> Declared:
        """Declare a predicate as `Memory.declare` does, in each scope that fits, now or later.

        A scope that is created later gets the declaration as its first commit, or after the import
        that creates it. One that is cloned or loaded keeps its own history unchanged.

        Args:
            predicate: The predicate, as it is to be spelled.
            exclusive: Whether a subject has only one value of the predicate at a time.
            aliases: Other names that stand for the predicate.
            description: What the predicate means, for the chat model.
            progress: Called with each scope's name once that scope is done.

        Returns:
            The outcome in each scope that exists.

        Raises:
            Conflict: Another predicate of this pattern has one of these spellings.
            Unfinished: Some scopes failed. The others are done, and the error's `report` says
                which.
        """
        check_aliases_size(aliases)
        declared = check_predicate(predicate, exclusive, aliases, description)
        pattern, actor = check_name(pattern, "pattern"), self._actor(actor)
        with self._database.session() as session:
            names = [head.scope_name for head in heads_matching(session, pattern, self._visible)]
            done = Declared(bool(dry_run), standing=is_pattern(pattern) and pattern not in names)
            if done.standing:
                others = (
                    s.predicate for s in standing.list_standing(session) if s.scopes == pattern
                )
                Vocabulary([*others, declared]).refuse_shared_spellings()
            if done.standing and not dry_run:
                standing.save_standing(session, pattern, declared, actor)
                session.commit_so_far()
                # A scope that is being created may have looked before that was stored.
                await_first_writers(session, session.now())
                names = [h.scope_name for h in heads_matching(session, pattern, self._visible)]
        memories = [
            self.scope(name, actor=actor) for name in (names if done.standing else [pattern])
        ]
        return declare_across(memories, declared, done, progress)

    def declarations(self) -> list[StandingDeclaration]:
        """List the declarations that new scopes get.

        Returns:
            Each with its pattern, oldest first.
        """
        with self._database.session() as session:
            return standing.list_standing(session)

    def undeclare(self, pattern: str, predicate: str) -> StandingDeclaration:
        """Stop giving a declaration to new scopes. Those that have it keep it until it is reverted.

        Args:
            pattern: The pattern for which the predicate was declared.
            predicate: The declared predicate.

        Returns:
            The declaration that was removed.

        Raises:
            NotFound: There is no such declaration.
        """
        asked = check_name(pattern, "pattern"), check_words(predicate, "predicate")
        with self._database.session() as session:
            if removed := standing.remove_standing(session, *asked):
                return removed
        raise NotFound(f"{excerpt(predicate)} is not declared for {excerpt(pattern)}")

    def _seen_by(self, authority: Authority) -> Self:
        """A copy of this ledger in which a pattern covers only the scopes that are visible."""
        other = copy(self)
        other._authority, other._visible = authority, authority.visible
        return other

    def _showing(self, part: slice) -> Self:
        """A copy of this ledger whose reads record only this part of their results."""
        other = copy(self)
        other._part = part
        return other

    def _locator(self, pattern: str, as_of: Time | None) -> Locator:
        pattern = check_name(pattern, "pattern")
        then = None if as_of is None else self._runtime.calendar.read(as_of, "as_of")

        def locate(session: Session, notes: list[str]) -> list[Position]:
            found = positions_matching(self._database, session, pattern, self._visible, then)
            notes += [] if found else [f"no scope fits {excerpt(pattern)}"]
            return found

        return locate
