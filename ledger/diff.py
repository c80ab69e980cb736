"""What changed between two points, worked out from the events between them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal

from .blame import claims_at
from .commits import describe
from .contents import erased_among
from .database import Session
from .heads import Head
from .log import event_records
from .records import EventRecord
from .rules.effects import LOSSES, Cause
from .rules.spans import Net, Spans, add, common, remove, without
from .words import Claim, Event, Origin, Period

ChangeKind = Literal["created", "invalidated", "reconfirmed"]
CHANGE_KINDS: dict[str, ChangeKind] = {
    "asserted": "created",
    "reconfirmed": "reconfirmed",
    "retracted": "invalidated",
    "superseded": "invalidated",
}


@dataclass(frozen=True, kw_only=True)
class Change(Origin):
    """Time that a fact gained or lost. `previous_text` is set where the change reworded it.

    Between two branches, `only_at_start` marks a change that stands for the absence of one made on
    the starting side. Its origin is that of the absent change.
    """

    kind: ChangeKind
    fact_id: str
    fact: Claim
    periods: list[Period] = field(hash=False)
    retroactive: bool
    cause: Cause
    by: Claim | None
    previous_text: str | None = None
    only_at_start: bool = False


@dataclass(frozen=True)
class Supersession:
    old: Claim
    new: Claim
    seq: int
    step: str | None
    cause: Cause


@dataclass(frozen=True)
class Diff:
    """The changes in `(start, end]`, oldest first. It is false when there are none."""

    start: int
    end: int
    changes: list[Change]
    supersessions: list[Supersession]

    def __bool__(self) -> bool:
        return bool(self.changes)

    @property
    def created(self) -> list[Change]:
        return [change for change in self.changes if change.kind == "created"]

    @property
    def invalidated(self) -> list[Change]:
        return [change for change in self.changes if change.kind == "invalidated"]

    @property
    def reconfirmed(self) -> list[Change]:
        return [change for change in self.changes if change.kind == "reconfirmed"]


def diff(session: Session, head: Head, start: int, end: int) -> Diff:
    return describe_diff(session, head, start, end, lasting_events(session, head, start, end))


def lasting_events(session: Session, head: Head, start: int, end: int) -> list[EventRecord]:
    """The events that a diff shows, in the order of the log. This reads no content."""
    lives: dict[str, list[EventRecord]] = defaultdict(list)
    for record in event_records(session, head, start, end):
        lives[record.fact].append(record)
    shown = {fact: lasting for fact, life in lives.items() if (lasting := _lasting(life))}
    hidden = erased_among(session, head, shown)
    kept = (record for fact, life in shown.items() if fact not in hidden for record in life)
    records = (_past_vanished(record, lives, shown) for record in kept)
    return sorted(records, key=lambda record: record[:2])


def describe_diff(
    session: Session, head: Head, start: int, end: int, records: list[EventRecord]
) -> Diff:
    events = [event for commit in describe(session, head, records) for event in commit.events]

    firsts = {record.fact: record for record in reversed(records)}
    reconfirmed = [fact for fact, first in firsts.items() if first.kind == "reconfirmed"]
    texts = {claim.id: claim.text for claim in claims_at(session, head, reconfirmed, start)}
    changes: list[Change] = []
    for event in events:
        changes.append(_change(event, texts.get(event.fact_id)))
        texts[event.fact_id] = event.fact.text
    replaced = {
        (event.seq, event.fact_id, event.by.id): Supersession(
            event.fact, event.by, event.seq, event.step, event.cause
        )
        for event in events
        if event.kind == "superseded" and event.by
    }
    return Diff(start, end, changes, list(replaced.values()))


def _lasting(life: list[EventRecord]) -> list[EventRecord]:
    """One fact's events, less those that left its periods as they were."""
    net = Net()
    standing: list[EventRecord] = []
    for event in life:
        if event.kind == "reconfirmed" and not event.spans and not net.gained:
            standing.append(event)
        (net.lose if event.kind in LOSSES else net.gain)(event.spans)
    if not net:
        return standing
    commits = groupby(life, key=lambda event: event.seq)
    return [event for _, events in commits for event in _less_regained(list(events))]


def _less_regained(events: list[EventRecord]) -> list[EventRecord]:
    """Time that one commit takes and gives back, as in restating a fact, was never seen to go."""
    gone: Spans = []
    regained: list[Spans] = []
    for event in events:
        if event.kind in LOSSES:
            add(gone, event.spans)
        regained.append([] if event.kind in LOSSES else remove(gone, event.spans))
    back: Spans = []
    kept: list[EventRecord] = []
    for event, again in zip(reversed(events), reversed(regained), strict=True):
        add(back, again)
        spans = without(event.spans, remove(back, event.spans) if event.kind in LOSSES else again)
        if spans or event.kind == "reconfirmed":
            kept.append(event._replace(spans=spans))
    return kept[::-1]


def _past_vanished(
    event: EventRecord, lives: dict[str, list[EventRecord]], shown: dict[str, list[EventRecord]]
) -> EventRecord:
    """Where the successor came and went too, name the fact that has the time in the end."""
    last = event
    while last.by and last.by not in shown:
        onward = (
            later
            for later in lives.get(last.by, ())
            if later.kind == "superseded"
            and later[:2] > last[:2]
            and common(later.spans, event.spans)
        )
        if (found := next(onward, None)) is None:
            return event
        last = found
    return event if last.by == event.fact else event._replace(by=last.by)


def _change(event: Event, previous_text: str | None) -> Change:
    change = Change(
        **{name: getattr(event, name) for name in Origin.__dataclass_fields__},
        kind=CHANGE_KINDS[event.kind],
        fact_id=event.fact_id,
        fact=event.fact,
        periods=event.periods,
        retroactive=event.retroactive,
        cause=event.cause,
        by=event.by,
    )
    reworded = previous_text not in (None, event.fact.text)
    return replace(change, previous_text=previous_text) if reworded else change
