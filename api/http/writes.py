"""The routes that write. Each body has the arguments of the Python call of the same name."""

from typing import Annotated, Any

from fastapi import Header, Query, Response

from ...ledger.errors import InvalidInput, NotFound
from ...ledger.queries.selection import Selection
from ..client.memory import Memory
from ..client.revert import revert_across
from . import schemas as b
from .dependencies import Calling, Proposer, Scope, Writer, answer, router

routes = router("Writing")
Key = Annotated[str | None, Header(alias="Idempotency-Key", description="Makes it safe to resend.")]


def _keyed(body: b.Keyed, key: str | None) -> dict[str, Any]:
    if key is not None and body.key not in (None, key):
        raise InvalidInput("key: the header and the body give different ones")
    return body.given() | ({} if key is None else {"key": key})


def _route(name: str, shape: type[b.Keyed], who: Any) -> None:
    def route(memory: Memory, body: b.Keyed, key: Key = None) -> Response:
        return answer(getattr(memory, name)(**_keyed(body, key)))

    route.__annotations__ |= {"memory": who, "body": shape}
    about = (getattr(Memory, name).__doc__ or "").partition("\n")[0]
    routes.post(f"/{name}", name=name, description=about)(route)


for _shape in (b.Remember, b.Reconfirm, b.Supersede, b.Correct, b.End, b.Retract, b.Add, b.Restore):
    _route(_shape.__name__.lower(), _shape, Proposer)
for _shape in (b.Merge, b.Accept, b.Declare):
    _route(_shape.__name__.lower(), _shape, Writer)
_route("tag", b.Named, Writer)
_route("discard", b.Close, Writer)
_route("reject", b.Close, Writer)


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
        names = ledger._matching(scopes, caller.covers)
    except NotFound:
        caller.require("admin", scopes)  # The answer depends on no scope that the token cannot see.
        raise
    given = _keyed(body, key)
    selecting = (given.pop(name, None) for name in ("point", "by_actor", "since", "until"))
    only = Selection.of(ledger._runtime.calendar, *selecting)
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
    return answer(memory.branch(**_keyed(body, key))._branch_called(body.name))
