"""Blame: the history of one fact, read from the log without any projection."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import overload

from ..db.session import Session, array
from ..errors import NotFound
from ..format.records import EventRecord, WriteRecord
from ..model.results import Claim, Event, Fact, Write, fact_of
from ..rules.intervals import Spans
from ..store.aliases import current_claim, renamed_writes
from ..store.contents import Contents
from ..store.heads import Head
from ..store.hydration import describe
from ..store.log import (
    EVENT_COLUMNS,
    IN_SEGMENT,
    LATEST_EVENT,
    WRITE_COLUMNS,
    of_fact,
    query_segments,
)
from ..store.reverts import read_reverts, undone_by

_SELECT_EVENTS_OF_FACTS = f"""
SELECT e.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT {EVENT_COLUMNS} FROM everwas.events
    WHERE {IN_SEGMENT} AND {of_fact("wanted")} AND seq <= %(end)s
    ORDER BY seq, write NULLS FIRST, n) e
"""
_SELECT_WRITES_OF_FACT = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes
WHERE {IN_SEGMENT} AND {of_fact("%(fact)s::uuid")} AND seq <= %(end)s AND op <> 'restate'
ORDER BY said_at
"""
_SELECT_EVENTS_SUPERSEDED_BY_FACT = f"""
SELECT e.* FROM unnest(%(seqs)s::bigint[]) wanted, LATERAL (
    SELECT {EVENT_COLUMNS} FROM everwas.events
    WHERE {IN_SEGMENT} AND seq = wanted AND by = %(fact)s::uuid AND kind = 'superseded'
    ORDER BY n) e
"""
_SELECT_LATEST_WORDINGS = f"""
SELECT wanted, e.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT wording FROM everwas.events
    WHERE {IN_SEGMENT} AND {of_fact("wanted")} AND seq <= %(end)s {LATEST_EVENT}) e
"""


@dataclass(frozen=True)
class Grounds:
    """A premise that a write of the fact named.

    Attributes:
        seq: The commit that holds the write.
        n: The write's number in that commit.
        scope: The premise's scope, or None if that is gone or the caller may not read it.
        fact_id: The premise's id.
        fact: The premise as it stands now, or None if it is erased or cannot be read.
    """

    seq: int
    n: int
    scope: str | None
    fact_id: str
    fact: Fact | None


@dataclass(frozen=True)
class Blame(Sequence[Event]):
    """The history of one fact. As a sequence, it is the fact's `events`, oldest first.

    Attributes:
        fact: The fact as it stands at the point that was asked about.
        events: Every change to the fact, oldest first.
        replaced: The events in which other facts lost time to this one.
        replaced_by: The facts that took time from this one, or at which its time stops.
        idle: The writes of this fact that changed nothing about it, such as a late arrival that a
            newer statement had already overtaken.
        reverted: The `(seq, n)` of each write behind these events and idle writes that has been
            reverted.
        premises: The facts that those writes were derived from.
    """

    fact: Fact
    events: list[Event]
    replaced: list[Event]
    replaced_by: list[Claim]
    idle: list[Write]
    reverted: list[tuple[int, int]]
    premises: list[Grounds] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.events)

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    @overload
    def __getitem__(self, index: int) -> Event: ...
    @overload
    def __getitem__(self, index: slice) -> list[Event]: ...
    def __getitem__(self, index: int | slice) -> Event | list[Event]:
        return self.events[index]


def blame(session: Session, head: Head, prefix: str, seq: int, moment: datetime) -> Blame:
    """Return the history, up to commit `seq`, of the fact whose id starts with `prefix`.

    The fact's status is that at `moment`. Raises `NotFound` if the fact was not yet known at `seq`.
    """
    contents = Contents(session, head)
    claim = current_claim(session, head, contents, prefix, seq)
    own_records = events_of(session, head, [claim.fact], seq)
    # What was said of it under other names belongs to its history too.
    renamed = renamed_writes(session, head, contents, claim.fact, seq)
    earlier = events_of(session, head, set(renamed.values()), seq) if renamed else []
    earlier = [e for e in earlier if renamed.get((e.seq, e.write or 0)) == e.fact]
    rows = query_segments(session, head, _SELECT_WRITES_OF_FACT, fact=claim.fact, end=seq)
    writes = [WriteRecord(*row) for row in rows]
    seqs = list({record.seq for record in (*own_records, *writes)})
    rows = query_segments(
        session, head, _SELECT_EVENTS_SUPERSEDED_BY_FACT, fact=claim.fact, seqs=seqs
    )
    displaced = [EventRecord(*row) for row in rows]
    undone = undone_by(read_reverts(session, head), seq)

    commits = describe(session, head, earlier + own_records + displaced, writes)
    events = [event for commit in commits for event in commit.events]
    own_events = [event for event in events if event.fact_id == claim.fact]
    of_its_own = {(event.seq, event.n) for event in (*earlier, *own_records)}
    effective = {(event.seq, event.write) for event in own_events}
    own_writes = [
        write for commit in commits for write in commit.writes if write.fact.id == claim.fact
    ]
    if not own_events and not own_writes:
        raise NotFound(f"fact {claim.fact[:8]} was not known yet at #{seq}")
    return Blame(
        fact=fact_after(head, (own_events or own_writes)[-1].fact, own_records, moment),
        events=[event for event in events if (event.seq, event.n) in of_its_own],
        replaced=[event for event in events if (event.seq, event.n) not in of_its_own],
        replaced_by=claims_at(
            session, head, list({e.by.id: None for e in own_events if e.by}), seq
        ),
        idle=[write for write in own_writes if (write.seq, write.n) not in effective],
        reverted=[(w.seq, w.n) for c in commits for w in c.writes if undone.has(w.seq, w.n)],
    )


def fact_at(session: Session, head: Head, claim: Claim, seq: int, moment: datetime) -> Fact:
    """Return the fact as commit `seq` left it, with its status at `moment`."""
    events = events_of(session, head, [claim.id], seq)
    if events:
        [claim] = claims_at(session, head, [claim.id], seq)
    return fact_after(head, claim, events, moment)


def wordings_at(
    session: Session, head: Head, facts: Collection[str], seq: int
) -> dict[str, str | None]:
    """Map each of `facts` that was known at commit `seq` to the digest of its wording then."""
    asked = facts and seq
    return dict(
        query_segments(session, head, _SELECT_LATEST_WORDINGS, facts=array(facts), end=seq)
        if asked
        else []
    )


def claims_at(session: Session, head: Head, facts: list[str], seq: int) -> list[Claim]:
    """Return the claims of `facts`, in the same order, as they were worded at commit `seq`."""
    worded = wordings_at(session, head, facts, seq)
    contents = Contents(session, head)
    contents.load(facts, filter(None, worded.values()))
    return [contents.claim(fact, worded.get(fact)) for fact in facts]


def events_of(session: Session, head: Head, facts: Iterable[str], seq: int) -> list[EventRecord]:
    """Return the events of `facts` up to commit `seq`, in the order of the log."""
    rows = query_segments(session, head, _SELECT_EVENTS_OF_FACTS, facts=array(facts), end=seq)
    return sorted(map(EventRecord._make, rows), key=lambda event: (event.seq, event.n))


def fact_after(head: Head, claim: Claim, events: list[EventRecord], moment: datetime) -> Fact:
    """Replay a fact's `events` to find its periods, and its status at `moment`."""
    spans: Spans = []
    for event in events:
        event.apply_to(spans)
    ending = events[-1].ending if events else None
    return fact_of(head.scope_name, claim, spans, ending, moment)
