"""The state projection: every fact's periods and wording, at every commit.

A branch's build takes over a fact, with all its periods, at the first commit that changes it there.
"""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby, islice
from typing import Any

from ...ledger.base.canonical_json import canonical
from ...ledger.base.times import FOREVER, format_timestamp
from ...ledger.db.session import Session
from ...ledger.erasure.targets import ErasureSet
from ...ledger.format.records import EventRecord
from ...ledger.queries.blame import events_of
from ...ledger.rules.intervals import Span, Spans, reaching
from ...ledger.store.contents import erased_among
from ...ledger.store.heads import END_OF_LOG, Head
from ...ledger.store.log import IN_BRANCH, PAGE, event_records
from ..base import BUILT, Build, LogProjection, ScopeBuilds, inherited_events, own_commits

# For each fact: the periods that the events can touch, and its latest wording and ending.
_CURRENT = f"""
SELECT wanted.fact, f.wording, f.ending, f.seq, p.*
FROM jsonb_to_recordset(%(wanted)s::jsonb) wanted (fact uuid, since timestamptz)
LEFT JOIN LATERAL (
    SELECT wording, ending::text, seq FROM everwas.state_facts
    WHERE {BUILT} AND fact = wanted.fact ORDER BY seq DESC LIMIT 1) f ON true
LEFT JOIN LATERAL (
    SELECT valid_from, valid_to, known_from FROM everwas.state_periods
    WHERE {BUILT} AND fact = wanted.fact AND known_to = {END_OF_LOG} AND valid_to >= wanted.since
    ORDER BY valid_to) p ON true
"""

_FORGET = f"""
DELETE FROM everwas.state_periods WHERE ctid = ANY (ARRAY (
    SELECT (
        SELECT ctid FROM everwas.state_periods
        WHERE {BUILT} AND fact = (r ->> 0)::uuid AND known_to = {END_OF_LOG}
          AND valid_to = (r ->> 3)::timestamptz)
    FROM jsonb_array_elements(%(stale)s::jsonb) r))
"""

_ADD = """
WITH periods AS (
    INSERT INTO everwas.state_periods (
        scope, build, fact, slot, valid_from, valid_to, known_from, known_to)
    SELECT %(scope)s, %(build)s, (r ->> 0)::uuid, (r ->> 1)::uuid, (r ->> 2)::timestamptz,
           (r ->> 3)::timestamptz, (r -> 4)::bigint, (r -> 5)::bigint
    FROM jsonb_array_elements(%(periods)s::jsonb) r
)
INSERT INTO everwas.state_facts (scope, build, fact, seq, wording, ending)
SELECT %(scope)s, %(build)s, (r ->> 0)::uuid, (r -> 1)::bigint, decode(r ->> 2, 'hex'),
       (r ->> 3)::everwas.ending
FROM jsonb_array_elements(%(facts)s::jsonb) r
ON CONFLICT (scope, build, fact, seq) DO UPDATE
SET ending = excluded.ending, wording = excluded.wording
"""

_NEXT_FACTS = f"""
SELECT DISTINCT fact FROM everwas.events
WHERE {IN_BRANCH} AND fact > %(after)s::uuid ORDER BY fact LIMIT {PAGE}
"""
_BETWEEN = f"WHERE {BUILT} AND fact > %(after)s::uuid AND fact <= %(last)s::uuid"
_PERIODS = f"""
SELECT fact, slot, valid_from, valid_to, known_from, known_to FROM everwas.state_periods {_BETWEEN}
"""
_SHOWN = f"SELECT fact, seq, wording, ending::text FROM everwas.state_facts {_BETWEEN}"

_REWIND = [
    f"DELETE FROM everwas.state_facts WHERE {BUILT} AND seq > %(seq)s",
    f"DELETE FROM everwas.state_periods WHERE {BUILT} AND known_from > %(seq)s",
    f"""UPDATE everwas.state_periods SET known_to = {END_OF_LOG}
        WHERE {BUILT} AND known_to > %(seq)s AND known_to < {END_OF_LOG}""",
    f"UPDATE everwas.builds SET checkpoint = least(checkpoint, %(seq)s) WHERE {BUILT}",
]


