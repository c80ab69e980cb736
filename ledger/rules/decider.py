"""Deciding: the events of each new write, given what has been loaded about its slots."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..base.times import BEGINNING, format_timestamp
from .events import Effect, EventsByFact, effects_of, ending
from .fold import Fold
from .intervals import Net, common, without
from .late_batch import share_out
from .state import Ending, FactState, Write

# Each late write has its slots folded again, until that has cost a commit this many writes. Its
# further late writes wait, and are folded together.
_REFOLD_BUDGET = 20_000


@dataclass(slots=True)
class FactSnapshot:
    """What is remembered about a fact between writes, besides its periods."""

    exclusive: bool = False  # Some write of it was exclusive.
    corrected: bool = False  # Some `correct` gave its time to another fact.
    ending: Ending | None = None
    wording: str | None = None
    worded_at: dict[str, str] = field(default_factory=dict)


def reword(
    wording: dict[str, Any], worded_at: dict[str, str], given: dict[str, Any], said_at: datetime
) -> tuple[dict[str, Any], dict[str, str]]:
    """Each field is that of the latest write which gave it, whatever the order of arrival."""
    now = format_timestamp(said_at)
    newer = {name: value for name, value in given.items() if worded_at.get(name, "") <= now}
    return wording | newer, worded_at | dict.fromkeys(newer, now)


class Decider:
    """The slots that a writer is working on.

    A slot is here either *whole*, folded from all its writes and those of the slots linked to it,
    or as a mere surface that is good for one write.
    """

    def __init__(self) -> None:
        self.fold = Fold()
        self.snapshots: dict[str, FactSnapshot] = {}
        self.said_at: dict[str, datetime] = {}
        self.history: dict[str, list[Write]] = {}  # The slots that are whole.
        self.changed: dict[str, set[str]] = defaultdict(set)  # Fact ids by slot.
        self.waiting: dict[Write, bool] = {}  # Late writes, and whether each rewords its fact.
        self._links: dict[str, set[str]] = {}
        self._stale: set[str] = set()  # The slots whose fold lacks the waiting writes.
        self._refolded: Counter[int] = Counter()  # Writes folded again, by commit.

    def adopt(self, slots: Iterable[str], writes: Iterable[Write] = ()) -> None:
        """Take `slots` whole. `writes` are all of theirs, and link to no slot outside them."""
        waiting = set(slots)
        self.history.update({slot: [] for slot in waiting})
        for write in writes:
            self._file(write)
        waiting = {slot for slot in waiting if self.history[slot] or slot in self.fold.slots}
        while waiting:
            group = self.linked([waiting.pop()])
            waiting -= group
            self._refold(group)

    def forget(self, slots: Collection[str]) -> None:
        for slot in slots:
            for fact in self.fold.slot(slot).facts:
                self.snapshots.pop(fact, None)
        self.unfold(slots)

    def unfold(self, slots: Iterable[str]) -> None:
        """Drop the folds of `slots`, and keep their facts' tips."""
        for slot in slots:
            for table in (self.fold.slots, self.said_at, self.history, self._links):
                table.pop(slot, None)

    def linked(self, slots: Iterable[str]) -> set[str]:
        """`slots`, and those that `supersede` and `correct` have tied to them."""
        group = set(slots)
        waiting = list(group)
        while waiting:
            more = self._links.get(waiting.pop(), set()) - group
            group |= more
            waiting += more
        return group

    def decide(self, write: Write, *, reworded: bool) -> EventsByFact | None:
        """Apply `write` and return its events, or None if that takes its slots whole.

        A write that is left `waiting` has no events until `settle`.
        """
        whole = write.slot in self.history
        # A retraction may bring back time in any linked slot.
        reach = self.linked(write.slots) if write.op == "retract" else write.slots
        late = any(write.said_at < self.said_at.get(slot, BEGINNING) for slot in reach)
        if whole:
            self._file(write)
        elif late or needs_history(write):
            return None
        if (late and self._refolded[write.seq] >= _REFOLD_BUDGET) or self._stale.intersection(
            reach
        ):
            self._stale |= self.linked(write.slots)
            self.waiting[write] = reworded
            self._note(write, {})
            return {}
        if late:
            reach = self.linked(write.slots)
            moved = self._move_by_refolding(reach)
            self._refolded[write.seq] += sum(len(self.history[slot]) for slot in reach)
        else:
            moved = self.fold.apply(write)
            self.said_at.update(dict.fromkeys(reach, write.said_at))

        own = self.fold.slot(write.slot).fact(write.fact) if write.fact else None
        found = effects_of(write, own, moved, late=late, reworded=reworded)
        if not whole and any(self._in_doubt(write, *item) for item in found.items()):
            return None
        for slot in reach:
            self.changed.setdefault(slot, set())
        self._note(write, found)
        return found

    def settle(self) -> dict[Write, EventsByFact]:
        """Fold the waiting writes, and return their events."""
        by_slot: dict[str, list[Write]] = defaultdict(list)
        for write in self.waiting:
            by_slot[write.slot].append(write)
        settled: dict[Write, EventsByFact] = {}
        while self._stale:
            group = self.linked([self._stale.pop()])
            self._stale -= group
            writes = sorted((w for slot in group for w in by_slot[slot]), key=lambda w: w.n)
            moved = self._move_by_refolding(group)
            settled |= share_out(self.fold, {w: self.waiting[w] for w in writes}, moved)
            for slot in group:
                self.changed.setdefault(slot, set())
        for write, found in settled.items():
            self._note(write, found)
        self.waiting = {}
        return settled

    def _note(self, write: Write, found: EventsByFact) -> None:
        if write.fact and write.op not in ("end", "retract"):
            self.snapshots.setdefault(write.fact, FactSnapshot()).exclusive |= write.exclusive
        for fact, effects in found.items():
            if tip := self.snapshots.get(fact.id):
                self.changed[fact.slot.id].add(fact.id)
                tip.corrected |= bool(fact.corrected_to)
                tip.ending, up_to = ending(write, fact, effects, tip.ending)
                if up_to:
                    effects[0] = effects[0]._replace(by=up_to)

    def _in_doubt(self, write: Write, fact: FactState, effects: list[Effect]) -> bool:
        """Whether time that seems to have gone to no one may have gone to something buried."""
        lost = next((effect.spans for effect in effects if effect.kind == "retracted"), None)
        if not lost:
            return False
        if write.op != "end" or self.snapshots[fact.id].corrected:
            return True
        spared = [] if write.fact else fact.slot.holding.past(write.start)
        return any(common(lost, plan.spans) for plan in spared)

    def _file(self, write: Write) -> None:
        self.history[write.slot].append(write)
        if write.old_slot:
            self._links.setdefault(write.slot, set()).add(write.old_slot)
            self._links.setdefault(write.old_slot, set()).add(write.slot)

    def _refold(self, group: set[str]) -> None:
        for slot in group:
            self.fold.slots.pop(slot, None)
        writes = [write for slot in group for write in self.history[slot]]
        if writes:
            self.fold.replay(writes)
            self.said_at.update(dict.fromkeys(group, max(writes).said_at))

    def _move_by_refolding(self, group: set[str]) -> dict[FactState, Net]:
        before = {f.id: f for slot in group for f in self.fold.slot(slot).facts.values()}
        self._refold(group)
        moved: dict[FactState, Net] = {}
        for fact in (f for slot in sorted(group) for f in self.fold.slot(slot).facts.values()):
            was = before.get(fact.id) or FactState(fact.id, fact.slot)
            if (fact.spans, fact.plans) != (was.spans, was.plans) or fact.corrected_to:
                net = moved[fact] = Net()
                net.gain(without(fact.spans, was.spans))
                net.lose(without(was.spans, fact.spans))
        return moved


def needs_history(write: Write) -> bool:
    """Whether `write` reaches under the surface, even when it is the newest in its slot."""
    return write.op == "retract" or (write.op == "correct" and write.old != write.fact)
