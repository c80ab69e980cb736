"""The fast path: a `remember` of a new claim, stored by one SQL statement.

Python seals the content and writes the commit's hashed lines, with gaps for what only the holder of
the lock knows. The function `everwas.remember_at_once` takes the lock, checks that the write is as
plain as it looks, fills the gaps, and stores the commit. The result is the same as `Writer`'s.
"""

import hashlib
import json
from collections import defaultdict
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from ..base.canonical_json import canonical
from ..base.times import FOREVER, format_timestamp
from ..db.session import SCHEMA_REVISION, Session
from ..format.encoding import line
from ..format.records import (
    CommitRecord,
    ContentRecord,
    EventRecord,
    WriteRecord,
    digest,
    seal_content,
)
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

# `_shape` makes each of these a parameter, a constant or NULL.
_REMEMBER_AT_ONCE = """
SELECT everwas.remember_at_once(
    {number}::integer, '{revision}', {scope}, {branch}, {expected},
    {vocabulary}, {format}::smallint, {has_subject}, {shares_slot},
    {fact}, {slot}, {subject}, {predicate}, {value},
    decode({claim}, 'hex'), decode({salt}, 'hex'), {body}, {contents},
    decode({wording}, 'hex'), {worded_at}, decode({as_said}, 'hex'), {actor}, {step},
    decode({message}, 'hex'), decode({source}, 'hex'), {key}, {fingerprint},
    {said_at}, {valid_from}, {exclusive}, %(lines)s, {loss})
"""
# The gaps in the hashed lines, as the SQL function `format` takes them.
_SEQ, _NOW, _PARENT, _SLOT, _OLD, _OLD_WORDING = (f"%{n}$s" for n in range(1, 7))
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
    subject, predicate, value = identity.keys()
    params: dict[str, Any] = {
        "number": scope,
        "scope": address.scope,
        "branch": address.branch,
        "fact": fact,
        "slot": new_slot_id(),
        "subject": subject,
        "predicate": predicate,
        "value": value,
        "claim": digest(salt, body),
        "salt": salt,
        "body": body,
        "actor": command.actor,
    }
    contents = list[ContentRecord]()
    for name, content, its_salt in (
        ("wording", given or None, salt),
        ("as_said", vocabulary.as_said(asked, None), salt),
        ("message", command.message, None),
        ("source", command.source, None),
    ):
        if content is not None:
            contents.append(seal_content(content, its_salt))
            params[name] = contents[-1].digest
    said_at = command.said_at and format_timestamp(command.said_at)
    for name, optional in (
        ("expected", meta.expect_head),
        ("vocabulary", version),
        ("contents", canonical(contents) if contents else None),
        ("worded_at", canonical(dict.fromkeys(given, said_at or _NOW)) if given else None),
        ("step", meta.step),
        ("key", meta.key),
        ("fingerprint", meta.key and _fingerprint(meta, asked)),
        ("said_at", said_at),
        ("valid_from", command.valid_from and format_timestamp(command.valid_from)),
    ):
        if optional is not None:
            params[name] = optional

    flags = command.subject is not None, identity.shares_slot, command.exclusive
    statement, lines, loss = _shape(tuple(params), *flags)
    values = params | {"actor": _escaped(command.actor), "step": meta.step and _escaped(meta.step)}
    params["lines"], params["loss"] = lines % values, loss % values
    [(stored,)] = session.store(statement, params)
    if stored is None:
        return None
    seq, now, commit_hash, *old = stored.split("\n")
    # As a read would give them, which is with their keys in order.
    parts = json.loads(body) if isinstance(command.object, dict | list) else identity._asdict()
    new = claim_of(fact, parts, json.loads(contents[0].body) if "metadata" in given else given)
    receipt = _receipt(
        *(address.scope, command, meta.step, int(seq), datetime.fromisoformat(now), commit_hash),
        *(new, _old_claim(*old) if old else None),
    )
    receipt.notes.extend(notes_on_step(meta.step) + notes_on_command(asked, identity))
    return receipt


def _fingerprint(meta: CommitMetadata, asked: Command) -> bytes:
    return hashlib.sha256((meta.fingerprint() + asked.fingerprint()).encode()).digest()


@lru_cache(1024)
def _escaped(name: str) -> str:
    """Spell a name for the inside of a JSON string, in a template for SQL's `format`."""
    return canonical(name)[1:-1].replace("%", "%%")


