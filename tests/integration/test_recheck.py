"""Finding the past answers that were wrong."""

import json
import random
from collections import defaultdict

import pytest
from helpers import day, lives


def verdicts(ledger, scope, **window):
    return [(each.wrong, each.missed) for each in ledger.recheck(scope, **window)]


def test_a_correction_makes_a_read_wrong_and_a_change_does_not(ledger, scope, memory):
    leeds, agent = lives(memory, "Leeds", 1).fact, ledger.scope(scope, run=scope)
    agent.facts(subject="Ana"), agent.search("Leeds", mode="keyword"), agent.facts(limit=9)
    lives(memory, "York")
    assert verdicts(ledger, scope) == []
    bath = memory.correct(leeds, object="Bath")
    assert verdicts(ledger, scope) == [([leeds.id], [bath.fact.id]), *[([leeds.id], [])] * 2]
    assert verdicts(ledger, scope, since=bath.recorded_at) == []
    memory.erase(bath.fact)
    assert verdicts(ledger, scope) == [([leeds.id], [])] * 3
    memory.revert(bath.seq)
    assert verdicts(ledger, scope) == []


def test_a_fact_that_only_came_to_pass_the_filter_was_not_missed(ledger, scope, memory):
    fact = memory.remember("Task", valid_from=day(1), metadata={"done": False}).fact
    assert ledger.scope(scope, run=scope).facts(filters={"done": True}) == []
    memory.update(fact, metadata={"done": True})
    late = memory.remember("Late", valid_from=day(1), metadata={"done": True}).fact
    memory.remember("Other", valid_from=day(1))
    assert verdicts(ledger, scope) == [([], [late.id])]


def test_a_read_on_a_branch_is_judged_there_until_it_is_merged(ledger, scope, memory):
    lives(memory, "Leeds", 1)
    fact = ledger.scope(scope, run=scope).branch("draft").remember("Drafted").fact
    ledger.scope(scope, branch="draft", run=scope).get(fact)
    assert verdicts(ledger, scope) == []
    memory.merge("draft"), memory.retract(fact)
    assert verdicts(ledger, scope) == [([fact.id], [])]


@pytest.mark.slow
def test_recheck_agrees_with_brute_force_on_real_corrections(ledger, scope, memory, data):
    history = data / "congress" / "history.jsonl"
    memory.import_file(history)
    slots, rng = defaultdict(list), random.Random(7)
    for row in map(json.loads, history.read_text().splitlines()):
        slots[row["subject"], row["predicate"]].append(row)

    def held(slot, moment):
        covering = (r for r in slots[slot] if r["valid_from"] <= moment < r.get("valid_to", "9"))
        last = {row["object"]: row["op"] for row in covering}
        return {value for value, op in last.items() if op == "remember"}

    agent, expected = ledger.scope(scope, run=scope), []
    for n, row in enumerate(rng.sample([row for rows in slots.values() for row in rows], 400)):
        slot, moment = (row["subject"], row["predicate"]), row["valid_from"]
        when = {"as_of": rng.randint(1, 73), "valid_at": moment + "T00:00:00Z"}
        shown = {f.object for f in agent.facts(subject=slot[0], predicate=slot[1], **when)}
        if shown != (truth := held(slot, moment)):
            expected.append((n, shown - truth, truth - shown))
    order = [read.id for read in ledger.reads(scope)]
    found = [
        (
            order.index(e.read.id),
            *({memory.get(f).object for f in ids} for ids in (e.wrong, e.missed)),
        )
        for e in ledger.recheck(scope)
    ]
    assert found == expected
    assert any(wrong for _, wrong, _ in found) and any(missed for *_, missed in found)
