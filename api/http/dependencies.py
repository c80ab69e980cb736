"""What the routes share: their parameters, their access checks, and the form of their answers.

A route asks for its memory by one of four annotations, each of which checks the caller's token:
`Reader`, `Historian` (a reader whose scope must exist), `Proposer` and `Writer`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.store.heads import MAIN
from ..auth.access import Caller
from ..client.internals import scope_exists
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.arguments import (
    TEXT_NAMES,
    Argument,
    Handler,
    own_names,
    text_arguments_of,
    text_type,
    with_arguments,
)
from ..translate.json_output import to_json

_BEARER = HTTPBearer(auto_error=False, description="From `everwas token create`.")

Scope = Annotated[str, Query(description="The memory.")]
Point = Annotated[str | None, Query(description="A point, such as 7, HEAD~2, a tag or a time.")]
Start = Annotated[str | None, Query(alias="from", description="After this point. Default: 0.")]
End = Annotated[str | None, Query(alias="to", description="Up to this point. Default: HEAD.")]
Pattern = Annotated[str, Query(description="A pattern, such as `customer/*`.")]
Run = Annotated[
    str | None,
    Query(description="A piece of an agent's work. Reads are recorded, and writes carry it."),
]
ReadingActor = Annotated[str | None, Query(description="Who reads in a `run`, if no token says.")]


@dataclass(frozen=True)
class Target:
    """Another store, as it was when the server started."""

    name: str
    cannot_tell: list[str]
    ledger: Ledger


class Problem(BaseModel):
    """The body of an error. `error` is the name of the Python exception."""

    error: str
    message: str
    candidates: list[Any] | None = Field(None, description="The facts that an id could mean.")
    conflicts: list[Any] | None = Field(None, description="Where the sides of a merge disagree.")
    report: Any = Field(None, description="What an unfinished call has done.")
    preview: Any = Field(None, description="What the call would do now.")


_MEANINGS = {400: "InvalidInput", 401: "Unauthenticated", 403: "Forbidden", 404: "NotFound"}
_MEANINGS |= {409: "Conflict", 422: "InvalidInput", 423: "Locked", 503: "Unavailable"}
_MEANINGS |= {413: "InvalidInput", 429: "TooManyRequests"}
ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": name} for status, name in _MEANINGS.items()
}


def router(tag: str) -> APIRouter:
    """A router under /v1 that documents the errors which any route may give."""
    return APIRouter(prefix="/v1", tags=[tag], responses=ERRORS)


def query_of(call: Handler, *, without: Collection[str] = ()) -> Callable[[Handler], Handler]:
    """Give a route the arguments of a Python call as query parameters, received as `arguments`.

    Leave out with `without` any argument that a remote caller must not set, such as a path on the
    server. One that names other scopes needs a `caller.require` in the route, as `also` has.
    """

    def annotate(argument: Argument) -> Any:
        query = Query(alias=TEXT_NAMES.get(argument.name), description=argument.schema_description)
        return Annotated[text_type(argument), query]

    def decorate(route: Handler) -> Handler:
        derived = text_arguments_of(call, {*without, *own_names(route)})
        return with_arguments(route, derived, annotate)

    return decorate


def answer(result: object, headers: Mapping[str, str] | None = None, status: int = 200) -> Response:
    """A JSON response, with the same bytes that the command line prints for `--json`."""
    return Response(to_json(result).encode(), status, headers, "application/json")


def _caller(request: Request, _: Annotated[object, Security(_BEARER)]) -> Caller:
    """Identify the caller, and refuse query parameters that are unknown or given twice."""
    caller = getattr(request.state, "caller", None) or Caller.of(
        request.app.state.ledger, request.headers.get("Authorization")
    )
    # A mistyped `as_of` that went unnoticed would pass the present off as the past.
    described = request.app.openapi()["paths"][request.url.path][request.method.lower()]
    known = {each["name"]: each["schema"] for each in described.get("parameters", ())}
    if stray := request.query_params.keys() - known.keys():
        raise InvalidInput(f"there is no parameter {excerpt(min(stray))} here")
    for name in request.query_params:
        if len(request.query_params.getlist(name)) > 1 and not _is_list(known[name]):
            raise InvalidInput(f"{name}: is given twice")
    return caller


def _is_list(schema: dict[str, Any]) -> bool:
    return any(choice.get("type") == "array" for choice in schema.get("anyOf", [schema]))


Calling = Annotated[Caller, Depends(_caller)]


def _looking(
    request: Request,
    caller: Calling,
    store: Annotated[
        str | None, Query(description="A `--target` of the server, to read instead.")
    ] = None,
) -> Caller:
    """The caller, in another store if the request names one."""
    if store is None:
        return caller
    for target in request.app.state.targets:
        if target.name == store:
            return caller.in_store(target.ledger)
    raise NotFound(f"there is no store {excerpt(store)}")


Looking = Annotated[Caller, Depends(_looking)]


def _reader(
    request: Request,
    caller: Looking,
    scope: Scope,
    branch: str = MAIN,
    run: Run = None,
    actor: ReadingActor = None,
) -> Memory:
    if run is not None and "store" in request.query_params:
        raise InvalidInput("run: the reads of another store are not recorded")
    return caller.memory("read", scope, branch, actor, run=run)


Reader = Annotated[Memory, Depends(_reader)]


def _historian(memory: Reader, scope: Scope) -> Memory:
    if not scope_exists(memory):
        raise NotFound(f"there is no scope {excerpt(scope)}")
    return memory


def _proposer(
    caller: Calling,
    scope: Scope,
    branch: str = MAIN,
    actor: Annotated[str | None, Query(description="Who writes, if no token says.")] = None,
    propose: Annotated[bool, Query(description="Leave it for review.")] = False,
    run: Run = None,
) -> Memory:
    return caller.memory("propose", scope, branch, actor, propose=propose, run=run)


def _writer(
    caller: Calling, scope: Scope, branch: str = MAIN, actor: str | None = None, run: Run = None
) -> Memory:
    return caller.memory("write", scope, branch, actor, run=run)


def _admin(caller: Calling, scope: Scope, actor: str | None = None) -> Memory:
    return caller.memory("admin", scope, actor=actor)


Admin = Annotated[Memory, Depends(_admin)]
Historian = Annotated[Memory, Depends(_historian)]
Proposer = Annotated[Memory, Depends(_proposer)]
Writer = Annotated[Memory, Depends(_writer)]
