"""One connection to Postgres: runs statements, and translates the driver's errors."""

import os
import select
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from sys import getsizeof
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import psycopg
from pgvector.psycopg.vector import register_vector_info
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.types import TypeInfo

from ..base.display import printable
from ..errors import Conflict, EverwasError, InvalidInput, Locked, Unavailable
from .adapters import register_adapters

DriverConnection = psycopg.Connection[Any]
Params = Mapping[str, Any]

HAS_CITUS = "EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')"
_MOST_PREPARED = 400
_HELD = "EW001"  # The SQLSTATE of `everwas.refuse_if_held`.
# pgvector's `register_vector` takes four round trips, and only looks on the search path.
_SELECT_BACKEND_AND_VECTOR_TYPE = f"""
SELECT pg_backend_pid(), {HAS_CITUS}, t.oid, t.typarray
FROM (SELECT) one_row
LEFT JOIN pg_extension e ON e.extname = 'vector'
LEFT JOIN pg_type t ON (t.typname, t.typnamespace) = ('vector', e.extnamespace)
"""
_SCHEMA_DIFFERS = (
    psycopg.errors.UndefinedColumn,
    psycopg.errors.UndefinedFunction,
    psycopg.errors.UndefinedTable,
)


def translate(error: BaseException | None) -> EverwasError:
    """Return the everwas error that stands for an error of the driver."""
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return Locked("another writer held the lock for longer than EVERWAS_LOCK_TIMEOUT")
    if isinstance(error, psycopg.errors.DeadlockDetected):
        return Locked("two open commits were each waiting for the other's scope; this one gave way")
    if isinstance(error, psycopg.errors.IdleInTransactionSessionTimeout):
        return Locked("the commit sat idle for longer than EVERWAS_IDLE_TIMEOUT and lost its lock")
    if isinstance(error, psycopg.Error) and error.sqlstate == _HELD:
        return Conflict(printable(str(error.diag.message_primary)))
    detail = " ".join(str(error).split())
    if isinstance(error, psycopg.Error) and error.diag.message_primary:
        detail = "; ".join(filter(None, [error.diag.message_primary, error.diag.message_hint]))
    if isinstance(error, _SCHEMA_DIFFERS):
        detail += "; if the schema has been upgraded, upgrade everwas and restart this process"
    return Unavailable(f"Postgres: {detail}")


