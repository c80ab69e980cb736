"""Summarise the log for the web view's charts, in results that stay small as the log grows."""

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

_COUNT_EVENTS_BY_BAR = f"""
SELECT last, e.* FROM unnest(%(starts)s::bigint[], %(ends)s::bigint[]) bar (start, last), LATERAL (
    SELECT count(*) FILTER (WHERE kind = 'asserted'), count(*) FILTER (WHERE kind = 'reconfirmed'),
           count(*) FILTER (WHERE kind IN ('retracted', 'superseded'))
    FROM everwas.events WHERE {IN_SEGMENT} AND seq > start AND seq <= last) e
"""
# The keys of all spellings of a name are adjacent in the index. The recursive query takes one step
# of the index for each spelling, however many facts have it.
_SELECT_NEXT_SPELLING = """
SELECT subject_key, body FROM everwas.claims WHERE scope = %(scope)s AND subject_key {}
  AND subject_key <= everwas.spelling_bound(%(key)s::uuid, 'ffffffffffffffff')
ORDER BY subject_key LIMIT 1
"""
_SELECT_SPELLINGS = f"""
WITH RECURSIVE seen (subject_key, body) AS (
    ({_SELECT_NEXT_SPELLING.format(">= everwas.spelling_bound(%(key)s::uuid, '0000000000000000')")})
    UNION ALL
    SELECT c.* FROM seen, LATERAL ({_SELECT_NEXT_SPELLING.format("> seen.subject_key")}) c)
SELECT body::json ->> 'subject' FROM seen
"""
_COUNT_BRANCHES = "SELECT count(*), count(closed) FROM everwas.branches WHERE scope = %(scope)s"
_COUNT_ERASURES = (
    "SELECT count(*) FROM everwas.commits WHERE scope = %(scope)s AND erases IS NOT NULL"
)


@dataclass(frozen=True)
class Bar:
    """One bar of the activity chart: a run of commits that ends in `seq`, and its event counts."""

    seq: int
    recorded_at: datetime
    step: str | None
    created: int
    reconfirmed: int
    invalidated: int


@dataclass(frozen=True)
class Rectangle:
    """A period in which a fact was believed to hold (`valid`), and when that was believed."""

    fact: str
    valid: Period
    known_from: datetime
    known_to: datetime | None


class Activity:
    """Divides a branch's history into bars, and caches each bar's event counts.

    The cache is keyed by the hash of a bar's last commit. That hash covers all the history before
    it, so a cached count never goes stale.
    """

    def __init__(self) -> None:
        self._counts: dict[tuple[str, int], list[int]] = {}

    def bars(self, session: Session, head: Head) -> list[Bar]:
        """Return the bars of the branch at `head`, oldest first."""
        # The width is a power of two, so that the bars stay the same until the history has doubled.
        width = 1 << (max(head.seq - 1, 0) // _BARS).bit_length()
        ends = {min(head.seq, seq) for seq in range(width, head.seq + width, width)}
        commits = commits_at(session, head, ends)
        cached = self._counts
        new = {c.seq: [0, 0, 0] for c in commits if (c.hash, width) not in cached}
        starts = [(seq - 1) // width * width for seq in new]
        for seq, *found in query_segments(
            session, head, _COUNT_EVENTS_BY_BAR, starts=starts, ends=list(new)
        ):
            new[seq] = [a + b for a, b in zip(new[seq], found, strict=True)]
        cached.update({(c.hash, width): new[c.seq] for c in commits if c.seq in new})
        if len(cached) > _BARS_KEPT:
            self._counts = {}
        return [Bar(c.seq, c.recorded_at, c.step, *cached[c.hash, width]) for c in commits]


def count_branches(session: Session, head: Head) -> list[int]:
    """Return how many branches the scope has, and how many of them are closed."""
    return list(session.rows(_COUNT_BRANCHES, head.params())[0])


def count_erasures(session: Session, head: Head) -> int:
    """Return how many erasures the scope has had, on any branch."""
    return session.value(_COUNT_ERASURES, head.params())


def spellings_of(session: Session, head: Head, subject: str) -> list[str]:
    """List the scope's subjects that equal `subject` apart from case, spaces, `-` and `_`."""
    rows = session.rows(_SELECT_SPELLINGS, head.params(key=name_key(subject)))
    return sorted(name for (name,) in rows if name)


def rectangles(session: Session, head: Head, facts: list[str], end: int) -> list[Rectangle]:
    """Return the bitemporal rectangles of `facts` as known at commit `end`.

    If there are more than `_RECTANGLES`, only the most recent are returned.
    """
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
