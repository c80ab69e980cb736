"""Seeded histories against the naive fold. The seed is in each test's name."""

import random

import pytest
from helpers import day, days, seeds
from naive import World, as_days, random_history
from random_histories import assert_agrees, send

from everwas import verify_export


def assert_events_explain(events, write, before, after):
    moved = {}
    for event in events:
        key, changed = (event.fact.subject, event.fact.object), as_days(days(event.periods))
        lost = event.kind in ("superseded", "retracted")
        moved.setdefault((key, lost), set()).update(changed)
        if event.kind == "superseded":
            assert changed <= after[event.by.subject, event.by.object]
        if key == write.fact and not lost and write.op in ("remember", "supersede"):
            start = write.at if write.start is None else write.start
            held_already, only_reworded = start in before.get(key, ()), not changed
            assert (event.kind == "reconfirmed") == (held_already or only_reworded)
    for key in before.keys() | after.keys():
        was, now = before.get(key, set()), after.get(key, set())
        assert moved.get((key, False), set()) == now - was
        assert moved.get((key, True), set()) == was - now


@pytest.mark.parametrize("seed", seeds(range(50)))
def test_the_ledger_agrees_with_the_naive_fold_at_every_point(
    ledger, memory, scope, seed, tmp_path
):
    rng, waiting = random.Random(seed), random_history(seed, 24)
    sent, ids, worlds, stepwise = [], {}, [World([])], [[]]
    while waiting:
        steps = [worlds[-1]]
        with memory.commit() as tx:
            for _ in range(min(len(waiting), rng.choice([1, 1, 1, 2, 4]))):
                write = waiting.pop(0)
                ids[write.fact] = send(tx, write, ids).id
                write.exclusive |= any(w.exclusive for w in sent if w.fact == write.old)
                sent.append(write)
                steps.append(World(sent))
                if rng.random() < 0.15:
                    assert_agrees(tx.facts(status="any"), steps[-1])
        for n, write in enumerate(sent[1 - len(steps) :], 1):
            events = [event for event in tx.result.events if event.write == n]
            assert_events_explain(events, write, steps[n - 1].held(), steps[n].held())
        if fact := tx.result.fact:
            assert as_days(days(fact.periods)) == steps[-1].held().get(write.fact, set())
        worlds.append(steps[-1])
        stepwise.append(memory.facts(as_of=tx.result.seq, status="any"))
        if rng.random() < 0.05:
            ledger.replay(scope)

    ledger.replay(scope)
    for seq, world in enumerate(worlds):
        replayed = memory.facts(as_of=seq, status="any")
        assert replayed == stepwise[seq]
        assert_agrees(replayed, world)
        moment = rng.randrange(50)
        active = memory.facts(as_of=seq, valid_at=day(moment), subject="x", predicate="is")
        expected = {key for key, held in world.held().items() if key[0] == "x" and moment in held}
        assert {(fact.subject, fact.object) for fact in active} == expected

    start, end = sorted(rng.sample(range(len(worlds)), 2))
    state = worlds[start].held()
    for change in memory.diff(start, end).changes:
        held = state.setdefault((change.fact.subject, change.fact.object), set())
        apply = held.difference_update if change.kind == "invalidated" else held.update
        apply(as_days(days(change.periods)))
    assert {key: held for key, held in state.items() if held} == worlds[end].held()
    assert memory.verify().ok
    if seed % 8 == 0:
        memory.export(tmp_path)
        assert verify_export(tmp_path) == memory.verify()


@pytest.mark.parametrize("seed", seeds(range(2000, 2016)))
def test_late_writes_that_are_folded_together_give_the_same_state(memory, seed, monkeypatch):
    monkeypatch.setattr("everwas.ledger.rules.decider._REFOLD_BUDGET", 0)
    history, sent, ids = random_history(seed, 36), [], {}
    for first in range(0, 36, 9):
        with memory.commit() as tx:
            for write in history[first : first + 9]:
                ids[write.fact] = send(tx, write, ids).id
                write.exclusive |= any(w.exclusive for w in sent if w.fact == write.old)
                sent.append(write)
        assert_agrees(memory.facts(status="any"), World(sent))
        with memory.commit() as tx:
            assert_agrees(tx.facts(status="any"), World(sent))
    assert memory.verify().ok
