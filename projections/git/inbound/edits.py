"""Recording the Git commits in which people edited an export's pages."""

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
from ..format.pages import is_ours
from ..outbound.publish import edits_on_top, step_of
from ..repository import Logged
from .edit_commands import requests_for
from .page_parser import Line, numbered, read_line
from .receive import Source


def record_edits(
    session: Session, scope: str, types: Types, source: Source, resolve: Resolve | None
) -> list[str]:
    """Make a ledger commit of each, by its author, and return notes on what was left out.

    If the ledger has moved on since the pages were written, they are made on a branch from back
    then, which is merged. So a clash is found, and settled, as any other.
    """
    main = address = BranchRef(scope)
    head = lock_head(session, main)
    first, seq = edits_on_top(session, head, source.story)
    if not first or not _touched(source, source.story[first - 1], source.story[-1]):
        return []
    before, tip = source.story[first - 1], source.story[-1]
    exported = next(commit for commit in reversed(source.story) if commit.seq)
    if hash_at(session, head, exported.seq or 0) != exported.hash:
        raise Conflict("these edits are to commits that were set aside; make them in a new export")
    # The pages show the export and the edits so far, and nothing that those were merged with.
    [base] = commits_at(session, head, [seq])
    parent = head
    if base.merges and not source.story[first - 1].seq:
        parent = read_head(session, BranchRef(scope, base.merges))
        seq = parent.seq
    if parent is not head or seq < head.seq:
        address = BranchRef(scope, f"git/{tip.id[:12]}")
        create_branch(session, parent, seq, address.branch, _meta(tip).actor, head.now)

    notes: list[str] = []
    unread: list[str] = []  # The authors of commits that are taken together with a later one.
    for commit in source.story[first:]:
        if not (paths := _touched(source, before, commit)):
            continue
        writer, meta = Writer(session, address, types), _meta(commit)
        authors = ", ".join(dict.fromkeys([*unread, meta.actor]))[:MAX_NAME_CHARS]
        try:
            lines = _lines(source, before, commit, paths)
            asked = list(requests_for(writer, authors, *lines, notes))
        except InvalidInput:
            if commit is tip:
                raise
            unread.append(meta.actor)  # The next may mend it.
            continue
        _commit(writer, meta, asked)
        unread.clear()
        others = (printable(path) for path in paths if not _is_subject(path))
        notes += (f"{path} is not a subject's page, so its edit is not kept" for path in others)
        before = commit
    if address != main:
        writer = Writer(session, main, types)
        writer.begin(_meta(before))
        merge(writer, main, address.branch, resolve, _meta(before))
        writer.seal()
        writer.flush()
    return notes


def _commit(writer: Writer, meta: CommitMetadata, asked: list[tuple[str, Command]]) -> None:
    writer.begin(meta)
    for where, command in asked:
        try:
            writer.write(command)
        except (InvalidInput, NotFound) as error:
            raise InvalidInput(f"{where}: {error}") from error
    writer.seal()
    writer.flush()


def _meta(commit: Logged) -> CommitMetadata:
    author = printable(commit.author)[:MAX_NAME_CHARS].strip() or "unknown"
    message = commit.message.encode(errors="replace").decode().strip()
    return CommitMetadata(author, step_of(commit), message or None)


def _touched(source: Source, before: Logged, after: Logged) -> list[str]:
    changed = source.repository.changed(before.id, after.id) if source.repository else []
    return list(filter(is_ours, changed))


def _lines(
    source: Source, before: Logged, after: Logged, paths: list[str]
) -> tuple[list[Line], list[Line]]:
    """Those that were removed, and those that were added."""
    for path in paths:
        if path.startswith("verify/"):
            raise InvalidInput(f"{printable(path)}: the chain cannot be edited; put it back")
    old, new = (
        [x for path in filter(_is_subject, paths) for x in numbered(path, source.read(at.id, path))]
        for at in (before, after)
    )
    return _only_in(old, new), _only_in(new, old)


def _is_subject(path: str) -> bool:
    return path.startswith("subjects/") and path.endswith(".md") and not path.endswith("/index.md")


def _only_in(
    lines: list[tuple[str | None, str, str]], others: list[tuple[str | None, str, str]]
) -> list[Line]:
    spare = Counter((subject, text) for subject, _, text in others)
    found: list[Line] = []
    for subject, where, text in lines:
        spare[subject, text] -= 1
        if spare[subject, text] < 0:
            found.append(read_line(subject, where, text))
    return found
