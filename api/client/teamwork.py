"""The part of `Memory` for working beside others: locks, tags, branches and review."""

import re
from contextlib import AbstractContextManager
from typing import Any, Self, Unpack, cast

from ...ledger.base.display import excerpt
from ...ledger.base.times import Duration, read_duration
from ...ledger.base.validation import check_count, check_name
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.model.commands import make_commit_metadata
from ...ledger.queries.points import Point
from ...ledger.store import branches
from ...ledger.store.branches import Branch, Tag
from ...ledger.store.idempotency_keys import check_key, is_repeat, spell_points
from ...ledger.store.leases import Lease, leasing
from ...ledger.versioning import merge
from ...ledger.versioning import proposals as review
from ...ledger.versioning.merge import Resolve
from ...ledger.versioning.outcome import Outcome, check_effect, finish_with_outcome
from ...ledger.versioning.proposals import Proposal
from ...ledger.versioning.revert import Consequences
from .base import MemoryBase
from .writes import Stamp, check_keywords


class Teamwork(MemoryBase):
    def lock(
        self, name: str, *, ttl: Duration = 60, wait: Duration | None = None
    ) -> AbstractContextManager[Lease]:
        """Hold the scope's lock called `name` for a block, and for `ttl` unless it is renewed.

        It keeps out only those who ask for the same name, who give up after `wait`. Once it has
        run out, a commit made within the block raises `Locked`.
        """
        seconds = self._runtime.settings.lock_timeout if wait is None else 0.0
        if wait and not re.fullmatch(r"0+(\.0*)? ?[a-z]*", str(wait)):
            seconds = read_duration(wait, "wait").total_seconds()
        scope = self._address.scope
        return leasing(self._database, scope, check_name(name, "name"), self._actor, ttl, seconds)

    def tag(self, name: str, at: Point | None = None, *, key: str | None = None) -> Tag:
        """Give a commit, by default the head, a name that never moves."""
        self._refuse_if_proposing("tag")
        name, key = branches.check_label(name), check_key(key)
        with self._reading() as locator:
            place = locator.place(at, "at")
        if not place.head.seq:
            raise NotFound(f"scope {excerpt(self._address.scope)} has no commit to tag")
        with self._locked() as (session, head):
            if not is_repeat(session, head, key, "tag", self._actor, name, spell_points([at])):
                branches.create_tag(session, place.head, place.seq, name, self._actor, head.now)
            return cast(Tag, branches.find_tag(session, place.head, name))

    def tags(self) -> list[Tag]:
        """All the scope's tags."""
        with self._reading(warn=True) as at:
            return branches.list_tags(at.session, at.head)

    def branch(self, name: str, at: Point | None = None, *, key: str | None = None) -> Self:
        """Start a branch at a point, by default the head, and return its memory."""
        self._refuse_if_proposing("branch")
        name, key = branches.check_label(name), check_key(key)
        with self._reading() as locator:
            place = locator.place(at, "at")
        with self._locked() as (session, own):
            if not is_repeat(session, own, key, "branch", self._actor, name, spell_points([at])):
                parent = own if place.head.branch == own.branch else place.head
                branches.create_branch(session, parent, place.seq, name, self._actor, own.now)
        return self._on(name)

    def branches(self, *, closed: bool = False) -> list[Branch]:
        """The scope's open branches, and with `closed` the merged and discarded ones too."""
        with self._reading(warn=True) as at:
            found = branches.list_branches(at.session, at.head)
        return [branch for branch in found if closed or branch.status == "open"]

    def merge(
        self,
        name: str,
        *,
        resolve: Resolve | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
        **stamp: Unpack[Stamp],
    ) -> Outcome:
        """Bring a branch of this one in as one commit, and close it.

        Where both have changed something to different ends, this raises `Conflict`, unless
        `resolve` keeps `ours`, or `theirs`, or both so that the `latest` said prevails.
        """
        self._refuse_if_proposing("merge")
        check_keywords("merge", stamp, Stamp)
        name, resolve = check_name(name, "name"), merge.check_resolve(resolve)
        meta = make_commit_metadata(self._actor, **cast(Any, stamp))
        expected = check_effect(expect_effect)
        with self._open_commit(meta) as pending:
            pending.note(lambda: f"merge {name} {resolve}")
            done = Consequences()
            if not pending.repeats:
                done = merge.merge(pending.writer, self._address, name, resolve, meta)
            return finish_with_outcome(
                pending, self._address, done, dry_run=bool(dry_run), expect_effect=expected
            )

    def discard(self, name: str, *, message: str | None = None, key: str | None = None) -> Branch:
        """Close a branch without merging it. It can still be read."""
        self._refuse_if_proposing("discard")
        address = self._address._replace(branch=check_name(name, "name"))
        meta = make_commit_metadata(self._actor, message=message, key=key)
        with self._locked() as (session, head):
            if is_repeat(session, head, meta.key, "discard", self._actor, name):
                return merge.discarded_by(session, address, meta)
            merge.close(session, address, "discarded", meta)
        return self._branch_called(name)

    def proposing(self) -> Self:
        """This memory, except that each commit waits for review. Its receipt names the proposal."""
        other = self._on(self._address.branch)
        other._proposing = True
        return other

    def proposals(
        self, status: str = "open", *, limit: int | None = None, after: Proposal | str | None = None
    ) -> list[Proposal]:
        """Those made to this branch, oldest first: `open`, `accepted`, `rejected` or `any`.

        To page, give a `limit`, and the last proposal received, or its name, as `after`.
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
            return [review.read_proposal(session, self._address, branch) for branch in page]

    def proposal(self, name: str) -> Proposal:
        """One proposal, by its name or the start of its id."""
        with self._database.session(snapshot=True) as session:
            branch = review.find_proposal(session, self._address, check_name(name, "proposal"))
            return review.read_proposal(session, self._address, branch)

    def accept(
        self,
        name: str,
        *,
        resolve: Resolve | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
        **stamp: Unpack[Stamp],
    ) -> Outcome:
        """Merge a proposal. Its writes keep their actor, and the commit has this one.

        Give the reviewed proposal's `effect` as `expect_effect`, and it does that or nothing.
        """
        check_keywords("accept", stamp, Stamp)
        held_to: dict[str, Any] = {"dry_run": dry_run, "expect_effect": expect_effect}
        return self.merge(self._proposal_branch(name), resolve=resolve, **held_to, **stamp)

    def reject(self, name: str, *, message: str | None = None, key: str | None = None) -> Proposal:
        """Discard a proposal, with the reason as `message`."""
        closed = self.discard(self._proposal_branch(name), message=message, key=key)
        return self.proposal(closed.name)

    def _branch_called(self, name: str) -> Branch:
        return next(branch for branch in self.branches(closed=True) if branch.name == name)

    def _proposal_branch(self, name: str) -> str:
        with self._database.session() as session:
            return review.find_proposal(session, self._address, check_name(name, "proposal")).name
