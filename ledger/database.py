"""Connections and transactions, and the one place where the driver's errors are translated."""

import os
import select
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, LiteralString, cast
from weakref import WeakKeyDictionary

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.pq import Format, TransactionStatus
from sqlalchemy.pool import PoolProxiedConnection, QueuePool

from .errors import EverwasError, Locked, Unavailable
from .times import BEGINNING, FOREVER, stamp

Connection = psycopg.Connection[Any]
Params = Mapping[str, Any]

# How many sessions may be open at once. Those that may wait for a model queue apart, so that they
# never keep a write waiting.
Lane = Literal["main", "models"]
_LANES: dict[Lane, int] = {"main": 32, "models": 16}
_IDLE_CONNECTIONS = 8

# Every statement here is written for one index. Left to its statistics, which know nothing of a
# new scope and lag behind a growing one, the planner would cache plans that scan whole tables.
# The settings are local to the transaction, so that they are safe behind a pooler.
_BEGIN = """
BEGIN ISOLATION LEVEL {isolation};
SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
SET LOCAL enable_sort = off; SET LOCAL enable_incremental_sort = off; SET LOCAL jit = off;
SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL lock_timeout = {lock_ms}
"""
# By default, Postgres takes two hours to notice that a client's machine has gone.
_PROBE = """
SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10;
SET LOCAL tcp_keepalives_count = 3
"""


def array(hex_strings: Iterable[str]) -> str:
    """Ids or digests as one array parameter."""
    return "{" + ",".join(hex_strings) + "}"


def translate(error: BaseException | None) -> EverwasError:
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return Locked("another writer held the lock for longer than EVERWAS_LOCK_TIMEOUT")
    if isinstance(error, psycopg.errors.DeadlockDetected):
        return Locked("two open commits were each waiting for the other's scope; this one gave way")
    if isinstance(error, psycopg.errors.IdleInTransactionSessionTimeout):
        return Locked("the commit sat idle for longer than EVERWAS_IDLE_TIMEOUT and lost its lock")
    detail = " ".join(str(error).split())
    if isinstance(error, psycopg.Error) and error.diag.message_primary:
        detail = "; ".join(filter(None, [error.diag.message_primary, error.diag.message_hint]))
    return Unavailable(f"Postgres: {detail}")


class Session:
    """One connection, inside a transaction. Ids and digests come back as hex, times in UTC."""

    def __init__(self, connection: Connection, begin: str, idle_ms: int) -> None:
        self._cursor = connection.cursor()
        self._begin = begin
        self.idle_ms = idle_ms
        self.script(begin)

    def rows(self, sql: str, params: Params | None = None) -> list[Any]:
        try:
            self._cursor.execute(cast(LiteralString, sql), params, binary=True)
            return self._cursor.fetchall() if self._cursor.rownumber is not None else []
        except psycopg.Error as error:
            raise translate(error) from error

    def value(self, sql: str, params: Params | None = None) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, params)
        return rows[0][0] if rows else None

    def commit_and_begin(self) -> None:
        self.script("COMMIT;" + self._begin)

    def commit(self) -> None:
        # Postgres answers the COMMIT of a failed transaction with a rollback, and no error.
        if self._cursor.connection.pgconn.transaction_status != TransactionStatus.INTRANS:
            raise Unavailable("the transaction had already failed, so nothing was stored")
        try:
            self.script("COMMIT")
        except Unavailable as error:
            raise Unavailable(
                f"{error}; the commit may or may not have been stored, "
                "and a write with a `key` is safe to send again"
            ) from error

    def linger(self, limit: str) -> None:
        """Let the transaction sit idle for up to `limit`, with no snapshot to hold up vacuum."""
        self.script(f"SET LOCAL idle_in_transaction_session_timeout = '{limit}';{_PROBE}")

    def rollback(self) -> None:
        """Undo all so far. The session goes on in a new transaction."""
        self.script("ROLLBACK;" + self._begin)

    def script(self, sql: str) -> None:
        """Run statements that have no parameters and no result."""
        try:
            self._cursor.execute(cast(LiteralString, sql), prepare=False)
        except psycopg.Error as error:
            raise translate(error) from error


class _Holdings(threading.local):
    def __init__(self) -> None:
        self.locks: set[tuple[int, str, str]] = set()


_holdings = _Holdings()

_sockets: WeakKeyDictionary[Connection, tuple[int, os.stat_result]] = WeakKeyDictionary()


def _disown_sockets() -> None:
    """In a forked child, put /dev/null in the place of each of the parent's connections.

    Otherwise the child could end the parent's transaction, or keep its locks after it has died.
    """
    for number, socket in list(_sockets.values()):
        with suppress(OSError):  # It has been closed, and its number may since have been reused.
            if os.path.samestat(os.fstat(number), socket):
                nothing = os.open(os.devnull, os.O_RDWR)
                os.dup2(nothing, number, inheritable=False)
                os.close(nothing)
    _sockets.clear()


os.register_at_fork(after_in_child=_disown_sockets)


