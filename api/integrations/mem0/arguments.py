"""Checks on the arguments of mem0's calls. Where mem0 refuses one, the message is mem0's own."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from typing import Any, NamedTuple

from ....ledger.base.display import excerpt
from ....ledger.base.read_notes import tell
from ....ledger.base.times import Calendar
from ....ledger.base.validation import check_mapping, check_string
from ....ledger.errors import InvalidInput, NotFound
from ....ledger.model.mem0_memories import EXACT_TEXT, ID, OWNERS

PROCEDURAL = "procedural_memory"
_IDENTITY = (*OWNERS, "actor_id")
_RESERVED = (ID, EXACT_TEXT, "data", "hash", "text_lemmatized")


class NoSuchMemory(NotFound, ValueError):
    """No memory has that id. mem0 raises a `ValueError` for that."""


class ValidationError(InvalidInput):
    """Stands in for `mem0.exceptions.ValidationError`, and has its attributes."""

    def __init__(self, message: str, error_code: str, details: Any, suggestion: str) -> None:
        ValueError.__init__(self, message)
        self.message, self.error_code = message, error_code
        self.details, self.suggestion, self.debug_info = details, suggestion, {}


class Message(NamedTuple):
    role: str
    name: str | None
    text: str


def _refusal(number: int, message: str, details: Any, suggestion: str) -> ValidationError:
    """A program that has imported mem0's own class of error can still catch this by it."""
    theirs = getattr(sys.modules.get("mem0.exceptions"), "ValidationError", None)
    kind = _joined_with(theirs) if theirs else ValidationError
    return kind(message, f"VALIDATION_{number:03}", details, suggestion)


@cache
def _joined_with(theirs: type) -> Any:
    return type("ValidationError", (ValidationError, theirs), {})


def owner_id(value: object, name: str) -> str | None:
    """Check the id of a user, an agent or a run, and return it as trimmed text."""
    if value is None:
        return None
    if not (trimmed := str(value).strip()):
        raise InvalidInput(
            f"Invalid {name}: cannot be empty or whitespace-only. Provide a valid identifier."
        )
    if any(map(str.isspace, trimmed)):
        raise InvalidInput(
            f"Invalid {name}: cannot contain whitespace. Provide a valid identifier without spaces."
        )
    return check_string(trimmed, name)


def owner_ids(*values: object) -> dict[str, str]:
    """Check a user, an agent and a run, and return those that are given by their keys."""
    checked = ((name, owner_id(value, name)) for name, value in zip(OWNERS, values, strict=True))
    return {name: value for name, value in checked if value}


def required_owner_ids(*values: object) -> dict[str, str]:
    """As `owner_ids`, for a new memory."""
    if not (ids := owner_ids(*values)):
        raise _refusal(
            1,
            "At least one of 'user_id', 'agent_id', or 'run_id' must be provided.",
            {"provided_ids": dict.fromkeys(OWNERS)},
            "Please provide at least one identifier to scope the memory operation.",
        )
    if wildcard := next((name for name in ids if ids[name] == "*"), None):
        raise InvalidInput(f"Invalid {wildcard}: '*' stands for any, so no memory can be its own.")
    return ids


def check_memory_type(memory_type: object) -> None:
    if memory_type not in (None, PROCEDURAL):
        raise _refusal(
            2,
            f"Invalid 'memory_type'. Please pass {PROCEDURAL} to create procedural memories.",
            {"provided_type": memory_type, "valid_type": PROCEDURAL},
            f"Use '{PROCEDURAL}' to create procedural memories.",
        )


