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
_ERASED_SINCE = "Whatever was erased after that is back; see `everwas apply-erasures`."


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
    erasures_from: Annotated[
        str | None,
        o.text_option(
            metavar="SOURCE", about="A later backup, export or ledger, to erase as it has."
        ),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Bring in a backup, all or nothing, with the same ids, times and hashes."""
    with o.opened() as ledger, progress_bar() as progress:
        done = ledger.load(
            path,
            scope=scope,
            erasures_from=erasures_from,
            progress=lambda name, n, _: progress(name, n, None),
        )
    hint = [] if erasures_from else [line((_ERASED_SINCE, "dim"))]
    report(done, as_json, lambda _: [*_backup(f"Loaded {done.path}", done), *hint])


def _backup(what: str, done: Backup) -> Iterator[Line]:
    size = f"{count(len(done.scopes), 'scope')} and {count(done.commits, 'commit')}"
    yield line(f"{what}: {size}, as of {format_short(done.taken_at)}.")
    yield from notes(done.notes)
