"""Proposals: branches that wait for a person to accept or reject them, and their review."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from ..base.display import excerpt
from ..db.session import Session
from ..errors import Conflict, InvalidInput, NotFound
from ..format.records import LogRecord
from ..model.commands import CommitMetadata
from ..model.entities import Alias
from ..model.results import Write
from ..queries.diff import Change, diff, diff_of_next
from ..queries.many_scopes import Visible
from ..store.branches import PROPOSAL, Branch, closed_above, list_branches
from ..store.extraction_queue import refuse_unfinished
from ..store.heads import MAIN, BranchRef, Head, read_head
from ..store.hydration import assemble, read_commits
from ..writing.writer import Rehearsal
from .conflicts import Clash
from .merge import carry_out, plan_merge
from .outcome import effect_of

Status = Literal["open", "accepted", "rejected"]
_STATUS: dict[str, Status] = {"open": "open", "merged": "accepted", "discarded": "rejected"}


@dataclass(frozen=True)
class Update:
    """What a proposal does to facts that are already known.

    Attributes:
        before: The changes in which those facts lose time.
        after: The changes that take their place. With none, the proposal only removes.
    """

    before: list[Change] = field(hash=False)
    after: list[Change] = field(hash=False)


@dataclass(frozen=True)
class Proposal:
    """Changes that wait for review, or have had one.

    While it is open and has no conflicts, it shows exactly what accepting it would do now.
    Otherwise it shows what it did on its own branch, and has no `effect`.

    Attributes:
        name: The name of its branch, such as `proposal/3f9a2c1b77e0`.
        status: `open`, `accepted` or `rejected`.
        actor: Who proposed it.
        proposed_at: When its first commit was recorded.
        message: The message of that commit.
        new: Those of the `changes` that add a fact and displace none.
        updates: The other `changes`, grouped by the fact that they lead to.
        conflicts: Where it conflicts with what has been committed since.
        decided_by: Who accepted or rejected it.
        decided_at: When they did.
        reason: Their message.
        changes: Every change to a fact, also by a revert or a new wording.
        writes: Every write that it stores, also those that change nothing.
        notes: What else a reviewer should know, such as a declaration that it undoes.
        effect: Pass this to `accept` as `expect_effect`, to get just what was reviewed.
        aliases: The names that it makes one entity.
    """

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
    changes: list[Change] = field(default_factory=list, hash=False)
    writes: list[Write] = field(default_factory=list, hash=False)
    notes: list[str] = field(default_factory=list, hash=False)
    effect: str | None = None
    aliases: list[Alias] = field(default_factory=list, hash=False)


def proposals_to(session: Session, address: BranchRef) -> list[Branch]:
    """Return the branches of the proposals that would be merged into this branch, oldest first."""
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


def find_proposal(session: Session, address: BranchRef, name: str) -> Branch:
    """Return a proposal's branch, by its name or the start of what follows `proposal/`."""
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


def read_proposal(
    session: Session, address: BranchRef, branch: Branch, visible: Visible
) -> Proposal:
    """Return the review of a proposal. The session must be a snapshot."""
    head = read_head(session, address._replace(branch=branch.name))
    commits = read_commits(session, head, head.forked_at, head.seq)
    first, last = commits[0], commits[-1]
    actors = ", ".join(dict.fromkeys(commit.actor for commit in commits if not commit.closes))
    status = _STATUS[head.closed or "open"]
    found = Proposal(branch.name, status, actors, first.recorded_at, first.message, [], [], [])
    found = replace(found, aliases=[alias for commit in commits for alias in commit.aliases])
    if head.closed:
        found = replace(found, decided_by=last.actor, decided_at=last.recorded_at)
        found = replace(found, reason=last.message)
    else:
        found = _as_if_accepted(session, address, head, found, visible)
    if found.effect is None:
        changes = diff(session, head, head.forked_at, head.seq).changes
        found = replace(found, changes=changes, writes=[w for c in commits for w in c.writes])
    new, updates = _grouped(found.changes)
    return replace(found, new=new, updates=updates)


def _as_if_accepted(
    session: Session, address: BranchRef, theirs: Head, found: Proposal, visible: Visible
) -> Proposal:
    """Make the merge that accepting would, by the same code, and store none of it."""
    records: list[LogRecord] = []
    writer = Rehearsal(session, address, seen=records.append)
    plan = plan_merge(session, writer.contents, writer.head, theirs)
    if plan.clashes:
        return replace(found, conflicts=[clash for clash, _ in plan.clashes], notes=plan.notes)
    try:
        refuse_unfinished(session, theirs, found.name)
        writer.begin(CommitMetadata(found.actor))
        done = carry_out(writer, plan, found.name, visible)
    except Conflict as error:
        return replace(found, notes=[*plan.notes, f"it cannot be accepted as it is: {error}"])
    commit = writer.as_it_stands()
    records.insert(0, commit._replace(merges=None, recorded_at=found.proposed_at))
    writer.contents.load_for(records)
    changes = diff_of_next(session, writer.head, records, writer.contents)
    [merged] = assemble(records, writer.contents)
    effect = effect_of(address, changes, done.terms)
    shown = {"changes": changes.changes, "writes": merged.writes, "notes": writer.notes}
    return replace(found, effect=effect, **shown)


def _grouped(changes: list[Change]) -> tuple[list[Change], list[Update]]:
    """Sort changes into new facts, and updates that pair what is lost with what replaces it."""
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
