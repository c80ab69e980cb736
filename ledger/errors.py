"""The exceptions that everwas raises. Each message is one line that names the cause."""

from collections.abc import Sequence
from typing import Any


class EverwasError(Exception):
    """The base of every error that everwas raises on purpose."""


class InvalidInput(EverwasError, ValueError):
    """An argument or a file cannot be used as it is. Nothing was stored."""


class Ambiguous(InvalidInput):
    """An id prefix or a search fits several facts, where the call needs exactly one.

    Attributes:
        candidates: The facts that fit.
    """

    candidates: list[Any]

    def __init__(self, message: str, candidates: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.candidates = list(candidates)


class NotFound(EverwasError, LookupError):
    """The scope, branch, fact or point that the call names does not exist."""


class Conflict(EverwasError):
    """The call clashes with what is already stored. Nothing was stored.

    Attributes:
        conflicts: For a merge, one `Clash` for each place where the two branches disagree.
            Otherwise empty.
        preview: If the call no longer has the effect that its caller expected, the result of its
            dry run as of now. Otherwise None.
    """

    conflicts: list[Any]
    preview: Any

    def __init__(self, message: str, conflicts: Sequence[Any] = (), preview: Any = None) -> None:
        super().__init__(message)
        self.conflicts = list(conflicts)
        self.preview = preview


class Locked(EverwasError):
    """A lock could not be acquired in time, or was lost. Nothing was stored."""


class Unavailable(EverwasError):
    """The database cannot be reached, or is not ready for everwas."""


class Unfinished(EverwasError):
    """Work across many scopes was done in some of them and not in others.

    Attributes:
        report: The result of the work so far, which says what happened in each scope.
    """

    report: Any

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class EverwasWarning(UserWarning):
    """A note from a read whose result, such as a plain list, has no field for notes."""
