"""The commands for leases."""

import json
import os
import subprocess
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from ...ledger.base.times import format_short
from ...ledger.store.heads import MAIN
from ...ledger.store.leases import Lock, held_leases
from ..client.internals import runtime_of
from ..client.memory import Memory
from . import options as o
from .render.terminal import Line, line, report, table

app = Typer()


@app.command()
def lock(
    name: Annotated[str, Argument(help="The lock.")],
    command: Annotated[list[str], Argument(help="What to run while it is held.")],
    ttl: Annotated[str, Option(metavar="DURATION", help="How long the lease lasts.")] = "60s",
    wait: Annotated[
        str | None,
        o.text_option(metavar="DURATION", about="When to give up. Default: EVERWAS_LOCK_TIMEOUT."),
    ] = None,
    scope: o.Scope = None,
    actor: o.Actor = None,
) -> None:
    """Run a command under a lease, and exit as it does. Its commits fail once the lease is over.

    Example: everwas lock summary --scope team --ttl 10m -- ./summarise.sh
    """
    with o.writing(Memory, scope, MAIN, actor) as memory, memory.lock(name, ttl=ttl, wait=wait):
        leases = {"EVERWAS_LEASES": json.dumps(held_leases(runtime_of(memory).database))}
        status = subprocess.run(command, env=os.environ | leases, check=False).returncode
    raise Exit(status if status >= 0 else 128 - status)


@app.command()
def locks(
    scope: Annotated[str | None, o.text_option(metavar="NAME", about="Default: all.")] = None,
    as_json: o.Json = False,
) -> None:
    """List the leases that are held."""
    with o.opened() as ledger:
        report(ledger.locks(scope), as_json, _locks)


def _locks(found: list[Lock]) -> Iterator[Line]:
    if not found:
        return iter([line("No lock is held.")])
    rows = [
        [
            x.scope,
            (x.name, "bold"),
            x.actor,
            format_short(x.acquired_at),
            format_short(x.expires_at),
            x.process,
        ]
        for x in found
    ]
    return table(["SCOPE", "LOCK", "HOLDER", "SINCE", "UNTIL", "PROCESS"], rows)
