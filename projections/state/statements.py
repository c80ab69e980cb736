"""The statements that read facts, composed with SQLAlchemy Core.

A statement is built once for each `Source` and each `Shape` of filter. The values come later, as
parameters. See `projections.sql` for why this module is imported late.

Every statement that lists facts gives, for each: its id, the JSON of its claim and of its wording,
its ending, and the starts and the ends of its periods.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    DateTime,
    FromClause,
    Integer,
    SelectBase,
    Text,
    Uuid,
    all_,
    and_,
    any_,
    bindparam,
    cast,
    column,
    func,
    text,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql import ARRAY, INT8MULTIRANGE, JSONB

from ...ledger.db import tables
from ...ledger.db.session import SCHEMA_REVISION
from ...ledger.store.heads import END_OF_LOG
from ..sql import (
    SCOPE,
    Expression,
    Query,
    array_parameter,
    chain,
    constant,
    fenced,
    first,
    query,
    unnest,
)
from .filters import Shape
from .projection import STATE
from .view import Source

_COUNT = bindparam("count", type_=BigInteger)

# Each of the next two statements finds a `_Point` on main from the scope's number and name. It
# gives no row if the read has to go the long way, which also reports a schema of another revision.
_FROM_MAIN = f"""
FROM everwas.scopes s, LATERAL (
    SELECT * FROM everwas.branches WHERE scope = :scope AND branch = 0
      AND (SELECT true FROM everwas.alembic_version WHERE version_num = '{SCHEMA_REVISION}')
    LIMIT 1) b
"""
_SELECT_PRESENT_POINT = f"""
SELECT b.branch, NULL AS build, b.head AS seq,
       coalesce(CAST(:valid_at AS timestamptz),
                greatest(everwas.clock(), b.recorded_at, s.read_through)) AS moment,
       b.vocabulary
{_FROM_MAIN} WHERE s.scope = :scope AND s.name = :name AND b.head > 0
OFFSET 0
"""
# The time must be final, the projection must have reached it, and the scope must have no
# declarations.
_SELECT_PAST_POINT = f"""
SELECT b.branch, state.build, c.seq,
       coalesce(CAST(:valid_at AS timestamptz), :as_of) AS moment, b.vocabulary
{_FROM_MAIN},
LATERAL (
    SELECT seq FROM everwas.commits WHERE scope = :scope AND branch = 0 AND recorded_at <= :as_of
    ORDER BY recorded_at DESC, seq DESC LIMIT 1) c,
LATERAL (
    SELECT build, checkpoint FROM everwas.builds
    WHERE (scope, branch, projection, variant) = (:scope, 0, '{STATE.name}', '{STATE.variant}')
      AND serving ORDER BY serving LIMIT 1) state
WHERE s.scope = :scope AND s.name = :name AND :as_of <= greatest(b.recorded_at, s.read_through)
  AND state.checkpoint >= c.seq AND b.vocabulary IS NULL
