"""Writes until a vector search can find them, one at a time and in batches."""

from collections.abc import Iterator
from functools import partial

from bench import Bench
from common import Call, check, expect, medians
from contenders.langgraph_store import LangGraph
from contenders.mem0_store import Mem0
from contenders.ours import Everwas
from contenders.store import Store
from report import Table, at_least, over, rate

ROUNDS, BATCH, SCOPE = 5, 100, "scope"
OURS, SINGLE, BATCHED = "everwas", "one at a time", f"in batches of {BATCH}"
DEFERRED = "one at a time, with one wait after the last"


def until_searchable(bench: Bench) -> Iterator[Table]:
    yield _measure(
        bench,
        0,
        "Writes until searchable, in a new scope",
        "everwas builds no graph for so small a scope. The targets are against the peers' default, "
        "HNSW, and their figures without it are there too.",
    )
    held = bench.size(6_000)
    yield _measure(
        bench,
        held,
        f"Writes until searchable, in a scope of {held:,} facts",
        "The peers have HNSW, as everwas has in a scope of over 5,000.",
    )


def _measure(bench: Bench, held: int, title: str, note: str) -> Table:
    corpus, ours = bench.corpus, bench.open(Everwas, corpus=bench.corpus)
    stores: dict[str, Store] = {}
    if not bench.fast:
        stores["mem0"] = bench.open(Mem0, corpus=corpus, graph=True)
        stores["LangGraph"] = bench.open(LangGraph, corpus=corpus, graph=True)
    rivals = list(stores)
    if not bench.fast and not held:
        stores["mem0, no graph, history not kept"] = bench.open(Mem0, corpus=corpus, history=False)
        stores["LangGraph, no graph"] = bench.open(LangGraph, corpus=corpus)
    peers, stores[OURS] = list(stores), ours
    if before := corpus.texts(held):
        for store in stores.values():
            store.fill({SCOPE: before})

    single_writes = bench.size(50, 10)
    sizes = {SINGLE: single_writes, BATCHED: BATCH * bench.size(2), DEFERRED: single_writes}
    texts = {form: [corpus.texts(size) for _ in range(ROUNDS)] for form, size in sizes.items()}
    last: list[tuple[Store, str]] = []

    def turn(store: Store, form: str, rounds: Iterator[list[str]]) -> None:
        these, step = next(rounds), BATCH if form == BATCHED else 1
        if form == DEFERRED:
            for text in these:
                ours.scope(SCOPE).remember(text)
            ours.ledger.catch_up(SCOPE)
        else:
            for start in range(0, len(these), step):
                store.put(SCOPE, these[start : start + step])
        last.append((store, these[-1]))

    def found(name: str) -> None:
        store, text = last.pop()
        check(text in store.search(SCOPE, text), f"{name}: the last text is not found")

    cases = [(name, form) for form in (SINGLE, BATCHED) for name in stores] + [(OURS, DEFERRED)]
    calls: dict[str, Call] = {
        f"{name}, {form}": partial(turn, stores[name], form, iter(texts[form]))
        for name, form in cases
    }
    taken = medians(calls, ROUNDS, 1, after=found)
    each = {(name, form): taken[f"{name}, {form}"] / sizes[form] for name, form in cases}
    for name, store in stores.items():
        written = sum(ROUNDS * sizes[form] for who, form in cases if who == name)
        expect(store.count(), held + written, f"the texts in {name}")

    table = Table(
        title,
        f"{ROUNDS} rounds. A call ends when its vectors are stored, which for everwas is after "
        f"`catch_up`. {note}",
    )
    for name, form in cases:
        like = BATCHED if form == BATCHED else SINGLE
        best = min((each[rival, like] for rival in rivals), default=None)
        target = None if name != OURS else at_least(3) if form == BATCHED else over(1)
        ratio, label = best and best / each[name, form], f"{name}, {form}"
        table.add(label, rate(each[name, form]), ratio, "of the better peer's rate", target)
        if name == OURS:
            table.compare(label, each[name, form], {peer: each[peer, like] for peer in peers})
    return table
