"""Measure whole commands beside those of another checkout, in alternating rounds.

A figure is the processor time of the command's process, which is nearly all its start. It is the
least of the rounds, since the work is always the same and a busy machine only adds to it.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from common import check, embedded, environment, machine, sql, turns
from compare import checkouts
from psycopg.conninfo import make_conninfo
from report import duration, markdown

# Each with a word of its output.
COMMANDS = {
    "--version": "everwas",
    "--help": "remember",
    "remember --subject Ana --predicate LIVES_IN --object Bern": "Bern",
    "facts": "Bern",
    "log --last 5": "Bern",
    "search Bern --mode keyword": "Bern",
    "scopes": "people",
    "tags": "",
    "verify": "",
}


def processor_time(command: str, settings: dict[str, str]) -> float:
    # With -P, Python does not look for everwas in the current folder.
    arguments = [sys.executable, "-P", "-m", "everwas", *command.split()]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(arguments, env=settings, stdout=output, stderr=output)
        _, process.returncode, used = os.wait4(process.pid, 0)
        output.seek(0)
        said = output.read()
    check(not process.returncode and COMMANDS.get(command, "") in said, f"{command}: {said}")
    return used.ru_utime + used.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "other", type=Path, help="a folder that has the other checkout as `everwas`"
    )
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    parents, taken = checkouts(parser, given.other), defaultdict(list)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the server is stopped.
    with embedded() as url, tempfile.TemporaryDirectory() as cache:
        print(f"{machine(url)}.\n")
        sides = {}
        for name, parent in parents.items():
            sql(url, f"CREATE DATABASE {name}")
            own = {"url": make_conninfo(url, dbname=name), "scope": "people", "cache": cache}
            sides[name] = environment(**own, embedder="none") | {"PYTHONPATH": str(parent)}
            processor_time("db upgrade", sides[name])
        for command in COMMANDS:
            for name in turns(sides, given.rounds):
                taken[command, name].append(processor_time(command, sides[name]))
    lines = []
    for command in COMMANDS:
        least = [min(taken[command, side]) for side in sides]
        name = f"`everwas {command.split()[0]}`"
        lines.append([name, *map(duration, least), f"{least[0] / least[1]:.2f}"])
    print(markdown(["Command", "This", "The other", "Ratio"], lines))


if __name__ == "__main__":
    main()
