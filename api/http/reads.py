"""The routes that read. Each answers as the command of the same name does with `--json`."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from ...ledger.base.canonical_json import canonical
from ...ledger.queries.points import Point
from ...ledger.versioning.consolidation import members_of
from ..client.internals import address_of, pin, showing, showing_across
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.arguments import Arguments
from ..translate.search_output import ContextResult, SearchResult, context_fields, search_fields
from ..translate.text_input import with_step
from .dependencies import Calling, Historian, Looking, Pattern, Reader, answer, query_of, router
from .pages import Limit, Offset, Pager, next_page
from .replies import reply, reply_of

routes = router("Reading")


@routes.get("/scopes", response_model=reply_of(Ledger.scopes))
def scopes(caller: Looking, page: Pager) -> Response:
    """The scopes that the token reaches."""
    found = [scope for scope in caller.ledger.scopes() if caller.covers(scope.name)]
    return page.answer_sorted(found, lambda scope: scope.name)


@routes.get("/head", response_model=reply_of(Memory.head))
def head(memory: Reader) -> Response:
    """The `seq` of the last commit, or 0."""
    return answer(memory.head())


@routes.get("/facts", response_model=reply_of(Memory.facts))
@query_of(Memory.facts)
def facts(
    request: Request, memory: Reader, arguments: Arguments, limit: Limit = None, offset: Offset = 0
) -> Response:
    """Facts, on both clocks.

    With a `limit`, the `Link` header leads to the next page, and fixes it to the same commit and
    moment as this one. `offset` skips that many facts, and is slower than `after`.
    """
    if limit is None:
        return answer(showing(memory, slice(offset, None)).facts(**arguments)[offset:])
    point = pin(memory, arguments.get("as_of"))
    valid_at = arguments.get("valid_at") or point.valid_at
    arguments |= {"as_of": point.seq, "valid_at": valid_at}
    # One fact more than the page holds shows whether there is a next page.
    paged = showing(point.memory, slice(offset, offset + limit))
    found = paged.facts(limit=offset + limit + 1, **arguments)[offset:]
    if len(found) <= limit:
        return answer(found)
    onward = {"as_of": point.as_of, "valid_at": valid_at, "after": found[limit - 1].id}
    if point.memory is not memory:
        onward["branch"] = address_of(point.memory).branch
    return answer(found[:limit], next_page(request, **onward))


@routes.get("/facts-scopes", response_model=reply_of(Ledger.facts))
@query_of(Ledger.facts, without=["pattern"])
def facts_of_scopes(
    request: Request, caller: Looking, scopes: Pattern, arguments: Arguments, limit: Limit = None
) -> Response:
    """Facts of each scope that fits a pattern, among those that the token is for.

    For all the pages to show one state, give an `as_of`.
    """
    caller.require_some("read", scopes)
    arguments["actor"] = caller.actor(arguments.get("actor"))
    found = showing_across(caller.ledger, slice(limit)).facts(
        scopes, limit=limit and limit + 1, **arguments
    )
    if limit is None or len(found) <= limit:
        return answer(found)
    last = found[limit - 1]
    return answer(found[:limit], next_page(request, after=f"{last.scope}:{last.id}"))


@routes.get("/get", response_model=reply_of(Memory.get))
@query_of(Memory.get)
def get(memory: Reader, arguments: Arguments) -> Response:
    """One fact, whatever its status."""
    return answer(memory.get(**arguments))


@routes.get("/history", response_model=reply_of(Memory.history))
@query_of(Memory.history)
def history(memory: Reader, arguments: Arguments, page: Pager) -> Response:
    """The facts that replaced one another, oldest first, given any one of them."""
    return page.answer(memory.history(**arguments), lambda fact: fact.id)


@routes.get("/search-scopes", response_model=reply(SearchResult))
@query_of(Ledger.search, without=["pattern", "reranker"])
def search_scopes(caller: Looking, scopes: Pattern, arguments: Arguments) -> Response:
    """Search each scope that fits a pattern, among those that the token is for."""
    caller.require_some("read", scopes)
    arguments["actor"] = caller.actor(arguments.get("actor"))
    return answer(search_fields(caller.ledger.search(scopes, **arguments)))


@routes.get("/search", response_model=reply(SearchResult))
@query_of(Memory.search, without=["reranker"])
def search(caller: Looking, memory: Reader, arguments: Arguments) -> Response:
    """The facts that best match a query, as of any time."""
    caller.require_some("read", *arguments.get("also", ()))
    return answer(search_fields(memory.search(**arguments)))


@routes.get("/context", response_model=reply(ContextResult))
@query_of(Memory.context, without=["count_tokens"])
def context(caller: Looking, memory: Reader, arguments: Arguments) -> Response:
    """Text for a prompt, with the facts that it cites."""
    caller.require_some("read", *arguments.get("also", ()))
    return answer(context_fields(memory.context(**arguments)))


@routes.get("/related", response_model=reply_of(Memory.related))
@query_of(Memory.related)
def related(memory: Reader, arguments: Arguments) -> Response:
    """The facts within some links of a name, nearest first."""
    return answer(memory.related(**arguments))


@routes.get("/diff", response_model=reply_of(Memory.diff))
@query_of(Memory.diff)
def diff(
    request: Request,
    memory: Historian,
    arguments: Arguments,
    step: str | None = None,
    limit: Limit = None,
    offset: Offset = 0,
) -> Response:
    """What changed between two points, or in one step. A page has some of the `changes`."""
    ends = with_step(memory, arguments, step)
    found = memory.diff(**ends)
    changes = found.changes[offset:][:limit]
    if len(changes) == len(found.changes):
        return answer(found)
    lost = {(change.fact_id, change.seq) for change in changes if change.kind == "invalidated"}
    pairs = [pair for pair in found.supersessions if (pair.old.id, pair.seq) in lost]
    page = replace(found, changes=changes, supersessions=pairs)
    if (offset := offset + len(changes)) >= len(found.changes):
        return answer(page)
    fixed = {"from": _fixed(memory, ends.get("start", 0), found.start)}
    fixed["to"] = _fixed(memory, ends.get("end"), found.end)
    return answer(page, next_page(request, "step", offset=offset, **fixed))


def _fixed(memory: Memory, point: Point | None, seq: int) -> Point | None:
    """A point of this branch by its number, so that the next page is of the same diff."""
    return f"#{seq}" if pin(memory, point).memory is memory else point


@routes.get("/blame", response_model=reply_of(Memory.blame))
@query_of(Memory.blame)
def blame(
    request: Request,
    memory: Historian,
    arguments: Arguments,
    fact: str,
    search: bool = False,
    limit: Limit = None,
    offset: Offset = 0,
) -> Response:
    """A fact's life. `fact` is its id or the start of that, or with `search`, words in it.

    A page has some of the `events`.
    """
    sought = memory.find(fact, as_of=arguments.get("as_of")) if search else fact
    life = memory.blame(sought, **arguments)
    events = life.events[offset:][:limit]
    more = (offset := offset + len(events)) < len(life.events)
    return answer(replace(life, events=events), next_page(request, offset=offset) if more else None)


@routes.get("/log", response_model=reply_of(Memory.log))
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


@routes.get("/commits", response_model=reply_of(Memory.commits))
@query_of(Memory.commits)
def commits(
    request: Request,
    memory: Historian,
    arguments: Arguments,
    last: Limit = None,
    limit: Limit = None,
) -> Response:
    """Commits with their writes and events, oldest first, or only the `last` few."""
    found = memory.commits(last=last, limit=limit, **arguments)
    onward = {"from": f"#{found[-1].seq}"} if len(found) == limit else None
    return answer(found, onward and next_page(request, **onward))


@routes.get("/steps", response_model=reply_of(Memory.steps))
def steps(memory: Historian, page: Pager) -> Response:
    """The step labels, with what each changed."""
    return page.answer(memory.steps(), lambda step: step.label)


@routes.get("/tags", response_model=reply_of(Memory.tags))
def tags(memory: Historian, page: Pager) -> Response:
    """The scope's tags."""
    return page.answer_sorted(memory.tags(), lambda tag: tag.name)


