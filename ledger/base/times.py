"""Reading times and durations as people write them, and formatting times for storage or display."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Literal

from ..errors import InvalidInput
from ..limits import MAX_TIME_CHARS
from .display import excerpt

# These two stand for the open ends of a period, and are stored as -infinity and infinity.
BEGINNING = datetime.min.replace(tzinfo=UTC)
FOREVER = datetime.max.replace(tzinfo=UTC)
# The smallest difference between two times that Postgres can store.
TICK = timedelta(microseconds=1)

Time = datetime | date | str
Duration = timedelta | int | float | str
DateOrder = Literal["dmy", "mdy"]

_ISO = re.compile(r"(\d{4}-\d\d-\d\d|\d{8})([T ]\d\d:?\d\d[\d:.,]*(Z|[+-][\d:]+)?)?", re.ASCII)
_MONTH = re.compile(r"\d{4}-\d\d", re.ASCII)
_TIME_OF_DAY = re.compile(r"\d(:\d|T\d| ?[ap]\.?m\b| ?h\b)|^[\d-]{8,10} \d", re.ASCII | re.I)
_FOUR_DIGITS = re.compile(r"(?<![\d:+])\d{4}(?!\d)", re.ASCII)
_YEAR_LAST = re.compile(r"(?<![\d:+])(\d\d?)([^\w:]{1,3})(\d\d?)[^\w:]{1,3}(\d{4})(?!\d)", re.ASCII)
_NO_SUCH_MONTH = re.compile(r"\d{4}[./-](1[3-9]|[2-9]\d)[./-]", re.ASCII)
_NAMED_OFFSET = re.compile(r"(?:\b(?:UTC|GMT)|(?:(?<=:\d\d )|(?<=[AP]M ))[A-Z]{3,5}) ?(?=[+-]\d)")


@dataclass(frozen=True)
class Calendar:
    """How to read a time that leaves out its zone, or the order of day and month."""

    zone: tzinfo = UTC
    order: DateOrder | None = None

    def read(self, value: object, field: str) -> datetime:
        """Return `value` as a UTC instant, or raise `InvalidInput` that names `field`."""
        try:
            if isinstance(value, datetime):
                if value.utcoffset() is None:
                    raise ValueError("has no time zone; give it one, such as tzinfo=UTC")
                moment = value
            elif isinstance(value, date):
                moment = datetime(value.year, value.month, value.day, tzinfo=self.zone)
            elif isinstance(value, str) and len(value) <= MAX_TIME_CHARS:
                moment = self._in_zone(self._parse(value.strip()))
            else:
                raise ValueError(_NOT_A_TIME)
            utc = moment.astimezone(UTC)
        except OverflowError:
            raise InvalidInput(f"{field}: {excerpt(value)} is outside the years 1-9999") from None
        except ValueError as error:
            raise InvalidInput(f"{field}: {excerpt(value)} {error}") from None
        # A subclass, such as pandas' Timestamp, may carry nanoseconds that Postgres would drop.
        return utc if type(utc) is datetime else datetime.combine(utc.date(), utc.timetz())

    def read_end(self, value: object, field: str) -> datetime:
        """Read the end of a range. A bare date or month stands for its last instant."""
        moment = self.read(value, field)
        text = value.strip() if isinstance(value, str) else ""
        if isinstance(value, datetime) or _TIME_OF_DAY.search(text):
            return moment
        try:
            after = day_in(self.zone, moment) + timedelta(days=1)
            if _MONTH.fullmatch(text):
                after = (after + timedelta(days=31)).replace(day=1)
        except OverflowError:
            return FOREVER
        return self.read(after, field) - TICK

    def _parse(self, text: str) -> datetime:
        if _MONTH.fullmatch(text):
            text += "-01"
        if not _ISO.fullmatch(text):
            return _parse_free_form(_YEAR_LAST.sub(self._year_first, text))
        try:
            return datetime.fromisoformat(text)
        except ValueError as error:
            raise ValueError(f"is not a time: {error}") from None

    def _year_first(self, match: re.Match[str]) -> str:
        """Rewrite a date such as 3/4/2021 as YYYY-MM-DD, or refuse it if it is ambiguous."""
        first, second, year = int(match[1]), int(match[3]), match[4]
        if self.order is None and first != second and max(first, second) <= 12:
            raise ValueError(
                "could be day first or month first; write it as YYYY-MM-DD, "
                "or state the order (dmy or mdy) with --dates or EVERWAS_DATES"
            )
        day_first = self.order == "dmy" if self.order else first > 12
        day, month = (first, second) if day_first else (second, first)
        return f"{year}-{month:02}-{day:02}"

    def _in_zone(self, moment: datetime) -> datetime:
        """Give a time that has no offset the calendar's zone, unless that is ambiguous."""
        if moment.tzinfo is not None:
            return moment
        local = moment.replace(tzinfo=self.zone)
        if local.utcoffset() != local.replace(fold=1).utcoffset():
            raise ValueError(
                f"is skipped or repeated by a clock change in {self.zone}; add an offset"
            )
        return local


