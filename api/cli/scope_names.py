"""The commands that rename and drop a scope."""

from collections.abc import Iterator

from typer import Typer

from ...ledger.model.rendering import count
from ..client.ledger import Ledger
from ..client.scope_names import Dropped, Renamed
from ..translate.arguments import Arguments
from . import options as o
from .render.teamwork import DRY_RUN
from .render.terminal import Line, line, notes, report

app = Typer()


@app.command("rename-scope")
@o.options_of(Ledger.rename_scope)
def rename_scope(arguments: Arguments, as_json: o.Json = False) -> None:
    """Give a scope another name, and remove the old one from the database.

    Example: everwas rename-scope ana@example.org customer/1042
    """
    with o.opened() as ledger:
        report(ledger.rename_scope(**arguments), as_json, _renamed)


@app.command("drop-scope")
@o.options_of(Ledger.drop_scope)
def drop_scope(arguments: Arguments, actor: o.Actor = None, as_json: o.Json = False) -> None:
    """Destroy a scope, with its name and all its history. Nothing undoes this.

    Example: everwas drop-scope customer/1042 --dry-run
    """
    with o.opened() as ledger:
        report(ledger.drop_scope(**arguments, actor=actor), as_json, _dropped)


def _renamed(done: Renamed) -> Iterator[Line]:
    followed = f", and {count(len(done.tokens), 'token')} followed it" if done.tokens else ""
    yield line("The scope is now ", (done.scope, "bold"), f"{followed}.")
    yield from notes(done.notes)


def _dropped(done: Dropped) -> Iterator[Line]:
    verb = "Would drop" if done.dry_run else "Dropped"
    yield line((f"{verb} {done.scope}", "bold"), f", with {count(done.commits, 'commit')}.")
    yield from notes(done.notes)
    yield line(("Backups, exports and Postgres' WAL keep their copies.", "dim"))
    yield from [DRY_RUN] if done.dry_run else []
