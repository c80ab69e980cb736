"""For how long an erasure keeps writers out, by the size of the scope and of what it takes.

Usage: python benchmarks/erasure.py [EVENTS...]
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from common import check, embedded, everwas, machine, processor_seconds, seconds
from filling import Row, fill

from everwas import Ledger, Memory
from everwas.projections import erase as scrub

locked: list[tuple[float, float]] = []  # Seconds on the clock, and of both sides' processors.
unit_of_work = scrub.unit_of_work


@contextmanager
def timed_unit_of_work(*arguments: Any) -> Iterator[Any]:
    start = time.perf_counter()
    with unit_of_work(*arguments) as unit:
        backend = unit.session.value("SELECT pg_backend_pid()")
        before = time.thread_time() + processor_seconds(backend)
        yield unit
    used = time.thread_time() + processor_seconds(backend) - before
    locked.append((time.perf_counter() - start, used))


def row(n: int, events: int) -> Row:
    """Each subject has 20 facts, spread over the log, but for one that has 2,000."""
    subject = "crowd" if n % (events // 2_000) == 1 else f"person {n % (events // 20)}."
    return subject, f"ORDER_{n}", "a parcel", f"On call {n}, {subject} mentioned order {n}"


def beside_a_writer(memory: Memory, name: str, asked: dict[str, str]) -> None:
    """Erase while another thread writes 50 times a second, every fifth time about `name`."""
    stop, waits, about = threading.Event(), list[float](), dict[str, int]()

    def write() -> None:
        while not stop.wait(0.02):
            n, start = len(waits), time.perf_counter()
            subject = "somebody" if n % 5 else name
            done = memory.remember(f"note {start}", subject=subject, key=f"key {start}")
            waits.append(time.perf_counter() - start)
            if subject == name and done.fact:
                about[done.fact.id] = done.seq

    (writer := threading.Thread(target=write)).start()
    locked.clear()
    receipts = []
    took = seconds(lambda: receipts.append(memory.erase(**asked)))
    stop.set()
    writer.join()
    [done] = receipts
    earlier = {fact for fact, seq in about.items() if seq < done.seq}
    check(earlier <= set(done.facts), "a write escaped the erasure")
    print(
        f"  {next(iter(asked)):9} {len(done.facts):6,} facts, {len(earlier):3} written meanwhile: "
        f"{took:6.2f} s, locked {max(locked)[0]:5.2f} s "
        f"({max(locked)[1]:.2f} s of processor time), slowest write {max(waits):5.2f} s"
    )


def measure(ledger: Ledger, url: str, events: int) -> None:
    fill(url, f"of {events}", (row(n, events) for n in range(events)))
    memory = ledger.scope(f"of {events}")
    ledger.catch_up()
    print(f"{events:,} events")
    for way, name in (("subject", "person 0."), ("mentions", "person 2."), ("subject", "crowd")):
        beside_a_writer(memory, name, {way: name})


def main() -> None:
    scrub.unit_of_work = timed_unit_of_work
    with embedded() as url:
        everwas("db", "upgrade", url=url)
        print(machine(url))
        with Ledger.open(url, workers=False, embedder="none") as ledger:
            for events in map(int, sys.argv[1:] or ("10000", "100000")):
                measure(ledger, url, events)


if __name__ == "__main__":
    main()
