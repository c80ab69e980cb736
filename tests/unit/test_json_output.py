"""Results as JSON, as the command line, HTTP and MCP give them."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import day

from everwas.api.translate.json_output import to_json
from everwas.ledger.model.results import Fact, Period


@dataclass
class Sourced:
    source: object


def test_a_fact_has_its_fields_under_their_own_names():
    fact = Fact("id", "Zoë", object=[1], status="active", periods=[Period(day(0), None)])
    assert json.loads(to_json(fact)) == {
        **dict.fromkeys(("subject", "predicate", "type", "confidence")),
        **{
            "id": "id",
            "text": "Zoë",
            "object": [1],
            "metadata": {},
            "status": "active",
            "scope": "",
        },
        "periods": [{"valid_from": "2020-01-01T00:00:00.000000Z", "valid_to": None}],
    }


def test_text_stays_readable_but_nothing_in_it_can_steer_a_terminal():
    text = "Zoë🙂\x1b\x9b\u2028\u202e\ud800"
    assert to_json(text) == '"Zoë🙂\\u001b\\u009b\\u2028\\u202e\\ud800"\n'
    assert json.loads(to_json(text)) == text


def test_without_an_indent_a_result_is_one_line():
    assert to_json({"a": (Path("x"), "b\nc")}, None) == '{"a": ["x", "b\\nc"]}\n'


def test_a_value_with_no_json_form_is_an_error_and_not_a_guess():
    with pytest.raises(TypeError, match="a set has no JSON form"):
        to_json({"a": {1}})


@pytest.mark.parametrize("source", ["s" * 100_000, {"page": "s" * 100_000}], ids=["text", "object"])
def test_a_large_value_is_repeated_up_to_a_bound_and_then_pointed_to(source):
    assert json.loads(to_json([Sourced(source)] * 5)) == [{"source": source}] * 5
    first, *rest, small = json.loads(to_json({"a/~": [Sourced(source)] * 12 + [Sourced("s")]}))[
        "a/~"
    ]
    assert (first, small) == ({"source": source}, {"source": "s"})
    assert rest == [{"source": None, "same_as": {"source": "/a~1~0/0/source"}}] * 11


def test_a_text_is_not_taken_for_the_value_that_it_spells():
    value = ["s" * 600_000]
    results = [Sourced(value)] * 3 + [Sourced(json.dumps(value))]
    assert json.loads(to_json(results))[3] == {"source": json.dumps(value)}
