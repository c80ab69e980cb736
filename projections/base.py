"""What every projection has in common: builds, catching up, replaying, erasing and rewinding.

A projection's rows belong to a *build*, which has a checkpoint that commits with the rows. Workers,
readers and replays all advance a build through the same code. A replay fills a second build while
the first serves reads, and then the second takes its place.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ..ledger.db.session import Session, array
from ..ledger.errors import Unavailable
from ..ledger.format.records import EventRecord
from ..ledger.store.directory import scope_name
from ..ledger.store.heads import END_OF_LOG, Head, scope_gone
from ..ledger.store.log import EVENT_COLUMNS, IN_BRANCH, of_fact

if TYPE_CHECKING:
    from ..ledger.erasure.targets import Erasure

Progress = Callable[[int, int], object]  # Called with the checkpoint and the goal.

BUILT = "scope = %(scope)s AND build = %(build)s"
_COMMITS_AT_ONCE = 500
# A reader replaces an outdated build itself if that build has no more items than this.
_QUICKLY_BUILT = 2_000

HAS_GRAPH = "own_table AND to_regclass('everwas.vectors_near_' || build) IS NOT NULL"
_BUILD_COLUMNS = f"""build, variant, serving, replay, checkpoint, items, dimensions, own_table,
{HAS_GRAPH}, refused"""
_SELECT_BUILDS_OF_BRANCH = f"""
SELECT projection, {_BUILD_COLUMNS} FROM everwas.builds WHERE {IN_BRANCH}
ORDER BY projection, variant, serving
"""
_SELECT_BUILDS_OF_SCOPE = f"""
SELECT branch, projection, {_BUILD_COLUMNS} FROM everwas.builds WHERE scope = %(scope)s
"""
_INSERT_BUILD = """
INSERT INTO everwas.builds AS b (scope, branch, projection, variant, serving, replay, checkpoint)
VALUES (%(scope)s, %(branch)s, %(name)s, %(variant)s, %(serving)s, %(replay)s, %(start)s)
ON CONFLICT (scope, branch, projection, variant, serving)
DO UPDATE SET replay = coalesce(excluded.replay, b.replay)
"""
_LOCK_BUILD = f"""
SELECT {_BUILD_COLUMNS} FROM everwas.lock_build(%(scope)s, %(build)s, %(idle_ms)s)
"""
_SAVE_PROGRESS = f"""
UPDATE everwas.builds SET checkpoint = %(checkpoint)s, items = %(items)s,
       dimensions = %(dimensions)s
WHERE {BUILT}
"""
_SELECT_HEAD = f"SELECT head FROM everwas.branches WHERE {IN_BRANCH}"
_MARK_SERVING = f"UPDATE everwas.builds SET serving = true, replay = NULL WHERE {BUILT}"
_SELECT_EXISTING_BUILDS = """
SELECT build, own_table FROM everwas.builds
WHERE scope = %(scope)s AND build = ANY (%(builds)s::integer[])
"""
_SELECT_INHERITED_EVENTS = f"""
SELECT e.* FROM unnest(%(ancestors)s::integer[], %(forks)s::bigint[]) a (ancestor, fork),
     unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT {EVENT_COLUMNS} FROM everwas.events
    WHERE scope = %(scope)s AND branch = ancestor AND {of_fact("wanted")} AND seq <= fork
    ORDER BY seq, write NULLS FIRST, n) e
"""


class Build(NamedTuple):
    """One copy of a projection for one branch: a row of `everwas.builds`."""

    id: int
    variant: str
    serving: bool
    replay: str | None  # The replay that asked for the build, until the build serves.
    checkpoint: int
    items: int
    # Only the vector projection uses the remaining fields.
    dimensions: int | None
    own_table: bool
    has_graph: bool  # Whether the build has an HNSW index.
    refused: dict[str, str]  # The documents that the model would not embed, each with its fact.

    @property
    def vector_table(self) -> str:
        """The qualified name of the table that holds this build's vectors."""
        return f"everwas.vectors_of_{self.id:d}" if self.own_table else "everwas.vectors"

    @property
    def refused_facts(self) -> list[str]:
        """The ids of the facts with a text that the model would not embed."""
        return list(dict.fromkeys(self.refused.values()))

    def has_reached(self, goal: int) -> bool:
        """Whether the build serves reads and its checkpoint is at least `goal`."""
        return self.serving and self.checkpoint >= goal

    def params(self, head: Head, **more: Any) -> dict[str, Any]:
        """Return the statement parameters that name this build, with `more` added."""
        return head.params(build=self.id, **more)


