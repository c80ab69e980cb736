"""Background work keeps nobody waiting: no other scope, no idle server and no ending program."""

import json
import os
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest
from helpers import lives, run_each, wait_for
from hosted import bag_of_words
from psycopg.conninfo import make_conninfo

from everwas import Embedder, Ledger, Unavailable
from everwas.ledger.db.connection import Connection
from everwas.projections.registry import Registry
from everwas.projections.search import queries as index
from everwas.projections.search import vectors
from everwas.workers.scope_watch import Watch

WORDS = Embedder("words", bag_of_words)
OWN_TABLES = "SELECT 'everwas.' || tablename FROM pg_tables WHERE tablename ~ '^vectors_of_'"
GRAPHS = "SELECT count(*) FROM pg_indexes WHERE indexname ~ '^vectors_near_'"


@pytest.fixture
def ledger(private, monkeypatch):
    """Scopes `a` and `b`, each large enough for an HNSW index, and the small scope `c`."""
    for module in (index, vectors):
        monkeypatch.setattr(module, "EXACT_UP_TO", 5)
    with Ledger.open(private.url, embedder=WORDS, lock_timeout=2) as opened:
        for name, size in (("a", 4), ("b", 4), ("c", 2), ("a", 30), ("b", 30)):
            with opened.scope(name).commit() as tx:
                for n in range(size):
                    tx.remember(f"note n{n}")
            opened.catch_up()
        yield opened


def nearest(ledger, name, query="note n1", **more):
    hits = ledger.scope(name).search(query, mode="vector", limit=1, **more)
    assert (hits.mode, hits.notes) == ("vector", [])
    return hits[0].fact.text


def own_tables(sql):
    return [name for (name,) in sql.execute(OWN_TABLES)]


def test_a_replay_during_a_dump_waits_for_nothing_and_leaves_no_vector_behind(private, ledger):
    before = own_tables(private.sql)
    with psycopg.connect(private.url) as dump:  # These are the locks that pg_dump takes.
        dump.execute(f"LOCK everwas.vectors, {', '.join(before)} IN ACCESS SHARE MODE")
        ledger.replay("a")
        assert [nearest(ledger, name) for name in "abc"] == ["note n1"] * 3
        sizes = (f"SELECT count(*) FROM {table}" for table in own_tables(private.sql))
        assert sorted(private.sql.execute(size).fetchone()[0] for size in sizes) == [0, 30, 30]
    ledger.replay("b")
    assert len(after := own_tables(private.sql)) == 2 and not {*before} & {*after}
    assert ledger.verify().ok


def test_other_scopes_embed_and_search_while_an_index_is_built(private, ledger, monkeypatch):
    ready, seen = vectors.Vectors._finish, []

    def use_the_others():
        for name in "bc":
            ledger.scope(name).remember("fresh")
            ledger.catch_up(name)
            seen.append(nearest(ledger, name, "fresh"))

    def before_its_commit(self, session, head, build):
        ready(self, session, head, build)
        if build.replay:
            pool.submit(use_the_others).result(30)

    monkeypatch.setattr(vectors.Vectors, "_finish", before_its_commit)
    with ThreadPoolExecutor() as pool:
        ledger.replay("a", projection="vectors")
    assert seen == ["fresh", "fresh"]


@pytest.mark.parametrize("name", ["a", "c"], ids=["table dropped", "vectors moved"])
def test_a_search_whose_vectors_change_tables_runs_again(private, ledger, name):
    def overtaken(texts):
        if not done:
            done.append(True)
            with ledger.scope(name).commit() as tx:
                for n in range(10):
                    tx.remember(f"more m{n}")
            ledger.replay(name, projection="vectors") if name == "a" else ledger.catch_up(name)
        return bag_of_words(texts)

    done = []
    with Ledger.open(private.url, embedder=Embedder("words", overtaken)) as reader:
        assert nearest(reader, name) == "note n1"


@pytest.mark.one_server("it reads one server's statistics")
def test_an_erasure_reaches_a_large_scopes_vectors_and_no_statistics_have_any(private, ledger):
    private.sql.execute("ANALYZE")
    ledger.scope("a").erase(mentions="n17")
    sizes = (f"SELECT count(*) FROM {table}" for table in own_tables(private.sql))
    assert sorted(private.sql.execute(size).fetchone()[0] for size in sizes) == [29, 30]
    sampled = "SELECT DISTINCT attname FROM pg_stats WHERE tablename ~ '^vectors'"
    assert {name for (name,) in private.sql.execute(sampled)} == {
        "scope",
        "build",
        "doc",
        "passage",
    }
    assert ledger.verify().ok


