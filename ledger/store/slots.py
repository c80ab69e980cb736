"""Reading what the log says about some slots: their writes, their wording and their last change."""

from collections.abc import Iterable
from typing import Any

from ..db.session import Session, array
from ..errors import Conflict, NotFound
from ..format.records import WriteRecord
from ..rules.decider import reword
from .contents import Contents
from .heads import Head
from .log import IN_SEGMENT, WRITE_COLUMNS, query_segments

_SELECT_LINKED_WRITES = f"""
WITH RECURSIVE linked (id) AS (
    SELECT unnest(%(slots)s::uuid[])
    UNION
    SELECT other FROM linked, LATERAL (
        (SELECT old_slot FROM everwas.writes
         WHERE {IN_SEGMENT} AND slot = linked.id AND old_slot IS NOT NULL ORDER BY old)
        UNION ALL
        (SELECT slot FROM everwas.writes WHERE {IN_SEGMENT} AND old_slot = linked.id
        ORDER BY said_at)
    ) link (other)
)
SELECT w.* FROM linked, LATERAL (
    SELECT {WRITE_COLUMNS} FROM everwas.writes
    WHERE {IN_SEGMENT} AND slot = linked.id ORDER BY said_at) w
"""
_SELECT_FIRST_CHANGE = f"""
SELECT seq FROM everwas.events
WHERE {IN_SEGMENT} AND seq > %(start)s AND seq <= %(end)s AND slot = ANY (%(slots)s::uuid[])
ORDER BY seq, n LIMIT 1
"""

Wordings = dict[str, tuple[dict[str, Any], dict[str, str]]]


def slots_of(writes: Iterable[WriteRecord]) -> set[str]:
    """Return the slots that these writes touch."""
    return {slot for write in writes for slot in (write.slot, write.old_slot) if slot}


def linked_writes(session: Session, head: Head, slots: Iterable[str]) -> list[WriteRecord]:
    """Return all the write records, live or not, of `slots` and of the slots linked to them.

    Two slots are linked when a write in one replaces a fact of the other, or restates a write of
    it.
    """
    asked = set(slots)
    while True:
        writes = [
            WriteRecord._make(row)
            for row in query_segments(session, head, _SELECT_LINKED_WRITES, slots=array(asked))
        ]
        # A link in one segment of the log may lead to a slot with writes in another.
        if not head.ancestors or (found := slots_of(writes)) <= asked:
            return writes
        asked |= found


def expect_unchanged(session: Session, head: Head, slots: set[str], since: int) -> None:
    """Raise `Conflict` if one of `slots` has had an event after commit `since`."""
    if since > head.seq:
        raise NotFound(f"unchanged_since: there is no commit #{since}; the head is #{head.seq}")
    if rows := query_segments(
        session, head, _SELECT_FIRST_CHANGE, slots=array(slots), start=since, end=head.seq
    ):
        raise Conflict(f"expected the slot unchanged since #{since}, but #{rows[0][0]} changed it")


def wordings_of(writes: Iterable[WriteRecord], contents: Contents) -> Wordings:
    """Return the wording that these writes give each fact, and when each field was said."""
    worded = sorted((w for w in writes if w.wording and w.gives), key=WriteRecord.for_rules)
    contents.load((w.fact for w in worded), (w.wording for w in worded if w.wording))
    found: Wordings = {}
    for write in (write for write in worded if write.fact not in contents.erased):
        so_far = found.get(write.fact, ({}, {}))
        found[write.fact] = reword(*so_far, contents.value(write.wording), write.said_at)
    return found
