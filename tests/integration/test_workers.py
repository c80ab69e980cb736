"""Real worker processes on a real Redis, the same actors in-process, and replay."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from daemons import Redis
from helpers import lives, objects, wait_for
from remains import git_objects, pg_dump

from everwas import Ledger
from everwas.api.bootstrap.runtime import Runtime
from everwas.api.bootstrap.settings import Settings
from everwas.workers.actors import Actors


@pytest.fixture
def broker(private, hosted, cli, monkeypatch):
    """A Redis, at which the settings point, as they do at the private database."""
    with tempfile.TemporaryDirectory() as folder:
        server = Redis(Path(folder))
        server.start()
        monkeypatch.setenv("EVERWAS_URL", private.url)
        monkeypatch.setenv("EVERWAS_REDIS_URL", server.url)
        monkeypatch.setenv("EVERWAS_EMBEDDER", "openai:m-32")
        yield server
        server.kill()


@pytest.fixture
def ledger(broker):
    with Ledger.open() as opened:
        yield opened


@pytest.fixture
def start_worker(broker):
    started = []

    def start():
        command = [sys.executable, "-m", "everwas", "worker"]
        started.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def current(ledger, scope=None):
    return all(lag.current for lag in ledger.status(scope))


def answers(ledger):
    return [
        ledger.scope(s.name).search("Ana 7", as_of=s.head, status="any", limit=50)
        for s in ledger.scopes()
    ]


def assert_as_replayed(ledger):
    wait_for(lambda: current(ledger))
    built = answers(ledger)
    assert all(hits and not hits.pending for hits in built)
    ledger.replay()
    assert answers(ledger) == built


def test_workers_keep_up_and_messages_hold_only_ids(ledger, broker, start_worker, hosted):
    lives(ledger.scope("secret scope"), "secret city")
    wait_for(lambda: broker.client.hlen("everwas:vectors.msgs"))
    queued = [
        v
        for name in ("state", "keywords", "vectors")
        for v in broker.client.hvals(f"everwas:{name}.msgs")
    ]
    assert len(queued) == 3
    assert b"secret" not in b"".join(queued)
    workers = [start_worker(), start_worker()]
    for n in range(60):
        lives(ledger.scope(f"s{n % 6}"), n)
    wait_for(lambda: current(ledger) and not broker.client.hlen("everwas:vectors.msgs"))
    assert len(hosted.embedded()) == 61
    assert_as_replayed(ledger)
    for worker in workers:
        worker.send_signal(signal.SIGTERM)
    assert [worker.wait(30) for worker in workers] == [0, 0]


def test_an_erasure_leaves_nothing_with_the_workers(
    private, ledger, broker, start_worker, tmp_path
):
    memory = ledger.scope("s")
    lives(memory, "Bern")
    memory.set_mirror(tmp_path / "mirror")
    lives(memory, "Zqxmarker", source="Zqxmarker")
    start_worker()
    wait_for(lambda: current(ledger))
    assert "Zqxmarker" in git_objects(tmp_path / "mirror")
    memory.erase(mentions="Zqxmarker")
    wait_for(lambda: current(ledger))
    broker.client.config_set("rdbcompression", "no")
    held = b"".join(key + (broker.client.dump(key) or b"") for key in broker.client.scan_iter())
    for remains in (held.decode("latin-1"), pg_dump(private.url), git_objects(tmp_path / "mirror")):
        assert remains and "zqxmarker" not in remains.lower()


@pytest.mark.slow
def test_lost_doubled_and_stray_messages_change_nothing(ledger, broker, start_worker):
    for n in range(20):
        lives(ledger.scope("lost"), n)
    ledger.close()
    broker.client.flushall()
    start_worker()
    wait_for(lambda: current(ledger))
    runtime = Runtime(Settings.load())
    actors = Actors(runtime.extractor, runtime.registry, broker.url)
    for n in range(20):
        lives(ledger.scope("doubled"), n)
        assert all(
            actors.send(scope, name)
            for scope in (1, 2, 2, 999)
            for name in runtime.registry.projections
        )
    actors.stop()
    assert_as_replayed(ledger)


@pytest.mark.slow
def test_writes_and_workers_go_on_while_redis_is_down(ledger, broker, start_worker, cli):
    start_worker()
    lives(ledger.scope("s"), 0)
    wait_for(lambda: current(ledger))
    broker.kill()
    assert [lives(ledger.scope("s"), n).seq for n in (1, 2)] == [2, 3]
    wait_for(lambda: current(ledger))
    assert "Redis does not answer" in cli("doctor").err
    broker.start()
    lives(ledger.scope("s"), 3)
    assert_as_replayed(ledger)


@pytest.mark.slow
def test_a_killed_workers_job_passes_to_another_and_no_write_waits(ledger, start_worker, hosted):
    hosted.gate.clear()
    doomed = start_worker()
    lives(ledger.scope("s"), 0)
    wait_for(hosted.embedded)
    lives(ledger.scope("s"), 1)
    wait_for(lambda: [lag.current for lag in ledger.status()] == [True, True, False])
    hits = ledger.scope("s").search("Ana")
    assert objects(hit.fact for hit in hits) == [1] and "ReadTimeout" in " ".join(hits.notes)
    os.kill(doomed.pid, signal.SIGKILL)
    hosted.gate.set()
    start_worker()
    assert_as_replayed(ledger)


@pytest.mark.slow
def test_a_job_that_keeps_failing_stops_visibly_and_alone(
    ledger, start_worker, hosted, cli, monkeypatch
):
    monkeypatch.setenv("EVERWAS_JOB_ATTEMPTS", "2")
    hosted.poison = "Atlantis"
    start_worker()
    lives(ledger.scope("bad"), "Atlantis")
    wait_for(lambda: "stopped after 2 attempts" in cli("status").out)
    lives(ledger.scope("good"), "Bern")
    wait_for(lambda: current(ledger, "good"))
    shown = cli("status").out
    assert (
        "answered 500" in shown
        and "hunter2" not in shown
        and "good" not in shown.split("answered")[0]
    )
    assert sum("Atlantis" in text for text in hosted.embedded()) == 2
    assert "1 job stopped" in cli("doctor").err
    hosted.poison = None
    assert cli("retry").out == "Resumed 1 job.\n"
    assert_as_replayed(ledger)


@pytest.mark.slow
def test_a_job_that_kills_its_workers_is_counted_and_stopped(
    ledger, start_worker, hosted, monkeypatch
):
    monkeypatch.setenv("EVERWAS_JOB_ATTEMPTS", "2")
    hosted.gate.clear()
    lives(ledger.scope("s"), 0)
    for attempt in (1, 2):
        worker = start_worker()
        wait_for(lambda: len(hosted.embedded()) == attempt)  # noqa: B023
        worker.kill()
    start_worker()
    with Ledger.open() as watcher:
        [lag] = wait_for(lambda: [lag for lag in watcher.status() if lag.stopped])
    assert (lag.projection, lag.attempts, len(hosted.embedded())) == ("vectors", 2, 2)
    assert "worker died" in lag.error


def test_without_redis_the_actors_run_in_the_process(private, hosted):
    with Ledger.open(private.url, workers=True, embedder="openai:m-32") as ledger:
        hosted.poison = "Ana"
        for n in range(10):
            lives(ledger.scope(f"s{n % 2}"), n)
        wait_for(lambda: any(lag.error for lag in ledger.status()))
        hosted.poison = None
        assert_as_replayed(ledger)


@pytest.mark.slow
def test_a_script_that_never_closes_its_ledger_exits_cleanly_mid_embedding(private):
    script = f"""
