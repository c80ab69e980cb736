"""What extraction keeps, drops and says when a model's reply is only partly right."""

import json
import re
from datetime import timedelta

import pytest
from helpers import day, lives, objects
from model_replies import GOOD, JUNE, about, item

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


def test_names_get_the_scopes_spelling_though_the_model_was_not_shown_them(memory, hosted):
    memory.remember(subject="garden-plan", predicate="due_date", object="May", said_at=day(1))
    memory.remember(subject="shed", predicate="Paint-Colour", object="red", said_at=day(1))
    text = "The Garden Plan is for June. The back door is blue, of oak and glass."
    with memory.commit() as tx:
        for n in range(510):
            tx.remember(text, subject=f"s{n}", predicate="Due Date", object=n)
    hosted.script = [
        [
            item("June", "June", subject="Garden Plan", predicate="DUE_DATE", exclusive=True),
            item("blue", "blue", subject="Back Door", predicate="PAINT_COLOUR"),
            item("oak", "oak", subject="back_door", predicate="MADE_OF"),
            item("glass", "glass", subject="BACK DOOR", predicate="made of"),
        ]
    ]
    done = memory.add(text)
    assert not re.search("garden-plan|Paint-Colour", str(hosted.questions()))
    assert [(w.fact.subject, w.fact.predicate) for w in done.writes] == [
        ("garden-plan", "due_date"),
        ("Back Door", "Paint-Colour"),
        ("Back Door", "MADE_OF"),
        ("Back Door", "MADE_OF"),
    ]
    assert objects(memory.facts(subject="garden-plan")) == ["June"]


def test_a_declared_predicate_stays_one_slot_when_its_declaration_is_reverted(memory, hosted):
    memory.remember(subject="Ana", predicate="home", object="Riga")
    declared = memory.declare("LIVES_IN", exclusive=True, aliases=["home"])
    hosted.script = [[item("Ghent", "Ghent", predicate="Home", exclusive=True)]]
    memory.add("Ana lives in Ghent")
    memory.revert(declared.seq)
    assert [(fact.predicate, fact.object) for fact in memory.facts()] == [("home", "Ghent")]


def test_declare_on_the_command_line_takes_a_dry_run_and_a_key(cli, memory, scope):
    memory.remember(subject="Ana", predicate="home", object="Riga")
    declare = "declare", "LIVES_IN", "--exclusive", "--alias", "home", "--scope", scope
    effect = json.loads(cli(*declare, "--dry-run", "--json").out)["effect"]
    assert memory.predicates() == []
    assert cli(*declare, "--key", "k", "--expect-effect", effect).status == 0
    assert "already stored" in cli(*declare, "--key", "k").out
    assert (memory.head(), memory.facts()[0].predicate) == (2, "LIVES_IN")
