"""What counts as the same fact, and what is refused."""

import random
import time
import unicodedata
from datetime import UTC, datetime, timedelta

import pytest
from helpers import objects

from everwas import InvalidInput, Ledger, NotFound

NOON = datetime(2021, 3, 15, 12, tzinfo=UTC)


def test_unicode_forms_and_outer_space_make_no_new_fact(memory):
    composed, decomposed = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))
    first = memory.remember(subject=composed, predicate="is", object={"name": composed})
    again = memory.remember(subject=f" {decomposed}\n", predicate="is", object={"name": decomposed})
    assert again.fact.id == first.fact.id
    assert memory.facts(subject=decomposed) == [first.fact]


def test_objects_are_compared_as_json(memory):
    for value in (
        1,
        1.0,
        "1",
        True,
        [1],
        [1.0],
        {"a": 1, "b": 2},
        {"b": 2, "a": 1},
        0,
        -0.0,
        False,
        "",
    ):
        memory.remember(subject="s", predicate="p", object=value)
    assert len(memory.facts()) == 8
    assert [type(fact.object) for fact in memory.facts(object=1.0)] == [int]
    assert [fact.object for fact in memory.facts(subject="s", predicate="p", object=False)] == [
        False
    ]


def test_a_text_is_identity_only_without_an_object(memory):
    assert memory.remember("one").fact.id != memory.remember("One").fact.id
    assert memory.remember("one", object=1).fact.id == memory.remember("two", object=1).fact.id
    assert memory.remember(subject="Bo", predicate="KEEPS", object=[1]).fact.text == "Bo KEEPS [1]"


def test_long_values_and_awkward_numbers_are_kept_exactly(memory):
    rng = random.Random(1)
    long = "".join(chr(rng.randrange(0x4E00, 0x9FFF)) for _ in range(3_200))
    metadata = {"big": 1e22, "zero": -0.0, "exact": 10**40 + 1, "tiny": 5e-324, "\\u0000": "%s"}
    memory.remember(subject=long, predicate=long, object=long, metadata=metadata)
    [fact] = memory.facts(subject=long, predicate=long, object=long, where=metadata)
    assert {key: repr(v) for key, v in fact.metadata.items()} == {
        k: repr(v) for k, v in metadata.items()
    }
    assert memory.verify().ok


def test_filters(memory):
    memory.remember(
        subject="a", predicate="p", object=1, type="preference", metadata={"n": 1, "t": ["x", "y"]}
    )
    memory.remember(subject="a", predicate="q", object=2, metadata={"n": True})
    memory.remember(subject="b", predicate="p", object=3)
    memory.remember(subject="a", object=4)
    for only, expected in [
        ({"subject": "a"}, [1, 2, 4]),
        ({"predicate": "p"}, [1, 3]),
        ({"subject": "a", "object": 2}, [2]),
        ({"type": "preference"}, [1]),
        ({"where": {"n": 1.0}}, [1]),
        ({"where": {"t": ["y"]}}, [1]),
        ({"where": {}}, [1, 2, 3, 4]),
        ({"subject": "nobody", "predicate": "p"}, []),
    ]:
        assert objects(memory.facts(**only)) == expected
        with memory.commit() as tx:
            assert objects(tx.facts(**only)) == expected


def test_scopes_with_like_names_see_only_their_own(private):
    names = ["t_1", "tx1", "t_10", "%", "T_1", "t_1 ", "'; DROP SCHEMA everwas; --"]
    memories = {name: private.ledger.scope(name) for name in names}
    for _ in range(8):
        done = {
            name: memory.remember("same", source=name, step=name)
            for name, memory in memories.items()
        }
    for name, memory in memories.items():
        fact = done[name].fact
        assert memory.facts(status="any") == [fact] == [memory.find("same")]
        said = [*memory.log(), *memory.diff().changes, *memory.blame(fact)]
        assert {entry.source for entry in said} == {step.label for step in memory.steps()} == {name}
    with pytest.raises(NotFound):
        memories["tx1"].end(done["t_1"].fact)
    assert [found.name for found in private.ledger.scopes()] == sorted(names)


@pytest.mark.parametrize("bad", ["a\0b", "a\ud800b", float("nan")], ids=["nul", "surrogate", "nan"])
@pytest.mark.parametrize(
    "field", ["text", "subject", "predicate", "object", "type", "step", "message", "source", "key"]
)
def test_what_cannot_be_stored_is_refused_by_name(memory, field, bad):
    with pytest.raises(InvalidInput, match=f"^{field}"):
        memory.remember(**{"text": "fine", field: bad})
    assert memory.head() == 0


