"""Builds of a projection, and the one way in which they catch up, whoever asks for it.

A projection's rows belong to a *build*, which has a checkpoint. A replay fills a second build
while the first serves reads, and then they change places.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from ..ledger.db.session import Session, array
from ..ledger.errors import Unavailable
from ..ledger.format.records import EventRecord
from ..ledger.store.heads import END_OF_LOG, Head
from ..ledger.store.log import EVENT_COLUMNS, IN_BRANCH

T = TypeVar("T")
Progress = Callable[[int, int], object]

BUILT = "scope = %(scope)s AND build = %(build)s"
_COMMITS_AT_ONCE = 500

HAS_GRAPH = "own_table AND to_regclass('everwas.vectors_near_' || build) IS NOT NULL"
_COLUMNS = f"""build, variant, serving, replay, checkpoint, items, dimensions, own_table,
{HAS_GRAPH}, refused"""
_LIST = f"""
SELECT projection, {_COLUMNS} FROM everwas.builds WHERE {IN_BRANCH}
ORDER BY projection, variant, serving
"""
_OF_SCOPE = f"SELECT branch, projection, {_COLUMNS} FROM everwas.builds WHERE scope = %(scope)s"
_CREATE = """
INSERT INTO everwas.builds AS b (scope, branch, projection, variant, serving, replay, checkpoint)
VALUES (%(scope)s, %(branch)s, %(name)s, %(variant)s, %(serving)s, %(replay)s, %(start)s)
ON CONFLICT (scope, branch, projection, variant, serving)
DO UPDATE SET replay = coalesce(excluded.replay, b.replay)
"""
_LOCK = f"SELECT {_COLUMNS} FROM everwas.lock_build(%(scope)s, %(build)s, %(idle_ms)s)"
_SAVE = f"""
UPDATE everwas.builds SET checkpoint = %(checkpoint)s, items = %(items)s,
       dimensions = %(dimensions)s
WHERE {BUILT}
"""
_HEAD = f"SELECT head FROM everwas.branches WHERE {IN_BRANCH}"
_PROMOTE = f"UPDATE everwas.builds SET serving = true, replay = NULL WHERE {BUILT}"
_STILL_THERE = """
SELECT build, own_table FROM everwas.builds
WHERE scope = %(scope)s AND build = ANY (%(builds)s::integer[])
"""
_INHERITED = f"""
SELECT e.* FROM unnest(%(ancestors)s::integer[], %(forks)s::bigint[]) a (ancestor, fork),
     unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT {EVENT_COLUMNS} FROM everwas.events
    WHERE scope = %(scope)s AND branch = ancestor AND fact = wanted AND seq <= fork
    ORDER BY seq, write NULLS FIRST, n) e
"""


class Build(NamedTuple):
    id: int
    variant: str
    serving: bool
    replay: str | None
    checkpoint: int
    items: int
    # The rest is for vectors only.
    dimensions: int | None
    own_table: bool
    has_graph: bool  # An HNSW index.
    refused: dict[str, str]  # The documents that the model would not embed, each with its fact.

    @property
    def vector_table(self) -> str:
        return f"everwas.vectors_of_{self.id:d}" if self.own_table else "everwas.vectors"

    @property
    def refused_facts(self) -> list[str]:
        return list(dict.fromkeys(self.refused.values()))

    def has_reached(self, goal: int) -> bool:
        return self.serving and self.checkpoint >= goal

    def params(self, head: Head, **more: Any) -> dict[str, Any]:
        return head.params(build=self.id, **more)


class Listing:
    """Each branch's builds, read once for all its projections."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._rows: dict[tuple[int, int], list[Any]] = {}

    def of(self, head: Head, projection: str) -> list[Build]:
        """Within a variant, the build that serves comes first."""
        if head[:2] not in self._rows:
            self._rows[head[:2]] = self._session.rows(_LIST, head.params())[::-1]
        return [Build(*row[1:]) for row in self._rows[head[:2]] if row[0] == projection]


class Layers(NamedTuple):
    """A branch and then its ancestors, each with its build and the last commit that counts."""

    heads: list[Head]
    builds: list[Build]
    ends: list[int]

    @property
    def ids(self) -> list[int]:
        return [build.id for build in self.builds]


