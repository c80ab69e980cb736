"""Read and write a Git repository's objects and refs by running the `git` program.

Git runs without hooks and without the user's configuration, so that neither can change its output.
Only the commands that reach a remote get the user's configuration.
"""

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
# Names the commit that a working tree is being moved to. See `Checkout`.
INCOMING = "refs/everwas/incoming"
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.attributesFile=/dev/null"),
    "core.bigFileThreshold=4m",  # Git streams a larger file, and holds a smaller one in memory.
)
_TRAILERS = re.compile(r"\n\nEverwas-Seq: (\d{1,18})\nEverwas-Hash: ([0-9a-f]{64})\n\Z")
_PLAIN_PATH = re.compile(r"[\w./-]+", re.ASCII)
_PASSWORD = re.compile(r"(?<=://)(?:[^/@\s:]*:\S*@|[^/@\s]+@)|(?<=[^\s?])\?[^\s']*=[^\s']*")


class Blob(NamedTuple):
    """A file whose content is already stored in the repository."""

    mode: str
    id: str


# A file's new content in a commit. None deletes the file.
Content = str | IO[bytes] | Blob | None
ObjectFormat = Literal["sha1", "sha256"]


class GitCommit(NamedTuple):
    """A Git commit to be created. `files` holds only the paths that the commit changes."""

    author: str
    time: datetime
    message: str
    files: Mapping[str, Content]


class LoggedCommit(NamedTuple):
    """A Git commit that was read from a repository.

    If everwas made the Git commit, `seq` and `hash` are those of its ledger commit. For a commit
    that a person made, both are None.
    """

    id: str
    author: str
    message: str
    seq: int | None
    hash: str | None


