"""Recorded reads: storing what a run was shown, listing it, erasing it and ageing it out.

They are outside the hash chain, and are stored without the scope's lock. The times of one run's
reads only grow, so a write can say what its run had seen by one time, its `shown_until`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

from ..base.canonical_json import canonical
from ..base.display import excerpt
from ..base.scope_patterns import matching
from ..base.times import BEGINNING, FOREVER, TICK, format_timestamp
from ..db.session import Session, array
from ..errors import InvalidInput
from ..model.results import Fact
from ..queries.many_scopes import Visible
from ..store.heads import EACH_SCOPE, Head
from ..store.log import PAGE

Call = tuple[str, datetime]  # The run and the time that the records of one call share.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_INSERT_READS = """
SELECT everwas.record_read(
    %(run)s, %(actor)s, %(may_write)s, %(call)s, %(asked)s, %(trace_id)s::uuid, %(scopes)s::jsonb)
"""
_SELECT_LAST_READ_OF_RUN = """
SELECT at FROM everwas.reads WHERE run = %(run)s AND at <= %(until)s
ORDER BY at DESC, id DESC LIMIT 1
"""
_SELECT_WAS_SHOWN = """
SELECT true FROM everwas.shown s, LATERAL (
    SELECT FROM everwas.reads WHERE (scope, at, id) = (%(scope)s, s.at, s.id)
      AND (may_write OR actor = %(actor)s) LIMIT 1) r
WHERE (scope, fact, run) = (%(scope)s, %(fact)s::uuid, %(run)s) AND at <= %(until)s LIMIT 1
"""

_SELECT_SCOPES = """
SELECT name, scope FROM everwas.directory
WHERE name >= %(start)s AND name < %(start)s || chr(1114111)
"""
_COLUMNS = """
r.id, r.at, r.run, r.actor, (SELECT name FROM everwas.scopes WHERE scope = r.scope),
coalesce((SELECT name FROM everwas.branches WHERE (scope, branch) = (r.scope, r.branch)), 'main'),
r.call, r.asked, r.seq, r.valid_at, r.facts, r.inactive, r.trace_id
"""
_WANTED = """
(r.at, r.id) > (%(after_at)s, %(after_id)s::uuid) AND r.at BETWEEN %(since)s AND %(until)s
AND r.actor = coalesce(%(actor)s, r.actor)
"""
_SELECT_READS_OF_RUN = f"""
SELECT {_COLUMNS} FROM everwas.reads r
WHERE r.run = %(run)s AND {_WANTED}
  AND (%(scopes)s::integer[] IS NULL OR (r.scope IN (SELECT unnest(%(scopes)s::integer[]))) IS TRUE)
ORDER BY r.at, r.id LIMIT %(limit)s
"""
_SELECT_READS_OF_SCOPES = f"""
SELECT r.* FROM {EACH_SCOPE}, LATERAL (
    SELECT {_COLUMNS} FROM everwas.reads r WHERE r.scope = wanted AND {_WANTED}
    ORDER BY r.at, r.id LIMIT %(limit)s) r
"""
# `facts` is a JSON object with an array of ids, as Postgres spells it, for each scope.
_FROM_READS_OF_FACTS = f"""
FROM {EACH_SCOPE}, LATERAL (
    SELECT fact, at, id FROM everwas.shown
    WHERE scope = wanted AND fact = ANY ((%(facts)s::jsonb ->> wanted::text)::uuid[]) OFFSET 0) s,
LATERAL (SELECT * FROM everwas.reads WHERE (scope, at, id) = (wanted, s.at, s.id) LIMIT 1) r
"""
_SELECT_READS_OF_FACTS = f"""
SELECT {_COLUMNS} {_FROM_READS_OF_FACTS} WHERE r.run = coalesce(%(run)s, r.run) AND {_WANTED}
"""
_SELECT_FIRST_SHOWINGS = f"""
SELECT wanted, s.fact, r.run, CASE WHEN NOT r.may_write THEN r.actor END, min(r.at)
{_FROM_READS_OF_FACTS} GROUP BY 1, 2, 3, 4
"""

# The other scopes' rows of the same call have the same query. A scope under a hold keeps its own.
_CALLS = "jsonb_to_recordset(%(calls)s::jsonb) c (run text, at timestamptz)"
_IS_OF_CALL = 'r.run = c.run COLLATE "C" AND r.at = c.at AND r.asked IS NOT NULL'
_IS_HELD = "EXISTS (SELECT FROM everwas.holds WHERE scope = r.scope OFFSET 0)"
_COUNT_QUERIES = f"""
SELECT count(*) FILTER (WHERE NOT held), count(*) FILTER (WHERE held)
FROM (SELECT {_IS_HELD} AS held FROM {_CALLS} JOIN everwas.reads r ON {_IS_OF_CALL}) found
"""
_ERASE_QUERIES = f"""
UPDATE everwas.reads r SET asked = NULL FROM {_CALLS} WHERE {_IS_OF_CALL} AND NOT {_IS_HELD}
"""
_SELECT_CALLS_THAT_SHOWED_FACTS = """
SELECT run, at FROM everwas.shown WHERE scope = %(scope)s AND fact = ANY (%(facts)s::uuid[])
"""
_SELECT_CALLS_THAT_SHOWED = """
SELECT run, at FROM everwas.reads WHERE scope = %(scope)s AND facts <> '{}' AND asked IS NOT NULL
"""
_SELECT_QUERIES = f"""
SELECT at, id, run, asked FROM everwas.reads
WHERE scope = %(scope)s AND (at, id) > (%(at)s, %(id)s::uuid) ORDER BY at, id LIMIT {PAGE}
"""
_DELETE_OLD_READS = f"""
DELETE FROM everwas.reads WHERE scope = %(scope)s AND at <= (
    SELECT max(at) FROM (
        SELECT at FROM everwas.reads WHERE scope = %(scope)s AND at < %(before)s
        ORDER BY at, id LIMIT {PAGE}) oldest)
