"""The change feed: a branch's commits as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from ...ledger.errors import EverwasError
from ...ledger.words import Commit
from ..access import Caller
from ..history import POLL_SECONDS
from ..jsonable import to_json
from .common import Point, Reader, router

routes = router("Reading")
_KEEP_ALIVE_SECONDS = 15


@routes.get("/changes", response_class=StreamingResponse)
def changes(
    request: Request,
    memory: Reader,
    after: Point = None,
    idle: Annotated[float | None, Query(ge=0, description="End after this long with none.")] = None,
    last_event_id: Annotated[int | None, Header(description="Takes the place of `after`.")] = None,
) -> StreamingResponse:
    """Each commit after a point, by default the head, as server-sent events with `seq` as id."""
    start = memory._seq_of(after if last_event_id is None else last_event_id, "after")

    def poll(seen: int) -> list[Commit]:
        fresh = memory._next_commits(seen)
        # Checked after the read, so that nothing committed after a revocation is sent.
        Caller.of(request.app.state.ledger, request.headers.get("Authorization"))
        return fresh

    async def events(seen: int) -> AsyncIterator[str]:
        yield f"id: {seen}\nretry: 1000\n\n"
        heard = spoke = time.monotonic()
        while True:
            try:
                fresh = await run_in_threadpool(poll, seen)
            except EverwasError as error:
                yield _event("error", {"error": type(error).__name__, "message": str(error)})
                return
            for commit in fresh:
                yield f"id: {commit.seq}\n{await run_in_threadpool(_event, 'commit', commit)}"
                seen, heard = commit.seq, time.monotonic()
            if not fresh:
                if idle is not None and time.monotonic() - heard >= idle:
                    return
                if time.monotonic() - spoke >= _KEEP_ALIVE_SECONDS:
                    spoke = time.monotonic()
                    yield ":\n\n"
                await asyncio.sleep(POLL_SECONDS)

    return StreamingResponse(
        events(start), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {to_json(data, indent=None)}\n"
