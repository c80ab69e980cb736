"""The commands with which a person reviews what agents have proposed."""

from typing import Annotated

from typer import Argument, Option, Typer

from ...ledger.store.heads import MAIN
from . import options as o
from .render import teamwork as show_teamwork
from .render.terminal import line, report

app = Typer()
Name = Annotated[str, Argument(help="The proposal, or the start of its id.")]


@app.command()
def proposals(
    status: Annotated[str, Option(help="open, accepted, rejected or any.")] = "open",
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """List the changes that wait for review."""
    with o.reading(scope, branch) as memory:
        report(memory.proposals(status), as_json, show_teamwork.proposals)


@app.command()
def review(
    name: Name, scope: o.Scope = None, branch: o.Branch = MAIN, as_json: o.Json = False
) -> None:
    """Show a proposal, as new memories and updates."""
    with o.reading(scope, branch) as memory:
        report(memory.proposal(name), as_json, show_teamwork.proposal)


@app.command()
def accept(
    name: Name,
    resolve: o.Resolve = None,
    dry_run: o.DryRun = False,
    expect_effect: o.ExpectEffect = None,
    scope: o.Scope = None,
    actor: o.Actor = None,
    step: o.Step = None,
    message: o.Message = None,
    key: o.Key = None,
    expect_head: o.ExpectHead = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Commit a proposal, under both its author's name and yours."""
    with o.writing(scope, branch, actor, creates=False) as memory:
        done = memory.accept(
            name,
            resolve=resolve,
            dry_run=dry_run,
            expect_effect=expect_effect,
            step=step,
            message=message,
            key=key,
            expect_head=expect_head,
        )
    report(done, as_json, show_teamwork.outcome)


@app.command()
def reject(
    name: Name,
    scope: o.Scope = None,
    actor: o.Actor = None,
    message: o.Message = None,
    key: o.Key = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Turn a proposal down. It stays on record, with the reason."""
    with o.writing(scope, branch, actor, creates=False) as memory:
        rejected = memory.reject(name, message=message, key=key)
    report(rejected, as_json, lambda found: [line(f"Rejected {found.name}.")])
