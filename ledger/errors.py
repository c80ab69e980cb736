"""The exceptions that everwas raises. Each message is one line that names the cause."""

from collections.abc import Sequence
from typing import Any


class EverwasError(Exception):
    """The base of every error that everwas raises on purpose."""


class InvalidInput(EverwasError, ValueError):
    """An argument or a file cannot be used as it is. Nothing was stored."""


class Ambiguous(InvalidInput):
    """An id prefix or a search fits several facts, which `candidates` lists."""

    candidates: list[Any]

    def __init__(self, message: str, candidates: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.candidates = list(candidates)


class NotFound(EverwasError, LookupError):
    """No such scope, branch, fact or point."""


class Conflict(EverwasError):
    """The request clashes with what is already there. Nothing was stored.

    For a merge, `conflicts` lists where. If the call no longer has the effect that its caller
    expected, `preview` is its dry run as of now.
    """

    conflicts: list[Any]
    preview: Any

    def __init__(self, message: str, conflicts: Sequence[Any] = (), preview: Any = None) -> None:
        super().__init__(message)
        self.conflicts = list(conflicts)
        self.preview = preview


class Locked(EverwasError):
    """A lock could not be had in time, or was lost. Nothing was stored."""


class Unavailable(EverwasError):
    """The database cannot be reached, or is not ready for everwas."""


class Unfinished(EverwasError):
    """Work across many scopes was done in some and not in others. `report` says which."""

    report: Any

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class EverwasWarning(UserWarning):
    """What a read has to tell its caller, where its result has no place for notes."""
