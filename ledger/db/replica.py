"""`Replica`: a streaming standby that answers the reads that it can, and leaves the rest.

A read is a function of a `Database`. It is tried on the standby once that is fresh enough (see
`freshness.py`). If it needs to write or fails in any way, it runs again on the primary, which so
has the last word on every error.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from ..base.read_notes import collecting_notes, tell
from ..errors import EverwasError, Unavailable
from .connection import DriverConnection
from .freshness import Freshness, see_all_writes
from .pool import Database
from .session import NeedsPrimary, Session

R = TypeVar("R")

_PATIENCE_SECONDS = 0.025  # How long a read waits for the standby to catch up.
_FIRST_WAIT_SECONDS = 0.5  # How long opening a ledger waits for it to answer at all.
_RETRY_SECONDS = 1.0
# A standby replays the primary's exclusive locks, and keeps them for as long as it lags.
_LOCK_SECONDS = 0.1

_SELECT_PROGRESS = """
SELECT pg_postmaster_start_time(),
       CASE WHEN pg_is_in_recovery() THEN (pg_last_wal_replay_lsn() - '0/0')::bigint END
"""
_SELECT_IDENTITY = "SELECT system_identifier, current_database()::text FROM pg_control_system()"
_SELECT_HEALTH = """
SELECT pg_is_wal_replay_paused(), EXISTS (SELECT FROM pg_stat_wal_receiver),
       current_setting('hot_standby_feedback')::boolean
"""

_UNTRIED = Unavailable("the replica has not answered yet")

log = logging.getLogger("everwas")


class Unfit(Unavailable):
    """The read URL leads to something other than a standby of the ledger's database."""


class Health(NamedTuple):
    """How a standby is doing."""

    bytes_behind: int
    is_paused: bool
    is_streaming: bool
    gives_feedback: bool


