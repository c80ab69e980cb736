"""Choosing the path for a commit of one write, which is what most commits are.

A plain `remember` of a new claim is one statement (`fast_path.py`). Any other write, and one for
which that statement finds more to decide, is decided in Python under the scope's lock.
"""

from dataclasses import dataclass
from typing import cast

from ..db.pool import Database
from ..errors import Locked
from ..model.commands import Command, CommitMetadata
from ..model.fact_types import Types
from ..model.results import Receipt
from ..store.declarations import cached_vocabulary
from ..store.heads import BranchRef
from ..store.leases import held_leases
from .fast_path import may_be_new, remember_new
from .open_commit import open_commit

_MISSES, _TRY_AGAIN_EVERY = 3, 8
_BRANCHES_REMEMBERED = 10_000


@dataclass(slots=True)
class _Recent:
    """What this process has seen of a branch. If it is out of date, that costs a round trip."""

    misses: int = 0  # The writes since the one statement last stored a commit.
    vocabulary: str | None = None


class SingleWrites:
    """Makes commits of one write, and skips the fast path on branches where it keeps failing."""

    def __init__(self, database: Database, types: Types) -> None:
        self._database = database
        self._types = types
        self._recent: dict[BranchRef, _Recent] = {}

    def write(self, address: BranchRef, meta: CommitMetadata, command: Command) -> Receipt:
        """Store `command` as a commit of its own, and return its receipt once it is durable."""
        if len(self._recent) > _BRANCHES_REMEMBERED:
            self._recent.clear()
        recent = self._recent.get(address) or self._recent.setdefault(address, _Recent())
        plain = not (meta.proposed or meta.run) and not held_leases(self._database)
        if plain and may_be_new(command, self._types):
            if receipt := self._in_one_statement(address, meta, command, recent):
                recent.misses = 0
                self._database.changed(address.scope)
                return receipt
            recent.misses += 1
        with open_commit(self._database, address, self._types, meta) as pending:
            recent.vocabulary = (
                recent.vocabulary if meta.proposed else pending.writer.head.vocabulary
            )
            pending.only(command)
        return cast(Receipt, pending.receipt)

    def _in_one_statement(
        self, address: BranchRef, meta: CommitMetadata, command: Command, recent: _Recent
    ) -> Receipt | None:
        version = recent.vocabulary
        vocabulary = cached_vocabulary(version)
        if vocabulary is None or (recent.misses >= _MISSES and recent.misses % _TRY_AGAIN_EVERY):
            return None
        self._database.refuse_self_wait(address.scope)
        with self._database.session(autocommit=True, delegated=True) as session:
            session.set_idle_timeout(
                f"{session.idle_ms}ms"
            )  # Behind a pooler, this is a transaction.
            try:
                return remember_new(session, address, meta, command, vocabulary, version)
            except Locked:
                session.rollback()
                return None
