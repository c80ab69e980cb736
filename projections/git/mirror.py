"""A scope's mirror: a Git remote or a folder that the workers keep current."""

import re
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from ...ledger.db.pool import Database
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput
from ...ledger.store.heads import BranchRef, Head
from .outbound.export import export
from .remote import is_bare, locate, push

MIRROR = "mirror"
# Each run reads the whole scope, so a mirror rests for this many times as long as the last took.
_REST = 4

# It only ever grows, since nothing is deleted and a divergence adds a branch.
ACTIVITY = """(
    (SELECT sum(head - forked_at + sign(branch))::bigint FROM everwas.branches
     WHERE scope = m.scope)
    + (SELECT count(*) FROM everwas.tags WHERE scope = m.scope))"""
_READ = f"""
SELECT target, mirrored_at, {ACTIVITY}, checkpoint FROM everwas.mirrors m WHERE scope = %(scope)s
"""
_SET = "INSERT INTO everwas.mirrors (scope, target) VALUES (%(scope)s, %(target)s)"
_UNSET = f"""
WITH job AS (DELETE FROM everwas.jobs WHERE scope = %(scope)s AND projection = '{MIRROR}')
DELETE FROM everwas.mirrors WHERE scope = %(scope)s
"""
_DONE = """
UPDATE everwas.mirrors SET checkpoint = greatest(checkpoint, %(activity)s),
       mirrored_at = everwas.clock(), rest_until = everwas.clock() + %(rest)s
WHERE scope = %(scope)s AND target = %(target)s
"""


@dataclass(frozen=True)
class Mirror:
    """`behind` counts the commits, branches and tags that `target` does not have yet."""

    target: str
    mirrored_at: datetime | None
    behind: int


def read_mirror(session: Session, head: Head) -> Mirror | None:
    for target, mirrored_at, activity, checkpoint in session.rows(_READ, head.params()):
        return Mirror(target, mirrored_at, activity - checkpoint)
    return None


def check_target(target: str | Path) -> str:
    if re.search(r"^https?://(?:[^/]*@|.*\?)|://[^/@]*:.*@", str(target)):
        raise InvalidInput(
            "a mirror's URL is stored in the database, so it may not hold a password or token; "
            "use an SSH key or a Git credential helper"
        )
    return str(target)


def set_mirror(session: Session, head: Head, target: str | None) -> None:
    session.rows(_UNSET, head.params())
    if target is not None:
        session.rows(_SET, head.params(target=target))


def send(database: Database, scope: str, target: str) -> list[str]:
    """Bring `target` up to date, and return notes on what it may still keep of an erasure."""
    where = locate(target)
    if isinstance(where, Path) and not is_bare(where):
        return export(database, BranchRef(scope), None, where).notes
    return push(database, scope, where).notes


def update_mirror(
    database: Database, session: Session, scope: str, head: Head, *, even_if_current: bool = False
) -> list[str]:
    notes: list[str] = []
    for target, _, activity, checkpoint in session.rows(_READ, head.params()):
        if even_if_current or activity > checkpoint:
            session.set_idle_timeout("0")
            began = time.monotonic()
            notes = send(database, scope, target)
            rest = timedelta(seconds=_REST * (time.monotonic() - began))
            session.rows(_DONE, head.params(target=target, activity=activity, rest=rest))
    return notes