class Replica(Database):
    """The source of sessions on the standbys of `primary` that one URL leads to.

    Attributes:
        problem: Why no read is tried here for now, if there is a reason.
    """

    def __init__(
        self, name: str, connect: Callable[[], DriverConnection], primary: Database, max_lag: float
    ) -> None:
        super().__init__(name, connect, lock_timeout=_LOCK_SECONDS, idle_timeout=60)
        self.primary = primary
        self.problem: EverwasError | None = None
        self._freshness = Freshness(primary, max_lag)
        # A server is known by when it started. One URL may lead to several, in turn or at once.
        self._verified: set[object] = set()
        self._last_server: object = None
        self._missed = 0  # The position for which a read last waited in vain.
        self._prober: threading.Thread | None = None
        self._probe_after = 0.0

    def answer(self, read: Callable[[Database], R]) -> R:
        """Return `read(self)` if the standby can answer, and otherwise `read(self.primary)`."""
        try:
            if self.problem:
                self._probe_on_a_thread()
                raise NeedsPrimary("the replica is out of use")
            if self.primary.is_writing():
                raise NeedsPrimary("a commit is open, and may depend on the answer")
            with collecting_notes() as notes:
                result = read(self)
        except (NeedsPrimary, EverwasError) as error:
            # An error's message may quote what was asked.
            why = error if isinstance(error, NeedsPrimary) else type(error).__name__
            log.debug("A read goes to the primary: %s", str(why))
        else:
            for note in notes:
                tell(note)
            return result
        return read(self.primary)

    @contextmanager
    def session(self, *arguments: Any, **options: Any) -> Iterator[Session]:
        """Open a session on a standby that is fresh enough, or raise `NeedsPrimary`."""
        with ExitStack() as stack:
            with self._out_of_use_if(Unavailable):
                session = stack.enter_context(super().session(*arguments, **options, shown=False))
            server = self._keep_up(session)
            if options.get("snapshot"):
                session.commit_so_far()  # Its snapshot was taken before that wait.
            session.on_standby, session.keep_up = True, lambda: self._keep_up(session)
            yield session
            self._read_on(server)

    def health(self) -> Health:
        """Examine the standby. Raises `Unfit`, or `Unavailable` if it cannot be reached."""
        with super().session(autocommit=True, shown=False) as session:
            _, replayed = self._progress(session)
            behind = self._ask_primary(replayed) - replayed
            return Health(behind, *session.rows(_SELECT_HEALTH)[0])

    def introduce(self) -> None:
        """Try the standby for the first time, so that a wrong URL is logged at the start."""
        self.problem = _UNTRIED
        self._probe_on_a_thread(wait=_FIRST_WAIT_SECONDS)

    def _probe_on_a_thread(self, wait: float = 0) -> None:
        """Have a thread find out whether the standby can be used, so that no read waits for it."""
        busy = self._prober and self._prober.is_alive()
        if not busy and time.monotonic() >= self._probe_after:
            self._probe_after = time.monotonic() + _RETRY_SECONDS
            self._prober = prober = threading.Thread(target=self._probe, daemon=True)
            with suppress(RuntimeError):  # There is no thread to be had.
                prober.start()
                prober.join(wait)

    def _probe(self) -> None:
        with suppress(EverwasError), self._out_of_use_if(EverwasError):
            self.health()
            former, self.problem = self.problem, None
            if former not in (None, _UNTRIED):
                log.warning("The replica (%s) answers reads again.", self.name)
        self._probe_after = time.monotonic() + _RETRY_SECONDS

    @contextmanager
    def _out_of_use_if(self, kind: type[EverwasError]) -> Iterator[None]:
        """Try no more reads here if the block raises such an error, and log that once."""
        try:
            yield
        except kind as error:
            former, self.problem = self.problem, type(error)(str(error))  # It keeps no frame alive.
            if former is _UNTRIED or type(former) is not type(error):
                log.warning("Reads go to the primary: %s", str(error))
            raise

    def _keep_up(self, session: Session) -> object:
        """Wait a moment for the session's server to be fresh enough, and return which it is."""
        with self._out_of_use_if(Unavailable):
            server, replayed = self._progress(session)
        self._read_on(server)
        if replayed < self._missed:
            raise NeedsPrimary("the replica is behind")
        with self._out_of_use_if(Unfit):
            needed = self._freshness.known() or self._ask_primary(replayed)
        pause, deadline = 0.0002, time.monotonic() + _PATIENCE_SECONDS
        while replayed < needed:
            if time.monotonic() > deadline:
                self._missed = needed
                raise NeedsPrimary("the replica is behind")
            time.sleep(pause)
            pause, (_, replayed) = min(2 * pause, 0.004), self._progress(session)
        return server

    def _read_on(self, server: object) -> None:
        """A server that takes over from another may not have replayed all that the other showed."""
        if server != self._last_server:
            see_all_writes()
            self._last_server = server

    def _progress(self, session: Session) -> tuple[object, int]:
        """Return which server the session is on, and how far that has replayed the log."""
        [(server, replayed)] = session.rows(_SELECT_PROGRESS)
        if server not in self._verified:
            self._verify(session)
            self._verified.add(server)
        if replayed is None:
            raise self._unfit("a server that is not a standby: a primary, or one that was promoted")
        return server, replayed

    def _verify(self, session: Session) -> None:
        with self.primary.session(autocommit=True, shown=False) as primary:
            [(our_cluster, our_database)] = primary.rows(_SELECT_IDENTITY)
        if primary.has_citus:
            raise self._unfit("a Citus cluster, which has no one log by which to tell its lag")
        [(cluster, database)] = session.rows(_SELECT_IDENTITY)
        if cluster != our_cluster:
            raise self._unfit("another Postgres cluster, and not a standby of the ledger's")
        if database != our_database:
            raise self._unfit(f"the database {database!r}, and the ledger is in {our_database!r}")

    def _ask_primary(self, replayed: int) -> int:
        if (position := self._freshness.ask()) < replayed:
            raise self._unfit("a standby that is ahead of the primary, and so follows another")
        return position

    def _unfit(self, what: str) -> Unfit:
        return Unfit(f"the read URL ({self.name}) leads to {what}")
