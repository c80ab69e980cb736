"""The pools: their bounds, their threads, and what they do with connections that have gone."""

import gc
import signal
import threading
from contextlib import ExitStack

import pytest
from helpers import wait_for

from everwas import Ledger, Locked, Unavailable
from everwas.api.bootstrap.connect import Target
from everwas.api.bootstrap.settings import Settings
from everwas.ledger.db import pool

BACKEND = "SELECT pg_backend_pid()"


@pytest.fixture
def database(private, monkeypatch):
    """A database whose bounded pools have one place each."""
    monkeypatch.setitem(pool._POOL_SIZES, "main", 1)
    monkeypatch.setitem(pool._POOL_SIZES, "models", 1)
    made = Target(Settings.load(url=private.url, lock_timeout=0.1)).database()
    yield made
    made.close()


def test_a_full_pool_refuses_but_holds_up_neither_the_other_nor_a_locks_holder(database):
    with database.session(pool="models"), database.writing("s"), database.session() as inner:
        assert inner.value("SELECT 1") == 1
    with database.session(), pytest.raises(Locked, match="all 1 connections"), database.session():
        pass


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # The lost connection is collected.
def test_ctrl_c_while_queueing_loses_no_place(database):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with database.session(), pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with database.session():
            pass
    signal.signal(signal.SIGALRM, previous)
    gc.collect()
    with database.session() as session:
        assert session.value("SELECT 1") == 1


def test_a_connection_that_the_server_closed_is_replaced_in_silence(database, private, caplog):
    with database.session() as session:
        first = session.value(BACKEND)
    private.sql.execute("SELECT pg_terminate_backend(%s::integer, 10000)", [first])
    with database.session() as session:
        assert session.value(BACKEND) != first
    assert not caplog.records


def test_a_lone_thread_keeps_to_one_connection(url):
    database, backends = Target(Settings.load(url=url)).database(), set()
    for _ in range(4):
        with database.session() as session:
            backends.add(session._connection)
    database.close()
    assert len(backends) == 1


def test_a_rollback_keeps_the_prepared_statements(database):
    with database.session() as session:
        count = "SELECT count(*) FROM pg_prepared_statements"
        before = [session.value(count) for _ in range(3)][-1]
        session.rollback()
        assert session.value(count) == before


def test_the_error_of_a_statement_that_was_sent_ahead_is_raised_by_the_next(database):
    with pytest.raises(Unavailable, match="division by zero"), database.session() as session:
        session.send("SELECT 1 / %(n)s FROM pg_sleep(0.05)", {"n": 0})
    with pytest.raises(KeyError), database.session() as session:
        session.send("SELECT pg_sleep(600)")
        raise KeyError
    with database.session() as session:
        assert session.value("SELECT 1") == 1


def test_an_unreachable_server_is_named_by_every_call_and_nothing_is_logged(tmp_path, caplog):
    url = f"postgresql://user:hunter2@/db?host={tmp_path}"
    database = Target(Settings.load(url=url)).database()
    for _ in range(40):
        with pytest.raises(Unavailable, match="cannot connect"), database.session():
            pass
    database.close()
    assert not caplog.records


def test_closing_leaves_no_thread_and_no_connection(private):
    others = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'closing'"
    before = set(threading.enumerate())
    with Ledger.open(f"{private.url} application_name=closing") as ledger, ExitStack() as stack:
        for name in ("main", "main", "models", "overflow"):
            stack.enter_context(ledger._database.session(pool=name))
    assert ledger.scope("s").remember("A closed ledger still serves a late call").seq == 1
    assert set(threading.enumerate()) <= before
    wait_for(lambda: private.sql.execute(others).fetchone() == (0,))
