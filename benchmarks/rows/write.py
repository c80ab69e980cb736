"""One durable write: beside the peers', and late in a slot's life beside early in it."""

from collections.abc import Iterator
from itertools import count, cycle

from bench import Bench
from common import Call, expect, medians
from contenders.event_store import EventSourcing
from contenders.langgraph_store import LangGraph
from contenders.mem0_store import Mem0
from contenders.ours import Everwas
from contenders.plain import Plain
from contenders.store import Store
from corpus import triple
from report import Table, at_least, duration, over

from everwas import Memory

ROUNDS = 20
PLAIN = "plain INSERT"


def single(bench: Bench) -> Iterator[Table]:
    calls, corpus = bench.size(100, 10), bench.corpus
    total, slots = ROUNDS * calls, 2 * calls
    facts = [triple(n) for n in range(total)]
    peers: dict[str, Store] = {
        PLAIN: bench.open(Plain),
        "LangGraph, no index": bench.open(LangGraph),
        "eventsourcing": bench.open(EventSourcing, functions=False),
        "eventsourcing, database functions": bench.open(EventSourcing),
    }
    if not bench.fast:
        peers["mem0"] = bench.open(Mem0, corpus=corpus, graph=True)
        peers["mem0, no graph, history not kept"] = bench.open(Mem0, corpus=corpus, history=False)

    def writer(store: Store) -> Call:
        left = iter(facts)
        return lambda: store.write("new", next(left))

    ours = bench.open(Everwas, corpus=corpus)
    texts, replaced = iter(corpus.texts(total)), ours.scope("replaced")
    changes = iter([triple(n % slots, 1 + n // slots) for n in range(total)])
    with replaced.commit() as tx:
        for slot in range(slots):
            tx.remember(**triple(slot), exclusive=True)
    ours.ledger.catch_up()
    forms: dict[str, Call] = {
        "everwas, a new slot": writer(ours),
        "everwas, a text": lambda: ours.scope("texts").remember(next(texts)),
        "everwas, a replacement": lambda: replaced.remember(**next(changes), exclusive=True),
    }
    taken = medians(
        {name: writer(store) for name, store in peers.items()} | forms,
        ROUNDS,
        calls,
        after=lambda name: name in forms and ours.ledger.catch_up(),
    )

    for name, store in peers.items():
        expect(store.count(), total, f"the facts in {name}")
    expect(ours.count(), 2 * total + slots, "the facts that hold in everwas")
    expect(len(replaced.facts(status="any")), total + slots, "the values that the slots have had")
    expect(ours.read("replaced", "person 0"), triple(0, total // slots)["object"], "the last value")

    table = Table(
        "One durable write, in one process",
        f"{ROUNDS} rounds of {calls} calls. everwas's projections catch up between turns, outside "
        "anyone's time. Only mem0 stores a vector within the call.",
    )
    of = "of INSERT's rate"
    for name in peers:
        table.add(name, duration(taken[name]), taken[PLAIN] / taken[name], of)
    for name in forms:
        for target in (at_least(0.35), over(0.45)):
            table.add(name, duration(taken[name]), taken[PLAIN] / taken[name], of, target)
        table.compare(name, taken[name], {peer: taken[peer] for peer in peers})
    yield table


def _changer(memory: Memory, alternating: bool) -> Call:
    values = cycle(["on", "off"]) if alternating else count()
    return lambda: memory.remember(subject="s", predicate="p", object=next(values), exclusive=True)


def late_in_a_slot(bench: Bench) -> Iterator[Table]:
    changes, calls, ours = bench.size(20_000), bench.size(25, 3), bench.open(Everwas)
    table = Table(
        f"A slot's change after {changes:,} others",
        "The old slot gets its history one durable call at a time, with only autovacuum.",
    )

    def measure(name: str, alternating: bool) -> None:
        old = _changer(ours.scope(name), alternating)
        for _ in range(changes):
            old()
        young = [_changer(ours.scope(f"{name} {n}"), alternating) for n in range(ROUNDS * calls)]
        for change in young:
            change()  # This gives the slot its value, so the timed call is its first change.
        ours.ledger.catch_up()
        left = iter(young)
        taken = medians({"first": lambda: next(left)(), "late": old}, ROUNDS, calls)
        expect(ours.scope(name).head(), changes + ROUNDS * calls, "the old slot's commits")
        table.add(f"{name}, first change", duration(taken["first"]))
        ratio = taken["late"] / taken["first"]
        table.add(f"{name}, late change", duration(taken["late"]), ratio, "times the first")

    measure("New values", alternating=False)
    measure("Two values alternating", alternating=True)
    yield table
