"""The keyword projection: a document for each wording of each fact, and its postings.

Documents are numbered in the order of the log. So the documents known at a past commit are a
prefix, and any build numbers them alike, which lets the vectors refer to them by number.
A branch's build has only the wordings that its ancestors did not have at the fork.
"""

import hashlib
from collections import Counter
from datetime import tzinfo
from itertools import islice
from typing import Any

from ...ledger.blame import events_of
from ...ledger.database import Session, array
from ...ledger.heads import Head
from ...ledger.log import describe, event_records
from ...ledger.messages import is_message
from ...ledger.phrases import own_text
from ...ledger.rules.effects import LOSSES
from ...ledger.times import day_in, stamp
from ...ledger.values import canonical
from ...ledger.words import Claim, Event, triple_text
from ..builds import BUILT, Build, LogProjection
from .terms import date_terms, terms

# Terms that no text gives rise to.
BASIC = "!basic"
SPEAKER = "!said "

_VERSION = 1
_EVENTS_AT_ONCE = 1_000

_KNOWN = f"""
SELECT d.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT fact, wording FROM everwas.documents WHERE {BUILT} AND fact = wanted ORDER BY seq) d
"""
_TOTAL = f"SELECT total_length FROM everwas.documents WHERE {BUILT} ORDER BY doc DESC LIMIT 1"
_ADD = """
WITH documents AS (
    INSERT INTO everwas.documents
    SELECT %(scope)s, %(build)s, doc, seq, total_length, length, fact, decode(wording, 'hex'),
           subject, type, confidence, conversation, asks
    FROM jsonb_to_recordset(%(documents)s::jsonb) r (
        doc integer, seq bigint, total_length bigint, length integer, fact uuid, wording text,
        subject text, type text, confidence float8, conversation text, asks boolean)
), postings AS (
    INSERT INTO everwas.postings
    SELECT %(scope)s, %(build)s, doc, term.value::integer, length, term.key
    FROM jsonb_to_recordset(%(documents)s::jsonb) r (doc integer, length integer, terms jsonb),
         jsonb_each_text(terms) term
)
INSERT INTO everwas.confirmations
SELECT %(scope)s, %(build)s, r.* FROM jsonb_to_recordset(%(confirmations)s::jsonb) r (
    fact uuid, source uuid, seq bigint, write integer, said_at timestamptz)
"""


def meaning(claim: Claim) -> str:
    """The text that stands for a fact before a model."""
    if is_message(claim):
        return claim.text
    predicate = claim.predicate and claim.predicate.replace("_", " ").lower()
    triple, text = triple_text(claim.subject, predicate, claim.object), own_text(claim)
    if text is None:
        return triple
    # A text such as "She moved there" needs its triple, and one that repeats it does not.
    named = (claim.subject, None if claim.object is None else triple_text(None, None, claim.object))
    return text if all(name in text for name in named if name) else f"{triple}: {text}"


class Keywords(LogProjection):
    name = "keywords"
    tables = ("documents", "postings", "confirmations")

    def __init__(self, language: str, zone: tzinfo) -> None:
        self.language = language
        self._zone = zone
        self.variant = f"{_VERSION} {language} {zone}"

    def _apply(self, session: Session, head: Head, build: Build, end: int) -> int:
        count, total = build.items, session.value(_TOTAL, build.params(head)) or 0
        records = event_records(session, head, build.checkpoint, end)
        while batch := list(islice(records, _EVENTS_AT_ONCE)):
            facts = {record.fact for record in batch}
            known = set(session.rows(_KNOWN, build.params(head, facts=array(facts))))
            if head.ancestors:
                inherited = events_of(session, head, facts, head.forked_at)
                known.update((event.fact, event.wording) for event in inherited)
            events = (event for commit in describe(session, head, batch) for event in commit.events)
            documents: list[dict[str, Any]] = []
            confirmations: list[dict[str, Any]] = []
            for record, event in zip(batch, events, strict=True):
                if event.kind not in LOSSES and event.cause in ("remember", "supersede", "correct"):
                    confirmations.append(_confirmation(event))
                if (record.fact, record.wording) not in known:
                    known.add((record.fact, record.wording))
                    document = self._document(event)
                    count, total = count + 1, total + document["length"]
                    place = {"doc": count, "total_length": total, "wording": record.wording}
                    documents.append(document | place)
            rows = {"documents": canonical(documents), "confirmations": canonical(confirmations)}
            session.rows(_ADD, build.params(head, **rows))
        return count - build.items

    def _document(self, event: Event) -> dict[str, Any]:
        claim, message = event.fact, is_message(event.fact)
        counts = Counter(terms(claim.text, self.language))
        triple = triple_text(claim.subject, claim.predicate, None if message else claim.object)
        counts |= Counter(terms(triple, self.language))
        length = counts.total()
        if message:
            counts.update(date_terms(day_in(self._zone, event.said_at)))
            if claim.subject != claim.object["role"]:
                counts.update(SPEAKER + word[:80] for word in str(claim.subject).casefold().split())
        if claim.type == "profile_fact" or claim.metadata.get("pinned") is True:
            counts[BASIC] = 1
        return {
            "seq": event.seq,
            "fact": claim.id,
            "length": length,
            "terms": counts,
            "subject": claim.subject,
            "type": claim.type,
            "confidence": claim.confidence,
            "conversation": str(claim.object["conversation"]) if message else None,
            "asks": "?" in claim.text or "\uff1f" in claim.text,
        }


def _confirmation(event: Event) -> dict[str, Any]:
    """The same words are one source whoever relays them. With no source, the actor is one."""
    origin = ["actor", event.actor] if event.source is None else ["source", event.source]
    source = hashlib.sha256(canonical(origin).encode()).hexdigest()[:32]
    when = {"seq": event.seq, "write": event.write, "said_at": stamp(event.said_at)}
    return {"fact": event.fact_id, "source": source, **when}
