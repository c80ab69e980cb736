"""The keyword projection: a document for each wording of each fact, and its postings.

Documents are numbered in the order of the log. So the documents known at a past commit are a
prefix, and any build numbers them alike, which lets the vectors refer to them by number.
A branch's build has only the wordings that its ancestors did not have at the fork.

A *confirmation* is a write that said a fact. Most facts have only the one that gave them their
document, so that is kept in the document's row, and only the others have rows of their own.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

from ...ledger.base.canonical_json import canonical
from ...ledger.base.times import FOREVER, format_timestamp
from ...ledger.db.session import Session, array
from ...ledger.format.records import EventRecord, WriteRecord
from ...ledger.model.conversations import is_message
from ...ledger.model.ids import new_id
from ...ledger.model.mem0_memories import is_mem0_memory
from ...ledger.model.rendering import own_text
from ...ledger.model.results import ERASED, Claim, triple_text
from ...ledger.rules.events import LOSSES
from ...ledger.store.contents import Contents, References, in_runs
from ...ledger.store.heads import Head
from ...ledger.store.log import commits_at, event_records, writes_at
from ..base import BUILT, Build, LogProjection, ScopeBuilds, inherited_events, own_commits
from . import postings
from .cues import cues_of
from .dates import instant_term
from .erasing import erase_documents, stale_from
from .links import link_terms
from .metadata_index import metadata_terms
from .restated import moved_writes
from .tokenizer import STEMMER, spellings

if TYPE_CHECKING:
    from ...ledger.erasure.targets import Erasure

# No text gives rise to these terms. The first marks a pinned or profile fact, and the second is
# followed by a word of the name of a message's speaker.
BASIC = "!basic"
SPEAKER = "!said "

_VERSION = 2
_EVENTS_AT_ONCE = 1_000

_SELECT_INDEXED_WORDINGS = f"""
SELECT d.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT fact, wording FROM everwas.documents
    WHERE {BUILT} AND fact = wanted AND doc <= %(count)s ORDER BY seq) d
"""
_SELECT_TOTAL_LENGTH = f"""
SELECT total_length FROM everwas.documents WHERE {BUILT} AND doc = %(count)s
"""
# A declaration or an alias may have moved a write to a fact before the fact had any event.
_INSERT_DOCUMENTS = f"""
INSERT INTO everwas.documents (
    scope, build, doc, seq, total_length, length, fact, wording, subject, type, confidence,
    conversation, asks, erased, cues, terms, said_at, write, source, said_once)
SELECT %(scope)s, %(build)s, doc, seq, total_length, length, fact, decode(wording, 'hex'),
       subject, type, confidence, conversation, asks, erased, cues, decode(terms, 'hex'),
       said_at, write, source, said_once AND NOT EXISTS (
           SELECT FROM everwas.confirmations WHERE {BUILT} AND fact = r.fact OFFSET 0)
FROM jsonb_to_recordset(%(documents)s::jsonb) r (
    doc integer, seq bigint, total_length bigint, length integer, fact uuid, wording text,
    subject text, type text, confidence float8, conversation text, asks boolean, erased boolean,
    cues smallint, terms text, said_at timestamptz, write integer, source uuid, said_once boolean)
"""
_INSERT_CONFIRMATIONS = """
INSERT INTO everwas.confirmations
SELECT %(scope)s, %(build)s, r.* FROM jsonb_to_recordset(%(confirmations)s::jsonb) r (
    fact uuid, source uuid, seq bigint, write integer, said_at timestamptz)
"""
_SELECT_SAID_ONCE = f"""
SELECT d.doc, wanted FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT doc, said_once FROM everwas.documents
    WHERE {BUILT} AND fact = wanted ORDER BY seq OFFSET 0) d
WHERE said_once
"""
_CLEAR_SAID_ONCE = f"""
UPDATE everwas.documents SET said_once = false WHERE {BUILT} AND doc = ANY (%(docs)s::integer[])
"""

_FIELDS = (
    *("doc", "seq", "total_length", "length", "fact", "wording"),
    *("subject", "type", "confidence", "conversation", "asks", "erased", "cues", "terms"),
    *("write", "source"),
)
_SELECT_DOCUMENTS = f"""
SELECT {", ".join(_FIELDS)}, everwas.stamp(said_at), said_once FROM everwas.documents
WHERE {BUILT} AND doc > %(after)s ORDER BY doc LIMIT %(count)s
"""
# Postings and confirmations are not stored in the order of the log, so `verify` compares them by
# a salted sum of their hashes.
_SUM_CONFIRMATIONS = f"""
SELECT coalesce(sum(('x' || left(encode(sha256(convert_to(%(salt)s || row, 'UTF8')), 'hex'), 14))
                    ::bit(56)::bigint), 0)::text
