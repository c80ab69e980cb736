"""Import each conversation as one commit of the messages that the scope does not have yet."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from ....ledger.base.display import excerpt
from ....ledger.base.times import Calendar, format_timestamp
from ....ledger.base.validation import check_json, check_words
from ....ledger.errors import InvalidInput
from ....ledger.model.conversations import Turn, read_turns, text_of, verbatim
from ..model import (
    EarlierImports,
    Entry,
    Note,
    PlannedWrite,
    Skipped,
    Store,
    StoreContents,
    label,
    non_empty,
    parse_time,
)
from .earlier_imports import Conversation, ImportedChats, StoredMessage, message_digest
from .formats import APPS, REPLACED, Chat, Message, read_chat
from .markup import shown_text

_KINDS = (*APPS, "sharegpt", "openai")
_UNDATED = ["a message that states no time has that of the one before it, or else the import's"]
_NO_TEXT = "it has no text"


class _StorableMessage(NamedTuple):
    """A message that can be stored.

    Attributes:
        as_source: The message as it appears in the commit's source.
        turn: The parsed message.
        digest: Identifies the message's role and text.
    """

    as_source: dict[str, Any]
    turn: Turn
    digest: str

    @property
    def attached(self) -> bool:
        """Whether the message is the text of an attached file."""
        return "attachment" in self.turn.metadata


def store(kind: str, name: str, rows: Callable[[], Iterable[Any]]) -> Store:
    """Return the importer for conversations in the format `kind`, from the file called `name`.

    `rows` may be called twice, and must yield every conversation each time.
    """

    def read(earlier: EarlierImports) -> StoreContents:
        imported = ImportedChats(earlier.commits_from(_KINDS))
        # A conversation with no id is matched by its content. Exact matches are reserved in a first
        # pass, so that a longer conversation that starts the same way cannot take them.
        if kind not in APPS and imported.any_without_id:
            for chat in filter(None, map(read_chat, rows())):
                if chat.id is None and (kept := _select_messages(chat, "")[0]):
                    imported.reserve([each.digest for each in kept])
        for n, row in enumerate(rows(), 1):
            if not (chat := read_chat(row)):
                yield Skipped(f"conversation {n}", f"it is not in the format of the others, {kind}")
                continue
            kept, remarks = _select_messages(chat, place := f"{name} {n}")
            yield from remarks if chat.messages else [Skipped(f"conversation {n}", "it is empty")]
            yield from _entries(chat, place, kept, imported, earlier) if kept else ()

    return Store(kind, read, [] if kind in APPS else _UNDATED, has_conversations=True)


def _select_messages(chat: Chat, place: str) -> tuple[list[_StorableMessage], list[Skipped | Note]]:
    """Return the messages that can be stored, and what the report must say about the others."""
    kept: list[_StorableMessage] = []
    remarks: list[Skipped | Note] = []
    for n, message in enumerate(chat.messages, 1):
        record = f"message {message.id or n} of {chat.id or place}"
        try:
            at = _time(message.at)
        except InvalidInput as error:
            at = None
            remarks.append(Note(f"{record} is imported without its {error}"))
        try:
            kept.append(
                _prepare_message(chat, message, at or (kept[-1].turn.said_at if kept else chat.at))
            )
        except InvalidInput as error:
            remarks.append(Skipped(record, str(error)))
    return kept, remarks


def _title(chat: Chat) -> object:
    """Return the chat's title, cleaned up if need be, so that it cannot invalidate the messages."""
    try:
        return check_json(chat.title, "title")
    except InvalidInput:
        return label(str(chat.title))


def _time(given: object) -> datetime | None:
    if (at := parse_time(given)) or not isinstance(given, str) or not given.strip():
        return at
    return Calendar().read(given, "time")


def _prepare_message(chat: Chat, message: Message, at: datetime | None) -> _StorableMessage:
    """Prepare a message for storing, or raise `InvalidInput` with the reason for leaving it out."""
    if message.left_out:
        raise InvalidInput(message.left_out)
    text = text_of(message.content, "content").strip()
    if not (text := text if message.attachment else shown_text(text, message.role)):
        raise InvalidInput(_NO_TEXT)
    if message.role not in ("user", "assistant"):
        raise InvalidInput(f"its role is {excerpt(message.role)[1:-1]}")
    check_words(text, "content")
    ids = non_empty(conversation_id=chat.id, message_id=message.id, title=_title(chat))
    as_source = non_empty(
        role=message.role,
        name=message.name,
        content=text,
        said_at=at and format_timestamp(at),
        metadata=ids | non_empty(attachment=message.attachment),
    )
    [turn] = read_turns(as_source, None, Calendar())
    return _StorableMessage(check_json(as_source, "message"), turn, message_digest(turn.role, text))


