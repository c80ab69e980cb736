"""Backups on a schedule. The folder itself says when the last was taken."""

import logging
import re
import shutil
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..ledger.db.pool import Database
from ..ledger.errors import EverwasError, Unfinished
from ..ledger.replication.backup import PARTIAL, SUFFIX, take_backup
from .job_locks import job_lock

_NAME = re.compile(rf"\d{{8}}T\d{{6}}\.\d{{6}}Z{re.escape(SUFFIX)}")
_LOOK_SECONDS = 60.0
_RETRY_SECONDS = 600.0

log = logging.getLogger("everwas")


@dataclass(frozen=True)
class Schedule:
    """A backup into `folder` after each period of `every`, of which the newest `kept` stay."""

    folder: Path
    every: timedelta
    kept: int

    def files(self) -> list[Path]:
        """Return the scheduled backups, oldest first. Files with other names are left out."""
        return sorted(p for p in self.folder.glob(f"*{SUFFIX}") if _NAME.fullmatch(p.name))

    def last(self) -> datetime | None:
        """Return when the newest scheduled backup was taken, if there is one."""
        names = (file.name.removesuffix(SUFFIX) for file in self.files()[-1:])
        times = (datetime.strptime(name, "%Y%m%dT%H%M%S.%fZ").replace(tzinfo=UTC) for name in names)
        return next(times, None)

    def keep(self, database: Database, stop: threading.Event) -> None:
        """Take each backup when it is due, until `stop` is set."""
        while not stop.is_set():
            pause = min(_LOOK_SECONDS, self.every.total_seconds() / 4)
            try:
                self._take_if_due(database)
            except (EverwasError, OSError) as error:
                log.warning("The backup failed, and will be tried again: %s", error)
                pause = min(_RETRY_SECONDS, self.every.total_seconds())
            stop.wait(pause)

    def _take_if_due(self, database: Database) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with job_lock(database, 0, "backup") as taken, database.session(pool="overflow") as session:
            last, now = self.last(), session.now()
            if not taken or (last and now - last < self.every):
                return
            session.set_idle_timeout("0")
            for left_by_a_crash in self.folder.glob(f".*{PARTIAL}"):
                shutil.rmtree(left_by_a_crash)
            try:
                log.info("Took the backup %s", take_backup(database, self.folder).path)
            except Unfinished as error:  # Keep the earlier backups, which may be sound.
                error.report.path.replace(self.folder / f"broken{SUFFIX}")
                raise
            for old in self.files()[: -self.kept]:
                old.unlink()
