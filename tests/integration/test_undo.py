"""Revert, restore and bisect, in one scope and across many."""

from zoneinfo import ZoneInfo

import pytest
from helpers import day, kinds, lives, objects, timeline

from everwas import Conflict, InvalidInput, Ledger, NotFound, Unfinished

STORIES = {
    "alone": (lambda memory, eve: None, {"Dana": [(1, None)]}),
    "superseded": (
        lambda memory, eve: memory.supersede(eve, object="Finn", said_at=day(20)),
        {"Dana": [(1, 20)], "Finn": [(20, None)]},
    ),
    "corrected": (
        lambda memory, eve: memory.correct(eve, object="Finn", said_at=day(20)),
        {"Dana": [(1, 20)], "Finn": [(20, None)]},
    ),
    "reconfirmed": (
        lambda memory, eve: memory.reconfirm(eve, said_at=day(20)),
        {"Dana": [(1, 20)], "Eve": [(20, None)]},
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_revert_gives_the_state_as_if_the_commit_had_never_been(memory, story):
    then, expected = STORIES[story]
    lives(memory, "Dana", 1)
    then(memory, lives(memory, "Eve", 10).fact)
    before = timeline(memory)
    undo = memory.revert(2)
    assert (timeline(memory), undo.reverts) == (expected, [2])
    assert timeline(memory, as_of=undo.seq - 1) == before
    memory.revert(undo.seq)
    assert timeline(memory) == before
    assert memory.verify().ok


def test_its_events_say_what_came_back_and_the_lost_fact_keeps_its_words(memory):
    lives(memory, "Bern", 1)
    rome = lives(memory, "Rome", 10, text="She moved to Rome").fact
    undo = memory.revert("HEAD", message="wrong Ana")
    assert sorted(kinds(undo)) == [("asserted", "Bern"), ("retracted", "Rome")]
    assert {(event.cause, event.message) for event in undo.events} == {("revert", "wrong Ana")}
    life = memory.blame(rome)
    assert (life.fact.text, life.fact.status) == ("She moved to Rome", "retracted")
    assert life.reverted == [(2, 1)]
    assert lives(memory, "Rome", 20).fact.text == "Ana LIVES_IN Rome"


def test_wording_and_exclusiveness_come_from_live_writes_only(memory):
    fact = lives(memory, "Bern", 1, exclusive=False, text="first", confidence=0.5).fact
    lives(memory, "Rome", 2, exclusive=False)
    memory.revert(lives(memory, "Bern", 3, text="second").seq)
    [bern] = memory.facts(object="Bern")
    assert (bern.text, bern.confidence) == ("first", 0.5)
    assert not memory.reconfirm(fact).writes[0].exclusive
    assert objects(memory.facts()) == ["Bern", "Rome"]


def test_a_step_stands_for_all_its_commits_and_a_dry_run_stores_nothing(memory):
    for n, step in enumerate(["load", None, "load"]):
        memory.remember(object=n, step=step)
    preview = memory.revert("load", dry_run=True)
    assert (preview.dry_run, preview.reverts, memory.head()) == (True, [1, 3], 3)
    assert objects(change.fact for change in preview.diff.invalidated) == [0, 2]
    assert objects(memory.facts()) == [0, 1, 2]
    memory.revert("load")
    assert objects(memory.facts()) == [1]


def test_an_actors_window_is_undone_and_what_others_said_is_named(ledger, scope, memory):
    bad = ledger.scope(scope, actor="agent-7")
    bad.remember(object="early")
    first = bad.remember(object="poison")
    bad.remember(object="shared")
    memory.remember(object="shared")
    last = lives(bad, "Atlantis")
    bad.remember(object="late")
    window = {"by_actor": "agent-7", "since": first.recorded_at, "until": last.recorded_at}
    assert [commit.seq for commit in memory.commits(**window)] == [2, 3, 5]
    assert [event.seq for event in memory.log(**window, after=(2, 1), limit=1)] == [3]
    undo = memory.revert(**window)
    assert objects(memory.facts()) == ["early", "late", "shared"]
    assert [(s.fact.object, s.actors) for s in undo.survivors] == [("shared", ["tester"])]


def test_only_the_actors_own_writes_go_from_a_merge(ledger, scope, memory):
    memory.branch("work").remember(object="good")
    ledger.scope(scope, actor="agent-7", branch="work").remember(object="poison")
    merged = memory.merge("work")
    assert [event.fact.object for event in memory.log(by_actor="agent-7")] == ["poison"]
    undo = memory.revert(by_actor="agent-7")
    assert (undo.reverts, undo.drops) == ([], [(merged.seq, 2)])
    assert objects(memory.facts()) == ["good"]
    memory.revert(undo.seq)
    assert objects(memory.facts()) == ["good", "poison"]


def test_restore_gives_the_very_facts_of_that_point_and_can_be_undone(memory):
    lives(memory, "Bern", 1, stop=30)
    memory.end(memory.remember("likes tea", said_at=day(1)).fact, said_at=day(5))
    memory.tag("good")
    memory.revert(1)
    memory.retract(text="likes tea")
    now = memory.facts(status="any")
    done = memory.restore("good")
    assert memory.facts(status="any") == memory.facts(as_of="good", status="any")
    assert not memory.diff("good")
    memory.revert(done.seq)
    assert memory.facts(status="any") == now


def test_a_reverted_confirmation_no_longer_counts_in_search(memory):
    memory.remember("likes tea", source="one")
    again = memory.remember("likes tea", source="two")
    memory.revert(again.seq)
    sources = [memory.search("tea", as_of=seq)[0].explanation.sources for seq in (1, 2, 3)]
    assert sources == [1, 2, 1]


def test_a_key_makes_a_revert_safe_to_send_again(memory):
    [memory.remember(object=n) for n in range(2)]
    first, second = (memory.revert("HEAD", key="k") for _ in range(2))
    assert (second.repeated, second.seq, objects(memory.facts())) == (True, first.seq, [0])
    with pytest.raises(Conflict):
        memory.revert(1, key="k")


def test_what_names_no_commit_is_refused(memory):
    memory.remember("x")
    memory.branch("side").remember("y")
    for error, arguments, more in [
        (InvalidInput, (), {}),
        (InvalidInput, (0,), {}),
        (InvalidInput, (None,), {}),
        (InvalidInput, ("side",), {}),
        (InvalidInput, (), {"since": day(2), "until": day(1)}),
        (NotFound, (2,), {}),
        (NotFound, (), {"by_actor": "nobody"}),
        (NotFound, (1,), {"by_actor": "nobody"}),
    ]:
        with pytest.raises(error):
            memory.revert(*arguments, **more)
    assert memory.head() == 1


def test_an_incident_across_scopes_is_previewed_resumed_and_undone(private):
    ledger, names = private.ledger, [f"customer/{n}" for n in range(4)]
    for name in [*names, "staff"]:
        lives(ledger.scope(name, actor="crm"), "Bern")
        lives(ledger.scope(name, actor="agent-7"), "Atlantis")
    lives(ledger.scope("customer/clean", actor="crm"), "Bern")

    def cities():
        return [ledger.scope(name).facts()[0].object for name in [*names, "staff"]]

    assert list(ledger.commits("customer/*", by_actor="agent-7")) == names
    assert list(ledger.revert("customer/*", by_actor="agent-7", dry_run=True).scopes) == names
    assert set(cities()) == {"Atlantis"}

    with (
        Ledger.open(private.url, lock_timeout=0.05) as hasty,
        private.sql.transaction(),
        pytest.raises(Unfinished, match="3 scopes done and 1 not") as stopped,
    ):
        private.sql.execute("SELECT everwas.lock_scope('customer/2', 60000)")
        hasty.revert("customer/*", by_actor="agent-7")
    assert list(stopped.value.report.failed) == ["customer/2"]
    done = ledger.revert("customer/*", by_actor="agent-7")
    assert (list(done.scopes), len(done.already)) == (["customer/2"], 3)
    assert done.step == stopped.value.report.step
    assert cities() == ["Bern"] * 4 + ["Atlantis"]

    ledger.revert("*", done.step)
    assert set(cities()) == {"Atlantis"}
    assert len(ledger.revert("customer/*", by_actor="agent-7").scopes) == 4
    with pytest.raises(NotFound):
        ledger.revert("customer/*", by_actor="agent-8")


def test_bisect_finds_where_a_fact_began_or_a_test_fails(memory):
    for n in range(9):
        lives(memory, "Rome" if n in (3, 7) else f"city {n}", n)
    rome = memory.find("Rome")
    assert memory.bisect(rome).seq == 4
    assert memory.bisect(rome, 4, valid_at=day(7)).seq == 8
    assert memory.bisect(lambda seq: len(memory.facts(as_of=seq, status="any")) < 6).seq == 6
    with pytest.raises(NotFound):
        memory.bisect(rome, end=3)
    for verdict in (True, False):
        with pytest.raises(InvalidInput, match="the test"):
            memory.bisect(lambda seq, verdict=verdict: verdict)


def test_a_reverts_own_label_spares_no_commit_that_has_it(ledger, scope, memory):
    memory.remember("good", step="intro")
    memory.remember("bad", step="chat")
    ledger.revert(scope, by_actor="tester", step="chat")
    assert memory.facts() == []


def test_a_keyed_restore_to_one_instant_repeats_in_any_zone(memory):
    then = memory.remember("kept").recorded_at
    memory.remember("undone")
    memory.restore(then, key="k")
    assert memory.restore(then.astimezone(ZoneInfo("Asia/Tokyo")), key="k").repeated
