"""Many processes that write at once."""

import multiprocessing
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from multiprocessing.connection import Connection
from typing import NamedTuple

from bench import Bench
from common import backend_seconds, expect, turns
from contenders.event_store import EventSourcing
from contenders.langgraph_store import LangGraph
from contenders.ours import Everwas
from contenders.plain import Plain
from contenders.store import Store
from corpus import triple
from report import Table, at_least, duration, over, rate

from everwas import EverwasError

WRITERS, ROUNDS, WARMING_WRITES = (8, 32), 5, 10
_LIBRARIES = ["everwas.api.client.ledger", "eventsourcing.postgres", "langgraph.store.postgres"]


class Case(NamedTuple):
    kind: type[Store]
    scope: str = "scope {}"
    alone: bool = False


PLAIN, FUNCTIONS = "plain INSERT", "eventsourcing, database functions"
APART, ALONE, SHARED = "everwas, a scope each", "everwas, 1 process", "everwas, one scope"
CASES = {
    PLAIN: Case(Plain),
    "LangGraph, no index": Case(LangGraph),
    FUNCTIONS: Case(EventSourcing),
    APART: Case(Everwas),
    ALONE: Case(Everwas, "alone", alone=True),
    SHARED: Case(Everwas, "shared"),
}


def _writer(number: int, pipe: Connection) -> None:
    """For each turn: open a store, write from the start to the end that are sent, and close it."""
    facts = (triple(f"{number}.{n}") for n in count())
    with suppress(EOFError):
        while True:
            kind, url, scope = pipe.recv()
            with closing(Everwas(url, workers=False) if kind is Everwas else kind(url)) as store:
                for _ in range(WARMING_WRITES):
                    store.write(scope, next(facts))
                pipe.send("ready")
                start, end = pipe.recv()
                time.sleep(max(0, start - time.monotonic()))
                done, errors, before = 0, [], time.process_time()
                while time.monotonic() < end:
                    try:
                        store.write(scope, next(facts))
                        done += 1
                    except EverwasError as error:
                        errors.append(str(error))
                pipe.send((done, errors, time.monotonic(), time.process_time() - before))
                pipe.recv()
            pipe.send("closed")


class Writers:
    """The processes. They are connected only for a turn, since Postgres takes 100 connections."""

    def __init__(self, bench: Bench) -> None:
        self.written: Counter[Store] = Counter()
        self.errors: list[str] = []
        self._turns = count()
        self._pipes: list[Connection] = []
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_LIBRARIES)
        for number in range(max(WRITERS)):
            pipe, theirs = context.Pipe()
            process = context.Process(target=_writer, args=(number, theirs), daemon=True)
            process.start()
            theirs.close()
            bench.cleanup.callback(process.join, 30)
            bench.cleanup.callback(pipe.close)
            self._pipes.append(pipe)

    def turn(self, store: Store, scope: str, writers: int, window: float) -> tuple[float, float]:
        """Return the seconds that a write takes: on the clock, and of the processors."""
        pipes, scope = self._pipes[:writers], f"{scope} in turn {next(self._turns)}"
        for number, pipe in enumerate(pipes):
            pipe.send((type(store), store.url, scope.format(number)))
            pipe.recv()  # One at a time, since eventsourcing replaces its functions as it starts.
        before, start = backend_seconds(store.url), time.monotonic() + 0.05
        done, errors, ends, clients = zip(*_ask(pipes, (start, start + window)), strict=True)
        server = sum(now - before.get(pid, 0) for pid, now in backend_seconds(store.url).items())
        _ask(pipes, "close")
        self.written[store] += sum(done) + WARMING_WRITES * writers
        self.errors += (error for each in errors for error in each)
        writes = max(1, sum(done))
        return (max(ends) - start) / writes, (sum(clients) + server) / writes


def _ask(pipes: list[Connection], message: object) -> list:
    for pipe in pipes:
        pipe.send(message)
    return [pipe.recv() for pipe in pipes]


def together(bench: Bench) -> Iterator[Table]:
    window = max(0.3, min(1.0, bench.scale) * 1.5)
    stores = {kind: bench.open(kind) for kind in (Plain, LangGraph, EventSourcing, Everwas)}
    writers = Writers(bench)
    for many in WRITERS:
        times = defaultdict(list)
        for name in turns(CASES, ROUNDS + 1):
            kind, scope, alone = CASES[name]
            times[name].append(writers.turn(stores[kind], scope, 1 if alone else many, window))
        yield _table(many, window, times, writers.errors)
        writers.errors.clear()
    for store in stores.values():
        expect(store.count(), writers.written[store], f"the facts in {type(store).__name__}")


def _table(
    writers: int, window: float, times: dict[str, list[tuple[float, float]]], errors: list[str]
) -> Table:
    taken, used = (
        {name: statistics.median(turn[n] for turn in each[1:]) for name, each in times.items()}
        for n in range(2)
    )
    shown = {name: f"{rate(taken[name])}, {duration(used[name])}" for name in times}
    table = Table(
        f"Durable writes from {writers} processes",
        f"{ROUNDS} rounds of {window:g} s, after one to warm up. Each write fills a new slot, and "
        "each of a peer's processes has a scope of its own. everwas's projections are left for "
        "later.",
        "Rate, and processor time for a write",
    )
    peers = {name: taken[name] for name, case in CASES.items() if case.kind is not Everwas}
    for name in (*peers, APART):
        table.add(name, shown[name], taken[PLAIN] / taken[name], "of INSERT's rate")
    table.add(APART, shown[APART], taken[FUNCTIONS] / taken[APART], "of eventsourcing's", over(1))
    table.add(ALONE, shown[ALONE])
    ratio = taken[ALONE] / taken[SHARED]
    table.add(SHARED, shown[SHARED], ratio, "of one process's", at_least(0.8))
    failures = f"{len(errors)}, such as: {errors[0]}" if errors else "0"
    table.judge("everwas, failed writes", failures, "none", not errors)
    table.compare(APART, taken[APART], peers)
    return table
