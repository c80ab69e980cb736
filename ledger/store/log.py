"""Reading a branch's log as stored records, in the order in which they are hashed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from heapq import merge
from typing import Any, TypeVar

from ..db.session import Session
from ..format.records import (
    CommitRecord,
    EventRecord,
    LogRecord,
    Record,
    Tombstone,
    WriteRecord,
    references,
)
from .contents import in_runs
from .heads import Head

R = TypeVar("R", bound=LogRecord)

PAGE = 2_000
IN_BRANCH = "scope = %(scope)s AND branch = %(branch)s"
IN_SEGMENT = f"{IN_BRANCH} AND seq <= %(upto)s"  # For statements that `query_segments` runs.
LATEST_EVENT = "ORDER BY seq DESC, write DESC NULLS LAST, n DESC LIMIT 1"


def of_fact(fact: str) -> str:
    """Return the SQL condition by which an index finds the events or the writes of `fact`."""
    return f"everwas.fact_key(fact) = everwas.fact_key({fact})"


def _columns(record: Any) -> str:
    enums = ("op", "kind", "cause", "ending", "closes")
    return ", ".join(f"{name}::text" if name in enums else name for name in record._fields)


COMMIT_COLUMNS = _columns(CommitRecord)
WRITE_COLUMNS = _columns(WriteRecord)
EVENT_COLUMNS = _columns(EventRecord)

_SELECT_COMMITS = f"""
SELECT {COMMIT_COLUMNS} FROM everwas.commits
WHERE {IN_BRANCH} AND seq > %(seq)s AND seq <= %(end)s ORDER BY seq LIMIT %(page)s
"""
_PAGE_AFTER = f"""
WHERE {IN_BRANCH} AND (seq, n) > (%(seq)s, %(n)s) AND seq <= %(end)s ORDER BY seq, n LIMIT %(page)s
"""
_SELECT_WRITES = f"SELECT {WRITE_COLUMNS} FROM everwas.writes {_PAGE_AFTER}"
_SELECT_EVENTS = f"SELECT {EVENT_COLUMNS} FROM everwas.events {_PAGE_AFTER}"

_SELECT_COMMITS_AT = f"""
SELECT c.* FROM unnest(%(seqs)s::bigint[]) wanted, LATERAL (
    SELECT {COMMIT_COLUMNS} FROM everwas.commits WHERE {IN_SEGMENT} AND seq = wanted LIMIT 1) c
"""
_SELECT_WRITES_AT = f"""
SELECT w.* FROM unnest(%(seqs)s::bigint[], %(ns)s::integer[]) wanted (at_seq, at_n), LATERAL (
    SELECT {WRITE_COLUMNS} FROM everwas.writes
    WHERE {IN_SEGMENT} AND seq = at_seq AND n = at_n LIMIT 1) w
"""

# The own commits of the branch `b` whose hashes are from `low` to `high`, which have the same
# first two bytes. `commits_by_hash` is descended once for each run of commits.
HASHED_COMMITS = """(
    SELECT scope, branch, generate_series(forked_at / 1024, head / 1024) AS run
    FROM everwas.branches WHERE {branches}) b, LATERAL (
    SELECT seq FROM (
        SELECT seq, hash FROM everwas.commits
        WHERE scope = {scope} AND branch = b.branch AND seq / 1024 = run
          AND substr(hash, 1, 2) BETWEEN decode(left(%(low)s, 4), 'hex')
                                     AND decode(left(%(high)s, 4), 'hex')
        ORDER BY substr(hash, 1, 2)) near
    WHERE hash BETWEEN decode(%(low)s, 'hex') AND decode(%(high)s, 'hex')) hashed"""
_FROM_HASHED = "FROM " + HASHED_COMMITS.format(branches="scope = %(scope)s", scope="%(scope)s")
_SELECT_HASH_ON_ANY_BRANCH = f"SELECT true {_FROM_HASHED} WHERE scope = %(scope)s LIMIT 1"
_SELECT_COMMITS_BY_HASH = f"SELECT seq {_FROM_HASHED} WHERE {IN_SEGMENT}"

_SELECT_STEPS = f"""
SELECT step, min(seq), max(seq), count(*), max(recorded_at), array_agg(DISTINCT actor),
       sum(e.asserted)::bigint, sum(e.reconfirmed)::bigint, sum(e.lost)::bigint
FROM everwas.commits c, LATERAL (
    SELECT count(*) FILTER (WHERE kind = 'asserted') AS asserted,
           count(*) FILTER (WHERE kind = 'reconfirmed') AS reconfirmed,
           count(*) FILTER (WHERE kind IN ('retracted', 'superseded')) AS lost
    FROM everwas.events WHERE {IN_BRANCH} AND seq = c.seq) e
WHERE {IN_SEGMENT} AND step IS NOT NULL
GROUP BY step ORDER BY min(seq)
"""


@dataclass(frozen=True)
class Step:
    """The commits that share one label.

    Attributes:
        label: The label.
        first_seq: The first of those commits.
        last_seq: The last of them.
        commits: How many there are.
        recorded_at: When the last was recorded.
        actors: Who made them.
        created: How many of their events assert a fact.
        reconfirmed: How many reconfirm one.
        invalidated: How many retract or supersede one.
    """

    label: str
    first_seq: int
    last_seq: int
    commits: int
    recorded_at: datetime
    actors: list[str]
    created: int
    reconfirmed: int
    invalidated: int


def list_steps(session: Session, head: Head) -> list[Step]:
    """Return the branch's steps, in order of first use."""
    steps: dict[str, Step] = {}
    for step in (Step(*row) for row in query_segments(session, head, _SELECT_STEPS)):
        if earlier := steps.get(step.label):
            counts = ("commits", "created", "reconfirmed", "invalidated")
            step = replace(
                step,
                first_seq=earlier.first_seq,
                actors=sorted({*earlier.actors, *step.actors}),
                **{name: getattr(earlier, name) + getattr(step, name) for name in counts},
            )
        steps[step.label] = step
    return list(steps.values())


