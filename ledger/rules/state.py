"""The state that the fold keeps for each slot: the periods that hold, and those that are shadowed.

A write that displaces other facts leaves an `Override`. The time that they lose is kept as a
`ShadowedPeriod`, so that a retraction can bring it back. A shadowed period belongs to the first
override that hid it. Later overrides are only consulted when that one is retracted, which keeps a
write from touching the slot's whole past.
"""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from operator import itemgetter
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from ..base.times import BEGINNING, FOREVER
from .intervals import Spans

Op = Literal["remember", "supersede", "correct", "end", "retract"]
Ending = Literal["expired", "ended", "superseded", "retracted"]


class Write(NamedTuple):
    """A write as the rules see it: ids, dates and flags, and nothing that anyone said.

    Writes sort into the order in which they are folded.
    """

    said_at: datetime
    seq: int
    n: int
    op: Op
    slot: str
    fact: str | None  # None stands for the whole slot.
    valid_from: datetime | None = None
    valid_to: datetime | None = None
    exclusive: bool = False
    old: str | None = None
    old_slot: str | None = None  # Only where it differs from `slot`.
    lapses: bool = False  # `valid_to` ends only its own fact. What it displaces stays displaced.
    # Where a declaration has joined slots that have many values: the part that this write was in.
    # It displaces, or ends with its whole slot, only the facts that were said in that part.
    confined_to: str | None = None

    @property
    def start(self) -> datetime:
        """Where the range begins, once the default is filled in."""
        return self.valid_from or (BEGINNING if self.op == "retract" else self.said_at)

    @property
    def slots(self) -> tuple[str, ...]:
        """The slots that it touches: its own, and that of the fact which it replaces."""
        return (self.slot, self.old_slot) if self.old_slot else (self.slot,)


class _Spanning(Protocol):
    spans: Spans


T = TypeVar("T", bound=_Spanning)
_end = itemgetter(0)


class ByEnd(Generic[T]):
    """An index that finds the items which reach past a time, and skips the others.

    An item's `spans` may shrink without notice, but the item must be added again when they grow.
    """

    # Most of these indexes stay empty, so they get their containers only with their first item.
    _filed: list[tuple[datetime, datetime, T]]  # End and start when filed, by end.
    _loose: dict[T, None] | None = None

    def add(self, item: T) -> None:
        if self._loose is None:
            self._filed, self._loose = [], {}
        self._loose[item] = None

    def past(self, moment: datetime, until: datetime = FOREVER) -> list[T]:
        """The items that end after `moment` and start before `until`."""
        if self._loose is None:
            return []
        filed, at = self._filed, bisect_right(self._filed, moment, key=_end)
        if filed and (overlapping := [entry[2] for entry in filed[at:] if entry[1] < until]):
            filed[at:] = [entry for entry in filed[at:] if entry[1] >= until]
            self._loose.update(dict.fromkeys(overlapping))
        found: list[T] = []
        for item in self._loose:
            if item.spans:
                start, end = item.spans[0][0], item.spans[-1][1]
                if end > moment and start < until:
                    found.append(item)
                else:
                    insort(filed, (end, start, item), key=_end)
        self._loose = dict.fromkeys(found)
        return found


@dataclass(eq=False, slots=True)
class FactState:
    """One fact within a fold: its periods, and what it has displaced and lost."""

    id: str
    slot: SlotState
    spans: Spans = field(default_factory=list)
    # The parts of `spans` that are plans, by the `valid_from` until which they stay plans.
    plans: dict[datetime, Spans] = field(default_factory=dict)
    said: bool = False
    shadowed: ByEnd[ShadowedPeriod] = field(default_factory=ByEnd)
    overrides: ByEnd[Override] = field(default_factory=ByEnd)
    corrected_to: list[tuple[FactState, Spans]] = field(default_factory=list)
    cut_at: dict[datetime, Ending] = field(default_factory=dict)
    said_in: set[str] = field(default_factory=set)  # Its slot, or parts of that.

    def is_within(self, confined_to: str | None) -> bool:
        return confined_to is None or confined_to in self.said_in


