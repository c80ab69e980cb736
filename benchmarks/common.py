"""What the benchmarks share: a throwaway server, loading, and timing in alternating rounds."""

import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg

from everwas import Imported, Ledger, Memory

EVERWAS = str(Path(sys.executable).with_name("everwas"))
Call = Callable[[], object]


def everwas(*arguments: str, **settings: str) -> str:
    """The output of a command. `url="…"` sets `EVERWAS_URL`, and so on."""
    return output([EVERWAS, *arguments], **settings)


def output(command: list[str], **settings: str) -> str:
    done = subprocess.run(command, env=environment(**settings), capture_output=True, text=True)
    check(not done.returncode, f"{' '.join(command[:3])} failed: {done.stderr}")
    return done.stdout.strip()


def environment(**settings: str) -> dict[str, str]:
    return os.environ | {f"EVERWAS_{name.upper()}": value for name, value in settings.items()}


@contextmanager
def embedded() -> Iterator[str]:
    """The URL of a new embedded server. Its data is under TMPDIR, which should be a real disk."""
    os.environ.pop("EVERWAS_URL", None)
    with tempfile.TemporaryDirectory() as home:
        try:
            yield everwas("db", "url", home=home)
        finally:
            everwas("db", "stop", home=home)


@contextmanager
def throwaway(**options: Any) -> Iterator[Ledger]:
    """A ledger on an embedded server of its own."""
    with embedded() as url:
        everwas("db", "upgrade", url=url)
        print(machine(url))
        with Ledger.open(url, **options) as ledger:
            yield ledger


def machine(url: str) -> str:
    processor = platform.machine()
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = f"{named[1]} ({processor})"
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    [(postgres, buffers, pgvector)] = sql(
        url,
        """SELECT current_setting('server_version'), current_setting('shared_buffers'),
        (SELECT default_version FROM pg_available_extensions WHERE name = 'vector')""",
    )
    return (
        f"{os.cpu_count()} cores of {processor}, {memory:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, Postgres {postgres} with {buffers} of shared "
        f"buffers, pgvector {pgvector}"
    )


def sql(url: str, statement: str) -> list[Any]:
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def backend_seconds(url: str) -> dict[int, float]:
    """The processor time so far of each other connection to a database on this Linux machine."""
    backends = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
                  AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    taken = {}
    for (pid,) in sql(url, backends):
        with suppress(OSError):
            taken[pid] = processor_seconds(pid)
    return taken


def save(path: Path, rows: Iterable[Mapping[str, object]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def load(memory: Memory, rows: Iterable[Mapping[str, object]]) -> Imported:
    with tempfile.TemporaryDirectory() as folder:
        return memory.import_file(save(Path(folder, "rows.jsonl"), rows))


def check(holds: object, otherwise: str) -> None:
    """A figure for work that was not done is worse than none."""
    if not holds:
        raise AssertionError(otherwise)


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: {found!r} where {wanted!r} was expected")


def seconds(work: Call) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def processor_seconds(pid: int) -> float:
    """The processor time that a process has used, as Linux counts it."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def turns(names: Iterable[str], rounds: int) -> Iterator[str]:
    """Each name once a round, so drift hits all alike. Every other round runs backwards."""
    order = list(names)
    for _ in range(rounds):
        yield from order
        order.reverse()


def medians(
    contenders: Mapping[str, Call],
    rounds: int,
    calls: int,
    after: Callable[[str], object] = lambda name: None,
) -> dict[str, float]:
    """Each contender's median seconds a call. `after` follows each one's turn, and is not timed."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for name in turns(contenders, rounds):
        times[name] += (seconds(contenders[name]) for _ in range(calls))
        after(name)
    return {name: statistics.median(taken) for name, taken in times.items()}
