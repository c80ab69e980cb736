"""Reading facts on both clocks: at any point, in one statement, or inside an open commit."""

from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from ...ledger.db.pool import Database
from ...ledger.db.session import Session, compile_statement
from ...ledger.model.results import Fact
from ...ledger.queries.points import Position
from ...ledger.store.declarations import cached_vocabulary
from ...ledger.store.directory import likely_number
from ...ledger.store.heads import END_OF_LOG, MAIN, BranchRef
from ...ledger.store.log import event_records
from ..base import still_there
from .composed import statements
from .filters import Filter
from .ordering import in_order
from .pages import Page
from .view import Source, View, facts_of_rows, read_from

if TYPE_CHECKING:
    from ...ledger.writing.writer import Writer


def read_facts(
    session: Session,
    at: Position,
    only: Filter,
    limit: int | None = None,
    after: Fact | str | None = None,
) -> list[Fact]:
    """Read the facts that are known at a position, in order, with their status at its moment.

    `limit` and `after` ask for a page. `after` is the last fact of the page before, or its id.
    """
    page = Page.of(
        session, at.head, limit, after, lambda fact: read_facts(session, at, Filter.by_id([fact]))
    )
    if not at.seq:
        return []
    only = only.resolved(session, at.head, at.seq)
    while True:
        view = View(session, at.head, at.seq)
        facts = page.read(view, at.moment, only)
        if still_there(session, at.head, *view.builds):
            return facts


class AtOnce(NamedTuple):
    """Facts, with the commit and the moment at which they were read."""

    facts: list[Fact]
    seq: int
    moment: datetime


def read_at_once(
    session: Session,
    address: BranchRef,
    as_of: datetime | None,
    moment: datetime | None,
    only: Filter,
) -> AtOnce | None:
    """Try the commonest reads of main as one statement. None means that `read_facts` is needed.

    Those reads are the present of a slot or of given ids, and anything as of a past time that does
    not search the metadata. The present comes from the write model, which is never behind.
    """
    shape = only.shape
    is_small = shape.is_slot or "ids" in shape.given
    if address.branch != MAIN or only.asks_of_writes:
        return None
    if not is_small and (as_of is None or only.where or only.test):
        return None
    sql, _ = compile_statement(statements.select_facts_by_scope_name(shape, past=as_of is not None))
    if (scope := likely_number(session, address.scope)) is None:
        return None
    point = {"scope": scope, "name": address.scope, "as_of": as_of, "valid_at": moment}
    if not (rows := session.rows(sql, point | only.params)):
        return None
    *_, seq, valid_at, version = rows[0]
    if only.predicate or only.asks_of_names:
        if (vocabulary := cached_vocabulary(version)) is None:
            return None
        if only.naming(vocabulary.entities) is not only:
            return None
        if (declared := vocabulary.find(only.predicate)) and declared.name != only.predicate:
            return None
    return AtOnce(facts_of_rows(address.scope, rows, valid_at) if rows[0][0] else [], seq, valid_at)


def read_open_commit(
    database: Database,
    writer: "Writer",
    moment: datetime,
    only: Filter,
    limit: int | None = None,
    after: Fact | str | None = None,
) -> list[Fact]:
    """Read the facts as the holder of the scope's lock has left them so far.

    The write model has no sort keys, so a page is cut from all the facts that pass the filter.
    """
    session, head = writer.session, writer.head

    def read(only: Filter) -> list[Fact]:
        own = only.resolved(session, head, END_OF_LOG)
        own = own.adding(open_step=writer.commit.step) if only.asks_of_writes else own
        facts = read_from(session, Source.WRITE_MODEL, head, {}, moment, own)
        if not head.ancestors:
            return facts
        # A branch's write model has only the slots that the branch has touched, so the other facts
        # come from the projection. Catching that up may have to commit, and so needs a session of
        # its own, which does not see the earlier commits of an application's transaction.
        seen = head.forked_at if session.is_borrowed else head.seq
        changed = {event.fact for event in event_records(session, head, seen, END_OF_LOG)}
        with database.session(pool="overflow") as other:
            stored = read_facts(other, Position(head, seen, moment), only)
        return in_order(
            [f for f in facts if f.id in changed] + [f for f in stored if f.id not in changed]
        )

    page = Page.of(session, head, limit, after, lambda fact: read(Filter.by_id([fact])))
    return page.cut(read(only))
