"""Parse one conversation in the format of ChatGPT, Claude, ShareGPT or OpenAI messages."""

import unicodedata
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ....ledger.model.conversations import ASSISTANTS
from ..model import parse_time

REPLACED = "it was edited or answered again, and this is not the last version"
# In these formats, an id names the same conversation in every export.
APPS = ("chatgpt", "claude")

_ROLES: dict[str, str] = dict.fromkeys(("user", "human"), "user")
_ROLES |= dict.fromkeys((*ASSISTANTS, "claude", "gemini"), "assistant")
_OTHER_ROLES = ("system", "developer", "tool", "function")
# The names that files use for each field, with the most usual first.
_LIST_FIELDS = ("conversations", "messages", "conversation", "turns", "items", "chat", "history")
_ROLE_FIELDS = ("role", "from", "sender", "speaker", "author")
_CONTENT_FIELDS = ("content", "value", "text", "message", "parts")
_TIME_FIELDS = ("said_at", "timestamp", "created_at", "create_time", "time")
_PARENT = "parent_message_uuid"
_NOT_SHOWN = ("thinking", "reasoning", "tool_use", "tool_result", "injected_prompt_block")


class Message(NamedTuple):
    """One message as the file has it, not yet validated.

    Attributes:
        left_out: Why the message is not to be imported, or None if it is.
        attachment: The name of an attached file, if `content` is the text of that file.
    """

    id: object = None
    role: str = ""
    content: object = None
    at: object = None
    name: object = None
    left_out: str | None = None
    attachment: str | None = None


class Chat(NamedTuple):
    """One conversation as the file has it. `kind` is the name of its format."""

    kind: str
    id: str | None
    title: object
    at: datetime | None
    messages: list[Message]


_NOT_A_MESSAGE = Message(left_out="it is not a message")


def is_message_row(row: object) -> bool:
    """Return whether `row` is a single message, as in a file that holds one conversation."""
    fields = _fields(row)
    if {"role", "content"} <= fields.keys():
        return True
    known = _role(_first(fields, _ROLE_FIELDS)) in ("user", "assistant", *_OTHER_ROLES)
    return known and _first(fields, _CONTENT_FIELDS) is not None and "subject" not in fields


def kind_of(row: object) -> str | None:
    """Return the name of the format if `row` is a conversation, and otherwise None."""
    fields = _fields(row)
    if isinstance(fields.get("mapping"), dict):
        return "chatgpt"
    if isinstance(fields.get("chat_messages"), list):
        return "claude"
    if isinstance(fields.get("conversations"), list):
        return "sharegpt"
    if isinstance(fields.get("messages"), list):
        return "openai"
    first = next(filter(is_message_row, _message_list(row)), None)
    return None if first is None else "sharegpt" if "from" in _fields(first) else "openai"


def read_chat(row: Any) -> Chat | None:
    """Parse the conversation in `row`, or return None if `row` is not a conversation.

    A faulty message is marked as left out, and does not affect the others.
    """
    kind, fields = kind_of(row), _fields(row)
    if kind in APPS:
        return _chatgpt(fields) if kind == "chatgpt" else _claude(fields)
    if kind is None:
        return None
    chat = None if fields.get("id") is None else str(fields["id"])
    return Chat(kind, chat, None, None, list(map(_plain_message, _message_list(row))))


def _plain_message(row: object) -> Message:
    if not (fields := _fields(row)):
        return _NOT_A_MESSAGE
    role, content = _role(_first(fields, _ROLE_FIELDS)), _content(_first(fields, _CONTENT_FIELDS))
    return Message(None, role, content, _first(fields, _TIME_FIELDS), fields.get("name"))


def _chatgpt(row: dict[str, Any]) -> Chat:
    """Parse a ChatGPT conversation, whose `mapping` is a tree of messages."""
    nodes = {name: _fields(node) for name, node in row["mapping"].items()}
    messages = {name: _fields(node.get("message")) for name, node in nodes.items()}
    parents = {name: str(node.get("parent")) for name, node in nodes.items()}
    times = {name: parse_time(message.get("create_time")) for name, message in messages.items()}
    path = _last_path(parents, times, row.get("current_node"))

    def read(name: str) -> Message:
        if not (message := messages[name]):
            return _NOT_A_MESSAGE
        left_out = None
        if name not in path:
            left_out = REPLACED
        elif _fields(message.get("metadata")).get("is_visually_hidden_from_conversation"):
            left_out = "it is hidden"
        elif message.get("recipient") not in ("all", None):
            left_out = "it is a call of a tool"
        elif message.get("channel") == "analysis":
            left_out = "it is the model's reasoning"
        role, content = _role(message.get("author")), _content(message.get("content"))
        return Message(message.get("id"), role, content, message.get("create_time"), None, left_out)

    # The root, and any other node with no message, only holds the tree together.
    names = (name for name in path | nodes if nodes[name].get("message") or not nodes[name])
    chat = row.get("conversation_id") or row.get("id")
    at = parse_time(row.get("create_time"))
    return Chat("chatgpt", chat and str(chat), row.get("title"), at, list(map(read, names)))