@routes.get("/branches", response_model=reply_of(Memory.branches))
@query_of(Memory.branches)
def branches(memory: Historian, arguments: Arguments, page: Pager) -> Response:
    """The open branches, and with `closed` the others too."""
    return page.answer_sorted(memory.branches(**arguments), lambda branch: branch.name)


@routes.get("/proposals", response_model=reply_of(Memory.proposals))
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


@routes.get("/review", response_model=reply_of(Memory.proposal))
@query_of(Memory.proposal)
def review(memory: Historian, arguments: Arguments) -> Response:
    """One proposal."""
    return answer(memory.proposal(**arguments))


@routes.get("/extractions", response_model=reply_of(Memory.extractions))
@query_of(Memory.extractions)
def extractions(memory: Historian, arguments: Arguments, page: Pager) -> Response:
    """The sources that wait for the chat model, or that it has failed on."""
    return page.answer_sorted(memory.extractions(**arguments), lambda job: f"{job.source:019}")


@routes.get("/predicates", response_model=reply_of(Memory.predicates))
def predicates(memory: Historian, page: Pager) -> Response:
    """The declared predicates."""
    return page.answer_sorted(memory.predicates(), lambda predicate: predicate.name)


@routes.get("/holds", response_model=reply_of(Memory.holds))
def holds(memory: Historian, page: Pager) -> Response:
    """The holds that are in force."""
    return page.answer_sorted(memory.holds(), lambda hold: hold.name)


