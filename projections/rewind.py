"""Taking a branch's projections back to a commit, after a pull has moved the later ones aside."""

from ..ledger.db.session import Session
from ..ledger.store.heads import Head
from .base import hold_builders
from .catalog import builds_by_type


def rewind(session: Session, head: Head, seq: int) -> None:
    """Remove from every build of the branch what the commits after `seq` added.

    The builds themselves are kept, whatever their model, so no earlier text is embedded again.
    """
    hold_builders(session, head)
    for projection, builds in builds_by_type(session, head):
        for branch, build in builds:
            if branch == head.branch:
                projection.rewind(session, head, build, seq)
