"""`Database`, which hands out sessions, and the pools of connections behind it."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from ..errors import EverwasError, Locked
from .connection import Connection, DriverConnection
from .freshness import see_all_writes
from .session import Session

# Work that may wait for a model or a remote has its own pool, so that it never keeps a write
# waiting. A thread that already has a session takes any further one from "overflow", which has no
# bound, because it could otherwise queue behind threads that are waiting for its first session.
PoolName = Literal["main", "models", "overflow"]
_POOL_SIZES: dict[PoolName, int] = {"main": 32, "models": 16, "overflow": sys.maxsize}
_SHRINK_SECONDS = 5  # A pool closes one connection for each such period in which it had one spare.
_IDLE = TransactionStatus.IDLE.value

# Each statement is written for one index. Left to its statistics, which know nothing of a new
# scope and lag behind a growing one, the planner would cache plans that scan whole tables.
PLANNER_SETTINGS = {
    **dict.fromkeys(("enable_seqscan", "enable_bitmapscan", "jit"), "off"),
    **dict.fromkeys(("enable_sort", "enable_incremental_sort"), "off"),
    "max_parallel_workers_per_gather": "0",
}
ON_ONE_SERVER = {"plan_cache_mode": "force_generic_plan"}
# Citus has to see a statement's values to know which worker it is for. And on a worker, Citus 14.0
# leaks memory each time that a function runs a generic plan (citusdata/citus#8824). It sends a
# time to a worker as text, which only in ISO's style means the same to every server.
ON_EACH_NODE = {"plan_cache_mode": "force_custom_plan", "datestyle": "ISO"}
_ON_THE_COORDINATOR = {
    "citus.propagate_set_commands": "local",
    # One connection to each worker, so that a transaction has one snapshot there.
    "citus.multi_shard_modify_mode": "sequential",
}
_SETTINGS = {
    "default_transaction_isolation": "'read committed'",
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.ef_search": "100",
    "hnsw.scan_mem_multiplier": "8",
}
_PUT_PGVECTOR_ON_SEARCH_PATH = """
SELECT set_config('search_path', extnamespace::regnamespace::text, {})
FROM pg_extension WHERE extname = 'vector'
"""


class _Scripts(NamedTuple):
    """The SQL that makes a connection's settings.

    They are made once for the connection, unless a pooler hands each transaction to another. A
    coordinator passes on to its workers only what is set for the transaction.
    """

    for_connection: str
    for_transaction: str
    for_workers: str

    @classmethod
    def of(cls, settings: dict[str, str], has_citus: bool) -> "_Scripts":
        def script(extent: str, settings: dict[str, str]) -> str:
            return "".join(f"SET {extent} {name} = {value};" for name, value in settings.items())

        settings = settings | (ON_EACH_NODE if has_citus else ON_ONE_SERVER)
        own = (_ON_THE_COORDINATOR if has_citus else {}) | settings
        return cls(
            script("SESSION", own) + _PUT_PGVECTOR_ON_SEARCH_PATH.format(False),
            # In a block, each SET is passed on by itself, and not with the rest of the script.
            f";DO $$BEGIN {script('LOCAL', own)} END$$;{_PUT_PGVECTOR_ON_SEARCH_PATH.format(True)}",
            f";DO $$BEGIN {script('LOCAL', settings)} END$$" if has_citus else "",
        )


class _Place:
    """A place in a pool, which holds a connection once it has been used.

    psycopg_pool connects on a thread of its own, and if that fails it logs the error and tries
    again until the caller times out. So the pool is given places to manage instead, and the caller
    connects. An unreachable server is then reported at once and with the reason, and the embedded
    server is only ever started for a caller that is waiting for it.
    """

    # The pool reads this and calls `close`. A place always goes back with no transaction open.
    pgconn = SimpleNamespace(transaction_status=TransactionStatus.IDLE)

    def __init__(self) -> None:
        self.connection: Connection | None = None
        self.when_lost: weakref.finalize[Any, Any] | None = None

    @classmethod
    def connect(cls, _conninfo: str, *, lost: list[None]) -> "_Place":
        """Make a place for a pool, which is noted in `lost` if it is freed without being closed."""
        place = cls()
        place.when_lost = weakref.finalize(place, lost.append, None)
        return place

    def disconnect(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            connection.close()

    def close(self) -> None:
        if self.when_lost:
            self.when_lost.detach()
        self.disconnect()


class _Pool(ConnectionPool[Any]):
    """A pool of places that makes up for those that an exception kept from being returned."""

    def __init__(self, name: PoolName) -> None:
        self._lost: list[None] = []
        super().__init__(
            connection_class=_Place,
            kwargs={"lost": self._lost},
            name=f"everwas-{name}",
            min_size=0,
            max_size=_POOL_SIZES[name],
            max_idle=_SHRINK_SECONDS,
            num_workers=1,
            open=False,
        )

    def take(self, timeout: float) -> _Place:
        """Return a free place, after waiting in turn for at most `timeout` seconds."""
        if self.closed:
            with suppress(PoolClosed):  # A pool that was closed stays closed.
                self.open()
        while self._lost:
            with suppress(IndexError):
                self._lost.pop()
                self.resize(self.min_size, self.max_size + 1)
        place = self.getconn(timeout)
        # The minimum is raised only now. A pool that is still filling when it is first asked adds
        # a second place, and a lone thread would then alternate between two connections.
        if not self.min_size:
            self.resize(1, self.max_size)
        return place

    def __del__(self) -> None:
        """Do nothing. The inherited method would wait for threads that a forked child lacks."""


def _close_pools(pools: dict[tuple[int, PoolName], _Pool]) -> None:
    for (pid, _), pool in list(pools.items()):
        if pid == os.getpid():
            # The garbage collector may call this on a pool's own thread, which cannot be joined.
            with suppress(RuntimeError):
                pool.close()


class _HeldLocks(threading.local):
    """The scopes' locks that this thread holds, each by process id, database and scope."""

    def __init__(self) -> None:
        self.sessions: dict[tuple[int, str, str], Session] = {}

    @property
    def locks(self) -> list[tuple[int, str, str]]:
        # An exception may have kept an entry from being removed, so each session is asked too.
        return [held for held, session in self.sessions.items() if session.is_open]


