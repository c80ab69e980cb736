"""Reading facts on both clocks."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, cast

from ...ledger.base.times import BEGINNING
from ...ledger.db.pool import Database
from ...ledger.db.session import SCHEMA_REVISION, Session, array
from ...ledger.model.results import Fact, claim_of, fact_of, periods_of, status_at
from ...ledger.queries.points import Position
from ...ledger.store.declarations import cached_vocabulary
from ...ledger.store.heads import END_OF_LOG, MAIN, BranchRef, Head
from ...ledger.store.log import IN_BRANCH, LATEST_EVENT, event_records
from ..base import Listing, still_there
from .filters import Filter
from .projection import STATE


class _Source(NamedTuple):
    """Where periods and wordings are read from.

    `periods` takes a condition, and may repeat it. `in_slot` is that, for a whole slot.
    """

    periods: str
    shown: str
    in_slot: str


def _periods(build: str, seq: str) -> str:
    # Periods that are still believed come first and apart, so that a read of the head descends
    # straight to them however many have been replaced.
    rows = f"""SELECT fact, valid_from, valid_to FROM everwas.state_periods
        WHERE scope = %(scope)s AND build = {build} AND {{0}} AND known_from <= {seq}"""
    return f"""
        ({rows} AND known_to = {END_OF_LOG} ORDER BY valid_to)
        UNION ALL
        ({rows} AND known_to > {seq} AND known_to < {END_OF_LOG} ORDER BY known_to, valid_to)"""


def _shown(build: str, seq: str) -> str:
    return f"""SELECT wording, ending FROM everwas.state_facts
        WHERE scope = %(scope)s AND build = {build} AND fact = c.fact AND seq <= {seq}
        ORDER BY seq DESC LIMIT 1"""


_OF_ONE_BUILD = _periods("%(state)s", "%(seq)s")
_PROJECTED = _Source(_OF_ONE_BUILD, _shown("%(state)s", "%(seq)s"), _OF_ONE_BUILD)

# On a branch, a fact is read from the first layer that has it.
_LAYERS = "unnest(%(states)s::integer[], %(ends)s::bigint[]) layer (build, upto)"
_LAYERED = _Source(
    periods=_periods("shown.build", "shown.upto"),
    shown=f"SELECT * FROM {_LAYERS}, LATERAL ({_shown('layer.build', 'layer.upto')}) f LIMIT 1",
    in_slot=f"""SELECT DISTINCT fact
        FROM {_LAYERS}, LATERAL ({_periods("layer.build", "layer.upto")}) p""",
)

_OF_TIP = f"""SELECT fact, valid_from, valid_to FROM everwas.tip_periods
    WHERE {IN_BRANCH} AND {{0}} AND plan_until = '-infinity' ORDER BY valid_to"""
_TIP = _Source(
    _OF_TIP,
    f"""SELECT wording, ending FROM everwas.events
        WHERE {IN_BRANCH} AND fact = c.fact {LATEST_EVENT}""",
    _OF_TIP,
)

_HOLDS = "valid_to > %(moment)s AND valid_from <= %(moment)s"
_CLAIMS = "SELECT fact, body FROM everwas.claims WHERE scope = %(scope)s"
_WORDING = "SELECT body FROM everwas.contents WHERE scope = %(scope)s AND digest = shown.wording"
_KEYS = {
    "subject_key": "subject_key = %(subject_key)s::uuid",
    "predicate_key": "predicate_key = %(predicate_key)s::uuid",
    "value_key": "value_key BETWEEN %(value_key)s::uuid AND %(value_key)s::uuid",
}
_SLOT_KEYS = f"scope = %(scope)s AND {_KEYS['subject_key']} AND {_KEYS['predicate_key']}"
_THE_SLOT = f"""unnest(coalesce(
    (SELECT slots FROM everwas.twins WHERE {_SLOT_KEYS}),
    ARRAY (SELECT slot FROM everwas.claims WHERE {_SLOT_KEYS} ORDER BY value_key LIMIT 1))) asked"""


_MAIN = f"""FROM everwas.scopes s, LATERAL (
    SELECT * FROM everwas.branches WHERE scope = s.scope AND branch = 0
      AND (SELECT true FROM everwas.alembic_version WHERE version_num = '{SCHEMA_REVISION}')
    LIMIT 1) b"""
_NOW = f"""
SELECT s.scope, b.branch, b.vocabulary, coalesce(
    %(valid_at)s::timestamptz, greatest(everwas.clock(), b.recorded_at, s.read_through)) AS moment
{_MAIN} WHERE s.name = %(name)s AND b.head > 0
"""
# Only for a time that is final, which the state has reached, in a scope with no declarations.
_COMMITS = "SELECT seq FROM everwas.commits WHERE scope = s.scope AND branch = 0"
_THEN = f"""
SELECT s.scope, c.seq, state.build AS state, NULL AS vocabulary,
       coalesce(%(valid_at)s::timestamptz, %(as_of)s) AS moment
{_MAIN},
LATERAL ({_COMMITS} AND recorded_at <= %(as_of)s ORDER BY recorded_at DESC, seq DESC LIMIT 1) c,
LATERAL (
    SELECT build, checkpoint FROM everwas.builds
    WHERE (scope, branch, projection, variant) = (s.scope, 0, '{STATE.name}', '{STATE.variant}')
      AND serving ORDER BY serving LIMIT 1) state