class FastImport:
    """Writes commits to the input of `git fast-import`.

    Until the import ends, a new commit is known only by a mark such as `:1`. Afterwards, `ids` maps
    each mark to the commit's id.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._count = 0
        self.ids: dict[str, str] = {}

    def commit(self, commit: GitCommit, parents: Sequence[str]) -> str:
        """Write `commit` and return its mark. Each of `parents` is a commit id or a mark."""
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
    """A Git repository in a local folder. A Git command that fails raises `Unavailable`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, *options: str) -> None:
        """Run `git init` in the folder, with `options`."""
        self.git("init", "--quiet", "--template=", *options)

    def refs(self) -> dict[str, str]:
        """Map the full name of each ref to the id of the object that it points to."""
        listed = self.git("for-each-ref", "--format=%(refname) %(objectname)").split("\n")
        return {name: target for name, _, target in (e.rpartition(" ") for e in listed if e)}

    def history(self, head_commit: str | None) -> list[LoggedCommit]:
        """Return one line of ancestry that ends in `head_commit`, oldest commit first.

        At a merge, the line follows the parent that reaches the later ledger commit, so that what a
        person's `git pull` brought in is not mistaken for their edit.
        """
        if head_commit is None:
            return []
        form = "--format=%H%x00%P%x00%an%x00%cn <%ce>%x00%B"
        order = "--topo-order", "--reverse", "--no-show-signature"
        parts = self.git("log", "-z", *order, form, head_commit, "--").split("\0")
        with_parent: dict[str, tuple[LoggedCommit, str | None]] = {}
        latest_seq: dict[str | None, int] = {}
        for commit, parents, author, committer, message in zip(*[iter(parts)] * 5, strict=False):
            trailers = _TRAILERS.search(message) if committer == "everwas <>" else None
            parent = max(parents.split(), key=lambda each: latest_seq.get(each, 0), default=None)
            logged = LoggedCommit(
                commit, author, message, trailers and int(trailers[1]), trailers and trailers[2]
            )
            with_parent[commit], latest_seq[commit] = (
                (logged, parent),
                logged.seq or latest_seq.get(parent, 0),
            )
        git_log: list[LoggedCommit] = []
        at = next(reversed(with_parent), None)
        while at in with_parent:
            git_log.append(with_parent[at][0])
            at = with_parent[at][1]
        return git_log[::-1]

    def paths(self, commit: str, folder: str) -> list[str]:
        """List the paths of the files under `folder` in `commit`."""
        return _split_at_nul(self.git("ls-tree", "-r", "-z", "--name-only", commit, "--", folder))

    def blobs(self, commit: str) -> dict[str, Blob]:
        """Map the path of every file in `commit` to its blob."""
        entries = (
            entry.split("\t", 1) for entry in _split_at_nul(self.git("ls-tree", "-rz", commit))
        )
        return {path: Blob(*about.split()[::2]) for about, path in entries}

    def prune(self, erasures: int, refs: Iterable[str]) -> None:
        """Delete the objects that only the reflogs of `refs` still reach, to drop erased content.

        `erasures` is the number of erasures so far. The number is kept in the repository's
        configuration, so that the costly `git gc` runs only after a new erasure.
        """
        done = self.git("config", "--local", "--default=0", "--get", "everwas.pruned").strip()
        if done != str(erasures):
            logged = self.git("rev-parse", "--git-path", "logs").strip()
            logs = [ref for ref in ("HEAD", *refs) if (self.folder / logged / ref).is_file()]
            if logs:
                self.git("reflog", "expire", "--expire=all", "--", *logs)
            self.git("gc", "--quiet", "--prune=now")
            self.git("config", "--local", "everwas.pruned", str(erasures))

    def changed(self, before: str, after: str) -> list[str]:
        """List the paths that differ between the commits `before` and `after`."""
        return _split_at_nul(self.git("diff-tree", "-r", "-z", "--name-only", before, after, "--"))

    @contextmanager
    def reading(self) -> Iterator[Callable[[str, str], bytes | None]]:
        """Yield a function `read(commit, path)` that returns a file's bytes, or None if absent."""
        with self.start("cat-file", "--batch", stdout=subprocess.PIPE) as process:
            requests, replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)

            def read(commit: str, path: str) -> bytes | None:
                if "\n" in path:
                    return None
                requests.write(os.fsencode(f"{commit}:{path}\n"))
                requests.flush()
                header = re.fullmatch(rb"[0-9a-f]+ (\w+) (\d+)\n", replies.readline())
                content = header and replies.read(int(header[2]) + 1)[:-1]
                return content if header and header[1] == b"blob" else None

            yield read

    @contextmanager
    def importing(self) -> Iterator[FastImport]:
        """Yield a `FastImport` that adds commits to the repository.

        The import moves no ref, so the repository is unchanged if the block raises.
        """
        with tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile() as marks:
            command = "fast-import", "--quiet", "--done", "--force", f"--export-marks={marks.name}"
            with self.start(*command, stderr=errors) as process:
                stream = cast(IO[bytes], process.stdin)
                commits = FastImport(stream)
                try:
                    # A broken pipe means that Git has failed. Its own message is raised below.
                    with suppress(BrokenPipeError):
                        yield commits
                        stream.write(f"reset {INCOMING}-work\n\ndone\n".encode())
                except BaseException:
                    process.kill()
                    raise
                finally:
                    process.communicate()
            errors.seek(0)
            self._raise_on_failure("fast-import", process.returncode, errors.read())
            commits.ids = dict(line.split() for line in Path(marks.name).read_text().splitlines())

    def move_refs(self, moves: Mapping[str, tuple[str | None, str | None]]) -> None:
        """Atomically move each ref from its old commit to its new one.

        An old commit of None creates the ref, and a new commit of None deletes the ref.
        """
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
        """Run a Git command with `given` as its input, and return its output."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self.start(*arguments, as_user=as_user, **pipes) as process:
            output, errors = process.communicate(given.encode())
        self._raise_on_failure(arguments[0], process.returncode, errors)
        return output.decode(errors="surrogateescape")

    def start(
        self, *arguments: str, as_user: bool = False, **streams: Any
    ) -> subprocess.Popen[Any]:
        """Start a Git command in the repository's folder, and return its process.

        With `as_user`, Git gets the user's configuration. A command that reaches a remote needs
        that for the user's keys, credential helpers and proxies.
        """
        kept = (
            ("GIT_SSH", "GIT_ASKPASS", "GIT_SSL", "GIT_CONFIG", "GIT_TERMINAL") if as_user else ()
        )
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(kept)
        }
        environment |= {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
        # Otherwise glibc gives zlib's buffers back to the system after each object, which takes a
        # quarter of the time of `fast-import`.
        environment.setdefault("MALLOC_TOP_PAD_", "4000000")
        if not as_user:
            environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
        # If this folder's .git is broken, Git must not fall back on that of a parent folder.
        environment["GIT_CEILING_DIRECTORIES"] = str(self.folder.resolve().parent)
        settings = (part for setting in _SETTINGS for part in ("-c", setting))
        command = ["git", *settings, *self._access_options(as_user=as_user), *arguments]
        try:
            return subprocess.Popen(
                command, cwd=self.folder, env=environment, stdin=subprocess.PIPE, **streams
            )
        except FileNotFoundError as error:
            raise Unavailable("this needs the git program, which is not installed") from error

    def _access_options(self, *, as_user: bool) -> list[str]:
        """Return the options that let Git open this repository, even if another user owns it."""
        return (
            []
            if as_user
            else [f for path in self._safe_directories for f in ("-c", f"safe.directory={path}")]
        )

    @cached_property
    def _safe_directories(self) -> list[str]:
        """The user's `safe.directory` entries. As in Git, a repository's own are ignored."""
        try:
            asked = "config", "-z", "--show-scope", "--get-all", "safe.directory"
            parts = self.git(*asked, as_user=True).split("\0")
        except Unavailable:  # Git fails if there are none.
            return []
        entries = zip(parts[::2], parts[1::2], strict=False)
        return [path for scope, path in entries if scope in ("system", "global", "command")]

    def _raise_on_failure(self, command: str, status: int, errors: bytes) -> None:
        """Raise `Unavailable` with Git's most telling message if the exit status is not 0."""
        if status:
            lines = errors.decode(errors="replace").strip().splitlines() or [f"status {status}"]
            reason = next((x for x in lines if x.startswith(("fatal", "error", " !"))), lines[0])
            where = "" if command in ("fetch", "push", "ls-remote") else f" in {self.folder}"
            if "dubious ownership" in reason:
                reason += (
                    "; if you trust its owner, add it to safe.directory in your Git configuration"
                )
            raise Unavailable(f"git {command} failed{where}: {printable(without_password(reason))}")


class ScratchRepository(Repository):
    """A bare repository that everwas makes in a new folder, for its own use."""

    def __init__(self, folder: Path, object_format: ObjectFormat) -> None:
        super().__init__(folder)
        folder.mkdir()
        self.create("--bare", f"--object-format={object_format}")

    def _access_options(self, *, as_user: bool) -> list[str]:
        # Under safe.bareRepository=explicit, Git uses a bare repository only if it is named.
        return ["--git-dir=."]


def without_password(text: str) -> str:
    """Remove the credentials and query strings from any URLs in `text`."""
    return _PASSWORD.sub("", text)


def _split_at_nul(listed: str) -> list[str]:
    return [path for path in listed.split("\0") if path]


def _quoted(path: str) -> str:
    """Quote `path` for fast-import, with every byte as an octal escape."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _data(text: str) -> bytes:
    """Encode `text` as a `data` command of fast-import."""
    encoded = text.encode()
    return b"data %d\n%b\n" % (len(encoded), encoded)
