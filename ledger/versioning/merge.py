"""Merging a branch into its parent, and closing branches.

A merge is planned first: which of the branch's writes and reverts to carry, and where they conflict
with what the parent has done since the fork (`conflicts.py`). The writes are then decided again on
the parent, in one commit.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import Literal, get_args

from ..base.display import excerpt
from ..db.session import Session
from ..errors import Conflict, InvalidInput
from ..format.records import CARRIED, CommitRecord, WritePosition, WriteRecord
from ..lineage.premises import fallen_after_merge
from ..model.commands import CommitMetadata
from ..model.rendering import arrow, clip, count
from ..model.results import ERASED, Closing, Link
from ..queries.many_scopes import Visible
from ..rules.intervals import remove, within
from ..store.aliases import links_in, read_links
from ..store.branches import PROPOSAL, Branch, branch_name, list_branches, parents_to_open
from ..store.declarations import read_declarations, vocabulary_of
from ..store.extraction_queue import follow_liveness, refuse_unfinished
from ..store.heads import BranchRef, Head, read_head
from ..store.hydration import read_commits
from ..store.idempotency_keys import PARTLY_MERGED, UsedKey, keys_after, save_key
from ..store.log import commit_records, commits_at, write_records
from ..store.reverts import (
    CommitSet,
    Revert,
    as_restated,
    liveness_changes,
    read_reverts,
    runs_of,
    undone_by,
)
from ..store.slots import linked_writes, slots_of
from ..writing.content_buffer import ContentBuffer
from ..writing.write_model_rebuild import drop_write_model
from ..writing.writer import Writer
from .conflicts import Clash, Sides, clash_in, interacting_groups
from .respelling import Respelling, Speller, holding, note_on_displaced
from .revert import Consequences, join, revert

Resolve = Literal["ours", "theirs", "latest"]


@dataclass
class Plan:
    """What a merge commit undoes in the parent, and the writes that it carries there.

    Those are the branch's from after commit `start`, but for what is `dead` on it.
    """

    theirs: Head
    start: int
    dead: CommitSet
    undoes: CommitSet = field(default_factory=CommitSet)
    writes: set[WriteRecord] = field(default_factory=set)
    aliases: list[WriteRecord] = field(default_factory=list)
    reverters: set[str] = field(default_factory=set)
    clashes: list[tuple[Clash, Sides]] = field(default_factory=list)
    declarations_left: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def check_resolve(resolve: object) -> Resolve | None:
    """Return the `resolve` argument of a merge, or raise `InvalidInput`."""
    for choice in (None, *get_args(Resolve)):
        if resolve == choice:
            return choice
    raise InvalidInput(f"resolve: {excerpt(resolve)} is not ours, theirs or latest")


def merge(
    writer: Writer,
    into: BranchRef,
    name: str,
    resolve: Resolve | None,
    meta: CommitMetadata,
    visible: Visible,
) -> Consequences:
    """Make the open commit the merge of branch `name`, and close that."""
    session, source = writer.session, into._replace(branch=name)
    theirs = _closable(session, source)
    if (parent := parents_to_open(session, theirs)[-1].name) != into.branch:
        raise InvalidInput(f"branch {excerpt(name)} merges into its parent, {excerpt(parent)}")
    refuse_unfinished(session, theirs, name)
    plan = plan_merge(session, writer.contents, writer.head, theirs)
    if plan.clashes and resolve is None:
        raise _conflict(name, [clash for clash, _ in plan.clashes])
    if resolve in ("ours", "theirs"):
        for _, sides in plan.clashes:
            _choose(plan, sides, sides.ours if resolve == "ours" else sides.theirs, writer)
    done = carry_out(writer, plan, name, visible)
    _carry_keys(writer, plan, meta.key)
    close(session, source, "merged", CommitMetadata(meta.actor, message=meta.message))
    return done


def carry_out(writer: Writer, plan: Plan, name: str, visible: Visible) -> Consequences:
    """Add the plan's reverts and writes to the open commit."""
    writer.mark(merges=name, reverters=sorted(plan.reverters) or None)
    writer.note(plan.notes + _notes_on_premises(writer, plan, visible))
    if plan.undoes:
        done = revert(writer, plan.undoes, plan.aliases)
    else:
        done = join(writer, plan.aliases) if plan.aliases else Consequences()
    writer.carry(sorted(plan.writes, key=_order))
    done.terms.append(plan.theirs.hash)
    return done


