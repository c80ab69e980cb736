"""Running a commit's statements in the application's own transaction, for `commit(within=)`.

The application may use its connection between any two of those statements. So the connection is
never configured: each statement runs on a cursor with everwas's adapters, after its settings have
been made and before the former ones are put back. The block is a savepoint.

Half a commit must never be kept. So the transaction cannot commit while the block is open, and a
counter in a local setting shows if a rollback has taken back any of the block's statements.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.pq import Format, TransactionStatus
from psycopg.rows import tuple_row

from ..errors import EverwasError, InvalidInput
from .adapters import register_adapters
from .connection import HAS_CITUS, Connection, Params, raise_translated
from .freshness import see_when_it_commits
from .pool import ON_EACH_NODE, ON_ONE_SERVER, Database
from .session import Session

_SERVER = "current_database()::text, pg_postmaster_start_time()"
_INSPECT = f"""
SELECT (SELECT count(*) FROM pg_cursors WHERE starts_with(name, 'everwas_block_')),
       current_setting('transaction_isolation'), {HAS_CITUS}, {_SERVER}
"""
# A setting whose value is NULL is only read. The lock on a scope changes these two itself.
_KEPT = dict.fromkeys(("idle_in_transaction_session_timeout", "synchronous_commit"))
_SWAP_SETTINGS = """
SELECT name, was, set_config(name, coalesce(value, was), true)
FROM (SELECT *, coalesce(current_setting(name, true), '') AS was
      FROM unnest(%(names)s::text[], %(values)s::text[]) given (name, value) OFFSET 0) setting
"""
# A coordinator passes on to its workers only what a SET LOCAL statement has set.
_PASS_ON_LOCK_TIMEOUT = """
DO $$
DECLARE
    was text := current_setting('citus.propagate_set_commands');
BEGIN
    SET LOCAL citus.propagate_set_commands = local;
    EXECUTE format('SET LOCAL lock_timeout = %%L', current_setting('lock_timeout'));
    PERFORM set_config('citus.propagate_set_commands', was, true);
END $$
"""
_EXPECTED = "a SQLAlchemy Session or Connection, or a psycopg connection"


@dataclass
class Loan:
    """The use of an application's connection: a way to run one statement on it and get the rows."""

    run: Callable[[str, Params], list[Any]]


class _BorrowedConnection(Connection):
    """Runs statements in one transaction of the application's, and never begins or ends one."""

    is_borrowed = True

    def __init__(self, database: Database, loan: Loan) -> None:
        self._loan = loan
        self.scope_numbers = database.scope_numbers
        [(depth, isolation, self.has_citus, *server)] = self._run(_INSPECT, {})
        self._name = f"everwas_block_{depth:d}"  # Blocks for other scopes may be open around it.
        self._counter, self._statements = f"everwas.block_{depth:d}", 0
        plans = ON_EACH_NODE if self.has_citus else ON_ONE_SERVER
        self._settings = {**database.commit_settings, **plans, **_KEPT, self._counter: None}
        if isolation != "read committed":
            raise InvalidInput(
                f"within: the transaction is {isolation.upper()}, and would not see the commits "
                "that it waits for; only READ COMMITTED will do"
            )
        if server != database.server:  # Ours may have been restarted.
            with database.session(autocommit=True) as session:
                database.server = list(session.rows(f"SELECT {_SERVER}")[0])
        if server != database.server:
            raise InvalidInput(
                f"within: the connection is to another database, {server[0]!r}, and not to the "
                f"ledger's, {database.name}"
            )
        self._run(f"DECLARE {self._name} CURSOR WITH HOLD FOR SELECT everwas.refuse_commit()", {})
        self._swap({self._counter: "0"})

    def rows(self, sql: str, params: Params | None = None) -> list[Any]:
        former = self._swap(self._settings)
        try:
            if former[self._counter] != str(self._statements):
                raise EverwasError(
                    "within: the transaction was ended or rolled back inside the block, "
                    "so nothing was stored"
                )
            rows = self._run(sql, params or {})
        except BaseException:
            with suppress(EverwasError):  # If the transaction has failed, the savepoint does this.
                self._swap(former)
            raise
        self._statements += 1
        self._swap(former | {self._counter: str(self._statements)})
        return rows

    def close(self) -> None:
        """Let the transaction commit again. The connection itself stays open."""
        self.rows(f"CLOSE {self._name}")

    def send(self, sql: str, params: Params | None = None) -> None:
        self.rows(sql, params)

    def script(self, sql: str) -> None:
        raise NotImplementedError("a borrowed connection runs one statement at a time")

    def _swap(self, settings: Mapping[str, str | None]) -> dict[str, str]:
        """Make `settings` for the transaction, and return the values that they had."""
        given = {"names": list(settings), "values": list(settings.values())}
        former = {name: was for name, was, _ in self._run(_SWAP_SETTINGS, given)}
        if self.has_citus:
            self._run(_PASS_ON_LOCK_TIMEOUT, {})
        return former

    def _run(self, sql: str, params: Params) -> list[Any]:
        try:
            return self._loan.run(sql, params)
        except (psycopg.Error, UnicodeError) as error:
            raise_translated(error)


