"""How much of the exact top 10 a filtered vector search finds, in small scopes and a large one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bench import Bench
from common import medians
from contenders.ours import Everwas
from report import Table, duration

from .search import Asker, questions

ROUNDS, STEPS = 5, 10
# A filter, and the texts of a scope that it keeps.
FILTERS: dict[str, tuple[dict[str, Any], Callable[[list[str]], list[str]]]] = {
    "No filter": ({}, lambda texts: texts),
    "A tenth, by metadata": ({"where": {"of10": 0}}, lambda texts: texts[::10]),
    "A hundredth, by metadata": ({"where": {"of100": 0}}, lambda texts: texts[::100]),
    "A hundredth, by `filters` with a range": (
        {"filters": {"of100": {"gte": 98.5}}},
        lambda texts: texts[99::100],
    ),
    "A hundredth, by `filters` with `in` and `AND`": (
        {"filters": {"of10": {"lt": 1}, "of100": {"in": [0, 1]}}},
        lambda texts: texts[::100],
    ),
    "`as_of` 30% of the history": ({"as_of": "s2"}, lambda texts: texts[: len(texts) * 3 // STEPS]),
}


def _rows(texts: list[str]) -> Iterator[dict[str, Any]]:
    for n, text in enumerate(texts):
        metadata = {"of10": n % 10, "of100": n % 100}
        yield {"text": text, "step": f"s{n * STEPS // len(texts)}", "metadata": metadata}


def recall(bench: Bench) -> Iterator[Table]:
    corpus, calls = bench.corpus, bench.size(40, 5)
    small = {f"small {n}": corpus.texts(100) for n in range(bench.size(200, 2))}
    large = {"large": corpus.texts(100 * bench.size(1_000))}
    ours = bench.open(Everwas, corpus=corpus, workers=False)
    ours.load({scope: _rows(texts) for scope, texts in (small | large).items()})
    for where, scopes in (
        (f"{len(small)} scopes of 100 facts", small),
        (f"one scope of {len(large['large']):,} facts", large),
    ):
        askers = {}
        for name, (options, kept) in FILTERS.items():
            matching = {scope: kept(texts) for scope, texts in scopes.items()}
            asked = questions(corpus, matching, ROUNDS * calls)
            askers[name] = Asker(partial(ours.search, **options), asked)
        taken = medians(askers, ROUNDS, calls)
        table = Table(f"Filtered vector search in {where}", heading="Median, recall@10")
        for name, ask in askers.items():
            shown = f"{duration(taken[name])}, {ask.recall:.3f}"
            table.add(name, shown, taken[name] / taken["No filter"], "times no filter")
        yield table
