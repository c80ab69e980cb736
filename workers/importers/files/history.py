"""Read history files: JSON Lines, a JSON array or CSV, with one write in each row."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ....ledger.base.display import excerpt
from ....ledger.base.sizes import check_json_text
from ....ledger.base.times import Calendar
from ....ledger.base.validation import check_mapping, check_name
from ....ledger.errors import InvalidInput
from ....ledger.model.commands import make_command
from ....ledger.writing.bulk.history import Row
from .csv_rows import csv_rows
from .json_rows import json_rows, looks_like_json
from .text import open_text

_ANY_ROW = {"subject", "predicate", "object", "text", "source", "message", "said_at"}
_WORDING = {"type", "confidence", "metadata"}
_ARGUMENTS = {
    "remember": {*_ANY_ROW, *_WORDING, "exclusive", "valid_from", "valid_to", "ttl"},
    "end": {*_ANY_ROW, "fact", "at"},
    "retract": {*_ANY_ROW, "fact", "valid_from", "valid_to"},
}
FIELDS = sorted({"op", "step", "actor", "recorded_at", "object_json"}.union(*_ARGUMENTS.values()))
_BY_LETTERS = {name.replace("_", ""): name for name in FIELDS}

_CONFIDENCE = re.compile(r"((?:\d+|\d*[.,]\d+)(?:[eE][+-]?\d+)?) ?(%?)", re.ASCII)
_BOOLEANS: dict[str, bool] = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
_NOT_TEXT = {"exclusive", "confidence", "metadata", "object_json"}
_MAY_BE_LONG = ("text", "object", "metadata", "source")


@dataclass(frozen=True)
class HistoryReader:
    """Turns the rows of a history file into validated commands.

    Attributes:
        actor: The actor of rows that name none.
        calendar: Reads the dates and times in the rows.
        keep_unknown: Whether unknown fields become metadata. Otherwise they are refused.
        encoding: The file's encoding if it has no byte order mark. The default is UTF-8.
    """

    actor: str
    calendar: Calendar
    keep_unknown: bool = False
    encoding: str | None = None

    @contextmanager
    def rows(self, path: Path, progress: Callable[[int], object] | None) -> Iterator[Iterator[Row]]:
        """Open `path` and yield an iterator of its rows. `progress` gets the bytes read so far."""
        with open_text(path, self.encoding, progress) as (beginning, file):
            found = json_rows(file) if looks_like_json(beginning) else csv_rows(file, _field)
            yield (self._row(where, given) for where, given in found)

    def _row(self, where: str, given: object) -> Row:
        try:
            fields = self._fields(given)
            op = str(fields.pop("op", "remember")).strip().lower()
            if op not in _ARGUMENTS:
                raise InvalidInput(f"op: {excerpt(op)} is not remember, end or retract")
            actor = _label(fields.pop("actor", None), "actor") or self.actor
            step = _label(fields.pop("step", None), "step")
            if (recorded_at := fields.pop("recorded_at", None)) is not None:
                recorded_at = self.calendar.read(recorded_at, "recorded_at")
            # A spreadsheet fills this column in every row, even where the op does not take it.
            if fields.get("exclusive") is False:
                del fields["exclusive"]
            if stray := fields.keys() - _ARGUMENTS[op]:
                raise InvalidInput(f"{min(stray)}: is not a field of a row whose op is {op}")
            command = make_command(op, actor, self.calendar, fields)  # pyright: ignore
        except InvalidInput as error:
            raise InvalidInput(f"{where}: {error}") from None
        chars = sum([len(str(fields[name])) for name in _MAY_BE_LONG if name in fields])
        return Row(where, command, step, recorded_at, chars)

    def _fields(self, given: object) -> dict[str, Any]:
        """Return a row's non-empty values under their standard field names."""
        if not isinstance(given, dict):
            raise InvalidInput(f"a row must be a JSON object, not {excerpt(given)}")
        fields: dict[str, Any] = {}
        unknown: dict[str, Any] = {}
        for heading, value in given.items():
            name = _field(heading)
            if name is None:
                unknown[heading] = value
            elif value is not None and (value != "" or name == "object"):
                stored_as = name.removesuffix("_json")
                if stored_as in fields:
                    raise InvalidInput(f"{stored_as}: is given twice")
                fields[stored_as] = _from_text(name, value) if name in _NOT_TEXT else value
        if unknown and not self.keep_unknown:
            raise InvalidInput(_unknown_field(next(iter(unknown))))
        if unknown:
            metadata = check_mapping(fields.get("metadata", {}), "metadata")
            if clash := metadata.keys() & unknown.keys():
                raise InvalidInput(f"{excerpt(min(clash))} is both a field and a metadata key")
            fields["metadata"] = metadata | unknown
        return fields


def names_a_claim(heading: str) -> bool:
    """Return whether `heading` is a field that marks its row as a row of a history file."""
    return _field(heading) in ("op", "subject", "predicate", "object", "object_json", "text")


@lru_cache(maxsize=256)
def _field(heading: str) -> str | None:
    """Return the field that `heading` names, as `valid_from` for `Valid From` or `validFrom`."""
    return _BY_LETTERS.get(re.sub(r"[\s_-]", "", heading).lower())


def _from_text(name: str, value: Any) -> Any:
    """Convert a value to its field's type, since CSV has only strings.

    The field `object` is never converted. `object_json` exists for objects that are not strings.
    """
    if name == "exclusive":
        return _BOOLEANS.get(str(value).strip().lower(), value)
    if not isinstance(value, str):
        return value
    if name == "confidence":
        number = _CONFIDENCE.fullmatch(value.strip())
        return float(number[1].replace(",", ".")) / (100 if number[2] else 1) if number else value
    if name in ("metadata", "object_json"):
        check_json_text(value, name)
        try:
            parsed = json.loads(value)
        except (ValueError, RecursionError):
            raise InvalidInput(f"{name}: {excerpt(value)} is not valid JSON") from None
        if parsed is None and name == "object_json":
            raise InvalidInput("object_json: an object may be any JSON value but null")
        return parsed
    return value


def _label(value: object, name: str) -> str | None:
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(value)
    return None if value is None else check_name(value, name).strip()


def _unknown_field(heading: str) -> str:
    close = difflib.get_close_matches(heading[:100].lower(), FIELDS, n=1)
    advice = f"rename it if it is {close[0]}" if close else "remove it"
    return f"unknown field {excerpt(heading)}; {advice}, or keep it as metadata with --keep-unknown"
