"""Write a scope to a folder as a Git repository, or add to an earlier export in that folder."""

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
    """The result of exporting a scope to a folder.

    Attributes:
        path: The folder that holds the export.
        head: The number of the ledger commit at which the export now ends.
        added: How many Git commits were added for ledger commits, on all branches.
        notes: Warnings about erased content that the repository may still hold.
    """

    path: Path
    head: int
    added: int
    notes: list[str] = field(default_factory=list, hash=False)


def export(database: Database, address: BranchRef, seq: int | None, folder: Path) -> Exported:
    """Export a branch to `folder`, up to commit `seq` or, if that is None, up to its head.

    An export of main up to its head includes the scope's tags and other branches. Any other export
    holds the one branch alone.
    """
    with database.session(snapshot=True, pool="models") as session:
        head = read_head(session, address).seq
        if not (end := head if seq is None else seq):
            when = " at that point" if head else ""
            raise NotFound(f"scope {excerpt(address.scope)} has no commits to export{when}")
        try:
            all_refs = seq is None and address.branch == MAIN
            published = _export(session, address, end, Checkout(folder), all_refs)
            return Exported(folder, end, published.added, published.notes)
        except Refused as refusal:
            advice = "" if "pull first" in str(refusal) else ", so export to a new folder"
            raise Conflict(f"{folder} {refusal}; nothing was changed{advice}") from None
        except Timeout as error:
            raise Locked(f"another export to {folder} is still running") from error
        except OSError as error:
            raise InvalidInput(f"cannot export to {folder}: {error.strerror}") from error


def _export(
    session: Session, address: BranchRef, seq: int, checkout: Checkout, all_refs: bool
) -> Published:
    folder = checkout.folder

    def begin() -> Publisher:
        if checkout.head_commit() is None:
            _require_empty(folder)
        elif not checkout.on_main():
            raise Refused("is at a Git commit or branch that everwas did not write")
        return Publisher(session, address, seq, checkout, all_refs=all_refs)

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").is_dir():
        _require_empty(folder)
        checkout.create()
    # The folder is checked before locking too, so that a refused export leaves no lock file behind.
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
    """Make `publisher` refuse to overwrite files that someone has changed or added."""
    folder, untracked, pulled = checkout.folder, checkout.untracked(), set(publisher.edited)
    if publisher.exported_seq and (modified := checkout.modified()):
        raise Refused(f"has changes of someone else's in {modified[0]}")

    def require_untouched(exported_commit: ExportedCommit, pages: Pages) -> None:
        files: dict[str, Any] = exported_commit.files()
        if exported_commit.record.seq == publisher.exported_seq:
            files |= {path: pages.text(path) for path in pages.paths() if path not in pulled}
        for path, text in files.items():
            if differs(folder / path, text):
                raise Refused(f"has changes of someone else's in {path}")

    def require_room(paths: list[str]) -> None:
        for path in paths if untracked else ():
            if in_the_way := untracked & {path, *map(str, PurePosixPath(path).parents)}:
                raise Refused(f"has someone else's {in_the_way.pop()}")

    publisher.on_existing_commit, publisher.on_new_files = require_untouched, require_room


def _require_empty(folder: Path) -> None:
    if any(entry.name != ".git" or not entry.is_dir() for entry in folder.iterdir()):
        raise Refused("is not empty, and is not an everwas export")