WHERE s.name = %(name)s AND %(as_of)s <= greatest(b.recorded_at, s.read_through)
  AND state.checkpoint >= c.seq
  AND b.vocabulary IS NULL
"""


class View:
    """The state of a branch as of one commit. Making one catches the projection up."""

    def __init__(
        self, session: Session, head: Head, seq: int, listed: Listing | None = None
    ) -> None:
        self._session = session
        self._head = head
        layers = STATE.layers(session, head, seq, listed or Listing(session))
        self.builds = layers.builds
        self.params = {
            "state": layers.ids[0],
            "seq": seq,
            "states": layers.ids,
            "ends": layers.ends,
        }
        self._source = _LAYERED if len(self.builds) > 1 else _PROJECTED

    def passes(self, only: Filter) -> str:
        """The condition that `c`, a fact and a wording, is that fact as shown and fits `only`."""
        return _passes(self._source, frozenset(only.params), only.status)

    def facts(self, moment: datetime, only: Filter) -> list[Fact]:
        return _read(self._session, self._source, self._head.params(**self.params), moment, only)

    def by_id(self, moment: datetime, ids: Iterable[str]) -> list[Fact]:
        return self.facts(moment, Filter("any", {"ids": array(ids)}))


@cache
def _passes(source: _Source, given: frozenset[str], status: str) -> str:
    conditions = ["shown.wording IS NOT DISTINCT FROM c.wording"]
    if keys := " AND ".join(condition for key, condition in _KEYS.items() if key in given):
        claim = "everwas.claims WHERE scope = %(scope)s AND fact = c.fact"
        conditions.append(f"(SELECT {keys} FROM {claim})")
    conditions += _conditions(source, given, status)
    return f"EXISTS (SELECT FROM ({source.shown}) shown WHERE {' AND '.join(conditions)} OFFSET 0)"


def _conditions(source: _Source, given: frozenset[str], status: str) -> list[str]:
    def has_period(condition: str) -> str:
        return f"EXISTS ({source.periods.format(f'fact = c.fact AND {condition}')} OFFSET 0)"

    holds, lasts = has_period(_HOLDS), has_period("valid_to > %(moment)s")
    conditions = {"any": [], "active": [holds], "scheduled": [lasts, f"NOT {holds}"]}.get(status)
    if conditions is None:
        conditions = [f"coalesce(shown.ending, 'retracted') = '{status}'", f"NOT {lasts}"]
    if "wording" in given:
        conditions.insert(0, f"({_WORDING})::jsonb @> %(wording)s::jsonb")
    return conditions


@cache
def _query(source: _Source, given: frozenset[str], status: str) -> str:
    keys = [key for key in _KEYS if key in given]
    if "ids" in given:
        picked = "SELECT unnest(%(ids)s::uuid[]) AS fact"
    elif status == "active" and keys == ["subject_key", "predicate_key"]:
        # Start from the periods, since most of a long-lived slot's facts no longer hold.
        holding = source.in_slot.format(f"slot = asked AND {_HOLDS}")
        picked = f"SELECT fact FROM {_THE_SLOT}, LATERAL ({holding}) holding"
        status = status if source is _LAYERED else "any"
    else:
        picked = None
    if picked:
        claims = f"""SELECT claim.* FROM ({picked}) picked,
            LATERAL ({_CLAIMS} AND fact = picked.fact LIMIT 1) claim"""
    else:
        claims = _CLAIMS + "".join(f" AND {_KEYS[key]}" for key in keys)
        claims += " ORDER BY predicate_key, value_key" if "subject_key" in keys else ""
    return f"""
        SELECT c.fact, c.body, ({_WORDING}), shown.ending::text, periods.*
        FROM ({claims} OFFSET 0) c,
        LATERAL (
            SELECT * FROM ({source.shown}) shown
            WHERE {" AND ".join(_conditions(source, given, status)) or "true"} OFFSET 0) shown,
        LATERAL (
            SELECT array_agg(valid_from), array_agg(valid_to)
            FROM ({source.periods.format("fact = c.fact")}) p) periods"""


def read_facts(session: Session, at: Position, only: Filter) -> list[Fact]:
    """The facts known at a commit, with their status at the place's moment."""
    only = only.spelled(session, at.head, at.seq)
    while at.seq:
        view = View(session, at.head, at.seq)
        facts = view.facts(at.moment, only)
        if still_there(session, at.head, *view.builds):
            return facts
    return []


