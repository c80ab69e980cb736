"""Exports of conversations: ChatGPT's, Claude's, ShareGPT's, and lists of OpenAI messages."""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from ...ledger.errors import InvalidInput
from ...ledger.messages import (
    ASSISTANTS,
    conversation_id,
    is_message,
    read_turns,
    text_of,
    verbatim,
)
from ...ledger.times import Calendar, stamp
from ...ledger.values import check_json
from .entries import Earlier, Entry, Found, Said, Skipped, Store, moment, present

_ROLES = {"human": "user"} | dict.fromkeys(ASSISTANTS, "assistant")
_REPLACED = "it was edited or answered again, and this is not the last version"
_UNDATED = ["these conversations have no times, so all dates are the import's"]


class _Message(NamedTuple):
    id: object
    role: object
    content: object
    at: datetime | None = None
    name: object = None
    left_out: str | None = None


class _Chat(NamedTuple):
    id: str | None
    title: object
    at: datetime | None
    messages: list[_Message]


def kind_of(row: object) -> str | None:
    """The format of a file whose first row this is."""
    if isinstance(row, list):
        return "openai" if row and isinstance(row[0], dict) and "role" in row[0] else None
    marks = {
        "mapping": "chatgpt",
        "chat_messages": "claude",
        "conversations": "sharegpt",
        "messages": "openai",
    }
    found = (
        kind
        for mark, kind in marks.items()
        if isinstance(row, dict) and isinstance(row.get(mark), dict | list)
    )
    return next(found, None)


def store(kind: str, name: str, rows: Callable[[], Iterable[Any]]) -> Store:
    parse = {"chatgpt": _chatgpt, "claude": _claude, "sharegpt": _sharegpt, "openai": _openai}[kind]

    def read(earlier: Earlier) -> Found:
        for n, row in enumerate(rows(), 1):
            try:
                chat = parse(row)
            except (AttributeError, LookupError, TypeError):
                yield Skipped(f"conversation {n}", f"it is not in the format of the others, {kind}")
            else:
                yield from _entries(kind, chat, f"{name} {n}", earlier)

    return Store(
        kind, read, [] if kind in ("chatgpt", "claude") else _UNDATED, has_conversations=True
    )


def _entries(kind: str, chat: _Chat, place: str, earlier: Earlier) -> Found:
    kept: list[dict[str, Any]] = []
    for n, message in enumerate(chat.messages, 1):
        role = _ROLES.get(str(message.role), str(message.role))
        try:
            text = "" if message.left_out else text_of(message.content, "content").strip()
            ids = present(conversation_id=chat.id, message_id=message.id, title=chat.title)
            at = message.at or (moment(kept[-1].get("said_at")) if kept else chat.at)
            said = present(
                role=role, name=message.name, content=text, said_at=at and stamp(at), metadata=ids
            )
            reason = message.left_out or (None if text else "it has no text")
            reason = reason or (None if role in ("user", "assistant") else f"its role is {role}")
            if reason is None:
                read_turns(said, None, Calendar())
                kept.append(check_json(said, "message"))
        except InvalidInput as error:
            reason = str(error)
        if reason:
            yield Skipped(f"message {message.id or n} of {chat.id or place}", reason)
    if not kept:
        return
    # Only the apps' own ids are sure to mean the same conversation in another file.
    lasting = kind in ("chatgpt", "claude") and chat.id
    unique = lasting or json.dumps([chat.id or place, kept])
    try:
        turns = read_turns(kept, None, Calendar())
    except InvalidInput as error:  # Each message is within the limits, but not all together.
        yield from [Skipped(f"conversation {chat.id or place}", str(error))] * len(kept)
        return
    writes = [
        Said("remember", w, once=True) for w in verbatim(turns, conversation_id(ascii(unique)))
    ]
    if lasting and any(message.left_out == _REPLACED for message in chat.messages):
        for fact in earlier.facts(None, {"conversation_id": chat.id}):
            if fact.status == "active" and is_message(fact) and fact.object["turn"] > len(turns):
                writes.append(Said("end", {"fact": fact}, None, _REPLACED))
    at = max((turn.said_at for turn in turns if turn.said_at), default=None)
    title = chat.title if isinstance(chat.title, str) else None
    yield Entry(
        None, json.dumps([unique, kept]), at, writes, title or chat.id, None, kept, None, len(kept)
    )


def _chatgpt(row: dict[str, Any]) -> _Chat:
    """`mapping` is a tree, with a branch for each edit. The conversation is one path through it."""
    nodes: dict[str, Any] = row["mapping"]

    def time_of(node: str) -> float:
        at = moment((nodes[node].get("message") or {}).get("create_time"))
        return at.timestamp() if at else 0

    parents = {node.get("parent") for node in nodes.values()} & nodes.keys()
    path: dict[str, None] = {}
    node = row.get("current_node")
    if node not in nodes:
        node = max(reversed([n for n in nodes if n not in parents]), key=time_of, default=None)
    while node in nodes and node not in path:
        path[node] = None
        node = nodes[node].get("parent")
    order = list(reversed(path)) if parents else list(nodes)
    aside = [node for node in nodes if parents and node not in path]

    def messages() -> Iterator[_Message]:
        for node in (*order, *aside):
            if message := nodes[node].get("message"):
                content, left_out = message.get("content") or {}, None
                if parents and node not in path:
                    left_out = _REPLACED
                elif (message.get("metadata") or {}).get("is_visually_hidden_from_conversation"):
                    left_out = "it is hidden"
                elif message.get("recipient", "all") not in ("all", None):
                    left_out = "it is a call of a tool"
                role, at = (
                    (message.get("author") or {}).get("role"),
                    moment(message.get("create_time")),
                )
                yield _Message(
                    message.get("id"),
                    role,
                    content.get("parts") or content.get("text"),
                    at,
                    None,
                    left_out,
                )

    chat = row.get("conversation_id") or row.get("id")
    return _Chat(
        chat and str(chat), row.get("title"), moment(row.get("create_time")), list(messages())
    )


def _claude(row: dict[str, Any]) -> _Chat:
    def content(message: dict[str, Any]) -> object:
        texts = [part for part in message.get("content") or () if part.get("type") == "text"]
        return texts or message.get("text")

    messages = [
        _Message(m.get("uuid"), m.get("sender"), content(m), moment(m.get("created_at")))
        for m in row["chat_messages"]
    ]
    return _Chat(
        row.get("uuid") and str(row["uuid"]),
        row.get("name"),
        moment(row.get("created_at")),
        messages,
    )


def _sharegpt(row: dict[str, Any]) -> _Chat:
    messages = [
        _Message(None, m.get("from", m.get("role")), m.get("value", m.get("content")))
        for m in row["conversations"]
    ]
    return _Chat(None if row.get("id") is None else str(row["id"]), None, None, messages)


def _openai(row: dict[str, Any] | list[Any]) -> _Chat:
    listed, chat = (row, None) if isinstance(row, list) else (row["messages"], row.get("id"))
    messages = [
        _Message(None, m.get("role"), m.get("content"), moment(m.get("said_at")), m.get("name"))
        for m in listed
    ]
    return _Chat(None if chat is None else str(chat), None, None, messages)
