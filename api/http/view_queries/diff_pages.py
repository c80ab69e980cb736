"""The net diff a page at a time, newest commit first."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from ....ledger.db.session import Session, array
from ....ledger.format.records import EventRecord
from ....ledger.queries.branch_diff import compare
from ....ledger.queries.diff import (
    CHANGE_KINDS,
    Change,
    _lasting,
    _lasting_among,
    describe_diff,
    lasting_events,
)
from ....ledger.queries.points import Position
from ....ledger.store.heads import Head
from ....ledger.store.log import EVENT_COLUMNS, IN_BRANCH, IN_SEGMENT, query_segments

_LARGEST_BATCH = 2_000

_NEWEST_FIRST = f"""
SELECT e.* FROM everwas.commits c, LATERAL (
    SELECT {EVENT_COLUMNS} FROM everwas.events
    WHERE {IN_BRANCH} AND seq = c.seq AND n > CASE WHEN c.seq = %(seq)s THEN %(n)s ELSE 0 END
    ORDER BY n LIMIT %(batch)s) e
WHERE {IN_BRANCH} AND c.seq > %(start)s AND c.seq <= %(seq)s
ORDER BY c.seq DESC LIMIT %(batch)s
"""
_LIVES = f"""
SELECT e.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT {EVENT_COLUMNS} FROM everwas.events
    WHERE {IN_SEGMENT} AND fact = wanted AND seq > %(start)s AND seq <= %(end)s
    ORDER BY seq, write NULLS FIRST, n) e
"""


@dataclass(frozen=True)
class DiffPage:
    """Some of a diff's changes. `next` is the `after` that gives the following page, if any."""

    start: int
    end: int
    changes: list[Change]
    next: str | None


def diff_page(
    session: Session,
    start: Position,
    end: Position,
    after: tuple[int, int] | None,
    offset: int,
    limit: int,
) -> DiffPage:
    """Along one branch, this reads only the facts of the events that it passes.

    `after` is then the `(seq, n)` of the last event seen. Two branches are compared whole since
    they parted, and `after` counts the changes seen.
    """
    if _have_parted(start, end):
        first = offset + (after[1] if after else 0)
        changes = compare(session, start, end).changes
        more = len(changes) > first + limit
        onward = f"0.{first + limit}" if more else None
        return DiffPage(start.seq, end.seq, changes[first : first + limit], onward)
    head = end.head
    lasting = _newest_lasting(session, head, start.seq, end.seq, after or (end.seq, 0), limit + 1)
    found = list(islice(lasting, offset, offset + limit + 1))
    page = {record[:2]: record for record, _ in found[:limit]}
    onward = "{}.{}".format(*found[limit - 1][0][:2]) if len(found) > limit else None
    needed = page | {other[:2]: other for _, others in found[:limit] for other in others}
    records = [needed[place] for place in sorted(needed)]
    described = describe_diff(session, head, start.seq, end.seq, records).changes
    changes = [c for c, record in zip(described, records, strict=True) if record[:2] in page]
    return DiffPage(start.seq, end.seq, sorted(changes, key=lambda c: -c.seq), onward)


def diff_counts(session: Session, start: Position, end: Position) -> dict[str, int]:
    """How many changes of each kind the whole diff has. This reads all of its events."""
    if _have_parted(start, end):
        return {**Counter(change.kind for change in compare(session, start, end).changes)}
    records = lasting_events(session, end.head, start.seq, end.seq)
    return {**Counter(CHANGE_KINDS[record.kind] for record in records)}


def _have_parted(start: Position, end: Position) -> bool:
    return start.seq > min(end.seq, start.head.shared_with(end.head))


def _newest_lasting(
    session: Session, head: Head, start: int, end: int, after: tuple[int, int], batch: int
) -> Iterator[tuple[EventRecord, list[EventRecord]]]:
    """The events that a diff shows, newest commit first, each with those that describe it.

    They are the fact's previous event, for its old wording, and that in which the same write
    worded the fact's successor.
    """
    for events in _batches(session, head, start, after if after[0] <= end else (end, 0), batch):
        records = _lasting_among(session, head, start, _lives(session, head, start, end, events))
        of_write = {(record.seq, record.write, record.fact): record for record in records}
        lasting: dict[tuple[int, int], tuple[EventRecord, list[EventRecord]]] = {}
        latest: dict[str, EventRecord] = {}
        for record in records:
            successor = of_write.get((record.seq, record.write, record.by or ""))
            lasting[record[:2]] = record, [r for r in (latest.get(record.fact), successor) if r]
            latest[record.fact] = record
        yield from (lasting[event[:2]] for event in events if event[:2] in lasting)


def _lives(
    session: Session, head: Head, start: int, end: int, events: list[EventRecord]
) -> list[EventRecord]:
    """All that happened in `(start, end]` to the facts that these events name, oldest first."""
    lives: dict[str, list[EventRecord]] = {}
    wanted = {fact for event in events for fact in (event.fact, event.by) if fact}
    while wanted := wanted - lives.keys():
        lives.update({fact: [] for fact in wanted})
        rows = query_segments(session, head, _LIVES, facts=array(wanted), start=start, end=end)
        for record in sorted((EventRecord(*row) for row in rows), key=lambda record: record[:2]):
            lives[record.fact].append(record)
        # Past a successor that came and went, a change names the fact that followed it.
        wanted = {e.by for fact in wanted if not _lasting(lives[fact]) for e in lives[fact] if e.by}
    return sorted(chain.from_iterable(lives.values()), key=lambda record: record[:2])


def _batches(
    session: Session, head: Head, start: int, after: tuple[int, int], batch: int
) -> Iterator[list[EventRecord]]:
    """Events, newest commit first, in batches that grow while more are asked for."""
    for part in reversed(head.segments(after[0])):
        seq, n = after if after[0] <= part.upto else (part.upto, 0)
        while seq > start:
            params = part.params(start=start, seq=seq, n=n, batch=batch)
            events = [EventRecord(*row) for row in session.rows(_NEWEST_FIRST, params)]
            yield events
            if len(events) < batch:
                break
            (seq, n), batch = events[-1][:2], min(2 * batch, _LARGEST_BATCH)
