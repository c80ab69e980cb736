"""Read the log a page at a time, newest commit first, marking what has been reverted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ....ledger.db.session import Session, array
from ....ledger.format.basis import CUSTODY_KEYS
from ....ledger.format.records import CommitRecord, EventRecord, LogRecord, WriteRecord
from ....ledger.model.results import Claim, Commit, Event, Write
from ....ledger.store.aliases import IS_ALIAS
from ....ledger.store.contents import Contents
from ....ledger.store.heads import Head
from ....ledger.store.hydration import assemble
from ....ledger.store.log import (
    EVENT_COLUMNS,
    IN_BRANCH,
    IN_SEGMENT,
    LATEST_EVENT,
    WRITE_COLUMNS,
    commits_at,
    hash_order,
    of_fact,
    query_segments,
    writes_at,
)
from ....ledger.store.reverts import CommitSet, Revert, read_reverts

# A declaration restates existing writes. The restatements add nothing, and are not shown.
_NOT_RESTATED = "AND op NOT IN ('restate', 'alias')"

_SELECT_COMMITS_OF_ACTOR = f"""
SELECT seq FROM everwas.commits c
WHERE {IN_SEGMENT} AND seq > %(start)s AND seq <= %(end)s AND (
    actor = %(actor)s OR %(actor)s = ANY (reverters) OR (
        SELECT true FROM everwas.writes
        WHERE {IN_BRANCH} AND seq = c.seq AND actor = %(actor)s LIMIT 1))
ORDER BY seq DESC LIMIT %(limit)s
"""
_SELECT_FIRST_ROWS = f"""
SELECT r.* FROM unnest(%(seqs)s::bigint[]) wanted, LATERAL (
    SELECT {{}} FROM everwas.{{}} WHERE {IN_SEGMENT} AND seq = wanted {{}}
    ORDER BY n LIMIT %(rows)s) r
"""
_SELECT_FIRST_EVENTS = _SELECT_FIRST_ROWS.format(EVENT_COLUMNS, "events", "")
_SELECT_FIRST_WRITES = _SELECT_FIRST_ROWS.format(WRITE_COLUMNS, "writes", _NOT_RESTATED)
_SELECT_ALIASES = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes
WHERE {IN_SEGMENT} AND {IS_ALIAS} AND (seq = ANY (%(seqs)s::bigint[])) IS TRUE ORDER BY old
"""
_SELECT_COMMIT_SIZES = f"""
SELECT wanted,
       (SELECT n FROM everwas.events WHERE {IN_SEGMENT} AND seq = wanted ORDER BY n DESC LIMIT 1),
       (SELECT n FROM everwas.writes WHERE {IN_SEGMENT} AND seq = wanted {_NOT_RESTATED}
        ORDER BY n DESC LIMIT 1)
FROM unnest(%(seqs)s::bigint[]) wanted
"""
_SELECT_WORDING_BEFORE = f"""
SELECT at_seq, wanted, e.wording
FROM unnest(%(seqs)s::bigint[], %(facts)s::uuid[]) asked (at_seq, wanted), LATERAL (
    SELECT wording FROM everwas.events
    WHERE {IN_SEGMENT} AND {of_fact("wanted")} AND seq < at_seq {LATEST_EVENT}) e
"""


@dataclass(frozen=True)
class EventRow:
    """One event of a commit.

    Attributes:
        event: The event.
        previous: The fact's earlier wording, if the event changed the wording.
        undone_by: The commit that reverted the event, if any.
    """

    event: Event
    previous: Claim | None
    undone_by: int | None


@dataclass(frozen=True)
class LogEntry:
    """One commit of the log, cut down to a size that can be shown.

    Attributes:
        commit: The commit, with its own lists left empty, since they may be very long.
        rows: The commit's first events.
        idle: Those of the commit's first writes that caused no event.
        complete: Whether `rows` and `idle` cover the whole commit.
        events: How many events the commit has.
        writes: How many writes the commit has.
        reverts: The runs of commits that the commit reverts, each as its first and last.
        drops: How many single writes the commit reverts.
        erases: How many contents the commit erases.
        undone_by: The commit that reverted all of this one, if any.
        partly_undone_by: Otherwise, the first commit that reverted some of its writes, if any.
    """

    commit: Commit
    rows: list[EventRow]
    idle: list[Write]
    complete: bool
    events: int
    writes: int
    reverts: list[list[int]]
    drops: int
    erases: int
    undone_by: int | None
    partly_undone_by: int | None


@dataclass(frozen=True)
class LogPage:
    """One page of the log. Pass `next` as `before` to get the following page, if there is one."""

    entries: list[LogEntry]
    next: int | None


