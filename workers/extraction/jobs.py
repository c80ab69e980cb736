"""Extraction as a job: who may take it up, how often it is tried, and how it stands."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace

from ...ledger.base.fork_safety import late_import
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput, Unavailable
from ...ledger.store.directory import scope_name
from ...ledger.store.extraction_queue import Extraction, Rejected
from ...ledger.store.heads import BranchRef, Head, read_head, scope_gone
from ...ledger.store.hydration import read_commits
from ..attempts import describe_failure
from ..job_locks import is_taken, job_lock
from ..models.chat import PermanentModelError
from ..shutdown import Stopped
from .extractor import Extractor

log = logging.getLogger("everwas")


def attempt(extractor: Extractor, address: BranchRef, seq: int, most: int) -> list[str] | None:
    """Try a job once, unless it has had `most` attempts. A failure is recorded and not raised.

    Returns the notes of its writes, or None if somebody else is working on the job.
    """
    with late_import():
        from .. import job_statements as sql

    database = extractor.database
    with database.session() as session:
        head = read_head(session, address)
    job = head.params(seq=seq, max_attempts=most)
    with job_lock(database, head.scope, _lock_name(head, seq)) as taken:
        if not taken:
            return None
        with database.session() as session:
            rows = session.execute(sql.CLAIM_EXTRACTION, job)
        [(claimed, model, attempts)] = rows or [(False, None, 0)]
        try:
            if claimed and not (model := model or extractor.model):
                raise PermanentModelError("no chat model is set; set EVERWAS_EXTRACTOR")
            if claimed:
                return extractor.extract(address, seq, str(model))
        except Stopped:
            with database.session() as session:
                session.execute(sql.UNCOUNT_EXTRACTION, job)
            raise
        except Exception as error:  # noqa: BLE001  # Whatever it is, the job shows it.
            with database.session() as session:
                failure = describe_failure(error, session.now(), attempts, InvalidInput)
                session.execute(sql.FAIL_EXTRACTION, job | failure)
            log.debug("extraction of #%d in scope %d failed: %s", seq, head.scope, failure["error"])
        return []


def finish(
    extractor: Extractor, address: BranchRef, seq: int, most: int
) -> tuple[Extraction, list[str]]:
    """Try the job here, or wait for whoever is working on it.

    Returns the job, and the notes of the writes that this call made. Raises `Unavailable` if the
    source is still not extracted.
    """
    while (notes := attempt(extractor, address, seq, most)) is None:
        time.sleep(0.05)
    with extractor.database.session() as session:
        job = next(extractions(session, read_head(session, address), seq), None)
    if job is None:
        raise scope_gone()
    if job.state in ("done", "cancelled", "erased"):
        return job, notes
    after = "`retry` tries again" if job.state == "failed" else "the workers will try again"
    raise Unavailable(
        f"the source is stored as #{seq}, but not extracted, and {after}: {job.error}"
    )


def work(extractor: Extractor, scope: int, most: int) -> bool:
    """Try one of the scope's jobs that are due, and return whether there may be more."""
    with late_import():
        from .. import job_statements as sql

    with extractor.database.session(pool="overflow") as session:
        name = scope_name(session, scope)
        due = session.execute(sql.SELECT_DUE_EXTRACTIONS, {"scope": scope})
    if name is None or extractor.model is None:
        return False
    tried = (attempt(extractor, BranchRef(name, branch), seq, most) for branch, seq in due)
    return any(notes is not None for notes in tried)


def retry(session: Session, scope: str | None) -> list[str]:
    """Make the failed jobs of one scope or of all due again, and return the scope of each."""
    with late_import():
        from .. import job_statements as sql

    retried = session.execute(sql.RETRY_EXTRACTIONS, {"name": scope, "now": session.now()})
    return [name for (name,) in retried]


def extractions(
    session: Session, head: Head, seq: int | None = None, *, ended: bool = True
) -> Iterator[Extraction]:
    """Yield the branch's jobs, or only that of commit `seq`. Without `ended`, only those left."""
    with late_import():
        from .. import job_statements as sql

    which = {"first": seq or 0, "last": seq or head.seq, "all": ended}
    for row in session.execute(sql.SELECT_EXTRACTIONS, head.params(**which)):
        job = Extraction(*row)
        if job.result:
            basis = next(
                (c.basis for c in read_commits(session, head, job.result - 1, job.result)), None
            )
            job = replace(job, rejected=[Rejected(**r) for r in (basis or {}).get("rejected", ())])
        elif job.state == "pending" and is_taken(session, head.scope, _lock_name(head, job.source)):
            job = replace(job, state="running", retry_at=None)
        yield job


def _lock_name(head: Head, seq: int) -> str:
    return f"extraction {head.branch} {seq}"
