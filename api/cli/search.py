"""The commands that search."""

import sys
from collections.abc import Iterator
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from ...ledger.store.heads import MAIN
from ...projections.search.searcher import Hit, Hits
from ..translate.json_output import context_fields, search_fields
from . import options as o
from .render import facts as show_facts
from .render.terminal import Line, indented, line, show, show_json

app = Typer()

Also = Annotated[
    list[str] | None, o.text_option(metavar="SCOPE", about="Another scope to search. Repeatable.")
]


@app.command()
def search(
    query: Annotated[str, Argument(help="Words, or a question.")],
    scope: o.Scope = None,
    also: Also = None,
    limit: Annotated[int, Option(metavar="N", help="How many hits.")] = 10,
    mode: Annotated[Literal["hybrid", "keyword", "vector"], Option(help="Match by.")] = "hybrid",
    as_of: o.AsOf = None,
    valid_at: o.ValidAt = None,
    subject: o.Subject = None,
    predicate: o.Predicate = None,
    value: o.Object = None,
    object_json: o.ObjectJson = None,
    kind: o.Type = None,
    where: o.Where = None,
    status: o.Status = "active",
    reranker: Annotated[
        str | None, o.text_option(metavar="NAME", about="local, cohere:MODEL, chat:MODEL or none.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Show how each score came about.")] = False,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Find the facts that best match a query, now or as of any past time.

    Example: everwas search "where does Marta live" --as-of 2026-03-10
    """
    with o.reading(scope, branch, also or [], embedded=mode != "keyword") as memory:
        hits = memory.search(
            query,
            limit=limit,
            mode=mode,
            as_of=as_of,
            valid_at=valid_at,
            subject=subject,
            predicate=predicate,
            object=o.either_object(value, object_json),
            type=kind,
            where=o.parse_json(where, "--where"),
            status=status,
            also=also or [],
            reranker=reranker,
        )
    if as_json:
        show_json(search_fields(hits))
    else:
        show(_hits(hits, explain, with_scope=bool(also)))


@app.command()
def context(
    query: Annotated[str | None, Argument(help="What the prompt is about.")] = None,
    scope: o.Scope = None,
    also: Also = None,
    depth: Annotated[
        Literal["basic", "wide", "deep", "temporal"], Option(help="How much to look for.")
    ] = "wide",
    max_tokens: Annotated[int, Option(metavar="N", help="The budget.")] = 2_000,
    as_of: o.AsOf = None,
    valid_at: o.ValidAt = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Print facts as text for a prompt, within a budget."""
    with o.reading(scope, branch, also or [], embedded=depth != "basic") as memory:
        found = memory.context(
            query,
            depth=depth,
            max_tokens=max_tokens,
            as_of=as_of,
            valid_at=valid_at,
            also=also or [],
        )
    if as_json:
        show_json(context_fields(found))
        return
    show(line(text) for text in found.splitlines())
    for note in found.notes:
        print(f"Note: {note}", file=sys.stderr)


def _hits(hits: Hits, explain: bool, *, with_scope: bool) -> Iterator[Line]:
    for hit in hits:
        yield from show_facts.fact_lines(hit.fact, [(f"{hit.score:5.2f}  ", "cyan")])
        if with_scope:
            yield indented(17, (f"in {hit.scope}", "dim"))
        if explain:
            yield indented(17, (_why(hit), "dim"))
    if not hits:
        yield line("No hits")
    for note in hits.notes:
        yield line((f"Note: {note}", "yellow"))


def _why(hit: Hit) -> str:
    why = hit.explanation
    raw = {"BM25": why.bm25, "cosine": why.cosine}
    measures = ", ".join(f"{name} {value:.2f}" for name, value in raw.items() if value is not None)
    text = f"match {why.match:.2f} ({measures})"
    text = f"({text} + context {why.context:.2f})" if why.context else text
    text += "".join(f" x {name} {x:.2f}" for name, x in why.factors.items() if round(x, 2) != 1)
    return text if why.reranked is None else f"reranked, from {text}"