_held = _HeldLocks()


class Database:
    """The source of sessions on one database. It is safe across threads and `fork`."""

    def __init__(
        self,
        name: str,
        connect: Callable[[], DriverConnection],
        lock_timeout: float,
        idle_timeout: float,
    ) -> None:
        self.name = name
        self.leases: list[dict[str, Any]] = []  # Those that a parent process holds for this one.
        self.changed: Callable[[str], object] = lambda scope: None  # Called after each commit.
        self._connect = connect
        # A pool's thread needs a moment to add a place, however short the lock timeout is.
        self._pool_timeout = max(lock_timeout, 1)
        self._idle_ms = max(1, round(idle_timeout * 1000))
        # All that the statements of a commit depend on.
        self.commit_settings = PLANNER_SETTINGS | {
            "lock_timeout": str(max(1, round(lock_timeout * 1000)))
        }
        self.scope_numbers: dict[str, int] = {}  # See ledger/store/directory.py.
        self.server: object = None  # What tells this database from others, once it is known.
        self._scripts = {
            has_citus: _Scripts.of(_SETTINGS | self.commit_settings, has_citus)
            for has_citus in (False, True)
        }
        # The key has the process id, so that a forked child leaves its parent's pools alone.
        self._pools: dict[tuple[int, PoolName], _Pool] = {}
        self._closed = False
        weakref.finalize(self, _close_pools, self._pools)

    @contextmanager
    def session(
        self,
        *,
        snapshot: bool = False,
        autocommit: bool = False,
        delegated: bool = False,
        pool: PoolName = "main",
        shown: bool = True,
    ) -> Iterator[Session]:
        """Open a transaction that commits when the block ends, and rolls back if it raises.

        With `snapshot`, all its statements see the same data. With `autocommit`, each statement is
        its own transaction until `Session.begin`. On a cluster that holds only for a session that
        calls `delegated` functions, which have their own settings. Raises `Locked` if `pool` stays
        full for longer than the lock timeout, and `Unavailable` if the server cannot be reached.
        What the session writes or sees, later reads on a replica see too, unless none of it is
        `shown` to a caller.
        """
        pid = os.getpid()
        # The holder of a lock never queues, since those ahead of it may be waiting for that lock.
        source, place = self._take_place(pid, "overflow" if _held.locks else pool)
        try:
            connection = self._connection_in(place)
            begin = f"BEGIN ISOLATION LEVEL {'REPEATABLE READ' if snapshot else 'READ COMMITTED'}"
            scripts = self._scripts[connection.has_citus]
            if connection.behind_pooler:
                begin += scripts.for_transaction
            else:
                begin += scripts.for_workers
            if connection.behind_pooler or (connection.has_citus and not delegated):
                autocommit = False
            session = Session(connection, begin, self._idle_ms, autocommit=autocommit)
            try:
                yield session
            finally:
                session.is_open = False
            session.commit()
        finally:
            if shown:
                see_all_writes()
            _end_use(place)
            if source and pid == os.getpid():
                source.putconn(place)
            else:
                place.close()
            if self._closed:
                self.close()  # This session may have opened a pool just as the others were closed.

    def is_writing(self) -> bool:
        """Whether this thread holds the lock of any scope in this database."""
        return any(held[:2] == (os.getpid(), self.name) for held in _held.locks)

    def holds_lock(self, scope: str) -> bool:
        """Whether this thread holds the lock of `scope`."""
        return (os.getpid(), self.name, scope) in _held.locks

    def refuse_self_wait(self, scope: str) -> None:
        """Raise `Locked` if this thread holds the lock of `scope`, and so could never get it."""
        if self.holds_lock(scope):
            raise Locked(
                "this thread has a commit open on the scope and would wait for itself; "
                "inside `with memory.commit() as tx`, write and read through `tx`"
            )

    @contextmanager
    def writing(self, scope: str, borrowed: Session | None = None) -> Iterator[Session]:
        """Open a session, or use a `borrowed` one, that is going to take the lock of `scope`."""
        self.refuse_self_wait(scope)
        held, sessions = (os.getpid(), self.name, scope), _held.sessions
        with nullcontext(borrowed) if borrowed else self.session() as session:
            sessions[held] = session
            try:
                yield session
            finally:
                if sessions.get(held) is session:
                    del sessions[held]

    def close(self) -> None:
        """Close the idle connections, and from now on each one as soon as it has been used."""
        self._closed = True
        _close_pools(self._pools)

    def _take_place(self, pid: int, name: PoolName) -> tuple[_Pool | None, _Place]:
        """Return a pool and a place in it, or after `close` a place that belongs to no pool."""
        pool = self._pools.get((pid, name)) or self._pools.setdefault((pid, name), _Pool(name))
        try:
            if not self._closed:
                return pool, pool.take(self._pool_timeout)
        except PoolClosed:
            pass
        except PoolTimeout:
            raise Locked(f"all {_POOL_SIZES[name]} connections for this work stayed busy") from None
        return None, _Place()

    def _connection_in(self, place: _Place) -> Connection:
        """Return the place's connection, after making one if it has none that is still open."""
        if place.connection and not place.connection.has_hung_up():
            return place.connection
        place.disconnect()
        driver = self._connect()
        try:
            connection = Connection(driver, self.scope_numbers)
            if not connection.behind_pooler:
                connection.script(self._scripts[connection.has_citus].for_connection)
        except BaseException:
            driver.close()
            raise
        place.connection = connection
        return connection


def _end_use(place: _Place) -> None:
    """Roll back what the place's connection has left open, and close it if it is unfit to keep."""
    if connection := place.connection:
        try:
            if connection.status != _IDLE:
                with suppress(EverwasError):
                    connection.rollback()
        finally:
            # A connection from before the first migration does not know the vector type.
            if connection.status != _IDLE or not connection.has_pgvector:
                place.disconnect()
