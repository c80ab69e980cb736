"""Reads through a real streaming standby, which is paused to make it lag."""

import asyncio
import json
import logging
import os
import random
import threading
import time
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime

import httpx
import psycopg
import pytest
from daemons import Postgres, Standby, ask, find_pgbouncer, pgbouncer, server_folder
from helpers import day, in_processes, objects, seeds, serving, wait_for
from psycopg.conninfo import make_conninfo
from random_teamwork import Team
from word_vectors import WORDS

from everwas import AsyncLedger, EverwasError, InvalidInput, Ledger, NotFound
from everwas.api.bootstrap.connect import Target
from everwas.api.bootstrap.settings import Settings
from everwas.api.client.internals import runtime_of
from everwas.ledger.base.read_notes import collecting_notes
from everwas.ledger.db import replica
from everwas.mem0 import Memory as Mem0
from everwas.migrations import schema

AN_HOUR = 3_600
BEHIND = "the replica is behind"
OUT_OF_USE = "the replica is out of use"
# Others' reads and writes come from another process, as this one's are always seen.
ELSEWHERE = "ledger = Ledger.open(sys.argv[1]); memory = ledger.scope(sys.argv[2]); "


@pytest.fixture(scope="module")
def primary():
    with server_folder() as folder, Postgres(folder, wal_keep_size="256MB") as server:
        schema.upgrade(Target(Settings.load(url=server.url)).connect)
        yield server


@contextmanager
def standby_of(primary, **settings):
    with server_folder() as folder, Standby(folder, primary, **settings) as server:
        yield server


@pytest.fixture(scope="module")
def standby(primary):
    with standby_of(
        primary, max_standby_streaming_delay="300ms", hot_standby_feedback="on"
    ) as server:
        yield server


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine, a standby may take longer than a read would wait for it."""
    monkeypatch.setattr(replica, "_PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(replica, "_FIRST_WAIT_SECONDS", 30)
    monkeypatch.setattr(replica, "_RETRY_SECONDS", 0.02)


@pytest.fixture
def ledger(primary, standby):
    """Its reads may miss others' writes for long, so each that does not has a reason."""
    standby.catch_up()
    with Ledger.open(primary.url, read_url=standby.url, read_lag=AN_HOUR, embedder=WORDS) as opened:
        yield opened


@pytest.fixture
def fallbacks(caplog):
    """Gives why reads have gone to the primary since it was last called."""
    caplog.set_level(logging.DEBUG, "everwas")

    def take():
        said = [r.args[0] for r in caplog.records if r.msg.startswith("A read goes")]
        caplog.records[:] = [r for r in caplog.records if r.levelno > logging.DEBUG]
        return said

    return take


@pytest.fixture
def elsewhere(primary, scope):
    return lambda code: in_processes(1, ELSEWHERE + code, primary.url, scope)[0]


def say(memory, city):
    return memory.remember(subject="Ana", predicate="LIVES_IN", object=city, exclusive=True)


def home(memory, **more):
    return objects(memory.facts(subject="Ana", predicate="LIVES_IN", **more))


def settled(ledger, standby, scope):
    ledger.catch_up(scope)
    standby.catch_up()


def test_the_standby_answers_while_the_primary_takes_no_statement(
    ledger, memory, scope, standby, fallbacks, monkeypatch
):
    fact = say(memory, "Oslo").fact
    settled(ledger, standby, scope)
    assert home(memory) == ["Oslo"]
    monkeypatch.setattr(runtime_of(ledger).database, "session", None)
    assert memory.facts() == [memory.get(fact)] == ledger.facts(scope) == memory.related("Ana")
    assert [hit.fact for hit in memory.search("Oslo")] == memory.context("Oslo").facts == [fact]
    assert memory.blame(fact).fact == fact
    assert len(memory.log()) == len(memory.diff().changes) == 1
    assert fallbacks() == []


def test_a_process_sees_its_own_writes_whichever_ledger_made_them(
    primary, standby, memory, scope, fallbacks
):
    say(memory, "Oslo")
    with Ledger.open(primary.url) as plain:
        for writer, city in ((memory, "Rome"), (plain.scope(scope), "Bern")):
            standby.catch_up()
            home(memory)
            with standby.paused():
                assert fallbacks() == []
                say(writer, city)
                assert home(memory) == home(memory) == [city]
                assert fallbacks() == [BEHIND] * 2


