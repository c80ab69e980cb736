"""A forked process neither uses its parent's connections nor keeps them open."""

import os
import signal
import subprocess
import sys

import pytest
from helpers import in_processes, lives, objects

from everwas import Ledger

OPEN = "import os, sys, everwas\nmemory = everwas.Ledger.open(sys.argv[1]).scope(sys.argv[2])\n"


@pytest.mark.parametrize("holding", ["memory.lock('job', ttl=600)", "memory.commit()"])
def test_a_killed_process_loses_its_locks_though_its_child_lives_on(url, scope, holding):
    code = f"""with {holding}:
    if os.fork() == 0:
        print(flush=True)
    sys.stdin.read()
    os._exit(0)"""
    command = [sys.executable, "-c", OPEN + code, url, scope]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        os.kill(parent.pid, signal.SIGKILL)
        with Ledger.open(url, lock_timeout=10) as ledger, ledger.scope(scope).lock("job", wait=10):
            assert lives(ledger.scope(scope), "Bern").seq == 1


def test_a_child_that_exits_inside_its_parents_commit_leaves_that_whole(url, memory, scope):
    code = """with memory.commit() as tx:
    tx.remember(subject="a", predicate="is", object=1)
    tx.facts()
    if os.fork() == 0:
        sys.exit()
    os.wait()
    tx.remember(subject="b", predicate="is", object=2)"""
    in_processes(1, OPEN + code, url, scope)
    assert objects(memory.facts()) == [1, 2]
    assert memory.verify().commits == 1


def test_the_threads_of_a_child_may_all_start_at_once(url, memory, scope):
    code = """from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-6)
for turn in range(10):
    if os.fork() == 0:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(memory.remember, [f"child {turn} {n}" for n in range(4)]))
        os._exit(0)
    memory.remember(f"parent {turn}")
    assert os.wait()[1] == 0"""
    in_processes(1, OPEN + code, url, scope)
    assert memory.verify().commits == len(memory.facts()) == 50


def test_first_reads_that_overlap_each_other_and_a_fork_all_answer(url, memory, scope):
    """Each imports SQLAlchemy, by another of its modules."""
    lives(memory, "Bern")
    code = """import signal, time
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(2) as pool:
    reads = [pool.submit(memory.facts), pool.submit(memory.search, "Bern")]
    while "sqlalchemy" not in sys.modules:
        time.sleep(0.001)
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(len(memory.facts()))
    print([len(read.result()) for read in reads], os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert in_processes(1, OPEN + code, url, scope) == ["[1, 1] 1"]