OFFSET 0
"""


class _Point(NamedTuple):
    """Where a statement reads, on both clocks. By default, its parameters say where."""

    scope: Expression = SCOPE
    branch: Expression = bindparam("branch", type_=Integer)
    build: Expression = bindparam("state", type_=Integer)
    seq: Expression = bindparam("seq", type_=BigInteger)
    moment: Expression = bindparam("moment", type_=DateTime(timezone=True))
    # The parts of a filter that depend on the point. See `Filter.resolved`.
    subject_key: Expression = bindparam("subject_key", type_=Uuid)
    predicate_key: Expression = bindparam("predicate_key", type_=Uuid)
    value_key: Expression = bindparam("value_key", type_=Uuid)
    other_subjects: Expression = array_parameter("other_subjects", Uuid)
    other_objects: Expression = array_parameter("other_objects", Uuid)
    segments: Expression = array_parameter("segments", Integer)
    segment_ends: Expression = array_parameter("segment_ends", BigInteger)
    reverted: Expression = cast(bindparam("reverted"), INT8MULTIRANGE)
    dropped: Expression = array_parameter("dropped", Text)


_PeriodTest = Callable[[Any], Expression]  # Makes a condition from the columns of a period.


class _State(ABC):
    """The tables of one `Source`, as of one point."""

    def __init__(self, at: _Point) -> None:
        self.at = at

    @abstractmethod
    def version(self, fact: Expression) -> Query:
        """Select the wording and the ending of a fact, or no row if the fact is not known."""

    @abstractmethod
    def periods_of(self, fact: Expression, test: _PeriodTest | None = None) -> SelectBase:
        """Select the start and end of each believed period of a fact that passes `test`."""

    def holder_of(self, version: FromClause) -> "_State":
        """Return the state that has the periods of the fact with this `version`."""
        return self

    def holds(self, period: Any) -> Expression:
        return (period.valid_to > self.at.moment) & (period.valid_from <= self.at.moment)


class _Log(_State):
    """The events of main, replayed for each fact. It needs no projection to have caught up."""

    def version(self, fact: Expression) -> Query:
        return _latest_event(self.at.scope, constant(0), fact, self.at.seq)

    def periods_of(self, fact: Expression, test: _PeriodTest | None = None) -> SelectBase:
        # Citus runs such a function on a worker only in a query on one of that worker's tables.
        scope = tables.scopes.alias().c.scope
        held = func.unnest(func.everwas.periods_at(scope, fact, self.at.seq)).label("span")
        spans = query(held).where(scope == self.at.scope).subquery().c.span
        bounds = func.lower(spans).label("valid_from"), func.upper(spans).label("valid_to")
        period = query(*bounds).subquery().c
        return query(period.valid_from, period.valid_to).where(test(period) if test else true())


class _StoredPeriods(_State):
    """A state that has a table of periods, which can be searched by slot too."""

    @abstractmethod
    def periods(self, test: _PeriodTest) -> SelectBase:
        """Select the fact, start and end of each believed period that passes `test`."""

    def periods_of(self, fact: Expression, test: _PeriodTest | None = None) -> SelectBase:
        return self.periods(lambda p: self.is_of(p, fact) & (test(p) if test else true()))

    def is_of(self, period: Any, fact: Expression) -> Expression:
        return period.fact == fact

    def holding_in_slot(self, slot: Expression) -> SelectBase:
        """Select the facts of a slot that hold."""
        return self.periods(lambda period: (period.slot == slot) & self.holds(period))


class _WriteModel(_StoredPeriods):
    def version(self, fact: Expression) -> Query:
        return _latest_event(self.at.scope, self.at.branch, fact)

    def is_of(self, period: Any, fact: Expression) -> Expression:
        return period.fact_key == func.everwas.fact_key(fact)

    def periods(self, test: _PeriodTest) -> SelectBase:
        period = tables.tip_periods.alias().c
        fact = func.everwas.fact_id(period.fact_key).label("fact")
        return (
            query(fact, period.valid_from, period.valid_to)
            .where(period.scope == self.at.scope, period.branch == self.at.branch, test(period))
            .where(period.plan_until == constant("-infinity"))
            .order_by(period.valid_to)
        )


class _OneBuild(_StoredPeriods):
    def version(self, fact: Expression) -> Query:
        row = tables.state_facts.alias().c
        return first(
            query(row.wording, row.ending)
            .where(row.scope == self.at.scope, row.build == self.at.build)
            .where(row.fact == fact, row.seq <= self.at.seq)
            .order_by(row.seq.desc())
        )

    def periods(self, test: _PeriodTest) -> SelectBase:
        period, for_good = tables.state_periods.alias().c, constant(END_OF_LOG)
        known = (
            query(period.fact, period.valid_from, period.valid_to)
            .where(period.scope == self.at.scope, period.build == self.at.build, test(period))
            .where(period.known_from <= self.at.seq)
        )
        # The periods that are still believed are looked up apart, so that a read of the head
        # descends straight to them, however many others have been replaced.
        still_believed = known.where(period.known_to == for_good).order_by(period.valid_to)
        replaced_since = known.where(period.known_to > self.at.seq, period.known_to < for_good)
        return union_all(still_believed, replaced_since.order_by(period.known_to, period.valid_to))


class _Layers(_StoredPeriods):
    """A branch's build and those of its ancestors. A fact is read from the first that has it."""

    def version(self, fact: Expression) -> Query:
        layer = self._layers()
        version = self.holder_of(layer).version(fact).lateral()
        return first(query(layer, version).select_from(chain(layer, version)))

    def periods(self, test: _PeriodTest) -> SelectBase:
        """Select the periods of every layer, also those that a nearer layer has replaced."""
        layer = self._layers()
        period = self.holder_of(layer).periods(test).lateral()
        return query(period).select_from(chain(layer, period))

    def holder_of(self, version: FromClause) -> _OneBuild:
        return _OneBuild(self.at._replace(build=version.c.build, seq=version.c.upto))

    def holding_in_slot(self, slot: Expression) -> SelectBase:
        """Select the facts of a slot that hold in some layer, though perhaps not in the nearest."""
        return query(super().holding_in_slot(slot).subquery().c.fact).distinct()

    def _layers(self) -> FromClause:
        return unnest(
            build=array_parameter("states", Integer), upto=array_parameter("ends", BigInteger)
        )


