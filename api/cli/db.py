"""The commands that look after the database."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

from typer import Option, Typer

from ...ledger.errors import InvalidInput, Unavailable
from ...ledger.model.rendering import count
from ...migrations import distribute as sharding
from ...migrations import schema
from ..bootstrap.connect import Target
from ..bootstrap.doctor import Check, examine
from ..bootstrap.embedded.server import EmbeddedServer
from ..bootstrap.settings import Settings
from ..client.ledger import Ledger
from . import options as o
from .render.terminal import Line, line, report, table

app = Typer()
db = Typer(help="Set up the schema, and manage the embedded Postgres.")
app.add_typer(db, name="db")

_STYLES = {"ok": "green", "note": "yellow", "failed": "bold red"}


@app.command()
def doctor(as_json: o.Json = False) -> None:
    """Check the connection, versions, schema, the login's privileges and projection lag."""
    checks = examine(Settings.load())
    report(checks, as_json, _checks)
    if failed := [check.detail for check in checks if check.status == "failed"]:
        raise Unavailable("; and ".join(failed))


@db.command()
def upgrade(
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say how long writers would have to pause.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Create the schema, or bring it up to date."""
    target = Target(Settings.load())
    with closing(target.database()) as database:
        server = target.inspect(database, upgrade=not dry_run)
    server.require(upgrading=dry_run)
    found: dict[str, object] = {"revision": server.revision}
    if server.revision is None:
        text = "The database has no everwas schema yet."
    elif server.behind:
        from ...migrations.pause import describe

        found["pause_seconds"] = seconds = schema.expected_pause(target.connect, server.revision)
        text = f"The schema is at {server.revision}. {describe(seconds)} while it is upgraded."
    else:
        text = f"The schema is at {server.revision}, which is current."
    report(found, as_json, lambda _: [line(text)])


@db.command()
def distribute(
    shards: Annotated[
        int, Option(min=1, max=4096, help="Into how many parts, each of which can move by itself.")
    ] = sharding.DEFAULT_SHARDS,
    as_json: o.Json = False,
) -> None:
    """Shard the ledger by scope over a Citus cluster's workers. All calls wait meanwhile."""
    target = Target(Settings.load())
    with closing(target.database()) as database:
        server = target.inspect(database)
        target.inspect(database, upgrade=server.revision is None).require()
    done = sharding.distribute(target.connect, shards)
    text = (
        f"The ledger is now in {count(shards, 'shard')}."
        if done
        else "The ledger is sharded already."
    )
    report({"distributed": done}, as_json, lambda _: [line(text)])


@db.command()
def url(as_json: o.Json = False) -> None:
    """Print the database's URL, starting the embedded server if that is the one.

    Example: psql "$(everwas db url)"
    """
    target = Target(Settings.load())
    if target.embedded:
        Ledger.open().close()
    report({"url": target.url}, as_json, lambda found: [line(found["url"])])


@db.command()
def stop(as_json: o.Json = False) -> None:
    """Stop the embedded server. The next use starts it again."""
    settings = Settings.load()
    if settings.url is not None:
        raise InvalidInput("EVERWAS_URL is set, and everwas stops only its embedded server")
    stopped = EmbeddedServer(settings).stop()
    text = "Stopped the embedded server." if stopped else "The embedded server was not running."
    report({"stopped": stopped}, as_json, lambda _: [line(text)])


def _checks(checks: list[Check]) -> Iterator[Line]:
    return table([], [[(c.status, _STYLES[c.status]), (c.name, "bold"), c.detail] for c in checks])
