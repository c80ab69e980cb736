"""Reading one slot, now and as of a past time."""

import random
from collections.abc import Iterator

from bench import Bench
from common import Call, expect, medians
from contenders.langgraph_store import LangGraph
from contenders.mem0_store import Mem0
from contenders.ours import Everwas
from contenders.plain import Plain
from contenders.store import Store
from corpus import history, moment, triple
from report import Table, at_most, duration, under

ROUNDS, VERSIONS, STEP, SCOPE = 20, 5, 10, "scope"
NOW, PAST = "everwas", "everwas, as of a past time"


def slot(bench: Bench) -> Iterator[Table]:
    slots, calls, rng = bench.size(1_000, 2 * STEP), bench.size(100, 20), random.Random(1)
    peers: dict[str, Store] = {
        "plain SELECT": bench.open(Plain, slots=True),
        "LangGraph": bench.open(LangGraph),
    }
    if not bench.fast:
        peers["mem0, by id"] = bench.open(Mem0, corpus=bench.corpus, history=False)
    for store in peers.values():
        for version in range(VERSIONS):
            store.replace(SCOPE, [triple(n, version) for n in range(slots)])
        store.vacuum()
    ours = bench.open(Everwas)
    ours.load({SCOPE: history(slots, VERSIONS, STEP)})
    chosen = rng.choices(range(slots), k=ROUNDS * calls)

    def reader(name: str, store: Store) -> Call:
        def question(n: int) -> tuple[dict[str, str], dict[str, object]]:
            if name != PAST:
                return triple(n, VERSIONS - 1), {}
            version = rng.randrange(VERSIONS - 1)
            commit = (version * slots + n) // STEP + 1
            return triple(n, version), {"as_of": moment(commit + rng.random())}

        left = iter(list(map(question, chosen)))

        def read() -> None:
            fact, when = next(left)
            expect(store.read(SCOPE, fact["subject"], **when), fact["object"], name)

        return read

    stores = peers | {NOW: ours, PAST: ours}
    taken = medians({name: reader(name, store) for name, store in stores.items()}, ROUNDS, calls)

    table = Table(
        "Read one slot",
        f"{ROUNDS} rounds of {calls} calls, to {slots:,} slots at random. Each slot has had "
        f"{VERSIONS} values, and every answer is checked. A past time is a `datetime`.",
    )
    targets = {NOW: under(1), PAST: at_most(1.5)}
    for name, median in taken.items():
        ratio = median / taken["LangGraph"]
        table.add(name, duration(median), ratio, "times LangGraph's", targets.get(name))
    ratio = taken[PAST] / taken[NOW]
    table.add(PAST, duration(taken[PAST]), ratio, "times our present read", at_most(1.5))
    table.compare(NOW, taken[NOW], {name: taken[name] for name in peers})
    yield table
