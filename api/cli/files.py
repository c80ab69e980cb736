"""The commands that import a history or another store, and export a scope."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from ...ledger.errors import InvalidInput
from ...ledger.model.rendering import count
from ...ledger.replication.backup import is_backup
from ...ledger.store.heads import MAIN
from ...ledger.writing.bulk.history import Imported
from ...projections.git.outbound.export import Exported
from ...workers.importers.detect import recognise
from ...workers.importers.loader import StoreImport
from ..bootstrap.settings import Settings
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render.terminal import Line, indented, line, notes, progress_bar, report

app = Typer()
_LISTED = 20


@app.command("import")
def import_file(
    source: Annotated[str, Argument(help="A history file, another store, or an export of chats.")],
    scope: o.Scope = None,
    actor: o.Actor = None,
    dates: Annotated[
        Literal["dmy", "mdy"] | None, Option(help="How to read 01/02/2024.", show_default=False)
    ] = None,
    encoding: Annotated[
        str | None, o.text_option(metavar="NAME", about="If not UTF-8, such as cp1252.")
    ] = None,
    keep_unknown: Annotated[
        bool, Option("--keep-unknown", help="Keep unknown fields as metadata.")
    ] = False,
    history: o.History = None,
    table: Annotated[
        str | None, o.text_option(metavar="NAME", about="mem0's or LangGraph's, in Postgres.")
    ] = None,
    extract: Annotated[
        bool, Option("--extract", help="Also queue conversations for the chat model.")
    ] = False,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Load a history file, or move in from mem0, LangGraph, Graphiti, ChatGPT and others.

    The format is told from the content. Another store is only read, and may be imported again for
    what is new.

    Example: everwas import payroll.csv --scope payroll
    """
    if is_backup(Path(source)):
        raise InvalidInput(f"{source} is a backup; bring it in with `everwas load`")
    store = recognise(source, history, table, encoding)
    # A history file's unknown fields, such as `author`, can make its rows look like messages.
    if store and not (keep_unknown and store.name in ("openai", "sharegpt")):
        if branch != MAIN or dates or keep_unknown:
            raise InvalidInput(f"this is {store.name}; that option is only for history files")
        given: dict[str, Any] = {
            "history": history,
            "table": table,
            "extract": extract,
            "actor": actor,
            "encoding": encoding,
        }
        given["scope"] = scope if store.has_owners or scope else Settings.load().scope
        with o.opened() as ledger, progress_bar() as progress:
            moved = ledger.import_store(
                source, progress=lambda n: progress("Reading", n, None), **given
            )
        report(moved, as_json, _moved_in)
        return
    if extract:
        raise InvalidInput("--extract is for conversations, and this is a history file")
    file = Path(source)
    with o.writing(Memory, scope, branch, actor) as memory, progress_bar() as progress:
        size = file.stat().st_size if file.is_file() else None
        done = memory.import_file(
            file,
            dates=dates,
            encoding=encoding,
            keep_unknown=keep_unknown,
            progress=lambda read: progress("Importing", read, size),
        )
    report(done, as_json, _imported)


@app.command()
@o.options_of(Memory.export, without=["path"])
def export(
    folder: Annotated[Path, Argument(help="A new folder, or an earlier export to add to.")],
    arguments: Arguments,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Write a scope as a Git repository that people can review.

    Example: everwas export audit --scope payroll --as-of 2026-03-31
    """
    with o.reading(Memory, scope, branch) as memory:
        report(memory.export(folder, **arguments), as_json, exported)


def exported(done: Exported) -> Iterator[Line]:
    """The lines that report an export."""
    added = f"Added {count(done.added, 'Git commit')} to" if done.added else "Nothing to add to"
    yield line(f"{added} {done.path}, which goes up to #{done.head}.")
    yield from notes(done.notes)


def _imported(done: Imported) -> Iterator[Line]:
    yield line(
        f"Imported {count(done.writes, 'write')} as {count(done.commits, 'commit')} "
        f"with {count(done.events, 'event')}. The head is #{done.head}."
    )
    yield from notes(done.notes)


def _moved_in(done: StoreImport) -> Iterator[Line]:
    yield line(
        (f"From {done.store}: {count(done.imported, 'record')} imported", "bold"),
        f", {done.already:,} already there, {len(done.skipped):,} skipped.",
    )
    for scope, commits in list(done.scopes.items())[:_LISTED]:
        yield indented(2, (scope, "bold"), f"  {count(commits, 'new commit')}")
    if (more := len(done.scopes) - _LISTED) > 0:
        yield indented(2, f"and {count(more, 'more scope')}")
    reasons: dict[str, list[str]] = defaultdict(list)
    for skipped in done.skipped:
        reasons[skipped.reason].append(skipped.record)
    sections = {
        "Skipped (--json lists each)": [
            f"{len(r):,}  {why}, as with {r[0]}" for why, r in reasons.items()
        ],
        "Inferred": [f"{times:,}  {rule}" for rule, times in done.inferred.items()],
        "Not known": done.cannot_tell,
    }
    for heading, entries in sections.items():
        yield from [line((heading, "yellow"))] if entries else []
        yield from (indented(2, entry) for entry in entries[:_LISTED])
    yield from notes(done.notes)