def test_a_missing_index_is_work_that_is_left(private, ledger):
    private.sql.execute(f"DROP INDEX {own_tables(private.sql)[0].replace('_of_', '_near_')}")
    assert sum(not lag.current for lag in ledger.status()) == 1
    ledger.catch_up()
    assert private.sql.execute(GRAPHS).fetchone() == (2,)


def test_a_servers_statement_timeout_stops_no_build(private, ledger):
    run_each(
        private.sql,
        """
        CREATE FUNCTION slow_row() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';
        CREATE TRIGGER slow AFTER INSERT ON everwas.postings EXECUTE FUNCTION slow_row();
        CREATE FUNCTION slow_index() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.5); END';
        CREATE EVENT TRIGGER slow ON ddl_command_start WHEN TAG IN ('ALTER INDEX')
            EXECUTE FUNCTION slow_index()""",
    )
    private.sql.execute(f"ALTER DATABASE {private.sql.info.dbname} SET statement_timeout = 400")
    with Ledger.open(private.url, embedder=WORDS) as hurried:
        assert hurried.replay("a").indexed == {"state": 34, "keywords": 30, "vectors": 30}
    assert private.sql.execute(GRAPHS).fetchone() == (2,)


@pytest.mark.one_server("on a cluster, the manual's script passes the grants on")
def test_with_no_grants_restored_the_vector_functions_check_their_caller(private, ledger):
    role = f"r{uuid.uuid4().hex}"
    private.sql.execute(f"""
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA everwas TO PUBLIC;
        CREATE ROLE {role} LOGIN PASSWORD '{role}'; GRANT USAGE ON SCHEMA everwas TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA everwas TO {role}""")
    url = make_conninfo(private.url, user=role, password=role)
    try:
        with psycopg.connect(url, autocommit=True) as login, psycopg.connect(private.url) as other:
            other.autocommit = True
            other.execute(f"SET ROLE {role}")
            for call in (
                "index_vectors(3, NULL)",
                "index_vectors(3, 8)",
                "provide_vector_table(9)",
            ):
                for sql in (login, other):
                    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="may not"):
                        sql.execute(f"SELECT everwas.{call}")
            other.execute("RESET ROLE")
        # A right to the shared table reaches the tables that were made before it was granted.
        private.sql.execute(f"GRANT ALL ON everwas.builds, everwas.vectors TO {role}")
        ledger.scope("a").remember("fresh")
        ledger.scope("a").search("fresh", mode="keyword")
        with Ledger.open(url, embedder=WORDS) as granted:
            granted.catch_up("a")
            assert nearest(granted, "a", "fresh") == "fresh"
    finally:
        private.sql.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


@pytest.mark.parametrize("depth", ["wide", "deep", "temporal", "search"])
def test_a_fact_erased_during_a_read_is_left_out(private, hosted, depth):
    def erase_meanwhile(_):
        memory.erase(oslo)

    with Ledger.open(private.url, reranker="cohere:m") as ledger:
        memory = ledger.scope("s")
        lives(memory, "Bern", 1)
        oslo = lives(memory, "Oslo", 2, type="profile_fact").fact
        memory.remember("Ana lives well")
        hosted.objection = erase_meanwhile
        if depth == "search":
            facts = [hit.fact for hit in memory.search("Ana lives")]
        else:
            facts = memory.context("Ana lives", depth=depth).facts
    assert "Ana lives well" in [fact.text for fact in facts]
    assert oslo.id not in [fact.id for fact in facts]


def test_an_empty_search_says_why(private):
    memory = private.ledger.scope("customer/1")
    memory.remember("figs", metadata={"n": 5, "range": {"gte": 3}})

    def notes(name, **more):
        return " ".join(private.ledger.scope(name).search("figs", mode="keyword", **more).notes)

    assert "`where` has no operators" in notes("customer/1", where={"n": {"gte": 3}})
    assert notes("customer/1", where={"range": {"gte": 3}}) == ""
    assert notes("customer/1", where={"n": 4}) == notes("customer/1", as_of=0) == ""
    assert "there is no scope 'customer/2'" in notes("customer/2")
    assert "no scope fits" in notes("customer/1", also=["vendor/*"])
    assert "not a pattern" in private.ledger.scope("customer/*").context().notes[0]


