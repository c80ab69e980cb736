"""Create the Git commits that a repository lacks, for both export and push.

No ref is moved here. The caller gets the moves, and applies them to a working tree or a remote.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from ....ledger.base.display import excerpt, printable
from ....ledger.base.garbage import collecting_seldom
from ....ledger.base.times import BEGINNING
from ....ledger.db.session import Session
from ....ledger.erasure.erase import erasures
from ....ledger.errors import Conflict
from ....ledger.queries.selection import Selection
from ....ledger.store.branches import Branch, Tag, list_branches, list_tags, next_name
from ....ledger.store.heads import MAIN, BranchRef, Head, read_head
from ....ledger.store.log import full_records, hash_at, is_stored
from ..format.chain_files import MANIFEST, ExportFiles, fixed_files, read_address, read_erasures
from ..format.commit_files import ExportedCommit, export_commits
from ..format.markdown import commit_message
from ..format.pages import Pages, is_export_path
from ..format.ref_index import (
    FILE,
    REGISTER_REF,
    Register,
    by_identity,
    identity,
    read_register,
    register_commit,
)
from ..repository import MAIN_REF, Content, FastImport, GitCommit, LoggedCommit, Repository


class Refused(Conflict):
    """The repository cannot take the export.

    The message is a sentence without its subject, such as "has commits that this ledger has not".
    The caller puts the name of the folder or remote before it.
    """


@dataclass(frozen=True)
class Published:
    """The result of `Publisher.publish`.

    Attributes:
        moves: The old and the new commit of each ref that the caller must move.
        added: How many Git commits were created for ledger commits.
        erasures: How many erasures the scope has had.
        refs: All the refs that everwas maintains in the repository.
        notes: Warnings about other refs that still hold erased content.
    """

    moves: dict[str, tuple[str | None, str | None]]  # Each ref's commit before and after.
    added: int
    erasures: int
    refs: list[str]  # All that are everwas's.
    notes: list[str]


def step_of(commit: LoggedCommit) -> str:
    """Return the step label under which the ledger records a person's Git commit."""
    return f"git:{commit.id[:12]}"


def edits_on_top(session: Session, head: Head, git_log: list[LoggedCommit]) -> tuple[int, int]:
    """Find the Git commits at the end of `git_log` that the ledger has not recorded.

    Returns the index of the first such commit, and the number of the ledger commit that they build
    on. Both are 0 if the ledger knows none of the commits.
    """
    for n in reversed(range(len(git_log))):
        if seq := git_log[n].seq:
            return n + 1, seq
        if pulled := Selection(step_of(git_log[n])).pick(session, head).commits:
            return n + 1, pulled[-1][1] - 1
    return 0, 0


