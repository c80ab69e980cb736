"""Doing the workers' jobs in the foreground, for a caller who waits until none is left."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from ..ledger.base.display import excerpt
from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.errors import NotFound
from ..ledger.store.heads import BranchRef, Head, read_head, scope_gone
from ..projections.base import Build, Progress, Projection
from ..projections.git.activity import MIRROR
from ..projections.git.mirror import update_mirror
from ..projections.registry import EXTRACTION, Lag, Registry
from ..projections.search.embedding import NoModel, refusal_note
from ..projections.search.vectors import Vectors
from .extraction import jobs as extraction
from .extraction.extractor import Extractor
from .job_locks import job_lock
from .jobs import succeeded

Report = Callable[[str, str, int, int], object]
_PATIENCE_SECONDS = 10.0

log = logging.getLogger("everwas")


@dataclass
class LeftOut:
    """What catching up could not embed: all if there is `no_model`, or the `refused` facts."""

    no_model: NoModel | None = None
    refused: list[str] = field(default_factory=list)


def catch_up(
    database: Database, registry: Registry, scopes: list[str] | None, report: Report | None
) -> LeftOut:
    """Bring the projections of these scopes up to date, even those whose jobs have stopped.

    If the embedding model cannot be loaded, the vectors are left behind with a warning.
    """
    return _catch_up_projections(database, registry, _behind(database, registry, scopes), report)


def catch_up_all(
    extractor: Extractor, registry: Registry, scopes: list[str] | None, report: Report | None
) -> None:
    """Run the waiting extractions, then do as `catch_up` does, and then update the mirrors."""
    database = extractor.database
    lags = _behind(database, registry, scopes)
    waiting = [BranchRef(lag.scope, lag.branch) for lag in lags if lag.projection == EXTRACTION]
    if waiting and extractor.model:
        _catch_up_extractions(extractor, waiting, registry.max_attempts)
        lags = _behind(database, registry, scopes)
    _catch_up_projections(database, registry, lags, report)
    for lag in (lag for lag in lags if lag.projection == MIRROR):
        update_mirror_now(database, lag.scope)


def _behind(database: Database, registry: Registry, scopes: list[str] | None) -> list[Lag]:
    with database.session(autocommit=True) as session:
        if scopes is None:
            session.lift_time_limits()
        return [lag for lag in registry.lags(session, scopes) if not lag.current]


def _catch_up_projections(
    database: Database, registry: Registry, lags: list[Lag], report: Report | None
) -> LeftOut:
    left = LeftOut()
    for lag in (lag for lag in lags if lag.projection in registry.projections):
        if not (left.no_model and lag.projection == Vectors.name):
            try:
                build = _catch_up(database, registry.projections[lag.projection], lag, report)
                left.refused += build.refused_facts
            except NotFound as error:
                log.warning("%s, so the %s projection was passed over", error, lag.projection)
            except NoModel as error:
                log.warning("%s; search is by keyword until it can be", error)
                left.no_model = error
    return left


def _catch_up_extractions(extractor: Extractor, addresses: list[BranchRef], most: int) -> None:
    """Try each job that is left, failed ones too, oldest first, up to the first error."""
    with extractor.database.session() as session:
        for scope in {address.scope for address in addresses}:
            extraction.retry(session, scope)
        left = [
            (address, job.source)
            for address in addresses
            for job in extraction.extractions(session, read_head(session, address), ended=False)
        ]
    for address, seq in left:
        try:
            extraction.finish(extractor, address, seq, most)
        except NotFound as error:
            log.warning("%s, so an extraction was passed over", error)


def update_mirror_now(database: Database, scope: str) -> list[str]:
    """Update a scope's mirror, after waiting for any worker that is at it, and return notes."""
    with database.session() as session:
        head = read_head(session, BranchRef(scope))
    while True:
        with job_lock(database, head.scope, MIRROR) as taken, database.session() as session:
            if taken:
                notes = update_mirror(database, session, scope, head, even_if_current=True)
                succeeded(session, head.scope, MIRROR)
                return notes
        time.sleep(0.05)


def _catch_up(database: Database, projection: Projection, lag: Lag, report: Report | None) -> Build:
    progress = progress_of(report, lag.scope, projection)
    with database.session(autocommit=True, pool="models") as session:
        if not (head := read_head(session, BranchRef(lag.scope, lag.branch))).scope:
            raise scope_gone()
        goal = projection.goal(session, head)
        # The job's lock saves calling a model twice. Other work waits on its build's lock.
        locked = _after_worker(database, session, head, projection, goal, progress)
        with locked if projection.needs else nullcontext():
            build = projection.catch_up(session, head, goal, progress)
        if build.refused:
            log.warning("In scope %s, %s", excerpt(lag.scope), refusal_note(build.refused_facts))
        if lag.error:
            succeeded(session, head.scope, projection.name)
    return build


@contextmanager
def _after_worker(
    database: Database,
    session: Session,
    head: Head,
    projection: Projection,
    goal: int,
    progress: Progress | None,
) -> Iterator[None]:
    """Take the job's lock, but leave the job to a worker for as long as that makes progress."""
    seen, deadline = 0, time.monotonic() + _PATIENCE_SECONDS
    while True:
        with job_lock(database, head.scope, projection.name) as taken:
            # With steady writes the worker may never let go, so the wait also ends at the goal.
            if taken or seen > goal or time.monotonic() > deadline:
                yield
                return
        time.sleep(0.02)
        builds = projection.builds(session, head)
        reached = next((b.checkpoint for b in builds if b.variant == projection.variant), 0)
        if reached != seen:
            seen, deadline = reached, time.monotonic() + _PATIENCE_SECONDS
            if progress:
                progress(min(reached, goal), goal)


def progress_of(report: Report | None, scope: str, projection: Projection) -> Progress | None:
    """Adapt a `Report` to the progress callback of one projection of one scope."""
    return report and (lambda done, total: report(scope, projection.name, done, total))
