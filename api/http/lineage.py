"""The routes that follow a fact to those who were shown it, and to what was made of it."""

from itertools import islice
from typing import Annotated

from fastapi import Query, Request, Response

from ...ledger.lineage.outline import outline
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.arguments import Arguments
from .dependencies import Calling, Historian, Pattern, Reader, answer, query_of, router
from .pages import Limit, Pager, next_page
from .replies import reply, reply_of
from .view_replies import ViewImpact

_ROWS_DRAWN = 60

routes = router("Lineage")
Facts = Annotated[list[str], Query(description="A fact's id, or its start. May be repeated.")]


@routes.get("/impact", response_model=reply_of(Memory.impact))
def impact(memory: Historian, fact: Facts) -> Response:
    """Who was shown some facts, and what was written because of them."""
    return answer(memory.impact(*fact))


@routes.get("/view/impact", response_model=reply(ViewImpact))
def view_impact(memory: Historian, fact: str) -> Response:
    """The start of a fact's impact, as the web view draws it."""
    found = memory.impact(fact)
    rows = list(islice(outline(found), _ROWS_DRAWN + 1))
    counts = {"derived": len(found.derived), "exposed": len(found.exposed)}
    more = {"runs": len({read.run for read in found.reads}), "notes": found.notes}
    return answer({"rows": rows[:_ROWS_DRAWN], "has_more": len(rows) > _ROWS_DRAWN} | counts | more)


@routes.get("/stale", response_model=reply_of(Memory.stale))
@query_of(Memory.stale)
def stale(memory: Reader, arguments: Arguments, page: Pager) -> Response:
    """The facts that hold, but whose every write has a premise that no longer does."""
    return page.answer_sorted(memory.stale(**arguments), lambda fact: fact.id)


@routes.get("/reads", response_model=reply_of(Ledger.reads))
@query_of(Ledger.reads)
def reads(request: Request, caller: Calling, arguments: Arguments, limit: Limit = None) -> Response:
    """What runs were shown, oldest first. Other actors' reads take the right to admin."""
    caller.require_some("read", *filter(None, [arguments.get("scope")]))
    found = caller.ledger.reads(limit=limit and limit + 1, **arguments)
    if limit is None or len(found) <= limit:
        return answer(found)
    return answer(found[:limit], next_page(request, after=found[limit - 1].id))


@routes.get("/recheck", response_model=reply_of(Ledger.recheck))
@query_of(Ledger.recheck, without=["pattern"])
def recheck(caller: Calling, scopes: Pattern, arguments: Arguments, page: Pager) -> Response:
    """The recorded reads that were wrong, by what is known now."""
    caller.require_some("read", scopes)
    return page.answer_sorted(caller.ledger.recheck(scopes, **arguments), lambda each: each.read.id)
