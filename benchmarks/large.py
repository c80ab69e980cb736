"""What a write costs in a large ledger, in this checkout and in another such as the last release.

The sides are those of `compare.py`. Each ledger has one scope, and a database of its own.
"""

import argparse
import random
import signal
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from common import embedded, expect, machine, sql, turns
from compare import Side, checkouts
from filling import fill
from report import duration, markdown

SCOPE, WRITES, ROUNDS, CALLS = "large", 200, 24, 50
KINDS = {"new": "a new fact", "sourced": "a new fact with a source", "replace": "a replacement"}
_WAL_POSITION = "SELECT pg_current_wal_insert_lsn() - '0/0'"
_COUNT_EVENTS = "SELECT count(*) FROM everwas.events"


class Filled:
    """A ledger in which each of `slots` has had `versions` values."""

    def __init__(self, side: Side, slots: int, versions: int, source: str | None = None) -> None:
        self.side, self._made = side, slots
        rows = (
            (f"person {n % slots}", "is", f"on project {n}", source)
            for n in range(slots * versions)
        )
        self._events = fill(side.url, SCOPE, rows) if slots else 0
        self._unreplaced = random.Random(1).sample(range(slots), slots)

    def write(self, kind: str, calls: int) -> tuple[float, float, float]:
        """Return the seconds that a write takes: on the clock, in the client, and in the server."""
        if kind == "replace":
            slots = [self._unreplaced.pop() for _ in range(calls)]
        else:
            slots = range(self._made, self._made + calls)
            self._made += calls
            self._unreplaced[:0] = slots  # These are replaced last.
        self._events += calls * (2 if kind == "replace" else 1)
        return self.side.timed(kind, [(SCOPE, [f"person {slot}" for slot in slots])])

    def check(self) -> None:
        expect(sql(self.side.url, _COUNT_EVENTS), [(self._events,)], "the events")

    def wal_bytes(self, kind: str) -> float:
        """The WAL of each of the first writes after a checkpoint."""
        sql(self.side.url, "CHECKPOINT")
        [(before,)] = sql(self.side.url, _WAL_POSITION)
        self.write(kind, WRITES)
        [(after,)] = sql(self.side.url, _WAL_POSITION)
        return float(after - before) / WRITES


def wal(url: str, parents: dict[str, Path], facts: int) -> str:
    found = {}
    with ExitStack() as cleanup:
        for name, parent in parents.items():
            ledger = Filled(
                Side(parent, url, f"wal_{name}", cleanup), facts, 1, "Somebody said so."
            )
            for kind in KINDS:
                found[kind, name] = statistics.median(ledger.wal_bytes(kind) for _ in range(3))
            ledger.check()
    lines = [
        [
            title,
            *(f"{found[kind, name] / 1000:.1f} kB" for name in parents),
            f"{found[kind, 'this'] / found[kind, 'other']:.2f}",
        ]
        for kind, title in KINDS.items()
    ]
    return markdown(
        [f"WAL after a checkpoint, at {facts:,} facts", "This", "Other", "Ratio"], lines
    )


def growth(url: str, parents: dict[str, Path], events: int) -> str:
    kinds, taken = ("new", "replace"), defaultdict(list)
    with ExitStack() as cleanup:
        ledgers = {
            (name, size): Filled(Side(parent, url, f"{size}_{name}", cleanup), slots, 5)
            for name, parent in parents.items()
            for size, slots in (("empty", 0), ("large", -(-events // 9)))
        }
        sql(url, "CHECKPOINT")
        for which in turns(ledgers, ROUNDS + 1):
            for kind in kinds:
                taken[kind, *which].append(ledgers[which].write(kind, CALLS))
        for ledger in ledgers.values():
            ledger.check()
    lines = []
    for kind in kinds:
        for name in parents:
            large, empty = (taken[kind, name, size][1:] for size in ("large", "empty"))
            pairs = list(zip(large, empty, strict=True))
            times = (statistics.median(sum(t[1:]) for t in side) for side in (large, empty))
            on_clock = statistics.median(a[0] / b[0] for a, b in pairs)
            processor = statistics.median(sum(a[1:]) / sum(b[1:]) for a, b in pairs)
            shown = " against ".join(map(duration, times)), f"{on_clock:.2f}", f"{processor:.2f}"
            lines.append([f"{KINDS[kind]}, {name}", *shown])
    headings = ["Processor time", "Ratio on the clock", "Ratio in processor time"]
    return markdown([f"At {events:,} events against none", *headings], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "other", type=Path, help="a folder that has the other checkout as `everwas`"
    )
    parser.add_argument("--facts", type=int, default=300_000, help="for WAL; 0 leaves it out")
    parser.add_argument("--events", type=int, default=1_000_000, help="for time; 0 leaves it out")
    given = parser.parse_args()
    parents = checkouts(parser, given.other)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the server is stopped.
    with embedded() as url:
        print(f"{machine(url)}.")
        for measure, size in ((wal, given.facts), (growth, given.events)):
            if size:
                print(f"\n{measure(url, parents, size)}", flush=True)


if __name__ == "__main__":
    main()
