"""The commands that declare predicates, for one scope or for a pattern of scopes."""

from collections.abc import Iterator
from typing import Annotated

from typer import Option, Typer

from ...ledger.base.times import format_short
from ...ledger.errors import InvalidInput
from ...ledger.model.predicates import Predicate
from ...ledger.model.rendering import count
from ...ledger.store.heads import MAIN
from ...ledger.store.standing_declarations import StandingDeclaration
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..client.vocabulary import Declared
from ..translate.arguments import Arguments
from . import options as o
from .render import teamwork as show_teamwork
from .render.terminal import Line, Part, line, report, table

app = Typer()
_HEADINGS = ["PREDICATE", "VALUES", "ALIASES", "DESCRIPTION"]


@app.command()
@o.options_of(Memory.declare)
def declare(
    arguments: Arguments,
    exclusive: Annotated[bool, Option("--exclusive/--many", help="One value at a time, or many.")],
    scope: o.Scope = None,
    scopes: o.Scopes = None,
    actor: o.Actor = None,
    as_json: o.Json = False,
) -> None:
    """Add a predicate to the scope's vocabulary. With --scopes, new scopes get it too.

    Example: everwas declare REPORTS_TO --exclusive --alias manager --alias boss --scope hr
    """
    if scopes is None:
        with o.writing(Memory, scope, MAIN, actor) as memory:
            report(memory.declare(exclusive=exclusive, **arguments), as_json, show_teamwork.outcome)
        return
    o.one_way_to_name_scopes(scope, MAIN)
    if arguments.keys() & {"key", "expect_effect"}:
        raise InvalidInput("--scopes takes no --key or --expect-effect; it is safe to run again")
    with o.opened() as ledger:
        done = ledger.declare(scopes, exclusive=exclusive, actor=actor, **arguments)
    report(done, as_json, _declared)


@app.command()
def predicates(scope: o.Scope = None, as_json: o.Json = False) -> None:
    """List the scope's declared predicates."""
    with o.reading(Memory, scope, MAIN) as memory:
        report(memory.predicates(), as_json, _predicates)


@app.command()
def declarations(as_json: o.Json = False) -> None:
    """List the declarations that new scopes get."""
    with o.opened() as ledger:
        report(ledger.declarations(), as_json, _declarations)


@app.command()
@o.options_of(Ledger.undeclare)
def undeclare(arguments: Arguments, as_json: o.Json = False) -> None:
    """Stop giving a declaration to the new scopes that fit a pattern."""
    with o.opened() as ledger:
        removed = ledger.undeclare(**arguments)
    said = f"New scopes that fit {removed.scopes} will not get {removed.predicate.name}."
    report(removed, as_json, lambda _: [line(said)])


def _declared(done: Declared) -> Iterator[Line]:
    for scope, outcome in done.scopes.items():
        if outcome.diff or outcome.notes:
            yield line((scope, "bold"))
            yield from show_teamwork.outcome(outcome)
    verb = "Would declare" if done.dry_run else "Declared"
    before = f", and {len(done.already):,} had it already" if done.already else ""
    later = " New scopes that fit get it too." if done.standing else ""
    yield line(f"{verb} it in {count(len(done.scopes), 'scope')}{before}.{later}")


def _declarations(found: list[StandingDeclaration]) -> Iterator[Line]:
    if not found:
        return iter([line("Nothing is declared for a pattern of scopes.")])
    rows = [[d.scopes, *_row(d.predicate), d.actor, format_short(d.declared_at)] for d in found]
    return table(["SCOPES", *_HEADINGS, "BY", "SINCE"], rows)


def _predicates(found: list[Predicate]) -> Iterator[Line]:
    if not found:
        return iter([line("No predicate is declared.")])
    return table(_HEADINGS, list(map(_row, found)))


def _row(each: Predicate) -> list[Part]:
    values = "one" if each.exclusive else "many"
    return [(each.name, "bold"), values, ", ".join(each.aliases), each.description]
