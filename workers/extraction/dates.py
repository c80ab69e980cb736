"""From the words of a source to valid time, counted from when they were said."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from dateutil.relativedelta import relativedelta

from ...ledger.durations import length_in
from ..forking import no_fork

_LEAD = re.compile(r"^(?:(?:since|from|starting|as of|until|till|through|by|on|at|back|the) )+")
_CLOCK = re.compile(r"\d:\d|\d ?[ap]m\b|\b(?:noon|midnight|now|seconds?|minutes?|mins?|hours?)\b")
_MONTH = re.compile(r"(?:in )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*(?: \d{4})?")
_NAMED = re.compile(r"(last|next|this) (?!week|month|year)(\w+)")
_SYNONYMS = {"last night": "yesterday", "tonight": "today"}
_SYNONYMS |= dict.fromkeys(("this morning", "this afternoon", "this evening"), "today")
_LONGEST = 60


def read_start(phrase: str, said_at: datetime, zone: tzinfo, *, past: bool) -> datetime | None:
    """A day, month or year stands for its start."""
    if phrase.lower().startswith("for ") and (length := length_in(phrase)):
        return _shifted(said_at, -length) if past else None
    found = _read(phrase, said_at, zone, past=past)
    return found and found[0]


def read_end(
    phrase: str, start: datetime, said_at: datetime, zone: tzinfo, *, past: bool
) -> datetime | None:
    """A length counts from `start`, and a day is included."""
    if length := length_in(phrase):
        return _shifted(start if phrase.lower().startswith("for") else said_at, length)
    found = _read(phrase, said_at, zone, past=past)
    return found and _shifted(found[0], timedelta(days=found[1]))


def _shifted(moment: datetime, length: timedelta) -> datetime | None:
    try:
        return moment + length
    except OverflowError:
        return None


def _read(
    phrase: str, said_at: datetime, zone: tzinfo, *, past: bool
) -> tuple[datetime, bool] | None:
    """The moment, and whether it is the start of a day that was named."""
    with no_fork():
        from dateparser.date import DateDataParser

    text = _LEAD.sub("", " ".join(phrase.lower().split()).strip(".,"))
    text = _SYNONYMS.get(text, text)
    if not text or len(text) > _LONGEST:
        return None
    if length := text.startswith("in ") and length_in(text):
        return said_at + length, False
    which = None
    if named := _NAMED.fullmatch(text):
        which, text = named.groups()
    past = past if which is None else which == "last"
    settings: dict[str, object] = {"PREFER_DATES_FROM": "past" if past else "future"}
    settings |= {"PREFER_DAY_OF_MONTH": "first", "PREFER_MONTH_OF_YEAR": "first"}
    try:
        settings["RELATIVE_BASE"] = now = said_at.astimezone(zone).replace(tzinfo=None)
        found = DateDataParser(languages=["en"], settings=settings).get_date_data(text)  # pyright: ignore[reportArgumentType]
        moment = found["date_obj"]
        if moment is None:
            return None
        whole_day = not _CLOCK.search(text)
        if whole_day:
            moment = moment.replace(hour=0, minute=0, second=0, microsecond=0)
        if text in (
            "last month",
            "this month",
            "next month",
            "last year",
            "this year",
            "next year",
        ):
            moment = moment.replace(day=1, month=1 if "year" in text else moment.month)
        elif _MONTH.fullmatch(text) and not text[-1].isdigit():
            moment = _in_its_year(moment.month, now, which, past=past)
        placed = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return placed.astimezone(UTC), whole_day and found["period"] == "day"
    except (ValueError, OverflowError):
        return None


def _in_its_year(month: int, now: datetime, which: str | None, *, past: bool) -> datetime:
    """Said in March, "in March" is this one, and "last March" the one before."""
    moment = now.replace(month=month, day=1, hour=0, minute=0, second=0, microsecond=0)
    if which != "this" and (month != now.month or which):
        return moment + relativedelta(years=-(month >= now.month) if past else month <= now.month)
    return moment
