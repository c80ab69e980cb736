"""What a chat model is to everwas, and the two kinds of failure that any model's server has."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...ledger.errors import Unavailable


class Reply(NamedTuple):
    """`fault` says why `text` is not a whole answer, if the server knows."""

    text: str
    fault: str | None = None


class TransientModelError(Unavailable):
    """A failure that may pass. The server may have said how many `seconds` to wait."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class PermanentModelError(Unavailable):
    """The model answers, but not usefully, so asking it again later would be no better."""


Chat = Callable[[str, list[dict[str, str]], dict[str, Any]], Reply]