def read_at_once(
    session: Session,
    address: BranchRef,
    as_of: datetime | None,
    moment: datetime | None,
    only: Filter,
) -> list[Fact] | None:
    """The commonest reads of main, each as one statement. None means that it takes `read_facts`.

    A slot's present comes from the writer's tip, which is never behind.
    """
    in_slot = "subject_key" in only.params and "predicate_key" in only.params
    if address.branch != MAIN or not (as_of or in_slot):
        return None
    sql = _at_once(as_of is not None, frozenset(only.params), only.status)
    given = {"name": address.scope, "as_of": as_of, "valid_at": moment}
    if not (rows := session.rows(sql, given | only.params)):
        return None
    *_, moment, version = rows[0]
    if only.predicate:
        if (vocabulary := cached_vocabulary(version)) is None:
            return None
        if (declared := vocabulary.find(only.predicate)) and declared.name != only.predicate:
            return None
    return _facts(rows if rows[0][0] else [], cast(datetime, moment))


@cache
def _at_once(past: bool, given: frozenset[str], status: str) -> str:
    facts = _query(_PROJECTED if past else _TIP, given, status)
    facts = re.sub(r"%\((scope|branch|state|seq|moment)\)s", r"at.\1", facts)
    return f"""SELECT f.*, at.moment, at.vocabulary FROM ({_THEN if past else _NOW} OFFSET 0) at
        LEFT JOIN LATERAL ({facts}) f ON true"""


def read_open_commit(
    database: Database, session: Session, head: Head, moment: datetime, only: Filter
) -> list[Fact]:
    """The facts as the holder of the scope's lock has left them so far."""
    only = only.spelled(session, head, head.seq)
    facts = _read(session, _TIP, head.params(), moment, only)
    if not head.ancestors:
        return facts
    # This tip has only the slots that were touched, so what the open commit has left alone comes
    # from the projection. That may have to commit, and so needs a session of its own.
    changed = {event.fact for event in event_records(session, head, head.seq, END_OF_LOG)}
    with database.session(pool="overflow") as other:
        stored = read_facts(other, Position(head, head.seq, moment), only)
    facts = [f for f in facts if f.id in changed] + [f for f in stored if f.id not in changed]
    return sorted(facts, key=_order)


def _read(
    session: Session, source: _Source, params: dict[str, Any], moment: datetime, only: Filter
) -> list[Fact]:
    sql = _query(source, frozenset(only.params), only.status)
    return _facts(session.rows(sql, params | only.params | {"moment": moment}), moment)


def _facts(rows: list[Any], moment: datetime) -> list[Fact]:
    facts: list[Fact] = []
    for fact, identity, wording, ending, starts, ends, *_ in rows:
        spans = sorted(zip(starts, ends, strict=True)) if starts else []
        claim = claim_of(fact, json.loads(identity), json.loads(wording) if wording else {})
        facts.append(fact_of(claim, status_at(moment, spans, ending), periods_of(spans)))
    return sorted(facts, key=_order)


def _order(fact: Fact) -> tuple[Any, ...]:
    start = fact.periods[0].valid_from if fact.periods else None
    return fact.subject or "", fact.predicate or "", start or BEGINNING, fact.text, fact.id
