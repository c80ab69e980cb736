"""Follows a branch's commits as they are made. Each surface waits between polls in its own way.

A pull can move the branch's last commits aside and put others in their place, under the same
numbers. So a follower remembers the hash of the last commit that it has seen, and not only its
`seq`, and raises `Conflict` once that commit has left the branch.
"""

import re
import time

from ...ledger.base.read_notes import tell
from ...ledger.base.times import Duration, read_duration
from ...ledger.db.session import Session
from ...ledger.errors import Conflict, NotFound
from ...ledger.model.results import Commit
from ...ledger.queries.points import Point
from ...ledger.store.heads import Head, read_head
from ...ledger.store.hydration import read_commits
from ...ledger.store.log import IN_BRANCH, hash_at, is_stored
from .base import MemoryBase

POLL_SECONDS = 0.2
_COMMITS_AT_ONCE = 20
_SEQ = re.compile(r"#?([0-9]{1,18})")
_HASH = re.compile(r"[0-9a-fA-F]{64}")

_SELECT_COMMITS_SET_ASIDE = f"""
SELECT lower(run), upper(run) FROM everwas.branches, unnest(set_aside) run WHERE {IN_BRANCH}
"""


class Follower:
    """Gives the commits after a point, or after the `event_id` of a commit that was seen before."""

    def __init__(
        self,
        memory: MemoryBase,
        after: Point | None,
        idle: Duration | None,
        event_id: str | None = None,
    ) -> None:
        self._memory = memory
        self._idle: float | None = None
        if idle is not None:
            self._idle = read_duration(idle, "idle").total_seconds() if idle else 0
        self._quiet_since: float | None = None
        after = after if event_id is None else int(event_id)
        with memory._reading() as at:
            try:
                self.seen = at.here(after, "after").seq
            except NotFound:
                self._refuse_if_set_aside(at.session, at.head, after)
                raise
            at_head = self.seen == at.head.seq
            self._hash = at.head.hash if at_head else hash_at(at.session, at.head, self.seen)
            # Read last, so that a pull in the meantime makes an old `event_id` fail, and not pass.
            self._set_aside = _read_set_aside(at.session, at.head)
        if not (_seq_in(after) and self._times_replaced(self.seen)):
            return
        if event_id not in (None, self.event_id(self.seen)):
            raise self._moved(self.seen)
        if event_id is None:
            tell(
                f"a pull once put another commit in the place of #{self.seen}; if you saw "
                f"#{self.seen} before that, follow from #{self._last_kept(self.seen)}; "
                "a commit's hash as `after` leaves no doubt"
            )

    def event_id(self, seq: int) -> str:
        """`seq`, with a zero in front for each time that a pull has replaced that commit.

        It reads as the same number, and yet tells the commit from those that had its place before.
        """
        return "0" * self._times_replaced(seq) + str(seq)

    def poll(self) -> list[Commit] | None:
        """Read the next few commits, if any. Returns None once none has come for `idle`."""
        with self._memory._database.session(autocommit=True) as session:
            head = read_head(session, self._memory._address)
        if (head.seq, head.hash) != (self.seen, self._hash):
            self._quiet_since = None
            return self._read_on()
        self._quiet_since = self._quiet_since or time.monotonic()
        ended = self._idle is not None and time.monotonic() - self._quiet_since >= self._idle
        return None if ended else []

    def _read_on(self) -> list[Commit]:
        # In one snapshot, so that no pull comes between the check and the read.
        with self._memory._database.session(snapshot=True) as session:
            head = read_head(session, self._memory._address)
            self._set_aside = _read_set_aside(session, head)
            if hash_at(session, head, self.seen) != self._hash:
                raise self._moved(self.seen)
            end = min(head.seq, self.seen + _COMMITS_AT_ONCE)
            fresh = read_commits(session, head, self.seen, end)
        if fresh:
            self.seen, self._hash = fresh[-1].seq, fresh[-1].hash
        return fresh

    def _refuse_if_set_aside(self, session: Session, head: Head, after: Point | None) -> None:
        """Raise `Conflict` if a pull is the reason that the branch has no commit `after`."""
        self._set_aside = _read_set_aside(session, head)
        if self._times_replaced(seq := _seq_in(after)):
            raise self._moved(seq)
        is_hash = isinstance(after, str) and _HASH.fullmatch(after)
        if self._set_aside and is_hash and is_stored(session, head, str(after)):
            raise Conflict(
                f"the history has moved: commit {str(after)[:8]} is on another branch, where a "
                f"pull sets commits aside; follow from #{self._last_kept()} to miss nothing"
            )

    def _times_replaced(self, seq: int) -> int:
        return sum(seq in run for run in self._set_aside)

    def _last_kept(self, seq: int | None = None) -> int:
        """The last commit that has stayed in place since before a pull first moved `seq`."""
        first = next((n for n, run in enumerate(self._set_aside) if seq and seq in run), 0)
        return min((run.start - 1 for run in self._set_aside[first:]), default=0)

    def _moved(self, seq: int) -> Conflict:
        return Conflict(
            f"the history has moved: a pull has set #{seq} aside on another branch; "
            f"follow from #{self._last_kept(seq)} to miss nothing"
        )


def _seq_in(point: Point | None) -> int:
    """The number, if `point` names a commit by its number, and otherwise 0."""
    number = _SEQ.fullmatch(str(point))
    return int(number[1]) if number else 0


def _read_set_aside(session: Session, head: Head) -> list[range]:
    return [
        range(start, stop) for start, stop in session.rows(_SELECT_COMMITS_SET_ASIDE, head.params())
    ]
