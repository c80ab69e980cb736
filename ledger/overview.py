"""Summaries of the log that stay small however long it is, for drawing."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from .blame import events_of
from .compare import compare
from .database import Session
from .diff import CHANGE_KINDS, Change, describe_diff, lasting_events
from .heads import Head
from .log import STRETCH, along, commits_at
from .points import Place
from .rules.spans import Span, Spans
from .words import Period, periods_of

_BARS = 240
_RECTANGLES = 2_000

_ACTIVITY = f"""
SELECT (seq - 1) / %(width)s, count(*) FILTER (WHERE kind = 'asserted'),
       count(*) FILTER (WHERE kind = 'reconfirmed'),
       count(*) FILTER (WHERE kind IN ('retracted', 'superseded'))
FROM everwas.events WHERE {STRETCH} GROUP BY 1
"""


@dataclass(frozen=True)
class Bar:
    """A run of commits that ends in `seq`, and how many events of each sort it has."""

    seq: int
    recorded_at: datetime
    step: str | None
    created: int
    reconfirmed: int
    invalidated: int


@dataclass(frozen=True)
class DiffPage:
    """Some of a diff's changes, newest commit first, and the `counts` of them all."""

    start: int
    end: int
    counts: dict[str, int]
    changes: list[Change]


@dataclass(frozen=True)
class Rectangle:
    """A fact was believed to hold over `valid`, from one commit until another."""

    fact: str
    valid: Period
    known_from: datetime
    known_to: datetime | None


def activity(session: Session, head: Head) -> list[Bar]:
    width = max(1, -(-head.seq // _BARS))
    counts: dict[int, list[int]] = {}
    for bar, *found in along(session, head, _ACTIVITY, width=width):
        counts[bar] = [a + b for a, b in zip(counts.get(bar, (0, 0, 0)), found, strict=True)]
    ends = {min(head.seq, seq) for seq in range(width, head.seq + width, width)}
    return [
        Bar(c.seq, c.recorded_at, c.step, *counts.get((c.seq - 1) // width, (0, 0, 0)))
        for c in commits_at(session, head, ends)
    ]


def diff_page(session: Session, start: Place, end: Place, offset: int, limit: int) -> DiffPage:
    page = slice(offset, offset + limit)
    if start.seq > min(end.seq, start.head.shared_with(end.head)):
        changes = compare(session, start, end).changes
        counts = Counter(change.kind for change in changes)
        return DiffPage(start.seq, end.seq, {**counts}, changes[page])
    records = lasting_events(session, end.head, start.seq, end.seq)
    counts = Counter(CHANGE_KINDS[record.kind] for record in records)
    shown = sorted(sorted(records, key=lambda record: -record.seq)[page], key=lambda r: r[:2])
    changes = describe_diff(session, end.head, start.seq, end.seq, shown).changes
    return DiffPage(start.seq, end.seq, {**counts}, sorted(changes, key=lambda c: -c.seq))


def rectangles(session: Session, head: Head, facts: list[str]) -> list[Rectangle]:
    """The latest of them, for these facts."""
    held: dict[str, Spans] = {fact: [] for fact in facts}
    believed: dict[str, dict[Span, int]] = {fact: {} for fact in facts}
    found: list[tuple[int, int | None, str, Span]] = []
    for seq, events in groupby(events_of(session, head, facts, head.seq), key=lambda e: e.seq):
        touched = set[str]()
        for event in events:
            event.apply_to(held[event.fact])
            touched.add(event.fact)
        for fact in touched:
            was, believed[fact] = (
                believed[fact],
                {s: believed[fact].get(s, seq) for s in held[fact]},
            )
            found += ((since, seq, fact, s) for s, since in was.items() if s not in believed[fact])
    found += ((since, None, fact, s) for fact in facts for s, since in believed[fact].items())
    found = sorted(found, key=lambda each: each[0])[-_RECTANGLES:]
    seqs = {seq for each in found for seq in each[:2] if seq}
    times = {commit.seq: commit.recorded_at for commit in commits_at(session, head, seqs)}
    return [
        Rectangle(fact, periods_of([span])[0], times[since], times.get(until or 0))
        for since, until, fact, span in found
    ]