@dataclass(eq=False, slots=True)
class ShadowedPeriod:
    """Time that a fact would hold, if it were not for `override`."""

    fact: FactState
    spans: Spans
    plan_until: datetime  # BEGINNING if it is no plan.
    order: int  # Fold order of the write that gave it, if a plan hid it from the start; else 0.
    # The facts that it belonged to before corrections, oldest first, each until an order.
    was: tuple[tuple[int, FactState], ...]
    override: Override


@dataclass(eq=False, slots=True)
class Override:
    """The time over which one write hides other facts. Ending its fact does not remove it."""

    order: int
    fact: FactState  # Follows corrections, unlike `made_for`.
    made_for: FactState
    spans: Spans
    exclusive: bool = False
    old: FactState | None = None
    only: int | None = None  # For a plan: the order of the one write that went around it.
    shadowed: list[ShadowedPeriod] = field(default_factory=list)
    confined_to: str | None = None

    def hides(self, shadowed: ShadowedPeriod) -> bool:
        """Whether this override would also have hidden `shadowed`, had it come first."""
        if self.only is not None:
            return self.only == shadowed.order
        fact = next((fact for until, fact in shadowed.was if self.order < until), shadowed.fact)
        if fact is self.old:
            return True
        rival = fact.slot is self.made_for.slot and fact is not self.made_for
        return self.exclusive and rival and fact.is_within(self.confined_to)


class Overrides:
    """The overrides on one slot, oldest first, in blocks that a search can skip by time."""

    __slots__ = ("_blocks", "_bounds")
    _BLOCK = 128

    def __init__(self) -> None:
        self._blocks: list[list[Override]] = []
        self._bounds: list[tuple[datetime, datetime]] = []

    def __iter__(self) -> Iterator[Override]:
        return chain.from_iterable(self._blocks)

    def append(self, override: Override) -> None:
        start, end = override.spans[0][0], override.spans[-1][1]
        if self._blocks and len(self._blocks[-1]) < self._BLOCK:
            self._blocks[-1].append(override)
            self._bounds[-1] = min(self._bounds[-1][0], start), max(self._bounds[-1][1], end)
        else:
            self._blocks.append([override])
            self._bounds.append((start, end))

    def over(self, spans: Spans, since: int) -> Iterator[Override]:
        """Yield the overrides from order `since` on that may overlap `spans`.

        The caller may shrink `spans` between two results.
        """
        for block, (start, end) in zip(self._blocks, self._bounds, strict=True):
            if spans and block[-1].order >= since and start < spans[-1][1] and end > spans[0][0]:
                for override in block:
                    if not spans:
                        return
                    if (
                        override.order >= since
                        and override.spans
                        and override.spans[0][0] < spans[-1][1]
                    ):
                        yield override


@dataclass(eq=False, slots=True)
class SlotState:
    """One slot within a fold: its facts, and indexes of their time."""

    id: str
    facts: dict[str, FactState] = field(default_factory=dict)
    holding: ByEnd[FactState] = field(default_factory=ByEnd)
    shadowed: ByEnd[ShadowedPeriod] = field(default_factory=ByEnd)
    own_overrides: ByEnd[Override] = field(default_factory=ByEnd)  # Made by its facts, on any slot.
    overrides: Overrides = field(default_factory=Overrides)  # Made on it, by facts of any slot.

    def fact(self, fact_id: str) -> FactState:
        """Return the state of a fact, which starts with no periods."""
        if (fact := self.facts.get(fact_id)) is None:
            fact = self.facts[fact_id] = FactState(fact_id, self)
        return fact

    def discard(self) -> None:
        """Break the cycles in a state that nothing will use again, so that it is freed at once.

        Leaving that to the cycle collector takes a fifth of an import's time.
        """
        for override in self.overrides:
            override.shadowed.clear()
        for fact in self.facts.values():
            del fact.slot, fact.shadowed, fact.overrides, fact.corrected_to