def read_messages(messages: object) -> list[Message]:
    """Return the messages that have text, without a system's."""
    if isinstance(messages, str):
        messages = {"role": "user", "content": messages}
    if not isinstance(listed := [messages] if isinstance(messages, dict) else messages, list):
        raise _refusal(
            3,
            "messages must be str, dict, or list[dict]",
            {
                "provided_type": type(messages).__name__,
                "valid_types": ["str", "dict", "list[dict]"],
            },
            "Convert your input to a string, dictionary, or list of dictionaries.",
        )
    kept: list[Message] = []
    for number, message in enumerate(listed):
        place = f"messages[{number}]"
        if not isinstance(message, dict):
            raise InvalidInput(f"{place}: expected a role and content, got {excerpt(message)}")
        role, name, content = message.get("role"), message.get("name"), message.get("content")
        if role == "system" or content is None:
            continue
        if not isinstance(content, str):
            parts = content if isinstance(content, list) else [content]
            texts = [
                p.get("text") for p in parts if isinstance(p, dict) and p.get("type") == "text"
            ]
            if len(texts) < len(parts):
                tell("only the text of a message is kept, and not its images or other parts")
            name, content = None, " ".join(check_string(each, f"{place}.content") for each in texts)
        if role is None or not content.strip():
            tell("a message with no role or no text was left out")
        else:
            kept.append(Message(check_string(role, f"{place}.role"), name or None, content))
    return kept


def own_metadata(metadata: object, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Check a caller's metadata, and take out the keys that cannot be set through it."""
    given = {} if metadata is None else check_mapping(metadata, "metadata")
    for key in [key for key in given if key in _IDENTITY or key in _RESERVED]:
        if given.pop(key) != stored.get(key):
            tell(f"metadata[{key!r}] was ignored, as that key cannot be set through metadata")
    return given


def expiration(value: object) -> str | None:
    """Check an `expiration_date`, and return it as YYYY-MM-DD."""
    if value is None or isinstance(value, date):
        return value and value.isoformat()[:10]
    if not isinstance(value, str):
        raise InvalidInput("expiration_date must be a date string in YYYY-MM-DD format.")
    try:
        return date.fromisoformat(value).isoformat()
    except ValueError:
        raise InvalidInput("expiration_date must be a valid date in YYYY-MM-DD format.") from None


def moment(calendar: Calendar, value: Any, name: str, *, end: bool = False) -> datetime | None:
    """Read Unix seconds, or any time that the ledger reads. With `end`, a day means its end."""
    if value is None:
        return None
    if isinstance(value, int | float) and not isinstance(value, bool):
        with suppress(OverflowError, OSError, ValueError):
            return datetime.fromtimestamp(value, UTC)
        raise InvalidInput(f"{name}: {excerpt(value)} is not a Unix time in seconds")
    return calendar.read_end(value, name) if end else calendar.read(value, name)


def refuse_keywords(keywords: Mapping[str, Any], call: str) -> None:
    """mem0 ignores any keyword that it does not know, except the ids that belong in `filters`."""
    if misplaced := keywords.keys() & set(OWNERS):
        raise InvalidInput(
            f"Top-level entity parameters {frozenset(misplaced)} are not supported in {call}(). "
            "Use filters={'user_id': '...'} instead."
        )
    if keywords:
        tell(f"{call}() has no argument `{min(keywords)}`, and ignores it as mem0 does")


def check_threshold(threshold: object) -> float:
    if threshold is None:
        return 0.1
    if not isinstance(threshold, int | float):
        raise InvalidInput("threshold must be a valid number")
    if not 0 <= threshold <= 1:
        raise InvalidInput(f"Invalid threshold: {threshold}. Must be between 0 and 1 (inclusive).")
    return float(threshold)


def check_top_k(top_k: object) -> int:
    if not isinstance(top_k, int) or isinstance(top_k, bool):
        raise InvalidInput("top_k must be a valid integer")
    if top_k < 0:
        raise InvalidInput(f"Invalid top_k: {top_k}. Must be a non-negative integer.")
    return top_k


def check_query(query: object) -> str:
    if not isinstance(query, str):
        raise InvalidInput("Invalid query: must be a non-empty string.")
    if not query.strip():
        raise InvalidInput("Invalid query: cannot be empty or whitespace-only.")
    return query.strip()