def _notes_on_premises(writer: Writer, plan: Plan, visible: Visible) -> list[str]:
    """Return a note for each premise of a merged write that no longer holds.

    A cascade leaves open branches alone, so such a write can reach the parent after it.
    """
    named = [
        (write.fact, Link.stored_as(link))
        for write in sorted((w for w in plan.writes if w.gives and w.derived_from), key=_order)
        for link in write.derived_from or ()
    ]
    if not named:
        return []
    links = {link for _, link in named}
    fallen = fallen_after_merge(
        writer.session, writer.head, plan.theirs, plan.start, links, visible
    )
    return [
        f"the premise {link.fact_id[:8]} of fact {fact[:8]} does not hold any more"
        for fact, link in named
        if link in fallen
    ]


def _carry_keys(writer: Writer, plan: Plan, own: str | None) -> None:
    """Copy the branch's keys to the merge. One whose writes were left out gives a conflict."""
    session, theirs = writer.session, plan.theirs
    if not (keys := keys_after(session, theirs, plan.start)):
        return
    carried = {(write.seq - CARRIED, write.n) for write in (*plan.writes, *plan.aliases)}
    writes = [w for w in write_records(session, theirs, plan.start, theirs.seq) if not w.restates]
    left_out = [write for write in writes if write.position not in carried]
    seqs, sources = {w.seq for w in left_out}, {w.source for w in left_out if w.basis}
    seqs |= plan.declarations_left
    for seq, undoes in read_reverts(session, theirs):
        shared = _before(undoes, writer.head.shared_with(theirs))
        if shared and not plan.undoes.covers(shared):
            seqs.add(seq)
    commits = {commit.seq: commit for commit in commits_at(session, theirs, {k.seq for k in keys})}
    for used in (used for used in keys if used.key != own):
        source = commits[used.seq].source
        partly = used.seq in seqs or plan.dead.has(used.seq) or (source and source in sources)
        fingerprint = PARTLY_MERGED if partly else used.fingerprint
        save_key(
            session, writer.head, used._replace(seq=writer.commit.seq, fingerprint=fingerprint)
        )


def close(session: Session, address: BranchRef, how: Closing, meta: CommitMetadata) -> None:
    """Close a branch with an empty commit, which says who closed it, when and why."""
    writer = Writer(session, address)
    _closable(session, address)
    writer.begin(meta)
    writer.mark(closes=how)
    writer.seal()
    writer.flush()
    drop_write_model(session, writer.head)
    follow_liveness(session, writer.head, CommitSet([(1, writer.head.seq + 1)]))


def discarded_by(session: Session, address: BranchRef, meta: CommitMetadata) -> Branch:
    """Return the branch that an earlier `discard` under the same key closed.

    Its name may be in use again. A key's fingerprint leaves out the message, as that may be erased,
    so the message is compared here.
    """
    main = read_head(session, BranchRef(address.scope))
    for branch in reversed(list_branches(session, main)):
        if branch.status == "discarded" and address.branch in (
            branch.name,
            branch.name.partition("~")[0],
        ):
            head = read_head(session, address._replace(branch=branch.name))
            [last] = read_commits(session, head, head.seq - 1, head.seq)
            if last.actor == meta.actor and last.message in (meta.message, ERASED):
                return branch
    raise UsedKey(str(meta.key), 0, "").conflict()


