"""Import temporalmemai, which has one SQLite table with a row for each memory as it is now."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

from ....ledger.model.results import Fact
from ..files.sqlite import read_only
from ..model import (
    EarlierImports,
    Entry,
    PlannedWrite,
    Skipped,
    Store,
    StoreContents,
    non_empty,
    parse_time,
    same_words,
)

COLUMNS = {"user_id", "memory", "slot", "supersedes", "valid_until"}

_CANNOT_TELL = [
    "temporalmemai does not record when a memory was retired, or its text before an update",
    "temporalmemai has no steps, and does not keep the words behind a memory",
]
_RETIRED = "temporalmemai has it as {} and does not say since when, so it ends at this import"
_UPDATED = "temporalmemai overwrote the text, which is taken as a change at that time"


def store(path: Path) -> Store:
    """Return the importer for the SQLite file at `path`. Each user is an owner."""

    def read(earlier: EarlierImports) -> StoreContents:
        with read_only(path) as database:
            rows = map(
                dict, database.execute("SELECT * FROM memories ORDER BY user_id, created_at")
            )
            for user, own in groupby(rows, key=lambda row: str(row["user_id"])):
                yield from _entries(user, list(own), earlier.facts(user, {}))

    return Store("temporalmemai", read, _CANNOT_TELL, has_owners=True)


def _entries(user: str, rows: list[dict[str, Any]], imported: list[Fact]) -> StoreContents:
    """Yield the entries for one user's rows. `imported` holds the facts of earlier imports."""
    by_id = {row["id"]: row for row in rows}
    before = {f.metadata.get("temporalmemai_id"): f for f in imported if f.status == "active"}
    importable = (row for row in rows if not _ends_before_it_starts(row))
    replaced = {old for row in importable for old in _superseded_ids(row) if old != row["id"]}
    active_claims = [_claim(row) for row in rows if row["status"] == "active"]
    for row in rows:
        memory, at, until = row["id"], parse_time(row["created_at"]), parse_time(row["valid_until"])
        if _ends_before_it_starts(row):
            yield Skipped(f"memory {memory}", "it ends before it starts")
            continue
        kept = non_empty(
            temporalmemai_id=memory, **{n: row.get(n) for n in ("kind", "source_turn_id")}
        )
        arguments = _claim(row) | non_empty(type=row["type"], confidence=row["confidence"])
        arguments |= {
            "valid_to": until or "forever",
            "metadata": non_empty(**kept, extra=_parsed(row["extra"])),
        }
        olds = [
            _claim(by_id[old]) for old in _superseded_ids(row) if old in by_id and old != memory
        ]
        writes = [PlannedWrite("remember", arguments)]
        if olds:
            writes = [PlannedWrite("supersede", arguments, olds[0])]
            writes += (
                PlannedWrite("end", old) for old in olds[until is None :] if old != _claim(row)
            )
        elif (was := before.get(memory)) and not same_words(was.text, str(row["memory"])):
            writes = [
                PlannedWrite("supersede", arguments, _claim(row) | {"text": was.text}, _UPDATED)
            ]
        yield Entry(user, f"{memory} {row['created_at']}", at, writes)
        if (
            row["status"] in ("archived", "deleted")
            and memory not in replaced
            and _claim(row) not in active_claims
        ):
            ending = PlannedWrite("end", _claim(row), None, _RETIRED.format(row["status"]))
            yield Entry(user, f"{memory} {row['created_at']} retired", None, [ending], records=0)


def _ends_before_it_starts(row: dict[str, Any]) -> bool:
    at, until = parse_time(row["created_at"]), parse_time(row["valid_until"])
    return bool(at and until and until <= at)


def _claim(row: dict[str, Any]) -> dict[str, Any]:
    return non_empty(subject="user", predicate=row["slot"], text=row["memory"])


def _superseded_ids(row: dict[str, Any]) -> list[str]:
    """Return the ids of the memories that `row` supersedes."""
    listed = _parsed(row["supersedes"])
    return list(map(str, listed)) if isinstance(listed, list) else []


def _parsed(text: object) -> Any:
    """Parse a column that should hold JSON, and return its text unchanged if it does not."""
    try:
        return json.loads(str(text)) if text else None
    except (ValueError, RecursionError):
        return text
