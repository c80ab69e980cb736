"""The part of `Memory` that lists facts, and finds one by its id or its words."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import tell
from ...ledger.base.times import Time
from ...ledger.base.validation import check_words
from ...ledger.db.session import Session
from ...ledger.errors import Ambiguous, NotFound
from ...ledger.lineage.reads import ReadPoint
from ...ledger.model.commands import fact_reference
from ...ledger.model.ids import is_id
from ...ledger.model.results import Claim, Fact, has_words
from ...ledger.queries.blame import blame
from ...ledger.queries.points import Point
from ...ledger.queries.succession import history
from ...ledger.store.aliases import current_claim
from ...ledger.store.contents import Contents
from ...projections.state.filters import Filter
from ...projections.state.queries import read_at_once, read_facts
from .base import MemoryBase
from .recording import Shown
from .routing import on_replica
from .signatures import documents_arguments, given


@documents_arguments
class Reading(MemoryBase):
    """The calls of `Memory` that read facts without ranking them."""

    def facts(
        self,
        *,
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
        limit: int | None = None,
        after: Fact | str | None = None,
    ) -> list[Fact]:
        """List the facts that match, as known at `as_of`, with their status at `valid_at`.

        To page through one state while others write, give every page the same `as_of` and
        `valid_at`. A `Fact` that is given as `after` keeps its place even if it has changed or been
        erased since, while an id is looked up at `as_of`.

        Args:
            limit: The most facts to give. Default: all.
            after: To get the next page, the last fact of the page before, or its id.

        Returns:
            The matching facts, in order of subject, predicate, start of the first period, text and
            id.

        Raises:
            NotFound: `as_of` names nothing in this history, or `after` names no fact.
        """
        arguments = given(locals())
        only = Filter.of(**arguments)
        with self._recorder.reading("facts", self._address.scope, arguments) as shown:
            shown.facts = found = self._facts(shown, only, as_of, valid_at, limit, after)
        if not found and after is None and (note := only.note_if_empty()):
            tell(note)
        return found

    def get(self, fact: Claim | str, *, as_of: Point | None = None) -> Fact:
        """Read one fact, whatever its status.

        Returns:
            The fact, as it was known at `as_of`.

        Raises:
            NotFound: No fact had that id at `as_of`, or the fact has been erased.
            Ambiguous: Several ids start that way.
        """
        prefix = fact_reference(fact)
        with self._recorder.reading("get", self._address.scope, {}) as shown:
            shown.facts = [found := self._get(shown, prefix, as_of)]
        return found

    @on_replica
    def history(self, fact: Claim | str, *, as_of: Point | None = None) -> list[Fact]:
        """List the facts that replaced one another, given any one of them.

        A replacement that has been reverted does not count. `blame` shows a fact's rewordings.

        Returns:
            Those facts, oldest first. One that came back stands where it last took over.

        Raises:
            NotFound: No fact had that id at `as_of`.
            Ambiguous: Several ids start that way.
        """
        prefix = fact_reference(fact)
        with self._reading() as at:
            place = at.place(as_of, "as_of")
            return history(at.session, place.head, prefix, place.seq, place.moment)

    def find(self, words: str, *, as_of: Point | None = None) -> Fact:
        """Find the one fact, holding or not, that contains all of `words`.

        Args:
            words: The words to look for, in any letter case.

        Returns:
            That fact.

        Raises:
            NotFound: No fact has those words.
            Ambiguous: Several facts have them. The error lists the `candidates`.
        """
        wanted = check_words(words, "words")
        asked = {"query": wanted, "status": "any", "limit": 1}
        with self._recorder.reading("facts", self._address.scope, asked) as shown:
            every = self._facts(shown, Filter.of(status="any"), as_of)
            shown.facts = found = [fact for fact in every if has_words(fact, wanted)]
            if not found:
                raise NotFound(f"no fact mentions {excerpt(wanted)}")
            if len(found) > 1:
                raise Ambiguous(
                    f"{len(found)} facts mention {excerpt(wanted)}; "
                    "add words, or name one by its id",
                    found,
                )
        return found[0]

    @on_replica
    def _get(self, shown: Shown, prefix: str, as_of: Point | None) -> Fact:
        with self._database.session(autocommit=True) as session:
            at_once = is_id(prefix) and as_of is None
            found = at_once and self._at_once(shown, session, None, None, Filter.by_id([prefix]))
            if not found or not found[0].periods:  # An alias may have renamed it.
                shown.read_at(place := self._resolver(session).place(as_of, "as_of"))
                contents = Contents(session, place.head)
                whole_id = current_claim(session, place.head, contents, prefix, place.seq).fact
                found = read_facts(session, place, Filter.by_id([whole_id]))
                # A fact whose only writes changed nothing has no state, and is still in the log.
                found = found or [
                    blame(session, place.head, whole_id, place.seq, place.moment).fact
                ]
        return found[0]

    @on_replica
    def _facts(
        self,
        shown: Shown,
        only: Filter,
        as_of: Point | None,
        valid_at: Time | None = None,
        limit: int | None = None,
        after: Fact | str | None = None,
    ) -> list[Fact]:
        moment = None if valid_at is None else self._calendar.read(valid_at, "valid_at")
        then = self._calendar.read(as_of, "as_of") if isinstance(as_of, date) else None
        with self._database.session(autocommit=True) as session:
            simple = (as_of is None or then) and limit is None and after is None
            if simple and (found := self._at_once(shown, session, then, moment, only)) is not None:
                return found
            place = self._resolver(session, warn=True).place(as_of, "as_of")
            shown.read_at(place := place._replace(moment=moment or place.moment))
            if only.where or only.test:
                from ...projections.search.queries import narrowed

                only = narrowed(session, place, only, self._runtime.registry.keywords, limit)
            return read_facts(session, place, only, limit, after)

    def _at_once(
        self,
        shown: Shown,
        session: Session,
        as_of: datetime | None,
        moment: datetime | None,
        only: Filter,
    ) -> list[Fact] | None:
        if (read := read_at_once(session, self._address, as_of, moment, only)) is None:
            return None
        shown.points = [ReadPoint(self._address.scope, 0, read.seq, read.moment)]
        return read.facts
