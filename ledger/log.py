"""Reading the log: as stored records in hash order, and as commits with their content."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from heapq import merge
from typing import Any, TypeVar

from .contents import Contents, Shelf, in_runs
from .database import Session
from .heads import Head
from .records import (
    CommitRecord,
    EventRecord,
    LogRecord,
    Record,
    Tombstone,
    WriteRecord,
    references,
)
from .times import FOREVER
from .words import ERASED, Claim, Commit, Event, Write, made, periods_of

R = TypeVar("R", bound=LogRecord)

PAGE = 2_000
HERE = "scope = %(scope)s AND branch = %(branch)s"
STRETCH = f"{HERE} AND seq <= %(upto)s"  # For statements that are run `along` a branch.
LATEST_EVENT = "ORDER BY seq DESC, write DESC NULLS LAST, n DESC LIMIT 1"


def _columns(record: Any) -> str:
    enums = ("op", "kind", "cause", "ending", "closes")
    return ", ".join(f"{name}::text" if name in enums else name for name in record._fields)


COMMIT_COLUMNS = _columns(CommitRecord)
WRITE_COLUMNS = _columns(WriteRecord)
EVENT_COLUMNS = _columns(EventRecord)

_COMMITS = f"""
SELECT {COMMIT_COLUMNS} FROM everwas.commits
WHERE {HERE} AND seq > %(seq)s AND seq <= %(end)s ORDER BY seq LIMIT %(page)s
"""
_AFTER = f"""
WHERE {HERE} AND (seq, n) > (%(seq)s, %(n)s) AND seq <= %(end)s ORDER BY seq, n LIMIT %(page)s
"""
_WRITES = f"SELECT {WRITE_COLUMNS} FROM everwas.writes {_AFTER}"
_EVENTS = f"SELECT {EVENT_COLUMNS} FROM everwas.events {_AFTER}"

_COMMITS_AT = f"""
SELECT c.* FROM unnest(%(seqs)s::bigint[]) wanted, LATERAL (
    SELECT {COMMIT_COLUMNS} FROM everwas.commits WHERE {STRETCH} AND seq = wanted LIMIT 1) c
"""
_WRITES_AT = f"""
SELECT w.* FROM unnest(%(seqs)s::bigint[], %(ns)s::integer[]) wanted (at_seq, at_n), LATERAL (
    SELECT {WRITE_COLUMNS} FROM everwas.writes
    WHERE {STRETCH} AND seq = at_seq AND n = at_n LIMIT 1) w
"""

_ANYWHERE = """
SELECT true FROM everwas.branches b, LATERAL (
    SELECT FROM everwas.commits WHERE scope = b.scope AND branch = b.branch
      AND hash BETWEEN decode(%(hash)s, 'hex') AND decode(%(hash)s, 'hex') ORDER BY hash LIMIT 1) c
WHERE b.scope = %(scope)s LIMIT 1
"""

_STEPS = f"""
SELECT step, min(seq), max(seq), count(*), max(recorded_at), array_agg(DISTINCT actor),
       sum(e.asserted)::bigint, sum(e.reconfirmed)::bigint, sum(e.lost)::bigint
FROM everwas.commits c, LATERAL (
    SELECT count(*) FILTER (WHERE kind = 'asserted') AS asserted,
           count(*) FILTER (WHERE kind = 'reconfirmed') AS reconfirmed,
           count(*) FILTER (WHERE kind IN ('retracted', 'superseded')) AS lost
    FROM everwas.events WHERE {HERE} AND seq = c.seq) e
WHERE {STRETCH} AND step IS NOT NULL
GROUP BY step ORDER BY min(seq)
"""


@dataclass(frozen=True)
class Step:
    """The commits under one label, and how many events of each sort they have."""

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
    steps: dict[str, Step] = {}
    for step in (Step(*row) for row in along(session, head, _STEPS)):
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


def along(session: Session, head: Head, sql: str, **params: Any) -> list[Any]:
    """The rows of `sql` in each stretch of the branch's log, the oldest stretch first."""
    return [row for part in head.stretches() for row in session.rows(sql, part.params(**params))]


def commits_at(session: Session, head: Head, seqs: Iterable[int]) -> list[CommitRecord]:
    wanted = sorted(seqs)
    rows = along(session, head, _COMMITS_AT, seqs=wanted) if wanted else []
    return [CommitRecord(*row) for row in rows]


def hash_at(session: Session, head: Head, seq: int) -> str | None:
    return next((commit.hash for commit in commits_at(session, head, [seq])), None)


def is_stored(session: Session, head: Head, commit_hash: str | None) -> bool:
    """Whether any of the scope's branches has this commit."""
    return bool(session.value(_ANYWHERE, head.params(hash=commit_hash)))


def writes_at(session: Session, head: Head, places: Iterable[tuple[int, int]]) -> list[WriteRecord]:
    if not (wanted := sorted(places)):
        return []
    seqs, ns = map(list, zip(*wanted, strict=True))
    return [WriteRecord(*row) for row in along(session, head, _WRITES_AT, seqs=seqs, ns=ns)]


def commit_records(session: Session, head: Head, start: int, end: int) -> Iterator[CommitRecord]:
    return _pages(session, head, _COMMITS, CommitRecord, start, end)


def write_records(session: Session, head: Head, start: int, end: int) -> Iterator[WriteRecord]:
    return _pages(session, head, _WRITES, WriteRecord, start, end)


def event_records(
    session: Session, head: Head, start: int, end: int, after_n: int | None = None
) -> Iterator[EventRecord]:
    """The events in `(start, end]`, or from within commit `start` if `after_n` is given."""
    return _pages(session, head, _EVENTS, EventRecord, start, end, after_n)


