"""Leases: named locks for work that takes too long to hold the scope's own lock.

A lease is a row with a time limit. Its holder also keeps a transaction open with an advisory lock
on the row's token, which is how others see at once that the holder has died. Each commit made under
a lease checks the row and locks it, so nobody can take over between that check and the commit.

A *detached* lease is for a holder with no connection, such as a client of the HTTP API. It lasts
until it runs out or is released, and its holder shows its token with each write.
"""

import os
import random
import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from ..base.display import excerpt
from ..base.times import Duration, format_short, read_duration
from ..db.pool import Database
from ..db.session import Session
from ..errors import EverwasError, InvalidInput, Locked

DEFAULT_TTL = 60
_LONGEST = timedelta(days=365)

_THE_LEASE = """scope_name = %(scope)s AND name = %(name)s
AND hashtextextended(name, 0) = hashtextextended(%(name)s, 0)"""
_IS_OVER = """(expires_at <= everwas.clock()
OR (NOT detached AND pg_try_advisory_xact_lock_shared(token)))"""
_DELETE_IF_OVER = f"""
DELETE FROM everwas.leases WHERE ctid = (
    SELECT ctid FROM everwas.leases WHERE {_THE_LEASE} AND {_IS_OVER} FOR UPDATE SKIP LOCKED)
"""
_INSERT_LEASE = """
INSERT INTO everwas.leases
VALUES (%(scope)s, %(name)s, %(token)s, %(actor)s, %(process)s, everwas.clock(),
        everwas.clock() + %(ttl)s, %(detached)s)
ON CONFLICT DO NOTHING RETURNING expires_at
"""
_STILL_OURS = f"{_THE_LEASE} AND token = %(token)s AND expires_at > everwas.clock()"
_RENEW_LEASE = f"""
UPDATE everwas.leases SET expires_at = everwas.clock() + %(ttl)s WHERE {_STILL_OURS}
RETURNING expires_at
"""
_LOCK_IF_STILL_OURS = f"SELECT true FROM everwas.leases WHERE {_STILL_OURS} FOR SHARE"
_DELETE_LEASE = f"DELETE FROM everwas.leases WHERE {_THE_LEASE} AND token = %(token)s"
_SELECT_DETACHED = """
SELECT scope_name, name, actor FROM everwas.leases
WHERE token = %(token)s AND detached AND expires_at > everwas.clock()
"""
_SELECT_LIVE_LEASES = f"""
SELECT scope_name, name, actor, process, acquired_at, expires_at FROM everwas.leases
WHERE scope_name = coalesce(%(scope)s, scope_name) AND NOT {_IS_OVER} ORDER BY scope_name, name
"""


@dataclass(frozen=True)
class Lock:
    """A lease that somebody holds.

    Attributes:
        scope: The scope in which the name is locked.
        name: The name of the lock.
        actor: Who holds the lease.
        process: The holder's host name and process id.
        acquired_at: When the lease was taken.
        expires_at: When the lease runs out, unless it is renewed.
    """

    scope: str
    name: str
    actor: str
    process: str
    acquired_at: datetime
    expires_at: datetime


class Lease:
    """A lease that this process holds, as `with memory.lock(...)` hands it out.

    Attributes:
        name: The name of the lock.
        expires_at: When the lease runs out, by the server's clock.
    """

    name: str
    expires_at: datetime

    def __init__(
        self, database: Database, scope: str, name: str, actor: str, ttl: Duration
    ) -> None:
        self._database = database
        self._actor = actor
        self._ttl = _check_ttl(ttl)
        self._key: dict[str, Any] = {"scope": scope, "name": name, "token": secrets.randbits(63)}
        self.name = name

    def renew(self, ttl: Duration | None = None) -> None:
        """Make the lease last for `ttl` from now, by default for as long as it first did.

        Raises `Locked` if the lease has already run out or was lost.
        """
        params = self._key | {"ttl": self._ttl if ttl is None else _check_ttl(ttl)}
        with self._database.session() as session:
            if (expires_at := session.value(_RENEW_LEASE, params)) is None:
                raise _lost(self.name)
        self.expires_at = expires_at

    def _take(self, holding: ExitStack | None) -> bool:
        """Try once. The lease is detached unless `holding` can keep its connection."""
        process = f"{socket.gethostname()}:{os.getpid()}" if holding else "over HTTP"
        params = self._key | {"actor": self._actor, "process": process, "ttl": self._ttl}
        with self._database.session() as session:
            session.rows(_DELETE_IF_OVER, params)
            expires_at = session.value(_INSERT_LEASE, params | {"detached": holding is None})
            if expires_at is None:
                return False
            if holding:
                alive = holding.enter_context(self._database.session(pool="overflow"))
                alive.rows("SELECT pg_advisory_xact_lock(%(token)s::bigint)", self._key)
                alive.set_idle_timeout("0")
        self.expires_at = expires_at
        return True

    def _release(self) -> None:
        with self._database.session() as session:
            session.rows(_DELETE_LEASE, self._key)


