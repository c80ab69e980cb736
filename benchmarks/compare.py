"""Measure this checkout beside another, such as the last release, in alternating rounds.

Each checkout gets a database of its own on one new server, and processes of its own that run its
code. No peer is needed. The server's processor time is read from /proc, so this needs Linux.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from common import (
    backend_seconds,
    embedded,
    environment,
    expect,
    load,
    machine,
    sql,
    turns,
)
from psycopg.conninfo import make_conninfo
from report import duration, markdown

from everwas import Ledger, Memory

DECLARED_FACTS = 4_000
Work = list[tuple[str, list[str]]]  # For each process, a scope and the subjects of its calls.


class Case(NamedTuple):
    title: str
    call: str
    calls: int  # For each process in a round.
    processes: int = 1
    shared: bool = False  # Whether the processes write to one scope.


# Each group has its number of rounds, and the cases of one round in their order.
GROUPS = {
    "calls": (
        24,
        [
            Case("a new fact", "new", 50),
            Case("a replacement", "replace", 50),
            Case("a slot read", "read", 50),
            Case("a block of one write", "block", 25),
        ],
    ),
    "processes": (
        5,
        [
            Case("a write, 8 processes in 8 scopes", "new", 100, 8),
            Case("a write, 8 processes in one scope", "new", 100, 8, shared=True),
            Case("a replacement, 8 processes in one scope", "replace", 100, 8, shared=True),
        ],
    ),
    "declare": (2, [Case(f"a declaration over {DECLARED_FACTS:,} facts", "declare", 1)]),
}


def prepare(memory: Memory, call: str) -> None:
    """Do what a call needs beforehand, outside the measured time."""
    if call == "read":
        memory.facts(subject="anyone", predicate="is")  # This brings the projection up to date.
    elif call == "declare":
        facts = (
            {"subject": f"s{n}", "predicate": "was", "object": n} for n in range(DECLARED_FACTS)
        )
        load(memory, facts)


def perform(memory: Memory, call: str, subject: str) -> None:
    slot = {"subject": subject, "predicate": "is"}
    if call == "read":
        expect([fact.object for fact in memory.facts(**slot)], ["replace"], "the slot's values")
    elif call == "block":
        with memory.commit() as tx:
            tx.remember(subject=f"{subject} again", predicate="is", object=call, exclusive=True)
    elif call == "declare":
        memory.declare("is", exclusive=True, aliases=["was"])
    elif call == "sourced":
        memory.remember(**slot, object=call, exclusive=True, source=f"{subject} said so.")
    else:
        memory.remember(**slot, object=call, exclusive=True)


def serve() -> None:
    """Take orders from the input, and answer each with the processor time that it took."""
    with Ledger.open(workers=False, embedder="none") as ledger:
        for line in sys.stdin:
            scope, call, subjects = json.loads(line)
            memory, start = ledger.scope(scope), time.process_time()
            if not subjects:
                prepare(memory, call)
            for subject in subjects:
                perform(memory, call, subject)
            print(time.process_time() - start, flush=True)


class Side:
    """One checkout, with its database and its processes."""

    def __init__(self, parent: Path, server_url: str, name: str, cleanup: ExitStack) -> None:
        sql(server_url, f"CREATE DATABASE {name}")
        self.url = make_conninfo(server_url, dbname=name)
        self.environment = environment(url=self.url) | {"PYTHONPATH": str(parent)}
        self._cleanup = cleanup
        self._processes: list[subprocess.Popen[str]] = []
        # With -P, Python does not look for everwas in the current folder.
        upgrade = [sys.executable, "-P", "-m", "everwas", "db", "upgrade"]
        subprocess.run(upgrade, env=self.environment, check=True, capture_output=True)

    def measure(self, case: Case, label: str) -> tuple[float, float, float]:
        """Prepare a round of the case, and time it."""
        scopes = [f"{label} {'shared' if case.shared else n}" for n in range(case.processes)]
        self._order(case.call, [(scope, []) for scope in scopes])
        work = [(s, [f"{i}.{n}" for n in range(case.calls)]) for i, s in enumerate(scopes)]
        return self.timed(case.call, work)

    def timed(self, call: str, work: Work) -> tuple[float, float, float]:
        """Return the seconds that a call takes: on the clock, in the client, and in the server."""
        before, start = backend_seconds(self.url), time.perf_counter()
        client = self._order(call, work)
        wall, after = time.perf_counter() - start, backend_seconds(self.url)
        server = sum(seconds - before.get(pid, 0) for pid, seconds in after.items())
        calls = sum(len(subjects) for _, subjects in work)
        return wall / calls, client / calls, server / calls

    def _order(self, call: str, work: Work) -> float:
        while len(self._processes) < len(work):
            process = subprocess.Popen(
                [sys.executable, __file__, "--serve"],
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            self._processes.append(self._cleanup.enter_context(process))
        processes = self._processes[: len(work)]
        for process, (scope, subjects) in zip(processes, work, strict=True):
            print(json.dumps([scope, call, subjects]), file=process.stdin, flush=True)
        return sum(float(process.stdout.readline()) for process in processes)


def compare(sides: dict[str, Side], group: str) -> list[list[str]]:
    """Run a group's cases, and return a line of the table for each."""
    rounds, cases = GROUPS[group]
    taken = defaultdict(list)
    for number, name in enumerate(turns(sides, rounds + 1)):
        for case in cases:
            taken[case, name].append(sides[name].measure(case, f"{group} {number}"))
    lines = []
    for case in cases:
        this, other = taken[case, "this"][1:], taken[case, "other"][1:]  # The first warms up.
        pairs = list(zip(this, other, strict=True))
        on_clock = statistics.median(a[0] / b[0] for a, b in pairs)
        processor = statistics.median(sum(a[1:]) / sum(b[1:]) for a, b in pairs)
        medians = [
            " against ".join(
                duration(statistics.median(t[n] for t in side)) for side in (this, other)
            )
            for n in range(3)
        ]
        lines.append([case.title, *medians, f"{on_clock:.2f}", f"{processor:.2f}"])
    return lines


def checkouts(parser: argparse.ArgumentParser, other: Path) -> dict[str, Path]:
    """The folders that have this checkout and the other, each as `everwas`."""
    if not (other / "everwas" / "__init__.py").is_file():
        parser.error(f"{other} has no checkout under the name everwas")
    return {"this": Path(sys.modules["everwas"].__path__[0]).parent, "other": other.resolve()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "other", type=Path, help="a folder that has the other checkout as `everwas`"
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}")
    given = parser.parse_args()
    parents = checkouts(parser, given.other)
    if unknown := set(given.groups) - GROUPS.keys():
        parser.error(f"no group {', '.join(unknown)}; choose from {', '.join(GROUPS)}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the server is stopped.
    with embedded() as url, ExitStack() as cleanup:
        print(f"{machine(url)}.\n")
        sides = {name: Side(path, url, name, cleanup) for name, path in parents.items()}
        lines = [line for group in given.groups or GROUPS for line in compare(sides, group)]
    headings = ["This against the other", "Clock", "Client", "Server"]
    print(markdown([*headings, "Ratio on the clock", "Ratio in processor time"], lines))


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
