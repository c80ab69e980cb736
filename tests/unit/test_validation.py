"""Checks on what callers hand in, the quoting of it in errors, and patterns of scope names."""

import re
from types import MappingProxyType

import pytest

from everwas import InvalidInput
from everwas.ledger.base.display import excerpt, printable
from everwas.ledger.base.scope_patterns import is_pattern, matching
from everwas.ledger.base.validation import (
    check_count,
    check_json,
    check_mapping,
    check_name,
    check_string,
    check_words,
    comparable,
)
from everwas.ledger.limits import (
    MAX_COMBINING_MARKS,
    MAX_DEPTH,
    MAX_INTEGER_BITS,
    MAX_NAME_CHARS,
    MAX_PARTS,
)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("check", "value", "message"),
    [
        (check_string, b"a", "f: expected a string, got bytes"),
        (check_string, "ab\0", "f: a NUL character at position 2"),
        (check_string, "é\ud800", "f: a lone surrogate at position 1"),
        (check_name, " \t", "f: must not be empty"),
        (check_words, "\u00a0", "f: must not be empty"),
        (check_count, True, "f: expected a whole number"),
        (check_count, -1, "f: expected a whole number"),
        (check_count, 1.0, "f: expected a whole number"),
        (check_mapping, [], "f: expected a JSON object, got list"),
        (check_json, {"a": [0, {"b": {1}}]}, "f.a[1].b: a set is not a JSON value"),
        (check_json, [float("inf")], "f[0]: inf is not a JSON number"),
        (check_json, {"a": {1: 2}}, "f.a key 1: expected a string, got int"),
        (check_json, [[0] * MAX_PARTS], "f: too many parts"),
        (check_json, {"a\nb": "\0"}, "f.a\\nb: a NUL character"),
    ],
    ids=lambda given: getattr(given, "__name__", ""),
)
def test_a_refusal_names_the_field_and_the_cause(check, value, message):
    with pytest.raises(InvalidInput, match=f"^{re.escape(message)}"):
        check(value, "f")


@pytest.mark.parametrize(
    ("check", "of_size", "limit"),
    [
        (check_name, lambda size: "é" * size, MAX_NAME_CHARS),
        (check_json, nested, MAX_DEPTH),
        (check_json, lambda size: 2**size - 1, MAX_INTEGER_BITS),
        (check_count, lambda size: 2**size - 1, 63),
        (check_words, lambda size: "q" + "\u0301" * size, MAX_COMBINING_MARKS),
        (lambda value, field: check_json(value, field, 10), lambda n: {"key": "x" * (n - 3)}, 10),
    ],
    ids=["name", "depth", "integer", "count", "marks", "characters"],
)
def test_a_value_at_a_limit_is_taken_and_one_past_it_is_not(check, of_size, limit):
    assert check(of_size(limit), "f") == of_size(limit)
    with pytest.raises(InvalidInput, match=r"^f: "):
        check(of_size(limit + 1), "f")


def test_words_are_trimmed_and_composed_but_names_are_kept_exactly():
    assert check_words(" Zoe\u0308\n", "f") == "Zoë"
    assert check_name(" Zoe\u0308\n", "f") == " Zoe\u0308\n"


def test_json_is_copied_so_that_the_caller_cannot_change_it_later():
    inner = [1]
    copy = check_json(MappingProxyType({"a": (inner, None)}), "f")
    inner.append(2)
    assert copy == {"a": [[1], None]} and type(copy) is dict


def test_a_value_that_contains_itself_is_refused_and_can_be_quoted():
    endless = []
    endless.append(endless)
    with pytest.raises(InvalidInput, match="nested more than"):
        check_json(endless, "f")
    assert excerpt(endless, 5) == "[[[[[…"


def test_keys_that_differ_only_in_composition_are_refused_and_not_merged():
    with pytest.raises(InvalidInput, match="composed differently"):
        comparable({"é": 1, "e\u0301": 2})


def test_nothing_that_a_terminal_would_obey_is_printed():
    assert printable("é🙂\x1b[2J\r\n\x9b\u202e") == r"é🙂\x1b[2J\r\n\x9b\u202e"
    assert excerpt("a\n" + "b" * 99, 5) == r"'a\nbb…'"
    assert excerpt({"a": [1, 10**5000]}) == "{'a': [1, a very large number]}"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("team/*", ["team/a", "team/a/b", "team/[a]"]),
        ("team/?", ["team/a"]),
        ("team/[ab]", ["team/a"]),
        ("team/[a]", ["team/[a]"]),
        ("team", ["team"]),
        ("team.a", []),
        ("T*", ["Team/c"]),
    ],
)
def test_a_pattern_matches_whole_names_unless_it_is_itself_a_name(pattern, expected):
    assert matching(pattern, ["team", "team/a", "team/a/b", "team/[a]", "Team/c"]) == expected


def test_only_wildcards_make_a_pattern():
    assert list(filter(is_pattern, ["a*", "a?", "[a]", "a/b.c", "50%_"])) == ["a*", "a?", "[a]"]