def test_what_a_process_erased_is_not_read_back(ledger, memory, scope, standby):
    fact = say(memory, "Oslo").fact
    settled(ledger, standby, scope)
    with standby.paused():
        assert memory.facts(as_of=1) == [fact]
        memory.erase(fact)
        assert not memory.facts(as_of=1) + memory.search("Oslo", as_of=1) + ledger.facts(scope)
        assert "Oslo" not in repr([memory.log(), memory.commits(), memory.diff(0, 1)])
        with pytest.raises(NotFound):
            memory.get(fact)


def test_nor_is_what_it_erased_while_a_reranker_ran(ledger, memory, scope, standby):
    left = [say(memory, "Oslo").fact]
    settled(ledger, standby, scope)

    def erasing(query, texts):
        memory.erase(left.pop())
        return [1.0]

    with standby.paused():
        assert memory.search("Oslo", reranker=erasing) == []
    assert not left


def test_a_dropped_or_renamed_scope_is_gone_at_once(ledger, memory, scope, standby):
    say(memory, "Oslo")
    with standby.paused():
        assert scope in [each.name for each in ledger.scopes()]
        ledger.rename_scope(scope, new := f"new-{scope[::-1]}")
        assert objects(ledger.facts(new)) == ["Oslo"]
        ledger.drop_scope(new)
        assert not {scope, new} & {each.name for each in ledger.scopes()}


@pytest.mark.parametrize("lag", [0, 0.2])
def test_anothers_write_is_missed_for_no_longer_than_the_lag(
    primary, standby, memory, scope, elsewhere, lag
):
    memory.remember("one")
    with Ledger.open(primary.url, read_url=standby.url, read_lag=lag) as stricter:
        assert len(stricter.scope(scope).log()) == len(memory.log()) == 1
        with standby.paused():
            elsewhere("memory.remember('two')")
            time.sleep(lag)
            assert len(memory.log()) == 1
            assert len(stricter.scope(scope).log()) == len(memory.log()) == 2


@pytest.mark.parametrize(
    "read",
    [
        lambda ledger, memory, scope: memory.facts(as_of=2),
        lambda ledger, memory, scope: memory.facts(as_of="later"),
        lambda ledger, memory, scope: memory.facts(as_of=datetime.now(UTC)),
        lambda ledger, memory, scope: ledger.facts(scope, as_of=datetime.now(UTC)),
        lambda ledger, memory, scope: ledger.scope(scope, run="r").facts(),
        lambda ledger, memory, scope: next(memory.follow(1)) and memory.facts(),
        lambda ledger, memory, scope: memory.head() and memory.facts(),
        lambda ledger, memory, scope: under(memory.lock("job"), memory.facts),
        lambda ledger, memory, scope: under(memory.commit(), memory.facts),
    ],
    ids=["seq", "tag", "time", "pattern", "run", "follow", "head", "lease", "commit"],
)
@pytest.mark.slow
def test_reads_that_must_not_miss_anothers_write(ledger, memory, scope, standby, elsewhere, read):
    say(memory, "Oslo")
    settled(ledger, standby, scope)
    memory.facts()
    with standby.paused():
        elsewhere("memory.remember('more'); memory.tag('later')")
        assert len(memory.facts()) == 1
        assert len(read(ledger, memory, scope)) == 2
        assert len(memory.facts()) == 2, "time went back"


def under(block, read):
    with block:
        return read()


def test_a_past_time_is_read_on_the_standby_once_it_is_final(
    ledger, memory, scope, standby, fallbacks
):
    say(memory, "Oslo")
    settled(ledger, standby, scope)
    then = datetime.now(UTC)
    assert home(memory, as_of=then) == ["Oslo"]
    assert fallbacks() == ["as_of is after the head"]
    say(memory, "Rome")
    standby.catch_up()
    assert home(memory, as_of=then) == ["Oslo"]
    assert fallbacks() == []


def test_the_primary_catches_projections_up(memory, standby, fallbacks):
    say(memory, "Oslo")
    for read, why in [
        (memory.facts, "state is behind"),
        (lambda: memory.search("Oslo", mode="keyword"), "keywords is behind"),
        (lambda: memory.search("Oslo", mode="vector"), "some texts are not embedded yet"),
    ]:
        for expected in ([why], []):
            standby.catch_up()
            assert len(read()) == 1
            assert fallbacks() == expected
    assert "read-only" not in standby.log.read_text().replace("accept read-only", "")


