"""A commit of one write, which is most of them, in as few round trips as it allows.

1. A `remember` in a new slot is one statement.
2. The newest write in a slot is decided without the lock, and stored by one statement that fails if
   anyone has had the lock since.
3. Any other, and one that fails as either of those, is decided under the lock.

All three store the same bytes. Only the last holds the lock while Python runs.
"""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import cast

from .aging import Aging, Types
from .batch import Batch
from .contents import Shelf
from .database import Database, Session, array
from .draft import Draft, drafting
from .errors import Conflict, InvalidInput, NotFound, Overtaken
from .heads import MAIN, Address
from .leases import held_leases
from .lines import line
from .log import assemble
from .records import (
    FORMAT,
    ClaimRecord,
    CommitRecord,
    EventRecord,
    LogRecord,
    WriteRecord,
    new_id,
    seal_content,
)
from .requests import Envelope, Request
from .times import FOREVER, TICK, stamp
from .words import Receipt, fact_of

_LOCKED_AFTER_A_RACE = 25
_SCOPES_REMEMBERED = 10_000

_APPEND_FIRST = """
SELECT * FROM everwas.append_first(
    %(scope)s, %(branch)s, %(expect_head)s, %(vocabulary_matters)s,
    %(fact)s, %(slot)s, %(subject_key)s, %(predicate_key)s, %(value_key)s, %(shares_slot)s,
    decode(%(claim)s, 'hex'), decode(%(salt)s, 'hex'), %(body)s, %(contents)s,
    decode(%(wording)s, 'hex'), %(worded)s, %(actor)s, %(step)s, decode(%(message)s, 'hex'),
    decode(%(source)s, 'hex'), %(key)s, decode(%(fingerprint)s, 'hex'),
    %(said_at)s, %(valid_from)s, %(exclusive)s, %(lines)s)
"""
# What stands in the lines for what Postgres fills in. No line has a control character of its own.
_NOW = FOREVER - TICK
_GAPS = [
    ('"seq":0', '"seq":\x01'),
    *((f'{key}"{stamp(_NOW)}"', f'{key}"\x02"') for key in ('_at":', '"spans":[[')),
    ('"parent":"",', "\x03"),
]


@dataclass(slots=True)
class _Hunch:
    """What a branch's last writes suggest about its next. A wrong one costs a round trip."""

    new_slot: bool = True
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
                if receipt := self._without_lock(session, address, envelope, request, hunch):
                    return receipt
        with drafting(database, address, self._types, envelope) as draft:
            draft.only(request)
        hunch.new_slot = draft.writer.could_have_been_first
        return cast(Receipt, draft.receipt)

    def _without_lock(
        self,
        session: Session,
        address: Address,
        envelope: Envelope,
        request: Request,
        hunch: _Hunch,
    ) -> Receipt | None:
        likely_new = hunch.new_slot or request.predicate is None
        if likely_new and self._may_be_first(request):
            if receipt := _first(session, address, envelope, request):
                return receipt
            session.rollback()
        if request.op in ("retract", "correct") or address.branch != MAIN:
            return None
        if hunch.locked_for > 0:
            hunch.locked_for -= 1
            return None
        try:
            draft = Draft(self._database, session, address, self._types, envelope, lock=False)
            draft.only(request)
            receipt = draft.finish()
        except Overtaken as error:
            hunch.locked_for = _LOCKED_AFTER_A_RACE if error.args else 0
        except (Conflict, InvalidInput, NotFound):
            pass  # A refusal counts only under the lock: a commit may have come between two reads.
        else:
            hunch.new_slot = draft.writer.could_have_been_first
            return receipt
        return None

    def _may_be_first(self, request: Request) -> bool:
        """Whether, in a new slot, it would give one period with no end."""
        more = request.named, request.valid_to, request.ttl, request.unchanged_since, request.basis
        kind = request.wording.get("type")
        ages = kind and self._types.get(kind, Aging()).lifetime
        return request.op == "remember" and more == (None,) * 5 and not ages


def _first(
    session: Session, address: Address, envelope: Envelope, request: Request
) -> Receipt | None:
    identity, given = request.identity(), request.given_wording()
    claim = ClaimRecord(new_id(), new_id(), *seal_content(identity.body()))
    shelf, batch = Shelf(), Batch()
    shelf.put(claim)

    def keep(value: object, salt: str | None = None) -> str | None:
        if value is None:
            return None
        shelf.put(content := seal_content(value, salt))
        batch.add_content(content)
        return content.digest

    wording, message, source = (
        keep(given or None, claim.salt),
        keep(request.message),
        keep(request.source),
    )

    def records(seq: int, now: datetime, digest: str) -> list[LogRecord]:
        said_at, start = request.said_at or now, request.valid_from
        fact, slot, actor = claim.fact, claim.slot, request.actor
        return [
            CommitRecord(seq, now, actor, FORMAT, "", envelope.step, message, source, hash=digest),
            WriteRecord(
                *(seq, 1, "remember", said_at, slot, fact, claim.digest, actor, start),
                exclusive=request.exclusive,
                wording=wording,
                message=message,
                source=source,
            ),
            EventRecord(
                *(seq, 1, "asserted", "remember", slot, fact, [(start or said_at, FOREVER)], 1),
                wording=wording,
            ),
        ]

    lines = "".join(map(line, records(0, _NOW, "")))
    for stand_in, gap in _GAPS:
        lines = lines.replace(stand_in, gap)
    asked = envelope.key and envelope.fingerprint() + request.fingerprint()
    subject_key, predicate_key, value_key = identity.keys()
    params = {
        "scope": address.scope,
        "branch": address.branch,
        "expect_head": envelope.expect_head,
        "vocabulary_matters": request.predicate is not None,
        "fact": claim.fact,
        "slot": claim.slot,
        "subject_key": subject_key,
        "predicate_key": predicate_key,
        "value_key": value_key,
        "shares_slot": identity.shares_slot,
        "claim": claim.digest,
        "salt": claim.salt,
        "body": claim.body,
        "contents": f"[{','.join(batch.contents)}]" if batch.contents else None,
        "wording": wording,
        "worded": array(given),
        "actor": request.actor,
        "step": envelope.step,
        "message": message,
        "source": source,
        "key": envelope.key,
        "fingerprint": asked and hashlib.sha256(asked.encode()).hexdigest(),
        "said_at": request.said_at,
        "valid_from": request.valid_from,
        "exclusive": request.exclusive,
        "lines": lines,
    }
    [(seq, now, digest)] = session.store(_APPEND_FIRST, params)
    if seq is None:
        return None
    [made] = assemble(records(seq, now, digest), shelf)
    [event] = made.events
    return Receipt(**vars(made), fact=fact_of(event.fact, "active", list(event.periods)))
