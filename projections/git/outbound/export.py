"""Writing a scope to a folder as a Git repository, or adding to an earlier export there."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from ....ledger.base.display import excerpt
from ....ledger.db.pool import Database
from ....ledger.db.session import Session
from ....ledger.errors import Conflict, InvalidInput, Locked, NotFound
from ....ledger.store.heads import MAIN, BranchRef, read_head
from ..checkout import Checkout
from ..format.commit_files import ExportedCommit
from ..format.pages import Pages
from ..repository import MAIN_REF
from ..verify import differs
from .publish import Published, Publisher, Refused

_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Exported:
    """The export in `path` now ends at commit `head`, after `added` new Git commits."""

    path: Path
    head: int
    added: int
    notes: list[str] = field(default_factory=list, hash=False)


def export(database: Database, address: BranchRef, seq: int | None, folder: Path) -> Exported:
    """Main as it is now comes with its tags and branches. Any other point comes alone."""
    with database.session(snapshot=True, lane="models") as session:
        head = read_head(session, address).seq
        if not (end := head if seq is None else seq):
            when = " at that point" if head else ""
            raise NotFound(f"scope {excerpt(address.scope)} has no commits to export{when}")
        try:
            whole = seq is None and address.branch == MAIN
            done = _export(session, address, end, Checkout(folder), whole)
            return Exported(folder, end, done.added, done.notes)
        except Refused as refusal:
            advice = "" if "pull first" in str(refusal) else ", so export to a new folder"
            raise Conflict(f"{folder} {refusal}; nothing was changed{advice}") from None
        except Timeout as error:
            raise Locked(f"another export to {folder} is still running") from error
        except OSError as error:
            raise InvalidInput(f"cannot export to {folder}: {error.strerror}") from error


def _export(
    session: Session, address: BranchRef, seq: int, checkout: Checkout, whole: bool
) -> Published:
    folder = checkout.folder

    def begin() -> Publisher:
        if checkout.tip() is None:
            _require_empty(folder)
        elif not checkout.on_main():
            raise Refused("is at a Git commit or branch that everwas did not write")
        return Publisher(session, address, seq, checkout, whole=whole)

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").is_dir():
        _require_empty(folder)
        checkout.create()
    # Checked before the lock as well, so that not even its file is left in another's folder.
    if not (folder / ".git" / "everwas.lock").exists() and not checkout.was_interrupted():
        begin()
    with FileLock(folder / ".git" / "everwas.lock", timeout=_WAIT_SECONDS):
        checkout.finish_interrupted()
        publisher = begin()
        _guard_files(checkout, publisher)
        published = publisher.publish()
        moves = dict(published.moves)
        if (main := moves.pop(MAIN_REF, None)) and main[1]:
            checkout.advance(main[0], main[1])
        checkout.move_refs(moves)
        if published.erasures:
            checkout.prune(published.erasures, published.refs)
    return published


def _guard_files(checkout: Checkout, publisher: Publisher) -> None:
    folder, theirs, pulled = checkout.folder, checkout.untracked(), set(publisher.edited)
    if publisher.done and (modified := checkout.modified()):
        raise Refused(f"has changes of someone else's in {modified[0]}")

    def require_untouched(chapter: ExportedCommit, pages: Pages) -> None:
        files: dict[str, Any] = chapter.files()
        if chapter.record.seq == publisher.done:
            files |= {path: pages.text(path) for path in pages.paths() if path not in pulled}
        for path, text in files.items():
            if differs(folder / path, text):
                raise Refused(f"has changes of someone else's in {path}")

    def require_room(paths: list[str]) -> None:
        for path in paths if theirs else ():
            if in_the_way := theirs & {path, *map(str, PurePosixPath(path).parents)}:
                raise Refused(f"has someone else's {in_the_way.pop()}")

    publisher.on_old, publisher.on_new = require_untouched, require_room


def _require_empty(folder: Path) -> None:
    if any(entry.name != ".git" or not entry.is_dir() for entry in folder.iterdir()):
        raise Refused("is not empty, and is not an everwas export")
