"""A worker process: its actors, and the sweep that finds the work whose message was lost."""

import logging
import threading
import time

from ..ledger.database import Database
from ..ledger.errors import EverwasError
from ..projections.catalog import Catalog
from .actors import Actors
from .extraction.extractor import Extractor

_SWEEP_SECONDS = 1.0
_BUSY_SWEEP_SECONDS = 30.0

log = logging.getLogger("everwas")


def serve(
    extractor: Extractor,
    catalog: Catalog,
    redis_url: str | None,
    threads: int,
    stop: threading.Event,
) -> None:
    """Work until `stop` is set."""
    database, actors = extractor.database, Actors(extractor, catalog, redis_url)
    actors.start(threads)
    swept = -_BUSY_SWEEP_SECONDS
    try:
        while not stop.is_set():
            # With a backlog, every sweep would queue the same jobs again.
            now = time.monotonic()
            if now - actors.last_worked >= _SWEEP_SECONDS or now - swept >= _BUSY_SWEEP_SECONDS:
                swept = now
                _sweep(database, catalog, actors, stop)
            stop.wait(_SWEEP_SECONDS)
    finally:
        actors.stop()


def _sweep(database: Database, catalog: Catalog, actors: Actors, stop: threading.Event) -> None:
    try:
        with database.session() as session:
            left = catalog.work_left(session)
    except EverwasError as error:
        log.warning("The sweep failed, and will be tried again: %s", error)
        return
    reachable = True
    for lag, scope, resting in left:
        if not resting and not stop.is_set():
            if reachable and not (reachable := actors.send(scope, lag.projection)):
                log.warning("Redis cannot be reached, so the sweep does the work itself")
            if not reachable:
                actors.work(scope, lag.projection)
