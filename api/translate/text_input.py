"""Reads the values that need more than a type conversion when they come as text."""

import json
from typing import TYPE_CHECKING, Any

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from ..client.history import History


def parse_json(text: str | None, option: str) -> Any:
    """The value of a JSON text, or None for no text. An error names `option`."""
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidInput(f"{option}: {excerpt(text)} is not valid JSON") from None


def either_object(text: str | None, as_json: str | None) -> Any:
    """A fact's object, which the caller gives either as plain text or as JSON."""
    if as_json is None:
        return text
    if text is not None:
        raise InvalidInput("give the object either as text or as JSON, not both")
    if (value := parse_json(as_json, "object")) is None:
        raise InvalidInput("object: it may be any JSON value but null")
    return value


def with_step(memory: "History", arguments: dict[str, Any], step: str | None) -> dict[str, Any]:
    """The arguments of a diff, with `start` and `end` set to span `step` if one is given."""
    if step is None:
        return arguments
    if arguments.get("start") or arguments.get("end"):
        raise InvalidInput("give either a step, or from and to, not both")
    for found in memory.steps():
        if found.label == step:
            return arguments | {"start": found.first_seq - 1, "end": found.last_seq}
    raise NotFound(f"there is no step {excerpt(step)}; `steps` lists them")
