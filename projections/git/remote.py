"""Reaching a Git remote: a scratch copy of it to read or add to, and pushing."""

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
from .repository import ObjectFormat, Repository, Scratch, without_password

Remote = str | PathLike[str]

_URL = re.compile(r"(?:file|git|https?|ssh)://|[\w.][\w.@-]*:(?!:)", re.ASCII)
_SHA256_DIGITS = 64


@dataclass(frozen=True)
class Pushed:
    """Main in `remote` now ends at commit `head`, after `added` new Git commits on any branch."""

    remote: str
    head: int
    added: int
    notes: list[str] = field(default_factory=list, hash=False)


def locate(remote: Remote) -> str | Path:
    """A URL that Git knows, or else an absolute path."""
    if isinstance(remote, str) and re.match(r"\w+://(?:[^/@]*:[^@]*/.*@|[^/]*[@?#][^/]*@)", remote):
        raise InvalidInput("the Git URL has a stray @; percent-encode any @ / ? # in its password")
    path = check_path(remote)
    if isinstance(remote, str) and _URL.match(remote) and ("://" in remote or not path.exists()):
        return remote
    if isinstance(remote, str) and not remote.strip():
        raise InvalidInput("give a folder or a Git URL")
    return path.absolute()


def is_bare(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


@contextmanager
def fetched(remote: str | Path, *, if_empty: ObjectFormat = "sha1") -> Iterator[Repository]:
    """A scratch copy of `remote`. Only its refs tell its object format, so an empty one cannot."""
    with tempfile.TemporaryDirectory(prefix="everwas-") as scratch:
        copy = Scratch(Path(scratch, "sha1"), "sha1")
        listed = copy.git("ls-remote", "--", str(remote), as_user=True).split()
        if len(listed[0]) == _SHA256_DIGITS if listed else if_empty == "sha256":
            copy = Scratch(Path(scratch, "sha256"), "sha256")
        everything = "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"
        everything += ("refs/remotes/origin/everwas/*:refs/remotes/origin/everwas/*",)
        options = "--quiet", "--no-auto-gc", "--update-head-ok", "--no-recurse-submodules"
        if any(ref.startswith(("refs/heads/", "refs/tags/")) for ref in listed[1::2]):
            copy.git("fetch", *options, "--", str(remote), *everything, as_user=True)
        yield copy


def push(
    database: Database, scope: str, remote: str | Path, check: Callable[[], object] = lambda: None
) -> Pushed:
    """The remote takes all of it or none, and only if nobody has pushed in the meantime.

    `check` is called just before anything is sent, and may raise to stop that.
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
    return _push(database, scope, remote, check, "sha256")


def _push(
    database: Database,
    scope: str,
    remote: str | Path,
    check: Callable[[], object],
    if_empty: ObjectFormat,
) -> Pushed:
    shown, address = without_password(str(remote)), BranchRef(scope)
    with fetched(remote, if_empty=if_empty) as copy:
        with database.session(snapshot=True, lane="models") as session:
            if not (head := read_head(session, address).seq):
                raise NotFound(f"scope {excerpt(scope)} has no commits to push")
            try:
                published = Publisher(session, address, head, copy, whole=True).publish()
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
    if isinstance(remote, str) and remote.startswith("file://"):
        remote = Path(unquote(urlsplit(remote).path))
    return remote if isinstance(remote, Path) and is_bare(remote) else None
