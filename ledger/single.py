"""A commit of one write, which is most of them, in as few round trips as it allows.

1. A plain `remember` of a new claim is one statement.
2. Another write that is the newest in its slot is decided without the lock, and stored by one
   statement that fails if anyone has had the lock since.
3. Any other, and one that fails as either of those, is decided under the lock.

All three store the same commit. Only the last holds the lock while Python runs.
"""

from dataclasses import dataclass
from typing import cast

from .aging import Types
from .database import Database, Session
from .draft import Draft, drafting
from .errors import Conflict, InvalidInput, Locked, NotFound, Overtaken
from .heads import MAIN, Address
from .leases import held_leases
from .newest import may_be_new, remember_new
from .requests import Envelope, Request
from .words import Receipt

_MISSES, _TRY_AGAIN_EVERY = 3, 8
_LOCKED_AFTER_A_RACE = 25
_SCOPES_REMEMBERED = 10_000


@dataclass(slots=True)
class _Hunch:
    """What a branch's last writes suggest about its next. A wrong one costs a round trip."""

    misses: int = 0  # Tries of the first way, and writes without one, since it last worked.
    locked_for: int = 0


class Singles:
    def __init__(self, database: Database, types: Types) -> None:
        self._database = database
        self._types = types
        self._hunches: dict[Address, _Hunch] = {}

    def write(self, address: Address, envelope: Envelope, request: Request) -> Receipt:
        database = self._database
        if len(self._hunches) > _SCOPES_REMEMBERED:
            self._hunches.clear()
        hunch = self._hunches.get(address) or self._hunches.setdefault(address, _Hunch())
        if not envelope.proposed and not held_leases(database):
            database.refuse_self_wait(address.scope)
            with database.session(loose=True) as session:
                session.linger(f"{session.idle_ms}ms")  # Behind a pooler, this is a transaction.
                try:
                    if receipt := self._without_lock(session, address, envelope, request, hunch):
                        return receipt
                except Locked:
                    session.rollback()
        with drafting(database, address, self._types, envelope) as draft:
            draft.only(request)
        return cast(Receipt, draft.receipt)

    def _without_lock(
        self,
        session: Session,
        address: Address,
        envelope: Envelope,
        request: Request,
        hunch: _Hunch,
    ) -> Receipt | None:
        if hunch.misses >= _MISSES and hunch.misses % _TRY_AGAIN_EVERY:
            hunch.misses += 1
        elif may_be_new(request, self._types):
            if receipt := remember_new(session, address, envelope, request):
                hunch.misses = 0
                return receipt
            hunch.misses += 1
            session.rollback()
            session.linger(f"{session.idle_ms}ms")
        if request.op in ("retract", "correct") or address.branch != MAIN:
            return None
        if hunch.locked_for > 0:
            hunch.locked_for -= 1
            return None
        try:
            draft = Draft(self._database, session, address, self._types, envelope, lock=False)
            draft.only(request)
            return draft.finish()
        except Overtaken as error:
            hunch.locked_for = _LOCKED_AFTER_A_RACE if error.args else 0
        except (Conflict, InvalidInput, NotFound):
            pass  # A refusal counts only under the lock: a commit may have come between two reads.
        return None
