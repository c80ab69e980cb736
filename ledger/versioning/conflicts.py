"""Finding where a branch and its parent conflict, by folding the slots that both have touched."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ..format.records import WriteRecord
from ..model.results import Fact, claim_of, fact_of
from ..rules.fold import Fold
from ..rules.intervals import Spans, without
from ..store.contents import Contents
from ..store.slots import wordings_of

_Held = dict[str, tuple[Spans, dict[str, Any]]]  # The periods and wording of each fact with any.


@dataclass(frozen=True)
class Clash:
    """Facts that both sides of a merge changed to different ends.

    A fact that never holds on one side has no periods there.

    Attributes:
        ours: The facts as the branch that is merged into has them.
        theirs: The same facts as the branch that is merged has them.
    """

    ours: list[Fact] = field(hash=False)
    theirs: list[Fact] = field(hash=False)


class Sides(NamedTuple):
    """The live writes at the fork, on each side now, and if the two were simply put together."""

    base: set[WriteRecord]
    ours: set[WriteRecord]
    theirs: set[WriteRecord]
    merged: set[WriteRecord]


def interacting_groups(sides: Sides) -> Iterator[Sides]:
    """Split the writes into independent groups, and yield those that may conflict."""
    changed = (sides.base ^ sides.ours) | (sides.base ^ sides.theirs)
    writes = set[WriteRecord]().union(*sides)
    one_valued = {w.slot for w in writes if w.exclusive or (w.whole_slot and w in changed)}
    leader: dict[str, str] = {}

    def find(key: str) -> str:
        while (up := leader.setdefault(key, key)) != key:
            leader[key] = leader.setdefault(up, up)
            key = leader[key]
        return key

    def key(slot: str, fact: str) -> str:
        return slot if slot in one_valued else fact

    for write in writes:
        if write.old:
            old = key(write.old_slot or write.slot, write.old)
            leader[find(old)] = find(key(write.slot, write.fact))
    groups: dict[str, set[WriteRecord]] = defaultdict(set)
    sweeping: dict[str, set[WriteRecord]] = defaultdict(set)
    for write in writes:
        groups[find(key(write.slot, write.fact))].add(write)
        if write.whole_slot:
            sweeping[write.slot].add(write)
    for group in groups.values():
        group = group.union(*(sweeping[slot] for slot in {write.slot for write in group}))
        part = Sides(*(side & group for side in sides))
        one_sided = part.base in (part.ours, part.theirs)
        if not one_sided or part.merged != (part.theirs if part.ours == part.base else part.ours):
            yield part


def clash_in(sides: Sides, contents: Contents, now: datetime) -> Clash | None:
    """Return the conflict within one group of writes, or None if the sides agree."""
    base, ours, theirs, merged = (_held(side, contents) for side in sides)
    if ours == theirs == merged:
        return None
    ours_made, theirs_made = sides.ours ^ sides.base, sides.theirs ^ sides.base
    exclusive = {w.slot for w in ours_made if w.exclusive} & {
        w.slot for w in theirs_made if w.exclusive
    }
    slot_of = {write.fact: write.slot for side in sides for write in side}
    by_us, by_them = _differing(base, ours), _differing(base, theirs)
    exclusive &= {slot_of[fact] for fact in by_us} & {slot_of[fact] for fact in by_them}
    # The same thing, said at two moments, differs only in the time between them.
    moments = [write.said_at for write in ours_made | theirs_made]
    between = [(min(moments), max(moments))] if len(set(moments)) > 1 else []

    def clashes(fact: str) -> bool:
        if slot_of[fact] in exclusive:
            return ours.get(fact) != theirs.get(fact)
        if fact in by_us and fact in by_them:
            heirs = [
                {w.fact for w in made if w.old == fact != w.fact}
                for made in (ours_made, theirs_made)
            ]
            rivals = all(heirs) and heirs[0] != heirs[1]
            return rivals or not _alike(ours.get(fact), theirs.get(fact), between)
        # What only one side changed must come through the other side's writes unharmed.
        return merged.get(fact) != (ours if fact in by_us else theirs).get(fact)

    facts = sorted(filter(clashes, by_us | by_them | _differing(base, merged)))
    if not facts:
        return None
    contents.load(facts)

    def shown(held: _Held, other: _Held) -> list[Fact]:
        found: list[Fact] = []
        for fact in facts:
            spans, wording = held.get(fact) or (
                [],
                (other.get(fact) or base.get(fact) or merged[fact])[1],
            )
            claim = contents.claim(fact)
            if not claim.erased:
                claim = claim_of(fact, contents.identity(fact).body(), wording)
            ending = "ended" if spans else "retracted"
            found.append(fact_of(contents.scope_name, claim, spans, ending, now))
        return found

    return Clash(shown(ours, theirs), shown(theirs, ours))


def _held(writes: set[WriteRecord], contents: Contents) -> _Held:
    """Fold `writes`, and return the periods and wording of each fact that has any time."""
    fold, wordings = Fold(), wordings_of(writes, contents)
    fold.replay(write.for_rules() for write in writes)
    return {
        fact.id: (fact.spans, wordings.get(fact.id, ({},))[0])
        for slot in fold.slots.values()
        for fact in slot.facts.values()
        if fact.spans
    }


def _differing(one: _Held, other: _Held) -> set[str]:
    return {fact for fact in one.keys() | other.keys() if one.get(fact) != other.get(fact)}


def _alike(
    one: tuple[Spans, dict[str, Any]] | None,
    other: tuple[Spans, dict[str, Any]] | None,
    leeway: Spans,
) -> bool:
    if one is None or other is None:
        return one is other
    return one[1] == other[1] and without(one[0], leeway) == without(other[0], leeway)
