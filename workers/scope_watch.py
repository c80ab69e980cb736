"""Choosing the scopes that a worker's sweep looks at, so that an idle worker costs next to nothing.

Surveying a scope takes a dozen index probes, so surveying them all every second does not scale.
"""

from collections import deque

from ..ledger.db.session import Session
from ..projections.registry import JobStatus, Registry

_GROUP = 64

# The snapshot stays the same for as long as no transaction on the server writes anything. That says
# nothing of a cluster's workers.
_SELECT_SNAPSHOT = "SELECT pg_current_snapshot()::text"
# Each writer that takes a scope's lock adds one to the column `turn`, so a group's sum changes.
_SELECT_GROUP_VERSIONS = (
    f"SELECT scope / {_GROUP}, sum(turn + 1)::bigint FROM everwas.scopes GROUP BY 1"
)
_SELECT_NAMES_IN_GROUPS = f"""
SELECT s.name FROM unnest(%(groups)s::integer[]) g, LATERAL (
    SELECT name FROM everwas.directory
    WHERE scope >= g * {_GROUP} AND scope < (g + 1) * {_GROUP} OFFSET 0) s
"""


class Watch:
    """Finds the work that is left, by surveying only the scopes that may have some.

    Scopes are taken in groups of neighbouring numbers. A sweep surveys the groups in which a scope
    has been written to, and the scopes that had work left last time. Other causes of work, such as
    an interrupted replay, are found by going round all the groups, one to a sweep.
    """

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._snapshot: str | None = None
        self._versions: dict[int, int] = {}
        self._unfinished: set[str] = set()
        self._round = deque[int]()
        self._round_is_due = False

    def work_left(self, session: Session) -> list[JobStatus]:
        """Return what `Registry.work_left` does, for the scopes that may have work.

        If this raises, the next call looks at the same scopes again.
        """
        snapshot, versions, groups = session.value(_SELECT_SNAPSHOT), self._versions, set[int]()
        if snapshot != self._snapshot or session.has_citus:
            session.lift_time_limits()
            versions = dict(session.rows(_SELECT_GROUP_VERSIONS))
            groups.update(group for group, _ in versions.items() - self._versions.items())
            self._round_is_due = self._snapshot is not None
        if self._round_is_due and not self._round:
            self._round, self._round_is_due = deque(versions), False
        groups.update([self._round[0]] if self._round else [])
        names = self._unfinished.copy()
        if groups:
            names.update(
                name for (name,) in session.rows(_SELECT_NAMES_IN_GROUPS, {"groups": list(groups)})
            )
        left = self._registry.work_left(session, list(names)) if names else []

        self._snapshot, self._versions = snapshot, versions
        self._unfinished = {lag.scope for lag, _, _ in left}
        if self._round:
            self._round.popleft()
        return left