class Publisher:
    """Checks that a repository holds the start of the ledger's history, and then continues it.

    With `all_refs`, the scope's other branches and its tags are published too. If the repository
    dates from before an erasure, every Git commit is created again without the erased content.
    """

    def __init__(
        self,
        session: Session,
        address: BranchRef,
        seq: int,
        repository: Repository,
        *,
        all_refs: bool,
    ) -> None:
        self._session = session
        self._address = self._shown_as = address
        self._seq = seq
        self._repository = repository
        self._all_refs = all_refs
        self._head = read_head(session, address)
        self._refs = repository.refs()
        self._git_log = repository.history(self._refs.get(MAIN_REF))
        # Maps a ledger commit's hash to the id, or the fast-import mark, of its Git commit.
        self._git_ids: dict[str | None, str] = {c.hash: c.id for c in self._git_log if c.hash}
        self._added = 0
        self._erasures = erasures(session, self._head)
        self._rewrites = False
        # The pages that people have changed on top of the last exported commit.
        self.edited: list[str] = []
        self.exported_seq = self._check_history()
        # The caller may set these hooks, and raise from them to stop the export. The first gets
        # each commit that is already exported, and the second gets the paths of each new commit.
        self.on_existing_commit: Callable[[ExportedCommit, Pages], object] = lambda *_: None
        self.on_new_files: Callable[[list[str]], object] = lambda paths: None

    @collecting_seldom()
    def publish(self) -> Published:
        """Create the missing Git commits and the new register, and return the refs to move."""
        session, head = self._session, self._head
        before = read_register(self._repository, self._refs) if self._all_refs else Register()
        branches = list_branches(session, head)[1:] if self._all_refs else []
        tags = _with_published_names(list_tags(session, head), before) if self._all_refs else []
        heads = {
            b.name: read_head(session, self._address._replace(branch=b.name)) for b in branches
        }
        self._check_register(before, branches, heads, tags)
        head_commit, foreign_files = self._git_log[-1].id if self._git_log else None, {}
        if head_commit and self._rewrites:
            foreign_files = {
                p: b
                for p, b in self._repository.blobs(head_commit).items()
                if not is_export_path(p)
            }
            head_commit, self._git_ids, self.edited = None, {}, []
        forks = self._find_forks(
            Register() if self._rewrites else before, heads, [*branches, *tags]
        )

        with self._repository.importing() as commits:
            head_commit = self._publish_branch(
                commits, head, Pages(self._shown_as), head_commit, forks
            )
            if foreign_files:
                kept = GitCommit(
                    "everwas", head.now, "Keep the files that people added\n", foreign_files
                )
                head_commit = commits.commit(kept, [head_commit])
        named = {each.hash for each in (*branches, *tags) if each.hash}
        ids = {h: commits.ids.get(self._git_ids[h], self._git_ids[h]) for h in sorted(named)}
        after = Register(branches, tags, ids)
        moves = {MAIN_REF: (self._refs.get(MAIN_REF), commits.ids.get(head_commit, head_commit))}
        if after != before:
            moves |= self._commit_register(before, after)
        ours = [MAIN_REF, REGISTER_REF, *after.refs()] if self._all_refs else [MAIN_REF]
        notes = self._note_outdated_refs(self._refs.keys() - {*ours, *moves})
        moves = {ref: move for ref, move in moves.items() if move[0] != move[1]}
        return Published(moves, self._added, len(self._erasures), ours, notes)

    def _note_outdated_refs(self, refs: set[str]) -> list[str]:
        """Return a note for each of `refs` that holds an export from before an erasure."""
        if not self._erasures:
            return []
        with self._repository.reading() as read:
            files = {
                ref: ExportFiles(ref, [], partial(read, self._refs[ref])) for ref in sorted(refs)
            }
            return [
                f"the Git ref {printable(ref)} is from before an erasure, and keeps what that took"
                for ref, there in files.items()
                if there.read(MANIFEST) and not read_erasures(there) >= {*self._erasures}
            ]

    def _check_history(self) -> int:
        """Return the number of the last ledger commit in the repository, or 0 if it is empty.

        Raises `Refused` if the repository holds anything that the ledger lacks. Also finds out
        whether the history must be rewritten, and which pages people have edited.
        """
        session, head, git_log = self._session, self._head, self._git_log
        last = next((commit for commit in reversed(git_log) if commit.seq), None)
        if last is None or last.seq is None:
            if git_log or self._refs.keys() - {ref for ref in self._refs if "/everwas/" in ref}:
                raise Refused("has Git commits that everwas did not write")
            return 0
        with self._repository.reading() as read:
            files = ExportFiles("the repository", [], partial(read, last.id))
            self._shown_as, applied = read_address(files), read_erasures(files)
        same_start = hash_at(session, head, 1) in self._git_ids
        if not same_start or self._shown_as.branch != self._address.branch:
            raise Refused("holds the export of another history")
        if hash_at(session, head, last.seq) != last.hash:
            if is_stored(session, head, last.hash):
                raise Refused("ends in commits that a pull has since moved to another branch")
            raise Refused("has commits that this ledger has not; pull first")
        if not applied <= {*self._erasures}:
            raise Refused("has an erasure that this ledger has not; pull first")
        self._rewrites = applied != {*self._erasures}
        if last.seq > self._seq:
            raise Refused(f"already goes up to #{last.seq}, past #{self._seq}")
        settled, pulled_at = edits_on_top(session, head, git_log)
        changed = self._repository.changed
        if pending := list(
            filter(is_export_path, changed(git_log[settled - 1].id, git_log[-1].id))
        ):
            raise Refused(
                f"has edits that are not in the ledger, as in {printable(pending[0])}; pull first"
            )
        if pulled_at > self._seq:
            raise Refused(f"has edits that the ledger took in as #{pulled_at}, past #{self._seq}")
        self.edited = list(filter(is_export_path, changed(last.id, git_log[-1].id)))
        return last.seq

    def _check_register(
        self, before: Register, branches: list[Branch], heads: dict[str, Head], tags: list[Tag]
    ) -> None:
        """Refuse a register that has branches, commits or tags that the ledger lacks."""
        ours, our_tags = by_identity(branches), by_identity(tags)
        for theirs in before.branches:
            own = ours.get(identity(theirs))
            if not own or hash_at(self._session, heads[own.name], theirs.head) != theirs.hash:
                raise Refused(f"is ahead on the branch {excerpt(theirs.name)}; pull first")
        for tag in before.tags:
            if identity(tag) not in our_tags:
                raise Refused(
                    f"has a tag that this ledger has not, {excerpt(tag.name)}; pull first"
                )

    def _find_forks(
        self, before: Register, heads: dict[str, Head], named: list[Branch | Tag]
    ) -> dict[tuple[int, int], list[Head]]:
        """Find the branches that need new Git commits, keyed by parent branch and fork point."""
        self._git_ids.update(before.commits.items())
        wanted: set[int] = set()
        for each in named:
            if each.hash and each.hash not in self._git_ids:
                line = heads.get(each.name if isinstance(each, Branch) else each.branch)
                wanted.update(part.branch for part in (line.segments() if line else ()))
        walked = [head for head in heads.values() if head.branch in wanted]
        for branch in before.branches:
            if branch.hash and any(heads.get(branch.name) is head for head in walked):
                git_log = self._repository.history(before.commits.get(branch.hash))
                self._git_ids.update((commit.hash, commit.id) for commit in git_log if commit.hash)
        forks: dict[tuple[int, int], list[Head]] = defaultdict(list)
        for head in walked:
            forks[head.ancestors[-1] if head.ancestors else 0, head.forked_at].append(head)
        return forks

    def _publish_branch(
        self,
        commits: FastImport,
        head: Head,
        pages: Pages,
        parent: str | None,
        forks: dict[tuple[int, int], list[Head]],
        highest_format: int = 0,
    ) -> str:
        """Go through a branch's commits, adding the missing ones on top of `parent`.

        Each branch in `forks` is visited at its fork point. `highest_format` is the highest format
        of the commits before the branch. The manifest states that format, and so changes with the
        first commit of a higher one. Returns the id or mark of the branch's last Git commit.
        """
        is_exported_branch = head is self._head
        start, end = (0, self._seq) if is_exported_branch else (head.forked_at, head.seq)
        for child in forks[head.branch, 0]:
            self._publish_branch(commits, child, pages.fork(), None, forks)
        records = full_records(self._session, head, start, end)
        # A Ctrl-C kills Git first, so a write here fails and abandons the generator. If its cleanup
        # were left to the garbage collector, the KeyboardInterrupt would be lost there.
        with closing(export_commits(records, pages, repeated=True)) as exported_commits:
            for exported_commit in exported_commits:
                commit, changed = exported_commit.record, exported_commit.changed
                raises_format = commit.format > highest_format
                highest_format = max(highest_format, commit.format)
                if commit.hash not in self._git_ids:
                    files: dict[str, Content] = {}
                    fixed = fixed_files(self._shown_as, self._erasures, highest_format)
                    # The ledger has recorded people's edits, so its own rendering replaces them.
                    if is_exported_branch and self.edited:
                        files = {**dict.fromkeys(self.edited), **fixed}
                        changed |= {*self.edited} & {*pages.paths()}
                        self.edited = []
                    files |= fixed if raises_format else {}
                    files |= {
                        path: pages.text(path) for path in sorted(changed)
                    } | exported_commit.files()
                    if is_exported_branch:
                        self.on_new_files(list(files))
                    made = GitCommit(
                        commit.actor,
                        commit.recorded_at,
                        commit_message(exported_commit.summary),
                        files,
                    )
                    parent = self._git_ids[commit.hash] = commits.commit(
                        made, [parent] if parent else []
                    )
                    self._added += 1
                elif is_exported_branch:
                    self.on_existing_commit(exported_commit, pages)
                else:
                    parent = self._git_ids[commit.hash]
                for child in forks[head.branch, commit.seq]:
                    self._publish_branch(
                        commits,
                        child,
                        pages.fork(),
                        self._git_ids[commit.hash],
                        forks,
                        highest_format,
                    )
        return parent or ""

    def _commit_register(
        self, before: Register, after: Register
    ) -> dict[str, tuple[str | None, str | None]]:
        """Commit the new register, and return the moves of its ref and of those that it lists."""
        was, now, refs = before.refs(), after.refs(), self._refs
        moves = {
            ref: (refs.get(ref), now.get(ref))
            for ref in sorted(was.keys() | now.keys())
            if was.get(ref) != now.get(ref)
        }
        for ref, (present, wanted) in moves.items():
            if present not in (None, was.get(ref), wanted):
                raise Refused(f"has someone else's {ref}")
        last = None if self._rewrites else register_commit(refs)
        snapshots = sorted({*after.commits.values()} - {*before.commits.values()})
        time = max(each.created_at or BEGINNING for each in (*after.branches, *after.tags))
        made = GitCommit(
            "everwas", time, f"The branches and tags beside {MAIN}\n", {FILE: after.text()}
        )
        with self._repository.importing() as commits:
            # A first parent passes on its files, and a register has none but its own.
            first = last or commits.commit(made._replace(files={}), [])
            mark = commits.commit(made, [first, *snapshots])
        return moves | {REGISTER_REF: (refs.get(REGISTER_REF), commits.ids[mark])}


def _with_published_names(tags: list[Tag], before: Register) -> list[Tag]:
    """Give each tag the name that the register has for it, or else a name that is free there.

    If two databases have given one name to two commits, the first to publish keeps the name.
    """
    known = by_identity(before.tags)
    taken = {tag.name for tag in before.tags}
    named: list[Tag] = []
    for tag in tags:
        if identity(tag) in known:
            name = known[identity(tag)].name
        else:
            name = next_name(tag.name, taken) if tag.name in taken else tag.name
        taken.add(name)
        named.append(replace(tag, name=name))
    return sorted(named, key=lambda tag: (tag.created_at, tag.name))
