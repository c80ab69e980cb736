"""The interface of a chat model, and the two kinds of failure that any model's server has."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...ledger.errors import Unavailable


class Reply(NamedTuple):
    """A chat model's reply. If the server says that `text` is incomplete, `fault` says why."""

    text: str
    fault: str | None = None


class TransientModelError(Unavailable):
    """A failure that may pass. The server may have said how many `seconds` to wait."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class PermanentModelError(Unavailable):
    """A failure that will not pass, so that asking the model again later would not help."""


# Takes a model's name, the messages and the JSON schema that the reply should fit.
Chat = Callable[[str, list[dict[str, str]], dict[str, Any]], Reply]
