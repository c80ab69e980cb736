"""Storing a conversation word for word, and recognising it when it is sent again under its key.

Its messages share a random id, since one derived from the key would confirm a guess at that key
after an erasure. The key's fingerprint, which an erasure removes, covers a derived id instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from ...base.times import Calendar
from ...base.validation import check_words
from ...model.commands import Command, make_command
from ...model.conversations import Turn, conversation_id, is_message, verbatim
from ...store.hydration import read_commits
from ...store.idempotency_keys import find_key
from ..open_commit import OpenCommit


@dataclass
class _KeyedMessage(Command):
    """A message that is stored under a random id, and fingerprinted as `as_keyed`."""

    as_keyed: Command | None = None

    def fingerprint(self) -> str:
        return (self.as_keyed or super()).fingerprint()


def write_transcript(
    pending: OpenCommit,
    turns: list[Turn],
    calendar: Calendar,
    key: str | None,
    shared: dict[str, Any],
) -> None:
    """Give `pending` a write for each turn. `shared` has the arguments that all of them get."""
    commit = pending.writer.commit
    writes = verbatim(turns, conversation_id(None), shared["said_at"] or commit.recorded_at)
    if key and pending.repeats:
        # How long a message lasts may be read differently by now, and a repeat is still a repeat.
        ttls = dict(_stored_lifetimes(pending, key))
        for write in writes:
            ttl = ttls.get((write["object"]["turn"], check_words(write["text"], "text")))
            write.update(ttl=ttl, type="temp_state" if ttl else "episodic_event")
    requests = [make_command("remember", commit.actor, calendar, shared | w) for w in writes]
    pending.only(*(_keyed(command, key) if key else command for command in requests))


def _keyed(command: Command, key: str) -> Command:
    place = command.object | {"conversation": conversation_id(key)}
    return _KeyedMessage(**vars(command), as_keyed=replace(command, object=place))


def _stored_lifetimes(pending: OpenCommit, key: str) -> Iterator[tuple[tuple[int, str], timedelta]]:
    """The turn, text and `ttl` of each message that has one, in the commit that has `key`."""
    session, head = pending.writer.session, pending.writer.head
    used = find_key(session, head, key)
    for commit in read_commits(session, head, used.seq - 1, used.seq) if used else ():
        for write in commit.writes:
            fact, end = write.fact, write.valid_to
            if is_message(fact) and fact.type == "temp_state" and isinstance(end, datetime):
                yield (fact.object["turn"], fact.text), end - write.said_at