def log_page(
    session: Session, head: Head, start: int, end: int, actor: str | None, limit: int, rows: int
) -> LogPage:
    """Return the last `limit` commits in `(start, end]`, or the last in which `actor` took part."""
    seqs = list(range(end, max(start, end - limit - 1), -1))
    if actor is not None:
        found = query_segments(
            session,
            head,
            _SELECT_COMMITS_OF_ACTOR,
            start=start,
            end=end,
            actor=actor,
            limit=limit + 1,
        )
        seqs = sorted((seq for (seq,) in found), reverse=True)
    entries = read_entries(session, head, seqs[:limit], rows)
    return LogPage(entries, seqs[limit - 1] if len(seqs) > limit else None)


def read_entries(session: Session, head: Head, seqs: list[int], rows: int) -> list[LogEntry]:
    """Read the commits `seqs`, newest first, each cut to its first `rows` events and writes."""
    records = commits_at(session, head, seqs)
    asked = {"seqs": seqs, "rows": rows}
    events = [
        EventRecord(*row) for row in query_segments(session, head, _SELECT_FIRST_EVENTS, **asked)
    ]
    writes = {
        w[:2]: WriteRecord(*w) for w in query_segments(session, head, _SELECT_FIRST_WRITES, **asked)
    }
    causes = {(event.seq, event.write) for event in events if event.write} - writes.keys()
    bare = (record._replace(reverts=None, drops=None, erases=None) for record in records)
    log: list[LogRecord] = [*bare, *writes.values(), *writes_at(session, head, causes), *events]
    if head.vocabulary:
        log += (WriteRecord(*w) for w in query_segments(session, head, _SELECT_ALIASES, seqs=seqs))
    contents = Contents(session, head)
    contents.load_for(log)
    commits = assemble(sorted(log, key=hash_order), contents)

    sizes = dict.fromkeys(seqs, (0, 0))
    for seq, *counts in query_segments(session, head, _SELECT_COMMIT_SIZES, seqs=seqs):
        if any(counts):
            sizes[seq] = (counts[0] or 0, counts[1] or 0)
    earlier = _claims_before(session, head, ((event.seq, event.fact) for event in events))
    reverts = live_reverts(session, head)
    entries = [
        _entry(record, commit, sizes[record.seq], earlier, reverts)
        for record, commit in zip(records, commits, strict=True)
    ]
    return entries[::-1]


def _claims_before(
    session: Session, head: Head, places: Iterable[tuple[int, str]]
) -> dict[tuple[int, str], Claim]:
    """Map each pair of a commit and a fact to the fact's wording before that commit, if any."""
    wanted = list(set(places))
    seqs, facts = [seq for seq, _ in wanted], array(fact for _, fact in wanted)
    rows = query_segments(session, head, _SELECT_WORDING_BEFORE, seqs=seqs, facts=facts)
    worded = {(seq, fact): wording for seq, fact, wording in rows}
    contents = Contents(session, head)
    contents.load((fact for _, fact in worded), filter(None, worded.values()))
    return {place: contents.claim(place[1], wording) for place, wording in worded.items()}


def live_reverts(session: Session, head: Head) -> list[Revert]:
    """Return the reverts that have not themselves been reverted, oldest first."""
    reverted, live = CommitSet(), list[Revert]()
    for revert in sorted(read_reverts(session, head), key=lambda revert: -revert.seq):
        if not reverted.has(revert.seq):
            reverted.include(revert.undoes)
            live.append(revert)
    return live[::-1]


def _entry(
    record: CommitRecord,
    commit: Commit,
    size: tuple[int, int],
    earlier: dict[tuple[int, str], Claim],
    reverts: list[Revert],
) -> LogEntry:
    seq, (events, writes) = record.seq, size
    if record.erases or CUSTODY_KEYS.intersection(commit.basis or ()):
        # A restore may reach back past an erasure, a hold or a policy, but it never undoes one.
        reverts = []
    touching = [
        r for r in reverts if r.undoes.has(seq) or any(w[0] == seq for w in r.undoes.writes)
    ]

    def undone_by(write: int) -> int | None:
        return next((revert.seq for revert in touching if revert.undoes.has(seq, write)), None)

    def row(event: Event) -> EventRow:
        previous = earlier.get((seq, event.fact_id))
        return EventRow(
            event, None if previous == event.fact else previous, undone_by(event.write or 0)
        )

    # Events are in the order of their writes. So if the events were cut short, only the writes up
    # to the last one seen are known to have caused none.
    effective = {event.write or 0 for event in commit.events}
    settled = writes if len(commit.events) == events else max(effective)
    idle = [w for w in commit.writes if w.n not in effective and w.n <= settled]
    commit_undone_by = undone_by(0)
    return LogEntry(
        commit=replace(commit, writes=[], events=[]),
        rows=[row(event) for event in commit.events],
        idle=idle,
        complete=(len(commit.events), len(commit.writes)) == size,
        events=events,
        writes=writes,
        reverts=record.reverts or [],
        drops=len(record.drops or ()),
        erases=len(record.erases or ()),
        undone_by=commit_undone_by,
        partly_undone_by=touching[0].seq if touching and commit_undone_by is None else None,
    )
