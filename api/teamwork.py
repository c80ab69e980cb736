"""The part of `Memory` for working beside others: locks, tags, branches and review."""

import re
from contextlib import AbstractContextManager
from typing import Any, Self, Unpack, cast

from ..ledger import branches, merge, review
from ..ledger.branches import Branch, Tag
from ..ledger.errors import InvalidInput, NotFound
from ..ledger.heads import lock_head
from ..ledger.leases import Lease, check_leases, leasing
from ..ledger.merge import Resolve
from ..ledger.points import Point
from ..ledger.requests import make_envelope
from ..ledger.review import Proposal
from ..ledger.times import Duration, read_duration
from ..ledger.undo import Outcome, conclude
from ..ledger.values import check_name, excerpt
from .handle import Handle
from .writes import Stamp, check_keywords


class Teamwork(Handle):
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

    def tag(self, name: str, at: Point | None = None) -> Tag:
        """Give a commit, by default the head, a name that never moves."""
        self._refuse_if_proposing("tag")
        name = branches.check_label(name)
        with self._reading() as locator:
            place = locator.place(at, "at")
        if not place.head.seq:
            raise NotFound(f"scope {excerpt(self._address.scope)} has no commit to tag")
        with self._database.writing(self._address.scope) as session:
            now = lock_head(session, self._address).now
            branches.create_tag(session, place.head, place.seq, name, self._actor, now)
            tag = cast(Tag, branches.find_tag(session, place.head, name))
        self._runtime.wake(self._address.scope)
        return tag

    def tags(self) -> list[Tag]:
        """All the scope's tags."""
        with self._reading(warn=True) as at:
            return branches.list_tags(at.session, at.head)

    def branch(self, name: str, at: Point | None = None) -> Self:
        """Start a branch at a point, by default the head, and return its memory."""
        self._refuse_if_proposing("branch")
        name = branches.check_label(name)
        with self._reading() as locator:
            place = locator.place(at, "at")
        with self._database.writing(self._address.scope) as session:
            own = lock_head(session, self._address)
            parent = own if place.head.branch == own.branch else place.head
            branches.create_branch(session, parent, place.seq, name, self._actor, own.now)
        self._runtime.wake(self._address.scope)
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
        **stamp: Unpack[Stamp],
    ) -> Outcome:
        """Bring a branch of this one in as one commit, and close it.

        Where both have changed something to different ends, this raises `Conflict`, unless
        `resolve` keeps `ours`, or `theirs`, or both so that the `latest` said prevails.
        """
        self._refuse_if_proposing("merge")
        check_keywords("merge", stamp, Stamp)
        name, resolve = check_name(name, "name"), merge.check_resolve(resolve)
        envelope = make_envelope(self._actor, **cast(Any, stamp))
        with self._drafting(envelope) as draft:
            draft.note(lambda: f"merge {name} {resolve}")
            survivors = []
            if not draft.repeats:
                survivors = merge.merge(draft.writer, self._address, name, resolve, envelope)
            return conclude(draft, survivors, dry_run=bool(dry_run))

    def discard(self, name: str, *, message: str | None = None) -> Branch:
        """Close a branch without merging it. It can still be read."""
        self._refuse_if_proposing("discard")
        address = self._address._replace(branch=check_name(name, "name"))
        envelope = make_envelope(self._actor, message=message)
        with self._database.writing(address.scope) as session:
            merge.close(session, address, "discarded", envelope)
            check_leases(self._database, session, self._actor)
        self._runtime.wake(address.scope)
        return self._branch_called(name)

    def proposing(self) -> Self:
        """This memory, except that each commit waits for review. Its receipt names the proposal."""
        other = self._on(self._address.branch)
        other._proposing = True
        return other

    def proposals(self, status: str = "open") -> list[Proposal]:
        """Those made to this branch, oldest first: `open`, `accepted`, `rejected` or `any`."""
        wanted = {"open": "open", "accepted": "merged", "rejected": "discarded", "any": None}
        if not isinstance(status, str) or status not in wanted:
            raise InvalidInput(f"status: {excerpt(status)} is not one of {', '.join(wanted)}")
        with self._database.session() as session:
            return [
                review.read_proposal(session, self._address, branch)
                for branch in review.proposals_to(session, self._address)
                if wanted[status] in (None, branch.status)
            ]

    def proposal(self, name: str) -> Proposal:
        """One proposal, by its name or the start of its id."""
        with self._database.session() as session:
            branch = review.find_proposal(session, self._address, check_name(name, "proposal"))
            return review.read_proposal(session, self._address, branch)

    def accept(
        self, name: str, *, resolve: Resolve | None = None, **stamp: Unpack[Stamp]
    ) -> Outcome:
        """Merge a proposal. Its writes keep their actor, and the commit has this one."""
        check_keywords("accept", stamp, Stamp)
        return self.merge(self._proposal_branch(name), resolve=resolve, **stamp)

    def reject(self, name: str, *, message: str | None = None) -> Proposal:
        """Discard a proposal, with the reason as `message`."""
        return self.proposal(self.discard(self._proposal_branch(name), message=message).name)

    def _branch_called(self, name: str) -> Branch:
        return next(branch for branch in self.branches(closed=True) if branch.name == name)

    def _proposal_branch(self, name: str) -> str:
        with self._database.session() as session:
            return review.find_proposal(session, self._address, check_name(name, "proposal")).name
