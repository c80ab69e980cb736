"""The pool of connections, and sessions on them."""

import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from psycopg.pq import TransactionStatus

from ..errors import EverwasError, Locked
from .connection import Connection, Wire
from .session import Session

# How many sessions may be open at once. Those that may wait for a model queue apart, so that they
# never keep a write waiting.
Lane = Literal["main", "models"]
_LANES: dict[Lane, int] = {"main": 32, "models": 16}
_IDLE_CONNECTIONS = 8
_IDLE, _IN_TRANSACTION = TransactionStatus.IDLE.value, TransactionStatus.INTRANS.value

# Every statement here is written for one index. Left to its statistics, which know nothing of a
# new scope and lag behind a growing one, the planner would cache plans that scan whole tables.
_SETTINGS = {
    **dict.fromkeys(("enable_seqscan", "enable_bitmapscan", "jit"), "off"),
    **dict.fromkeys(("enable_sort", "enable_incremental_sort"), "off"),
    "max_parallel_workers_per_gather": "0",
    "plan_cache_mode": "force_generic_plan",
    "default_transaction_isolation": "'read committed'",
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.ef_search": "100",
    "hnsw.scan_mem_multiplier": "8",
}
_REACH_PGVECTOR = """
SELECT set_config('search_path', extnamespace::regnamespace::text, {})
FROM pg_extension WHERE extname = 'vector'
"""


def _places(count: int) -> queue.SimpleQueue[None]:
    """A semaphore, but in C."""
    free = queue.SimpleQueue[None]()
    for _ in range(count):
        free.put(None)
    return free


class _Holdings(threading.local):
    """The scopes' locks that this thread holds, each by process id, database and scope."""

    def __init__(self) -> None:
        self.sessions: dict[tuple[int, str, str], Session] = {}

    @property
    def locks(self) -> list[tuple[int, str, str]]:
        # An exception may have kept an entry from being removed, so each session is asked too.
        return [held for held, session in self.sessions.items() if session.is_open]


_holdings = _Holdings()


class Database:
    """A pool of connections to one database. Safe across threads and `fork`."""

    def __init__(
        self, name: str, connect: Callable[[], Connection], lock_timeout: float, idle_timeout: float
    ) -> None:
        self.name = name
        self.leases: list[dict[str, Any]] = []  # Held for this process by its parent.
        self.changed: Callable[[str], object] = lambda scope: None  # Told after each commit.
        self._connect = connect
        self._lock_timeout = lock_timeout
        self._idle_ms = max(1, round(idle_timeout * 1000))
        settings = _SETTINGS | {"lock_timeout": max(1, round(lock_timeout * 1000))}
        # Behind a pooler they are set for each transaction, and otherwise once.
        self._set_up, self._set_up_pooled = (
            "".join(f"SET {reach} {name} = {value};" for name, value in settings.items())
            + _REACH_PGVECTOR.format(reach == "LOCAL")
            for reach in ("SESSION", "LOCAL")
        )
        self._closed = False
        self._start_pool()

    @contextmanager
    def session(
        self, *, snapshot: bool = False, autocommit: bool = False, lane: Lane | None = "main"
    ) -> Iterator[Session]:
        """A transaction that commits when the block ends, and rolls back if it raises.

        A second session of the same thread takes no `lane`, or it might queue behind its first.
        """
        if self._pid != os.getpid():
            self._start_pool()
        # The holder of a lock never queues, since those ahead of it may be waiting for it.
        room = self._room[lane] if lane and not _holdings.locks else None
        if room and lane:
            try:
                room.get(timeout=self._lock_timeout)
            except queue.Empty:
                raise Locked(f"all {_LANES[lane]} connections for this work stayed busy") from None
        idle = self._idle
        try:
            wire = self._checkout()
            try:
                begin = (
                    f"BEGIN ISOLATION LEVEL {'REPEATABLE READ' if snapshot else 'READ COMMITTED'}"
                )
                if wire.pooled:
                    begin, autocommit = f"{begin};{self._set_up_pooled}", False
                session = Session(wire, begin, self._idle_ms, autocommit=autocommit)
                try:
                    yield session
                finally:
                    session.is_open = False
                session.commit()
            finally:
                self._release(wire, idle)
        finally:
            if room:
                room.put(None)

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
        held, sessions = (os.getpid(), self.name, scope), _holdings.sessions
        with self.session() as session:
            sessions[held] = session
            try:
                yield session
            finally:
                if sessions.get(held) is session:
                    del sessions[held]

    def close(self) -> None:
        """Close the idle connections, and from now on each one as soon as it has been used."""
        self._closed = True
        with suppress(IndexError):
            while self._pid == os.getpid():
                self._idle.pop().close()

    def _start_pool(self) -> None:
        # After a fork the parent's connections are dropped unclosed: they are still the parent's.
        self._room = {lane: _places(size) for lane, size in _LANES.items()}
        self._idle: list[Wire] = []
        self._pid = os.getpid()  # Last, or another thread would take the old pool for the new.

    def _checkout(self) -> Wire:
        with suppress(IndexError):
            while (wire := self._idle.pop()).has_hung_up():
                wire.close()
            return wire
        connection = self._connect()
        try:
            if not (wire := Wire(connection)).pooled:
                wire.script(self._set_up)
        except BaseException:
            connection.close()
            raise
        return wire

    def _release(self, wire: Wire, idle: list[Wire]) -> None:
        try:
            if wire.status in (_IN_TRANSACTION, TransactionStatus.INERROR):
                with suppress(EverwasError):
                    wire.script("ROLLBACK")
        finally:
            if wire.status == _IDLE and len(idle) < _IDLE_CONNECTIONS:
                idle.append(wire)
                if self._closed:
                    self.close()
            else:
                wire.close()
