"""The `filter` of a LangGraph search, as a test of a fact's object that Postgres evaluates."""

import json
from collections.abc import Mapping
from datetime import date
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.validation import check_json
from ...ledger.errors import InvalidInput
from ...ledger.model.metadata_filters import ORDERINGS, Path, Test, compared, joined

_CONNECTIVES = ("$and", "$or", "$not", "$nor")


def read_filter(given: Mapping[str, Any] | None) -> Test:
    """The test of a claim that `given` stands for. Raises `InvalidInput` if it cannot be read."""
    wanted = check_json(as_stored(given or {}, "filter"), "filter")
    if not isinstance(wanted, dict):
        raise InvalidInput(f"filter: expected a dict, got {excerpt(given)}")
    if connective := next((name for name in _CONNECTIVES if name in wanted), None):
        raise InvalidInput(f"filter: there is no operator {connective}")
    return _has_fields(("object",), wanted)


def as_stored(value: Any, field: str) -> Any:
    """`value` as JSON gives it back: with lists for tuples, and text for keys that are numbers."""

    def other(unknown: object) -> Any:
        if isinstance(unknown, Mapping):
            return dict(unknown)
        if isinstance(unknown, date) and field == "filter":
            return unknown.isoformat()
        raise TypeError(f"a {type(unknown).__name__} has no JSON form")

    try:
        return json.loads(json.dumps(value, default=other, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{field}: {error}") from None


def _test(path: Path, wanted: Any) -> Test:
    if isinstance(wanted, dict) and any(name.startswith("$") for name in wanted):
        return joined("and", *(_comparison(path, *pair) for pair in wanted.items()))
    if isinstance(wanted, dict):
        return _has_fields(path, wanted)
    if isinstance(wanted, list):
        # It has a last item where the filter has, and none after that.
        length = [compared("present", (*path, len(wanted) - 1))] if wanted else []
        length.append(joined("not", compared("present", (*path, len(wanted)))))
        items = (_test((*path, n), item) for n, item in enumerate(wanted))
        return joined("and", compared("type", path, "array"), *length, *items)
    return _equal(path, wanted)


def _has_fields(path: Path, wanted: dict[str, Any]) -> Test:
    fields = (_test((*path, name), field) for name, field in wanted.items())
    return joined("and", compared("type", path, "object"), *fields)


def _comparison(path: Path, name: str, operand: Any) -> Test:
    if name in ("$eq", "$ne"):
        return _equal(path, operand) if name == "$eq" else joined("not", _equal(path, operand))
    if not name.startswith("$") or name[1:] not in ORDERINGS:
        raise InvalidInput(f"filter: there is no operator {excerpt(name)}")
    if isinstance(operand, bool) or not isinstance(operand, str | int | float):
        raise InvalidInput(f"filter: {name} takes a number or a string, not {excerpt(operand)}")
    return {**compared(name[1:], path, operand), "numeric": True}


def _equal(path: Path, wanted: Any) -> Test:
    """A field that is missing counts as null."""
    same = compared("eq", path, wanted)
    return joined("or", same, joined("not", compared("present", path))) if wanted is None else same
