"""The fold: a slot's writes, applied in the order said, give each of its facts its periods.

A *plan* is time given by a write whose `valid_from` is still ahead. A statement about the present
goes around other facts' plans, so the fold keeps track of which time is a plan, and until when.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import count

from ..base.times import BEGINNING, FOREVER
from .intervals import Net, Spans, add, common, end_of, remove, within
from .state import FactState, Override, ShadowedPeriod, SlotState, Write

# Time that a fact gains or loses, by the `valid_from` until which it is a plan. The entry
# for BEGINNING holds all of it.
PeriodsByPlan = dict[datetime, Spans]


class Fold:
    """The state of some slots. A slot's writes must be applied in the order said.

    `remember`, `supersede` and `end` read only the periods that hold from their range on. So they
    also give the right periods in a fold that was only `seed`ed with those, and has no history.
    """

    def __init__(self) -> None:
        self.slots: dict[str, SlotState] = {}
        self._orders = count(1)
        self._now = BEGINNING
        self._moved: dict[FactState, Net] | None = None

    def slot(self, slot_id: str) -> SlotState:
        """Return the state of a slot, which starts empty."""
        if (slot := self.slots.get(slot_id)) is None:
            slot = self.slots[slot_id] = SlotState(slot_id)
        return slot

    def seed(self, fact: FactState, spans: Spans, plan_until: datetime) -> None:
        """Give a fact stored periods, in place of folding the writes that led to them."""
        add(fact.spans, spans)
        if plan_until != BEGINNING:
            add(fact.plans.setdefault(plan_until, []), spans)
        fact.slot.holding.add(fact)

    def replay(self, writes: Iterable[Write]) -> None:
        """Apply `writes` in the order said, without tracking what each one changes."""
        for write in sorted(writes):
            self._apply(write)

    def apply(self, write: Write) -> dict[FactState, Net]:
        """Apply one write, and return what each fact that it touched gained and lost."""
        moved = self._moved = defaultdict(Net)
        self._apply(write)
        self._moved = None
        return moved

    def _apply(self, write: Write) -> None:
        self._now = write.said_at
        slot = self.slot(write.slot)
        fact = slot.fact(write.fact) if write.fact else None
        if fact is None or write.op in ("end", "retract"):
            self._end_or_retract(write, slot, fact)
            return
        old = self.slot(write.old_slot or write.slot).fact(write.old) if write.old else None
        if write.op != "correct" or old is None or not old.said:
            self._remember(write, fact, None if old is fact else old)
        elif old is not fact:
            self._correct(write, fact, old)
        fact.said = True
        fact.said_in.add(write.confined_to or write.slot)

    def _remember(self, write: Write, fact: FactState, old: FactState | None) -> None:
        start, end = write.start, write.valid_to
        speaks_of_now = (end is None or write.lapses) and start <= write.said_at
        if end is None:
            end = (speaks_of_now and end_of(fact.spans, write.said_at)) or FOREVER
        given = [(start, end)]
        overridden = [(start, FOREVER if write.lapses else end)]
        override = self._new_override(write, fact, overridden, old)
        for rival, by_plan in self._displace(override):
            if speaks_of_now and rival is not old:
                self._keep_plans(rival, by_plan, override, given)
        self._give(fact, given, start)

    def _new_override(
        self, write: Write, fact: FactState, spans: Spans, old: FactState | None = None
    ) -> Override:
        order = next(self._orders)
        return Override(
            order, fact, fact, spans, write.exclusive, old, confined_to=write.confined_to
        )

    def _keep_plans(
        self, rival: FactState, by_plan: PeriodsByPlan, override: Override, given: Spans
    ) -> None:
        """Give a rival its plans back, and shadow what the new write was `given` there."""
        for plan_until, spans in by_plan.items():
            if plan_until > self._now:
                plan = Override(next(self._orders), rival, rival, spans.copy(), only=override.order)
                self._register(plan)
                self._shadow(plan, override.fact, remove(given, spans), BEGINNING, override.order)
                self._give(rival, spans, plan_until)

    def _correct(self, write: Write, fact: FactState, old: FactState) -> None:
        """Pass all the time of `old` to `fact`, and within a slot its shadowed time too."""
        by_plan = self._take_away(old, old.spans.copy())
        held = by_plan.get(BEGINNING, [])
        fact.cut_at.update(old.cut_at)
        order = next(self._orders)
        for shadowed in old.shadowed.past(BEGINNING):
            spans, shadowed.spans = shadowed.spans, []
            if old.slot is fact.slot:
                was = (*shadowed.was, (order, old))
                self._shadow(
                    shadowed.override, fact, spans, shadowed.plan_until, shadowed.order, was
                )
        if old.slot is fact.slot:
            for override in old.overrides.past(BEGINNING):
                override.fact = fact
                fact.overrides.add(override)
            old.overrides = type(old.overrides)()
        if held:
            old.corrected_to.append((fact, held))
            self._displace(self._new_override(write, fact, held.copy()))
        for plan_until, spans in by_plan.items():
            self._give(fact, spans, plan_until)

    def _end_or_retract(self, write: Write, slot: SlotState, named: FactState | None) -> None:
        start, end = write.start, write.valid_to or FOREVER
        spares_plans = named is None and write.op == "end" and write.valid_from is None
        ending = "ended" if write.op == "end" else "retracted"

        def reaches(fact: FactState) -> bool:
            return fact is named or fact.is_within(write.confined_to)

        for fact in [named] if named else filter(reaches, slot.holding.past(start, end)):
            for plan_until, spans in self._take_away(fact, [(start, end)]).items():
                fact.cut_at[start] = ending
                if spares_plans and plan_until > self._now:
                    self._give(fact, spans, plan_until)
        for shadowed in (named or slot).shadowed.past(start, end):
            spared = spares_plans and shadowed.plan_until > self._now
            if not spared and reaches(shadowed.fact) and remove(shadowed.spans, [(start, end)]):
                shadowed.fact.cut_at[start] = ending
        if write.op == "retract":
            overrides = (named.overrides if named else slot.own_overrides).past(start, end)
            self._withdraw(
                [override for override in overrides if reaches(override.fact)], start, end
            )

    def _withdraw(self, overrides: list[Override], start: datetime, end: datetime) -> None:
        """Withdraw `overrides` over a range, as a retraction does.

        The time that they hid passes to a later override that also hides it, or else comes back.
        """
        withdrawn = [override for override in overrides if remove(override.spans, [(start, end)])]
        seen: dict[object, Spans] = defaultdict(list)
        for override in sorted(withdrawn, key=lambda override: -override.order):
            for shadowed in override.shadowed:
                fact, plan_until = shadowed.fact, shadowed.plan_until
                # Time already freed from a later override needs no second search: whatever hides it
                # there hides it here. Without this, two alternating values would be quadratic.
                alike = seen[fact, plan_until, shadowed.order, shadowed.was]
                freed = add(alike, remove(shadowed.spans, [(start, end)]))
                for later in fact.slot.overrides.over(freed, override.order + 1):
                    if later.hides(shadowed):
                        hidden = remove(freed, common(freed, later.spans))
                        self._shadow(later, fact, hidden, plan_until, shadowed.order, shadowed.was)
                self._give(fact, freed, plan_until)
            override.shadowed = [shadowed for shadowed in override.shadowed if shadowed.spans]

    def _displace(self, override: Override) -> list[tuple[FactState, PeriodsByPlan]]:
        """Shadow the time that `override` takes from other facts, and return it by fact."""
        if not override.exclusive and override.old is None:
            return []
        self._register(override)
        start, end = override.spans[0][0], override.spans[-1][1]
        rivals = override.fact.slot.holding.past(start, end) if override.exclusive else []
        rivals = [rival for rival in rivals if rival.is_within(override.confined_to)]
        if override.old and override.old not in rivals:
            rivals.append(override.old)
        taken = [(f, self._take_away(f, override.spans)) for f in rivals if f is not override.fact]
        for rival, by_plan in taken:
            for plan_until, spans in by_plan.items():
                self._shadow(override, rival, spans.copy(), plan_until)
        return taken

    def _register(self, override: Override) -> None:
        slot = override.fact.slot
        override.fact.overrides.add(override)
        slot.own_overrides.add(override)
        slot.overrides.append(override)
        if override.old and override.old.slot is not slot:
            override.old.slot.overrides.append(override)

    def _shadow(
        self,
        override: Override,
        fact: FactState,
        spans: Spans,
        plan_until: datetime,
        order: int = 0,
        was: tuple[tuple[int, FactState], ...] = (),
    ) -> None:
        if spans:
            shadowed = ShadowedPeriod(fact, spans, plan_until, order, was, override)
            override.shadowed.append(shadowed)
            fact.shadowed.add(shadowed)
            fact.slot.shadowed.add(shadowed)

    def _give(self, fact: FactState, spans: Spans, plan_until: datetime) -> None:
        """Add `spans` to a fact's periods, as a plan if `plan_until` is still ahead."""
        if not spans:
            return
        gained = add(fact.spans, spans)
        if plan_until > self._now:
            add(fact.plans.setdefault(plan_until, []), spans)
        fact.slot.holding.add(fact)
        if self._moved is not None:
            self._moved[fact].gain(gained)

    def _take_away(self, fact: FactState, spans: Spans) -> PeriodsByPlan:
        """Remove `spans` from a fact's periods, and return the time that it had there."""
        lost = remove(fact.spans, spans)
        if not lost:
            return {}
        by_plan = {BEGINNING: lost}
        for plan_until, planned in list(fact.plans.items()):
            if plan_until > self._now and within(planned, lost[0][0], lost[-1][1]):
                by_plan[plan_until] = remove(planned, lost)
            if plan_until <= self._now or not planned:
                del fact.plans[plan_until]
        if self._moved is not None:
            self._moved[fact].lose(lost)
        return {plan_until: spans for plan_until, spans in by_plan.items() if spans}
