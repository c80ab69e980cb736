"""A `remember` of a new claim as one statement, which `0001_remember.sql` explains."""

import hashlib
import json
from datetime import datetime
from json.encoder import encode_basestring as _quoted
from typing import Any

from .aging import Aging, Types
from .database import Session
from .heads import Address
from .records import FORMAT, digest, new_id, seal_content
from .requests import Envelope, Request
from .times import FOREVER, stamp
from .values import canonical
from .words import Claim, ErasedClaim, Event, Fact, Receipt, Write, claim_of, made, periods_of

_REMEMBER_NEW = """
SELECT * FROM everwas.remember_new(
    %(scope)s, %(branch)s, %(expected)s, %(has_predicate)s, %(shares_slot)s,
    %(fact)s, %(slot)s, %(subject)s, %(predicate)s, %(value)s,
    %(claim)s, %(salt)s, %(body)s, %(contents)s, %(wording)s, %(worded)s, %(actor)s, %(step)s,
    %(message)s, %(source)s, %(key)s, %(fingerprint)s,
    %(said)s, %(since)s, %(exclusive)s, %(lines)s, %(loss)s)
"""
_SEQ, _NOW, _PARENT, _SLOT, _OLD, _OLD_WORDING = "\x01\x02\x03\x04\x05\x06"


def may_be_new(request: Request, types: Types) -> bool:
    """Whether it has no end, and leaves nothing to be looked up first."""
    more = request.named, request.valid_to, request.ttl, request.unchanged_since, request.basis
    kind = request.wording.get("type")
    ages = kind and types.get(kind, Aging()).lifetime
    return request.op == "remember" and more == (None,) * 5 and not ages


def remember_new(
    session: Session, address: Address, envelope: Envelope, request: Request
) -> Receipt | None:
    """None means that nothing was stored, since there was more to decide."""
    identity, given = request.identity(), request.given_wording()
    fact, salt, body = new_id(), new_id(), identity.spelled()
    claim, contents = digest(salt, body), list[tuple[str, str, str]]()

    def keep(value: object, salt: str | None = None) -> str | None:
        contents.extend([] if value is None else [seal_content(value, salt)])
        return None if value is None else contents[-1][0]

    wording, message, source = (
        keep(given or None, salt),
        keep(request.message),
        keep(request.source),
    )
    asked = envelope.key and envelope.fingerprint() + request.fingerprint()
    subject, predicate, value = identity.keys()
    lines, loss = _lines(request, envelope.step, fact, claim, wording, message, source)
    params = {
        "scope": address.scope,
        "branch": address.branch,
        "expected": envelope.expect_head,
        "has_predicate": request.predicate is not None,
        "shares_slot": identity.shares_slot,
        "fact": fact,
        "slot": new_id(),
        "subject": subject,
        "predicate": predicate,
        "value": value,
        "claim": f"\\x{claim}",
        "salt": f"\\x{salt}",
        "body": body,
        "contents": canonical(contents) if contents else None,
        "wording": wording and f"\\x{wording}",
        "worded": f"{{{','.join(given)}}}",
        "actor": request.actor,
        "step": envelope.step,
        "message": message and f"\\x{message}",
        "source": source and f"\\x{source}",
        "key": envelope.key,
        "fingerprint": asked and f"\\x{hashlib.sha256(asked.encode()).hexdigest()}",
        "said": request.said_at,
        "since": request.valid_from,
        "exclusive": request.exclusive,
        "lines": lines,
        "loss": loss,
    }
    [(seq, now, commit_hash, *old)] = session.store(_REMEMBER_NEW, params)
    if seq is None:
        return None
    # As a read would give them, which is with their keys in order.
    said = json.loads(body) if isinstance(request.object, dict | list) else identity._asdict()
    new = claim_of(fact, said, json.loads(contents[0][2]) if "metadata" in given else given)
    return _receipt(request, envelope.step, seq, now, commit_hash, new, _old_claim(*old))


def _lines(
    request: Request,
    step: str | None,
    fact: str,
    claim: str,
    wording: str | None,
    message: str | None,
    source: str | None,
) -> tuple[str, str]:
    """As `lines.line` writes them, but for the gaps. No line has a control character of its own."""
    actor = _quoted(request.actor)
    said = stamp(request.said_at) if request.said_at else _NOW
    start = stamp(request.valid_from) if request.valid_from else said
    why = f'"message":"{message}",' if message else ""
    words = f',"source":"{source}"' if source else ""
    label = "" if step is None else f',"step":{_quoted(step)}'
    dated = f',"valid_from":"{start}"' if request.valid_from else ""
    worded = f',"wording":"{wording}"' if wording else ""
    exclusive = '"exclusive":true,' if request.exclusive else ""
    event = f'"record":"event","seq":{_SEQ},"slot":"{_SLOT}","spans":[["{start}","infinity"]]'
    return (
        f'{{"actor":{actor},"format":{FORMAT},{why}{_PARENT}"record":"commit",'
        f'"recorded_at":"{_NOW}","seq":{_SEQ}{words}{label}}}\n'
        f'{{"actor":{actor},"claim":"{claim}",{exclusive}"fact":"{fact}",{why}"n":1,'
        f'"op":"remember","record":"write","said_at":"{said}","seq":{_SEQ},"slot":"{_SLOT}"'
        f"{words}{dated}{worded}}}\n"
        f'{{"cause":"remember","fact":"{fact}","kind":"asserted","n":1,{event}{worded},"write":1}}\n',
        f'{{"by":"{fact}","cause":"remember","ending":"superseded","fact":"{_OLD}",'
        f'"kind":"superseded","n":2,{event}{_OLD_WORDING},"write":1}}\n',
    )


def _old_claim(fact: str | None, claim: str | None, wording: str | None) -> Claim | None:
    if fact is None or claim is None:
        return None if fact is None else ErasedClaim(fact)
    return claim_of(fact, json.loads(claim), json.loads(wording) if wording else {})


def _receipt(
    request: Request,
    step: str | None,
    seq: int,
    now: datetime,
    commit_hash: str,
    new: Claim,
    old: Claim | None,
) -> Receipt:
    said_at = request.said_at or now
    period = periods_of([(request.valid_from or said_at, FOREVER)])[0]
    commit: dict[str, Any] = {"seq": seq, "recorded_at": now, "actor": request.actor, "step": step}
    commit |= {"message": request.message, "source": request.source}
    origin = {**commit, "said_at": said_at, **_UNDRAWN}
    dates = {"exclusive": request.exclusive, "valid_from": request.valid_from, "valid_to": None}
    write = made(Write, origin, **dates, n=1, op="remember", fact=new, old=None, whole_slot=False)
    origin |= {"cause": "remember", "write": 1, "hash": commit_hash}
    gain = {"n": 1, "kind": "asserted", "fact_id": new.id, "fact": new, "by": None, "ending": None}
    events = [made(Event, origin, **gain, periods=[period])]
    if old:
        loss = {"n": 2, "kind": "superseded", "fact_id": old.id, "fact": old, "by": new}
        events.append(made(Event, origin, **loss, ending="superseded", periods=[period]))
    fact = made(Fact, vars(new), status="active", periods=[period])
    commit |= {"hash": commit_hash, "reverts": [], "drops": [], "erases": [], **_PLAIN}
    return made(Receipt, commit, writes=[write], events=events, fact=fact, notes=[])


_UNDRAWN = dict.fromkeys(("merged_by", "quote", "model", "inferred"))
_PLAIN = dict.fromkeys(("basis", "imported_at", "merges", "closes", "proposal")) | {
    "repeated": False
}
