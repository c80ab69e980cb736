"""No password, key or token shows in an error, a log, a report or the database."""

import base64
import logging
import socket
import subprocess
import sys
import traceback

import httpx
import pytest
from helpers import wait_for
from psycopg.conninfo import make_conninfo

from everwas import EverwasError, Ledger
from everwas.api.bootstrap.settings import Settings
from everwas.workers.models.hosted import Service

SECRET = "hunter2"


@pytest.fixture
def port(caplog):
    """A port of the test's own, at which nobody listens. All logs are turned up."""
    caplog.set_level(logging.DEBUG)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed.getsockname()[1]
    assert SECRET not in "".join(record.getMessage() for record in caplog.get_records("call"))


def failure(call, *arguments, **keywords):
    """All that a traceback would show of the error."""
    with pytest.raises(EverwasError) as raised:
        call(*arguments, **keywords)
    return "".join(traceback.format_exception(raised.value)) + repr(raised.value)


def everything_in(sql):
    tables = sql.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'everwas'").fetchall()
    return str([sql.execute(f"SELECT t::text FROM everwas.{t} t").fetchall() for (t,) in tables])


# Where a password is misread, what then passes for the host is still the test's own port.
POSTGRES_URLS = [
    "postgresql://u:hunter2@{at}/d",
    "postgres://u:hunter2%40@{at}/d?sslmode=nonsense",
    "postgresql+psycopg://u:hunter2@{at}/d",
    "postgresql://{at}/d?password=hunter2&sslpassword=hunter2",
    "postgresql://{at}/d&password=hunter2",
    "postgresql://{at}/d?passwort=hunter2",
    "postgresql://u:hunter2%zz@{at}/d",
    "postgresql://u:hunter2@[::1/d",
    "postgresql://{at}/hunter2@{at}/d",
    "postgresql://u:a@{at}/hunter2@{at}/d",
]
OTHER_FORMS = [
    "host=127.0.0.1 port={port} password=hunter2",
    "host=127.0.0.1 port={port} password='a hunter2",
    "host=127.0.0.1 port={port} password=a hunter2",
    "host=127.0.0.1 port={port} dbname= password=hunter2",
    "host=127.0.0.1 port= password=hunter2",
    "host=127.0.0.1 port={port} dbname=d;Password=hunter2",
    "host=127.0.0.1 port={port} dbname=postgresql://u:hunter2@{at}/d",
    "jdbc:postgresql://{at}/d?password=hunter2",
    "postgresql:/u:hunter2@{at}/d",
]


@pytest.mark.parametrize("form", POSTGRES_URLS + OTHER_FORMS)
def test_a_database_url_that_fails(form, port, cli, monkeypatch):
    url = form.format(at=f"127.0.0.1:{port}", port=port)
    monkeypatch.setenv("EVERWAS_URL", url)
    shown = [failure(Ledger.open), failure(Ledger.open, url), cli("db", "url")]
    shown += (cli(command) for command in ("doctor", "status"))
    assert SECRET not in str(shown)


def test_a_database_url_that_works(private, port, cli, monkeypatch):
    url = make_conninfo(private.url, sslpassword=SECRET)
    monkeypatch.setenv(
        "EVERWAS_URL", url if "password=" in private.url else f"{url} password={SECRET}"
    )
    with Ledger.open() as ledger:
        ledger.scope("s").remember("x")
        shown = [vars(ledger), vars(ledger.scope("s")), Settings.load(), everything_in(private.sql)]
    ran = [cli("doctor", "--json"), cli("status"), cli("db", "url")]
    assert ["fsync" in ran[0].out, ran[1].status, ran[2].status] == [True, 0, 0]
    assert SECRET not in repr([shown, ran])


@pytest.mark.parametrize(
    "form",
    [
        *("redis://:hunter2@{at}/0", "rediss://u:hunter2@{at}", "redis://{at}?password=hunter2"),
        *("redis://:hunter2/x@{at}", "redis://{at}#hunter2@{at}", "redis://:hunter2[@{at}"),
        *("redis://{at}?passwort=hunter2", "redis://{at}?db=hunter2", "reddis://:hunter2@{at}"),
    ],
)
def test_a_redis_url(form, port, cli, monkeypatch):
    monkeypatch.setenv("EVERWAS_REDIS_URL", form.format(at=f"127.0.0.1:{port}"))
    ran = cli("doctor")
    assert (ran.status, "redis" in ran.err.lower(), "bug" in ran.err) == (2, True, False)
    assert SECRET not in str(ran)


def test_a_write_while_redis_is_away(url, scope, port):
    with Ledger.open(url, redis_url=f"redis://:{SECRET}@127.0.0.1:{port}") as ledger:
        assert ledger.scope(scope).remember("x").seq == 1


