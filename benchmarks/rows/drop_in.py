"""The same calls on `everwas.mem0.Memory` and on mem0's own class."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from bench import Bench
from common import Call, expect, medians
from contenders.mem0_store import Mem0
from contenders.ours import Everwas
from report import Table, at_least, at_most, duration

from everwas.mem0 import Memory

ROUNDS, CALLS, TOP = 10, 20, 10
OURS, THEIRS, DEFAULT = "everwas", "mem0", "mem0 with its own pool"


def beside_mem0(bench: Bench) -> Iterator[Table]:
    if not bench.fast:
        for users in bench.size(200, 2), 1:
            yield _table(bench, users, bench.size(20_000, 200) // users)


def _table(bench: Bench, users: int, each: int) -> Table:
    corpus, rng = bench.corpus, random.Random(1)
    stored = {f"user-{n}": corpus.texts(each) for n in range(users)}
    theirs = bench.open(Mem0, corpus=corpus, graph=users == 1, history=False)
    theirs.fill(stored)
    theirs.keep_history()
    ours = bench.open(Everwas, corpus=corpus)
    classes: dict[str, Any] = {OURS: Memory(ledger=ours.ledger), THEIRS: theirs.memory}
    classes[DEFAULT] = theirs.with_its_own_pool()
    bench.cleanup.callback(classes[DEFAULT].vector_store.connection_pool.close)
    for user, texts in stored.items():
        for start in range(0, each, 500):
            messages = [{"role": "user", "content": text} for text in texts[start : start + 500]]
            classes[OURS].add(messages, user_id=user, infer=False)
    ours.ledger.catch_up()
    ours.vacuum()

    count, hits, nearest = ROUNDS * CALLS, Counter[str](), Counter[str]()
    asked = list(zip(rng.choices(list(stored), k=count), corpus.queries(count), strict=True))
    best = {}
    for user in stored:
        queries = [query for whose, query in asked if whose == user]
        best |= dict(zip(queries, corpus.nearest(stored[user], queries), strict=True))
    said, said_and_sought = corpus.texts(count), corpus.texts(count)

    def get(name: str) -> Call:
        memory = classes[name]
        listed = (
            memory.get_all(filters={"user_id": user}, top_k=500) for user in list(stored)[:20]
        )
        left = iter(rng.choices([item for page in listed for item in page["results"]], k=count))
        return lambda: expect(
            memory.get((item := next(left))["id"])["memory"], item["memory"], name
        )

    def search(name: str) -> Call:
        left = iter(asked)

        def call() -> None:
            user, query = next(left)
            found = classes[name].search(query, filters={"user_id": user}, top_k=TOP)["results"]
            hits[name] += len(found)
            nearest[name] += len(best[query] & {item["memory"] for item in found})

        return call

    def add(name: str, *, then_search: bool = False) -> Call:
        left = zip(said_and_sought if then_search else said, asked, strict=True)

        def call() -> None:
            text, (user, _) = next(left)
            classes[name].add(text, user_id=user, infer=False)
            if then_search:
                classes[name].search(text, filters={"user_id": user}, top_k=TOP)

        return call

    table = Table(
        f"`everwas.mem0` beside mem0, with {users:,} × {each:,} memories",  # noqa: RUF001
        f"{ROUNDS} rounds of {CALLS} calls, with `infer=False`, `top_k={TOP}` and vectors that are "
        "worked out beforehand. mem0 is on pgvector, with "
        f"{'its HNSW index' if users == 1 else 'an index on the user'}, and its history in SQLite. "
        "Our `add` leaves the embedding to the workers, or to the next search.",
    )
    for call, make, target in [
        ("get", get, at_most(1)),
        ("search", search, at_most(1)),
        ("add", add, at_most(1)),
        ("add, then search", lambda name: add(name, then_search=True), None),
    ]:
        calls = {name: make(name) for name in classes if name != DEFAULT or make in (get, search)}
        taken = medians(calls, ROUNDS, CALLS, lambda _: ours.ledger.catch_up())
        both = f"{duration(taken[OURS])} against {duration(taken[THEIRS])}"
        table.add(call, both, taken[OURS] / taken[THEIRS], "times mem0's", target)
        if DEFAULT in taken:
            both = f"{duration(taken[OURS])} against {duration(taken[DEFAULT])}"
            table.add(f"{call}, beside {DEFAULT}", both, taken[OURS] / taken[DEFAULT], "times")
        table.compare(call, taken[OURS], {THEIRS: taken[THEIRS]})
    for what, found in ("hits", hits), (f"hits among the {TOP} nearest", nearest):
        both = f"{found[OURS] / count:.2f} against {found[THEIRS] / count:.2f}"
        table.add(what, both, found[OURS] / max(found[THEIRS], 1), "times mem0's", at_least(1))
    return table
