"""The change feed: a branch's commits as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from ...ledger.errors import EverwasError
from ...ledger.model.results import Commit
from ..auth.access import Caller
from ..client.internals import (
    address_of,
)
from ..client.subscription import POLL_SECONDS, Follower
from ..translate.json_output import to_json
from .dependencies import Point, Reader, router

routes = router("Reading")
_KEEP_ALIVE_SECONDS = 15


_EVENTS = {"type": "string", "description": "The `data` of each `commit` event is a StoredCommit."}


@routes.get(
    "/changes",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {"schema": _EVENTS}}}},
)
def changes(
    request: Request,
    memory: Reader,
    after: Point = None,
    idle: Annotated[float | None, Query(ge=0, description="End after this long with none.")] = None,
    last_event_id: Annotated[
        str | None, Header(pattern=r"^[0-9]{1,200}$", description="Takes the place of `after`.")
    ] = None,
) -> StreamingResponse:
    """Each commit after a point, by default the head, as server-sent events with `seq` as id.

    If a pull has replaced a commit that the client has seen, this is a `Conflict`.
    """
    follower = Follower(memory, after, idle, last_event_id)

    def poll() -> list[Commit] | None:
        fresh = follower.poll()
        # Checked after the read, so that nothing committed after a revocation is sent.
        caller = Caller.of(request.app.state.ledger, request.headers.get("Authorization"))
        caller.require("read", address_of(memory).scope)
        return fresh

    async def events() -> AsyncIterator[str]:
        yield f"id: {follower.event_id(follower.seen)}\nretry: 1000\n\n"
        spoke = time.monotonic()
        while True:
            try:
                fresh = await run_in_threadpool(poll)
            except EverwasError as error:
                yield _event("error", {"error": type(error).__name__, "message": str(error)})
                return
            if fresh is None:
                return
            for commit in fresh:
                event = await run_in_threadpool(_event, "commit", commit)
                yield f"id: {follower.event_id(commit.seq)}\n{event}"
            if not fresh:
                if time.monotonic() - spoke >= _KEEP_ALIVE_SECONDS:
                    spoke = time.monotonic()
                    yield ":\n\n"
                await asyncio.sleep(POLL_SECONDS)

    return StreamingResponse(
        events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {to_json(data, indent=None)}\n"
