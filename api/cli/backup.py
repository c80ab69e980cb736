"""The commands that write a backup and load one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from ...ledger.base.times import format_short
from ...ledger.model.rendering import count
from ...ledger.replication.backup import Backup
from . import options as o
from .render.terminal import Line, line, notes, progress_bar, report

app = Typer()


@app.command()
def backup(
    path: Annotated[Path, Argument(help="A new file, or a folder to put one in.")] = Path(),
    as_json: o.Json = False,
) -> None:
    """Write the whole ledger to one file, while writers go on."""
    with o.opened() as ledger, progress_bar() as progress:
        done = ledger.backup(path, progress=progress)
    report(done, as_json, lambda _: _backup(f"Wrote {done.path}", done))


@app.command()
def load(
    path: Annotated[Path, Argument(help="A backup's file.")],
    scope: Annotated[
        str | None, o.text_option("--scope", metavar="NAME", about="Only this one. Default: all.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Bring in a backup, all or nothing, with the same ids, times and hashes."""
    with o.opened() as ledger, progress_bar() as progress:
        done = ledger.load(path, scope=scope, progress=lambda name, n, _: progress(name, n, None))
    report(done, as_json, lambda _: _backup(f"Loaded {done.path}", done))


def _backup(what: str, done: Backup) -> Iterator[Line]:
    size = f"{count(len(done.scopes), 'scope')} and {count(done.commits, 'commit')}"
    yield line(f"{what}: {size}, as of {format_short(done.taken_at)}.")
    yield from notes(done.notes)
