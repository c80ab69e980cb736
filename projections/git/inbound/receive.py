"""Bringing the commits, branches and tags of an export into a ledger, just as they are."""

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
from ....ledger.replication.receive import DIVERGED, receive, set_aside
from ....ledger.store import branches
from ....ledger.store.branches import Branch
from ....ledger.store.heads import MAIN, BranchRef, Head, lock_head
from ....ledger.store.log import commit_records, commits_at, hash_at, is_stored
from ... import erase as scrub
from ...rewind import rewind
from ..checkout import Checkout
from ..format.chain_files import Files, read_address, read_records, stem_of
from ..format.ref_index import (
    REGISTER_REF,
    Register,
    by_identity,
    identity,
    read_register,
    register_commit,
)
from ..remote import fetched, is_bare
from ..repository import MAIN_REF, Logged, Repository, without_password


@dataclass
class Source:
    """An export to read. One that is a plain folder has only `main`."""

    main: Files
    repository: Repository | None = None
    read: Callable[[str, str], bytes | None] = lambda commit, path: None
    story: list[Logged] = field(default_factory=list)
    register: Register = field(default_factory=Register)
    notes: list[str] = field(default_factory=list)


@dataclass
class Taken:
    """`diverged` names the new branches that hold what this ledger had and the source had not."""

    commits: int = 0
    erased: int = 0
    branches: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    diverged: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@contextmanager
def opened(where: str | Path) -> Iterator[Source]:
    name = without_password(str(where))
    with ExitStack() as stack:
        checkout = None
        if isinstance(where, str):
            repository = stack.enter_context(fetched(where))
        elif is_bare(where):
            repository = Repository(where)
        elif (where / ".git").exists():
            repository = checkout = Checkout(where)
        else:
            note = "it is no Git repository, so only main's commits were read, and no edits"
            yield Source(Files.in_folder(where), notes=[note])
            return
        refs, read = repository.refs(), stack.enter_context(repository.reading())
        if not (tip := refs.get(MAIN_REF) or refs.get("refs/remotes/origin/main")):
            raise InvalidInput(f"{name} is not an everwas export: it has no branch main")
        main = Files(name, repository.paths(tip, "verify"), partial(read, tip))
        source = Source(main, repository, read, repository.history(tip))
        source.register = read_register(repository, refs)
        source.notes += _unread(refs, source.register)
        if checkout and checkout.tip() != tip and MAIN_REF in refs:
            source.notes.append("only the branch main was read, and another is checked out")
        elif checkout and checkout.tip() == tip:
            source.main = Files.in_folder(checkout.folder)
            if uncommitted := checkout.modified() or [
                p for p in checkout.untracked() if p.startswith("subjects/")
            ]:
                source.notes.append(
                    f"changes that are not committed were not read, as in {uncommitted[0]}"
                )
        yield source


def _unread(refs: dict[str, str], register: Register) -> Iterator[str]:
    ours = register.refs() | {ref: refs.get(ref) for ref in (MAIN_REF, REGISTER_REF)}
    named = (ref for ref in refs if ref.startswith(("refs/heads/", "refs/tags/")))
    if others := [ref.split("/", 2)[2] for ref in named if ours.get(ref) != refs[ref]]:
        why = "edits count on main only" if register_commit(refs) else "everwas/register is missing"
        yield f"{printable(', '.join(others[:5]))} in Git was not read, as {why}"


