"""The part of `Memory` that says what must be kept, and what must go with age."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.times import Duration, read_duration
from ...ledger.base.validation import check_name
from ...ledger.db.session import Session
from ...ledger.errors import Conflict, NotFound
from ...ledger.model.commands import make_commit_metadata
from ...ledger.model.custody import Hold, Retention, ages_text
from ...ledger.model.results import Receipt
from ...ledger.store import holds
from ...ledger.store.branches import has_history
from ...ledger.store.heads import MAIN, Head
from ...ledger.store.retention import list_policies, save_policy
from ...projections.registry import Lag
from .base import MemoryBase
from .signatures import documents_arguments


@documents_arguments
class Keeping(MemoryBase):
    """The calls of `Memory` for holds and retention. They cover the scope, from any branch."""

    def hold(self, name: str, *, message: str | None = None, key: str | None = None) -> Receipt:
        """Forbid every erasure in the scope until this hold is released. Writes go on.

        The hold is a commit on main. No revert, restore or pull lifts it.

        Args:
            name: The hold's name, such as a case number. A scope may have several holds.

        Returns:
            The commit.

        Raises:
            InvalidInput: This memory only proposes.
            Conflict: The scope is under this hold already, or `key` was used for another request.
        """
        name = check_name(name, "name")

        def place(session: Session, head: Head) -> list[str]:
            if name in self._hold_names(session):
                raise Conflict(f"the scope is under the hold {excerpt(name)} already")
            holds.place(session, head, name, head.seq)
            return []

        done = self._commit_custody("hold", "holds", name, message, key, place)
        if done.repeated and name not in [hold.name for hold in self.holds()]:
            done.notes[:] = [f"this repeats #{done.seq}, and that hold has been released since"]
        return done

    def release(self, name: str, *, message: str | None = None, key: str | None = None) -> Receipt:
        """Lift a hold in this database, by a commit on main.

        Args:
            name: The hold's name.

        Returns:
            The commit. Its notes name the holds that are left, or the policy that now applies.

        Raises:
            InvalidInput: This memory only proposes.
            NotFound: The scope is not under this hold.
            Conflict: `key` was used for another request.
        """
        name = check_name(name, "name")

        def lift(session: Session, head: Head) -> list[str]:
            held = self._hold_names(session)
            if left := ", ".join(excerpt(other) for other in held if other != name):
                notes = [f"the scope stays under {left}"]
            else:
                policies = list_policies(session, [head.scope_name])
                notes = [f"the workers will again keep only {ages_text(p.ages)}" for p in policies]
            if name not in held:
                others = f", only under {left}" if left else ""
                raise NotFound(f"the scope is not under the hold {excerpt(name)}{others}")
            holds.lift(session, head, name)
            return notes

        return self._commit_custody("release", "releases", name, message, key, lift)

    def holds(self) -> list[Hold]:
        """List the holds that are in force.

        Returns:
            The scope's holds, oldest first.
        """
        with self._reading(warn=True) as at:
            return holds.list_holds(at.session, [self._address.scope])

    def retain(
        self,
        *,
        sources: Duration | None = None,
        ended: Duration | None = None,
        facts: Duration | None = None,
        reads: Duration | None = None,
        message: str | None = None,
        key: str | None = None,
    ) -> Receipt:
        """Set for how long the scope keeps things. The workers erase them after that, for good.

        This replaces the whole policy, so what is left out is kept for ever. A hold suspends it.

        Args:
            sources: Keep sources and verbatim messages for this long, such as 90d.
            ended: Keep a fact for this long once it no longer holds.
            facts: Keep any fact for this long after its last write.
            reads: Keep recorded reads for this long.

        Returns:
            The commit on main that records the policy.

        Raises:
            InvalidInput: An age is not a positive duration, or this memory only proposes.
            Conflict: `key` was used for another request.
        """
        given = {"sources": sources, "ended": ended, "facts": facts, "reads": reads}
        ages = {
            name: read_duration(age, name).total_seconds()
            for name, age in given.items()
            if age is not None
        }

        def save(session: Session, head: Head) -> list[str]:
            before = [policy.ages for policy in list_policies(session, [head.scope_name])]
            save_policy(session, head, ages, self._actor)
            dropped = {n: age for old in before for n, age in old.items() if n not in ages}
            notes = [f"this drops the rule to keep only {ages_text(dropped)}"] if dropped else []
            if ages and (held := ", ".join(map(excerpt, self._hold_names(session)))):
                notes.append(f"nothing is erased while the scope is under {held}")
            return notes

        return self._commit_custody("retain", "retains", ages, message, key, save)

    def retention(self) -> Retention | None:
        """Give the scope's retention policy.

        Returns:
            The policy, with when it was last carried out, or None if the scope has none.
        """
        with self._reading(warn=True) as at:
            return next(iter(list_policies(at.session, [self._address.scope])), None)

    def _hold_names(self, session: Session) -> list[str]:
        return [hold.name for hold in holds.list_holds(session, [self._address.scope])]

    def _commit_custody(
        self,
        call: str,
        does: str,
        value: Any,
        message: str | None,
        key: str | None,
        carry_out: Callable[[Session, Head], list[str]],
    ) -> Receipt:
        """Store the commit on main, and `carry_out` what it says in the same transaction."""
        self._refuse_if_proposing(call)
        meta = make_commit_metadata(self._actor, step=holds.STEPS[does], message=message, key=key)
        with self._on(MAIN)._open_commit(replace(meta, basis={does: value})) as pending:
            session = pending.unit.session
            is_new = not has_history(session, pending.parent)
            done = pending.finish(even_if_empty=True)
            assert done is not None
            if done.repeated:
                done.notes.clear()  # They would speak of reverts, which do not touch this commit.
            else:
                done.notes.extend(carry_out(session, pending.writer.head))
        if is_new:
            done.notes.append(f"there was no scope {excerpt(self._address.scope)}; this creates it")
        return done


def with_custody(session: Session, lags: list[Lag]) -> list[Lag]:
    """Add to each lag its scope's holds and retention policy."""
    scopes = list({lag.scope for lag in lags})
    by_scope = groupby(holds.list_holds(session, scopes), lambda hold: hold.scope)
    held = {scope: tuple(own) for scope, own in by_scope}
    policies = {policy.scope: policy for policy in list_policies(session, scopes)}
    return [
        replace(lag, holds=held.get(lag.scope, ()), retention=policies.get(lag.scope))
        for lag in lags
    ]
