"""Deciding which events a new write causes, from what has been loaded about its slots.

Nothing here touches the database. `writing/write_model.py` loads the slots and stores the result.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import repeat
from typing import Any

from ..base.times import BEGINNING, format_timestamp
from .events import EventsByFact, effects_of, ending
from .fold import Fold
from .intervals import Net, Spans, common, without
from .late_batch import share_out
from .state import Ending, FactState, Write

# Each late write has its slots folded again, until that has cost a commit this many writes. Its
# further late writes wait, and are folded together.
_REFOLD_BUDGET = 20_000


@dataclass(slots=True)
class FactSnapshot:
    """What the writer keeps about a fact between writes, besides its periods."""

    exclusive: bool = False  # Some write of it was exclusive.
    corrected: bool = False  # Some `correct` gave its time to another fact.
    ending: Ending | None = None
    wording: str | None = None
    worded_at: dict[str, str] = field(default_factory=dict)


def reword(
    wording: dict[str, Any], worded_at: dict[str, str], given: dict[str, Any], said_at: datetime
) -> tuple[dict[str, Any], dict[str, str]]:
    """Merge the `given` fields into a fact's wording, and return it with when each was said.

    Each field is that of the latest write which gave it, whatever the order of arrival.
    """
    now = format_timestamp(said_at)
    newer = {name: value for name, value in given.items() if worded_at.get(name, "") <= now}
    return wording | newer, worded_at | dict.fromkeys(newer, now)


class Decider:
    """Holds the slots that a writer is working on, and decides each write's events.

    A slot is loaded in one of two ways. With its *full history*, it has been folded from all its
    writes and those of the slots linked to it, and can take any write. With only its *current
    periods*, it can take one write that is the newest in the slot.
    """

    def __init__(self) -> None:
        self.fold = Fold()
        self.snapshots: dict[str, FactSnapshot] = {}
        self.said_at: dict[str, datetime] = {}
        self.history: dict[str, list[Write]] = {}  # For the slots that have their full history.
        self.changed: dict[str, set[str]] = defaultdict(set)  # Fact ids by slot.
        self.waiting: dict[Write, bool] = {}  # Late writes, and whether each rewords its fact.
        self._links: dict[str, set[str]] = {}
        self._stale: set[str] = set()  # The slots whose fold lacks the waiting writes.
        self._refolded: Counter[int] = Counter()  # Writes folded again, by commit.

    def adopt(self, slots: Iterable[str], writes: Iterable[Write] = ()) -> None:
        """Load the full history of `slots`.

        `writes` must be all their live writes, and may link to no slot outside them.
        """
        waiting = set(slots)
        self.history.update({slot: [] for slot in waiting})
        for write in writes:
            self._register(write)
        waiting = {slot for slot in waiting if self.history[slot] or slot in self.fold.slots}
        while waiting:
            group = self.linked([waiting.pop()])
            waiting -= group
            self._refold(group)

    def forget(self, slots: Collection[str]) -> None:
        """Drop all that is held about `slots` and their facts. No other may be linked to them."""
        for state in filter(None, map(self.fold.slots.get, slots)):
            for fact in state.facts:
                self.snapshots.pop(fact, None)
            state.discard()
        self.unfold(slots)

    def unfold(self, slots: Iterable[str]) -> None:
        """Drop the folds of `slots`, and keep their facts' snapshots."""
        for slot in slots:
            for table in (self.fold.slots, self.said_at, self.history, self._links):
                table.pop(slot, None)

    def linked(self, slots: Iterable[str]) -> set[str]:
        """Return `slots` with those that a `supersede` or `correct` has tied to them."""
        group = set(slots)
        waiting = list(group)
        while waiting:
            more = self._links.get(waiting.pop(), set()) - group
            group |= more
            waiting += more
        return group

    def decide(self, write: Write, *, reworded: bool) -> EventsByFact | None:
        """Apply `write` and return its events.

        Returns None if the write needs the full history of its slots; load that, and call again. A
        late write that is left in `waiting` has no events until `settle`.
        """
        has_history = write.slot in self.history
        # A retraction may bring back time in any linked slot.
        reach = self.linked(write.slots) if write.op == "retract" else write.slots
        late = write.said_at < max(map(self.said_at.get, reach, repeat(BEGINNING)))
        if has_history:
            self._register(write)
        elif late or needs_history(write):
            return None
        if (late and self._refolded[write.seq] >= _REFOLD_BUDGET) or self._stale.intersection(
            reach
        ):
            self._stale |= self.linked(write.slots)
            self.waiting[write] = reworded
            self._update_snapshots(write, {})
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
        for fact, effects in () if has_history else found.items():
            for lost in effects:
                if lost.kind == "retracted" and self._may_have_shadowed_heir(
                    write, fact, lost.spans
                ):
                    return None
        for slot in reach:
            self.changed.setdefault(slot, set())
        self._update_snapshots(write, found)
        return found

    def settle(self) -> dict[Write, EventsByFact]:
        """Fold the waiting late writes together, and return the events of each."""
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
            self._update_snapshots(write, found)
        self.waiting = {}
        return settled

    def _update_snapshots(self, write: Write, found: EventsByFact) -> None:
        if write.fact and write.op not in ("end", "retract"):
            self.snapshots.setdefault(write.fact, FactSnapshot()).exclusive |= write.exclusive
        for fact, effects in found.items():
            if snapshot := self.snapshots.get(fact.id):
                self.changed[fact.slot.id].add(fact.id)
                snapshot.corrected |= bool(fact.corrected_to)
                snapshot.ending, up_to = ending(write, fact, effects, snapshot.ending)
                if up_to:
                    effects[0] = effects[0]._replace(by=up_to)

    def _may_have_shadowed_heir(self, write: Write, fact: FactState, lost: Spans) -> bool:
        """Whether time that seems to have gone to no fact may have gone to a shadowed one."""
        if write.op != "end" or self.snapshots[fact.id].corrected:
            return True
        spared = [] if write.fact else fact.slot.holding.past(write.start)
        return any(common(lost, plan.spans) for plan in spared)

    def _register(self, write: Write) -> None:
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
        """Fold `group` again from its writes, and return what each fact gained and lost."""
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
    """Whether `write` needs its slots' full history, even when it is the newest in them."""
    return write.op == "retract" or (write.op == "correct" and write.old != write.fact)
