"""Read the net diff between two points a page at a time, newest commit first."""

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
    describe_diff,
    lasting_among,
    lasting_events,
    lasting_of_fact,
)
from ....ledger.queries.points import Position
from ....ledger.store.heads import Head
from ....ledger.store.log import EVENT_COLUMNS, IN_BRANCH, IN_SEGMENT, of_fact, query_segments

_LARGEST_BATCH = 2_000

_SELECT_EVENTS_NEWEST_FIRST = f"""
SELECT e.* FROM everwas.commits c, LATERAL (
    SELECT {EVENT_COLUMNS} FROM everwas.events
    WHERE {IN_BRANCH} AND seq = c.seq AND n > CASE WHEN c.seq = %(seq)s THEN %(n)s ELSE 0 END
    ORDER BY n LIMIT %(batch)s) e
WHERE {IN_BRANCH} AND c.seq > %(start)s AND c.seq <= %(seq)s
ORDER BY c.seq DESC LIMIT %(batch)s
"""
_SELECT_EVENTS_OF_FACTS = f"""
SELECT e.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT {EVENT_COLUMNS} FROM everwas.events
    WHERE {IN_SEGMENT} AND {of_fact("wanted")} AND seq > %(start)s AND seq <= %(end)s
    ORDER BY seq, write NULLS FIRST, n) e
"""


@dataclass(frozen=True)
class DiffPage:
    """One page of a diff. Pass `next` as `after` to get the following page, if there is one."""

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
    """Return up to `limit` changes between `start` and `end`, skipping `offset` after `after`.

    If `start` is an ancestor of `end`, `after` is the `(seq, n)` of the last event seen, and only
    the facts of the events on the way are read. If the two have diverged, they are compared in full
    from their fork, and the second number of `after` counts the changes seen.
    """
    if _have_diverged(start, end):
        first = offset + (after[1] if after else 0)
        changes = compare(session, start, end).changes
        more = len(changes) > first + limit
        next_page = f"0.{first + limit}" if more else None
        return DiffPage(start.seq, end.seq, changes[first : first + limit], next_page)
    head = end.head
    lasting = _newest_lasting(session, head, start.seq, end.seq, after or (end.seq, 0), limit + 1)
    found = list(islice(lasting, offset, offset + limit + 1))
    page = {record[:2]: record for record, _ in found[:limit]}
    next_page = "{}.{}".format(*found[limit - 1][0][:2]) if len(found) > limit else None
    needed = page | {other[:2]: other for _, others in found[:limit] for other in others}
    records = [needed[place] for place in sorted(needed)]
    described = describe_diff(session, head, start.seq, end.seq, records).changes
    changes = [c for c, record in zip(described, records, strict=True) if record[:2] in page]
    return DiffPage(start.seq, end.seq, sorted(changes, key=lambda c: -c.seq), next_page)


def diff_counts(session: Session, start: Position, end: Position) -> dict[str, int]:
    """Count the changes of each kind in the whole diff. This reads all of the diff's events."""
    if _have_diverged(start, end):
        return {**Counter(change.kind for change in compare(session, start, end).changes)}
    records = lasting_events(session, end.head, start.seq, end.seq)
    return {**Counter(CHANGE_KINDS[record.kind] for record in records)}


def _have_diverged(start: Position, end: Position) -> bool:
    return start.seq > min(end.seq, start.head.shared_with(end.head))


def _newest_lasting(
    session: Session, head: Head, start: int, end: int, after: tuple[int, int], batch: int
) -> Iterator[tuple[EventRecord, list[EventRecord]]]:
    """Yield the events that a diff shows, newest commit first, each with the events it needs.

    Those are the fact's previous event, which has the old wording, and the event in which the same
    write worded the fact's successor.
    """
    for events in _event_batches(
        session, head, start, after if after[0] <= end else (end, 0), batch
    ):
        records = lasting_among(
            session, head, start, _fact_histories(session, head, start, end, events)
        )
        of_write = {(record.seq, record.write, record.fact): record for record in records}
        lasting: dict[tuple[int, int], tuple[EventRecord, list[EventRecord]]] = {}
        latest: dict[str, EventRecord] = {}
        for record in records:
            successor = of_write.get((record.seq, record.write, record.by or ""))
            lasting[record[:2]] = record, [r for r in (latest.get(record.fact), successor) if r]
            latest[record.fact] = record
        yield from (lasting[event[:2]] for event in events if event[:2] in lasting)


def _fact_histories(
    session: Session, head: Head, start: int, end: int, events: list[EventRecord]
) -> list[EventRecord]:
    """Return all events in `(start, end]` of the facts that `events` name, oldest first."""
    histories: dict[str, list[EventRecord]] = {}
    wanted = {fact for event in events for fact in (event.fact, event.by) if fact}
    while wanted := wanted - histories.keys():
        histories.update({fact: [] for fact in wanted})
        rows = query_segments(
            session, head, _SELECT_EVENTS_OF_FACTS, facts=array(wanted), start=start, end=end
        )
        for record in sorted((EventRecord(*row) for row in rows), key=lambda record: record[:2]):
            histories[record.fact].append(record)
        # If a successor came and went within the diff, the change names the fact that followed it,
        # so that fact's events are needed too.
        wanted = {
            e.by
            for fact in wanted
            if not lasting_of_fact(histories[fact])
            for e in histories[fact]
            if e.by
        }
    return sorted(chain.from_iterable(histories.values()), key=lambda record: record[:2])


def _event_batches(
    session: Session, head: Head, start: int, after: tuple[int, int], batch: int
) -> Iterator[list[EventRecord]]:
    """Yield events, newest commit first, in batches that double in size as more are asked for."""
    for part in reversed(head.segments(after[0])):
        seq, n = after if after[0] <= part.upto else (part.upto, 0)
        while seq > start:
            params = part.params(start=start, seq=seq, n=n, batch=batch)
            events = [
                EventRecord(*row) for row in session.rows(_SELECT_EVENTS_NEWEST_FIRST, params)
            ]
            yield events
            if len(events) < batch:
                break
            (seq, n), batch = events[-1][:2], min(2 * batch, _LARGEST_BATCH)
