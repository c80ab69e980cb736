"""A durable `remember` beside a plain INSERT, and late in a slot's life beside early in it."""

import argparse
import json
from collections.abc import Callable
from itertools import count, cycle

import psycopg
from common import medians, throwaway

from everwas import Ledger, Memory

ROUNDS, CALLS = 20, 25


def changer(memory: Memory, alternating: bool) -> Callable[[], object]:
    values = cycle(["on", "off"]) if alternating else count()
    return lambda: (
        memory.remember(subject="s", predicate="p", object=next(values), exclusive=True).fact
    )


def beside_insert(ledger: Ledger, sql: psycopg.Connection) -> None:
    sql.execute(
        "CREATE TABLE plain (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, fact jsonb)"
    )
    memory, numbers = ledger.scope("new facts"), count()

    def fact() -> dict[str, str]:
        return {"subject": f"person {next(numbers)}", "predicate": "LIVES_IN", "object": "Bern"}

    taken = medians(
        {
            "plain INSERT": lambda: sql.execute(
                "INSERT INTO plain (fact) VALUES (%s)", [json.dumps(fact())]
            ),
            "remember, a new slot": lambda: memory.remember(**fact()),
            "remember, replacing a value": changer(ledger.scope("changes"), alternating=False),
        },
        ROUNDS,
        CALLS * 4,
    )
    for name, median in taken.items():
        share = taken["plain INSERT"] / median
        print(f"{name:32} {median * 1000:6.3f} ms  {share:.2f} of INSERT's rate")


def late_in_a_slot(ledger: Ledger, changes: int, alternating: bool) -> None:
    """The old slot gets its history one durable call at a time, with only autovacuum."""
    name = "two values alternating" if alternating else "new values"
    old = changer(ledger.scope(f"old, {name}"), alternating)
    for _ in range(changes):
        old()
    young = [
        changer(ledger.scope(f"young {n}, {name}"), alternating) for n in range(ROUNDS * CALLS)
    ]
    for change in young:
        change()  # This gives the slot its value, so the call that is timed is its first change.
    turns = iter(young)
    taken = medians({"first": lambda: next(turns)(), "late": old}, ROUNDS, CALLS)
    print(
        f"{name:32} first change {taken['first'] * 1000:.3f} ms, after {changes:,}: "
        f"{taken['late'] * 1000:.3f} ms, {taken['late'] / taken['first']:.2f} times"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=20_000)
    changes = parser.parse_args().changes
    with throwaway() as (ledger, sql):
        beside_insert(ledger, sql)
        for alternating in (False, True):
            late_in_a_slot(ledger, changes, alternating)


if __name__ == "__main__":
    main()