# The builds of one projection in a whole scope, each with the number of its branch.
ScopeBuilds = list[tuple[int, Build]]


class Listing:
    """A cache of each branch's builds, so that one read lists them once for all projections."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._rows: dict[tuple[int, int], list[Any]] = {}

    def of(self, head: Head, projection: str) -> list[Build]:
        """List a projection's builds on a branch. In each variant the serving one is first."""
        if head[:2] not in self._rows:
            self._rows[head[:2]] = self._session.rows(_SELECT_BUILDS_OF_BRANCH, head.params())[::-1]
        return [Build(*row[1:]) for row in self._rows[head[:2]] if row[0] == projection]


class Layers(NamedTuple):
    """The builds that together hold a branch: its own, and then those of its ancestors.

    `ends` has, for each layer, the last of its commits that belongs to the history being read.
    """

    heads: list[Head]
    builds: list[Build]
    ends: list[int]

    @property
    def ids(self) -> list[int]:
        return [build.id for build in self.builds]


class Projection(ABC):
    """Rows that are derived from the log, and the way in which they are kept current.

    `variant` is the version of the projection's code, or its model. Each variant has its own
    builds. `erase` and `rewind` are class methods because they must reach the builds of every
    variant, also those of a model that only another process has.
    """

    name: ClassVar[str]
    unit: ClassVar[str]  # What the checkpoint counts, in the singular.
    tables: ClassVar[tuple[str, ...]]  # Each of these is keyed by scope and build.
    variant: str
    needs: tuple["Projection", ...] = ()  # These must be current before this projection can be.

    @classmethod
    @abstractmethod
    def erase(cls, session: Session, head: Head, builds: ScopeBuilds, erased: "Erasure") -> None:
        """Remove from `builds` all that came from erased content, leaving what a replay would.

        The ledger's own content is gone already, and the caller keeps other builders out. Writers
        are waiting, so look rows up by their keys, and do not pass over a build.
        """

    @classmethod
    @abstractmethod
    def rewind(cls, session: Session, head: Head, build: Build, seq: int) -> None:
        """Remove from `build` what the commits after `seq` added, and move its checkpoint back."""

    def builds(self, session: Session, head: Head) -> list[Build]:
        """List the branch's builds of this projection, of every variant."""
        return Listing(session).of(head, self.name)

    def catch_up(
        self, session: Session, head: Head, goal: int, progress: Progress | None = None
    ) -> Build:
        """Advance the serving build to `goal` and return it, committing the session on the way."""
        while not (build := self.step(session, head, goal, progress)):
            pass
        return build

    def step(
        self, session: Session, head: Head, goal: int, progress: Progress | None = None
    ) -> Build | None:
        """Do a bounded piece of work. Return the serving build if it has reached `goal`."""
        builds = self.builds(session, head)
        build = next((build for build in builds if build.variant == self.variant), None)
        if build is None:
            self._create(session, head, serving=self._serves_unfinished(builds), replay=None)
            return None
        if not build.serving:  # A build must not take over with less than those it replaces.
            goal = max([goal, *(old.checkpoint for old in builds if self._replaces(old))])
        if not build.has_reached(goal) or self._needs_finishing(build):
            build = self._work(session, head, build, goal, progress)
        return build if build.has_reached(goal) else None

    def begin_replay(self, session: Session, head: Head, call: str) -> None:
        """Create the build that the replay named `call` will fill, or take over an unfinished
        one.
        """
        self._create(session, head, serving=False, replay=call)

    def replay_in_hand(self, session: Session, head: Head) -> Build | None:
        """Return the build that a replay is filling, if there is one."""
        of_variant = (
            build for build in self.builds(session, head) if build.variant == self.variant
        )
        return next((build for build in of_variant if build.replay), None)

    def finish_replay(
        self, session: Session, head: Head, goal: int, progress: Progress | None = None
    ) -> Build:
        """Fill the replay's build up to `goal`, make it the serving one, and return it."""
        while build := self.replay_in_hand(session, head):
            self._work(session, head, build, goal, progress)
        return self.catch_up(session, head, goal)

    def goal(self, session: Session, head: Head) -> int:
        """Return the checkpoint at which a build is current."""
        return head.seq

    @abstractmethod
    def _advance(self, session: Session, head: Head, build: Build, goal: int) -> Build | None:
        """Add some rows under `_lock`. Return the new state of the build, or None to try again."""

    @abstractmethod
    def fault(self, session: Session, head: Head, build: Build) -> str | None:
        """Describe the first thing in `build` that differs from the log, if anything does.

        The session must be a snapshot.
        """

    def can_verify(self, build: Build) -> bool:
        """Whether `fault` can check `build`, which may be of another variant."""
        return build.variant == self.variant

    def drop(self, session: Session, head: Head) -> None:
        """Delete all the branch's builds of this projection, with their rows."""
        for build in self.builds(session, head):
            self._remove(session, head, build)

    def _start(self, head: Head) -> int:
        """Return the checkpoint of an empty build."""
        return 0

    def _serves_unfinished(self, builds: list[Build]) -> bool:
        """Whether a new build serves at once, rather than wait behind one of `builds`."""
        return True

    def _replaces(self, build: Build) -> bool:
        """Whether `build` is of an outdated variant, and serves only until this one is ready."""
        return False

    def _needs_finishing(self, build: Build) -> bool:
        """Whether `_finish` still has work to do on `build`."""
        return False

    def _finish(self, session: Session, head: Head, build: Build) -> None:  # noqa: B027
        """Do the work that waits until a build has reached its goal, such as making an index."""

    def _remove(self, session: Session, head: Head, build: Build) -> None:
        if locked := self._lock(session, head, build):
            self._clear(session, head, locked)

    def _clear(self, session: Session, head: Head, build: Build) -> None:
        for table in ("builds", *self.tables):
            session.rows(f"DELETE FROM everwas.{table} WHERE {BUILT}", build.params(head))

    def _lock(self, session: Session, head: Head, build: Build) -> Build | None:
        """Lock the build and return its present state, or None if a replay has removed it."""
        session.lift_time_limits()
        rows = session.rows(_LOCK_BUILD, build.params(head, idle_ms=session.idle_ms))
        return Build(*rows[0]) if rows else None

    def _join_builders(self, session: Session, head: Head) -> None:
        """Keep an erasure or a pull waiting until the transaction ends, and lock no build."""
        session.lift_time_limits()
        session.rows(_LOCK_BUILD, head.params(build=0, idle_ms=session.idle_ms))

    def _create(self, session: Session, head: Head, **flags: object) -> None:
        self._join_builders(session, head)
        if head.scope and scope_name(session, head.scope) is None:
            raise scope_gone()
        which = {"name": self.name, "variant": self.variant, "start": self._start(head)}
        session.rows(_INSERT_BUILD, head.params(**which, **flags))

    def _work(
        self, session: Session, head: Head, build: Build, goal: int, progress: Progress | None
    ) -> Build:
        """Advance `build` by one batch, and finish and promote it if that reaches `goal`."""
        if build.checkpoint < goal:
            if advanced := self._advance(session, head, build, goal):
                session.rows(_SAVE_PROGRESS, advanced.params(head, **advanced._asdict()))
                build = advanced
            session.commit_so_far()
            if progress:
                progress(build.checkpoint, goal)
        if build.checkpoint >= goal:
            self._finish(session, head, build)
            if not build.serving:
                self._promote(session, head, build)
                session.commit_so_far()
                self._tidy(session)
            session.commit_so_far()
        return build

    def _tidy(self, session: Session) -> None:  # noqa: B027
        """Remove what is left of the builds that have just been replaced."""

    def _promote(self, session: Session, head: Head, build: Build) -> None:
        """Make `build` the serving one, and remove the builds that it replaces.

        Only a replay removes the other variants too, since other processes may still read them.
        """
        locked = self._lock(session, head, build)
        if locked and not locked.serving:
            for other in self.builds(session, head):
                retired = locked.replay or other.variant == self.variant or self._replaces(other)
                if other.id != build.id and retired:
                    self._remove(session, head, other)
            session.rows(_MARK_SERVING, build.params(head))


