"""Idempotency keys: what was asked under each, and the commit that came of it."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from ..base.canonical_json import canonical
from ..base.display import excerpt
from ..base.times import format_timestamp
from ..base.validation import check_name
from ..db.session import Session
from ..errors import Conflict
from .heads import Head
from .log import IN_BRANCH

# In place of the fingerprint, where a merge has carried only part of the commit.
PARTLY_MERGED = "0" * 64

_SELECT_KEY = f"SELECT seq, fingerprint FROM everwas.requests WHERE {IN_BRANCH} AND key = %(key)s"
_INSERT_KEY = """
INSERT INTO everwas.requests
VALUES (%(scope)s, %(branch)s, %(key)s, %(seq)s, decode(%(fingerprint)s, 'hex'))
ON CONFLICT DO NOTHING
"""
_SELECT_KEYS_OF_COMMITS = f"""
SELECT key, seq, fingerprint FROM everwas.requests
WHERE {IN_BRANCH} AND seq > %(start)s AND seq <= %(upto)s
"""
_SELECT_PROPOSAL_BY_KEY = """
SELECT b.name FROM everwas.requests r, LATERAL (
    SELECT name FROM everwas.branches
    WHERE scope = %(scope)s AND branch = r.branch AND parent = %(branch)s AND forked_at + 1 = r.seq
    LIMIT 1) b
WHERE r.scope = %(scope)s AND r.branch > 0 AND r.key = %(key)s AND starts_with(b.name, %(prefix)s)
ORDER BY r.key LIMIT 1
"""


class UsedKey(NamedTuple):
    """`seq` is 0 for a call that makes no commit on the branch, such as `tag`."""

    key: str
    seq: int
    fingerprint: str | None

    def expect(self, fingerprint: str) -> None:
        """Raise `Conflict` unless this key was used for the same request."""
        if self.fingerprint != fingerprint:
            raise self.conflict()

    def conflict(self) -> Conflict:
        user = f"commit #{self.seq}" if self.seq else "another call"
        reasons = {
            None: ", and what that said has been erased",
            PARTLY_MERGED: ", a merge that left out some or all of what was written under it",
        }
        reason = reasons.get(self.fingerprint, " for other content")
        return Conflict(f"key {excerpt(self.key)} was used by {user}{reason}")


def check_key(key: object) -> str | None:
    return None if key is None else check_name(key, "key")


def spell_points(points: Iterable[object]) -> str:
    """Points as a fingerprint has them, which is stored."""
    return canonical([format_timestamp(p) if isinstance(p, datetime) else str(p) for p in points])


def fingerprint_of(*asked: object) -> str:
    """For a call that has no writes. What it was `asked` must hold nothing that may be erased."""
    return hashlib.sha256(canonical(asked).encode()).hexdigest()


def find_key(session: Session, head: Head, key: str | None) -> UsedKey | None:
    rows = session.rows(_SELECT_KEY, head.params(key=key)) if key else []
    return UsedKey(key, *rows[0]) if key and rows else None


def save_key(session: Session, head: Head, used: UsedKey) -> None:
    """A key that the branch has already stays as it is."""
    session.rows(_INSERT_KEY, head.params(**used._asdict()))


def is_repeat(session: Session, head: Head, key: str | None, *asked: object) -> bool:
    """Whether this call was made under `key` before. If not, the key now stands for it."""
    if used := find_key(session, head, key):
        used.expect(fingerprint_of(*asked))
    elif key:
        save_key(session, head, UsedKey(key, 0, fingerprint_of(*asked)))
    return used is not None


def keys_after(session: Session, head: Head, start: int) -> list[UsedKey]:
    """The keys of the branch's commits after `start`, whichever branch each was made on."""
    parts = (part for part in head.segments() if part.upto > start)
    return [
        UsedKey(*r)
        for p in parts
        for r in session.rows(_SELECT_KEYS_OF_COMMITS, p.params(start=start))
    ]


def proposal_under(session: Session, parent: Head, key: str, prefix: str) -> str | None:
    """The name of the proposal to `parent` that was made under `key`."""
    return session.value(_SELECT_PROPOSAL_BY_KEY, parent.params(key=key, prefix=prefix))
