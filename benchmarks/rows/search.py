"""Vector and hybrid search with their recall, and the bytes that a searchable fact takes."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import NamedTuple

from bench import Bench
from common import expect, medians
from contenders.langgraph_store import LangGraph
from contenders.mem0_store import Mem0
from contenders.ours import Everwas
from contenders.plain import Plain
from contenders.store import Store
from corpus import Corpus
from report import Table, at_most, duration, under

FACTS, ROUNDS, FULL_RECALL = 20_000, 10, 0.99
VECTOR, HYBRID = "everwas", "everwas, hybrid"


class Question(NamedTuple):
    scope: str
    query: str
    exact: set[str]


def questions(corpus: Corpus, scopes: dict[str, list[str]], count: int) -> list[Question]:
    """Queries spread over the scopes, each with its exact top 10."""
    queries, made = corpus.queries(count), []
    for n, (scope, texts) in enumerate(list(scopes.items())[:count]):
        mine = queries[n :: len(scopes)]
        made += map(partial(Question, scope), mine, corpus.nearest(texts, mine))
    return made


class Asker:
    """Each call asks the next question."""

    def __init__(self, search: Callable[[str, str], list[str]], asked: list[Question]) -> None:
        self._search, self._left = search, cycle(asked)
        self._answers: list[tuple[set[str], list[str]]] = []

    def __call__(self) -> None:
        scope, query, exact = next(self._left)
        self._answers.append((exact, self._search(scope, query)))

    @property
    def recall(self) -> float:
        return statistics.mean(len(exact & set(got)) / len(exact) for exact, got in self._answers)


def _tune(store: Store, asked: list[Question], graph: bool) -> str:
    """Leave a peer with its quickest settings at full recall, or else with its best recall."""
    tried = []
    for plans in ("auto", "force_custom_plan"):
        for width in (40, 60, 100, 150, 200, 400) if graph else (None,):
            settings = {"plan_cache_mode": plans}
            settings |= {"hnsw.ef_search": str(width)} if width else {}
            for name, value in settings.items():
                store.set(name, value)
            ask = Asker(store.search, asked)
            median = medians({"": ask}, 1, len(asked))[""]
            tried.append((-min(ask.recall, FULL_RECALL), median, list(settings.items())))
            if ask.recall >= FULL_RECALL:
                break
    for name, value in (best := min(tried)[-1]):
        store.set(name, value)
    return ", ".join(f"`{name}={value}`" for name, value in best)


def one_scope(bench: Bench) -> Iterator[Table]:
    yield from _measure(bench, 1, "one scope", "The peers have HNSW.")


def many_scopes(bench: Bench) -> Iterator[Table]:
    scopes = bench.size(200, 2)
    note = "The peers scan a scope exactly, through a B-tree, which is added for mem0."
    yield from _measure(bench, scopes, f"{scopes} scopes", note)


def _measure(bench: Bench, scopes: int, where: str, note: str) -> Iterator[Table]:
    corpus, graph, calls = bench.corpus, scopes == 1, bench.size(40, 5)
    texts = {f"scope-{n}": corpus.texts(bench.size(FACTS, 200) // scopes) for n in range(scopes)}
    facts = sum(map(len, texts.values()))
    peers: dict[str, Store] = {"plain SQL": bench.open(Plain, corpus=corpus, graph=graph)}
    if not bench.fast:
        peers["mem0"] = bench.open(Mem0, corpus=corpus, graph=graph, history=False)
        peers["LangGraph"] = bench.open(LangGraph, corpus=corpus, graph=graph)
    ours, used = bench.open(Everwas, corpus=corpus), {}
    for name, store in (peers | {VECTOR: ours}).items():
        empty = store.bytes_used()
        store.fill(texts)
        used[name] = (store.bytes_used() - empty) / facts
        expect(store.count(), facts, f"the facts in {name}")

    asked = questions(corpus, texts, ROUNDS * calls // 2)  # So each is asked twice.
    settings = {name: _tune(store, asked, graph) for name, store in peers.items()}
    searches = {name: store.search for name, store in peers.items()}
    searches |= {VECTOR: ours.search, HYBRID: partial(ours.search, mode="hybrid")}
    for name in (VECTOR, HYBRID):  # The peers have been warmed by their tuning.
        medians({name: Asker(searches[name], asked)}, 1, len(asked))
    askers = {name: Asker(search, asked) for name, search in searches.items()}
    taken = medians(askers, ROUNDS, calls)

    chosen = "; ".join(f"{name} {each}" for name, each in settings.items())
    table = Table(
        f"Search of {facts:,} facts in {where}",
        f"{ROUNDS} rounds of {calls} calls. Recall is of the exact top 10 by cosine, which a "
        f"hybrid search does not aim at. mem0's search always includes a keyword query. {note} "
        f"Each has the quickest settings tried that reach a recall of {FULL_RECALL}, if any do: "
        f"{chosen}.",
        "Median, recall@10",
    )
    shown = {name: f"{duration(taken[name])}, {ask.recall:.3f}" for name, ask in askers.items()}
    for name in askers:
        table.add(name, shown[name], taken[name] / taken["plain SQL"], "times plain SQL's")
    full = askers[VECTOR].recall >= FULL_RECALL
    table.judge(VECTOR, shown[VECTOR], f"recall of at least {FULL_RECALL}", full)
    for name, peer, target in (
        (VECTOR, "mem0", under(1)),
        (VECTOR, "LangGraph", under(1)),
        (HYBRID, "mem0", at_most(2)),
    ):
        if peer in peers:
            table.add(name, shown[name], taken[name] / taken[peer], f"times {peer}'s", target)
    table.compare(VECTOR, taken[VECTOR], {name: taken[name] for name in peers})
    table.compare(HYBRID, taken[HYBRID], {name: taken[name] for name in peers if name == "mem0"})
    yield table

    table = Table(
        f"Bytes per searchable fact, in {where}",
        "Tables and indexes, after a plain VACUUM. mem0's history, in SQLite, is not counted.",
        "Bytes",
    )
    for name, size in used.items():
        table.add(name, f"{size:,.0f}", size / used["plain SQL"], "times plain SQL's")
    table.compare(VECTOR, used[VECTOR], {name: used[name] for name in peers})
    yield table
