"""The canonical lines that a commit's hash covers.

docs/storage.md defines this format. A field that is absent, null or false is left out of a line,
so that a field added later changes no earlier hash.
"""

import hashlib
import json
from collections.abc import Callable
from datetime import datetime
from json.encoder import encode_basestring as _quoted
from typing import Any

from .errors import InvalidInput
from .records import (
    FORMATS,
    ClaimRecord,
    CommitRecord,
    ContentRecord,
    EventRecord,
    Record,
    Tombstone,
    WriteRecord,
    newer_format,
)
from .shapes import malformed_field
from .times import stamp, unstamp
from .typed import adapter
from .values import canonical

_TYPES: dict[str, Any] = {
    "commit": CommitRecord,
    "write": WriteRecord,
    "event": EventRecord,
    "claim": ClaimRecord,
    "content": ContentRecord,
    "erased": Tombstone,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}
_TIMES = ("recorded_at", "imported_at", "made_at", "said_at", "valid_from", "valid_to")
_NOT_CANONICAL = "a line is not a record in canonical form"


# A line is what `canonical` gives for a record's fields. It is spelled out here, keys in order,
# because writing lines is much of the work of a commit, an import, `verify` and an export.


def line(record: Record) -> str:
    return _LINES.get(type(record), _plain_line)(record)


def _commit_line(c: CommitRecord) -> str:
    rare = c.basis, c.closes, c.drops, c.erases, c.merges, c.reverters, c.reverts, c.imported_at
    if rare != (None,) * 8:
        return _plain_line(c)
    return (
        f'{{"actor":{_quoted(c.actor)},"format":{c.format},{_hex("message", c.message)}'
        f'{_hex("parent", c.parent)}"record":"commit","recorded_at":"{stamp(c.recorded_at)}",'
        f'"seq":{c.seq}{_last(c.source, c.step)}}}\n'
    )


def _write_line(w: WriteRecord) -> str:
    if (w.basis, w.made_at, w.old, w.old_slot, w.step, w.whole_slot) != (None,) * 5 + (False,):
        return _plain_line(w)
    tail = "" if w.source is None else f',"source":"{w.source}"'
    if w.valid_from is not None:
        tail += f',"valid_from":"{stamp(w.valid_from)}"'
    if w.valid_to is not None:
        tail += f',"valid_to":"{stamp(w.valid_to)}"'
    if w.wording is not None:
        tail += f',"wording":"{w.wording}"'
    return (
        f'{{"actor":{_quoted(w.actor)},"claim":"{w.claim}",{_EXCLUSIVE * w.exclusive}'
        f'"fact":"{w.fact}",{_hex("message", w.message)}"n":{w.n},"op":"{w.op}","record":"write",'
        f'"said_at":"{stamp(w.said_at)}","seq":{w.seq},"slot":"{w.slot}"{tail}}}\n'
    )


def _event_line(e: EventRecord) -> str:
    spans = ",".join([f'["{stamp(start)}","{stamp(end)}"]' for start, end in e.spans])
    tail = "" if e.wording is None else f',"wording":"{e.wording}"'
    if e.write is not None:
        tail += f',"write":{e.write}'
    return (
        f'{{{_hex("by", e.by)}"cause":"{e.cause}",{_hex("ending", e.ending)}"fact":"{e.fact}",'
        f'"kind":"{e.kind}","n":{e.n},"record":"event","seq":{e.seq},"slot":"{e.slot}",'
        f'"spans":[{spans}]{tail}}}\n'
    )


def _plain_line(record: Any) -> str:
    found: dict[str, Any] = {"record": _NAMES[type(record)]}
    for name, value in zip(record._fields, record, strict=True):
        if value is not None and value is not False and name != "hash":
            found[name] = stamp(value) if type(value) is datetime else value
    return canonical(found) + "\n"


def _hex(name: str, value: str | None) -> str:
    return "" if value is None else f'"{name}":"{value}",'


def _last(source: str | None, step: str | None) -> str:
    return ("" if source is None else f',"source":"{source}"') + (
        "" if step is None else f',"step":{_quoted(step)}'
    )


_EXCLUSIVE = '"exclusive":true,'
_LINES: dict[type, Callable[[Any], str]] = {
    CommitRecord: _commit_line,
    WriteRecord: _write_line,
    EventRecord: _event_line,
}


def hashed_line(commit: CommitRecord) -> str:
    """A commit as `everwas.append` takes it."""
    return f'{{"hash":"{commit.hash}",{line(commit)[1:]}'


def parse_line(text: str) -> Record:
    """The inverse of `line`. Any other spelling of the same record is refused."""
    stated = None
    try:
        found = json.loads(text)
        kind, stated = _TYPES[found.pop("record")], found.get("format")
        found.update({name: unstamp(found[name]) for name in _TIMES if name in found})
        if "spans" in found:
            found["spans"] = [(unstamp(start), unstamp(end)) for start, end in found["spans"]]
        record = adapter(kind).validate_python(kind(**found), strict=True)
        same = line(record).encode() == text.encode()
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        newer = type(stated) is int and stated > FORMATS[-1]  # It has fields that are unknown here.
        raise InvalidInput(newer_format("a commit", stated) if newer else _NOT_CANONICAL) from None
    if not same:
        raise InvalidInput(_NOT_CANONICAL)
    if name := malformed_field(_NAMES[kind], record._asdict()):
        raise InvalidInput(f"the {name} of one {_NAMES[kind]} is altered, or was written wrongly")
    return record


class CommitHash:
    """SHA-256 over a commit's line, then each write's line followed by those of its events."""

    def __init__(self, commit: CommitRecord) -> None:
        self._sha = hashlib.sha256(line(commit).encode())

    def add(self, record: WriteRecord | EventRecord) -> str:
        text = line(record)
        self._sha.update(text.encode())
        return text

    def hex(self) -> str:
        return self._sha.hexdigest()
