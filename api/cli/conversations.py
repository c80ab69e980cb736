"""The commands that take in conversations, and that fix the words which come of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from ...ledger.base.display import as_text
from ...ledger.errors import InvalidInput
from ...ledger.model.predicates import Predicate
from ...ledger.model.rendering import clip, count
from ...ledger.store.extraction_queue import Extraction
from ...ledger.store.heads import MAIN
from ...workers.importers.files.json_rows import json_rows
from ...workers.importers.files.text import open_text
from ..client.conversations import Added
from . import options as o
from .render import changes as show_changes
from .render import teamwork as show_teamwork
from .render.terminal import Line, indented, line, report, table

app = Typer()
NoWait = Annotated[bool, Option("--no-wait", help="Leave the chat model to the workers.")]


@app.command()
def add(
    text: Annotated[str | None, Argument(help="One message from the user.")] = None,
    file: Annotated[
        Path | None, o.text_option(metavar="PATH", about="Messages, as a JSON array or JSON Lines.")
    ] = None,
    extract: Annotated[
        Literal["auto", "facts", "verbatim"], Option(help="Facts if a chat model is set.")
    ] = "auto",
    assistant: Annotated[
        bool, Option("--assistant", help="Draw facts from its turns too.")
    ] = False,
    no_wait: NoWait = False,
    propose: Annotated[bool, Option("--propose", help="Leave it for review.")] = False,
    scope: o.Scope = None,
    actor: o.Actor = None,
    said_at: Annotated[str | None, o.text_option(metavar="TIME", about="When it was said.")] = None,
    source: Annotated[str | None, o.text_option(metavar="TEXT", about="Where it is from.")] = None,
    step: o.Step = None,
    message: o.Message = None,
    key: o.Key = None,
    expect_head: o.ExpectHead = None,
    metadata: Annotated[str | None, o.text_option(metavar="JSON", about="For each fact.")] = None,
    branch: o.Branch = MAIN,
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
    with o.writing(scope, branch, actor) as memory:
        done = (memory.proposing() if propose else memory).add(
            messages,
            metadata=o.parse_json(metadata, "--metadata"),
            extract=extract,
            assistant=assistant,
            wait=False if no_wait else None,
            said_at=said_at,
            source=source,
            step=step,
            message=message,
            key=key,
            expect_head=expect_head,
        )
    report(done, as_json, _added)


@app.command()
def extract(
    source: Annotated[str, Argument(help="The commit that stored it.")],
    model: Annotated[
        str | None, o.text_option(metavar="NAME", about="Default: EVERWAS_EXTRACTOR.")
    ] = None,
    onto: Annotated[str | None, o.text_option(metavar="BRANCH", about="Do it again there.")] = None,
    no_wait: NoWait = False,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Draw facts from a stored source.

    Example: everwas extract 12 --model big --onto trial && everwas diff --from main --to trial
    """
    with o.writing(scope, branch, actor, creates=False) as memory:
        report(memory.extract(source, model=model, onto=onto, wait=not no_wait), as_json, _added)


@app.command()
def extractions(
    ended: Annotated[bool, Option("--ended", help="Those that are over too.")] = False,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """List the sources that wait for the chat model, or that it has failed on."""
    with o.reading(scope, branch) as memory:
        report(memory.extractions(ended=ended), as_json, _extractions)


@app.command()
def declare(
    predicate: Annotated[str, Argument(help="As it is to be spelled.")],
    exclusive: Annotated[bool, Option("--exclusive/--many", help="One value at a time, or many.")],
    alias: Annotated[list[str] | None, o.text_option(metavar="TEXT", about="Another name.")] = None,
    description: Annotated[
        str | None, o.text_option(metavar="TEXT", about="For the model.")
    ] = None,
    dry_run: o.DryRun = False,
    expect_effect: o.ExpectEffect = None,
    key: o.Key = None,
    scope: o.Scope = None,
    actor: o.Actor = None,
    as_json: o.Json = False,
) -> None:
    """Add a predicate to the scope's vocabulary.

    Example: everwas declare REPORTS_TO --exclusive --alias manager --alias boss --scope hr
    """
    with o.writing(scope, MAIN, actor) as memory:
        done = memory.declare(
            predicate,
            exclusive=exclusive,
            aliases=alias or (),
            description=description,
            key=key,
            dry_run=dry_run,
            expect_effect=expect_effect,
        )
    report(done, as_json, show_teamwork.outcome)


@app.command()
def predicates(scope: o.Scope = None, as_json: o.Json = False) -> None:
    """List the scope's declared predicates."""
    with o.reading(scope, MAIN) as memory:
        report(memory.predicates(), as_json, _predicates)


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


def _predicates(found: list[Predicate]) -> Iterator[Line]:
    if not found:
        return iter([line("No predicate is declared.")])
    rows = [
        [(p.name, "bold"), "one" if p.exclusive else "many", ", ".join(p.aliases), p.description]
        for p in found
    ]
    return table(["PREDICATE", "VALUES", "ALIASES", "DESCRIPTION"], rows)
