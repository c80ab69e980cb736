"""The state projection: every fact's periods, wording and sort key, at every commit.

A branch's build takes over a fact, with all its periods, at the first commit that changes the fact
on that branch.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from ...ledger.base.canonical_json import canonical
from ...ledger.base.times import BEGINNING, FOREVER, format_timestamp
from ...ledger.db.session import Session
from ...ledger.format.records import EventRecord
from ...ledger.queries.blame import events_of
from ...ledger.rules.intervals import Span, Spans, reaching
from ...ledger.store.contents import References, erased_among, in_runs
from ...ledger.store.heads import END_OF_LOG, Head
from ...ledger.store.log import IN_BRANCH, PAGE, event_records
from ..base import BUILT, Build, LogProjection, ScopeBuilds, inherited_events, own_commits
from .ordering import sort_key

if TYPE_CHECKING:
    from ...ledger.erasure.targets import Erasure

_BELIEVED = f"{BUILT} AND fact = wanted.fact AND known_to = {END_OF_LOG}"
# For each fact: its latest version, and the periods that its new events can touch. Its first period
# comes too, since that is part of its sort key.
_SELECT_CURRENT_ROWS = f"""
SELECT wanted.fact, f.wording, f.ending, f.seq, p.*
FROM jsonb_to_recordset(%(wanted)s::jsonb) wanted (fact uuid, since timestamptz)
LEFT JOIN LATERAL (
    SELECT wording, ending::text, seq FROM everwas.state_facts
    WHERE {BUILT} AND fact = wanted.fact ORDER BY seq DESC LIMIT 1) f ON true
LEFT JOIN LATERAL (
    (SELECT valid_from, valid_to, known_from FROM everwas.state_periods
     WHERE {_BELIEVED} AND valid_to < wanted.since ORDER BY valid_to LIMIT 1)
    UNION ALL
    (SELECT valid_from, valid_to, known_from FROM everwas.state_periods
     WHERE {_BELIEVED} AND valid_to >= wanted.since ORDER BY valid_to)) p ON true
"""

_STALE = """SELECT (r ->> 0)::uuid AS fact, (r ->> 3)::timestamptz AS valid_to
FROM jsonb_array_elements(%(stale)s::jsonb) r"""
_DELETE_PERIODS = f"""
DELETE FROM everwas.state_periods p
WHERE {BUILT} AND fact = ANY (ARRAY (SELECT fact FROM ({_STALE}) s)) AND known_to = {END_OF_LOG}
  AND valid_to >= (SELECT min(valid_to) FROM ({_STALE}) s)
  AND EXISTS (SELECT FROM ({_STALE}) s WHERE s.fact = p.fact AND s.valid_to = p.valid_to) IS TRUE
"""
_INSERT_PERIODS = """
INSERT INTO everwas.state_periods (
    scope, build, fact, slot, valid_from, valid_to, known_from, known_to)
SELECT %(scope)s, %(build)s, (r ->> 0)::uuid, (r ->> 1)::uuid, (r ->> 2)::timestamptz,
       (r ->> 3)::timestamptz, (r -> 4)::bigint, (r -> 5)::bigint
FROM jsonb_array_elements(%(periods)s::jsonb) r
"""
_INSERT_VERSIONS = """
INSERT INTO everwas.state_facts AS f (scope, build, fact, seq, wording, ending, sort_key)
SELECT %(scope)s, %(build)s, (r ->> 0)::uuid, (r -> 1)::bigint, decode(r ->> 2, 'hex'),
       (r ->> 3)::everwas.ending, decode(r ->> 4, 'hex')
FROM jsonb_array_elements(%(versions)s::jsonb) r
ON CONFLICT (scope, build, fact, seq) DO UPDATE
SET ending = excluded.ending, wording = excluded.wording,
    sort_key = coalesce(excluded.sort_key, f.sort_key)
