"""A commit inside the application's own transaction."""

import asyncio
from contextlib import ExitStack, contextmanager, suppress

import psycopg
import pytest
import sqlalchemy
from helpers import lives, objects
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from everwas import AsyncLedger, EverwasError, InvalidInput, Ledger, Locked

# A library's settings appear when it is first used.
SETTINGS = """
SELECT array_agg(name || '=' || setting) FROM pg_settings WHERE name !~ '^(plpgsql|hnsw|ivfflat)'
  AND name <> 'enable_self_join_elimination'  -- Citus turns this off for the whole transaction.
"""


class Application:
    """An application with a table of orders, on one of the three kinds of handle."""

    def __init__(self, handle):
        self.handle, self.commit, self.rollback = handle, handle.commit, handle.rollback
        self.run("CREATE TEMP TABLE orders (n integer)")
        self.commit()

    def run(self, sql):
        raw = isinstance(self.handle, psycopg.Connection)
        return self.handle.execute(sql if raw else sqlalchemy.text(sql))

    def value(self, sql):
        row = self.run(sql).fetchone()
        return next(iter(row.values() if isinstance(row, dict) else row))

    def order(self):
        self.run("INSERT INTO orders VALUES (1)")

    def orders(self):
        return self.value("SELECT count(*) FROM orders")


@pytest.fixture(params=["psycopg", "Connection", "Session"])
def app(request, server_urls, url):
    direct = psycopg.conninfo.conninfo_to_dict(url)["dbname"]
    with ExitStack() as stack:
        rows = {"row_factory": dict_row} if request.param == "psycopg" else {}
        handle = driver = psycopg.connect(server_urls[0], dbname=direct, **rows)
        stack.callback(driver.close)
        if request.param != "psycopg":
            engine = sqlalchemy.create_engine(
                "postgresql+psycopg://", creator=lambda: driver, poolclass=sqlalchemy.StaticPool
            )
            opened = engine.connect() if request.param == "Connection" else Session(engine)
            handle = stack.enter_context(opened)
        yield Application(handle)


@contextmanager
def block(memory, app, **more):
    with memory.commit(within=app.handle, **more) as tx:
        yield tx


def test_the_commit_stands_or_falls_with_the_transaction(app, memory):
    for ending, kept in ((app.rollback, []), (app.commit, ["Oslo"])):
        app.order()
        for city in ("Bern", "Oslo"):
            with block(memory, app) as tx:
                lives(tx, city)
                assert objects(tx.facts()) == [city]
        assert tx.result.seq == 2 and memory.head() == 0
        ending()
        assert (objects(memory.facts()), app.orders()) == (kept, len(kept))
    assert memory.verify().ok


def test_the_connections_settings_are_never_seen_changed(app, memory):
    app.run("SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '7s'")
    before = app.value(SETTINGS)
    with block(memory, app) as tx:
        lives(tx, "Bern")
        tx.facts()
        assert app.value(SETTINGS) == before
    assert app.value(SETTINGS) == before
    assert app.value("SELECT count(*) FROM pg_prepared_statements") == 0


def test_a_block_that_raises_is_undone_and_the_transaction_goes_on(app, memory):
    app.order()
    with pytest.raises(ZeroDivisionError), block(memory, app) as tx:
        lives(tx, "Bern")
        tx.facts()
        raise ZeroDivisionError
    app.commit()
    assert (app.orders(), lives(memory, "Oslo").seq, memory.verify().ok) == (1, 1, True)


def test_a_repeat_and_an_empty_block_keep_the_applications_own_work(app, memory):
    for _ in range(2):
        with block(memory, app, key="k") as tx:
            app.order()
            lives(tx, "Bern")
            tx.facts()
        app.commit()
    assert tx.result.repeated
    with block(memory, app) as tx:
        app.order()
    app.commit()
    assert (app.orders(), memory.head(), tx.result, memory.verify().ok) == (3, 1, None, True)


def test_the_lock_lasts_until_the_transaction_ends(app, memory, scope, url):
    lives(memory, "Bern")
    side = memory.branch("side")
    for city in ("Oslo", "Rome"):
        with block(side, app) as tx:
            tx.remember(subject=city, object=city)
            assert len(tx.facts()) == (2 if city == "Oslo" else 3)
    with Ledger.open(url, lock_timeout=0.1) as impatient, pytest.raises(Locked):
        lives(impatient.scope(scope), "Nice")
    app.commit()
    assert objects(side.facts()) == ["Bern", "Oslo", "Rome"]


def test_what_cannot_be_joined_is_named(memory, url, private):
    def refused(within, said, **more):
        with pytest.raises(InvalidInput, match=said), memory.commit(within=within, **more):
            pass

    refused("postgresql://", "expected a SQLAlchemy")
    refused(sqlalchemy.create_engine("sqlite://").connect(), "psycopg 3, got a sqlite3")
    with psycopg.connect(private.url) as elsewhere:
        refused(elsewhere, "another database")
    with psycopg.connect(url, autocommit=True) as connection:
        refused(connection, "autocommit")
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        refused(connection, "REPEATABLE READ")
        refused(connection, "wait", wait=True)


@pytest.mark.parametrize("sql", ["COMMIT", "ROLLBACK", "ROLLBACK TO SAVEPOINT mine"])
def test_half_a_commit_is_never_kept_whatever_the_block_does(app, memory, sql):
    errors = EverwasError, psycopg.Error, sqlalchemy.exc.SQLAlchemyError
    with pytest.raises(errors), block(memory, app) as tx:
        app.run("SAVEPOINT mine")
        lives(tx, "Bern")
        tx.facts()
        app.run(sql)
        lives(tx, "Oslo")
    with suppress(*errors):
        app.commit()
    assert (lives(memory, "Rome").seq, memory.verify().ok) == (1, True)


@pytest.mark.parametrize("kind", ["psycopg", "Session"])
def test_the_asyncio_client_joins_an_asyncio_transaction(memory, scope, url, kind):
    async def main():
        handle = driver = await psycopg.AsyncConnection.connect(url)
        if kind == "Session":
            made = asyncio.get_running_loop().create_future()
            made.set_result(driver)
            engine = create_async_engine("postgresql+psycopg://", async_creator=lambda: made)
            handle = AsyncSession(engine)
        async with await AsyncLedger.open(url) as ledger:
            for city, ending in (("Bern", handle.rollback), ("Oslo", handle.commit)):
                async with ledger.scope(scope).commit(within=handle) as tx:
                    await lives(tx, city, exclusive=False)
                await ending()
        await driver.close()

    asyncio.run(main())
    assert objects(memory.facts()) == ["Oslo"]
