"""What the benchmarks share: a throwaway server, and timing in alternating rounds."""

import os
import platform
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from everwas import Ledger
from everwas.api.embedded.server import EmbeddedServer
from everwas.api.settings import Settings


@contextmanager
def throwaway(**options: Any) -> Iterator[tuple[Ledger, psycopg.Connection]]:
    """A ledger on an embedded server of its own, and a plain connection to the same server.

    The server's data is under TMPDIR, which should be on a real disk.
    """
    os.environ.pop("EVERWAS_URL", None)
    with tempfile.TemporaryDirectory() as home:
        server = EmbeddedServer(Settings.load(home=home))
        try:
            with (
                Ledger.open(home=home, **options) as ledger,
                psycopg.connect(server.url, autocommit=True) as sql,
            ):
                postgres = sql.info.parameter_status("server_version")
                machine = f"{os.cpu_count()} cores, {platform.machine()}"
                print(f"{machine}, Python {platform.python_version()}, Postgres {postgres}")
                yield ledger, sql
        finally:
            server.stop()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(
    contenders: dict[str, Callable[[], object]], rounds: int, calls: int
) -> dict[str, float]:
    """Each contender's median seconds a call. They take turns, so drift hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            times[name] += (seconds(call) for _ in range(calls))
    return {name: statistics.median(taken) for name, taken in times.items()}
