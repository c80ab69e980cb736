"""Finding the scope that a checkpoint means, by its commits' hashes, after renamings and drops."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..base.display import excerpt
from ..base.times import format_short
from ..db.session import Session
from ..store.heads import MAIN, BranchRef, read_head
from ..store.log import HASHED_COMMITS, hash_at, is_stored
from .checkpoints import Anchor

_SELECT_SCOPES_WITH_HASH = f"""
SELECT DISTINCT (SELECT name FROM everwas.scopes WHERE scope = b.scope)
FROM {HASHED_COMMITS.format(branches="true", scope="b.scope")}
ORDER BY 1
"""
_SELECT_LAST_DROP = """
SELECT dropped_at, dropped_by FROM everwas.dropped_commits WHERE hash = decode(%(hash)s, 'hex')
ORDER BY dropped_at DESC LIMIT 1
"""


@dataclass
class Whereabouts:
    """What has become of the scopes of a checkpoint, each by the name that it had there.

    Attributes:
        renamed: The present name of each that has another.
        dropped: A sentence for each that was dropped, which says when and by whom.
    """

    renamed: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)


def scopes_with(session: Session, commit_hash: str) -> list[str]:
    """Return the names of the scopes that have this commit on any branch. A clone has it too."""
    bounds = {"low": commit_hash, "high": commit_hash}
    return [name for (name,) in session.rows(_SELECT_SCOPES_WITH_HASH, bounds)]


def last_drop(session: Session, commit_hash: str) -> str | None:
    """Say when a scope that had this commit was dropped, or return None if none was."""
    for at, actor in session.rows(_SELECT_LAST_DROP, {"hash": commit_hash}):
        return f"the scope was dropped at {format_short(at)} UTC, by {excerpt(actor)}"
    return None


def whereabouts(session: Session, kept: Mapping[str, Iterable[Anchor]]) -> Whereabouts:
    """Look for each scope whose name no longer leads to the last commit that was kept of it."""
    last = {name: found for name, anchors in kept.items() if (found := _last_hash(anchors))}
    heads = {name: read_head(session, BranchRef(name)) for name in last}
    lost = {name for name in last if not is_stored(session, heads[name], last[name])}
    found, taken = Whereabouts(), last.keys() - lost
    for name in sorted(lost):
        # If the name still leads to the same first commit, then the history was cut or rewritten,
        # and a clone must not stand in for it.
        own = hash_at(session, heads[name], 1)
        others = (
            other
            for other in scopes_with(session, last[name])
            if other not in taken
            and (own is None or own != hash_at(session, read_head(session, BranchRef(other)), 1))
        )
        if other := next(others, None):
            found.renamed[name] = other
            taken.add(other)
        elif drop := last_drop(session, last[name]):
            found.dropped[name] = drop
    return found


def _last_hash(anchors: Iterable[Anchor]) -> str | None:
    """The newest commit that was kept of main, or if that had none, of any branch."""
    hashed = (anchor for anchor in anchors if anchor.hash and anchor.kind == "branch")
    last = max(hashed, key=lambda anchor: (anchor.name == MAIN, anchor.seq), default=None)
    return last and last.hash
