"""Import a Graphiti graph. Each episode becomes a commit, and each edge becomes a fact.

Graphiti records when an edge expired but not what replaced it, so that is inferred from times.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ....ledger.base.times import BEGINNING
from ..model import Entry, PlannedWrite, Skipped, Store, StoreContents, non_empty, parse_time

# Graphiti processes an episode in well under this time, so changes this close together are taken to
# come from the same episode.
_SAME_EPISODE = timedelta(minutes=5)

_CANNOT_TELL = [
    "Graphiti does not link an edge to its successor, so supersessions are inferred",
    "Graphiti does not record who added an episode, or what an edge said before it was changed",
]
_SUCCEEDED = "the old edge ends where the new one starts, and was retired as that came in"
_ALSO_SUCCEEDED = "it ends where a new edge starts, and was retired as that came in"
_RETIRED = "the episode lists this edge without being one of its sources"
_NO_END = "the edge expired with no invalid_at, so it ends when it expired"
_NO_START = "the edge has no valid_at, so it starts when it was said"

_MATCH_GROUP_IDS = "MATCH (n:{}) RETURN DISTINCT n.group_id"
_MATCH_ENTITY_IDS = "MATCH (n:Entity) WHERE n.group_id = $id RETURN n.uuid"
_MATCH_EPISODES = """
MATCH (e:Episodic) WHERE e.group_id = $id
RETURN e.uuid, e.name, e.content, e.entity_edges, e.created_at, e.valid_at
"""
_MATCH_EDGES = """
MATCH {} WHERE e.group_id = $id
RETURN e.uuid, a.name, e.name, b.name, e.fact, e.episodes, e.created_at, e.expired_at, e.valid_at,
       e.invalid_at, a.uuid, b.uuid
"""


class Graph(NamedTuple):
    """An open graph database.

    Attributes:
        query: Runs a Cypher query with parameters, and yields its rows.
        edge: The Cypher pattern that matches a fact, which differs between the databases.
    """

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
    """One of Graphiti's facts. `claim` and `wording` hold arguments for `remember`."""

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
        """When the fact began to hold: its own time, or else when it was said."""
        said_at = self.episodes[0].valid_at if self.episodes else None
        return self.valid_at or said_at or self.created_at


def store(connect: Callable[[], AbstractContextManager[Graph]]) -> Store:
    """Return the importer for the graph that `connect` opens. Each group is an owner."""

    def read(_: object) -> StoreContents:
        with connect() as graph:
            labels = ("Episodic", "Entity")
            groups = {
                row[0]
                for label in labels
                for row in graph.query(_MATCH_GROUP_IDS.format(label), {})
            }
            if None in groups:
                yield Skipped("nodes with no group_id", "Graphiti gives every node one")
            for group in sorted(groups - {None}):
                yield from _Group(graph, group).entries()

    return Store("graphiti", read, _CANNOT_TELL, has_owners=True)


