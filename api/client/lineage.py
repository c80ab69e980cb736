"""The part of `Memory` that follows facts to what was made of them."""

from ...ledger.base.times import Time
from ...ledger.errors import InvalidInput
from ...ledger.lineage.impact import Impact, impact_of
from ...ledger.lineage.premises import stale_among
from ...ledger.model.commands import fact_reference
from ...ledger.model.results import Claim, Fact
from ...ledger.queries.points import Point
from ...ledger.store.contents import Contents
from ...ledger.store.heads import read_head
from ...projections.state.filters import Filter
from ...projections.state.queries import read_facts
from .base import MemoryBase
from .routing import on_replica
from .signatures import documents_arguments


@documents_arguments
class Tracing(MemoryBase):
    """The calls of `Memory` that follow premises and recorded reads."""

    @on_replica
    def impact(self, *facts: Claim | str) -> Impact:
        """Tell who was shown some facts, and what was written because of them, in every scope.

        Only what happened in a run or names its premises is seen: text that an agent copied by
        other means is not.

        Args:
            *facts: The facts, each by its id or the start of just one id.

        Returns:
            The facts that were derived from them or exposed to them, and the reads of all those.

        Raises:
            NotFound: No fact has that id.
            Ambiguous: Several ids start that way.
        """
        if not (prefixes := [fact_reference(fact) for fact in facts]):
            raise InvalidInput("impact: give at least one fact")
        authority = self._authority
        with self._database.session(snapshot=True) as session:
            contents = Contents(session, head := read_head(session, self._address))
            ids = [contents.find(prefix).fact for prefix in prefixes]
            found = impact_of(session, head, ids, authority.visible, authority.only_reads_of)
        found.notes.extend(authority.notes(of_reads=True))
        return found

    @on_replica
    def stale(self, *, as_of: Point | None = None, valid_at: Time | None = None) -> list[Fact]:
        """List the facts that hold, but whose every write has a premise that no longer does.

        The world has changed under them. Nothing is undone, and `context` marks them.

        Returns:
            Those facts, in the order of `facts`.

        Raises:
            NotFound: `as_of` names nothing in this history.
        """
        with self._reading(warn=True) as at:
            place = at.place(as_of, "as_of")
            if valid_at is not None:
                place = place._replace(moment=self._calendar.read(valid_at, "valid_at"))
            ids = stale_among(at.session, place, None, self._visible)
            return read_facts(at.session, place, Filter.of().among(ids)) if ids else []
