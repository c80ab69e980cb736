"""The part of `Memory` for working beside others: locks, tags, branches and review."""

from contextlib import AbstractContextManager
from typing import Any, Self, cast

from ...ledger.base.display import excerpt
from ...ledger.base.times import Duration
from ...ledger.base.validation import check_count, check_name
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.model.commands import make_commit_metadata
from ...ledger.queries.points import Point
from ...ledger.store import branches
from ...ledger.store.branches import Branch, Tag
from ...ledger.store.idempotency_keys import check_key, is_repeat, spell_points
from ...ledger.store.leases import Lease, leasing, seconds_to_wait
from ...ledger.versioning import merge
from ...ledger.versioning import proposals as review
from ...ledger.versioning.merge import Resolve
from ...ledger.versioning.outcome import Outcome, check_effect, finish_with_outcome
from ...ledger.versioning.proposals import Proposal
from ...ledger.versioning.revert import Consequences
from .base import MemoryBase
from .routing import on_replica
from .signatures import checks_keywords, documents_arguments, given


@documents_arguments
class Teamwork(MemoryBase):
    """The calls of `Memory` for leases, tags, branches and proposals."""

    def lock(
        self, name: str, *, ttl: Duration = 60, wait: Duration | None = None
    ) -> AbstractContextManager[Lease]:
        """Hold a named lock of the scope for a `with` block, as a lease that runs out.

        The lock keeps out only those who ask for the same name.

        Args:
            name: The lock's name.
            ttl: How long the lease lasts unless it is renewed.
            wait: How long to wait for another holder. Default: EVERWAS_LOCK_TIMEOUT.

        Returns:
            A context manager that gives the `Lease`.

        Raises:
            Locked: The lock was not free within `wait`. A commit made in the block also raises this
                once the lease has run out.
        """
        scope, seconds = (
            self._address.scope,
            seconds_to_wait(wait, self._runtime.settings.lock_timeout),
        )
        return leasing(self._database, scope, check_name(name, "name"), self._actor, ttl, seconds)

    def tag(self, name: str, at: Point | None = None, *, key: str | None = None) -> Tag:
        """Give a commit a name that never moves.

        Args:
            name: The new name.
            at: The commit that the name points at. Default: the head.

        Returns:
            The tag.

        Raises:
            NotFound: The scope has no commit, or `at` names none.
            Conflict: The name belongs to a branch, or to a tag of another commit.
        """
        self._refuse_if_proposing("tag")
        name, key = branches.check_label(name), check_key(key)
        with self._reading() as resolver:
            place = resolver.place(at, "at")
        if not place.head.seq:
            raise NotFound(f"scope {excerpt(self._address.scope)} has no commit to tag")
        with self._locked() as (session, head):
            if not is_repeat(session, head, key, "tag", self._actor, name, spell_points([at])):
                branches.create_tag(session, place.head, place.seq, name, self._actor, head.now)
            return cast(Tag, branches.find_tag(session, place.head, name))

    @on_replica
    def tags(self) -> list[Tag]:
        """List the scope's tags.

        Returns:
            The tags of all its branches.
        """
        with self._reading(warn=True) as at:
            return branches.list_tags(at.session, at.head)

    def branch(self, name: str, at: Point | None = None, *, key: str | None = None) -> Self:
        """Start a branch.

        Args:
            name: The new branch's name.
            at: The commit to start after. Default: the head.

        Returns:
            The memory of the new branch.

        Raises:
            NotFound: A point names nothing in this history.
            Conflict: The name belongs to a branch or a tag already.
        """
        self._refuse_if_proposing("branch")
        name, key = branches.check_label(name), check_key(key)
        with self._reading() as resolver:
            place = resolver.place(at, "at")
        with self._locked() as (session, own):
            if not is_repeat(session, own, key, "branch", self._actor, name, spell_points([at])):
                parent = own if place.head.branch == own.branch else place.head
                branches.create_branch(session, parent, place.seq, name, self._actor, own.now)
        return self._on(name)

    @on_replica
    def branches(self, *, closed: bool = False) -> list[Branch]:
        """List the scope's open branches.

        Args:
            closed: Include the merged and discarded branches.

        Returns:
            The branches, with main first.
        """
        with self._reading(warn=True) as at:
            found = branches.list_branches(at.session, at.head)
        return [branch for branch in found if closed or branch.status == "open"]

    @checks_keywords
    def merge(
        self,
        name: str,
        *,
        resolve: Resolve | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        wait: bool = False,
    ) -> Outcome:
        """Bring a branch into this one, its parent, as one commit, and close that branch.

        Args:
            name: The branch to bring in.

        Returns:
            The new commit, with what it changed.

        Raises:
            NotFound: There is no such branch.
            InvalidInput: The branch has another parent.
            Conflict: Both sides changed something to different ends and `resolve` is not given; the
                error lists the `conflicts`. Or the branch is closed, `expect_effect` or
                `expect_head` does not hold, or `key` was used for another request.
        """
        self._refuse_if_proposing("merge")
        name, resolve = check_name(name, "name"), merge.check_resolve(resolve)
        meta = make_commit_metadata(
            self._actor, step=step, message=message, source=source, key=key, expect_head=expect_head
        )
        expected = check_effect(expect_effect)
        with self._open_commit(meta) as pending:
            pending.note(lambda: f"merge {name} {resolve}")
            done = Consequences()
            if not pending.repeats:
                done = merge.merge(
                    pending.writer, self._address, name, resolve, meta, self._visible
                )
            outcome = finish_with_outcome(
                pending, self._address, done, dry_run=bool(dry_run), expect_effect=expected
            )
        return self._embedded(outcome, wait)

    def discard(self, name: str, *, message: str | None = None, key: str | None = None) -> Branch:
        """Close a branch without merging it. The branch can still be read.

        Args:
            name: The branch to close.

        Returns:
            The closed branch.

        Raises:
            NotFound: There is no such branch.
            Conflict: The branch is closed already.
        """
        self._refuse_if_proposing("discard")
        address = self._address._replace(branch=check_name(name, "name"))
        meta = make_commit_metadata(self._actor, message=message, key=key)
        with self._locked() as (session, head):
            if is_repeat(session, head, meta.key, "discard", self._actor, name):
                return merge.discarded_by(session, address, meta)
            merge.close(session, address, "discarded", meta)
        return self._branch_called(name)

    def proposing(self) -> Self:
        """Make a copy of this memory whose commits wait for review.

        Returns:
            The copy. The receipt of each of its writes names a proposal.
        """
        return self._only_proposing()

    def proposals(
        self, status: str = "open", *, limit: int | None = None, after: Proposal | str | None = None
    ) -> list[Proposal]:
        """List the proposals that were made to this branch.

        Args:
            status: Which to list: open, accepted, rejected or any.
            limit: The most proposals to give. Default: all.
            after: To get the next page, the last proposal of the page before.

        Returns:
            The proposals, oldest first.

        Raises:
            NotFound: `after` names no proposal.
        """
        wanted = {"open": "open", "accepted": "merged", "rejected": "discarded", "any": None}
        if not isinstance(status, str) or status not in wanted:
            raise InvalidInput(f"status: {excerpt(status)} is not one of {', '.join(wanted)}")
        limit = None if limit is None else check_count(limit, "limit")
        last = after.name if isinstance(after, Proposal) else after
        with self._database.session(snapshot=True) as session:
            self._resolver(session, warn=True)
            listed = review.proposals_to(session, self._address)
            if last is not None:
                seen = review.find_proposal(session, self._address, check_name(last, "after"))
                listed = listed[listed.index(seen) + 1 :]
            page = [branch for branch in listed if wanted[status] in (None, branch.status)][:limit]
            return [
                review.read_proposal(session, self._address, branch, self._visible)
                for branch in page
            ]

    def proposal(self, name: str) -> Proposal:
        """Read one proposal.

        Args:
            name: The proposal's name, or the start of its id.

        Returns:
            The proposal, with what accepting it would change.

        Raises:
            NotFound: There is no such proposal.
        """
        with self._database.session(snapshot=True) as session:
            branch = review.find_proposal(session, self._address, check_name(name, "proposal"))
            return review.read_proposal(session, self._address, branch, self._visible)

    @checks_keywords
    def accept(
        self,
        name: str,
        *,
        resolve: Resolve | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        wait: bool = False,
    ) -> Outcome:
        """Merge a proposal. Its writes keep their actor, and the commit has this memory's actor.

        To accept exactly what was reviewed or nothing, give the proposal's `effect` as
        `expect_effect`.

        Args:
            name: The proposal's name, or the start of its id.

        Returns:
            The new commit, with what it changed.

        Raises:
            NotFound: There is no such proposal.
            Conflict: As for `merge`.
        """
        arguments = given(locals())
        arguments["name"] = self._proposal_branch(name)
        return self.merge(**arguments)

    def reject(self, name: str, *, message: str | None = None, key: str | None = None) -> Proposal:
        """Turn a proposal down. The proposal stays on record.

        Args:
            name: The proposal's name, or the start of its id.
            message: The reason.

        Returns:
            The rejected proposal.

        Raises:
            NotFound: There is no such proposal.
            Conflict: The proposal was accepted or rejected already.
        """
        closed = self.discard(self._proposal_branch(name), message=message, key=key)
        return self.proposal(closed.name)

    def _branch_called(self, name: str) -> Branch:
        return next(branch for branch in self.branches(closed=True) if branch.name == name)

    def _proposal_branch(self, name: str) -> str:
        with self._database.session() as session:
            return review.find_proposal(session, self._address, check_name(name, "proposal")).name
