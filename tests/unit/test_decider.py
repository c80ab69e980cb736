"""The events that the decider records for each write. Times are day numbers."""

import pytest
from folding import EventReplay, folded, for_rules, in_days
from helpers import day, slow
from naive import Said, World, as_days, random_history

from everwas.ledger.base.times import BEGINNING, FOREVER
from everwas.ledger.rules.decider import Decider, FactSnapshot, needs_history, reword


def said(op, value, at, old=None, **more):
    exclusive = op not in ("end", "retract")
    return Said(op, "home", value, at, exclusive=exclusive, old=old and ("home", old), **more)


def value_of(fact):
    return fact and fact.id.removeprefix("home:")


def described(events_by_fact):
    return [
        (value_of(fact), event.kind, in_days(event.spans), event.cause, value_of(event.by))
        for fact, events in events_by_fact.items()
        for event in events
    ]


def decide(*history, reworded=False):
    """The last write's events, and why each fact ends, with the slot's full history at hand."""
    decider = Decider()
    decider.adopt(["home"])
    for write in for_rules(history):
        events = decider.decide(write, reworded=reworded)
    endings = {fact.removeprefix("home:"): s.ending for fact, s in decider.snapshots.items()}
    return described(events), endings


BERN, OSLO = said("remember", "Bern", 2), said("remember", "Oslo", 9)


def test_a_new_value_is_asserted_and_then_the_old_one_is_superseded_by_it():
    assert decide(BERN, OSLO) == (
        [
            ("Oslo", "asserted", [(9, None)], "remember", None),
            ("Bern", "superseded", [(9, None)], "remember", "Oslo"),
        ],
        {"Bern": "superseded", "Oslo": None},
    )


def test_a_fact_that_holds_is_reconfirmed_with_only_the_time_that_it_gains():
    events, _ = decide(BERN, said("remember", "Bern", 5))
    assert events == [("Bern", "reconfirmed", [], "remember", None)]
    events, _ = decide(said("remember", "Bern", 2, stop=8), said("remember", "Bern", 5, stop=12))
    assert events == [("Bern", "reconfirmed", [(8, 12)], "remember", None)]


def test_a_fact_with_a_stated_end_has_expired():
    assert decide(said("remember", "Bern", 2, stop=8))[1] == {"Bern": "expired"}


def test_an_end_is_recorded_as_time_retracted_by_an_end():
    events, endings = decide(BERN, said("end", "Bern", 7))
    assert (events, endings) == (
        [("Bern", "retracted", [(7, None)], "end", None)],
        {"Bern": "ended"},
    )


def test_what_a_retraction_brings_back_is_asserted_again():
    events, endings = decide(BERN, OSLO, said("retract", "Oslo", 12))
    assert events == [
        ("Oslo", "retracted", [(9, None)], "retract", None),
        ("Bern", "asserted", [(9, None)], "retract", None),
    ]
    assert endings == {"Bern": None, "Oslo": "retracted"}


def test_a_late_arrival_runs_up_to_the_value_that_was_said_after_it():
    events, endings = decide(BERN, OSLO, said("remember", "Nice", 5))
    assert events == [
        ("Nice", "asserted", [(5, 9)], "remember", "Oslo"),
        ("Bern", "superseded", [(5, 9)], "remember", "Nice"),
    ]
    assert endings["Nice"] == "superseded"


def test_a_late_arrival_of_a_corrected_fact_gives_its_time_to_the_correction():
    history = OSLO, said("correct", "Orly", 15, old="Oslo"), said("remember", "Oslo", 3)
    assert decide(*history)[0] == [("Orly", "asserted", [(3, 9)], "late_arrival", None)]


def test_a_value_that_lapses_supersedes_the_old_one_for_good():
    events, endings = decide(BERN, said("remember", "Nice", 8, stop=12, lapses=True))
    assert events == [
        ("Nice", "asserted", [(8, 12)], "remember", None),
        ("Bern", "superseded", [(8, None)], "remember", "Nice"),
    ]
    assert endings == {"Bern": "superseded", "Nice": "expired"}


