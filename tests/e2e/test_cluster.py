"""What only a Citus cluster can show. `pytest --citus` runs the other tests on one."""

import os
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
import yaml
from citus import Cluster, host_of
from helpers import ROOT, lives, objects, wait_for
from hosted import bag_of_words
from psycopg.conninfo import make_conninfo
from roles import roles

from everwas import Conflict, Embedder, EverwasError, Ledger, Locked, Unavailable
from everwas.api.bootstrap.doctor import examine
from everwas.api.bootstrap.settings import Settings
from everwas.projections.search import queries, vectors

PROGRAMS = os.environ.get("EVERWAS_TEST_CITUS")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PROGRAMS, reason="EVERWAS_TEST_CITUS names no Postgres with Citus"),
    pytest.mark.one_server("it starts a cluster of its own, and has run already"),
]
WORDS = Embedder("words", bag_of_words)
SCOPES = [f"s{n}" for n in range(8)]


@pytest.fixture(scope="module")
def citus():
    """Left to themselves, these servers would lose the last ten seconds in a crash."""
    with Cluster(PROGRAMS, synchronous_commit="off", wal_writer_delay="10s") as started:
        yield started


@pytest.fixture
def bare(citus, cli, monkeypatch):
    """A database of the cluster with no schema, at which the commands point."""
    url = citus.create_database(name := f"d{uuid.uuid4().hex}")
    monkeypatch.setenv("EVERWAS_URL", url)
    yield url
    citus.on_each(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def sharded(bare, cli):
    assert cli("db", "distribute", "--shards", 6).out == "The ledger is now in 6 shards.\n"
    with Ledger.open(bare, embedder=WORDS) as opened:
        for scope in SCOPES:
            lives(opened.scope(scope), "Bern")
        yield opened


@pytest.fixture
def sql(bare):
    with psycopg.connect(bare, autocommit=True) as connection:
        yield connection


def homes(sql):
    """The host of each scope's worker."""
    return dict(
        sql.execute("""
        SELECT name, nodename FROM everwas.directory JOIN pg_dist_shard_placement
        ON shardid = get_shard_id_for_distribution_column('everwas.scopes', scope)""")
    )


def troubles(url):
    checks = examine(Settings.load(url=url))
    return [c.detail for c in checks if c.name in ("worker", "shards") and c.status != "ok"]


def answers(ledger):
    return [
        (m.commits(), m.facts(status="any"), m.tags(), m.holds(), m.search("note n3", limit=3))
        for m in map(ledger.scope, ("large", "held", "other"))
    ] + [ledger.reads(run="r"), ledger.facts("*")]


@contextmanager
def writing(ledger):
    """Keep writers of each kind busy in every scope, and give the receipts that they have had."""
    stored, failed, stop = [], [], threading.Event()

    def write(memory, n):
        if n % 3 == 0:
            return memory.remember(uuid.uuid4().hex)
        if n % 3 == 1:
            return lives(memory, uuid.uuid4().hex)
        with memory.commit() as tx:
            tx.remember(uuid.uuid4().hex), tx.remember(uuid.uuid4().hex)
        return tx.result

    def work(scopes):
        n = 0
        while not stop.wait(0.02):
            scope, n = scopes[n % len(scopes)], n + 1
            try:
                stored.append((scope, write(ledger.scope(scope), n)))
            except EverwasError as error:
                failed.append((scope, error))

    threads = [threading.Thread(target=work, args=[SCOPES[n::2]]) for n in range(2)]
    for thread in threads:
        thread.start()
    try:
        wait_for(lambda: len(stored) > 30)
        yield stored, failed
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def assert_all_stored(ledger, receipts):
    kept = {(s, c.seq, c.hash) for s in SCOPES for c in ledger.scope(s).commits(limit=100_000)}
    assert {(scope, receipt.seq, receipt.hash) for scope, receipt in receipts} <= kept
    assert ledger.verify().ok


def test_a_full_ledger_gives_the_same_answers_and_keeps_no_copy(bare, cli, sql, monkeypatch):
    for module in (queries, vectors):
        monkeypatch.setattr(module, "EXACT_UP_TO", 10)
    cli("db", "upgrade")
    with Ledger.open(bare, embedder=WORDS) as ledger:
        with ledger.scope("large").commit() as tx:
            for n in range(30):
                tx.remember(f"note n{n}")
        held = ledger.scope("held", run="r")
        held.erase(held.remember("wrong").fact)
        premise = lives(held, "Bern", key="k").fact
        held.facts(), held.tag("v1"), held.hold("case"), lives(held.branch("side"), "Oslo")
        ledger.scope("other").remember("So she is Swiss", derived_from=[premise])
        ledger.catch_up()
        before = answers(ledger)
        assert troubles(bare) == [
            "the ledger is all on the coordinator; run `everwas db distribute`"
        ]

        assert cli("db", "distribute", "--shards", 4).status == 0
        assert cli("db", "distribute").out == "The ledger is sharded already.\n"
        assert answers(ledger) == before and ledger.verify().ok and not troubles(bare)
        originals = "SELECT FROM pg_dist_partition WHERE pg_relation_size(logicalrelid) > 0"
        assert sql.execute(f"{originals} AND partkey IS NOT NULL").rowcount == 0
        with pytest.raises(Conflict, match="under the hold 'case'"):
            held.erase(premise)
        assert ledger.scope("new").remember("Afresh").seq == 1
        # ANALYZE must keep no samples of a shard either.
        sampled = "SELECT count(*) FROM pg_stats WHERE attname IN ('body', 'term', 'embedding')"
        sql.execute("ANALYZE")
        asked = sql.execute("SELECT result FROM run_command_on_workers(%s)", [sampled])
        assert asked.fetchall() == [("0",)] * 2


def test_roles_from_before_go_on_working(bare, cli, sql, monkeypatch):
    for module in (queries, vectors):
        monkeypatch.setattr(module, "EXACT_UP_TO", 5)
    cli("db", "upgrade")
    with roles(bare, sql) as urls:
        assert cli("db", "distribute", "--shards", 2).status == 0
        with Ledger.open(urls["admin"], embedder=WORDS) as ledger:
            memory = ledger.scope("large", run="r")
            for n in range(20):
                memory.remember(f"note n{n}")
                ledger.catch_up()
            ledger.replay()
            assert memory.search("note n3", mode="vector")[0].fact.text == "note n3"
            memory.erase(mentions="n3")
            assert ledger.verify().ok and not troubles(urls["auditor"])
            ledger.rename_scope("large", "other")
            assert ledger.drop_scope("other").commits == 21


def test_what_is_not_a_cluster_is_refused(citus, cli, monkeypatch):
    citus.on_each("CREATE DATABASE alone", nodes=[citus.coordinator])
    monkeypatch.setenv("EVERWAS_URL", make_conninfo(citus.url, dbname="alone"))
    assert "lacks the citus extension" in cli("db", "distribute").err
    citus.join("alone", [citus.coordinator])
    assert "the cluster has no workers" in cli("db", "distribute").err
    assert cli("remember", "It still works", "--scope", "s").status == 0


def test_time_outs_reach_the_workers(sharded, bare, monkeypatch):
    monkeypatch.setenv("EVERWAS_LOCK_TIMEOUT", "0.3")
    with Ledger.open(bare) as hurried, psycopg.connect(bare) as own:
        memory, outcomes = hurried.scope("s0"), []

        def joined():
            with memory.commit(within=own) as tx:
                tx.remember("Within")

        def try_all():
            for call in (lambda: memory.remember("New"), lambda: memory.tag("t"), joined):
                with pytest.raises(Locked):
                    call()
                outcomes.append(call)

        with sharded.scope("s0").commit() as tx:
            tx.remember("Held open")
            (thread := threading.Thread(target=try_all)).start()
            thread.join(30)
            assert len(outcomes) == 3


def test_a_worker_refuses_changes_by_itself_and_doctor_sees_if_not(sharded, citus, bare, sql):
    sharded.scope("s0").hold("case")
    host = homes(sql)["s0"]

    def shard_of(table):
        found = "SELECT get_shard_id_for_distribution_column(%s, scope) FROM everwas.directory"
        [(number,)] = sql.execute(f"{found} WHERE name = 's0'", [f"everwas.{table}"])
        return f"everwas.{table}_{number}"

    with psycopg.connect(bare, host=host, autocommit=True) as worker:
        worker.execute("SET citus.enable_manual_changes_to_shards = on")
        for statement, table, why in [
            ("DELETE FROM {}", "commits", "immutable"),
            ("UPDATE {} SET actor = 'x'", "writes", "immutable"),
            ("UPDATE {} SET body = ''", "claims", "immutable"),
            ("DELETE FROM {}", "claims", "recorded as erased"),
            ("DELETE FROM {}", "holds", "that the last commit releases"),
            ("DELETE FROM {} WHERE name = 's0'", "scopes", "'case'"),
        ]:
            for connection, name in ((sql, f"everwas.{table}"), (worker, shard_of(table))):
                with pytest.raises(psycopg.Error, match=why):
                    connection.execute(statement.format(name))
        with pytest.raises(psycopg.Error, match="immutable"):
            sql.execute("TRUNCATE everwas.events")
        assert not troubles(bare)
        worker.execute(f"ALTER TABLE {shard_of('events')} DISABLE TRIGGER ALL")
    assert troubles(bare) == ["the trigger that refuses changes is off on a shard of: events"]


@pytest.mark.parametrize("seconds", [-40, 40])
def test_the_past_stays_final_whatever_a_workers_clock_says(sharded, citus, bare, sql, seconds):
    def set_clocks(ahead):
        citus.on_each(
            "CREATE OR REPLACE FUNCTION everwas.clock() RETURNS timestamptz LANGUAGE sql "
            f"AS $$ SELECT clock_timestamp() + interval '{ahead} s' $$",
            sql.info.dbname,
            citus.workers,
        )

    def in_sql(moment):
        found = sql.execute("SELECT text FROM everwas.facts_at('s2', %s)", [moment])
        return sorted(found)

    set_clocks(seconds)
    moment = datetime.now(UTC) + timedelta(seconds=max(seconds - 1, 0))
    if seconds > 0:
        reads = [lambda: sharded.scope("s0").facts(as_of=moment), lambda: in_sql(moment)]
    else:
        moment = sharded.scope(SCOPES[-1]).commits()[0].recorded_at
        reads = [lambda: sharded.scope("unborn").facts(as_of=moment)]
    reads.append(lambda: sharded.facts("*", as_of=moment))
    before = [read() for read in reads]
    set_clocks(-80)
    for scope in (*SCOPES, "unborn"):
        memory = sharded.scope(scope)
        assert memory.remember("Plain").recorded_at > moment
        assert lives(memory, "Oslo", key="k", message="m").recorded_at > moment
    assert [read() for read in reads] == before and sharded.verify().ok


def test_a_killed_worker_loses_nothing_and_the_other_scopes_go_on(sharded, citus, bare, sql):
    victim = citus.workers[0]
    spared = [scope for scope, host in homes(sql).items() if host != host_of(victim)]
    assert 0 < len(spared) < len(SCOPES)
    with writing(sharded) as (stored, failed):
        victim.kill()
        try:
            so_far = len(stored)
            wait_for(lambda: len(stored) > so_far + 20 and failed)
            memory = sharded.scope(spared[0])
            assert memory.facts() and memory.search("Ana") and memory.verify().ok
            memory.erase(memory.remember("Wrong").fact)
            assert troubles(bare) == [
                f"{host_of(victim)}:5432 does not answer, so its scopes cannot be used"
            ]
            with pytest.raises(Unavailable):
                sharded.facts("*")  # Never a part of the answer.
        finally:
            victim.start()
        wait_for(lambda: stored[-1][0] not in spared)
    assert not {scope for scope, _ in failed} & {*spared}
    assert {type(error) for _, error in failed} == {Unavailable}
    assert_all_stored(sharded, stored)


def test_a_worker_is_added_and_gets_shards_under_writers(sharded, citus, bare, sql):
    sharded.scope("s0").hold("case")
    newcomer = citus.start_node()
    citus.on_each(f"CREATE DATABASE {sql.info.dbname}", nodes=[newcomer])
    try:
        with writing(sharded) as (stored, failed):
            citus.join(sql.info.dbname, [newcomer])
            sql.execute("SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count')")
            so_far = len(stored)
            wait_for(lambda: len(stored) > so_far + 30)
        moved = [scope for scope, host in homes(sql).items() if host == host_of(newcomer)]
        assert moved and not failed and not troubles(bare)
        assert_all_stored(sharded, stored)
        memory = sharded.scope(moved[-1])
        recent = "SELECT id FROM everwas.facts_at(%s, clock_timestamp())"
        assert sql.execute(recent, [moved[-1]]).rowcount == len(memory.facts())
        assert memory.search("Ana", by_actor=memory.commits()[0].actor)
        assert sharded.drop_scope(moved[-1]).commits
    finally:
        citus.nodes.remove(newcomer)


def test_the_commands_of_the_compose_file_make_a_cluster(citus):
    services = yaml.safe_load((ROOT / "compose.citus.yaml").read_text())["services"]
    hosts = dict(zip(("postgres", "shards-1", "shards-2"), map(host_of, citus.nodes), strict=True))
    # Citus's image does this much when it first starts.
    citus.on_each("CREATE DATABASE composed")
    citus.on_each("CREATE EXTENSION citus", "composed")
    url = make_conninfo(citus.url, dbname="composed")
    join = services["join"]["command"][1:]
    for name, host in hosts.items():
        join = [part.replace(f"'{name}'", f"'{host}'") for part in join]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"EVERWAS_URL": url, "PATH": path}
    for _ in range(2):
        subprocess.run([Path(PROGRAMS) / "psql", url, *join], check=True)
        subprocess.run(services["migrate"]["command"], env=env, check=True)
    assert not troubles(url)
    with Ledger.open(url) as ledger:
        assert objects([lives(ledger.scope("s"), "Bern").fact]) == ["Bern"]
