"""The fold: writes, applied in the order said, give each fact its periods."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import count

from ..base.times import BEGINNING, FOREVER
from .intervals import Net, Spans, add, common, end_of, remove, within
from .state import FactState, Override, ShadowedPeriod, SlotState, Write

# Time on its way to or from the surface, by the `valid_from` until which it is a plan. The entry
# for BEGINNING holds all of it.
PeriodsByPlan = dict[datetime, Spans]


class Fold:
    """The state of some slots. A slot's writes must be applied in the order said.

    `remember`, `supersede` and `end` read only the surface from their range on, so they also give
    the right periods in a fold that was merely `seed`ed with it.
    """

    def __init__(self) -> None:
        self.slots: dict[str, SlotState] = {}
        self._orders = count(1)
        self._now = BEGINNING
        self._moved: dict[FactState, Net] | None = None

    def slot(self, slot_id: str) -> SlotState:
        if slot_id not in self.slots:
            self.slots[slot_id] = SlotState(slot_id)
        return self.slots[slot_id]

    def seed(self, fact: FactState, spans: Spans, plan_until: datetime) -> None:
        add(fact.spans, spans)
        if plan_until != BEGINNING:
            add(fact.plans.setdefault(plan_until, []), spans)
        fact.slot.holding.add(fact)

    def replay(self, writes: Iterable[Write]) -> None:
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
            self._cut(write, slot, fact)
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
        covered = [(start, FOREVER if write.lapses else end)]
        cover = self._cover(write, fact, covered, old)
        for rival, strata in self._lay(cover):
            if speaks_of_now and rival is not old:
                self._keep_plans(rival, strata, cover, given)
        self._show(fact, given, start)

    def _cover(
        self, write: Write, fact: FactState, spans: Spans, old: FactState | None = None
    ) -> Override:
        order = next(self._orders)
        return Override(
            order, fact, fact, spans, write.exclusive, old, confined_to=write.confined_to
        )

    def _keep_plans(
        self, rival: FactState, strata: PeriodsByPlan, cover: Override, given: Spans
    ) -> None:
        """Put the plans that `cover` buried back on top, and bury what it has `given` there."""
        for plan_until, spans in strata.items():
            if plan_until > self._now:
                plan = Override(next(self._orders), rival, rival, spans.copy(), only=cover.order)
                self._file(plan)
                self._bury(plan, cover.fact, remove(given, spans), BEGINNING, cover.order)
                self._show(rival, spans, plan_until)

    def _correct(self, write: Write, fact: FactState, old: FactState) -> None:
        strata = self._take(old, old.spans.copy())
        held = strata.get(BEGINNING, [])
        fact.cut_at.update(old.cut_at)
        order = next(self._orders)
        for buried in old.buried.past(BEGINNING):
            spans, buried.spans = buried.spans, []
            if old.slot is fact.slot:
                was = (*buried.was, (order, old))
                self._bury(buried.cover, fact, spans, buried.plan_until, buried.order, was)
        if old.slot is fact.slot:
            for cover in old.covers.past(BEGINNING):
                cover.fact = fact
                fact.covers.add(cover)
            old.covers = type(old.covers)()
        if held:
            old.corrected_to.append((fact, held))
            self._lay(self._cover(write, fact, held.copy()))
        for plan_until, spans in strata.items():
            self._show(fact, spans, plan_until)

    def _cut(self, write: Write, slot: SlotState, named: FactState | None) -> None:
        start, end = write.start, write.valid_to or FOREVER
        spares_plans = named is None and write.op == "end" and write.valid_from is None
        ending = "ended" if write.op == "end" else "retracted"

        def reaches(fact: FactState) -> bool:
            return fact is named or fact.is_within(write.confined_to)

        for fact in [named] if named else filter(reaches, slot.holding.past(start, end)):
            for plan_until, spans in self._take(fact, [(start, end)]).items():
                fact.cut_at[start] = ending
                if spares_plans and plan_until > self._now:
                    self._show(fact, spans, plan_until)
        for buried in (named or slot).buried.past(start, end):
            spared = spares_plans and buried.plan_until > self._now
            if not spared and reaches(buried.fact) and remove(buried.spans, [(start, end)]):
                buried.fact.cut_at[start] = ending
        if write.op == "retract":
            covers = (named.covers if named else slot.laid).past(start, end)
            self._lift([cover for cover in covers if reaches(cover.fact)], start, end)

    def _lift(self, covers: list[Override], start: datetime, end: datetime) -> None:
        """Lift `covers` over a range. What they hid passes to a later cover, or comes back."""
        lifted = [cover for cover in covers if remove(cover.spans, [(start, end)])]
        seen: dict[object, Spans] = defaultdict(list)
        for cover in sorted(lifted, key=lambda cover: -cover.order):
            for buried in cover.buried:
                fact, plan_until = buried.fact, buried.plan_until
                # Time already freed from a later cover needs no second search: whatever hides it
                # there hides it here. Without this, two alternating values would be quadratic.
                alike = seen[fact, plan_until, buried.order, buried.was]
                freed = add(alike, remove(buried.spans, [(start, end)]))
                for later in fact.slot.covers.over(freed, cover.order + 1):
                    if later.hides(buried):
                        hidden = remove(freed, common(freed, later.spans))
                        self._bury(later, fact, hidden, plan_until, buried.order, buried.was)
                self._show(fact, freed, plan_until)
            cover.buried = [buried for buried in cover.buried if buried.spans]

    def _lay(self, cover: Override) -> list[tuple[FactState, PeriodsByPlan]]:
        """Bury what `cover` displaces, and return it."""
        if not cover.exclusive and cover.old is None:
            return []
        self._file(cover)
        start, end = cover.spans[0][0], cover.spans[-1][1]
        rivals = cover.fact.slot.holding.past(start, end) if cover.exclusive else []
        rivals = [rival for rival in rivals if rival.is_within(cover.confined_to)]
        if cover.old and cover.old not in rivals:
            rivals.append(cover.old)
        taken = [(f, self._take(f, cover.spans)) for f in rivals if f is not cover.fact]
        for rival, strata in taken:
            for plan_until, spans in strata.items():
                self._bury(cover, rival, spans.copy(), plan_until)
        return taken

    def _file(self, cover: Override) -> None:
        slot = cover.fact.slot
        cover.fact.covers.add(cover)
        slot.laid.add(cover)
        slot.covers.append(cover)
        if cover.old and cover.old.slot is not slot:
            cover.old.slot.covers.append(cover)

    def _bury(
        self,
        cover: Override,
        fact: FactState,
        spans: Spans,
        plan_until: datetime,
        order: int = 0,
        was: tuple[tuple[int, FactState], ...] = (),
    ) -> None:
        if spans:
            buried = ShadowedPeriod(fact, spans, plan_until, order, was, cover)
            cover.buried.append(buried)
            fact.buried.add(buried)
            fact.slot.buried.add(buried)

    def _show(self, fact: FactState, spans: Spans, plan_until: datetime) -> None:
        if not spans:
            return
        gained = add(fact.spans, spans)
        if plan_until > self._now:
            add(fact.plans.setdefault(plan_until, []), spans)
        fact.slot.holding.add(fact)
        if self._moved is not None:
            self._moved[fact].gain(gained)

    def _take(self, fact: FactState, spans: Spans) -> PeriodsByPlan:
        lost = remove(fact.spans, spans)
        if not lost:
            return {}
        strata = {BEGINNING: lost}
        for plan_until, planned in list(fact.plans.items()):
            if plan_until > self._now and within(planned, lost[0][0], lost[-1][1]):
                strata[plan_until] = remove(planned, lost)
            if plan_until <= self._now or not planned:
                del fact.plans[plan_until]
        if self._moved is not None:
            self._moved[fact].lose(lost)
        return {plan_until: spans for plan_until, spans in strata.items() if spans}
