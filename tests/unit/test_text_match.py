"""What an erasure takes for a mention of a text, in content and in idempotency keys."""

import json
from hashlib import sha1, sha256

import pytest

from everwas.ledger.erasure.text_match import (
    KeyMention,
    Mention,
    said_in,
    said_in_claim,
)
from everwas.ledger.format.basis import said_in_basis


@pytest.mark.parametrize(
    "value",
    [
        "I met ZOË STRASSE.",
        "zoe\u0308\n  straße",
        "Ｚoë\u00a0Straße",
        {"people": [{"name": "Zoë Straße"}]},
        {"Zoë Straße": None},
        json.dumps({"items": ["Zoë Straße"]}),
    ],
)
def test_a_text_is_found_in_any_case_spacing_form_and_place(value):
    assert Mention("Zoë Straße")(value)
    assert not Mention("Zoë Strauss")(value)


def test_a_text_is_no_pattern_and_numbers_are_searched_but_null_is_not():
    assert Mention("a.c (1)")("a.c (1)") and not Mention("a.c")("abc")
    assert Mention("5550")([15550123]) and not Mention("none")([None])


def test_whole_words_end_at_anything_but_a_letter_or_digit():
    texts = ["Ana", "to Ana's", "user_ana", "banana", "Ana2", "Anaïs"]
    assert list(filter(Mention("Ana", whole_words=True), texts)) == texts[:3]
    assert all(map(Mention("Ana"), texts))


@pytest.mark.parametrize(
    ("key", "found"),
    [
        ("signup:ana-silva:1", True),
        ("AnaSilva", True),
        ("users/Ana%20Silva", True),
        ("k-" + sha256(b"Ana Silva").hexdigest(), True),
        (sha1(b"ana silva").hexdigest()[:12], True),
        ("ana", False),
        ("diana-silva", False),
        ("silva-ana", False),
        (sha256(b"Bo").hexdigest(), False),
    ],
)
def test_a_key_mentions_a_text_by_its_words_or_its_digest(key, found):
    assert KeyMention(["Ana Silva"])(key) == found


def test_a_text_without_words_is_in_no_key():
    assert not KeyMention(["--"])("a--b")


@pytest.mark.parametrize(
    ("content", "theirs", "ours"),
    [
        (
            {"text": "tea", "type": "preference", "confidence": 0.75},
            ["tea"],
            ["text", "pref", "75"],
        ),
        ({"type": "allergy", "metadata": {"ward": 3}}, ["allergy", "ward"], ["type", "metadata"]),
        (
            [{"role": "user", "content": "hi", "mood": 1}],
            ["hi", "mood"],
            ["user", "role", "content"],
        ),
        ({"role": "surgeon"}, ["surgeon"], ["role"]),
        ({"predicate": "boss", "exclusive": True}, ["boss"], ["exclusive", "true"]),
        ({"text": "tea", "page": 3}, ["text", "page"], []),
    ],
)
def test_the_words_that_everwas_puts_around_content_are_no_mention(content, theirs, ours):
    assert [text for text in theirs + ours if Mention(text)(said_in(content))] == theirs


def test_a_messages_random_id_is_mentioned_only_as_a_whole():
    conversation = "abc123" + "0" * 26
    place = {"conversation": conversation, "turn": 7, "role": "user"}
    said = said_in_claim({"subject": "Ana", "object": place})
    texts = ["Ana", conversation, "abc123", "user", "7", "turn"]
    assert [text for text in texts if Mention(text)(said)] == texts[:2]


def test_a_basis_is_searched_for_what_was_quoted_and_rejected_but_not_for_the_model():
    basis = {"model": "small", "quote": "bees", "rejected": [{"item": "wasps", "reason": "unsaid"}]}
    texts = ["bees", "wasps", "unsaid", "small", "quote"]
    assert [text for text in texts if Mention(text)(said_in_basis(basis, said_in))] == texts[:3]