@cache
def _shape(
    present: tuple[str, ...], has_subject: bool, shares_slot: bool, exclusive: bool
) -> tuple[str, str, str]:
    """For a write that has the `present` parameters, return its statement and its two templates.

    A parameter costs time in the driver and in Postgres, so the statement has only those.
    """
    own = {name: f"%({name})s" for name in present}
    number, lines, loss = _templates(own, exclusive)
    parts = defaultdict[str, object](lambda: "NULL", own, revision=SCHEMA_REVISION, format=number)
    parts.update(has_subject=has_subject, shares_slot=shares_slot, exclusive=exclusive)
    if displaces := exclusive and shares_slot:
        parts["loss"] = "%(loss)s"
    return _REMEMBER_AT_ONCE.format_map(parts), lines, loss if displaces else ""


def _templates(own: dict[str, Any], exclusive: bool) -> tuple[int, str, str]:
    """Return the commit's format, its lines, and the line for a fact that it may displace.

    They are what `line` gives for records with the fields in `own`, for Python's `%` to fill first.
    """
    said_at = own.get("said_at", f"%{_NOW}")
    seq, start = 2**63, datetime(1, 1, 2, tzinfo=UTC)  # To be found again in the lines.
    write = WriteRecord(
        *(seq, 1, "remember", said_at, "<slot>", own["fact"]),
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
        "<now>": _NOW,
        "<parent>": _PARENT,
        "<slot>": _SLOT,
        "<old>": _OLD,
        ',"wording":"<old wording>"': _OLD_WORDING,
    }

    def with_gaps(*records: CommitRecord | WriteRecord | EventRecord) -> str:
        text = "".join(map(line, records))
        text = text.replace(format_timestamp(start), own.get("valid_from", said_at))
        for stand_in, gap in gaps.items():
            text = text.replace(stand_in, f"%{gap}")
        return text

    return (
        write.format,
        with_gaps(commit, write, gain._replace(wording=write.wording)),
        with_gaps(loss._replace(wording="<old wording>")),
    )


def _old_claim(fact: str, claim: str, wording: str) -> Claim:
    if not claim:
        return ErasedClaim(fact)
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
    [period] = periods_of([(command.valid_from or said_at, FOREVER)])
    commit = {
        "seq": seq,
        "recorded_at": now,
        "actor": command.actor,
        "step": step,
        "message": command.message,
        "source": command.source,
    }
    write = construct_unchecked(
        Write,
        _PLAIN_WRITE | commit,
        said_at=said_at,
        derived_from=[],
        fact=new,
        exclusive=command.exclusive,
        valid_from=command.valid_from,
    )
    gain = construct_unchecked(
        Event,
        _PLAIN_GAIN | commit,
        said_at=said_at,
        derived_from=[],
        hash=commit_hash,
        fact_id=new.id,
        fact=new,
        periods=[period],
    )
    events = [gain]
    if old:
        loss = {"n": 2, "kind": "superseded", "ending": "superseded", "periods": [period]}
        events.append(
            construct_unchecked(Event, vars(gain) | loss, fact_id=old.id, fact=old, by=new)
        )
    return construct_unchecked(
        Receipt,
        _PLAIN_COMMIT | commit,
        hash=commit_hash,
        reverts=[],
        drops=[],
        erases=[],
        aliases=[],
        writes=[write],
        events=events,
        fact=construct_unchecked(Fact, vars(new), status="active", periods=[period], scope=scope),
        notes=[],
    )


# The fields that are the same for every write that comes this way.
_UNDRAWN = dict.fromkeys(("merged_by", "quote", "model", "inferred", "run"))
_PLAIN_WRITE = {**_UNDRAWN, "n": 1, "op": "remember", "old": None, "valid_to": None}
_PLAIN_WRITE |= dict.fromkeys(("whole_slot", "echo", "blocks"), False)
_PLAIN_GAIN = {**_UNDRAWN, "n": 1, "write": 1, "kind": "asserted", "cause": "remember"}
_PLAIN_GAIN |= dict.fromkeys(("by", "ending"))
_PLAIN_COMMIT = dict.fromkeys(("basis", "imported_at", "merges", "closes", "proposal"))
_PLAIN_COMMIT |= {"repeated": False}
