"""Store a scope's mirror and bring it up to date.

A mirror is a Git remote or a folder to which the workers export the scope whenever it changes.
"""

import re
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from ...ledger.db.pool import Database
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput
from ...ledger.store.heads import BranchRef, Head
from .activity import ACTIVITY, MIRROR
from .outbound.export import export
from .remote import is_bare, locate, push

# Each update reads the whole scope. To bound that cost, the workers wait this many times the
# duration of the last update before they start the next.
_REST_FACTOR = 4

_SELECT_MIRROR = f"""
SELECT target, mirrored_at, {ACTIVITY.replace("m.scope", "%(scope)s")}, checkpoint
FROM everwas.mirrors WHERE scope = %(scope)s
"""
_INSERT_MIRROR = "INSERT INTO everwas.mirrors (scope, target) VALUES (%(scope)s, %(target)s)"
_DELETE_MIRROR_AND_JOB = f"""
WITH job AS (DELETE FROM everwas.jobs WHERE scope = %(scope)s AND projection = '{MIRROR}')
DELETE FROM everwas.mirrors WHERE scope = %(scope)s
"""
_UPDATE_CHECKPOINT = """
UPDATE everwas.mirrors SET checkpoint = greatest(checkpoint, %(activity)s),
       mirrored_at = %(now)s, rest_until = %(rest_until)s
WHERE scope = %(scope)s AND target = %(target)s
"""


@dataclass(frozen=True)
class Mirror:
    """A scope's mirror, and how current it is.

    Attributes:
        target: The Git URL or folder that the workers keep current.
        mirrored_at: When the target was last updated, or None if it never was.
        behind: How many commits, branches and tags the target does not have yet.
    """

    target: str
    mirrored_at: datetime | None
    behind: int


def read_mirror(session: Session, head: Head) -> Mirror | None:
    """Return the scope's mirror, or None if the scope has none."""
    for target, mirrored_at, activity, checkpoint in session.rows(_SELECT_MIRROR, head.params()):
        return Mirror(target, mirrored_at, activity - checkpoint)
    return None


def check_target(target: str | Path) -> str:
    """Return `target` as text, refusing a URL that holds a password or token."""
    if re.search(r"^https?://(?:[^/]*@|.*\?)|://[^/@]*:.*@", str(target)):
        raise InvalidInput(
            "a mirror's URL is stored in the database, so it may not hold a password or token; "
            "use an SSH key or a Git credential helper"
        )
    return str(target)


def set_mirror(session: Session, head: Head, target: str | None) -> None:
    """Replace the scope's mirror with `target`, or remove the mirror if `target` is None."""
    session.rows(_DELETE_MIRROR_AND_JOB, head.params())
    if target is not None:
        session.rows(_INSERT_MIRROR, head.params(target=target))


def send(database: Database, scope: str, target: str) -> list[str]:
    """Export or push the scope to `target`.

    Returns notes on erased content that the target may still hold.
    """
    where = locate(target)
    if isinstance(where, Path) and not is_bare(where):
        return export(database, BranchRef(scope), None, where).notes
    return push(database, scope, where).notes


def update_mirror(
    database: Database, session: Session, scope: str, head: Head, *, even_if_current: bool = False
) -> list[str]:
    """Send the scope to its mirror, if it has one that is behind, and record the new checkpoint.

    Returns notes on erased content that the mirror may still hold.
    """
    notes: list[str] = []
    for target, _, activity, checkpoint in session.rows(_SELECT_MIRROR, head.params()):
        if even_if_current or activity > checkpoint:
            # This session is idle while Git runs, and Postgres must not end it for that.
            session.set_idle_timeout("0")
            began = time.monotonic()
            notes = send(database, scope, target)
            rest = timedelta(seconds=_REST_FACTOR * (time.monotonic() - began))
            times = {"now": (now := session.now()), "rest_until": now + rest}
            session.rows(_UPDATE_CHECKPOINT, head.params(target=target, activity=activity, **times))
    return notes
