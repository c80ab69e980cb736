"""Reading the facts of many scopes in one statement, and in pages.

The statement replays each fact's events, so no scope's projection has to be caught up first.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from ...ledger.base.canonical_json import canonical
from ...ledger.base.display import excerpt
from ...ledger.base.times import format_timestamp
from ...ledger.base.validation import check_count, check_string
from ...ledger.db.session import Session, array
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.model.commands import fact_reference
from ...ledger.model.ids import is_id
from ...ledger.model.results import Fact
from ...ledger.queries.many_scopes import undone_at, vocabularies_at
from ...ledger.queries.points import Position
from .composed import statements
from .filters import Filter
from .queries import read_facts
from .view import facts_of_rows

_FEW = 200  # A page may read this many facts more than it needs, to finish its last scope.
_NO_ALIASES = {"other_subjects": "{}", "other_objects": "{}"}
_KEYS = ("subject_key", "predicate_key", "value_key", *_NO_ALIASES)
_OF_THE_POINT = (*_KEYS, "segment_ends", "reverted", "dropped")


def read_facts_of_scopes(
    session: Session,
    positions: Sequence[Position],
    only: Filter,
    limit: int | None = None,
    after: Fact | str | None = None,
) -> list[Fact]:
    """Read the facts at `positions`, which are on main and in order of name, or a page of them.

    The scope in which a page starts, and a large one in which it ends, is read by its own index.
    """
    limit = None if limit is None else check_count(limit, "limit")
    facts: list[Fact] = []
    if after is not None:
        at, last = _cursor(session, positions, after)
        facts = read_facts(session, at, only, limit, last)
        positions = positions[positions.index(at) + 1 :]
    while positions and (limit is None or len(facts) < limit):
        most = None if limit is None else limit - len(facts) + _FEW
        found, unfinished = _read(session, positions, only, most)
        facts += found
        if limit is not None and unfinished is not None and len(facts) < limit:
            facts += read_facts(session, positions[unfinished], only, limit - len(facts))
        positions = [] if unfinished is None else positions[unfinished + 1 :]
    return facts[:limit]


def _read(
    session: Session, positions: Sequence[Position], only: Filter, most: int | None
) -> tuple[list[Fact], int | None]:
    """Read whole scopes. Also return the place of the one that `most` cut short, if it did."""
    spelled = only.predicate or only.asks_of_names
    undone = undone_at(session, positions) if spelled or only.asks_of_writes else None
    vocabularies = vocabularies_at(session, positions, undone) if undone and spelled else None
    if any(vocabulary and vocabulary.entities for vocabulary in vocabularies or ()):
        only = only.adding(**_NO_ALIASES)  # All the scopes share one statement.
    moments: dict[datetime, str] = {}
    points: dict[str, dict[str, object]] = {}
    for place, (head, seq, moment, *_) in enumerate(positions):
        dead = undone[place] if undone and only.asks_of_writes else None
        own = only.under(vocabularies[place] if vocabularies else None, head, seq, dead).params
        stamp = moments.get(moment) or moments.setdefault(moment, format_timestamp(moment))
        point = {"place": place, "seq": seq, "moment": stamp}
        points[str(head.scope)] = point | {name: own[name] for name in _OF_THE_POINT if name in own}
    params = only.params | {"scopes": array(points), "points": canonical(points), "count": most}
    rows = session.execute(statements.select_facts_of_scopes(only.shape), params)
    unfinished = rows[-1][-1] if len(rows) == most else None
    return [
        fact
        for place, own in groupby(rows, key=lambda row: row[-1])
        if place != unfinished
        for fact in facts_of_rows(positions[place].head.scope_name, own, positions[place].moment)
    ], unfinished


_SELECT_SCOPES_WITH_FACT = """
SELECT scope FROM everwas.claims WHERE scope = ANY (%(scopes)s::integer[]) AND fact = %(fact)s::uuid
"""


def _cursor(
    session: Session, positions: Sequence[Position], after: object
) -> tuple[Position, Fact | str]:
    """Find the scope of `after`, which is a `Fact`, an id, or a scope's name, a colon and an id."""
    if isinstance(after, Fact):
        scope, fact = after.scope, after
    else:
        scope, _, fact = check_string(after, "after").rpartition(":")
    if scope:
        found = [at for at in positions if at.head.scope_name == scope]
    else:
        if not is_id(fact := fact.id if isinstance(fact, Fact) else fact.lower()):
            raise InvalidInput(f"after: {excerpt(after)} is not a fact or a fact's whole id")
        scopes = array(str(at.head.scope) for at in positions)
        having = session.rows(_SELECT_SCOPES_WITH_FACT, {"scopes": scopes, "fact": fact})
        found = [at for at in positions if (at.head.scope,) in having]
    if not found:
        raise NotFound(f"after: {excerpt(fact_reference(fact))} is in none of these scopes")
    if len(found) > 1:
        raise InvalidInput("after: a scope and its clone both have that id; give it as SCOPE:ID")
    return found[0], fact
