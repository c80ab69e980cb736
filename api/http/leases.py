"""Leases over HTTP: taking, renewing and releasing a named lock, and writing under one."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from ...ledger.base.canonical_json import canonical
from ...ledger.base.display import excerpt
from ...ledger.base.validation import check_name
from ...ledger.errors import InvalidInput
from ...ledger.store.leases import DEFAULT_TTL, DetachedLease, bound, busy, seconds_to_wait
from ..auth.access import Caller
from ..client.internals import runtime_of
from ..client.ledger import Ledger
from ..client.memory import Memory
from .dependencies import Calling, Scope, answer, router
from .pages import Pager
from .replies import reply, reply_of
from .schemas import Body, body_of

routes = router("Leases")
_LONGEST_WAIT_SECONDS = 300


@dataclass(frozen=True)
class HeldLease:
    """A lease that the caller holds.

    Attributes:
        name: The name of the lock.
        lease: Send this as the `Everwas-Lease` header of each write that depends on the lock.
        expires_at: When the lease runs out, unless it is renewed.
    """

    name: str
    lease: str
    expires_at: datetime


@dataclass(frozen=True)
class Released:
    """The name of a lock that is free again."""

    name: str


class TakeLock(body_of(Memory.lock)):
    """A lock to take."""


class Unlock(Body):
    """A lease to give up."""

    lease: str


class Renew(Unlock):
    """A lease, and for how long it is to last from now."""

    ttl: float | str = Field(DEFAULT_TTL, description="Seconds, or a duration such as 5m.")


@routes.post("/lock", response_model=reply(HeldLease))
async def lock(caller: Calling, scope: Scope, body: TakeLock, actor: str | None = None) -> Response:
    """Take a named lock of the scope. It lasts until it runs out or is given up."""
    caller.require("write", check_name(scope, "scope"))
    runtime, given = runtime_of(caller.ledger), body.given()
    name = check_name(given["name"], "name")
    holder = check_name(caller.actor(actor) or runtime.settings.actor, "actor")
    if (seconds := seconds_to_wait(given.get("wait"), runtime.settings.lock_timeout)) > max(
        _LONGEST_WAIT_SECONDS, runtime.settings.lock_timeout
    ):
        raise InvalidInput(f"wait: at most {_LONGEST_WAIT_SECONDS} seconds")
    lease = DetachedLease(runtime.database, scope, name, holder, given["ttl"])
    deadline = time.monotonic() + seconds
    # Waiting here, and not on a thread, leaves the threads to the holder's own requests.
    while not await run_in_threadpool(lease.try_to_take):
        if (left := deadline - time.monotonic()) <= 0:
            raise await run_in_threadpool(busy, runtime.database, scope, name)
        await asyncio.sleep(min(left, random.uniform(0.01, 0.06)))
    return answer(HeldLease(name, lease.token, lease.expires_at))


@routes.post("/renew", response_model=reply(HeldLease))
def renew(caller: Calling, scope: Scope, body: Renew) -> Response:
    """Make a lease last longer. If it has run out, this is `Locked`."""
    (lease := _find(caller, scope, body.lease)).renew(body.ttl)
    return answer(HeldLease(lease.name, lease.token, lease.expires_at))


@routes.post("/unlock", response_model=reply(Released))
def unlock(caller: Calling, scope: Scope, body: Unlock) -> Response:
    """Give a lease up. If it had run out before, this is `Locked`."""
    (lease := _find(caller, scope, body.lease)).release()
    return answer(Released(lease.name))


@routes.get("/locks", response_model=reply_of(Ledger.locks))
def locks(caller: Calling, page: Pager, scope: str | None = None) -> Response:
    """The leases that are held now, in the scopes that the token is for."""
    caller.require("read", *filter(None, [scope]))
    held = [each for each in caller.ledger.locks(scope) if caller.covers(each.scope)]
    return page.answer_sorted(held, lambda each: canonical([each.scope, each.name]))


async def under_leases(
    request: Request,
    leases: Annotated[
        str | None,
        Header(alias="Everwas-Lease", description="Store nothing unless these leases stand."),
    ] = None,
) -> AsyncIterator[None]:
    """Make a route's commits depend on the leases in its header, which commas separate."""
    database = runtime_of(request.app.state.ledger).database
    given = ",".join(request.headers.getlist("Everwas-Lease"))
    with ExitStack() as stack:
        for token in [] if leases is None else {each.strip() for each in given.split(",")}:
            stack.enter_context(bound(await run_in_threadpool(DetachedLease.find, database, token)))
        yield


def _find(caller: Caller, scope: str, token: str) -> DetachedLease:
    caller.require("write", scope)
    lease = DetachedLease.find(runtime_of(caller.ledger).database, token)
    if lease.scope != scope:
        raise InvalidInput(f"lease: it is not of the scope {excerpt(scope)}")
    return lease
