"""The routes that write. Each body has the arguments of the Python call of the same name."""

from typing import Annotated, Any

from fastapi import Header, Query, Response

from ...ledger.errors import InvalidInput, NotFound
from ...ledger.queries.selection import Selection
from ..client.internals import (
    branch_called,
    runtime_of,
    scopes_matching,
)
from ..client.memory import Memory
from ..client.revert import revert_across
from . import schemas as b
from .dependencies import Calling, Proposer, Scope, Writer, answer, router

routes = router("Writing")
Key = Annotated[str | None, Header(alias="Idempotency-Key", description="Makes it safe to resend.")]


def _keyed(body: b.Body, key: str | None) -> dict[str, Any]:
    """The call's keywords, with the idempotency key from the header if that has one."""
    given = body.given()
    if key is not None and given.setdefault("key", key) != key:
        raise InvalidInput("key: the header and the body give different ones")
    return given


def _route(name: str, access: Any, shape: type[b.Body] | None = None) -> None:
    """Add `POST /v1/NAME`, which makes the call `Memory.NAME` and answers with its result.

    Args:
        name: The call.
        access: `Proposer` if a token that may only propose can use the route, or else `Writer`.
        shape: The body. Default: all the arguments of the call.
    """
    call = getattr(Memory, name)

    def route(memory: Memory, body: b.Body, key: Key = None) -> Response:
        return answer(call(memory, **_keyed(body, key)))

    route.__annotations__ |= {"memory": access, "body": shape or b.body_of(call)}
    summary = (call.__doc__ or "").partition("\n")[0]
    routes.post(f"/{name}", name=name, description=summary)(route)


_route("remember", Proposer)
_route("reconfirm", Proposer)
_route("supersede", Proposer)
_route("correct", Proposer, b.body_of(Memory.correct, without=["valid_from", "valid_to", "ttl"]))
_route("end", Proposer)
_route("retract", Proposer)
_route("add", Proposer)
_route("restore", Proposer)
_route("merge", Writer)
_route("accept", Writer)
_route("declare", Writer)
_route("tag", Writer, b.Named)
_route("discard", Writer, b.Close)
_route("reject", Writer, b.Close)


@routes.post("/commit")
def commit(memory: Proposer, body: b.Commit, key: Key = None) -> Response:
    """Several writes, all or nothing."""
    given = _keyed(body, key)
    writes: list[b.OneOfMany] = given.pop("writes")
    with memory.commit(**given) as tx:
        for n, write in enumerate(writes):
            arguments = write.given()
            op = arguments.pop("op")
            if op in ("reconfirm", "supersede", "correct") and "fact" not in arguments:
                raise InvalidInput(f"writes[{n}]: {op} needs a fact")
            try:
                getattr(tx, op)(**arguments)
            except InvalidInput as error:
                raise InvalidInput(f"writes[{n}]: {error}") from None
    return answer(tx.result)


@routes.post("/revert")
def revert(memory: Proposer, body: b.Revert, key: Key = None) -> Response:
    """Undo commits, a step, or what an actor wrote in a window."""
    given = _keyed(body, key)
    return answer(memory.revert(*given.pop("points"), **given))


@routes.post("/revert-scopes")
def revert_scopes(
    caller: Calling,
    scopes: Annotated[str, Query(description="A pattern, such as `customer/*`.")],
    body: b.RevertScopes,
    actor: str | None = None,
    key: Key = None,
) -> Response:
    """Revert in each scope that fits a pattern, among those that the token is for."""
    caller.require("admin")
    ledger = caller.ledger
    try:
        names = scopes_matching(ledger, scopes, caller.covers)
    except NotFound:
        caller.require("admin", scopes)  # The answer depends on no scope that the token cannot see.
        raise
    given = _keyed(body, key)
    selecting = (given.pop(name, None) for name in ("point", "by_actor", "since", "until"))
    only = Selection.of(runtime_of(ledger).calendar, *selecting)
    memories = [caller.memory("admin", name, actor=actor) for name in names]
    return answer(revert_across(memories, only, **given))


@routes.post("/erase")
def erase(
    caller: Calling, scope: Scope, body: b.Erase, actor: str | None = None, key: Key = None
) -> Response:
    """Destroy what was said, for good. This takes the right to admin."""
    return answer(caller.memory("admin", scope, actor=actor).erase(**_keyed(body, key)))


@routes.post("/branch")
def branch(memory: Writer, body: b.Named, key: Key = None) -> Response:
    """Start a branch."""
    given = _keyed(body, key)
    return answer(branch_called(memory.branch(**given), given["name"]))
