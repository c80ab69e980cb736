"""The `filters` argument of a read: mem0's grammar, checked and turned into a tree of tests.

The tree is plain JSON. It goes to Postgres as one parameter, where the function `everwas.matches`
evaluates it, so no key or value of a filter is ever part of a statement.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal, NotRequired, TypedDict

from ..base.canonical_json import canonical
from ..base.display import excerpt
from ..base.read_notes import tell
from ..base.validation import check_mapping
from ..errors import InvalidInput
from ..limits import MAX_FILTER_CHARS, MAX_FILTER_TESTS

CONNECTIVES = ("and", "or", "not")
ORDERINGS = ("gt", "gte", "lt", "lte")
OPERATORS = ("eq", "ne", *ORDERINGS, "in", "nin", "contains", "icontains")

Path = Sequence[str | int]  # The keys, and positions in lists, that lead to a value.


class Test(TypedDict):
    """One node of the tree. A comparison is false where its `path` leads to nothing.

    Attributes:
        op: A connective, `present`, `type` (whose operand names a JSON type), or an operator other
            than `ne` and `nin`.
        value: The operand. For a connective, the list of tests that it joins.
        path: Where the value to compare is.
        fold: For `icontains`, the arguments of SQL's `translate` that take the case off a text.
        numeric: For an ordering, that a text which spells a number counts as that number.
    """

    op: str
    value: Any
    path: NotRequired[Path]
    fold: NotRequired[list[str]]
    numeric: NotRequired[bool]


def joined(op: Literal["and", "or", "not"], *tests: Test) -> Test:
    """Join tests. `not` is true when none of them is."""
    return tests[0] if len(tests) == 1 and op != "not" else {"op": op, "value": list(tests)}


def compared(op: str, path: Path, operand: Any = None) -> Test:
    """Make the test that compares the value at `path` with `operand`."""
    return {"op": op, "path": path, "value": operand}


def read_filters(given: object) -> Test | None:
    """Check a caller's `filters`, and return its test of a fact's metadata, or None if it is empty.

    Raises `InvalidInput`, with the place in the filter, for anything that is not in the grammar.
    """
    filters = check_mapping(given, "filters", MAX_FILTER_CHARS)
    if len(canonical(filters)) > MAX_FILTER_CHARS:
        raise InvalidInput(f"filters: too long; the limit is {MAX_FILTER_CHARS:,} characters")
    test = _all_of(filters, "filters")
    if (count := sum(1 for _ in _comparisons(test))) > MAX_FILTER_TESTS:
        raise InvalidInput(f"filters: {count:,} comparisons, and the limit is {MAX_FILTER_TESTS:,}")
    return test if filters else None


def _comparisons(test: Test) -> Iterator[Test]:
    if test["op"] in CONNECTIVES:
        for each in test["value"]:
            yield from _comparisons(each)
    else:
        yield test


def _all_of(filters: dict[str, Any], place: str) -> Test:
    return joined("and", *(_entry(key, value, place) for key, value in filters.items()))


def _entry(key: str, value: Any, place: str) -> Test:
    if key in ("AND", "OR", "NOT", "$and", "$or", "$not"):
        if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
            raise InvalidInput(f"{place}: {key} takes a list of filters, not {excerpt(value)}")
        tests = (_all_of(each, f"{place}.{key}[{n}]") for n, each in enumerate(value))
        return joined(key.lstrip("$").lower(), *tests)  # pyright: ignore[reportArgumentType]
    if key.startswith("$"):
        raise InvalidInput(f"{place}: there is no operator {excerpt(key)}; use AND, OR or NOT")
    path, place = key.split("."), f"{place}: {excerpt(key)}"
    if value == "*":
        return compared("present", path)
    if not isinstance(value, dict):
        if key.upper() in ("AND", "OR", "NOT") and isinstance(value, list):
            tell(f"{place} was taken for a key of the metadata; the operator is {key.upper()}")
        return compared("eq", path, value)
    if not value:
        raise InvalidInput(
            f'{place} has no operator; to match an empty object, give {{"eq": {{}}}}'
        )
    return joined("and", *(_comparison(name, path, each, place) for name, each in value.items()))


def _comparison(name: str, path: Path, operand: Any, place: str) -> Test:
    if (op := name.removeprefix("$")) not in OPERATORS:
        raise InvalidInput(
            f"{place}: there is no operator {excerpt(name)}, only {', '.join(OPERATORS)}; "
            "write a nested key as a.b"
        )
    if op in ("in", "nin") and not isinstance(operand, list):
        raise InvalidInput(f"{place}: {name} takes a list, not {excerpt(operand)}")
    if op in ("ne", "nin"):
        return joined("not", compared("eq" if op == "ne" else "in", path, operand))
    if op in ORDERINGS and (
        isinstance(operand, bool) or not isinstance(operand, int | float | str)
    ):
        tell(f"{place}: {name} compares numbers or strings, so {excerpt(operand)} matches nothing")
        return joined("or")
    if op == "icontains":
        return _without_case(path, operand)
    return compared(op, path, operand)


def _without_case(path: Path, operand: Any) -> Test:
    """Postgres' own `lower` depends on the database's locale, and in "C" knows only ASCII."""
    if not isinstance(operand, str):
        return compared("contains", path, operand)
    folded = "".join(map(_fold, operand))
    pairs = [(other, char) for char in set(folded) for other in _other_cases().get(char, ())]
    fold = ["".join(pair[side] for pair in pairs) for side in (0, 1)]
    return {"op": "icontains", "path": path, "value": folded, "fold": fold}


def _fold(char: str) -> str:
    """The one character that stands for all the cases of `char`."""
    return next((each for each in (char.casefold(), char.lower()) if len(each) == 1), char)


@cache
def _other_cases() -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    for char in map(chr, range(0x1F000)):  # No later character has a case.
        if (folded := _fold(char)) != char:
            found[folded].append(char)
    return found
