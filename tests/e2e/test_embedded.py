"""The embedded server, from nothing and after crashes."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import psycopg
import pytest
from helpers import in_processes, lives, objects, slow, wait_for

from everwas import Ledger, Unavailable
from everwas.api.bootstrap.embedded.programs import postgres_programs
from everwas.api.bootstrap.embedded.server import EmbeddedServer
from everwas.api.bootstrap.settings import Settings


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Not yet started, in a closed folder whose path is long and awkward."""
    monkeypatch.setenv("EVERWAS_HOME", str(tmp_path / "a 'home', $with \"%20\" ü" / ("long" * 20)))
    server = EmbeddedServer(Settings.load())
    yield server
    server.stop()


def postmaster(server):
    return int((server.data / "postmaster.pid").read_text().split()[0])


def stopped(server):
    with server._if_stopped() as lock:
        return lock is not None


@pytest.mark.parametrize("count", [3, slow(6)])
def test_processes_that_start_at_once_share_one_server(server, count):
    code = "print(Ledger.open().scope('s').remember(sys.argv[1]).seq)"
    assert sorted(in_processes(count, code)) == list("123456"[:count])


def test_a_home_that_is_given_goes_before_the_url_setting(server, private, monkeypatch):
    home = Settings.load().home
    monkeypatch.setenv("EVERWAS_URL", private.url)
    with Ledger.open(home=home) as ledger:
        ledger.scope("s").remember("local")
    assert private.ledger.scopes() == [] and not stopped(server)


def test_it_is_durable_and_private(server, tmp_path):
    modes = [folder.stat().st_mode for folder in (tmp_path, *tmp_path.parents)]
    Ledger.open().close()
    with psycopg.connect(server.url) as sql:
        shown = {
            name: sql.execute(f"SHOW {name}").fetchone()[0]
            for name in ("fsync", "synchronous_commit", "full_page_writes", "listen_addresses")
        }
        sockets = Path(sql.info.host)
    assert shown == {
        "fsync": "on",
        "synchronous_commit": "on",
        "full_page_writes": "on",
        "listen_addresses": "",
    }
    for folder in (server.folder, sockets.parent):
        assert (folder.stat().st_uid, folder.stat().st_mode & 0o777) == (os.geteuid(), 0o700)
    assert server.data.stat().st_uid != 0
    assert modes == [folder.stat().st_mode for folder in (tmp_path, *tmp_path.parents)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs Postgres under another account")
def test_other_processes_of_the_servers_account_cannot_get_at_it(server):
    Ledger.open().close()
    owner = server.data.stat().st_uid
    for path in (server.data, f"/proc/{postmaster(server)}/cwd/"):
        listed = subprocess.run(
            ["ls", path], user=owner, group=owner, extra_groups=[], capture_output=True
        )
        assert b"Permission denied" in listed.stderr


def test_it_comes_back_after_a_kill_even_for_an_open_ledger(server):
    with Ledger.open() as ledger:
        memory = ledger.scope("s")
        for city in ("Bern", "Oslo"):
            lives(memory, city)
            os.kill(postmaster(server), signal.SIGKILL)
            wait_for(lambda: stopped(server))
            assert objects(memory.facts()) == [city]
        os.kill(postmaster(server), signal.SIGKILL)
    with Ledger.open() as ledger:
        assert ledger.scope("s").verify().commits == 2


def test_it_comes_back_after_a_reboot_that_gave_its_process_id_to_another(server):
    with Ledger.open() as ledger:
        lives(ledger.scope("s"), "Bern")
    stale = (server.data / "postmaster.pid").read_text().split("\n", 1)[1]
    os.kill(postmaster(server), signal.SIGKILL)
    wait_for(lambda: stopped(server))
    shutil.rmtree(server._sockets().parent)
    user = server.data.stat().st_uid
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user) as stranger:
        (server.data / "postmaster.pid").write_text(f"{stranger.pid}\n{stale}")
        assert not server.stop()
        with Ledger.open() as ledger:
            assert objects(ledger.scope("s").facts()) == ["Bern"]
        assert stranger.poll() is None


def test_db_url_starts_it_and_db_stop_stops_it(server, cli, monkeypatch):
    monkeypatch.delenv("EVERWAS_URL")
    assert "not running" in cli("db", "stop").out
    with Ledger.open(cli("db", "url").out.strip()) as ledger:
        lives(ledger.scope("s"), "Bern")
    assert "Stopped" in cli("db", "stop").out
    assert stopped(server)
    assert "Bern" in cli("facts").out


def test_variables_meant_for_another_postgres_do_no_harm(server, monkeypatch):
    for name, value in {
        "PGPORT": "1",
        "PGUSER": "x",
        "PGDATABASE": "x",
        "PGDATA": "/x",
        "PGSSLMODE": "require",
        "PGOPTIONS": "-c nonsense=1",
        "LC_ALL": "xx_XX.broken",
    }.items():
        monkeypatch.setenv(name, value)
    with Ledger.open() as ledger:
        assert lives(ledger.scope("s"), "Zürich").seq == 1


def test_a_server_that_cannot_start_says_why(server):
    Ledger.open().close()
    server.stop()
    with (server.data / "postgresql.conf").open("a") as conf:
        conf.write("nonsense = 1\n")
    with pytest.raises(Unavailable, match=r"did not start: .*postgresql\.conf.*server\.log"):
        Ledger.open()


def test_a_failed_download_says_what_to_do_also_inside_an_event_loop(tmp_path):
    async def install(channel):
        postgres_programs(tmp_path / "cache", channel)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match=r"could not download.*EVERWAS_CONDA_CHANNEL"):
            asyncio.run(install(f"http://127.0.0.1:{closed.getsockname()[1]}/channel"))
