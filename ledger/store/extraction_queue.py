"""The queue of sources that wait for the chat model, and the facts that came of each source."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ..base.display import excerpt
from ..db.session import Session, array
from ..errors import Conflict
from .heads import Head
from .log import IN_BRANCH, IN_SEGMENT, commit_records, query_segments
from .reverts import CommitSet, runs_of

State = Literal["pending", "running", "failed", "cancelled", "erased", "done"]
KEPT_WITHOUT = "kept without its"  # How the reason starts for an item that lost only a field.

_SELECT_EXTRACTED_WRITES = f"""
SELECT source, seq, n, (SELECT source FROM everwas.commits
WHERE {IN_BRANCH} AND seq = w.seq) = source
FROM unnest(%(sources)s::text[]) wanted, LATERAL (
    SELECT source, seq, n FROM everwas.writes
    WHERE {IN_SEGMENT} AND source = decode(wanted, 'hex') AND basis IS NOT NULL ORDER BY said_at) w
"""
_QUEUE_JOB = """
INSERT INTO everwas.extractions (scope, branch, seq, state, model, retry_at)
VALUES (%(scope)s, %(branch)s, %(seq)s, 'pending', %(model)s,
        everwas.clock() + %(delay)s * interval '1s')
ON CONFLICT (scope, branch, seq) DO UPDATE
SET state = 'pending', model = excluded.model, attempts = 0, error = NULL, result = NULL,
    retry_at = excluded.retry_at
"""
_QUEUE_BY_KEYS = f"""
INSERT INTO everwas.extractions (scope, branch, seq, state, model, retry_at)
SELECT scope, branch, seq, 'pending', %(model)s, everwas.clock() FROM everwas.requests
WHERE {IN_BRANCH} AND key = ANY (%(keys)s::text[]) ON CONFLICT DO NOTHING
"""
_CANCEL_OR_RESUME_JOBS = f"""
UPDATE everwas.extractions
SET state = CASE WHEN state = 'cancelled' THEN 'pending' ELSE 'cancelled' END
WHERE {IN_BRANCH} AND state NOT IN ('done', 'erased')
  AND (state = 'cancelled') <> (seq <@ %(dead)s::int8multirange)
"""
_SELECT_FIRST_UNFINISHED = f"""
SELECT min(seq) FROM everwas.extractions WHERE {IN_BRANCH} AND state IN ('pending', 'failed')
"""


@dataclass(frozen=True)
class Rejected:
    """Something that a chat model proposed, and that was left out in whole or in part.

    Attributes:
        item: What the model proposed, as it gave it.
        reason: Why it was left out.
    """

    item: object = field(hash=False)
    reason: str


@dataclass(frozen=True)
class Extraction:
    """The job of drawing facts from one stored source.

    Attributes:
        source: The commit that stored the source.
        state: `pending`, `running`, `failed`, `cancelled`, `erased` or `done`.
        model: The chat model, if one was named or has done the work.
        attempts: How often it has been tried.
        error: Why the last attempt failed.
        retry_at: When it is next due.
        result: The commit that holds the facts.
        rejected: What the model proposed and was left out.
    """

    source: int
    state: State
    model: str | None
    attempts: int
    error: str | None
    retry_at: datetime | None
    result: int | None
    rejected: list[Rejected] = field(default_factory=list, hash=False)


def queue(session: Session, head: Head, seq: int, model: str | None, delay: float = 0) -> None:
    """Queue the source in commit `seq`. Workers leave it to the caller for `delay` seconds."""
    session.rows(_QUEUE_JOB, head.params(seq=seq, model=model, delay=float(delay)))


def queue_by_keys(session: Session, head: Head, keys: list[str], model: str | None) -> None:
    """Queue the commits that have these keys, unless they have had a job before."""
    session.rows(_QUEUE_BY_KEYS, head.params(keys=keys, model=model))


def drawn_from(session: Session, head: Head, seeds: CommitSet) -> CommitSet:
    """Return the commits and writes that were extracted from the sources in `seeds`."""
    runs = [(first, stop) for first, stop in seeds.commits if stop <= head.seq]
    commits = (c for a, b in runs for c in commit_records(session, head, a - 1, b - 1))
    stored: dict[str, int] = {}
    for commit in commits:
        if commit.source:
            stored.setdefault(commit.source, commit.seq)
    rows = (
        query_segments(session, head, _SELECT_EXTRACTED_WRITES, sources=array(stored))
        if stored
        else []
    )
    # An extraction has the same source as the commit that stored it, but is no seed.
    results = {source for source, seq, *_ in rows if seq <= stored[source]}
    drawn = [row for row in rows if row[0] not in results]
    return CommitSet(
        runs_of({seq for _, seq, _, whole in drawn if whole}),
        {(seq, n) for _, seq, n, whole in drawn if not whole},
    )


def follow_liveness(session: Session, head: Head, dead: CommitSet) -> None:
    """Cancel the jobs of sources that are reverted, and resume those of sources that are back."""
    session.rows(_CANCEL_OR_RESUME_JOBS, head.params(dead=dead.multirange()))


def refuse_unfinished(session: Session, head: Head, name: str) -> None:
    """Raise `Conflict` if the branch has a source that is waiting or has failed."""
    if seq := session.value(_SELECT_FIRST_UNFINISHED, head.params()):
        raise Conflict(
            f"the source in #{seq} of {excerpt(name)} is not extracted yet; wait, or revert it"
        )
