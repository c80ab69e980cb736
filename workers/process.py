"""A worker process: its actors, and the sweep that finds the work whose message was lost."""

import logging
import threading
import time

from ..ledger.errors import EverwasError
from ..projections.registry import JobStatus, Registry
from ..projections.search.vectors import drop_retired_tables
from . import retention
from .actors import Actors
from .extraction.extractor import Extractor
from .scope_watch import Watch

_SWEEP_SECONDS = 1.0
_BUSY_SWEEP_SECONDS = 30.0
_TIDY_SECONDS = 600.0
# After a long survey the worker pauses for longer, to spend only this share of its time on them.
_SURVEY_SHARE = 0.05

log = logging.getLogger("everwas")


def serve(
    extractor: Extractor,
    registry: Registry,
    redis_url: str | None,
    threads: int,
    stop: threading.Event,
) -> None:
    """Run the actors, and sweep for work that is left, until `stop` is set."""
    database, actors = extractor.database, Actors(extractor, registry, redis_url, stop)
    actors.start(threads)
    keeping = database, stop, _SWEEP_SECONDS
    threading.Thread(target=retention.keep, args=keeping, daemon=True).start()
    watch, swept, tidied = Watch(registry), -_BUSY_SWEEP_SECONDS, -_TIDY_SECONDS
    try:
        while not stop.is_set():
            now, pause = time.monotonic(), _SWEEP_SECONDS
            try:
                # With a backlog, every sweep would queue the same jobs again.
                if now - actors.last_worked >= _SWEEP_SECONDS or now - swept >= _BUSY_SWEEP_SECONDS:
                    with database.session() as session:
                        left = watch.work_left(session)
                    if swept > 0:  # The first survey is of every scope, and no later one is.
                        pause = max(pause, (time.monotonic() - now) / _SURVEY_SHARE)
                    swept = now
                    _hand_out(left, actors, stop)
                if now - tidied >= _TIDY_SECONDS:
                    tidied = now
                    with database.session() as session:
                        drop_retired_tables(session)
            except EverwasError as error:
                log.warning("The sweep failed, and will be tried again: %s", error)
            stop.wait(min(pause, _BUSY_SWEEP_SECONDS))
    finally:
        actors.stop()


def _hand_out(left: list[JobStatus], actors: Actors, stop: threading.Event) -> None:
    """Send each job that is due to its actor, or do it here if Redis is out of reach."""
    reachable = True
    for lag, scope, resting in left:
        if not resting and not stop.is_set():
            if reachable and not (reachable := actors.send(scope, lag.projection)):
                log.warning("Redis cannot be reached, so the sweep does the work itself")
            if not reachable:
                actors.work(scope, lag.projection)
