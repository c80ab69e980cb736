"""The fast path: a `remember` of a new claim, stored by one SQL statement.

Python seals the content and writes the commit's hashed lines, with gaps for what only the holder of
the lock knows. The function `everwas.remember_at_once` takes the lock, checks that the write is as
plain as it looks, fills the gaps, and stores the commit. The result is the same as `Writer`'s.
"""

import hashlib
import json
from datetime import UTC, datetime
from functools import cache
from typing import Any

from ..base.canonical_json import canonical
from ..base.times import FOREVER, format_timestamp
from ..db.session import SCHEMA_REVISION, Session
from ..format.encoding import line
from ..format.records import CommitRecord, EventRecord, WriteRecord, digest, seal_content
from ..model.commands import Command, CommitMetadata
from ..model.fact_types import Aging, Types
from ..model.ids import new_fact_id, new_id, new_slot_id
from ..model.predicates import Vocabulary
from ..model.results import (
    Claim,
    ErasedClaim,
    Event,
    Fact,
    Receipt,
    Write,
    claim_of,
    construct_unchecked,
    periods_of,
)
from ..store.directory import likely_number
from ..store.heads import BranchRef
from .write_notes import notes_on_command, notes_on_step

_REMEMBER_AT_ONCE = f"""
SELECT * FROM everwas.remember_at_once(
    %(number)s::integer, '{SCHEMA_REVISION}', %(scope)s, %(branch)s, %(expected)s, %(vocabulary)s,
    %(format)s::smallint, %(has_subject)s, %(has_predicate)s, %(as_said)s,
    %(fact)s, %(slot)s, %(subject)s, %(predicate)s, %(value)s,
    %(claim)s, %(salt)s, %(body)s, %(contents)s, %(wording)s, %(worded)s, %(actor)s, %(step)s,
    %(message)s, %(source)s, %(key)s, %(fingerprint)s,
    %(said)s, %(since)s, %(exclusive)s, %(lines)s, %(loss)s)
"""
# The gaps in the hashed lines that the statement fills. No line has a control character of its own.
_SEQ, _NOW, _PARENT, _SLOT, _OLD, _OLD_WORDING = "\x01\x02\x03\x04\x05\x06"
_DIGESTS = ("claim", "wording", "as_said", "message", "source")


def may_be_new(command: Command, types: Types) -> bool:
    """Whether the command is a `remember` with no end, which needs nothing looked up first."""
    more = command.named, command.valid_to, command.ttl, command.unchanged_since, command.basis
    kind = command.wording.get("type")
    ages = kind and types.get(kind, Aging()).lifetime
    return command.op == "remember" and not command.premises and more == (None,) * 5 and not ages


def remember_new(
    session: Session,
    address: BranchRef,
    meta: CommitMetadata,
    asked: Command,
    vocabulary: Vocabulary,
    version: str | None,
) -> Receipt | None:
    """Store the write, spelled by that `version` of the vocabulary, or else return None."""
    if (
        asked.exclusive
        and (declared := vocabulary.find(asked.predicate))
        and not declared.exclusive
    ):
        return None  # It is refused only under the lock, as the vocabulary may be out of date.
    if (scope := likely_number(session, address.scope)) is None:
        return None
    command = vocabulary.apply(asked, None)
    identity, given = command.identity(), command.given_wording()
    fact, salt, body = new_fact_id(), new_id(), canonical(identity.body())
    contents = list[tuple[str, str, str]]()

    def keep(value: object, salt: str | None = None) -> str | None:
        contents.extend([] if value is None else [seal_content(value, salt)])
        return None if value is None else contents[-1][0]

    digests = {
        "claim": digest(salt, body),
        "wording": keep(given or None, salt),
        "as_said": keep(vocabulary.as_said(asked, None), salt),
        "message": keep(command.message),
        "source": keep(command.source),
    }
    number, lines, loss = _lines(command, meta.step, fact, digests)
    fingerprint = meta.key and meta.fingerprint() + asked.fingerprint()
    subject, predicate, value = identity.keys()
    params = {
        "number": scope,
        "scope": address.scope,
        "branch": address.branch,
        "expected": meta.expect_head,
        "vocabulary": version,
        "format": number,
        "has_subject": command.subject is not None,
        "has_predicate": command.predicate is not None,
        "fact": fact,
        "slot": new_slot_id(),
        "subject": subject,
        "predicate": predicate,
        "value": value,
        "salt": f"\\x{salt}",
        "body": body,
        "contents": canonical(contents) if contents else None,
        "worded": f"{{{','.join(given)}}}",
        "actor": command.actor,
        "step": meta.step,
        "key": meta.key,
        "fingerprint": fingerprint and f"\\x{hashlib.sha256(fingerprint.encode()).hexdigest()}",
        "said": command.said_at,
        "since": command.valid_from,
        "exclusive": command.exclusive,
        "lines": lines,
        "loss": loss,
        **{name: each and f"\\x{each}" for name, each in digests.items()},
    }
    [(seq, now, commit_hash, *old)] = session.store(_REMEMBER_AT_ONCE, params)
    if seq is None:
        return None
    # As a read would give them, which is with their keys in order.
    said = json.loads(body) if isinstance(command.object, dict | list) else identity._asdict()
    new = claim_of(fact, said, json.loads(contents[0][2]) if "metadata" in given else given)
    receipt = _receipt(
        address.scope, command, meta.step, seq, now, commit_hash, new, _old_claim(*old)
    )
    receipt.notes.extend(notes_on_step(meta.step) + notes_on_command(asked, identity))
    return receipt


