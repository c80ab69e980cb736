"""The projections that a process keeps, and how far behind each is in each scope."""

from dataclasses import dataclass
from datetime import datetime

from ..ledger.base.times import FOREVER
from ..ledger.db.session import Session
from ..ledger.store.heads import MAIN
from .base import HAS_GRAPH, Projection
from .git.mirror import ACTIVITY, MIRROR
from .search.embedding import Embedder
from .search.keywords import Keywords
from .search.vectors import Vectors, wants_graph
from .state.projection import STATE

EXTRACTION = "extraction"

# Workers keep up the open branches, and those that an open one is read on top of.
_KEPT = """
SELECT * FROM everwas.branches b WHERE b.scope = s.scope AND b.head > b.forked_at AND (
    b.closed IS NULL OR b.branch IN (
        SELECT unnest(ancestors) FROM everwas.branches WHERE scope = s.scope AND closed IS NULL))
OFFSET 0
"""
_PROGRESS = f"""
SELECT s.scope, s.name, b.name, b.head, p.name, p.variant,
       coalesce(built.checkpoint, CASE WHEN p.name = 'vectors' THEN 0 ELSE b.forked_at END),
       coalesce(built.items, 0), built.serving IS TRUE, built.dimensions,
       {HAS_GRAPH}, built.refused,
       EXISTS (SELECT FROM everwas.builds r
               WHERE (r.scope, r.branch, r.projection) = (s.scope, b.branch, p.name)
                 AND r.replay IS NOT NULL OFFSET 0),
       coalesce(job.attempts, 0), job.error, job.retry_at, job.retry_at > everwas.clock()
FROM ({{scopes}}) s
CROSS JOIN LATERAL ({_KEPT}) b
CROSS JOIN unnest(%(names)s::text[], %(variants)s::text[]) WITH ORDINALITY p (name, variant, n)
LEFT JOIN LATERAL (
    SELECT * FROM everwas.builds
    WHERE (scope, branch, projection, variant) = (s.scope, b.branch, p.name, p.variant)
    ORDER BY serving DESC LIMIT 1) built ON true
LEFT JOIN LATERAL (
    SELECT * FROM everwas.jobs WHERE scope = s.scope AND projection = p.name LIMIT 1) job ON true
ORDER BY s.name, b.branch, p.n
"""
_MIRRORS = f"""
SELECT s.scope, s.name, {ACTIVITY} - m.checkpoint, coalesce(job.attempts, 0), job.error,
       job.retry_at, greatest(job.retry_at, m.rest_until) > everwas.clock()
FROM ({{scopes}}) s
CROSS JOIN LATERAL (SELECT * FROM everwas.mirrors WHERE scope = s.scope LIMIT 1) m
LEFT JOIN LATERAL (
    SELECT * FROM everwas.jobs WHERE scope = s.scope AND projection = '{MIRROR}' LIMIT 1
) job ON true
"""
_EXTRACTIONS = """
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
_SOME_SCOPES = f"{_ALL_SCOPES} WHERE name = ANY (%(scopes)s::text[])"


@dataclass(frozen=True)
class Lag:
    """One projection of one branch. `behind` counts commits, or for vectors, texts.

    `attempts` counts the tries since it last made progress, and `error` is the last one's. Once it
    is `stopped`, workers leave it alone until `retry`. `refused` has the ids of the facts with a
    text that the embedding model would not take. Only keywords find those texts.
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


def unit_of(projection: str) -> str:
    return {"vectors": "text", EXTRACTION: "source", MIRROR: "change"}.get(projection, "commit")


class Registry:
    def __init__(self, keywords: Keywords, embedder: Embedder | None, max_attempts: int) -> None:
        self.keywords = keywords
        self.vectors = embedder and Vectors(embedder, self.keywords)
        self.max_attempts = max_attempts
        listed = (STATE, self.keywords, self.vectors)
        self.projections: dict[str, Projection] = {p.name: p for p in listed if p}
        self.jobs = (*self.projections, MIRROR, EXTRACTION)

    def lags(self, session: Session, scopes: list[str] | None = None) -> list[Lag]:
        return [lag for lag, _, _ in self._survey(session, scopes)]

    def work_left(
        self, session: Session, scopes: list[str] | None = None
    ) -> list[tuple[Lag, int, bool]]:
        """What is behind and not stopped, with its scope's id and whether it waits to retry.

        A job covers all the branches of its scope, so one of them stands for the rest.
        """
        left = (f for f in self._survey(session, scopes) if not (f[0].current or f[0].stopped))
        left = sorted(left, key=lambda found: not found[2])
        return list({(found[1], found[0].projection): found for found in left}.values())

    def _survey(self, session: Session, scopes: list[str] | None) -> list[tuple[Lag, int, bool]]:
        variants = [projection.variant for projection in self.projections.values()]
        params = {"names": list(self.projections), "variants": variants, "scopes": scopes}
        found: list[tuple[Lag, int, bool]] = []
        documents, all_documents = 0, False
        progress, mirrors, extractions = (
            session.rows(sql.format(scopes=_ALL_SCOPES if scopes is None else _SOME_SCOPES), params)
            for sql in (_PROGRESS, _MIRRORS, _EXTRACTIONS)
        )
        for row in progress:
            scope_id, scope, branch, head, name, variant, checkpoint, items = row[:8]
            serving, dimensions, has_graph, refused, replaying = row[8:13]
            attempts, error, retry_at, resting = row[13:]
            behind = max(0, (documents if name == "vectors" else head) - checkpoint)
            current = serving and not behind
            if name == "keywords":
                documents, all_documents = items, current
            elif name == "vectors":
                indexed = has_graph or not wants_graph(items, dimensions)
                current = current and all_documents and indexed
            hopeless = retry_at == FOREVER
            stopped = (hopeless or attempts >= self.max_attempts) and not current
            failed = (
                (0, None, None) if current else (attempts, error, None if hopeless else retry_at)
            )
            facts = tuple(dict.fromkeys((refused or {}).values()))
            lag = Lag(
                scope, branch, name, variant, behind, current, replaying, *failed, stopped, facts
            )
            found.append((lag, scope_id, bool(resting)))
        for scope_id, scope, behind, *failures, resting in mirrors:
            attempts, error, retry_at = failures if behind else (0, None, None)
            failed = attempts, error, retry_at, attempts >= self.max_attempts
            lag = Lag(scope, MAIN, MIRROR, "git", behind, not behind, False, *failed)
            found.append((lag, scope_id, resting))
        for scope_id, scope, branch, behind, attempts, *rest in extractions:
            lag = Lag(scope, branch, EXTRACTION, "", behind, False, False, attempts or 0, *rest[:3])
            found.append((lag, scope_id, bool(rest[3])))
        return sorted(found, key=lambda each: each[0].scope)