class Database:
    """A pool of connections to one database. Safe across threads and `fork`."""

    def __init__(
        self, name: str, connect: Callable[[], Connection], lock_timeout: float, idle_timeout: float
    ) -> None:
        self.name = name
        self.leases: list[dict[str, Any]] = []  # Held for this process by its parent.
        self._connect = connect
        self._lock_timeout = lock_timeout
        self._idle_ms = max(1, round(idle_timeout * 1000))
        lock_ms = max(1, round(lock_timeout * 1000))
        self._begin = _BEGIN.format(isolation="READ COMMITTED", lock_ms=lock_ms)
        self._begin_snapshot = _BEGIN.format(isolation="REPEATABLE READ", lock_ms=lock_ms)
        self._closed = False
        self._start_pool()

    @contextmanager
    def session(self, *, snapshot: bool = False, lane: Lane | None = "main") -> Iterator[Session]:
        """A transaction that commits when the block ends, and rolls back if it raises.

        A second session of the same thread takes no `lane`, or it might queue behind its first.
        """
        if self._pid != os.getpid():
            self._start_pool()
        with ExitStack() as stack:
            # The holder of a lock never queues, since those ahead of it may be waiting for it.
            if lane and not _holdings.locks:
                room = self._room[lane]
                if not room.acquire(timeout=self._lock_timeout):
                    raise Locked(f"all {_LANES[lane]} connections for this work stayed busy")
                stack.callback(room.release)
            pooled = self._checkout()
            stack.callback(self._release, pooled)
            begin = self._begin_snapshot if snapshot else self._begin
            session = Session(cast(Connection, pooled.dbapi_connection), begin, self._idle_ms)
            yield session
            session.commit()

    def is_writing(self) -> bool:
        return any(held[:2] == (os.getpid(), self.name) for held in _holdings.locks)

    def refuse_self_wait(self, scope: str) -> None:
        if (os.getpid(), self.name, scope) in _holdings.locks:
            raise Locked(
                "this thread has a commit open on the scope and would wait for itself; "
                "inside `with memory.commit() as tx`, write and read through `tx`"
            )

    @contextmanager
    def writing(self, scope: str) -> Iterator[Session]:
        """A session that is going to take the lock of `scope`."""
        self.refuse_self_wait(scope)
        held, locks = (os.getpid(), self.name, scope), _holdings.locks
        with self.session() as session:
            locks.add(held)
            try:
                yield session
            finally:
                locks.discard(held)

    def close(self) -> None:
        """Close the idle connections, and from now on each one as soon as it has been used."""
        self._closed = True
        if self._pid == os.getpid():
            self._pool.dispose()

    def _start_pool(self) -> None:
        # After a fork the parent's connections are dropped unclosed: they are still the parent's.
        self._room = {lane: threading.Semaphore(size) for lane, size in _LANES.items()}
        self._pool = QueuePool(
            cast(Any, self._open),
            pool_size=_IDLE_CONNECTIONS,
            max_overflow=-1,
            reset_on_return=None,
            use_lifo=True,
        )
        self._pid = os.getpid()  # Last, or another thread would take the old pool for the new.

    def _open(self) -> Connection:
        connection = self._connect()
        _sockets[connection] = connection.fileno(), os.fstat(connection.fileno())
        connection.autocommit = True
        # A pooler hands each transaction to another backend, and may not take statements along.
        connection.prepare_threshold = None if _is_pooled(connection) else 1
        adapters = connection.adapters
        adapters.register_loader("uuid", _HexLoader)
        adapters.register_loader("bytea", _HexLoader)
        adapters.register_loader("timestamptz", _TimeLoader)
        adapters.register_dumper(datetime, _TimeDumper)
        return connection

    def _checkout(self) -> PoolProxiedConnection:
        while True:
            pooled = self._pool.connect()
            # A server has nothing to say to an idle connection but goodbye.
            poll = select.poll()
            poll.register(cast(Connection, pooled.dbapi_connection).fileno(), select.POLLIN)
            if not poll.poll(0):
                return pooled
            pooled.invalidate()

    def _release(self, pooled: PoolProxiedConnection) -> None:
        connection = cast(Connection, pooled.dbapi_connection)
        try:
            if connection.pgconn.transaction_status != TransactionStatus.IDLE:
                with suppress(psycopg.Error):  # Closing the connection rolls back as well.
                    connection.rollback()
        finally:
            if self._closed or connection.pgconn.transaction_status != TransactionStatus.IDLE:
                pooled.invalidate()
            else:
                pooled.close()


def _is_pooled(connection: Connection) -> bool:
    """At the login, a pooler gives a process id of its own making."""
    try:
        [(backend,)] = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
    except psycopg.Error as error:
        connection.close()
        raise translate(error) from error
    return backend != connection.info.backend_pid


class _HexLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return data.hex()


class _TimeLoader(Loader):
    """Ignores the connection's time zone, and reads the infinities."""

    format = Format.BINARY
    _EPOCH = datetime(2000, 1, 1, tzinfo=UTC)

    def load(self, data: Buffer) -> datetime:
        microseconds = int.from_bytes(data, signed=True)
        try:
            return self._EPOCH + timedelta(0, 0, microseconds)
        except OverflowError:
            return FOREVER if microseconds > 0 else BEGINNING


class _TimeDumper(Dumper):
    oid = psycopg.postgres.types["timestamptz"].oid

    def dump(self, obj: datetime) -> bytes:
        return stamp(obj).encode()
