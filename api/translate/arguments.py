"""Arguments that come as text, on a command line or in a URL."""

import json
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput, NotFound
from ..client.memory import Memory


def parse_json(text: str | None, option: str) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidInput(f"{option}: {excerpt(text)} is not valid JSON") from None


def either_object(text: str | None, as_json: str | None) -> Any:
    if as_json is None:
        return text
    if text is not None:
        raise InvalidInput("give the object either as text or as JSON, not both")
    if (value := parse_json(as_json, "object")) is None:
        raise InvalidInput("object: it may be any JSON value but null")
    return value


def window(memory: Memory, start: str | None, end: str | None, step: str | None) -> tuple[Any, Any]:
    """A diff's two ends, given as such or as a step."""
    if step is None:
        return start, end
    if start or end:
        raise InvalidInput("give either a step, or from and to, not both")
    for found in memory.steps():
        if found.label == step:
            return found.first_seq - 1, found.last_seq
    raise NotFound(f"there is no step {excerpt(step)}; `steps` lists them")
