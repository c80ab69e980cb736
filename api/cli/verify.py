"""The commands that check a ledger or an export, and take checkpoints to check against."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from ...ledger.errors import InvalidInput
from ...ledger.format.hash_chain import Verification
from ...ledger.model.rendering import count
from ...ledger.proofs.fact_proof import verify_proof
from ...ledger.store.heads import MAIN
from ...projections.git.verify import verify_export
from ...projections.verify import Audit
from ..bootstrap.settings import Settings
from ..client.memory import Memory
from . import options as o
from .proofs import MaySign, Record, proven, show_verbatim
from .render.terminal import Line, line, notes, report, show_json, table

app = Typer()


@app.command()
def verify(
    folder: Annotated[
        Path | None,
        Argument(metavar="PATH", help="An export or a proof to check instead, with no database."),
    ] = None,
    against: Annotated[
        str | None, o.text_option(metavar="PATH", about="A checkpoint's file, or an export.")
    ] = None,
    verifier: Annotated[
        str | None,
        o.text_option(metavar="KEY", about="For what is signed, the key that `keygen` printed."),
    ] = None,
    allow_drops: Annotated[
        bool, Option("--allow-drops", help="Let a scope pass that has been dropped since.")
    ] = False,
    scope: Annotated[
        str | None,
        o.text_option("--scope", metavar="NAME", about="Default: EVERWAS_SCOPE, or all."),
    ] = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Check the hash chains and projections, an export or a proof. Exits with 1 at the first fault.

    Example: everwas verify --against checkpoint.json
    """
    name = Settings.load().scope if scope is None else scope
    kept: dict[str, Any] = {"against": against, "verifier": verifier}
    if folder is not None and (scope is not None or branch != MAIN or allow_drops):
        raise InvalidInput(
            "give either a folder or a proof, or --scope, --branch and --allow-drops"
        )
    if folder is not None and (folder.is_dir() or (verifier is None and not folder.exists())):
        report(found := verify_export(folder, **kept), as_json, verified)
    elif folder is not None:
        if verifier is None or against is not None:
            raise InvalidInput(
                f"{folder} is not an everwas export; a proof takes --verifier, and no --against"
            )
        report(found := verify_proof(folder, verifier), as_json, proven)
    elif name is None and branch == MAIN:
        with o.opened() as ledger:
            report(found := ledger.verify(**kept, allow_drops=allow_drops), as_json, _audited)
    else:
        # Against a checkpoint, a scope that is not there is a fault and not a slip.
        with o.opened(None if against else name) as ledger:
            memory = ledger.scope(o.only_scope(ledger) if name is None else name, branch=branch)
            report(found := memory.verify(**kept, allow_drops=allow_drops), as_json, verified)
    if not found.ok:
        raise Exit(1)


@app.command()
def checkpoint(
    sign: MaySign = None, record: Record = None, scope: o.Scope = None, as_json: o.Json = False
) -> None:
    """Print a checkpoint, to keep elsewhere for `verify --against`.

    With --sign it is a signed note for one scope. Without, it is every head by name, as JSON.

    Example: everwas checkpoint --scope payroll --sign audit.key > payroll.checkpoint
    """
    if sign is not None:
        with o.reading(Memory, scope, MAIN) as memory:
            show_verbatim(memory.checkpoint(sign=sign, record=record), "checkpoint", as_json)
    elif scope is not None or record is not None:
        raise InvalidInput("--scope and --record go with --sign")
    else:
        with o.opened() as ledger:
            show_json(ledger.checkpoint())


def verified(found: Verification) -> Iterator[Line]:
    """The lines that report the verification of one scope or export."""
    yield line(_verdict(found.ok), "  ", _finding(found))
    yield from notes(found.notes)


def _verdict(ok: bool) -> tuple[str, str]:
    return ("OK", "bold green") if ok else ("BROKEN", "bold red")


def _finding(found: Verification) -> str:
    ending = f", ending in {found.hash}" if found.hash else ""
    return found.problem or count(found.commits, "commit") + ending


def _audited(audit: Audit) -> Iterator[Line]:
    scopes = audit.scopes.items()
    yield from table([], [[_verdict(v.ok), (name, "bold"), _finding(v)] for name, v in scopes])
    yield from notes(f"{name}: {note}" for name, found in scopes for note in found.notes)
    sound = sum(found.ok for _, found in scopes)
    if scopes or audit.ok:
        yield line(f"{sound:,} of {count(len(scopes), 'scope')} sound.")
    if not audit.ok and sound == len(scopes):
        yield line(_verdict(False), f"  {audit.problem}")
