"""Making the Git commits that a repository lacks. The caller moves its refs."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ....ledger.base.display import excerpt, printable
from ....ledger.base.times import BEGINNING
from ....ledger.db.session import Session
from ....ledger.erasure.erase import erasures
from ....ledger.errors import Conflict
from ....ledger.queries.selection import Selection
from ....ledger.store.branches import Branch, Tag, list_branches, list_tags, next_name
from ....ledger.store.heads import MAIN, BranchRef, Head, read_head
from ....ledger.store.log import full_records, hash_at, is_stored
from ..format.chain_files import MANIFEST, Files, fixed_files, read_address, read_erasures
from ..format.commit_files import ExportedCommit, chapters
from ..format.markdown import commit_message
from ..format.pages import Pages, is_ours
from ..format.ref_index import (
    FILE,
    REGISTER_REF,
    Register,
    by_identity,
    identity,
    read_register,
    register_commit,
)
from ..repository import MAIN_REF, Content, GitCommit, Import, Logged, Repository


class Refused(Conflict):
    """Its message says what is wrong with the repository, for the caller to complete."""


@dataclass(frozen=True)
class Published:
    moves: dict[str, tuple[str | None, str | None]]  # Each ref's commit before and after.
    added: int
    erasures: int
    refs: list[str]  # All that are everwas's.
    notes: list[str]


def step_of(commit: Logged) -> str:
    """The step label under which the ledger records a person's Git commit."""
    return f"git:{commit.id[:12]}"


def edits_on_top(session: Session, head: Head, story: list[Logged]) -> tuple[int, int]:
    """Where in `story` the commits begin that the ledger lacks, and the `seq` that they edit."""
    for n in reversed(range(len(story))):
        if seq := story[n].seq:
            return n + 1, seq
        if pulled := Selection(step_of(story[n])).pick(session, head).commits:
            return n + 1, pulled[-1][1] - 1
    return 0, 0