def _latest_event(
    scope: Expression, branch: Expression, fact: Expression, upto: Expression | None = None
) -> Query:
    event = tables.events.alias().c
    return first(
        query(event.wording, event.ending)
        .where(event.scope == scope, event.branch == branch)
        .where(func.everwas.fact_key(event.fact) == func.everwas.fact_key(fact))
        .where(true() if upto is None else event.seq <= upto)
        .order_by(event.seq.desc(), event.write.desc().nulls_last(), event.n.desc())
    )


_STATES = {Source.WRITE_MODEL: _WriteModel, Source.ONE_BUILD: _OneBuild, Source.LAYERS: _Layers}


@cache
def select_facts(source: Source, shape: Shape) -> Query:
    """Select the facts that pass a filter, in no order: up to `count`, or all if that is NULL."""
    return _select_facts(_STATES[source](_Point()), shape).limit(_COUNT)


def select_facts_by_scope_name(shape: Shape, *, past: bool) -> Query:
    """Find a point on main and select the facts there, each with that point and vocabulary.

    There is no row if the point cannot be found in this way, and one with no fact if none passes.
    """
    find_point = text(_SELECT_PAST_POINT if past else _SELECT_PRESENT_POINT).bindparams(SCOPE)
    names = "branch", "build", "seq", "moment"
    found = find_point.columns(*map(column, (*names, "vocabulary"))).subquery("point")
    at = _Point(SCOPE, *(found.c[name] for name in names))
    facts = _select_facts(_OneBuild(at) if past else _WriteModel(at), shape).lateral()
    return query(facts, at.seq, at.moment, found.c.vocabulary).select_from(
        found.outerjoin(facts, true())
    )


@cache
def select_facts_of_scopes(shape: Shape) -> Query:
    """Select up to `count` facts from the logs of many scopes, a scope at a time.

    `points` is a JSON object with an object for each number in `scopes`. Each row ends with its
    scope's `place`, and they come in that order.
    """
    kinds = {"place": Integer, "seq": BigInteger, "predicate_key": Uuid}
    kinds |= {"moment": DateTime(timezone=True), "reverted": INT8MULTIRANGE}
    kinds |= {"subject_key": Uuid, "value_key": Uuid}
    kinds |= {"other_subjects": ARRAY(Uuid), "other_objects": ARRAY(Uuid)}
    kinds |= {"segment_ends": ARRAY(BigInteger), "dropped": ARRAY(Text)}
    # The points are joined to the table of scopes, so that each worker of a cluster takes its own.
    scope = tables.scopes.c.scope
    own = cast(bindparam("points"), JSONB).op("->")(cast(scope, Text))
    is_wanted = scope == any_(array_parameter("scopes", Integer))
    given = query(scope, own.label("point")).where(is_wanted).order_by(scope).subquery().c
    fields = {
        name: cast(given.point.op("->>")(constant(name)), kind).label(name)
        for name, kind in kinds.items()
    }
    point = query(given.scope, *fields.values()).order_by(fields["place"]).subquery()
    at = _Point(point.c.scope, segments=constant("{0}"), **{n: point.c[n] for n in list(kinds)[1:]})
    facts = fenced(_select_facts(_Log(at), shape)).lateral()
    rows = query(facts, point.c.place).select_from(chain(point, facts))
    return rows.order_by(point.c.place).limit(_COUNT)


