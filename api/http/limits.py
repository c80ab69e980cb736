"""How often a caller may ask, and how much one request may hold."""

import hashlib
import json
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...ledger.base.sizes import check_json_text
from ...ledger.errors import EverwasError, InvalidInput
from ...ledger.limits import MAX_ROW_PARTS, MAX_WRITES
from ..auth.access import Caller, Unauthenticated
from ..client.internals import (
    runtime_of,
)
from ..client.ledger import Ledger

_CALLERS_TRACKED = 10_000
_WITH_A_BODY = ("POST", "PUT", "DELETE")  # No other route reads a body.


class Allowances:
    """A token bucket for each of the latest callers, which holds one second's requests."""

    def __init__(self, rate: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate = rate
        self._full = max(1.0, rate)
        self._clock = clock
        self._buckets: OrderedDict[object, tuple[float, float]] = OrderedDict()

    def __contains__(self, caller: object) -> bool:
        return caller in self._buckets

    def take(self, caller: object) -> float:
        """Count a request, or else return the seconds until there is room for one."""
        now = self._clock()
        left, then = self._buckets.pop(caller, (self._full, now))
        left = min(self._full, left + (now - then) * self._rate)
        self._buckets[caller] = left - (left >= 1), now
        if len(self._buckets) > _CALLERS_TRACKED:
            self._buckets.popitem(last=False)
        return 0 if left >= 1 or not self._rate else (1 - left) / self._rate

    def forget(self, caller: object) -> None:
        """Drop a caller's bucket, as when its token has been revoked."""
        self._buckets.pop(caller, None)


class Limits:
    """Middleware that limits each caller's rate, and the size of a body.

    A body is read only from a caller who has been let in.
    """

    def __init__(
        self, app: ASGIApp, ledger: Ledger, problem: Callable[[Exception], Response]
    ) -> None:
        self._app = app
        self._ledger = ledger
        self._problem = problem
        self._settings = runtime_of(ledger).settings
        # Apart, so that a crowd of addresses cannot push the tokens out.
        self._tokens = Allowances(self._settings.max_request_rate)
        self._addresses = Allowances(self._settings.max_request_rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["path"], scope["method"]) == ("/health", "GET"):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            await self._admit(request)
            if request.method in _WITH_A_BODY:
                receive = _replaying(await self._body(request), receive)
        except (EverwasError, HTTPException) as error:
            return await self._problem(error)(scope, receive, send)
        except ClientDisconnect:
            return None
        return await self._app(scope, receive, send)

    async def _admit(self, request: Request) -> None:
        """Only a token that has been found good gets an allowance of its own."""
        authorization = request.headers.get("Authorization")
        address = request.client and request.client.host
        token = authorization and hashlib.sha256(authorization.encode()).digest()
        if known := token in self._tokens:
            self._count(self._tokens, token)
        elif not token:
            self._count(self._addresses, address)
        if not token and request.method not in _WITH_A_BODY:  # A page may take no token.
            return
        try:
            request.state.caller = await run_in_threadpool(Caller.of, self._ledger, authorization)
        except Unauthenticated:
            if token:
                self._tokens.forget(token)
                self._count(self._addresses, address)
            if request.method in _WITH_A_BODY:
                raise
        else:
            if token and not known:
                found = request.state.caller.token
                self._count(*((self._tokens, token) if found else (self._addresses, address)))

    def _count(self, allowances: Allowances, caller: object) -> None:
        if wait := allowances.take(caller):
            limit = f"{self._settings.max_request_rate:,g} a second (EVERWAS_MAX_REQUEST_RATE)"
            again = {"Retry-After": str(math.ceil(wait))}
            raise HTTPException(429, f"too many requests; the limit is {limit}", again)

    async def _body(self, request: Request) -> bytes:
        limit = self._settings.max_request_bytes
        chunks: list[bytes] = []
        size = 0
        if _stated_length(request.headers) > limit:
            raise _too_large(limit)
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                raise _too_large(limit)
            chunks.append(chunk)
        body = b"".join(chunks)
        chunks.clear()
        if size > MAX_ROW_PARTS:
            await run_in_threadpool(_check_parts, body)
        return body


async def refuse_too_many_writes(request: Request) -> None:
    """Refuse a commit with too many writes, before any of them is validated."""
    if request.url.path != "/v1/commit":
        return
    body = None
    with suppress(ValueError, RecursionError):  # The route says what is wrong with it.
        body = await request.json()
    writes = body.get("writes") if isinstance(body, dict) else None
    if isinstance(writes, list) and len(writes) > MAX_WRITES:
        raise InvalidInput(f"writes: {len(writes):,} of them, and the limit is {MAX_WRITES:,}")


def _stated_length(headers: Headers) -> int:
    stated = headers.get("Content-Length", "")
    return int(stated.lstrip("0")[:20] or 0) if stated.isdecimal() else 0


def _too_large(limit: int) -> HTTPException:
    said = f"body: too large; the limit is {limit:,} bytes (EVERWAS_MAX_REQUEST_BYTES)"
    return HTTPException(413, said)


def _check_parts(body: bytes) -> None:
    encoding = json.detect_encoding(body)
    try:
        # In Latin-1, UTF-8 has its quotes and brackets in place, and takes a byte a character.
        text = body.decode("latin-1" if encoding == "utf-8" else encoding, "replace")
        check_json_text(text, "body")
    except InvalidInput as error:
        raise HTTPException(413, str(error)) from None


def _replaying(body: bytes, receive: Receive) -> Receive:
    """A `receive` that gives the application the body that has been read already."""
    waiting: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
