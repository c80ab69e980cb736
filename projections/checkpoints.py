"""The one way in which a projection catches up, whoever asks for it."""

from collections.abc import Callable
from dataclasses import dataclass

from ..ledger.database import Session
from ..ledger.heads import Head
from ..ledger.log import HERE

_COMMITS_AT_ONCE = 1_000

_WHICH = f"{HERE} AND projection = %(name)s"
_READ = f"SELECT seq FROM everwas.checkpoints WHERE {_WHICH} AND version = %(version)s"
# Rows and checkpoint commit together, and can be made again, so they need not wait for the disk.
_PREPARE = """
SELECT set_config('synchronous_commit', 'off', true),
       set_config('idle_in_transaction_session_timeout', %(idle_ms)s::text, true),
       set_config('lock_timeout', '10min', true)
"""
_LOCK = """
INSERT INTO everwas.checkpoints AS c VALUES (%(scope)s, %(branch)s, %(name)s, 0, 0)
ON CONFLICT (scope, branch, projection) DO UPDATE SET seq = c.seq
RETURNING version, seq
"""
_LAG = """
SELECT s.name, sum(b.head - coalesce(c.seq, 0))::bigint
FROM everwas.scopes s JOIN everwas.branches b USING (scope)
LEFT JOIN everwas.checkpoints c
    ON (c.scope, c.branch, c.projection, c.version) = (b.scope, b.branch, %(name)s, %(version)s)
WHERE b.head > coalesce(c.seq, 0) GROUP BY s.name
"""
_SAVE = f"UPDATE everwas.checkpoints SET version = %(version)s, seq = %(seq)s WHERE {_WHICH}"


@dataclass(frozen=True)
class Projection:
    """`apply` adds the commits in `(start, end]`. A new `version` makes it start from nothing."""

    name: str
    version: int
    apply: Callable[[Session, Head, int, int], None]
    clear: Callable[[Session, Head], None]

    def position(self, session: Session, head: Head) -> int:
        """The last commit that the projection holds."""
        return session.value(_READ, head.params(name=self.name, version=self.version)) or 0

    def lag(self, session: Session) -> dict[str, int]:
        """How many commits it is behind, for each scope in which it is."""
        return dict(session.rows(_LAG, {"name": self.name, "version": self.version}))

    def catch_up(self, session: Session, head: Head, seq: int, *, afresh: bool = False) -> None:
        """Return once the projection holds commit `seq`, committing the session as it goes.

        Starting `afresh` gets back to the old position in one transaction, so that readers, who
        take no lock, see either the old rows or the new.
        """
        params = head.params(name=self.name, version=self.version, idle_ms=session.idle_ms)
        while afresh or self.position(session, head) < seq:
            session.rows(_PREPARE, params)
            [(version, start)] = session.rows(_LOCK, params)
            end = max(start, min(seq, start + _COMMITS_AT_ONCE))
            if afresh or version != self.version:
                self.clear(session, head)
                start, afresh = 0, False
            self.apply(session, head, start, end)
            session.rows(_SAVE, params | {"seq": end})
            session.commit_and_begin()
