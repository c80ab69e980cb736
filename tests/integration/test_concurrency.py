"""Real connections, racing."""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from helpers import in_processes, lives, lock_waiters, objects, run_each, wait_for

from everwas import InvalidInput, Ledger, Locked, Unavailable

OPEN = "memory = Ledger.open(sys.argv[1]).scope(sys.argv[2])\n"
OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


@pytest.mark.slow
def test_eight_processes_count_to_eight_hundred(url, memory, scope):
    memory.remember(subject="jobs", predicate="done", object=0, exclusive=True)
    code = """for _ in range(100):
        with memory.commit() as tx:
            [old] = tx.facts(subject="jobs", predicate="done")
            tx.remember(subject="jobs", predicate="done", object=old.object + 1, exclusive=True)"""
    in_processes(8, OPEN + code, url, scope)
    assert objects(memory.facts()) == [800]
    times = [commit.recorded_at for commit in memory.commits()]
    assert times == sorted(set(times))
    assert memory.verify().commits == 801


@pytest.mark.slow
def test_sixteen_processes_that_create_a_scope_with_one_sentence_make_one_fact(url, memory, scope):
    ids = in_processes(16, OPEN + "print(memory.remember('Bo keeps bees').fact.id)", url, scope)
    assert set(ids) == {fact.id for fact in memory.facts()}
    assert [event.kind for event in memory.log()] == ["asserted"] + ["reconfirmed"] * 15


def test_of_writers_that_expect_the_same_head_one_wins(url, memory, scope):
    code = """try: print(memory.remember(sys.argv[3], expect_head=0).seq)
except Conflict as conflict: print(conflict)"""
    printed = Counter(in_processes(4, OPEN + code, url, scope))
    assert printed == {"1": 1, "expected the head at #0, but it is #1": 3}


def test_threads_that_send_one_key_make_one_commit(memory):
    with ThreadPoolExecutor(8) as pool:
        sent = list(pool.map(lambda _: lives(memory, "Bern", key="k"), range(16)))
    assert {done.hash for done in sent} == {memory.verify().hash}


def test_more_threads_than_connections_can_read_inside_their_commits(memory):
    def work(number):
        with memory.commit() as tx:
            tx.remember(subject="seen", predicate="n", object=len(memory.facts()))

    with ThreadPoolExecutor(48) as pool:
        list(pool.map(work, range(48)))
    assert objects(memory.facts()) == list(range(48))


@pytest.mark.parametrize("first_write", [False, True])
@pytest.mark.parametrize("commits", [True, False])
def test_a_read_of_an_instant_with_a_writer_in_flight_stays_the_same(private, first_write, commits):
    memory = private.ledger.scope("s")
    if not first_write:
        lives(memory, "Bern")
    before = memory.facts()
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError) if not commits else threading.Lock(), memory.commit() as tx:
            lives(tx, "Oslo")
            instant = datetime.now(UTC)
            assert pool.submit(memory.facts).result() == before  # A default read does not wait.
            during = pool.submit(memory.facts, as_of=instant)
            wait_for(lambda: lock_waiters(private.sql))
            if not commits:
                raise KeyError
        assert objects(during.result()) == (["Oslo"] if commits else objects(before))
    lives(memory, "Nice")
    assert memory.facts(as_of=instant) == during.result()


def test_reads_of_now_beside_busy_writers_all_repeat(memory):
    seen = []
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(lambda: [lives(memory, n) for n in range(100)]) for _ in range(2)]
        while not all(writer.done() for writer in writers):
            instant = datetime.now(UTC)
            seen.append((instant, memory.facts(as_of=instant)))
    assert memory.head() == 200
    assert seen == [(instant, memory.facts(as_of=instant)) for instant, _ in seen]


def test_the_past_holds_when_the_clock_steps_back(private):
    memory = private.ledger.scope("s")
    lives(memory, "Bern")
    instant = datetime.now(UTC)
    then = memory.facts(as_of=instant)
    private.sql.execute(
        "CREATE OR REPLACE FUNCTION everwas.clock() RETURNS timestamptz LANGUAGE sql "
        "AS $$ SELECT clock_timestamp() - interval '1 hour' $$"
    )
    assert instant < lives(memory, "Oslo").recorded_at < lives(memory, "Nice").recorded_at
    assert memory.facts(as_of=instant) == then
    assert objects(memory.facts()) == ["Nice"]