@pytest.mark.parametrize("durability", ["on", "off"])
def test_a_commit_within_the_applications_transaction_is_seen_when_that_ends(
    primary, standby, memory, fallbacks, durability
):
    say(memory, "Oslo")
    with psycopg.connect(primary.url) as app:
        with memory.commit(within=app) as tx:
            say(tx, "Rome")
        app.execute(f"SET LOCAL synchronous_commit = {durability}")
        assert (home(memory), fallbacks()) == (["Oslo"], [])
        with standby.paused():
            app.commit()
            assert home(memory) == home(memory) == ["Rome"]
            assert fallbacks() == [BEHIND] * 2
    standby.catch_up()
    assert home(memory) == ["Rome"]
    assert fallbacks() == []


def test_ended_transactions_are_forgotten_by_a_process_that_never_reads(
    primary, ledger, memory, monkeypatch
):
    monkeypatch.setattr("everwas.ledger.db.freshness._MOST_WATCHED", 3)
    with psycopg.connect(primary.url) as app:
        for n in range(12):
            with memory.commit(within=app) as tx:
                say(tx, n)
            app.commit() if n % 2 else app.rollback()
    assert len(runtime_of(ledger).replica._freshness._watched) <= 4
    assert home(memory) == [11]


def test_a_recovery_conflict_sends_the_read_to_the_primary(
    primary, ledger, memory, scope, standby, fallbacks
):
    fact = say(memory, "Oslo").fact
    settled(ledger, standby, scope)
    calls = []

    def read(database):
        with database.session(snapshot=True) as session:
            found = session.value("SELECT count(*) FROM everwas.branches")
            calls.append(session.on_standby)
            if session.on_standby:
                with psycopg.connect(primary.url) as admin:
                    admin.execute("LOCK everwas.branches")
                standby.catch_up()
            return found == session.value("SELECT count(*) FROM everwas.branches")

    assert runtime_of(ledger).read(read)
    assert (calls, fallbacks()) == ([True, False], ["Unavailable"])
    assert "conflict with recovery" in standby.log.read_text()
    assert (memory.facts(), fallbacks()) == ([fact], [])


def test_errors_and_notes_are_the_primarys_and_come_once(ledger, memory):
    with collecting_notes() as notes:
        assert memory.log() == []
    assert len(notes) == 1
    with pytest.warns(UserWarning, match="no scope") as warned, pytest.raises(NotFound):
        memory.log(5)
    assert len(warned) == 1
    with pytest.raises(InvalidInput, match="read_url: the replica"):
        Ledger.open(read_url="mysql://nowhere")


def test_the_async_client_a_fork_and_threads_see_their_writes(primary, standby, memory, scope):
    async def main():
        async with AsyncLedger.open(primary.url, read_url=standby.url, read_lag=AN_HOUR) as ledger:
            await say(mine := ledger.scope(scope), "Rome")
            return objects(await mine.facts())

    def count(name):
        for n in range(25):
            memory.remember(subject=name, predicate="AT", object=n, exclusive=True)
            seen.append(objects(memory.facts(subject=name, predicate="AT")) == [n])

    say(memory, "Oslo")
    with standby.paused():
        assert asyncio.run(main()) == ["Rome"]
    assert home(memory) == ["Rome"]
    if not (child := os.fork()):
        try:
            say(memory, "Bern")
            os._exit(home(memory) != ["Bern"])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    seen, threads = [], [threading.Thread(target=count, args=[name]) for name in "abcd"]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert seen == [True] * 100


def test_mem0_erases_what_another_process_has_just_added(ledger, standby, scope, elsewhere):
    mine = Mem0(ledger=ledger, erase_on_delete=True)
    mine.add("one", user_id=scope, infer=False)
    settled(ledger, standby, scope)
    with standby.paused():
        mine.get_all(filters={"user_id": scope})
        add = "Memory(ledger=ledger).add('two', user_id=sys.argv[2], infer=False)"
        elsewhere(f"from everwas.mem0 import Memory; {add}")
        mine.delete_all(user_id=scope)
        assert ledger.scope(scope).facts(status="any") == []


@pytest.mark.slow
def test_a_server_sees_every_write_and_revocation(primary, standby, scope, monkeypatch):
    monkeypatch.setenv("EVERWAS_READ_LAG", str(AN_HOUR))
    with Ledger.open(primary.url) as plain:
        token = plain.create_token("reader", scopes=[scope], rights="read")
        say(memory := plain.scope(scope), "Oslo")
        memory.facts()
        monkeypatch.setenv("EVERWAS_READ_URL", standby.url)
        with serving(primary.url) as address, standby.paused():

            def get():
                headers = {"Authorization": f"Bearer {token.secret}"}
                return httpx.get(f"{address}/v1/facts", params={"scope": scope}, headers=headers)

            assert "Oslo" in get().text
            say(memory, "Rome")
            assert "Rome" in get().text
            plain.revoke_token(token.id)
            assert get().status_code == 401


