"""Telling the actors that a scope has changed, from a thread that no write ever waits for."""

import atexit
import logging
import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ..ledger.base.fork_safety import no_fork
from ..ledger.errors import EverwasError
from ..projections.registry import Registry
from . import retention
from .extraction.extractor import Extractor

if TYPE_CHECKING:
    from .actors import Actors

_TICK_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_RETENTION_SECONDS = 5.0
# Actors in this process would slow its writes, so they wait for a burst to end, up to a limit.
_BURST_WRITES_A_TICK = 10
_BURST_SECONDS = 120.0

log = logging.getLogger("everwas")


class Notifier:
    """Sends wake-ups to Redis, or runs the actors in this process if there is no Redis URL."""

    def __init__(self, extractor: Extractor, registry: Registry, redis_url: str | None) -> None:
        self._extractor = extractor
        self._database = extractor.database
        self._registry = registry
        self._redis_url = redis_url
        self._reset()

    def wake(self, scope: str, *, wrote: bool = True) -> None:
        """Note that `scope` may have work, and return at once. `wrote` counts towards a burst."""
        if self._pid != os.getpid():
            self._reset()
        with self._guard:
            self._scopes.add(scope)
            self._writes += wrote
            if self._thread is None and not self._closing.is_set():
                thread = threading.Thread(target=self._run, name="everwas", daemon=True)
                # The commit is stored by now, so its call must not fail for want of a thread.
                with suppress(RuntimeError):
                    thread.start()
                    self._thread = thread
                    atexit.register(self.close)

    def close(self) -> None:
        """Stop the work in hand. What is left waits for a worker, or for the next use."""
        if self._pid == os.getpid():
            self._closing.set()
            if self._thread:
                atexit.unregister(self.close)
                self._thread.join(timeout=3 if self._redis_url else 30)

    def _reset(self) -> None:
        self._guard = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._actors: Actors | None = None
        self._scopes: set[str] = set()
        self._writes = 0
        self._holding_back = False
        self._pid = os.getpid()  # Last, or another thread might wait on the parent's guard.

    def _run(self) -> None:
        calm_at = time.monotonic()
        while not self._closing.wait(_TICK_SECONDS):
            with self._guard:
                burst, self._writes = self._writes >= _BURST_WRITES_A_TICK, 0
            calm_at = calm_at if burst else time.monotonic()
            self._holding_back = burst and time.monotonic() - calm_at < _BURST_SECONDS
            if self._redis_url or not self._holding_back:
                self._send()
        if self._redis_url:
            self._send()
        if self._actors:
            self._actors.stop()

    def _send(self) -> None:
        if not self._scopes or (self._actors and self._actors.backlog()):
            return
        with self._guard:
            scopes, self._scopes = self._scopes, set()
        try:
            actors = self._actors or self._start()
            with self._database.session() as session:
                left = self._registry.work_left(session, list(scopes))
        except EverwasError as error:
            log.info("Workers were not woken, and that will be tried again: %s", error)
            with self._guard:
                self._scopes.update(scopes)
            self._closing.wait(_RETRY_SECONDS)
            return
        for lag, scope, resting in left:
            if not resting and not actors.send(scope, lag.projection):
                return  # The workers' sweep will find it.
        if not self._redis_url:  # No worker sweeps, so these scopes are looked at again here.
            with self._guard:
                self._scopes.update(lag.scope for lag, _, _ in left)

    def _start(self) -> "Actors":
        with no_fork():
            from .actors import Actors

        self._actors = Actors(self._extractor, self._registry, self._redis_url, self._closing)
        if not self._redis_url:
            self._actors.may_go_on = lambda: not self._holding_back
            self._actors.start(threads=1)
            keeping = self._database, self._closing, _RETENTION_SECONDS
            threading.Thread(target=retention.keep, args=keeping, daemon=True).start()
        return self._actors
