"""The impact of a fact: who was shown it, and what was written because of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..db.session import Session
from ..format.records import EventRecord
from ..model.results import Fact
from ..queries.blame import claims_at, events_of, fact_after
from ..queries.many_scopes import Visible
from ..store.heads import Head
from .graph import Graph, Level, Node, reach
from .reads import Read, ReadSelection, reads_of_facts
from .scope_log import Said, ScopeLog


@dataclass(frozen=True, kw_only=True)
class Dependence:
    """How a fact was first reached: by a write of it that rests on another fact.

    Attributes:
        scope: The scope of the fact that was reached.
        fact_id: Its id.
        premise_scope: The scope of the fact that it rests on.
        premise_id: That fact's id.
        kind: `derived` if the write names the premise, or `exposed` if its run had been shown it.
        seq: The commit that holds the write.
        actor: Who made the write.
        run: The write's run, if it has one.
    """

    scope: str
    fact_id: str
    premise_scope: str
    premise_id: str
    kind: Level
    seq: int
    actor: str
    run: str | None


@dataclass(frozen=True, kw_only=True)
class Impact:
    """All that came of some facts, in every scope. Text that was copied outside a run is not seen.

    Attributes:
        facts: The facts that were asked about, unless they have been erased.
        derived: The facts that have a live write which names one of those, or one of these, as a
            premise. The nearest come first.
        exposed: The further facts that are reached if having been shown a fact counts as a link.
        reads: The recorded reads that showed any of all these facts, oldest first.
        tree: For each derived and exposed fact, also an erased one, the link that first reached it.
        notes: What could not be seen.
    """

    facts: list[Fact] = field(hash=False)
    derived: list[Fact] = field(hash=False)
    exposed: list[Fact] = field(hash=False)
    reads: list[Read] = field(hash=False)
    tree: list[Dependence] = field(hash=False)
    notes: list[str] = field(hash=False)


def impact_of(
    session: Session, head: Head, facts: Sequence[str], visible: Visible, reader: str | None = None
) -> Impact:
    """Walk the graph below facts of one branch. With `reader`, list only that actor's reads."""
    graph, start = _graph_from(session, head, facts, visible)
    # This expands each fact by both kinds of edge, and the second walk reuses that.
    everything = reach(graph, start, "exposed", _gives)
    derived = reach(graph, start, "derived", _gives)
    exposed = {node: edge for node, edge in everything.items() if node not in derived}
    shown = ((n.log.head.scope, fact) for n in everything for fact in n.log.known_as(n.fact))
    read = _read_facts(session, everything)
    return Impact(
        facts=[read[node] for node in dict.fromkeys(start) if node in read],
        derived=[read[node] for node, edge in derived.items() if edge and node in read],
        exposed=[read[node] for node in exposed if node in read],
        reads=reads_of_facts(session, shown, ReadSelection(actor=reader)),
        tree=[
            Dependence(
                scope=node.log.head.scope_name,
                fact_id=node.fact,
                premise_scope=edge.premise.log.head.scope_name,
                premise_id=edge.premise.fact,
                kind=edge.kind,
                seq=edge.said.record.seq,
                actor=edge.said.record.actor,
                run=edge.said.record.run,
            )
            for node, edge in (derived | exposed).items()
            if edge
        ],
        notes=graph.notes_on_aged_reads(),
    )


def derived_from(
    session: Session, head: Head, facts: Sequence[str], visible: Visible
) -> list[Fact]:
    """Return the facts that were derived from these, which may be erased, however indirectly."""
    graph, start = _graph_from(session, head, facts, visible)
    below = [node for node, edge in reach(graph, start, "derived", _gives).items() if edge]
    read = _read_facts(session, below)
    return [read[node] for node in below if node in read]


def current_facts(session: Session, head: Head, facts: Iterable[str], seq: int) -> list[Fact]:
    """Read facts from the log as commit `seq` left them, without those that are erased."""
    events: dict[str, list[EventRecord]] = defaultdict(list)
    for event in events_of(session, head, facts, seq):
        events[event.fact].append(event)
    claims = claims_at(session, head, list(events), seq)
    return [fact_after(head, c, events[c.id], head.now) for c in claims if not c.erased]


def _graph_from(
    session: Session, head: Head, facts: Sequence[str], visible: Visible
) -> tuple[Graph, list[Node]]:
    graph = Graph(session, visible)
    graph.start_in([log := ScopeLog(session, head)])
    return graph, graph.nodes(log, facts)


def _gives(said: Said) -> bool:
    return said.record.gives


def _read_facts(session: Session, nodes: Iterable[Node]) -> dict[Node, Fact]:
    by_log: dict[ScopeLog, list[str]] = defaultdict(list)
    for log, fact in nodes:
        by_log[log].append(fact)
    return {
        Node(log, fact.id): fact
        for log, facts in by_log.items()
        for fact in current_facts(session, log.head, facts, log.seq)
    }