@routes.get("/retention", response_model=reply_of(Memory.retention))
def retention(memory: Historian) -> Response:
    """The retention policy, or null."""
    return answer(memory.retention())


@routes.get("/entities", response_model=reply_of(Memory.entities))
@query_of(Memory.entities)
def entities(memory: Reader, arguments: Arguments, page: Pager) -> Response:
    """Whom and what the facts are about, with their aliases."""
    return page.answer_sorted(memory.entities(**arguments), lambda entity: entity.name)


@routes.get("/duplicates", response_model=reply_of(Memory.duplicates))
@query_of(Memory.duplicates)
def duplicates(memory: Reader, arguments: Arguments, page: Pager) -> Response:
    """The names, and the facts, that are probably one."""
    return page.answer_sorted(memory.duplicates(**arguments), lambda group: min(members_of(group)))


@routes.get("/declarations", response_model=reply_of(Ledger.declarations))
def declarations(caller: Calling, page: Pager) -> Response:
    """The declarations that new scopes get, for the patterns that the token is for."""
    found = [each for each in caller.ledger.declarations() if caller.owns(each.scopes)]
    return page.answer_sorted(found, lambda each: canonical([each.scopes, each.predicate.name]))


@routes.get("/verify", response_model=reply_of(Memory.verify))
def verify(memory: Historian) -> Response:
    """Check the hash chain and the projections."""
    return answer(memory.verify())


@routes.get("/checkpoint", response_model=reply_of(Ledger.checkpoint))
def checkpoint(caller: Looking) -> Response:
    """The heads of the scopes that the token is for, to keep elsewhere."""
    caller.require("read")
    taken = caller.ledger.checkpoint()
    return answer(replace(taken, anchors=[a for a in taken.anchors if caller.covers(a.scope)]))


@routes.get("/status", response_model=reply_of(Ledger.status))
def status(caller: Looking, page: Pager, scope: str | None = None) -> Response:
    """How far behind the workers are."""
    caller.require("read", *filter(None, [scope]))
    lags = [lag for lag in caller.ledger.status(scope) if caller.covers(lag.scope)]
    return page.answer_sorted(lags, lambda lag: canonical([lag.scope, lag.branch, lag.projection]))
