"""A write's arguments as a command: its checks, its dates, its claim and its fingerprint."""

from dataclasses import fields, replace
from datetime import timedelta

import pytest
from helpers import day

from everwas import InvalidInput
from everwas.ledger.base.times import FOREVER, TICK, Calendar
from everwas.ledger.limits import MAX_SKEW
from everwas.ledger.model.commands import Command, CommitMetadata, Premise, make_command
from everwas.ledger.model.identity import Identity, name_key

HOME = {"subject": "Ana", "predicate": "LIVES_IN"}
BERN = Identity("Ana", "LIVES_IN", "Bern")


def command(op="remember", **arguments):
    return make_command(op, "ada", Calendar(), arguments)


def test_arguments_are_trimmed_composed_and_read():
    made = command(
        subject=" Zoe\u0308 ", object=" Bern\n", ttl="1 day", confidence=1, text=None, message=" m "
    )
    expected = Command("remember", "ada", subject="Zoë", object="Bern", message=" m ")
    assert made == replace(expected, ttl=timedelta(days=1), wording={"confidence": 1.0})
    assert command(text="a", valid_to=" Forever ").valid_to == FOREVER
    ended = command("end", fact=" AB-cd ", at="2020-01-02")
    assert (ended.named, ended.valid_from) == ("abcd", day(1))


@pytest.mark.parametrize("value", [0, False, "", [], {}])
def test_an_object_that_is_falsy_is_still_an_object(value):
    claim = command(**HOME, object=value).identity()
    assert not claim.whole_slot and claim.body() == HOME | {"object": value}


@pytest.mark.parametrize(
    ("op", "arguments", "cause"),
    [
        ("remember", HOME, "give a text or an object"),
        ("remember", {"text": "a", "colour": 1}, "no argument 'colour'"),
        ("remember", {"text": "a", "exclusive": 1}, "exclusive: expected true or false"),
        ("remember", {"text": "a", "confidence": True}, "confidence: expected a number"),
        ("remember", {"text": "a", "confidence": float("nan")}, "confidence: expected a number"),
        ("remember", {"text": "a", "ttl": 5, "valid_to": day(1)}, "either ttl or valid_to"),
        ("remember", {"text": "a", "valid_from": FOREVER}, "before the end of time"),
        ("end", {"subject": "Ana"}, "give a fact, a claim, or a subject and a predicate"),
        ("retract", {"fact": "ab", "text": "a"}, "either a fact or a claim"),
        ("retract", {"fact": "Bern"}, "not a fact's id"),
        ("supersede", {"text": "a"}, "needs the fact to replace"),
        ("supersede", {"fact": "ab"}, "give the new text or object"),
        ("correct", {"fact": "ab", "ttl": 5}, "takes no dates"),
    ],
)
def test_arguments_that_make_no_write_are_refused(op, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        command(op, **arguments)


def test_what_a_write_leaves_out_is_taken_from_the_fact_that_it_names():
    def claim(**arguments):
        return command("correct", fact="ab", **arguments).identity(BERN)

    assert claim(confidence=0.5) == BERN
    assert claim(object="Bonn") == BERN._replace(object="Bonn")
    assert claim(subject="Bo") == BERN._replace(subject="Bo")
    assert claim(text="Moved") == Identity("Ana", "LIVES_IN", None, "Moved")


def test_a_text_is_the_wording_of_an_object_and_otherwise_the_claim_itself():
    worded, bare = command(**HOME, object="Bern", text="In Bern"), command(text="In Bern")
    assert (worded.identity(), worded.given_wording()) == (BERN, {"text": "In Bern"})
    assert (bare.identity(), bare.given_wording()) == (Identity(text="In Bern"), {})


@pytest.mark.parametrize(
    ("arguments", "said_at", "valid_to"),
    [
        ({}, 10, None),
        ({"ttl": "2d"}, 10, 12),
        ({"ttl": "2d", "said_at": day(3)}, 3, 5),
        ({"ttl": "2d", "said_at": day(3), "valid_from": day(20)}, 3, 22),
        ({"said_at": day(10) + MAX_SKEW}, 10, None),
    ],
)
def test_dates_default_to_the_time_of_the_commit(arguments, said_at, valid_to):
    assert command(text="a", **arguments).dates(day(10)) == (day(said_at), day(valid_to))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"said_at": day(10) + MAX_SKEW + TICK}, "after the commit's time"),
        ({"valid_to": day(10)}, "which defaults to when it was said"),
        ({"valid_from": day(5), "valid_to": day(5)}, "is not after valid_from"),
        ({"valid_from": "9999-12-31", "ttl": "1d"}, "past the year 9999"),
    ],
)
def test_dates_that_leave_no_period_are_refused(arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        command(text="a", **arguments).dates(day(10))


def test_a_retraction_may_end_in_the_past_since_it_starts_at_the_beginning():
    assert command("retract", text="a", valid_to=day(2)).dates(day(10)) == (day(10), day(2))


def test_a_fingerprint_is_stored_format():
    made = command(**HOME, object=1.0, ttl="1m", said_at=day(0), type="note")
    assert made.fingerprint() == (
        '{"actor":"ada","exclusive":false,"object":1,"op":"remember","predicate":"LIVES_IN",'
        '"said_at":"2020-01-01T00:00:00.000000Z","subject":"Ana","ttl":60.0,'
        '"wording":{"type":"note"}}'
    )
    meta = CommitMetadata("ada", "step", "why", [1], key="k", expect_head=3)
    assert meta.fingerprint() == '["ada","step","why",[1],null]'


def test_a_write_that_is_only_spelled_differently_has_the_same_fingerprint():
    one = command(object={"a": 1, "b": "é"}, ttl=3600, said_at="2020-01-01T01:00+01:00")
    other = command(object={"b": "e\u0301", "a": 1.0}, ttl="PT1H", said_at=day(0), text=None)
    assert one.fingerprint() == other.fingerprint()


def test_every_field_of_a_command_is_in_its_fingerprint_but_its_precondition():
    plain = Command("remember", "ada")
    others = {each.name: "other" for each in fields(Command)} | {"premises": [Premise(None, "ab")]}
    same = [
        name
        for name, other in others.items()
        if replace(plain, **{name: other}).fingerprint() == plain.fingerprint()
    ]
    assert same == ["unchanged_since"]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (1, 1.0, True),
        ([{"a": 1, "b": 2.0}], [{"b": 2, "a": 1}], True),
        ({"é": "é"}, {"e\u0301": "e\u0301"}, True),
        (1, "1", False),
        (1, True, False),
        (2**53 + 1, float(2**53), False),
        ([1, 2], [2, 1], False),
        ("Bern", "bern", False),
    ],
)
def test_two_objects_are_one_fact_if_they_are_the_same_json_value(one, other, same):
    assert (Identity(object=one).keys() == Identity(object=other).keys()) == same


def test_the_parts_of_a_claim_cannot_pass_for_each_other():
    claims = [Identity(), *(Identity(**{name: "a"}) for name in Identity._fields)]
    claims += Identity("ab", "c"), Identity("a", "bc"), Identity(text='"a"')
    assert len({claim.keys() for claim in claims}) == len(claims)


def test_the_spellings_of_a_name_share_the_first_half_of_their_keys():
    keys = [name_key(name) for name in ("LIVES_IN", "lives in", "Lives-In", "livesin")]
    assert len(set(keys)) == 4 and {key[:16] for key in keys} == {keys[0][:16]}
    assert name_key("lived in")[:16] != keys[0][:16]
