"""Import mem0, which keeps current memories in a vector store and their edits in SQLite."""

import hashlib
import json
import pickle
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from ....ledger.base.times import BEGINNING, FOREVER, format_timestamp
from ....ledger.base.urls import check_postgres_url
from ....ledger.errors import InvalidInput, Unavailable
from ..files.sqlite import read_only, scratch_database
from ..model import (
    EarlierImports,
    Entry,
    Note,
    PlannedWrite,
    Skipped,
    Store,
    StoreContents,
    non_empty,
    parse_time,
    same_words,
)

# Each call yields the id and payload of every memory. A payload that is None is unreadable.
Memories = Callable[[], Iterable[tuple[str, Any] | Note]]

_DAY = timedelta(days=1)  # A memory lasts through its expiration date.
_OWNERS = ("user_id", "agent_id", "run_id")
# mem0's own fields in a stored payload. Every other field is kept as metadata.
_INTERNAL = {"data", "hash", "created_at", "updated_at", "text_lemmatized"}
# Fields that only `get_all` adds. In a payload, these names belong to the user's metadata.
_ADDED_BY_GET_ALL = {"id", "memory", "score"}
_CANNOT_TELL = [
    "mem0 has no steps, and does not record a memory being said again",
    "mem0 does not keep the words behind a memory, or when it was true",
    "mem0 forgets whose a deleted memory was",
]
_OVERWRITTEN = "mem0 overwrote the text, which is taken as a change at that time"
_DELETED = "mem0 deleted it, which is taken as its end at that time"
_AGAIN = "mem0 has the same text under another id"
_UNRECORDED = "mem0 has this text now, and its history does not say since when"
_ABSENT = "its memory was never deleted, yet is not among those given, so its owner is unknown"
_OWNER_FOUND = "an earlier import lacked this memory's owner, whose scope has it now"
# The default limits of `get_all`, in mem0 2 and in earlier versions.
_DEFAULT_LIMITS = (20, 100)

_SELECT_MEMORY_TABLES = """
SELECT table_schema, table_name FROM information_schema.columns
WHERE table_name = coalesce(%(table)s, table_name)
GROUP BY 1, 2 HAVING array_agg(column_name::text) @> '{id,vector,payload}' ORDER BY 1, 2
"""


def store(memories: Memories, history: Path | None) -> Store:
    """Return the importer for `memories` and, if it is given, the history database."""
    lacking = (
        [] if history else ["without mem0's history database, only its latest texts are known"]
    )
    return Store(
        "mem0",
        lambda earlier: _read(memories, history, earlier),
        _CANNOT_TELL + lacking,
        has_owners=True,
    )


def is_collection(name: str) -> bool:
    """Return whether a collection or table holds memories, and not mem0's own bookkeeping."""
    return name != "mem0migrations" and not name.endswith("_entities")


def in_qdrant(files: list[Path]) -> Iterator[tuple[str, Any]]:
    """Yield the id and payload of each memory in the files of a local Qdrant store."""
    for file in files:
        with read_only(file) as points:
            for key, point in points.execute("SELECT id, point FROM points"):
                try:
                    fields = _PlainUnpickler(BytesIO(point)).load().state["__dict__"]
                    yield str(fields["id"]), fields["payload"]
                except (
                    pickle.PickleError,
                    EOFError,
                    AttributeError,
                    LookupError,
                    TypeError,
                    ValueError,
                ):
                    yield str(key), None


def in_pgvector(url: str, table: str | None) -> Iterator[tuple[str, Any]]:
    """Yield the id and payload of each memory in `table`, or in the only table that fits."""
    url = check_postgres_url(url, "the URL of mem0's Postgres")
    try:
        with psycopg.connect(url, connect_timeout=10) as server:
            server.read_only = True
            found = server.execute(_SELECT_MEMORY_TABLES, {"table": table}).fetchall()
            found = [names for names in found if table or is_collection(names[1])]
            if len(found) != 1:
                listed = ", ".join(name for _, name in found) or "none"
                raise InvalidInput(
                    f"table: name the one with mem0's memories; that server has {listed}"
                )
            with server.cursor("memories") as rows:
                rows.execute(
                    sql.SQL("SELECT id::text, payload FROM {}").format(sql.Identifier(*found[0]))
                )
                yield from rows
    except psycopg.ProgrammingError as error:
        raise InvalidInput(
            f"mem0's table cannot be read: {error.diag.message_primary or 'the URL is faulty'}"
        ) from None
    except psycopg.Error as error:
        raise Unavailable(f"mem0's Postgres: {str(error).splitlines()[0]}") from None