FROM (
    SELECT concat_ws(' ', replace(fact::text || source, '-', ''), seq, write,
                     everwas.stamp(said_at))
    FROM everwas.confirmations WHERE {BUILT}) rows (row)
"""

_COUNT_DOCUMENTS_UP_TO = f"""
SELECT coalesce(max(doc), 0) FROM everwas.documents WHERE {BUILT} AND seq <= %(seq)s
"""
_REWIND = [
    f"DELETE FROM everwas.documents WHERE {BUILT} AND doc > %(kept)s",
    f"DELETE FROM everwas.confirmations WHERE {BUILT} AND seq > %(seq)s",
    f"""UPDATE everwas.builds SET checkpoint = least(checkpoint, %(seq)s), items = %(kept)s
        WHERE {BUILT}""",
]

_UNCONFIRMED: dict[str, Any] = dict.fromkeys(("source", "write", "said_at"))

_Rows = list[dict[str, Any]]
_EventAndWrite = tuple[EventRecord, WriteRecord | None]


class _Batch(NamedTuple):
    """What some events add to a build."""

    documents: _Rows
    counts: list[Counter[str]]  # Of each document's terms.
    confirmations: _Rows
    changed: set[str]  # The facts that had been heard of before.

    def unordered_rows(self) -> Iterator[bytes]:
        """Spell the postings and confirmations as they go into a checksum."""
        for document, counts in zip(self.documents, self.counts, strict=True):
            doc, length = document["doc"], document["length"]
            yield from (t.encode() + postings.pack(doc, n, length) for t, n in counts.items())
        for confirmation in self.confirmations:
            yield "{fact}{source} {seq} {write} {said_at}".format(**confirmation).encode()


def meaning(claim: Claim) -> str:
    """Return the text of a fact that is sent to an embedding model."""
    if is_message(claim) or _by_text_alone(claim):
        return claim.text
    predicate = claim.predicate and claim.predicate.replace("_", " ").lower()
    triple, text = triple_text(claim.subject, predicate, claim.object), own_text(claim)
    if text is None:
        return triple
    # A text such as "She moved there" needs its triple, and one that repeats it does not.
    named = (claim.subject, None if claim.object is None else triple_text(None, None, claim.object))
    return text if all(name in text for name in named if name) else f"{triple}: {text}"


def _by_text_alone(claim: Claim) -> bool:
    """Whether the fact's writer has asked that its subject, predicate and object not be indexed."""
    return claim.metadata.get("index_text_only") is True or is_mem0_memory(claim)


