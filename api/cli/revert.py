"""The commands that find a bad commit, and take facts and commits back."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Argument, Option, Typer

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput, Unfinished
from ...ledger.store.heads import MAIN
from ...ledger.versioning.outcome import Outcome
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render import changes as show_changes
from .render import teamwork as show_teamwork
from .render.terminal import progress_bar, report

app = Typer()


@contextmanager
def reporting_unfinished(as_json: bool) -> Iterator[None]:
    """Print what an undo across scopes has done, before the error that it has not finished."""
    try:
        yield
    except Unfinished as error:
        report(error.report, as_json, show_teamwork.reverted)
        raise


@app.command()
@o.options_of(Memory.retract, positional=["fact"])
def retract(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    propose: o.Propose = False,
    branch: o.Branch = MAIN,
    run: o.Run = None,
    as_json: o.Json = False,
) -> None:
    """Record that a fact never was true. What it displaced comes back."""
    with (
        o.writing(Memory, scope, branch, actor, creates=False, run=run) as memory,
        reporting_unfinished(as_json),
    ):
        done = (memory.proposing() if propose else memory).retract(**arguments)
    if isinstance(done, Outcome):
        report(done, as_json, show_teamwork.outcome)
    else:
        report(done, as_json, show_changes.receipt)


@app.command()
@o.options_of(Memory.revert)
def revert(
    arguments: Arguments,
    scope: o.Scope = None,
    scopes: o.Scopes = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Undo commits. What they displaced comes back, and what others also said stays.

    Example: everwas revert --scopes 'customer/*' --by-actor agent-7 --since '2026-03-02 14:00'
    --until '2026-03-02 15:30' --dry-run
    """
    points = arguments.pop("points", ())
    if scopes is None:
        with (
            o.writing(Memory, scope, branch, actor, creates=False) as memory,
            reporting_unfinished(as_json),
        ):
            done = memory.revert(*points, **arguments)
        report(done, as_json, show_teamwork.outcome)
        return
    o.one_way_to_name_scopes(scope, branch)
    if len(points) > 1 or "expect_effect" in arguments or "expect_head" in arguments:
        raise InvalidInput(
            "--scopes takes one step label at most, and no --expect-head or --expect-effect"
        )
    if "source" in arguments:
        raise InvalidInput("--scopes takes no --source; give the reason as --message")
    with o.opened() as ledger, reporting_unfinished(as_json), progress_bar() as progress:
        arguments["progress"] = lambda name: progress(name, 0, None)
        across = ledger.revert(scopes, *points, actor=actor, **arguments)
    report(across, as_json, show_teamwork.reverted)


@app.command()
@o.options_of(Memory.restore)
def restore(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Bring back the state at a point, by reverting all that came after it."""
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        done = memory.restore(**arguments)
    report(done, as_json, show_teamwork.outcome)


@app.command()
@o.options_of(Memory.bisect)
def bisect(
    sought: Annotated[
        list[str], Argument(help="A fact's id; with --search, words; with --run, a command.")
    ],
    arguments: Arguments,
    search: Annotated[bool, Option("--search", help="Find the fact by words in it.")] = False,
    run: Annotated[bool, Option("--run", help="Find where a command starts to fail.")] = False,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Find the first commit at which a fact held, or at which a command fails.

    The command gets the commit to read as EVERWAS_BISECT_AT, and in place of any {} in its
    arguments.

    Example: everwas bisect --run -- ./check.sh {}
    """
    if search and run:
        raise InvalidInput("give either --search or --run, not both")

    def passes(seq: int) -> bool:
        # A hash, since a shell takes "#" for a comment, and a bare number may be ambiguous.
        point = memory.commits(seq - 1, seq)[0].hash if seq else "0"
        command = [part.replace("{}", point) for part in sought]
        environment = os.environ | {"EVERWAS_BISECT_AT": point}
        status = subprocess.run(command, env=environment, stdout=2, check=False).returncode
        if not 0 <= status < 126:  # It was killed, or a shell could not run it.
            raise InvalidInput(f"{excerpt(command[0])} ended with status {status} at #{seq}")
        print(f"#{seq} {'fails' if status else 'passes'}", file=sys.stderr)
        return not status

    with o.reading(Memory, scope, branch) as memory:
        words = " ".join(sought)
        wanted = passes if run else memory.find(words) if search else words
        found = memory.bisect(wanted, **arguments)
    report(found, as_json, show_changes.commit)
