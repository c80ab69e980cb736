"""Import mem0, which keeps current memories in a vector store and their edits in SQLite."""

import hashlib
import json
import pickle
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any

from ....ledger.base.times import BEGINNING, TICK, format_timestamp
from ....ledger.model.mem0_memories import (
    ID,
    OWNERS,
    expiry_of,
    is_mem0_memory,
    metadata_of,
    owner_of,
    slot_of,
)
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
from .postgres import Table

# Each call yields the id and payload of every memory. A payload that is None is unreadable.
Memories = Callable[[], Iterable[tuple[str, Any] | Note]]

COLUMNS = ("id", "vector", "payload")

# mem0's own fields in a stored payload. Every other field is kept as metadata.
_INTERNAL = {"data", "hash", "created_at", "updated_at", "text_lemmatized"}
_OF_MEM0 = {*OWNERS, "actor_id", "role", "created_at", "updated_at"}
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


def in_pgvector(table: Table) -> Iterator[tuple[str, Any]]:
    """Yield the id and payload of each memory in a table that has `COLUMNS`."""
    return table.rows("SELECT id::text, payload FROM {}")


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
                (ascii(memory), ascii(owner_of(payload)), _json([memory, payload])),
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

    Each memory has a slot of its own. But the first release stored memories as bare texts, and a
    scope that has those goes on in that way. There, two ids may hold one fact. So this class counts
    the ids that hold each text, and ends a fact only when the last of them lets go of it.
    """

    def __init__(self, spool: sqlite3.Connection, earlier: EarlierImports) -> None:
        self._spool = spool
        self._earlier = earlier
        self._holders: Counter[bytes] = Counter()
        self._earlier_owners: dict[str, str | None] = {}
        self._ids: dict[bytes, set[str]] = defaultdict(set)
        self._bare: dict[str | None, bool] = {}
        self._ends: dict[str, datetime] = {}  # Of the memories that expire.
        self._imported: tuple[str | None, dict[str, str]] | None = None

    def edits(self) -> StoreContents:
        """Yield an entry for each row of the history, in order of time."""
        rows = "SELECT row, payload FROM edits LEFT JOIN live USING (id) ORDER BY at, edits.rowid"
        absent: set[str] = set()
        for row, live in self._spool.execute(rows):
            edit, payload = json.loads(row), json.loads(live)[1] if live else {}
            memory, event = str(edit["memory_id"]), edit.get("event")
            old, new = edit.get("old_memory"), edit.get("new_memory")
            owner = owner_of(payload) if live else self._owner_before(memory)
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
        current = Counter(_text_key(owner_of(payload), payload["data"]) for payload in payloads)
        for (live,) in self._spool.execute("SELECT payload FROM live ORDER BY owner, rowid"):
            memory, payload = json.loads(live)
            owner, text, last = owner_of(payload), payload["data"], self._last_text(memory)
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
            memory = ascii(str(fact.metadata.get(ID)))
            live = self._spool.execute("SELECT payload FROM live WHERE id = ?", [memory]).fetchone()
            if fact.periods and live and owner_of(json.loads(live[0])[1]):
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
        plan = self._as_bare_text if self._has_bare_texts(owner) else self._in_its_slot
        writes = plan(owner, memory, at, old, new, payload)
        actor = payload.get("actor_id") or payload.get("agent_id")
        return Entry(owner, key, at, writes, actor=actor)

    def _in_its_slot(
        self, owner: str | None, memory: str, at: Any, old: Any, new: Any, payload: dict[str, Any]
    ) -> list[PlannedWrite]:
        start, slot, end = at or datetime.now(UTC), slot_of(memory), expiry_of(payload)
        old_end = self._ends.pop(memory, None)
        # One that has expired gives up its last instant, and so counts as ended too.
        until = {"at": old_end - TICK} if old_end and old_end <= start else {}
        twins = self._ids[_text_key(owner, old)] if old else set()
        twins.discard(memory)
        if not new and not old_end and (twin := min(twins - self._ends.keys(), default=None)):
            # What it said still holds, under that other id.
            same = slot_of(twin) | {"text": old}
            return [PlannedWrite("supersede", same, slot | {"text": old}, _AGAIN)]
        if not new:
            return [PlannedWrite("end", slot | {"text": old} | until, None, _DELETED)]
        kept = {name: value for name, value in payload.items() if name not in _INTERNAL}
        self._ids[_text_key(owner, new)].add(memory)
        kept |= {"created_at": payload.get("created_at"), "updated_at": at and at.isoformat()}
        kept = {k: value for k, value in kept.items() if value is not None or k not in _OF_MEM0}
        metadata = metadata_of(memory, str(new), kept)
        arguments = slot | {"text": new, "exclusive": True, "metadata": metadata}
        if end:  # One that had expired when it was written holds for an instant.
            self._ends[memory] = end = max(end, start + TICK)
            arguments |= {"valid_from": start, "valid_to": end}
        # What a fact with an end displaces would come back, so there the old one is ended first.
        if old and (end or old_end):
            ending = PlannedWrite("end", slot | {"text": old} | until, None, _OVERWRITTEN)
            return [ending, PlannedWrite("remember", {"valid_to": "forever"} | arguments)]
        if old and old != new:
            return [PlannedWrite("supersede", arguments, slot | {"text": old}, _OVERWRITTEN)]
        return [PlannedWrite("remember", arguments)]

    def _as_bare_text(
        self, owner: str | None, memory: str, at: Any, old: Any, new: Any, payload: dict[str, Any]
    ) -> list[PlannedWrite]:
        if old:
            self._holders[_text_key(owner, old)] -= 1
        last_holder = bool(old) and self._holders[_text_key(owner, old)] <= 0
        if not new:
            return [PlannedWrite("end", {"text": old}, None, _DELETED)] * last_holder
        kept = {name: value for name, value in payload.items() if name not in _INTERNAL}
        arguments = {"text": new, "metadata": non_empty(**kept | {ID: memory})}
        if end := expiry_of(payload):
            arguments["valid_to"] = end
            if end <= (at or datetime.now(UTC)):
                # It had expired when it was written, so it holds on its last day alone.
                arguments["valid_from"] = end - timedelta(days=1)
        holders = max(0, self._holders[_text_key(owner, new)])
        self._holders[_text_key(owner, new)] = holders + 1
        if last_holder and old != new:
            return [PlannedWrite("supersede", arguments, {"text": old}, _OVERWRITTEN)]
        return [PlannedWrite("remember", arguments, None, _AGAIN if holders else None)]

    def _has_bare_texts(self, owner: str | None) -> bool:
        """Look at the owner's scope once, and also note when its memories expire."""
        if owner not in self._bare:
            stored = [fact for fact in self._earlier.facts(owner, {}) if ID in fact.metadata]
            self._bare[owner] = any(f.subject is None and f.object is None for f in stored)
            for fact in filter(is_mem0_memory, stored):
                if fact.status in ("active", "expired") and (end := fact.periods[-1].valid_to):
                    self._ends.setdefault(str(fact.predicate), end)
        return self._bare[owner]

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
            self._imported = owner, self._earlier.last_said(owner, ID)
        return self._imported[1].get(memory)


def _text_key(owner: str | None, text: object) -> bytes:
    """Return the key under which the ids that hold an owner's text are counted."""
    return hashlib.sha256(_json([owner, str(text).strip()]).encode()).digest()[:12]


def _json(value: object) -> str:
    return json.dumps(value, default=str)