class Keywords(LogProjection):
    """The inverted index for BM25, and the confirmations: who said each fact, and when."""

    name = "keywords"
    tables = ("documents", "postings", "confirmations")

    def __init__(self, language: str) -> None:
        self.language = language
        self.variant = f"{_VERSION} {language} {STEMMER}"

    @classmethod
    def erase(cls, session: Session, head: Head, builds: ScopeBuilds, erased: "Erasure") -> None:
        for branch, build in builds:
            erase_documents(
                session, head._replace(branch=branch), build, erased, source_key(ERASED, "")
            )

    @classmethod
    def rewind(cls, session: Session, head: Head, build: Build, seq: int) -> None:
        kept = session.value(_COUNT_DOCUMENTS_UP_TO, build.params(head, seq=seq))
        postings.rewind(session, build.params(head), kept)
        for statement in _REWIND:
            session.rows(statement, build.params(head, seq=seq, kept=kept))

    def _replaces(self, build: Build) -> bool:
        """Version 1 had a build for each zone, one spelling of a word, and no metadata or links."""
        return build.variant.startswith(f"1 {self.language} ")

    def _apply(self, session: Session, head: Head, build: Build, end: int) -> int:
        added, params = 0, build.params(head)
        appender = postings.Appender(session, params)
        for batch in self._rows(session, head, build, end):
            for document, counts in zip(batch.documents, batch.counts, strict=True):
                appender.add(document["doc"], document["length"], counts)
            session.rows(_INSERT_DOCUMENTS, params | {"documents": canonical(batch.documents)})
            if batch.confirmations:
                confirmations = canonical(batch.confirmations)
                session.rows(_INSERT_CONFIRMATIONS, params | {"confirmations": confirmations})
            if outdated := _said_once(session, params, batch.changed):
                session.rows(_CLEAR_SAID_ONCE, params | {"docs": array(map(str, outdated))})
            added += len(batch.documents)
        appender.flush()
        return added

    def fault(self, session: Session, head: Head, build: Build) -> str | None:
        empty, salt = build._replace(checkpoint=head.forked_at, items=0), new_id()
        count, total, params = 0, 0, build.params(head)
        stale = stale_from(session, head, build)
        for batch in self._rows(session, head, empty, build.checkpoint):
            window = {"after": count, "count": len(batch.documents)}
            stored = session.rows(_SELECT_DOCUMENTS, params | window)
            for document, row in zip_longest(batch.documents, stored):
                if row and stale and document["doc"] >= stale:
                    document["total_length"] = row[_FIELDS.index("total_length")]
                fields = tuple(document[name] for name in (*_FIELDS, "said_at"))
                if row not in ((*fields, document["said_once"]), (*fields, False)):
                    return f"fact {document['fact'][:8]}"
            if outdated := _said_once(session, params, batch.changed):
                return f"fact {min(outdated.values())[:8]}"
            count += len(batch.documents)
            total += _checksum(salt, batch.unordered_rows())
        if count != build.items or session.rows(
            _SELECT_DOCUMENTS, params | {"after": count, "count": 1}
        ):
            return "the number of its texts"
        total -= int(session.value(_SUM_CONFIRMATIONS, params | {"salt": salt}))
        total -= _checksum(salt, postings.in_order(session, params))
        return "its terms or sources" if total else None

    def _rows(self, session: Session, head: Head, build: Build, end: int) -> Iterator[_Batch]:
        """Yield the documents and confirmations that follow the checkpoint, a batch at a time."""
        count = build.items
        total = session.value(_SELECT_TOTAL_LENGTH, build.params(head, count=count)) or 0
        own = own_commits(head)
        said = _with_writes(session, own, event_records(session, own, build.checkpoint, end))
        for batch, contents in in_runs(session, head, said, _content_needed, _EVENTS_AT_ONCE):
            facts = {event.fact for event, _ in batch}
            known = set(
                session.rows(
                    _SELECT_INDEXED_WORDINGS, build.params(head, facts=array(facts), count=count)
                )
            )
            known.update((e.fact, e.wording) for e in inherited_events(session, head, facts))
            heard_of = {fact for fact, _ in known}
            made = _Batch([], [], [], set())
            sources: dict[tuple[str | None, str], str] = {}
            for event, write in batch:
                if event.fact in heard_of:
                    made.changed.add(event.fact)
                heard_of.add(event.fact)
                confirmation = write and _confirmation(event, write, contents, sources)
                if (event.fact, event.wording) not in known:
                    known.add((event.fact, event.wording))
                    at = write.said_at if write else _time_of(session, own, event)
                    document, counts = self._document(contents.claim(event.fact, event.wording), at)
                    count, total = count + 1, total + document["length"]
                    document.update(confirmation or _UNCONFIRMED, doc=count, total_length=total)
                    lasting = bool(confirmation) and _holds_from(at, event)
                    document.update(seq=event.seq, wording=event.wording, said_once=lasting)
                    made.documents.append(document)
                    made.counts.append(counts)
                elif confirmation:
                    made.confirmations.append(confirmation)
            for document in made.documents:
                document["said_once"] &= document["fact"] not in made.changed
            yield made
        for moved in moved_writes(session, head, build.checkpoint, end):
            confirmations = [_confirmation_of_moved(*pair) for pair in moved]
            yield _Batch([], [], confirmations, {each["fact"] for each in confirmations})

    def _document(self, claim: Claim, said_at: datetime) -> tuple[dict[str, Any], Counter[str]]:
        message = is_message(claim)
        words = spellings("" if claim.erased else claim.text, self.language)
        counts, written = _count_terms(words)
        triple = triple_text(claim.subject, claim.predicate, None if message else claim.object)
        if triple and triple != claim.text and not _by_text_alone(claim):
            in_triple, written_in_triple = _count_terms(spellings(triple, self.language))
            counts, written = counts | in_triple, written | written_in_triple
        if message:
            counts[instant_term(said_at)] = 1
            if claim.subject != claim.object["role"]:
                counts.update(SPEAKER + word[:80] for word in str(claim.subject).casefold().split())
        if claim.type == "profile_fact" or claim.metadata.get("pinned") is True:
            counts[BASIC] = 1
        counts.update(dict.fromkeys([*metadata_terms(claim.metadata), *link_terms(claim)], 1))
        document = {
            "fact": claim.id,
            "length": written.total(),
            "terms": postings.pack_terms(sorted(counts)),
            "subject": claim.subject,
            "type": claim.type,
            "confidence": claim.confidence,
            "conversation": str(claim.object["conversation"]) if message else None,
            "asks": "?" in claim.text or "\uff1f" in claim.text,
            "erased": claim.erased,
            "cues": cues_of(claim),
        }
        return document, counts


