"""A server given by URL: its schema, and what is said when something is missing."""

import re
import socket
from dataclasses import replace

import psycopg
import pytest
from daemons import Postgres, server_folder
from helpers import in_processes, lives, wait_for

from everwas import EverwasError, InvalidInput, Ledger, Unavailable
from everwas.migrations.schema import REVISION, Server


def test_a_database_needs_an_explicit_upgrade_which_keeps_to_its_schema(
    make_database, cli, monkeypatch
):
    url = make_database(bare=True)
    monkeypatch.setenv("EVERWAS_URL", url)
    with pytest.raises(Unavailable, match="run `everwas db upgrade`"):
        Ledger.open()
    assert "everwas db upgrade" in cli("doctor").err
    upgrade = "from everwas.api.cli.main import run; sys.exit(run(['db', 'upgrade']))"
    assert set(in_processes(3, upgrade)) == {f"The schema is at {REVISION}, which is current."}
    assert cli("remember", "x", "--scope", "s").status == cli("doctor").status == 0
    with psycopg.connect(url) as sql:
        found = sql.execute("SELECT DISTINCT schemaname FROM pg_stat_user_tables").fetchall()
    assert found == [("everwas",)]


def test_a_newer_schema_is_refused(private, cli, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    private.sql.execute("UPDATE everwas.alembic_version SET version_num = '9000'")
    with pytest.raises(Unavailable, match="'9000', newer than"):
        Ledger.open()
    for command in (["db", "upgrade"], ["doctor"]):
        assert "upgrade everwas" in cli(*command).err


def test_a_database_in_another_encoding_is_refused(make_database):
    with pytest.raises(Unavailable, match="encoding is SQL_ASCII"):
        Ledger.open(make_database(bare=True, options="ENCODING 'SQL_ASCII' LOCALE 'C'"))


@pytest.mark.parametrize(
    ("lacking", "said"),
    [
        ({"postgres": (14, 9)}, "Postgres 14; 15 or later"),
        ({"pgvector": None}, "lacks the pgvector extension"),
        ({"pgvector": "0.7.4"}, "pgvector 0.7.4; 0.8 or later"),
        ({"pgvector": None, "revision": None}, "pgvector.*; and .*db upgrade"),
    ],
)
def test_all_that_a_server_lacks_is_named(lacking, said):
    fit = Server((15, 0), "UTF8", True, "0.10.0", REVISION)
    fit.require()
    with pytest.raises(Unavailable, match=said):
        replace(fit, **lacking).require()


def test_an_unreachable_server_is_an_error_with_no_password_and_no_fallback(
    cli, monkeypatch, tmp_path
):
    monkeypatch.setenv("EVERWAS_HOME", str(tmp_path / "home"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{closed.getsockname()[1]}"
        for url in (
            f"postgresql+psycopg://u:hunter2@{where}/d",
            f"mysql://u:hunter2@{where}",
            f"postgresql://u:a@hunter2@{where}/d",
            f"postgresql://u:hunter2/x@{where}/d",
        ):
            monkeypatch.setenv("EVERWAS_URL", url)
            with pytest.raises(EverwasError):
                Ledger.open()
            for command in (["doctor"], ["scopes"], ["db", "url"]):
                assert "hunter2" not in repr(cli(*command))
        with pytest.raises(Unavailable, match=f"cannot connect to Postgres \\({where}/d\\)"):
            Ledger.open(f"postgresql://{where}/d")
    assert not (tmp_path / "home").exists()


def test_production_can_forbid_the_embedded_fallback(url, monkeypatch, tmp_path):
    monkeypatch.setenv("EVERWAS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EVERWAS_EMBEDDED", "false")
    monkeypatch.setenv("EVERWAS_URL", "")
    with pytest.raises(Unavailable, match="EVERWAS_URL is not set"):
        Ledger.open()
    Ledger.open(url).close()
    assert not (tmp_path / "home").exists()


def test_a_bad_setting_is_named(url, monkeypatch):
    monkeypatch.setenv("EVERWAS_LOCK_TIMEOUT", "soon")
    with pytest.raises(InvalidInput, match="EVERWAS_LOCK_TIMEOUT"):
        Ledger.open(url)


def test_doctor_warns_of_fsync_off_and_passes(cli, monkeypatch):
    with server_folder() as folder, Postgres(folder) as server:
        monkeypatch.setenv("EVERWAS_URL", server.url)
        with psycopg.connect(server.url, autocommit=True) as sql:
            sql.execute("ALTER SYSTEM SET fsync = off")
            sql.execute("SELECT pg_reload_conf()")
            wait_for(lambda: sql.execute("SHOW fsync").fetchone() == ("off",))
        assert cli("db", "upgrade").status == 0
        ran = cli("doctor")
    assert ran.status == 0
    assert re.search(r"note +durability +fsync is off", ran.out)


def test_doctor_shows_lag_until_it_is_caught_up(private, cli, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    lives(private.ledger.scope("s"), "Bern")
    lives(private.ledger.scope("s"), "Oslo")
    ran = cli("doctor")
    assert ran.status == 0
    assert "state lags by 2 commits" in ran.out
    private.ledger.catch_up()
    assert "no lag" in cli("doctor").out


def test_doctor_names_a_text_that_the_model_would_not_embed(private, cli, monkeypatch, hosted):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    monkeypatch.setenv("EVERWAS_EMBEDDER", "openai:m-32")
    hosted.poison = "pizza"
    with Ledger.open() as ledger:
        ledger.scope("s").remember("I like tea")
        refused = ledger.scope("s").remember("pizza").fact
        ledger.catch_up()
    ran = cli("doctor")
    assert (ran.status, refused.short_id in ran.out) == (0, True)
