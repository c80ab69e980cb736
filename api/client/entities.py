"""The part of `Memory` that makes several names one entity, and finds what is probably one."""

from collections.abc import Sequence
from typing import Any, cast

from ...ledger.base.canonical_json import canonical
from ...ledger.base.read_notes import tell
from ...ledger.base.validation import check_count, check_words
from ...ledger.db.freshness import see_all_writes
from ...ledger.model.commands import CommitMetadata, make_commit_metadata
from ...ledger.model.duplicates import Duplicates, Entity, duplicates_in, entities_in
from ...ledger.model.entities import Alias, check_alias
from ...ledger.model.predicates import Vocabulary, check_aliases_size
from ...ledger.model.rendering import count
from ...ledger.model.results import Fact
from ...ledger.queries.points import Point
from ...ledger.store.declarations import vocabulary_at
from ...ledger.versioning import consolidation
from ...ledger.versioning.aliasing import alias_records
from ...ledger.versioning.outcome import Outcome, check_effect, finish_with_outcome
from ...ledger.versioning.proposals import Proposal
from ...ledger.versioning.revert import Consequences, join
from ...projections.state.filters import Filter
from ...projections.state.queries import read_facts
from .routing import on_replica
from .signatures import checks_keywords, documents_arguments
from .teamwork import Teamwork


@documents_arguments
class Aliasing(Teamwork):
    """The calls of `Memory` for entities."""

    @checks_keywords
    def alias(
        self,
        name: str,
        others: Sequence[str],
        *,
        dry_run: bool = False,
        expect_effect: str | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        wait: bool = False,
    ) -> Outcome:
        """Make several names one entity, as subject and as object.

        From this commit on, the facts are as if all had been said of `name`. Reads of the past do
        not change, and the ids that callers hold go on working. Reverting the commit gives the
        state that there would have been without it, also for the writes made since.

        Args:
            name: The name under which the entity's facts are to show.
            others: Its other names, each spelled exactly. One that has aliases brings them along.

        Returns:
            The commit, with what the alias changed. Its notes name the values that gave way.

        Raises:
            Conflict: `expect_effect` or `expect_head` does not hold, or `key` was used for another
                request.
        """
        check_aliases_size(others, "others")
        alias, expected = check_alias(name, others), check_effect(expect_effect)
        meta = make_commit_metadata(
            self._actor, step=step, message=message, source=source, key=key, expect_head=expect_head
        )
        return self._embedded(self._alias(alias, meta, bool(dry_run), expected), wait)

    def entities(self, name: str | None = None, *, as_of: Point | None = None) -> list[Entity]:
        """List the subjects of the facts that hold, and all the entities that have aliases.

        Args:
            name: Only the entity that has this name or alias.

        Returns:
            Each entity with its aliases and its count of facts, in order of name.

        Raises:
            NotFound: `as_of` names nothing in this history.
        """
        if name is None:
            return entities_in(*self._all_that_holds(as_of))
        name = check_words(name, "name")
        facts, vocabulary = self._all_that_holds(
            as_of, Filter.of(subject=name), Filter.of(object=name)
        )
        own = vocabulary.entities.name_of(name)
        return [entity for entity in entities_in(facts, vocabulary) if entity.name == own]

    def duplicates(self, *, as_of: Point | None = None) -> list[Duplicates]:
        """Find the names, and the facts that hold, that are probably one. This changes nothing.

        It goes by rules, and needs no model. Texts that differ in a number, a name or a negation
        are never grouped.

        Returns:
            The groups of names, and then those of facts, each with its reason.

        Raises:
            NotFound: `as_of` names nothing in this history.
        """
        return duplicates_in(*self._all_that_holds(as_of))

    def consolidate(self, *, limit: int = 100) -> list[Proposal]:
        """File each group of `duplicates` as a proposal. Nothing changes until one is accepted.

        A group of names becomes an alias. In a group of facts, the first supersedes the others. A
        group that has been proposed before is left out, even if it was rejected.

        Args:
            limit: The most proposals to file.

        Returns:
            The new proposals.
        """
        see_all_writes()
        limit, groups = check_count(limit, "limit"), self.duplicates()
        with self._database.session(snapshot=True) as session:
            before = consolidation.proposed_before(session, self._address) if groups else set()
        fresh = [group for group in groups if consolidation.members_of(group) not in before]
        filed = [self.proposing()._propose(group) for group in fresh[:limit]]
        if known := len(groups) - len(fresh):
            tell(f"this leaves out {count(known, 'group')} that had been proposed before")
        if len(fresh) > limit:
            tell(f"{count(len(fresh) - limit, 'more group')} past the limit; call this again")
        return list(map(self.proposal, filed))

    def _alias(
        self, alias: Alias, meta: CommitMetadata, dry_run: bool = False, expected: str | None = None
    ) -> Outcome:
        with self._open_commit(meta) as pending:
            pending.note(lambda: f"alias {canonical(vars(alias))}")
            writer = pending.writer
            done = Consequences() if pending.repeats else join(writer, alias_records(writer, alias))
            return finish_with_outcome(
                pending, self._address, done, dry_run=dry_run, expect_effect=expected
            )

    def _propose(self, group: Duplicates) -> str:
        """Commit what makes a group one, and return the proposal's name."""
        meta = CommitMetadata(self._actor, consolidation.STEP, f"Probably one: {group.reason}.")
        if group.kind == "subject":
            name, *others = cast(list[str], group.members)
            return str(self._alias(Alias(name, others), meta).proposal)
        with self._open_commit(meta) as pending:
            pending.only(*consolidation.superseding(group, self._actor))
        return str(pending.receipt and pending.receipt.proposal)

    @on_replica
    def _all_that_holds(
        self, as_of: Point | None, *any_of: Filter
    ) -> tuple[list[Fact], Vocabulary]:
        with self._reading(warn=True) as at:
            place = at.place(as_of, "as_of")
            found = (read_facts(at.session, place, only) for only in any_of or [Filter("active")])
            facts = {fact.id: fact for some in found for fact in some}
            return list(facts.values()), vocabulary_at(at.session, place.head, place.seq)
