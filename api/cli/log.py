"""The commands that read the history."""

import re
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from ...ledger.base.display import excerpt
from ...ledger.base.times import format_short
from ...ledger.errors import InvalidInput
from ...ledger.model.results import Commit, Event, spans_of
from ...ledger.store.heads import MAIN
from ...ledger.store.log import Step
from ..client.history import History
from ..client.reads import Reading
from ..translate.arguments import Arguments
from ..translate.text_input import with_step
from . import options as o
from . import preview
from .preview import Target
from .render import blame as show_blame
from .render import changes as show_changes
from .render.terminal import Line, line, report, show, show_json, table

app = Typer()
_COMMITS_SHOWN, _EVENTS_SHOWN = 50, 200


class _Blaming(Reading, History):
    """A memory that can find a fact, and tell its life."""


@app.command()
def steps(
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    target: Target = None,
    history: o.History = None,
    as_json: o.Json = False,
) -> None:
    """List the step labels, with what each step changed."""
    with preview.reading(History, scope, branch, target, history) as memory:
        report(memory.steps(), as_json, _steps)


@app.command()
@o.options_of(History.commits)
def log(
    arguments: Arguments,
    scope: o.Scope = None,
    scopes: o.Scopes = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Show every event, commit by commit, oldest first.

    Given nothing to narrow it, it shows the last 50 commits, or fewer if they are large.

    Example: everwas log --scopes 'customer/*' --by-actor agent-7 --since '2026-03-02 14:00'
    """
    by_actor = arguments.get("by_actor")
    if scopes is not None:
        o.one_way_to_name_scopes(scope, branch)
        if "start" in arguments or "end" in arguments:
            raise InvalidInput("with --scopes, give the window as --since and --until")
        with o.opened() as ledger:
            found = ledger.commits(scopes, **arguments)
        if as_json:
            show_json({name: _events(commits, by_actor) for name, commits in found.items()})
        else:
            show(show_changes.logs(found))
        return
    abridged = not as_json and arguments.keys() <= {"end"}
    if abridged:
        arguments["last"] = _COMMITS_SHOWN
    with o.reading(History, scope, branch) as memory:
        commits = memory.commits(**arguments)
    if as_json:
        show_json(_events(commits, by_actor))
        return
    while abridged and sum(len(commit.events) for commit in commits[:-1]) > _EVENTS_SHOWN:
        del commits[0]
    show(show_changes.log(commits))
    if abridged and commits and commits[0].seq > 1:
        show([line(), line((f"This starts at #{commits[0].seq}; --from 0 shows all.", "dim"))])


@app.command()
@o.options_of(History.diff)
def diff(
    arguments: Arguments,
    step: Annotated[
        str | None,
        o.text_option(metavar="LABEL", about="From this step's first commit to its last."),
    ] = None,
    exit_code: Annotated[
        bool, Option("--exit-code", help="Exit with 1 if there are changes.")
    ] = False,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    target: Target = None,
    history: o.History = None,
    as_json: o.Json = False,
) -> None:
    """Show what changed between two points.

    Example: everwas diff --from HEAD~3
    """
    with preview.reading(History, scope, branch, target, history) as memory:
        found = memory.diff(**with_step(memory, arguments, step))
    report(found, as_json, show_changes.diff)
    if exit_code and found:
        raise Exit(1)


@app.command()
@o.options_of(History.blame)
def blame(
    fact: Annotated[str, Argument(help="A fact's id, or the start of it; with --search, words.")],
    arguments: Arguments,
    search: Annotated[bool, Option("--search", help="Find the fact by words in it.")] = False,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    target: Target = None,
    history: o.History = None,
    as_json: o.Json = False,
) -> None:
    """Tell a fact's life: who said it, on what words, and what replaced it.

    Example: everwas blame --search "reports to Dana"
    """
    as_of = arguments.get("as_of")
    if not search and not re.fullmatch("[0-9a-fA-F-]+", fact):
        raise InvalidInput(f"{excerpt(fact)} is not a fact's id; to find it by words, add --search")
    with preview.reading(_Blaming, scope, branch, target, history) as memory:
        for key in ("mem0_id", "graphiti_id") if target and not search else ():
            own = memory.facts(where={key: fact}, status="any", as_of=as_of)
            fact = max(own, key=lambda each: spans_of(each.periods)[-1:]).id if own else fact
        life = memory.blame(memory.find(fact, as_of=as_of) if search else fact, **arguments)
    report(life, as_json, show_blame.blame)


def _events(commits: list[Commit], actor: str | None) -> list[Event]:
    events = (event for commit in commits for event in commit.events)
    return [event for event in events if actor in (None, event.actor, event.merged_by)]


def _steps(found: list[Step]) -> Iterator[Line]:
    if not found:
        return iter([line("No commit has a step label. `everwas log` shows them all.")])
    rows = [
        [
            (step.label, "magenta"),
            f"#{step.first_seq}" + (f"..#{step.last_seq}" if step.commits > 1 else ""),
            format_short(step.recorded_at),
            *((f"+{step.created}", "green"), (f"-{step.invalidated}", "red")),
            *((f"={step.reconfirmed}", "cyan"), ", ".join(step.actors)),
        ]
        for step in found
    ]
    return table(["STEP", "COMMITS", "RECORDED", "+", "-", "=", "BY"], rows)
