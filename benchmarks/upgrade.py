"""Upgrade a large ledger of format 1: kill the upgrade, run it again, and see that nothing is lost.

The release writes and indexes one scope, and SQL copies that until there are enough events. The
server's processor time is read from /proc, so this needs Linux.
"""

import argparse
import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import psycopg
from common import embedded, environment, expect, load, machine, sql
from corpus import PREDICATE, Corpus, history, moment
from psycopg.conninfo import make_conninfo
from report import markdown

from everwas import Embedder, Ledger

TEXTS, SLOTS = 8_000, 4_000
EVENTS_A_SCOPE = TEXTS + 3 * SLOTS  # A slot's second value ends its first.
# The upgrade must leave these as they are, but for the claims' keys.
RECORD = ("commits", "writes", "events", "claims", "contents", "requests", "branches", "tags")
DERIVED = ("tip_facts", "tip_periods", "state_periods", "documents", "postings", "vectors")
# With -P, Python does not look for everwas in the current folder.
UPGRADE = [sys.executable, "-P", "-m", "everwas", "db", "upgrade"]

_SELECT_COLUMNS = """
SELECT relname, array_agg(quote_ident(attname) ORDER BY attnum)
FROM pg_class JOIN pg_attribute ON attrelid = oid AND attnum > 0 AND NOT attisdropped
WHERE relnamespace = 'everwas'::regnamespace AND relkind = 'r' GROUP BY relname
ORDER BY relname <> 'scopes', relname <> 'branches'
"""
_SELECT_UPGRADER = """
SELECT pid FROM pg_locks
WHERE relation = 'everwas.scopes'::regclass AND mode = 'AccessExclusiveLock' AND granted
"""


def opened() -> Ledger:
    return Ledger.open(workers=False, embedder=Embedder("corpus", Corpus().embed))


def write_a_scope() -> None:
    rows = list(history(SLOTS, 2, step=1))
    for n, text in enumerate(Corpus().texts(TEXTS), len(rows) + 1):
        rows.append({"text": text, "step": f"step {n}", "recorded_at": moment(n).isoformat()})
    with opened() as ledger:
        load(ledger.scope("scope 1"), rows)
        ledger.catch_up()


def answer(scope: str) -> None:
    """Print what some reads give, now and in the past."""
    with opened() as ledger:
        memory = ledger.scope(scope)
        reads = [
            memory.facts(subject=f"person {slot}", predicate=PREDICATE, as_of=as_of, status="any")
            for slot in range(0, SLOTS, 40)
            for as_of in (None, SLOTS + SLOTS // 2)
        ]
        for mode in ("keyword", "vector"):
            hits = (memory.search(text, mode=mode, limit=1) for text in Corpus().texts(10))
            reads += ([hit.fact for hit in found] for found in hits)
    print(json.dumps([[(f.id, f.text, f.periods) for f in facts] for facts in reads], default=str))


def run(call: str, url: str, parent: Path | None = None) -> str:
    """Run a call on this module, with the everwas that is in `parent` or else with this one."""
    env = environment(url=url) | ({"PYTHONPATH": str(parent)} if parent else {})
    command = [sys.executable, "-c", f"import upgrade; upgrade.{call}"]
    return subprocess.check_output(command, env=env, cwd=Path(__file__).parent, text=True)


def prepare(url: str, release: Path, scopes: int) -> None:
    subprocess.run(UPGRADE, env=environment(url=url) | {"PYTHONPATH": str(release)}, check=True)
    run("write_a_scope()", url, release)
    changed = {"scope": "copy", "build": "build + 100 * copy"}
    for table, columns in sql(url, _SELECT_COLUMNS):
        if "scope" in columns:
            renamed = changed | ({"name": "'scope ' || copy"} if table == "scopes" else {})
            values = ", ".join(renamed.get(column, column) for column in columns)
            sql(
                url,
                f"""INSERT INTO everwas.{table} OVERRIDING SYSTEM VALUE
                SELECT copied.* FROM generate_series(2, {scopes}) copy, LATERAL (
                    SELECT {values} FROM everwas.{table} WHERE scope = 1 OFFSET 0) copied""",
            )
    for table, column in (("scopes", "scope"), ("builds", "build")):
        sequence = f"pg_get_serial_sequence('everwas.{table}', '{column}')"
        sql(url, f"SELECT setval({sequence}, max({column})) FROM everwas.{table}")
    sql(url, "VACUUM ANALYZE")


def fingerprints(url: str, columns: dict[str, list[str]]) -> dict[str, object]:
    """A sum of hashes over all rows of the record, and the counts of the derived rows."""
    sums = dict.fromkeys(DERIVED, "count(*)")
    for table in RECORD:
        kept = ", ".join(c for c in columns[table] if c not in ("subject_key", "predicate_key"))
        sums[table] = f"count(*), sum(hashtextextended(ROW({kept})::text, 0))"
    return {table: sql(url, f"SELECT {what} FROM everwas.{table}") for table, what in sums.items()}


def upgrader(url: str, process: subprocess.Popen[str]) -> int:
    """Wait until the pause has begun, and return the id of the server's process."""
    with psycopg.connect(url, autocommit=True) as connection:
        while not (found := connection.execute(_SELECT_UPGRADER).fetchone()):
            expect(process.poll(), None, "the status of an upgrade that has not locked yet")
            time.sleep(0.02)
    return found[0]


def kill(url: str) -> float:
    """Kill an upgrade in its first step, and return how long writers had to wait after that."""
    with subprocess.Popen(UPGRADE, env=environment(url=url), text=True) as process:
        upgrader(url, process)
        time.sleep(1)
        process.kill()
    killed = time.monotonic()
    sql(url, "SELECT FROM everwas.open_head('scope 1', 'main', 1000)")
    return time.monotonic() - killed


def upgrade(url: str) -> list[list[str]]:
    """Return a line of the table for each step that takes a second or more, and one for all."""
    used = [0.0, 0.0]  # The backend's seconds on a processor, and in the queue for one.

    def watch() -> None:
        with suppress(OSError):  # The backend has ended.
            stat = Path(f"/proc/{upgrader(url, process)}/schedstat")
            while True:
                used[:] = [int(nanoseconds) / 1e9 for nanoseconds in stat.read_text().split()[:2]]
                time.sleep(0.05)

    marks = []
    env = environment(url=url)
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(UPGRADE, env=env, stderr=subprocess.PIPE, text=True) as process,
    ):
        watching = pool.submit(watch)
        for said in process.stderr or ():
            print(said, end="", file=sys.stderr)
            now = time.monotonic()
            marks.append((said.strip().partition(" s  ")[2], now, now - used[1], used[0]))
    watching.result()
    expect(process.returncode, 0, "the upgrade's status")
    spans = [(start, end) for start, end in pairwise(marks[1:]) if end[1] - start[1] >= 1]
    spans.append((("The whole pause", *marks[1][1:]), marks[-1]))
    return [[start[0], *(f"{end[n] - start[n]:.1f} s" for n in (1, 2, 3))] for start, end in spans]


