"""Writing a branch to a Git repository, or adding to an earlier export of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from ...ledger.database import Session
from ...ledger.errors import Conflict, InvalidInput, Locked, NotFound
from ...ledger.heads import Address, Head
from ...ledger.log import full_records, log_records
from ...ledger.records import CommitRecord
from ...ledger.values import excerpt
from .chain import Chapter, chapters, fixed_files, read_address
from .markdown import commit_message
from .pages import Pages
from .repository import GitCommit, Repository
from .verify import differs, first_difference

_TRAILERS = re.compile(r"\n\nEverwas-Seq: (\d{1,18})\nEverwas-Hash: ([0-9a-f]{64})\n\Z")
_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Exported:
    """The export in `path` now ends at commit `head`, after `added` new Git commits."""

    path: Path
    head: int
    added: int


def export(session: Session, head: Head, address: Address, seq: int, folder: Path) -> Exported:
    if seq == 0:
        when = " at that point" if head.seq else ""
        raise NotFound(f"scope {excerpt(address.scope)} has no commits to export{when}")
    repository = Repository(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / ".git").is_dir():
            _require_empty(folder)
            repository.create()
        # Checked before the lock as well, so that not even its file is left in another's folder.
        if not repository.was_interrupted():
            _position(repository, repository.tip(), session, head, address, seq)
        with FileLock(folder / ".git" / "everwas.lock", timeout=_WAIT_SECONDS):
            repository.finish_interrupted()
            tip = repository.tip()
            done = _position(repository, tip, session, head, address, seq)
            story, pages = chapters(full_records(session, head, 0, seq)), Pages(address)
            if done:
                _require_untouched(repository, islice(story, done), pages)
            if done < seq:
                repository.append(_commits(repository, story, address, pages), tip)
    except Timeout as error:
        raise Locked(f"another export to {folder} is still running") from error
    except OSError as error:
        raise InvalidInput(f"cannot export to {folder}: {error.strerror}") from error
    return Exported(folder, seq, seq - done)


def _position(
    repository: Repository,
    tip: str | None,
    session: Session,
    head: Head,
    address: Address,
    seq: int,
) -> int:
    """How many commits the repository already has, provided that they are the start of ours."""
    folder = repository.folder
    if tip is None and repository.is_empty():
        _require_empty(folder)
        return 0
    trailers = tip and repository.on_main() and _TRAILERS.search(repository.message())
    if not trailers:
        raise _refusal(folder, "is at a Git commit or branch that everwas did not write")
    done = int(trailers[1])
    ours = next(log_records(session, head, done - 1, done), None)
    if (
        not isinstance(ours, CommitRecord)
        or ours.hash != trailers[2]
        or read_address(folder) != address
    ):
        raise _refusal(folder, "holds the export of another history")
    if done > seq:
        raise _refusal(folder, f"already goes up to #{done}, past #{seq}")
    return done


def _require_untouched(repository: Repository, story: Iterator[Chapter], pages: Pages) -> None:
    """Bring `pages` up to the repository's last commit, checking its files on the way."""
    folder, changed = repository.folder, repository.modified()
    for chapter in story:
        pages.add(chapter.commit)
        changed += (path for path, text in chapter.files().items() if differs(folder / path, text))
    if path := changed[0] if changed else first_difference(folder, pages):
        raise _refusal(folder, f"has changes of someone else's in {path}")


def _commits(
    repository: Repository, story: Iterator[Chapter], address: Address, pages: Pages
) -> Iterator[GitCommit]:
    theirs = repository.untracked()
    for chapter in story:
        commit = chapter.commit
        files = fixed_files(address) if commit.seq == 1 else {}
        files |= {path: pages.text(path) for path in pages.add(commit)} | chapter.files()
        for path in files if theirs else ():
            if in_the_way := theirs & {path, *map(str, PurePosixPath(path).parents)}:
                raise _refusal(repository.folder, f"has someone else's {in_the_way.pop()}")
        yield GitCommit(commit.actor, commit.recorded_at, commit_message(commit), files)


def _require_empty(folder: Path) -> None:
    if any(entry.name != ".git" or not entry.is_dir() for entry in folder.iterdir()):
        raise _refusal(folder, "is not empty, and is not an everwas export")


def _refusal(folder: Path, reason: str) -> Conflict:
    return Conflict(f"{folder} {reason}; nothing was changed, so export to a new folder")
