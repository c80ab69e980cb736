"""The state projection: every fact's periods and wording, at every commit.

A branch's build takes over a fact, with all its periods, at the first commit that changes it there.
"""

from datetime import datetime
from itertools import groupby, islice
from typing import Any

from ..ledger.blame import events_of
from ..ledger.database import Session
from ..ledger.heads import END_OF_LOG, Head
from ..ledger.log import PAGE, event_records
from ..ledger.records import EventRecord
from ..ledger.rules.spans import Span, Spans, reaching
from ..ledger.times import FOREVER, stamp
from ..ledger.values import canonical
from .builds import BUILT, Build, LogProjection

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
        WHERE {BUILT} AND fact = r.fact AND known_to = {END_OF_LOG} AND valid_to = r.valid_to)
    FROM jsonb_to_recordset(%(stale)s::jsonb) r (fact uuid, valid_to timestamptz)))
"""

_ADD = """
WITH periods AS (
    INSERT INTO everwas.state_periods
    SELECT %(scope)s, %(build)s, r.* FROM jsonb_to_recordset(%(periods)s::jsonb) r (
        slot uuid, fact uuid, known_from bigint, known_to bigint,
        valid_from timestamptz, valid_to timestamptz)
)
INSERT INTO everwas.state_facts
SELECT %(scope)s, %(build)s, fact, seq, ending, decode(wording, 'hex')
FROM jsonb_to_recordset(%(facts)s::jsonb) r (
    fact uuid, seq bigint, ending everwas.ending, wording text)
ON CONFLICT (scope, build, fact, seq) DO UPDATE
SET ending = excluded.ending, wording = excluded.wording
"""


class _Life:
    """One fact's rows while a batch of its events is applied."""

    def __init__(self, slot: str, fact: str) -> None:
        self._key = {"slot": slot, "fact": fact}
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
                facts.append(
                    {**self._key, "seq": seq, "wording": last.wording, "ending": last.ending}
                )
        stale += (self._row(*row, END_OF_LOG) for row in self.stored.items() - believed.items())
        periods += (self._row(*row, END_OF_LOG) for row in believed.items() - self.stored.items())

    def _row(self, span: Span, known_from: int, known_to: int) -> dict[str, Any]:
        known = {"known_from": known_from, "known_to": known_to}
        return {**self._key, **known, "valid_from": stamp(span[0]), "valid_to": stamp(span[1])}


def _since(events: list[EventRecord]) -> datetime:
    return min((event.spans[0][0] for event in events if event.spans), default=FOREVER)


class State(LogProjection):
    name = "state"
    variant = "1"
    tables = ("state_periods", "state_facts")

    def _apply(self, session: Session, head: Head, build: Build, end: int) -> int:
        events = event_records(session, head, build.checkpoint, end)
        applied = 0
        while batch := list(islice(events, PAGE)):
            applied += len(batch)
            lives: dict[str, _Life] = {}
            for event in batch:
                if event.fact not in lives:
                    lives[event.fact] = _Life(event.slot, event.fact)
                lives[event.fact].events.append(event)

            wanted = [{"fact": f, "since": stamp(_since(life.events))} for f, life in lives.items()]
            for row in session.rows(_CURRENT, build.params(head, wanted=canonical(wanted))):
                fact, wording, ending, seq, valid_from, valid_to, known_from = row
                if seq is not None:
                    lives[fact].shown = wording, ending
                if known_from is not None:
                    lives[fact].stored[valid_from, valid_to] = known_from

            if head.ancestors:
                fresh = (fact for fact, life in lives.items() if life.shown is None)
                for event in events_of(session, head, fresh, head.forked_at):
                    event.apply_to(lives[event.fact].inherited)

            stale, periods, facts = [], [], []
            for life in lives.values():
                life.advance(stale, periods, facts)
            if stale:
                session.rows(_FORGET, build.params(head, stale=canonical(stale)))
            if periods or facts:
                session.rows(
                    _ADD, build.params(head, periods=canonical(periods), facts=canonical(facts))
                )
        return applied


STATE = State()
