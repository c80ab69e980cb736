"""The routes that write. Each body has the arguments of the Python call of the same name."""

from typing import Annotated, Any

from fastapi import Header, Response

from ...ledger.base.display import excerpt
from ...ledger.base.scope_patterns import is_pattern
from ...ledger.errors import InvalidInput
from ...ledger.model.results import Receipt
from ...ledger.queries.selection import Selection
from ...ledger.store.branches import Branch
from ...ledger.versioning.outcome import Outcome
from ..auth.access import Caller, Forbidden
from ..client.cascade import Cascaded
from ..client.internals import (
    branch_called,
    runtime_of,
    scopes_matching,
)
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..client.revert import revert_across
from . import schemas as b
from .dependencies import Admin, Calling, Pattern, Proposer, Scope, Writer, answer, router
from .replies import reply, reply_of

routes = router("Writing")
Key = Annotated[str | None, Header(alias="Idempotency-Key", description="Makes it safe to resend.")]


def _keyed(body: b.Body, key: str | None) -> dict[str, Any]:
    """The call's keywords, with the idempotency key from the header if that has one."""
    given = body.given()
    if key is not None and given.setdefault("key", key) != key:
        raise InvalidInput("key: the header and the body give different ones")
    return given


def _route(name: str, access: Any, shape: type[b.Body] | None = None, result: Any = None) -> None:
    """Add `POST /v1/NAME`, which makes the call `Memory.NAME` and answers with its result.

    Args:
        name: The call.
        access: `Proposer` if a token that may only propose can use the route, or else `Writer`
            or `Admin`.
        shape: The body. Default: all the arguments of the call.
        result: The type of the result. Default: the one in the call's signature.
    """
    call = getattr(Memory, name)

    def route(memory: Memory, body: b.Body, key: Key = None) -> Response:
        return answer(call(memory, **_keyed(body, key)))

    route.__annotations__ |= {"memory": access, "body": shape or b.body_of(call)}
    summary = (call.__doc__ or "").partition("\n")[0]
    model = reply(result) if result else reply_of(call)
    routes.post(f"/{name}", name=name, description=summary, response_model=model)(route)


_route("remember", Proposer)
_route("reconfirm", Proposer)
_route("update", Proposer, b.UpdateFact)
_route("supersede", Proposer)
_route("correct", Proposer, b.body_of(Memory.correct, without=["valid_from", "valid_to", "ttl"]))
_route("end", Proposer)
_route("retract", Proposer, result=Receipt | Outcome | Cascaded)
_route("add", Proposer)
_route("restore", Proposer)
_route("alias", Proposer)
_route("merge", Writer)
_route("accept", Writer)
_route("declare", Writer)
_route("hold", Admin, b.PlaceHold)
_route("release", Admin)
_route("retain", Admin)
_route("tag", Writer, b.Named)
_route("discard", Writer, b.Close)
_route("reject", Writer, b.Close)


@routes.post("/commit", response_model=reply(Receipt))
def commit(memory: Proposer, body: b.Commit, key: Key = None) -> Response:
    """Several writes, all or nothing."""
    given = _keyed(body, key)
    writes: list[b.OneOfMany] = given.pop("writes")
    with memory.commit(**given) as tx:
        for n, write in enumerate(writes):
            arguments = write.given()
            op = arguments.pop("op")
            if op in ("reconfirm", "update", "supersede", "correct") and "fact" not in arguments:
                raise InvalidInput(f"writes[{n}]: {op} needs a fact")
            try:
                getattr(tx, op)(**arguments)
            except InvalidInput as error:
                raise InvalidInput(f"writes[{n}]: {error}") from None
    return answer(tx.result)


@routes.post("/consolidate", response_model=reply_of(Memory.consolidate))
def consolidate(memory: Proposer, body: b.Consolidate) -> Response:
    """File the duplicates as proposals. It is safe to resend, as none is filed twice."""
    return answer(memory.consolidate(**body.given()))