@contextmanager
def borrowed_session(database: Database, within: Any) -> Iterator[Session]:
    """Give a session in the transaction of `within`. If the block raises, all in it is undone."""
    with _lent(within) as loan:
        connection = _BorrowedConnection(database, loan)
        session = Session(connection, "", 0, autocommit=True)
        see_when_it_commits(database, session)
        try:
            yield session
        finally:
            session.is_open = False
        connection.close()


@contextmanager
def _lent(within: Any) -> Iterator[Loan]:
    if isinstance(within, Loan):
        yield within
        return
    if is_asynchronous(within):
        raise InvalidInput("within: that is for asyncio, so use it with AsyncLedger")
    driver = within
    if hasattr(within, "begin_nested"):
        connection: Any = within.connection() if callable(within.connection) else within
        driver = connection.connection.driver_connection
    _check_driver(driver, psycopg.Connection)

    def run(sql: Any, params: Params) -> list[Any]:
        with _adapted(psycopg.Cursor(driver, row_factory=tuple_row)) as cursor:
            cursor.execute(sql, params, prepare=False)
            return [] if cursor.description is None else cursor.fetchall()

    if driver is within:
        # With no transaction open yet, psycopg's block would be one of its own, and commit.
        with _translating():
            run("SELECT", {})
    with within.transaction() if driver is within else within.begin_nested():
        if callable(getattr(within, "get_bind", None)):
            within.connection()  # A `Session` makes its savepoint only when it is next used.
        yield Loan(run)


def is_asynchronous(within: Any) -> bool:
    """Whether `within` is psycopg's or SQLAlchemy's connection or session for asyncio."""
    of_sqlalchemy = type(within).__module__.startswith("sqlalchemy.ext.asyncio")
    return of_sqlalchemy or isinstance(within, psycopg.AsyncConnection)


@asynccontextmanager
async def lent_to_a_thread(within: Any) -> AsyncIterator[Loan]:
    """Lend an asyncio connection to a thread, whose statements then run on this event loop."""
    driver, loop, over = within, asyncio.get_running_loop(), False
    if hasattr(within, "begin_nested"):
        has_driver = hasattr(within, "get_raw_connection")
        connection = within if has_driver else await within.connection()
        driver = (await connection.get_raw_connection()).driver_connection
    _check_driver(driver, psycopg.AsyncConnection)

    async def run(sql: Any, params: Params) -> list[Any]:
        if over:  # The task was cancelled, and its thread has gone on.
            raise psycopg.OperationalError("the block has ended")
        async with _adapted(psycopg.AsyncCursor(driver, row_factory=tuple_row)) as cursor:
            await cursor.execute(sql, params, prepare=False)
            return [] if cursor.description is None else await cursor.fetchall()

    if driver is within:
        with _translating():
            await run("SELECT", {})
    async with within.transaction() if driver is within else within.begin_nested():
        if callable(getattr(within, "get_bind", None)):
            await within.connection()
        try:
            yield Loan(lambda *call: asyncio.run_coroutine_threadsafe(run(*call), loop).result())
        finally:
            over = True


def _check_driver(driver: Any, kind: type) -> None:
    if not isinstance(driver, kind):
        found = f"{type(driver).__module__}.{type(driver).__qualname__}"
        raise InvalidInput(f"within: expected {_EXPECTED} that uses psycopg 3, got a {found}")
    connection: Any = driver
    if connection.autocommit and connection.info.transaction_status == TransactionStatus.IDLE:
        raise InvalidInput("within: the connection is in autocommit, with no transaction to join")


def _adapted(cursor: Any) -> Any:
    cursor.format = Format.BINARY
    register_adapters(cursor.adapters)
    return cursor


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise_translated(error)
