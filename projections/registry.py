"""The projections that this process keeps current, and how far behind each one is."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ..ledger.base.times import FOREVER
from ..ledger.db.session import Session, array
from ..ledger.model.custody import Hold, Retention
from ..ledger.store.directory import names_by_number
from ..ledger.store.heads import MAIN
from .base import HAS_GRAPH, Projection
from .catalog import PROJECTION_TYPES
from .git.activity import ACTIVITY, MIRROR
from .search.embedding import Embedder
from .search.keywords import Keywords
from .search.vectors import Vectors, wants_graph
from .state.projection import STATE

EXTRACTION = "extraction"
_UNITS = {kind.name: kind.unit for kind in PROJECTION_TYPES}
_UNITS |= {EXTRACTION: "source", MIRROR: "change"}

# Workers keep the open branches current, and the ancestors of open branches.
_SELECT_MAINTAINED_BRANCHES = """
SELECT * FROM everwas.branches b WHERE b.scope = s.scope AND b.head > b.forked_at AND (
    b.closed IS NULL OR b.branch IN (
        SELECT unnest(ancestors) FROM everwas.branches WHERE scope = s.scope AND closed IS NULL))
OFFSET 0
"""
_SELECT_BUILD_PROGRESS = f"""
SELECT s.scope, s.name, b.name, b.head, p.name, p.variant,
       coalesce(built.checkpoint, CASE WHEN p.name = '{Vectors.name}' THEN 0 ELSE b.forked_at END),
       coalesce(built.items, 0), built.serving IS TRUE, built.dimensions,
       {HAS_GRAPH}, built.refused,
       EXISTS (SELECT FROM everwas.builds r
               WHERE (r.scope, r.branch, r.projection) = (s.scope, b.branch, p.name)
                 AND r.replay IS NOT NULL OFFSET 0),
       coalesce(job.attempts, 0), job.error, job.retry_at, job.retry_at > everwas.clock()
FROM ({{scopes}}) s
CROSS JOIN LATERAL ({_SELECT_MAINTAINED_BRANCHES}) b
CROSS JOIN unnest(%(names)s::text[], %(variants)s::text[]) WITH ORDINALITY p (name, variant, n)
LEFT JOIN LATERAL (
    SELECT * FROM everwas.builds
    WHERE (scope, branch, projection, variant) = (s.scope, b.branch, p.name, p.variant)
    ORDER BY serving DESC LIMIT 1) built ON true
LEFT JOIN LATERAL (
    SELECT * FROM everwas.jobs WHERE scope = s.scope AND projection = p.name LIMIT 1) job ON true
ORDER BY s.name, b.branch, p.n
"""
_SELECT_MIRROR_PROGRESS = f"""
SELECT s.scope, s.name, {ACTIVITY} - m.checkpoint, coalesce(job.attempts, 0), job.error,
       job.retry_at, greatest(job.retry_at, m.rest_until) > everwas.clock()
FROM ({{scopes}}) s
CROSS JOIN LATERAL (SELECT * FROM everwas.mirrors WHERE scope = s.scope LIMIT 1) m
LEFT JOIN LATERAL (
    SELECT * FROM everwas.jobs WHERE scope = s.scope AND projection = '{MIRROR}' LIMIT 1
) job ON true
"""
_SELECT_EXTRACTION_PROGRESS = """
SELECT s.scope, s.name,
       (SELECT name FROM everwas.branches WHERE scope = s.scope AND branch = e.branch),
       count(*), max(attempts) FILTER (WHERE error IS NOT NULL), min(error),
       min(retry_at) FILTER (WHERE state = 'pending'), bool_and(state = 'failed'),
       min(retry_at) FILTER (WHERE state = 'pending') > everwas.clock()
FROM ({scopes}) s CROSS JOIN LATERAL (
    SELECT * FROM everwas.extractions
    WHERE scope = s.scope AND state IN ('pending', 'failed') ORDER BY retry_at) e
