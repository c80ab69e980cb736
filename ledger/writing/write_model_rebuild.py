"""Rebuilding the write model's tables from the log, and checking them against it."""

from collections.abc import Iterator
from itertools import islice

from ..db.pool import Database
from ..db.session import Session
from ..store.heads import BranchRef, Head, lock_head
from ..store.log import IN_BRANCH
from .content_buffer import ContentBuffer
from .write_model import WriteModel
from .writer import Writer

_SLOTS_AT_ONCE = 500
_BEFORE_ALL_IDS = "0" * 32

_SELECT_NEXT_SLOTS = f"""
SELECT DISTINCT slot FROM everwas.{{}}
WHERE {IN_BRANCH} AND slot > %(after)s::uuid ORDER BY slot LIMIT %(count)s
"""
# Rows for facts that no write has.
_STRAYS = {
    table: f"""SELECT everwas.fact_id(fact_key){more} FROM everwas.{table} WHERE {IN_BRANCH}
        EXCEPT SELECT fact{more} FROM everwas.writes WHERE scope = %(scope)s"""
    for table, more in (("tip_periods", ", slot"), ("tip_facts", ""))
}
_DELETE_FACT = f"""
DELETE FROM everwas.{{}} WHERE {IN_BRANCH} AND fact_key = everwas.fact_key(%(fact)s::uuid)
"""


def rebuild_write_model(database: Database, address: BranchRef) -> None:
    """Rewrite the tables a few slots at a time, so that no writer waits long for the lock."""
    after, done = _BEFORE_ALL_IDS, set[str]()
    while after:
        with database.writing(address.scope) as session:
            after = _rebuild_next(session, address, after, done)


def remake_write_model(session: Session, address: BranchRef, slots: set[str] | None) -> None:
    """Rewrite the rows of `slots`, or of all, in the transaction that has changed their log."""
    head = lock_head(session, address)
    if slots is None or head.ancestors or head.closed:
        drop_write_model(session, head)
        after, done = _BEFORE_ALL_IDS, set[str]()
        while after:
            after = _rebuild_next(session, address, after, done)
        return
    while slots:
        writer = Writer(session, address)
        writer.write_model.load_history(islice(slots, _SLOTS_AT_ONCE), afresh=True)
        slots.difference_update(writer.write_model.decider.history)
        writer.flush()


def _rebuild_next(session: Session, address: BranchRef, after: str, done: set[str]) -> str | None:
    """Rewrite the next slots after the id `after`, and return the last one's id, if any."""
    writer = Writer(session, address)
    if writer.head.ancestors or writer.head.closed:
        drop_write_model(session, writer.head)
        return None
    for table, fact in _strays(session, writer.head) if after == _BEFORE_ALL_IDS else ():
        session.rows(_DELETE_FACT.format(table), writer.head.params(fact=fact))
    slots = _next_slots(session, writer.head, "writes", after)
    # Linked slots come along with the first of them, and need not be done again.
    writer.write_model.load_history(slots - done, afresh=True)
    done |= writer.write_model.decider.history.keys() - slots
    writer.flush()
    return max(slots, default=None)


def _next_slots(session: Session, head: Head, table: str, after: str) -> set[str]:
    rows = session.rows(
        _SELECT_NEXT_SLOTS.format(table), head.params(after=after, count=_SLOTS_AT_ONCE)
    )
    return {slot for (slot,) in rows}


def first_wrong_in_write_model(session: Session, head: Head) -> str | None:
    """Return the id of a fact or slot whose rows differ from what the log gives, if any."""
    if head.closed:
        return None
    after, table = _BEFORE_ALL_IDS, "tip_slots" if head.ancestors else "writes"
    while slots := _next_slots(session, head, table, after):
        model = WriteModel(session, head, ContentBuffer(session, head), lambda: None)
        if wrong := model.first_wrong(slots):
            return wrong
        model.keep_only(())
        after = max(slots)
    return next((fact for _, fact in _strays(session, head)), None)


def _strays(session: Session, head: Head) -> Iterator[tuple[str, str]]:
    for table, sql in _STRAYS.items():
        yield from ((table, row[0]) for row in session.rows_by_sorting(sql, head.params()))


def drop_write_model(session: Session, head: Head) -> None:
    """Delete a branch's rows. One that has ancestors makes them again, slot by slot."""
    for table in ("tip_slots", "tip_facts", "tip_periods"):
        session.rows(f"DELETE FROM everwas.{table} WHERE {IN_BRANCH}", head.params())
