import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EPOCH = datetime(2020, 1, 1, tzinfo=UTC)


def slow(*values, **more):
    """One set of a test's parameters that only `make test-full` runs."""
    return pytest.param(*values, marks=pytest.mark.slow, **more)


def seeds(numbers):
    """`make test` runs every third of them, and `make test-full` runs them all."""
    return [slow(seed) if n % 3 else seed for n, seed in enumerate(numbers)]


def day(number):
    return None if number is None else EPOCH + timedelta(days=number)


def days(periods):
    """Periods as pairs of day numbers, with None for no bound."""
    return [tuple(bound and (bound - EPOCH).days for bound in period) for period in periods]


def timeline(memory, **filters):
    facts = memory.facts(status="any", **filters)
    return {fact.object: days(fact.periods) for fact in facts if fact.periods}


def objects(facts):
    return sorted(fact.object for fact in facts)


def lives(memory, city, said=None, *, start=None, stop=None, exclusive=True, **more):
    """Say where Ana lives, with times as day numbers."""
    return memory.remember(
        subject="Ana",
        predicate="LIVES_IN",
        object=city,
        exclusive=exclusive,
        said_at=day(said),
        valid_from=day(start),
        valid_to=stop if stop == "forever" else day(stop),
        **more,
    )


def kinds(commit):
    return [(event.kind, event.fact.object) for event in commit.events]


def unpack_stores(folder, only=""):
    with tarfile.open(ROOT / "tests" / "stores" / "stores.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(folder, [each for each in archive if only in each.name])


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return found


# One interpreter imports everwas and forks, which costs far less than an interpreter for each.
_FORKING = """
import os, sys
from everwas import *

_outputs, _gate = sys.argv.pop(1).split(), os.pipe()
for _number, _output in enumerate(_outputs):
    if os.fork() == 0:
        break
else:
    os.close(_gate[1])
    _statuses = [os.waitstatus_to_exitcode(os.wait()[1]) for _ in _outputs]
    sys.exit(f"the exit statuses were {_statuses}" if any(_statuses) else 0)
sys.argv.append(str(_number))
os.dup2(int(_output), 1)
os.close(_gate[1])
os.read(_gate[0], 1)  # This returns once every process has closed the other end.
"""


def in_processes(count, code, *arguments, env=None):
    """Run `code` in processes that start at the same moment. Return what each printed.

    Each gets `arguments` in `sys.argv`, followed by its own number.
    """
    with ExitStack() as stack:
        outputs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(count)]
        descriptors = [output.fileno() for output in outputs]
        command = [sys.executable, "-c", _FORKING + code, " ".join(map(str, descriptors))]
        subprocess.run([*command, *map(str, arguments)], pass_fds=descriptors, env=env, check=True)
        for output in outputs:
            output.seek(0)
        return [output.read().strip() for output in outputs]


def git(folder, *arguments):
    identity = ["-c", "user.name=Reviewer", "-c", "user.email=reviewer@example.org"]
    command = ["git", "-C", str(folder), *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@contextmanager
def serving(url, *arguments):
    """Runs `everwas serve` on a free port, and gives its address."""
    command = [sys.executable, "-m", "everwas", "serve", "--port", "0", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stderr=log, env=os.environ | {"EVERWAS_URL": url})

        def said():
            return os.pread(log.fileno(), 1 << 16, 0).decode()

        try:
            wait_for(lambda: "Serving on" in said() or process.poll() is not None)
            assert process.poll() is None, said()
            yield said().partition("Serving on ")[2].split()[0]
        finally:
            process.terminate()
            assert process.wait(30) == 0, said()


def days_ahead(sql, number):
    """Set the ledger's clock so many days ahead of the real one."""
    sql.execute(
        "CREATE OR REPLACE FUNCTION everwas.clock() RETURNS timestamptz LANGUAGE sql "
        f"AS $$ SELECT clock_timestamp() + interval '{number} days' $$"
    )


def lock_waiters(sql):
    """How many connections to this database wait for a lock, on any server of a cluster."""
    on_citus = sql.execute("SELECT to_regclass('citus_stat_activity')").fetchone()[0]
    waiting = "datname = current_database() AND wait_event_type = 'Lock'"
    return sql.execute(f"SELECT FROM {on_citus or 'pg_stat_activity'} WHERE {waiting}").rowcount


def tamper(sql, *statements):
    """Run statements that no trigger sees, on any server of a cluster."""
    with sql.transaction():
        sql.execute("SET LOCAL citus.propagate_set_commands = local")
        sql.execute("SET LOCAL session_replication_role = replica")
        for statement in statements:
            sql.execute(statement)


def run_each(sql, script):
    """Run a script's statements one by one, which is how Citus takes those about triggers."""
    for statement in re.split(r";\s*(?=CREATE|ALTER|UPDATE everwas)", script):
        sql.execute(statement)
