"""Open an export, and store its commits, branches and tags in a ledger with their hashes intact."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path

from ....ledger.base.display import excerpt, printable
from ....ledger.base.validation import check_name
from ....ledger.db.session import Session
from ....ledger.errors import Conflict, InvalidInput
from ....ledger.format.hash_chain import Chain
from ....ledger.format.records import CommitRecord, Record
from ....ledger.replication.later_erasures import ErasedIn
from ....ledger.replication.receive import DIVERGED, receive, set_aside
from ....ledger.store import branches, holds
from ....ledger.store.branches import Branch
from ....ledger.store.heads import MAIN, BranchRef, Head, lock_head
from ....ledger.store.log import commit_records, commits_at, hash_at, is_stored
from ... import erase as scrub
from ...rewind import rewind
from ..checkout import Checkout
from ..format.chain_files import ExportFiles, read_address, read_records, stem_of
from ..format.ref_index import (
    REGISTER_REF,
    Register,
    by_identity,
    identity,
    read_register,
    register_commit,
)
from ..remote import fetch_copy, is_bare
from ..repository import MAIN_REF, LoggedCommit, Repository, without_password


@dataclass
class OpenExport:
    """An export that is open for reading. A plain folder without Git has only `main` and `notes`.

    Attributes:
        main: The files of the branch main.
        repository: The Git repository that holds the export.
        read: Returns the bytes of a file, given a Git commit and a path.
        git_log: The Git commits of main, oldest first.
        register: The export's other branches and its tags.
        notes: What the export holds that will not be read.
    """

    main: ExportFiles
    repository: Repository | None = None
    read: Callable[[str, str], bytes | None] = lambda commit, path: None
    git_log: list[LoggedCommit] = field(default_factory=list)
    register: Register = field(default_factory=Register)
    notes: list[str] = field(default_factory=list)


@dataclass
class Received:
    """What a `Receiver` stored. Each field is described in `Pulled`, which has the same ones."""

    commits: int = 0
    erased: int = 0
    branches: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    diverged: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@contextmanager
def opened(where: str | Path) -> Iterator[OpenExport]:
    """Open the export in a Git remote, a bare repository, a working tree or a plain folder."""
    name = without_password(str(where))
    with ExitStack() as stack:
        checkout = None
        if isinstance(where, str):
            repository = stack.enter_context(fetch_copy(where))
        elif is_bare(where):
            repository = Repository(where)
        elif (where / ".git").exists():
            repository = checkout = Checkout(where)
        else:
            note = "it is no Git repository, so only main's commits were read, and no edits"
            yield OpenExport(ExportFiles.in_folder(where), notes=[note])
            return
        refs, read = repository.refs(), stack.enter_context(repository.reading())
        if not (head_commit := refs.get(MAIN_REF) or refs.get("refs/remotes/origin/main")):
            raise InvalidInput(f"{name} is not an everwas export: it has no branch main")
        main = ExportFiles(
            name, repository.paths(head_commit, "verify"), partial(read, head_commit)
        )
        source = OpenExport(main, repository, read, repository.history(head_commit))
        source.register = read_register(repository, refs)
        source.notes += _note_unread_refs(refs, source.register)
        if checkout and checkout.head_commit() != head_commit and MAIN_REF in refs:
            source.notes.append("only the branch main was read, and another is checked out")
        elif checkout and checkout.head_commit() == head_commit:
            source.main = ExportFiles.in_folder(checkout.folder)
            if uncommitted := checkout.modified() or [
                p for p in checkout.untracked() if p.startswith("subjects/")
            ]:
                source.notes.append(
                    f"changes that are not committed were not read, as in {uncommitted[0]}"
                )
        yield source


def erased_in_export(where: str | Path) -> ErasedIn:
    """Verify the chain of an export's main, and list what is erased in it."""
    with opened(where) as source:
        name, chain, first = read_address(source.main).scope, Chain(), None
        try:
            for record in chain.passing(read_records(source.main)):
                first = first or (record.hash if isinstance(record, CommitRecord) else None)
        except InvalidInput as error:
            raise InvalidInput(f"{source.main.name} does not verify: {error}") from error
    return ErasedIn(name, first, chain.tombstones | chain.erases)


