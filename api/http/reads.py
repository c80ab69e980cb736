"""The routes that read. Each answers as the command of the same name does with `--json`."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from ..client.internals import address_of, pin
from ..client.memory import Memory
from ..translate.arguments import Arguments
from ..translate.json_output import context_fields, search_fields
from ..translate.text_input import with_step
from .dependencies import (
    Historian,
    Limit,
    Looking,
    Offset,
    Reader,
    answer,
    next_page,
    query_of,
    router,
)

routes = router("Reading")


@routes.get("/scopes")
def scopes(caller: Looking) -> Response:
    """The scopes that the token reaches."""
    return answer([scope for scope in caller.ledger.scopes() if caller.covers(scope.name)])


@routes.get("/head")
def head(memory: Reader) -> Response:
    """The `seq` of the last commit, or 0."""
    return answer(memory.head())


@routes.get("/facts")
@query_of(Memory.facts)
def facts(
    request: Request, memory: Reader, arguments: Arguments, limit: Limit = None, offset: Offset = 0
) -> Response:
    """Facts, on both clocks.

    With a `limit`, the `Link` header leads to the next page, and fixes it to the same commit and
    moment as this one. `offset` skips that many facts, and is slower than `after`.
    """
    if limit is None:
        return answer(memory.facts(**arguments)[offset:])
    point = pin(memory, arguments.get("as_of"))
    valid_at = arguments.get("valid_at") or point.valid_at
    arguments |= {"as_of": point.seq, "valid_at": valid_at}
    # One fact more than the page holds shows whether there is a next page.
    found = point.memory.facts(limit=offset + limit + 1, **arguments)[offset:]
    if len(found) <= limit:
        return answer(found)
    onward = {"as_of": point.as_of, "valid_at": valid_at, "after": found[limit - 1].id}
    if point.memory is not memory:
        onward["branch"] = address_of(point.memory).branch
    return answer(found[:limit], next_page(request, **onward))


@routes.get("/search")
@query_of(Memory.search, without=["reranker"])
def search(caller: Looking, memory: Reader, arguments: Arguments) -> Response:
    """The facts that best match a query, as of any time."""
    caller.require("read", *arguments.get("also", ()))
    return answer(search_fields(memory.search(**arguments)))


@routes.get("/context")
@query_of(Memory.context, without=["count_tokens"])
def context(caller: Looking, memory: Reader, arguments: Arguments) -> Response:
    """Text for a prompt, with the facts that it cites."""
    caller.require("read", *arguments.get("also", ()))
    return answer(context_fields(memory.context(**arguments)))


@routes.get("/diff")
@query_of(Memory.diff)
def diff(memory: Historian, arguments: Arguments, step: str | None = None) -> Response:
    """What changed between two points, or in one step."""
    return answer(memory.diff(**with_step(memory, arguments, step)))


@routes.get("/blame")
@query_of(Memory.blame)
def blame(memory: Historian, arguments: Arguments, fact: str, search: bool = False) -> Response:
    """A fact's life. `fact` is its id or the start of that, or with `search`, words in it."""
    sought = memory.find(fact, as_of=arguments.get("as_of")) if search else fact
    return answer(memory.blame(sought, **arguments))


@routes.get("/log")
@query_of(Memory.log)
def log(
    request: Request,
    memory: Historian,
    arguments: Arguments,
    after: Annotated[
        str | None, Query(pattern=r"^[0-9]{1,18}\.[0-9]{1,9}$", description="`seq.n`")
    ] = None,
    limit: Limit = None,
) -> Response:
    """Events, oldest first. With a `limit`, the `Link` header leads to the next page."""
    seq, _, n = (after or "0.0").partition(".")
    events = memory.log(after=(int(seq), int(n)), limit=limit, **arguments)
    more = len(events) == limit
    return answer(
        events, next_page(request, after=f"{events[-1].seq}.{events[-1].n}") if more else None
    )


@routes.get("/commits")
@query_of(Memory.commits)
def commits(memory: Historian, arguments: Arguments, last: Limit = None) -> Response:
    """Commits with their writes and events, or only the `last` few."""
    return answer(memory.commits(last=last, **arguments))


@routes.get("/steps")
def steps(memory: Historian) -> Response:
    """The step labels, with what each changed."""
    return answer(memory.steps())


@routes.get("/tags")
def tags(memory: Historian) -> Response:
    """The scope's tags."""
    return answer(memory.tags())


@routes.get("/branches")
@query_of(Memory.branches)
def branches(memory: Historian, arguments: Arguments) -> Response:
    """The open branches, and with `closed` the others too."""
    return answer(memory.branches(**arguments))


@routes.get("/proposals")
@query_of(Memory.proposals)
def proposals(
    request: Request,
    memory: Historian,
    arguments: Arguments,
    status: Literal["open", "accepted", "rejected", "any"] = "open",
    limit: Limit = None,
) -> Response:
    """Proposed changes, oldest first. With a `limit`, the `Link` header leads to the next page."""
    found = memory.proposals(status, limit=limit, **arguments)
    return answer(found, next_page(request, after=found[-1].name) if len(found) == limit else None)


@routes.get("/review")
@query_of(Memory.proposal)
def review(memory: Historian, arguments: Arguments) -> Response:
    """One proposal."""
    return answer(memory.proposal(**arguments))


@routes.get("/extractions")
@query_of(Memory.extractions)
def extractions(memory: Historian, arguments: Arguments) -> Response:
    """The sources that wait for the chat model, or that it has failed on."""
    return answer(memory.extractions(**arguments))


@routes.get("/predicates")
def predicates(memory: Historian) -> Response:
    """The declared predicates."""
    return answer(memory.predicates())


@routes.get("/verify")
def verify(memory: Historian) -> Response:
    """Check the hash chain and the projections."""
    return answer(memory.verify())


@routes.get("/checkpoint")
def checkpoint(caller: Looking) -> Response:
    """The heads of the scopes that the token is for, to keep elsewhere."""
    caller.require("read")
    taken = caller.ledger.checkpoint()
    return answer(replace(taken, anchors=[a for a in taken.anchors if caller.covers(a.scope)]))


@routes.get("/status")
def status(caller: Looking, scope: str | None = None) -> Response:
    """How far behind the workers are."""
    caller.require("read", *filter(None, [scope]))
    return answer([lag for lag in caller.ledger.status(scope) if caller.covers(lag.scope)])
