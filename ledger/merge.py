"""Merging a branch into its parent, and closing branches."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

from .branches import branch_name, closed_above, list_branches
from .clashes import Clash, Sides, clash_in, tangles
from .database import Session
from .errors import Conflict, InvalidInput
from .heads import Address, Head, read_head
from .liveness import Revert, Undone, flipped, read_reverts, runs_of, undone_by
from .log import commit_records, commits_at, write_records
from .new_contents import NewContents
from .phrases import arrow, clip, count
from .rebuild import drop_tip
from .records import Closing, CommitRecord, WriteRecord
from .requests import Envelope
from .rules.spans import remove, within
from .slots import linked_writes, slots_of
from .sources import follow_liveness, refuse_unfinished
from .undo import Survivor, revert
from .values import excerpt
from .writer import Writer

Resolve = Literal["ours", "theirs", "latest"]

_KEEP_KEYS = """
INSERT INTO everwas.requests
SELECT scope, %(branch)s, key, %(seq)s, fingerprint FROM everwas.requests
WHERE scope = %(scope)s AND branch = %(theirs)s ON CONFLICT DO NOTHING
"""


@dataclass
class Plan:
    """What a merge commit undoes in the parent, and the writes that it carries there."""

    undoes: Undone
    writes: set[WriteRecord]
    reverters: set[str] = field(default_factory=set)
    clashes: list[tuple[Clash, Sides]] = field(default_factory=list)


def check_resolve(resolve: object) -> Resolve | None:
    for choice in (None, *get_args(Resolve)):
        if resolve == choice:
            return choice
    raise InvalidInput(f"resolve: {excerpt(resolve)} is not ours, theirs or latest")


def merge(
    writer: Writer, into: Address, name: str, resolve: Resolve | None, envelope: Envelope
) -> list[Survivor]:
    """Make the open commit the merge of branch `name`, and close that."""
    session, source = writer.session, into._replace(branch=name)
    theirs = _closable(session, source)
    parent = closed_above(list_branches(session, theirs), name)[1]
    if parent != into.branch:
        raise InvalidInput(f"branch {excerpt(name)} merges into its parent, {excerpt(parent)}")
    refuse_unfinished(session, theirs, name)
    plan = plan_merge(session, writer.contents, writer.head, theirs)
    if plan.clashes and resolve is None:
        raise _conflict(name, [clash for clash, _ in plan.clashes])
    if resolve in ("ours", "theirs"):
        for _, sides in plan.clashes:
            _choose(plan, sides, sides.ours if resolve == "ours" else sides.theirs, writer)

    writer.mark(merges=name, reverters=sorted(plan.reverters) or None)
    survivors = revert(writer, plan.undoes) if plan.undoes else []
    writer.carry(sorted(plan.writes, key=_order))
    session.rows(_KEEP_KEYS, writer.head.params(theirs=theirs.branch, seq=writer.commit.seq))
    close(session, source, "merged", Envelope(envelope.actor, message=envelope.message))
    return survivors


def close(session: Session, address: Address, how: Closing, envelope: Envelope) -> None:
    """A branch ends with an empty commit, which says who closed it, when and why."""
    writer = Writer(session, address)
    _closable(session, address)
    writer.begin(envelope)
    writer.mark(closes=how)
    writer.seal()
    writer.flush()
    drop_tip(session, writer.head)
    follow_liveness(session, writer.head, Undone([(1, writer.head.seq + 1)]))


def plan_merge(session: Session, contents: NewContents, ours: Head, theirs: Head) -> Plan:
    """What the branch has from a parent that was merged before it is not carried a second time."""
    fork = ours.shared_with(theirs)
    closed = closed_above(list_branches(session, theirs), branch_name(session, theirs))[0]
    forks = [theirs.forked_at, *(parent.forked_at for parent in closed)]
    merged = [parent.status == "merged" for parent in closed]
    start = max(fork, min(forks[: merged.index(True) + 1] if any(merged) else forks))
    our_reverts, their_reverts = read_reverts(session, ours), read_reverts(session, theirs)
    at_start = undone_by(their_reverts, start)
    our_dead, their_dead = undone_by(our_reverts), undone_by(their_reverts)

    # Its reverts of its own commits need no carrying: their writes are simply left behind.
    plan = Plan(Undone(), set())
    for seq, more in their_reverts:
        shared = Undone(within(more.commits, 1, fork + 1), {w for w in more.writes if w[0] <= fork})
        if seq > start and shared and not their_dead.has(seq):
            plan.undoes.include(shared)
            [commit] = commits_at(session, theirs, [seq])
            plan.reverters.update(commit.reverters or [commit.actor])
    since_fork = contents.translate(list(write_records(session, theirs, fork, theirs.seq)))
    made = {commit.seq: commit for commit in commit_records(session, theirs, fork, theirs.seq)}

    def carried(dead: Undone, after: int, end: int) -> set[WriteRecord]:
        return {_as_carried(w, made[w.seq]) for w in dead.live(since_fork) if after < w.seq <= end}

    plan.writes = carried(their_dead, start, theirs.seq)
    if ours.seq == fork:
        return plan

    merged_dead = undone_by([*our_reverts, Revert(ours.seq + 1, plan.undoes)])
    turned = flipped(session, theirs, at_start, their_dead) + flipped(
        session, ours, our_dead, merged_dead
    )
    writes = linked_writes(session, ours, slots_of(since_fork) | slots_of(turned))
    shared = [write for write in writes if write.seq <= fork]
    sides = Sides(
        base=set(at_start.live(shared)) | carried(at_start, fork, start),
        ours=set(our_dead.live(writes)),
        theirs=set(their_dead.live(shared)) | carried(their_dead, fork, theirs.seq),
        merged=set(merged_dead.live(writes)) | plan.writes,
    )
    found = ((clash_in(part, contents, ours.now), part) for part in tangles(sides))
    plan.clashes = sorted(
        ((clash, part) for clash, part in found if clash), key=lambda pair: arrow(pair[0].ours[0])
    )
    return plan


# Both sides number their commits on from the fork. So that the branch's writes can be told from
# the parent's, and fold after them as they will once carried, they are numbered from here.
_CARRIED = 2**62


def _as_carried(write: WriteRecord, commit: CommitRecord) -> WriteRecord:
    first = {} if write.made_at else {"made_at": commit.recorded_at, "step": commit.step}
    return write._replace(seq=write.seq + _CARRIED, **first)


def _order(write: WriteRecord) -> tuple[int, int]:
    return write.seq, write.n


def _choose(plan: Plan, sides: Sides, wanted: set[WriteRecord], writer: Writer) -> None:
    """Leave exactly the `wanted` writes live among those of one clash."""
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
            if write.seq < _CARRIED:
                plan.undoes.writes.add(_order(write))


def _spare(undoes: Undone, write: WriteRecord, writer: Writer) -> bool:
    """Take one write out of `undoes`, and return whether that is enough to keep it live."""
    undoes.writes.discard(_order(write))
    reverts = read_reverts(writer.session, writer.head)
    if not any(seq == write.seq for seq, _ in reverts) and remove(
        undoes.commits, runs_of([write.seq])
    ):
        fellows = write_records(writer.session, writer.head, write.seq - 1, write.seq)
        undoes.writes.update(_order(fellow) for fellow in fellows if fellow != write)
    return not undone_by([*reverts, Revert(writer.commit.seq, undoes)]).has(*_order(write))


def _closable(session: Session, address: Address) -> Head:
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
