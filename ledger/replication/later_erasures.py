"""What another copy of a ledger has erased, so that an old backup need not bring it back."""

from collections.abc import Sequence
from typing import NamedTuple

from ..db.session import Session
from ..erasure.erase import all_erased
from ..store.heads import BranchRef, list_scopes, read_head
from ..store.log import hash_at


class ErasedIn(NamedTuple):
    """The ids and digests that one scope has erased. The hash of its first commit identifies it."""

    scope: str
    first_hash: str | None
    ids: set[str]


def erased_in_database(session: Session) -> list[ErasedIn]:
    """List what each scope of a ledger has erased."""
    found: list[ErasedIn] = []
    for scope in list_scopes(session):
        gone = all_erased(session, main := read_head(session, BranchRef(scope.name)))
        found.append(ErasedIn(scope.name, hash_at(session, main, 1), gone.facts | gone.digests))
    return found


def counterpart(session: Session, scope: str, theirs: Sequence[ErasedIn]) -> ErasedIn | None:
    """Return the one of `theirs` that is this scope, perhaps renamed, if that can be told.

    A clone has its original's first commit and its own erasures, so there the name decides.
    """
    first = _first_hash(session, scope)
    alike = [each for each in theirs if each.first_hash == first]
    if named := [each for each in alike if each.scope == scope]:
        return named[0]
    renamed = [each for each in alike if first and _first_hash(session, each.scope) != first]
    return renamed[0] if len(renamed) == 1 else None


def _first_hash(session: Session, scope: str) -> str | None:
    return hash_at(session, read_head(session, BranchRef(scope)), 1)
