"""Bulk import of one file."""

from collections.abc import Iterator
from itertools import count

from bench import Bench
from common import Call, expect, medians, save
from contenders.event_store import EventSourcing
from contenders.ours import Everwas
from contenders.plain import Plain
from contenders.store import Store
from corpus import history
from report import Table, over, rate

ROUNDS, VERSIONS, STEP = 3, 2, 1000


def importing(bench: Bench) -> Iterator[Table]:
    slots = bench.size(10_000, 10)
    rows, path = slots * VERSIONS, bench.folder() / "history.jsonl"
    save(path, history(slots, VERSIONS, STEP))
    peers: dict[str, Store] = {
        "plain COPY": bench.open(Plain),
        "eventsourcing": bench.open(EventSourcing, functions=False),
        "eventsourcing, database functions": bench.open(EventSourcing),
    }
    ours = bench.open(Everwas, workers=False)

    def importer(store: Store) -> Call:
        scopes = count()
        return lambda: store.import_file(f"scope {next(scopes)}", path)

    stores = peers | {"everwas": ours}
    taken = medians({name: importer(store) for name, store in stores.items()}, ROUNDS, 1)
    for name, store in peers.items():
        expect(store.count(), ROUNDS * rows, f"the rows in {name}")
    steps = [step for n in range(ROUNDS) for step in ours.scope(f"scope {n}").steps()]
    expect(sum(step.created for step in steps), ROUNDS * rows, "the facts in everwas")
    events = sum(step.created + step.invalidated for step in steps) // ROUNDS

    table = Table(
        f"Bulk import of {rows:,} rows",
        f"Rows a second, in {ROUNDS} rounds, from one JSON Lines file. A row is one event for "
        f"eventsourcing, which saves 1,000 at a time. Half of them replace a value, so everwas "
        f"stores {events:,} events. Its projections are left for later.",
    )
    best = min(taken[name] for name in peers if name.startswith("eventsourcing"))
    for name in stores:
        target = over(1) if name == "everwas" else None
        of = "of eventsourcing's best rate"
        table.add(name, rate(taken[name] / rows), best / taken[name], of, target)
    table.compare("everwas", taken["everwas"], {name: taken[name] for name in peers})
    yield table
