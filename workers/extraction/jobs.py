"""Extraction as a job: who may take it up, how often it is tried, and how it stands."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace

from ...ledger.base.display import excerpt
from ...ledger.db.session import Session
from ...ledger.errors import EverwasError, InvalidInput, Unavailable
from ...ledger.store.extraction_queue import Extraction, Rejected
from ...ledger.store.heads import BranchRef, Head, read_head, scope_name
from ...ledger.store.hydration import read_commits
from ...ledger.store.log import IN_BRANCH
from ..job_locks import is_taken, turn
from ..models.chat import PermanentModelError, TransientModelError
from ..shutdown import Stopped
from .extractor import Extractor

_ROW = f"{IN_BRANCH} AND seq = %(seq)s"
_DUE = """
SELECT (SELECT name FROM everwas.branches WHERE scope = e.scope AND branch = e.branch), seq
FROM everwas.extractions e
WHERE scope = %(scope)s AND state IN ('pending', 'failed') AND state = 'pending'
  AND retry_at <= everwas.clock()
ORDER BY retry_at LIMIT 32
"""
# An attempt is counted before it is made, so that one which kills its worker counts too.
_ATTEMPT = f"""
UPDATE everwas.extractions
SET attempts = attempts + (attempts < %(most)s)::integer,
    state = CASE WHEN attempts < %(most)s THEN state ELSE 'failed' END,
    error = CASE WHEN attempts < %(most)s THEN NULL ELSE 'its worker died or lost the database' END
WHERE {_ROW} AND state = 'pending' RETURNING state = 'pending', model
"""
_FAILED = f"""
UPDATE everwas.extractions
SET error = %(error)s,
    state = CASE WHEN %(final)s OR attempts >= %(most)s THEN 'failed' ELSE state END,
    retry_at = everwas.clock()
        + greatest(least(2 ^ least(attempts, 10), 600), %(wait)s::float8) * interval '1 second'
WHERE {_ROW} AND state = 'pending'
"""
_UNCOUNT = f"""
UPDATE everwas.extractions SET attempts = greatest(attempts - 1, 0)
WHERE {_ROW} AND state = 'pending'
"""
_RETRY = """
UPDATE everwas.extractions e
SET state = 'pending', attempts = 0, error = NULL, retry_at = everwas.clock()
FROM everwas.scopes s
WHERE s.scope = e.scope AND s.name = coalesce(%(name)s, s.name)
  AND e.state IN ('pending', 'failed') AND e.error IS NOT NULL
RETURNING s.name
"""
_LIST = f"""
SELECT seq, state, model, attempts, error, CASE state WHEN 'pending' THEN retry_at END, result
FROM everwas.extractions WHERE {IN_BRANCH} AND seq BETWEEN %(first)s AND %(last)s
  AND (%(all)s OR state IN ('pending', 'failed'))
ORDER BY seq
"""

log = logging.getLogger("everwas")


def attempt(extractor: Extractor, address: BranchRef, seq: int, most: int) -> list[str] | None:
    """Try the job once, and return the notes of its writes. None if somebody else is at it."""
    database = extractor.database
    with database.session() as session:
        head = read_head(session, address)
    job = head.params(seq=seq, most=most)
    with turn(database, head.scope, _name(head, seq)) as taken:
        if not taken:
            return None
        with database.session() as session:
            [(go, model)] = session.rows(_ATTEMPT, job) or [(False, None)]
        try:
            if go and not (model := model or extractor.model):
                raise PermanentModelError("no chat model is set; set EVERWAS_EXTRACTOR")
            if go:
                return extractor.extract(address, seq, str(model))
        except Stopped:
            with database.session() as session:
                session.rows(_UNCOUNT, job)
            raise
        except Exception as error:  # noqa: BLE001  # Whatever it is, the job shows it.
            said = str(error) if isinstance(error, EverwasError) else excerpt(repr(error), 300)
            log.debug("extraction of #%d in scope %d failed: %s", seq, head.scope, said)
            with database.session() as session:
                final = isinstance(error, PermanentModelError | InvalidInput)
                wait = error.seconds or 0 if isinstance(error, TransientModelError) else 0
                session.rows(_FAILED, job | {"error": said, "final": final, "wait": float(wait)})
        return []


def finish(
    extractor: Extractor, address: BranchRef, seq: int, most: int
) -> tuple[Extraction, list[str]]:
    """Try the job here, or wait for whoever is at it. Raises if it is then still to do.

    Returns the job, and the notes of the writes that this call made.
    """
    while (notes := attempt(extractor, address, seq, most)) is None:
        time.sleep(0.05)
    with extractor.database.session() as session:
        [job] = extractions(session, read_head(session, address), seq)
    if job.state in ("done", "cancelled", "erased"):
        return job, notes
    after = "`retry` tries again" if job.state == "failed" else "the workers will try again"
    raise Unavailable(
        f"the source is stored as #{seq}, but not extracted, and {after}: {job.error}"
    )


def work(extractor: Extractor, scope: int, most: int) -> bool:
    """Try one of the scope's jobs that are due, and return whether there may be more."""
    with extractor.database.session(pool="overflow") as session:
        name, due = scope_name(session, scope), session.rows(_DUE, {"scope": scope})
    if name is None or extractor.model is None:
        return False
    tried = (attempt(extractor, BranchRef(name, branch), seq, most) for branch, seq in due)
    return any(notes is not None for notes in tried)


def retry(session: Session, scope: str | None) -> list[str]:
    return [name for (name,) in session.rows(_RETRY, {"name": scope})]


def extractions(
    session: Session, head: Head, seq: int | None = None, *, ended: bool = True
) -> Iterator[Extraction]:
    which = {"first": seq or 0, "last": seq or head.seq, "all": ended}
    for job in (Extraction(*row) for row in session.rows(_LIST, head.params(**which))):
        if job.result:
            basis = next(
                (c.basis for c in read_commits(session, head, job.result - 1, job.result)), None
            )
            job = replace(job, rejected=[Rejected(**r) for r in (basis or {}).get("rejected", ())])
        elif job.state == "pending" and is_taken(session, head.scope, _name(head, job.source)):
            job = replace(job, state="running", retry_at=None)
        yield job


def _name(head: Head, seq: int) -> str:
    return f"extraction {head.branch} {seq}"