def comes_back(memory, fallbacks):
    fallbacks()
    wait_for(lambda: home(memory) and not fallbacks())


@pytest.mark.slow
def test_reads_go_on_when_the_standby_dies_freezes_or_is_promoted(
    primary, scope, fallbacks, caplog
):
    with (
        standby_of(primary) as standby,
        Ledger.open(primary.url, read_url=standby.url, read_lag=AN_HOUR) as ledger,
    ):
        say(memory := ledger.scope(scope), "Oslo")
        comes_back(memory, fallbacks)
        standby.kill()
        assert [home(memory) for _ in range(5)] == [["Oslo"]] * 5
        assert fallbacks() == ["Unavailable", *[OUT_OF_USE] * 4]
        say(memory, "Rome")
        standby.start()
        comes_back(memory, fallbacks)
        with standby.frozen():
            assert [home(memory) for _ in range(5)] == [["Rome"]] * 5
            assert fallbacks() == ["Unavailable", *[OUT_OF_USE] * 4]
        comes_back(memory, fallbacks)
        assert standby.ask("SELECT pg_promote()")
        say(memory, "Bern")
        assert objects(memory.facts()) == ["Bern"]
        assert standby.ask("SELECT count(*) FROM everwas.builds b, everwas.scopes s "
                           f"WHERE s.scope = b.scope AND name = '{scope}'") == 0  # fmt: skip

        # A standby of the promoted server is of the same cluster, with another history.
        ask(standby.url, "SELECT pg_logical_emit_message(true, 'test', repeat('x', 3000000))")
        with (
            standby_of(standby) as stranger,
            Ledger.open(primary.url, read_url=stranger.url) as new,
        ):
            assert home(new.scope(scope)) == ["Bern"]
    said = ["cannot connect to the replica", "again", "stopped answering", "again", "promoted"]
    logged = [record.message for record in caplog.records if record.levelno > logging.DEBUG]
    assert all(part in line for part, line in zip([*said, "ahead of"], logged, strict=True))


@pytest.mark.slow
def test_time_does_not_go_back_between_two_standbys_behind_one_url(
    primary, standby, scope, elsewhere
):
    with standby_of(primary) as ahead:
        hosts = f"{ahead.socket.parent},{standby.socket.parent}"
        both = make_conninfo(standby.url, host=hosts, port="5432,5432")
        with Ledger.open(primary.url, read_url=both, read_lag=AN_HOUR) as ledger:
            (memory := ledger.scope(scope)).remember("one")
            memory.log()
            with standby.paused():
                elsewhere("memory.remember('two')")
                wait_for(lambda: len(memory.log()) == 2)
                ahead.kill()
                assert len(memory.log()) == 2


@pytest.mark.slow
@pytest.mark.skipif(not find_pgbouncer(), reason="there is no pgbouncer")
def test_behind_a_pooler(primary, standby, scope, fallbacks):
    with pgbouncer(standby.url) as pooled, Ledger.open(primary.url, read_url=pooled) as ledger:
        fact = say(memory := ledger.scope(scope), "Oslo").fact
        settled(ledger, standby, scope)
        assert (memory.facts(), memory.impact(fact).derived, fallbacks()) == ([fact], [], [])
        with standby.paused():
            say(memory, "Rome")
            assert home(memory) == ["Rome"]


def test_a_wrong_url_is_named_by_the_log_and_by_doctor(
    primary, standby, url, scope, cli, caplog, monkeypatch
):
    monkeypatch.setenv("EVERWAS_URL", primary.url)
    for wrong, cause in [
        (primary.url, "a server that is not a standby"),
        (url, "another Postgres cluster"),
        (make_conninfo(standby.url, dbname="template1"), "the database 'template1'"),
        (make_conninfo(standby.url, port=1), "cannot connect to the replica"),
    ]:
        monkeypatch.setenv("EVERWAS_READ_URL", wrong)
        caplog.clear()
        with Ledger.open() as ledger:
            say(ledger.scope(scope), cause)
            assert home(ledger.scope(scope)) == [cause]
        [logged] = caplog.messages
        status, _, complaint = cli("doctor")
        assert (status, cause in logged, cause in complaint) == (2, True, True)
        config = cli("mcp", "--print-config", "--scope", scope).out
        assert "EVERWAS_READ_URL" in config and primary.password not in logged + complaint + config

    monkeypatch.setenv("EVERWAS_READ_URL", standby.url)
    with standby.paused():
        [check] = [c for c in json.loads(cli("doctor", "--json").out) if c["name"] == "replica"]
    assert check["status"] == "note"
    assert "of WAL behind; its replay is paused" in check["detail"]


