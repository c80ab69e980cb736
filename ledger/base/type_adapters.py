"""pydantic's checks and JSON for our own records. It is loaded only once a file is to be read."""

from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@cache
def adapter(kind: Any) -> "TypeAdapter[Any]":
    """What it refuses is a `ValueError`."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
