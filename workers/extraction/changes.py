"""The items of a reading, and the rule that the changes to one slot stand or fall together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .validation import Proposed, Slot


@dataclass(eq=False)
class Item:
    """One thing that the model `said` about a `part` of the source, counted from 0.

    `reason` says why it is rejected, and is set whenever nothing is `proposed`. `needs` is the item
    of an earlier part whose fact this one names. A `shapeless` item may have meant any slot.
    """

    said: Any
    part: int
    slots: set[Slot]
    takes_away: bool
    shapeless: bool = False
    proposed: Proposed | None = None
    reason: str | None = None
    needs: "Item | None" = None
    exclusive: bool = False

    @property
    def is_half_a_change(self) -> bool:
        """Whether it is an end or a plain addition. The other items are whole by themselves."""
        return self.said["op"] == "end" or (self.said["op"] == "new" and not self.exclusive)


def reject_together(items: list[Item]) -> None:
    """Reject the items that make no sense without one that is rejected already.

    An end without its replacement would leave the slot empty, and a replacement without its end
    would leave two values. A slot that only gains values has no such pairs. The two halves may lie
    on either side of a cut between parts, but no further apart.
    """
    while fallen := dict(_left_hanging(items)):
        for item, reason in fallen.items():
            item.reason = reason


def _left_hanging(items: list[Item]) -> Iterator[tuple[Item, str]]:
    rejected = [item for item in items if item.reason]
    standing = [item for item in items if not item.reason]
    halves = [item for item in standing if item.is_half_a_change]
    changing = _places(item for item in (*rejected, *halves) if item.takes_away)
    broken = _places(rejected)
    unclear_parts = {item.part for item in rejected if item.shapeless and not item.slots}
    for item in halves:
        places = {(slot, item.part) for slot in item.slots} & changing
        if places & broken or (places and item.part in unclear_parts):
            yield item, "another change to its slot was rejected, and they stand or fall together"
    for item in standing:
        if item.needs and item.needs.reason:
            yield item, "the fact that it names was rejected"


def _places(items: Iterable[Item]) -> set[tuple[Slot, int]]:
    """Each slot of these items, with the item's part and the parts on either side."""
    return {(slot, item.part + n) for item in items for slot in item.slots for n in (-1, 0, 1)}
