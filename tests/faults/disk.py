"""Two ways to leave Postgres with no room. The first needs the right to mount."""

import errno
import os
import shutil
import subprocess
from contextlib import contextmanager

from daemons import AS_SERVER

_SIZE = "8g"  # It takes only the memory that its files do.


class SmallFilesystem:
    name = "a tmpfs with no free block"
    complaint = os.strerror(errno.ENOSPC)

    def __init__(self, folder):
        self.folder = folder

    @contextmanager
    def full(self, postgres):
        ballast = self.folder / "ballast"
        # It cannot shrink below what is in use, and that grows meanwhile.
        self._resize(shutil.disk_usage(self.folder).used + (32 << 20))
        try:
            with ballast.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        try:
            yield
        finally:
            ballast.unlink()
            self._resize(_SIZE)

    def _resize(self, size):
        subprocess.run(["mount", "-o", f"remount,size={size}", self.folder], check=True)


class FileSizeLimit:
    name = "a limit of 0 on the size of Postgres' files"
    complaint = os.strerror(errno.EFBIG)

    @contextmanager
    def full(self, postgres):
        self._limit(postgres, "0")
        try:
            yield
        finally:
            self._limit(postgres, "unlimited")

    def _limit(self, postgres, size):
        def limit(pid):  # It fails for a process that has just ended.
            command = ["prlimit", f"--pid={pid}", f"--fsize={size}:"]
            subprocess.run(command, stderr=subprocess.DEVNULL, check=False, **AS_SERVER)

        if postgres.process.poll() is None:
            limit(postgres.process.pid)
            for pid in postgres.children():
                limit(pid)


@contextmanager
def disk_at(folder, may_mount=True):
    folder.mkdir()
    folder.chmod(0o755)
    command = ["mount", "-t", "tmpfs", "-o", f"size={_SIZE},mode=755", "everwas", folder]
    if not may_mount or subprocess.run(command, capture_output=True, check=False).returncode:
        yield FileSizeLimit()
        return
    try:
        yield SmallFilesystem(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
