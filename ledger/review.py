"""Proposals: branches of one commit that wait for a person to merge or discard them."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from .branches import Branch, closed_above, list_branches
from .clashes import Clash
from .commits import read_commits
from .database import Session
from .diff import Change, diff
from .draft import PROPOSAL
from .errors import InvalidInput, NotFound
from .heads import MAIN, Address, read_head
from .merge import plan_merge
from .new_contents import NewContents
from .values import excerpt

Status = Literal["open", "accepted", "rejected"]
_STATUS: dict[str, Status] = {"open": "open", "merged": "accepted", "discarded": "rejected"}


@dataclass(frozen=True)
class Update:
    """What a proposal does to something already known. With nothing in `after`, it removes it."""

    before: list[Change] = field(hash=False)
    after: list[Change] = field(hash=False)


@dataclass(frozen=True)
class Proposal:
    """Changes that `actor` proposed. `conflicts` are those with what has been committed since."""

    name: str
    status: Status
    actor: str
    proposed_at: datetime
    message: str | None
    new: list[Change] = field(hash=False)
    updates: list[Update] = field(hash=False)
    conflicts: list[Clash] = field(hash=False)
    decided_by: str | None = None
    decided_at: datetime | None = None
    reason: str | None = None


def proposals_to(session: Session, address: Address) -> list[Branch]:
    branches = list_branches(session, read_head(session, address))
    return [
        branch
        for branch in branches
        if branch.name.startswith(PROPOSAL)
        and branch.head > branch.forked_at
        and address.branch in (branch.parent, _destination(branches, branch))
    ]


def _destination(branches: list[Branch], branch: Branch) -> str | None:
    return branch.parent if branch.parent == MAIN else closed_above(branches, branch.name)[1]


def find_proposal(session: Session, address: Address, name: str) -> Branch:
    """By its name, or by the start of what follows `proposal/`."""
    prefix = PROPOSAL + name.removeprefix(PROPOSAL)
    found = [
        b
        for b in proposals_to(session, address)
        if b.name.startswith(prefix) and prefix != PROPOSAL
    ]
    found = [branch for branch in found if branch.name == prefix] or found
    if len(found) > 1:
        names = [branch.name for branch in found]
        raise InvalidInput(f"{excerpt(name)} fits several proposals: {', '.join(names[:5])}")
    if not found:
        raise NotFound(f"there is no proposal {excerpt(name)} for {excerpt(address.branch)}")
    return found[0]


def read_proposal(session: Session, address: Address, branch: Branch) -> Proposal:
    head = read_head(session, address._replace(branch=branch.name))
    commits = read_commits(session, head, head.forked_at, head.seq)
    first, last = commits[0], commits[-1]
    new, updates = _grouped(diff(session, head, head.forked_at, head.seq).changes)
    conflicts: list[Clash] = []
    if not head.closed:
        parent = read_head(session, address)
        plan = plan_merge(session, NewContents(session, parent), parent, head)
        conflicts = [clash for clash, _ in plan.clashes]
    actors = ", ".join(dict.fromkeys(commit.actor for commit in commits if not commit.closes))
    status = _STATUS[head.closed or "open"]
    proposal = Proposal(
        branch.name, status, actors, first.recorded_at, first.message, new, updates, conflicts
    )
    if not head.closed:
        return proposal
    return replace(
        proposal, decided_by=last.actor, decided_at=last.recorded_at, reason=last.message
    )


def _grouped(changes: list[Change]) -> tuple[list[Change], list[Update]]:
    updates: dict[str, Update] = {}
    for change in changes:
        if change.kind == "invalidated":
            successor = change.by.id if change.by else change.fact_id
            updates.setdefault(successor, Update([], [])).before.append(change)
    new: list[Change] = []
    for change in changes:
        if change.kind == "created" and change.fact_id not in updates:
            new.append(change)
        elif change.kind != "invalidated":
            updates.setdefault(change.fact_id, Update([], [])).after.append(change)
    return new, list(updates.values())