class Projection(ABC):
    """`variant` is the version of its code, or its model. Each variant has its own builds."""

    name: str
    variant: str
    tables: tuple[str, ...]
    needs: tuple["Projection", ...] = ()

    def builds(self, session: Session, head: Head) -> list[Build]:
        """Those of every variant."""
        return Listing(session).of(head, self.name)

    def catch_up(
        self, session: Session, head: Head, goal: int, progress: Progress | None = None
    ) -> Build:
        """Return the serving build once it is at `goal`, committing the session on the way."""
        while not (build := self.step(session, head, goal, progress)):
            pass
        return build

    def step(
        self, session: Session, head: Head, goal: int, progress: Progress | None = None
    ) -> Build | None:
        """Do a bounded piece of work, or return the build if none is left."""
        builds = self.builds(session, head)
        build = next((build for build in builds if build.variant == self.variant), None)
        if build is None:
            self._create(session, head, serving=self._serves_unfinished(builds), replay=None)
            return None
        if not build.serving:  # It must not take over with less than the builds it replaces.
            goal = max([goal, *(old.checkpoint for old in builds if self._replaces(old))])
        if not build.has_reached(goal) or self._is_unready(build):
            build = self._work(session, head, build, goal, progress)
        return build if build.has_reached(goal) else None

    def begin_replay(self, session: Session, head: Head, call: str) -> None:
        self._create(session, head, serving=False, replay=call)

    def replay_in_hand(self, session: Session, head: Head) -> Build | None:
        mine = (build for build in self.builds(session, head) if build.variant == self.variant)
        return next((build for build in mine if build.replay), None)

    def finish_replay(
        self, session: Session, head: Head, goal: int, progress: Progress | None = None
    ) -> Build:
        while build := self.replay_in_hand(session, head):
            self._work(session, head, build, goal, progress)
        return self.catch_up(session, head, goal)

    def goal(self, session: Session, head: Head) -> int:
        """The checkpoint at which it is current."""
        return head.seq

    @abstractmethod
    def _advance(self, session: Session, head: Head, build: Build, goal: int) -> Build | None:
        """Add some rows under `_lock`, and return the build as it then is."""

    @abstractmethod
    def fault(self, session: Session, head: Head, build: Build) -> str | None:
        """The first thing in `build` that the log does not give. The session is a snapshot."""

    def drop(self, session: Session, head: Head) -> None:
        for build in self.builds(session, head):
            self._remove(session, head, build)

    def _start(self, head: Head) -> int:
        return 0

    def _serves_unfinished(self, builds: list[Build]) -> bool:
        return True

    def _replaces(self, build: Build) -> bool:
        """Whether `build` is of an outdated variant, which serves only until this one is whole."""
        return False

    def _is_unready(self, build: Build) -> bool:
        """Whether `_ready` has yet to be done."""
        return False

    def _ready(self, session: Session, head: Head, build: Build) -> None:  # noqa: B027
        """The last touch on a build that has reached its goal."""

    def _remove(self, session: Session, head: Head, build: Build) -> None:
        if locked := self._lock(session, head, build):
            self._clear(session, head, locked)

    def _clear(self, session: Session, head: Head, build: Build) -> None:
        for table in ("builds", *self.tables):
            session.rows(f"DELETE FROM everwas.{table} WHERE {BUILT}", build.params(head))

    def _lock(self, session: Session, head: Head, build: Build) -> Build | None:
        """The build as it is once it is ours, unless a replay has removed it."""
        session.lift_time_limits()
        rows = session.rows(_LOCK, build.params(head, idle_ms=session.idle_ms))
        return Build(*rows[0]) if rows else None

    def _create(self, session: Session, head: Head, **flags: object) -> None:
        session.lift_time_limits()
        session.rows(_LOCK, head.params(build=0, idle_ms=session.idle_ms))
        which = {"name": self.name, "variant": self.variant, "start": self._start(head)}
        session.rows(_CREATE, head.params(**which, **flags))

    def _work(
        self, session: Session, head: Head, build: Build, goal: int, progress: Progress | None
    ) -> Build:
        if build.checkpoint < goal:
            if advanced := self._advance(session, head, build, goal):
                session.rows(_SAVE, advanced.params(head, **advanced._asdict()))
                build = advanced
            session.commit_so_far()
            if progress:
                progress(build.checkpoint, goal)
        if build.checkpoint >= goal:
            self._ready(session, head, build)
            if not build.serving:
                self._promote(session, head, build)
            session.commit_so_far()
        return build

    def _promote(self, session: Session, head: Head, build: Build) -> None:
        """A replay retires the other variants too. Otherwise they may still have readers."""
        locked = self._lock(session, head, build)
        if locked and not locked.serving:
            for other in self.builds(session, head):
                retired = locked.replay or other.variant == self.variant or self._replaces(other)
                if other.id != build.id and retired:
                    self._remove(session, head, other)
            session.rows(_PROMOTE, build.params(head))