def _claude(row: dict[str, Any]) -> Chat:
    """Parse a Claude conversation. The text of each attachment becomes a message of its own."""
    listed = list(map(_fields, row["chat_messages"]))
    nodes = {str(m.get("uuid") or n): m for n, m in enumerate(listed) if m}
    # Older exports state no parents. A message without a known parent follows the one listed before
    # it. The parent of the first message is a placeholder, which edits of that message share.
    stated = {name: str(m[_PARENT]) for name, m in nodes.items() if _PARENT in m}
    roots = {stated.get(name) for name in [*nodes][:1]} if nodes.keys() & stated.values() else ()
    parents = dict(zip(nodes, ["", *nodes], strict=False))
    parents |= {name: up for name, up in stated.items() if up in nodes or up in roots}
    times = {name: parse_time(message.get("created_at")) for name, message in nodes.items()}
    path = _last_path(parents, times, row.get("current_leaf_message_uuid"))

    def read(name: str) -> Iterator[Message]:
        given, left_out = nodes[name], None if name in path else REPLACED
        blocks = given.get("content")
        if isinstance(blocks, list):
            blocks = [part for part in blocks if _fields(part).get("type") == "text"]
        role, content = _role(given.get("sender")), _content(blocks or given.get("text"))
        message = Message(given.get("uuid"), role, content, given.get("created_at"), None, left_out)
        files = [file for file in map(_fields, _as_list(given.get("attachments"))) if file]
        yield from [message] if content or not files else []
        for n, file in enumerate(files, 1):
            yield message._replace(
                id=message.id and f"{message.id} attachment {n}",
                content=file.get("extracted_content"),
                attachment=str(file.get("file_name") or "pasted text"),
            )

    messages = [message for name in path | nodes for message in read(name)]
    messages += [_NOT_A_MESSAGE] * (len(listed) - len(nodes))
    chat = row.get("uuid") and str(row["uuid"])
    return Chat("claude", chat, row.get("name"), parse_time(row.get("created_at")), messages)


def _last_path(
    parents: dict[str, str], times: Mapping[str, datetime | None], leaf: object
) -> dict[str, Any]:
    """Return the messages from the root to `leaf`, or else to the latest leaf, as ordered keys.

    Each edit or regenerated answer starts a branch of the tree. If no message has a parent, the
    messages are a plain list and all are returned.
    """
    if not (inner := {*parents.values()} & parents.keys()):
        return dict.fromkeys(parents)

    def latest_time(name: str) -> float:
        at = times[name] or times.get(parents[name])
        return at.timestamp() if at else 0

    leaves = [name for name in reversed(parents) if name not in inner] or [*reversed(parents)]
    name = str(leaf) if str(leaf) in parents else max(leaves, key=latest_time)
    path: dict[str, None] = {}
    while name in parents and name not in path:
        path[name], name = None, parents[name]
    return dict.fromkeys(reversed(path))


def _content(given: object) -> Any:
    """Return a message's text, or a list of the texts of its visible parts."""
    if isinstance(given, list):
        parts = (part for part in given if _fields(part).get("type") not in _NOT_SHOWN)
        return [text for text in map(_part, parts) if text is not None]
    parts = _fields(given).get("parts")
    return _content(parts) if isinstance(parts, list) and parts else _part(given)


def _part(given: object) -> object:
    if isinstance(given, dict):
        given = given.get("text")
        given = given.get("value") if isinstance(given, dict) else given
    return str(given) if type(given) in (int, float) else given


def _role(given: object) -> str:
    name = str(given.get("role") if isinstance(given, dict) else given)
    name = unicodedata.normalize("NFKC", name[:100]).strip(" \t\r\n.:").lower()
    return _ROLES.get(name, name)


def _message_list(row: object) -> list[Any]:
    """Return the messages of a row that is a list of messages or holds one."""
    fields = _fields(row)
    return next(filter(None, map(_as_list, (row, *map(fields.get, _LIST_FIELDS)))), [])


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _fields(row: object) -> dict[str, Any]:
    """Return a JSON object's fields under lower-case names, or no fields for any other value."""
    return {k.strip().lower(): v for k, v in row.items()} if isinstance(row, dict) else {}


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