class DetachedLease(Lease):
    """A lease that any process can use, renew or release, given its `token`."""

    @property
    def scope(self) -> str:
        return self._key["scope"]

    @property
    def token(self) -> str:
        return f"{self._key['token']:016x}"

    @classmethod
    def find(cls, database: Database, token: str) -> "DetachedLease":
        """Return the lease with this token. Raises `Locked` if it has run out or was released."""
        if not re.fullmatch("[0-7][0-9a-f]{15}", token):
            raise InvalidInput(f"lease: {excerpt(token)} is not what taking a lock gave")
        with database.session(autocommit=True) as session:
            if not (rows := session.rows(_SELECT_DETACHED, {"token": int(token, 16)})):
                raise Locked("that lease has run out or was released; take the lock and read again")
        [(scope, name, actor)] = rows
        lease = cls(database, scope, name, actor, DEFAULT_TTL)
        lease._key["token"] = int(token, 16)
        return lease

    def try_to_take(self) -> bool:
        """Take the lock if it is free now."""
        return self._take(None)

    def release(self) -> None:
        self._release()


_held: ContextVar[tuple[Lease, ...]] = ContextVar("everwas_leases", default=())


@contextmanager
def leasing(
    database: Database, scope: str, name: str, actor: str, ttl: Duration, wait: float
) -> Iterator[Lease]:
    """Hold a lease for the block. Raises `Locked` if it is not free within `wait` seconds."""
    refuse_inside_commit(database)
    lease, holding, pid = Lease(database, scope, name, actor, ttl), ExitStack(), os.getpid()
    deadline = time.monotonic() + wait
    try:
        while not lease._take(holding):
            if (left := deadline - time.monotonic()) <= 0:
                raise busy(database, scope, name)
            time.sleep(min(left, random.uniform(0.01, 0.06)))
        with bound(lease):
            yield lease
    finally:
        if pid == os.getpid():
            # If the server is out of reach, the lease is free already: its connection is gone.
            with suppress(EverwasError), holding:
                lease._release()


@contextmanager
def bound(lease: Lease) -> Iterator[None]:
    """Make this context's commits depend on `lease`."""
    _held.set((*_held.get(), lease))
    try:
        yield
    finally:
        _held.set(tuple(held for held in _held.get() if held is not lease))


def refuse_inside_commit(database: Database) -> None:
    """Raise `Locked` if this thread has a commit open, which would outlast a new lease."""
    if database.is_writing():
        raise Locked("take the lock before opening a commit, so that it lasts until that is stored")


def check_leases(database: Database, session: Session, actor: str) -> None:
    """Raise `Locked` unless the leases around this call stand, and keep them so until it commits.

    Where a thread has taken a lock again after it ran out, the actor's own lease counts.
    """
    mine = (lease for lease in _held.get() if lease._database.name == database.name)
    keys = [*database.leases, *(x._key for x in sorted(mine, key=lambda x: x._actor == actor))]
    for key in {(key["scope"], key["name"]): key for key in keys}.values():
        if not session.value(_LOCK_IF_STILL_OURS, key):
            raise _lost(key["name"])


def held_leases(database: Database) -> list[dict[str, Any]]:
    """Return what a child process needs in order to commit under the same leases."""
    return [*database.leases, *(lease._key for lease in _held.get())]


def list_locks(session: Session, scope: str | None) -> list[Lock]:
    """Return the leases that are held in one scope, or in all."""
    return [Lock(*row) for row in session.rows(_SELECT_LIVE_LEASES, {"scope": scope})]


def seconds_to_wait(wait: Duration | None, default: float) -> float:
    """Read the `wait` of a lock, which unlike other durations may be zero."""
    if wait is None:
        return default
    is_zero = not wait or re.fullmatch(r"0+(\.0*)? ?[a-z]*", str(wait))
    return 0.0 if is_zero else read_duration(wait, "wait").total_seconds()


def _check_ttl(ttl: Duration) -> timedelta:
    if (duration := read_duration(ttl, "ttl")) > _LONGEST:
        raise InvalidInput("ttl: a lease lasts a year at most")
    return duration


def _lost(name: str) -> Locked:
    return Locked(
        f"the lease on {excerpt(name)} has run out or was lost, so nothing was stored; "
        "take the lock and read again"
    )


def busy(database: Database, scope: str, name: str) -> Locked:
    """Return the error for a lock that is not free, which names its holder."""
    with database.session() as session:
        lock = next((lock for lock in list_locks(session, scope) if lock.name == name), None)
    holder = f" by {excerpt(lock.actor)} until {format_short(lock.expires_at)}" if lock else ""
    return Locked(f"lock {excerpt(name)} is held{holder}")
