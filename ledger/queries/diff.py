"""What changed between two points, worked out from the events between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from ..db.session import Session
from ..format.records import EventRecord, LogRecord
from ..model.results import Claim, Event, Origin, Period
from ..rules.events import LOSSES, Cause
from ..rules.intervals import Net, Spans, add, common, remove, without
from ..store.contents import ContentCache, Contents, erased_among
from ..store.heads import Head
from ..store.hydration import assemble, describe
from ..store.log import event_records, hash_order
from .blame import events_of, wordings_at

ChangeKind = Literal["created", "invalidated", "reconfirmed"]
_Lives = dict[str, list[EventRecord]]  # Events by their fact.
CHANGE_KINDS: dict[str, ChangeKind] = {
    "asserted": "created",
    "reconfirmed": "reconfirmed",
    "retracted": "invalidated",
    "superseded": "invalidated",
}


@dataclass(frozen=True, kw_only=True)
class Change(Origin):
    """Time that a fact gained or lost.

    Where the change reworded the fact, `previous` is the claim as it was, and `previous_text` is
    set if the text itself differs.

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
    previous: Claim | None = None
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


def diff_of_next(
    session: Session, parent: Head, records: list[LogRecord], cache: ContentCache
) -> Diff:
    """The diff of the commit after `parent`, from its records, which need not be stored."""
    events = [record for record in records if isinstance(record, EventRecord)]
    others = [record for record in records if not isinstance(record, EventRecord)]
    lasting = _lasting_among(session, parent, parent.seq, events)
    [commit] = assemble(sorted([*others, *lasting], key=hash_order), cache)
    return _summarise(session, parent, parent.seq, commit.seq, commit.events)


def lasting_events(session: Session, head: Head, start: int, end: int) -> list[EventRecord]:
    """The events that a diff shows, in the order of the log. This reads no content."""
    return _lasting_among(session, head, start, event_records(session, head, start, end))


def describe_diff(
    session: Session, head: Head, start: int, end: int, records: list[EventRecord]
) -> Diff:
    events = [event for commit in describe(session, head, records) for event in commit.events]
    return _summarise(session, head, start, end, events)


def _lasting_among(
    session: Session, head: Head, start: int, events: Iterable[EventRecord]
) -> list[EventRecord]:
    lives: dict[str, list[EventRecord]] = defaultdict(list)
    for record in events:
        lives[record.fact].append(record)
    shown = {fact: _lasting(life) for fact, life in lives.items()}
    for last in _hidden_rewordings(session, head, start, lives, shown):
        shown[last.fact].append(last._replace(kind="reconfirmed", spans=[], by=None))
    shown = {fact: lasting for fact, lasting in shown.items() if lasting}
    hidden = erased_among(session, head, shown)
    kept = (record for fact, life in shown.items() if fact not in hidden for record in life)
    records = (_past_vanished(record, lives, shown) for record in kept)
    return sorted(records, key=lambda record: record[:2])


def _hidden_rewordings(
    session: Session, head: Head, start: int, lives: _Lives, shown: _Lives
) -> Iterator[EventRecord]:
    """The last event of each fact that holds in new words, though the events that say so cancel."""
    unshown = [f for f, life in lives.items() if not shown[f] or shown[f][-1][:2] != life[-1][:2]]
    was = wordings_at(session, head, unshown, start)
    was |= {fact: shown[fact][-1].wording for fact in unshown if shown[fact]}
    held: dict[str, Spans] = {f: [] for f in was if was[f] != lives[f][-1].wording}
    for event in events_of(session, head, held, start) if held else ():
        event.apply_to(held[event.fact])
    for fact, spans in held.items():
        for event in lives[fact]:
            event.apply_to(spans)
        if spans:
            yield lives[fact][-1]


def _summarise(session: Session, head: Head, start: int, end: int, events: list[Event]) -> Diff:
    known = wordings_at(session, head, {event.fact_id for event in events}, start)
    (contents := Contents(session, head)).load(known, filter(None, known.values()))
    worded = {fact: contents.claim(fact, wording) for fact, wording in known.items()}
    changes: list[Change] = []
    for event in events:
        changes.append(_change(event, worded.get(event.fact_id)))
        worded[event.fact_id] = event.fact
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


def _change(event: Event, before: Claim | None) -> Change:
    previous = before if before != event.fact else None
    return Change(
        **{name: getattr(event, name) for name in Origin.__dataclass_fields__},
        kind=CHANGE_KINDS[event.kind],
        fact_id=event.fact_id,
        fact=event.fact,
        periods=event.periods,
        retroactive=event.retroactive,
        cause=event.cause,
        by=event.by,
        previous=previous,
        previous_text=previous.text if previous and previous.text != event.fact.text else None,
    )
