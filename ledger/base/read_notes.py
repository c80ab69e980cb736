"""How a read tells its caller something when its result, such as a list, has no place for notes."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..errors import EverwasWarning

_collected: ContextVar[list[str] | None] = ContextVar("everwas_notes", default=None)


def tell(note: str) -> None:
    """Give `note` to the surface that is collecting notes, or else warn the calling program."""
    if (collected := _collected.get()) is None:
        warnings.warn(note, EverwasWarning, stacklevel=_first_frame_outside())
    elif note not in collected:
        collected.append(note)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Within the block, notes go into the list that this yields, and cause no warning."""
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


def _first_frame_outside() -> int:
    """The stack level of the line that called everwas, which is where a warning should point."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("everwas.", "contextlib")):
        level, frame = level + 1, frame.f_back
    return level
