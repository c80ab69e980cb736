"""`everwas db upgrade` on a ledger of format 1: what it says, whom it waits for, and a kill."""

import gzip
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psycopg
import pytest
from helpers import ROOT, wait_for
from test_formats import assert_whole

from everwas import Ledger
from everwas.api.bootstrap.connect import Target
from everwas.api.bootstrap.settings import Settings
from everwas.ledger.model.identity import name_key
from everwas.migrations import pause, schema

REVISION = "SELECT version_num FROM everwas.alembic_version"


@pytest.fixture
def old(make_database, monkeypatch, cli):
    """A connection to a ledger of format 1, at which `EVERWAS_URL` points."""
    monkeypatch.setenv("EVERWAS_URL", url := make_database(bare=True))
    with psycopg.connect(url, autocommit=True) as sql:
        dump = gzip.decompress((ROOT / "tests/format1/database.sql.gz").read_bytes())
        sql.execute(dump + b"; RESET ALL")
        yield sql


def upgrade():
    schema.upgrade(Target(Settings.load()).connect)


def test_it_says_how_long_writers_must_pause_and_then_each_step(old, cli, caplog):
    caplog.set_level("INFO", "everwas")
    assert "must pause for about 1 s" in cli("db", "upgrade", "--dry-run").out
    said = json.loads(cli("db", "upgrade", "--dry-run", "--json").out)
    assert said == {"revision": "0001", "pause_seconds": 1}
    assert old.execute(REVISION).fetchall() == [("0001",)]

    assert cli("db", "upgrade").status == 0
    first, *steps, last = caplog.messages
    assert "from 0001 to 0002. Writers and readers must pause for about 1 s" in first
    counted = [re.search(r"step (\d+) of (\d+)", step).groups() for step in steps]
    assert counted == [(str(n), str(len(steps))) for n in range(1, len(steps) + 1)] != []
    assert "pause is over" in last

    caplog.clear()
    upgrade()
    assert "is current" in cli("db", "upgrade", "--dry-run").out
    assert caplog.messages == []


def test_every_name_gets_the_key_that_a_writer_would_give_it(old):
    letters = [chr(n) for n in range(1, 0x20000) if not 0xD800 <= n < 0xE000]
    names = ["".join(letters[start : start + 127]) for start in range(0, len(letters), 127)]
    names += [None, "Works-For", "STRASSE", "Straße", "ΟΔΟΣ İ", " \u00a0_"]
    with old.cursor().copy("COPY everwas.claims FROM STDIN") as copy:
        for name, other in zip(names, reversed(names), strict=True):
            body = {"subject": name, "predicate": other}
            copy.write_row((-1, *(uuid4() for _ in range(5)), b"", b"", json.dumps(body)))
    old.execute(
        "INSERT INTO everwas.twins SELECT scope, subject_key, predicate_key, ARRAY[slot] "
        "FROM everwas.claims WHERE scope = -1"
    )
    upgrade()
    rows = old.execute(
        "SELECT body::json, subject_key, predicate_key FROM everwas.claims "
        "JOIN everwas.twins USING (scope, subject_key, predicate_key) WHERE slots = ARRAY[slot]"
    ).fetchall()
    assert len(rows) == len(names)
    for body, subject, predicate in rows:
        assert (subject.hex, predicate.hex) == tuple(map(name_key, body.values()))


def test_it_names_a_transaction_that_it_waits_for_and_lets_writers_by(old, caplog, monkeypatch):
    monkeypatch.setattr(pause, "_WAIT_SECONDS", 0.1)
    with (
        ThreadPoolExecutor() as pool,
        psycopg.connect(os.environ["EVERWAS_URL"], application_name="a dump") as dump,
    ):
        [[pid]] = dump.execute("SELECT pg_backend_pid() FROM everwas.events LIMIT 1")
        upgrading = pool.submit(upgrade)
        wait_for(lambda: f"process {pid} (a dump)" in caplog.text or upgrading.done())
        old.execute("SELECT * FROM everwas.open_head('team/one', 'main', 1000)")
        assert not upgrading.done()
    upgrading.result()
    assert old.execute(REVISION).fetchall() == [("0002",)]


@pytest.mark.slow
def test_a_kill_frees_the_writers_changes_nothing_and_it_can_be_run_again(old):
    claims = old.execute("TABLE everwas.claims").fetchall()
    # This holds the upgrade in a statement of its last step.
    old.execute("""
        CREATE FUNCTION stall() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(600); END';
        CREATE EVENT TRIGGER stall ON ddl_command_end WHEN TAG IN ('DROP PROCEDURE')
            EXECUTE FUNCTION stall()""")
    stalled = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    with subprocess.Popen([sys.executable, "-m", "everwas", "db", "upgrade"]) as process:
        try:
            wait_for(lambda: old.execute(f"SELECT 1 {stalled}").fetchall())
        finally:
            process.kill()
    old.execute("SET lock_timeout = '60s'")
    assert old.execute("SELECT head FROM everwas.open_head('team/one', 'main', 1000)").fetchone()[0]
    assert old.execute("TABLE everwas.claims").fetchall() == claims
    old.execute("DROP FUNCTION stall CASCADE")
    upgrade()
    with Ledger.open() as ledger:
        assert_whole(ledger)
