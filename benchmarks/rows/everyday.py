"""Reads whose cost must not follow the size of the ledger: a page, and a pattern of scopes."""

import random
from collections.abc import Iterator
from functools import partial

from bench import Bench
from common import expect, load, medians
from contenders.ours import Everwas
from report import Table, at_most, duration

from everwas import Fact, Memory

PAGE = 50


def pages(bench: Bench) -> Iterator[Table]:
    sizes, rng = (1_000, bench.size(1_000_000, 2_000)), random.Random(1)
    work = {}
    for size in sizes:
        ours = bench.open(Everwas, workers=False)
        memory = ours.scope("people")
        load(memory, (_person(n) for n in range(size)))
        subjects = (_person(rng.randrange(size - PAGE))["subject"] for _ in range(50))
        cursors = [memory.facts(subject=subject)[0] for subject in subjects]
        ours.vacuum()
        work[f"{size:,} facts"] = partial(_page, memory, cursors, rng)
    taken = medians(work, 10, 20)
    small, large = work
    table = Table(f"A page of {PAGE} facts", "Each starts after a random fact.", "Median")
    table.add(small, duration(taken[small]), 1.0, "times")
    table.add(large, duration(taken[large]), taken[large] / taken[small], "times", at_most(2))
    yield table


def _person(n: int) -> dict[str, str]:
    return {"subject": f"person {n:07}", "predicate": "LIVES_IN", "object": f"town {n % 997}"}


def _page(memory: Memory, cursors: list[Fact], rng: random.Random) -> None:
    expect(len(memory.facts(limit=PAGE, after=rng.choice(cursors))), PAGE, "the page's size")


def across(bench: Bench) -> Iterator[Table]:
    ours, count = bench.open(Everwas, workers=False), bench.size(10_000, 20)
    memories = [ours.scope(f"customer/{n}") for n in range(count)]
    for n, memory in enumerate(memories):
        with memory.commit() as tx:
            tx.remember(subject="account", predicate="PLAN", object="free" if n % 4 else "pro")
            for other in range(4):
                tx.remember(subject="account", predicate=f"P{other}", object=n)
    asked = {"predicate": "PLAN", "object": "pro"}

    def loop() -> None:
        found = [fact for memory in memories for fact in memory.facts(**asked)]
        expect(len(found), -(-count // 4), "the facts of the loop")

    def pattern() -> None:
        expect(len(ours.ledger.facts("customer/*", **asked)), -(-count // 4), "the pattern's facts")

    loop()  # This catches the projections up.
    ours.vacuum()
    taken = medians({"loop": loop, "pattern": pattern}, 2, 1)
    table = Table(f"Who is on a plan, in {count:,} scopes of 5 facts", heading="Median")
    table.add("A loop of `memory.facts`", duration(taken["loop"]), 1.0, "of the loop")
    ratio = taken["pattern"] / taken["loop"]
    table.add("`ledger.facts`", duration(taken["pattern"]), ratio, "of the loop", at_most(0.1))
    yield table
