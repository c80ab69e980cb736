"""A commit of one write, which is most of them.

A plain `remember` of a new claim is one statement (`newest.py`). Any other write, and one for which
that statement finds more to decide, is decided in Python under the scope's lock.
"""

from dataclasses import dataclass
from typing import cast

from ..db.pool import Database
from ..errors import Locked
from ..model.commands import Envelope, Request
from ..model.fact_types import Types
from ..model.results import Receipt
from ..store.declarations import cached_vocabulary
from ..store.heads import Address
from ..store.leases import held_leases
from .fast_path import may_be_new, remember_new
from .open_commit import drafting

_MISSES, _TRY_AGAIN_EVERY = 3, 8
_BRANCHES_REMEMBERED = 10_000


@dataclass(slots=True)
class _Recent:
    """What this process has seen of a branch. If it is out of date, that costs a round trip."""

    misses: int = 0  # The writes since the one statement last stored a commit.
    vocabulary: str | None = None


class Singles:
    def __init__(self, database: Database, types: Types) -> None:
        self._database = database
        self._types = types
        self._recent: dict[Address, _Recent] = {}

    def write(self, address: Address, envelope: Envelope, request: Request) -> Receipt:
        if len(self._recent) > _BRANCHES_REMEMBERED:
            self._recent.clear()
        recent = self._recent.get(address) or self._recent.setdefault(address, _Recent())
        plain = not envelope.proposed and not held_leases(self._database)
        if plain and may_be_new(request, self._types):
            if receipt := self._in_one_statement(address, envelope, request, recent):
                recent.misses = 0
                self._database.changed(address.scope)
                return receipt
            recent.misses += 1
        with drafting(self._database, address, self._types, envelope) as draft:
            recent.vocabulary = (
                recent.vocabulary if envelope.proposed else draft.writer.head.vocabulary
            )
            draft.only(request)
        return cast(Receipt, draft.receipt)

    def _in_one_statement(
        self, address: Address, envelope: Envelope, request: Request, recent: _Recent
    ) -> Receipt | None:
        version = recent.vocabulary
        vocabulary = cached_vocabulary(version)
        if vocabulary is None or (recent.misses >= _MISSES and recent.misses % _TRY_AGAIN_EVERY):
            return None
        self._database.refuse_self_wait(address.scope)
        with self._database.session(loose=True) as session:
            session.linger(f"{session.idle_ms}ms")  # Behind a pooler, this is a transaction.
            try:
                return remember_new(session, address, envelope, request, vocabulary, version)
            except Locked:
                session.rollback()
                return None
