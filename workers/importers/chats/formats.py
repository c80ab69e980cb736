"""Reading one conversation of ChatGPT's, of Claude's, of ShareGPT's or of OpenAI messages."""

import unicodedata
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ....ledger.model.conversations import ASSISTANTS
from ..model import moment

REPLACED = "it was edited or answered again, and this is not the last version"
APPS = ("chatgpt", "claude")  # Their ids mean the same conversation in every export.

_ROLES: dict[str, str] = dict.fromkeys(("user", "human"), "user")
_ROLES |= dict.fromkeys((*ASSISTANTS, "claude", "gemini"), "assistant")
_OTHER_ROLES = ("system", "developer", "tool", "function")
# The names that people give a field, the usual one first.
_LISTS = ("conversations", "messages", "conversation", "turns", "items", "chat", "history")
_WHO = ("role", "from", "sender", "speaker", "author")
_WHAT = ("content", "value", "text", "message", "parts")
_WHEN = ("said_at", "timestamp", "created_at", "create_time", "time")
_PARENT = "parent_message_uuid"
_NOT_SHOWN = ("thinking", "reasoning", "tool_use", "tool_result", "injected_prompt_block")


class Message(NamedTuple):
    """`at` is as the file has it. `left_out` is the reason, if it is not to be imported."""

    id: object = None
    role: str = ""
    content: object = None
    at: object = None
    name: object = None
    left_out: str | None = None
    attachment: str | None = None  # The name of the file, if `content` is the text of one.


class Chat(NamedTuple):
    kind: str
    id: str | None
    title: object
    at: datetime | None
    messages: list[Message]


_NOT_A_MESSAGE = Message(left_out="it is not a message")


def is_message_row(row: object) -> bool:
    """Whether `row` is a single message, as in a file that holds one conversation."""
    fields = _fields(row)
    if {"role", "content"} <= fields.keys():
        return True
    known = _role(_first(fields, _WHO)) in ("user", "assistant", *_OTHER_ROLES)
    return known and _first(fields, _WHAT) is not None and "subject" not in fields


def kind_of(row: object) -> str | None:
    """The format of the conversation that `row` is, if it is one."""
    fields = _fields(row)
    if isinstance(fields.get("mapping"), dict):
        return "chatgpt"
    if isinstance(fields.get("chat_messages"), list):
        return "claude"
    if isinstance(fields.get("conversations"), list):
        return "sharegpt"
    if isinstance(fields.get("messages"), list):
        return "openai"
    first = next(filter(is_message_row, _listed(row)), None)
    return None if first is None else "sharegpt" if "from" in _fields(first) else "openai"


def read_chat(row: Any) -> Chat | None:
    """The conversation in `row`, or None if it is none. A faulty message costs only itself."""
    kind, fields = kind_of(row), _fields(row)
    if kind in APPS:
        return _chatgpt(fields) if kind == "chatgpt" else _claude(fields)
    if kind is None:
        return None
    chat = None if fields.get("id") is None else str(fields["id"])
    return Chat(kind, chat, None, None, list(map(_plain_message, _listed(row))))


def _plain_message(row: object) -> Message:
    if not (fields := _fields(row)):
        return _NOT_A_MESSAGE
    role, content = _role(_first(fields, _WHO)), _content(_first(fields, _WHAT))
    return Message(None, role, content, _first(fields, _WHEN), fields.get("name"))


def _chatgpt(row: dict[str, Any]) -> Chat:
    nodes = {name: _fields(node) for name, node in row["mapping"].items()}
    said = {name: _fields(node.get("message")) for name, node in nodes.items()}
    parents = {name: str(node.get("parent")) for name, node in nodes.items()}
    times = {name: moment(message.get("create_time")) for name, message in said.items()}
    path = _last_path(parents, times, row.get("current_node"))

    def read(name: str) -> Message:
        if not (message := said[name]):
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
    at = moment(row.get("create_time"))
    return Chat("chatgpt", chat and str(chat), row.get("title"), at, list(map(read, names)))


def _claude(row: dict[str, Any]) -> Chat:
    listed = list(map(_fields, row["chat_messages"]))
    nodes = {str(m.get("uuid") or n): m for n, m in enumerate(listed) if m}
    # A message from before the export was a tree, or whose parent is not in it, follows the one
    # above it. The first message's parent is a placeholder, which its edits share.
    stated = {name: str(m[_PARENT]) for name, m in nodes.items() if _PARENT in m}
    roots = {stated.get(name) for name in [*nodes][:1]} if nodes.keys() & stated.values() else ()
    parents = dict(zip(nodes, ["", *nodes], strict=False))
    parents |= {name: up for name, up in stated.items() if up in nodes or up in roots}
    times = {name: moment(message.get("created_at")) for name, message in nodes.items()}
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
    return Chat("claude", chat, row.get("name"), moment(row.get("created_at")), messages)


def _last_path(
    parents: dict[str, str], times: Mapping[str, datetime | None], leaf: object
) -> dict[str, Any]:
    """The messages from the root to `leaf`, or else to the latest leaf, as keys in that order.

    Each edit or new answer starts a branch of the tree. With no links at all, it is a plain list.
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
    """A message's text, or the list of the texts of its parts."""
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


def _listed(row: object) -> list[Any]:
    """The messages of a row that is a list of them, or has one."""
    fields = _fields(row)
    return next(filter(None, map(_as_list, (row, *map(fields.get, _LISTS)))), [])


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _fields(row: object) -> dict[str, Any]:
    """The fields of a JSON object by their lower-case names. Any other value has none."""
    return {k.strip().lower(): v for k, v in row.items()} if isinstance(row, dict) else {}


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