def _note_unread_refs(refs: dict[str, str], register: Register) -> Iterator[str]:
    """Yield a note on the Git branches and tags that the register does not account for."""
    ours = register.refs() | {ref: refs.get(ref) for ref in (MAIN_REF, REGISTER_REF)}
    named = (ref for ref in refs if ref.startswith(("refs/heads/", "refs/tags/")))
    if others := [ref.split("/", 2)[2] for ref in named if ours.get(ref) != refs[ref]]:
        why = "edits count on main only" if register_commit(refs) else "everwas/register is missing"
        more = f" and {len(others) - 5:,} more" if len(others) > 5 else ""
        yield f"{printable(', '.join(others[:5]))}{more} in Git was not read, as {why}"


class Receiver:
    """Stores what an export has and a scope lacks, under the scope's lock.

    Each branch's hash chain is verified in full before any of it is stored. If the scope has
    commits where the export has others, `diverge` moves the scope's commits to a new branch.
    Without `diverge`, that case raises `Conflict`.
    """

    def __init__(
        self, session: Session, scope: str, actor: str, source: OpenExport, *, diverge: bool
    ) -> None:
        self._session = session
        self._scope = scope
        self._actor = actor
        self._source = source
        self._diverge = diverge
        # Maps the name of each branch in the export to its name in this ledger.
        self._local_names = {MAIN: MAIN}
        self._received = Received(notes=list(source.notes))

    def receive_all(self) -> Received:
        """Store main, then the other branches, then the tags, and apply the erasures."""
        session, register = self._session, self._source.register
        exported = read_address(self._source.main).branch
        if exported != MAIN and (self._diverge or self._lock_head(MAIN).seq):
            raise InvalidInput(
                f"this is an export of the branch {excerpt(exported)} alone, which can only be "
                "cloned as a new scope"
            )
        had = {each.hash for each in holds.custody_commits(session, self._lock_head(MAIN))}
        self._receive_chain(MAIN, self._source.main, 0)
        main = self._lock_head(MAIN)
        if main.closed:
            raise InvalidInput("this is the export of a closed branch; export it as of HEAD~1")
        ours = set(by_identity(branches.list_branches(session, main)))
        # After a divergence a branch can be older than its parent, so the register's order is not
        # enough to put parents first.
        waiting = list(register.branches)
        while ready := [branch for branch in waiting if branch.parent in self._local_names]:
            for branch in ready:
                self._receive_branch(branch, new=identity(branch) not in ours)
                waiting.remove(branch)
        if waiting:
            raise InvalidInput(f"the export lacks the parent of branch {excerpt(waiting[0].name)}")

        known = by_identity(branches.list_tags(session, main))
        for tag in (tag for tag in register.tags if identity(tag) not in known):
            head, name = (
                self._lock_head(self._local_names.get(tag.branch, MAIN)),
                check_name(tag.name, "tag"),
            )
            if hash_at(session, head, tag.seq) != tag.hash:
                raise InvalidInput(f"tag {excerpt(name)} names a commit that is not in the export")
            same = branches.find_tag(session, main, name)
            if same or branches.branch_status(session, main, name):
                name = branches.spare_name(session, main, name)
                if not same or same.hash != tag.hash:
                    self._note(
                        f"tag {excerpt(tag.name)} is {excerpt(name)} here, as its name was taken"
                    )
            branches.create_tag(session, head, tag.seq, name, tag.created_by, tag.created_at)
            self._received.tags.append(name)
        # The new commits may hold more content about a fact that is erased here.
        if self._received.commits:
            self._received.erased += scrub.follow(session, self._scope, set())
        scrub.account(session, self._scope, self._actor)
        self._received.notes += holds.adopt(session, main, had)
        return self._received

    def _receive_branch(self, theirs: Branch, *, new: bool) -> None:
        """Create the branch if it is `new`, and add the commits of it that this ledger lacks."""
        session, main = self._session, self._lock_head(MAIN)
        if new:
            name = self._claim_name(check_name(theirs.name, "branch"), main)
            parent, made_at = (
                self._lock_head(self._local_names[theirs.parent or MAIN]),
                theirs.created_at,
            )
            if not 0 <= theirs.forked_at <= parent.seq or made_at is None:
                raise InvalidInput(f"branch {excerpt(name)} forks from a commit that is not there")
            maker = check_name(theirs.created_by, "created_by")
            branches.create_branch(session, parent, theirs.forked_at, name, maker, made_at)
            self._received.branches.append(name)
        else:
            name = by_identity(branches.list_branches(session, main))[identity(theirs)].name
        self._local_names[theirs.name] = name
        head, source = self._lock_head(name), self._source
        if hash_at(session, head, theirs.head) != theirs.hash:
            head_commit = source.register.commits.get(theirs.hash or "")
            if head_commit is None or source.repository is None:
                raise InvalidInput(f"the export lacks the commits of branch {excerpt(name)}")
            own = (f"{stem_of(n)}.commit" for n in range(head.forked_at + 1, theirs.head + 1))
            present = set(source.repository.paths(head_commit, "verify"))
            paths = list(takewhile(present.__contains__, own))
            files = ExportFiles(f"branch {excerpt(name)}", paths, partial(source.read, head_commit))
            read_address(files)  # A branch may have a newer format than main.
            if self._receive_chain(name, files, head.forked_at) != theirs.hash:
                raise InvalidInput(f"{files.name} does not end where the export's register says")

    def _claim_name(self, name: str, main: Head) -> str:
        """Return the local name for an incoming branch.

        If a local branch has the name, the local branch is renamed where that is allowed. Otherwise
        the incoming branch gets a spare name.
        """
        session = self._session
        status = branches.branch_status(session, main, name)
        if not status and not branches.find_tag(session, main, name):
            return name
        spare = branches.spare_name(session, main, name)
        if status and "~" not in name and name != MAIN and not name.startswith(DIVERGED):
            branches.rename_branch(session, main, name, spare)
            self._local_names = {k: spare if v == name else v for k, v in self._local_names.items()}
            if status == "open":
                self._note(f"this ledger's own branch {excerpt(name)} is now {excerpt(spare)}")
            return name
        return spare

    def _receive_chain(self, name: str, files: ExportFiles, start: int) -> str | None:
        """Verify and add the commits of `files`, which follow `start`, and return the last hash."""
        session, address, head = self._session, BranchRef(self._scope, name), self._lock_head(name)
        # `shared` becomes the number of the last commit that both sides have.
        ours, shared = commit_records(session, head, start, head.seq), start

        def compared() -> Iterator[Record]:
            nonlocal shared
            for record in read_records(files):
                if isinstance(record, CommitRecord) and shared == record.seq - 1:
                    shared += record == next(ours, None)
                yield record

        chain = Chain(next(iter(commits_at(session, head, [start])), None))
        verdict = chain.check(compared())
        if not verdict.ok or not verdict.commits:
            raise InvalidInput(f"{files.name} does not verify: {verdict.problem or 'it is empty'}")
        if not shared and head.seq and name == MAIN:
            raise Conflict(f"scope {excerpt(self._scope)} has another history; choose another name")
        # Erasures are applied before the new commits are stored, so that a fact that was asserted
        # again is not taken for a duplicate id of the erased fact.
        if erased := chain.tombstones | chain.erases:
            self._received.erased += scrub.follow(session, self._scope, erased)
        if shared == verdict.commits:
            return verdict.hash
        if shared < head.seq:
            if is_stored(session, head, verdict.hash):
                self._note(f"{files.name} ends in commits that were set aside here before")
                return verdict.hash
            if not self._diverge:
                raise Conflict(f"scope {excerpt(self._scope)} has commits of its own; use pull")
            aside = set_aside(session, address, shared, self._actor)
            if head.closed:
                self._note(f"{excerpt(name)} was {head.closed} here, and went another way there")
            else:
                self._received.diverged.append(aside)
            rewind(session, head, shared)
        new = {f"{stem_of(seq)}.commit" for seq in range(shared + 1, verdict.commits + 1)}
        # The files are read a second time, and those in a folder may have changed since the first,
        # so the chain is checked again as it is stored.
        chain.last = next(iter(commits_at(session, head, [shared])), None)
        records = chain.passing(read_records(files._replace(paths=new)))
        self._received.commits += receive(session, address, records)
        if chain.verdict.hash != verdict.hash:
            raise Conflict(f"{files.name} changed while it was being read; try again")
        return verdict.hash

    def _lock_head(self, branch: str) -> Head:
        return lock_head(self._session, BranchRef(self._scope, branch))

    def _note(self, note: str) -> None:
        self._received.notes.append(note)