@pytest.mark.one_server("a cluster has no one snapshot that shows it to be idle")
def test_a_sweep_surveys_the_scopes_that_may_have_work(private, monkeypatch):
    monkeypatch.setattr(
        "everwas.workers.scope_watch._SELECT_SNAPSHOT", "SELECT sum(turn) FROM everwas.scopes"
    )
    private.sql.execute("SELECT everwas.find_or_create_scope(generate_series(1, 300)::text)")
    private.sql.execute("INSERT INTO everwas.branches SELECT scope, 0, 'main' FROM everwas.scopes")
    runtime, surveyed, survey = private.ledger._runtime, [], Registry.work_left
    monkeypatch.setattr(Registry, "work_left", lambda *a: surveyed.extend(a[2]) or survey(*a))
    watch = Watch(runtime.registry)

    def sweep():
        surveyed.clear()
        with runtime.database.session() as session:
            return {lag.scope for lag, _, _ in watch.work_left(session)}, len(surveyed)

    assert (sweep(), sweep()) == ((set(), 300), (set(), 0))
    lives(private.ledger.scope("150"), "Bern")
    found, cost = sweep()
    assert found == {"150"} and cost <= 128
    assert [sweep() for _ in range(7)][-1] == ({"150"}, 1)
    private.ledger.catch_up()
    assert (sweep(), sweep()) == ((set(), 1), (set(), 0))

    # Work that no writer caused is found by going round.
    private.sql.execute("DELETE FROM everwas.builds")
    lives(private.ledger.scope("1"), "Bern")
    assert [sweep() for _ in range(5)][-1][0] == {"1", "150"}


def test_without_redis_a_database_error_loses_no_wake_up(private, monkeypatch):
    send, failed = Connection.rows, []

    def fail_once(*given):
        if threading.current_thread().name == "everwas" and not failed:
            failed.append(True)
            raise Unavailable("Postgres: the connection is lost")
        return send(*given)

    monkeypatch.setattr(Connection, "rows", fail_once)
    with Ledger.open(private.url, workers=True, embedder=WORDS) as ledger:
        lives(ledger.scope("s"), "Bern")
        wait_for(lambda: all(lag.current for lag in ledger.status()), 20)
    assert failed


def run_until(url, condition, env=None, embedder="local", before_exit=lambda: None):
    """Run a script that writes, and ends with its ledger open. It must exit cleanly."""
    script = f"""
import sys, time, everwas
everwas.Ledger.open({url!r}, workers=True, embedder={embedder!r}).scope("s").remember("tea")
while not ({condition}):
    time.sleep(0.001)
"""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=os.environ | (env or {}), **pipes) as process:
        try:
            before_exit()
            assert (process.communicate(b"\n", 60)[1], process.returncode) == (b"", 0)
        finally:
            process.kill()


@pytest.mark.parametrize(
    "library",
    ["onnxruntime", *(pytest.param(n, marks=pytest.mark.slow) for n in ("numpy", "fastembed"))],
)
def test_a_script_that_ends_while_the_model_loads_exits_cleanly(private, library):
    run_until(private.url, f"{library!r} in sys.modules")
    assert private.sql.execute("SELECT * FROM everwas.jobs").fetchall() == []


@pytest.mark.slow
def test_a_script_does_not_wait_for_a_model_server(private, hosted):
    hosted.gate.clear()
    asked = lambda: wait_for(hosted.embedded)  # noqa: E731
    run_until(private.url, "sys.stdin.read()", embedder="openai:m-8", before_exit=asked)
    assert private.sql.execute("SELECT * FROM everwas.jobs").fetchall() == []


class StallingHub(BaseHTTPRequestHandler):
    """Lists one file for any model, and never finishes sending it."""

    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"ETag": "e", "X-Repo-Commit": "a" * 40, "Content-Length": 999}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        if "/resolve/" in self.path:
            self.do_HEAD()
            self.server.sending.set()
            self.rfile.read(1)
            self.server.hung_up.set()
            return
        file = {"type": "file", "path": "onnx/model.onnx", "size": 999, "oid": "e"}
        model = {"id": "some/model", "sha": "a" * 40, "siblings": [{"rfilename": file["path"]}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([file] if "/tree/" in self.path else model).encode())

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_a_script_does_not_wait_for_a_download_or_leave_it_running(private, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), StallingHub) as hub:
        hub.sending, hub.hung_up = threading.Event(), threading.Event()
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "no_proxy": "127.0.0.1"}
        env |= {"EVERWAS_CACHE": str(tmp_path), "HF_HOME": str(tmp_path / "hub")}
        env |= {"HF_HUB_DOWNLOAD_TIMEOUT": "600", "HF_HUB_OFFLINE": "0"}
        try:
            sending = lambda: wait_for(hub.sending.is_set)  # noqa: E731
            run_until(private.url, "sys.stdin.read()", env, "local:some/model", sending)
            assert hub.hung_up.wait(20)
        finally:
            hub.shutdown()
    assert not list(tmp_path.glob("**/complete"))
    assert private.sql.execute("SELECT * FROM everwas.jobs").fetchall() == []
