"""A run from start to end: the faults in a seeded order, spread over the writes, then the audit."""

import math
import os
import random
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import psycopg

from everwas import Ledger

from .audit import Audit
from .client import KEPT_SECONDS, RETAINED
from .cluster import running
from .kinds import KINDS


@dataclass
class Result:
    faults: Counter
    counts: Counter
    problems: list
    disk: str


def run(folder, *, faults, writes, seed, processes, minutes=math.inf, may_mount=True, say=str):
    """After `minutes`, it goes on to the audit with the faults and writes that it has."""
    chance, done, order = random.Random(seed), Counter(), []
    while len(order) < faults:
        order += chance.sample(KINDS, len(KINDS))
    deadline = time.monotonic() + 60 * minutes
    with running(folder, processes, seed, may_mount) as cluster:
        for n, fault in enumerate(order[:faults], 1):
            _await_writes(cluster, writes * n // (faults + 1), deadline)
            if time.monotonic() > deadline:
                break
            say(f"{n:4} {fault.__name__}, after {cluster.progress.total('writes'):,} writes")
            fault(cluster, random.Random(f"{seed} {n}"))
            cluster.await_recovery()
            done[fault.__name__] += 1
        _await_writes(cluster, writes, deadline)
        cluster.stop_clients()
        audit = _audit(cluster, say)
        return Result(done, audit.counts, audit.problems, cluster.disk.name)


def _await_writes(cluster, count, deadline):
    while cluster.progress.total("writes") < count and time.monotonic() < deadline:
        cluster.until("another write", cluster.more("writes"))


def _audit(cluster, say):
    direct = cluster.env | {"EVERWAS_URL": cluster.postgres.url}
    with patch.dict(os.environ, direct, clear=True), Ledger.open() as ledger:
        say("waiting for the workers")
        # This comes before any read, which would do their work for them.
        _await_retention(cluster, ledger.scope(RETAINED))
        while behind := _behind(ledger):
            cluster.until("the workers to catch up", lambda: _behind(ledger) != behind)
        audit = Audit(ledger, cluster.folder / "journals")
        for check in (
            audit.check_writes,
            audit.check_stories,
            audit.check_retention,
            audit.check_reads,
            audit.check_replay,
            audit.check_chains,
        ):
            say(check.__name__)
            check()
        with psycopg.connect(cluster.postgres.url) as app:
            audit.check_orders(step for (step,) in app.execute("TABLE orders"))
    for program in cluster.programs:
        if "Traceback" in program.log.read_text(errors="replace"):
            audit.problems.append(f"{program.log.name} has a traceback")
    return audit


def _await_retention(cluster, memory):
    """Until a pass has begun when all that has ended was old enough, and has finished."""
    after = datetime.now(UTC) + timedelta(seconds=KEPT_SECONDS)

    def next_pass():
        time.sleep(0.2)
        applied = memory.retention().applied_at
        return applied and applied > after and applied

    for _ in range(2):
        after = cluster.until("a pass of the retention policy", next_pass)


def _behind(ledger):
    lags = [lag for lag in ledger.status() if not lag.current]
    assert not any(lag.stopped for lag in lags), f"jobs have stopped: {lags}"
    return [(lag.scope, lag.projection, lag.behind) for lag in lags]
