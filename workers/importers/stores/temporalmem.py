"""temporalmemai: one SQLite table, with a row for each memory as it is now."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

from ....ledger.model.results import Fact
from ..files.sqlite import read_only
from ..model import Earlier, Entry, Found, Said, Skipped, Store, moment, present, same_words

COLUMNS = {"user_id", "memory", "slot", "supersedes", "valid_until"}

_CANNOT_TELL = [
    "temporalmemai does not record when a memory was retired, or its text before an update",
    "temporalmemai has no steps, and does not keep the words behind a memory",
]
_RETIRED = "temporalmemai has it as {} and does not say since when, so it ends at this import"
_UPDATED = "temporalmemai overwrote the text, which is taken as a change at that time"


def store(path: Path) -> Store:
    def read(earlier: Earlier) -> Found:
        with read_only(path) as database:
            rows = map(
                dict, database.execute("SELECT * FROM memories ORDER BY user_id, created_at")
            )
            for user, own in groupby(rows, key=lambda row: str(row["user_id"])):
                yield from _entries(user, list(own), earlier.facts(user, {}))

    return Store("temporalmemai", read, _CANNOT_TELL, has_owners=True)


def _entries(user: str, rows: list[dict[str, Any]], imported: list[Fact]) -> Found:
    by_id = {row["id"]: row for row in rows}
    before = {f.metadata.get("temporalmemai_id"): f for f in imported if f.status == "active"}
    replaced = {old for row in rows for old in _ids(row) if old != row["id"]}
    standing = [_claim(row) for row in rows if row["status"] == "active"]
    for row in rows:
        memory, at, until = row["id"], moment(row["created_at"]), moment(row["valid_until"])
        if at and until and until <= at:
            yield Skipped(f"memory {memory}", "it ends before it starts")
            continue
        kept = present(
            temporalmemai_id=memory, **{n: row.get(n) for n in ("kind", "source_turn_id")}
        )
        arguments = _claim(row) | present(type=row["type"], confidence=row["confidence"])
        arguments |= {
            "valid_to": until or "forever",
            "metadata": present(**kept, extra=_parsed(row["extra"])),
        }
        olds = [_claim(by_id[old]) for old in _ids(row) if old in by_id and old != memory]
        writes = [Said("remember", arguments)]
        if olds:
            writes = [Said("supersede", arguments, olds[0])]
            writes += (Said("end", old) for old in olds[until is None :] if old != _claim(row))
        elif (was := before.get(memory)) and not same_words(was.text, str(row["memory"])):
            writes = [Said("supersede", arguments, _claim(row) | {"text": was.text}, _UPDATED)]
        yield Entry(user, f"{memory} {row['created_at']}", at, writes)
        if (
            row["status"] in ("archived", "deleted")
            and memory not in replaced
            and _claim(row) not in standing
        ):
            ending = Said("end", _claim(row), None, _RETIRED.format(row["status"]))
            yield Entry(user, f"{memory} {row['created_at']} retired", None, [ending], records=0)


def _claim(row: dict[str, Any]) -> dict[str, Any]:
    return present(subject="user", predicate=row["slot"], text=row["memory"])


def _ids(row: dict[str, Any]) -> list[str]:
    listed = _parsed(row["supersedes"])
    return list(map(str, listed)) if isinstance(listed, list) else []


def _parsed(text: object) -> Any:
    try:
        return json.loads(str(text)) if text else None
    except (ValueError, RecursionError):
        return text
