"""The commands that search, and that compose a context for a prompt."""

import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Option, Typer

from ...ledger.errors import InvalidInput
from ...ledger.store.heads import MAIN
from ...projections.search.searcher import Hit, Hits
from ..client.search import Searching
from ..translate.arguments import Arguments
from ..translate.search_output import context_fields, search_fields
from . import options as o
from .render import facts as show_facts
from .render.terminal import Line, indented, line, report, show, show_json

app = Typer()


@app.command()
@o.options_of(Searching.search)
def search(
    arguments: Arguments,
    explain: Annotated[bool, Option("--explain", help="Show how each score came about.")] = False,
    scope: o.Scope = None,
    scopes: o.Scopes = None,
    branch: o.Branch = MAIN,
    run: o.Run = None,
    actor: o.Reader = None,
    as_json: o.Json = False,
) -> None:
    """Find the facts that best match a query, now or as of any past time.

    Example: everwas search "where does Marta live" --as-of 2026-03-10
    """
    also, by_meaning = arguments.get("also", ()), arguments["mode"] != "keyword"
    if scopes is None:
        with o.reading(
            Searching, scope, branch, also, embedded=by_meaning, run=run, actor=actor
        ) as memory:
            hits = memory.search(**arguments)
    elif also:
        raise InvalidInput("give either --scopes or --also, not both")
    else:
        o.one_way_to_name_scopes(scope, branch)
        arguments.pop("also", None)
        with o.opened() as ledger:
            o.embed_first(ledger, [scopes] * by_meaning)
            hits = ledger.search(scopes, run=run, actor=actor, **arguments)
    if as_json:
        show_json(search_fields(hits))
    else:
        show(_hits(hits, explain, with_scope=bool(also or scopes)))


@app.command()
@o.options_of(Searching.context, positional=["query"], without=["count_tokens"])
def context(
    arguments: Arguments,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    run: o.Run = None,
    actor: o.Reader = None,
    as_json: o.Json = False,
) -> None:
    """Print facts as text for a prompt, within a budget."""
    also, searches = arguments.get("also", ()), arguments["depth"] != "basic"
    with o.reading(
        Searching, scope, branch, also, embedded=searches, run=run, actor=actor
    ) as memory:
        found = memory.context(**arguments)
    if as_json:
        show_json(context_fields(found))
        return
    show(line(text) for text in found.splitlines())
    for note in found.notes:
        print(f"Note: {note}", file=sys.stderr)


@app.command()
@o.options_of(Searching.related)
def related(
    arguments: Arguments,
    scope: o.Scope = None,
    branch: o.Branch = MAIN,
    run: o.Run = None,
    actor: o.Reader = None,
    as_json: o.Json = False,
) -> None:
    """List the facts within some links of a name, nearest first.

    Example: everwas related Marta --hops 3 --predicate REPORTS_TO
    """
    with o.reading(Searching, scope, branch, run=run, actor=actor) as memory:
        report(memory.related(**arguments), as_json, show_facts.facts)


def _hits(hits: Hits, explain: bool, *, with_scope: bool) -> Iterator[Line]:
    for hit in hits:
        yield from show_facts.fact_lines(hit.fact, [(f"{hit.score:5.2f}  ", "cyan")])
        if hit.passage:
            yield indented(17, (" ".join(hit.passage.split()), "dim"))
        if with_scope:
            yield indented(17, (f"in {hit.scope}", "dim"))
        if explain:
            yield indented(17, (_why(hit), "dim"))
    if not hits:
        yield line("No hits")
    for note in hits.notes:
        yield line((f"Note: {note}", "yellow"))


def _why(hit: Hit) -> str:
    """How a hit's score came about, for `--explain`."""
    why = hit.explanation
    raw = {"BM25": why.bm25, "cosine": why.cosine}
    measures = ", ".join(f"{name} {value:.2f}" for name, value in raw.items() if value is not None)
    text = f"match {why.match:.2f} ({measures})"
    text = f"({text} + context {why.context:.2f})" if why.context else text
    text += "".join(f" x {name} {x:.2f}" for name, x in why.factors.items() if round(x, 2) != 1)
    return text if why.reranked is None else f"reranked, from {text}"
