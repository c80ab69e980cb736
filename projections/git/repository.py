"""A Git repository's objects and refs, through a `git` whose output no configuration changes."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, cast

from ...ledger.base.display import printable
from ...ledger.errors import Unavailable
from .format.wording import one_line

MAIN_REF = "refs/heads/main"
INCOMING = "refs/everwas/incoming"
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.attributesFile=/dev/null"),
    "core.bigFileThreshold=4m",  # Git streams a larger file, and holds a smaller one in memory.
)
_TRAILERS = re.compile(r"\n\nEverwas-Seq: (\d{1,18})\nEverwas-Hash: ([0-9a-f]{64})\n\Z")
_PLAIN_PATH = re.compile(r"[\w./-]+", re.ASCII)
_PASSWORD = re.compile(r"(?<=://)(?:[^/@\s:]*:\S*@|[^/@\s]+@)|(?<=[^\s?])\?[^\s']*=[^\s']*")


class Blob(NamedTuple):
    """A file that the repository has already."""

    mode: str
    id: str


Content = str | IO[bytes] | Blob | None
ObjectFormat = Literal["sha1", "sha256"]


class GitCommit(NamedTuple):
    """A commit to be made. A file that is None is deleted."""

    author: str
    time: datetime
    message: str
    files: Mapping[str, Content]


class Logged(NamedTuple):
    """A commit that is there. `seq` and `hash` are set if everwas made it from a ledger commit."""

    id: str
    author: str
    message: str
    seq: int | None
    hash: str | None


class Import:
    """Commits on their way into a repository. Each is known by a mark until all are in."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._count = 0
        self.ids: dict[str, str] = {}

    def commit(self, commit: GitCommit, parents: Sequence[str]) -> str:
        self._count += 1
        # Git has no dates before 1970, and angle brackets would end the name.
        when = f"{max(0, int(commit.time.timestamp()))} +0000"
        name = re.sub("[<>]", "_", one_line(commit.author)).strip()
        write = self._stream.write
        write(b"" if parents else f"reset {INCOMING}-work\n".encode())
        write(f"commit {INCOMING}-work\nmark :{self._count}\n".encode())
        write(f"author {name} <> {when}\ncommitter everwas <> {when}\n".encode())
        write(_data(commit.message))
        for n, parent in enumerate(parents):
            write(f"{'merge' if n else 'from'} {parent}\n".encode())
        for path, text in commit.files.items():
            quoted = path if _PLAIN_PATH.fullmatch(path) else _quoted(path)
            if text is None:
                write(f"D {quoted}\n".encode())
            elif isinstance(text, Blob):
                write(f"M {text.mode} {text.id} {quoted}\n".encode())
            elif isinstance(text, str):
                write(f"M 100644 inline {quoted}\n".encode() + _data(text))
            else:
                write(f"M 100644 inline {quoted}\ndata {text.seek(0, os.SEEK_END)}\n".encode())
                text.seek(0)
                shutil.copyfileobj(text, self._stream)
        return f":{self._count}"


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, *options: str) -> None:
        self.git("init", "--quiet", "--template=", *options)

    def refs(self) -> dict[str, str]:
        listed = self.git("for-each-ref", "--format=%(refname) %(objectname)").split("\n")
        return {name: target for name, _, target in (e.rpartition(" ") for e in listed if e)}

    def history(self, tip: str | None) -> list[Logged]:
        """A line of parents that ends in `tip`, oldest first.

        At a merge it follows the side with the later ledger commit, so that what a person's `git
        pull` brought in is not taken for their edit.
        """
        if tip is None:
            return []
        form = "--format=%H%x00%P%x00%an%x00%cn <%ce>%x00%B"
        order = "--topo-order", "--reverse", "--no-show-signature"
        parts = self.git("log", "-z", *order, form, tip, "--").split("\0")
        found: dict[str, tuple[Logged, str | None]] = {}
        reached: dict[str | None, int] = {}
        for commit, parents, author, committer, message in zip(*[iter(parts)] * 5, strict=False):
            ours = _TRAILERS.search(message) if committer == "everwas <>" else None
            parent = max(parents.split(), key=lambda each: reached.get(each, 0), default=None)
            logged = Logged(commit, author, message, ours and int(ours[1]), ours and ours[2])
            found[commit], reached[commit] = (logged, parent), logged.seq or reached.get(parent, 0)
        story: list[Logged] = []
        at = next(reversed(found), None)
        while at in found:
            story.append(found[at][0])
            at = found[at][1]
        return story[::-1]

    def paths(self, commit: str, folder: str) -> list[str]:
        return _split(self.git("ls-tree", "-r", "-z", "--name-only", commit, "--", folder))

    def blobs(self, commit: str) -> dict[str, Blob]:
        entries = (entry.split("\t", 1) for entry in _split(self.git("ls-tree", "-rz", commit)))
        return {path: Blob(*about.split()[::2]) for about, path in entries}

    def prune(self, erasures: int, refs: Iterable[str]) -> None:
        """Delete the objects that only the past of `refs` holds, once for each new erasure."""
        done = self.git("config", "--local", "--default=0", "--get", "everwas.pruned").strip()
        if done != str(erasures):
            logged = self.git("rev-parse", "--git-path", "logs").strip()
            logs = [ref for ref in ("HEAD", *refs) if (self.folder / logged / ref).is_file()]
            if logs:
                self.git("reflog", "expire", "--expire=all", "--", *logs)
            self.git("gc", "--quiet", "--prune=now")
            self.git("config", "--local", "everwas.pruned", str(erasures))

    def changed(self, before: str, after: str) -> list[str]:
        return _split(self.git("diff-tree", "-r", "-z", "--name-only", before, after, "--"))

    @contextmanager
    def reading(self) -> Iterator[Callable[[str, str], bytes | None]]:
        """Gives a function from a commit and a path to that file's bytes, if there is one."""
        with self.start("cat-file", "--batch", stdout=subprocess.PIPE) as process:
            asks, answers = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)

            def read(commit: str, path: str) -> bytes | None:
                if "\n" in path:
                    return None
                asks.write(os.fsencode(f"{commit}:{path}\n"))
                asks.flush()
                header = re.fullmatch(rb"[0-9a-f]+ (\w+) (\d+)\n", answers.readline())
                content = header and answers.read(int(header[2]) + 1)[:-1]
                return content if header and header[1] == b"blob" else None

            yield read

    @contextmanager
    def importing(self) -> Iterator[Import]:
        """No ref moves, so if the block raises, nothing has changed."""
        with tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile() as marks:
            command = "fast-import", "--quiet", "--done", "--force", f"--export-marks={marks.name}"
            with self.start(*command, stderr=errors) as process:
                stream = cast(IO[bytes], process.stdin)
                commits = Import(stream)
                try:
                    with suppress(BrokenPipeError):  # Git has given up, and says why below.
                        yield commits
                        stream.write(f"reset {INCOMING}-work\n\ndone\n".encode())
                except BaseException:
                    process.kill()
                    raise
                finally:
                    process.communicate()
            errors.seek(0)
            self._check("fast-import", process.returncode, errors.read())
            commits.ids = dict(line.split() for line in Path(marks.name).read_text().splitlines())

    def move_refs(self, moves: Mapping[str, tuple[str | None, str | None]]) -> None:
        """Move each ref from one commit to another, all or none. None is no ref."""
        lines = (
            f"delete {ref} {old}"
            if new is None
            else f"update {ref} {new} {old}"
            if old
            else f"create {ref} {new}"
            for ref, (old, new) in moves.items()
        )
        self.git("update-ref", "--stdin", given="".join(f"{line}\n" for line in lines))

    def git(self, *arguments: str, given: str = "", as_user: bool = False) -> str:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self.start(*arguments, as_user=as_user, **pipes) as process:
            output, errors = process.communicate(given.encode())
        self._check(arguments[0], process.returncode, errors)
        return output.decode(errors="surrogateescape")

    def start(
        self, *arguments: str, as_user: bool = False, **streams: Any
    ) -> subprocess.Popen[Any]:
        """Reaching a remote is done `as_user`, since it needs their keys, helpers and proxies."""
        kept = (
            ("GIT_SSH", "GIT_ASKPASS", "GIT_SSL", "GIT_CONFIG", "GIT_TERMINAL") if as_user else ()
        )
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(kept)
        }
        environment |= {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
        if not as_user:
            environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
        # With a broken .git of its own, Git would otherwise go on to that of a folder above.
        environment["GIT_CEILING_DIRECTORIES"] = str(self.folder.resolve().parent)
        settings = (part for setting in _SETTINGS for part in ("-c", setting))
        command = ["git", *settings, *self._access(as_user=as_user), *arguments]
        try:
            return subprocess.Popen(
                command, cwd=self.folder, env=environment, stdin=subprocess.PIPE, **streams
            )
        except FileNotFoundError as error:
            raise Unavailable("this needs the git program, which is not installed") from error

    def _access(self, *, as_user: bool) -> list[str]:
        """Git's options for getting into this repository, which may belong to someone else."""
        return (
            []
            if as_user
            else [f for path in self._trusted for f in ("-c", f"safe.directory={path}")]
        )

    @cached_property
    def _trusted(self) -> list[str]:
        """The user's `safe.directory` entries. As in Git, those of a repository do not count."""
        try:
            asked = "config", "-z", "--show-scope", "--get-all", "safe.directory"
            parts = self.git(*asked, as_user=True).split("\0")
        except Unavailable:  # Git fails if there are none.
            return []
        entries = zip(parts[::2], parts[1::2], strict=False)
        return [path for scope, path in entries if scope in ("system", "global", "command")]

    def _check(self, command: str, status: int, errors: bytes) -> None:
        if status:
            lines = errors.decode(errors="replace").strip().splitlines() or [f"status {status}"]
            said = next((x for x in lines if x.startswith(("fatal", "error", " !"))), lines[0])
            where = "" if command in ("fetch", "push", "ls-remote") else f" in {self.folder}"
            if "dubious ownership" in said:
                said += (
                    "; if you trust its owner, add it to safe.directory in your Git configuration"
                )
            raise Unavailable(f"git {command} failed{where}: {printable(without_password(said))}")


class Scratch(Repository):
    """A bare repository that everwas makes in a new folder, for its own use."""

    def __init__(self, folder: Path, object_format: ObjectFormat) -> None:
        super().__init__(folder)
        folder.mkdir()
        self.create("--bare", f"--object-format={object_format}")

    def _access(self, *, as_user: bool) -> list[str]:
        return ["--git-dir=."]  # Under safe.bareRepository=explicit, Git would not look for it.


def without_password(text: str) -> str:
    return _PASSWORD.sub("", text)


def _split(listed: str) -> list[str]:
    return [path for path in listed.split("\0") if path]


def _quoted(path: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _data(text: str) -> bytes:
    encoded = text.encode()
    return b"data %d\n%b\n" % (len(encoded), encoded)