"""

_SELECT_MISSING_FACT = f"""
SELECT fact FROM everwas.events WHERE {IN_BRANCH} AND seq <= %(end)s
EXCEPT SELECT fact FROM everwas.state_facts WHERE {BUILT} LIMIT 1
"""
_SELECT_NEXT_FACTS = f"""
SELECT DISTINCT fact FROM everwas.state_facts
WHERE {BUILT} AND fact > %(after)s::uuid ORDER BY fact LIMIT {PAGE}
"""
_WHERE_FACT_IN_RANGE = f"WHERE {BUILT} AND fact > %(after)s::uuid AND fact <= %(last)s::uuid"
_SELECT_PERIODS_IN_RANGE = f"""
SELECT fact, slot, valid_from, valid_to, known_from, known_to FROM everwas.state_periods
{_WHERE_FACT_IN_RANGE}
"""
_SELECT_VERSIONS_IN_RANGE = f"""
SELECT fact, seq, wording, ending::text, sort_key FROM everwas.state_facts {_WHERE_FACT_IN_RANGE}
"""

_ERASE_SORT_KEYS = f"""
UPDATE everwas.state_facts SET sort_key = NULL
WHERE {BUILT} AND fact = ANY (%(facts)s::uuid[]) AND (sort_key IS NULL) IS FALSE
"""
_REWIND = [
    f"DELETE FROM everwas.state_facts WHERE {BUILT} AND seq > %(seq)s",
    f"DELETE FROM everwas.state_periods WHERE {BUILT} AND known_from > %(seq)s",
    f"""UPDATE everwas.state_periods SET known_to = {END_OF_LOG}
        WHERE {BUILT} AND known_to > %(seq)s AND known_to < {END_OF_LOG}""",
    f"UPDATE everwas.builds SET checkpoint = least(checkpoint, %(seq)s) WHERE {BUILT}",
]


class _Version(NamedTuple):
    """How a fact reads from some commit on. Each new version is a row of `state_facts`."""

    wording: str | None
    ending: str | None
    start: datetime  # Of the fact's first period. It is stored only as a part of the sort key.


class _Change(NamedTuple):
    fact: str
    seq: int
    before: _Version | None  # None if the build did not have the fact.
    after: _Version

    @property
    def may_move(self) -> bool:
        """Whether the fact may have another sort key now."""
        return self.before is None or self.before._replace(ending=self.after.ending) != self.after


@dataclass
class _Edits:
    """What a batch of events changes in a build."""

    deleted_periods: list[Any] = field(default_factory=list)
    new_periods: list[Any] = field(default_factory=list)
    changes: list[_Change] = field(default_factory=list)


class _FactRows:
    """One fact's rows while a batch of its events is applied."""

    def __init__(self, slot: str, fact: str) -> None:
        self._key = fact, slot
        self.events: list[EventRecord] = []
        self.latest: tuple[str | None, str | None] | None = None  # The stored wording and ending.
        self.stored: dict[Span, int] = {}  # Each period, and the commit since which it is believed.
        self.inherited: Spans = []  # The periods at the fork, if the build does not have the fact.

    def apply(self, edits: _Edits) -> None:
        """Apply the events, a commit at a time, and add the rows that result to `edits`."""
        believed = self.stored | dict.fromkeys(self.inherited, self.events[0].seq)
        spans = sorted(believed)
        version = self.latest and _Version(*self.latest, _start(spans))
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
                    edits.new_periods.append(self._row(span, known_from, seq))
            believed.update(dict.fromkeys(after - before, seq))
            last = events[-1]
            if (new := _Version(last.wording, last.ending, _start(spans))) != version:
                edits.changes.append(_Change(last.fact, seq, version, new))
                version = new
        stored, now = self.stored.items(), believed.items()
        edits.deleted_periods += (self._row(*row, END_OF_LOG) for row in stored - now)
        edits.new_periods += (self._row(*row, END_OF_LOG) for row in now - stored)

    def _row(self, span: Span, known_from: int, known_to: int) -> tuple[Any, ...]:
        return *self._key, *span, known_from, known_to


def _start(spans: Spans) -> datetime:
    return spans[0][0] if spans else BEGINNING


def _since(events: list[EventRecord]) -> datetime:
    """Return the earliest valid time that these events touch."""
    return min((event.spans[0][0] for event in events if event.spans), default=FOREVER)


class State(LogProjection):
    """The projection that `facts` reads, and that a search checks its filter against."""

    name = "state"
    variant = "2"
    tables = ("state_periods", "state_facts")

    @classmethod
    def erase(cls, session: Session, head: Head, builds: ScopeBuilds, erased: "Erasure") -> None:
        """Clear the sort keys of erased facts. All else in a build is ids and dates."""
        for _, build in builds:
            session.rows(_ERASE_SORT_KEYS, erased.params(head, build=build.id))

    @classmethod
    def rewind(cls, session: Session, head: Head, build: Build, seq: int) -> None:
        for statement in _REWIND:
            session.rows(statement, build.params(head, seq=seq))

    def _replaces(self, build: Build) -> bool:
        """Version 1 had no sort keys."""
        return build.variant == "1"

    def _apply(self, session: Session, head: Head, build: Build, end: int) -> int:
        events = event_records(session, own_commits(head), build.checkpoint, end)
        applied = 0
        while batch := list(islice(events, PAGE)):
            applied += len(batch)
            facts = _by_fact(batch)
            _load_current_rows(session, head, build, facts)
            edits = _apply_events(session, head, facts)
            if edits.deleted_periods:
                stale = _periods_json(edits.deleted_periods)
                session.rows(_DELETE_PERIODS, build.params(head, stale=stale))
            if edits.new_periods:
                periods = _periods_json(edits.new_periods)
                session.rows(_INSERT_PERIODS, build.params(head, periods=periods))
            if edits.changes:
                versions = canonical(_version_rows(session, head, edits.changes))
                session.rows(_INSERT_VERSIONS, build.params(head, versions=versions))
        return applied

    def fault(self, session: Session, head: Head, build: Build) -> str | None:
        params = build.params(head, end=build.checkpoint)
        if missing := session.rows_by_sorting(_SELECT_MISSING_FACT, params):
            return f"fact {missing[0][0][:8]}"
        after, last = "0" * 32, None
        while last != "f" * 32:
            params = build.params(head, after=after)
            ids = [fact for (fact,) in session.rows(_SELECT_NEXT_FACTS, params)]
            last = ids[-1] if len(ids) == PAGE else "f" * 32
            facts = _by_fact(events_of(session, own_commits(head), ids, build.checkpoint))
            expected = _apply_events(session, head, facts)
            params = build.params(head, after=after, last=last)
            periods = session.rows(_SELECT_PERIODS_IN_RANGE, params)
            versions = session.rows(_SELECT_VERSIONS_IN_RANGE, params)
            expected_versions = _version_rows(session, head, expected.changes)
            differing = _joined(expected.new_periods) ^ _joined(periods)
            differing |= _changing(expected_versions) ^ _changing(versions)
            if wrong := {row[0] for row in differing}:
                # An erased fact's events can name two slots, if a declaration has moved it since.
                # So its rows may differ, but they must have no sort key.
                with_keys = {fact for fact, *_, key in versions if key is not None}
                if wrong := wrong - (erased_among(session, head, wrong) - with_keys):
                    return f"fact {min(wrong)[:8]}"
            after = last
        return None


