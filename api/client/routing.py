"""Marks the calls that a replica may answer."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from ...ledger.db.pool import Database

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")


def on_replica(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], R]:
    """Try a method of a ledger or a memory with the replica as its `_database`.

    The method may run twice, so it must do nothing but read and `tell`.
    """

    @wraps(method)
    def routed(self: Any, *arguments: P.args, **keywords: P.kwargs) -> R:
        if not (replica := self._runtime.replica):
            return method(self, *arguments, **keywords)

        def read(database: Database) -> R:
            other = copy(self)
            other._database = database
            return method(other, *arguments, **keywords)

        return replica.answer(read)

    return routed
