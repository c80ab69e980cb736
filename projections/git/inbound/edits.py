"""Record as ledger commits the Git commits in which people edited an export's pages."""

from collections import Counter

from ....ledger.base.display import printable
from ....ledger.db.session import Session
from ....ledger.errors import Conflict, InvalidInput, NotFound
from ....ledger.limits import MAX_NAME_CHARS
from ....ledger.model.commands import Command, CommitMetadata
from ....ledger.model.fact_types import Types
from ....ledger.store.branches import create_branch
from ....ledger.store.heads import BranchRef, lock_head, read_head
from ....ledger.store.log import commits_at, hash_at
from ....ledger.versioning.merge import Resolve, merge
from ....ledger.writing.writer import Writer
from ..format.pages import is_export_path
from ..outbound.publish import edits_on_top, step_of
from ..repository import LoggedCommit
from .edit_commands import commands_for
from .page_parser import Line, numbered, read_line
from .receive import OpenExport


def record_edits(
    session: Session, scope: str, types: Types, source: OpenExport, resolve: Resolve | None
) -> list[str]:
    """Make a ledger commit for each Git commit that edits the pages, with its author as the actor.

    If the ledger has moved on since the pages were written, the edits are made on a branch from
    that earlier commit, and the branch is merged. A conflict is then found and resolved as in any
    other merge. Returns notes on the edits that were left out.
    """
    main = address = BranchRef(scope)
    head = lock_head(session, main)
    first, seq = edits_on_top(session, head, source.git_log)
    if not first or not _changed_paths(source, source.git_log[first - 1], source.git_log[-1]):
        return []
    before, latest = source.git_log[first - 1], source.git_log[-1]
    exported = next(commit for commit in reversed(source.git_log) if commit.seq)
    if hash_at(session, head, exported.seq or 0) != exported.hash:
        raise Conflict("these edits are to commits that were set aside; make them in a new export")
    # The pages show the export and the earlier edits, but not the commits that those edits were
    # merged with. So if the earlier edits were made on a branch, the new ones continue from it.
    [base] = commits_at(session, head, [seq])
    parent = head
    if base.merges and not source.git_log[first - 1].seq:
        parent = read_head(session, BranchRef(scope, base.merges))
        seq = parent.seq
    if parent is not head or seq < head.seq:
        address = BranchRef(scope, f"git/{latest.id[:12]}")
        create_branch(session, parent, seq, address.branch, _metadata_of(latest).actor, head.now)

    notes: list[str] = []
    # The authors of commits that could not be read alone, and are recorded with a later commit.
    deferred_authors: list[str] = []
    for commit in source.git_log[first:]:
        if not (paths := _changed_paths(source, before, commit)):
            continue
        writer, meta = Writer(session, address, types), _metadata_of(commit)
        authors = ", ".join(dict.fromkeys([*deferred_authors, meta.actor]))[:MAX_NAME_CHARS]
        try:
            lines = _changed_lines(source, before, commit, paths)
            commands = list(commands_for(writer, authors, *lines, notes))
        except InvalidInput:
            if commit is latest:
                raise
            # A later commit may fix the mistake, so read the two together.
            deferred_authors.append(meta.actor)
            continue
        _commit(writer, meta, commands)
        deferred_authors.clear()
        others = (printable(path) for path in paths if not _is_subject_page(path))
        notes += (f"{path} is not a subject's page, so its edit is not kept" for path in others)
        before = commit
    if address != main:
        writer = Writer(session, main, types)
        writer.begin(_metadata_of(before))
        # An edit names no premise, so the merge has no other scope to look at.
        merge(writer, main, address.branch, resolve, _metadata_of(before), lambda _: False)
        writer.seal()
        writer.flush()
    return notes


def _commit(writer: Writer, meta: CommitMetadata, commands: list[tuple[str, Command]]) -> None:
    writer.begin(meta)
    for where, command in commands:
        try:
            writer.write(command)
        except (InvalidInput, NotFound) as error:
            raise InvalidInput(f"{where}: {error}") from error
    writer.seal()
    writer.flush()


def _metadata_of(commit: LoggedCommit) -> CommitMetadata:
    author = printable(commit.author)[:MAX_NAME_CHARS].strip() or "unknown"
    message = commit.message.encode(errors="replace").decode().strip()
    return CommitMetadata(author, step_of(commit), message or None)


def _changed_paths(source: OpenExport, before: LoggedCommit, after: LoggedCommit) -> list[str]:
    """List the paths of the export that differ between two Git commits."""
    changed = source.repository.changed(before.id, after.id) if source.repository else []
    return list(filter(is_export_path, changed))


def _changed_lines(
    source: OpenExport, before: LoggedCommit, after: LoggedCommit, paths: list[str]
) -> tuple[list[Line], list[Line]]:
    """Parse the lines that were removed from the pages at `paths`, and those that were added."""
    for path in paths:
        if path.startswith("verify/"):
            raise InvalidInput(f"{printable(path)}: the chain cannot be edited; put it back")
    pages = list(filter(_is_subject_page, paths))
    old, new = _read_pages(source, before, pages), _read_pages(source, after, pages)
    return _only_in(old, new), _only_in(new, old)


def _read_pages(
    source: OpenExport, commit: LoggedCommit, paths: list[str]
) -> list[tuple[str | None, str, str]]:
    """Return the lines of the pages at `paths` in `commit`. A page that is not there has none."""
    contents = {path: source.read(commit.id, path) for path in paths}
    absent = {path for path, content in contents.items() if content is None}
    # Git reports a damaged file as it does a missing one. Taking such a page for a deleted one
    # would retract all of its facts.
    listed = source.repository.paths(commit.id, "subjects") if absent and source.repository else []
    if unreadable := absent.intersection(listed):
        raise InvalidInput(
            f"Git cannot read {printable(min(unreadable))} in commit {commit.id[:12]}; "
            "check the repository with `git fsck`"
        )
    return [line for path, content in contents.items() for line in numbered(path, content)]


def _is_subject_page(path: str) -> bool:
    return path.startswith("subjects/") and path.endswith(".md") and not path.endswith("/index.md")


def _only_in(
    lines: list[tuple[str | None, str, str]], others: list[tuple[str | None, str, str]]
) -> list[Line]:
    """Parse the `lines` that are not among `others`. A line that only moved is no change."""
    unmatched = Counter((subject, text) for subject, _, text in others)
    found: list[Line] = []
    for subject, where, text in lines:
        unmatched[subject, text] -= 1
        if unmatched[subject, text] < 0:
            found.append(read_line(subject, where, text))
    return found
