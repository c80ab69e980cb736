"""The commands that list scopes and facts."""

from collections.abc import Iterator
from itertools import chain

from typer import Typer

from ...ledger.base.times import format_short
from ...ledger.store.heads import MAIN, Scope
from ..client.reads import Reading
from ..translate.arguments import Arguments
from . import options as o
from . import preview
from .preview import Target
from .render import facts as show_facts
from .render.terminal import Line, line, report, table

app = Typer()


@app.command()
def scopes(target: Target = None, history: o.History = None, as_json: o.Json = False) -> None:
    """List the memories in this ledger."""
    with preview.opened(target, history) as ledger:
        report(ledger.scopes(), as_json, _scopes)


@app.command()
@o.options_of(Reading.facts)
def facts(
    arguments: Arguments,
    scope: o.Scope = None,
    scopes: o.Scopes = None,
    branch: o.Branch = MAIN,
    run: o.Run = None,
    actor: o.Reader = None,
    as_json: o.Json = False,
) -> None:
    """List facts, on both clocks.

    Example: everwas facts --scopes 'customer/*' --predicate PLAN --object pro
    """
    if scopes is None:
        with o.reading(Reading, scope, branch, run=run, actor=actor) as memory:
            report(memory.facts(**arguments), as_json, show_facts.facts)
        return
    o.one_way_to_name_scopes(scope, branch)
    with o.opened() as ledger:
        report(
            ledger.facts(scopes, run=run, actor=actor, **arguments),
            as_json,
            show_facts.facts_by_scope,
        )


@app.command()
@o.options_of(Reading.get)
def get(
    arguments: Arguments,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    run: o.Run = None,
    actor: o.Reader = None,
    as_json: o.Json = False,
) -> None:
    """Show one fact, whatever its status."""
    with o.reading(Reading, scope, branch, run=run, actor=actor) as memory:
        report(memory.get(**arguments), as_json, show_facts.fact_lines)


@app.command()
@o.options_of(Reading.history)
def history(
    arguments: Arguments, scope: o.Scope = None, branch: o.Branch = MAIN, as_json: o.Json = False
) -> None:
    """List the facts that replaced one another, oldest first, given any one of them."""
    with o.reading(Reading, scope, branch) as memory:
        report(memory.history(**arguments), as_json, show_facts.facts)


def _scopes(found: list[Scope]) -> Iterator[Line]:
    if not found:
        return iter([line("No scopes yet. Try `everwas demo`.")])
    rows = [
        [
            *((scope.name, "bold"), f"#{scope.head}", ((scope.hash or "")[:8], "yellow")),
            *(format_short(scope.updated_at), _imported(scope)),
        ]
        for scope in found
    ]
    notes = dict.fromkeys(note for scope in found for note in scope.cannot_tell)
    listed = table(["SCOPE", "HEAD", "HASH", "LAST COMMIT", "IMPORTED"], rows)
    return chain(listed, (line((f"Note: {note}.", "dim")) for note in notes))


def _imported(scope: Scope) -> str | None:
    store = f" from {scope.imported_from}" if scope.imported_from else ""
    return scope.imported_at and format_short(scope.imported_at) + store
