"""The Dramatiq actors. A message is a wake-up with one scope's id, and may be lost."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker
from dramatiq.brokers.stub import StubBroker

from ..ledger.errors import EverwasError, InvalidInput
from ..projections.registry import EXTRACTION, Registry

# Loaded here, where a fork waits for the import, and not by the first job on an actor's thread.
from . import job_statements  # noqa: F401
from .extraction import jobs as extraction
from .extraction.extractor import Extractor
from .jobs import run_slice
from .shutdown import stopped_by

_REDIS_SECONDS = 2
_actor: Any = dramatiq.actor  # Its signature has no place for the options that it takes.
_UNSENT = (redis.RedisError, dramatiq.DramatiqError, OSError)

log = logging.getLogger("everwas")


class Actors:
    """An actor for each projection, each on a broker of its own: Redis, or one in this process.

    A broker has no middleware. Retries and their limits are in Postgres, where they outlast it.
    """

    def __init__(
        self,
        extractor: Extractor,
        registry: Registry,
        redis_url: str | None,
        stop: threading.Event | None = None,
    ) -> None:
        self._stop = stop or threading.Event()
        self._extractor = extractor
        self._database = extractor.database
        self._registry = registry
        self._workers: list[dramatiq.Worker] = []
        self.last_worked = 0.0
        self.may_go_on: Callable[[], bool] = lambda: True
        self._actors = {
            name: _actor(
                lambda scope, name=name: self.work(scope, name),
                actor_name=name,
                queue_name=name,
                broker=_redis_broker(redis_url) if redis_url else StubBroker(middleware=[]),
            )
            for name in registry.jobs
        }

    def send(self, scope: int, name: str) -> bool:
        """Send a job's wake-up, and return whether the broker took the message."""
        with suppress(*_UNSENT):
            self._actors[name].send(scope)
            return True
        return False

    def work(self, scope: int, name: str) -> None:
        """Do one slice of a job, and queue the job again if more is left."""
        if self._stop.is_set():
            return
        try:
            with stopped_by(self._stop):
                if name == EXTRACTION:
                    more = extraction.work(self._extractor, scope, self._registry.max_attempts)
                else:
                    more = run_slice(self._database, self._registry, scope, name)
        except EverwasError as error:
            log.info("%s of scope %s is left for the next sweep: %s", name, scope, error)
            return
        finally:
            self.last_worked = time.monotonic()
        if more and self.may_go_on():
            self.send(scope, name)

    def backlog(self) -> bool:
        """Whether actors in this process have messages waiting that nobody has picked up."""
        return any(worker.work_queue.qsize() > 0 for worker in self._workers)

    def start(self, threads: int) -> None:
        """Start the threads. Each queue has its own, so a slow model holds up no other queue."""
        for actor in self._actors.values():
            worker = dramatiq.Worker(actor.broker, worker_threads=threads, worker_timeout=100)
            worker.start()
            self._workers.append(worker)

    def stop(self) -> None:
        """Cut short the jobs that wait for a model, and wait a while for the others."""
        self._stop.set()
        self.may_go_on = lambda: False
        for worker in self._workers:  # Each thread takes a moment to notice, so tell all at once.
            for thread in worker.workers:
                thread.stop()
        with suppress(*_UNSENT):
            for worker in self._workers:
                worker.stop(timeout=10_000)
        for actor in self._actors.values():
            actor.broker.close()


def _redis_broker(url: str) -> RedisBroker:
    try:
        client = redis.Redis.from_url(
            url, socket_timeout=_REDIS_SECONDS, socket_connect_timeout=_REDIS_SECONDS
        )
    except (ValueError, TypeError):
        raise InvalidInput("EVERWAS_REDIS_URL is not like redis://host:port/0") from None
    return RedisBroker(client=client, middleware=[], namespace="everwas")
