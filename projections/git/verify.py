"""Verify an export from its files alone, with no database and no Git."""

from os import PathLike
from pathlib import Path
from typing import IO

from ...ledger.errors import InvalidInput
from ...ledger.format.hash_chain import Chain, Verification, failing
from ...ledger.format.records import CommitRecord
from ...ledger.model.rendering import count
from ...ledger.proofs.fact_proof import read_signed
from ...ledger.proofs.files import Document, path_of
from ...ledger.proofs.signed_note import Unsound
from .format.chain_files import ExportFiles, read_address, read_erasures, read_records
from .format.commit_files import export_commits
from .format.pages import FOLDERS, Pages


def verify_export(
    path: str | PathLike[str], *, against: Document | None = None, verifier: Document | None = None
) -> Verification:
    """Check the hash chain in an export's files, and that its Markdown is what the chain says.

    Args:
        path: The folder that holds the export.
        against: A signed checkpoint, or its file, which the export must extend.
        verifier: The verifier key of whoever signed that, or a file that holds the key.

    Returns:
        A `Verification`, which names the first problem if there is one. Anyone can make a chain
            that is valid, so give `against`, or compare the `hash` with one that you trust.

    Raises:
        InvalidInput: The folder is not an export, or has a newer format than this release reads.
    """
    folder = path_of(path, "path")
    files = ExportFiles.in_folder(folder)
    if verifier is None:
        if against is not None:
            raise InvalidInput("against: an export takes a signed checkpoint, with its `verifier`")
        return _verify_files(folder, files)
    try:
        tree = read_signed(against, verifier)
    except Unsound as error:
        return Verification(False, 0, None, str(error))
    if not (verdict := _verify_files(folder, files)):
        return verdict
    commits = (record for record in read_records(files) if isinstance(record, CommitRecord))
    if departure := tree.departure(bytes.fromhex(commit.hash) for commit in commits):
        return failing(verdict, departure)
    verdict.notes.append(tree.extended)
    return verdict


def _verify_files(folder: Path, files: ExportFiles) -> Verification:
    pages = Pages(read_address(files))
    chain = Chain()
    if not (verdict := chain.check(read_records(files))):
        return verdict
    if not verdict.commits:
        return failing(verdict, "it has no commits")
    if kept := sorted(filter(chain.holds, chain.erases)):
        return failing(verdict, f"content {kept[0][:8]} is there, though a commit erases it")
    if unlisted := chain.tombstones - chain.erases:
        if not read_erasures(files):
            return failing(verdict, f"content {min(unlisted)[:8]} is gone, and no commit erases it")
        verdict.notes.append(
            f"{count(len(unlisted), 'text')} left out, as erased by commits that it does not hold"
        )
    # Going through the commits renders them into `pages`.
    for _ in export_commits(read_records(files), pages):
        pass
    if differing := first_difference(folder, pages):
        return failing(verdict, f"{differing} is not what the commits say")
    present = (page for inside in FOLDERS for page in (folder / inside).rglob("*.md"))
    if extra := {page.relative_to(folder).as_posix() for page in present} - {*pages.paths()}:
        return failing(verdict, f"{min(extra)} comes from no commit")
    return verdict


def first_difference(folder: Path, pages: Pages) -> str | None:
    """Return the path of the first page that is missing from `folder` or differs from `pages`."""
    return next((path for path in pages.paths() if differs(folder / path, pages.text(path))), None)


def differs(file: Path, content: str | IO[bytes]) -> bool:
    """Return whether `file` is missing or holds other bytes than `content`."""
    if not file.is_file():
        return True
    if isinstance(content, str):
        return file.read_bytes() != content.encode()
    content.seek(0)
    with file.open("rb") as on_disk:
        while (block := content.read(1 << 20)) == on_disk.read(1 << 20):
            if not block:
                return False
    return True