class LogProjection(Projection):
    """A projection whose checkpoint is the last commit that it holds."""

    unit = "commit"

    def layers(self, session: Session, head: Head, seq: int, listed: Listing) -> Layers:
        """Return the builds that hold the branch as of commit `seq`, catching them up first."""
        parts = head.segments(seq)[::-1]
        ends = [min(seq, part.upto) for part in parts]
        builds: list[Build] = []
        for part, end in zip(parts, ends, strict=True):
            of_variant = (b for b in listed.of(part, self.name) if b.variant == self.variant)
            ready = next((build for build in of_variant if build.has_reached(end)), None)
            builds.append(ready or self._catch_up_to_read(session, part, end))
        return Layers(parts, builds, ends)

    def _catch_up_to_read(self, session: Session, head: Head, goal: int) -> Build:
        """Return a build that has reached `goal`, for a reader.

        A large outdated build is kept current, so that no reader waits for its replacement.
        """
        session.need_primary(f"{self.name} is behind")
        while (old := self._stand_in(self.builds(session, head))) and old.items > _QUICKLY_BUILT:
            if old.has_reached(goal):
                return old
            self._work(session, head, old, goal, None)
        return self.catch_up(session, head, goal)

    def _serves_unfinished(self, builds: list[Build]) -> bool:
        return self._stand_in(builds) is None

    def _stand_in(self, builds: list[Build]) -> Build | None:
        """Pick the fullest outdated build, which answers the same queries, though less well."""
        outdated = (build for build in builds if build.serving and self._replaces(build))
        return max(outdated, key=lambda build: build.checkpoint, default=None)

    def _start(self, head: Head) -> int:
        return head.forked_at

    @abstractmethod
    def _apply(self, session: Session, head: Head, build: Build, end: int) -> int:
        """Add the commits after the checkpoint, up to `end`. Return how many items they gave."""

    def _advance(self, session: Session, head: Head, build: Build, goal: int) -> Build | None:
        locked = self._lock(session, head, build)
        if locked is None or locked.checkpoint >= goal:
            return locked
        end = min(goal, locked.checkpoint + _COMMITS_AT_ONCE)
        if end > session.value(_SELECT_HEAD, head.params()):
            raise rewound()
        added = self._apply(session, head, locked, end)
        return locked._replace(checkpoint=end, items=locked.items + added)


