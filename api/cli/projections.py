"""The commands that run, watch and rebuild the projections."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Literal

from typer import Option, Typer

from ...ledger.base.times import format_short
from ...ledger.model.rendering import count
from ...ledger.store.heads import MAIN
from ...projections.registry import Lag, unit_of
from ...projections.search.embedding import refusal_note
from ...workers.replay import Replayed
from ..bootstrap.runtime import Runtime
from ..bootstrap.settings import Settings
from . import options as o
from .custody import show_holds, show_policies
from .render.terminal import Line, Part, line, notes, progress_bar, report, table

app = Typer()

AnyScope = Annotated[
    str | None, o.text_option("--scope", metavar="NAME", about="The memory. Default: all.")
]
_INDEXED = {"state": "event", "keywords": "text", "vectors": "embedding"}


@app.command()
def worker(
    threads: Annotated[int, Option(min=1, max=8, metavar="N", help="For each projection.")] = 2,
) -> None:
    """Keep the projections current, until stopped. Run as many as you like."""
    from ...workers.process import log, serve

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with closing(Runtime(Settings.load()).checked()) as runtime:
        url = runtime.settings.redis_url
        names = ", ".join(runtime.registry.projections)
        log.info("Keeping %s current, %s", names, "through Redis" if url else "with no Redis")
        if schedule := runtime.backups:
            arguments = runtime.database, stop
            threading.Thread(target=schedule.keep, args=arguments, daemon=True).start()
        serve(runtime.extractor, runtime.registry, url, threads, stop)


@app.command()
def status(scope: AnyScope = None, as_json: o.Json = False) -> None:
    """Show what is behind, what has failed, and the holds and retention policies."""
    with o.opened(scope) as ledger:
        report(ledger.status(scope), as_json, _status)


@app.command()
def retry(scope: AnyScope = None, as_json: o.Json = False) -> None:
    """Resume the jobs that have failed. With no Redis, this command does their work."""
    with o.opened(scope) as ledger:
        failed = {lag.scope for lag in ledger.status(scope) if lag.attempts or lag.refused}
        resumed = ledger.retry(scope)
        with progress_bar() as progress:
            for name in [] if Settings.load().redis_url else sorted(failed):
                ledger.catch_up(name, progress=o.projection_progress(progress))
    report({"resumed": resumed}, as_json, lambda _: [line(f"Resumed {count(resumed, 'job')}.")])


@app.command()
def replay(
    scope: AnyScope = None,
    projection: Annotated[
        Literal["state", "keywords", "vectors"] | None, Option(help="Default: all.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Build projections again from the log, while the old ones serve.

    If it is interrupted, run it again to finish.
    """
    with o.opened(scope) as ledger, progress_bar() as progress:
        done = ledger.replay(scope, projection=projection, progress=o.projection_progress(progress))
    report(done, as_json, _replayed)


def _status(lags: list[Lag]) -> Iterator[Line]:
    rows = [
        [(lag.scope + _on_branch(lag), "bold"), lag.projection, _behind(lag), _state(lag)]
        for lag in lags
        if not lag.current or lag.replaying or lag.refused
    ]
    if rows:
        yield from table(["SCOPE", "PROJECTION", "BEHIND", "STATE"], rows)
    current = sum(lag.current for lag in lags)
    yield line(f"{current:,} of {count(len(lags), 'projection')} current.")
    if any(lag.stopped or lag.refused for lag in lags):
        yield line("Mend the cause, then run `everwas retry`.")
    scopes = {lag.scope: lag for lag in lags}.values()
    if held := [hold for lag in scopes for hold in lag.holds]:
        yield from (line(), *show_holds(held))
    if policies := [lag.retention for lag in scopes if lag.retention]:
        yield from (line(), *show_policies(policies, held))


def _on_branch(lag: Lag) -> str:
    return "" if lag.branch == MAIN else f" ({lag.branch})"


def _behind(lag: Lag) -> str:
    return (
        count(lag.behind, unit_of(lag.projection)) if lag.behind or lag.current else "not counted"
    )


def _state(lag: Lag) -> Part:
    tries = count(lag.attempts, "attempt")
    if lag.stopped:
        return f"stopped after {tries}: {lag.error}", "bold red"
    if lag.attempts and lag.error and lag.retry_at:
        return f"failed {tries}, next at {format_short(lag.retry_at)}: {lag.error}", "yellow"
    if lag.refused and not lag.replaying:
        return refusal_note(lag.refused), "yellow"
    return "being replayed" if lag.replaying else "waiting"


def _replayed(done: Replayed) -> Iterator[Line]:
    verb = "Finished an interrupted replay of" if done.resumed else "Replayed"
    yield line(f"{verb} {count(done.commits, 'commit')} in {count(done.scopes, 'scope')}.")
    yield from table(
        [], [[f"  {name}", count(n, _INDEXED[name])] for name, n in done.indexed.items()]
    )
    yield from notes(done.notes)
