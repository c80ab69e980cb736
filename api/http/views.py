"""The routes that only the web view needs. They may change with it."""

from dataclasses import replace
from itertools import islice
from typing import Annotated

from fastapi import Query, Request, Response

from ...ledger.base.times import BEGINNING, Calendar
from ...ledger.base.validation import check_name, check_words
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.lineage.premises import with_premises
from ...ledger.model.commands import fact_reference
from ...ledger.queries.blame import blame
from ...ledger.queries.points import PointResolver, Position
from ...ledger.queries.selection import Selection
from ...ledger.store.branches import list_branches
from ...ledger.store.heads import BranchRef, read_head
from ...ledger.store.holds import list_holds
from ...ledger.store.log import commits_at
from ...ledger.store.retention import list_policies
from ...ledger.versioning import proposals as review
from ...ledger.writing.open_commit import PROPOSAL
from ..client.internals import (
    address_of,
    reading,
    runtime_of,
)
from . import view_replies as r
from .dependencies import Calling, End, Historian, Looking, Point, Start, answer, router
from .pages import Offset
from .replies import reply
from .view_queries import actors, diff_pages, log_pages, overview, windows

routes = router("Web view")
Size = Annotated[int, Query(ge=1, le=1_000, description="The size of a page.")]
Actor = Annotated[str | None, Query(description="Only the commits in which this actor had a part.")]

_EVENTS_TOLD = 60
_FACTS_DRAWN = 200
_activity = overview.Activity()


@routes.get("/view/session", response_model=reply(r.ViewSession))
def session(request: Request, caller: Calling) -> Response:
    """Who is calling and what they may do, the time zone, and the other stores to look at."""
    token, settings = caller.token, runtime_of(caller.ledger).settings
    stores = [{"name": t.name, "cannot_tell": t.cannot_tell} for t in request.app.state.targets]
    return answer(
        {
            "signed_in": token is not None,
            "actor": token.actor if token else settings.actor,
            "rights": token.rights if token else "admin",
            "zone": settings.timezone or "UTC",
            "stores": stores,
        }
    )


@routes.get("/view/state", response_model=reply(r.ViewState))
def state(memory: Historian, start: Start = None, end: End = None) -> Response:
    """Where a branch stands, and the window between two points or times. The view polls this.

    If the window cannot be read, `problem` says why.
    """
    with reading(memory) as at:
        window = problem = None
        try:
            window = windows.find_window(at, runtime_of(memory).calendar, start, end)
        except (InvalidInput, NotFound) as error:
            problem = str(error)
        ends = commits_at(at.session, at.head, {1, at.head.seq})
        return answer(
            {
                "head": at.head.seq,
                "hash": at.head.hash,
                "times": [commit.recorded_at for commit in ends],
                "closed": at.head.closed,
                "branching": overview.count_branches(at.session, at.head),
                "erasures": overview.count_erasures(at.session, at.head),
                "holds": list_holds(at.session, scope := [at.head.scope_name]),
                "retention": next(iter(list_policies(at.session, scope)), None),
                "window": window,
                "problem": problem,
            }
        )


@routes.get("/view/branches", response_model=reply(r.ViewBranches))
def branches(memory: Historian) -> Response:
    """This branch and all that are not proposals, and how many proposals to it are open."""
    address = address_of(memory)
    with reading(memory) as at:
        found = list_branches(at.session, at.head)
        proposed = review.proposals_to(at.session, address)
    return answer(
        {
            "branches": [
                b for b in found if b.name == address.branch or not b.name.startswith(PROPOSAL)
            ],
            "waiting": sum(branch.status == "open" for branch in proposed),
        }
    )


@routes.get("/view/decisions", response_model=reply(r.ViewDecisions))
def decisions(memory: Historian, offset: Offset = 0, limit: Size = 20) -> Response:
    """A page of the accepted and rejected proposals, newest first."""
    with reading(memory) as at:
        proposed = review.proposals_to(at.session, address_of(memory))
    names = [branch.name for branch in reversed(proposed) if branch.status != "open"]
    page = [memory.proposal(name) for name in names[offset : offset + limit]]
    onward = offset + limit if len(names) > offset + limit else None
    return answer({"proposals": page, "next": onward})


@routes.get("/view/activity", response_model=reply(list[overview.Bar]))
def activity(memory: Historian) -> Response:
    """The whole history in at most 240 bars."""
    with reading(memory) as at:
        return answer(_activity.bars(at.session, at.head))


@routes.get("/view/log", response_model=reply(log_pages.LogPage))
def log_page(
    memory: Historian,
    start: Start = None,
    end: End = None,
    actor: Actor = None,
    before: Annotated[int | None, Query(ge=1, description="The last page's `next`.")] = None,
    limit: Size = 30,
    rows: Annotated[int, Query(ge=1, le=2**20, description="The events of each commit.")] = 12,
) -> Response:
    """A page of commits, newest first, each with its first events and what has undone it."""
    name = None if actor is None else check_name(actor, "actor")
    with reading(memory) as at:
        head, first, last = at.window(start, end)
        last = min(last, before - 1) if before else last
        return answer(log_pages.log_page(at.session, head, first, last, name, limit, rows))


@routes.get("/view/diff", response_model=reply(diff_pages.DiffPage))
def diff_page(
    memory: Historian,
    start: Start = None,
    end: End = None,
    after: Annotated[
        str | None, Query(pattern=r"^[0-9]{1,18}\.[0-9]{1,9}$", description="The last `next`.")
    ] = None,
    offset: Offset = 0,
    limit: Size = 100,
) -> Response:
    """A page of a diff, newest commit first."""
    seq, _, n = (after or "").partition(".")
    seen = (int(seq), int(n)) if after else None
    with reading(memory) as at:
        return answer(diff_pages.diff_page(at.session, *at.ends(start, end), seen, offset, limit))