class Receiver:
    """Takes the scope's lock. Each chain is verified in full before any of it is stored."""

    def __init__(
        self, session: Session, scope: str, actor: str, source: Source, *, diverge: bool
    ) -> None:
        self._session = session
        self._scope = scope
        self._actor = actor
        self._source = source
        self._diverge = diverge
        self._names = {MAIN: MAIN}  # What each of the source's branches is called here.
        self._taken = Taken(notes=list(source.notes))

    def take(self) -> Taken:
        session, register = self._session, self._source.register
        exported = read_address(self._source.main).branch
        if exported != MAIN and (self._diverge or self._head(MAIN).seq):
            raise InvalidInput(
                f"this is an export of the branch {excerpt(exported)} alone, which can only be "
                "cloned as a new scope"
            )
        self._take_chain(MAIN, self._source.main, 0)
        main = self._head(MAIN)
        if main.closed:
            raise InvalidInput("this is the export of a closed branch; export it as of HEAD~1")
        ours = set(by_identity(branches.list_branches(session, main)))
        # A branch's parent may have been made after it, by a divergence.
        waiting = list(register.branches)
        while ready := [branch for branch in waiting if branch.parent in self._names]:
            for branch in ready:
                self._take_branch(branch, new=identity(branch) not in ours)
                waiting.remove(branch)
        if waiting:
            raise InvalidInput(f"the export lacks the parent of branch {excerpt(waiting[0].name)}")

        known = by_identity(branches.list_tags(session, main))
        for tag in (tag for tag in register.tags if identity(tag) not in known):
            head, name = self._head(self._names.get(tag.branch, MAIN)), check_name(tag.name, "tag")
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
            self._taken.tags.append(name)
        if self._taken.commits:  # They may say more about a fact that is erased here.
            self._taken.erased += scrub.follow(session, self._scope, set())
        scrub.account(session, self._scope, self._actor)
        return self._taken

    def _take_branch(self, theirs: Branch, *, new: bool) -> None:
        session, main = self._session, self._head(MAIN)
        if new:
            name = self._make_room(check_name(theirs.name, "branch"), main)
            parent, made_at = self._head(self._names[theirs.parent or MAIN]), theirs.created_at
            if not 0 <= theirs.forked_at <= parent.seq or made_at is None:
                raise InvalidInput(f"branch {excerpt(name)} forks from a commit that is not there")
            maker = check_name(theirs.created_by, "created_by")
            branches.create_branch(session, parent, theirs.forked_at, name, maker, made_at)
            self._taken.branches.append(name)
        else:
            name = by_identity(branches.list_branches(session, main))[identity(theirs)].name
        self._names[theirs.name] = name
        head, source = self._head(name), self._source
        if hash_at(session, head, theirs.head) != theirs.hash:
            tip = source.register.commits.get(theirs.hash or "")
            if tip is None or source.repository is None:
                raise InvalidInput(f"the export lacks the commits of branch {excerpt(name)}")
            own = (f"{stem_of(n)}.commit" for n in range(head.forked_at + 1, theirs.head + 1))
            present = set(source.repository.paths(tip, "verify"))
            paths = list(takewhile(present.__contains__, own))
            files = Files(f"branch {excerpt(name)}", paths, partial(source.read, tip))
            read_address(files)  # A branch may have a newer format than main.
            if self._take_chain(name, files, head.forked_at) != theirs.hash:
                raise InvalidInput(f"{files.name} does not end where the export's register says")

    def _make_room(self, name: str, main: Head) -> str:
        session = self._session
        status = branches.branch_status(session, main, name)
        if not status and not branches.find_tag(session, main, name):
            return name
        spare = branches.spare_name(session, main, name)
        if status and "~" not in name and name != MAIN and not name.startswith(DIVERGED):
            branches.rename_branch(session, main, name, spare)
            self._names = {k: spare if v == name else v for k, v in self._names.items()}
            if status == "open":
                self._note(f"this ledger's own branch {excerpt(name)} is now {excerpt(spare)}")
            return name
        return spare

    def _take_chain(self, name: str, files: Files, start: int) -> str | None:
        """Add the commits of `files`, which begin after `start`, and return the last hash."""
        session, address, head = self._session, BranchRef(self._scope, name), self._head(name)
        ours, shared = commit_records(session, head, start, head.seq), start

        def compared() -> Iterator[Record]:
            nonlocal shared
            for record in read_records(files):
                if isinstance(record, CommitRecord) and shared == record.seq - 1:
                    shared += record == next(ours, None)
                yield record

        chain = Chain(next(iter(commits_at(session, head, [start])), None))
        found = chain.check(compared())
        if not found.ok or not found.commits:
            raise InvalidInput(f"{files.name} does not verify: {found.problem or 'it is empty'}")
        if not shared and head.seq and name == MAIN:
            raise Conflict(f"scope {excerpt(self._scope)} has another history; choose another name")
        # Before the new commits come, so that a fact said again is no twin of the erased one.
        if erased := chain.tombstones | chain.erases:
            self._taken.erased += scrub.follow(session, self._scope, erased)
        if shared == found.commits:
            return found.hash
        if shared < head.seq:
            if is_stored(session, head, found.hash):
                self._note(f"{files.name} ends in commits that were set aside here before")
                return found.hash
            if not self._diverge:
                raise Conflict(f"scope {excerpt(self._scope)} has commits of its own; use pull")
            aside = set_aside(session, address, shared, self._actor)
            if head.closed:
                self._note(f"{excerpt(name)} was {head.closed} here, and went another way there")
            else:
                self._taken.diverged.append(aside)
            rewind(session, head, shared)
        new = {f"{stem_of(seq)}.commit" for seq in range(shared + 1, found.commits + 1)}
        # The files are read again, and those of a folder may have changed since.
        chain.last = next(iter(commits_at(session, head, [shared])), None)
        records = chain.passing(read_records(files._replace(paths=new)))
        self._taken.commits += receive(session, address, records)
        if chain.verdict.hash != found.hash:
            raise Conflict(f"{files.name} changed while it was being read; try again")
        return found.hash

    def _head(self, branch: str) -> Head:
        return lock_head(self._session, BranchRef(self._scope, branch))

    def _note(self, note: str) -> None:
        self._taken.notes.append(note)