@cache
def select_facts_in_key_range(source: Source, shape: Shape) -> Query:
    """Walk one build's sort keys from `low` to before `high`, and select the facts that pass.

    Each row ends with the key that led to it. The walk stops after `count` rows and any more that
    have the same key as the last.
    """
    row = tables.state_facts.alias().c
    keys = fenced(
        query(row.fact, row.sort_key)
        .where(row.scope == SCOPE, row.build == bindparam("walked_build"))
        .where(row.sort_key >= bindparam("low"), row.sort_key < bindparam("high"))
        .where(row.seq <= bindparam("walked_end"))
        .order_by(row.sort_key)
    ).subquery()
    state = _STATES[source](_Point())
    claim = _claim_of(state, shape, keys.c.fact).lateral()
    facts = _describe(state, shape, claim, chain(keys, claim))
    return (
        facts.add_columns(keys.c.sort_key).order_by(keys.c.sort_key).fetch(_COUNT, with_ties=True)
    )


def passes(source: Source, shape: Shape, fact: Expression, wording: Expression) -> Expression:
    """Make the condition that `wording` is the one that `fact` has, and that the fact passes."""
    state = _STATES[source](_Point())
    version = state.version(fact).subquery()
    conditions = [version.c.wording.is_not_distinct_from(wording)]
    claim = tables.claims.alias().c
    if keys := _claim_conditions(state, shape, claim):
        matches = query(and_(*keys)).where(claim.scope == SCOPE, claim.fact == fact)
        conditions.append(matches.scalar_subquery())
    conditions += _version_conditions(state, shape, fact, version)
    return fenced(query(true()).select_from(version).where(*conditions)).exists()


def _select_facts(state: _State, shape: Shape) -> Query:
    """Choose the index from which to start, by what the filter gives."""
    scope = state.at.scope
    if "ids" in shape.given:
        picked = unnest(fact=array_parameter("ids", Uuid))
        claims = _claims_of(state, shape, picked.c.fact, picked)
    elif isinstance(state, _StoredPeriods) and _is_present_of_slot(shape):
        # Start from the periods, since most of a long-lived slot's facts no longer hold.
        slot = unnest(id=_slot_ids(state.at))
        holding = state.holding_in_slot(slot.c.id).lateral()
        unkeyed = shape._replace(given=shape.given - {"subject_key", "predicate_key"})
        claims = _claims_of(state, unkeyed, holding.c.fact, chain(slot, holding))
        if not isinstance(state, _Layers):
            shape = shape._replace(status="any")  # The status needs no second check.
    else:
        claim = tables.claims.alias().c
        claims = query(claim.fact, claim.body).where(claim.scope == scope)
        claims = claims.where(*_claim_conditions(state, shape, claim))
        if "subject_key" in shape.given:  # Only the index on the keys can give this order.
            claims = claims.order_by(claim.predicate_key, claim.value_key)
    found = fenced(claims).subquery()
    return _describe(state, shape, found, found)


def _is_present_of_slot(shape: Shape) -> bool:
    return shape.is_slot and shape.status == "active" and "value_key" not in shape.given


def _describe(state: _State, shape: Shape, claim: FromClause, rows: FromClause) -> Query:
    """Add a version and periods to each `claim` of `rows`, and drop the facts that do not pass."""
    fact = claim.c.fact
    version = state.version(fact).lateral()
    latest = state.version(fact).subquery()
    if conditions := _version_conditions(state, shape, fact, latest):
        version = fenced(query(latest).where(*conditions)).lateral()
    period = state.holder_of(version).periods_of(fact).subquery().c
    periods = query(
        func.array_agg(period.valid_from).label("starts"),
        func.array_agg(period.valid_to).label("ends"),
    ).lateral()
    wording = _content(state.at.scope, version.c.wording).label("wording")
    return query(fact, claim.c.body, wording, cast(version.c.ending, Text), periods).select_from(
        chain(rows, version, periods)
    )


