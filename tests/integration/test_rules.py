"""The rules, one short story each. Times are day numbers."""

from itertools import permutations

import pytest
from helpers import day, days, kinds, lives, objects, timeline

SLOT = {"subject": "Ana", "predicate": "LIVES_IN"}


def test_an_exclusive_value_ends_the_one_before(memory):
    lives(memory, "Bern", 2)
    done = lives(memory, "Oslo", 9)
    assert timeline(memory) == {"Bern": [(2, 9)], "Oslo": [(9, None)]}
    assert kinds(done) == [("asserted", "Oslo"), ("superseded", "Bern")]
    assert done.events[1].by.id == done.fact.id


def test_nothing_is_displaced_unless_a_write_is_exclusive(memory):
    lives(memory, "Bern", 2)
    lives(memory, "Oslo", 9, exclusive=False)
    memory.remember("Ana works at the mill")
    memory.remember("Ana sings in the mill's choir", exclusive=True)
    assert len(memory.facts()) == 4


def test_a_stay_that_is_confirmed_while_it_lasts_keeps_its_end(memory):
    lives(memory, "Bern", 2)
    lives(memory, "Nice", 4, start=8, stop=12)
    assert kinds(lives(memory, "Nice", 9)) == [("reconfirmed", "Nice")]
    assert timeline(memory) == {"Bern": [(2, 8), (12, None)], "Nice": [(8, 12)]}


@pytest.mark.parametrize(
    ("city", "said", "start", "expected"),
    [
        ("Bern", 30, None, {"Bern": [(2, 50)]}),
        ("Nice", 30, None, {"Bern": [(2, 30)], "Nice": [(30, 50)]}),
        ("Nice", 35, 25, {"Bern": [(2, 25)], "Nice": [(25, 50)]}),
    ],
)
def test_the_present_leaves_a_planned_move_alone(memory, city, said, start, expected):
    lives(memory, "Bern", 2)
    lives(memory, "Oslo", 6, start=50)
    lives(memory, city, said, start=start)
    assert timeline(memory) == expected | {"Oslo": [(50, None)]}


def test_forever_overrides_a_plan(memory):
    lives(memory, "Oslo", 6, start=50)
    lives(memory, "Nice", 30, stop="forever")
    assert timeline(memory) == {"Nice": [(30, None)]}


def test_a_move_goes_around_a_planned_stay(memory):
    lives(memory, "Bern", 2)
    lives(memory, "Nice", 4, start=8, stop=12)
    lives(memory, "Oslo", 6)
    assert timeline(memory) == {"Bern": [(2, 6)], "Nice": [(8, 12)], "Oslo": [(6, 8), (12, None)]}


def test_a_stay_that_has_begun_is_no_longer_a_plan(memory):
    lives(memory, "Bern", 2)
    lives(memory, "Nice", 4, start=8, stop=12)
    lives(memory, "Oslo", 9)
    assert timeline(memory) == {"Bern": [(2, 8)], "Nice": [(8, 9)], "Oslo": [(9, None)]}


def test_a_retracted_plan_leaves_no_trace(memory):
    lives(memory, "Bern", 2)
    plan = lives(memory, "Oslo", 6, start=50).fact
    done = memory.retract(plan, said_at=day(10))
    assert kinds(done) == [("retracted", "Oslo"), ("asserted", "Bern")]
    lives(memory, "Bern", 15)
    assert timeline(memory) == {"Bern": [(2, None)]}


def test_a_retracted_plan_gives_its_time_to_what_went_around_it(memory):
    lives(memory, "Bern", 2)
    plan = lives(memory, "Oslo", 6, start=50).fact
    lives(memory, "Nice", 10)
    memory.retract(plan, said_at=day(15))
    assert timeline(memory) == {"Bern": [(2, 10)], "Nice": [(10, None)]}


def test_retracting_a_range_brings_back_what_was_displaced_there(memory):
    lives(memory, "Bern", 2)
    oslo = lives(memory, "Oslo", 9).fact
    memory.retract(oslo, valid_from=day(9), valid_to=day(14), said_at=day(20))
    assert timeline(memory) == {"Bern": [(2, 14)], "Oslo": [(14, None)]}


