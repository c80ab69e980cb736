"""Import, verify and export one history with this checkout and with another, in turns.

The history is that of the row `tenfold`. Its state and keywords are built before it is verified.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import measured
from common import check, embedded, machine, save, turns
from compare import Side, checkouts
from corpus import history
from measured import Measured
from report import duration, markdown

VERSIONS, STEP = 4, 100
WORK = ["import", "catch up", "verify", "export"]


def run(side: Side, work: str, path: Path) -> Measured:
    command = [sys.executable, measured.__file__, work, str(path)]
    done = subprocess.run(command, env=side.environment, capture_output=True, text=True)
    check(not done.returncode, f"{work} failed: {done.stderr}")
    found = Measured(*json.loads(done.stdout))
    check(found.done, f"{work} did nothing, or found a fault")
    return found


def line(work: str, this: list[Measured], other: list[Measured]) -> list[str]:
    def medians(field: str) -> list[float]:
        return [statistics.median(getattr(each, field) for each in side) for side in (this, other)]

    def ratio(*fields: str) -> str:
        ours, theirs = map(sum, zip(*map(medians, fields), strict=True))
        return f"{ours / theirs:.2f}"

    times = (map(duration, medians(field)) for field in ("seconds", "client", "server", "git"))
    peaks = (f"{peak / 1e6:.0f} MB" for peak in medians("peak"))
    pairs = map(" against ".join, (*times, peaks))
    return [work, *pairs, ratio("seconds"), ratio("client", "server", "git")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "other", type=Path, help="a folder that has the other checkout as `everwas`"
    )
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=1)
    given = parser.parse_args()
    if given.rows < VERSIONS or given.rounds < 1:
        parser.error(f"it takes at least {VERSIONS} rows and one round")
    parents, taken = checkouts(parser, given.other), defaultdict(list)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the server is stopped.
    with embedded() as url, ExitStack() as cleanup:
        print(f"{machine(url)}.\n")
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        rows = save(folder / "rows.jsonl", history(given.rows // VERSIONS, VERSIONS, STEP))
        for n in range(given.rounds):
            sides = {name: Side(at, url, f"{name}{n}", cleanup) for name, at in parents.items()}
            order = turns(reversed(sides) if n % 2 else sides, len(WORK))
            for work in WORK:
                for name in (next(order) for _ in sides):
                    path = folder / f"{name}{n}" if work == "export" else rows
                    taken[work, name].append(run(sides[name], work, path))
    headings = ["This against the other", "Clock", "Client", "Server", "Git", "Peak memory"]
    lines = [line(work, taken[work, "this"], taken[work, "other"]) for work in WORK]
    print(markdown([*headings, "Ratio on the clock", "Ratio in processor time"], lines))


if __name__ == "__main__":
    main()