@pytest.mark.parametrize("bad", ["a\0b", "a\ud800b", float("nan")], ids=["nul", "surrogate", "nan"])
def test_so_it_is_in_metadata_names_and_queries(ledger, memory, bad):
    for field, attempt in {
        r"metadata\.a\[0\] key": lambda: memory.remember("x", metadata={"a": [{bad: 1}]}),
        r"metadata\.a\.b": lambda: memory.remember("x", metadata={"a": {"b": bad}}),
        "scope": lambda: ledger.scope(bad),
        "actor": lambda: ledger.scope("s", actor=bad),
        "subject": lambda: memory.facts(subject=bad),
        "where": lambda: memory.facts(where={"a": bad}),
        "as_of": lambda: memory.facts(as_of=bad),
        "valid_at": lambda: memory.facts(valid_at=bad),
        "fact": lambda: memory.blame(bad),
        "words": lambda: memory.find(bad),
    }.items():
        with pytest.raises(InvalidInput, match=f"^{field}") as raised:
            attempt()
        assert str(raised.value).isprintable()


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("call", "arguments", "cause"),
    [
        ("remember", {}, "a text or an object"),
        ("remember", {"subject": "a", "predicate": "b"}, "a text or an object"),
        ("remember", {"text": "  "}, "text: must not be empty"),
        ("remember", {"text": "x", "confidence": 1.5}, "confidence"),
        ("remember", {"text": "x", "exclusive": "no"}, "exclusive"),
        ("remember", {"text": "x", "metadata": [1]}, "metadata"),
        ("remember", {"object": {1, 2}}, "a set is not a JSON value"),
        ("remember", {"object": LOOP}, "nested more than"),
        ("remember", {"object": 10**5000}, "at most 4096 bits"),
        ("remember", {"text": "x", "step": "s" * 501}, "the limit is 500"),
        ("remember", {"text": "x", "valid_from": NOON, "valid_to": NOON}, "is not after"),
        ("remember", {"text": "x", "valid_from": NOON.replace(tzinfo=None)}, "no time zone"),
        ("remember", {"text": "x", "ttl": 0}, "ttl"),
        ("remember", {"text": "x", "ttl": timedelta.max}, "ttl"),
        ("remember", {"text": "x", "ttl": 5, "valid_to": "forever"}, "not both"),
        ("remember", {"text": "x", "expect_head": True}, "expect_head"),
        ("remember", {"text": "x", "valid_until": NOON}, "no argument `valid_until`"),
        ("end", {"subject": "a"}, "a subject and a predicate"),
        ("end", {"fact": "abc", "subject": "a"}, "not both"),
        ("retract", {"fact": "Ana lives in Bern"}, "not a fact's id"),
        ("reconfirm", {"fact": None}, "needs a fact"),
        ("supersede", {"fact": "abc"}, "the new text or object"),
        ("correct", {"fact": "abc", "valid_from": NOON}, "takes no dates"),
        ("facts", {"status": "gone"}, "status"),
        ("export", {"path": "a\0b"}, "path"),
        ("import_file", {"path": None}, "path"),
        ("import_file", {"path": __file__, "encoding": 5}, "encoding"),
        ("log", {"limit": -1}, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_name_their_cause(memory, call, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        getattr(memory, call)(**arguments)
    assert memory.head() == 0


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles", "Asia/Kathmandu"])
def test_the_machines_zone_changes_no_instant(url, scope, zone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        patch.setenv("PGTZ", zone)
        time.tzset()
        with Ledger.open(url) as ledger:
            for n, when in enumerate(["2021-03-15 12:00", "2021-03-15T17:30:00+05:30"]):
                ledger.scope(scope).remember(object=n, valid_from=when)
            starts = [fact.periods[0].valid_from for fact in ledger.scope(scope).facts()]
    time.tzset()
    assert starts == [NOON, NOON]
    assert starts[0].utcoffset() == timedelta(0)


def test_a_configured_zone_applies_to_times_without_one(url, scope):
    with Ledger.open(url, timezone="Europe/Berlin") as ledger:
        done = ledger.scope(scope).remember("x", valid_from="2021-03-15 13:00")
        assert done.fact.periods[0].valid_from == NOON
    with pytest.raises(InvalidInput, match="timezone: no such time zone"):
        Ledger.open(url, timezone="Mars/Olympus")


def test_the_far_past_and_future_survive_storage(memory):
    memory.remember("x", valid_from="0001-01-02", valid_to="9999-12-31T23:59:59Z")
    assert [bound.year for bound in memory.facts()[0].periods[0]] == [1, 9999]
    assert memory.verify().ok