def test_an_end_brings_nothing_back(memory):
    lives(memory, "Bern", 2)
    done = memory.end(lives(memory, "Oslo", 9).fact, at=day(14))
    assert timeline(memory) == {"Bern": [(2, 9)], "Oslo": [(9, 14)]}
    assert [(event.kind, event.cause) for event in done.events] == [("retracted", "end")]


@pytest.mark.parametrize(
    ("again", "end"),
    [({}, 80), ({"start": 3}, 80), ({"stop": 40}, 80), ({"stop": "forever"}, None)],
)
def test_saying_a_fact_again_keeps_its_end_unless_told_forever(memory, again, end):
    lives(memory, "Bern", 3, start=3, stop=80, exclusive=False)
    done = lives(memory, "Bern", 30, exclusive=False, **again)
    assert timeline(memory) == {"Bern": [(3, end)]}
    assert kinds(done) == [("reconfirmed", "Bern")]


def test_a_move_can_be_dated_back(memory):
    lives(memory, "Bern", 2)
    lives(memory, "Oslo", 20)
    assert lives(memory, "Oslo", 25, start=7).events[0].retroactive
    assert timeline(memory) == {"Bern": [(2, 7)], "Oslo": [(7, None)]}


def test_ending_a_slot_spares_plans_unless_it_has_a_date(memory):
    lives(memory, "Bern", 2)
    lives(memory, "Oslo", 6, start=50)
    assert memory.end(**SLOT, said_at=day(10)).fact is None
    assert timeline(memory) == {"Bern": [(2, 10)], "Oslo": [(50, None)]}
    memory.end(**SLOT, at=day(10), said_at=day(11))
    assert timeline(memory) == {"Bern": [(2, 10)]}


def test_a_correction_also_catches_what_arrives_late(memory):
    wrong = lives(memory, "Bern", 8).fact
    done = memory.correct(wrong, object="Bonn", said_at=day(15))
    assert kinds(done) == [("asserted", "Bonn"), ("superseded", "Bern")]
    late = lives(memory, "Bern", 3)
    assert timeline(memory) == {"Bonn": [(3, None)]}
    assert [(event.fact.object, event.cause) for event in late.events] == [("Bonn", "late_arrival")]


def test_a_retraction_of_an_unknown_claim_waits_for_it(memory):
    assert memory.retract(**SLOT, object="Bern", said_at=day(15)).events == []
    assert lives(memory, "Bern", 3).fact.status == "retracted"
    assert timeline(memory) == {}
    assert memory.head() == 2


def test_supersede_inherits_exclusivity_and_so_ends_a_late_arrival(memory):
    bern = lives(memory, "Bern", 2).fact
    memory.supersede(bern, object="Oslo", said_at=day(16))
    lives(memory, "Nice", 8)
    assert timeline(memory) == {"Bern": [(2, 8)], "Nice": [(8, 16)], "Oslo": [(16, None)]}


def test_supersede_among_many_values_ends_only_the_one_named(memory):
    bern = lives(memory, "Bern", 2, exclusive=False).fact
    lives(memory, "Nice", 3, exclusive=False)
    memory.supersede(bern, object="Oslo")
    assert objects(memory.facts()) == ["Nice", "Oslo"]


def test_reconfirm_inherits_exclusivity(memory):
    bern = lives(memory, "Bern", 2).fact
    lives(memory, "Oslo", 9)
    memory.reconfirm(bern.id[:10], said_at=day(12))
    assert timeline(memory) == {"Bern": [(2, 9), (12, None)], "Oslo": [(9, 12)]}


def test_a_fact_superseded_by_itself_just_goes_on(memory):
    bern = lives(memory, "Bern", 2).fact
    assert kinds(memory.supersede(bern, object="Bern", said_at=day(9))) == [("reconfirmed", "Bern")]
    assert timeline(memory) == {"Bern": [(2, None)]}


