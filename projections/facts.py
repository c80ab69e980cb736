"""Reading facts on both clocks."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, get_args

from ..ledger.database import Session, array
from ..ledger.errors import InvalidInput
from ..ledger.heads import Head
from ..ledger.identity import name_key, object_key
from ..ledger.log import END_OF_LOG, HERE, LATEST_EVENT
from ..ledger.rules.state import Ending
from ..ledger.times import BEGINNING
from ..ledger.values import canonical, check_mapping, check_object, check_words, excerpt
from ..ledger.words import Claim, Fact, periods_of, status_at
from .builds import Build, still_there
from .state import STATE

STATUSES = ("active", "scheduled", *get_args(Ending), "any")


@dataclass(frozen=True)
class Filter:
    """Which facts to read: a status, and query parameters for whatever else was given."""

    status: str
    params: dict[str, str]

    @classmethod
    def of(
        cls,
        *,
        subject: object = None,
        predicate: object = None,
        object: object = None,
        type: object = None,
        where: object = None,
        status: object = None,
    ) -> "Filter":
        status = "active" if status is None else status
        if not isinstance(status, str) or status not in STATUSES:
            raise InvalidInput(f"status: {excerpt(status)} is not one of {', '.join(STATUSES)}")
        params: dict[str, str] = {}
        if subject is not None:
            params["subject_key"] = name_key(check_words(subject, "subject"))
        if predicate is not None:
            params["predicate_key"] = name_key(check_words(predicate, "predicate"))
        if object is not None:
            params["value_key"] = object_key(check_object(object))
        wording: dict[str, Any] = {}
        if type is not None:
            wording["type"] = check_words(type, "type")
        if where is not None and (metadata := check_mapping(where, "where")):
            wording["metadata"] = metadata
        if wording:
            params["wording"] = canonical(wording)
        return cls(status, params)


class _Source(NamedTuple):
    """Where periods and wordings are read from. `periods` takes a condition, and may repeat it."""

    periods: str
    shown: str


_STATE = "scope = %(scope)s AND build = %(state)s"
# Periods that are still believed come first and apart, so that a read of the head descends
# straight to them however many have been replaced.
_PROJECTED = _Source(
    periods=f"""
        (SELECT fact, valid_from, valid_to FROM everwas.state_periods
         WHERE {_STATE} AND {{0}} AND known_to = {END_OF_LOG} AND known_from <= %(seq)s
         ORDER BY valid_to)
        UNION ALL
        (SELECT fact, valid_from, valid_to FROM everwas.state_periods
         WHERE {_STATE} AND {{0}} AND known_to > %(seq)s AND known_to < {END_OF_LOG}
           AND known_from <= %(seq)s
         ORDER BY known_to, valid_to)""",
    shown=f"""
        SELECT wording, ending FROM everwas.state_facts
        WHERE {_STATE} AND fact = c.fact AND seq <= %(seq)s ORDER BY seq DESC LIMIT 1""",
)
_TIP = _Source(
    periods=f"""
        SELECT fact, valid_from, valid_to FROM everwas.tip_periods
        WHERE {HERE} AND {{0}} AND plan_until = '-infinity' ORDER BY valid_to""",
    shown=f"""
        SELECT wording, ending FROM everwas.tip_facts WHERE {HERE} AND fact = c.fact
          AND (SELECT true FROM everwas.events WHERE {HERE} AND fact = c.fact {LATEST_EVENT})
        LIMIT 1""",
)

_HOLDS = "valid_to > %(moment)s AND valid_from <= %(moment)s"
_CLAIMS = "SELECT fact, body FROM everwas.claims WHERE scope = %(scope)s"
_WORDING = "SELECT body FROM everwas.contents WHERE scope = %(scope)s AND digest = shown.wording"
_KEYS = {
    "subject_key": "subject_key = %(subject_key)s::uuid",
    "predicate_key": "predicate_key = %(predicate_key)s::uuid",
    "value_key": "value_key BETWEEN %(value_key)s::uuid AND %(value_key)s::uuid",
}
_THE_SLOT = f"""slot = (
    SELECT slot FROM everwas.claims
    WHERE scope = %(scope)s AND {_KEYS["subject_key"]} AND {_KEYS["predicate_key"]}
    ORDER BY value_key LIMIT 1)"""


def passes(only: Filter) -> str:
    """The condition that `c`, a fact and a wording, is that fact as shown and matches `only`."""
    return _passes(frozenset(only.params), only.status)


@cache
def _passes(given: frozenset[str], status: str) -> str:
    conditions = ["shown.wording IS NOT DISTINCT FROM c.wording"]
    if keys := " AND ".join(condition for key, condition in _KEYS.items() if key in given):
        claim = "everwas.claims WHERE scope = %(scope)s AND fact = c.fact"
        conditions.append(f"(SELECT {keys} FROM {claim})")
    conditions += _conditions(_PROJECTED, given, status)
    return (
        f"EXISTS (SELECT FROM ({_PROJECTED.shown}) shown WHERE {' AND '.join(conditions)} OFFSET 0)"
    )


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
        picked, status = source.periods.format(f"{_THE_SLOT} AND {_HOLDS}"), "any"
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


def read_facts(
    session: Session, head: Head, seq: int, moment: datetime, only: Filter
) -> list[Fact]:
    """The facts known at commit `seq`, with their status at `moment`."""
    while seq:
        build = STATE.catch_up(session, head, seq)
        facts = _read(session, _PROJECTED, head.params(state=build.id, seq=seq), moment, only)
        if still_there(session, head, build):
            return facts
    return []


def facts_by_id(
    session: Session, head: Head, build: Build, seq: int, moment: datetime, ids: Iterable[str]
) -> list[Fact]:
    only = Filter("any", {"ids": array(ids)})
    return _read(session, _PROJECTED, head.params(state=build.id, seq=seq), moment, only)


def read_tip(session: Session, head: Head, moment: datetime, only: Filter) -> list[Fact]:
    """The facts as the holder of the scope's lock has left them so far."""
    return _read(session, _TIP, head.params(), moment, only)


def _read(
    session: Session, source: _Source, params: dict[str, Any], moment: datetime, only: Filter
) -> list[Fact]:
    sql = _query(source, frozenset(only.params), only.status)
    facts: list[Fact] = []
    for row in session.rows(sql, params | only.params | {"moment": moment}):
        fact, identity, wording, ending, starts, ends = row
        spans = sorted(zip(starts, ends, strict=True)) if starts else []
        claim = Claim.of(fact, json.loads(identity), json.loads(wording or "{}"))
        facts.append(claim.at(status_at(moment, spans, ending), periods_of(spans)))
    return sorted(facts, key=_order)


def _order(fact: Fact) -> tuple[Any, ...]:
    start = fact.periods[0].valid_from if fact.periods else None
    return fact.subject or "", fact.predicate or "", start or BEGINNING, fact.text, fact.id