@routes.get("/view/diff-counts", response_model=reply(dict[str, int]))
def diff_counts(memory: Historian, start: Start = None, end: End = None) -> Response:
    """How many changes of each kind a diff has."""
    with reading(memory) as at:
        return answer(diff_pages.diff_counts(at.session, *at.ends(start, end)))


@routes.get("/view/selection", response_model=reply(r.ViewSelection))
def selection(
    memory: Historian, start: Start = None, end: End = None, actor: Actor = None
) -> Response:
    """The body with which /v1/revert undoes a window's commits, or an actor's among them."""
    name = None if actor is None else check_name(actor, "actor")
    with reading(memory) as at:
        window = windows.find_window(at, runtime_of(memory).calendar, start, end)
        return answer(actors.revert_arguments(at.session, at.head, window, name))


@routes.get("/view/agent", response_model=reply(r.ViewAgent))
def agent(
    caller: Looking,
    actor: str = "",
    since: str | None = None,
    until: str | None = None,
    after: Annotated[str, Query(description="The last page's `next`.")] = "",
    limit: Size = 20,
) -> Response:
    """A page of the token's scopes in which an actor has committed. `until` is at most now."""
    ledger, actor = caller.ledger, check_name(actor, "actor")
    calendar = runtime_of(ledger).calendar
    first = windows.start_of(calendar, since, "since") if since else None
    last = windows.end_of(calendar, until, "until") if until else None
    names = [s.name for s in ledger.scopes() if caller.covers(s.name) and s.name > after]
    with runtime_of(ledger).database.session(autocommit=True) as session:
        now = read_head(session, BranchRef("")).now
        only = Selection.of(calendar, None, actor, first, min(last or now, now))
        traces = (actors.trace(session, read_head(session, BranchRef(n)), n, only) for n in names)
        found = list(islice(filter(None, traces), limit + 1))
    onward = found[limit - 1].scope if len(found) > limit else None
    return answer(
        {"since": only.since, "until": only.until, "scopes": found[:limit], "next": onward}
    )


@routes.get("/view/moment", response_model=reply(r.ViewMoment))
def moment(
    memory: Historian, as_of: Point = None, valid_at: str | None = None, about: str | None = None
) -> Response:
    """Where a read stands on both clocks, and how the scope spells the subject `about`."""
    with reading(memory) as at:
        place = _place(at, runtime_of(memory).calendar, as_of, valid_at)
        subject = about and check_words(about, "about")
        subjects = subject and overview.spellings_of(at.session, at.head, subject)
        return answer(_clocks(at, place) | {"subjects": subjects})


@routes.get("/view/fact", response_model=reply(r.ViewFact))
def fact(
    caller: Looking, memory: Historian, fact: str, as_of: Point = None, valid_at: str | None = None
) -> Response:
    """The end of a fact's blame, with where it stands on both clocks, and how its branch stands."""
    with reading(memory) as at:
        place = _place(at, runtime_of(memory).calendar, as_of, valid_at)
        life = blame(at.session, at.head, fact_reference(fact), place.seq, place.moment)
        told = life.events[-_EVENTS_TOLD:]
        seqs, shown = {event.seq for event in told}, replace(life, events=told, idle=[])
        return answer(
            {
                "fact": life.fact,
                "events": told,
                "earlier": len(life.events) - len(told),
                "replaced": [event for event in life.replaced if event.seq in seqs],
                "reverted": life.reverted,
                "premises": with_premises(at.session, at.head, shown, caller.covers).premises,
                "closed": at.head.closed,
                "clocks": _clocks(at, place),
            }
        )


@routes.get("/view/clocks", response_model=reply(r.ViewSlot))
def clocks(memory: Historian, fact: str, as_of: Point = None) -> Response:
    """A fact's slot on both clocks."""
    own = memory.blame(fact, as_of=as_of).fact
    facts = [own]
    if own.subject and own.predicate:
        slot = memory.facts(subject=own.subject, predicate=own.predicate, status="any", as_of=as_of)
        facts = list({each.id: each for each in (*slot[-_FACTS_DRAWN:], own)}.values())
    with reading(memory) as at:
        end = at.here(as_of, "as_of").seq
        drawn = overview.rectangles(at.session, at.head, [each.id for each in facts], end)
        return answer({"facts": facts, "rectangles": drawn})


def _place(
    at: PointResolver, calendar: Calendar, as_of: str | None, valid_at: str | None
) -> Position:
    """A typed time stands for its end: what was known on a day includes that day's commits."""
    known = as_of and windows.is_time(calendar, as_of) and windows.end_of(calendar, as_of, "as_of")
    if known and as_of and windows.start_of(calendar, as_of, "as_of") <= at.head.now < known:
        known = at.head.now
    place = at.here(known or as_of, "as_of")
    if valid_at:
        return place._replace(moment=windows.start_of(calendar, valid_at, "valid_at"))
    return place


def _clocks(at: PointResolver, place: Position) -> dict[str, object]:
    known = commits_at(at.session, at.head, [place.seq])
    return {
        "seq": place.seq,
        "recorded_at": known[0].recorded_at if known else None,
        "valid_at": place.moment if place.moment > BEGINNING else None,
    }
