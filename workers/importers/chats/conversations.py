"""Importing conversations: each is a commit of its messages, less those that the scope has."""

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
from ..model import Earlier, Entry, Found, Note, Said, Skipped, Store, label, moment, present
from .earlier_imports import Conversation, ImportedChats, Stored, message_digest
from .formats import APPS, REPLACED, Chat, Message, read_chat
from .markup import shown_text

_KINDS = (*APPS, "sharegpt", "openai")
_UNDATED = ["a message that states no time has that of the one before it, or else the import's"]
_NO_TEXT = "it has no text"


class _Kept(NamedTuple):
    """A message that can be stored. `said` is its form in the commit's source."""

    said: dict[str, Any]
    turn: Turn
    digest: str

    @property
    def attached(self) -> bool:
        return "attachment" in self.turn.metadata


def store(kind: str, name: str, rows: Callable[[], Iterable[Any]]) -> Store:
    def read(earlier: Earlier) -> Found:
        imported = ImportedChats(earlier.commits_from(_KINDS))
        if kind not in APPS and imported.any_without_id:
            for chat in filter(None, map(read_chat, rows())):
                if chat.id is None and (kept := _keep(chat, "")[0]):
                    imported.reserve([each.digest for each in kept])
        for n, row in enumerate(rows(), 1):
            if not (chat := read_chat(row)):
                yield Skipped(f"conversation {n}", f"it is not in the format of the others, {kind}")
                continue
            kept, told = _keep(chat, place := f"{name} {n}")
            yield from told if chat.messages else [Skipped(f"conversation {n}", "it is empty")]
            yield from _entries(chat, place, kept, imported, earlier) if kept else ()

    return Store(kind, read, [] if kind in APPS else _UNDATED, has_conversations=True)


def _keep(chat: Chat, place: str) -> tuple[list[_Kept], list[Skipped | Note]]:
    """The messages to store, and what the report must say of the others."""
    kept: list[_Kept] = []
    told: list[Skipped | Note] = []
    for n, message in enumerate(chat.messages, 1):
        record = f"message {message.id or n} of {chat.id or place}"
        try:
            at = _time(message.at)
        except InvalidInput as error:
            at = None
            told.append(Note(f"{record} is imported without its {error}"))
        try:
            kept.append(_check(chat, message, at or (kept[-1].turn.said_at if kept else chat.at)))
        except InvalidInput as error:
            told.append(Skipped(record, str(error)))
    return kept, told


def _title(chat: Chat) -> object:
    """A title that cannot be stored as it is must not cost the messages that carry it."""
    try:
        return check_json(chat.title, "title")
    except InvalidInput:
        return label(str(chat.title))


def _time(given: object) -> datetime | None:
    if (at := moment(given)) or not isinstance(given, str) or not given.strip():
        return at
    return Calendar().read(given, "time")


def _check(chat: Chat, message: Message, at: datetime | None) -> _Kept:
    """The message as it is to be stored. For any other, raises `InvalidInput` with the reason."""
    if message.left_out:
        raise InvalidInput(message.left_out)
    text = text_of(message.content, "content").strip()
    if not (text := text if message.attachment else shown_text(text, message.role)):
        raise InvalidInput(_NO_TEXT)
    if message.role not in ("user", "assistant"):
        raise InvalidInput(f"its role is {excerpt(message.role)[1:-1]}")
    check_words(text, "content")
    ids = present(conversation_id=chat.id, message_id=message.id, title=_title(chat))
    said = present(
        role=message.role,
        name=message.name,
        content=text,
        said_at=at and format_timestamp(at),
        metadata=ids | present(attachment=message.attachment),
    )
    [turn] = read_turns(said, None, Calendar())
    return _Kept(check_json(said, "message"), turn, message_digest(turn.role, text))


