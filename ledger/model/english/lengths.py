"""Reading lengths of time in plain English, such as "3 days" or "an hour and a half"."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from ...base.times import FIXED_UNITS

_SMALL = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "  # noqa: SIM905
    "sixteen seventeen eighteen nineteen".split()
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBERS: dict[str, float] = {"a": 1, "an": 1, "half a": 0.5, "half an": 0.5, "a half": 0.5}
_NUMBERS |= {"a quarter of an": 0.25} | {word: n for n, word in enumerate(_SMALL, 1)}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS, 2)}

_DAY_SECONDS = FIXED_UNITS["day"]
# Maps each unit to the field of `Length` that it counts in, and to its size in that field.
_UNITS = {
    name: ("seconds", seconds) if seconds < _DAY_SECONDS else ("days", seconds // _DAY_SECONDS)
    for name, seconds in FIXED_UNITS.items()
}
_UNITS |= {"h": _UNITS["hour"], "night": _UNITS["day"], "wk": _UNITS["week"]}
_UNITS |= {"fortnight": ("days", 14), "month": ("months", 1), "decade": ("months", 120)}
_UNITS |= {"year": ("months", 12), "yr": ("months", 12)}
_NUMBER = (
    rf"\d{{1,4}}(?:\.\d{{1,3}})? ?|(?:{'|'.join(_TENS)})[- ](?:{'|'.join(_SMALL[:9])}) "
    rf"|(?:{'|'.join(_NUMBERS)}) "
)
_HALF = "and a half"
UNIT = rf"(?:{'|'.join(_UNITS)})"
_PART = rf"(?:{_NUMBER})(?:{_HALF} )?(?:more |whole |full )?{UNIT}s?\b(?: {_HALF})?"

# A pattern for use inside other patterns. It does not match "a few days", for which any figure
# would be a guess, nor all of "2 hours a day", which is a rate.
LENGTH = rf"{_PART}(?:,? (?:and |(?!an? )){_PART}){{0,2}}"
ROUGHLY = r"(?:(?:about|around|roughly|approximately|exactly|just|only) )?"


class Length(NamedTuple):
    """A length of time. Months and days follow the calendar, and seconds are elapsed time."""

    months: int = 0
    days: int = 0
    seconds: float = 0

    def after(self, moment: datetime, zone: tzinfo = UTC) -> datetime:
        """Return the instant that is this long after `moment`, by the calendar of `zone`.

        Raises `ValueError` or `OverflowError` if the result is outside the years 1 to 9999.
        """
        local = moment.astimezone(zone)
        # When clocks go back, an hour occurs twice. Adding even zero days forgets which one it is.
        if self.months or self.days:
            local += relativedelta(months=self.months, days=self.days)
        return local.astimezone(UTC) + timedelta(seconds=self.seconds)

    def before(self, moment: datetime, zone: tzinfo = UTC) -> datetime:
        """Return the instant that is this long before `moment`, by the calendar of `zone`."""
        return Length(-self.months, -self.days, -self.seconds).after(moment, zone)


def read_length(text: str) -> Length | None:
    """Read all of the lower-case `text` as a length, from a second to a hundred years.

    Returns None for any other text. A unit without a number counts once, as in "for the next week".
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
    length = Length(int(months), int(days), total["seconds"] + _DAY_SECONDS * part_day)
    rough_seconds = (months * 30 + days) * _DAY_SECONDS + length.seconds
    return length if 1 <= rough_seconds <= 36_525 * _DAY_SECONDS else None


def _number(text: str) -> float:
    if text[0].isdigit():
        return float(text)
    return _NUMBERS.get(text) or sum(_NUMBERS[word] for word in re.split("[- ]", text))
