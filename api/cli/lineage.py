"""The commands that follow a fact to those who were shown it, and to what was made of it."""

from typing import Annotated

from typer import Argument, Option, Typer

from ...ledger.store.heads import MAIN
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render import facts as show_facts
from .render import lineage as show_lineage
from .render.terminal import report

app = Typer()


@app.command()
def impact(
    facts: Annotated[list[str], Argument(help="The facts' ids; with --search, words in one.")],
    search: Annotated[bool, Option("--search", help="Find the fact by words in it.")] = False,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Show who was told a fact, and what was written because of it, in every scope.

    Example: everwas impact --scope team 3f9a2c1b
    """
    with o.reading(Memory, scope, branch) as memory:
        found = memory.impact(memory.find(" ".join(facts))) if search else memory.impact(*facts)
    report(found, as_json, show_lineage.impact)


@app.command()
@o.options_of(Memory.stale)
def stale(
    arguments: Arguments, scope: o.Scope = None, branch: o.Branch = MAIN, as_json: o.Json = False
) -> None:
    """List the facts that hold, but whose premises no longer do."""
    with o.reading(Memory, scope, branch) as memory:
        report(memory.stale(**arguments), as_json, show_facts.facts)


@app.command()
@o.options_of(Ledger.reads)
def reads(arguments: Arguments, as_json: o.Json = False) -> None:
    """List what runs were shown.

    Example: everwas reads --run-name ticket-881
    """
    with o.opened() as ledger:
        report(ledger.reads(**arguments), as_json, show_lineage.reads)


@app.command()
@o.options_of(Ledger.recheck)
def recheck(arguments: Arguments, as_json: o.Json = False) -> None:
    """List the recorded reads that were wrong, by what is known now.

    Example: everwas recheck 'customer/*' --since 2026-03-01
    """
    with o.opened() as ledger:
        report(ledger.recheck(**arguments), as_json, show_lineage.rechecked)
