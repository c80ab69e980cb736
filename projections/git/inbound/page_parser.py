"""Parse a subject's page, which a person may have edited, back into facts."""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NoReturn

from ....ledger.base.display import excerpt, printable
from ....ledger.base.times import BEGINNING, FOREVER, Calendar
from ....ledger.errors import InvalidInput
from ..format.pages import NO_SUBJECT, NOTHING

_ESCAPE = re.compile(r"\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|[!-/:-@\[-`{-~])|&middot;")
_PREDICATE = re.compile(r"\*\*((?:\\.|[^*\\])+)\*\*\s+(.*)")
_PERIOD = re.compile(
    r"(?:at all times|until (?P<until>.+?)|from (?P<start>.+?)(?: (?:to|until) (?P<end>.+?))?)"
    r"(?:, then \w+)?"
)
_ID = re.compile(r"`([0-9a-f]{4,32})`")
_UNLISTED = re.compile(r"- `[0-9a-f]+` has [\d,]+ earlier periods?, not listed")
_LONGEST_TIME = 200


@dataclass(frozen=True)
class Line:
    """One parsed line of a subject's page.

    Attributes:
        details: The type, confidence and metadata that the line gives.
        span: The period that the line gives, or None if it has no dates.
        id: The fact's id, or the start of the id, if the line gives one.
        where: The line's file and number, for messages.
        raw: The line as it was written.
        json_error: If the object was taken as text because it is not JSON, the reason.
    """

    subject: str | None
    predicate: str | None
    object: Any
    text: str | None
    details: dict[str, Any]
    span: tuple[datetime, datetime] | None
    id: str | None = field(compare=False)
    where: str = field(compare=False)
    raw: str = field(compare=False)
    json_error: str | None = field(compare=False)

    @property
    def statement(self) -> str:
        """A key that identifies the line's fact. The text counts only if there is no object."""
        value = [self.object] if self.object is not None else self.text
        return json.dumps([self.subject, self.predicate, value], sort_keys=True)


def numbered(path: str, content: bytes | None) -> list[tuple[str | None, str, str]]:
    """Split a page into the lines that should be facts, without parsing them.

    Each line is returned as the page's subject, the line's file and number, and its text.
    """
    path = printable(path)
    try:
        lines = (content or b"").decode("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"{path}:{error.object.count(10, 0, error.start) + 1}: this is not UTF-8"
        ) from None
    nonblank = [(f"{path}:{n}", text.strip()) for n, text in enumerate(lines, 1) if text.strip()]
    if not nonblank:
        return []
    where, title = nonblank[0]
    if not title.startswith("# "):
        raise InvalidInput(f"{where}: a page starts with its subject, as in `# Alice`")
    title = title[2:].strip()
    if re.search(r"-[0-9a-f]{6,}_\d{3,}\.md$", path):
        title = re.sub(r" \(page \d+\)$", "", title)
    subject = None if title == NO_SUBJECT and "/no-subject-" in path else _unescape(title)
    return [
        (subject, at, text)
        for at, text in nonblank[1:]
        if text != NOTHING and not _UNLISTED.fullmatch(text)
    ]


def read_line(subject: str | None, where: str, raw: str) -> Line:
    """Parse one line of the page of `subject`. An error's message starts with `where`."""
    try:
        return _parse_line(subject, where, raw)
    except InvalidInput as error:
        raise InvalidInput(f"{where}: {error}") from None


def _parse_line(subject: str | None, where: str, raw: str) -> Line:
    if not raw.startswith(("- ", "* ")):
        raise InvalidInput(f"{excerpt(raw)} is not a fact; write one as `- **PREDICATE** value`")
    first, *rest = (part.strip() for part in raw[2:].split("·"))
    predicate = None
    if first.startswith("**"):
        if not (found := _PREDICATE.fullmatch(first)) or not found[2]:
            raise InvalidInput("expected `**PREDICATE** value`")
        predicate, first = _unescape(found[1]), found[2]
    value, json_error = None, None
    text = _unquote(first, "“”" if predicate else '“”""')
    if text is None and (predicate or first.startswith("→")):
        value, json_error = _parse_value(_unescape(first if predicate else first[1:].strip()))
    elif text is None:
        text = _unescape(first)

    given: dict[str, Any] = {}
    for part in rest:
        name, read = _parse_part(part)
        if name in given or (name == "text" and value is None):
            raise InvalidInput(f"{excerpt(part)} repeats what the line has already")
        given[name] = read
    text, span, fact = given.pop("text", text), given.pop("span", None), given.pop("id", None)
    return Line(subject, predicate, value, text, given, span, fact, where, raw, json_error)


def _parse_part(part: str) -> tuple[str, Any]:
    """Parse one of the parts that follow a `·`, and return its kind and its value."""
    name, _, rest = part.partition(" ")
    if (text := _unquote(part, '“”""')) is not None:
        return "text", text
    if found := _ID.fullmatch(part):
        return "id", found[1]
    if len(part) < _LONGEST_TIME and (when := _PERIOD.fullmatch(part)):
        start, end = when["start"], when["end"] or when["until"]
        first = Calendar().read(start, "from") if start else BEGINNING
        last = Calendar().read(end, "to") if end else FOREVER
        if last < first:
            raise InvalidInput(f"{excerpt(part)} ends before it starts")
        return "span", (first, last)
    if name == "type" and rest:
        return name, _unescape(rest)
    if name in ("confidence", "metadata"):
        value, json_error = _parse_value(_unescape(rest))
        if json_error:
            raise InvalidInput(f"{name}: {excerpt(value)} is not a valid JSON value ({json_error})")
        return name, value
    raise InvalidInput(
        f"{excerpt(part)} is not a “text”, a period such as `from 2026-03-01 to 2026-06-30`, "
        "a type, a confidence, metadata or an id"
    )


def _unquote(text: str, pairs: str) -> str | None:
    """Return `text` without its quotes, or None if none of the `pairs` of marks encloses it."""
    marks = {pairs[n : n + 2] for n in range(0, len(pairs), 2)}
    return _unescape(text[1:-1]) if len(text) > 2 and text[0] + text[-1] in marks else None


def _parse_value(text: str) -> tuple[Any, str | None]:
    """Parse `text` as JSON. If that fails, return `text` itself and the reason for the failure."""
    try:
        value = json.loads(
            text, parse_constant=_refuse_constant, object_pairs_hook=_refuse_repeated_keys
        )
    except json.JSONDecodeError as error:
        return text, f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except (ValueError, RecursionError) as error:
        return text, str(error)
    return (text, "a value cannot be null") if value is None else (value, None)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found


def _unescape(text: str) -> str:
    """Undo `markdown.escape`."""

    def plain(match: re.Match[str]) -> str:
        if match[0][0] == "&":
            return "·"
        return match[0].encode().decode("unicode_escape") if match[0][1] in "nrtxu" else match[0][1]

    return _ESCAPE.sub(plain, text)