class _Group:
    """The episodes and edges of one Graphiti group. Only one group is in memory at a time."""

    def __init__(self, graph: Graph, group: str) -> None:
        self._owner = group or "default"
        rows = graph.query(_MATCH_EPISODES, {"id": group})
        self._episodes = {
            uuid: _Episode(
                uuid, name, content, set(edges or ()), parse_time(created), parse_time(valid)
            )
            for uuid, name, content, edges, created, valid in rows
        }
        self._edges: list[_Edge] = []
        self._unlinked = {uuid for (uuid,) in graph.query(_MATCH_ENTITY_IDS, {"id": group})}
        rows = graph.query(_MATCH_EDGES.format(graph.edge), {"id": group})
        triples: set[tuple[str, str, str]] = set()
        for row in sorted(rows, key=lambda row: (parse_time(row[6]) or BEGINNING, row[0])):
            uuid, subject, predicate, target, fact, episodes = row[:6]
            created, expired, valid, invalid = map(parse_time, row[6:10])
            self._unlinked -= set(row[10:])
            claim = non_empty(subject=subject, predicate=predicate, object=target)
            wording: dict[str, Any] = non_empty(text=fact, metadata={"graphiti_id": uuid})
            # Graphiti may have several edges for one triple, which differ only in their text. All
            # but the first are stored by their text, so that they stay separate facts.
            if (subject, predicate, target) in triples and fact:
                wording["metadata"]["graphiti_target"] = claim.pop("object", None)
                claim["text"] = wording.pop("text")
            triples.add((subject, predicate, target))
            known = [
                self._episodes[e] for e in dict.fromkeys(episodes or ()) if e in self._episodes
            ]
            if known and known[0].uuid != episodes[0]:
                # The edge's first episode was removed, so the edge gets an entry of its own.
                known = []
            self._edges.append(
                _Edge(uuid, claim, wording, known, created or BEGINNING, expired, valid, invalid)
            )

    def entries(self) -> StoreContents:
        """Yield an entry for each episode, and for each edge or expiry that has no episode."""
        writes: dict[_Episode | _Edge, list[PlannedWrite]] = defaultdict(list)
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
                write = PlannedWrite("remember", edge.claim | edge.wording | dates)
                if (old := replaces.get(edge)) and not n:
                    write = write._replace(op="supersede", old=old.claim, inferred=_SUCCEEDED)
                elif not n and not edge.valid_at:
                    write = write._replace(inferred=_NO_START)
                if dates["valid_to"] == "forever" or dates["valid_to"] > edge.start:
                    writes[where].append(write)
                records[where] += not n

        successor = {old: new for new, old in replaces.items()}
        for edge, by in retired.items():
            # Superseding the edge has ended it already.
            if (new := successor.get(edge)) and (new in retired or not new.invalid_at):
                continue
            rule = (
                _ALSO_SUCCEEDED
                if not isinstance(by, _Episode) or edge.uuid not in by.edges
                else _RETIRED
            )
            ending = PlannedWrite("end", edge.claim | {"at": _end(edge)}, None, rule)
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
        """Infer what caused each edge to expire, and which new edge replaced it.

        Returns two dicts. The first maps an expired edge to the episode or edge that retired it, or
        to itself if it expired alone. The second maps a successor to the edge that it replaces. An
        edge that was created with its end already known is in neither.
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
            added_at = (edge.episodes[0] if edge.episodes else edge).created_at or edge.created_at
            other_episodes = [
                episode
                for episode in listing[edge.uuid]
                if episode not in edge.episodes
                and added_at < (episode.created_at or added_at) <= expired_at
            ]
            by = max(
                other_episodes, key=lambda episode: episode.created_at or added_at, default=None
            )
            successors = [
                new
                for new in (starting[edge.invalid_at] if edge.invalid_at else ())
                if new.created_at > edge.created_at
                and not (new.episodes and new.episodes[:1] == edge.episodes[:1])
                and (
                    new.episodes[:1] == [by]
                    if by
                    else abs(new.created_at - expired_at) < _SAME_EPISODE
                )
            ]
            successors.sort(key=lambda new: -_likeness(new, edge))
            if successors and (by or _likeness(successors[0], edge)):
                best = successors[0]
                retired[edge] = best.episodes[0] if best.episodes else best
                clear = len(successors) == 1 or _likeness(successors[1], edge) < _likeness(
                    best, edge
                )
                if clear and best not in replaces and best.claim != edge.claim:
                    replaces[best] = edge
            elif by or not edge.invalid_at or expired_at - edge.created_at >= _SAME_EPISODE:
                retired[edge] = by or edge
        return retired, replaces


def _end(edge: _Edge) -> datetime | None:
    return edge.invalid_at or edge.expired_at


def _likeness(one: _Edge, other: _Edge) -> int:
    """Score how much of their triples two edges share. The predicate counts most."""
    weights = {"predicate": 3, "subject": 2, "object": 2}
    return sum(
        w
        for part, w in weights.items()
        if part in one.claim and one.claim[part] == other.claim.get(part)
    )
