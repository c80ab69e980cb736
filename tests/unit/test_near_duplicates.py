"""Which claims say the same, and which only look alike."""

import pytest

from everwas import Claim
from everwas.ledger.model.near_duplicates import are_near_duplicates
from everwas.ledger.model.results import triple_text


def claim(said):
    if isinstance(said, str):
        return Claim("0", said)
    subject, predicate, value, *text = said
    return Claim("0", text[0] if text else triple_text(*said), subject, predicate, value)


@pytest.mark.parametrize(
    "spellings",
    [
        [
            "Bob likes coffee",
            "bob likes coffee.",
            "BOB  LIKES COFFEE!",
            "Bob really enjoys coffee",
            "Bob is fond of coffee",
            ("Bob", "LIKES", "coffee"),
            ("Bob", None, None, "likes coffee"),
        ],
        ["Ana doesn't eat meat", "Ana does not eat meat", "Ana doesn\u2019t eat meat."],
        ["Dana is Ana's manager", "Ana's manager is Dana", "The manager of Ana is Dana"],
        ["In 2020, Ana moved to York", "Ana relocated to York in 2020"],
        ["Eve has two cats", "Eve has 2 cats", ("Eve", "has", "2 cats")],
        ["The budget is $1,200", "budget is $1200"],
        [("Ana", "livesIn", "York"), ("Ana", "LIVES_IN", "york"), "Ana is living in York"],
        ["\u5c0f\u660e\u559c\u6b22\u8336\u3002", "\u5c0f\u660e\u559c\u6b22\u8336"],
    ],
)
def test_spellings_of_one_fact_are_near_duplicates(spellings):
    claims = list(map(claim, spellings))
    assert all(are_near_duplicates(a, b) for a in claims for b in claims)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Eve has 2 cats", "Eve has 3 cats"),
        ("The dose is 1.5 mg", "The dose is 15 mg"),
        ("The dose is .5 mg", "The dose is 5 mg"),
        ("The balance is -40", "The balance is 40"),
        ("It costs $40", "It costs \u20ac40"),
        ("x > 3", "x < 3"),
        ("x != 3", "x = 3"),
        ("It takes 10 Mb", "It takes 10 MB"),
        ("It is 6' long", 'It is 6" long'),
        ("No, Mia is coming", "No Mia is coming"),
        ("Bob likes coffee", "Rob likes coffee"),
        ("robert likes coffee", "roberts likes coffee"),
        ("Ana met Love", "Ana met Like"),
        ("Ana takes vitamin A daily", "Ana takes vitamin daily"),
        ("Ana has blood type A-", "Ana has blood type A"),
        ("Ana writes C++", "Ana writes C#"),
        ("Bob likes coffee", "Bob doesn't like coffee"),
        ("Bob likes coffee", "Bob dislikes coffee"),
        ("Bob is not really ill", "Bob is not ill"),
        ("Bob has a few friends", "Bob has few friends"),
        ("Bob lives in York", "Bob lived in York"),
        ("Bob lives in York", "Bob lives in York?"),
        ("Ana manages Bob", "Bob manages Ana"),
        ("Dana is Ana's manager", "Ana is Dana's manager"),
        (("Ana", None, None, "likes tea"), ("Eve", None, None, "likes tea")),
        (("Ana", None, None, "Ana met Eve"), ("Eve", None, None, "Ana met Eve")),
        (("Ana", "age", 30, "Ana has an age"), ("Ana", "age", 31, "Ana has an age")),
        ("...", "!!!"),
    ],
)
def test_a_number_a_name_or_a_negation_keeps_two_claims_apart(one, other):
    assert not are_near_duplicates(claim(one), claim(other))
    assert not are_near_duplicates(claim(other), claim(one))
