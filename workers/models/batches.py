"""Fitting texts to a model server whose limits are not known.

Servers limit the texts in a call, the tokens in a text or the tokens in a call, and each words its
refusal differently. So a refused batch is halved, and a text that is refused alone is shortened.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

from .endpoint import Crashed, Declined

T = TypeVar("T")
# Sends these texts, each cut to so many characters, and returns a result for each.
Send = Callable[[list[str], int], list[T]]

TEXT_CHARS = 4_000
_FEWEST_CHARS = 32
_SMALLEST_LEARNED_BATCH = 8
_HARMLESS = "hello"


class Batcher:
    """Sends texts to one model, and remembers how many the model takes in a call."""

    def __init__(self) -> None:
        self.most = 2_048

    def results(self, send: Send[T], texts: list[str], longest: int = 0) -> list[T | None]:
        """A result for each text, or None for a text that the server will not take in any form.

        `longest` is the length of any other text that `send` cuts. Raises the server's error if it
        fails on a harmless text too, since then the fault is not in these.
        """
        return _Sending(self, send, texts, longest).run()


class _Sending(Generic[T]):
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
        # A crash may be the server's own passing trouble. The text is to blame only if the server
        # has taken others, and then crashes on this one twice more.
        if self._crashes and not self._results:
            raise next(iter(self._crashes.values()))
        for _ in range(2):
            crashed, self._crashes = self._crashes, {}
            for place in crashed:
                self._send_alone(place)
        if len(self._results) < len(self._texts):  # The server may have broken down meanwhile.
            self._send([_HARMLESS], _FEWEST_CHARS)
        return [self._results.get(place) for place in range(len(self._texts))]

    def _send_batch(self, places: range) -> bool:
        """Return whether the server took these texts as they are, in one call."""
        if len(places) <= 1:
            return all(map(self._send_alone, places))
        if len(places) > (most := self._batcher.most):
            for start in range(0, len(places), most):
                self._send_batch(places[start : start + most])
            return False
        try:
            self._store(places, TEXT_CHARS)
        except (Declined, Crashed) as error:
            half = (len(places) + 1) // 2
            taken = self._send_batch(places[:half]), self._send_batch(places[half:])
            if all(taken) and isinstance(error, Declined) and half >= _SMALLEST_LEARNED_BATCH:
                self._batcher.most = half
            return False
        return True

    def _send_alone(self, place: int) -> bool:
        """Shorten the text until the server takes it. Return whether it took it as it is."""
        chars = TEXT_CHARS
        while True:
            try:
                self._store(range(place, place + 1), chars)
            except Crashed as error:
                self._crashes[place] = error
                if len(self._texts) > 1:
                    self._check_server()
                return False
            except Declined:
                self._check_server()
                chars = min(chars, max(len(self._texts[place]), self._longest)) * 2 // 3
                if chars < _FEWEST_CHARS:
                    return False
            else:
                return chars == TEXT_CHARS

    def _store(self, places: range, chars: int) -> None:
        results = self._send([self._texts[place] for place in places], chars)
        self._results.update(zip(places, results, strict=True))
        self._server_works = True

    def _check_server(self) -> None:
        """Raise the server's error if it takes nothing at all, as for a model that it lacks."""
        if not self._server_works:
            self._send([_HARMLESS], _FEWEST_CHARS)
            self._server_works = True