def log_records(session: Session, head: Head, start: int, end: int) -> Iterator[LogRecord]:
    """Every record in `(start, end]`: each commit, then each write followed by its events."""
    return merge(
        commit_records(session, head, start, end),
        write_records(session, head, start, end),
        event_records(session, head, start, end),
        key=_hash_order,
    )


def full_records(session: Session, head: Head, start: int, end: int) -> Iterator[Record]:
    """`log_records`, each run of them preceded by the content that it refers to."""
    records = log_records(session, head, start, end)
    for batch, contents in in_runs(session, head, records, references, PAGE):
        yield from contents.claims.values()
        yield from contents.contents.values()
        yield from map(Tombstone, sorted(contents.erased))
        yield from batch


def read_commits(session: Session, head: Head, start: int, end: int) -> list[Commit]:
    records = list(log_records(session, head, start, end))
    contents = Contents(session, head)
    contents.load_for(records)
    return assemble(records, contents)


def describe(
    session: Session, head: Head, events: list[EventRecord], writes: Iterable[WriteRecord] = ()
) -> list[Commit]:
    """The commits that hold these events and writes, cut down to them and to the events' writes."""
    records: list[LogRecord] = [*writes]
    have = {(write.seq, write.n) for write in records if isinstance(write, WriteRecord)}
    wanted = {(event.seq, event.write) for event in events if event.write} - have
    records += [*writes_at(session, head, wanted), *events]
    records += commits_at(session, head, {record.seq for record in records})
    contents = Contents(session, head)
    contents.load_for(records)
    return assemble(sorted(records, key=_hash_order), contents)


def assemble(records: list[LogRecord], shelf: Shelf) -> list[Commit]:
    """Join records, given in hash order, with their content."""
    # The fact that an event names is shown as the same write worded it.
    worded = {(r.seq, r.write, r.fact): r.wording for r in records if isinstance(r, EventRecord)}
    values: dict[str | None, Any] = {}
    claims: dict[tuple[str, str | None], Claim] = {}

    def value(digest: str | None) -> Any:
        if digest not in values:
            values[digest] = ERASED if digest in shelf.erased else shelf.value(digest)
        return values[digest]

    def claim(fact: str, wording: str | None) -> Claim:
        if (fact, wording) not in claims:
            claims[fact, wording] = shelf.claim(fact, wording)
        return claims[fact, wording]

    commits: list[Commit] = []
    origin: dict[str, Any] = {}
    for record in records:
        if not isinstance(record, EventRecord):
            origin["actor"] = record.actor
            origin["message"], origin["source"] = value(record.message), value(record.source)
            basis = shelf.value(record.basis) if isinstance(record, WriteRecord) else None
            origin.update(
                {name: (basis or {}).get(name) for name in ("quote", "model", "inferred")}
            )
        if isinstance(record, CommitRecord):
            origin.update(seq=record.seq, recorded_at=record.recorded_at, step=record.step)
            basis = {"erased": True} if record.basis in shelf.erased else value(record.basis)
            commits.append(_commit(record, origin, basis))
            origin.update(said_at=record.recorded_at, merged_by=record.merges and record.actor)
            origin["actor"] = ", ".join(record.reverters or [record.actor])
        elif isinstance(record, WriteRecord):
            origin.update(said_at=record.said_at, step=record.step or commits[-1].step)
            old = record.old and claim(record.old, worded.get((record.seq, record.n, record.old)))
            write = made(
                Write,
                origin,
                n=record.n,
                op=record.op,
                fact=claim(record.fact, record.wording),
                old=old or None,
                whole_slot=record.whole_slot,
                exclusive=record.exclusive,
                valid_from=record.valid_from,
                valid_to="forever" if record.valid_to == FOREVER else record.valid_to,
            )
            commits[-1].writes.append(write)
        else:
            by = record.by and claim(record.by, worded.get((record.seq, record.write, record.by)))
            event = made(
                Event,
                origin,
                n=record.n,
                kind=record.kind,
                fact_id=record.fact,
                fact=claim(record.fact, record.wording),
                periods=periods_of(record.spans),
                cause=record.cause,
                by=by or None,
                ending=record.ending,
                write=record.write,
                hash=commits[-1].hash,
            )
            commits[-1].events.append(event)
    return commits


def _commit(record: CommitRecord, origin: dict[str, Any], basis: Any) -> Commit:
    return made(
        Commit,
        {name: origin[name] for name in ("seq", "recorded_at", "actor", "step")},
        message=origin["message"],
        source=origin["source"],
        basis=basis,
        hash=record.hash,
        imported_at=record.imported_at,
        reverts=[seq for first, last in record.reverts or () for seq in range(first, last + 1)],
        drops=[(seq, n) for seq, n in record.drops or ()],
        merges=record.merges,
        closes=record.closes,
        erases=record.erases or [],
        writes=[],
        events=[],
    )


def _hash_order(record: LogRecord) -> tuple[int, int, int]:
    if isinstance(record, EventRecord):
        return record.seq, record.write or 0, record.n
    return record.seq, record.n if isinstance(record, WriteRecord) else 0, 0


def _pages(
    session: Session,
    head: Head,
    sql: str,
    make: Callable[..., R],
    start: int,
    end: int,
    after_n: int | None = None,
) -> Iterator[R]:
    """Page by key, so that no cursor stays open and memory stays flat."""
    n = 2**31 - 1 if after_n is None else after_n
    for part in (part for part in head.stretches(end) if part.upto >= start):
        params = part.params(seq=start, n=n, end=min(end, part.upto), page=PAGE)
        while True:
            page = [make(*row) for row in session.rows(sql, params)]
            yield from page
            if len(page) < PAGE:
                break
            params.update(seq=page[-1].seq, n=getattr(page[-1], "n", 0))
