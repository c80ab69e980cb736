"""Erasing content from the ledger and from all its projections in one transaction."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..ledger.base.display import excerpt
from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.erasure import erase as erasure
from ..ledger.erasure.survey import Asked, Survey
from ..ledger.erasure.tail import Outdated
from ..ledger.erasure.targets import Erasure, ErasurePlanner, ErasureSet
from ..ledger.errors import EverwasError, Locked, NotFound
from ..ledger.format.records import CommitRecord
from ..ledger.model.commands import CommitMetadata
from ..ledger.model.ids import is_id
from ..ledger.store.branches import create_branch, has_history, spare_name
from ..ledger.store.heads import BranchRef, Head, lock_head, read_head
from ..ledger.store.holds import refuse_if_held
from ..ledger.versioning.erased_names import hand_over
from ..ledger.writing.unit_of_work import UnitOfWork, unit_of_work
from ..ledger.writing.writer import Writer
from .base import hold_builders
from .catalog import builds_by_type
from .search.erasing import sum_lengths_again

_SURVEYS = 4  # After so many have been outdated, the next is made under the lock.
_ROUNDS = 4  # Of catching up without the lock, each with what was written during the one before.
_SHORT_TAIL = 200
_BUILDERS_WAIT = "300ms"


@contextmanager
def snapshot(database: Database, scope: str) -> Iterator[tuple[Session, Head]]:
    """Give a snapshot in which to look through a scope at length, and the head of its main."""
    with database.session(snapshot=True, pool="overflow") as session:
        yield session, _at_length(session, read_head(session, BranchRef(scope)))


def _at_length(session: Session, main: Head) -> Head:
    if not has_history(session, main):
        raise NotFound(f"there is no scope {excerpt(main.scope_name)}")
    session.set_idle_timeout("0")  # Looking through a large scope leaves the database idle.
    session.lift_time_limits()
    return main


@contextmanager
def surveyed(
    database: Database, scope: str, actor: str, asked: Asked
) -> Iterator[tuple[Writer, Survey]]:
    """Find what an erasure takes, and give that with a writer on main, under the scope's lock.

    Writers go on while the scope is looked through. Under the lock only their last writes are, so
    the survey is complete. Raises `Conflict` if the scope is under a hold.
    """
    database.refuse_self_wait(scope)
    for unlocked in (*[True] * _SURVEYS, False):
        with ExitStack() as snapshots:
            try:
                survey = _look_ahead(database, scope, asked, snapshots) if unlocked else None
            except Outdated:
                continue
            with unit_of_work(database, scope, actor) as unit:
                writer = _lock(unit, patient=survey is None)
                refuse_if_held(unit.session, main := _at_length(unit.session, writer.head))
                try:
                    if survey:
                        survey.catch_up(unit.session, main)
                except Outdated:
                    unit.abandon()
                    continue
                survey = survey or Survey(unit.session, main, asked)
                if hand_over(writer, actor, survey.erasure.facts):
                    if unlocked:
                        continue  # That commit stands by itself, and the next survey sees it.
                    survey = Survey(unit.session, main, asked)
                yield writer, survey
        # The erasure stands. If this fails, the next erasure or a replay makes up for it.
        with suppress(EverwasError), database.session() as session:
            while sum_lengths_again(session, main):
                session.commit_so_far()
        return


def _look_ahead(database: Database, scope: str, asked: Asked, snapshots: ExitStack) -> Survey:
    """Survey the scope, and catch up with its writers until little is left."""
    session, main = snapshots.enter_context(snapshot(database, scope))
    refuse_if_held(session, main)
    survey = Survey(session, main, asked)
    for _ in range(_ROUNDS):
        if survey.catch_up(*snapshots.enter_context(snapshot(database, scope))) <= _SHORT_TAIL:
            break
    return survey


def _lock(unit: UnitOfWork, *, patient: bool) -> Writer:
    """Take the scope's lock and the builders'. Writers do not have to wait for a slow builder."""
    session, usual = unit.session, unit.database.commit_settings["lock_timeout"]
    for _ in range(0 if patient else _ROUNDS):
        writer = unit.writer()
        try:
            session.script(f"SET LOCAL lock_timeout = '{_BUILDERS_WAIT}'")
            hold_builders(session, writer.head)
        except Locked:
            session.rollback()
            hold_builders(session, writer.head)
            session.rollback()
        else:
            session.script(f"SET LOCAL lock_timeout = {usual}")
            return writer
    return unit.writer()


def carry_out(writer: Writer, survey: Survey, meta: CommitMetadata) -> CommitRecord | None:
    """Destroy what `surveyed` found, and return the commit that records it, if any content went."""
    erased = survey.erasure
    erasure.forget_requests(writer.session, writer.head, erased)
    if not erased:
        return None
    _destroy(writer.session, writer.head, erased)
    return erasure.record(writer, meta, erased.facts | erased.digests)


def _destroy(session: Session, main: Head, erased: Erasure) -> None:
    """Destroy content in the ledger, and leave every build as a replay would leave it."""
    hold_builders(session, main)
    erasure.destroy(session, main.scope_name, erased)
    for projection, builds in builds_by_type(session, main):
        projection.erase(session, main, builds, erased)


def follow(session: Session, scope: str, ids: set[str]) -> int:
    """Erase the `ids` that another database has erased, and all that mentions an erased fact.

    Return how many facts and other pieces of content were destroyed.
    """
    head = lock_head(session, BranchRef(scope))
    planner, found = ErasurePlanner(session, head), ErasureSet()
    if ids:
        found = planner.like(set(filter(is_id, ids)))
        erasure.mark(session, head, ids)
    if gone := erasure.all_erased(session, head):
        found = planner.around(gone | found)
    if found:
        erased = Survey(session, head, Asked("follow", lambda *_: found)).erasure
        erasure.forget_requests(session, head, erased)
        _destroy(session, head, erased)
        while sum_lengths_again(session, head, locked=True):
            pass
    return len(found.facts) + len(found.digests)


def account(session: Session, scope: str, actor: str) -> None:
    """After `follow`, record in a commit the erased ids that no commit of this database lists.

    The commit goes on a new branch, so that main's hash does not change.
    """
    main = lock_head(session, BranchRef(scope))
    if ids := erasure.unlisted(session, main):
        name = spare_name(session, main, "erasure")
        create_branch(session, main, 0, name, actor, main.now)
        meta = CommitMetadata(actor, message="To follow an erasure in another database")
        erasure.record(Writer(session, BranchRef(scope, name)), meta, ids, "discarded")
