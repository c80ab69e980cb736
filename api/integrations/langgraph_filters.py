"""The `filter` of a LangGraph search, as a test of an item's value."""

import json
import operator
import re
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput

Test = Callable[[Any], bool]

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_CONNECTIVES = ("$and", "$or", "$not", "$nor")
_NUMBER = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,9})?\s*")


def read_filter(given: Mapping[str, Any] | None) -> Test:
    """The test that `given` stands for. Raises `InvalidInput` even if there is nothing to test."""
    wanted = as_stored(given or {}, "filter")
    if not isinstance(wanted, dict):
        raise InvalidInput(f"filter: expected a dict, got {excerpt(given)}")
    if connective := next((name for name in _CONNECTIVES if name in wanted), None):
        raise InvalidInput(f"filter: there is no operator {connective}")
    return _has_fields(wanted)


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


def _test(wanted: Any) -> Test:
    if isinstance(wanted, dict) and any(name.startswith("$") for name in wanted):
        tests = [_comparison(name, operand) for name, operand in wanted.items()]
        return lambda value: all(test(value) for test in tests)
    if isinstance(wanted, dict):
        return _has_fields(wanted)
    if isinstance(wanted, list):
        tests = [_test(item) for item in wanted]
        return lambda value: _each(value, tests, lambda test, item: test(item))
    return lambda value: _equal(wanted, value)


def _has_fields(wanted: dict[str, Any]) -> Test:
    """A field that is missing counts as null."""
    tests = {name: _test(field) for name, field in wanted.items()}
    return lambda value: (
        isinstance(value, dict) and all(test(value.get(name)) for name, test in tests.items())
    )


def _comparison(name: str, operand: Any) -> Test:
    if name in ("$eq", "$ne"):
        return lambda value: _equal(operand, value) == (name == "$eq")
    if name not in _ORDERINGS:
        raise InvalidInput(f"filter: there is no operator {excerpt(name)}")
    bound, ordered = _number(operand), _ORDERINGS[name]
    if bound is None and not isinstance(operand, str):
        raise InvalidInput(f"filter: {name} takes a number or a string, not {excerpt(operand)}")

    def test(value: Any) -> bool:
        if bound is not None and (number := _number(value)) is not None:
            return ordered(number, bound)
        return isinstance(value, str) and isinstance(operand, str) and ordered(value, operand)

    return test


def _number(value: Any) -> Decimal | None:
    """The number that `value` is, or that it spells."""
    text = str(value) if isinstance(value, str | int | float) else ""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def _equal(wanted: Any, value: Any) -> bool:
    """As in JSON, where `true` is not 1."""
    if isinstance(wanted, list):
        return _each(value, wanted, _equal)
    if isinstance(wanted, dict):
        same_keys = isinstance(value, dict) and value.keys() == wanted.keys()
        return same_keys and all(_equal(wanted[name], value[name]) for name in wanted)
    return wanted == value and isinstance(wanted, bool) == isinstance(value, bool)


def _each(value: Any, wanted: list[Any], fits: Callable[[Any, Any], bool]) -> bool:
    return isinstance(value, list) and len(value) == len(wanted) and all(map(fits, wanted, value))
