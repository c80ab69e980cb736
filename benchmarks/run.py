"""Measure everwas beside its peers, and print the figures as Markdown."""

import argparse
import importlib
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from bench import Bench, Server
from common import check, embedded, machine, sql
from report import Table, summary

# Each is a function in `rows` that takes a `Bench` and yields tables.
ROWS = {
    "write": ("write.single", "one durable write, in one process"),
    "commits": ("commits.hundred", "100 writes to a commit"),
    "processes": ("processes.together", "8 and 32 processes, in a scope each and in one"),
    "import": ("bulk.importing", "bulk import"),
    "searchable": ("searchable.until_searchable", "writes until searchable"),
    "read": ("read.slot", "one slot, now and as of a past time"),
    "search": ("search.one_scope", "20,000 facts in one scope, and bytes per fact"),
    "search-scopes": ("search.many_scopes", "the same in 200 scopes"),
    "filters": ("filters.recall", "vector recall under filters, up to 100,000 facts"),
    "mem0": ("drop_in.beside_mem0", "`everwas.mem0` beside mem0: add, search and get"),
    "across": ("everyday.across", "`ledger.facts` over 10,000 scopes, beside the loop"),
    "pages": ("everyday.pages", "a page of 50 at 1,000 facts and at 1,000,000"),
    "slot": ("write.late_in_a_slot", "a slot's 20,000th change beside its first"),
    "events": ("growth.events", "from 100,000 to 1,000,000 events"),
    "scopes": ("growth.scopes", "from 10 to 10,000 scopes"),
    "tenfold": ("tenfold.log", "import, replay, verify and export at 10 times the size"),
    "tenfold-vectors": ("tenfold.vectors", "replay of vectors at 10 times the size"),
    "history": ("tenfold.given", "the same work on the file in --history"),
    "log": ("startup.log", "`everwas log`, warm"),
    "workers": ("workers.scaling", "one worker process and two"),
}
PACKAGES = ["everwas", "mem0ai", "langgraph-checkpoint-postgres", "eventsourcing", "psycopg"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {name:17}{about}" for name, (_, about) in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="by default, all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes, as in 0.1")
    parser.add_argument(
        "--fast",
        action="store_true",
        help="leave out mem0, and LangGraph where it stores vectors, with the targets they set",
    )
    parser.add_argument("--url", help="a Postgres that may create databases; by default a new one")
    parser.add_argument("--history", type=Path, metavar="FILE", help="in JSON Lines")
    given = parser.parse_args()
    if unknown := [name for name in given.rows if name not in ROWS]:
        parser.error(f"no row {', '.join(unknown)}; choose from {', '.join(ROWS)}")
    if not 0 < given.scale < float("inf"):
        parser.error("--scale must be over 0")
    if ("history" in given.rows or given.history) and not Path(given.history or "").is_file():
        parser.error("the row `history` needs a file in --history")
    given.rows = given.rows or [name for name in ROWS if name != "history" or given.history]
    return given


def isolate(folder: str) -> None:
    """Default settings, no telemetry, and nothing written to the user's home."""
    for name in list(os.environ):
        if name.startswith("EVERWAS_") and name not in ("EVERWAS_CACHE", "EVERWAS_CONDA_CHANNEL"):
            del os.environ[name]
    # With this, each command of an editable install would compile everwas again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder, EVERWAS_HOME=folder)
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


def main() -> None:
    given = arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the server is stopped.
    with ExitStack() as cleanup:
        isolate(cleanup.enter_context(tempfile.TemporaryDirectory()))
        server = Server(given.url or cleanup.enter_context(embedded()), cleanup)
        for setting in ("fsync", "synchronous_commit"):
            check(sql(server.url, f"SHOW {setting}") != [("off",)], f"{setting} is off")
        print(f"# Benchmarks\n\n{machine(server.url)}. Commits are durable.")
        print(", ".join(f"{name} {version(name)}" for name in PACKAGES) + ".")
        print(f"Sizes are {given.scale:g} of the full ones.\n" if given.scale != 1 else "")

        tables: list[Table] = []
        for name in given.rows:
            module, function = ROWS[name][0].split(".")
            row = getattr(importlib.import_module(f"rows.{module}"), function)
            bench, start = Bench(server, given.scale, given.fast, given.history), time.monotonic()
            with bench.cleanup:
                for table in row(bench):
                    tables.append(table)
                    print(table, flush=True)
            print(f"({name} took {time.monotonic() - start:.0f} s)\n", file=sys.stderr)
        print(summary(tables))


if __name__ == "__main__":
    main()