def query_segments(session: Session, head: Head, sql: str, **params: Any) -> list[Any]:
    """Run `sql` in each segment of the branch's log, oldest first, and return all the rows.

    `sql` must limit itself to one segment, with `IN_SEGMENT`.
    """
    if not head.ancestors:
        return session.rows(sql, head.params(**params))
    segments = {"branches": [*head.ancestors, head.branch], "ends": [*head.forks, head.upto]}
    return session.rows(_for_each_segment(sql), head.params(**params, **segments))


@cache
def _for_each_segment(sql: str) -> str:
    """Return `sql` as one statement that runs it in every segment, however many there are."""
    own = sql.replace("%(branch)s", "segment.branch_id").replace("%(upto)s", "segment.last_seq")
    return f"""SELECT found.*
        FROM unnest(%(branches)s::integer[], %(ends)s::bigint[]) segment (branch_id, last_seq),
        LATERAL (SELECT * FROM ({own}) one OFFSET 0) found"""


def commits_at(session: Session, head: Head, seqs: Iterable[int]) -> list[CommitRecord]:
    """Return those of the commits `seqs` that exist, oldest first."""
    wanted = sorted(seqs)
    rows = query_segments(session, head, _SELECT_COMMITS_AT, seqs=wanted) if wanted else []
    return [CommitRecord(*row) for row in rows]


def hash_at(session: Session, head: Head, seq: int) -> str | None:
    return next((commit.hash for commit in commits_at(session, head, [seq])), None)


def is_stored(session: Session, head: Head, commit_hash: str | None) -> bool:
    """Whether any of the scope's branches has the commit with this hash."""
    bounds = head.params(low=commit_hash, high=commit_hash)
    return bool(session.value(_SELECT_HASH_ON_ANY_BRANCH, bounds))


def commits_with_hash(session: Session, head: Head, prefix: str) -> list[int]:
    """Return the branch's commits whose hashes start with `prefix`, of four digits or more."""
    bounds = {"low": prefix.ljust(64, "0"), "high": prefix.ljust(64, "f")}
    return [seq for (seq,) in query_segments(session, head, _SELECT_COMMITS_BY_HASH, **bounds)]


def writes_at(session: Session, head: Head, places: Iterable[tuple[int, int]]) -> list[WriteRecord]:
    """Return the writes at these `(seq, n)` positions."""
    if not (wanted := sorted(places)):
        return []
    seqs, ns = map(list, zip(*wanted, strict=True))
    return [
        WriteRecord._make(row)
        for row in query_segments(session, head, _SELECT_WRITES_AT, seqs=seqs, ns=ns)
    ]


def commit_records(session: Session, head: Head, start: int, end: int) -> Iterator[CommitRecord]:
    """Yield the commits in `(start, end]`."""
    return _pages(session, head, _SELECT_COMMITS, CommitRecord, start, end)


def write_records(session: Session, head: Head, start: int, end: int) -> Iterator[WriteRecord]:
    """Yield the writes of the commits in `(start, end]`."""
    return _pages(session, head, _SELECT_WRITES, WriteRecord, start, end)


def event_records(
    session: Session, head: Head, start: int, end: int, after_n: int | None = None
) -> Iterator[EventRecord]:
    """The events in `(start, end]`, or from within commit `start` if `after_n` is given."""
    return _pages(session, head, _SELECT_EVENTS, EventRecord, start, end, after_n)


def log_records(session: Session, head: Head, start: int, end: int) -> Iterator[LogRecord]:
    """Every record in `(start, end]`: each commit, then each write followed by its events."""
    return merge(
        commit_records(session, head, start, end),
        write_records(session, head, start, end),
        event_records(session, head, start, end),
        key=hash_order,
    )


def full_records(session: Session, head: Head, start: int, end: int) -> Iterator[Record]:
    """`log_records`, each run of them preceded by the content that it refers to."""
    records = log_records(session, head, start, end)
    for batch, contents in in_runs(session, head, records, references, PAGE):
        yield from contents.claims.values()
        yield from contents.contents.values()
        yield from map(Tombstone, sorted(contents.erased))
        yield from batch


def hash_order(record: LogRecord) -> tuple[int, int, int]:
    """The key by which records sort into the order in which they are hashed."""
    if isinstance(record, EventRecord):
        return record.seq, record.write or 0, record.n
    return record.seq, record.n if isinstance(record, WriteRecord) else 0, 0


def _pages(
    session: Session,
    head: Head,
    sql: str,
    kind: type[R],
    start: int,
    end: int,
    after_n: int | None = None,
) -> Iterator[R]:
    """Page by key, so that no cursor stays open and memory stays flat."""
    n = 2**31 - 1 if after_n is None else after_n
    for part in head.segments(end, start):
        params = part.params(seq=start, n=n, end=min(end, part.upto), page=PAGE)
        while True:
            page = list(map(kind._make, session.rows(sql, params)))
            yield from page
            if len(page) < PAGE:
                break
            params.update(seq=page[-1].seq, n=getattr(page[-1], "n", 0))
