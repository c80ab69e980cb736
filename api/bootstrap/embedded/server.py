"""The embedded server: created on first use, shared by all processes, restarted on demand."""

import fcntl
import hashlib
import os
import re
import shutil
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psycopg

from ....ledger.db.connection import DriverConnection
from ....ledger.errors import Unavailable
from ..settings import Settings
from .account import Account
from .programs import MAJOR, postgres_programs

_WAIT_SECONDS = 300  # Recovery after a crash can take a while.
_SOCKET = ".s.PGSQL.5432"
# A socket's path may have about 100 bytes, and both sides read the folder as a list.
_USABLE_FOR_SOCKET = re.compile(r"[\w./+@-]{1,80}", re.ASCII)

_INITDB = [
    *("--username=everwas", "--auth-local=trust", "--auth-host=reject", "--no-instructions"),
    *("--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"),
    *("--set=listen_addresses=", "--set=unix_socket_permissions=0700"),
    # Statements and their parameters hold what people said.
    *("--set=log_min_error_statement=panic", "--set=log_error_verbosity=terse"),
    *("--set=log_checkpoints=off", "--set=shared_buffers=512MB"),
]


class EmbeddedServer:
    """A Postgres in `EVERWAS_HOME` that listens only on a socket in a folder of its owner's.

    It outlives the process that starts it.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.folder = settings.home / "postgres"
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        # The server inherits a lock on this file and holds it until its last process is gone.
        # Unlike a process id, that is never wrong after a kill or a reboot.
        self._alive = self.folder / "alive.lock"

    @property
    def url(self) -> str:
        return f"postgresql://everwas@/postgres?host={quote(str(self._sockets()))}&port=5432"

    def connect(self) -> DriverConnection:
        """Connect, after installing, creating and starting whatever is not there yet."""
        try:
            with suppress(psycopg.OperationalError):
                return self._connect()
            with self._start_lock():
                return self._connect_or_start()
        except OSError as error:
            raise Unavailable(f"the embedded Postgres cannot be set up: {error}") from error

    def stop(self) -> bool:
        """Shut the server down cleanly. Return whether it was running."""
        if not self._alive.exists():
            return False
        with self._start_lock():
            for attempt in self._attempts("stop"):
                with self._if_stopped() as lock:
                    if lock is not None:
                        return attempt > 0
                if attempt == 0:
                    with suppress(FileNotFoundError, ProcessLookupError):
                        pid = (self.data / "postmaster.pid").read_text().split()[0]
                        os.kill(int(pid), signal.SIGINT)
        return True

    def _connect(self) -> DriverConnection:
        # Every option is spelled out, so that PG* variables meant for another server do no harm.
        return psycopg.connect(
            self.url,
            hostaddr="",
            options="",
            sslmode="disable",
            gssencmode="disable",
            client_encoding="UTF8",
            connect_timeout=10,
        )

    def _connect_or_start(self) -> DriverConnection:
        started = False
        for _ in self._attempts("start"):
            with self._if_stopped() as lock:
                if lock is not None and started:
                    raise self._failure("did not start")
                if lock is not None:
                    self._start(lock)
                    started = True
            try:
                return self._connect()
            except psycopg.OperationalError as error:
                # Otherwise the server is starting, recovering, or still shutting down.
                if "too many clients" in str(error):
                    raise
        raise AssertionError("unreachable")

    def _start(self, lock: int) -> None:
        account = Account.for_server()
        programs = postgres_programs(self._settings.cache, self._settings.conda_channel)
        if not self.data.exists():
            self._create(account, programs)
        if (major := (self.data / "PG_VERSION").read_text().strip()) != str(MAJOR):
            raise Unavailable(f"{self.data} belongs to Postgres {major}, not {MAJOR}")
        sockets = self._sockets()
        account.make_folder(sockets)
        for stale in (self.data / "postmaster.pid", sockets / f"{_SOCKET}.lock"):
            stale.unlink(missing_ok=True)
        with (
            account.reach(self.data) as (data, data_fds),
            account.reach(sockets) as (socket_path, socket_fds),
            self.log.open("ab") as log,
        ):
            command = [programs / "pg_ctl", "start", "--silent", "--no-wait"]
            command += ["-o", f"-k {socket_path}"]
            if not account.run(command, data, [lock, *data_fds, *socket_fds], log):
                raise self._failure("did not start")

    def _create(self, account: Account, programs: Path) -> None:
        """Run `initdb` under another name first, so that `data` is never half made."""
        for abandoned in self.folder.glob("new-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        fresh = self.folder / f"new-{os.getpid()}"
        account.make_folder(fresh)
        with account.reach(fresh) as (data, descriptors), self.log.open("ab") as log:
            if not account.run([programs / "initdb", *_INITDB], data, descriptors, log):
                raise self._failure("could not be created")
        fresh.rename(self.data)
        for folder in (self.folder, self.folder.parent):
            descriptor = os.open(folder, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)

    def _sockets(self) -> Path:
        """Return the socket's folder, which is under /tmp if the home's path is unfit for one."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _require_private(self.folder)
        if _USABLE_FOR_SOCKET.fullmatch(str(self.folder)):
            return self.folder / "socket"
        # The inode tells this home from a deleted one at the same path whose server still runs.
        if not self._alive.exists():
            self._alive.touch()
        identity = os.fsencode(f"{self.folder}:{self._alive.stat().st_ino}")
        short = Path("/tmp", f"everwas-{os.geteuid()}-{hashlib.sha256(identity).hexdigest()[:16]}")
        short.mkdir(mode=0o700, exist_ok=True)
        _require_private(short, follow_symlinks=False)
        return short / "socket"

    def _start_lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self.folder / "start.lock", timeout=6 * _WAIT_SECONDS)

    @contextmanager
    def _if_stopped(self) -> Iterator[int | None]:
        """Give the locked descriptor for a new server to inherit, or None while one is alive."""
        descriptor = os.open(self._alive, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield None
            else:
                yield descriptor
        finally:
            os.close(descriptor)

    def _attempts(self, what: str) -> Iterator[int]:
        deadline, attempt = time.monotonic() + _WAIT_SECONDS, 0
        while time.monotonic() < deadline:
            yield attempt
            attempt += 1
            time.sleep(0.03)
        raise self._failure(f"did not {what} in {_WAIT_SECONDS} s")

    def _failure(self, what: str) -> Unavailable:
        lines = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        errors = [line for line in lines[-20:] if re.search("FATAL|PANIC|error", line)]
        last = (errors or lines or ["no message"])[-1]
        return Unavailable(f"the embedded Postgres {what}: {last} (see {self.log})")


def _require_private(folder: Path, *, follow_symlinks: bool = True) -> None:
    found = folder.stat(follow_symlinks=follow_symlinks)
    if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
        raise Unavailable(f"{folder} is not a folder of this account's; set EVERWAS_HOME to one")
    if found.st_mode & 0o077:
        folder.chmod(0o700)