class Connection:
    """A psycopg connection that has everwas's adapters and raises everwas's errors.

    The driver is in autocommit mode, because `Session` begins and ends transactions itself.
    """

    is_borrowed = False

    def __init__(self, driver: DriverConnection, scope_numbers: dict[str, int]) -> None:
        self._driver = driver
        self.scope_numbers = scope_numbers  # Shared by all the connections to one database.
        _sockets[driver] = driver.fileno(), os.fstat(driver.fileno())
        self._readable = select.poll()
        self._readable.register(driver.fileno(), select.POLLIN)
        self._pipeline: ExitStack | None = None  # Open while a statement from `send` runs.
        driver.autocommit = True
        self._cursor = driver.cursor(binary=True)
        [(backend, self.has_citus, vector_oid, array_oid)] = self.rows(
            _SELECT_BACKEND_AND_VECTOR_TYPE
        )

        # At the login, a pooler such as PgBouncer gives a process id of its own making. It hands
        # each transaction to another backend, and may not take prepared statements along.
        self.behind_pooler: bool = backend != driver.info.backend_pid
        driver.prepare_threshold = None if self.behind_pooler else 1
        driver.prepared_max = _MOST_PREPARED

        register_adapters(driver.adapters)
        self.has_pgvector = vector_oid is not None
        if self.has_pgvector:
            register_vector_info(driver, TypeInfo("vector", vector_oid, array_oid))
        self._cursor = driver.cursor(binary=True)  # A cursor copies the adapters when it is made.

    @property
    def status(self) -> int:
        """The connection's `TransactionStatus`."""
        return self._driver.pgconn.transaction_status

    def has_hung_up(self) -> bool:
        """Tell, without a round trip, whether the server has closed this idle connection.

        A server sends nothing to an idle connection but the notice that it is closing.
        """
        return bool(self._readable.poll(0))

    def rows(self, sql: str, params: Params | None = None) -> list[Any]:
        """Run one statement, and return its rows as tuples."""
        if self._pipeline:
            self.wait()
        cursor, params = self._cursor, params or {}
        try:
            cursor.execute(sql, params)  # pyright: ignore
            rows = [] if cursor.rownumber is None else cursor.fetchall()
        except (psycopg.Error, UnicodeError) as error:
            raise_translated(error)
        # One cursor serves every statement, since making one costs as much as a short query. But
        # it would hold on to its last result and parameters, however large.
        if cursor.pgresult:
            cursor.pgresult.clear()
        if sum(map(getsizeof, params.values())) > 2**16:
            self._cursor = self._driver.cursor(binary=True)
        return rows

    def send(self, sql: str, params: Params | None = None) -> None:
        """Start a statement and return at once, so that Python can work while Postgres does.

        If the statement fails, the next call on this connection raises its error.
        """
        self.wait()
        try:
            self._pipeline = ExitStack()
            self._pipeline.enter_context(self._driver.pipeline())
            self._driver.execute(sql, params or {})  # pyright: ignore
        except (psycopg.Error, UnicodeError) as error:
            raise_translated(error)

    def wait(self) -> None:
        """Wait for the statement that `send` started, if there is one."""
        if self._pipeline:
            try:
                self._pipeline.close()
            except psycopg.Error as error:
                raise translate(error) from error
            self._pipeline = None

    def script(self, sql: str) -> None:
        """Run statements that have no parameters, and discard their results."""
        self.wait()
        try:
            self._cursor.execute(sql, prepare=False, binary=False)  # pyright: ignore
        except psycopg.Error as error:
            raise translate(error) from error

    def rollback(self, then: str = "") -> None:
        """Cancel a running statement, undo the open transaction, and run the script `then`."""
        if self.status == TransactionStatus.ACTIVE and self._driver in _sockets:
            with suppress(psycopg.Error):
                self._driver.cancel_safe(timeout=2)
        with suppress(EverwasError):
            self.wait()
        if self.status == TransactionStatus.ACTIVE:
            # libpq would wait for the interrupted statement, and not even Ctrl-C could end that.
            self.close()
        # A cursor that sees a ROLLBACK drops every prepared statement, in case DDL was undone.
        # Each refused write and each preview rolls back, so this statement bypasses the cursor.
        try:
            result = self._driver.pgconn.exec_(f"ROLLBACK;{then}".encode())
            if result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.OperationalError(result.get_error_message())
        except psycopg.Error as error:
            raise translate(error) from error

    def close(self) -> None:
        """Close the connection, which rolls back an open transaction."""
        self._driver.close()


def raise_translated(error: Exception) -> NoReturn:
    # An error with no SQLSTATE is from adapting a parameter, and may quote that parameter.
    if not isinstance(error, psycopg.Error) or (
        isinstance(error, psycopg.DataError) and error.sqlstate is None
    ):
        raise InvalidInput("a NUL character or a lone surrogate cannot be stored") from None
    raise translate(error) from error


_sockets: WeakKeyDictionary[DriverConnection, tuple[int, os.stat_result]] = WeakKeyDictionary()


def _disown_sockets() -> None:
    """In a forked child, put /dev/null in the place of each of the parent's connections.

    Otherwise the child could end the parent's transaction, or keep its locks after it has died.
    """
    for number, socket in list(_sockets.values()):
        with suppress(OSError):  # A closed socket's number may have been reused.
            if os.path.samestat(os.fstat(number), socket):
                nothing = os.open(os.devnull, os.O_RDWR)
                os.dup2(nothing, number, inheritable=False)
                os.close(nothing)
    _sockets.clear()


os.register_at_fork(after_in_child=_disown_sockets)
