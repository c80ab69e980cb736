"""Import, replay, verify and export: at ten times a size, or of a given history."""

import json
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from bench import Bench
from common import check, expect, output, save, seconds
from corpus import history
from measured import Measured
from report import Table, at_most, duration

VERSIONS, STEP, MEGABYTES = 4, 100, 300
OF_THE_LOG = ["import", "replay state", "replay keywords", "verify", "export"]
CHILD = str(Path(__file__).parents[1] / "measured.py")


def _run(bench: Bench, path: Path, names: list[str]) -> dict[str, Measured]:
    url, measured = bench.database(ledger=True), {}
    for name in names:
        argument = path if name == "import" else bench.folder() / "export"
        printed = output([sys.executable, CHILD, name, str(argument)], url=url)
        measured[name] = Measured(*json.loads(printed))
        check(measured[name].done, f"{name} did nothing, or found a fault")
    return measured


def _tenfold(
    bench: Bench,
    title: str,
    size: int,
    rows: Callable[[int], Iterable[dict[str, Any]]],
    names: list[str],
    shown: list[str],
) -> Table:
    small, large = (save(bench.folder() / "rows.jsonl", rows(n)) for n in (size, 10 * size))
    before, whole, after = (_run(bench, path, names) for path in (small, large, small))
    expect(whole["import"].done, 10 * size, "the rows imported")
    table = Table(
        f"{title}, from {size:,} to {10 * size:,} rows",
        "Each runs in a new process, whose start is not timed. The small size runs before and "
        "after the large one, and its time is their mean. The peak is that of the process or of "
        "its largest child, without Postgres.",
        "Small, large",
    )
    for name in shown:
        grown = whole[name].done / before[name].done
        check(9.9 < grown < 10.1, f"{name} did {grown:.1f} times the work")
        tenth, full = statistics.mean(run[name].seconds for run in (before, after)), whole[name]
        times = f"{duration(tenth)}, {duration(full.seconds)}"
        table.add(name, times, full.seconds / tenth, "times", at_most(12))
        peaks = f"{before[name].peak / 1e6:.0f} MB, {full.peak / 1e6:.0f} MB"
        table.judge(f"{name}, peak", peaks, f"under {MEGABYTES} MB", full.peak < MEGABYTES * 1e6)
    return table


def log(bench: Bench) -> Iterator[Table]:
    def rows(count: int) -> Iterator[dict[str, Any]]:
        return history(count // VERSIONS, VERSIONS, STEP)

    size = STEP * bench.size(200)
    yield _tenfold(bench, "Import, replay, verify and export", size, rows, OF_THE_LOG, OF_THE_LOG)


def vectors(bench: Bench) -> Iterator[Table]:
    """At full size, both are large enough to get a graph."""

    def rows(count: int) -> Iterator[dict[str, Any]]:
        for n in range(count):
            yield {"text": bench.corpus.sentence(), "step": f"step {n // STEP}"}

    names = ["import", "replay keywords", "replay vectors"]
    yield _tenfold(bench, "Replay of vectors", STEP * bench.size(60), rows, names, names[-1:])


def given(bench: Bench) -> Iterator[Table]:
    lines = [line for line in bench.history.read_text().splitlines() if line.strip()]
    parsing = min(seconds(lambda: list(map(json.loads, lines))) for _ in range(5))
    table = Table(
        f"A history of {len(lines):,} rows",
        "Each is done once, in a new process. No model runs: vectors are sums of seeded ones.",
        "Time, peak",
    )
    for name, each in _run(bench, bench.history, [*OF_THE_LOG, "replay vectors"]).items():
        shown = f"{duration(each.seconds)}, {each.peak / 1e6:.0f} MB"
        table.add(name, shown, each.seconds / parsing, "times `json.loads` of the file")
    yield table
