"""The keys of a `basis`, which is the JSON object that records how a commit or a write came about.

The keys are stored format, so never rename one. A new key needs a decision in each function here:
what type it has, and whether it can repeat what somebody said, which an erasure must then find.

- A declaration has `declares`, with the fields of a `Predicate`.
- A hold has `holds`, and its release `releases`, with the hold's name.
- A retention policy has `retains`, with each age in seconds.
- An import has `store`, the name of its source. Its first commit also has `cannot_tell`, which
  lists what that source keeps no record of.
- A conversation that waits for extraction has the caller's `metadata`, `assistant` and `said_at`
  where they were given, and the `messages` if the commit's source is something else. Its `run` and
  its `derived_from`, a list of links, pass to the facts that are extracted.
- An extraction has `extracts`, the number of the conversation's commit, with the `model`, its
  `replies`, and the items that were `rejected`.
- A single write may have the `quote` that supports it with the `model` that chose the quote, and
  the rule by which it was `inferred`.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ..errors import InvalidInput
from ..limits import MAX_NAME_CHARS
from ..model.custody import AGES
from ..model.predicates import check_predicate

CUSTODY_KEYS = {"holds", "releases", "retains"}  # A commit with one of these needs format 2.


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_declaration(value: Any) -> bool:
    try:
        given = value["name"], value["exclusive"], value["aliases"], value["description"]
        return vars(check_predicate(*given)) == value
    except (InvalidInput, KeyError, TypeError):
        return False


def _is_hold_name(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME_CHARS


def _is_policy(value: Any) -> bool:
    return isinstance(value, dict) and all(
        name in AGES and type(age) is float and 0 < age <= timedelta.max.total_seconds()
        for name, age in value.items()
    )


_CHECKS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("quote", "model", "inferred", "store", "said_at", "run"), _is_text),
    "derived_from": lambda value: isinstance(value, list) and all(map(_is_text, value)),
    "cannot_tell": lambda value: isinstance(value, list) and all(map(_is_text, value)),
    "extracts": lambda value: type(value) is int,
    "declares": _is_declaration,
    **dict.fromkeys(("holds", "releases"), _is_hold_name),
    "retains": _is_policy,
}
_BOOKKEEPING_KEYS = {"declares", "store", "cannot_tell", "inferred"} | CUSTODY_KEYS


def is_basis(value: dict[str, Any]) -> bool:
    """Return whether each key of `value` that readers rely on has the type that they expect."""
    return all(_CHECKS[name](value[name]) for name in value.keys() & _CHECKS)


def is_bookkeeping(basis: dict[str, Any]) -> bool:
    """Return whether `basis` repeats nothing of any fact or source, and so may outlive them."""
    return basis.keys() <= _BOOKKEEPING_KEYS


def said_in_basis(basis: dict[str, Any], said_in_messages: Callable[[Any], Any]) -> list[Any]:
    """Return the parts of `basis` that a person or a model said, for an erasure to search.

    `said_in_messages` picks such parts out of a list of chat messages.
    """
    declared = [*basis.get("declares", {}).values()]
    rejected = [each.get("item") for each in basis.get("rejected", ())]
    reasons = [each.get("reason") for each in basis.get("rejected", ())]
    given = [basis.get(name) for name in ("quote", "replies", "metadata", "holds", "releases")]
    said = [*declared, *rejected, *reasons, *given, said_in_messages(basis.get("messages"))]
    return [part for part in said if not isinstance(part, bool)]
