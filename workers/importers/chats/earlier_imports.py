"""The conversations that earlier imports left in a scope, so that a new one adds only the rest."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ....ledger.base.disk_cache import DiskCache
from ....ledger.model.conversations import is_message
from ....ledger.model.results import Commit
from .markup import shown_text

_ERASED = "erased"


class Stored(NamedTuple):
    """A message in the ledger. `clean` is false if its text still has an app's markers."""

    message_id: object
    digest: str
    speaker: str
    role: str
    clean: bool = True
    ended: bool = False  # By an import, which found that it had been edited away.


@dataclass
class Conversation:
    """`id` is the one in its facts' objects, and `chat_id` the one that its file gave it."""

    id: str
    chat_id: str | None
    turns: dict[int, Stored] = field(default_factory=dict)
    length: int = 0  # The highest turn, even if that message has been erased.
    erased: list[datetime] = field(default_factory=list)  # When each erased message was said.
    commits: list[int] = field(default_factory=list)  # Those that have a source to extract from.

    def digests(self) -> list[str]:
        turns = map(self.turns.get, range(1, self.length + 1))
        return [stored.digest if stored else _ERASED for stored in turns]


def message_digest(role: str, text: str) -> str:
    return _digest(role, unicodedata.normalize("NFC", text))


class ImportedChats:
    """Finds an app's conversation by its id, and any other by the messages that it starts with."""

    def __init__(self, commits: Iterable[Commit]) -> None:
        self._by_id = DiskCache[Conversation](1_000)
        # Of a commit whose messages are all erased, only the step and their times are left.
        self._erased_by_step = DiskCache[list[datetime]]()
        self._by_content = DiskCache[list[str]]()  # Ids, by the digest of all their messages.
        self._beginnings = DiskCache[str]()  # An id, by the digest of some first messages.
        self._reserved = DiskCache[int]()
        self._gaps: set[frozenset[int]] = set()  # Each way in which turns have been erased.
        for commit in commits:
            self._take_in(commit)
        for conversation in self._by_id.values():
            self.save(conversation)

    @property
    def any_without_id(self) -> bool:
        return any(each.chat_id is None for each in self._by_id.values())

    def get(self, conversation_id: str) -> Conversation | None:
        return self._by_id.get(conversation_id)

    def erased_under(self, step: str | None) -> list[datetime]:
        return self._erased_by_step.get(step, []) if step else []

    def save(self, conversation: Conversation) -> None:
        """Let later conversations of this import find `conversation` as it is now."""
        self._by_id[conversation.id] = conversation
        digests = conversation.digests()
        self._gaps.add(frozenset(n for n, digest in enumerate(digests) if digest == _ERASED))
        *beginnings, whole = _running(conversation.chat_id, digests)
        self._beginnings.update(dict.fromkeys(beginnings, conversation.id))
        self._by_content.setdefault(whole, []).append(conversation.id)

    def reserve(self, digests: Sequence[str]) -> None:
        """Keep a conversation with no id for the one in the file that is just like it."""
        for running in self._readings(None, digests):
            if running[-1] in self._by_content:
                self._reserved[running[-1]] = self._reserved.get(running[-1], 0) + 1

    def claim(self, chat_id: str | None, digests: Sequence[str]) -> Conversation | None:
        """The conversation of which this is the same, a shorter or a longer version.

        A file may hold the same words twice, so one with no id is handed out only once.
        """
        readings = list(self._readings(chat_id, digests))
        for running in readings:
            if ids := self._by_content.get(running[-1]):
                self._reserved[running[-1]] = max(0, self._reserved.get(running[-1], 0) - 1)
                return self._by_id[ids.pop() if chat_id is None else ids[-1]]
        for length in reversed(range(len(digests) - 1)):
            for digest in (running[length] for running in readings):
                if len(ids := self._by_content.get(digest, ())) > self._reserved.get(digest, 0):
                    return self._by_id[ids.pop()]
        longer = (self._beginnings.get(running[-1]) for running in readings)
        return next((self._by_id[found] for found in longer if found), None)

    def _readings(self, chat_id: str | None, digests: Sequence[str]) -> Iterator[list[str]]:
        """The running digests of these messages, for each way in which some may be erased."""
        for gaps in sorted(self._gaps, key=len):
            if not gaps.issuperset(range(len(digests))):
                yield _running(
                    chat_id, [_ERASED if n in gaps else d for n, d in enumerate(digests)]
                )

    def _take_in(self, commit: Commit) -> None:
        said = [write for write in commit.writes if write.op == "remember"]
        erased = [write.said_at for write in said if write.fact.erased]
        if not (left := [write for write in commit.writes if is_message(write.fact)]):
            self._erased_by_step.setdefault(commit.step or "", []).extend(erased)
            return
        first = left[0].fact
        conversation = self._by_id.setdefault(
            name := str(first.object["conversation"]),
            Conversation(name, first.metadata.get("conversation_id")),
        )
        conversation.erased += erased
        conversation.commits += [commit.seq] if isinstance(commit.source, list) else []
        for write in left:
            claim, turn, role = write.fact, write.fact.object["turn"], write.fact.object["role"]
            if write.op == "remember":
                attached = "attachment" in claim.metadata
                text = claim.text if attached else shown_text(claim.text, role)
                conversation.turns[turn] = Stored(
                    claim.metadata.get("message_id"),
                    message_digest(role, text),
                    str(claim.subject),
                    role,
                    clean=text == claim.text,
                )
            elif turn in conversation.turns:
                conversation.turns[turn] = conversation.turns[turn]._replace(ended=True)
            conversation.length = max(conversation.length, turn)
        for write in reversed(said):
            if not write.fact.erased:
                last = write.fact.object["turn"] + said[-1].n - write.n
                conversation.length = max(conversation.length, last)
                break


def _running(chat_id: str | None, digests: Iterable[str]) -> list[str]:
    """A digest of the first message, of the first two, and so on."""
    found = [json.dumps(chat_id)]
    for digest in digests:
        found.append(_digest(found[-1], digest))
    return found[1:]


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]