def test_a_correction_of_a_fact_to_itself_has_an_event_only_if_it_rewords():
    history = BERN, said("correct", "Bern", 5, old="Bern")
    assert decide(*history)[0] == []
    assert decide(*history, reworded=True)[0] == [("Bern", "reconfirmed", [], "correct", None)]


@pytest.mark.parametrize("op", ["end", "retract"])
def test_taking_away_what_never_held_has_no_events(op):
    assert decide(BERN, said(op, "Oslo", 5)) == ([], {"Bern": None})


def with_only_current_periods():
    """A decider that has been told that Bern holds from day 2, and nothing of how that came."""
    decider = Decider()
    bern = decider.fold.slot("home").fact("home:Bern")
    decider.fold.seed(bern, [(day(2), FOREVER)], BEGINNING)
    decider.snapshots[bern.id], decider.said_at["home"] = FactSnapshot(exclusive=True), day(2)
    return decider


@pytest.mark.parametrize(
    "newest", [OSLO, said("supersede", "Oslo", 9, old="Bern"), said("end", None, 9)]
)
def test_the_current_periods_are_enough_to_decide_the_newest_write(newest):
    [write] = for_rules([newest])
    assert not needs_history(write)
    events = with_only_current_periods().decide(write, reworded=False)
    assert described(events) == decide(BERN, newest)[0] != []


@pytest.mark.parametrize(
    "other",
    [said("remember", "Oslo", 1), said("retract", "Bern", 9), said("correct", "Bonn", 9, "Bern")],
)
def test_a_late_write_a_retraction_and_a_correction_ask_for_the_full_history(other):
    assert with_only_current_periods().decide(*for_rules([other]), reworded=False) is None


def test_slots_are_linked_through_any_number_of_supersedes():
    history = [
        Said("supersede", "b", "v", 1, old=("a", "v")),
        Said("supersede", "c", "v", 2, old=("b", "v")),
    ]
    decider = Decider()
    decider.adopt("abcd", for_rules(history))
    assert (decider.linked("a"), decider.linked("d")) == ({"a", "b", "c"}, {"d"})


@pytest.mark.parametrize("lapsing", [False, True])
@pytest.mark.parametrize("batch", [0, *map(slow, range(1, 6))])
def test_replaying_the_events_gives_the_folds_state_after_every_write(batch, lapsing):
    for seed in range(batch * 20, batch * 20 + 20):
        history, decider, replay = random_history(seed, 24, lapsing), Decider(), EventReplay()
        decider.adopt("xyz")
        for write in for_rules(history):
            replay.apply(decider.decide(write, reworded=False))
            assert replay.periods() == folded(history[: write.seq]), f"seed {seed}"
        held = {fact: as_days(periods) for fact, periods in replay.periods().items()}
        assert held == World(history).held(), f"seed {seed}"


def test_late_writes_past_the_budget_wait_and_then_get_their_own_events():
    history = [said("remember", "abc"[at % 3], at) for at in range(230, 0, -1)]
    writes = [write._replace(seq=1, n=write.seq) for write in for_rules(history)]
    decider = Decider()
    decider.adopt(["home"])
    events = {write: decider.decide(write, reworded=False) for write in writes}
    waiting = set(decider.waiting)
    assert waiting and not any(events[write] for write in waiting)
    settled, replay = decider.settle(), EventReplay()
    assert settled.keys() == waiting and not decider.waiting
    for write, found in (events | settled).items():
        replay.apply(found)
        [(value, kind, [(start, _)], *_)] = described(found)
        assert (f"home:{value}", kind, day(start)) == (write.fact, "asserted", write.said_at)
    assert replay.periods() == folded(history)


def test_each_field_of_a_wording_is_that_of_the_latest_write_that_gave_it():
    state = reword({}, {}, {"text": "first", "type": "note"}, day(5))
    state = reword(*state, {"text": "second"}, day(9))
    state = reword(*state, {"text": "late", "type": "plan", "confidence": 0.5}, day(7))
    assert state[0] == {"text": "second", "type": "plan", "confidence": 0.5}
    assert reword(*state, {"text": "at once"}, day(9))[0]["text"] == "at once"