def plan_merge(session: Session, contents: ContentBuffer, ours: Head, theirs: Head) -> Plan:
    """Work out what merging `theirs` would do to `ours`, and where the two conflict."""
    fork = ours.shared_with(theirs)
    start, rejected, notes = _what_to_carry(session, theirs, fork)
    our_reverts = read_reverts(session, ours)
    their_reverts = [*read_reverts(session, theirs), Revert(theirs.seq + 1, rejected)]
    at_start = undone_by(their_reverts, start)
    our_dead, their_dead = undone_by(our_reverts), undone_by(their_reverts)

    # Its reverts of its own commits need no carrying: their writes are simply left behind.
    plan = Plan(theirs, start, their_dead, notes=notes)
    for seq, more in their_reverts:
        if seq > start and (shared := _before(more, fork)) and not their_dead.has(seq):
            plan.undoes.include(shared)
            [commit] = commits_at(session, theirs, [seq])
            plan.reverters.update(commit.reverters or [commit.actor])
    made = {commit.seq: commit for commit in commit_records(session, theirs, fork, theirs.seq)}
    since_fork = contents.translate(list(write_records(session, theirs, fork, theirs.seq)))
    own = [_as_carried(write, made[write.seq], fork) for write in since_fork]
    merged_reverts = [*our_reverts, Revert(ours.seq + 1, plan.undoes)]
    merged_dead = undone_by(merged_reverts)

    aliases = [write for write in own if write.op == "alias"]
    plan.aliases = [
        w for w in aliases if w.seq - CARRIED > start and not their_dead.has(w.seq - CARRIED, w.n)
    ]

    writes: list[WriteRecord] = []
    if ours.seq > fork or ours.vocabulary or aliases:
        turned = liveness_changes(session, theirs, at_start, their_dead)
        turned += liveness_changes(session, ours, our_dead, merged_dead)
        records = linked_writes(session, ours, slots_of(own) | slots_of(turned))
        left = CommitSet(writes={w.position for w in aliases} - {w.position for w in plan.aliases})
        reverts = [*merged_reverts, Revert(ours.seq + 2, left)]
        writes = _spelled_alike(session, contents, ours, reverts, records, own)
    as_there = as_restated(own)
    own = _with_former_ids([w for w in writes if w.seq > CARRIED] if writes else as_there, own)
    writes = [write for write in writes if write.seq < CARRIED]

    def carried(dead: CommitSet, after: int, end: int) -> set[WriteRecord]:
        there = ((write.seq - CARRIED, write) for write in own)
        return {w for seq, w in there if after < seq <= end and not dead.has(seq, w.n)}

    plan.writes = carried(their_dead, start, theirs.seq)
    if ours.vocabulary:
        displaced = _displaced_by_declarations(plan, as_there, merged_dead.live(writes), ours.now)
        plan.notes += note_on_displaced(contents, displaced)
    if theirs.vocabulary:
        _leave_declarations(session, plan, ours)
    if ours.seq == fork:
        return plan
    shared = [write for write in writes if write.seq <= fork]
    sides = Sides(
        base=set(at_start.live(shared)) | carried(at_start, fork, start),
        ours=set(our_dead.live(writes)),
        theirs=set(their_dead.live(shared)) | carried(their_dead, fork, theirs.seq),
        merged=set(merged_dead.live(writes)) | plan.writes,
    )
    found = ((clash_in(part, contents, ours.now), part) for part in interacting_groups(sides))
    plan.clashes = sorted(
        ((clash, part) for clash, part in found if clash), key=lambda pair: arrow(pair[0].ours[0])
    )
    return plan


def _displaced_by_declarations(
    plan: Plan, as_there: list[WriteRecord], ours: list[WriteRecord], moment: datetime
) -> list[str]:
    """The facts that would hold after the merge, had no declaration made its writes exclusive."""
    was = {write.position: write.exclusive for write in as_there}
    if all(write.exclusive <= was[write.position] for write in plan.writes):
        return []
    plain = (write._replace(exclusive=was[write.position]) for write in plan.writes)
    return sorted(
        holding([*ours, *plain], moment).keys() - holding([*ours, *plan.writes], moment).keys()
    )


def _leave_declarations(session: Session, plan: Plan, ours: Head) -> None:
    """Note the branch's own declarations, which only a pull can have put there. None is carried."""
    in_force = vocabulary_of(session, ours).predicates
    for seq, _, predicate in read_declarations(session, plan.theirs):
        if seq > plan.start and not plan.dead.has(seq) and predicate not in in_force:
            plan.declarations_left.add(seq)
            plan.notes.append(
                f"this leaves out the branch's declaration of {excerpt(predicate.name)} in "
                f"#{seq}; to keep it, declare it again"
            )


def _what_to_carry(session: Session, theirs: Head, fork: int) -> tuple[int, CommitSet, list[str]]:
    """The commit after which a merge carries the branch, those that it leaves out, and notes.

    What the branch has from a parent that was merged before it is not carried a second time. What
    it has from a discarded parent comes along, unless either is a proposal: a rejection stands.
    """
    start, rejected, notes = theirs.forked_at, CommitSet(), list[str]()
    is_proposal = branch_name(session, theirs).startswith(PROPOSAL)
    for parent in takewhile(lambda p: p.closed == "discarded", parents_to_open(session, theirs)):
        first = max(fork, parent.forked_at)
        if first < start:
            commits = count(start - first, "commit")
            if is_proposal or parent.name.startswith(PROPOSAL):
                rejected.include(CommitSet([(first + 1, start + 1)]))
                notes.append(
                    f"this leaves out {commits} of {excerpt(parent.name)}, which was turned down"
                )
            else:
                notes.append(
                    f"this brings {commits} of {excerpt(parent.name)}, which was discarded"
                )
            start = first
    return max(fork, start), rejected, notes


