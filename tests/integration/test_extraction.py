"""Conversations become facts, through a local stand-in for the chat model."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from helpers import day, lives, objects, wait_for
from model_replies import GOOD, JUNE, about, item

from everwas import Conflict, InvalidInput, Ledger, Unavailable


@pytest.fixture
def ledger(private, hosted):
    with Ledger.open(private.url, extractor="small") as opened:
        yield opened


def test_a_conversation_is_one_commit_and_blame_shows_the_words(
    memory, hosted, cli, private, scope, monkeypatch
):
    lives(memory, "Riga", 1)
    hosted.script = [
        lambda q: [
            *about("Riga", "moved to ghent", "Ghent", "supersede", **{"from": "yesterday"})(q),
            item("has a cat", "cat", predicate="OWNS"),
        ]
    ]
    text = "Ana moved to Ghent yesterday. She has a cat."
    done = memory.add(text, said_at=JUNE, step="call", metadata={"chat": 7})
    assert (done.seq, done.extraction.source, done.extraction.state) == (3, 2, "done")
    assert {(w.actor, w.step, w.said_at, w.source) for w in done.writes} == {
        ("tester", "call", JUNE, text)
    }
    assert (done.basis["model"], len(done.basis["replies"])) == ("small", 1)
    [ghent] = memory.facts(predicate="LIVES_IN")
    assert (ghent.object, ghent.type, ghent.confidence, ghent.metadata) == (
        "Ghent",
        "profile_fact",
        0.9,
        {"chat": 7},
    )
    assert ghent.periods[0].valid_from == datetime(2021, 6, 9, tzinfo=UTC)
    [question] = hosted.questions()
    assert (question["subjects"], question["predicates"]) == (["Ana"], ["LIVES_IN"])
    monkeypatch.setenv("EVERWAS_URL", private.url)
    assert "“moved to Ghent”" in (shown := cli("blame", ghent.id).out) and "read by small" in shown
    memory.export("out")
    assert private.ledger.clone("out", scope="copy").commits == 3


@pytest.mark.parametrize(
    ("text", "reply", "teams"),
    [
        (
            "Bo was moved off Elm to Oak",
            about("Elm", "off Elm to Oak", "Oak", "supersede", "ON", "Bo"),
            ["Oak"],
        ),
        ("Bo also joined Oak", [item("joined Oak", "Oak", "new", "ON", "Bo")], ["Elm", "Oak"]),
        ("Bo has quit", about("Elm", "Bo has quit", None, "end"), []),
        ("Bo is still on Elm", about("Elm", "still on Elm", None, "reconfirm"), ["Elm"]),
    ],
)
def test_only_a_stated_change_displaces_a_fact(memory, hosted, text, reply, teams):
    memory.remember(subject="Bo", predicate="ON", object="Elm")
    hosted.script = [reply]
    done = memory.add(text)
    assert (objects(memory.facts()), done.extraction.rejected, len(done.writes)) == (teams, [], 1)


@pytest.mark.parametrize(
    ("text", "dates", "start", "end"),
    [
        ("Ana is in Oslo for 2 hours", {"until": "for 2 hours"}, JUNE, JUNE + timedelta(hours=2)),
        ("Ana is in Oslo for 3 days", {}, JUNE, JUNE + timedelta(days=3)),
        (
            "Ana lands in Oslo in 30 minutes",
            {"from": "in 30 minutes", "past": False},
            JUNE + timedelta(minutes=30),
            None,
        ),
        ("Ana moved to Oslo last March", {"from": "last March"}, "2021-03-01", None),
        ("Ana moved to Oslo last June", {"from": "last June"}, "2020-06-01", None),
        ("Ana moved to Oslo in 2019", {"from": "in 2019"}, "2019-01-01", None),
        ("Ana moved to Oslo two weeks ago", {"from": "two weeks ago"}, "2021-05-27", None),
        ("Ana will move to Oslo next Monday", {"from": "next Monday"}, "2021-06-14", None),
        ("Ana is in Oslo until Friday", {"until": "until Friday"}, JUNE, "2021-06-12"),
        ("Ana lived in Oslo for 3 years", {"until": "for 3 years"}, JUNE, None),
        ("Ana got a job in Oslo in March", {"from": "in March"}, "2021-03-01", None),
        ("Ana goes to Oslo in March", {"from": "in March", "past": False}, "2022-03-01", None),
        (
            "Ana booked Oslo until Friday",
            {"until": "until Friday", "past": False},
            JUNE,
            "2021-06-12",
        ),
        ("Ana is in Oslo for 9999 years", {"until": "for 9999 years"}, JUNE, None),
        ("Ana is in Oslo", {"from": "1999-01-01"}, JUNE, None),
    ],
)
def test_dates_count_from_when_it_was_said(memory, hosted, text, dates, start, end):
    hosted.script = [[item(text, "Oslo", **dates)]]
    memory.add(text, said_at=JUNE)
    expected = [
        datetime.fromisoformat(t + "T00:00Z") if isinstance(t, str) else t for t in (start, end)
    ]
    assert list(memory.facts(status="any")[0].periods[0]) == expected


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("I'm in a meeting for 2 hours", 2),
        ("I am in Paris for the next 3 days.", 72),
        ("I\u2019ll be back in 30 minutes", 0.5),
        ("We're offline for half an hour", 0.5),
        ("The lab is closed for 1 hour and 30 minutes", 1.5),
        ("I lived there for 3 years", None),
        ("I have been sick for 3 days", None),
        ("I was in Rome for 2 weeks", None),
        ("I'm allergic to nuts and my flight is in 2 hours", None),
        ("I am vegetarian for 6 months now", None),
        ("I am married for 3 years", None),
        ("I'm at the gym for 2 hours every day", None),
        ("Are you away for 3 days?", None),
        ("I'm away for 3 days. My sister is a vet.", None),
    ],
)
def test_with_no_model_a_plain_passing_state_expires(private, text, hours):
    memory = private.ledger.scope("s")
    done = memory.add(text, said_at=JUNE)
    assert "verbatim" in done.notes[0]
    assert done.fact.periods == [(JUNE, hours and JUNE + timedelta(hours=hours))]


@pytest.mark.parametrize(
    "script",
    [
        [f"```json\n{GOOD}\n```"],
        [f'Given {{this}} and {{"a": 1}}, I say {GOOD}. Hope that helps {{'],
        [f'<think>Perhaps {{"items": []}}?</think>{GOOD}'],
        [429, 500, GOOD],
        [400, GOOD],
        [GOOD[:-9], GOOD],
    ],
)
def test_a_wrapped_or_belated_reply_is_read(memory, hosted, script):
    hosted.script = list(script)
    memory.add("Ana lives in Ghent")
    assert objects(memory.facts()) == ["Ghent"]


@pytest.mark.parametrize(
    "reply",
    [
        GOOD[:-9],
        {"message": {"content": '{"items": []}'}, "finish_reason": "length"},
        '{"type": "object", "properties": {"items": {"type": "array", "items": {}}}}',
        GOOD.replace("Ana", "A\\qna"),
        "I cannot help with that.",
        {"message": {"content": None, "refusal": "No."}},
        '<think>Perhaps {"items": []}',
        "\0",
    ],
)
def test_a_useless_reply_is_retried_and_then_a_visible_failure(ledger, memory, hosted, reply):
    hosted.script = [reply]
    with pytest.raises(Unavailable, match=r"source is stored as #1.*of no use"):
        memory.add("Ana lives in Ghent")
    [job] = memory.extractions()
    assert (job.state, len(hosted.requests)) == ("failed", 3)
    assert [lag.stopped for lag in ledger.status() if lag.projection == "extraction"] == [True]
    hosted.script = [GOOD]
    ledger.catch_up()
    assert (objects(memory.facts()), memory.extractions()) == (["Ghent"], [])


def test_a_time_out_leaves_the_job_for_a_retried_add(private, hosted, monkeypatch):
    monkeypatch.setenv("EVERWAS_MODEL_TIMEOUT", "0.1")
    hosted.script = [GOOD]
    hosted.gate.clear()
    with Ledger.open(private.url, extractor="small") as ledger:
        memory = ledger.scope("s")
        with pytest.raises(Unavailable, match="Timeout"):
            memory.add("Ana lives in Ghent", key="k")
        assert memory.extractions()[0].state == "pending"
    hosted.gate.set()
    monkeypatch.delenv("EVERWAS_MODEL_TIMEOUT")
    with Ledger.open(private.url, extractor="small") as ledger:
        first, again = (ledger.scope("s").add("Ana lives in Ghent", key="k") for _ in range(2))
        assert (first, first.seq, again.repeated, ledger.scope("s").head()) == (again, 2, True, 2)
        with pytest.raises(Conflict):
            ledger.scope("s").add("Ana lives in Riga", key="k")


def test_what_the_source_does_not_support_is_rejected_and_reported(memory, hosted):
    bad = {
        "not shown": item("lives in Ghent", "Ghent", "supersede", fact="F9"),
        "quoted words": item("lives in Paris", "Paris"),
        "mention 'Paris'": item("lives in Ghent", "Paris"),
        "mention 'Zed'": item("lives in Ghent", "Ghent", subject="Zed"),
        "quotes nothing": item(".", "Ghent"),
        "NUL": item("lives in Ghent", "Ghent\0"),
        "has no start": item("lives in Ghent", "Ghent", until="until 2019", past=True),
        "its op": "nonsense",
        "without its confidence": item("lives in Ghent", "Ghent", confidence=7),
    }
    hosted.script = [[*bad.values(), item("lives in Ghent", "Ghent")]]
    done = memory.add("Ana lives in Ghent, as she did until 2019")
    assert [why in r.reason for why, r in zip(bad, done.extraction.rejected, strict=True)] == [
        True
    ] * len(bad)
    assert objects(memory.facts()) == ["Ghent"]


@pytest.mark.parametrize("model", ["small", None])
def test_prompts_and_recalled_context_fed_back_give_nothing(private, hosted, model):
    hosted.script = [[item("Ghent", "Ghent")]]
    with Ledger.open(private.url, extractor=model) as ledger:
        memory = ledger.scope("s")
        lives(memory, "Ghent")
        for _ in range(20):
            recalled = memory.context("Where does Ana live?")
            system = {"role": "system", "content": f"Ana is in Ghent.\n{recalled}"}
            memory.add([system, {"role": "user", "content": recalled}])
        assert (len(memory.log()), hosted.requests) == (1, [])


def test_the_assistants_turns_give_facts_only_when_asked(memory, hosted):
    hosted.script = [[item("lives in Ghent", "Ghent")]]
    chat = [
        {"role": "user", "content": "Well?"},
        {"role": "ai", "content": "Ana lives in Ghent"},
    ]
    assert not memory.add(chat).writes
    assert memory.add(chat, assistant=True).writes


def test_a_retracted_fact_stays_so_when_its_source_comes_again(memory, hosted):
    hosted.script = [[item(thing, thing, predicate="LIKES") for thing in ("tea", "jam", "figs")]]
    memory.add("Ana likes tea, jam and figs")
    memory.retract(memory.find("jam"))
    again = memory.add("Ana likes tea, jam and figs")
    assert objects(memory.facts()) == ["figs", "tea"]
    assert "took it back" in again.extraction.rejected[0].reason


def test_a_long_conversation_is_split_and_later_parts_see_the_earlier(memory, hosted):
    filler = " ".join(f"Sentence number {n} says little." for n in range(400))

    def reply(question):
        said = " ".join(message["text"] for message in question["messages"])
        if "moved" in said:
            return about("Riga", "moved to Ghent", "Ghent", "supersede")(question)
        return [item("lives in Riga", "Riga")] * ("Riga" in said)

    hosted.script = [reply]
    text = f"Ana lives in Riga. {filler} Then Ana moved to Ghent."
    done = memory.add(text)
    sent = [message["text"] for question in hosted.questions() for message in question["messages"]]
    assert (len(sent) > 2, "".join(sent)) == (True, text)
    assert (objects(memory.facts()), done.seq, len(done.writes)) == (["Ghent"], 2, 2)


def test_the_model_holds_no_lock_and_is_asked_again_if_its_facts_change(memory, hosted):
    lives(memory, "Riga", 1)

    def overtaken(known, city):
        def reply(question):
            lives(memory, city)
            return about(known, "moved to Ghent", "Ghent", "supersede")(question)

        return reply

    hosted.script = [overtaken("Riga", "Oslo"), overtaken("Oslo", "Kyiv")]
    done = memory.add("Ana moved to Ghent")
    assert (len(hosted.requests), objects(memory.facts())) == (2, ["Kyiv"])
    assert "in the meantime" in done.extraction.rejected[0].reason


def test_reverting_a_source_undoes_its_facts_or_cancels_its_job(ledger, memory, hosted):
    hosted.script = [GOOD]
    waiting = memory.add("Ana lives in Ghent", wait=False)
    undo = memory.revert(waiting.seq)
    ledger.catch_up()
    assert ([job.state for job in memory.extractions(ended=True)], hosted.requests) == (
        ["cancelled"],
        [],
    )
    memory.revert(undo.seq)
    ledger.catch_up()
    memory.remember(object="later")
    assert memory.revert(waiting.seq).reverts == [1, 4]
    assert objects(memory.facts()) == ["later"]

    hosted.script = [lambda question: memory.revert(memory.head()) and GOOD]
    assert memory.add("Ana lives in Ghent").extraction.state == "cancelled"
    assert objects(memory.facts()) == ["later"]


def test_a_source_is_extracted_again_onto_a_branch(memory, hosted):
    hosted.script = [[item("Ghent", "Ghent")], [item("Bruges", "Bruges")]]
    first = memory.add("Ana has left Ghent for Bruges")
    with pytest.raises(Conflict, match="extracted already"):
        memory.extract(first.seq)
    memory.extract(first.seq, model="large", onto="trial")
    assert (hosted.requests[1][1]["model"], hosted.questions()[1]["known"]) == ("large", [])
    changes = memory.diff("main", "trial").changes
    assert [(c.kind, c.fact.object) for c in changes] == [
        ("invalidated", "Ghent"),
        ("created", "Bruges"),
    ]
    memory.merge("trial")
    assert objects(memory.facts()) == ["Bruges"]
    memory.revert(first.extraction.source)
    assert memory.facts() == []


def test_a_proposed_conversation_cannot_be_accepted_before_it_is_read(ledger, memory, hosted):
    hosted.script = [GOOD]
    name = memory.proposing().add("Ana lives in Ghent", wait=False).proposal
    with pytest.raises(Conflict, match="not extracted yet"):
        memory.accept(name)
    ledger.catch_up()
    memory.accept(name)
    assert memory.blame(memory.find("Ghent"))[0].quote == "lives in Ghent"


@pytest.mark.slow
def test_the_model_is_down_and_the_worker_killed_and_the_facts_come_once(
    memory, hosted, private, monkeypatch
):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    monkeypatch.setenv("EVERWAS_EXTRACTOR", "small")
    hosted.script = [500]
    memory.add("Ana lives in Ghent", wait=False)
    for doomed in (True, False):
        with subprocess.Popen(
            [sys.executable, "-m", "everwas", "worker"], stderr=subprocess.DEVNULL
        ) as worker:
            try:
                if doomed:
                    wait_for(lambda: "500" in (memory.extractions()[0].error or ""))
                    hosted.gate.clear()
                    wait_for(lambda: memory.extractions()[0].state == "running")
                else:
                    wait_for(lambda: not memory.extractions())
            finally:
                worker.kill()
        hosted.script = [GOOD]
        hosted.gate.set()
        wait_for(lambda: all(job.state == "pending" for job in memory.extractions()))
    assert [event.kind for event in memory.log()] == ["asserted"]


def test_bad_input_is_refused_before_the_source_is_stored(memory, private, scope):
    for given in ({"extract": "all"}, {"said_at": "2999-01-01"}, {"metadata": 5}):
        with pytest.raises(InvalidInput):
            memory.add("Hello", **given)
    with pytest.raises(InvalidInput, match="EVERWAS_EXTRACTOR"):
        private.ledger.scope(scope).add("Hello", extract="facts")
    assert memory.head() == 0


def test_a_declared_predicate_gathers_its_spellings_and_is_always_exclusive(
    memory, hosted, private, tmp_path
):
    memory.remember(
        "Her boss is Dana", subject="Ana", predicate="boss", object="Dana", said_at=day(1)
    )
    declared = memory.declare("REPORTS_TO", exclusive=True, aliases=["Boss", "manager"])
    assert [(f.predicate, f.text) for f in memory.facts(predicate="boss")] == [
        ("REPORTS_TO", "Her boss is Dana")
    ]
    assert memory.facts(predicate="boss", as_of=1)[0].predicate == "boss"
    memory.remember(subject="Ana", predicate="reports to", object="Eve")
    assert (
        objects(memory.facts()) == objects(memory.branch("b").facts(predicate="manager")) == ["Eve"]
    )
    hosted.script = [[item("Finn", "Finn", predicate="Manager")]]
    memory.add("Ana is under Finn now")
    assert hosted.questions()[0]["predicates"] == ["REPORTS_TO (one value)"]
    assert objects(hit.fact for hit in memory.search("Ana", predicate="manager")) == ["Finn"]

    memory.declare("LIKES", exclusive=False)
    with pytest.raises(InvalidInput, match="many values"):
        memory.remember(subject="Ana", predicate="likes", object="tea", exclusive=True)
    with pytest.raises(Conflict, match=r"stands? for"):
        memory.declare("LEADS", exclusive=True, aliases=["boss"])
    memory.revert(declared.seq)
    memory.export(tmp_path / "out")
    private.ledger.clone(tmp_path / "out", scope="copy")
    assert [p.name for p in private.ledger.scope("copy").predicates()] == ["LIKES"]


def test_on_the_command_line(cli, hosted, scope, monkeypatch):
    monkeypatch.setenv("EVERWAS_SCOPE", scope)
    assert "kept verbatim" in cli("add", "Ana lives in Ghent").out
    assert "declares LIVES_IN" in cli("declare", "LIVES_IN", "--exclusive", "--alias", "home").out
    assert "home" in cli("predicates").out
    hosted.script = [[item("lives in Ghent", "Ghent"), item("Paris", "Paris")]]
    shown = cli("extract", 1, "--model", "small").out
    assert "+ ASSERTED     Ana --LIVES_IN--> Ghent" in shown and "! REJECTED" in shown
    assert "#3, 1 item rejected" in cli("extractions", "--ended").out