_NOT_A_TIME = "is not a time; write it like 2026-03-01 or 2026-03-01T14:30:00Z"


def _parse_free_form(text: str) -> datetime:
    """Parse a time such as "15 March 2021", refusing anything that dateutil would have to guess."""
    years = _FOUR_DIGITS.findall(text) if len(text) < 100 else []
    if not years or _NO_SUCH_MONTH.match(text):
        raise ValueError(_NOT_A_TIME)
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise LookupError(name)
        return offset

    # dateutil reads "GMT+2" the POSIX way, as two hours behind.
    text = _NAMED_OFFSET.sub("", text)
    try:
        # dateutil takes any missing part from the default. Parsing with two different defaults
        # gives two different results exactly when a part is missing.
        one, other = (
            parser.parse(text, default=datetime(*default), tzinfos=zone)  # noqa: DTZ001  # pyright: ignore
            for default in ((2000, 1, 1), (2004, 3, 2))
        )
    except (ValueError, ArithmeticError, IndexError, TypeError):
        raise ValueError(_NOT_A_TIME) from None
    except LookupError as error:
        raise ValueError(f"names the zone {error}, which is not unique; use an offset") from None
    if one != other or f"{one.year:04}" not in years:
        raise ValueError(_NOT_A_TIME)
    return one


# The units of time that have a fixed length, in seconds. English phrases build on these too.
FIXED_UNITS = {
    name: seconds
    for names, seconds in (
        ("second sec", 1),
        ("minute min", 60),
        ("hour hr", 3_600),
        ("day", 86_400),
        ("week", 604_800),
    )
    for name in names.split()
}
# A duration may give a unit in the singular, in the plural, or by its first letter.
_UNIT_SECONDS = {
    spelling: seconds
    for name, seconds in FIXED_UNITS.items()
    for spelling in (name, f"{name}s", name[0])
}
_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)", re.ASCII)
_ISO_DURATION = re.compile(r"p(\d+w)?(\d+d)?(?:t(\d+h)?(\d+m)?([\d.]+s)?)?", re.ASCII)


def read_duration(value: object, field: str) -> timedelta:
    """Read a `timedelta`, a number of seconds, or text such as `90m`, `3 days` or `PT2H`."""
    duration = value
    try:
        if isinstance(value, str) and len(value) <= MAX_TIME_CHARS:
            duration = timedelta(seconds=_parse_seconds(value.strip().lower()))
        elif isinstance(value, int | float) and not isinstance(value, bool):
            duration = timedelta(seconds=value)
    except (ValueError, KeyError, OverflowError):
        duration = None
    if not isinstance(duration, timedelta) or duration < TICK:
        raise InvalidInput(
            f"{field}: {excerpt(value)} is not a positive duration; write it like 90m or 3 days"
        )
    return duration


def _parse_seconds(text: str) -> float:
    if iso := _ISO_DURATION.fullmatch(text):
        text = "".join(iso.groups(""))
    if _AMOUNT.sub("", text):
        raise ValueError(text)
    parts = _AMOUNT.findall(text)
    bare = "s" if len(parts) == 1 else ""
    return sum(float(amount) * _UNIT_SECONDS[unit or bare] for amount, unit in parts)


@lru_cache(maxsize=4096)  # One commit formats the same few instants many times.
def format_timestamp(moment: datetime) -> str:
    """Format an instant in the one form that is hashed and stored, which Postgres also reads."""
    if moment == FOREVER:
        return "infinity"
    if moment == BEGINNING:
        return "-infinity"
    return moment.astimezone(UTC).isoformat(timespec="microseconds")[:26] + "Z"


def parse_timestamp(text: str) -> datetime:
    """Parse the output of `format_timestamp`. Raises `ValueError` if the time is not in UTC."""
    if text.endswith("infinity"):
        return BEGINNING if text[0] == "-" else FOREVER
    if not text.endswith("Z"):
        raise ValueError("a stored time is in UTC")
    return datetime.fromisoformat(text)


def day_in(zone: tzinfo, moment: datetime) -> date:
    """Return the date of `moment` in `zone`, or its own date if that would be out of range."""
    try:
        return moment.astimezone(zone).date()
    except OverflowError:
        return moment.date()


def format_short(moment: datetime) -> str:
    """Format a UTC instant for people: to the second, or only the date if it is midnight."""
    return moment.isoformat(" ", "seconds")[:19].removesuffix(" 00:00:00")
