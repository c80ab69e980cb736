"""The view `current_facts` and the function `facts_at` say what `facts` says."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest
from helpers import day, lives, lock_waiters, seeds, wait_for
from random_teamwork import play

from everwas import Ledger

COLUMNS = "scope id subject predicate object text type confidence metadata valid_from valid_to"
AT = "SELECT * FROM everwas.facts_at(%s, %s, %s) ORDER BY id"


def rows(facts, moment):
    def row(fact):
        [period] = (p for p in fact.periods if (p[0] or moment) <= moment < (p[1] or day(99_999)))
        return (*(getattr(fact, name) for name in COLUMNS.split()[:-2]), *period)

    return sorted(map(row, facts), key=lambda each: each[1])


@pytest.mark.parametrize("seed", seeds(range(3)))
def test_sql_gives_what_python_gives(memory, scope, url, seed):
    rng = random.Random(seed)
    play(memory, seed, 25)
    awkward = {"z": [1.5, {"a, b": 'c: "d,\\'}], "é": None}
    for value in (awkward, "", 7, False, ["x,y"]):
        memory.remember(subject="s", predicate="p", object=value, valid_from="0001-01-01")
    memory.remember("Words", subject="s", object=1, type="t", confidence=0.1, metadata=awkward)
    memory.erase(memory.remember("Gone").fact)
    memory.declare("IS", exclusive=True)
    with psycopg.connect(url, autocommit=True) as sql:
        view = sql.execute(
            "SELECT * FROM everwas.current_facts WHERE scope = %s ORDER BY id", [scope]
        )
        assert [column.name for column in view.description] == COLUMNS.split()
        now = rows(memory.facts(), datetime.now(UTC))
        assert view.fetchall() == now == sql.execute(AT, [scope, None, None]).fetchall()
        for commit in memory.commits():
            as_of, valid_at = commit.recorded_at, rng.choice([None, day(rng.randrange(50))])
            expected = rows(memory.facts(as_of=as_of, valid_at=valid_at), valid_at or as_of)
            assert sql.execute(AT, [scope, as_of, valid_at]).fetchall() == expected


def test_facts_at_refuses_what_it_cannot_answer_for_good(memory, scope, url):
    done = lives(memory, "Bern")
    with psycopg.connect(url, autocommit=True) as sql:
        for name, as_of, said in ((scope, day(9_000), "future"), ("nobody", None, "no scope")):
            with pytest.raises(psycopg.Error, match=said):
                sql.execute(AT, [name, as_of, None])
        for mode in ("READ ONLY", "ISOLATION LEVEL REPEATABLE READ"):
            sql.execute(f"BEGIN {mode}")
            assert sql.execute(AT, [scope, done.recorded_at, None]).rowcount == 1
            with pytest.raises(psycopg.Error, match="cannot make sure"):
                sql.execute(AT, [scope, datetime.now(UTC), None])
            sql.execute("ROLLBACK")


def test_a_recent_time_is_final_and_its_reader_keeps_no_writer_waiting(private):
    memory, writing, done = private.ledger.scope("s"), threading.Event(), threading.Event()
    memory.remember("Early")

    def write():
        with memory.commit() as tx:
            tx.remember("In flight")
            writing.set()
            done.wait(30)

    with ThreadPoolExecutor() as threads, psycopg.connect(private.url) as reader:
        threads.submit(write)
        writing.wait(30)
        asked = ["s", datetime.now(UTC), None]
        reading = threads.submit(lambda: reader.execute(AT, asked).fetchall())
        wait_for(lambda: lock_waiters(private.sql))
        done.set()
        assert len(answer := reading.result()) == 2
        asked[1] = datetime.now(UTC)
        assert reader.execute(AT, asked).fetchall() == answer
        private.sql.execute(
            "CREATE OR REPLACE FUNCTION everwas.clock() RETURNS timestamptz LANGUAGE sql "
            "AS $$ SELECT clock_timestamp() - interval '1 hour' $$"
        )
        with Ledger.open(private.url, lock_timeout=1) as impatient:
            assert impatient.scope("s").remember("Later").recorded_at > asked[1]
