"""Running Python's cycle collector less often while a whole history is worked through."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# By default, a page of records outlives several young collections, and so sets off full ones,
# which then take up to a third of the time. With these, a page is freed before it is looked at,
# and cycles still wait for no more than about a million new objects.
_THRESHOLDS = (200_000, 1, 1)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Raise the collector's thresholds, which hold for the whole process, until the block ends.

    A program that has turned the collector off, or has set higher thresholds, keeps its settings.
    """
    before = gc.get_threshold()
    if not 0 < before[0] < _THRESHOLDS[0]:
        yield
        return
    try:
        gc.set_threshold(*_THRESHOLDS)
        yield
    finally:
        if gc.get_threshold()[0] == _THRESHOLDS[0]:
            gc.set_threshold(*before)
