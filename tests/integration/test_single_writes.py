"""The shortcuts of a single write, and of a slot's read, give what the long way gives."""

import json
import random
import re
import subprocess
import sys

import pytest
from helpers import day, lives, lock_waiters, wait_for

from everwas import InvalidInput
from everwas.api.translate.json_output import to_json
from everwas.ledger.db.connection import Connection
from everwas.ledger.writing import writer

AWKWARD = '"seq":0 "parent":"", 9999-12-31T23:59:59.999998Z \x01\n %s %2$s %% % \\ é'


def random_write(rng, n):
    write = {"text": f"text {rng.randrange(6)}"} if rng.random() < 0.6 else {"object": n % 3}
    write |= {"subject": f"s{rng.randrange(12)}"} if rng.random() < 0.8 else {}
    write |= {"predicate": "P"} if rng.random() < 0.8 else {}
    more = {
        "exclusive": True,
        "object": rng.choice([n % 3, n, {"z": n, "a": 1}]),
        "type": rng.choice(["note", "preference"]),
        "metadata": {"z": n, "a": 1},
        "valid_from": day(n + rng.randint(-9, 3)),
        "valid_to": day(n + 20),
        "source": rng.choice([AWKWARD, [1]]),
        "message": AWKWARD,
    }
    write |= {name: value for name, value in more.items() if rng.random() < 0.3}
    return write | {"said_at": day(n - rng.choice([0, 0, 0, 7]))}


def comparable(result):
    def less_chance(fields):
        return {
            k: v
            for k, v in fields.items()
            if k not in ("id", "fact_id", "hash", "recorded_at", "scope")
        }

    text = re.sub(r"fact [0-9a-f]{8}", "fact", to_json(result))  # In the notes.
    found = json.loads(text, object_hook=less_chance)
    # The facts that one write displaces come in no fixed order.
    losses = sorted(json.dumps(event | {"n": None}) for event in found["events"][1:])
    return found | {"events": found["events"][:1] + losses}


@pytest.mark.parametrize("seed", range(4))
def test_a_write_alone_is_what_it_is_in_a_block(ledger, scope, seed):
    rng = random.Random(seed)
    alone, block = (ledger.scope(scope + name, actor=AWKWARD) for name in "ab")
    for n in range(60):
        write, label = random_write(rng, n), {"step": rng.choice([None, AWKWARD]), "key": f"k{n}"}
        shared = {name: write.pop(name) for name in ("source", "message") if name in write}
        with block.commit(**label, **shared) as tx:
            tx.remember(**write)
        done = alone.remember(**write, **label, **shared)
        assert comparable(done) == comparable(tx.result)
        assert done.events == alone.commits(last=1)[0].events
        assert n % 9 or alone.remember(**write, **label, **shared).repeated
    assert alone.verify().ok
    for commit in alone.commits()[::7]:
        slot = {"subject": f"s{rng.randrange(12)}", "predicate": "P", "status": "any"}
        assert alone.facts(**slot) == alone.facts(**slot, as_of="HEAD")
        assert alone.facts(as_of=commit.recorded_at) == alone.facts(as_of=commit.seq)


def test_a_receipt_shows_the_displaced_fact_as_a_read_does_even_if_it_is_erased(memory):
    lives(memory, "Bern")
    lives(memory, "Oslo\nNorway", text="Two\nlines")
    rome = lives(memory, "Rome", text="Ana is in Rome")
    assert rome.events == memory.commits(last=1)[0].events
    assert (rome.events[1].fact.object, rome.events[1].fact.text) == ("Oslo\nNorway", "Two\nlines")
    memory.erase(rome.fact)
    faro = lives(memory, "Faro")
    assert faro.events == memory.commits(last=1)[0].events
    assert (faro.events[1].fact_id, faro.events[1].fact.text) == (rome.fact.id, "[erased]")
    assert memory.verify().ok


def test_how_many_statements_the_usual_calls_take(memory, monkeypatch):
    first, sent = lives(memory, "Bern"), []
    memory.facts()
    for name in ("rows", "send", "script"):
        real = getattr(Connection, name)
        monkeypatch.setattr(
            Connection, name, lambda *a, real=real: (sent.append(a[1]), real(*a))[1]
        )

    def statements(call):
        sent.clear()
        call()
        return len(
            [sql for sql in sent if not sql.startswith(("BEGIN", "COMMIT", "ROLLBACK", "SET"))]
        )

    slot = {"subject": "Ana", "predicate": "LIVES_IN"}
    assert statements(lambda: memory.remember("A text", source="words", key="k")) == 1
    assert statements(lambda: memory.remember(subject="Bo", predicate="IS", object=1)) == 1
    assert statements(lambda: memory.facts(**slot)) == 1
    assert statements(lambda: memory.facts(**slot, as_of=first.recorded_at)) == 1
    assert statements(lambda: lives(memory, "Oslo")) == 1
    assert statements(lambda: lives(memory, "Bern")) <= 7


def test_a_commit_has_a_limit_at_which_an_import_starts_the_next(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WRITES", 3)
    with pytest.raises(InvalidInput, match="the limit is 3"), memory.commit() as tx:
        for n in range(4):
            tx.remember(f"text {n}")
    (tmp_path / "rows").write_text(json.dumps([{"text": f"text {n}"} for n in range(7)]))
    memory.import_file(tmp_path / "rows")
    assert [len(commit.writes) for commit in memory.commits()] == [3, 3, 1]


def test_the_first_instant_is_a_time_like_any_other(memory):
    memory.remember("first")
    memory.remember("a", type="note", said_at="0001-01-01T00:00:00Z")
    assert memory.verify().ok and memory.remember("a", type="other").fact.type == "other"


def test_a_process_that_dies_while_it_waits_stores_nothing(private):
    memory = private.ledger.scope("s")
    memory.remember("first")
    code = "import everwas, sys; everwas.Ledger.open(sys.argv[1]).scope('s').remember('ghost')"
    # The one-statement write has given up by then, and the locked one waits.
    waiting = (
        "SELECT FROM pg_stat_activity WHERE state = 'active' AND query ~ 'everwas[.]open_head'"
    )
    with memory.commit() as tx:
        tx.remember("second")
        with subprocess.Popen([sys.executable, "-c", code, private.url]) as process:
            wait_for(lambda: private.sql.execute(waiting).fetchall() and lock_waiters(private.sql))
            process.kill()
    assert memory.remember("third").seq == 3
