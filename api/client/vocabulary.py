"""Declaring predicates: in one scope, and in all the scopes that fit a pattern."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...ledger.base.display import excerpt
from ...ledger.errors import EverwasError, InvalidInput, Unfinished
from ...ledger.model.predicates import Predicate, Vocabulary, check_aliases_size, check_predicate
from ...ledger.model.rendering import count
from ...ledger.store.declarations import declaring, read_declarations, vocabulary_of
from ...ledger.store.heads import MAIN
from ...ledger.store.idempotency_keys import check_key
from ...ledger.store.standing_declarations import list_standing
from ...ledger.versioning.outcome import Outcome, check_effect, finish_with_outcome
from ...ledger.versioning.revert import Consequences, declare
from .base import MemoryBase
from .routing import on_replica
from .signatures import documents_arguments


@dataclass
class Declared:
    """The result of a declaration for a pattern of scopes.

    Attributes:
        dry_run: Whether this is only a preview.
        standing: Whether the new scopes that fit the pattern will get the declaration too.
        scopes: The outcome in each scope that was done, by scope.
        already: The scopes that had this very declaration before.
        failed: The error of each scope that could not be done, by scope.
    """

    dry_run: bool
    standing: bool
    scopes: dict[str, Outcome] = field(default_factory=dict)
    already: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


@documents_arguments
class Declaring(MemoryBase):
    """The calls of `Memory` for a scope's vocabulary."""

    def declare(
        self,
        predicate: str,
        *,
        exclusive: bool,
        aliases: Sequence[str] = (),
        description: str | None = None,
        key: str | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
    ) -> Outcome:
        """Fix a predicate's spelling for all writers, and whether it has one value at a time.

        From this commit on, the facts are as if every write had used that spelling. Reads of the
        past, and branches that have forked already, do not change. Reverting the commit undoes the
        declaration.

        Args:
            predicate: The predicate, as it is to be spelled.
            exclusive: Whether a subject has only one value of the predicate at a time.
            aliases: Other names that stand for the predicate.
            description: What the predicate means, for the chat model.

        Returns:
            The commit, with what the declaration changed.

        Raises:
            InvalidInput: This memory is not on main, or only proposes.
            Conflict: `expect_effect` does not hold, or `key` was used for another request.
        """
        self._refuse_if_proposing("declare")
        if self._address.branch != MAIN:
            raise InvalidInput("declare: call this on main; a branch has what it forked with")
        check_aliases_size(aliases)
        declared = check_predicate(predicate, exclusive, aliases, description)
        return self._declare(declared, check_key(key), bool(dry_run), check_effect(expect_effect))

    @on_replica
    def predicates(self) -> list[Predicate]:
        """List the predicates that are declared in this branch's history.

        Returns:
            The declaration in force for each predicate.
        """
        with self._reading(warn=True) as at:
            return list(vocabulary_of(at.session, at.head).predicates)

    def _declare(
        self, predicate: Predicate, key: str | None, dry_run: bool, expect_effect: str | None
    ) -> Outcome:
        with self._open_commit(declaring(self._actor, predicate, key)) as pending:
            done = Consequences() if pending.repeats else declare(pending.writer, predicate)
            return finish_with_outcome(
                pending, self._address, done, dry_run=dry_run, expect_effect=expect_effect
            )

    def _declare_standing(self) -> list[str]:
        """After an import, make the standing declarations that the scope never had. Returns notes.

        They cannot come first there, since an import's commits may have earlier times.
        """
        with self._reading() as at:
            standing = list_standing(at.session, self._address.scope) if at.head.seq else []
            made = read_declarations(at.session, at.head) if standing else []
        had, notes = Vocabulary(each.predicate for each in made), list[str]()
        for each in (each for each in standing if not had.find(each.predicate.name)):
            other = self._on(MAIN)
            other._actor, what = each.actor, excerpt(each.predicate.name)
            try:
                done = other._declare(each.predicate, None, False, None)
                notes += [f"#{done.seq} declares {what}, as for all {each.scopes}", *done.notes]
            except EverwasError as error:
                notes.append(f"{what} could not be declared as for all {each.scopes}: {error}")
        return notes


def declare_across(
    memories: Sequence[Declaring],
    predicate: Predicate,
    done: Declared,
    progress: Callable[[str], object] | None,
) -> Declared:
    """Declare `predicate` in each of `memories` that lacks it. See `Ledger.declare`."""
    for memory in memories:
        scope = memory._address.scope
        try:
            with memory._reading() as at:
                has_it = predicate in vocabulary_of(at.session, at.head).predicates
            if has_it:
                done.already.append(scope)
            else:
                done.scopes[scope] = memory._declare(predicate, None, done.dry_run, None)
        except EverwasError as error:
            done.failed[scope] = str(error)
        if progress:
            progress(scope)
    if done.failed:
        scope, error = next(iter(done.failed.items()))
        raise Unfinished(
            f"{count(len(done.scopes), 'scope')} done and {len(done.failed):,} not, such as "
            f"{excerpt(scope)}: {error}; the same call again takes up the rest",
            done,
        )
    return done
