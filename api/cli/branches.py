"""The commands for tags and branches."""

from collections.abc import Iterator

from typer import Typer

from ...ledger.base.times import format_short
from ...ledger.store.branches import Branch, Tag
from ...ledger.store.heads import MAIN
from ..client.internals import branch_called
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render import teamwork as show_teamwork
from .render.terminal import Line, line, report, table

app = Typer()


@app.command()
@o.options_of(Memory.tag)
def tag(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Give a commit a name that never moves."""
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        made = memory.tag(**arguments)
    report(
        made, as_json, lambda made: [line(f"Tag {made.name} names #{made.seq} of {made.branch}.")]
    )


@app.command()
def tags(scope: o.Scope = None, as_json: o.Json = False) -> None:
    """List a scope's tags."""
    with o.reading(Memory, scope, MAIN) as memory:
        report(memory.tags(), as_json, _tags)


@app.command()
@o.options_of(Memory.branch)
def branch(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Start a branch. Other commands work on it with --branch."""
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        made = branch_called(memory.branch(**arguments), arguments["name"])
    said = f"Branch {made.name} starts after #{made.forked_at} of {made.parent}."
    report(made, as_json, lambda _: [line(said)])


@app.command()
@o.options_of(Memory.branches)
def branches(arguments: Arguments, scope: o.Scope = None, as_json: o.Json = False) -> None:
    """List a scope's branches."""
    with o.reading(Memory, scope, MAIN) as memory:
        report(memory.branches(**arguments), as_json, _branches)


@app.command()
@o.options_of(Memory.merge)
def merge(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Bring a branch into its parent as one commit, and close it."""
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        done = memory.merge(**arguments)
    report(done, as_json, show_teamwork.outcome)


@app.command()
@o.options_of(Memory.discard)
def discard(
    arguments: Arguments, scope: o.Scope = None, actor: o.Actor = None, as_json: o.Json = False
) -> None:
    """Close a branch without merging it. It can still be read."""
    with o.writing(Memory, scope, MAIN, actor, creates=False) as memory:
        closed = memory.discard(**arguments)
    report(closed, as_json, lambda _: [line(f"Discarded {arguments['name']}.")])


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
