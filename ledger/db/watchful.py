"""A connection that notices when its server has frozen, which TCP alone never would."""

import time
from collections.abc import Callable
from typing import Any

import psycopg

_SILENT_SECONDS = 1.0


class WatchfulConnection(psycopg.Connection[Any]):
    """Asks `is_alive` after each second of a statement, and closes itself if the answer is no.

    So a statement may take as long as it needs on a server that still takes new connections.
    """

    is_alive: Callable[[], bool]

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: Any) -> Any:
        """Pass on psycopg's steps, which it resumes several times a second even in silence."""
        checked = time.monotonic()
        try:
            awaited = next(steps)
            while True:
                awaited = steps.send((yield awaited))
                if time.monotonic() - checked > _SILENT_SECONDS:
                    if not self.is_alive():
                        self.close()
                        raise psycopg.OperationalError("the server has stopped answering")
                    checked = time.monotonic()
        except StopIteration as end:
            return end.value