def _lines(
    command: Command, step: str | None, fact: str, digests: dict[str, str | None]
) -> tuple[int, str, str]:
    """The commit's format, its lines, and the line for a fact that it turns out to displace."""
    said = format_timestamp(command.said_at) if command.said_at else _NOW
    values = digests | {
        "actor": canonical(command.actor)[1:-1],
        "step": step and canonical(step)[1:-1],
        "fact": fact,
        "said_at": said,
        "valid_from": command.valid_from and format_timestamp(command.valid_from),
        "start": format_timestamp(command.valid_from) if command.valid_from else said,
    }
    present = frozenset(name for name, value in values.items() if value)
    number, lines, loss = _templates(present, command.exclusive)
    return number, lines % values, loss % values


@cache
def _templates(present: frozenset[str], exclusive: bool) -> tuple[int, str, str]:
    """What `line` gives for records with the `present` fields, with `%(name)s` for each value."""
    own: dict[str, Any] = {name: f"%({name})s" for name in present}
    seq, start = 2**63, datetime(1, 1, 2, tzinfo=UTC)  # To be found again in the lines.
    write = WriteRecord(
        *(seq, 1, "remember", own["said_at"], "<slot>", own["fact"]),
        **{name: own.get(name) for name in (*_DIGESTS, "actor", "valid_from")},  # pyright: ignore
        exclusive=exclusive,
    )
    now: Any = "<now>"
    commit = CommitRecord(
        *(seq, now, write.actor, write.format, "<parent>", own.get("step")),
        *(write.message, write.source),
    )
    gain = EventRecord(
        seq, 1, "asserted", "remember", write.slot, write.fact, [(start, FOREVER)], 1
    )
    loss = gain._replace(n=2, kind="superseded", fact="<old>", by=write.fact, ending="superseded")
    gaps = {
        str(seq): _SEQ,
        format_timestamp(start): own["start"],
        "<now>": _NOW,
        '"parent":"<parent>",': _PARENT,
        "<slot>": _SLOT,
        "<old>": _OLD,
        ',"wording":"<old wording>"': _OLD_WORDING,
    }

    def with_gaps(*records: CommitRecord | WriteRecord | EventRecord) -> str:
        text = "".join(map(line, records))
        for stand_in, gap in gaps.items():
            text = text.replace(stand_in, gap)
        return text

    return (
        write.format,
        with_gaps(commit, write, gain._replace(wording=write.wording)),
        with_gaps(loss._replace(wording="<old wording>")),
    )


def _old_claim(fact: str | None, claim: str | None, wording: str | None) -> Claim | None:
    if fact is None or claim is None:
        return None if fact is None else ErasedClaim(fact)
    return claim_of(fact, json.loads(claim), json.loads(wording) if wording else {})


def _receipt(
    scope: str,
    command: Command,
    step: str | None,
    seq: int,
    now: datetime,
    commit_hash: str,
    new: Claim,
    old: Claim | None,
) -> Receipt:
    """Build the receipt that reading the stored commit would give, without reading it."""
    said_at = command.said_at or now
    period = periods_of([(command.valid_from or said_at, FOREVER)])[0]
    commit: dict[str, Any] = {"seq": seq, "recorded_at": now, "actor": command.actor, "step": step}
    commit |= {"message": command.message, "source": command.source}
    origin = {**commit, "said_at": said_at, "derived_from": [], **_UNDRAWN}
    dates = {"exclusive": command.exclusive, "valid_from": command.valid_from, "valid_to": None}
    dates |= {"echo": False, "blocks": False}
    write = construct_unchecked(
        Write, origin, **dates, n=1, op="remember", fact=new, old=None, whole_slot=False
    )
    origin |= {"cause": "remember", "write": 1, "hash": commit_hash}
    gain = {"n": 1, "kind": "asserted", "fact_id": new.id, "fact": new, "by": None, "ending": None}
    events = [construct_unchecked(Event, origin, **gain, periods=[period])]
    if old:
        loss = {"n": 2, "kind": "superseded", "fact_id": old.id, "fact": old, "by": new}
        events.append(
            construct_unchecked(Event, origin, **loss, ending="superseded", periods=[period])
        )
    fact = construct_unchecked(Fact, vars(new), status="active", periods=[period], scope=scope)
    commit |= {
        "hash": commit_hash,
        "reverts": [],
        "drops": [],
        "erases": [],
        "aliases": [],
        **_PLAIN,
    }
    return construct_unchecked(Receipt, commit, writes=[write], events=events, fact=fact, notes=[])


_UNDRAWN = dict.fromkeys(("merged_by", "quote", "model", "inferred", "run"))
_PLAIN = dict.fromkeys(("basis", "imported_at", "merges", "closes", "proposal")) | {
    "repeated": False
}
