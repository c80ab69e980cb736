"""The commands for tags and branches."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option, Typer

from ...ledger.base.times import format_short
from ...ledger.store.branches import Branch, Tag
from ...ledger.store.heads import MAIN
from . import options as o
from .render import teamwork as show_teamwork
from .render.terminal import Line, line, report, table

app = Typer()
Name = Annotated[str, Argument(help="The branch.")]


@app.command()
def tag(
    name: Annotated[str, Argument(help="The new tag.")],
    at: o.At = None,
    key: o.Key = None,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Give a commit a name that never moves."""
    with o.writing(scope, branch, actor, creates=False) as memory:
        made = memory.tag(name, at, key=key)
    report(
        made, as_json, lambda made: [line(f"Tag {made.name} names #{made.seq} of {made.branch}.")]
    )


@app.command()
def tags(scope: o.Scope = None, as_json: o.Json = False) -> None:
    """List a scope's tags."""
    with o.reading(scope, MAIN) as memory:
        report(memory.tags(), as_json, _tags)


@app.command()
def branch(
    name: Name,
    at: o.At = None,
    key: o.Key = None,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Start a branch. Other commands work on it with --branch."""
    with o.writing(scope, branch, actor, creates=False) as memory:
        made = memory.branch(name, at, key=key)._branch_called(name)
    said = f"Branch {made.name} starts after #{made.forked_at} of {made.parent}."
    report(made, as_json, lambda _: [line(said)])


@app.command()
def branches(
    closed: Annotated[bool, Option("--closed", help="Merged and discarded ones too.")] = False,
    scope: o.Scope = None,
    as_json: o.Json = False,
) -> None:
    """List a scope's branches."""
    with o.reading(scope, MAIN) as memory:
        report(memory.branches(closed=closed), as_json, _branches)


@app.command()
def merge(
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
    """Bring a branch into its parent as one commit, and close it."""
    with o.writing(scope, branch, actor, creates=False) as memory:
        done = memory.merge(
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
def discard(
    name: Name,
    scope: o.Scope = None,
    actor: o.Actor = None,
    message: o.Message = None,
    key: o.Key = None,
    as_json: o.Json = False,
) -> None:
    """Close a branch without merging it. It can still be read."""
    with o.writing(scope, MAIN, actor, creates=False) as memory:
        closed = memory.discard(name, message=message, key=key)
    report(closed, as_json, lambda _: [line(f"Discarded {name}.")])


def _tags(found: list[Tag]) -> Iterator[Line]:
    if not found:
        return iter([line("No tags.")])
    rows = [
        [
            (tag.name, "bold"),
            f"#{tag.seq}",
            tag.branch,
            format_short(tag.created_at),
            tag.created_by,
        ]
        for tag in found
    ]
    return table(["TAG", "COMMIT", "BRANCH", "MADE", "BY"], rows)


def _branches(found: list[Branch]) -> Iterator[Line]:
    rows = [
        [
            *((each.name, "bold"), f"#{each.head}", ((each.hash or "")[:8], "yellow"), each.status),
            *(each.parent and f"{each.parent} #{each.forked_at}", each.created_by),
        ]
        for each in found
    ]
    return table(["BRANCH", "HEAD", "HASH", "STATUS", "FROM", "BY"], rows)
