"""Reading English phrases for a time, such as "last March" or "on the 3rd", as spans of time.

A phrase is read only if all of it has one of the forms in `_FORMS`. General date parsers return a
date for nearly any words, and a wrong day is worse than none.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple

from ...base.display import excerpt
from ...base.times import Calendar
from ...errors import InvalidInput
from .lengths import LENGTH, ROUGHLY, Length, read_length

Unit = Literal["moment", "day", "weekend", "week", "month", "year"]

_MAX_PHRASE_CHARS = 80
_DAY = timedelta(days=1)
_MONTHS = (
    "jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)? "  # noqa: SIM905
    "sep(?:t|tember)? oct(?:ober)? nov(?:ember)? dec(?:ember)?".split()
)
_WEEKDAYS = (
    "mon(?:day)? tue(?:s|sday)? wed(?:nesday)? thu(?:rs?|rsday)? fri(?:day)? "  # noqa: SIM905
    "sat(?:urday)? sun(?:day)?".split()
)
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth "  # noqa: SIM905
    "thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth".split()
)
_ORDINALS += [*(f"twenty {word}" for word in _ORDINALS[:9]), "thirtieth", "thirty first"]
_STEPS = {"last": -1, "this": 0, "next": 1}
_NEAR_DAYS = {"day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0}
_NEAR_DAYS |= {"this day": 0, "tonight": 0, "tomorrow": 1, "day after tomorrow": 2}

MONTH = f"(?:{'|'.join(_MONTHS)})"
WEEKDAY = f"(?:{'|'.join(_WEEKDAYS)})"
_ORDINAL = rf"(?:\d\d?(?:st|nd|rd|th)|{'|'.join(_ORDINALS)})"
_WHICH = "(?:last|this|next)"
_YEAR = rf"(?:[12]\d\d\d|'\d\d|{_WHICH} year)"
_DAY_PART = "(?:morning|afternoon|evening|night|lunchtime)"
_CLOCK = r"(?:\d\d?(?:[:.]\d\d)? ?[ap]m|\d\d?:\d\d|noon|midday|midnight|(?<=at )\d\d?(?: o'clock)?)"

# Ways to say the same thing, each brought to one spelling before a phrase is matched.
_RESPELLINGS = (
    (r"\b([ap])\.m\b\.?", r"\1m"),
    (r",|(?<=[a-z])\.|(?<=[a-z])-|-(?=[a-z])|\b(?:the|on|(?<!quarter )of)\b", " "),
    (r"\s+", " "),
    (r"^ |[ .!?]+$", ""),
    (r"^(?:(?:back|sometime|earlier|later|just|only|early(?= this| today)) )+", ""),
    (r"\b(?:this )?past (?=\w+day|weekend)|\bthis past ", "last "),
    (r"\b(?:this )?(?:coming|upcoming) ", "next "),
    (rf"\bthis {_DAY_PART}\b", "today"),
    (rf"(?<!\blast)(?<!\ba)(?<!\bone)(?<!\d)(?: in| at)? {_DAY_PART}\b", ""),
)


class Span(NamedTuple):
    """The time that a phrase names, from `start` up to but not including `end`, in UTC.

    `unit` says how precise the phrase was. For a `moment`, `start` and `end` are equal.
    """

    start: datetime
    end: datetime
    unit: Unit


def read_span(
    phrase: str,
    now: datetime,
    calendar: Calendar,
    *,
    past: bool,
    near: datetime | None = None,
) -> Span:
    """Return the time that `phrase` names when it is said at `now`, in the calendar's zone.

    A phrase that recurs, such as "Friday" or "in March", is the closest one before `near` if `past`
    is true, and otherwise the closest one after. `near` is `now` by default. Raises `InvalidInput`,
    with the reason, for a phrase that is vague, ambiguous, impossible or of no known form.
    """
    if len(phrase) <= _MAX_PHRASE_CHARS:
        if re.match(r"\s*(?:(?:on|at) )?\d{4}-\d\d-\d\d[T ]\d\d:\d\d", phrase):
            return _moment(calendar.read(phrase.strip().lstrip("onat "), "time"))
        text = phrase.lower().replace("\u2019", "'")
        for pattern, spelling in _RESPELLINGS:
            text = re.sub(pattern, spelling, text)
        try:
            return _Parser(calendar, now, near or now, past).read(text)
        except InvalidInput:
            raise
        except (ValueError, OverflowError):
            # The phrase has no known form, or names a day that does not exist or is out of range.
            pass
    raise InvalidInput(f"{excerpt(phrase)} gives no date")


@dataclass(frozen=True)
class _Parser:
    """Turns a phrase into a span, with one method for each entry of `_FORMS`.

    Each of those methods takes the groups of its pattern, and raises `ValueError` if they name no
    time.
    """

    calendar: Calendar
    now: datetime
    near: datetime
    past: bool

    def read(self, text: str) -> Span:
        """Read `text` by the first form that fits it, with or without a leading preposition."""
        for words in (text, re.sub(r"^(?:in|at|during|over(?=.*weekend)) ", "", text)):
            for pattern, form in _FORMS:
                if found := re.fullmatch(pattern, words):
                    return form(self, *found.groups())
        raise ValueError(text)

    def present(self) -> Span:
        """Read "now"."""
        return _moment(self.now)

    def near_day(self, name: str) -> Span:
        """Read "yesterday", "today", "tomorrow" and the like."""
        return self._span("day", self._date(self.now), _NEAR_DAYS[name])

    def ago(self, words: str, anchor: str | None = None) -> Span:
        """Read "3 hours ago" as a moment, and "3 days ago" or more as a whole day.

        In "a week ago today", "today" is the `anchor`.
        """
        length, zone = _length(words), self.calendar.zone
        start = self._day_of(anchor, past=True).start if anchor else self.now
        moment = length.before(start, zone)
        whole_day = length.months or length.days
        return self._span("day", self._date(moment)) if whole_day else _moment(moment)

    def ahead(self, words: str) -> Span:
        """Read "2 weeks from now"."""
        return _moment(_length(words).after(self.now, self.calendar.zone))

    def within(self, words: str) -> Span:
        """Read "in 2 weeks". After a past verb, as in "I built it in 2 weeks", it is no date."""
        if self.past:
            raise ValueError(words)
        return self.ahead(words)

    def after_day(self, words: str, anchor: str) -> Span:
        """Read "a week from Friday"."""
        moment = _length(words).after(self._day_of(anchor, past=False).start, self.calendar.zone)
        return self._span("day", self._date(moment))

    def period(self, which: str, unit: Unit) -> Span:
        """Read "last week", "this month" or "next year"."""
        return self._span(unit, self._date(self.now), _STEPS[which])

    def period_beyond(self, unit: Unit, way: str) -> Span:
        """Read "the week after next" or "the year before last"."""
        return self._span(unit, self._date(self.now), 2 if way == "after next" else -2)

    def weekend(self, which: str | None) -> Span:
        """Read "the weekend" or "next weekend"."""
        return self._recurring(which, lambda day, n: self._span("weekend", day, n))

    def weekday(self, which: str | None, name: str) -> Span:
        """Read a weekday. On a Friday, "on Friday" is a week away, and "this Friday" is today."""

        def in_week(day: date, n: int) -> Span:
            return self._span("day", day, _number(name, _WEEKDAYS) - 1 - day.weekday() + 7 * n)

        return self._recurring(which, in_week, may_be_now=which == "this")

    def weekday_of_week(self, name: str, which: str) -> Span:
        """Read "Friday next week"."""
        monday = self._date(self.period(which, "week").start)
        return self._span("day", monday, _number(name, _WEEKDAYS) - 1)

    def month(self, which: str | None, name: str, year: str | None = None) -> Span:
        """Read a month. In March, "in March" is this month, and "last March" is a year ago."""
        month = _number(name, _MONTHS)
        if year:
            return self._span("month", date(self._year(year), month, 1))
        return self._recurring(which, lambda d, n: self._span("month", date(d.year + n, month, 1)))

    def year(self, year: str) -> Span:
        """Read "2021" or "'21"."""
        return self._span("year", date(self._year(year), 1, 1))

    def day_of_year(self, day: str, month: str, year: str | None = None) -> Span:
        """Read "3 March" or "3 March 2021"."""
        month_day = _number(month, _MONTHS), _number(day, _ORDINALS)
        if year:
            return self._span("day", date(self._year(year), *month_day))
        return self._recurring(None, lambda d, n: self._span("day", date(d.year + n, *month_day)))

    def day_of_month(self, day: str, which: str | None) -> Span:
        """Read "the 3rd" or "the 3rd of next month"."""

        def in_month(today: date, n: int) -> Span:
            first = self._date(self._span("month", today, n).start)
            return self._span("day", first.replace(day=_number(day, _ORDINALS)))

        if which:
            return in_month(self._date(self.now), _STEPS[which])
        return self._recurring(None, in_month)

    def numeric(self, first: str, second: str, year: str | None) -> Span:
        """Read "3/4" or "3/4/2021", with day and month in the calendar's order.

        If the calendar has no order, an ambiguous date is refused. That includes any date with a
        two-digit year, since the year might come first.
        """
        order = self.calendar.order
        unclear = int(first) != int(second) and max(int(first), int(second)) <= 12
        if order is None and (unclear or len(year or "") == 2):
            raise InvalidInput(
                "its date could be day first or month first; set EVERWAS_DATES to dmy or mdy"
            )
        day_first = order == "dmy" if order else int(first) > 12
        return self.day_of_year(*((first, second) if day_first else (second, first)), year)

    def dated_weekday(self, name: str, rest: str) -> Span:
        """Read "Friday 3 March", if that date is indeed a Friday."""
        span = self._day_of(rest, past=self.past)
        if self._date(span.start).weekday() + 1 != _number(name, _WEEKDAYS):
            raise ValueError(name)
        return span

    def edge(self, edge: str, rest: str) -> Span:
        """Read "the start of March" or "the end of the week" as that span's first or last day."""
        span = self.read(f"this {rest}" if rest in ("day", "week", "month", "year") else rest)
        if edge == "end" and span.unit != "moment":
            return self._span("day", self._date(span.end), -1)
        return self._span("day", self._date(span.start))

    def clock(self, words: str, day: str | None = None) -> Span:
        """Read "5pm" or "5pm tomorrow".

        If the hour could be in the morning or the evening, the result is the whole `day`.
        """
        on = self._day_of(day, past=self.past) if day else None
        if words == "midnight":
            return _moment(on.end) if on else self._closest_time(time())
        if (at := _time_of_day(words)) is None:
            if on is None:
                raise ValueError(words)
            return on
        return self._at(self._date(on.start), at) if on else self._closest_time(at)

    def _closest_time(self, at: time) -> Span:
        return self._recurring(None, lambda day, n: self._at(day + n * _DAY, at))

    def _recurring(
        self, which: str | None, nth: Callable[[date, int], Span], *, may_be_now: bool = True
    ) -> Span:
        """Return the closest occurrence of a recurring time, in the phrase's direction.

        `nth(day, n)` gives the occurrence that is `n` steps from the one around `day`.
        """
        point, past = self.now if which else self.near, self.past
        if which in ("last", "next"):
            past, may_be_now = which == "last", False
        for n in range(0, -9, -1) if past else range(9):  # Leap days may be eight years apart.
            with suppress(ValueError):
                span = nth(self._date(point), n)
                is_now = span.start <= point < span.end
                if may_be_now if is_now else past == (span.end <= point):
                    return span
        raise ValueError(which)

    def _day_of(self, text: str, *, past: bool) -> Span:
        span = replace(self, past=past).read(text)
        if span.unit != "day":
            raise ValueError(text)
        return span

    def _year(self, text: str) -> int:
        this_year = self._date(self.now).year
        if text.endswith(" year"):
            return this_year + _STEPS[text.split()[0]]
        if len(digits := text.lstrip("'")) == 4:
            return int(digits)
        latest = this_year + (10 if self.past else 50)
        return latest - (latest - int(digits)) % 100

    def _span(self, unit: Unit, day: date, steps: int = 0) -> Span:
        """Return the `unit` that contains `day`, or the one that is `steps` later."""
        if unit in ("month", "year"):
            size = 12 if unit == "year" else 1
            first = ((day.year * 12 + day.month - 1) // size + steps) * size
            start, end = (date(n // 12, n % 12 + 1, 1) for n in (first, first + size))
        elif unit == "day":
            start, end = day + steps * _DAY, day + (steps + 1) * _DAY
        else:
            end = day + (7 * (steps + 1) - day.weekday()) * _DAY
            start = end - (2 if unit == "weekend" else 7) * _DAY
        return Span(self._at(start, time()).start, self._at(end, time()).start, unit)

    def _at(self, day: date, at: time) -> Span:
        return _moment(datetime.combine(day, at, self.calendar.zone))

    def _date(self, moment: datetime) -> date:
        return moment.astimezone(self.calendar.zone).date()


_ANY_DAY = rf"(\d\d?|{_ORDINAL})"
_FORMS: Sequence[tuple[str, Callable[..., Span]]] = (
    (r"(?:right )?now|currently|immediately|moment|present", _Parser.present),
    (f"({'|'.join(_NEAR_DAYS)})", _Parser.near_day),
    (rf"{ROUGHLY}({LENGTH}) (?:ago|back)(?: (today|yesterday|{WEEKDAY}))?", _Parser.ago),
    (rf"{ROUGHLY}({LENGTH}) from now", _Parser.ahead),
    (rf"in {ROUGHLY}(?:another )?({LENGTH})(?:'s?)?(?: time| from now)?", _Parser.within),
    (rf"(?:in )?({LENGTH}) (?:from )?(today|tomorrow|{WEEKDAY})", _Parser.after_day),
    (rf"({_WHICH}) (week|month|year)", _Parser.period),
    (r"(week|month|year) (after next|before last)", _Parser.period_beyond),
    (rf"(?:({_WHICH}) )?weekend", _Parser.weekend),
    (rf"(?:({_WHICH}) )?({WEEKDAY})", _Parser.weekday),
    (rf"({WEEKDAY}) ({_WHICH}) week", _Parser.weekday_of_week),
    (rf"({_WHICH}) week ({WEEKDAY})", lambda r, which, name: r.weekday_of_week(name, which)),
    (rf"(?:({_WHICH}) )?({MONTH})(?: ({_YEAR}))?", _Parser.month),
    (rf"({_WHICH} year) in ({MONTH})", lambda r, year, name: r.month(None, name, year)),
    (r"(\d\d?)[/.-](\d{4})", lambda r, month, year: r.month(None, month, year)),
    (r"(\d{4})[/.年-](\d\d?)月?", lambda r, year, month: r.month(None, month, year)),
    (r"(?:year )?((?:19|20)\d\d|'\d\d)年?", _Parser.year),
    (rf"{_ANY_DAY} ({MONTH})(?: ({_YEAR}))?", _Parser.day_of_year),
    (rf"({MONTH}) {_ANY_DAY}(?: ({_YEAR}))?", lambda r, m, d, y: r.day_of_year(d, m, y)),
    (r"(\d{4})[/.年-](\d\d?)[/.月-](\d\d?)日?", lambda r, y, m, d: r.day_of_year(d, m, y)),
    (r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)", _Parser.numeric),
    (r"(\d\d?)/(\d\d?)()", _Parser.numeric),
    (rf"({_ORDINAL})(?: ({_WHICH}) month)?", _Parser.day_of_month),
    (r"(start|beginning|end) (.+)", _Parser.edge),
    (rf"(?:at )?({_CLOCK})(?: (.+))?", _Parser.clock),
    (rf"(.+?) (?:at )?({_CLOCK})", lambda r, day, words: r.clock(words, day)),
    (rf"(?:{_WHICH} )?({WEEKDAY}) (.*\d.*|{_ORDINAL})", _Parser.dated_weekday),
)


def _moment(moment: datetime) -> Span:
    return Span(moment.astimezone(UTC), moment.astimezone(UTC), "moment")


def _length(words: str) -> Length:
    if (length := read_length(words)) is None:
        raise ValueError(words)
    return length


def _number(text: str, names: Sequence[str]) -> int:
    """Return the number that `text` starts with, or else its position in `names`, from 1."""
    if digits := re.match(r"\d+", text):
        return int(digits[0])
    return next(n for n, name in enumerate(names, 1) if re.fullmatch(name, text))


def _time_of_day(words: str) -> time | None:
    """Read a clock time. Returns None for one like "5:30", which could be morning or evening."""
    if words in ("noon", "midday"):
        return time(12)
    [(hour, minute, half)] = re.findall(r"(\d+)(?:[:.](\d\d))? ?([ap]m)?", words)
    if half and 1 <= int(hour) <= 12:
        return time(int(hour) % 12 + 12 * (half == "pm"), int(minute or 0))
    return time(int(hour), int(minute or 0)) if hour[0] == "0" or int(hour) > 12 else None
