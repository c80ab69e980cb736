"""Conversations: reading them as given, and keeping them word for word, a fact for each message."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..base.times import Calendar
from ..base.validation import check_json, check_mapping, check_string, check_words
from ..errors import InvalidInput
from ..limits import MAX_SOURCE_CHARS
from .english.durations import passing_state
from .ids import new_id
from .results import Claim

Messages = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]

ASSISTANTS = ("assistant", "ai", "model", "bot", "gpt", "chatgpt", "bard", "bing")  # As roles.
CONTEXT_HEADINGS = ("Profile", "Relevant", "Related", "No longer true, or not yet")
_RECALLED = re.compile(
    rf"(?:\b(?:{'|'.join(CONTEXT_HEADINGS)}):\s*\n)?"
    r"[ \t]{0,8}- \[[0-9a-f]{8}\] [^\n]*\n?"
)


class Turn(NamedTuple):
    """A message with some text. `number` counts all the conversation's messages from 1."""

    number: int
    role: str
    speaker: str
    text: str
    metadata: dict[str, Any]
    said_at: datetime | None = None

    @property
    def instructs(self) -> bool:
        return self.role.lower() in ("system", "developer")

    def less_recalled(self) -> "Turn":
        """Without the lines that `context` wrote, which would only be the memory's own echo."""
        if "- [" not in self.text:
            return self
        text = _RECALLED.sub(lambda m: "" if m[0].rstrip(" \t\r\n")[-1] == ")" else m[0], self.text)
        return self._replace(text=text.strip())


def is_message(claim: Claim) -> bool:
    """A message's subject is its speaker, and its object is its place in its conversation."""
    place = claim.object
    shaped = isinstance(place, dict) and place.keys() == {"conversation", "turn", "role"}
    return shaped and claim.predicate is None and claim.subject is not None


def read_turns(messages: object, metadata: object, calendar: Calendar) -> list[Turn]:
    if isinstance(messages, str):
        messages = {"role": "user", "content": check_json(messages, "messages")}
    listed = check_json([messages] if isinstance(messages, Mapping) else messages, "messages")
    if not isinstance(listed, list):
        raise InvalidInput("messages: expected a string or a list of messages")
    shared = {} if metadata is None else check_mapping(metadata, "metadata")
    turns: list[Turn] = []
    for number, given in enumerate(listed, 1):
        where = f"messages[{number - 1}]"
        message = check_mapping(given, where, MAX_SOURCE_CHARS)
        if "role" not in message or not message.keys() & {"content", "tool_calls"}:
            raise InvalidInput(f"{where}: a message needs a role and content")
        role = check_words(message["role"], f"{where}.role")
        own = check_mapping(message.get("metadata") or {}, f"{where}.metadata")
        if text := text_of(message.get("content"), f"{where}.content").strip():
            speaker = check_words(message.get("name") or role, f"{where}.name")
            said_at = message.get("said_at")
            said_at = None if said_at is None else calendar.read(said_at, f"{where}.said_at")
            turns.append(Turn(number, role, speaker, text, shared | own, said_at))
    if not turns:
        raise InvalidInput("messages: none has any text")
    return turns


def conversation_id(key: str | None) -> str:
    """A random id, or the one that `key` always gives. That one confirms a guess at `key`."""
    return (hashlib.sha256(key.encode()).hexdigest() if key else new_id())[:32]


def verbatim(
    turns: Iterable[Turn], conversation: str, said_at: datetime | None = None
) -> list[dict[str, Any]]:
    """The arguments of a `remember` for each turn. `said_at` is for those with no time, or now."""
    writes: list[dict[str, Any]] = []
    for turn in turns:
        ttl, start = None, turn.said_at or said_at or datetime.now(UTC)
        if turn.role == "user" and (passing := passing_state(turn.text)):
            with suppress(ValueError, OverflowError):  # The write refuses such a time by name.
                ttl = passing.length.after(start) - start
        writes.append(
            {
                "text": turn.text,
                "subject": turn.speaker,
                "object": {"conversation": conversation, "turn": turn.number, "role": turn.role},
                "type": "temp_state" if ttl else "episodic_event",
                "ttl": ttl,
                "metadata": turn.metadata or None,
            }
            | ({"said_at": turn.said_at} if turn.said_at else {})
        )
    return writes


def text_of(content: Any, field: str) -> str:
    if isinstance(content, list):  # Parts, of which images and the like stay in the source.
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(check_string(t, field, MAX_SOURCE_CHARS) for t in texts if t is not None)
    return "" if content is None else check_string(content, field, MAX_SOURCE_CHARS)