@routes.post("/revert", response_model=reply_of(Memory.revert))
def revert(memory: Proposer, body: b.Revert, key: Key = None) -> Response:
    """Undo commits, a step, or what an actor wrote in a window."""
    given = _keyed(body, key)
    return answer(memory.revert(*given.pop("points"), **given))


@routes.post("/revert-scopes", response_model=reply_of(Ledger.revert))
def revert_scopes(
    caller: Calling,
    scopes: Pattern,
    body: b.RevertScopes,
    actor: str | None = None,
    key: Key = None,
) -> Response:
    """Revert in each scope that fits a pattern, among those that the token is for."""
    caller.require_some("admin", scopes)
    ledger = caller.ledger
    names = scopes_matching(ledger, scopes)
    given = _keyed(body, key)
    selecting = (given.pop(name, None) for name in ("point", "by_actor", "since", "until"))
    only = Selection.of(runtime_of(ledger).calendar, *selecting)
    memories = [caller.memory("admin", name, actor=actor) for name in names]
    return answer(revert_across(memories, only, **given))


@routes.post("/declare-scopes", response_model=reply_of(Ledger.declare))
def declare_scopes(
    caller: Calling, scopes: Pattern, body: b.DeclareScopes, actor: str | None = None
) -> Response:
    """Declare a predicate in each scope that fits a pattern, now or later."""
    _require_whole(caller, scopes)
    return answer(caller.ledger.declare(scopes, actor=caller.actor(actor), **body.given()))


@routes.post("/undeclare", response_model=reply_of(Ledger.undeclare))
def undeclare(caller: Calling, scopes: Pattern, body: b.Undeclare) -> Response:
    """Stop giving a declaration to the new scopes that fit a pattern."""
    _require_whole(caller, scopes)
    return answer(caller.ledger.undeclare(scopes, **body.given()))


def _require_whole(caller: Caller, pattern: str) -> None:
    caller.require("admin", pattern)
    if is_pattern(pattern) and not caller.owns(pattern):
        raise Forbidden(f"the token is not for every scope that could fit {excerpt(pattern)}")


@routes.post("/erase", response_model=reply_of(Memory.erase))
def erase(
    caller: Calling, scope: Scope, body: b.Erase, actor: str | None = None, key: Key = None
) -> Response:
    """Destroy what was said, for good. This takes the right to admin."""
    return answer(caller.memory("admin", scope, actor=actor).erase(**_keyed(body, key)))


@routes.post("/rename-scope", response_model=reply_of(Ledger.rename_scope))
def rename_scope(caller: Calling, scope: Scope, body: b.RenameScope) -> Response:
    """Give a scope another name. This takes the right to admin under both names."""
    new = body.given()["new"]
    for name in (scope, new):
        caller.memory("admin", name)
    return answer(caller.ledger.rename_scope(scope, new))


@routes.post("/drop-scope", response_model=reply_of(Ledger.drop_scope))
def drop_scope(
    caller: Calling, scope: Scope, body: b.DropScope, actor: str | None = None
) -> Response:
    """Destroy a scope, with its name and its history. This takes the right to admin."""
    caller.require("admin", scope)
    return answer(caller.ledger.drop_scope(scope, actor=caller.actor(actor), **body.given()))


@routes.post("/erase-scopes", response_model=reply_of(Ledger.erase))
def erase_scopes(
    caller: Calling, scopes: Pattern, body: b.EraseScopes, actor: str | None = None
) -> Response:
    """Erase in each scope that fits a pattern, among those that the token is for."""
    caller.require_some("admin", scopes)
    return answer(caller.ledger.erase(scopes, actor=caller.actor(actor), **body.given()))


@routes.post("/branch", response_model=reply(Branch))
def branch(memory: Writer, body: b.Named, key: Key = None) -> Response:
    """Start a branch."""
    given = _keyed(body, key)
    return answer(branch_called(memory.branch(**given), given["name"]))
