"""Conversations: checking chat messages, and storing them word for word as one fact each."""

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
from .identity import Identity
from .ids import new_id
from .results import Claim

Messages = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]

# The roles under which chat formats file a model's own messages.
ASSISTANTS = ("assistant", "ai", "model", "bot", "gpt", "chatgpt", "bard", "bing")
# The headings of the text that `Memory.context` builds for a prompt.
CONTEXT_HEADINGS = ("Profile", "Relevant", "Related", "No longer true, or not yet")
# One fact in that text, with the heading before it if there is one.
_CONTEXT_LINE = re.compile(
    rf"(?:\b(?:{'|'.join(CONTEXT_HEADINGS)}):\s*\n)?"
    r"[ \t]{0,8}- \[[0-9a-f]{8}\] [^\n]*\n?"
)


class Turn(NamedTuple):
    """One chat message that has some text.

    Attributes:
        number: The message's position in its conversation, from 1. Messages without text count too.
        role: The role, such as `user` or `assistant`.
        speaker: The message's `name`, or else its role.
        text: The text of all the message's parts.
        metadata: The conversation's metadata, updated with the message's own.
        said_at: When the message was sent, if that is known.
    """

    number: int
    role: str
    speaker: str
    text: str
    metadata: dict[str, Any]
    said_at: datetime | None = None

    @property
    def instructs(self) -> bool:
        """Whether the message is an instruction to a model, such as a system prompt."""
        return self.role.lower() in ("system", "developer")

    def less_recalled(self) -> "Turn":
        """Return the message without the lines that `Memory.context` put into it.

        Those lines came from the memory, so extracting facts from them would only store an echo.
        """
        if "- [" not in self.text:
            return self
        text = _CONTEXT_LINE.sub(
            lambda m: "" if m[0].rstrip(" \t\r\n")[-1] == ")" else m[0], self.text
        )
        return self._replace(text=text.strip())


def is_message(claim: Claim | Identity) -> bool:
    """Return whether `claim` is a chat message that `verbatim` stored.

    Such a fact has the speaker as its subject, no predicate, and its position in the conversation
    as its object.
    """
    position = claim.object
    shaped = isinstance(position, dict) and position.keys() == {"conversation", "turn", "role"}
    return shaped and claim.predicate is None and claim.subject is not None


def read_turns(messages: object, metadata: object, calendar: Calendar) -> list[Turn]:
    """Check a string, a message or a list of messages, and return the messages that have text.

    `metadata` applies to every message. Raises `InvalidInput` if no message has any text.
    """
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
    """Return a random id, or with an idempotency `key` the id that this key always gives.

    The second kind is an unsalted hash, so someone who sees it can confirm a guess at the key.
    """
    return (hashlib.sha256(key.encode()).hexdigest() if key else new_id())[:32]


def verbatim(
    turns: Iterable[Turn], conversation: str, said_at: datetime | None = None
) -> list[dict[str, Any]]:
    """Return the arguments of one `remember` for each message, to store it word for word.

    A user's message that states a temporary state and its length gets that length as its `ttl`. The
    length counts from the message's own time, or else from `said_at`, or else from now.
    """
    writes: list[dict[str, Any]] = []
    for turn in turns:
        ttl, start = None, turn.said_at or said_at or datetime.now(UTC)
        if turn.role == "user" and (passing := passing_state(turn.text)):
            # A time that is out of range is left for the write to refuse, with a clearer error.
            with suppress(ValueError, OverflowError):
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
    """Return the text of a message's `content`, which is a string, a list of parts, or None."""
    if isinstance(content, list):  # Parts without text, such as images, stay only in the source.
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(check_string(t, field, MAX_SOURCE_CHARS) for t in texts if t is not None)
    return "" if content is None else check_string(content, field, MAX_SOURCE_CHARS)
