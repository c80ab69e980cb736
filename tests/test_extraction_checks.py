"""What extraction keeps, drops and says when a model's reply is only partly right."""

import json
from datetime import timedelta

import pytest
from helpers import lives, objects
from test_extraction import GOOD, JUNE, about, item

from everwas import Ledger, Unavailable


@pytest.fixture
def ledger(url, hosted):
    with Ledger.open(url, extractor="small") as opened:
        yield opened


def test_a_move_that_is_announced_starts_then_and_lasts(memory, hosted):
    lives(memory, "Riga", 1)
    text = "Ana is moving to Ghent in 2 weeks"
    hosted.script = [about("Riga", text, "Ghent", "supersede")]
    done = memory.add(text, said_at=JUNE)
    homes = [objects(memory.facts(valid_at=JUNE + timedelta(days=n))) for n in (13, 14, 900)]
    assert (homes, done.notes) == ([["Riga"], ["Ghent"], ["Ghent"]], [])
    assert done.writes[0].inferred == "the start that the quote states"


MOVE = "Ana left Riga. She is in NYC now, and likes tea."
LEFT = about("Riga", "left Riga", None, "end")
UNQUOTED = about("Riga", "has quit Riga", None, "end")
INVENTED = item("in NYC", "New York City")


@pytest.mark.parametrize(
    ("ending", "others", "homes"),
    [
        (LEFT, [item("in NYC", "NYC")], ["NYC"]),
        (LEFT, [INVENTED], ["Riga"]),
        (LEFT, [INVENTED | {"subject": "ANA", "predicate": "lives in"}], ["Riga"]),
        (LEFT, [INVENTED | {"subject": "I"}], ["Riga"]),
        (LEFT, [INVENTED | {"op": "supersede", "fact": "F9"}], ["Riga"]),
        (LEFT, ["Ana is in NYC"], ["Riga"]),
        (LEFT, [INVENTED | {"predicate": "VISITED"}], []),
        (UNQUOTED, [item("in NYC", "NYC")], ["Riga"]),
        (UNQUOTED, [item("in NYC", "NYC", exclusive=True)], ["NYC"]),
        (about("Riga", "in NYC", "NYC", "supersede"), [INVENTED], ["NYC"]),
    ],
)
def test_the_halves_of_a_change_stand_or_fall_together(memory, hosted, ending, others, homes):
    memory.remember(subject="Ana", predicate="LIVES_IN", object="Riga")
    hosted.script = [lambda q: [*ending(q), *others, item("tea", "tea", predicate="LIKES")]]
    done = memory.add({"role": "user", "name": "Ana", "content": MOVE})
    assert objects(memory.facts()) == [*homes, "tea"]
    assert len(done.notes) == len(done.extraction.rejected) == 3 - len(done.writes)


def test_an_end_falls_when_the_ledger_refuses_its_replacement(memory, hosted):
    hosted.script = [[item("in NYC", "NYC")]]
    memory.add(MOVE)
    memory.retract(memory.find("NYC"))
    lives(memory, "Riga")
    hosted.script = [lambda q: [*LEFT(q), item("in NYC", "NYC")]]
    assert "fall together" in memory.add(MOVE).notes[0]
    assert objects(memory.facts()) == ["Riga"]


@pytest.mark.parametrize(
    "reply",
    [
        ["Ana lives in Ghent"],
        [None],
        [{}],
        [[item("Ghent", "Ghent")]],
        [{"fact": "Ana lives in Ghent"}],
        [item(None, "Ghent")],
        [item("Ghent")],
        [item("Ghent", "Ghent", subject=["Ana"])],
        [item("Ghent", "Ghent", "end")],
        '{"items": [], "facts": ["Ana lives in Ghent"]}',
        '{"items": [], "error": "overloaded"}',
        GOOD[:-1] + ', "items": []}',
        GOOD + ' With nothing to say, I would give {"items": []}',
        json.dumps({"items": [item("Ana", "Ana")]}) + "\n" + GOOD,
    ],
)
def test_a_misshapen_reply_is_retried_and_then_fails(memory, hosted, reply):
    hosted.script = [reply]
    with pytest.raises(Unavailable, match="of no use"):
        memory.add("Ana lives in Ghent")
    assert (len(hosted.requests), memory.extractions()[0].state) == (3, "failed")


def test_a_partly_misshapen_reply_is_asked_for_again(memory, hosted):
    tea = item("tea", "tea", predicate="LIKES")
    hosted.script = [[tea, "Ana lives in Ghent"], [tea, item("Ghent", "Ghent")]]
    assert memory.add("Ana lives in Ghent and likes tea").notes == []
    assert objects(memory.facts()) == ["Ghent", "tea"]


def test_a_fact_said_again_keeps_its_metadata_and_its_lasting_type(memory, hosted):
    home = {"subject": "Ana", "predicate": "LIVES_IN", "object": "Ghent", "type": "profile_fact"}
    memory.remember(**home, metadata={"pinned": True, "chat": 1})
    hosted.script = [[item("Ghent", "Ghent", type="temp_state"), item("again", "Ghent")]]
    chat = [{"role": "user", "content": "Ana is in Ghent", "metadata": {"id": 5}}]
    chat.append({"role": "user", "content": "Yes, again", "metadata": {"lang": "en"}})
    for target in (memory.branch("side"), memory):
        done = target.add(chat, metadata={"chat": 2})
        [fact] = target.facts()
        assert fact.metadata == {"pinned": True, "chat": 2, "id": 5, "lang": "en"}
        assert (done.writes[0].fact.type, fact.periods[0].valid_to, done.notes) == (None, None, [])
    memory.revert(done.seq)
    assert memory.facts()[0].metadata == {"pinned": True, "chat": 1}
    assert memory.verify().ok


def test_the_types_are_explained_and_optional_and_an_expiry_is_noted(memory, hosted):
    hosted.script = [
        [
            item("a cold", "cold", predicate="HAS", type="temp_state"),
            item("in Oslo", "Oslo", predicate="IN", type="temp_state", until="for a few weeks"),
            item("a cat", "cat", predicate="OWNS", type=None),
        ]
    ]
    done = memory.add("Ana has a cold and a cat. She is in Oslo for a few weeks.", said_at=JUNE)
    assert objects(memory.facts()) == ["Oslo", "cat"]
    assert done.notes == [
        "the model's item for “in Oslo” was kept without its date: 'a few weeks' gives no date",
        "the model's item for “in Oslo” was kept without its type, 'temp_state'",
        "Ana --HAS--> cold expires at 2021-06-13 15:30:00 UTC, as a temp_state",
    ]
    [(_, asked)] = hosted.requests
    fields = asked["response_format"]["json_schema"]["schema"]["properties"]["items"]["items"]
    assert None in fields["properties"]["type"]["enum"]
    lines = asked["messages"][0]["content"].splitlines()
    assert any('"task_state"' in line and "Expires after 30 days" in line for line in lines)


def test_the_notes_tell_of_a_source_that_gave_no_facts(memory, hosted):
    assert "waits to be extracted" in memory.add("Ana lives in Ghent", wait=False).notes[0]
    assert "assistant=True" in memory.add({"role": "assistant", "content": "Hi"}).notes[0]
    hosted.script = [[item("Ana", f"city {n}") for n in range(100, 140)]]
    done = memory.add("Ana lives in Ghent", key="k")
    assert (len(done.notes), done.notes[-1]) == (6, "and 35 more notes in `extraction.rejected`")
    assert memory.add("Ana lives in Ghent", key="k").notes == done.notes
