"""Checking an export with no database and no Git."""

from os import PathLike
from pathlib import Path
from typing import IO

from ...ledger.base.validation import check_path
from ...ledger.format.hash_chain import Chain, Verification, failing
from ...ledger.model.rendering import count
from .format.chain_files import Files, read_address, read_erasures, read_records
from .format.commit_files import chapters
from .format.pages import FOLDERS, Pages


def verify_export(path: str | PathLike[str]) -> Verification:
    """Check the hash chain in an export's files, and that its Markdown is what the chain says.

    Compare the `hash` of the result with one from a source that you trust.
    """
    folder = check_path(path)
    files = Files.in_folder(folder)
    pages = Pages(read_address(files))
    chain = Chain()
    if not (found := chain.check(read_records(files))):
        return found
    if not found.commits:
        return failing(found, "it has no commits")
    if kept := sorted(filter(chain.holds, chain.erases)):
        return failing(found, f"content {kept[0][:8]} is there, though a commit erases it")
    if unlisted := chain.tombstones - chain.erases:
        if not read_erasures(files):
            return failing(found, f"content {min(unlisted)[:8]} is gone, and no commit erases it")
        found.notes.append(
            f"{count(len(unlisted), 'text')} left out, as erased by commits that it does not hold"
        )
    for _ in chapters(read_records(files), pages):
        pass
    if differing := first_difference(folder, pages):
        return failing(found, f"{differing} is not what the commits say")
    present = (page for inside in FOLDERS for page in (folder / inside).rglob("*.md"))
    if extra := {page.relative_to(folder).as_posix() for page in present} - {*pages.paths()}:
        return failing(found, f"{min(extra)} comes from no commit")
    return found


def first_difference(folder: Path, pages: Pages) -> str | None:
    """The first page that is missing from `folder`, or is not as `pages` has it."""
    return next((path for path in pages.paths() if differs(folder / path, pages.text(path))), None)


def differs(file: Path, content: str | IO[bytes]) -> bool:
    if not file.is_file():
        return True
    if isinstance(content, str):
        return file.read_bytes() != content.encode()
    content.seek(0)
    with file.open("rb") as there:
        while (block := content.read(1 << 20)) == there.read(1 << 20):
            if not block:
                return False
    return True
