"""The `git` program, run so that nobody's configuration or hooks change what it writes."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ...ledger.errors import Unavailable
from ...ledger.values import printable

BRANCH = "refs/heads/main"
_INCOMING = "refs/everwas/incoming"
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.attributesFile=/dev/null")


class GitCommit(NamedTuple):
    author: str
    time: datetime
    message: str
    files: dict[str, str]


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self) -> None:
        self._git("init", "--quiet", "--template=")

    def tip(self) -> str | None:
        """The commit that is checked out, if there is one yet."""
        return self._git("rev-list", "--ignore-missing", "-1", "HEAD", "--").strip() or None

    def was_interrupted(self) -> bool:
        return bool(self._git("for-each-ref", _INCOMING))

    def is_empty(self) -> bool:
        return not self._git("for-each-ref", "refs/heads", "refs/tags", "refs/remotes")

    def on_main(self) -> bool:
        return self._git("rev-parse", "--symbolic-full-name", "HEAD").strip() == BRANCH

    def message(self) -> str:
        return self._git("cat-file", "commit", "HEAD")

    def modified(self) -> list[str]:
        status = self._git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
        return [entry[3:] for entry in status.split("\0") if entry]

    def untracked(self) -> set[str]:
        """Ignored files too, which Git itself would overwrite without a word."""
        listed = self._git("ls-files", "-z", "--others").split("\0")
        return {path.rstrip("/") for path in listed if path}

    def append(self, commits: Iterable[GitCommit], parent: str | None) -> None:
        """Add `commits` and check them out. If producing them raises, nothing changes."""
        with (
            tempfile.TemporaryFile() as errors,
            self._start("fast-import", "--quiet", "--done", "--force", stderr=errors) as process,
        ):
            try:
                for chunk in _stream(commits, parent):
                    process.stdin.write(chunk)  # pyright: ignore[reportOptionalMemberAccess]
            except BrokenPipeError:
                pass  # Git has given up, and says why below.
            except BaseException:
                process.kill()
                raise
            finally:
                process.communicate()
            errors.seek(0)
            self._check("fast-import", process.returncode, errors.read())
        self._git("read-tree", "-m", "-u", *filter(None, [parent]), _INCOMING)
        self._arrive(parent)

    def finish_interrupted(self) -> None:
        """Complete a checkout that was cut short, unless someone has changed a file since."""
        if not self.was_interrupted():
            return
        parent = self.tip()
        if parent and self._git("rev-list", "-1", f"{_INCOMING}..{parent}"):
            return
        self._git("read-tree", _INCOMING)
        changed = ("diff", "--name-only", "--no-ext-diff", "-z")
        neither = set(self._git(*changed, "--diff-filter=MT").split("\0"))
        neither &= set(self._git(*changed, parent).split("\0")) if parent else neither
        if neither - {""}:
            self._git("read-tree", parent or "--empty")
        else:
            self._git("read-tree", "--reset", "-u", _INCOMING)
            self._arrive(parent)

    def _arrive(self, parent: str | None) -> None:
        self._git("update-ref", BRANCH, _INCOMING, parent or "")
        self._git("symbolic-ref", "HEAD", BRANCH)
        self._git("update-ref", "-d", _INCOMING)

    def _git(self, *arguments: str) -> str:
        with self._start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate()
        self._check(arguments[0], process.returncode, errors)
        return output.decode(errors="replace")

    def _start(self, *arguments: str, **streams: Any) -> subprocess.Popen[Any]:
        environment = {name: v for name, v in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "LC_ALL": "C"}
        # With a broken .git of its own, Git would otherwise go on to that of a folder above.
        environment["GIT_CEILING_DIRECTORIES"] = str(self.folder.resolve().parent)
        command = ["git", *(part for setting in _SETTINGS for part in ("-c", setting)), *arguments]
        try:
            return subprocess.Popen(
                command, cwd=self.folder, env=environment, stdin=subprocess.PIPE, **streams
            )
        except FileNotFoundError as error:
            raise Unavailable("an export needs the git program, which is not installed") from error

    def _check(self, command: str, status: int, errors: bytes) -> None:
        if status:
            said = errors.decode(errors="replace").strip().splitlines() or [f"status {status}"]
            raise Unavailable(f"git {command} failed in {self.folder}: {printable(said[0])}")


def _stream(commits: Iterable[GitCommit], parent: str | None) -> Iterator[bytes]:
    yield f"reset {_INCOMING}\n{f'from {parent}' if parent else ''}\n".encode()
    for commit in commits:
        # Git has no dates before 1970, and angle brackets would end the name.
        when = f"{max(0, int(commit.time.timestamp()))} +0000"
        name = re.sub("[<>]", "_", printable(commit.author)).strip()
        yield f"commit {_INCOMING}\nauthor {name} <> {when}\ncommitter everwas <> {when}\n".encode()
        yield _data(commit.message)
        for path, text in commit.files.items():
            yield f"M 100644 inline {path}\n".encode() + _data(text)
    yield b"done\n"


def _data(text: str) -> bytes:
    encoded = text.encode()
    return b"data %d\n%b\n" % (len(encoded), encoded)
