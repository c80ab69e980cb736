"""The routes that only the web view needs. They may change with it."""

from typing import Annotated

from fastapi import Query, Request, Response

from ...ledger import overview
from .common import Calling, End, Historian, Offset, Start, answer, router

routes = router("Web view")
_FACTS_DRAWN = 200


@routes.get("/view/session")
def session(request: Request, caller: Calling) -> Response:
    """What the caller may do, and the other stores that the server was given to look at."""
    token, targets = caller.token, request.app.state.targets
    stores = [{"name": each.name, "cannot_tell": each.cannot_tell} for each in targets]
    return answer(
        {
            "actor": token and token.actor,
            "rights": token.rights if token else "admin",
            "stores": stores,
        }
    )


@routes.get("/view/activity")
def activity(memory: Historian) -> Response:
    """The whole history in at most 240 bars."""
    with memory._reading() as at:
        return answer(overview.activity(at.session, at.head))


@routes.get("/view/diff")
def diff_page(
    memory: Historian,
    start: Start = None,
    end: End = None,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 100,
) -> Response:
    """A page of a diff, newest commit first."""
    with memory._reading() as at:
        return answer(overview.diff_page(at.session, *at.ends(start, end), offset, limit))


@routes.get("/view/clocks")
def clocks(memory: Historian, fact: str) -> Response:
    """A fact's slot on both clocks."""
    own = memory.blame(fact).fact
    facts = [own]
    if own.subject and own.predicate:
        slot = memory.facts(subject=own.subject, predicate=own.predicate, status="any")
        facts = list({each.id: each for each in (*slot[-_FACTS_DRAWN:], own)}.values())
    with memory._reading() as at:
        drawn = overview.rectangles(at.session, at.head, [each.id for each in facts])
        return answer({"now": at.head.now, "facts": facts, "rectangles": drawn})
