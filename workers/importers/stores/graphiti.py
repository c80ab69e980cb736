"""Graphiti: episodes become steps, and edges facts. What retired an edge has to be inferred."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ....ledger.base.times import BEGINNING
from ..model import Entry, Found, Said, Skipped, Store, moment, present

# Graphiti handles one episode well within this, so times this close belong to the same one.
_AT_ONCE = timedelta(minutes=5)

_CANNOT_TELL = [
    "Graphiti does not link an edge to its successor, so supersessions are inferred",
    "Graphiti does not record who added an episode, or what an edge said before it was changed",
]
_SUCCEEDED = "the old edge ends where the new one starts, and was retired as that came in"
_ALSO_SUCCEEDED = "it ends where a new edge starts, and was retired as that came in"
_RETIRED = "the episode lists this edge without being one of its sources"
_NO_END = "the edge expired with no invalid_at, so it ends when it expired"
_NO_START = "the edge has no valid_at, so it starts when it was said"

_GROUPS = "MATCH (n:{}) RETURN DISTINCT n.group_id"
_ENTITIES = "MATCH (n:Entity) WHERE n.group_id = $id RETURN n.uuid"
_EPISODES = """
MATCH (e:Episodic) WHERE e.group_id = $id
RETURN e.uuid, e.name, e.content, e.entity_edges, e.created_at, e.valid_at
"""
_EDGES = """
MATCH {} WHERE e.group_id = $id
RETURN e.uuid, a.name, e.name, b.name, e.fact, e.episodes, e.created_at, e.expired_at, e.valid_at,
       e.invalid_at, a.uuid, b.uuid