class LogProjection(Projection):
    """A projection whose checkpoint is the last commit that it holds."""

    def layers(self, session: Session, head: Head, seq: int, listed: Listing) -> Layers:
        """The builds that make up the branch as of commit `seq`, once they have caught up."""
        parts = head.segments(seq)[::-1]
        ends = [min(seq, part.upto) for part in parts]
        builds: list[Build] = []
        for part, end in zip(parts, ends, strict=True):
            mine = (b for b in listed.of(part, self.name) if b.variant == self.variant)
            ready = next((build for build in mine if build.has_reached(end)), None)
            builds.append(ready or self._catch_up_to_read(session, part, end))
        return Layers(parts, builds, ends)

    def _catch_up_to_read(self, session: Session, head: Head, goal: int) -> Build:
        return self.catch_up(session, head, goal)

    def _start(self, head: Head) -> int:
        return head.forked_at

    @abstractmethod
    def _apply(self, session: Session, head: Head, build: Build, end: int) -> int:
        """Add the commits after the checkpoint up to `end`, and return how many items they gave."""

    def _advance(self, session: Session, head: Head, build: Build, goal: int) -> Build | None:
        locked = self._lock(session, head, build)
        if locked is None or locked.checkpoint >= goal:
            return locked
        end = min(goal, locked.checkpoint + _COMMITS_AT_ONCE)
        if end > session.value(_HEAD, head.params()):
            raise rewound()
        added = self._apply(session, head, locked, end)
        return locked._replace(checkpoint=end, items=locked.items + added)


def hold_builders(session: Session, head: Head) -> None:
    """Wait for those who are adding rows to the scope's builds, and keep them out from here on."""
    session.rows("SELECT everwas.hold_builders(%(scope)s)", head.params())


def all_builds(session: Session, head: Head, projection: str) -> list[tuple[int, Build]]:
    """A projection's builds in every branch of the scope, each with its branch."""
    rows = session.rows(_OF_SCOPE, head.params())
    return [(branch, Build(*build)) for branch, name, *build in rows if name == projection]


def rewound() -> Unavailable:
    return Unavailable("a pull has just moved this branch's last commits aside; try again")


def still_there(session: Session, head: Head, *builds: Build) -> bool:
    """Whether these builds' rows have stayed put. Readers take no lock, and check afterwards."""
    rows = session.rows(_STILL_THERE, head.params(builds=array(str(b.id) for b in builds)))
    return set(rows) == {(build.id, build.own_table) for build in builds}


def inherited_events(session: Session, head: Head, facts: Iterable[str]) -> list[EventRecord]:
    """The events of `facts` before the branch's fork, in the order of the log.

    It is one statement for all the ancestors, since a read builds each branch of a chain in turn.
    """
    if not head.ancestors or not (wanted := list(facts)):
        return []
    chain = {"ancestors": array(map(str, head.ancestors)), "forks": array(map(str, head.forks))}
    rows = session.rows(_INHERITED, head.params(facts=array(wanted), **chain))
    return sorted((EventRecord(*row) for row in rows), key=lambda event: (event.seq, event.n))


def own_commits(head: Head) -> Head:
    """The branch without its ancestors, for reading only the commits after its fork."""
    return head._replace(ancestors=(), forks=(), upto=END_OF_LOG)
