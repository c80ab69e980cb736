"""Writes whose reads are made together give what the same writes give one by one."""

import json
import random
import re

import pytest
from helpers import day, lives, objects, seeds

from everwas import Conflict, InvalidInput


def random_row(rng, n):
    """Most are said in order and in a slot of their own, which is when reading ahead is used."""
    said = n if rng.random() < 0.85 else rng.randrange(n + 1)
    row = {"subject": f"s{rng.randrange(9)}", "predicate": "is", "said_at": str(day(said))}
    op = rng.choices(["remember", "end", "retract"], [8, 1, 1])[0]
    if op != "remember":
        return row | {"op": op} | rng.choice([{}, {"object": rng.randrange(3)}])
    row |= {"object": rng.choice([0, 1, 2, True, [1]]), "exclusive": rng.random() < 0.7}
    start = max(0, said + rng.randint(-30, 30))
    dates = {"valid_from": str(day(start))}
    row |= rng.choice([{}, {}, dates, dates | {"valid_to": str(day(start + rng.randint(1, 30)))}])
    return row | rng.choice([{}, {"text": f"text {n % 3}"}, {"metadata": {"n": n % 2}}])


def one_by_one(memory, rows, _path):
    with memory.commit() as tx:
        for row in map(dict, rows):
            getattr(tx, row.pop("op", "remember"))(**row)
    return tx.result.notes


def together(memory, rows, _path):
    with memory.commit() as tx:
        waiting = []
        for row in map(dict, rows):
            if "op" in row:
                tx.remember_many(waiting)
                waiting.clear()
                getattr(tx, row.pop("op"))(**row)
            else:
                waiting.append(row)
        tx.remember_many(waiting)
    return tx.result.notes


def imported(memory, rows, path):
    path.write_text(json.dumps(rows))
    memory.import_file(path)


def events_of(memory):
    return [
        (e.seq, e.write, e.kind, e.cause, e.fact.text, e.fact.metadata, e.periods, e.ending)
        for e in memory.log()
    ]


@pytest.mark.parametrize("seed", seeds(range(2)))
def test_a_batch_and_an_import_give_the_events_of_single_calls(
    ledger, scope, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr("everwas.ledger.writing.bulk.history._BATCH", 4)
    monkeypatch.setattr("everwas.ledger.writing.writer._FOLDED_WRITES", 12)
    monkeypatch.setattr("everwas.ledger.writing.open_commit._WRITES_SENT_TOGETHER", 3)
    rng = random.Random(seed)
    rows = [random_row(rng, n) for n in range(120)]
    events, notes = {}, {}
    for way in (one_by_one, together, imported):
        main = memory = ledger.scope(f"{scope} {way.__name__}")
        told = []
        for first in range(0, len(rows), 10):
            memory = memory.branch("side") if first == 80 else memory
            told += way(memory, rows[first : first + 10], tmp_path / "rows") or ()
        assert main.verify()
        events[way] = sorted(events_of(memory), key=repr)
        notes[way] = [re.sub("[0-9a-f]{8}", "id", note) for note in told]
    assert events[together] == events[imported] == events[one_by_one]
    assert notes[together] == notes[one_by_one]


def test_many_replacements_take_as_few_statements_as_a_few(memory, monkeypatch):
    def statements(count):
        facts = [{"subject": f"{count}.{n}", "predicate": "is"} for n in range(count)]
        for value in ("old", "new"):
            with memory.commit() as tx:
                session, sent = tx._pending.writer.session, []
                rows = session.rows
                monkeypatch.setattr(
                    session, "rows", lambda *a, r=rows, s=sent: s.append(a) or r(*a)
                )
                claims = tx.remember_many(f | {"object": value, "exclusive": True} for f in facts)
        assert claims == [write.fact for write in tx.result.writes]
        assert [event.kind for event in tx.result.events] == ["asserted", "superseded"] * count
        return len(sent)

    assert 0 < statements(15) == statements(2)


def test_a_batch_follows_declarations_and_the_blocks_own_writes(memory):
    memory.declare("LIVES_IN", exclusive=True, aliases=["home"])
    bern = lives(memory, "Bern").fact
    with memory.commit(source="a letter") as tx:
        tx.supersede(bern, object="Oslo")
        tx.remember_many([{"subject": "Ana", "predicate": "home", "object": "Riga"}])
    assert objects(memory.facts()) == ["Riga"] and tx.result.writes[1].source == "a letter"
    memory.revert(tx.result.seq)
    assert objects(memory.facts()) == ["Bern"] and memory.verify()


def test_a_batch_under_a_key_is_stored_once(memory):
    for _ in range(2):
        with memory.commit(key="once") as tx:
            tx.remember_many({"text": f"note {n}"} for n in range(60))
    assert tx.result.repeated and (memory.head(), len(memory.facts())) == (1, 60)


@pytest.mark.parametrize(
    ("facts", "error", "message"),
    [
        ({"text": "a"}, InvalidInput, "facts: expected a list"),
        (None, InvalidInput, "facts: expected a list"),
        ([{"text": "a"}, "b"], InvalidInput, r"facts\[1\]: expected a mapping"),
        ([{"text": "a"}, {"fact": "b"}], InvalidInput, r"facts\[1\]: .* no argument 'fact'"),
        ([{"text": "a", "key": "k"}], InvalidInput, r"facts\[0\]: key: belongs to the whole"),
        ([{"text": "a"}, {"text": "b", "said_at": "2999-01-01"}], InvalidInput, r"\[1\]: said_at"),
        ([{"text": "a"}, {"text": "blocked"}], Conflict, r"facts\[1\]: fact .* blocked"),
    ],
)
def test_a_fact_that_is_refused_is_named_and_nothing_is_stored(memory, facts, error, message):
    memory.retract(text="blocked", block=True)
    with pytest.raises(error, match=message), memory.commit() as tx:
        tx.remember_many(facts)
    assert memory.head() == 1
