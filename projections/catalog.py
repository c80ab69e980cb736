"""The list of all the projections that have builds, whether or not this process keeps them."""

from ..ledger.db.session import Session
from ..ledger.errors import Unavailable
from ..ledger.store.heads import Head
from .base import Projection, ScopeBuilds, all_builds
from .search.keywords import Keywords
from .search.vectors import Vectors
from .state.projection import State

# Each comes after those that it needs, since they are erased and rewound in this order.
PROJECTION_TYPES: tuple[type[Projection], ...] = (State, Keywords, Vectors)


def builds_by_type(session: Session, head: Head) -> list[tuple[type[Projection], ScopeBuilds]]:
    """Pair each of `PROJECTION_TYPES` with all its builds in the scope, of every variant.

    A build of any other projection is an error, because an erasure would leave its rows behind.
    """
    builds = all_builds(session, head)
    known = [(kind, builds.pop(kind.name, [])) for kind in PROJECTION_TYPES]
    if builds:
        raise Unavailable(
            f"the scope has a {min(builds)} projection, which this version of everwas cannot "
            "erase or rewind; upgrade everwas"
        )
    return known
