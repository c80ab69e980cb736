"""Fit texts to a model server whose limits are not known.

Servers limit the texts in a call, the tokens in a text or the tokens in a call, and each words its
refusal differently. So a refused batch is halved, and a text that is refused alone is shortened.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

from .endpoint import Crashed, Declined

T = TypeVar("T")
# Sends the texts, each cut to the given number of characters, and returns a result for each.
Send = Callable[[list[str], int], list[T]]

TEXT_CHARS = 4_000
_FEWEST_CHARS = 32
_SMALLEST_LEARNED_BATCH = 8
# A text that any working server accepts. Sending it tells a bad text from a broken server.
_PROBE_TEXT = "hello"


class Batcher:
    """Sends texts to one model, and remembers how many the model takes in a call."""

    def __init__(self) -> None:
        self.max_texts = 2_048

    def results(self, send: Send[T], texts: list[str], longest: int = 0) -> list[T | None]:
        """Return a result for each text, or None for a text that the server refuses at any length.

        `longest` is the length of any other text that `send` cuts, such as a query. If the server
        fails on a harmless text too, the texts are not to blame, and its error is raised.
        """
        return _BatchRun(self, send, texts, longest).run()


class _BatchRun(Generic[T]):
    """The state of one call of `Batcher.results`. A text is known by its index in `texts`."""

    def __init__(self, batcher: Batcher, send: Send[T], texts: list[str], longest: int) -> None:
        self._batcher = batcher
        self._send = send
        self._texts = texts
        self._longest = longest
        self._results: dict[int, T] = {}
        self._crashes: dict[int, Crashed] = {}
        self._server_works = False

    def run(self) -> list[T | None]:
        self._send_batch(range(len(self._texts)))
        # A crash may be a passing fault of the server. A text is blamed only if the server has
        # accepted other texts, and then crashes on this one twice more.
        if self._crashes and not self._results:
            raise next(iter(self._crashes.values()))
        for _ in range(2):
            crashed, self._crashes = self._crashes, {}
            for index in crashed:
                self._send_alone(index)
        if len(self._results) < len(self._texts):  # The server may have broken down meanwhile.
            self._send([_PROBE_TEXT], _FEWEST_CHARS)
        return [self._results.get(index) for index in range(len(self._texts))]

    def _send_batch(self, indexes: range) -> bool:
        """Send these texts, splitting the batch as needed. Return whether one call sufficed."""
        if len(indexes) <= 1:
            return all(map(self._send_alone, indexes))
        if len(indexes) > (max_texts := self._batcher.max_texts):
            for start in range(0, len(indexes), max_texts):
                self._send_batch(indexes[start : start + max_texts])
            return False
        try:
            self._send_and_store(indexes, TEXT_CHARS)
        except (Declined, Crashed) as error:
            half = (len(indexes) + 1) // 2
            taken = self._send_batch(indexes[:half]), self._send_batch(indexes[half:])
            if all(taken) and isinstance(error, Declined) and half >= _SMALLEST_LEARNED_BATCH:
                self._batcher.max_texts = half
            return False
        return True

    def _send_alone(self, index: int) -> bool:
        """Shorten one text until the server accepts it. Return whether it was accepted at once."""
        chars = TEXT_CHARS
        while True:
            try:
                self._send_and_store(range(index, index + 1), chars)
            except Crashed as error:
                self._crashes[index] = error
                if len(self._texts) > 1:
                    self._check_server()
                return False
            except Declined:
                self._check_server()
                chars = min(chars, max(len(self._texts[index]), self._longest)) * 2 // 3
                if chars < _FEWEST_CHARS:
                    return False
            else:
                return chars == TEXT_CHARS

    def _send_and_store(self, indexes: range, chars: int) -> None:
        results = self._send([self._texts[index] for index in indexes], chars)
        self._results.update(zip(indexes, results, strict=True))
        self._server_works = True

    def _check_server(self) -> None:
        """Raise the server's error if it accepts nothing at all, as when it lacks the model."""
        if not self._server_works:
            self._send([_PROBE_TEXT], _FEWEST_CHARS)
            self._server_works = True