def _entries(
    chat: Chat, place: str, kept: list[_Kept], imported: ImportedChats, earlier: Earlier
) -> Iterator[Entry | Note]:
    step = (chat.title if isinstance(chat.title, str) else None) or chat.id
    # The key and an app's conversation id are stored, so their spelling must never change.
    unique = chat.id
    if chat.kind in APPS and chat.id:
        name = hashlib.sha256(ascii(chat.id).encode()).hexdigest()[:32]
        conversation = imported.get(name) or Conversation(name, chat.id)
        erased = [*conversation.erased, *imported.erased_under(label(step))]
        change = _compare(chat, kept, conversation, erased)
    else:
        unique = json.dumps([chat.id or place, [each.said for each in kept]])
        found = imported.claim(chat.id, [each.digest for each in kept])
        conversation = found or Conversation(earlier.new_id(unique), chat.id)
        added = dict(enumerate(kept[conversation.length :], conversation.length + 1))
        gaps = {*range(1, min(conversation.length, len(kept)) + 1)} - conversation.turns.keys()
        change = _Change(added, [], len(gaps))

    said = [each.said for each in change.said.values()]
    key = [conversation.id, [*change.said], change.ended] if conversation.length else unique
    writes = [_remember(each, turn, conversation) for turn, each in change.said.items()]
    writes += (_end(turn, conversation) for turn in change.ended)
    times = [each.turn.said_at for each in kept]
    times += (moment(message.at) for message in chat.messages if change.ended)
    yield Entry(
        None,
        json.dumps([key, said]),
        max(filter(None, times), default=None),
        writes,
        step,
        # The chat model reads the source, and must not take a file's text for the user's own words.
        source=[each.said for each in change.said.values() if not each.attached] or None,
        records=len(said),
        already=len(kept) - len(said),
        earlier_commits=tuple(conversation.commits),
    )
    if change.erased:
        yield Note(f"the erased messages of {excerpt(chat.id or place)} are not imported again")
    if writes and chat.id:  # It may come again in this run, from a later export in the same folder.
        _apply(change, conversation)
        imported.save(conversation)


class _Change(NamedTuple):
    """The messages to write, by turn; the turns to end; and how many messages stay erased."""

    said: dict[int, _Kept]
    ended: list[int]
    erased: int


def _compare(
    chat: Chat, kept: list[_Kept], conversation: Conversation, erased: list[datetime]
) -> _Change:
    """What has changed in an app's conversation. A message is known by its id or its words."""
    turns: dict[str, list[int]] = defaultdict(list)
    for turn, stored in sorted(conversation.turns.items(), key=lambda item: item[1].ended):
        turns[str(stored.message_id or stored.digest)].append(turn)
    said: dict[int, _Kept] = {}
    new: list[tuple[_Kept, bool]] = []  # With whether it had been edited away.
    unmatched = Counter[datetime | None](erased)
    for each in kept:
        if same := turns[str(each.turn.metadata.get("message_id") or each.digest)]:
            stored = conversation.turns[turn := same.pop(0)]
            if stored.ended:
                new.append((each, True))
            elif stored.digest != each.digest or not stored.clean:
                said[turn] = each
        elif unmatched[at := each.turn.said_at or next(iter(+unmatched), None)] > 0:
            unmatched[at] -= 1
        else:
            new.append((each, False))

    others = (m for m in chat.messages if m.left_out == REPLACED or m.id)
    gone = (turn for m in others for turn in turns[str(m.id or _digest_of(m))])
    ended = sorted({turn for turn in gone if not conversation.turns[turn].ended})
    # An older export, which lacks the later version, does not bring the earlier one back.
    added = (each for each, was_ended in new if ended or not was_ended)
    said |= enumerate(added, conversation.length + 1)
    return _Change(said, ended, len(erased) - unmatched.total())


def _digest_of(message: Message) -> str | None:
    try:
        text = shown_text(text_of(message.content, "content"), message.role)
    except InvalidInput:
        return None
    return message_digest(message.role, text)


def _remember(kept: _Kept, turn: int, conversation: Conversation) -> Said:
    [arguments] = verbatim([kept.turn._replace(number=turn)], conversation.id)
    lasting = {"type": "episodic_event", "ttl": None} if kept.attached else {}
    return Said("remember", arguments | lasting)


def _end(turn: int, conversation: Conversation) -> Said:
    stored = conversation.turns[turn]
    place = {"conversation": conversation.id, "turn": turn, "role": stored.role}
    return Said("end", {"subject": stored.speaker, "object": place}, None, REPLACED)


def _apply(change: _Change, conversation: Conversation) -> None:
    for turn, (_, said, digest) in change.said.items():
        stored = Stored(said.metadata.get("message_id"), digest, said.speaker, said.role)
        conversation.turns[turn], conversation.length = stored, max(conversation.length, turn)
    for turn in change.ended:
        conversation.turns[turn] = conversation.turns[turn]._replace(ended=True)
