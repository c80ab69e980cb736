"""Advisory locks on jobs, which Postgres releases if their holder dies.

They only save doing the work twice. A job must be correct without its lock.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from ..ledger.db.pool import Database
from ..ledger.db.session import Session

_TRY_LOCK = "SELECT pg_try_advisory_xact_lock(%(kind)s::integer, %(scope)s::integer)"
_SELECT_IS_LOCKED = """
SELECT EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
      AND classid = %(kind)s::integer::oid AND objid = %(scope)s::integer::oid
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
"""


@contextmanager
def job_lock(database: Database, scope: int, name: str) -> Iterator[bool]:
    """Try to hold a job's lock for the block, without waiting, and give whether it was free."""
    with database.session(pool="overflow") as session:
        taken = session.value(_TRY_LOCK, _key(scope, name))
        session.set_idle_timeout("30min")
        yield taken


def is_taken(session: Session, scope: int, name: str) -> bool:
    """Tell whether any process holds the job's lock."""
    return session.value(_SELECT_IS_LOCKED, _key(scope, name))


def _key(scope: int, name: str) -> dict[str, int]:
    return {"kind": zlib.crc32(f"everwas {name}".encode()) >> 1, "scope": scope}
