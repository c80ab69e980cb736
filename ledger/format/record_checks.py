"""Checks on the fields of a single record that comes from an export or a backup.

Anyone can compute a hash, so a matching hash does not show that everwas wrote the record.
"""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from ..base.canonical_json import canonical
from ..base.times import BEGINNING, FOREVER
from ..base.validation import comparable
from ..limits import MAX_DEPTH, MAX_INTEGER_BITS, MAX_NAME_CHARS
from ..model.commands import REMOVING_OPS

_ID = re.compile("[0-9a-f]{32}").fullmatch
_DIGEST = re.compile("[0-9a-f]{64}").fullmatch
_LINK = re.compile("([0-9a-f]{32}:)?[0-9a-f]{32}").fullmatch
_EXTRA_DEPTH = 8  # The levels that the ledger may put around a caller's value.


def _is_name(name: str) -> bool:
    return bool(name.strip()) and "\0" not in name


def _is_short_name(name: str) -> bool:
    return _is_name(name) and len(name) <= MAX_NAME_CHARS


def _is_key(key: str) -> bool:
    return bool(_ID(key) or _DIGEST(key))


def _is_moment(moment: datetime) -> bool:
    return moment.utcoffset() is not None and not moment.utcoffset() and moment < FOREVER


def _is_bound(moment: datetime) -> bool:
    return moment == FOREVER or _is_moment(moment)


def _are_spans(spans: list[tuple[datetime, datetime]]) -> bool:
    bounds = [bound for span in spans for bound in span]
    ordered = all(map(_is_bound, bounds)) and bounds == sorted(bounds)
    return ordered and all(start < end for start, end in spans)


def _are_pairs(pairs: list[list[int]]) -> bool:
    return all(len(pair) == 2 and 0 <= min(pair) <= max(pair) < 2**63 for pair in pairs)


_FIELD_CHECKS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("fact", "slot", "old", "old_slot", "by", "salt", "confined_to"), _ID),
    **dict.fromkeys(("digest", "claim", "wording", "parent"), _DIGEST),
    **dict.fromkeys(("message", "source", "basis", "as_said"), _DIGEST),
    **dict.fromkeys(("actor", "step", "run"), _is_short_name),
    **dict.fromkeys(("imported_at", "made_at", "said_at", "valid_from", "shown_until"), _is_moment),
    **dict.fromkeys(("n", "write", "format"), lambda number: 0 < number < 2**31),
    **dict.fromkeys(("reverts", "drops"), _are_pairs),
    "seq": lambda number: 0 < number < 2**63,
    "recorded_at": lambda moment: _is_moment(moment) and moment > BEGINNING,
    "valid_to": _is_bound,
    "spans": _are_spans,
    "merges": _is_name,
    "reverters": lambda names: all(map(_is_name, names)),
    "erases": lambda keys: all(map(_is_key, keys)),
    "id": _is_key,
    "derived_from": lambda links: links and all(map(_LINK, links)),
    "restates": lambda position: _are_pairs([position]) and min(position) > 0,
    "replaces": lambda ids: len(ids) == 2 and all(map(_ID, ids)),
    "former_ids": lambda ids: ids and all(map(_ID, ids)),
}


def malformed_field(kind: str, fields: dict[str, Any]) -> str | None:
    """Return the name of the first field whose value everwas could not have written, or None.

    `kind` is the record's name in a line, such as `write`. The types of the fields must have been
    checked already.
    """
    for name, value in fields.items():
        if value is not None and name in _FIELD_CHECKS and not _FIELD_CHECKS[name](value):
            return name
    if "body" in fields and not _is_body(fields["body"], claim=kind == "claim"):
        return "body"
    if kind == "write":
        if bool(fields["old"]) != (fields["op"] in ("supersede", "correct", "restate", "alias")):
            return "old"
        if bool(fields["restates"]) != (fields["op"] == "restate"):
            return "restates"
        if fields["restates"] and fields["restates"][0] >= fields["seq"]:
            return "restates"
        if fields["replaces"] and not fields["restates"]:
            return "replaces"
        if fields["lapses"] and not fields["valid_to"]:
            return "lapses"
        if fields["blocks"] and fields["op"] != "retract":
            return "blocks"
        if fields["shown_until"] and not fields["run"]:
            return "shown_until"
        if fields["old_slot"] and not fields["old"]:
            return "old_slot"
        if fields["op"] not in REMOVING_OPS and fields["whole_slot"] != (fields["op"] == "alias"):
            return "whole_slot"
    return None


def _is_body(body: str, *, claim: bool) -> bool:
    """Return whether `body` is canonical JSON that can be stored, and if asked a valid claim."""
    try:
        value = json.loads(body)
        sound = value is not None and _is_storable(value, 0) and canonical(value) == body
        return sound and (not claim or _is_claim(comparable(value)))
    except (ValueError, RecursionError):
        return False


def _is_storable(value: Any, depth: int) -> bool:
    if isinstance(value, list | dict):
        inside = [*value, *value.values()] if isinstance(value, dict) else value
        return depth < MAX_DEPTH + _EXTRA_DEPTH and all(_is_storable(x, depth + 1) for x in inside)
    if isinstance(value, int):
        return value.bit_length() <= MAX_INTEGER_BITS
    return not isinstance(value, str) or "\0" not in value


def _is_claim(claim: Any) -> bool:
    if not isinstance(claim, dict) or not claim or None in claim.values():
        return False
    words = {name: value for name, value in claim.items() if name != "object"}
    named = words.keys() <= {"subject", "predicate", "text"}
    return named and all(isinstance(value, str) and value for value in words.values())
