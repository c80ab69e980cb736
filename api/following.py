"""Following a branch's commits as they are made. Each surface does the waiting in its own way."""

import time

from ..ledger.commits import read_commits
from ..ledger.errors import Conflict
from ..ledger.heads import read_head
from ..ledger.points import Point
from ..ledger.times import Duration, read_duration
from ..ledger.words import Commit
from .handle import Handle

POLL_SECONDS = 0.2
_COMMITS_AT_ONCE = 20


class Follower:
    def __init__(self, memory: Handle, after: Point | None, idle: Duration | None) -> None:
        self._memory = memory
        self._idle: float | None = None
        if idle is not None:
            self._idle = read_duration(idle, "idle").total_seconds() if idle else 0
        self._quiet_since: float | None = None
        self.seen = memory._seq_of(after, "after")

    def poll(self) -> list[Commit] | None:
        """The next few commits, if there are any. None once it has been idle for long enough."""
        with self._memory._database.session(loose=True) as session:
            head, seen = read_head(session, self._memory._address), self.seen
            if head.seq < seen:
                raise Conflict(
                    f"a pull has moved #{seen} to another branch; the head is #{head.seq}"
                )
            if head.seq > seen:
                end = min(head.seq, seen + _COMMITS_AT_ONCE)
                fresh = read_commits(session, head, seen, end)
                self.seen, self._quiet_since = end, None
                return fresh
        self._quiet_since = self._quiet_since or time.monotonic()
        ended = self._idle is not None and time.monotonic() - self._quiet_since >= self._idle
        return None if ended else []
