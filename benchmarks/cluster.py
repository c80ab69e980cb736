"""Measure what each call costs on a Citus coordinator with two workers, beside one server.

Both run here, from the same programs, and take turns. The figure is the processor time of all their
processes, which is read from /proc, so this needs Linux.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psycopg
from common import everwas, expect, load, processor_seconds
from report import duration, markdown

from everwas import Embedder, Ledger

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from citus import Cluster  # pyright: ignore[reportMissingImports]
from daemons import Postgres, server_folder  # pyright: ignore[reportMissingImports]
from hosted import bag_of_words  # pyright: ignore[reportMissingImports]

FACTS, SCOPES, ROUNDS = 1_000, 50, 7
Calls = dict[str, tuple[int, Callable[[int], object]]]  # How many a round, and the call.


def calls_on(url: str, cleanup: ExitStack) -> Calls:
    """Fill a ledger, and return the calls to measure. Each takes a number that is never reused."""
    ledger = Ledger.open(url, workers=False, embedder=Embedder("words", bag_of_words))
    cleanup.enter_context(ledger)
    plain = cleanup.enter_context(psycopg.connect(url, autocommit=True))
    written, read = ledger.scope("written"), ledger.scope("read")
    load(read, ({"subject": f"s{n}", "predicate": "is", "object": f"v{n}"} for n in range(FACTS)))
    for n in range(SCOPES):
        ledger.scope(f"small/{n}").remember(subject="it", predicate="is", object=n % 10)
    ledger.catch_up()

    def block(n: int) -> None:
        with written.commit() as tx:
            tx.remember(subject=f"b{n}", predicate="is", object=n, exclusive=True)

    def slot(n: int) -> None:
        [fact] = read.facts(subject=f"s{n % FACTS}", predicate="is")
        expect(fact.object, f"v{n % FACTS}", "the slot's value")

    def across(_: int) -> None:
        expect(len(ledger.facts("small/*", predicate="is", object=3)), SCOPES // 10, "the facts")

    return {
        "A bare `INSERT`": (100, lambda n: plain.execute("INSERT INTO plain VALUES (%s)", [n])),
        "A bare `SELECT`": (100, lambda n: plain.execute("SELECT FROM plain WHERE n = %s", [n])),
        "A new fact": (50, lambda n: written.remember(subject=f"s{n}", predicate="is", object=n)),
        "Replacing a value": (
            50,
            lambda n: written.remember(subject="it", predicate="is", object=n, exclusive=True),
        ),
        "A `commit()` block of one write": (15, block),
        "A slot read": (30, slot),
        f"Hybrid search of {FACTS:,} facts": (5, lambda n: read.search(f"s{n % FACTS} is")),
        f"`ledger.facts` over {SCOPES} scopes": (2, across),
    }


def times_so_far(servers: list[Any]) -> dict[int, float]:
    found: dict[int, float] = {}
    for pid in (pid for server in servers for pid in server.children()):
        with suppress(FileNotFoundError, ProcessLookupError):
            found[pid] = processor_seconds(pid)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", help="A folder of Postgres programs that have Citus.")
    programs = parser.parse_args().programs
    with ExitStack() as cleanup:
        one = Postgres(cleanup.enter_context(server_folder()), programs=programs)
        cleanup.enter_context(one)
        cluster = cleanup.enter_context(Cluster(programs))
        sharded = cluster.create_database("ledger")
        everwas("db", "upgrade", url=one.url)
        everwas("db", "distribute", url=sharded)
        for url in (one.url, sharded):
            with psycopg.connect(url, autocommit=True) as sql:
                sql.execute("CREATE TABLE plain (n integer PRIMARY KEY)")
                if url == sharded:
                    sql.execute("SELECT create_distributed_table('plain', 'n')")
        sides = [([one], calls_on(one.url, cleanup)), (cluster.nodes, calls_on(sharded, cleanup))]
        numbers, costs = count(), defaultdict[tuple[str, int], list[float]](list)
        for _ in range(1 + ROUNDS):
            for title in sides[0][1]:
                for side, (servers, calls) in enumerate(sides):
                    (times, call), before = calls[title], times_so_far(servers)
                    for _ in range(times):
                        call(next(numbers))
                    after = times_so_far(servers)
                    spent = sum(seconds - before.get(pid, 0) for pid, seconds in after.items())
                    costs[title, side].append(spent / times)
    rows: list[list[str]] = []
    for title in sides[0][1]:
        alone, spread = (statistics.median(costs[title, side][1:]) for side in (0, 1))
        rows.append([title, duration(alone), duration(spread), f"{spread / alone:.1f}"])
    print(markdown(["Servers' processor time", "One server", "Citus", "Times"], rows))


if __name__ == "__main__":
    main()
