"""Diff: what changed between two commits of a branch, worked out from the events between them.

A diff leaves out what cancels. If a fact's events leave its periods as they were, as when it was
asserted and then retracted, the diff does not show them. The other events are called "lasting".
"""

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
_RecordsByFact = dict[str, list[EventRecord]]
CHANGE_KINDS: dict[str, ChangeKind] = {
    "asserted": "created",
    "reconfirmed": "reconfirmed",
    "retracted": "invalidated",
    "superseded": "invalidated",
}


@dataclass(frozen=True, kw_only=True)
class Change(Origin):
    """One entry of a diff: valid time that a fact gained or lost, or a new wording.

    A change also has the fields that say where it came from: `seq`, `recorded_at`, `said_at`,
    `actor`, `step`, `message`, `source`, `merged_by`, `quote`, `model`, `inferred`, `run` and
    `derived_from`.

    Attributes:
        kind: `created` if the fact gained time, `invalidated` if it lost time, and `reconfirmed` if
            it was said again or reworded.
        fact_id: The id of the fact that changed.
        fact: The fact's claim, as it was worded after the change.
        periods: The valid time that the fact gained or lost.
        retroactive: Whether the change reaches valid time before the moment when it was said.
        cause: The operation of the write, or `late_arrival`, or `revert`, as for an `Event`.
        by: The fact that took the lost time, or at which the gained time stops, if there is one.
        previous_text: The earlier text, if the change gave the fact a different text.
        previous: The claim as it was before, if the change reworded the fact in any way.
        only_at_start: In a diff between two branches, true if this entry stands for the absence of
            a change that only the starting branch has. Its origin is that of the absent change.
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
    """One fact taking the place of another, as a diff reports it.

    Attributes:
        old: The fact that lost time.
        new: The fact that took that time.
        seq: The number of the commit in which this happened.
        step: The label of that commit's step, if it has one.
        cause: The operation of the write, or `late_arrival`, or `revert`, as for an `Event`.
    """

    old: Claim
    new: Claim
    seq: int
    step: str | None
    cause: Cause


@dataclass(frozen=True)
class Diff:
    """What changed between two points in a scope's history. It is false if nothing changed.

    Attributes:
        start: The number of the commit at the start. Its own changes are not included.
        end: The number of the commit at the end. Its own changes are included.
        changes: The changes, oldest first.
        supersessions: Each pair of facts in which one took the place of the other.
    """

    start: int
    end: int
    changes: list[Change]
    supersessions: list[Supersession]

    def __bool__(self) -> bool:
        return bool(self.changes)

    @property
    def created(self) -> list[Change]:
        """The changes in which a fact gained time."""
        return [change for change in self.changes if change.kind == "created"]

    @property
    def invalidated(self) -> list[Change]:
        """The changes in which a fact lost time."""
        return [change for change in self.changes if change.kind == "invalidated"]

    @property
    def reconfirmed(self) -> list[Change]:
        """The changes in which a fact was said again or reworded."""
        return [change for change in self.changes if change.kind == "reconfirmed"]


def diff(session: Session, head: Head, start: int, end: int) -> Diff:
    """Return what changed after commit `start`, up to and including commit `end`."""
    return describe_diff(session, head, start, end, lasting_events(session, head, start, end))


def diff_of_next(
    session: Session, parent: Head, records: list[LogRecord], cache: ContentCache
) -> Diff:
    """Return the diff of the commit after `parent`, from `records` that need not be stored yet."""
    events = [record for record in records if isinstance(record, EventRecord)]
    others = [record for record in records if not isinstance(record, EventRecord)]
    lasting = lasting_among(session, parent, parent.seq, events)
    [commit] = assemble(sorted([*others, *lasting], key=hash_order), cache)
    return _summarise(session, parent, parent.seq, commit.seq, commit.events)


def lasting_events(session: Session, head: Head, start: int, end: int) -> list[EventRecord]:
    """Return the events that a diff shows, in the order of the log. This reads no content."""
    return lasting_among(session, head, start, event_records(session, head, start, end))


def describe_diff(
    session: Session, head: Head, start: int, end: int, records: list[EventRecord]
) -> Diff:
    """Build the diff that shows the lasting events `records`, by loading their content."""
    events = [event for commit in describe(session, head, records) for event in commit.events]
    return _summarise(session, head, start, end, events)


def lasting_among(
    session: Session, head: Head, start: int, events: Iterable[EventRecord]
) -> list[EventRecord]:
    """Return those of `events` that a diff from commit `start` shows, in the order of the log.

    `events` must hold all the events that each of its facts has in the diff's range. The events of
    erased facts are left out.
    """
    by_fact: dict[str, list[EventRecord]] = defaultdict(list)
    for record in events:
        by_fact[record.fact].append(record)
    shown = {fact: lasting_of_fact(history) for fact, history in by_fact.items()}
    for last in _hidden_rewordings(session, head, start, by_fact, shown):
        shown[last.fact].append(last._replace(kind="reconfirmed", spans=[], by=None))
    shown = {fact: lasting for fact, lasting in shown.items() if lasting}
    hidden = erased_among(session, head, shown)
    kept = (record for fact, history in shown.items() if fact not in hidden for record in history)
    records = (_with_final_successor(record, by_fact, shown) for record in kept)
    return sorted(records, key=lambda record: record[:2])


def _hidden_rewordings(
    session: Session, head: Head, start: int, by_fact: _RecordsByFact, shown: _RecordsByFact
) -> Iterator[EventRecord]:
    """Yield the last event of each fact whose new wording the diff would otherwise miss.

    Such a fact still holds and was reworded, but the events that reworded it cancel each other.
    """
    unshown = [
        f for f, history in by_fact.items() if not shown[f] or shown[f][-1][:2] != history[-1][:2]
    ]
    was = wordings_at(session, head, unshown, start)
    was |= {fact: shown[fact][-1].wording for fact in unshown if shown[fact]}
    held: dict[str, Spans] = {f: [] for f in was if was[f] != by_fact[f][-1].wording}
    for event in events_of(session, head, held, start) if held else ():
        event.apply_to(held[event.fact])
    for fact, spans in held.items():
        for event in by_fact[fact]:
            event.apply_to(spans)
        if spans:
            yield by_fact[fact][-1]


def _summarise(session: Session, head: Head, start: int, end: int, events: list[Event]) -> Diff:
    """Build a diff from lasting events, comparing each fact with its wording at `start`."""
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


def lasting_of_fact(history: list[EventRecord]) -> list[EventRecord]:
    """Return those of one fact's events that a diff shows.

    If the events leave the fact's periods as they were, only plain reconfirmations are kept.
    """
    net = Net()
    standing: list[EventRecord] = []
    for event in history:
        if event.kind == "reconfirmed" and not event.spans and not net.gained:
            standing.append(event)
        (net.lose if event.kind in LOSSES else net.gain)(event.spans)
    if not net:
        return standing
    commits = groupby(history, key=lambda event: event.seq)
    return [event for _, events in commits for event in _without_regained_time(list(events))]


def _without_regained_time(events: list[EventRecord]) -> list[EventRecord]:
    """Cut from one commit's events of a fact the time that the commit takes and gives back.

    This happens when a commit restates a fact. No reader ever saw the fact without that time.
    """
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


def _with_final_successor(
    event: EventRecord, by_fact: _RecordsByFact, shown: _RecordsByFact
) -> EventRecord:
    """Point `event.by` at the fact that has the lost time at the end of the diff.

    That differs from the stored `by` if the first successor came and went within the diff.
    """
    last = event
    while last.by and last.by not in shown:
        onward = (
            later
            for later in by_fact.get(last.by, ())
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
