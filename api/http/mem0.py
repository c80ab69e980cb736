"""The routes of mem0's hosted service, for its own Python and TypeScript clients.

All of them end in a slash, and none of ours does. They are mem0's to describe, so they are not in
the OpenAPI document. A field or a route that is not served is refused, and never ignored.
"""

import ast
import json
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import collecting_notes, tell
from ...ledger.errors import EverwasError, InvalidInput, Unfinished
from ...ledger.model.mem0_memories import OWNERS
from ..auth.access import Caller
from ..client.internals import runtime_of
from ..integrations.mem0 import arguments, items, reads, writes
from ..integrations.mem0.filters import read_filters
from ..integrations.mem0.scopes import Scopes
from .dependencies import answer

_MOST_IN_A_BATCH = _LARGEST_PAGE = 1_000  # mem0's own limits.
_NOT_SERVED = ("/v1/exports", "/v1/summary", "/v1/feedback", "/v1/events", "/v1/memories")
_NOT_SERVED += ("/v1/entities/{kind}", "/v2", "/v3", "/api/v1")


def _caller(request: Request) -> Caller:
    """Identify the caller, and refuse a query parameter that the route does not take."""
    caller = getattr(request.state, "caller", None) or Caller.of(
        request.app.state.ledger, request.headers.get("Authorization")
    )
    known = {parameter.name for parameter in request.scope["route"].dependant.query_params}
    if stray := request.query_params.keys() - known:
        raise InvalidInput(f"everwas does not take the parameter {excerpt(min(stray))} here")
    if len(request.query_params.multi_items()) > len(request.query_params):
        raise InvalidInput("a parameter is given twice")
    return caller


Calling = Annotated[Caller, Depends(_caller)]


def _scopes(caller: Calling) -> Scopes:
    """A token writes as its own actor. It must have the right to write, and not only to propose."""
    return Scopes(
        caller.ledger,
        runtime_of(caller.ledger).settings.mem0_scope,
        lambda rights, name, agent: caller.memory(
            rights, name, actor=None if caller.token else agent
        ),
    )


def _for_writing(caller: Calling) -> Scopes:
    caller.require("write")
    return _scopes(caller)


Reading = Annotated[Scopes, Depends(_scopes)]
Writing = Annotated[Scopes, Depends(_for_writing)]
Page = Annotated[int, Query(ge=1)]
PageSize = Annotated[int, Query(ge=1, le=_LARGEST_PAGE)]
routes = APIRouter(include_in_schema=False)


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    output_format: Literal["v1.1"] | None = None
    filters: dict[str, Any] | None = None


class _Add(_Body):
    messages: Any
    user_id: Any = None
    agent_id: Any = None
    run_id: Any = None
    app_id: str | None = None
    metadata: dict[str, Any] | None = None
    timestamp: Any = None
    expiration_date: Any = None
    infer: bool = True
    async_mode: bool | None = None  # The reply comes once the memories are stored, either way.


class _Listing(_Body):
    show_expired: bool = False
    latest_only: bool | None = None  # No other version is ever given.
    fields: list[str] | None = None


class _GetAll(_Listing):
    start_date: Any = None
    end_date: Any = None


class _Search(_Listing):
    query: Any
    top_k: Any = 10
    threshold: Any = None
    rerank: bool = False
    keyword_search: bool = False
    reference_date: Any = None


