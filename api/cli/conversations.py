"""The commands that store conversations, and draw facts from them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ...ledger.base.display import as_text
from ...ledger.errors import InvalidInput
from ...ledger.model.rendering import clip, count
from ...ledger.store.extraction_queue import Extraction
from ...ledger.store.heads import MAIN
from ...workers.importers.files.json_rows import json_rows
from ...workers.importers.files.text import open_text
from ..client.conversations import Added
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render import changes as show_changes
from .render.terminal import Line, indented, line, report, table

app = Typer()
NoWait = Annotated[bool, Option("--no-wait", help="Leave the chat model to the workers.")]


@app.command()
@o.options_of(Memory.add, without=["messages", "wait"])
def add(
    text: Annotated[str | None, Argument(help="One message from the user.")] = None,
    file: Annotated[
        Path | None, o.text_option(metavar="PATH", about="Messages, as a JSON array or JSON Lines.")
    ] = None,
    *,
    arguments: Arguments,
    no_wait: NoWait = False,
    propose: o.Propose = False,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    run: o.Run = None,
    as_json: o.Json = False,
) -> None:
    """Store a conversation, and turn it into facts or keep it word for word."""
    if file is None and text is not None:
        messages = text
    elif file is not None and text is None:
        with open_text(file, None, None) as (_, opened):
            messages = [each for _, each in json_rows(opened)]
    else:
        raise InvalidInput("give either a text or --file")
    with o.writing(Memory, scope, branch, actor, run=run) as memory:
        memory = memory.proposing() if propose else memory
        done = memory.add(messages, wait=False if no_wait else None, **arguments)
    report(done, as_json, _added)


@app.command()
@o.options_of(Memory.extract, without=["wait"])
def extract(
    arguments: Arguments,
    no_wait: NoWait = False,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Draw facts from a stored source.

    Example: everwas extract 12 --model big --onto trial && everwas diff --from main --to trial
    """
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        report(memory.extract(wait=not no_wait, **arguments), as_json, _added)


@app.command()
@o.options_of(Memory.extractions)
def extractions(
    arguments: Arguments, scope: o.Scope = None, branch: o.Branch = MAIN, as_json: o.Json = False
) -> None:
    """List the sources that wait for the chat model, or that it has failed on."""
    with o.reading(Memory, scope, branch) as memory:
        report(memory.extractions(**arguments), as_json, _extractions)


def _added(done: Added) -> Iterator[Line]:
    yield from show_changes.receipt(done)
    job = done.extraction
    for rejected in job.rejected if job else ():
        yield Line([rejected.reason], [("! REJECTED".ljust(show_changes.MARGIN), "bold yellow")])
        yield indented(show_changes.MARGIN, (clip(as_text(rejected.item), 300), "dim"))
    if job and job.state != "done":
        yield line(f"Its extraction is {job.state}; `everwas extractions` shows how it stands.")


def _extractions(found: list[Extraction]) -> Iterator[Line]:
    if not found:
        return iter([line("Nothing waits to be extracted.")])
    rows = [
        [
            *(f"#{job.source}", job.state, job.model, str(job.attempts)),
            f"#{job.result}, {count(len(job.rejected), 'item')} rejected"
            if job.result
            else job.error,
        ]
        for job in found
    ]
    return table(["SOURCE", "STATE", "MODEL", "ATTEMPTS", "RESULT"], rows)