def _by_fact(events: Iterable[EventRecord]) -> dict[str, _FactRows]:
    facts: dict[str, _FactRows] = {}
    for event in events:
        if event.fact not in facts:
            facts[event.fact] = _FactRows(event.slot, event.fact)
        facts[event.fact].events.append(event)
    return facts


def _load_current_rows(
    session: Session, head: Head, build: Build, facts: dict[str, _FactRows]
) -> None:
    wanted = [
        {"fact": fact, "since": format_timestamp(_since(rows.events))}
        for fact, rows in facts.items()
    ]
    for row in session.rows(_SELECT_CURRENT_ROWS, build.params(head, wanted=canonical(wanted))):
        fact, wording, ending, seq, valid_from, valid_to, known_from = row
        if seq is not None:
            facts[fact].latest = wording, ending
        if known_from is not None:
            facts[fact].stored[valid_from, valid_to] = known_from


def _apply_events(session: Session, head: Head, facts: dict[str, _FactRows]) -> _Edits:
    """Apply each fact's events. A fact that is new to the build starts as it was at the fork."""
    new = (fact for fact, rows in facts.items() if rows.latest is None)
    for event in inherited_events(session, head, new):
        event.apply_to(facts[event.fact].inherited)
    edits = _Edits()
    for rows in facts.values():
        rows.apply(edits)
    return edits


def _version_rows(session: Session, head: Head, changes: list[_Change]) -> list[Any]:
    """Make a row of `state_facts` for each change, with a sort key only if the key is a new one."""

    def content_needed(change: _Change) -> References:
        versions = filter(None, (change.before, change.after))
        return [change.fact], [version.wording for version in versions if version.wording]

    keys: dict[tuple[str, int], str] = {}
    moving = (change for change in changes if change.may_move)
    for batch, contents in in_runs(session, head, moving, content_needed, PAGE):
        for fact, seq, before, after in batch:
            if fact not in contents.erased:
                key = sort_key(contents.claim(fact, after.wording), after.start)
                if not before or key != sort_key(
                    contents.claim(fact, before.wording), before.start
                ):
                    keys[fact, seq] = key
    return [
        (fact, seq, after.wording, after.ending, keys.get((fact, seq)))
        for fact, seq, _, after in changes
    ]


def _periods_json(rows: list[Any]) -> str:
    return canonical(
        [(f, s, format_timestamp(a), format_timestamp(b), *known) for f, s, a, b, *known in rows]
    )


# A commit that spans two batches can split a period's row in two, or leave a version that changes
# nothing. The next two functions undo that, so that `fault` can compare rows.


def _joined(periods: list[Any]) -> set[Any]:
    rows: list[Any] = []
    for row in sorted(periods):
        if rows and rows[-1][:4] == row[:4] and rows[-1][5] == row[4]:
            rows[-1] = (*rows[-1][:5], row[5])
        else:
            rows.append(row)
    return set(rows)


def _changing(versions: list[Any]) -> set[Any]:
    rows: list[Any] = []
    for fact, seq, wording, ending, key in sorted(versions, key=lambda row: row[:2]):
        previous = rows[-1][2:] if rows and rows[-1][0] == fact else None
        version = wording, ending, previous[2] if previous and key is None else key
        if version != previous:
            rows.append((fact, seq, *version))
    return set(rows)


STATE = State()
