"""Index the conversations that earlier imports left in a scope, so that only the rest is added."""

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


class StoredMessage(NamedTuple):
    """A message that is in the ledger. `clean` is false if its text still has an app's markers."""

    message_id: object
    digest: str
    speaker: str
    role: str
    clean: bool = True
    # Whether an import ended the message, having found that an edit replaced it.
    ended: bool = False


@dataclass
class Conversation:
    """A conversation as the ledger has it.

    Attributes:
        id: The conversation's id in the objects of its facts.
        chat_id: The id that the imported file gave the conversation, if any.
        turns: The messages that have not been erased, by turn number.
        length: The highest turn number, even if that message has been erased.
        erased: When each erased message was said.
        commits: The conversation's commits that have a source to extract facts from.
    """

    id: str
    chat_id: str | None
    turns: dict[int, StoredMessage] = field(default_factory=dict)
    length: int = 0
    erased: list[datetime] = field(default_factory=list)
    commits: list[int] = field(default_factory=list)

    def digests(self) -> list[str]:
        """List the digest of each message in order, with a placeholder for an erased one."""
        turns = map(self.turns.get, range(1, self.length + 1))
        return [stored.digest if stored else _ERASED for stored in turns]


def message_digest(role: str, text: str) -> str:
    """Return a digest that identifies a message by its role and its text."""
    return _digest(role, unicodedata.normalize("NFC", text))


class ImportedChats:
    """Finds a stored conversation by its id, or else by the messages that it starts with."""

    def __init__(self, commits: Iterable[Commit]) -> None:
        self._by_id = DiskCache[Conversation](1_000)
        # Of a commit whose messages are all erased, only the step and their times are left.
        self._erased_by_step = DiskCache[list[datetime]]()
        # Conversation ids, by the digest of all their messages.
        self._by_content = DiskCache[list[str]]()
        # A conversation id, by the digest of each shorter run of its first messages.
        self._beginnings = DiskCache[str]()
        # For each digest in `_by_content`, how many exact matches are still to come in the file.
        self._reserved = DiskCache[int]()
        # Each set of positions at which some conversation has erased messages.
        self._gaps: set[frozenset[int]] = set()
        for commit in commits:
            self._index_commit(commit)
        for conversation in self._by_id.values():
            self.save(conversation)

    @property
    def any_without_id(self) -> bool:
        """Whether any stored conversation came from a file that gave it no id."""
        return any(each.chat_id is None for each in self._by_id.values())

    def get(self, conversation_id: str) -> Conversation | None:
        return self._by_id.get(conversation_id)

    def erased_under(self, step: str | None) -> list[datetime]:
        """Return the times of the messages in fully erased commits with this step."""
        return self._erased_by_step.get(step, []) if step else []

    def save(self, conversation: Conversation) -> None:
        """Let later conversations of this import find `conversation` as it is now."""
        self._by_id[conversation.id] = conversation
        digests = conversation.digests()
        self._gaps.add(frozenset(n for n, digest in enumerate(digests) if digest == _ERASED))
        *beginnings, complete = _running_digests(conversation.chat_id, digests)
        self._beginnings.update(dict.fromkeys(beginnings, conversation.id))
        self._by_content.setdefault(complete, []).append(conversation.id)

    def reserve(self, digests: Sequence[str]) -> None:
        """Set aside a stored conversation with no id for the file's one that matches it exactly."""
        for running in self._readings(None, digests):
            if running[-1] in self._by_content:
                self._reserved[running[-1]] = self._reserved.get(running[-1], 0) + 1

    def claim(self, chat_id: str | None, digests: Sequence[str]) -> Conversation | None:
        """Find the stored conversation of which these messages are a copy, a start or an extension.

        A file may hold the same conversation twice, so a stored one with no id is matched only
        once.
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
        """Yield the running digests of these messages, once for each known set of erased turns."""
        for gaps in sorted(self._gaps, key=len):
            if not gaps.issuperset(range(len(digests))):
                yield _running_digests(
                    chat_id, [_ERASED if n in gaps else d for n, d in enumerate(digests)]
                )

    def _index_commit(self, commit: Commit) -> None:
        """Add the messages of one earlier commit to the index."""
        remembered = [write for write in commit.writes if write.op == "remember"]
        erased = [write.said_at for write in remembered if write.fact.erased]
        if not (remaining := [write for write in commit.writes if is_message(write.fact)]):
            self._erased_by_step.setdefault(commit.step or "", []).extend(erased)
            return
        first = remaining[0].fact
        conversation = self._by_id.setdefault(
            name := str(first.object["conversation"]),
            Conversation(name, first.metadata.get("conversation_id")),
        )
        conversation.erased += erased
        conversation.commits += [commit.seq] if isinstance(commit.source, list) else []
        for write in remaining:
            claim, turn, role = write.fact, write.fact.object["turn"], write.fact.object["role"]
            if write.op == "remember":
                attached = "attachment" in claim.metadata
                text = claim.text if attached else shown_text(claim.text, role)
                conversation.turns[turn] = StoredMessage(
                    claim.metadata.get("message_id"),
                    message_digest(role, text),
                    str(claim.subject),
                    role,
                    clean=text == claim.text,
                )
            elif turn in conversation.turns:
                conversation.turns[turn] = conversation.turns[turn]._replace(ended=True)
            conversation.length = max(conversation.length, turn)
        # Erased messages at the end of the commit have lost their turn numbers, which are counted
        # on from the last message that is left.
        for write in reversed(remembered):
            if not write.fact.erased:
                last = write.fact.object["turn"] + remembered[-1].n - write.n
                conversation.length = max(conversation.length, last)
                break


def _running_digests(chat_id: str | None, digests: Iterable[str]) -> list[str]:
    """Return a digest of the first message, one of the first two messages, and so on."""
    found = [json.dumps(chat_id)]
    for digest in digests:
        found.append(_digest(found[-1], digest))
    return found[1:]


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]
