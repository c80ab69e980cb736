"""Which names are probably one, and which are namesakes."""

import pytest

from everwas import Claim
from everwas.ledger.model.entities import Entities, Link, Name, with_all_names
from everwas.ledger.model.namesakes import probably_one
from everwas.ledger.model.predicates import Predicate, Vocabulary


def groups(*said, vocabulary=None):
    """Each of `said` is a name, or a triple."""
    triples = ((each, "NOTE", n) if isinstance(each, str) else each for n, each in enumerate(said))
    claims = [Claim("0", "text", *triple) for triple in triples]
    return [group.names for group in probably_one(claims, vocabulary or Vocabulary())]


def entities(*pairs):
    return Entities(Link(n, 1, *(Name(str(x), x) for x in pair)) for n, pair in enumerate(pairs))


@pytest.mark.parametrize(
    "names",
    [
        ["José García", "jose_garcia"],
        ["Yuki Nakamura", "Nakamura, Yuki"],
        ["Globex Inc.", "Globex"],
        ["Robert Smith", "R. Smith"],
        ["Elizabeth Carter", "Liz Carter"],
    ],
)
def test_forms_of_one_name_are_grouped_under_the_fullest(names):
    assert groups(*names) == groups(*reversed(names)) == [names]


@pytest.mark.parametrize(
    "said",
    [
        ["Bob Smith", "Bob Jones"],
        ["J. Smith", "John Smith", "Jane Smith"],
        ["Bill Hart", "Robert Hart"],
        ["Acme Ltd", "Acme GmbH"],
        ["customer 1 12", "customer 11 2"],
        ["C", "C++", "C#"],
        ["Bob", "Bob Smith"],
        ["...", "---"],
        [("Dan Weiss", "BORN", 1961), ("Daniel Weiss", "BORN", 1993)],
        [("Tom Reed", "PARENT_OF", "Thomas Reed"), "Thomas Reed"],
        [("Henry VII", "HOUSE", "Tudor"), ("Henry VIII", "HOUSE", "Tudor")],
        [(name, "WORKS_AT", "Acme") for name in ("Bob", "Bob Smith", "Bob Jones")],
        [(name, "WORKS_AT", "Acme") for name in ("Lee", "Dana Lee", "Omar", "Eve")],
    ],
)
def test_namesakes_stay_apart(said):
    assert groups(*said) == []


def test_a_short_form_needs_a_fact_in_common_and_none_that_conflicts():
    said = [("Bob", "OWNS", "a kayak"), ("Robert Smith", "OWNS", "a kayak")]
    assert groups(*said) == [["Robert Smith", "Bob"]]
    said += [("Bob", "DESK", 1), ("Robert Smith", "DESK", 2)]
    assert groups(*said) and not groups(*said, vocabulary=Vocabulary([Predicate("DESK", True)]))


def test_an_object_or_a_new_spelling_of_an_alias_joins_its_entity():
    assert groups("Eve", ("Ana", "KNOWS", "eve")) == [["Eve", "eve"]]
    known = Vocabulary([], entities(("Robert", "Bob")))
    assert groups("Robert", "BOB", vocabulary=known) == [["Robert", "BOB"]]


def test_an_erased_name_still_links_the_others():
    found = entities((None, "Bob"), (None, "Bobby"))
    assert found.names_of("Bobby") == ["Bob", "Bobby"] and found.has_erased_name("Bob")


def test_a_query_gets_all_the_names_of_its_entities():
    known = [entities(("William Hart", "Will"), ("William Hart", "Bill"))]
    assert with_all_names("Where will Will live?", known).startswith("Where will William Hart (")
    assert with_all_names("where is bill", known) == "where is William Hart (Bill, Will)"
    assert with_all_names("Is Ana in?", known) == "Is Ana in?"
