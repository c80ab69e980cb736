"""The commands that write a fact. Each takes the arguments of the call of the same name."""

from collections.abc import Collection

from typer import Typer

from ...ledger.store.heads import MAIN
from ..client.internals import proposing
from ..client.writing import Writing
from ..translate.arguments import Arguments
from . import options as o
from .render import changes as show_changes
from .render.terminal import report

app = Typer()


def _command(
    name: str, about: str, positional: Collection[str] = (), without: Collection[str] = ()
) -> None:
    """Add the command for the write called `name`, with `about` as its help."""

    @app.command(name, help=about)
    @o.options_of(getattr(Writing, name), positional=positional, without=without)
    def write(
        arguments: Arguments,
        scope: o.Scope = None,
        actor: o.Actor = None,
        propose: o.Propose = False,
        branch: o.Branch = MAIN,
        run: o.Run = None,
        as_json: o.Json = False,
    ) -> None:
        creates = name == "remember"
        with o.writing(Writing, scope, branch, actor, creates=creates, run=run) as memory:
            done = getattr(proposing(memory) if propose else memory, name)(**arguments)
        report(done, as_json, show_changes.receipt)


_command(
    "remember",
    "Record that something is true.\n\n"
    "Example: everwas remember --scope hr --subject Alice --predicate REPORTS_TO --object Dana "
    '--exclusive --source "Dana is my manager."',
    positional=["text"],
)
_command("reconfirm", "Record that a fact is still true.")
_command(
    "update",
    "Edit a fact, and keep all that is left out.\n\n"
    """Example: everwas update 3f9a2c1b --metadata '{"checked": true}'""",
    positional=["text"],
)
_command(
    "supersede",
    "Replace a fact because the world changed.\n\nExample: everwas supersede 3f9a2c1b --object Eve",
    positional=["text"],
)
_command(
    "correct",
    "Replace a fact because we had it wrong.\n\nExample: everwas correct 3f9a2c1b --object Dina",
    positional=["text"],
    without=["valid_from", "valid_to", "ttl"],
)
_command(
    "end",
    "Record that a fact stopped being true.\n\nExample: everwas end 3f9a2c1b --at 2026-06-30",
    positional=["fact"],
)
