"""What the routes share: their parameters, their guards, and the form of their answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.store.heads import MAIN
from ..auth.access import Caller
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.json_output import to_json

_BEARER = HTTPBearer(auto_error=False, description="From `everwas token create`.")

Scope = Annotated[str, Query(description="The memory.")]
Point = Annotated[str | None, Query(description="A point, such as 7, HEAD~2, a tag or a time.")]
Start = Annotated[str | None, Query(alias="from", description="After this point. Default: 0.")]
End = Annotated[str | None, Query(alias="to", description="Up to this point. Default: HEAD.")]
Limit = Annotated[int | None, Query(ge=1, le=100_000, description="The size of a page.")]
Offset = Annotated[int, Query(ge=0, le=2**31)]


@dataclass(frozen=True)
class Target:
    """Another store, as it was when the server started."""

    name: str
    cannot_tell: list[str]
    ledger: Ledger


class Problem(BaseModel):
    """`error` is the name of the Python exception."""

    error: str
    message: str


def router(tag: str) -> APIRouter:
    meanings = {400: "InvalidInput", 401: "Unauthenticated", 403: "Forbidden", 404: "NotFound"}
    meanings |= {409: "Conflict", 422: "InvalidInput", 423: "Locked", 503: "Unavailable"}
    meanings |= {413: "InvalidInput", 429: "TooManyRequests"}
    errors: dict[int | str, dict[str, Any]] = {
        status: {"model": Problem, "description": name} for status, name in meanings.items()
    }
    return APIRouter(prefix="/v1", tags=[tag], responses=errors)


def answer(result: object, headers: Mapping[str, str] | None = None, status: int = 200) -> Response:
    """The very bytes that the command line prints for `--json`."""
    return Response(to_json(result).encode(), status, headers, "application/json")


def next_page(request: Request, **changed: object) -> dict[str, str]:
    url = request.url.include_query_params(**changed)
    return {"Link": f'<{url.path}?{url.query}>; rel="next"'}


def _caller(request: Request, _: Annotated[object, Security(_BEARER)]) -> Caller:
    caller = getattr(request.state, "caller", None) or Caller.of(
        request.app.state.ledger, request.headers.get("Authorization")
    )
    # A mistyped `as_of` that went unnoticed would pass the present off as the past.
    described = request.app.openapi()["paths"][request.url.path][request.method.lower()]
    known = {parameter["name"] for parameter in described.get("parameters", ())}
    if stray := request.query_params.keys() - known:
        raise InvalidInput(f"there is no parameter {excerpt(min(stray))} here")
    for name in request.query_params.keys() - {"also"}:
        if len(request.query_params.getlist(name)) > 1:
            raise InvalidInput(f"{name}: is given twice")
    return caller


Calling = Annotated[Caller, Depends(_caller)]


def _looking(
    request: Request,
    caller: Calling,
    store: Annotated[
        str | None, Query(description="A `--target` of the server, to read instead.")
    ] = None,
) -> Caller:
    if store is None:
        return caller
    for target in request.app.state.targets:
        if target.name == store:
            return caller.in_store(target.ledger)
    raise NotFound(f"there is no store {excerpt(store)}")


Looking = Annotated[Caller, Depends(_looking)]


def _reader(caller: Looking, scope: Scope, branch: str = MAIN) -> Memory:
    return caller.memory("read", scope, branch)


Reader = Annotated[Memory, Depends(_reader)]


def _historian(memory: Reader, scope: Scope) -> Memory:
    if not memory._exists():
        raise NotFound(f"there is no scope {excerpt(scope)}")
    return memory


def _proposer(
    caller: Calling,
    scope: Scope,
    branch: str = MAIN,
    actor: Annotated[str | None, Query(description="Who writes, if no token says.")] = None,
    propose: Annotated[bool, Query(description="Leave it for review.")] = False,
) -> Memory:
    return caller.memory("propose", scope, branch, actor, propose=propose)


def _writer(caller: Calling, scope: Scope, branch: str = MAIN, actor: str | None = None) -> Memory:
    return caller.memory("write", scope, branch, actor)


Historian = Annotated[Memory, Depends(_historian)]
Proposer = Annotated[Memory, Depends(_proposer)]
Writer = Annotated[Memory, Depends(_writer)]
