"""Rebuilding the writer's tip from the log."""

from itertools import islice

from .database import Database, Session
from .heads import Address, Head, lock_head
from .log import HERE
from .writer import Writer

_SLOTS_AT_ONCE = 500
_FIRST = "0" * 32

_NEXT_SLOTS = f"""
SELECT DISTINCT slot FROM everwas.writes
WHERE {HERE} AND slot > %(after)s::uuid ORDER BY slot LIMIT %(count)s
"""


def rebuild_tip(database: Database, address: Address) -> None:
    """Rewrite the tip a few slots at a time, so that no writer waits long for the lock."""
    after, done = _FIRST, set[str]()
    while after:
        with database.writing(address.scope) as session:
            after = _rebuild_next(session, address, after, done)


def remake_tip(session: Session, address: Address, slots: set[str] | None) -> None:
    """Rewrite the tip of `slots`, or of all, in the transaction that has changed their log."""
    head = lock_head(session, address)
    if slots is None or head.ancestors or head.closed:
        drop_tip(session, head)
        after, done = _FIRST, set[str]()
        while after:
            after = _rebuild_next(session, address, after, done)
        return
    while slots:
        writer = Writer(session, address)
        writer.tip.load_whole(islice(slots, _SLOTS_AT_ONCE), afresh=True)
        slots.difference_update(writer.tip.desk.history)
        writer.flush()


def _rebuild_next(session: Session, address: Address, after: str, done: set[str]) -> str | None:
    writer = Writer(session, address)
    if writer.head.ancestors or writer.head.closed:
        drop_tip(session, writer.head)
        return None
    rows = session.rows(_NEXT_SLOTS, writer.head.params(after=after, count=_SLOTS_AT_ONCE))
    slots = {slot for (slot,) in rows}
    # Linked slots come along with the first of them, and need no second turn.
    writer.tip.load_whole(slots - done, afresh=True)
    done |= writer.tip.desk.history.keys() - slots
    writer.flush()
    return max(slots, default=None)


def drop_tip(session: Session, head: Head) -> None:
    """For a branch that is closed, or that has ancestors and so can make its tip slot by slot."""
    for table in ("tip_slots", "tip_facts", "tip_periods"):
        session.rows(f"DELETE FROM everwas.{table} WHERE {HERE}", head.params())
