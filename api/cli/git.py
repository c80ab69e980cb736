"""The commands that keep a scope in step with Git."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option, Typer

from ...ledger.base.times import format_short
from ...ledger.errors import InvalidInput
from ...ledger.model.rendering import count
from ...ledger.store.heads import MAIN
from ...projections.git.inbound.pull import Pulled, exported_scope
from ...projections.git.mirror import Mirror
from ...projections.git.remote import Pushed, locate
from ..bootstrap.settings import Settings
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render import changes as show_changes
from .render.teamwork import DRY_RUN
from .render.terminal import Line, line, notes, report

app = Typer()


@app.command()
@o.options_of(Ledger.clone)
def clone(arguments: Arguments, as_json: o.Json = False) -> None:
    """Rebuild a scope from an export, with the same ids, times and hashes."""
    with o.opened() as ledger:
        report(ledger.clone(**arguments), as_json, _pulled)


@app.command()
@o.options_of(Memory.pull)
def pull(
    arguments: Arguments,
    scope: Annotated[
        str | None, o.text_option(metavar="NAME", about="Default: EVERWAS_SCOPE, or as exported.")
    ] = None,
    actor: o.Actor = None,
    as_json: o.Json = False,
) -> None:
    """Take in people's edits of an export, and the commits that other machines have pushed."""
    if scope is None:
        scope = Settings.load().scope or exported_scope(locate(arguments["source"]))
    with o.writing(Memory, scope, MAIN, actor, creates=False) as memory:
        report(memory.pull(**arguments), as_json, _pulled)


@app.command()
@o.options_of(Memory.push)
def push(arguments: Arguments, scope: o.Scope = None, as_json: o.Json = False) -> None:
    """Send a scope, with its tags and branches, to a Git remote."""
    with o.writing(Memory, scope, MAIN, None, creates=False) as memory:
        report(memory.push(**arguments), as_json, _pushed)


@app.command()
def mirror(
    target: Annotated[
        str | None, Argument(help="A Git URL, a bare repository or a folder.", show_default=False)
    ] = None,
    off: Annotated[bool, Option("--off", help="Stop keeping it current.")] = False,
    scope: o.Scope = None,
    as_json: o.Json = False,
) -> None:
    """Have the workers keep a copy of a scope in Git, or show the one that they keep."""
    if target is not None and off:
        raise InvalidInput("give either a target or --off, not both")
    if target is None and not off:
        with o.reading(Memory, scope, MAIN) as memory:
            report(memory.mirror(), as_json, _mirror)
    else:
        with o.writing(Memory, scope, MAIN, None, creates=False) as memory:
            report(memory.set_mirror(target), as_json, _mirror)


def _pulled(done: Pulled) -> Iterator[Line]:
    yield from (*show_changes.log(done.edits), line()) if done.edits else ()
    came = [
        done.commits and count(done.commits, "commit"),
        done.branches and f"{len(done.branches):,} new branch{'es' * (len(done.branches) > 1)}",
        done.tags and count(len(done.tags), "new tag"),
        done.erased and f"the erasure of {count(done.erased, 'text')}",
        done.edits and f"the edits above, as {count(len(done.edits), 'commit')}",
    ]
    taken = ", ".join(part for part in came if part)
    verb = "Would take in" if done.dry_run else "Took in"
    yield line(
        f"{verb} {taken}." if taken else "Nothing new.",
        f" The head of {done.scope} {'would be' if done.dry_run else 'is'} #{done.head}.",
    )
    for name in done.diverged:
        yield line(
            ("Both sides had gone on. ", "bold yellow"),
            f"The commits made here {'would be' if done.dry_run else 'are'} on the branch {name}",
            ": merge it, then push.",
        )
    yield from notes(done.notes)
    yield from [DRY_RUN] if done.dry_run else []


def _pushed(done: Pushed) -> Iterator[Line]:
    added = f"Pushed {count(done.added, 'commit')} to" if done.added else "No new commits for"
    yield line(f"{added} {done.remote}, which goes up to #{done.head}.")
    yield from notes(done.notes)


def _mirror(found: Mirror | None) -> Iterator[Line]:
    if found is None:
        yield line("No mirror is set.")
        return
    state = f"{count(found.behind, 'change')} behind" if found.behind else "current"
    when = f", last written {format_short(found.mirrored_at)}" if found.mirrored_at else ""
    yield line(f"The mirror at {found.target} is {state}{when}.")
