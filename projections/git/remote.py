"""Reach a Git remote: fetch it into a temporary repository, and push a scope to it."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ...ledger.base.display import excerpt
from ...ledger.base.validation import check_path
from ...ledger.db.pool import Database
from ...ledger.errors import Conflict, InvalidInput, NotFound, Unavailable
from ...ledger.store.heads import BranchRef, read_head
from .outbound.publish import Publisher, Refused
from .repository import ObjectFormat, Repository, ScratchRepository, without_password

Remote = str | PathLike[str]

_URL = re.compile(r"(?:file|git|https?|ssh)://|[\w.][\w.@-]*:(?!:)", re.ASCII)
_SHA256_DIGITS = 64


@dataclass(frozen=True)
class Pushed:
    """The result of pushing a scope to a Git remote.

    Attributes:
        remote: The remote's URL or path, without any password.
        head: The number of the ledger commit at which the remote's main now ends.
        added: How many Git commits were added for ledger commits, on all branches.
        notes: Warnings about erased content that the remote may still hold.
    """

    remote: str
    head: int
    added: int
    notes: list[str] = field(default_factory=list, hash=False)


def locate(remote: Remote) -> str | Path:
    """Return `remote` unchanged if it is a Git URL, and otherwise as an absolute path."""
    if isinstance(remote, str) and re.match(r"\w+://(?:[^/@]*:[^@]*/.*@|[^/]*[@?#][^/]*@)", remote):
        raise InvalidInput("the Git URL has a stray @; percent-encode any @ / ? # in its password")
    path = check_path(remote)
    if isinstance(remote, str) and _URL.match(remote) and ("://" in remote or not path.exists()):
        return remote
    if isinstance(remote, str) and not remote.strip():
        raise InvalidInput("give a folder or a Git URL")
    return path.absolute()


def is_bare(folder: Path) -> bool:
    """Return whether `folder` looks like a bare Git repository."""
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


@contextmanager
def fetch_copy(remote: str | Path, *, if_empty: ObjectFormat = "sha1") -> Iterator[Repository]:
    """Fetch `remote` into a temporary bare repository, and yield that repository.

    The copy must have the remote's object format, which shows only in the length of its commit ids.
    A remote with no refs is assumed to have the format `if_empty`.
    """
    with tempfile.TemporaryDirectory(prefix="everwas-") as scratch:
        copy = ScratchRepository(Path(scratch, "sha1"), "sha1")
        listed = copy.git("ls-remote", "--", str(remote), as_user=True).split()
        if len(listed[0]) == _SHA256_DIGITS if listed else if_empty == "sha256":
            copy = ScratchRepository(Path(scratch, "sha256"), "sha256")
        refspecs = "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"
        refspecs += ("refs/remotes/origin/everwas/*:refs/remotes/origin/everwas/*",)
        options = "--quiet", "--no-auto-gc", "--update-head-ok", "--no-recurse-submodules"
        if any(ref.startswith(("refs/heads/", "refs/tags/")) for ref in listed[1::2]):
            copy.git("fetch", *options, "--", str(remote), *refspecs, as_user=True)
        yield copy


def push(
    database: Database, scope: str, remote: str | Path, check: Callable[[], object] = lambda: None
) -> Pushed:
    """Push the scope's commits, branches and tags to `remote`.

    The push is atomic, and fails with `Conflict` if someone else has pushed in the meantime.
    `check` is called just before anything is sent, and may raise to stop the push.
    """
    if isinstance(remote, Path) and not is_bare(remote):
        raise InvalidInput(
            f"{remote} is not a bare Git repository; make one with `git init --bare -b main`, "
            "or write to a folder with export"
        )
    try:
        return _push(database, scope, remote, check, "sha1")
    except Unavailable as error:
        if "hash algorithm" not in str(error):
            raise
    # The remote is empty and uses SHA-256, which could not be told before pushing.
    return _push(database, scope, remote, check, "sha256")


def _push(
    database: Database,
    scope: str,
    remote: str | Path,
    check: Callable[[], object],
    if_empty: ObjectFormat,
) -> Pushed:
    shown, address = without_password(str(remote)), BranchRef(scope)
    with fetch_copy(remote, if_empty=if_empty) as copy:
        with database.session(snapshot=True, pool="models") as session:
            if not (head := read_head(session, address).seq):
                raise NotFound(f"scope {excerpt(scope)} has no commits to push")
            try:
                published = Publisher(session, address, head, copy, all_refs=True).publish()
            except Refused as refusal:
                raise Conflict(f"{shown} {refusal}; nothing was pushed") from None
        check()
        if moves := published.moves:
            leases = (f"--force-with-lease={ref}:{old or ''}" for ref, (old, _) in moves.items())
            specs = (f"{new or ''}:{ref}" for ref, (_, new) in moves.items())
            options = "--quiet", "--atomic", "--no-follow-tags", "--no-signed"
            try:
                copy.git("push", *options, *leases, "--", str(remote), *specs, as_user=True)
            except Unavailable as error:
                # If a ref has moved since the fetch, the cause was a concurrent push.
                listed = copy.git("ls-remote", "--", str(remote), as_user=True).split()
                now = dict(zip(listed[1::2], listed[::2], strict=True))
                if all(now.get(ref) == old for ref, (old, _) in moves.items()):
                    raise
                raise Conflict(f"{shown} has just been pushed to; pull first") from error
    notes = published.notes
    if published.erasures and (folder := _on_this_machine(remote)):
        Repository(folder).prune(published.erasures, published.refs)
    elif published.erasures:
        notes.append(f"{shown} keeps the Git objects from before an erasure until it is pruned")
    return Pushed(shown, head, published.added, notes)


def _on_this_machine(remote: str | Path) -> Path | None:
    """Return the folder of `remote` if it is a local bare repository, which can be pruned."""
    if isinstance(remote, str) and remote.startswith("file://"):
        remote = Path(unquote(urlsplit(remote).path))
    return remote if isinstance(remote, Path) and is_bare(remote) else None