class _Update(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str | None = None
    metadata: dict[str, Any] | None = None
    timestamp: Any = None
    expiration_date: Any = None


class _InBatch(_Update):
    memory_id: str


class _Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    memories: list[_InBatch] = Field(max_length=_MOST_IN_A_BATCH)


@routes.get("/v1/ping/")
def ping(_: Calling) -> Response:
    """The clients pass these three on to mem0's telemetry, so they say nothing of the caller."""
    names = dict.fromkeys(("org_id", "project_id", "user_email"), "everwas")
    return answer({"status": "ok"} | names)


@routes.post("/v3/memories/add/")
def add(scopes: Writing, body: _Add) -> Response:
    named = (body.filters or {}) | body.model_dump(include={*OWNERS, "app_id"}, exclude_none=True)
    if stray := [key for key in named if key not in (*OWNERS, "app_id")]:
        raise InvalidInput(f"filters: an add takes only ids there, and not {excerpt(stray[0])}")
    with collecting_notes() as notes:
        ids = arguments.required_owner_ids(*map(named.get, OWNERS))
        shared = arguments.own_metadata(body.metadata, ids) | named | ids
        if expires := arguments.expiration(body.expiration_date):
            shared["expiration_date"] = expires
        said, runtime = arguments.read_messages(body.messages), runtime_of(scopes.ledger)
        at = arguments.moment(runtime.calendar, body.timestamp, "timestamp")
        if body.infer and said and not runtime.extractor.model:
            tell(writes.NO_MODEL)
        store = writes.extract if body.infer and said and runtime.extractor.model else writes.add
        return _noted({"results": store(scopes, said, shared, at)}, notes)


@routes.post("/v3/memories/search/")
def search(scopes: Reading, body: _Search) -> Response:
    calendar = runtime_of(scopes.ledger).calendar
    with collecting_notes() as notes:
        found = reads.Search(
            scopes,
            arguments.check_query(body.query),
            read_filters(body.filters, nested_owner=True),
            arguments.check_top_k(body.top_k),
            arguments.check_threshold(body.threshold),
            mode="hybrid" if body.keyword_search else "vector",
            rerank=body.rerank,
            valid_at=arguments.moment(calendar, body.reference_date, "reference_date", end=True),
            show_expired=body.show_expired,
        ).run()
        return _noted({"results": _with_fields(found, body.fields)}, notes)


@routes.post("/v3/memories/")
def get_all(
    request: Request, scopes: Reading, body: _GetAll, page: Page = 1, page_size: PageSize = 100
) -> Response:
    filters = read_filters(body.filters, nested_owner=True)
    calendar = runtime_of(scopes.ledger).calendar
    for name, test in ("start_date", "gte"), ("end_date", "lte"):
        if bound := arguments.moment(calendar, getattr(body, name), name, end=test == "lte"):
            filters["AND"] = [*filters.get("AND", ()), {"created_at": {test: bound.isoformat()}}]
    with collecting_notes() as notes:
        found = list(map(items.item_of, reads.get_all(scopes, filters, None, body.show_expired)))
        return _noted(_page(request, _with_fields(found, body.fields), page, page_size), notes)


@routes.get("/v1/memories/{memory_id}/")
def get(scopes: Reading, memory_id: str) -> Response:
    if (fact := reads.get(scopes, memory_id)) is None:
        raise _no_such_memory(memory_id)
    return answer(items.item_of(fact))


@routes.get("/v1/memories/{memory_id}/history/")
def history(scopes: Reading, memory_id: str) -> Response:
    if not (rows := reads.history(scopes, memory_id)):
        raise _no_such_memory(memory_id)
    return answer(rows)


@routes.put("/v1/memories/{memory_id}/")
def update(scopes: Writing, memory_id: str, body: _Update) -> Response:
    with collecting_notes() as notes:
        fact = writes.update(scopes, memory_id, body.text, body.metadata, _fields(scopes, body))
        return _noted(items.item_of(fact), notes)


@routes.delete("/v1/memories/{memory_id}/")
def delete(scopes: Writing, memory_id: str, delete_linked: bool = False) -> Response:
    """A memory's earlier texts have ended already, which is all that `delete_linked` asks."""
    writes.delete(scopes, memory_id)
    return answer({"message": "Memory deleted successfully!"})


@routes.delete("/v1/memories/")
def delete_all(
    scopes: Writing,
    user_id: str | None = None,
    agent_id: str | None = None,
    run_id: str | None = None,
    app_id: str | None = None,
    filters: str | None = None,
) -> Response:
    named = arguments.owner_ids(user_id, agent_id, run_id) | ({"app_id": app_id} if app_id else {})
    return _delete_all(scopes, {"AND": [named, _filters_in(filters)]})


@routes.delete("/v2/entities/{kind}/{name:path}/")
def delete_entity(scopes: Writing, kind: Literal["user", "agent", "run"], name: str) -> Response:
    return _delete_all(scopes, {f"{kind}_id": {"eq": name}})


@routes.put("/v1/batch/")
@routes.delete("/v1/batch/")
def batch(request: Request, scopes: Writing, body: _Batch) -> Response:
    """Nothing is changed unless every memory exists. After that, each is a commit of its own."""
    updating = request.method == "PUT"
    work = [(each, _fields(scopes, each) if updating else {}) for each in body.memories]
    if not updating:
        work = list({each.memory_id: (each, fields) for each, fields in work}.values())
    for each in body.memories:
        if reads.get(scopes, each.memory_id) is None:
            raise _no_such_memory(each.memory_id)
    with collecting_notes() as notes:
        for done, (each, fields) in enumerate(work):
            try:
                if updating:
                    writes.update(scopes, each.memory_id, each.text, each.metadata, fields)
                else:
                    writes.delete(scopes, each.memory_id)
            except EverwasError as error:
                if not done:
                    raise
                raise Unfinished(
                    f"only the first {done} of {len(work)} are done: {error}"
                ) from None
        verb = "updated" if updating else "deleted"
        return _noted({"message": f"Successfully {verb} {len(work)} memories"}, notes)


@routes.get("/v1/entities/")
def entities(
    request: Request, scopes: Reading, page: Page = 1, page_size: PageSize | None = None
) -> Response:
    """With no `page_size` this gives all, since the clients' `reset` deletes only what it gets."""
    kept = [fact.metadata for fact in reads.get_all(scopes, {}, None, show_expired=True)]
    counts = Counter((key, str(own[key])) for own in kept for key in OWNERS if own.get(key))
    listed = [
        {"id": name, "name": name, "type": key.removesuffix("_id"), "total_memories": count}
        for (key, name), count in sorted(counts.items())
    ]
    return answer(_page(request, listed, page, page_size or len(listed) or 1))


def _not_served(request: Request) -> Response:
    asked = f"{request.method} {excerpt(request.url.path, 200)}"
    raise HTTPException(501, f"everwas does not serve mem0's {asked}; nothing was done")


for _start in _NOT_SERVED:
    routes.add_api_route(
        _start + "/{rest:path}", _not_served, methods=["GET", "POST", "PUT", "PATCH", "DELETE"]
    )


def _fields(scopes: Scopes, body: _Update) -> dict[str, Any]:
    """An `expiration_date` of null clears it, and a `timestamp` is the memory's `created_at`."""
    fields: dict[str, Any] = {}
    if "expiration_date" in body.model_fields_set:
        fields["expiration_date"] = arguments.expiration(body.expiration_date)
    if at := arguments.moment(runtime_of(scopes.ledger).calendar, body.timestamp, "timestamp"):
        fields["created_at"] = at.isoformat()
    if not fields and body.text is None and body.metadata is None:
        raise InvalidInput("give at least one of text, metadata, timestamp and expiration_date")
    return fields


def _filters_in(parameter: str | None) -> Any:
    """The Python client puts the `repr` of a dict in the query, where others would put JSON."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return parse(parameter or "{}")
    raise InvalidInput(f"filters: {excerpt(parameter)} is not JSON")


def _delete_all(scopes: Scopes, filters: dict[str, Any]) -> Response:
    with collecting_notes() as notes:
        writes.delete_all(scopes, read_filters(filters, nested_owner=True))
        tell("the memories have ended, and the ledger keeps their history until it is erased")
        return _noted({"message": "Memories deleted successfully!"}, notes)


def _no_such_memory(memory_id: str) -> EverwasError:
    return arguments.NoSuchMemory(f"Memory with id {excerpt(memory_id)} not found")


def _with_fields(found: list[items.Item], fields: list[str] | None) -> list[items.Item]:
    return [{key: item.get(key) for key in fields} for item in found] if fields else found


def _page(request: Request, found: list[Any], page: int, size: int) -> dict[str, Any]:
    def link(number: int) -> str:
        return str(request.url.include_query_params(page=number, page_size=size))

    return {
        "count": len(found),
        "next": link(page + 1) if page * size < len(found) else None,
        "previous": link(page - 1) if page > 1 else None,
        "results": found[(page - 1) * size : page * size],
    }


def _noted(reply: dict[str, Any], notes: list[str]) -> Response:
    """mem0's clients show their callers no headers, so the notes go in the body."""
    return answer(reply | ({"notes": notes} if notes else {}))
