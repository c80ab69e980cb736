"""Summaries of the log that stay small however long it is, for drawing."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from ....ledger.db.session import Session
from ....ledger.model.identity import name_key
from ....ledger.model.results import Period, periods_of
from ....ledger.queries.blame import events_of
from ....ledger.rules.intervals import Span, Spans
from ....ledger.store.heads import Head
from ....ledger.store.log import IN_SEGMENT, commits_at, query_segments

_BARS = 240
_BARS_KEPT = 50_000
_RECTANGLES = 2_000

_ACTIVITY = f"""
SELECT last, e.* FROM unnest(%(starts)s::bigint[], %(ends)s::bigint[]) bar (start, last), LATERAL (
    SELECT count(*) FILTER (WHERE kind = 'asserted'), count(*) FILTER (WHERE kind = 'reconfirmed'),
           count(*) FILTER (WHERE kind IN ('retracted', 'superseded'))
    FROM everwas.events WHERE {IN_SEGMENT} AND seq > start AND seq <= last) e
"""
# The keys of one name's spellings lie side by side. This takes one step of the index for each.
_NEXT_SPELLING = """
SELECT subject_key, body FROM everwas.claims WHERE scope = %(scope)s AND subject_key {}
  AND subject_key <= everwas.spelling_bound(%(key)s::uuid, 'ffffffffffffffff')
ORDER BY subject_key LIMIT 1
"""
_SPELLINGS = f"""
WITH RECURSIVE seen (subject_key, body) AS (
    ({_NEXT_SPELLING.format(">= everwas.spelling_bound(%(key)s::uuid, '0000000000000000')")})
    UNION ALL
    SELECT c.* FROM seen, LATERAL ({_NEXT_SPELLING.format("> seen.subject_key")}) c)
SELECT body::json ->> 'subject' FROM seen
"""
_BRANCHING = "SELECT count(*), count(closed) FROM everwas.branches WHERE scope = %(scope)s"
_ERASURES = "SELECT count(*) FROM everwas.commits WHERE scope = %(scope)s AND erases IS NOT NULL"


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
class Rectangle:
    """A fact was believed to hold over `valid`, from one commit until another."""

    fact: str
    valid: Period
    known_from: datetime
    known_to: datetime | None


class Activity:
    """Cuts a history into bars, and counts each bar's events once.

    A commit's hash stands for all the history up to it, so counts that are kept under it stay true.
    """

    def __init__(self) -> None:
        self._counts: dict[tuple[str, int], list[int]] = {}

    def bars(self, session: Session, head: Head) -> list[Bar]:
        # The width is a power of two, so that the bars stay the same until the history has doubled.
        width = 1 << (max(head.seq - 1, 0) // _BARS).bit_length()
        ends = {min(head.seq, seq) for seq in range(width, head.seq + width, width)}
        commits = commits_at(session, head, ends)
        kept = self._counts
        new = {c.seq: [0, 0, 0] for c in commits if (c.hash, width) not in kept}
        starts = [(seq - 1) // width * width for seq in new]
        for seq, *found in query_segments(session, head, _ACTIVITY, starts=starts, ends=list(new)):
            new[seq] = [a + b for a, b in zip(new[seq], found, strict=True)]
        kept.update({(c.hash, width): new[c.seq] for c in commits if c.seq in new})
        if len(kept) > _BARS_KEPT:
            self._counts = {}
        return [Bar(c.seq, c.recorded_at, c.step, *kept[c.hash, width]) for c in commits]


def count_branches(session: Session, head: Head) -> list[int]:
    """How many branches the scope has, and how many of them are closed."""
    return list(session.rows(_BRANCHING, head.params())[0])


def count_erasures(session: Session, head: Head) -> int:
    """How many erasures the scope has had, on any branch."""
    return session.value(_ERASURES, head.params())


def spellings_of(session: Session, head: Head, subject: str) -> list[str]:
    """The scope's subjects that are `subject` but for case, spaces, `-` and `_`."""
    rows = session.rows(_SPELLINGS, head.params(key=name_key(subject)))
    return sorted(name for (name,) in rows if name)


def rectangles(session: Session, head: Head, facts: list[str], end: int) -> list[Rectangle]:
    """The latest of them for these facts, as they were known at commit `end`."""
    held: dict[str, Spans] = {fact: [] for fact in facts}
    believed: dict[str, dict[Span, int]] = {fact: {} for fact in facts}
    found: list[tuple[int, int | None, str, Span]] = []
    for seq, events in groupby(events_of(session, head, facts, end), key=lambda e: e.seq):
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