def listed_in(row: object) -> list[Any] | None:
    """Return the memories in `row` if it is a reply of `get_all` or a page of one, else None."""
    listed = row.get("results", row.get("memories")) if isinstance(row, dict) else row
    return listed if isinstance(listed, list) else None


def in_export(rows: Iterable[Any]) -> Iterator[tuple[str, Any] | Note]:
    """Yield each memory in the JSON of `get_all`, and then a note if some may be missing."""
    found, total, goes_on, relations = 0, 0, False, False
    for row in rows:
        listed = listed_in(row)
        if listed is not None and isinstance(row, dict):
            total = max([total, *(n for n in map(row.get, ("count", "total")) if type(n) is int)])
            goes_on, relations = bool(row.get("next")), relations or bool(row.get("relations"))
        for found, memory in enumerate([row] if listed is None else listed, found + 1):  # noqa: B020
            if not isinstance(memory, dict) or not memory.get("id"):
                yield f"number {found}", None
                continue
            own = memory.pop("metadata", None)
            own = own if isinstance(own, dict) else {}
            stored = {name: v for name, v in memory.items() if name not in _ADDED_BY_GET_ALL}
            yield str(memory["id"]), own | stored | {"data": memory.get("memory")}
    if found < total or (goes_on and not total):
        has = f"{found:,} of {total:,} memories" if total else "a link to a next page"
        yield Note(f"this export is partial: it has {has}; import the other pages too")
    elif found in _DEFAULT_LIMITS and not total:
        yield Note(
            f"this export may be partial: it has exactly {found} memories, which is where get_all "
            "stops unless it is given a higher limit"
        )
    if relations:
        yield Note("the relations of mem0's graph are not read")