def hold_builders(session: Session, head: Head) -> None:
    """Wait for whoever is adding rows to the scope's builds, and keep them out until commit."""
    session.rows("SELECT everwas.hold_builders(%(scope)s)", head.params())


def all_builds(session: Session, head: Head) -> dict[str, ScopeBuilds]:
    """List the builds of every branch of the scope, by the name of their projection."""
    found: dict[str, ScopeBuilds] = {}
    for branch, name, *build in session.rows(_SELECT_BUILDS_OF_SCOPE, head.params()):
        found.setdefault(name, []).append((branch, Build(*build)))
    return found


def rewound() -> Unavailable:
    """Make the error for a reader or builder whose goal a concurrent rewind has removed."""
    return Unavailable("a pull has just moved this branch's last commits aside; try again")


def still_there(session: Session, head: Head, *builds: Build) -> bool:
    """Whether no replay has removed these builds, and their rows have not moved to another table.

    Readers take no lock. They call this after reading, and read again if it is false.
    """
    rows = session.rows(
        _SELECT_EXISTING_BUILDS, head.params(builds=array(str(b.id) for b in builds))
    )
    return set(rows) == {(build.id, build.own_table) for build in builds}


def inherited_events(session: Session, head: Head, facts: Iterable[str]) -> list[EventRecord]:
    """Read the events of `facts` from before the branch's fork, in the order of the log.

    One statement covers all the ancestors. A read may build each branch of a long chain in turn,
    and a statement for each ancestor would make that quadratic.
    """
    if not head.ancestors or not (wanted := list(facts)):
        return []
    chain = {"ancestors": array(map(str, head.ancestors)), "forks": array(map(str, head.forks))}
    rows = session.rows(_SELECT_INHERITED_EVENTS, head.params(facts=array(wanted), **chain))
    return sorted((EventRecord(*row) for row in rows), key=lambda event: (event.seq, event.n))


def own_commits(head: Head) -> Head:
    """Return the branch without its ancestors, for reading only the commits after its fork."""
    return head._replace(ancestors=(), forks=(), upto=END_OF_LOG)
