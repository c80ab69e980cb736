"""From text to terms, and from candidates to scores."""

from collections import namedtuple

import pytest
from helpers import day

from everwas.ledger.model.fact_types import read_types
from everwas.projections.search.queries import Candidate
from everwas.projections.search.ranking import Ranker
from everwas.projections.search.tokenizer import query_terms, terms

INDEX = namedtuple("Index", "moment")(day(365))  # All that ranking asks of an index.


def meet(query, text):
    return not set(terms(query, "english")).isdisjoint(terms(text, "english"))


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("running", "She RUNS."),
        ("cafe", "Cafe\u0301"),
        ("mueller", "Müller"),
        ("lodz", "Łódź"),
        ("obrien", "O’Brien"),
        ("email", "e-mail"),
        ("user", "getUserName"),
        ("example", "ana@example.org"),
        ("東京", "私は東京に住む"),
        ("file", "ﬁle"),
        ("🐝", "bees🐝"),
    ],
)
def test_a_word_meets_its_other_forms(query, text):
    assert meet(query, text)


@pytest.mark.parametrize(
    ("query", "text"), [("C++", "C#"), ("C", "C++"), ("shell", "she'll"), ("Don", "don't")]
)
def test_words_that_only_look_alike_do_not_meet(query, text):
    assert not meet(query, text)


def test_an_identifier_counts_whole_as_well_as_in_parts():
    assert {"inv-2041", "inv", "2041"} <= set(terms("INV-2041", "english"))


def test_plain_text_has_the_same_terms_beside_a_word_that_is_not_ascii():
    text = "Ana's HTTPServer, v1.2... isn't (yet) C++; see a/b_c, OK."
    assert terms(text + " é", "english") == [*terms(text, "english"), "e"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Where does Ana live?", ["ana", "live"]),
        ("Where does Will live?", ["will", "live"]),
        ("Is it not tea, tea?", ["not", "tea"]),
        ("The Who", ["who"]),
        ("who is it", ["who", "is", "it"]),
        ("?!", []),
    ],
)
def test_a_query_keeps_the_words_that_say_what_it_is_about(query, expected):
    assert query_terms(query, "english") == expected


def candidate(doc, bm25=1.0, **more):
    unsaid = dict.fromkeys(("subject", "type", "confidence", "conversation", "confirmed_at"))
    plain = {"fact": f"fact {doc}", "length": 30, "asks": False, "sources": 1, **unsaid}
    return Candidate(index=INDEX, doc=doc, bm25=bm25, **plain | more)


def rank(mode, *pool):
    """The explanation of each candidate by its number, best first."""
    ranker = Ranker(mode, frozenset({"ana"}), "english", read_types({}), 0.2)
    return {found.doc: why for found, why in ranker.rank(list(pool))}


def test_each_mode_ranks_by_its_own_measure():
    pool = candidate(1, 9, cosine=0.2), candidate(2, 7, cosine=0.8), candidate(3, 0, cosine=0.9)
    assert [why.score for why in rank("keyword", *pool).values()] == [9, 7, 0]
    assert list(rank("vector", *pool)) == [3, 2, 1]
    assert next(iter(rank("hybrid", *pool))) == 2


def test_of_equal_matches_the_newer_comes_first():
    assert list(rank("keyword", candidate(1), candidate(3), candidate(2))) == [3, 2, 1]
    assert rank("hybrid") == {}


def test_a_text_that_is_not_embedded_yet_is_not_held_back():
    ranked = rank("hybrid", candidate(1, cosine=0.9), candidate(2))
    assert ranked[1].score == pytest.approx(ranked[2].score)


@pytest.mark.parametrize(
    ("more", "factor", "raises"),
    [
        ({"subject": "Ana Silva"}, "named", True),
        ({"sources": 3}, "sources", True),
        ({"confidence": 0.0}, "confidence", False),
        ({"type": "preference", "confirmed_at": day(0)}, "freshness", False),
    ],
)
def test_one_factor_explains_why_an_equal_match_ranks_elsewhere(more, factor, raises):
    ranked = rank("hybrid", candidate(1), candidate(2, **more))
    assert [name for name, value in ranked[2].factors.items() if value != 1] == [factor]
    assert ranked[2].score == pytest.approx(ranked[1].score * ranked[2].factors[factor])
    assert list(ranked) == ([2, 1] if raises else [1, 2])


def test_freshness_halves_with_each_half_life_of_the_type():
    old = [
        candidate(doc, type=kind, confirmed_at=day(0))
        for doc, kind in enumerate(["profile_fact", "preference", "temp_state"])
    ]
    ranked = rank("keyword", *old)
    assert [why.freshness for why in ranked.values()] == pytest.approx([1, 0.5, 0])
    assert ranked[2].score > 0


def test_the_answer_to_a_matching_question_outranks_the_rest_of_its_conversation():
    chat = [candidate(doc, 0, conversation="c") for doc in (1, 3, 9)]
    question = candidate(2, conversation="c", asks=True)
    ranked = rank("hybrid", question, *chat, candidate(4, 0, conversation="other"))
    assert list(ranked) == [2, 3, 1, 9, 4]
