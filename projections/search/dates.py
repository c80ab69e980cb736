"""Finding messages by the day, month or year that a query names.

The index holds only the instant at which each message was said, so one index serves every time
zone. A date in a query becomes ranges of instants, in the reader's zone.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

# The start of the term for an instant. No text gives rise to such a term.
SAID_AT = "!at "

_MONTHS = "january february march april may june july august september october november december"
_MONTH = f"({_MONTHS.replace(' ', '|')})"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_SPELLED_DATE = re.compile(rf"\b(?:{_DAY} (?:of )?)?{_MONTH}(?: {_DAY})?(?:,? ?(\d{{4}}))?\b")
_NUMERIC_DATE = re.compile(r"\b((?:19|20)\d\d)(?:-(\d\d)(?:-(\d\d))?)?\b")


def instant_term(moment: datetime) -> str:
    """Make the term for an instant. These terms sort in the order of time."""
    return SAID_AT + moment.astimezone(UTC).isoformat()[:19]


def year_of(term: str) -> int:
    """The year, in UTC, of an `instant_term`."""
    return int(term.removeprefix(SAID_AT)[:4])


def dates_named(query: str) -> Iterator[str]:
    """Yield a query's dates as terms: `@2025`, `@2025-05`, or in any year `@-05` and `@-05-08`."""
    query = query.lower()
    for before, name, after, year in _SPELLED_DATE.findall(query):
        month, day = f"{_MONTHS.split().index(name) + 1:02}", before or after
        if name not in ("may", "march") or day or year or f"in {name}" in query:
            yield from _date(year, month, day and day.zfill(2))
    for year, month, day in _NUMERIC_DATE.findall(query):
        yield from _date(year, month, day) if month else [f"@{year}"]


def is_date(term: str) -> bool:
    """Whether a term is one that `dates_named` gives."""
    return term.startswith("@")


def term_ranges(date: str, years: range, zone: tzinfo) -> Iterator[tuple[str, str]]:
    """Yield the half-open ranges of `instant_term`s that a date's term covers within `years`."""
    year, *rest = date[1:].split("-")
    for each in [int(year)] if year else years:
        with suppress(ValueError, OverflowError):  # There is no such day in that year.
            start, stop = _bounds(each, *map(int, rest))
            yield instant_term(start.replace(tzinfo=zone)), instant_term(stop.replace(tzinfo=zone))


def _date(year: str, month: str, day: str) -> list[str]:
    return [f"@{year}-{month}", *([f"@-{month}-{day}"] if day else [])]


def _bounds(year: int, month: int | None = None, day: int | None = None) -> tuple[datetime, ...]:
    """The first midnight of a year, month or day, and that of the next one, on a wall clock."""
    if month is None:
        return datetime(year, 1, 1), datetime(year + 1, 1, 1)  # noqa: DTZ001
    start = datetime(year, month, 1 if day is None else day)  # noqa: DTZ001
    if day is None:
        return start, (start + timedelta(days=31)).replace(day=1)
    return start, start + timedelta(days=1)