def test_the_future_cannot_be_read_as_known(memory):
    with pytest.raises(InvalidInput, match="in the future"):
        memory.facts(as_of=datetime.now(UTC) + timedelta(seconds=30))


def test_waiting_on_ones_own_open_commit_fails_at_once(url, ledger, memory, scope):
    with Ledger.open(url) as second, memory.commit() as tx:
        lives(tx, "Bern")
        for attempt in (
            lambda: lives(memory, "Oslo"),
            lambda: lives(second.scope(scope), "Oslo"),
            lambda: memory.facts(as_of=datetime.now(UTC)),
        ):
            with pytest.raises(Locked, match="would wait for itself"):
                attempt()
        assert lives(ledger.scope(scope + "-other"), "Nice").seq == 1
    assert objects(memory.facts()) == ["Bern"]


def test_a_wait_for_the_lock_times_out(url, memory, scope):
    with Ledger.open(url, lock_timeout=0.1) as hasty, ThreadPoolExecutor(1) as pool:
        with memory.commit(), pytest.raises(Locked, match="EVERWAS_LOCK_TIMEOUT"):
            pool.submit(lives, hasty.scope(scope), "Oslo").result()
        assert lives(hasty.scope(scope), "Oslo").seq == 1


def test_an_idle_holder_loses_the_lock_and_is_told(url, memory, scope):
    with Ledger.open(url, idle_timeout=0.3) as sleepy, ThreadPoolExecutor(1) as pool:
        with pytest.raises(Locked, match="IDLE"), sleepy.scope(scope).commit() as tx:
            lives(tx, "Bern")
            pool.submit(lives, memory, "Oslo").result()
        assert tx.result is None
        assert objects(sleepy.scope(scope).facts(status="any")) == ["Oslo"]


def test_a_cut_connection_fails_its_commit_and_no_later_call(private):
    memory = private.ledger.scope("s")

    def cut():
        private.sql.execute(f"SELECT pg_terminate_backend(pid, 10000) {OTHERS}")

    lives(memory, "Bern")
    cut()
    with pytest.raises(Unavailable), memory.commit() as tx:
        lives(tx, "Oslo")
        cut()
    assert lives(memory, "Nice").seq == 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_connections_of_its_own(memory):
    lives(memory, "Bern")
    if (child := os.fork()) == 0:
        try:
            [lives(memory, f"child {n}") for n in range(30)]
        finally:
            os._exit(0)
    for n in range(30):
        lives(memory, f"parent {n}")
    os.waitpid(child, 0)
    assert memory.verify().commits == 61


def test_reads_stay_right_while_replay_and_writes_go_on(ledger, memory, scope):
    lives(memory, 0)
    with ThreadPoolExecutor(2) as pool:
        writer = pool.submit(lambda: [lives(memory, n) for n in range(1, 120)])
        replayer = pool.submit(lambda: [ledger.replay(scope) for _ in range(15)])
        while not (writer.done() and replayer.done()):
            seq = memory.head()
            assert objects(memory.facts(as_of=seq)) == [seq - 1]
    assert len(writer.result()) + len(replayer.result()) == 134


def test_a_database_with_lax_defaults_still_commits_durably_and_in_order(private):
    name = private.sql.info.dbname
    for setting in (
        "synchronous_commit = off",
        "default_transaction_isolation = serializable",
        "timezone = 'Asia/Kathmandu'",
        "datestyle = 'German'",
        "search_path = ''",
    ):
        private.sql.execute(f"ALTER DATABASE {name} SET {setting}")
    run_each(
        private.sql,
        """
        CREATE FUNCTION everwas.durable() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER durable AFTER INSERT ON everwas.commits INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION everwas.durable()""",
    )
    with Ledger.open(private.url) as lax, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: lives(lax.scope("s"), n), range(20)))
        assert lax.scope("s").verify().commits == 20
