"""The pause in which an upgrade has the ledger to itself: how long it is, and how it begins."""

import logging
import math
import time
from collections.abc import Iterable, Mapping

import psycopg
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

log = logging.getLogger("everwas")

# Longer than Postgres' `deadlock_timeout`, after which autovacuum gives way.
_WAIT_SECONDS = 2
_NOTICEABLE_SECONDS = 5

_SELECT_SIZES = text("""
SELECT relname, oid::regclass::text, pg_table_size(oid) FROM pg_class
WHERE relnamespace = 'everwas'::regnamespace AND relkind = 'r'
ORDER BY relname <> 'scopes', relname
""")
_SELECT_OLDEST_USER = text("""
SELECT pid, application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
JOIN pg_class ON pg_class.oid = relation AND relnamespace = 'everwas'::regnamespace
WHERE granted AND datname = current_database() AND pid <> pg_backend_pid()
ORDER BY xact_start LIMIT 1
""")


def estimate(connection: Connection, rates: Iterable[Mapping[str, float]]) -> int:
    """Return the pause in seconds. Each revision has a rate in seconds a GB for some tables."""
    gigabytes = {name: size / 1e9 for name, _, size in connection.execute(_SELECT_SIZES)}
    return math.ceil(sum(gigabytes.get(t, 0) * rate for each in rates for t, rate in each.items()))


def describe(seconds: int) -> str:
    """Say what a pause of this length means."""
    length = f"{round(seconds / 60)} minutes" if seconds > 120 else f"{seconds} s"
    return f"Writers and readers must pause for about {length}"


def announce(old: str, new: str, seconds: int) -> None:
    """Log what is about to happen. A program that has set up no logging sees a long pause."""
    level = logging.WARNING if seconds >= _NOTICEABLE_SECONDS else logging.INFO
    said = "Upgrading the schema from %s to %s. %s. If this is stopped, nothing is changed."
    log.log(level, said, old, new, describe(seconds))


def begin(connection: Connection) -> None:
    """Lock every table, so that no later statement can wait or deadlock with work half done.

    Everybody else queues behind a request for these locks. So while a long transaction is in the
    way, such as a backup, the request is withdrawn for as long as it was made.
    """
    tables = ", ".join(table for _, table, _ in connection.execute(_SELECT_SIZES))
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'")
    named = None
    while not _try_lock(connection, tables):
        connection.exec_driver_sql("SELECT pg_stat_clear_snapshot()")
        if (user := connection.execute(_SELECT_OLDEST_USER).first()) and user != named:
            pid, program = named = user
            log.warning(
                "The upgrade waits for the open transaction of Postgres process %d%s.",
                *(pid, f" ({program})" if program else ""),
            )
        time.sleep(_WAIT_SECONDS)
    connection.exec_driver_sql("SET LOCAL lock_timeout = 0")


def _try_lock(connection: Connection, tables: str) -> bool:
    try:
        with connection.begin_nested():
            connection.exec_driver_sql(f"LOCK {tables}")
    except DBAPIError as error:
        if isinstance(
            error.orig, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected
        ):
            return False
        raise
    return True