def measure(url: str, release: Path, scopes: int) -> None:
    columns = dict(sql(url, _SELECT_COLUMNS))
    sample = f"answer('scope {scopes}')"
    said = run("answer('scope 1')", url, release)
    before = fingerprints(url, columns)
    [(size,)] = sql(url, "SELECT pg_size_pretty(pg_database_size(current_database()))")
    print(f"{size} in {scopes} scopes:", {table: rows[0][0] for table, rows in before.items()})
    for table in columns:
        [(gigabytes,)] = sql(url, f"SELECT pg_table_size('everwas.{table}') / 1e9")
        print(f"{table} {gigabytes:.3f} GB; " * (gigabytes >= 0.01), end="")
    print(f"\nAfter a kill, the release could write again in {kill(url):.1f} s.")
    lines = upgrade(url)
    print(markdown(["Step", "On the clock", "Less the wait for a core", "Processor"], lines))
    expect(fingerprints(url, columns), before, "the tables")
    expect(run(sample, url), said, "the answers before the workers have run")
    with Ledger.open(url, workers=False, embedder=Embedder("corpus", Corpus().embed)) as ledger:
        ledger.catch_up("scope 1")
        expect([lag for lag in ledger.status("scope 1") if not lag.current], [], "the lags")
        expect(ledger.scope("scope 1").verify().problem, None, "the verification")
    expect(run("answer('scope 1')", url), said, "the answers after the workers have run")
    print("No row was lost, and the reads give what the release gave.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a folder that has release 0.1.0 as `everwas`")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--url", help="a server on this machine, to keep the old ledger for later")
    parser.add_argument("--prepare", action="store_true", help="only make the old ledger")
    given = parser.parse_args()
    release, scopes = given.release.resolve(), max(2, given.events // EVENTS_A_SCOPE)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the server is stopped.
    with ExitStack() as cleanup:
        server, template = given.url or cleanup.enter_context(embedded()), f"format1_{scopes}"
        print(f"{machine(server)}.\n")
        url = make_conninfo(server, dbname="upgraded")
        cleanup.callback(sql, server, "DROP DATABASE IF EXISTS upgraded WITH (FORCE)")
        if not sql(server, f"SELECT 1 FROM pg_database WHERE datname = '{template}'"):
            sql(server, "CREATE DATABASE upgraded TEMPLATE template0")
            prepare(url, release, scopes)
            sql(server, f"ALTER DATABASE upgraded RENAME TO {template}")
        if not given.prepare:
            sql(server, f"CREATE DATABASE upgraded TEMPLATE {template} STRATEGY FILE_COPY")
            # Then one process does all the work, and its time is the whole.
            sql(server, "ALTER DATABASE upgraded SET max_parallel_maintenance_workers = 0")
            measure(url, release, scopes)


if __name__ == "__main__":
    main()
