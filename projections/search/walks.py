"""Walking along links from a name, for `related` and for the depths of a context."""

from typing import NamedTuple

from ...ledger.base.display import excerpt
from ...ledger.model.rendering import count
from ...ledger.model.results import Fact
from .links import SIDES, End, ends_of
from .queries import Index
from .searcher import OUTDATED

OF_EACH_KIND = 3  # The facts that each kind of link gets before any kind gets more.


class Neighbourhood(NamedTuple):
    """The facts near a name, and notes on whatever is missing from them."""

    facts: list[Fact]
    notes: list[str]


def related(layers: list[Index], name: str, hops: int, limit: int) -> Neighbourhood:
    """List up to `limit` facts within `hops` links of `name`, nearest first."""
    most = limit + 1  # One more shows whether there are more.
    found: dict[str, Fact] = {}
    reached, names = {name}, [name]
    for _ in range(hops):
        if not layers or not names or len(found) >= most:
            break
        # The links by which these names were reached are found again, and take up room.
        ring = facts_at(layers, [(side, n) for n in names for side in SIDES], most + len(found))
        ring = [fact for fact in ring if fact.id not in found][: most - len(found)]
        found.update((fact.id, fact) for fact in ring)
        names = list({n: None for fact in ring for _, n in ends_of(fact) if n not in reached})
        reached.update(names)
    notes = [OUTDATED] if any(index.outdated for index in layers) else []
    if len(found) > limit:
        notes.append(
            f"more than {count(limit, 'fact')} are that near to {excerpt(name)}; "
            "raise `limit`, or give a `predicate`"
        )
    return Neighbourhood(list(found.values())[:limit], notes)


def facts_at(layers: list[Index], ends: list[End], most: int) -> list[Fact]:
    """Read up to `most` facts with one of these ends: the newest of each kind, and then more."""
    ids: dict[str, None] = {}
    for each in (OF_EACH_KIND, most):
        for index in layers:
            found = index.linked(ends, each, most).values()
            ids.update((c.fact, None) for c in sorted(found, key=lambda c: -c.doc))
    facts = {fact.id: fact for fact in layers[0].facts(ids)}
    wanted = set(ends)
    in_turn = (facts[fact] for fact in ids if fact in facts)
    return [fact for fact in in_turn if not wanted.isdisjoint(ends_of(fact))][:most]
