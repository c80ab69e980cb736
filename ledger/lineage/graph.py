"""The graph below some facts: the writes that were derived from them, or exposed to them.

It is walked outwards, a level at a time, through the tables `links` and `shown`. So it costs in
proportion to what it finds, however large the ledger is.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from ..base.canonical_json import canonical
from ..base.display import excerpt
from ..base.times import format_short, format_timestamp
from ..db.session import Session, array
from ..queries.many_scopes import Visible
from ..store.heads import BranchRef, read_head
from .reads import first_showings
from .scope_log import Said, ScopeLog

Level = Literal["derived", "exposed"]

_OF_SCOPES = "WHERE scope = ANY (%(scopes)s::integer[])"
_SELECT_SCOPES = f"SELECT scope, name, id FROM everwas.directory {_OF_SCOPES}"
_SELECT_AGED_OUT = f"""
SELECT scope, reads_since FROM everwas.scopes {_OF_SCOPES} AND reads_since IS NOT NULL
"""
_SELECT_SLOTS_BY_PREMISE = """
SELECT scope, slot FROM everwas.links WHERE premise = ANY (%(facts)s::uuid[]) ORDER BY premise
"""
_SELECT_SLOTS_BY_RUN = """
SELECT scope, slot FROM jsonb_to_recordset(%(runs)s::jsonb) r (name text, since timestamptz)
JOIN everwas.writes ON run = r.name COLLATE "C" AND shown_until >= r.since
"""


class Node(NamedTuple):
    """A fact, by the id that it has now."""

    log: ScopeLog
    fact: str


class Edge(NamedTuple):
    """A write that rests on a fact: it names the fact, or else its run had been shown the fact."""

    premise: Node
    said: Said
    kind: Level


def node_of(said: Said) -> Node:
    return Node(said.log, said.record.fact)


def _in_order(edge: Edge) -> tuple[str, tuple[int, int]]:
    return edge.said.log.head.scope_name, edge.said.record.position


class Graph:
    """The part of the ledger that has been walked. It reads main in each scope that it comes to.

    Args:
        session: A snapshot.
        visible: Which scopes it may enter.
        step: For a cascade, its label. What that step has reverted counts as its seeds.
    """

    def __init__(self, session: Session, visible: Visible, step: str | None = None) -> None:
        self.edges: dict[Node, list[Edge]] = {}  # Those below each fact that has been expanded.
        self.seeds: list[Said] = []
        self.slots: dict[int, set[str]] = defaultdict(set)  # Those that the indexes led to.
        self.runs: dict[str, datetime] = {}  # Each with the first time that it was shown a fact.
        self.logs: dict[int, ScopeLog | None] = {}
        self._session, self._visible, self._step = session, visible, step
        self._ids: dict[int, str] = {}
        self._reads_since: dict[int, datetime] = {}
        self._by_link: dict[tuple[str, str], list[Said]] = defaultdict(list)
        self._by_run: dict[str, list[Said]] = defaultdict(list)

    def start_in(self, logs: Iterable[ScopeLog]) -> None:
        """Use these logs for their scopes. One may be of a branch, or have writes to undo."""
        self.logs |= (given := {log.head.scope: log for log in logs})
        self._open(given)

    def nodes(self, log: ScopeLog, facts: Iterable[str]) -> list[Node]:
        """Return the nodes of facts of a scope that has been entered."""
        self.add(log.load_facts(listed := list(facts)))
        return [Node(log, now) for fact in listed for now in sorted(log.current_ids(fact))]

    def add(self, writes: Iterable[Said]) -> None:
        """Index writes that a log has just loaded."""
        for said in writes:
            own = self._ids[said.log.head.scope]
            for link in said.record.derived_from or ():
                self._by_link[link[:-33] or own, link[-32:]].append(said)
            if said.record.run and said.record.shown_until:
                self._by_run[said.record.run].append(said)
            self.seeds += [said] * said.is_seed

    def expand(self, nodes: Iterable[Node], level: Level) -> list[Edge]:
        """Find the edges below those of `nodes` that are new, and return them."""
        fresh = [node for node in dict.fromkeys(nodes) if node not in self.edges]
        named = [(node, fact) for node in fresh for fact in node.log.known_as(node.fact)]
        if not named:
            return []
        self._load(_SELECT_SLOTS_BY_PREMISE, {"facts": array({fact for _, fact in named})})
        found = [
            Edge(node, said, "derived")
            for node, fact in named
            for said in self._by_link.get((self._ids[node.log.head.scope], fact), ())
        ]
        found += self._exposures(named) if level == "exposed" else []
        self.edges |= {node: [] for node in fresh}
        # A write that both names a fact and was shown it has the one edge, as derived.
        unique = {(edge.premise, edge.said): edge for edge in reversed(found)}
        for edge in sorted(unique.values(), key=_in_order):
            self.edges[edge.premise].append(edge)
        return [edge for node in fresh for edge in self.edges[node]]

    def names(self, node: Node) -> set[str]:
        """The links by which another scope's writes can name a node."""
        return {f"{self._ids[node.log.head.scope]}:{f}" for f in node.log.known_as(node.fact)}

    def notes_on_aged_reads(self) -> list[str]:
        """Say so if a scope with a fact in the graph has lost some of its recorded reads."""
        reached = {node.log.head.scope: node.log.head.scope_name for node in self.edges}
        return [
            f"the recorded reads of {excerpt(reached[scope])} from before {format_short(since)} "
            "have been aged out, so what they exposed cannot be found"
            for scope, since in self._reads_since.items()
            if scope in reached
        ]

    def _exposures(self, named: list[tuple[Node, str]]) -> list[Edge]:
        nodes: dict[tuple[int, str], list[Node]] = defaultdict(list)
        for node, fact in named:
            nodes[node.log.head.scope, fact].append(node)
        showings, earlier = first_showings(self._session, nodes), dict[str, datetime]()
        for each in showings:
            if each.run not in self.runs or each.at < self.runs[each.run]:
                self.runs[each.run] = earlier[each.run] = each.at
        if runs := [{"name": run, "since": format_timestamp(at)} for run, at in earlier.items()]:
            self._load(_SELECT_SLOTS_BY_RUN, {"runs": canonical(runs)})
        return [
            Edge(node, said, "exposed")
            for each in showings
            for said in self._by_run.get(each.run, ())
            if each.at <= (said.record.shown_until or each.at)
            and each.only_actor in (None, said.record.actor)
            for node in nodes[each.scope, each.fact]
            if not (node.log is said.log and node.fact in said.repairs)
        ]

    def _load(self, sql: str, params: dict[str, str]) -> None:
        """Load the slots that a statement gives, each with its scope."""
        slots: dict[int, set[str]] = defaultdict(set)
        for scope, slot in self._session.rows(sql, params):
            slots[scope].add(slot)
        self._open(slots.keys() - self.logs.keys())
        for scope, own in slots.items():
            if log := self.logs.get(scope):
                self.slots[scope] |= own
                self.add(log.load(own))

    def _open(self, scopes: Iterable[int]) -> None:
        if not (numbers := [str(scope) for scope in scopes]):
            return
        params = {"scopes": array(numbers)}
        self._reads_since.update(self._session.rows(_SELECT_AGED_OUT, params))
        for scope, name, scope_id in self._session.rows(_SELECT_SCOPES, params):
            self._ids[scope] = scope_id or f"#{scope}"
            if scope not in self.logs:
                head = read_head(self._session, BranchRef(name)) if self._visible(name) else None
                self.logs[scope] = head and ScopeLog(self._session, head, step=self._step)


def reach(
    graph: Graph, start: Iterable[Node], level: Level, passes: Callable[[Said], bool]
) -> dict[Node, Edge | None]:
    """Return all the facts below `start`, nearest first, each with the edge that first led to it.

    The walk goes on through the writes that `passes` accepts.
    """
    found: dict[Node, Edge | None] = dict.fromkeys(start)
    frontier = list(found)
    while frontier:
        graph.expand(frontier, level)
        edges = (edge for node in frontier for edge in graph.edges[node])
        fitting = (e for e in edges if passes(e.said) and level in (e.kind, "exposed"))
        frontier = []
        for edge in fitting:
            if (below := node_of(edge.said)) not in found:
                found[below] = edge
                frontier.append(below)
    return found
