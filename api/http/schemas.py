"""The bodies of requests, derived from the signatures of the Python calls.

A body only gives the shape of its fields. The ledger checks their values.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, create_model

from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.arguments import REQUIRED, Argument, Handler, arguments_of

WriteName = Literal["remember", "reconfirm", "update", "supersede", "correct", "end", "retract"]


class Body(BaseModel):
    """The base of every body. An unknown field or a value of another type is refused."""

    model_config = ConfigDict(extra="forbid", strict=True)

    def given(self) -> dict[str, Any]:
        """The fields as the keywords of a call, without those that are null."""
        return {name: value for name, value in self if value is not None}


def body_of(call: Handler, *, without: Collection[str] = ()) -> type[Body]:
    """The body that has the arguments of a Python call. Its schema is named after the call.

    Leave out with `without` any argument that a remote caller must not set.
    """
    return _model(call.__name__.title().replace("_", ""), arguments_of(call, without))


def _model(name: str, arguments: Iterable[Argument]) -> type[Body]:
    fields: dict[str, Any] = {argument.name: _field(argument) for argument in arguments}
    return create_model(name, __base__=Body, **fields)


def _field(argument: Argument) -> tuple[Any, Any]:
    shape, default = argument.form.in_json, argument.default
    if argument.nullable:
        shape = shape | None
    if default is REQUIRED:
        return shape, Field(description=argument.schema_description)
    return shape, Field([] if default == () else default, description=argument.schema_description)


def _arguments_of_any_write() -> Iterable[Argument]:
    """Every argument that some write has, as optional. The write itself refuses the others."""
    found: dict[str, Argument] = {}
    for name in get_args(WriteName):
        for argument in arguments_of(getattr(Memory, name)):
            optional = replace(argument, default=None, nullable=argument.form.in_json is not Any)
            found.setdefault(argument.name, optional)
    return found.values()


class OneOfMany(_model("AnyWrite", _arguments_of_any_write())):
    """One write of a commit: the name of a write, and that write's arguments."""

    op: WriteName = "remember"


class Commit(body_of(Memory.commit, without=["within"])):
    """Several writes, and what their one commit carries."""

    writes: Annotated[list[OneOfMany], Field(min_length=1)]


class UpdateFact(_model("UpdateFact", arguments_of(Memory.update))):
    """A fact, and what to change in it."""


class DeclareScopes(body_of(Ledger.declare, without=["pattern", "actor", "progress"])):
    """A predicate to declare."""


class Undeclare(body_of(Ledger.undeclare, without=["pattern"])):
    """A declared predicate."""


class Consolidate(body_of(Memory.consolidate)):
    """How many proposals to file."""


class Revert(body_of(Memory.revert)):
    """Which commits to undo."""


class RevertScopes(body_of(Ledger.revert, without=["scopes", "actor", "progress"])):
    """Which commits to undo in each scope."""


class Erase(body_of(Memory.erase)):
    """What to destroy."""


class EraseScopes(body_of(Ledger.erase, without=["pattern", "actor", "progress"])):
    """What to destroy in each scope."""


class PlaceHold(_model("PlaceHold", arguments_of(Memory.hold))):
    """A new hold."""


class RenameScope(body_of(Ledger.rename_scope, without=["old"])):
    """The name that a scope is to have."""


class DropScope(body_of(Ledger.drop_scope, without=["name", "actor"])):
    """How to drop a scope."""


class Named(body_of(Memory.tag)):
    """A new tag or branch."""


class Close(body_of(Memory.discard)):
    """A branch to discard, or a proposal to reject."""
