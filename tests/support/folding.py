"""Runs the writes of `naive.py` through the real rules, with no database.

A fact's id is its slot's name, a colon and its value. Times are day numbers.
"""

from collections import defaultdict

from helpers import day, days

from everwas.ledger.base.times import FOREVER
from everwas.ledger.model.results import periods_of
from everwas.ledger.rules.fold import Fold
from everwas.ledger.rules.intervals import add, remove
from everwas.ledger.rules.state import Write


def for_rules(history):
    """The history as the rules take it, with each write in a commit of its own."""
    return [
        Write(
            said_at=day(said.at),
            seq=seq,
            n=1,
            op=said.op,
            slot=said.slot,
            fact=said.value and ":".join(said.fact),
            valid_from=day(said.start),
            valid_to=FOREVER if said.stop == "forever" else day(said.stop),
            exclusive=said.exclusive,
            old=said.old and ":".join(said.old),
            old_slot=said.old[0] if said.old and said.old[0] != said.slot else None,
            lapses=said.lapses,
            confined_to=said.confined_to,
        )
        for seq, said in enumerate(history, 1)
    ]


def in_days(spans):
    return days(periods_of(spans))


def folded(history):
    """The periods of each fact that has any, by its slot and value."""
    fold = Fold()
    fold.replay(for_rules(history))
    facts = [fact for slot in fold.slots.values() for fact in slot.facts.values()]
    return {tuple(fact.id.split(":")): in_days(fact.spans) for fact in facts if fact.spans}


class EventReplay:
    """The state as a projection has it, which sees events and never the rules."""

    def __init__(self):
        self.spans = defaultdict(list)

    def apply(self, events_by_fact):
        """Apply one write's events. Each must gain only new time, or lose only time that held."""
        for fact, events in events_by_fact.items():
            for event in events:
                change = remove if event.kind in ("retracted", "superseded") else add
                assert change(self.spans[fact.id], event.spans) == event.spans

    def periods(self):
        return {tuple(fact.split(":")): in_days(held) for fact, held in self.spans.items() if held}