def reads_of(ledger, memory, scope, rng, ids, times):
    """Every read that a replica may answer, with random arguments, some of them wrong."""
    fact, seq = rng.choice(ids), rng.randint(0, len(times) + 1)
    as_of = rng.choice([None, None, seq, rng.choice(times), "HEAD~1", "first"])
    when = {"as_of": as_of, "valid_at": day(rng.randrange(50))}
    across = when | {"as_of": rng.choice([None, rng.choice(times)])}
    mode = rng.choice(["hybrid", "keyword", "vector"])

    def hits(found):
        return [(hit.fact, round(hit.score, 6)) for hit in found], found.pending, found.notes

    return [
        lambda: memory.facts(**when, status="any"),
        lambda: memory.facts(**when, subject="x", predicate="is"),
        lambda: memory.facts(**when, limit=2, after=fact, by_actor="tester"),
        lambda: memory.get(fact, as_of=as_of),
        lambda: memory.find("x is", as_of=as_of),
        lambda: memory.history(fact, as_of=as_of),
        lambda: hits(memory.search("x y is", mode=mode, **when)),
        lambda: memory.context("x is", depth="temporal", **when),
        lambda: memory.related("x", **when),
        lambda: memory.log(seq),
        lambda: memory.commits(last=3),
        lambda: (memory.steps(), memory.tags(), memory.branches(closed=True), memory.predicates()),
        lambda: memory.diff(seq),
        lambda: memory.blame(fact, as_of=as_of),
        lambda: memory.impact(fact),
        lambda: memory.stale(**when),
        lambda: (memory.entities(as_of=as_of), memory.duplicates(as_of=as_of)),
        lambda: ledger.facts(f"{scope}*", **across),
        lambda: hits(ledger.search(f"{scope}*", "x is", mode=mode, **across)),
        lambda: (ledger.scopes(), ledger.commits(scope, last=2)),
        lambda: (ledger.reads(scope=scope), ledger.recheck(scope)),
    ]


def outcome(read):
    with collecting_notes() as notes:
        try:
            return read(), notes
        except EverwasError as error:
            return type(error), str(error), notes


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(range(2)))
def test_every_read_agrees_with_the_primary(
    primary, ledger, memory, scope, standby, fallbacks, monkeypatch, seed
):
    monkeypatch.setattr(replica, "_PATIENCE_SECONDS", 0.025)
    team, rng, answered = Team(memory, seed), random.Random(seed), set()
    team.write("main")
    memory.tag("first")
    times = [datetime.now(UTC)]

    def compare(plain, name):
        ids, draw = list(team.ids.values()), rng.random()
        ours, theirs = (
            reads_of(each, each.scope(scope, branch=name), scope, random.Random(draw), ids, times)
            for each in (ledger, plain)
        )
        for n, (mine, its) in enumerate(zip(ours, theirs, strict=True)):
            assert outcome(mine) == outcome(its), n
            answered.update([] if fallbacks() else [n])
        return len(ours)

    def act(name):
        acts = [team.write, team.revert, team.restore, team.branch, team.merge]
        (rng.choices(acts, [12, 3, 1, 2, 2])[0] if team.lines[name].commits else team.write)(name)
        times.append(datetime.now(UTC))

    with Ledger.open(primary.url, embedder=WORDS) as plain:
        for turn in range(22):
            with standby.paused() if turn % 3 == 0 else nullcontext():
                act(rng.choice(sorted(team.lines)))
                if turn == 8:
                    ledger.scope(scope, run="r").remember(
                        "z", derived_from=[*team.ids.values()][:1]
                    )
                    team.lines["main"].add([])
                    outcome(ledger.scope(scope, run="r").facts)
                if turn == 21:
                    memory.erase(rng.choice([i for fact, i in team.ids.items() if fact[1]]))
                if turn % 7 == 0:
                    ledger.replay(scope)
                if turn % 3 == 2:
                    settled(ledger, standby, scope)
                kinds = compare(plain, rng.choice(sorted(team.lines)))
    assert answered == set(range(kinds))
