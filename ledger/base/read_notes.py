"""How a read tells its caller something when its result, such as a list, has no place for notes."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..errors import EverwasWarning

_collected: ContextVar[list[str] | None] = ContextVar("everwas_notes", default=None)


def tell(note: str) -> None:
    """Add `note` to the list of an enclosing `collecting_notes`, or else issue it as a warning."""
    if (collected := _collected.get()) is None:
        warnings.warn(note, EverwasWarning, stacklevel=_first_frame_outside())
    elif note not in collected:
        collected.append(note)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Collect the notes of the block's reads in the yielded list, instead of warning of them."""
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


def _first_frame_outside() -> int:
    """Return the stack level of the line that called everwas, where a warning should point."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("everwas.", "contextlib")):
        level, frame = level + 1, frame.f_back
    return level
