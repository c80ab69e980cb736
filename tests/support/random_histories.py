"""Sends the random writes of `naive.py` to a ledger, and compares its facts with the model's."""

from helpers import day, days
from naive import as_days


def send(tx, write, ids):
    arguments = {"subject": write.slot, "predicate": "is", "object": write.value}
    arguments["said_at"] = day(write.at)
    if write.op == "end":
        return tx.end(at=day(write.start), **arguments)
    arguments["valid_from"] = day(write.start)
    arguments["valid_to"] = write.stop if write.stop == "forever" else day(write.stop)
    if write.op == "retract":
        return tx.retract(**arguments)
    named = [ids[write.old]] if write.old else []
    return getattr(tx, write.op)(*named, write.text, exclusive=write.exclusive, **arguments)


def assert_agrees(facts, world):
    held = {(fact.subject, fact.object): fact for fact in facts if fact.periods}
    assert {key: as_days(days(fact.periods)) for key, fact in held.items()} == world.held()
    for key, fact in held.items():
        assert fact.text == (world.texts[key] or f"{key[0]} is {key[1]}")