GROUP BY s.scope, s.name, e.branch
"""
_ALL_SCOPES = "SELECT scope, name FROM everwas.scopes"
_SOME_SCOPES = f"{_ALL_SCOPES} WHERE scope = ANY (%(scopes)s::integer[])"


@dataclass(frozen=True)
class Lag:
    """How far behind one projection of one branch is.

    `behind` counts commits, or for vectors, texts. `attempts` counts the tries since the projection
    last made progress, and `error` is that of the last try. Once the projection is `stopped`,
    workers leave it alone until `retry`. `refused` has the ids of the facts with a text that the
    embedding model would not take. Only keywords find those texts.

    `holds` and `retention` are those of the whole scope, and only `Ledger.status` fills them in.
    """

    scope: str
    branch: str
    projection: str
    variant: str
    behind: int
    current: bool
    replaying: bool
    attempts: int
    error: str | None
    retry_at: datetime | None
    stopped: bool
    refused: tuple[str, ...] = ()
    holds: tuple[Hold, ...] = ()
    retention: Retention | None = None


class JobStatus(NamedTuple):
    """A `Lag`, with what a worker needs in order to schedule its job."""

    lag: Lag
    scope_id: int
    waiting: bool  # Whether the job must wait before its next attempt.


def unit_of(projection: str) -> str:
    """Name what `Lag.behind` counts for a projection or other job, in the singular."""
    return _UNITS[projection]


class Registry:
    """The projections that this process keeps current, with its language and embedding model."""

    def __init__(self, keywords: Keywords, embedder: Embedder | None, max_attempts: int) -> None:
        self.keywords = keywords
        self.vectors = embedder and Vectors(embedder, self.keywords)
        self.max_attempts = max_attempts
        listed = (STATE, self.keywords, self.vectors)
        self.projections: dict[str, Projection] = {p.name: p for p in listed if p}
        self.jobs = (*self.projections, MIRROR, EXTRACTION)

    def lags(self, session: Session, scopes: list[str] | None = None) -> list[Lag]:
        """Report on every projection and other job of these scopes, or of all scopes."""
        return [lag for lag, _, _ in self._survey(session, scopes)]

    def work_left(self, session: Session, scopes: list[str] | None = None) -> list[JobStatus]:
        """List the jobs that are behind and have not been stopped.

        A job covers all the branches of its scope, so one branch stands for the rest.
        """
        left = [
            job for job in self._survey(session, scopes) if not (job.lag.current or job.lag.stopped)
        ]
        left.sort(key=lambda job: not job.waiting)
        return list({(job.scope_id, job.lag.projection): job for job in left}.values())

    def _survey(self, session: Session, scopes: list[str] | None) -> list[JobStatus]:
        variants = [projection.variant for projection in self.projections.values()]
        numbers = array(map(str, names_by_number(session, scopes))) if scopes is not None else None
        params = {"names": list(self.projections), "variants": variants, "scopes": numbers}
        found: list[JobStatus] = []
        documents, all_documents = 0, False
        progress, mirrors, extractions = (
            session.rows(sql.format(scopes=_ALL_SCOPES if scopes is None else _SOME_SCOPES), params)
            for sql in (
                _SELECT_BUILD_PROGRESS,
                _SELECT_MIRROR_PROGRESS,
                _SELECT_EXTRACTION_PROGRESS,
            )
        )
        # A branch's keywords come before its vectors, whose goal is the number of documents.
        for row in progress:
            scope_id, scope, branch, head, name, variant, checkpoint, items = row[:8]
            serving, dimensions, has_graph, refused, replaying = row[8:13]
            attempts, error, retry_at, waiting = row[13:]
            behind = max(0, (documents if name == Vectors.name else head) - checkpoint)
            current = serving and not behind
            if name == Keywords.name:
                documents, all_documents = items, current
            elif name == Vectors.name:
                indexed = has_graph or not wants_graph(items, dimensions)
                current = current and all_documents and indexed
            permanent = retry_at == FOREVER
            stopped = (permanent or attempts >= self.max_attempts) and not current
            failed = (
                (0, None, None) if current else (attempts, error, None if permanent else retry_at)
            )
            facts = tuple(dict.fromkeys((refused or {}).values()))
            lag = Lag(
                scope, branch, name, variant, behind, current, replaying, *failed, stopped, facts
            )
            found.append(JobStatus(lag, scope_id, bool(waiting)))
        for scope_id, scope, behind, *failures, waiting in mirrors:
            attempts, error, retry_at = failures if behind else (0, None, None)
            failed = attempts, error, retry_at, attempts >= self.max_attempts
            lag = Lag(scope, MAIN, MIRROR, "git", behind, not behind, False, *failed)
            found.append(JobStatus(lag, scope_id, waiting))
        for scope_id, scope, branch, behind, attempts, *rest in extractions:
            lag = Lag(scope, branch, EXTRACTION, "", behind, False, False, attempts or 0, *rest[:3])
            found.append(JobStatus(lag, scope_id, bool(rest[3])))
        return sorted(found, key=lambda job: job.lag.scope)
