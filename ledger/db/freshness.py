"""How far a replica must have replayed the primary's write-ahead log before it may answer.

A read must see all that this process has written or read on the primary, and all that others wrote
more than `max_lag` seconds ago. Any position of the log that is taken after both covers them. It is
taken when a read needs it, so that a write never pays for it.

Nothing here takes a lock, which a `fork` could leave held.
"""

import time
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakSet

from .session import Session

if TYPE_CHECKING:
    from .pool import Database

# A replica is sent only what has been flushed, which includes every durable commit. An application
# may commit its own transaction without a flush, so one that has ended needs the insert position.
_SELECT_POSITION = """
SELECT (pg_current_wal_flush_lsn() - '0/0')::bigint, (pg_current_wal_insert_lsn() - '0/0')::bigint,
       ids
FROM (SELECT ARRAY (
    SELECT id FROM unnest(%(ids)s::text[]) id
    WHERE CASE WHEN id::xid8 < pg_snapshot_xmax(pg_current_snapshot())
               THEN pg_xact_status(id::xid8) IS DISTINCT FROM 'in progress' END
) AS ids OFFSET 0) ended
"""
_MOST_WATCHED = 100

_last_use = object()
_all: "WeakSet[Freshness]" = WeakSet()


def see_all_writes() -> None:
    """Make this process's later reads see every write that has finished by now."""
    global _last_use
    _last_use = object()


def see_when_it_commits(database: "Database", borrowed: Session) -> None:
    """Make reads see the application's transaction, which commits without telling everwas."""
    if watchers := [each for each in _all if each.primary.name == database.name]:
        transaction = borrowed.value("SELECT pg_current_xact_id()::text")
        for watcher in watchers:
            watcher.watch(transaction)


class _Mark(NamedTuple):
    position: int
    use: object  # What `_last_use` was just before the position was taken.
    time: float


class Freshness:
    """The position, in bytes of the log, that the replicas of one primary must have reached."""

    def __init__(self, primary: "Database", max_lag: float) -> None:
        self.primary = primary
        self._max_lag = max_lag
        self._mark = _Mark(0, None, 0)
        # The application's transactions. One that has ended has a position past its commit.
        self._watched: dict[str, int | None] = {}
        _all.add(self)

    def known(self) -> int | None:
        """Return the position, or None if the primary has to be asked."""
        if self._watched:
            return None
        position, use, taken = self._mark
        return position if use is _last_use and time.monotonic() - taken < self._max_lag else None

    def ask(self) -> int:
        """Take the position from the primary."""
        use, now, watched = _last_use, time.monotonic(), self._watched.copy()
        unknown = [xid for xid, end in watched.items() if end is None]
        with self.primary.session(autocommit=True, shown=False) as session:
            [(flushed, inserted, ended)] = session.rows(_SELECT_POSITION, {"ids": unknown})
        ends = {xid: end for xid, end in watched.items() if end}
        ends.update((xid, inserted) for xid in ended)
        self._mark = _Mark(flushed, use, now)
        for xid, end in ends.items():
            if end > flushed:
                self._watched[xid] = end
            else:
                see_all_writes()  # Another thread may yet store a mark from before that commit.
                self._watched.pop(xid, None)
        return max([flushed, *ends.values()])

    def watch(self, transaction: str) -> None:
        """Ask the primary before each read, until this transaction has ended and is flushed."""
        if len(self._watched) >= _MOST_WATCHED:  # A process that only writes never asks.
            self.ask()
        self._watched[transaction] = None
