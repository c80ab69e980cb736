"""The commands that check a ledger or an export, and take checkpoints to check against."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Typer

from ...ledger.errors import InvalidInput
from ...ledger.format.hash_chain import Verification
from ...ledger.model.rendering import count
from ...ledger.store.heads import MAIN
from ...projections.git.verify import verify_export
from ...projections.verify import Audit
from ..bootstrap.settings import Settings
from . import options as o
from .render.terminal import Line, line, notes, report, show_json, table

app = Typer()


@app.command()
def verify(
    folder: Annotated[
        Path | None, Argument(help="An export to check instead, with no database.")
    ] = None,
    against: Annotated[
        str | None, o.text_option(metavar="PATH", about="A checkpoint's file, or an export.")
    ] = None,
    scope: Annotated[
        str | None,
        o.text_option("--scope", metavar="NAME", about="Default: EVERWAS_SCOPE, or all."),
    ] = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Check the hash chains and projections, or an export. Exits with 1 at the first fault.

    Example: everwas verify --against checkpoint.json
    """
    name = Settings.load().scope if scope is None else scope
    if folder is not None:
        if scope is not None or against is not None or branch != MAIN:
            raise InvalidInput("give either a folder, or --scope, --branch and --against")
        report(found := verify_export(folder), as_json, verified)
    elif name is None and branch == MAIN:
        with o.opened() as ledger:
            report(found := ledger.verify(against=against), as_json, _audited)
    else:
        # Against a checkpoint, a scope that is not there is a fault and not a slip.
        with o.opened(None if against else name) as ledger:
            memory = ledger.scope(o.only_scope(ledger) if name is None else name, branch=branch)
            report(found := memory.verify(against=against), as_json, verified)
    if not found.ok:
        raise Exit(1)


@app.command()
def checkpoint(as_json: o.Json = False) -> None:
    """Print every head, always as JSON, to keep elsewhere for `verify --against`.

    Example: everwas checkpoint > checkpoint.json
    """
    with o.opened() as ledger:
        show_json(ledger.checkpoint())


def verified(found: Verification) -> Iterator[Line]:
    """The lines that report the verification of one scope or export."""
    yield line(_verdict(found.ok), "  ", _finding(found))
    yield from notes(found.notes)


def _verdict(ok: bool) -> tuple[str, str]:
    return ("OK", "bold green") if ok else ("BROKEN", "bold red")


def _finding(found: Verification) -> str:
    return found.problem or f"{count(found.commits, 'commit')}, ending in {found.hash}"


def _audited(audit: Audit) -> Iterator[Line]:
    scopes = audit.scopes.items()
    yield from table([], [[_verdict(v.ok), (name, "bold"), _finding(v)] for name, v in scopes])
    yield from notes(f"{name}: {note}" for name, found in scopes for note in found.notes)
    sound = sum(found.ok for _, found in scopes)
    yield line(f"{sound:,} of {count(len(scopes), 'scope')} sound.")
    if not audit.ok and sound == len(scopes):
        yield line(_verdict(False), f"  {audit.problem}")
