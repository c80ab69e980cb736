"""What a declaration does to facts under other spellings, and to them when they are undone."""

import pytest
from helpers import objects


def boss(memory, name, **more):
    return memory.remember(subject="Ana", predicate="boss", object=name, **more)


def declare(memory):
    return memory.declare("REPORTS_TO", exclusive=True, aliases=["boss"])


def triples(memory, **filters):
    return sorted((fact.predicate, fact.object) for fact in memory.facts(**filters))


@pytest.fixture(autouse=True)
def sound(memory):
    yield
    assert memory.verify().ok


def test_a_respelled_fact_goes_with_the_write_that_gave_it(ledger, scope, memory):
    boss(memory, "Dana", exclusive=True)
    boss(ledger.scope(scope, actor="bad"), "Mallory", exclusive=True)
    declare(memory)
    memory.declare("Reports to", exclusive=True, aliases=["boss"])
    undone = memory.revert(by_actor="bad")
    assert triples(memory) == [("Reports to", "Dana")]
    memory.revert(undone.seq)
    assert triples(memory) == [("Reports to", "Mallory")]


def test_it_stays_if_another_said_it_too_or_corrected_it(ledger, scope, memory):
    bad = ledger.scope(scope, actor="bad")
    boss(bad, "Dana")
    boss(memory, "Dana")
    memory.correct(boss(bad, "Eve").fact, predicate="KNOWS")
    declare(memory)
    memory.revert(by_actor="bad")
    assert triples(memory) == [("KNOWS", "Eve"), ("REPORTS_TO", "Dana")]


def test_what_a_revert_or_merge_brings_to_main_is_respelled(memory):
    retraction = memory.retract(boss(memory, "Dana").fact)
    boss(memory.branch("work"), "Eve", text="Eve leads her", confidence=0.5)
    declared = declare(memory)
    memory.revert(retraction.seq, key="once")
    assert memory.revert(retraction.seq, key="once").repeated
    assert triples(memory) == [("REPORTS_TO", "Dana")]
    memory.merge("work", resolve="latest")
    [eve] = memory.facts(predicate="boss", object="Eve")
    assert (eve.predicate, eve.text, eve.confidence) == ("REPORTS_TO", "Eve leads her", 0.5)
    boss(memory, "Finn")
    assert triples(memory) == [("REPORTS_TO", "Finn")]
    memory.restore(declared.seq - 1)
    assert (triples(memory), memory.predicates()) == ([], [])


def test_reverting_a_declaration_brings_the_old_spelling_back(memory):
    boss(memory, "Dana")
    memory.revert(declare(memory).seq)
    assert triples(memory) == [("boss", "Dana")]


@pytest.mark.parametrize("which", ["old", "new"])
def test_an_erasure_takes_every_spelling(memory, which):
    old = boss(memory, "Dana", source="secret").fact
    kept = memory.correct(boss(memory, "Eve").fact, predicate="KNOWS").writes[0].old
    declare(memory)
    [new] = memory.facts(object="Dana")
    memory.erase([old if which == "old" else new, kept])
    assert objects(memory.facts(status="any")) == ["Eve"]
    assert "secret" not in [event.source for event in memory.log()]


def test_a_predicate_with_many_values_loses_none_to_an_earlier_exclusive_write(memory):
    memory.remember(subject="Ana", predicate="lang", object="en", exclusive=True)
    first = memory.remember(subject="Ana", predicate="SPEAKS", object="fr", exclusive=True).fact
    memory.declare("SPEAKS", exclusive=False, aliases=["lang"])
    memory.correct(first, object="French")
    assert triples(memory) == [("SPEAKS", "French"), ("SPEAKS", "en")]


def test_a_slot_can_be_respelled_after_a_superseding_fact_was_erased(memory):
    memory.declare("LIVES_IN", exclusive=True)
    ana = {"subject": "Ana", "predicate": "LIVES_IN"}
    bern = memory.remember(**ana, object="Bern").fact
    oslo = memory.supersede(bern, object="Oslo").fact
    again = memory.remember(**ana, object="Bern")
    memory.erase(oslo)
    memory.revert(again.seq)
    memory.declare("HOME", exclusive=True, aliases=["lives in, or near"])
    assert memory.facts() == [] and memory.verify().ok
