"""Lengths of time in plain English, such as "3 days" or "an hour and a half"."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

_SMALL = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "  # noqa: SIM905
    "sixteen seventeen eighteen nineteen".split()
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBERS: dict[str, float] = {"a": 1, "an": 1, "half a": 0.5, "half an": 0.5, "a half": 0.5}
_NUMBERS |= {"a quarter of an": 0.25} | {word: n for n, word in enumerate(_SMALL, 1)}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS, 2)}

# Each unit, as the field of a `Length` that it counts in and its size there.
_UNITS = {
    name: (field, size)
    for names, field, size in (
        ("second sec", "seconds", 1),
        ("minute min", "seconds", 60),
        ("hour hr h", "seconds", 3_600),
        ("day night", "days", 1),
        ("week wk", "days", 7),
        ("fortnight", "days", 14),
        ("month", "months", 1),
        ("year yr", "months", 12),
        ("decade", "months", 120),
    )
    for name in names.split()
}
_NUMBER = (
    rf"\d{{1,4}}(?:\.\d{{1,3}})? ?|(?:{'|'.join(_TENS)})[- ](?:{'|'.join(_SMALL[:9])}) "
    rf"|(?:{'|'.join(_NUMBERS)}) "
)
_HALF = "and a half"
UNIT = rf"(?:{'|'.join(_UNITS)})"
_PART = rf"(?:{_NUMBER})(?:{_HALF} )?(?:more |whole |full )?{UNIT}s?\b(?: {_HALF})?"

# For use inside other patterns. "A few days" is no length, since any figure would be a guess.
LENGTH = rf"{_PART}(?:,? (?:and |(?!an? )){_PART}){{0,2}}"  # But not "2 hours a day".
ROUGHLY = r"(?:(?:about|around|roughly|approximately|exactly|just|only) )?"


class Length(NamedTuple):
    """Months and days follow the calendar, and seconds are elapsed time."""

    months: int = 0
    days: int = 0
    seconds: float = 0

    def after(self, moment: datetime, zone: tzinfo = UTC) -> datetime:
        """Raises `ValueError` or `OverflowError` outside the years 1 to 9999."""
        local = moment.astimezone(zone)
        if self.months or self.days:  # Adding even nothing forgets which of a repeated hour it is.
            local += relativedelta(months=self.months, days=self.days)
        return local.astimezone(UTC) + timedelta(seconds=self.seconds)

    def before(self, moment: datetime, zone: tzinfo = UTC) -> datetime:
        return Length(-self.months, -self.days, -self.seconds).after(moment, zone)


def read_length(text: str) -> Length | None:
    """The length that all of the lower-case `text` gives, from a second to a hundred years.

    A unit alone counts once, as in "for the next week".
    """
    text = f"1 {text}" if text in _UNITS else text
    if not re.fullmatch(LENGTH, text):
        return None
    total = {"months": 0.0, "days": 0.0, "seconds": 0.0}
    for part in re.findall(_PART, text):
        [(number, unit)] = re.findall(rf"^({_NUMBER})(?:{_HALF} )?(?:\w+ )??({UNIT})s?\b", part)
        field, size = _UNITS[unit]
        total[field] += (_number(number.strip()) + 0.5 * (_HALF in part)) * size
    months, part_month = divmod(total["months"], 1)
    days, part_day = divmod(total["days"] + 30 * part_month, 1)
    length = Length(int(months), int(days), total["seconds"] + 86_400 * part_day)
    return (
        length if 1 <= (months * 30 + days) * 86_400 + length.seconds <= 36_525 * 86_400 else None
    )


def _number(text: str) -> float:
    if text[0].isdigit():
        return float(text)
    return _NUMBERS.get(text) or sum(_NUMBERS[word] for word in re.split("[- ]", text))
