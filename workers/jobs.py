"""A job is one projection of one scope. Postgres knows what is left, and how it has failed."""

import logging
import time

from ..ledger.base.display import excerpt
from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.errors import EverwasError
from ..ledger.store.heads import BranchRef, Head, read_head, scope_name
from ..projections.base import Progress, Projection
from ..projections.git.mirror import MIRROR, update_mirror
from ..projections.registry import Registry
from ..projections.search.vectors import retry_refused
from .job_locks import turn
from .models.chat import PermanentModelError, TransientModelError
from .shutdown import Stopped

_SLICE_SECONDS = 1.0

_WHICH = "scope = %(scope)s AND projection = %(name)s"
# An attempt is counted before it is made, so that one which kills its worker counts too.
_ATTEMPT = """
INSERT INTO everwas.jobs AS j VALUES (%(scope)s, %(name)s, 0, NULL, '-infinity')
ON CONFLICT (scope, projection) DO UPDATE
SET attempts = j.attempts + (j.error IS NULL)::integer,
    error = coalesce(j.error, 'its worker died or lost the database')
WHERE j.attempts < %(max_attempts)s AND j.retry_at <= everwas.clock()
RETURNING attempts < %(max_attempts)s
"""
_STARTED = f"UPDATE everwas.jobs SET error = NULL WHERE {_WHICH} RETURNING attempts"
# A failure that no second try can mend, such as a wrong key, stops the job at once.
_FAILED = f"""
UPDATE everwas.jobs SET attempts = %(attempts)s + 1, error = %(error)s,
       retry_at = CASE WHEN %(final)s THEN 'infinity' ELSE everwas.clock()
           + greatest(least(2 ^ least(%(attempts)s, 10), 600), %(wait)s::float8)
           * interval '1 second' END
WHERE {_WHICH}
"""
_NOT_COUNTED = f"""
WITH first_try AS (DELETE FROM everwas.jobs WHERE {_WHICH} AND attempts = 0)
UPDATE everwas.jobs SET error = 'it failed before, and its last attempt was cut short'
WHERE {_WHICH} AND attempts > 0
"""
_DONE = f"DELETE FROM everwas.jobs WHERE {_WHICH}"
_RETRY = """
DELETE FROM everwas.jobs j USING everwas.scopes s
WHERE s.scope = j.scope AND j.attempts > 0 AND s.name = coalesce(%(name)s, s.name)
RETURNING s.name
"""

log = logging.getLogger("everwas")


def run_slice(database: Database, registry: Registry, scope: int, name: str) -> bool:
    """Work for a moment only, so that no scope holds up another. Return whether more is left."""
    job = {"scope": scope, "name": name, "max_attempts": registry.max_attempts}
    with turn(database, scope, name) as taken, database.session(pool="overflow") as session:
        called = scope_name(session, scope) if taken else None
        if name not in registry.jobs or called is None or not session.value(_ATTEMPT, job):
            return False
        job["attempts"] = session.value(_STARTED, job) or 0
        session.commit_so_far()

        def count_failures_afresh(*_: int) -> None:
            job["attempts"] = 0

        try:
            if name == MIRROR:
                update_mirror(database, session, called, read_head(session, BranchRef(called)))
            done = name == MIRROR or _work(session, registry, called, name, count_failures_afresh)
        except Stopped:
            session.rollback()
            session.rows(_NOT_COUNTED, job)
            return False
        except Exception as error:  # noqa: BLE001  # Whatever it is, it is shown by `status`.
            said = str(error) if isinstance(error, EverwasError) else excerpt(repr(error), 300)
            log.info("%s of scope %d failed: %s", name, scope, said)
            session.rollback()
            wait = error.seconds if isinstance(error, TransientModelError) else None
            failure = {
                "error": said,
                "final": isinstance(error, PermanentModelError),
                "wait": wait or 0.0,
            }
            session.rows(_FAILED, job | failure)
            return False
        succeeded(session, scope, name)
        return not done


def _work(session: Session, registry: Registry, scope: str, name: str, progress: Progress) -> bool:
    deadline, projection = time.monotonic() + _SLICE_SECONDS, registry.projections[name]
    for lag in registry.lags(session, [scope]):
        if lag.projection == name and not lag.current:
            head = read_head(session, BranchRef(scope, lag.branch))
            if not all(_until(deadline, needed, session, head) for needed in projection.needs):
                return False
            if not _until(deadline, projection, session, head, progress):
                return False
    return True


def _until(
    deadline: float,
    projection: Projection,
    session: Session,
    head: Head,
    progress: Progress | None = None,
) -> bool:
    goal = projection.goal(session, head)
    while not projection.step(session, head, goal, progress):
        if time.monotonic() > deadline:
            return False
    return True


def succeeded(session: Session, scope: int, name: str) -> None:
    session.rows(_DONE, {"scope": scope, "name": name})


def retry(session: Session, scope: str | None) -> list[str]:
    """Forget the failures of one scope's jobs or of all, and return the scope of each."""
    failed = [name for (name,) in session.rows(_RETRY, {"name": scope})]
    return failed + retry_refused(session, scope)
