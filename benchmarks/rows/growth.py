"""The everyday calls in a small ledger and in a large one, each in a database of its own."""

import multiprocessing
import os
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from typing import NamedTuple

from bench import Bench
from common import Call, expect, load, medians
from contenders.ours import Everwas
from corpus import PREDICATE, history, triple
from report import Table, at_most, duration

ROUNDS = 10


class Shape(NamedTuple):
    """Scopes that each hold this `history`."""

    scopes: int
    slots: int
    versions: int
    step: int

    @property
    def events(self) -> int:
        """Every value but a slot's first also supersedes one."""
        return self.scopes * self.slots * (2 * self.versions - 1)


def events(bench: Bench) -> Iterator[Table]:
    small = Shape(1, 10 * bench.size(1_112, 2), 5, 10)
    large = small._replace(slots=10 * small.slots)
    yield _compare(bench, {f"{shape.events:,} events": shape for shape in (small, large)})


def scopes(bench: Bench) -> Iterator[Table]:
    small = Shape(10, 5, 2, 5)
    large = small._replace(scopes=bench.size(10_000, 20))
    yield _compare(bench, {f"{shape.scopes:,} scopes": shape for shape in (small, large)})


def _load(url: str, shape: Shape, numbers: range) -> int:
    stored = 0
    with closing(Everwas(url, workers=False)) as ours:
        for scope in map("scope {}".format, numbers):
            stored += load(ours.scope(scope), history(*shape[1:])).events
            ours.ledger.catch_up(scope)
    return stored


def _work(ours: Everwas, shape: Shape, total: int) -> dict[str, Call]:
    """Each call goes to a scope, and a slot or commit, chosen at random."""
    rng, values = random.Random(1), count(shape.versions)

    def places() -> list[tuple[str, int]]:
        scopes = (f"scope {rng.randrange(shape.scopes)}" for _ in range(total))
        return [(scope, rng.randrange(shape.slots)) for scope in scopes]

    def first_value(scope: str, slot: int) -> tuple[str, str]:
        [fact] = ours.scope(scope).facts(**triple(slot), status="any")
        return scope, fact.id

    reads, diffs, writes = iter(places()), iter(places()), iter(places())
    blames = iter([first_value(*place) for place in places()])

    def read() -> None:
        scope, slot = next(reads)
        fact = triple(slot, shape.versions - 1)
        expect(ours.read(scope, fact["subject"]), fact["object"], f"the slot's {PREDICATE}")

    def blame() -> None:
        scope, fact = next(blames)
        kinds = [event.kind for event in ours.scope(scope).blame(fact)]
        expect(kinds, ["asserted", "superseded"], "the blame")

    def diff() -> None:
        scope, slot = next(diffs)
        before = (rng.randrange(1, shape.versions) * shape.slots + slot) // shape.step
        changes = ours.scope(scope).diff(before, before + 1).changes
        expect(len(changes), 2 * shape.step, "the changes in a step")

    def write() -> None:
        scope, slot = next(writes)
        receipt = ours.scope(scope).remember(**triple(slot, next(values)), exclusive=True)
        expect(len(receipt.events), 2, "a replacement's events")

    # Writes come last, so that the reads find what was loaded.
    return {"Slot read": read, "Blame": blame, "One-step diff": diff, "Write": write}


def _compare(bench: Bench, shapes: dict[str, Shape]) -> Table:
    calls, cores = bench.size(50, 10), min(8, os.cpu_count() or 1)
    stores = {name: bench.open(Everwas, workers=False) for name in shapes}
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        loads = {
            name: pool.map(
                partial(_load, stores[name].url, shape),
                [range(n, shape.scopes, cores) for n in range(min(cores, shape.scopes))],
            )
            for name, shape in shapes.items()
        }
        for name, stored in loads.items():
            expect(sum(stored), shapes[name].events, "the events loaded")
            stores[name].vacuum()
    work = {name: _work(stores[name], shape, ROUNDS * calls) for name, shape in shapes.items()}

    small, large = shapes
    table = Table(
        f"From {small} to {large}",
        f"{ROUNDS} rounds of {calls} calls, at random places, with no embedder. A write replaces "
        f"a value, and a step replaces {shapes[small].step}.",
        f"Median at {small}, and at {large}",
    )
    for kind in work[small]:
        taken = medians({name: work[name][kind] for name in shapes}, ROUNDS, calls)
        shown = f"{duration(taken[small])}, {duration(taken[large])}"
        table.add(kind, shown, taken[large] / taken[small], "times", at_most(1.3))
    return table
