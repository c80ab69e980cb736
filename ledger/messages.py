"""Conversations kept word for word: each message is a fact."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from .errors import InvalidInput
from .records import new_id
from .values import check_json, check_mapping, check_string, check_words
from .words import Claim

Messages = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def is_message(claim: Claim) -> bool:
    """A message's subject is its speaker, and its object is its place in its conversation."""
    place = claim.object
    shaped = isinstance(place, dict) and place.keys() == {"conversation", "turn", "role"}
    return shaped and claim.predicate is None and claim.subject is not None


def verbatim(messages: object, metadata: object, key: str | None) -> list[dict[str, Any]]:
    """The arguments of a `remember` for each message that has any text."""
    if isinstance(messages, str):
        messages = {"role": "user", "content": check_string(messages, "messages")}
    listed = check_json([messages] if isinstance(messages, Mapping) else messages, "messages")
    if not isinstance(listed, list):
        raise InvalidInput("messages: expected a string or a list of messages")
    shared = {} if metadata is None else check_mapping(metadata, "metadata")
    # A repeat under a key must ask for the same facts, and any other call for new ones.
    conversation = (hashlib.sha256(key.encode()).hexdigest() if key else new_id())[:32]
    writes: list[dict[str, Any]] = []
    for turn, given in enumerate(listed, 1):
        where = f"messages[{turn - 1}]"
        message = check_mapping(given, where)
        if "role" not in message or not message.keys() & {"content", "tool_calls"}:
            raise InvalidInput(f"{where}: a message needs a role and content")
        role = check_words(message["role"], f"{where}.role")
        own = check_mapping(message.get("metadata") or {}, f"{where}.metadata")
        if text := _text(message.get("content"), f"{where}.content").strip():
            writes.append(
                {
                    "text": text,
                    "subject": check_words(message.get("name") or role, f"{where}.name"),
                    "object": {"conversation": conversation, "turn": turn, "role": role},
                    "type": "episodic_event",
                    "metadata": shared | own or None,
                }
            )
    if not writes:
        raise InvalidInput("messages: none has any text")
    return writes


def _text(content: Any, field: str) -> str:
    if isinstance(content, list):  # Parts, of which images and the like stay in the source.
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(check_string(text, field) for text in texts if text is not None)
    return "" if content is None else check_string(content, field)
