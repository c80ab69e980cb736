"""The unit of work: one transaction under a scope's lock, in which every change is made.

It is the one place that checks the caller's leases before a change counts, and that wakes the
workers afterwards. Only the one-statement write in `fast_path.py` stores a commit without it, and
that is never tried under a lease. Loading a backup spans many scopes in one transaction, so it does
both things by itself.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..db.pool import Database
from ..db.session import Session
from ..format.records import EventRecord, WriteRecord
from ..model.fact_types import Types
from ..store.heads import MAIN, BranchRef, Head, lock_head
from ..store.leases import check_leases
from .writer import Writer


class UnitOfWork:
    """What `unit_of_work` hands out. The first `head` or `writer` takes the scope's lock."""

    def __init__(self, database: Database, session: Session, scope: str) -> None:
        self.database = database
        self.session = session
        self.scope = scope
        self.abandoned = False

    def head(self, branch: str = MAIN) -> Head:
        """A branch's head, which nobody else can move until this unit ends."""
        return lock_head(self.session, BranchRef(self.scope, branch))

    def writer(
        self,
        branch: str = MAIN,
        types: Types | None = None,
        seen: Callable[[WriteRecord | EventRecord], object] = lambda record: None,
    ) -> Writer:
        """A writer that appends commits to a branch. It shows each record to `seen`."""
        return Writer(self.session, BranchRef(self.scope, branch), types, seen)

    def abandon(self) -> None:
        """Undo all so far and give up the lock, as a dry run does. The session can still read."""
        self.session.rollback()
        self.abandoned = True


@contextmanager
def unit_of_work(
    database: Database, scope: str, actor: str, within: Session | None = None
) -> Iterator[UnitOfWork]:
    """Commit the block's changes to `scope` when it ends, or none of them if it raises.

    Raises `Locked`, and stores nothing, if a lease that surrounds the block has run out. The
    changes join the application's transaction if they are made `within` a borrowed session.
    """
    with database.writing(scope, within) as session:
        yield (unit := UnitOfWork(database, session, scope))
        if unit.abandoned:
            return
        check_leases(database, session, actor)
    database.changed(scope)
