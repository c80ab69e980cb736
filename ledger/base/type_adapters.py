"""pydantic's validation and JSON for our own classes.

pydantic is slow to import, so it is imported only when an adapter is first needed.
"""

from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@cache
def adapter(kind: Any) -> "TypeAdapter[Any]":
    """Return the cached adapter for the type `kind`. It raises `ValueError` for invalid data."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