RETURNING true
"""
_MARK_AGED_OUT = """
UPDATE everwas.scopes SET reads_since = greatest(reads_since, %(before)s) WHERE scope = %(scope)s
"""


@dataclass(frozen=True, kw_only=True)
class Read:
    """The record of what one call in a run was shown of one scope.

    Attributes:
        id: The record's id. Ids sort as the reads are listed.
        run: The run that made the call.
        actor: Who made it.
        scope: The scope that was read.
        branch: The branch that was read.
        at: When the call returned.
        call: `facts`, `get`, `search`, `context` or `related`.
        query: The words that were searched for, if any.
        filters: The other arguments that chose the facts, by name.
        limit: The most facts that the call could give, if it had a limit.
        erased: Whether an erasure has taken the query, the filters and the limit.
        seq: The last commit that the read knew of.
        valid_at: The time in the world at which it judged facts.
        fact_ids: The facts that it showed, in order.
        inactive: Those of them that it did not show as active.
        trace_id: The OpenTelemetry trace that the call was in, if any.
    """

    id: str
    run: str
    actor: str
    scope: str
    branch: str
    at: datetime
    call: str
    query: str | None
    filters: dict[str, Any] = field(hash=False)
    limit: int | None
    erased: bool
    seq: int
    valid_at: datetime
    fact_ids: list[str] = field(hash=False)
    inactive: list[str] = field(hash=False)
    trace_id: str | None


class Reader(NamedTuple):
    """Who reads. The reads of one who may not write expose only that actor's own writes."""

    run: str
    actor: str
    may_write: bool


class ReadPoint(NamedTuple):
    """Where a call has read in one scope, on both clocks."""

    scope: str
    branch: int
    seq: int
    valid_at: datetime


class Showing(NamedTuple):
    """When a run was first shown a fact. With `only_actor`, it exposes no other's writes."""

    scope: int
    fact: str
    run: str
    only_actor: str | None
    at: datetime


@dataclass(frozen=True)
class ReadSelection:
    """Which recorded reads to list, besides by scope and fact. None sets no condition."""

    run: str | None = None
    actor: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    after: str | None = None  # The id of a read.
    limit: int | None = None

    def params(self) -> dict[str, Any]:
        after_at, after_id = BEGINNING, "0" * 32
        if self.after is not None:
            try:
                after_at = _EPOCH + int(self.after[:-32], 16) * TICK
                after_id = UUID(self.after[-32:]).hex
            except (ValueError, OverflowError):
                raise InvalidInput(f"after: {excerpt(self.after)} is not a read's id") from None
        times = {"since": self.since or BEGINNING, "until": self.until or FOREVER}
        return vars(self) | times | {"after_at": after_at, "after_id": after_id}


def record_read(
    session: Session,
    reader: Reader,
    call: str,
    asked: dict[str, Any],
    points: Sequence[ReadPoint],
    shown: Sequence[Fact],
    trace_id: str | None,
) -> None:
    """Store, in one statement, what a call has shown of each scope that it read."""
    scopes: dict[str, dict[str, Any]] = {
        name: {"name": name, "branch": branch, "seq": seq, "valid_at": format_timestamp(valid_at)}
        | {"facts": [], "inactive": []}
        for name, branch, seq, valid_at in points
    }
    for fact in shown:
        scopes[fact.scope]["facts"].append(fact.id)
        scopes[fact.scope]["inactive"] += [fact.id] * (fact.status != "active")
    said = {"call": call, "asked": canonical(asked), "trace_id": trace_id}
    session.rows(_INSERT_READS, reader._asdict() | said | {"scopes": canonical([*scopes.values()])})


def seen_by_run(
    session: Session, head: Head, run: str, actor: str, fact: str, until: datetime | None
) -> tuple[datetime | None, bool]:
    """Return when the run last read anything, and whether it has been shown this fact."""
    asked = {"run": run, "actor": actor, "fact": fact, "until": until or FOREVER}
    last = session.value(_SELECT_LAST_READ_OF_RUN, asked)
    return last, bool(last and session.value(_SELECT_WAS_SHOWN, head.params(**asked)))


