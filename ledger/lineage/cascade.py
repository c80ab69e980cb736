"""Planning a cascade: which writes are left without support once some others are taken back.

A fact is *in doubt* if the incident reaches it. Support is then built from the ground up: a write
stands if none of its premises is in doubt or unsupported, and a fact is supported if a write of it
stands. Whatever never comes to stand falls, so a circle of writes cannot hold itself up.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..db.session import Session, array
from ..queries.many_scopes import Visible
from ..queries.selection import Selection
from ..store.branches import list_branches
from ..store.extraction_queue import drawn_from
from ..store.heads import BranchRef, Head, read_head
from ..store.log import IN_SEGMENT, query_segments
from ..store.reverts import CommitSet, liveness_changes, read_reverts, runs_of, undone_by
from ..store.slots import linked_writes, slots_of
from .conversations import notes_on_conversations
from .graph import Graph, Level, Node, node_of, reach
from .scope_log import Said, ScopeLog

# The commits that do nothing but hold the given number of writes.
_SELECT_PLAIN_COMMITS = f"""
SELECT c.seq FROM unnest(%(seqs)s::bigint[], %(counts)s::integer[]) wanted (at_seq, count),
LATERAL (
    SELECT seq FROM everwas.commits
    WHERE {IN_SEGMENT} AND seq = at_seq AND reverts IS NULL AND drops IS NULL AND merges IS NULL
      AND NOT EXISTS (SELECT FROM everwas.writes
                      WHERE {IN_SEGMENT} AND seq = at_seq AND n = count + 1 OFFSET 0)
    LIMIT 1) c
"""
# A writer that names a premise of another scope holds this lock, shared, until it commits.
PREMISES_LOCK = 1702258036
_AWAIT_DERIVING_WRITERS = f"SELECT pg_advisory_xact_lock({PREMISES_LOCK}, %(scope)s)"


class Start(NamedTuple):
    """Where a cascade starts in one branch: what it reverts there, and what it retracts."""

    head: Head
    undoes: CommitSet
    retracts: Sequence[str] = ()


@dataclass
class Plan:
    """What is left to do, by scope.

    Attributes:
        undoes: The commits and writes to revert.
        to_retract: The scopes in which a fact that is to be retracted still has some time.
        heads: The head of each scope that it starts in or changes, when this was planned.
        reached: The number of each scope that has a fact which falls.
        branches: The open branches and proposals with writes that rest on such a fact.
        notes: What the cascade could not see.
    """

    undoes: dict[str, CommitSet] = field(default_factory=dict)
    to_retract: set[str] = field(default_factory=set)
    heads: dict[str, Head] = field(default_factory=dict)
    reached: set[int] = field(default_factory=set)
    branches: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def plan_cascade(
    session: Session, starts: Sequence[Start], level: Level, step: str, visible: Visible
) -> Plan:
    """Work out what a cascade under the label `step` has still to revert. Give it a snapshot."""
    graph, plan = Graph(session, visible, step), Plan()
    for head, undoes, _ in starts:
        undoes.include(drawn_from(session, head, undoes))
    logs = [ScopeLog(session, head, step=step, undoes=undoes) for head, undoes, _ in starts]
    graph.start_in(logs)
    retracted: set[Node] = set()
    for log, start in zip(logs, starts, strict=True):
        turned = liveness_changes(session, log.head, log.dead_before, log.dead_after)
        turned += liveness_changes(session, log.head, CommitSet(), start.undoes)
        graph.add(log.load(slots_of(turned)))
        retracted.update(graph.nodes(log, start.retracts))
        if not log.dead_now.covers(start.undoes):
            plan.undoes[log.head.scope_name] = start.undoes

    doubted: set[Node] = set()
    while more := ({node_of(s) for s in graph.seeds if s.supports} | retracted) - doubted:
        doubted.update(reach(graph, more, level, lambda said: said.supports))
    fallen, lost = _without_support(graph, doubted, retracted)

    by_log: dict[ScopeLog, list[Said]] = defaultdict(list)
    # The cascade's own retraction stands, whatever its run had been shown.
    own = {log: Selection(step).pick(session, log.head) for log in {n.log for n in retracted}}
    for said in (said for said in fallen if not said.is_seed):
        if not (
            said.record.op == "retract" and own.get(said.log, CommitSet()).has(said.record.seq)
        ):
            by_log[said.log].append(said)
    for log, writes in sorted(by_log.items(), key=lambda pair: pair[0].head.scope_name):
        undoes = plan.undoes.setdefault(log.head.scope_name, CommitSet())
        undoes.include(_as_commits(session, log.head, writes))
    plan.to_retract = {n.log.head.scope_name for n in retracted if n.log.spans_of(n.fact)}
    plan.heads = {log.head.scope_name: log.head for log in (*logs, *by_log)}
    plan.reached = {node.log.head.scope for node in lost}
    plan.branches = _branches_left(session, graph, lost)
    plan.notes = graph.notes_on_aged_reads() if level == "exposed" else []
    plan.notes += notes_on_conversations(session, graph, lost, visible)
    return plan


def await_deriving_writers(session: Session, scopes: set[int]) -> None:
    """Wait for each write in flight that has checked a premise in one of these scopes."""
    for scope in scopes:
        session.rows(_AWAIT_DERIVING_WRITERS, {"scope": scope})
        session.commit_so_far()


def _without_support(
    graph: Graph, doubted: set[Node], retracted: set[Node]
) -> tuple[list[Said], set[Node]]:
    """Return the writes that fall, and the facts that are left with none that stands."""
    unsupported = Counter(edge.said for node in doubted for edge in graph.edges[node])
    givers = (said for node in doubted for said in node.log.givers.get(node.fact, ()))
    standing = [said for said in givers if not unsupported[said]]
    lost = set(doubted)
    while standing:
        said = standing.pop()
        if (
            said.supports
            and not said.is_seed
            and (node := node_of(said)) in lost
            and node not in retracted
        ):
            lost.remove(node)
            for edge in graph.edges[node]:
                unsupported[edge.said] -= 1
                standing += [] if unsupported[edge.said] else [edge.said]
    return [said for said, count in unsupported.items() if count], lost


def _as_commits(session: Session, head: Head, writes: list[Said]) -> CommitSet:
    """Name a whole commit where all of it falls, and otherwise its single writes."""
    counts = Counter(said.record.seq for said in writes)
    asked = {"seqs": array(map(str, counts)), "counts": array(map(str, counts.values()))}
    whole = {seq for (seq,) in query_segments(session, head, _SELECT_PLAIN_COMMITS, **asked)}
    return CommitSet(
        runs_of(whole), {s.record.position for s in writes if s.record.seq not in whole}
    )


def _branches_left(session: Session, graph: Graph, lost: set[Node]) -> dict[str, list[str]]:
    """Find the other open branches on which a write of their own rests on a lost fact."""
    links = {link for node in lost for link in graph.names(node)}
    links |= {link[-32:] for link in links}
    found = defaultdict[str, list[str]](list)
    for scope, slots in graph.slots.items():
        log = graph.logs[scope]
        for branch in list_branches(session, log.head)[1:] if log and lost else ():
            if log is None or branch.status != "open":
                continue
            head = read_head(session, BranchRef(log.head.scope_name, branch.name))
            writes = undone_by(read_reverts(session, head)).live(
                linked_writes(session, head, slots)
            )
            if head.branch != log.head.branch and any(
                not links.isdisjoint(write.derived_from or ()) or write.run in graph.runs
                for write in writes
                if write.seq > head.forked_at
            ):
                found[head.scope_name].append(branch.name)
    return dict(found)
