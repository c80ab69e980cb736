"""One embedded Postgres for the whole run. Tests get a scope of their own, or a database."""

import os
import shutil
import signal
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psycopg
import pytest
from citus import Cluster
from daemons import Postgres, pgbouncer, server_folder
from helpers import serving
from hosted import Hosted
from hypothesis import settings

from everwas import Ledger
from everwas.api.bootstrap.connect import Target
from everwas.api.bootstrap.embedded.server import EmbeddedServer
from everwas.api.bootstrap.settings import Settings
from everwas.api.cli.main import run
from everwas.migrations import schema
from everwas.migrations.distribute import distribute

pytest.register_assert_rewrite("folding", "random_histories", "random_teamwork")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

DATA = os.environ.get("EVERWAS_TEST_DATA")
ADMIN_URL = os.environ.get("EVERWAS_TEST_URL")
for name in list(os.environ):
    kept = ("EVERWAS_CACHE", "EVERWAS_CONDA_CHANNEL", "EVERWAS_TEST_")
    if name.startswith("EVERWAS_") and not name.startswith(kept):
        del os.environ[name]
# A shell that runs the tests in the background makes them, and so their children, ignore Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Tests that want background work or a model ask for it.
os.environ.update(EVERWAS_WORKERS="false", EVERWAS_EMBEDDER="none")


def pytest_addoption(parser):
    on_citus = "Run on a coordinator and two workers, from the programs in EVERWAS_TEST_CITUS."
    parser.addoption("--citus", action="store_true", help=on_citus)


def pytest_runtest_setup(item):
    if item.config.getoption("citus") and (mark := item.get_closest_marker("one_server")):
        pytest.skip(mark.args[0])


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that two processes finish at about the same time."""
    slowest = ("faults", "outside", "web", "workers", "http", "ecosystem", "limits", "round_trip")
    items.sort(key=lambda item: not item.path.stem.removeprefix("test_").startswith(slowest))


def folder_in_memory():
    """A folder on a tmpfs if there is a roomy one, where `fsync` stays on and costs nothing."""
    roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 << 30
    return tempfile.TemporaryDirectory(prefix="everwas-", dir="/dev/shm" if roomy else None)


@pytest.fixture(scope="session")
def cluster(request):
    """With `--citus`, the cluster that has all the tests' databases. Otherwise None."""
    if not request.config.getoption("citus"):
        yield None
        return
    settings = {"fsync": "off", "citus.enable_unsafe_triggers": "on"}  # Tests make triggers.
    with Cluster(os.environ["EVERWAS_TEST_CITUS"], **settings) as started:
        yield started


@pytest.fixture(scope="session")
def server_urls(cluster):
    """The server's own URL, and the one by which the tests reach it, which may be a pooler's."""
    pooled = os.environ.get("EVERWAS_TEST_PGBOUNCER")
    with ExitStack() as stack:
        if cluster or ADMIN_URL:
            url = cluster.url if cluster else ADMIN_URL
        elif pooled or os.environ.get("EVERWAS_TEST_POSTGRES"):
            url = stack.enter_context(Postgres(stack.enter_context(server_folder()))).url
        else:
            server = EmbeddedServer(Settings.load(home=stack.enter_context(folder_in_memory())))
            stack.callback(server.stop)
            server.connect().close()
            url = server.url
        yield url, stack.enter_context(pgbouncer(url)) if pooled else url


@pytest.fixture(scope="session")
def on_each_server(cluster, server_urls):
    """Runs a statement about a whole database."""

    def run(sql):
        with psycopg.connect(server_urls[0], autocommit=True) as admin:
            admin.execute(sql)

    return cluster.on_each if cluster else run


@pytest.fixture(scope="session")
def make_database(cluster, server_urls, on_each_server):
    """Creates a database, with the schema unless it is to be `bare`, and returns its URL."""
    (admin_url, front_url), made = server_urls, []

    def create(template="template0", options=""):
        made.append(name := f"everwas_test_{uuid.uuid4().hex}")
        on_each_server(f"CREATE DATABASE {name} TEMPLATE {template} {options} STRATEGY FILE_COPY")
        return psycopg.conninfo.make_conninfo(front_url, dbname=name)

    # A pooler would stay connected to the template, which then could not be copied.
    create()
    template = Target(Settings.load(url=psycopg.conninfo.make_conninfo(admin_url, dbname=made[0])))
    schema.upgrade(template.connect)
    if cluster:
        cluster.join(made[0], cluster.nodes)
        distribute(template.connect, shards=4)
        cluster.freeze(made[0])
    yield lambda bare=False, options="": create("template0" if bare else made[0], options)
    if ADMIN_URL:
        for name in made:
            on_each_server(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def url(make_database):
    return make_database()


@pytest.fixture(scope="session")
def ledger(url):
    with Ledger.open(url) as opened:
        yield opened


@pytest.fixture
def scope():
    return f"scope-{uuid.uuid4().hex}"


@pytest.fixture
def memory(ledger, scope):
    return ledger.scope(scope, actor="tester")


class Private(NamedTuple):
    url: str
    ledger: Ledger
    sql: psycopg.Connection


@pytest.fixture
def private(make_database, server_urls, on_each_server):
    """A database that the test may damage, with a superuser's connection past any pooler."""
    url = make_database()
    name = psycopg.conninfo.conninfo_to_dict(url)["dbname"]
    with (
        Ledger.open(url) as opened,
        psycopg.connect(server_urls[0], dbname=name, autocommit=True) as sql,
    ):
        yield Private(url, opened, sql)
    # Citus connects in the background, and a connection that arrives late would fail the drop.
    on_each_server(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    on_each_server(f"DROP DATABASE {name} WITH (FORCE)")


class Served(NamedTuple):
    url: str
    ledger: Ledger
    address: str


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(url, capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder, against the shared database."""
    monkeypatch.setenv("EVERWAS_URL", url)
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    return lambda *arguments: Ran(run(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture(scope="module")
def served(make_database):
    """`everwas serve` on a database of the test file's own."""
    url = make_database()
    with Ledger.open(url) as opened, serving(url) as address:
        yield Served(url, opened, address)


@pytest.fixture
def hosted(monkeypatch):
    """A local stand-in for hosted models, at which the settings point."""
    with Hosted() as server:
        for name in ("OPENAI", "COHERE"):
            monkeypatch.setenv(f"EVERWAS_{name}_URL", server.url)
            monkeypatch.setenv(f"EVERWAS_{name}_KEY", "key-hunter2")
        yield server


@pytest.fixture
def data():
    if not DATA or not Path(DATA).is_dir():
        pytest.skip("EVERWAS_TEST_DATA does not name the folder with the outside histories")
    return Path(DATA)