@pytest.mark.parametrize(
    ("form", "key"),
    [
        ("http://{at}/v1", 'sk-a/"b+hunter2\n'),
        ("http://u:hunter2@{at}/v1", ""),
        ("http://{at}/v1?api-version=1&key=hunter2", ""),
    ],
)
def test_a_model_server_that_repeats_the_key(form, key, private, hosted, port, cli, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    monkeypatch.setenv("EVERWAS_OPENAI_URL", form.format(at=f"127.0.0.1:{hosted.server_port}"))
    monkeypatch.setenv("EVERWAS_OPENAI_KEY", key)
    monkeypatch.setenv("EVERWAS_EMBEDDER", "openai:m-8")
    monkeypatch.setenv("EVERWAS_JOB_ATTEMPTS", "1")
    hosted.reply = None if key or "u:" in form else {"error": f"no such key: {SECRET}"}
    with Ledger.open(extractor="small") as ledger:
        memory = ledger.scope("s")
        memory.remember("tea")
        shown = [failure(memory.add, "I keep bees"), failure(ledger.catch_up)]
        shown += memory.search("tea", reranker="chat:m").notes, ledger.status(), Settings.load()
    shown += cli("status"), cli("doctor"), everything_in(private.sql)
    assert "answered 500" in str(shown)
    assert hosted.requests[0][0] == "/v1/chat/completions" + "".join(form.partition("?")[1:])
    for spelling in (SECRET, base64.b64encode(f"u:{SECRET}".encode()).decode()):
        assert spelling not in str(shown)


def test_a_key_in_a_reply_that_succeeds(private, hosted, port):
    hosted.script = ['Your key is key-hunter2. {"items": []}']
    with Ledger.open(private.url, extractor="small") as ledger:
        assert ledger.scope("s").add("I keep bees").extraction.state == "done"
    assert SECRET not in everything_in(private.sql)
    hosted.reply = {"data": [{"embedding": [f"key-{SECRET}"]}]}
    service = Service(f"{hosted.url}?key={SECRET}", f"key-{SECRET}", 5)
    assert SECRET not in failure(service.embed, "m-2", ["a"]) + repr(service)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *(("URL", form) for form in ("http://{at}/hunter2@{at}", "http://u:hunter2[@{at}")),
        *(("URL", form) for form in ("u:hunter2@{at}", "http://u:hunter2#@{at}")),
        *(("KEY", form) for form in ("hunter2\nx", "hunter2é")),
    ],
)
def test_a_malformed_model_setting(name, form, url, port, monkeypatch):
    monkeypatch.setenv(f"EVERWAS_COHERE_{name}", form.format(at=f"127.0.0.1:{port}"))
    shown = failure(Ledger.open, url)
    assert (f"EVERWAS_COHERE_{name}" in shown, SECRET in shown) == (True, False)


GIT_URLS = ["http://u:hunter2@{at}/r", "https://hunter2@{at}/r", "http://u:hunter2%40@{at}/r"]
GIT_URLS += ["http://{at}/r?token=hunter2", "http://{at}/hunter2@{at}/r", "git://u:a@hunter2@{at}"]


@pytest.mark.parametrize("form", GIT_URLS)
def test_a_git_url(form, private, port, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    remote, memory = form.format(at=f"127.0.0.1:{port}"), private.ledger.scope("s")
    memory.remember("x")
    calls = memory.push, memory.pull, memory.set_mirror, private.ledger.clone
    assert SECRET not in str([failure(call, remote) for call in calls])
    assert SECRET not in everything_in(private.sql)


@pytest.mark.parametrize(
    "form",
    [
        *POSTGRES_URLS,
        *("bolt://neo4j:hunter2@{at}", "bolt://neo4j:hunter2/x@{at}", "neo4j://u:hunter2#@{at}"),
        *("bolt://{at}/hunter2@{at}", "bolt://{at}?password=hunter2", "mysql://u:hunter2@{at}"),
        *("host=127.0.0.1 password=hunter2", "bolt:/u:hunter2@{at}"),
    ],
)
def test_another_stores_url(form, ledger, memory, port, cli):
    source = form.format(at=f"127.0.0.1:{port}")
    shown = [failure(ledger.import_store, source), cli("import", source, "--scope", "s")]
    assert SECRET not in str(shown)


def test_a_token(private, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    token = private.ledger.create_token("a", scopes=["s"], rights="write")
    command, log = [sys.executable, "-m", "everwas", "serve", "--port", "0"], tmp_path / "log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            wait_for(lambda: log.read_text().endswith("\n"))
            address = log.read_text().split()[-1]
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as api:
                good = {"Authorization": f"Bearer {token.secret}"}
                answers = [
                    api.post("/v1/remember?scope=s", json={"text": "x"}, headers=good),
                    api.get("/v1/facts?scope=other", headers=good),
                    api.get(f"/v1/facts?scope=s&token={token.secret}", headers=good),
                    api.get("/v1/facts?scope=s", headers={"Authorization": token.secret}),
                    api.post(f"/mcp?token={token.secret}", content="{", headers=good),
                    api.get(f"/{token.secret}"),
                    api.get("/metrics", headers=good),
                ]
        finally:
            server.terminate()
    assert [answer.status_code for answer in answers[:4]] == [200, 403, 400, 401]
    shown = [(answer.text, answer.headers) for answer in answers]
    shown += token, log.read_text(), failure(private.ledger.revoke_token, token.secret + "0")
    shown += cli("token", "list", "--json"), cli("token", "revoke", token.secret), cli("doctor")
    assert token.secret[-40:] not in str([shown, everything_in(private.sql)])