def test_of_two_values_said_at_once_the_later_written_wins(memory):
    lives(memory, 0, 2)
    with memory.commit() as tx:
        lives(tx, 1, 6)
        lives(tx, 2, 6)
    assert timeline(memory) == {0: [(2, 6)], 2: [(6, None)]}


def test_a_text_is_superseded_across_slots_and_comes_back(memory):
    old = memory.remember("The office opens at eight").fact
    new = memory.supersede(old, "The office opens at nine").fact
    assert [fact.text for fact in memory.facts()] == [new.text]
    memory.retract(text="The office opens at nine")
    assert memory.facts() == [old]


@pytest.mark.parametrize("order", list(permutations([("Riga", 1), ("Gent", 400), ("Faro", 800)])))
def test_the_order_of_arrival_does_not_matter(memory, order):
    for city, said in order:
        lives(memory, city, said)
    assert timeline(memory) == {"Riga": [(1, 400)], "Gent": [(400, 800)], "Faro": [(800, None)]}
    assert objects(memory.facts()) == ["Faro"]
    assert objects(memory.facts(status="superseded")) == ["Gent", "Riga"]


def test_each_wording_field_is_that_of_the_latest_write_that_gave_it(memory):
    lives(memory, "Bern", 5, text="first", type="profile_fact", metadata={"a": 1})
    lives(memory, "Bern", 9, text="second", confidence=0.5)
    lives(memory, "Bern", 7, text="late", metadata={"b": 2})
    [fact] = memory.facts()
    assert (fact.text, fact.type, fact.confidence) == ("second", "profile_fact", 0.5)
    assert fact.metadata == {"b": 2}
    assert memory.facts(as_of=1)[0].text == "first"


def test_correcting_a_fact_to_itself_changes_only_its_wording(memory):
    fact = lives(memory, "Bern", 5, stop=20).fact
    done = memory.correct(fact, "Ana lived in Bern", object="Bern")
    assert kinds(done) == [("reconfirmed", "Bern")]
    assert (done.fact.id, done.fact.text) == (fact.id, "Ana lived in Bern")
    assert days(done.fact.periods) == [(5, 20)]
    assert memory.correct(fact, "Ana lived in Bern", object="Bern").events == []
    assert memory.correct(fact, confidence=0.2).fact.confidence == 0.2


def test_every_status(memory):
    def fact(name, **more):
        return memory.remember(
            subject=name, predicate="is", object=name, said_at=day(1), **more
        ).fact

    fact("active")
    fact("scheduled", valid_from="2999-01-01")
    fact("expired", ttl="3 days")
    memory.end(fact("ended"))
    memory.retract(fact("retracted"))
    memory.supersede(fact("superseded"), object="active")
    facts = memory.facts(status="any")
    assert [fact.status for fact in facts] == [fact.object for fact in facts]
    assert len(facts) == 7
    assert objects(memory.facts(status="expired")) == ["expired"]


def test_a_receipt_shows_all_periods_as_its_commit_left_them(memory):
    for said, city in enumerate(["Bern", "Oslo"] * 2):
        lives(memory, city, said)
    done = lives(memory, "Bern", 4)
    lives(memory, "Oslo", 5)
    assert days(done.fact.periods) == [(0, 1), (2, 3), (4, None)]
    assert done.fact.periods.copy() == done.fact.periods[:1] + done.fact.periods[1:]
    assert [done.fact] == memory.facts(as_of=done.seq)


def test_a_long_history_sent_newest_first_still_credits_each_write(memory):
    lives(memory, "first", 0)
    with memory.commit() as tx:
        for said in range(600, 0, -1):
            lives(tx, said % 3, said, source=f"day {said}")
    asserted = [event for event in tx.result.events if event.kind == "asserted"]
    assert [(e.source, e.periods[0].valid_from) for e in asserted] == [
        (f"day {said}", day(said)) for said in range(600, 0, -1)
    ]
    assert timeline(memory)[1] == [(said, said + 1) for said in range(1, 600, 3)]
    assert objects(memory.facts(status="superseded")[1:]) == [1, 2]