def _spelled_alike(
    session: Session,
    contents: ContentBuffer,
    ours: Head,
    reverts: list[Revert],
    records: list[WriteRecord],
    own: list[WriteRecord],
) -> list[WriteRecord]:
    """The writes of both sides, all in the form that the declarations give them once merged."""
    theirs = links_in([write for write in own if write.op == "alias"], contents)
    if not ours.vocabulary and not theirs:
        return as_restated([*records, *own])
    links, slots = [*read_links(session, ours), *theirs], slots_of([*records, *own])
    speller = Speller(read_declarations(session, ours), reverts, links)
    while True:
        forms = list(Respelling(contents, speller, [*records, *own]).forms().values())
        if slots_of(forms) <= slots:
            return forms
        records = linked_writes(session, ours, slots | slots_of(forms))
        slots |= slots_of([*forms, *records])


def _with_former_ids(forms: list[WriteRecord], stored: list[WriteRecord]) -> list[WriteRecord]:
    """Give each form the other ids that its fact had in the branch's `stored` records.

    The parent's log would not have them otherwise. Links and recorded reads name the fact by them,
    and an erasure has to take them too.
    """
    ids: dict[WritePosition, set[str]] = defaultdict(set)
    for record in (record for record in stored if not record.whole_slot):
        ids[record.target].update([record.fact, *(record.former_ids or ())])
    return [w._replace(former_ids=sorted(ids[w.position] - {w.fact}) or None) for w in forms]


def _before(undoes: CommitSet, fork: int) -> CommitSet:
    """The part of `undoes` that is in the commits up to `fork`."""
    return CommitSet(
        within(undoes.commits, 1, fork + 1), {w for w in undoes.writes if w[0] <= fork}
    )


def _as_carried(write: WriteRecord, commit: CommitRecord, fork: int) -> WriteRecord:
    if write.restates and write.restates[0] > fork:
        write = write._replace(restates=[write.restates[0] + CARRIED, write.restates[1]])
    first = {} if write.made_at else {"made_at": commit.recorded_at, "step": commit.step}
    return write._replace(seq=write.seq + CARRIED, **first)


def _order(write: WriteRecord) -> tuple[int, int]:
    return write.seq, write.n


def _choose(plan: Plan, sides: Sides, wanted: set[WriteRecord], writer: Writer) -> None:
    """Resolve one conflict, by leaving exactly the `wanted` writes live among its writes."""
    for write in sides.merged - wanted:
        if write in plan.writes:
            plan.writes.remove(write)
        else:
            plan.undoes.writes.add(_order(write))
    # What the parent has reverted is said again. That puts it last among the writes of its
    # instant, so those that came after it are said again too.
    again: set[datetime] = set()
    for write in sorted(wanted - plan.writes, key=_order):
        live = write in sides.merged or (write in sides.ours and _spare(plan.undoes, write, writer))
        if not live or write.said_at in again:
            again.add(write.said_at)
            plan.writes.add(write)
            if write.seq < CARRIED:
                plan.undoes.writes.add(_order(write))


def _spare(undoes: CommitSet, write: WriteRecord, writer: Writer) -> bool:
    """Take one write out of `undoes`, and return whether that is enough to keep it live."""
    undoes.writes.discard(_order(write))
    reverts = read_reverts(writer.session, writer.head)
    if not any(seq == write.seq for seq, _ in reverts) and remove(
        undoes.commits, runs_of([write.seq])
    ):
        fellows = write_records(writer.session, writer.head, write.seq - 1, write.seq)
        undoes.writes.update(_order(fellow) for fellow in fellows if fellow != write)
    return not undone_by([*reverts, Revert(writer.commit.seq, undoes)]).has(*_order(write))


def _closable(session: Session, address: BranchRef) -> Head:
    head, name = read_head(session, address), excerpt(address.branch)
    if head.branch == 0:
        raise InvalidInput("main has no parent, so it cannot be merged or discarded")
    if head.closed:
        raise Conflict(f"branch {name} was {head.closed} already")
    return head


def _conflict(name: str, clashes: list[Clash]) -> Conflict:
    def named(clash: Clash) -> str:
        return " / ".join(clip(arrow(fact), 60) for fact in clash.ours[:3])

    more = f"; and {len(clashes) - 3:,} more" if len(clashes) > 3 else ""
    listed = " ".join("; ".join(map(named, clashes[:3])).split())
    return Conflict(
        f"{excerpt(name)} and its parent have {count(len(clashes), 'conflict')}: {listed}{more}; "
        "resolve with ours, theirs or latest",
        clashes,
    )
