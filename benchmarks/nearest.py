"""How much of exact search's top 10 a vector search finds, in many small scopes and a large one.

The facts are made-up sentences, embedded by the default model. The exact answer is worked out here,
in NumPy, from the vectors that the model gave. All searches use one connection.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import throwaway

from everwas import Embedder, Ledger, Memory
from everwas.api.models.choose import Models
from everwas.api.settings import Settings

WORDS = {
    "who": "nurse pilot farmer student chef judge baker miner poet coach tailor vet clerk actor "
    "guide",
    "did": "bought sold lost painted repaired hid borrowed cleaned designed ordered broke found "
    "packed",
    "what": "violin laptop canoe ladder passport kettle tent camera sofa drone bicycle quilt "
    "engine necklace telescope cheese map printer saddle lantern invoice mirror helmet piano "
    "wallet",
    "where": "Lisbon Oslo Cairo Lima Tokyo Delhi Perth Quebec Nairobi Dublin Seoul Havana Riga "
    "Denver",
    "when": "yesterday overnight twice reluctantly cheaply secretly early again alone online",
}
QUERIES, STEPS = 200, 10


def sentences(rng: random.Random, count: int, form: str) -> list[str]:
    made: dict[str, None] = {}
    while len(made) < count:
        made[form.format(**{k: rng.choice(words.split()) for k, words in WORDS.items()})] = None
    return list(made)


class Recorded:
    """The default model, remembering what it gave."""

    def __init__(self) -> None:
        self.model = Models(Settings.load(), ["local"]).embedder
        self.vectors: dict[str, Any] = {}

    def __call__(self, texts: list[str]) -> list[Any]:
        if new := [text for text in texts if text not in self.vectors]:
            self.vectors.update(zip(new, np.array(self.model.vectors(new), "f"), strict=True))
        return [self.vectors[text].tolist() for text in texts]


def fill(ledger: Ledger, name: str, texts: list[str]) -> Memory:
    rows = (
        {
            "text": text,
            "step": f"s{n * STEPS // len(texts)}",
            "metadata": {"of10": n % 10, "of100": n % 100},
        }
        for n, text in enumerate(texts)
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows").write_text("\n".join(map(json.dumps, rows)))
        ledger.scope(name).import_file(Path(folder, "rows"))
    return ledger.scope(name)


def measure(
    title: str, scopes: list[tuple[Memory, list[str]]], queries: list[str], model: Recorded
) -> None:
    model(queries)
    for label, options, kept in (
        ("no filter", {}, lambda texts: texts),
        ("a tenth by metadata", {"where": {"of10": 0}}, lambda texts: texts[::10]),
        ("a hundredth by metadata", {"where": {"of100": 0}}, lambda texts: texts[::100]),
        (
            "as of 30% of the history",
            {"as_of": "s2"},
            lambda texts: texts[: len(texts) * 3 // STEPS],
        ),
    ):
        matrices = [np.array([model.vectors[text] for text in kept(texts)]) for _, texts in scopes]
        shares, times = [], []
        for n, query in enumerate(queries):
            (memory, texts), matrix = scopes[n % len(scopes)], matrices[n % len(scopes)]
            exact = {kept(texts)[at] for at in np.argsort(-(matrix @ model.vectors[query]))[:10]}
            start = time.perf_counter()
            hits = memory.search(query, mode="vector", **options)
            times.append(time.perf_counter() - start)
            shares.append(len(exact & {hit.fact.text for hit in hits}) / len(exact))
        recall, median = statistics.mean(shares), statistics.median(times) * 1000
        print(f"{title}, {label:26} {recall:.3f}  {median:6.1f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=100_000)
    size = parser.parse_args().facts
    rng, model = random.Random(1), Recorded()
    texts = sentences(rng, size, "A {who} {did} a {what} in {where} {when}")
    queries = sentences(rng, QUERIES, "Who {did} the {what} near {where}?")
    with throwaway(embedder=Embedder("recorded", model), workers=False) as (ledger, _):
        samples = [rng.sample(texts, 100) for _ in range(200)]
        small = [(fill(ledger, f"small {n}", sample), sample) for n, sample in enumerate(samples)]
        large = fill(ledger, "large", texts)
        ledger.catch_up()
        measure("200 scopes of 100", small, queries, model)
        measure(f"one of {size:,}", [(large, texts)], queries, model)


if __name__ == "__main__":
    main()