def _version_conditions(
    state: _State, shape: Shape, fact: Expression, version: FromClause
) -> list[Expression]:
    """Make the conditions on a fact's type, metadata, status and writes."""

    def has_period(test: _PeriodTest) -> Expression:
        periods = state.holder_of(version).periods_of(fact, test)
        return periods.offset(constant(0)).exists()  # pyright: ignore[reportAttributeAccessIssue]

    conditions: list[Expression] = []
    at = state.at
    wording = cast(_content(at.scope, version.c.wording), JSONB)
    if "wording" in shape.given:
        conditions.append(wording.contains(_json_parameter("wording")))
    if "metadata_test" in shape.given:
        metadata = wording.op("->")(constant("metadata"))
        conditions.append(func.everwas.matches(metadata, _json_parameter("metadata_test")))
    if "by_actor" in shape.given:
        history = at.scope, at.segments, at.segment_ends, at.reverted, at.dropped
        asked = (bindparam(name, type_=Text) for name in ("by_actor", "in_step", "open_step"))
        conditions.append(func.everwas.has_live_write(*history, fact, *asked))
    holds = has_period(state.holds)
    lasts = has_period(lambda period: period.valid_to > state.at.moment)
    if shape.status == "active":
        conditions.append(holds)
    elif shape.status == "scheduled":
        conditions += [lasts, ~holds]
    elif shape.status != "any":
        ending = func.coalesce(version.c.ending, constant("retracted"))
        conditions += [ending == constant(shape.status), ~lasts]
    return conditions


def _claim_conditions(state: _State, shape: Shape, claim: Any) -> list[Expression]:
    """Make the conditions on a claim's subject, predicate and object."""
    body = cast(claim.body, JSONB)
    subject = body.op("->>")(constant("subject"))
    conditions = {
        "subject_key": claim.subject_key == state.at.subject_key,
        "predicate_key": claim.predicate_key == state.at.predicate_key,
        # An equality would let Postgres drop this column from the order that picks the index.
        "value_key": claim.value_key.between(state.at.value_key, state.at.value_key),
        "other_subjects": claim.subject_key != all_(state.at.other_subjects),
        "other_objects": claim.value_key != all_(state.at.other_objects),
        "subject_prefix": func.starts_with(subject, bindparam("subject_prefix", type_=Text)),
        "claim_test": func.everwas.matches(body, _json_parameter("claim_test")),
    }
    return [condition for name, condition in conditions.items() if name in shape.given]


def _json_parameter(name: str) -> Expression:
    """The subquery has Postgres parse the text once, and not for each row."""
    return query(cast(bindparam(name, type_=Text), JSONB)).scalar_subquery()


def _claim_of(state: _State, shape: Shape, fact: Expression) -> Query:
    """Select a fact's id and the body of its claim, by the primary key, if the claim passes."""
    claim = tables.claims.alias().c
    row = first(query(claim).where(claim.scope == state.at.scope, claim.fact == fact)).subquery().c
    return fenced(query(row.fact, row.body).where(*_claim_conditions(state, shape, row)))


def _claims_of(state: _State, shape: Shape, fact: Expression, rows: FromClause) -> Query:
    claim = _claim_of(state, shape, fact).lateral()
    return query(claim).select_from(chain(rows, claim))


def _slot_ids(at: _Point) -> Expression:
    """Make an array of the ids of the filter's slot. After a pull, a slot may have several."""

    def is_the_slot(row: Any) -> Expression:
        keys = (row.subject_key == at.subject_key) & (row.predicate_key == at.predicate_key)
        return (row.scope == at.scope) & keys

    duplicates, claim = tables.twins.alias().c, tables.claims.alias().c
    only_id = first(query(claim.slot).where(is_the_slot(claim)).order_by(claim.value_key))
    return func.coalesce(
        query(duplicates.slots).where(is_the_slot(duplicates)).scalar_subquery(),
        func.array(only_id.scalar_subquery()),
    )


def _content(scope: Expression, digest: Expression) -> Expression:
    content = tables.contents.alias().c
    body = query(content.body).where(content.scope == scope, content.digest == digest)
    return body.scalar_subquery()
