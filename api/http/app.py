"""Builds the server: the HTTP API, MCP and the web view, with their middleware and errors."""

import json
import re
import string
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...ledger import errors
from ...ledger.base.display import printable
from ...ledger.base.read_notes import collecting_notes
from ...ledger.model.rendering import clip
from ..auth.access import Forbidden, Unauthenticated
from ..client.internals import (
    runtime_of,
)
from ..client.ledger import Ledger
from ..mcp.server import over_http
from . import feed, health, leases, lineage, mem0, reads, views, writes
from .dependencies import Target, answer
from .limits import Limits, refuse_too_many_writes

_WEB = Path(__file__).with_name("web")
_LOOPBACK = re.compile(r"localhost|127(?:\.\d{1,3}){3}|::1|\[::1\]")
_STATUS = {
    errors.InvalidInput: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Unfinished: 409,
    errors.Locked: 423,
}
_NAMES = {404: "NotFound", 429: "TooManyRequests", 501: "NotImplemented"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

# A comma is escaped too, since clients join a header's values with commas.
_SAFE_IN_A_NOTE = " " + string.punctuation.replace("%", "").replace(",", "")
_NOTES_SENT, _NOTE_CHARS = 5, 300  # Proxies refuse a reply with more than a few kB of headers.


def is_loopback(host: str) -> bool:
    """Whether a host name or address stands for this machine alone."""
    return bool(_LOOPBACK.fullmatch(host))


def create_app(
    ledger: Ledger, hosts: Collection[str] | None = (), targets: Sequence[Target] = ()
) -> FastAPI:
    """Build the ASGI application that serves a ledger.

    `hosts` are the names that the server answers to besides loopback's, or None for any name.
    `targets` are other stores to show, read-only.
    """
    tools = over_http(ledger)
    # The guard below checks Host and Origin, for this too.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    mcp = tools.streamable_http_app(
        json_response=True,
        stateless_http=True,
        transport_security=unchecked,
        max_request_body_size=runtime_of(ledger).settings.max_request_bytes,
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with tools.session_manager.run():
            yield

    app = FastAPI(
        title="everwas",
        version=version("everwas"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    app.state.ledger, app.state.targets = ledger, targets
    app.state.request_times = health.request_times()
    for part in (reads, lineage, feed, writes, leases, views, health):
        checks = [Depends(refuse_too_many_writes), Depends(leases.under_leases)]
        app.include_router(part.routes, dependencies=checks if part is writes else [])
    app.include_router(mem0.routes)
    # `Limits` lets no POST in without the token that it needs.
    app.router.routes.append(Route("/mcp", mcp, methods=["POST"]))
    for path, page in (("/", "index.html"), ("/docs", "docs.html")):
        app.add_route(path, lambda _, page=page: FileResponse(_WEB / page), include_in_schema=False)
    app.mount("/web", StaticFiles(directory=_WEB))
    for kind in (errors.EverwasError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _problem_of_route)
    app.add_middleware(_Notes)
    app.add_middleware(Limits, ledger=ledger, problem=_problem)
    app.add_middleware(_Guard, hosts=hosts)
    # Each request is checked against this. It takes a second to make, which the first requests
    # would otherwise all spend, side by side.
    app.openapi()
    return app


def _problem_of_route(request: Request, error: Exception) -> Response:
    """mem0's clients, whose paths end in a slash, look for an error's message under `detail`."""
    problem = _problem(error)
    if not request.url.path.endswith("/"):
        return problem
    said = json.loads(bytes(problem.body))
    headers = {name: value for name, value in problem.headers.items() if name != "content-length"}
    return answer(said | {"detail": said["message"]}, headers, problem.status_code)


def _problem(error: Exception) -> Response:
    """The JSON answer for an error, with the status code of its class."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        said = f"{'.'.join(map(str, first['loc'][1:])) or 'body'}: {first['msg']}"
        return answer({"error": "InvalidInput", "message": printable(said)}, status=422)
    if isinstance(error, HTTPException):
        name = _NAMES.get(error.status_code, "InvalidInput")
        return answer({"error": name, "message": error.detail}, error.headers, error.status_code)
    status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 503)
    details = {
        name: detail
        for name in ("candidates", "conflicts", "report", "preview")
        if (detail := getattr(error, name, None)) not in (None, [])
    }
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return answer(
        {"error": type(error).__name__, "message": str(error)} | details, challenge, status
    )


class _Notes:
    """Sends what Python would warn of as `Everwas-Note` headers, percent-encoded."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for note in notes[:_NOTES_SENT]:
                    encoded = quote(clip(note, _NOTE_CHARS), _SAFE_IN_A_NOTE, errors="replace")
                    headers.append("Everwas-Note", encoded)
            await send(message)

        with collecting_notes() as notes:
            await self._app(scope, receive, sending)


class _Guard:
    """Keeps other sites' pages away from a server on loopback, and times each request."""

    def __init__(self, app: ASGIApp, hosts: Collection[str] | None) -> None:
        self._app = app
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, times = time.perf_counter(), scope["app"].state.request_times

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                route = getattr(scope.get("route"), "path", "other")
                method = scope["method"] if scope["method"] in ("GET", "POST") else "other"
                times.labels(method, route, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        refusal = self._refusal(Headers(scope=scope))
        await (_problem(Forbidden(refusal)) if refusal else self._app)(scope, receive, sending)
        return None

    def _refusal(self, headers: Headers) -> str | None:
        host, origin = headers.get("Host", "").lower(), headers.get("Origin")
        name = re.sub(r":\d+$", "", host)
        if self._hosts is None:
            return None
        if not is_loopback(name) and name not in self._hosts:
            return "this server does not answer to that Host; see --allow-host"
        if origin is not None and origin.lower().partition("://")[2] != host:
            return "requests from other sites' pages are refused"
        return None
