"""A job's lock, which dies with its holder. It only saves doing the work twice."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from ..ledger.db.pool import Database
from ..ledger.db.session import Session

_TAKE = "SELECT pg_try_advisory_xact_lock(%(kind)s::integer, %(scope)s::integer)"
_TAKEN = """
SELECT EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
      AND classid = %(kind)s::integer::oid AND objid = %(scope)s::integer::oid
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
"""


@contextmanager
def job_lock(database: Database, scope: int, name: str) -> Iterator[bool]:
    with database.session(pool="overflow") as session:
        taken = session.value(_TAKE, _key(scope, name))
        session.set_idle_timeout("30min")
        yield taken


def is_taken(session: Session, scope: int, name: str) -> bool:
    return session.value(_TAKEN, _key(scope, name))


def _key(scope: int, name: str) -> dict[str, int]:
    return {"kind": zlib.crc32(f"everwas {name}".encode()) >> 1, "scope": scope}