class _Life:
    """One fact's rows while a batch of its events is applied."""

    def __init__(self, slot: str, fact: str) -> None:
        self._key = fact, slot
        self.events: list[EventRecord] = []
        self.shown: tuple[str | None, str | None] | None = None
        self.stored: dict[Span, int] = {}  # Each period, and since when it is believed.
        self.inherited: Spans = []

    def advance(self, stale: list[Any], periods: list[Any], facts: list[Any]) -> None:
        believed = self.stored | dict.fromkeys(self.inherited, self.events[0].seq)
        spans = sorted(believed)
        for seq, group in groupby(self.events, key=lambda event: event.seq):
            events = list(group)
            since = _since(events)
            before = set(reaching(spans, since))
            for event in events:
                event.apply_to(spans)
            after = set(reaching(spans, since))
            for span in before - after:
                # A commit that spans two batches can take back what it has just added.
                if (known_from := believed.pop(span)) < seq:
                    periods.append(self._row(span, known_from, seq))
            believed.update(dict.fromkeys(after - before, seq))
            last = events[-1]
            if self.shown != (last.wording, last.ending):
                self.shown = last.wording, last.ending
                facts.append((last.fact, seq, *self.shown))
        stale += (self._row(*row, END_OF_LOG) for row in self.stored.items() - believed.items())
        periods += (self._row(*row, END_OF_LOG) for row in believed.items() - self.stored.items())

    def _row(self, span: Span, known_from: int, known_to: int) -> tuple[Any, ...]:
        return *self._key, *span, known_from, known_to


def _since(events: list[EventRecord]) -> datetime:
    return min((event.spans[0][0] for event in events if event.spans), default=FOREVER)


class State(LogProjection):
    name = "state"
    variant = "1"
    tables = ("state_periods", "state_facts")

    @classmethod
    def erase(cls, session: Session, head: Head, builds: ScopeBuilds, erased: ErasureSet) -> None:
        """Leave the builds as they are, since they hold only ids and dates."""

    @classmethod
    def rewind(cls, session: Session, head: Head, build: Build, seq: int) -> None:
        for statement in _REWIND:
            session.rows(statement, build.params(head, seq=seq))

    def _apply(self, session: Session, head: Head, build: Build, end: int) -> int:
        events = event_records(session, own_commits(head), build.checkpoint, end)
        applied = 0
        while batch := list(islice(events, PAGE)):
            applied += len(batch)
            lives = _lives(batch)
            wanted = [
                {"fact": f, "since": format_timestamp(_since(life.events))}
                for f, life in lives.items()
            ]
            for row in session.rows(_CURRENT, build.params(head, wanted=canonical(wanted))):
                fact, wording, ending, seq, valid_from, valid_to, known_from = row
                if seq is not None:
                    lives[fact].shown = wording, ending
                if known_from is not None:
                    lives[fact].stored[valid_from, valid_to] = known_from

            fresh = (fact for fact, life in lives.items() if life.shown is None)
            for event in inherited_events(session, head, fresh):
                event.apply_to(lives[event.fact].inherited)

            stale, periods, facts = [], [], []
            for life in lives.values():
                life.advance(stale, periods, facts)
            if stale:
                session.rows(_FORGET, build.params(head, stale=_periods_json(stale)))
            if periods or facts:
                rows = {"periods": _periods_json(periods), "facts": canonical(facts)}
                session.rows(_ADD, build.params(head, **rows))
        return applied

    def fault(self, session: Session, head: Head, build: Build) -> str | None:
        after, last = "0" * 32, None
        while last != "f" * 32:
            facts = [fact for (fact,) in session.rows(_NEXT_FACTS, head.params(after=after))]
            last = facts[-1] if len(facts) == PAGE else "f" * 32
            lives = _lives(events_of(session, own_commits(head), facts, build.checkpoint))
            for event in inherited_events(session, head, lives):
                event.apply_to(lives[event.fact].inherited)
            periods, shown = [], []
            for life in lives.values():
                life.advance([], periods, shown)
            params = build.params(head, after=after, last=last)
            wrong = _joined(periods) ^ _joined(session.rows(_PERIODS, params))
            wrong |= _changing(shown) ^ _changing(session.rows(_SHOWN, params))
            # An erased fact's events can name two slots, if a declaration has moved it since.
            ids = {row[0] for row in wrong}
            if ids and (shown_wrongly := ids - erased_among(session, head, ids)):
                return f"fact {min(shown_wrongly)[:8]}"
            after = last
        return None


def _lives(events: Iterable[EventRecord]) -> dict[str, _Life]:
    lives: dict[str, _Life] = {}
    for event in events:
        if event.fact not in lives:
            lives[event.fact] = _Life(event.slot, event.fact)
        lives[event.fact].events.append(event)
    return lives


def _periods_json(rows: list[Any]) -> str:
    return canonical(
        [(f, s, format_timestamp(a), format_timestamp(b), *known) for f, s, a, b, *known in rows]
    )


# A commit that spans two batches can leave a row that changes nothing, or split one in two.


def _joined(periods: list[Any]) -> set[Any]:
    rows: list[Any] = []
    for row in sorted(periods):
        if rows and rows[-1][:4] == row[:4] and rows[-1][5] == row[4]:
            rows[-1] = (*rows[-1][:5], row[5])
        else:
            rows.append(row)
    return set(rows)


def _changing(shown: list[Any]) -> set[Any]:
    ordered = sorted(shown, key=lambda row: row[:2])
    return {next(same) for _, same in groupby(ordered, key=lambda row: (row[0], *row[2:]))}


STATE = State()
