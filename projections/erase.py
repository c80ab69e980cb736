"""Erasing content from the ledger and from all its projections in one transaction."""

from ..ledger.db.session import Session
from ..ledger.erasure import erase as erasure
from ..ledger.erasure.targets import ErasurePlanner, ErasureSet
from ..ledger.model.commands import CommitMetadata
from ..ledger.model.ids import is_id
from ..ledger.store.branches import create_branch, spare_name
from ..ledger.store.heads import BranchRef, lock_head
from ..ledger.writing.writer import Writer
from .base import hold_builders
from .catalog import builds_by_type


def destroy(session: Session, scope: str, erased: ErasureSet) -> None:
    """Destroy content in the ledger, and leave every build as a replay would leave it."""
    head = lock_head(session, BranchRef(scope))
    hold_builders(session, head)
    erasure.destroy(session, scope, erased)
    for projection, builds in builds_by_type(session, head):
        projection.erase(session, head, builds, erased)


def follow(session: Session, scope: str, ids: set[str]) -> int:
    """Erase the `ids` that another database has erased, and all that mentions an erased fact.

    Return how many facts and other pieces of content were destroyed.
    """
    head = lock_head(session, BranchRef(scope))
    planner, erased = ErasurePlanner(session, head), ErasureSet()
    if ids:
        erased = planner.like(set(filter(is_id, ids)))
        erasure.mark(session, head, ids)
    if gone := erasure.all_erased(session, head):
        erased = planner.around(
            ErasureSet(gone.facts | erased.facts, gone.digests | erased.digests)
        )
    if erased:
        destroy(session, scope, erased)
    return len(erased.facts) + len(erased.digests)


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
