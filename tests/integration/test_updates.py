"""The everyday calls on one fact: `get`, `update` and `history`."""

import pytest
from helpers import day, days, lives, objects

from everwas import Conflict, InvalidInput, NotFound


def texts(facts):
    return [fact.text for fact in facts]


def test_get_gives_a_fact_whatever_its_status(memory, scope):
    first = lives(memory, "Bern", 1)
    lives(memory, "Oslo", 2)
    for named in (first.fact, first.fact.id, first.fact.short_id):
        assert (memory.get(named).status, memory.get(named).scope) == ("superseded", scope)
    assert memory.get(first.fact, as_of=first.seq) == first.fact
    side = memory.branch("side").remember("Only there").fact
    for missing in (lambda: memory.get(side), lambda: memory.get(first.fact, as_of=0)):
        with pytest.raises(NotFound, match="not known"):
            missing()
    memory.erase(first.fact)
    with pytest.raises(NotFound, match="erased"):
        memory.get(first.fact.id)


def test_an_update_keeps_what_is_left_out(memory):
    kept = {"type": "preference", "confidence": 0.5, "valid_to": day(9_000)}
    old = memory.remember("Likes tea", subject="Ana", metadata={"a": 1, "b": None}, **kept).fact
    done = memory.update(old, "Likes coffee", metadata={"a": None, "c": {"d": 1}})
    new = done.fact
    assert (new.subject, new.type, new.confidence, done.notes) == ("Ana", "preference", 0.5, [])
    assert new.metadata == {"b": None, "c": {"d": 1}} and days(new.periods)[0][1] == 9_000
    assert memory.facts() == [new] and memory.get(old).status == "superseded"
    same = memory.update(new, metadata={"b": None, "c": None}, confidence=1).fact
    assert (same.id, same.metadata, same.confidence) == (new.id, {}, 1)
    back = memory.update(same, "Likes tea").fact
    assert (back.id, back.metadata, back.confidence) == (old.id, {}, 1)
    with pytest.raises(InvalidInput, match="give a text"):
        memory.update(back)
    assert memory.verify().ok


def test_an_update_of_an_object_or_its_text_alone_says_if_they_now_disagree(memory):
    plain = memory.update(lives(memory, "Bern").fact, object="Oslo")
    assert (plain.fact.text, plain.notes) == ("Ana LIVES_IN Oslo", [])
    worded = memory.update(plain.fact, "She is at home in Oslo")
    assert (worded.fact.id, worded.notes) == (plain.fact.id, [])
    assert "object is still" in memory.update(plain.fact, "She is in Rome").notes[0]
    memory.revert("HEAD")
    assert "text still says" in memory.update(plain.fact, object="Rome").notes[0]
    lives(memory, "Nice", exclusive=False)
    assert objects(memory.facts()) == ["Nice", "Rome"]


def test_a_planned_fact_keeps_its_dates_and_an_open_one_stays_open(memory):
    plan = lives(memory, "Bern", start=9_000, stop=9_100).fact
    assert days(memory.update(plan, object="Oslo").fact.periods) == [(9_000, 9_100)]
    state = memory.remember("Busy", type="temp_state", valid_to="forever").fact
    assert memory.update(state, "Very busy").fact.periods[0].valid_to is None


def test_a_fact_that_no_longer_holds_is_a_conflict_that_names_its_successor(memory):
    first = memory.remember("One").fact
    last = memory.update(memory.update(first, "Two", key="k").fact, "Three").fact
    with pytest.raises(Conflict, match=last.id):
        memory.update(first, "Four")
    assert memory.update(first, "Two", key="k").repeated
    for _ in range(2):
        with memory.commit(key="block") as tx:
            tx.update(tx.update(last, "Four"), metadata={"n": 1})
    assert tx.result.repeated and memory.facts()[0].metadata == {"n": 1}
    memory.end(final := memory.facts()[0])
    with pytest.raises(Conflict, match="use remember"):
        memory.update(final, "Five")


def test_an_update_can_be_proposed_and_follows_a_declaration(memory):
    old = memory.remember(subject="Ana", predicate="lives in", object="Bern", type="x").fact
    memory.declare("LIVES_IN", exclusive=True)
    memory.accept(memory.proposing().update(old, object="Oslo").proposal)
    [new] = memory.facts()
    assert (new.predicate, new.object, new.type) == ("LIVES_IN", "Oslo", "x")
    assert [fact.object for fact in memory.history(old)] == ["Bern", "Oslo"]


def test_history_is_the_same_from_any_of_its_facts(memory):
    facts = [memory.remember("One").fact]
    memory.remember("Unrelated")
    facts.append(memory.update(facts[-1], "Two").fact)
    facts.append(memory.correct(facts[-1], "Three").fact)
    facts.append(memory.supersede(facts[-1], "Four").fact)
    for fact in facts:
        assert texts(memory.history(fact)) == ["One", "Two", "Three", "Four"]
    assert texts(memory.history(facts[0], as_of=3)) == ["One", "Two"]
    memory.revert("HEAD")
    memory.erase(facts[1])
    assert texts(memory.history(facts[0])) == ["One", "Three"]
    assert texts(memory.history(facts[3])) == ["Four"]


def test_history_follows_the_order_said_and_leaves_out_a_reverted_value(memory):
    bern, rome = lives(memory, "Bern", 1).fact, lives(memory, "Rome", 3).fact
    late = lives(memory, "Oslo", 2)
    assert [fact.object for fact in memory.history(rome)] == ["Bern", "Oslo", "Rome"]
    memory.revert(late.seq)
    lives(memory, "Bern", 4)
    assert [fact.object for fact in memory.history(bern)] == ["Rome", "Bern"]
