"""Eight processes that write at once."""

import multiprocessing
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from multiprocessing.connection import Connection
from typing import NamedTuple

from bench import Bench
from common import expect, turns
from contenders.event_store import EventSourcing
from contenders.langgraph_store import LangGraph
from contenders.ours import Everwas
from contenders.plain import Plain
from contenders.store import Store
from corpus import triple
from report import Table, at_least, over, rate

from everwas import EverwasError

PROCESSES, ROUNDS = 8, 5


class Case(NamedTuple):
    kind: type[Store]
    scope: str = "scope {}"
    processes: int = PROCESSES


PLAIN, FUNCTIONS = "plain INSERT", "eventsourcing, database functions"
APART, ALONE, SHARED = "everwas, 8 scopes", "everwas, 1 process", "everwas, one scope"
CASES = {
    PLAIN: Case(Plain),
    "LangGraph, no index": Case(LangGraph),
    FUNCTIONS: Case(EventSourcing),
    APART: Case(Everwas),
    ALONE: Case(Everwas, "alone", 1),
    SHARED: Case(Everwas, "shared"),
}


def _writer(number: int, urls: dict[type[Store], str], pipe: Connection) -> None:
    """Write from each start to each end that is sent, and answer with what was done."""
    slots = count()
    with ExitStack() as cleanup, suppress(EOFError):
        stores = {kind: kind(url) for kind, url in urls.items()}
        for store in stores.values():
            cleanup.callback(store.close)
        pipe.send("ready")
        while True:
            case, start, end = pipe.recv()
            store, scope, done, errors = stores[case.kind], case.scope.format(number), 0, []
            time.sleep(max(0, start - time.monotonic()))
            while time.monotonic() < end:
                try:
                    store.write(scope, triple(f"{number}.{next(slots)}"))
                    done += 1
                except EverwasError as error:
                    errors.append(str(error))
            pipe.send((done, errors, time.monotonic()))


def together(bench: Bench) -> Iterator[Table]:
    window = max(0.3, min(1.0, bench.scale) * 1.5)
    stores = {kind: bench.open(kind) for kind in (Plain, LangGraph, EventSourcing, Everwas)}
    urls, pipes = {kind: store.url for kind, store in stores.items()}, []
    spawn = multiprocessing.get_context("spawn")
    for number in range(PROCESSES):
        pipe, theirs = spawn.Pipe()
        process = spawn.Process(target=_writer, args=(number, urls, theirs), daemon=True)
        process.start()
        theirs.close()
        bench.cleanup.callback(process.join, 30)
        bench.cleanup.callback(pipe.close)
        pipes.append(pipe)
        pipe.recv()  # One at a time, since eventsourcing replaces its functions as it starts.

    written: Counter[type[Store]] = Counter()
    errors: list[str] = []

    def seconds_each(case: Case) -> float:
        start = time.monotonic() + 0.05
        for pipe in pipes[: case.processes]:
            pipe.send((case, start, start + window))
        done, failed, ends = zip(*(pipe.recv() for pipe in pipes[: case.processes]), strict=True)
        written[case.kind] += sum(done)
        errors.extend(error for each in failed for error in each)
        if case.kind is Everwas:
            stores[Everwas].ledger.catch_up()
        return (max(ends) - start) / max(1, sum(done))

    times: dict[str, list[float]] = {name: [] for name in CASES}
    for name in turns(CASES, ROUNDS + 1):
        times[name].append(seconds_each(CASES[name]))
    taken = {name: statistics.median(each[1:]) for name, each in times.items()}
    for kind, store in stores.items():
        expect(store.count(), written[kind], f"the facts in {kind.__name__}")

    table = Table(
        f"Durable writes from {PROCESSES} processes",
        f"{ROUNDS} rounds of {window:g} s, after one to warm up. Each write fills a new slot, and "
        "each of a peer's processes has a scope of its own. everwas has no embedder here.",
    )
    peers = {name: taken[name] for name, case in CASES.items() if case.kind is not Everwas}
    for name in (*peers, APART):
        table.add(name, rate(taken[name]), taken[PLAIN] / taken[name], "of INSERT's rate")
    ratio = taken[FUNCTIONS] / taken[APART]
    table.add(APART, rate(taken[APART]), ratio, "of eventsourcing's", over(1))
    table.add(ALONE, rate(taken[ALONE]))
    ratio = taken[ALONE] / taken[SHARED]
    table.add(SHARED, rate(taken[SHARED]), ratio, "of one process's", at_least(0.8))
    failures = f"{len(errors)}, such as: {errors[0]}" if errors else "0"
    table.judge("everwas, failed writes", failures, "none", not errors)
    table.compare(APART, taken[APART], peers)
    yield table