def scopes_read(session: Session, pattern: str, visible: Visible, *, exact: bool) -> dict[str, int]:
    """Return the numbers of the scopes that fit a pattern, also of those with nothing but reads.

    With `exact`, a scope whose name is the pattern itself is the only one that fits.
    """
    rows = session.rows(_SELECT_SCOPES, {"start": re.split(r"[*?[]", pattern)[0]})
    numbers = {name: number for name, number in rows if visible(name)}
    return {name: numbers[name] for name in matching(pattern, numbers)} if exact else numbers


def list_reads(session: Session, scopes: Sequence[int] | None, only: ReadSelection) -> list[Read]:
    """List the reads of these scopes, oldest first. With a run, None stands for all scopes."""
    sql = _SELECT_READS_OF_RUN if only.run else _SELECT_READS_OF_SCOPES
    numbers = None if scopes is None else array(map(str, scopes))
    return _in_order(session.rows(sql, only.params() | {"scopes": numbers}), only.limit)


def reads_of_facts(
    session: Session, facts: Iterable[tuple[int, str]], only: ReadSelection
) -> list[Read]:
    """List the reads that showed any of these facts, each given with its scope, oldest first."""
    return _in_order(session.rows(_SELECT_READS_OF_FACTS, only.params() | _of(facts)), only.limit)


def first_showings(session: Session, facts: Iterable[tuple[int, str]]) -> list[Showing]:
    """Return when each run was first shown each of these facts."""
    return [Showing(*row) for row in session.rows(_SELECT_FIRST_SHOWINGS, _of(facts))]


def calls_that_ask(
    session: Session, head: Head, fits: Callable[[Any], bool], since: datetime = BEGINNING
) -> set[Call]:
    """Find the scope's recorded calls whose query and filters, as a list of values, fit a test."""
    found, after = set[Call](), {"at": since, "id": "0" * 32}
    while rows := session.rows(_SELECT_QUERIES, head.params(**after)):
        found.update(
            (run, at)
            for at, _, run, asked in rows
            if asked and fits([said for name, said in json.loads(asked).items() if name != "limit"])
        )
        after = {"at": rows[-1][0], "id": rows[-1][1]}
    return found


def count_queries(
    session: Session, head: Head, facts: Iterable[str], calls: Iterable[Call]
) -> tuple[int, int]:
    """Count the records that `erase_queries` would change, and those that a hold keeps from it."""
    params = _of_calls(session, head, facts, calls)
    return session.rows(_COUNT_QUERIES, params)[0] if params else (0, 0)


def erase_queries(
    session: Session, head: Head, facts: Iterable[str], calls: Iterable[Call]
) -> None:
    """Erase what was asked by `calls`, and by each call that showed one of the scope's `facts`."""
    if params := _of_calls(session, head, facts, calls):
        session.rows(_ERASE_QUERIES, params)


def erase_queries_of_scope(session: Session, head: Head) -> None:
    """Erase what was asked by each call that showed any of the scope's facts."""
    erase_queries(session, head, (), session.rows(_SELECT_CALLS_THAT_SHOWED, head.params()))


def _of_calls(
    session: Session, head: Head, facts: Iterable[str], calls: Iterable[Call]
) -> dict[str, str] | None:
    """Make the parameter for `calls` and those that showed `facts`, or None if there are none."""
    showed = session.rows(_SELECT_CALLS_THAT_SHOWED_FACTS, head.params(facts=array(facts)))
    listed = [{"run": run, "at": format_timestamp(at)} for run, at in {*calls, *showed}]
    return {"calls": canonical(listed)} if listed else None


def age_out(session: Session, head: Head, before: datetime) -> int:
    """Delete the scope's recorded reads from before a time, and return how many there were.

    If there were any, the scope notes that, so that a cascade can say what it could not see.
    """
    params, deleted = head.params(before=before), 0
    while rows := session.rows(_DELETE_OLD_READS, params):
        deleted += len(rows)
    if deleted:
        session.rows(_MARK_AGED_OUT, params)
    return deleted


def _of(facts: Iterable[tuple[int, str]]) -> dict[str, str]:
    by_scope: dict[str, list[str]] = defaultdict(list)
    for scope, fact in facts:
        by_scope[str(scope)].append(fact)
    arrays = {scope: array(own) for scope, own in by_scope.items()}
    return {"scopes": array(by_scope), "facts": canonical(arrays)}


def _in_order(rows: list[Any], limit: int | None) -> list[Read]:
    ordered = sorted({(row[1], row[0]): row for row in rows}.items())[:limit]
    return [_read(*row) for _, row in ordered]


def _read(id: str, at: datetime, run: str, actor: str, scope: str, branch: str, *more: Any) -> Read:
    call, body, seq, valid_at, facts, inactive, trace_id = more
    asked = json.loads(body or "{}")
    return Read(
        id=f"{max(0, (at - _EPOCH) // TICK):014x}{id}",
        run=run,
        actor=actor,
        scope=scope,
        branch=branch,
        at=at,
        call=call,
        query=asked.pop("query", None),
        limit=asked.pop("limit", None),
        filters=asked,
        erased=body is None,
        seq=seq,
        valid_at=valid_at,
        fact_ids=facts,
        inactive=inactive,
        trace_id=trace_id,
    )
