"""Rebuilding the writer's tip from the log."""

from .database import Database, Session
from .heads import Address, Head
from .log import HERE
from .writer import Writer

_SLOTS_AT_ONCE = 500

_NEXT_SLOTS = f"""
SELECT DISTINCT slot FROM everwas.writes
WHERE {HERE} AND slot > %(after)s::uuid ORDER BY slot LIMIT %(count)s
"""


def rebuild_tip(database: Database, address: Address) -> None:
    """Rewrite the tip a few slots at a time, so that no writer waits long for the lock."""
    after, done = "0" * 32, set[str]()
    while True:
        with database.writing(address.scope) as session:
            writer = Writer(session, address)
            if writer.head.ancestors:
                return drop_tip(session, writer.head)
            rows = session.rows(_NEXT_SLOTS, writer.head.params(after=after, count=_SLOTS_AT_ONCE))
            if not rows:
                return None
            slots = {slot for (slot,) in rows}
            after = max(slots)
            # Linked slots come along with the first of them, and need no second turn.
            writer.tip.load_whole(slots - done, afresh=True)
            done |= writer.tip.desk.history.keys() - slots
            writer.flush()


def drop_tip(session: Session, head: Head) -> None:
    """For a branch that is closed, or that has ancestors and so can make its tip slot by slot."""
    for table in ("tip_slots", "tip_facts", "tip_periods"):
        session.rows(f"DELETE FROM everwas.{table} WHERE {HERE}", head.params())