class _InertObject:
    """Stands in for every class that a pickle names, and only keeps the state that it is given."""

    def __init__(self, *arguments: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state


class _PlainUnpickler(pickle.Unpickler):
    """Reads the pickles of Qdrant's local mode without running any code that they name."""

    def find_class(self, module: str, name: str) -> type:
        return _InertObject


def _read(memories: Memories, history: Path | None, earlier: EarlierImports) -> StoreContents:
    """Copy the memories and their history to a temporary database, and yield their entries."""
    schema = """
        CREATE TABLE live (id TEXT PRIMARY KEY, owner TEXT, payload TEXT);
        CREATE TABLE edits (at TEXT, id TEXT, row TEXT);
        CREATE INDEX of_memory ON edits (id, at);"""
    with scratch_database(schema) as spool:
        for found in memories():
            if isinstance(found, Note):
                yield found
                continue
            memory, payload = found
            text = payload.get("data") if isinstance(payload, dict) else None
            if not isinstance(text, str) or not text.strip():
                yield Skipped(f"memory {memory}", "it has no id or no text")
            elif not spool.execute(
                "INSERT OR IGNORE INTO live VALUES (?, ?, ?)",
                (ascii(memory), ascii(_owner(payload)), _json([memory, payload])),
            ).rowcount:
                yield Skipped(f"memory {memory}", "its id comes twice")
        if history:
            with read_only(history) as edits:
                for row in map(dict, edits.execute("SELECT * FROM history ORDER BY rowid")):
                    at = parse_time(row.get("updated_at")) or parse_time(row.get("created_at"))
                    spool.execute(
                        "INSERT INTO edits VALUES (?, ?, ?)",
                        (
                            format_timestamp(at or BEGINNING),
                            ascii(str(row["memory_id"])),
                            _json(row),
                        ),
                    )
        replay = _HistoryReplay(spool, earlier)
        yield from chain(replay.edits(), replay.unrecorded(), replay.owners_found())


class _HistoryReplay:
    """Replays mem0's history as entries.

    mem0 tells memories apart by id, and the ledger tells them apart by text. So this class counts
    the ids that hold each text, and ends a fact only when the last of them lets go of it.
    """

    def __init__(self, spool: sqlite3.Connection, earlier: EarlierImports) -> None:
        self._spool = spool
        self._earlier = earlier
        self._holders: Counter[bytes] = Counter()
        self._earlier_owners: dict[str, str | None] = {}
        self._imported: tuple[str | None, dict[str, str]] | None = None

    def edits(self) -> StoreContents:
        """Yield an entry for each row of the history, in order of time."""
        rows = "SELECT row, payload FROM edits LEFT JOIN live USING (id) ORDER BY at, edits.rowid"
        absent: set[str] = set()
        for row, live in self._spool.execute(rows):
            edit, payload = json.loads(row), json.loads(live)[1] if live else {}
            memory, event = str(edit["memory_id"]), edit.get("event")
            old, new = edit.get("old_memory"), edit.get("new_memory")
            owner = _owner(payload) if live else self._owner_before(memory)
            at = parse_time(edit.get("updated_at")) or parse_time(edit.get("created_at"))
            if event not in ("ADD", "UPDATE", "DELETE") or not (old if event == "DELETE" else new):
                yield Skipped(
                    f"history row {edit.get('id')}", "it is no ADD, UPDATE or DELETE of a text"
                )
                continue
            if not live and not self._was_deleted(memory):
                absent.add(memory)
                if owner is None:
                    yield Skipped(f"history row {edit.get('id')}", _ABSENT)
                    continue
            # If the history starts after the memory was added, its first old text is added first.
            first = self._spool.execute(
                "SELECT row FROM edits WHERE id = ? ORDER BY at, rowid", [ascii(memory)]
            )
            if event != "ADD" and old and first.fetchone()[0] == row:
                yield self._entry(
                    owner,
                    memory,
                    memory,
                    parse_time(edit.get("created_at")) or at,
                    None,
                    old,
                    payload,
                )._replace(records=0)
            # The entry for a memory's first text has the memory's id as its key, whether that text
            # comes from the history or from the vector store.
            key = memory if event == "ADD" else f"{memory} {edit.get('id')}"
            entry = self._entry(
                owner, memory, key, at, old, None if event == "DELETE" else new, payload
            )
            # The row that gives a memory its current text also counts for the memory's own record.
            last = bool(new) and new == payload.get("data") and self._latest(memory) == row
            yield entry._replace(actor=edit.get("actor_id") or entry.actor, records=1 + last)
        if absent:
            yield Note(
                f"the memories given are partial: they lack {len(absent):,} that mem0's history "
                "has and never deleted; export all of them, for every user, and import again"
            )

    def unrecorded(self) -> StoreContents:
        """Yield an entry for each memory whose current text is not the last in its history."""
        payloads = (
            json.loads(live)[1] for (live,) in self._spool.execute("SELECT payload FROM live")
        )
        current = Counter(_text_key(_owner(payload), payload["data"]) for payload in payloads)
        for (live,) in self._spool.execute("SELECT payload FROM live ORDER BY owner, rowid"):
            memory, payload = json.loads(live)
            owner, text, last = _owner(payload), payload["data"], self._last_text(memory)
            if last == text:
                continue
            at = parse_time(payload.get("updated_at")) or parse_time(payload.get("created_at"))
            old = last or self._text_imported(owner, memory)
            if old is None or same_words(old, text):
                yield self._entry(owner, memory, memory, at, None, text, payload)
            else:
                self._holders[_text_key(owner, old)] = 1 + current[_text_key(owner, old)]
                entry = self._entry(owner, memory, f"{memory} {text} {at}", at, old, text, payload)
                yield entry._replace(
                    writes=[write._replace(inferred=_UNRECORDED) for write in entry.writes]
                )

    def owners_found(self) -> StoreContents:
        """Retract, from the scope for memories with no owner, those whose owner is now known."""
        moved = 0
        for fact in self._earlier.facts(None, {}):
            memory = ascii(str(fact.metadata.get("mem0_id")))
            live = self._spool.execute("SELECT payload FROM live WHERE id = ?", [memory]).fetchone()
            if fact.periods and live and _owner(json.loads(live[0])[1]):
                moved += 1
                retraction = PlannedWrite("retract", {"fact": fact}, None, _OWNER_FOUND)
                yield Entry(None, f"{fact.id} has an owner", None, [retraction], records=0)
        if moved:
            yield Note(
                f"the owners of {moved:,} texts under 'mem0 (no owner)' are now known, so those "
                "are retracted there; that scope's history keeps them until it is erased"
            )

    def _entry(
        self,
        owner: str | None,
        memory: str,
        key: str,
        at: Any,
        old: str | None,
        new: str | None,
        payload: dict[str, Any],
    ) -> Entry:
        """Build the entry for a memory whose text goes from `old` to `new`. Either may be None."""
        writes: list[PlannedWrite] = []
        if old:
            self._holders[_text_key(owner, old)] -= 1
        last_holder = bool(old) and self._holders[_text_key(owner, old)] <= 0
        if new:
            kept = {name: value for name, value in payload.items() if name not in _INTERNAL}
            arguments = {"text": new, "metadata": non_empty(**kept | {"mem0_id": memory})}
            expires = parse_time(payload.get("expiration_date"))
            if expires and expires < FOREVER - 2 * _DAY:
                arguments["valid_to"] = expires + _DAY
                if expires + _DAY <= (at or datetime.now(UTC)):
                    # It had expired when it was written, so it holds on its last day alone.
                    arguments["valid_from"] = expires
            if last_holder and old != new:
                writes.append(PlannedWrite("supersede", arguments, {"text": old}, _OVERWRITTEN))
            else:
                writes.append(
                    PlannedWrite(
                        "remember",
                        arguments,
                        None,
                        _AGAIN if self._holders[_text_key(owner, new)] > 0 else None,
                    )
                )
            self._holders[_text_key(owner, new)] = max(0, self._holders[_text_key(owner, new)]) + 1
        elif last_holder:
            writes.append(PlannedWrite("end", {"text": old}, None, _DELETED))
        return Entry(
            owner, key, at, writes, actor=payload.get("actor_id") or payload.get("agent_id")
        )

    def _latest(self, memory: str) -> str | None:
        rows = "SELECT row FROM edits WHERE id = ? ORDER BY at DESC, rowid DESC LIMIT 1"
        return next((row for (row,) in self._spool.execute(rows, [ascii(memory)])), None)

    def _was_deleted(self, memory: str) -> bool:
        return json.loads(self._latest(memory) or "{}").get("event") == "DELETE"

    def _last_text(self, memory: str) -> str | None:
        return json.loads(self._latest(memory) or "{}").get("new_memory")

    def _owner_before(self, memory: str) -> str | None:
        """Return the owner that an earlier import recorded for a memory that mem0 no longer has."""
        if memory not in self._earlier_owners:
            self._earlier_owners[memory] = self._earlier.owner_with(memory)
        return self._earlier_owners[memory]

    def _text_imported(self, owner: str | None, memory: str) -> str | None:
        """Return the text that earlier imports last stored for `memory`."""
        if self._imported is None or self._imported[0] != owner:
            self._imported = owner, self._earlier.last_said(owner, "mem0_id")
        return self._imported[1].get(memory)


def _owner(payload: dict[str, Any]) -> str | None:
    return next((str(payload[name]) for name in _OWNERS if payload.get(name)), None)


def _text_key(owner: str | None, text: object) -> bytes:
    """Return the key under which the ids that hold an owner's text are counted."""
    return hashlib.sha256(_json([owner, str(text).strip()]).encode()).digest()[:12]


def _json(value: object) -> str:
    return json.dumps(value, default=str)
