"""The `everwas` program: gathers the commands, runs one, and turns errors into messages.

The exit status is 0 for success, 1 for a difference or a broken chain, and 2 for an error.
"""

import logging
import os
import signal
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from ...ledger.base import statement_files
from ...ledger.base.read_notes import collecting_notes
from ...ledger.errors import Ambiguous, Conflict, EverwasError
from .index import COMMANDS
from .plain_values import PlainCommand, PlainGroup
from .render.terminal import complain, show, show_json

_MODULE_OF = {name: module for module, names in COMMANDS.items() for name in names}


def application(command: str | None = None) -> typer.Typer:
    """Build the Typer application, with only `command` if that is one, and otherwise with all."""
    app, alone = _top_level(), _MODULE_OF.get(command or "")
    for module in [alone] if alone else COMMANDS:
        group: typer.Typer = import_module(f".{module}", __package__).app
        app.registered_groups += group.registered_groups
        for each in group.registered_commands:
            each.cls = PlainCommand
            if not alone or command == (each.name or getattr(each.callback, "__name__", "")):
                app.registered_commands.append(each)
    return app


def application_for(arguments: list[str]) -> typer.Typer:
    """Import what these arguments need, and build an application that can run them."""
    if arguments and arguments[0] not in ("--help", "--version"):
        return application(arguments[0])
    app = _top_level()  # It will print and exit, so each command needs only its summary.
    for name, module in _MODULE_OF.items():
        app.command(name, help=COMMANDS[module][name])(lambda: None)
    return app


def _top_level() -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(cls=PlainGroup, invoke_without_command=True)(_top)
    return app


def _top(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """The memory of a team of AI agents, kept as a ledger in Postgres.

    A POINT is HEAD, HEAD~n, #seq or just the number, a tag, a branch, a step label, a time or a
    hash prefix.
    """
    if show_version or context.invoked_subcommand is None:
        from importlib.metadata import version

        print(f"everwas {version('everwas')}" if show_version else context.get_help())
        raise typer.Exit


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        app = application_for(arguments)
        with collecting_notes() as notes:
            status = app(arguments, prog_name="everwas", standalone_mode=False) or 0
        sys.stdout.flush()
        for note in notes:
            complain(f"note: {note}")
    except (BrokenPipeError, SystemExit):  # Typer turns a closed pipe into an exit with 1.
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Ambiguous as error:
        from .render import facts as show_facts

        if "--json" not in arguments:
            show(show_facts.candidates(error.candidates))
        complain(str(error))
    except Conflict as error:
        from .render import teamwork as show_teamwork

        if "--json" not in arguments:
            show(show_teamwork.clashes(error.conflicts))
        elif error.conflicts:
            show_json({"conflicts": error.conflicts})
        complain(str(error))
    except EverwasError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except typer.TyperException as error:
        said = " ".join(error.format_message().split())
        complain(f"{said}{'' if said.endswith(('.', '?', ')')) else '.'} See --help.")
    except Exception as error:  # noqa: BLE001  # Python's own status, 1, would mean "changes".
        traceback.print_exc()
        complain(f"this is a bug in everwas: {error!r}")
    else:
        return status
    return 2


def _statements_folder() -> Path:
    from ..bootstrap.settings import Settings

    return Settings.load().cache / "statements"


def main() -> None:
    """Set up output and logging, run the command in `sys.argv`, and exit with its status."""
    # Unbuffered, as in many containers, Python would ignore a write that stops short.
    encoding = sys.stdout.encoding
    sys.stdout = open(1, "w", encoding=encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115
    # The libraries' own logs would repeat what an error already says.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("everwas").addHandler(logging.StreamHandler())
    logging.getLogger("everwas").setLevel(logging.INFO)
    statement_files.use(_statements_folder)
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # Python would try once more at exit, and change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)
