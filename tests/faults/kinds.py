"""The faults. Each returns only once it has been seen to bite, and its cause has been removed."""

import os
import signal
import time
from contextlib import suppress

import psycopg

_BACKENDS = """
SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
ORDER BY state = 'idle', random() LIMIT 1
"""


def _says(log, words):
    """A condition: that `words` have been added to a log."""
    offset = log.stat().st_size

    def said():
        with log.open("rb") as file:
            file.seek(offset)
            return words.encode() in file.read()

    return said


def _repeat(cluster, what, bitten, bite):
    """Do `bite`, and let the clients recover, until it has `bitten`."""

    def attempt():
        bite()
        cluster.await_recovery()
        return bitten()

    cluster.until(what, attempt)


def _restart(cluster, *programs):
    assert [program.kill() for program in programs] == [-signal.SIGKILL] * len(programs)
    for program in programs:
        program.start()


def kill_a_writer(cluster, random):
    def kill():
        client = random.choice(cluster.clients)
        pid = cluster.progress.pids[client]
        os.kill(pid, signal.SIGKILL)
        cluster.until("its successor", lambda: cluster.progress.pids[client] != pid)

    _repeat(cluster, "a kill during a write", cluster.more("interrupted"), kill)


def kill_the_server(cluster, random):
    failed = cluster.more("broken", "http")
    _restart(cluster, cluster.server)
    cluster.until("a request to fail", failed)
    cluster.await_programs()


def kill_a_worker(cluster, random):
    _restart(cluster, random.choice(cluster.workers))
    cluster.await_programs()


def kill_the_workers_in_a_job(cluster, random):
    def embedding():  # Of facts, that is, and not of a query.
        return any("notes" in " ".join(body["input"]) for _, body in list(cluster.model.requests))

    cluster.model.gate.clear()
    cluster.model.requests.clear()
    cluster.until("a worker to wait for the model", embedding)
    _restart(cluster, *cluster.workers)
    cluster.model.gate.set()
    cluster.await_programs()


def kill_redis(cluster, random):
    missed = [_says(worker.log, "Redis cannot be reached") for worker in cluster.workers]
    cluster.redis.kill()
    cluster.await_recovery()
    cluster.until("a worker to miss Redis", lambda: any(said() for said in missed))
    cluster.redis.start()


def kill_postgres(cluster, random):
    failed, recovered = cluster.more("broken"), _says(cluster.postgres.log, "automatic recovery")
    cluster.postgres.kill()
    cluster.until("a call to fail", failed)
    cluster.postgres.start()
    cluster.until("crash recovery", recovered)


def kill_a_backend(cluster, random):
    recovered = _says(cluster.postgres.log, "automatic recovery")

    def kill():
        cluster.postgres.start()
        with psycopg.connect(cluster.postgres.url) as sql:
            [pid] = sql.execute(_BACKENDS).fetchone()
        if pid in cluster.postgres.children():
            with suppress(ProcessLookupError):  # It may just have ended by itself.
                os.kill(pid, signal.SIGKILL)
        cluster.until("the backend to go", lambda: pid not in cluster.postgres.children())

    _repeat(cluster, "crash recovery", recovered, kill)


def cut_the_database_connections(cluster, random):
    """Postgres may learn of it late, and keep the locks of clients that are trying again."""
    delay = random.choice([0, 0.5])
    failed = cluster.more("broken")
    _repeat(cluster, "a call to fail", failed, lambda: cluster.database_proxy.cut(delay))


def cut_the_http_connections(cluster, random):
    _repeat(cluster, "a request to fail", cluster.more("broken", "http"), cluster.http_proxy.cut)


def _lose_replies(cluster, proxy, door, count):
    """Only a write that is sent again and found to be a repeat shows that it had committed."""

    def swallow():
        proxy.to_swallow = count
        cluster.until("replies to swallow", lambda: proxy.to_swallow <= 0)

    _repeat(cluster, "the loss of a commit's reply", cluster.more("repeated", door), swallow)


def lose_the_reply_of_postgres(cluster, random):
    _lose_replies(
        cluster, cluster.database_proxy, "python", 16
    )  # Most are to reads, or to workers.


def lose_the_reply_of_the_server(cluster, random):
    _lose_replies(cluster, cluster.http_proxy, "http", 2)


def fill_the_disk(cluster, random):
    failed, complained = cluster.more("broken"), _says(cluster.postgres.log, cluster.disk.complaint)
    with cluster.disk.full(cluster.postgres):
        cluster.until("a write to find no room", lambda: complained() and failed())
        time.sleep(random.uniform(0, 1))
    cluster.postgres.start()


KINDS = [
    kill_a_writer,
    kill_the_server,
    kill_a_worker,
    kill_the_workers_in_a_job,
    kill_redis,
    kill_postgres,
    kill_a_backend,
    cut_the_database_connections,
    cut_the_http_connections,
    lose_the_reply_of_postgres,
    lose_the_reply_of_the_server,
    fill_the_disk,
]
