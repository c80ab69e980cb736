"""Behind PgBouncer in transaction mode. `EVERWAS_TEST_PGBOUNCER=1` puts any test there."""

import os
import subprocess
import sys

import psycopg
import pytest
from daemons import Postgres, find_pgbouncer, pgbouncer, server_folder
from helpers import ROOT, lives

from everwas import Ledger

pytestmark = pytest.mark.skipif(
    not find_pgbouncer() and not os.environ.get("CI"), reason="there is no pgbouncer on the PATH"
)

PREPARED = "SELECT count(*) FROM pg_prepared_statements"
SETTINGS = "SELECT name, setting FROM pg_settings"


def test_it_migrates_and_leaves_nothing_behind_on_a_shared_connection(cli, monkeypatch):
    with (
        server_folder() as folder,
        Postgres(folder) as server,
        pgbouncer(server.url, default_pool_size=1) as url,
        psycopg.connect(url, autocommit=True, prepare_threshold=None) as other,
    ):
        before = set(other.execute(SETTINGS))
        monkeypatch.setenv("EVERWAS_URL", url)
        assert cli("db", "upgrade").status == 0
        with Ledger.open() as first, Ledger.open() as second:
            for n in range(6):
                memory = (first, second)[n % 2].scope("s")
                lives(memory, n)
                assert [hit.fact.object for hit in memory.search("Ana")] == [n]
            assert memory.verify().commits == 6
        assert before <= set(other.execute(SETTINGS))
        assert other.execute(PREPARED).fetchone() == (0,)


def test_without_a_pooler_statements_are_prepared(server_urls, url):
    direct = psycopg.conninfo.make_conninfo(
        server_urls[0], dbname=psycopg.conninfo.conninfo_to_dict(url)["dbname"]
    )
    with Ledger.open(direct) as ledger:
        assert [ledger.scope("empty").head() for _ in range(3)] == [0, 0, 0]
        with ledger._database.session() as session:
            assert session.value(PREPARED) > 0


@pytest.mark.slow
def test_commits_reads_and_locks_pass_their_own_tests_there(tmp_path):
    files = [
        "tests/integration/test_commits.py",
        "tests/integration/test_reads.py",
        "tests/integration/test_locks.py",
    ]
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/run", *files]
    command += ["-p", "no:cacheprovider", "-k", "not larger_than_a_batch"]
    env = os.environ | {"EVERWAS_TEST_PGBOUNCER": "1"}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