class Publisher:
    """Checks that the repository holds the start of the ledger's history, and then continues it.

    With `whole`, the scope's other branches and its tags come too. If the repository is from before
    an erasure, every commit is made again.
    """

    def __init__(
        self, session: Session, address: BranchRef, seq: int, repository: Repository, *, whole: bool
    ) -> None:
        self._session = session
        self._address = self._shown_as = address
        self._seq = seq
        self._repository = repository
        self._whole = whole
        self._head = read_head(session, address)
        self._refs = repository.refs()
        self._story = repository.history(self._refs.get(MAIN_REF))
        self._ids: dict[str | None, str] = {c.hash: c.id for c in self._story if c.hash}
        self._added = 0
        self._erasures = erasures(session, self._head)
        self._rewrites = False
        self.edited: list[str] = []  # Pages that people have changed on top of the last commit.
        self.done = self._position()
        # What to do with each commit that is there already, and with the files of each new one.
        self.on_old: Callable[[ExportedCommit, Pages], object] = lambda chapter, pages: None
        self.on_new: Callable[[list[str]], object] = lambda paths: None

    def publish(self) -> Published:
        session, head = self._session, self._head
        before = read_register(self._repository, self._refs) if self._whole else Register()
        branches = list_branches(session, head)[1:] if self._whole else []
        tags = _named_as_before(list_tags(session, head), before) if self._whole else []
        heads = {
            b.name: read_head(session, self._address._replace(branch=b.name)) for b in branches
        }
        self._check_register(before, branches, heads, tags)
        tip, theirs = self._story[-1].id if self._story else None, {}
        if tip and self._rewrites:
            theirs = {p: b for p, b in self._repository.blobs(tip).items() if not is_ours(p)}
            tip, self._ids, self.edited = None, {}, []
        forks = self._forks(Register() if self._rewrites else before, heads, [*branches, *tags])

        with self._repository.importing() as commits:
            tip = self._walk(commits, head, Pages(self._shown_as), tip, forks)
            if theirs:
                kept = GitCommit("everwas", head.now, "Keep the files that people added\n", theirs)
                tip = commits.commit(kept, [tip])
        named = {each.hash for each in (*branches, *tags) if each.hash}
        ids = {h: commits.ids.get(self._ids[h], self._ids[h]) for h in sorted(named)}
        after = Register(branches, tags, ids)
        moves = {MAIN_REF: (self._refs.get(MAIN_REF), commits.ids.get(tip, tip))}
        if after != before:
            moves |= self._register(before, after)
        ours = [MAIN_REF, REGISTER_REF, *after.refs()] if self._whole else [MAIN_REF]
        notes = self._outdated(self._refs.keys() - {*ours, *moves})
        moves = {ref: move for ref, move in moves.items() if move[0] != move[1]}
        return Published(moves, self._added, len(self._erasures), ours, notes)

    def _outdated(self, refs: set[str]) -> list[str]:
        if not self._erasures:
            return []
        with self._repository.reading() as read:
            files = {ref: Files(ref, [], partial(read, self._refs[ref])) for ref in sorted(refs)}
            return [
                f"the Git ref {printable(ref)} is from before an erasure, and keeps what that took"
                for ref, there in files.items()
                if there.read(MANIFEST) and not read_erasures(there) >= {*self._erasures}
            ]

    def _position(self) -> int:
        session, head, story = self._session, self._head, self._story
        last = next((commit for commit in reversed(story) if commit.seq), None)
        if last is None or last.seq is None:
            if story or self._refs.keys() - {ref for ref in self._refs if "/everwas/" in ref}:
                raise Refused("has Git commits that everwas did not write")
            return 0
        with self._repository.reading() as read:
            files = Files("the repository", [], partial(read, last.id))
            self._shown_as, applied = read_address(files), read_erasures(files)
        same_start = hash_at(session, head, 1) in self._ids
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
        settled, pulled_at = edits_on_top(session, head, story)
        changed = self._repository.changed
        if pending := list(filter(is_ours, changed(story[settled - 1].id, story[-1].id))):
            raise Refused(
                f"has edits that are not in the ledger, as in {printable(pending[0])}; pull first"
            )
        if pulled_at > self._seq:
            raise Refused(f"has edits that the ledger took in as #{pulled_at}, past #{self._seq}")
        self.edited = list(filter(is_ours, changed(last.id, story[-1].id)))
        return last.seq

    def _check_register(
        self, before: Register, branches: list[Branch], heads: dict[str, Head], tags: list[Tag]
    ) -> None:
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

    def _forks(
        self, before: Register, heads: dict[str, Head], named: list[Branch | Tag]
    ) -> dict[tuple[int, int], list[Head]]:
        """The branches to walk, by the branch and commit that each goes on from."""
        self._ids.update(before.commits.items())
        wanted: set[int] = set()
        for each in named:
            if each.hash and each.hash not in self._ids:
                line = heads.get(each.name if isinstance(each, Branch) else each.branch)
                wanted.update(part.branch for part in (line.segments() if line else ()))
        walked = [head for head in heads.values() if head.branch in wanted]
        for branch in before.branches:
            if branch.hash and any(heads.get(branch.name) is head for head in walked):
                story = self._repository.history(before.commits.get(branch.hash))
                self._ids.update((commit.hash, commit.id) for commit in story if commit.hash)
        forks: dict[tuple[int, int], list[Head]] = defaultdict(list)
        for head in walked:
            forks[head.ancestors[-1] if head.ancestors else 0, head.forked_at].append(head)
        return forks

    def _walk(
        self,
        commits: Import,
        head: Head,
        pages: Pages,
        tip: str | None,
        forks: dict[tuple[int, int], list[Head]],
        highest_format: int = 0,
    ) -> str:
        """Go through a branch's commits, adding those that are missing on top of `tip`.

        `highest_format` is that of the commits before the branch. The manifest states it, and so
        changes with the first commit of a higher format.
        """
        trunk = head is self._head
        start, end = (0, self._seq) if trunk else (head.forked_at, head.seq)
        for child in forks[head.branch, 0]:
            self._walk(commits, child, pages.fork(), None, forks)
        for chapter in chapters(full_records(self._session, head, start, end), pages):
            commit, changed = chapter.record, chapter.changed
            raises_format = commit.format > highest_format
            highest_format = max(highest_format, commit.format)
            if commit.hash not in self._ids:
                files: dict[str, Content] = {}
                fixed = fixed_files(self._shown_as, self._erasures, highest_format)
                if trunk and self.edited:  # People's edits give way to the ledger's own wording.
                    files = {**dict.fromkeys(self.edited), **fixed}
                    changed |= {*self.edited} & {*pages.paths()}
                    self.edited = []
                files |= fixed if raises_format else {}
                files |= {path: pages.text(path) for path in sorted(changed)} | chapter.files()
                if trunk:
                    self.on_new(list(files))
                made = GitCommit(
                    commit.actor, commit.recorded_at, commit_message(chapter.gist), files
                )
                tip = self._ids[commit.hash] = commits.commit(made, [tip] if tip else [])
                self._added += 1
            elif trunk:
                self.on_old(chapter, pages)
            else:
                tip = self._ids[commit.hash]
            for child in forks[head.branch, commit.seq]:
                self._walk(
                    commits, child, pages.fork(), self._ids[commit.hash], forks, highest_format
                )
        return tip or ""

    def _register(
        self, before: Register, after: Register
    ) -> dict[str, tuple[str | None, str | None]]:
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


def _named_as_before(tags: list[Tag], before: Register) -> list[Tag]:
    """Where two databases have given one name to two commits, the first to publish keeps it."""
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
