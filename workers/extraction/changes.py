"""Reject together the extracted items that make up one change to a slot."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .validation import ProposedWrite, Slot


@dataclass(eq=False)
class Item:
    """One item of a model's reply, and the outcome of checking it.

    Attributes:
        raw: The item as the model gave it.
        part: The index of the part of the source that the item is about.
        slots: The slots that the item touches, as far as that can be told.
        ends_a_fact: Whether the item ends or supersedes a known fact.
        malformed: Whether the item does not fit the schema. If it names no slot either, it may have
            meant any slot.
        proposed: The write for the item, if the item passed its checks.
        reason: Why the item is rejected. This is always set if `proposed` is None.
        needs: The item of an earlier part whose fact this item names.
        exclusive: Whether the item's fact displaces other values in its slot.
    """

    raw: Any
    part: int
    slots: set[Slot]
    ends_a_fact: bool
    malformed: bool = False
    proposed: ProposedWrite | None = None
    reason: str | None = None
    needs: "Item | None" = None
    exclusive: bool = False

    @property
    def is_half_a_change(self) -> bool:
        """Whether the item is an end or a non-exclusive addition, which may be one of a pair.

        Every other kind of item is a complete change by itself.
        """
        return self.raw["op"] == "end" or (self.raw["op"] == "new" and not self.exclusive)


def reject_together(items: list[Item]) -> None:
    """Reject the items that make no sense without an item that is already rejected.

    An end without its replacement would leave the slot empty, and a replacement without its end
    would leave two values. A slot that only gains values has no such pairs. The two halves may lie
    in neighbouring parts of the source, but no further apart.
    """
    while dependents := dict(_dependents_of_rejected(items)):
        for item, reason in dependents.items():
            item.reason = reason


def _dependents_of_rejected(items: list[Item]) -> Iterator[tuple[Item, str]]:
    """Yield each accepted item that depends on a rejected one, with the reason for rejecting it."""
    rejected = [item for item in items if item.reason]
    accepted = [item for item in items if not item.reason]
    halves = [item for item in accepted if item.is_half_a_change]
    changing = _places(item for item in (*rejected, *halves) if item.ends_a_fact)
    broken = _places(rejected)
    unclear_parts = {item.part for item in rejected if item.malformed and not item.slots}
    for item in halves:
        places = {(slot, item.part) for slot in item.slots} & changing
        if places & broken or (places and item.part in unclear_parts):
            yield item, "another change to its slot was rejected, and they stand or fall together"
    for item in accepted:
        if item.needs and item.needs.reason:
            yield item, "the fact that it names was rejected"


def _places(items: Iterable[Item]) -> set[tuple[Slot, int]]:
    """Pair each slot of these items with the item's part and with the parts on either side."""
    return {(slot, item.part + n) for item in items for slot in item.slots for n in (-1, 0, 1)}
