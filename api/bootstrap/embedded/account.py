"""Running Postgres' programs, which refuse to run as root."""

import grp
import os
import pwd
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ....ledger.errors import Unavailable


@dataclass(frozen=True)
class Account:
    """The caller's own account, or for root an unprivileged one."""

    uid: int | None = None
    gid: int | None = None

    @classmethod
    def for_server(cls) -> "Account":
        """Return the account under which the embedded server is to run."""
        if os.geteuid() != 0:
            return cls()
        if not Path("/proc/self/fd").is_dir():
            raise Unavailable("root can run the embedded Postgres only on Linux; set EVERWAS_URL")
        try:
            uid = pwd.getpwnam("nobody").pw_uid
        except KeyError:
            raise Unavailable(
                "root runs Postgres as `nobody`, and there is no such account"
            ) from None
        # With a group of its own, other processes of `nobody` cannot look into it through /proc.
        taken = {group.gr_gid for group in grp.getgrall()}
        return cls(uid, next(gid for gid in range(65_000, 0, -1) if gid not in taken))

    def make_folder(self, folder: Path) -> None:
        """Create a folder that only this account can enter."""
        folder.mkdir(mode=0o700, exist_ok=True)
        if self.uid is not None and self.gid is not None:
            os.chown(folder, self.uid, self.gid)

    @contextmanager
    def reach(self, folder: Path) -> Iterator[tuple[str, list[int]]]:
        """Give a path by which the account gets to `folder`, and the descriptors behind it.

        Root's folders stay closed to the account, so it is handed this folder already open.
        """
        if self.uid is None:
            yield str(folder), []
            return
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{descriptor}", [descriptor]
        finally:
            os.close(descriptor)

    def run(
        self, command: Sequence[str | Path], data: str, keep: list[int], log: IO[bytes]
    ) -> bool:
        """Run a program on the data folder in a clean environment, and tell if it succeeded."""
        try:
            done = subprocess.run(
                command,
                env={"PGDATA": data, "PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=keep,
                start_new_session=True,
                user=self.uid,
                group=self.gid,
                extra_groups=None if self.uid is None else [],
            )
        except PermissionError as error:
            who = (
                "this account" if self.uid is None else "`nobody`, under which root runs Postgres,"
            )
            raise Unavailable(
                f"{who} may not run {command[0]}; set EVERWAS_CACHE to a folder that it can reach"
            ) from error
        return done.returncode == 0
