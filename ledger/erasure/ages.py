"""Finding the facts that have reached an age. The log's own clock, `recorded_at`, decides."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from ..base.times import BEGINNING
from ..db.session import Session, array
from ..model.conversations import is_message
from ..model.identity import Identity, name_key
from ..store.heads import Head

# The facts in the rows of a table that were recorded before a time, or else from then on. Time
# never runs back within a branch, so either is one range of each branch's rows.
_SELECT_FACTS = """
SELECT r.fact FROM everwas.branches b, LATERAL (
    SELECT coalesce((
        SELECT seq FROM everwas.commits
        WHERE scope = %(scope)s AND branch = b.branch AND recorded_at < %(before)s
        ORDER BY recorded_at DESC, seq DESC LIMIT 1), 0) AS last OFFSET 0) cut, LATERAL (
    SELECT fact FROM everwas.{table}
    WHERE scope = %(scope)s AND branch = b.branch AND seq {side} cut.last {only} OFFSET 0) r
WHERE b.scope = %(scope)s
"""
# A declaration's restatement is nobody's write, and gives a fact no new life.
_WRITTEN_BEFORE, _WRITTEN_SINCE = (
    _SELECT_FACTS.format(table="writes", side=side, only="AND op NOT IN ('restate', 'alias')")
    for side in ("<=", ">")
)
_CHANGED_SINCE = _SELECT_FACTS.format(table="events", side=">", only="")
_HELD_SINCE = """
SELECT p.fact FROM everwas.branches b, LATERAL (
    SELECT everwas.fact_id(fact_key) AS fact FROM everwas.tip_periods
    WHERE scope = %(scope)s AND branch = b.branch AND valid_to >= %(before)s OFFSET 0) p
WHERE b.scope = %(scope)s AND b.closed IS NULL
"""
_STORED = "SELECT fact FROM everwas.claims WHERE scope = %(scope)s"
_LIKE_MESSAGES = f"""
SELECT fact, body FROM everwas.claims WHERE scope = %(scope)s
  AND predicate_key = '{name_key(None)}' AND starts_with(body, '{{"object":{{"conversation":')
"""
_SELECT_OLD = f"({_WRITTEN_BEFORE}) INTERSECT ({_STORED}) EXCEPT ({{}})"
_SELECT_KEPT = "SELECT unnest(%(facts)s::uuid[]) INTERSECT ({})"


class Cutoffs(NamedTuple):
    """The times before which sources and messages, ended facts, and any facts are too old."""

    sources: datetime | None = None
    ended: datetime | None = None
    facts: datetime | None = None


def ago(head: Head, age: timedelta) -> datetime:
    """Return the time that is `age` before the head's present."""
    return head.now - min(age, head.now - BEGINNING)


def candidates(
    session: Session, head: Head, before: Cutoffs
) -> Iterator[tuple[set[str], Callable[[set[str]], set[str]]]]:
    """For each cutoff, yield the facts that are too old, and a test that picks out young ones."""
    alive = " UNION ALL ".join((_WRITTEN_SINCE, _CHANGED_SINCE, _HELD_SINCE))
    for name, time in before._asdict().items():
        if time is not None:
            young = alive if name == "ended" else _WRITTEN_SINCE
            old = _select(session, head, _SELECT_OLD.format(young), time, set())
            if name == "sources" and old:
                old &= _messages(session, head)
            if old:
                yield old, partial(_select, session, head, _SELECT_KEPT.format(young), time)


def old_messages(session: Session, head: Head, before: datetime) -> int:
    """Count the verbatim messages whose last write was recorded before a time."""
    return sum(len(old) for old, _ in candidates(session, head, Cutoffs(sources=before)))


def _messages(session: Session, head: Head) -> set[str]:
    rows = session.rows(_LIKE_MESSAGES, head.params())
    return {fact for fact, body in rows if is_message(Identity(**json.loads(body)))}


def _select(session: Session, head: Head, sql: str, before: datetime, facts: set[str]) -> set[str]:
    rows = session.rows_by_sorting(sql, head.params(before=before, facts=array(facts)))
    return {fact for (fact,) in rows}
