"""Rebuilding the writer's tip from the log, and checking it against that."""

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
_FIRST = "0" * 32

_NEXT_SLOTS = f"""
SELECT DISTINCT slot FROM everwas.{{}}
WHERE {IN_BRANCH} AND slot > %(after)s::uuid ORDER BY slot LIMIT %(count)s
"""
# The rows of the tip for facts that no write has.
_STRAYS = {
    table: f"""SELECT {known_by} FROM everwas.{table} WHERE {IN_BRANCH}
        EXCEPT SELECT {known_by} FROM everwas.writes WHERE scope = %(scope)s"""
    for table, known_by in (("tip_periods", "fact, slot"), ("tip_facts", "fact"))
}
_DELETE_FACT = f"DELETE FROM everwas.{{}} WHERE {IN_BRANCH} AND fact = %(fact)s::uuid"


def rebuild_write_model(database: Database, address: BranchRef) -> None:
    """Rewrite the tip a few slots at a time, so that no writer waits long for the lock."""
    after, done = _FIRST, set[str]()
    while after:
        with database.writing(address.scope) as session:
            after = _rebuild_next(session, address, after, done)


def remake_write_model(session: Session, address: BranchRef, slots: set[str] | None) -> None:
    """Rewrite the tip of `slots`, or of all, in the transaction that has changed their log."""
    head = lock_head(session, address)
    if slots is None or head.ancestors or head.closed:
        drop_write_model(session, head)
        after, done = _FIRST, set[str]()
        while after:
            after = _rebuild_next(session, address, after, done)
        return
    while slots:
        writer = Writer(session, address)
        writer.write_model.load_whole(islice(slots, _SLOTS_AT_ONCE), afresh=True)
        slots.difference_update(writer.write_model.decider.history)
        writer.flush()


def _rebuild_next(session: Session, address: BranchRef, after: str, done: set[str]) -> str | None:
    writer = Writer(session, address)
    if writer.head.ancestors or writer.head.closed:
        drop_write_model(session, writer.head)
        return None
    for table, fact in _strays(session, writer.head) if after == _FIRST else ():
        session.rows(_DELETE_FACT.format(table), writer.head.params(fact=fact))
    slots = _next_slots(session, writer.head, "writes", after)
    # Linked slots come along with the first of them, and need no second turn.
    writer.write_model.load_whole(slots - done, afresh=True)
    done |= writer.write_model.decider.history.keys() - slots
    writer.flush()
    return max(slots, default=None)


def _next_slots(session: Session, head: Head, table: str, after: str) -> set[str]:
    rows = session.rows(_NEXT_SLOTS.format(table), head.params(after=after, count=_SLOTS_AT_ONCE))
    return {slot for (slot,) in rows}


def first_wrong_in_write_model(session: Session, head: Head) -> str | None:
    """The id of a fact or slot that the writer would have wrong."""
    if head.closed:
        return None
    after, table = _FIRST, "tip_slots" if head.ancestors else "writes"
    while slots := _next_slots(session, head, table, after):
        tip = WriteModel(session, head, ContentBuffer(session, head), lambda: None)
        if wrong := tip.first_wrong(slots):
            return wrong
        after = max(slots)
    return next((fact for _, fact in _strays(session, head)), None)


def _strays(session: Session, head: Head) -> Iterator[tuple[str, str]]:
    for table, sql in _STRAYS.items():
        yield from ((table, row[0]) for row in session.rows_by_sorting(sql, head.params()))


def drop_write_model(session: Session, head: Head) -> None:
    """For a branch that is closed, or that has ancestors and so can make its tip slot by slot."""
    for table in ("tip_slots", "tip_facts", "tip_periods"):
        session.rows(f"DELETE FROM everwas.{table} WHERE {IN_BRANCH}", head.params())