def source_key(source: Any, actor: str) -> str:
    """Identify a write's source, so that the ranking can count a fact's distinct sources.

    The same words are one source whoever relays them. A write with no source counts its actor.
    """
    origin = ["actor", actor] if source is None else ["source", source]
    return hashlib.sha256(canonical(origin).encode()).hexdigest()[:32]


def _count_terms(words: list[tuple[str, ...]]) -> tuple[Counter[str], Counter[str]]:
    """Count all the terms of these words, and those as written, which make up a text's length."""
    return Counter(chain.from_iterable(words)), Counter([word[0] for word in words])


def _with_writes(
    session: Session, head: Head, events: Iterator[EventRecord]
) -> Iterator[_EventAndWrite]:
    while page := list(islice(events, _EVENTS_AT_ONCE)):
        writes = writes_at(session, head, {(e.seq, e.write) for e in page if e.write})
        by_place = {write[:2]: write for write in writes}
        yield from ((event, by_place.get((event.seq, event.write or 0))) for event in page)


def _confirms(event: EventRecord) -> bool:
    """Whether the event comes from someone saying that the fact holds."""
    return event.kind not in LOSSES and event.cause in ("remember", "supersede", "correct")


def _holds_from(moment: datetime, event: EventRecord) -> bool:
    """Whether an event that confirms a fact has it hold from `moment` on, with no end."""
    return any(start <= moment and end == FOREVER for start, end in event.spans)


def _said_once(session: Session, params: dict[str, Any], facts: set[str]) -> dict[int, str]:
    """Find the documents of these facts that have the hint `said_once`, each with its fact."""
    return dict(session.rows(_SELECT_SAID_ONCE, params | {"facts": array(facts)}) if facts else ())


def _checksum(salt: str, rows: Iterable[bytes]) -> int:
    start = salt.encode()
    return sum(int.from_bytes(hashlib.sha256(start + row).digest()[:7]) for row in rows)


def _content_needed(said: _EventAndWrite) -> References:
    event, write = said
    source = write.source if write and _confirms(event) else None
    return [event.fact], [digest for digest in (event.wording, source) if digest]


def _confirmation(
    event: EventRecord,
    write: WriteRecord,
    contents: Contents,
    sources: dict[tuple[str | None, str], str],
) -> dict[str, Any] | None:
    """Make the event's confirmation, if it is one. `sources` is a cache of their keys."""
    if not _confirms(event) or write.echo or event.fact in contents.erased:
        return None
    if (origin := (write.source, write.actor)) not in sources:
        source = ERASED if write.source in contents.erased else contents.value(write.source)
        sources[origin] = source_key(source, write.actor)
    return {
        "fact": event.fact,
        "source": sources[origin],
        "seq": event.seq,
        "write": write.n,
        "said_at": format_timestamp(write.said_at),
    }


def _confirmation_of_moved(restatement: WriteRecord, write: WriteRecord) -> dict[str, Any]:
    """It counts its actor as its source, since no event leads an erasure of the source here."""
    return {
        "fact": restatement.fact,
        "source": source_key(None, write.actor),
        "seq": restatement.seq,
        "write": restatement.n,
        "said_at": format_timestamp(write.said_at),
    }


def _time_of(session: Session, head: Head, event: EventRecord) -> datetime:
    """For a message that an alias has renamed, this is when it began to hold."""
    if event.spans and event.kind not in LOSSES:
        return event.spans[0][0]
    return commits_at(session, head, [event.seq])[0].recorded_at
