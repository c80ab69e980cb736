"""Leases, and writes that expect their slot to be unchanged."""

import json
import signal
import subprocess
import sys

import pytest
from helpers import in_processes, lives, objects, wait_for

from everwas import Conflict, InvalidInput, Locked, NotFound

HOLDER = """
import sys
from everwas import Ledger, Locked
memory = Ledger.open(sys.argv[1]).scope(sys.argv[2], actor="holder")
with memory.lock("job", ttl=sys.argv[3]):
    print("holding", flush=True)
    sys.stdin.readline()
    try:
        memory.remember(object="stale")
    except Locked:
        print("locked out")
"""


@pytest.fixture
def holder(url, scope):
    started = []

    def start(ttl):
        command = [sys.executable, "-c", HOLDER, url, scope, ttl]
        started.append(subprocess.Popen(command, stdin=-1, stdout=-1, text=True))
        assert started[-1].stdout.readline() == "holding\n"
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_a_holder_that_is_paused_past_its_lease_cannot_write(memory, holder):
    paused = holder("1s")
    paused.send_signal(signal.SIGSTOP)
    with memory.lock("job", wait=30):
        memory.remember(object="fresh")
    paused.send_signal(signal.SIGCONT)
    assert paused.communicate("\n")[0] == "locked out\n"
    assert objects(memory.facts()) == ["fresh"]


def test_a_lease_is_listed_and_is_free_once_its_holder_dies(ledger, scope, memory, holder):
    process = holder("1h")
    [lock] = ledger.locks(scope)
    assert (lock.name, lock.actor) == ("job", "holder")
    assert lock.process.endswith(f":{process.pid}")
    with pytest.raises(Locked, match="held by 'holder'"), memory.lock("job", wait=0):
        pass
    with memory.lock("other", wait=0):
        memory.remember("a lock keeps out only those who ask for it")
    process.kill()
    with memory.lock("job", wait=30):
        assert [lock.actor for lock in ledger.locks(scope)] == ["tester"]
    assert ledger.locks(scope) == []


def test_renewing_extends_a_lease_but_does_not_revive_one(ledger, scope, memory, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "x"}')
    with memory.lock("job", ttl=60) as lease:
        first = lease.expires_at
        lease.renew("2h")
        assert (lease.expires_at - first).total_seconds() > 7000
        memory.remember("in time")
        with pytest.raises(Locked), memory.commit() as tx:
            tx.remember("begun in time")
            lease.renew(0.01)
            wait_for(lambda: not ledger.locks(scope))
        for late in (
            lease.renew,
            lambda: memory.revert(1),
            lambda: memory.import_file(tmp_path / "rows.jsonl"),
            lambda: ledger.scope(scope, actor="another").remember("x"),
        ):
            with pytest.raises(Locked, match="run out"):
                late()
    assert memory.remember("after the block").seq == 2


@pytest.mark.slow
def test_a_lease_makes_slow_read_modify_writes_safe(url, scope, memory):
    memory.remember(subject="jobs", predicate="done", object=0, exclusive=True)
    code = """
import time
memory = Ledger.open(sys.argv[1]).scope(sys.argv[2])
for _ in range(8):
    with memory.lock("count", wait=60):
        [old] = memory.facts()
        time.sleep(0.005)
        memory.supersede(old, object=old.object + 1)
"""
    in_processes(3, code, url, scope)
    assert objects(memory.facts()) == [24]


@pytest.mark.parametrize("given", [{"ttl": 0}, {"ttl": "900d"}, {"wait": -1}, {"name": ""}])
def test_a_bad_lease_is_refused(memory, given):
    with pytest.raises(InvalidInput), memory.lock(**{"name": "job"} | given):
        pass


def test_a_command_run_under_a_lease_is_bound_by_it(cli, scope, memory):
    write = [sys.executable, "-m", "everwas", "remember", "x", "--scope", scope]
    assert cli("lock", "job", "--scope", scope, "--", *write).status == 0
    assert cli("lock", "job", "--scope", scope, "--ttl", "0.01s", "--", *write).status == 2
    assert memory.head() == 1
    with memory.lock("job"):
        assert [
            lock["name"] for lock in json.loads(cli("locks", "--scope", scope, "--json").out)
        ] == ["job"]


def test_a_write_can_expect_its_slot_unchanged(memory):
    seen = lives(memory, "Bern")
    memory.remember("unrelated")
    moved = lives(memory, "Rome", unchanged_since=seen.seq, key="k")
    assert lives(memory, "Rome", unchanged_since=seen.seq, key="k").repeated
    for stale in (
        lambda: lives(memory, "Oslo", unchanged_since=seen.hash),
        lambda: memory.end(subject="Ana", predicate="LIVES_IN", unchanged_since=seen.seq),
        lambda: memory.supersede(moved.fact, predicate="WORKS_IN", unchanged_since=seen.seq),
    ):
        with pytest.raises(Conflict, match=f"#{moved.seq} changed it"):
            stale()
    with pytest.raises(NotFound):
        lives(memory, "Oslo", unchanged_since=99)
    with memory.commit() as tx:
        lives(tx, "Oslo", unchanged_since=moved.seq)
        lives(tx, "Kyiv", unchanged_since=moved.seq)
    assert objects(memory.facts(subject="Ana")) == ["Kyiv"]
