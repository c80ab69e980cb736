"""Deciding: the events of each new write, given what has been loaded about its slots."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..times import BEGINNING, stamp
from .effects import Effect, ending, gain, losses
from .fold import Fold
from .spans import Net, common, without
from .state import Ending, FactState, Write


@dataclass(slots=True)
class FactTip:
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
    now = stamp(said_at)
    newer = {name: value for name, value in given.items() if worded_at.get(name, "") <= now}
    return wording | newer, worded_at | dict.fromkeys(newer, now)


class Desk:
    """The slots that a writer is working on.

    A slot is here either *whole*, folded from all its writes and those of the slots linked to it,
    or as a mere surface that is good for one write.
    """

    def __init__(self) -> None:
        self.fold = Fold()
        self.tips: dict[str, FactTip] = {}
        self.said_at: dict[str, datetime] = {}
        self.history: dict[str, list[Write]] = {}  # The slots that are whole.
        self.changed: dict[str, set[str]] = defaultdict(set)  # Fact ids by slot.
        self._links: dict[str, set[str]] = {}

    def adopt(self, slots: Iterable[str], writes: Iterable[Write] = ()) -> None:
        """Take `slots` whole. `writes` are all of theirs, and link to no slot outside them."""
        waiting = set(slots)
        self.history.update({slot: [] for slot in waiting})
        for write in writes:
            self._file(write)
        while waiting:
            group = self.linked([waiting.pop()])
            waiting -= group
            self._refold(group)

    def forget(self, slots: Iterable[str]) -> None:
        for slot in slots:
            if state := self.fold.slots.pop(slot, None):
                for fact in state.facts:
                    self.tips.pop(fact, None)
            for table in (self.said_at, self.history, self._links):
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

    def decide(self, write: Write, *, reworded: bool) -> list[tuple[FactState, Effect]] | None:
        """Apply `write` and return its events, or None if that takes its slots whole."""
        whole = write.slot in self.history
        # A retraction may bring back time in any linked slot.
        reach = self.linked(write.slots) if write.op == "retract" else write.slots
        late = any(write.said_at < self.said_at.get(slot, BEGINNING) for slot in reach)
        if whole:
            self._file(write)
        elif late or digs(write):
            return None
        if late:
            reach = self.linked(write.slots)
            moved = self._move_by_refolding(reach)
        else:
            moved = self.fold.apply(write)
            self.said_at.update(dict.fromkeys(reach, write.said_at))

        own = self.fold.slot(write.slot).fact(write.fact) if write.fact else None
        found: dict[FactState, list[Effect]] = {own: []} if own else {}
        for fact, net in ({own: Net()} | moved if own else moved).items():
            gained = gain(write, fact, net, late=late, reworded=reworded and fact is own)
            found[fact] = [gained] if gained else []
            if net.lost:
                found[fact] += losses(write, fact, net.lost, own, late=late)
        if not whole and any(self._in_doubt(write, *item) for item in found.items()):
            return None
        for slot in reach:
            self.changed.setdefault(slot, set())
        self._note(write, found)
        return [(fact, effect) for fact, effects in found.items() for effect in effects]

    def _note(self, write: Write, found: dict[FactState, list[Effect]]) -> None:
        if write.fact and write.op not in ("end", "retract"):
            self.tips.setdefault(write.fact, FactTip()).exclusive |= write.exclusive
        for fact, effects in found.items():
            if tip := self.tips.get(fact.id):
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
        if write.op != "end" or self.tips[fact.id].corrected:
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


def digs(write: Write) -> bool:
    """Whether `write` reaches under the surface, even when it is the newest in its slot."""
    return write.op == "retract" or (write.op == "correct" and write.old != write.fact)