"""


class Graph(NamedTuple):
    """`edge` is the pattern that matches a fact, which differs between the databases."""

    query: Callable[[str, dict[str, Any]], Iterator[Any]]
    edge: str


@dataclass(eq=False)
class _Episode:
    uuid: str
    name: str | None
    content: str | None
    edges: set[str]
    created_at: datetime | None
    valid_at: datetime | None


@dataclass(eq=False)
class _Edge:
    uuid: str
    claim: dict[str, Any]
    wording: dict[str, Any]
    episodes: list[_Episode]
    created_at: datetime
    expired_at: datetime | None
    valid_at: datetime | None
    invalid_at: datetime | None

    @property
    def start(self) -> datetime:
        said_at = self.episodes[0].valid_at if self.episodes else None
        return self.valid_at or said_at or self.created_at


def store(connect: Callable[[], AbstractContextManager[Graph]]) -> Store:
    def read(_: object) -> Found:
        with connect() as graph:
            labels = ("Episodic", "Entity")
            groups = {row[0] for label in labels for row in graph.query(_GROUPS.format(label), {})}
            if None in groups:
                yield Skipped("nodes with no group_id", "Graphiti gives every node one")
            for group in sorted(groups - {None}):
                yield from _Group(graph, group).entries()

    return Store("graphiti", read, _CANNOT_TELL, has_owners=True)


class _Group:
    """One group is held in memory at a time."""

    def __init__(self, graph: Graph, group: str) -> None:
        self._owner = group or "default"
        rows = graph.query(_EPISODES, {"id": group})
        self._episodes = {
            uuid: _Episode(uuid, name, content, set(edges or ()), moment(created), moment(valid))
            for uuid, name, content, edges, created, valid in rows
        }
        self._edges: list[_Edge] = []
        self._unlinked = {uuid for (uuid,) in graph.query(_ENTITIES, {"id": group})}
        rows = graph.query(_EDGES.format(graph.edge), {"id": group})
        triples: set[tuple[str, str, str]] = set()
        for row in sorted(rows, key=lambda row: (moment(row[6]) or BEGINNING, row[0])):
            uuid, subject, predicate, target, fact, episodes = row[:6]
            created, expired, valid, invalid = map(moment, row[6:10])
            self._unlinked -= set(row[10:])
            claim = present(subject=subject, predicate=predicate, object=target)
            wording: dict[str, Any] = present(text=fact, metadata={"graphiti_id": uuid})
            # Graphiti may have several edges for one triple, which only their words tell apart.
            if (subject, predicate, target) in triples and fact:
                wording["metadata"]["graphiti_target"] = claim.pop("object", None)
                claim["text"] = wording.pop("text")
            triples.add((subject, predicate, target))
            known = [
                self._episodes[e] for e in dict.fromkeys(episodes or ()) if e in self._episodes
            ]
            if known and known[0].uuid != episodes[0]:
                known = []  # Its first episode was removed, so it comes in by itself.
            self._edges.append(
                _Edge(uuid, claim, wording, known, created or BEGINNING, expired, valid, invalid)
            )

    def entries(self) -> Found:
        writes: dict[_Episode | _Edge, list[Said]] = defaultdict(list)
        records: dict[_Episode | _Edge, int] = defaultdict(int)
        retired, replaces = self._retirements()
        for edge in self._edges:
            by = retired.get(edge)
            if by is None and edge.invalid_at and edge.invalid_at <= edge.start:
                yield Skipped(f"edge {edge.uuid}", "it ends before it starts")
                continue
            for n, where in enumerate(edge.episodes or [edge]):
                until = edge.expired_at if by is edge else by and by.created_at
                over = until is None or (where.created_at or BEGINNING) > until
                dates = {"valid_from": edge.start, "valid_to": (over and _end(edge)) or "forever"}
                said = Said("remember", edge.claim | edge.wording | dates)
                if (old := replaces.get(edge)) and not n:
                    said = said._replace(op="supersede", old=old.claim, inferred=_SUCCEEDED)
                elif not n and not edge.valid_at:
                    said = said._replace(inferred=_NO_START)
                if dates["valid_to"] == "forever" or dates["valid_to"] > edge.start:
                    writes[where].append(said)
                records[where] += not n

        successor = {old: new for new, old in replaces.items()}
        for edge, by in retired.items():
            if (new := successor.get(edge)) and (new in retired or not new.invalid_at):
                continue
            rule = (
                _ALSO_SUCCEEDED
                if not isinstance(by, _Episode) or edge.uuid not in by.edges
                else _RETIRED
            )
            ending = Said("end", edge.claim | {"at": _end(edge)}, None, rule)
            if by is not edge:
                writes[by].append(ending)
            else:
                ending = ending._replace(inferred=None if edge.invalid_at else _NO_END)
                yield Entry(
                    self._owner, f"{edge.uuid} expired", edge.expired_at, [ending], records=0
                )

        for episode in self._episodes.values():
            step, message = episode.name or episode.uuid, f"Graphiti episode {episode.uuid}"
            count, source = 1 + records[episode], episode.content or None
            yield Entry(
                self._owner,
                episode.uuid,
                episode.created_at,
                writes[episode],
                step,
                None,
                source,
                message,
                count,
            )
        for edge in self._edges:
            if records[edge]:
                yield Entry(self._owner, edge.uuid, edge.created_at, writes[edge])
        yield from (Skipped(f"entity {uuid}", "it has no edge") for uuid in sorted(self._unlinked))

    def _retirements(self) -> tuple[dict[_Edge, "_Episode | _Edge"], dict[_Edge, _Edge]]:
        """What each edge was retired along with, and the edge that each successor replaces.

        An edge that came with its end is in neither, and one that expired alone has itself.
        """
        listing: dict[str, list[_Episode]] = defaultdict(list)
        for episode in self._episodes.values():
            for uuid in episode.edges:
                listing[uuid].append(episode)
        starting: dict[datetime | None, list[_Edge]] = defaultdict(list)
        for edge in self._edges:
            starting[edge.valid_at].append(edge)

        retired: dict[_Edge, _Episode | _Edge] = {}
        replaces: dict[_Edge, _Edge] = {}
        for edge in (edge for edge in self._edges if edge.expired_at):
            expired_at = edge.expired_at or BEGINNING
            born = (edge.episodes[0] if edge.episodes else edge).created_at or edge.created_at
            strangers = [
                episode
                for episode in listing[edge.uuid]
                if episode not in edge.episodes
                and born < (episode.created_at or born) <= expired_at
            ]
            by = max(strangers, key=lambda episode: episode.created_at or born, default=None)
            heirs = [
                new
                for new in (starting[edge.invalid_at] if edge.invalid_at else ())
                if new.created_at > edge.created_at
                and not (new.episodes and new.episodes[:1] == edge.episodes[:1])
                and (
                    new.episodes[:1] == [by] if by else abs(new.created_at - expired_at) < _AT_ONCE
                )
            ]
            heirs.sort(key=lambda new: -_likeness(new, edge))
            if heirs and (by or _likeness(heirs[0], edge)):
                heir = heirs[0]
                retired[edge] = heir.episodes[0] if heir.episodes else heir
                clear = len(heirs) == 1 or _likeness(heirs[1], edge) < _likeness(heir, edge)
                if clear and heir not in replaces and heir.claim != edge.claim:
                    replaces[heir] = edge
            elif by or not edge.invalid_at or expired_at - edge.created_at >= _AT_ONCE:
                retired[edge] = by or edge
        return retired, replaces


def _end(edge: _Edge) -> datetime | None:
    return edge.invalid_at or edge.expired_at


def _likeness(one: _Edge, other: _Edge) -> int:
    weights = {"predicate": 3, "subject": 2, "object": 2}
    return sum(
        w
        for part, w in weights.items()
        if part in one.claim and one.claim[part] == other.claim.get(part)
    )
