"""The way in: a handle on one database and all its scopes."""

from dataclasses import dataclass
from os import PathLike
from typing import Self

from ..ledger.database import Database
from ..ledger.errors import NotFound
from ..ledger.heads import MAIN, Address, Scope, list_scopes, read_head
from ..ledger.rebuild import rebuild_tip
from ..ledger.values import check_name, excerpt
from ..projections.state import STATE
from .connect import Target
from .memory import Memory
from .settings import Settings


@dataclass(frozen=True)
class Replayed:
    scopes: int
    commits: int


class Ledger:
    """Safe to share between threads, and to keep across a `fork`. Get one from `Ledger.open`."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    @classmethod
    def open(
        cls,
        url: str | None = None,
        *,
        home: str | PathLike[str] | None = None,
        timezone: str | None = None,
        lock_timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> Self:
        """Connect to `url`, else to `EVERWAS_URL`, else to the embedded server in `EVERWAS_HOME`.

        The other arguments override the settings of the same name. Raises `Unavailable` if the
        server cannot be reached or lacks something.
        """
        settings = Settings.load(
            url=url,
            home=home,
            timezone=timezone,
            lock_timeout=lock_timeout,
            idle_timeout=idle_timeout,
        )
        target = Target(settings)
        database = target.database()
        try:
            target.inspect(database).require()
        except BaseException:
            database.close()
            raise
        return cls(database, settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. The embedded server keeps running."""
        self._database.close()

    def scope(self, name: str, *, actor: str | None = None, branch: str = MAIN) -> Memory:
        """The memory called `name`, written as `actor`. The first write creates it."""
        address = Address(check_name(name, "scope"), check_name(branch, "branch"))
        actor = check_name(self._settings.actor if actor is None else actor, "actor")
        return Memory(self._database, address, actor, self._settings.calendar)

    def scopes(self) -> list[Scope]:
        """Every scope that has a commit, by name."""
        with self._database.session() as session:
            return list_scopes(session)

    def catch_up(self) -> None:
        """Return when every projection is current, doing the work if nobody else does."""
        for scope in self.scopes():
            with self._database.session() as session:
                head = read_head(session, Address(scope.name))
                STATE.catch_up(session, head, head.seq)

    def replay(self, scope: str | None = None) -> Replayed:
        """Build all that is derived again from the log, for one scope or for all."""
        names = [found.name for found in self.scopes()] if scope is None else [scope]
        commits = 0
        for name in names:
            address = Address(check_name(name, "scope"))
            with self._database.session() as session:
                head = read_head(session, address)
                if head.seq == 0:
                    raise NotFound(f"there is no scope {excerpt(name)}")
                STATE.catch_up(session, head, head.seq, afresh=True)
            rebuild_tip(self._database, address)
            commits += head.seq
        return Replayed(len(names), commits)
