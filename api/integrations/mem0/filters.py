"""mem0's `filters`: whose memories they ask for, and what they are to the ledger."""

from collections.abc import Iterator, Mapping
from typing import Any

from ....ledger.base.validation import check_mapping
from ....ledger.errors import InvalidInput
from ....ledger.limits import MAX_FILTER_CHARS
from ....ledger.model.mem0_memories import OWNERS
from ....ledger.model.metadata_filters import OPERATORS
from .arguments import owner_id

Filters = dict[str, Any]

_CONNECTIVES = ("AND", "OR", "NOT", "$and", "$or", "$not")
_OF_THE_TEXT = ("data", "hash", "text_lemmatized")


def read_filters(given: object, *, nested_owner: bool = False) -> Filters:
    """Check mem0's filters, and return the ledger's.

    They must name a user, an agent or a run. mem0's classes want that at the top, and its hosted
    service takes a `nested_owner` too.
    """
    if isinstance(given, Mapping):  # An id may be of any type, such as a UUID.
        given = {key: _id(key, value) if key in OWNERS else value for key, value in given.items()}
    filters = check_mapping(given or {}, "filters", MAX_FILTER_CHARS)
    if not set(OWNERS).intersection(_keys(_translated(filters)) if nested_owner else filters):
        raise InvalidInput(
            "filters must contain at least one of: user_id, agent_id, run_id. "
            "Example: filters={'user_id': 'u1'}"
        )
    return _translated(filters)


def users_in(filters: Filters) -> set[str] | None:
    """The only users whose memories can pass, or None if anyone's might."""
    bounds = [_users_named(filters.get("user_id"))]
    bounds += map(users_in, filters.get("AND", ()))
    if choices := [users_in(each) for each in filters.get("OR", ())]:
        bounds.append(None if None in choices else set[str]().union(*filter(None, choices)))
    known = [users for users in bounds if users is not None]
    return set.intersection(*known) if known else None


def _users_named(test: Any) -> set[str] | None:
    if isinstance(test, dict):
        named = [test["eq"]] if "eq" in test else test.get("in")
        return {u for u in named if isinstance(u, str) and u} if isinstance(named, list) else None
    return {test} if isinstance(test, str) and test.strip() and test != "*" else None


def _id(key: str, value: object) -> object:
    return value if isinstance(value, Mapping | list) else owner_id(value, key)


def _translated(filters: Filters) -> Filters:
    """The grammar is the ledger's, but that a bare list means any of its values."""
    translated: Filters = {}
    for key, test in filters.items():
        if key in _CONNECTIVES:
            name = key.lstrip("$").upper()
            if not isinstance(test, list) or not (test or name == "AND"):
                kind = "list" if name == "AND" else "non-empty list"
                raise InvalidInput(f"{name} operator requires a {kind} of conditions")
            test = [_translated(check_mapping(each, f"filters.{key}")) for each in test]
        elif key in _OF_THE_TEXT:
            raise InvalidInput(f"filters: `{key}` is not in the metadata; search for the text")
        elif isinstance(test, list):
            test = {"in": test}
        elif isinstance(test, dict):
            for name in (name for name in test if name.removeprefix("$") not in OPERATORS):
                raise InvalidInput(f"Unsupported metadata filter operator: {name}")
        translated[key] = test
    return translated


def _keys(filters: Filters) -> Iterator[str]:
    for key, test in filters.items():
        yield key
        for each in test if key in _CONNECTIVES else ():
            yield from _keys(each)
