"""The part of `Ledger` that renames and drops whole scopes."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from ...ledger.base.validation import check_name
from ...ledger.erasure import scope_names
from ...ledger.errors import EverwasError, InvalidInput
from ...ledger.store.holds import refuse_if_held
from ...ledger.store.leases import check_leases
from ...projections.search.vectors import drop_retired_tables
from ..auth.token_entries import follow_scope
from .across import AcrossScopes
from .signatures import documents_arguments


@dataclass(frozen=True)
class Renamed:
    """The receipt of a renaming.

    Attributes:
        scope: The scope's new name.
        tokens: The ids of the tokens that listed the old name, and now list the new one.
        notes: What was removed along with the old name, where that name remains, and which tokens
            gain or lose the scope by a pattern.
    """

    scope: str
    tokens: list[str] = field(hash=False)
    notes: list[str] = field(hash=False)


@dataclass(frozen=True)
class Dropped:
    """The receipt of a drop, or of its dry run.

    Attributes:
        scope: The name that the scope had.
        commits: How many commits it had, on all its branches.
        dropped_at: When it was dropped. None in a dry run.
        tokens: The ids of the tokens that listed the scope, and no longer do.
        dry_run: Whether this only shows what would be dropped.
        notes: What the drop does not reach, and which tokens it revokes.
    """

    scope: str
    commits: int
    dropped_at: datetime | None
    tokens: list[str] = field(hash=False)
    dry_run: bool
    notes: list[str] = field(hash=False)


@documents_arguments
class NamingScopes(AcrossScopes):
    """The calls of `Ledger` after which a scope's name is nowhere in the database."""

    def rename_scope(self, old: str, new: str) -> Renamed:
        """Give a scope another name, with the same ids, times and hashes.

        The old name stays only where it is also an actor, a step, a run or content. It is free
        again, so a later write to it starts a new scope.

        Args:
            old: The scope's name.
            new: The name that it is to have.

        Returns:
            The tokens that have followed the scope, and notes on what else has changed.

        Raises:
            NotFound: There is no scope `old`.
            Conflict: There is a scope `new`.
        """
        if (old := check_name(old, "old")) == (new := check_name(new, "new")):
            raise InvalidInput("new: that is the scope's name already")
        self._database.refuse_self_wait(new)
        with self._database.writing(old) as session:
            check_leases(self._database, session, actor := self._actor(None))
            notes = scope_names.rename(session, old, new, actor)
            tokens = follow_scope(session, old, new, notes)
        self._runtime.wake(new, wrote=False)
        return Renamed(new, tokens, notes)

    def drop_scope(self, name: str, *, actor: str | None = None, dry_run: bool = False) -> Dropped:
        """Destroy a scope, with its name, its history and all its branches. Nothing undoes this.

        All that stays is the hashes of its commits, with when and by whom they were dropped, so
        that an earlier checkpoint can say so. Backups and exports keep their copies.

        Args:
            name: The scope's name. It is never read as a pattern.
            actor: Who drops it. Default: EVERWAS_ACTOR, or your login.

        Returns:
            What was dropped.

        Raises:
            NotFound: There is no such scope.
            Conflict: The scope is under a hold.
        """
        name, actor = check_name(name, "name"), self._actor(actor)
        with self._database.writing(name) as session:
            main = scope_names.lock_scope(session, name)
            refuse_if_held(session, main)
            check_leases(self._database, session, actor)
            commits = scope_names.count_commits(session, main)
            notes = list(scope_names.left_by_drop(session, main))
            tokens = follow_scope(session, name, None, notes)
            if dry_run:
                session.rollback()
            dropped_at = None if dry_run else scope_names.drop(session, main, actor)
        # The scope is gone. A table that cannot be dropped now is empty, and the workers drop it.
        with suppress(EverwasError), self._database.session() as session:
            drop_retired_tables(session)
        return Dropped(name, commits, dropped_at, tokens, bool(dry_run), notes)
