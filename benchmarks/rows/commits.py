"""Many writes to a commit."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from bench import Bench
from common import backend_seconds, expect, turns
from contenders.event_store import EventSourcing
from contenders.langgraph_store import LangGraph
from contenders.ours import Everwas, EverwasCallByCall
from contenders.store import Store, Triple
from corpus import triple
from report import Table, duration, over

WRITES, COMMITS = 100, 5  # In a commit, and in a turn.


def _turn(store: Store, commits: list[list[Triple]]) -> tuple[float, float, float]:
    """Return the seconds that a commit takes: on the clock, in the client, and in the server."""
    before = backend_seconds(store.url)
    start, client = time.perf_counter(), time.process_time()
    for facts in commits:
        store.replace("scope", facts)
    clock, client = time.perf_counter() - start, time.process_time() - client
    server = sum(now - before.get(pid, 0) for pid, now in backend_seconds(store.url).items())
    return clock / len(commits), client / len(commits), server / len(commits)


def hundred(bench: Bench) -> Iterator[Table]:
    rounds = bench.size(20, 3)
    slots = rounds * COMMITS * WRITES
    peers: dict[str, Store] = {
        "LangGraph, no index": bench.open(LangGraph),
        "eventsourcing": bench.open(EventSourcing, functions=False),
        "eventsourcing, database functions": bench.open(EventSourcing),
    }
    ours = {
        "everwas, `remember_many`": bench.open(Everwas, workers=False),
        "everwas, `remember` for each": bench.open(EverwasCallByCall, workers=False),
    }
    stores = peers | ours
    for version, what in enumerate(("new slots", "replacements")):
        facts = [triple(n, version) for n in range(slots)]
        commits = [facts[n : n + WRITES] for n in range(0, slots, WRITES)]
        taken: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        for name in turns(stores, rounds):
            done = len(taken[name]) * COMMITS
            taken[name].append(_turn(stores[name], commits[done : done + COMMITS]))
        medians = {
            name: [statistics.median(column) for column in zip(*each, strict=True)]
            for name, each in taken.items()
        }

        table = Table(
            f"{WRITES} {what} to a commit",
            f"{rounds} rounds of {COMMITS} commits. everwas's projections are left for later.",
            "A commit on the clock, in the client, in the server",
        )
        clock = {name: times[0] for name, times in medians.items()}
        best = min(clock[name] for name in peers if name.startswith("eventsourcing"))
        for name, times in medians.items():
            shown, target = ", ".join(map(duration, times)), over(1) if name in ours else None
            table.add(name, shown, best / clock[name], "of eventsourcing's best rate", target)
        for name in ours:
            table.compare(name, clock[name], {peer: clock[peer] for peer in peers})
        yield table

    for name, store in stores.items():
        kept = 2 * slots if name.startswith("eventsourcing") else slots
        expect(store.count(), kept, f"the facts in {name}")
    for store in ours.values():
        expect(store.read("scope", "person 0"), triple(0, 1)["object"], "the last value")