def _entries(
    chat: Chat,
    place: str,
    kept: list[_StorableMessage],
    imported: ImportedChats,
    earlier: EarlierImports,
) -> Iterator[Entry | Note]:
    """Yield the entry that brings the stored conversation up to date with `chat`."""
    step = (chat.title if isinstance(chat.title, str) else None) or chat.id
    # The key and an app's conversation id are stored, so their spelling must never change.
    unique = chat.id
    if chat.kind in APPS and chat.id:
        name = hashlib.sha256(ascii(chat.id).encode()).hexdigest()[:32]
        conversation = imported.get(name) or Conversation(name, chat.id)
        erased = [*conversation.erased, *imported.erased_under(label(step))]
        change = _compare(chat, kept, conversation, erased)
    else:
        unique = json.dumps([chat.id or place, [each.as_source for each in kept]])
        found = imported.claim(chat.id, [each.digest for each in kept])
        conversation = found or Conversation(earlier.new_id(unique), chat.id)
        added = dict(enumerate(kept[conversation.length :], conversation.length + 1))
        gaps = {*range(1, min(conversation.length, len(kept)) + 1)} - conversation.turns.keys()
        change = _Change(added, [], len(gaps))

    new_messages = [each.as_source for each in change.messages.values()]
    key = [conversation.id, [*change.messages], change.ended] if conversation.length else unique
    writes = [_remember(each, turn, conversation) for turn, each in change.messages.items()]
    writes += (_end(turn, conversation) for turn in change.ended)
    times = [each.turn.said_at for each in kept]
    times += (parse_time(message.at) for message in chat.messages if change.ended)
    yield Entry(
        None,
        json.dumps([key, new_messages]),
        max(filter(None, times), default=None),
        writes,
        step,
        # The chat model reads the source, and must not take a file's text for the user's own words.
        source=[each.as_source for each in change.messages.values() if not each.attached] or None,
        records=len(new_messages),
        already=len(kept) - len(new_messages),
        earlier_commits=tuple(conversation.commits),
    )
    if change.erased:
        yield Note(f"the erased messages of {excerpt(chat.id or place)} are not imported again")
    # The conversation may come again in this run, from a later export in the same folder.
    if writes and chat.id:
        _apply(change, conversation)
        imported.save(conversation)


class _Change(NamedTuple):
    """How a conversation in the file differs from the stored one.

    Attributes:
        messages: The messages to write, by turn number.
        ended: The turns whose messages were replaced by an edit, and must end.
        erased: How many of the file's messages were erased here, and are not imported again.
    """

    messages: dict[int, _StorableMessage]
    ended: list[int]
    erased: int


def _compare(
    chat: Chat, kept: list[_StorableMessage], conversation: Conversation, erased: list[datetime]
) -> _Change:
    """Work out what has changed in a ChatGPT or Claude conversation since it was imported.

    A message is matched by its id or else by its text. An erased message has neither any more, and
    is matched by its time, which is in `erased`.
    """
    turns: dict[str, list[int]] = defaultdict(list)
    for turn, stored in sorted(conversation.turns.items(), key=lambda item: item[1].ended):
        turns[str(stored.message_id or stored.digest)].append(turn)
    to_write: dict[int, _StorableMessage] = {}
    # Each new message, with whether an earlier import found it replaced by an edit.
    new: list[tuple[_StorableMessage, bool]] = []
    unmatched = Counter[datetime | None](erased)
    for each in kept:
        if same := turns[str(each.turn.metadata.get("message_id") or each.digest)]:
            stored = conversation.turns[turn := same.pop(0)]
            if stored.ended:
                new.append((each, True))
            elif stored.digest != each.digest or not stored.clean:
                to_write[turn] = each
        elif unmatched[at := each.turn.said_at or next(iter(+unmatched), None)] > 0:
            unmatched[at] -= 1
        else:
            new.append((each, False))

    others = (m for m in chat.messages if m.left_out == REPLACED or m.id)
    gone = (turn for m in others for turn in turns[str(m.id or _digest_of(m))])
    ended = sorted({turn for turn in gone if not conversation.turns[turn].ended})
    # A replaced message comes back only if it replaces another in turn. An older export, which
    # merely lacks the later version, must not bring the earlier version back.
    added = (each for each, was_ended in new if ended or not was_ended)
    to_write |= enumerate(added, conversation.length + 1)
    return _Change(to_write, ended, len(erased) - unmatched.total())


def _digest_of(message: Message) -> str | None:
    try:
        text = shown_text(text_of(message.content, "content"), message.role)
    except InvalidInput:
        return None
    return message_digest(message.role, text)


def _remember(kept: _StorableMessage, turn: int, conversation: Conversation) -> PlannedWrite:
    [arguments] = verbatim([kept.turn._replace(number=turn)], conversation.id)
    lasting = {"type": "episodic_event", "ttl": None} if kept.attached else {}
    return PlannedWrite("remember", arguments | lasting)


def _end(turn: int, conversation: Conversation) -> PlannedWrite:
    stored = conversation.turns[turn]
    place = {"conversation": conversation.id, "turn": turn, "role": stored.role}
    return PlannedWrite("end", {"subject": stored.speaker, "object": place}, None, REPLACED)


def _apply(change: _Change, conversation: Conversation) -> None:
    """Update `conversation` to what the ledger will hold once `change` is committed."""
    for turn, (_, parsed, digest) in change.messages.items():
        stored = StoredMessage(
            parsed.metadata.get("message_id"), digest, parsed.speaker, parsed.role
        )
        conversation.turns[turn], conversation.length = stored, max(conversation.length, turn)
    for turn in change.ended:
        conversation.turns[turn] = conversation.turns[turn]._replace(ended=True)
