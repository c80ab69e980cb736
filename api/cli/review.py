"""The commands with which a person reviews what agents have proposed."""

from typer import Typer

from ...ledger.store.heads import MAIN
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render import teamwork as show_teamwork
from .render.terminal import line, report

app = Typer()


@app.command()
@o.options_of(Memory.proposals)
def proposals(
    arguments: Arguments, scope: o.Scope = None, branch: o.Branch = MAIN, as_json: o.Json = False
) -> None:
    """List the changes that wait for review."""
    with o.reading(Memory, scope, branch) as memory:
        report(memory.proposals(**arguments), as_json, show_teamwork.proposals)


@app.command()
@o.options_of(Memory.proposal)
def review(
    arguments: Arguments, scope: o.Scope = None, branch: o.Branch = MAIN, as_json: o.Json = False
) -> None:
    """Show a proposal, as new memories and updates."""
    with o.reading(Memory, scope, branch) as memory:
        report(memory.proposal(**arguments), as_json, show_teamwork.proposal)


@app.command()
@o.options_of(Memory.accept)
def accept(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Commit a proposal, under both its author's name and yours."""
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        done = memory.accept(**arguments)
    report(done, as_json, show_teamwork.outcome)


@app.command()
@o.options_of(Memory.reject)
def reject(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Turn a proposal down. It stays on record, with the reason."""
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        rejected = memory.reject(**arguments)
    report(rejected, as_json, lambda found: [line(f"Rejected {found.name}.")])
