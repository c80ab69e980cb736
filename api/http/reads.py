"""The routes that read. Each answers as the command of the same name does with `--json`."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response

from ...ledger.base.times import format_timestamp
from ...ledger.store.log import hash_at
from ...projections.search.context import Depth
from ...projections.search.ranking import Mode
from ..translate.arguments import either_object, parse_json, window
from ..translate.json_output import context_fields, search_fields
from .dependencies import (
    End,
    Historian,
    Limit,
    Looking,
    Offset,
    Point,
    Reader,
    Start,
    answer,
    next_page,
    router,
)

routes = router("Reading")
Also = Annotated[list[str] | None, Query(description="More scopes to search.")]


def _filters(
    subject: str | None = None,
    predicate: str | None = None,
    object: str | None = None,
    object_json: str | None = None,
    type: str | None = None,
    where: Annotated[str | None, Query(description="JSON that the metadata contains.")] = None,
    status: str = "active",
) -> dict[str, Any]:
    given = {"subject": subject, "predicate": predicate, "type": type, "status": status}
    return given | {
        "object": either_object(object, object_json),
        "where": parse_json(where, "where"),
    }


Filters = Annotated[dict[str, Any], Depends(_filters)]


@routes.get("/scopes")
def scopes(caller: Looking) -> Response:
    """The scopes that the token reaches."""
    return answer([scope for scope in caller.ledger.scopes() if caller.covers(scope.name)])


@routes.get("/head")
def head(memory: Reader) -> Response:
    """The `seq` of the last commit, or 0."""
    return answer(memory.head())


@routes.get("/facts")
def facts(
    request: Request,
    memory: Reader,
    only: Filters,
    as_of: Point = None,
    valid_at: str | None = None,
    limit: Limit = None,
    offset: Offset = 0,
) -> Response:
    """Facts, on both clocks. With a `limit`, the next page's `Link` is fixed to this moment."""
    if limit is None:
        return answer(memory.facts(as_of=as_of, valid_at=valid_at, **only)[offset:])
    with memory._reading() as at:
        place = at.here(as_of, "as_of")
        pinned = hash_at(at.session, place.head, place.seq) or "#0"  # A pull may reuse a number.
    moment = valid_at or (format_timestamp(place.moment) if place.seq else None)
    found = memory.facts(as_of=place.seq, valid_at=moment, **only)
    onward = next_page(request, as_of=pinned, valid_at=moment, offset=offset + limit)
    return answer(found[offset : offset + limit], onward if len(found) > offset + limit else None)


@routes.get("/search")
def search(
    caller: Looking,
    memory: Reader,
    query: str,
    only: Filters,
    limit: int = 10,
    mode: Mode = "hybrid",
    as_of: Point = None,
    valid_at: str | None = None,
    also: Also = None,
) -> Response:
    """The facts that best match a query, as of any time."""
    caller.require("read", *also or ())
    hits = memory.search(
        query, limit=limit, mode=mode, as_of=as_of, valid_at=valid_at, also=also or (), **only
    )
    return answer(search_fields(hits))


@routes.get("/context")
def context(
    caller: Looking,
    memory: Reader,
    query: str | None = None,
    depth: Depth = "wide",
    max_tokens: int = 2_000,
    as_of: Point = None,
    valid_at: str | None = None,
    also: Also = None,
) -> Response:
    """Text for a prompt, with the facts that it cites."""
    caller.require("read", *also or ())
    found = memory.context(
        query, depth=depth, max_tokens=max_tokens, as_of=as_of, valid_at=valid_at, also=also or ()
    )
    return answer(context_fields(found))


@routes.get("/diff")
def diff(
    memory: Historian, start: Start = None, end: End = None, step: str | None = None
) -> Response:
    """What changed between two points, or in one step."""
    return answer(memory.diff(*window(memory, start, end, step)))


@routes.get("/blame")
def blame(memory: Historian, fact: str, search: bool = False, as_of: Point = None) -> Response:
    """A fact's life. `fact` is its id or the start of that, or with `search`, words in it."""
    return answer(memory.blame(memory.find(fact, as_of=as_of) if search else fact, as_of=as_of))


@routes.get("/log")
def log(
    request: Request,
    memory: Historian,
    start: Start = None,
    end: End = None,
    by_actor: str | None = None,
    since: str | None = None,
    until: str | None = None,
    after: Annotated[
        str | None, Query(pattern=r"^[0-9]{1,18}\.[0-9]{1,9}$", description="`seq.n`")
    ] = None,
    limit: Limit = None,
) -> Response:
    """Events, oldest first. With a `limit`, the `Link` header leads to the next page."""
    seq, _, n = (after or "0.0").partition(".")
    events = memory.log(
        start,
        end,
        by_actor=by_actor,
        since=since,
        until=until,
        after=(int(seq), int(n)),
        limit=limit,
    )
    more = len(events) == limit
    return answer(
        events, next_page(request, after=f"{events[-1].seq}.{events[-1].n}") if more else None
    )


@routes.get("/commits")
def commits(
    memory: Historian,
    start: Start = None,
    end: End = None,
    by_actor: str | None = None,
    since: str | None = None,
    until: str | None = None,
    last: Limit = None,
) -> Response:
    """Commits with their writes and events, or only the `last` few."""
    return answer(
        memory.commits(start, end, by_actor=by_actor, since=since, until=until, last=last)
    )


@routes.get("/steps")
def steps(memory: Historian) -> Response:
    """The step labels, with what each changed."""
    return answer(memory.steps())


@routes.get("/tags")
def tags(memory: Historian) -> Response:
    """The scope's tags."""
    return answer(memory.tags())


@routes.get("/branches")
def branches(memory: Historian, closed: bool = False) -> Response:
    """The open branches, and with `closed` the others too."""
    return answer(memory.branches(closed=closed))


@routes.get("/proposals")
def proposals(
    request: Request,
    memory: Historian,
    status: Literal["open", "accepted", "rejected", "any"] = "open",
    limit: Limit = None,
    after: Annotated[str | None, Query(description="The last proposal of the page before.")] = None,
) -> Response:
    """Proposed changes, oldest first. With a `limit`, the `Link` header leads to the next page."""
    found = memory.proposals(status, limit=limit, after=after)
    return answer(found, next_page(request, after=found[-1].name) if len(found) == limit else None)


@routes.get("/review")
def review(memory: Historian, name: str) -> Response:
    """One proposal."""
    return answer(memory.proposal(name))


@routes.get("/extractions")
def extractions(memory: Historian, ended: bool = False) -> Response:
    """The sources that wait for the chat model, or that it has failed on."""
    return answer(memory.extractions(ended=ended))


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
