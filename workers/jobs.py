"""Running a job, which is to bring one projection of one scope up to date.

Postgres, and not the broker, knows what is left to do and how often a job has failed.
"""

import logging
import time
from typing import Any

from ..ledger.base.fork_safety import late_import
from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.store.directory import scope_name
from ..ledger.store.heads import BranchRef, Head, read_head
from ..projections.base import Progress, Projection
from ..projections.git.activity import MIRROR
from ..projections.git.mirror import update_mirror
from ..projections.registry import Registry
from ..projections.search.vectors import retry_refused
from .attempts import describe_failure
from .job_locks import job_lock
from .shutdown import Stopped

_SLICE_SECONDS = 1.0

log = logging.getLogger("everwas")


def run_slice(database: Database, registry: Registry, scope: int, name: str) -> bool:
    """Work at a job for about a second, and return whether more is left.

    The slice is short so that no scope holds up another. A failure is recorded and not raised.
    """
    with late_import():
        from . import job_statements as sql

    job: dict[str, Any] = {"scope": scope, "name": name, "max_attempts": registry.max_attempts}
    with job_lock(database, scope, name) as taken, database.session(pool="overflow") as session:
        called = scope_name(session, scope) if taken else None
        if name not in registry.jobs or called is None:
            return False
        if session.execute(sql.CLAIM_JOB, job | {"now": session.now()}) != [(True,)]:
            return False
        [(job["attempts"],)] = session.execute(sql.START_JOB, job)
        session.commit_so_far()

        def count_failures_afresh(*_: int) -> None:
            job["attempts"] = 0

        try:
            if name == MIRROR:
                update_mirror(database, session, called, read_head(session, BranchRef(called)))
            done = name == MIRROR or _work(session, registry, called, name, count_failures_afresh)
        except Stopped:
            session.rollback()
            session.execute(sql.DELETE_JOB_IF_NEW, job)
            session.execute(sql.UNCOUNT_JOB, job)
            return False
        except Exception as error:  # noqa: BLE001  # Whatever it is, it is shown by `status`.
            session.rollback()
            failure = describe_failure(error, session.now(), job["attempts"])
            log.info("%s of scope %d failed: %s", name, scope, failure["error"])
            session.execute(sql.FAIL_JOB, job | failure)
            return False
        succeeded(session, scope, name)
        return not done


def _work(session: Session, registry: Registry, scope: str, name: str, progress: Progress) -> bool:
    """Advance the projection on each of the scope's branches, and return whether all are done."""
    deadline, projection = time.monotonic() + _SLICE_SECONDS, registry.projections[name]
    for lag in registry.lags(session, [scope]):
        if lag.projection == name and not lag.current:
            head = read_head(session, BranchRef(scope, lag.branch))
            if not all(_step_until(deadline, needed, session, head) for needed in projection.needs):
                return False
            if not _step_until(deadline, projection, session, head, progress):
                return False
    return True


def _step_until(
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
    """Forget the job's failures, now that it has been done."""
    with late_import():
        from . import job_statements as sql

    session.execute(sql.DELETE_JOB, {"scope": scope, "name": name})


def retry(session: Session, scope: str | None) -> list[str]:
    """Forget the failures of one scope's jobs or of all, and return the scope of each."""
    with late_import():
        from . import job_statements as sql

    failed = [name for (name,) in session.execute(sql.RETRY_JOBS, {"name": scope})]
    return failed + retry_refused(session, scope)