import time, everwas
ledger = everwas.Ledger.open({private.url!r}, workers=True, embedder="local")
ledger.scope("s").add([{{"role": "user", "content": f"message {{n}}"}} for n in range(3000)])
while not 0 < ledger.status()[2].behind < 3000:
    time.sleep(0.05)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
    assert private.sql.execute("SELECT * FROM everwas.jobs").fetchall() == []


def test_an_interrupted_replay_resumes_while_the_old_rows_serve(private, hosted, monkeypatch):
    monkeypatch.setattr("everwas.projections.base._COMMITS_AT_ONCE", 5)
    monkeypatch.setattr("everwas.projections.search.vectors._TEXTS_AT_ONCE", 5)
    with Ledger.open(private.url, embedder="openai:m-32") as ledger:
        for n in range(40):
            lives(ledger.scope("ab"[n % 2]), n)
        ledger.catch_up()
        before, seen = answers(ledger), []

        def interrupt(*step):
            seen.append(step)
            assert answers(ledger) == before
            if step == ("b", "vectors", 10, 20):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            ledger.replay(progress=interrupt)
        assert seen[:2] == [("a", "state", 5, 20), ("a", "state", 10, 20)]
        assert [(lag.scope, lag.projection) for lag in ledger.status() if lag.replaying] == [
            ("b", "vectors")
        ]
        lives(ledger.scope("b"), "meanwhile")
        hosted.requests.clear()
        done = ledger.replay()
        assert (done.resumed, done.indexed, len(hosted.embedded())) == (True, {"vectors": 21}, 11)
        assert ledger.replay().indexed == {"state": 80, "keywords": 41, "vectors": 41}
    assert private.sql.execute("SELECT count(*) FROM everwas.documents").fetchone() == (41,)


def test_another_interrupted_replay_does_not_stand_in_for_a_full_one(private):
    for name in "ab":
        lives(private.ledger.scope(name), "Bern")
    with pytest.raises(ZeroDivisionError):
        private.ledger.replay("a", projection="keywords", progress=lambda *_: 1 / 0)
    lives(private.ledger.scope("a"), "Oslo")
    done = private.ledger.replay()
    assert (done.resumed, done.scopes, done.indexed) == (False, 2, {"state": 4, "keywords": 3})


@pytest.mark.slow
def test_a_child_forked_while_the_model_is_loading_can_search(private):
    script = f"""
import os, signal, sys, time, everwas
ledger = everwas.Ledger.open({private.url!r}, workers=True, embedder="local")
ledger.scope("s").remember("Bo has a puppy")
while "fastembed" not in sys.modules:
    time.sleep(0.001)
if os.fork() == 0:
    signal.alarm(60)
    ledger.scope("t").add("Al has a kitten", wait=True)
    print(ledger.scope("t").search("cat").mode, flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout == b"hybrid\n"


def test_catch_up_beside_a_busy_worker_embeds_nothing_twice(private, hosted, monkeypatch):
    monkeypatch.setattr("everwas.projections.search.vectors._TEXTS_AT_ONCE", 2)
    with Ledger.open(private.url, workers=True, embedder="openai:m-32") as ledger:
        ledger.scope("s").add([{"role": "user", "content": f"message {n}"} for n in range(200)])
        wait_for(hosted.embedded)
        ledger.catch_up()
        assert current(ledger)
    assert len(hosted.embedded()) == 200
