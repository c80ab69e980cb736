"""Finding the times that a question mentions, such as "3 days ago" or "from May 8th to June 9th".

`time_phrases` reads each phrase. This module finds where the phrases are, joins two into a range,
and reads them as a questioner means them: "two months ago" is all of that month, and "in May" may
be the May of any year.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from ...base.times import BEGINNING, Calendar
from ...errors import InvalidInput
from .lengths import UNIT, read_length
from .time_phrases import MONTH, WEEKDAY, Span, read_span

Range = tuple[datetime, datetime]  # From the first up to but not including the second.

_LONGEST_PHRASE = 7  # In words.
_MOST_ANCHORS = 12
_YEARS_BACK = 30
_INSTANT = timedelta(microseconds=1)

# A range of days, as in "May 8-12", is two words.
_WORD = r"\d\d?(?=-\d\d?\b(?!-))|\w+(?:[-/.:]\w+)*(?:,(?=\s*\d{4}))?"
# Every phrase has one of these words, and a question that has none costs one match.
_ANCHOR = (
    rf"\b(?:{MONTH}|{WEEKDAY}|ago|yesterday|today|tonight|(?<=this )(?:morning|afternoon|evening)"
    rf"|weekend|{UNIT}s?|(?:19|20)\d\d|\d\d?(?:st|nd|rd|th)|\d\d?/\d\d?)\b|\d{{4}}年"
)
_TELLS_A_TIME = (
    r"\b(?:(?:yester|to|mon|tues|wednes|thurs|fri|satur|sun)day|tonight|tomorrow|ago|recently"
    r"|(?:last|next|this|past) (?:week(?:end)?|month|year|night|morning|summer|winter|spring|fall)"
    r"|(?:19|20)\d\d|january|february|april|june|july|august|(?:septem|octo|novem|decem)ber)\b"
)
_LEAD = r"(?:\b(?P<lead>in|on|during|over|from|between|since|before|after|until|of) (?:the )?)?$"
_JOINER = r" ?(?:to|through|thru|until|till|and|[-\u2013]) ?(?:the )?"
_LAST_DAY = rf"{_JOINER}(\d\d?)(?:st|nd|rd|th)?\b(?! ?[a-z]*:)(?:,? (\d{{4}}))?"
_YEAR = r"\d{4}|\d[/.-]\d\d?[/.-]\d|\b(?:last|this|next|past)\b"


class Mention(NamedTuple):
    """A time that a text mentions, in its characters from `start` to `stop`.

    `ranges` has its readings, the likeliest first: a date with no year may be in any earlier year.
    A mention is not `sure` if its word may mean something else, as "April" or "2020" may. `lead` is
    the preposition before it, and `month` has the months around a date.
    """

    start: int
    stop: int
    ranges: list[Range]
    sure: bool
    lead: str | None
    month: list[Range]

    def opened(self, now: datetime) -> list[Range]:
        """The `ranges`, or after "since", "before", "after" or "until", all the time that way."""
        start, end = self.ranges[0]
        ways = {"since": (start, now + _INSTANT), "after": (end, now + _INSTANT)}
        ways |= {"before": (BEGINNING, start), "until": (BEGINNING, end)}
        return [ways[self.lead]] if self.lead in ways else self.ranges


def tells_a_time(text: str) -> bool:
    """Whether a text has a word that places something in time, such as "Friday" or "ago"."""
    return bool(re.search(_TELLS_A_TIME, text.lower()))


def find_times(text: str, now: datetime, calendar: Calendar) -> list[Mention]:
    """List the past times that `text` mentions when it is said at `now`."""
    if not re.search(_ANCHOR, text.lower()):
        return []
    # Lowering a few letters would change the text's length, and so every position.
    lower = re.sub(r"[A-Z]+|\s", lambda found: found[0].lower().strip() or " ", text)
    anchors = [found.start() for found in islice(re.finditer(_ANCHOR, lower), _MOST_ANCHORS)]
    return list(_Finder(lower, now, calendar).mentions(anchors))


@dataclass(frozen=True)
class _Finder:
    text: str
    now: datetime
    calendar: Calendar

    def mentions(self, anchors: list[int]) -> Iterator[Mention]:
        words, found = [word.span() for word in re.finditer(_WORD, self.text)], list[Mention]()
        for anchor in anchors:
            free = found[-1].stop if found else 0
            if anchor >= free and (mention := self._around(anchor, words, free)):
                joined = self._joined(found[-1], mention) if found else None
                found[len(found) - bool(joined) :] = [joined or mention]
        return map(self._to_a_last_day, found)

    def _around(self, anchor: int, words: list[tuple[int, int]], free: int) -> Mention | None:
        """Read the longest phrase that covers `anchor` and starts no earlier than `free`."""
        at = next(n for n, (_, stop) in enumerate(words) if stop > anchor)
        for size in range(_LONGEST_PHRASE, 0, -1):
            for first in range(max(at - size + 1, 0), min(at, len(words) - size) + 1):
                start, stop = words[first][0], words[first + size - 1][1]
                phrase = self.text[start:stop]
                loose = re.search(r"^(?:the|on|of|in|at|during|over) | (?:the|on|of)$", phrase)
                if start >= free and not loose and (span := self._read(phrase)):
                    return self._mention(start, stop, span)
        return None

    def _mention(self, start: int, stop: int, span: Span) -> Mention | None:
        phrase, after = self.text[start:stop], self.text[stop:]
        before = re.search(_LEAD, self.text[max(start - 20, 0) : start])
        lead = before["lead"] if before else None
        alone = re.fullmatch(r"[a-z]+|\d+(?:st|nd|rd|th|/\d+)?", phrase)
        plain = not alone or re.fullmatch(r"yesterday|today|tonight|\w+day", phrase)
        sure = bool(plain or (lead not in (None, "of") and not re.match("['\u2019]s", after)))
        if re.fullmatch(r"\d+(?:st|nd|rd|th)", phrase) and (
            lead != "on" or re.match(r" \w", after)
        ):
            return None  # As in "on the 3rd floor".
        if phrase in ("sat", "sun", "mar", "wed") and lead != "on":
            return None
        if not sure and not re.fullmatch(r"\d{4}|(?!march)[a-z]{4,}", phrase):
            return None
        ranges, month = [(span.start, span.end)], list[Range]()
        if is_date := span.unit == "day" and re.search(rf"\b{MONTH}\b|\d[/.-]\d", phrase):
            month = [self._whole("month", span.start)]
        if (is_date or re.search(rf"\b{MONTH}\b", phrase)) and not re.search(_YEAR, phrase):
            ranges, month = self._each_year(ranges[0]), month and self._each_year(month[0])
        if span.unit == "day" and re.search(r"days? (?:ago|back)$", phrase):
            # Counted in whole days that have passed, "4 days ago" may be the day before.
            ranges.append(self._whole("day", span.start - _INSTANT))
        return Mention(start, stop, ranges, sure, lead, month)

    def _joined(self, first: Mention, second: Mention) -> Mention | None:
        """Make one range of "May 8th to June 9th". An end that lacks a year is near the other."""
        between = self.text[first.stop : second.start]
        if not re.fullmatch(_JOINER, between) or ("and" in between and first.lead != "between"):
            return None
        return self._range(first, self.text[second.start : second.stop], second.stop)

    def _to_a_last_day(self, mention: Mention) -> Mention:
        """Extend "May 8th" by a following "to 12th"."""
        month = re.match(rf"{MONTH}\b", self.text[mention.start : mention.stop])
        last = re.match(_LAST_DAY, self.text[mention.stop :]) if month and mention.month else None
        if not month or not last or ("and" in last[0] and mention.lead != "between"):
            return mention
        phrase = f"{month[0]} {last[1]} {last[2] or ''}"
        return self._range(mention, phrase, mention.stop + last.end()) or mention

    def _range(self, first: Mention, last_phrase: str, stop: int) -> Mention | None:
        start, first_phrase = first.ranges[0][0], self.text[first.start : first.stop]
        if not (last := self._read(last_phrase, past=False, near=start)):
            return None
        if last.end <= start or re.search(_YEAR, last_phrase):
            earlier = self._read(first_phrase, near=last.end - _INSTANT)
            start = earlier.start if earlier else start
        if last.end <= start:
            return None
        yearly = len(first.ranges) > 2 and not re.search(_YEAR, last_phrase)
        ranges = self._each_year((start, last.end)) if yearly else [(start, last.end)]
        return Mention(first.start, stop, ranges, True, None, [])

    def _read(self, phrase: str, *, past: bool = True, near: datetime | None = None) -> Span | None:
        with suppress(InvalidInput, ValueError, OverflowError):
            return self._recent(phrase) or self._widened(
                phrase, read_span(phrase, self.now, self.calendar, past=past, near=near)
            )
        return None

    def _recent(self, phrase: str) -> Span | None:
        """Read "the past week" or "the last 3 days", which run up to now."""
        found = re.fullmatch(r"past (.+)|last (\S+ .+)", phrase)
        if not found or not (length := read_length(found[1] or found[2])):
            return None
        start = length.before(self.now, self.calendar.zone)
        whole_days = length.days or length.months
        return Span(
            self._whole("day", start)[0] if whole_days else start, self.now + _INSTANT, "week"
        )

    def _widened(self, phrase: str, span: Span) -> Span:
        """Make a span as wide as its phrase is vague."""
        if span.unit == "moment":
            return Span(span.start - timedelta(hours=1), span.end + timedelta(hours=1), "moment")
        if not (ago := re.search(r"(week|month|year)s? (?:ago|back)$", phrase)):
            return span
        if ago[1] == "week":
            return Span(span.start - timedelta(days=3), span.end + timedelta(days=3), "week")
        return Span(*self._whole(ago[1], span.start), "month")

    def _whole(self, unit: str, moment: datetime) -> Range:
        return read_span(f"this {unit}", moment, self.calendar, past=True)[:2]

    def _each_year(self, latest: Range) -> list[Range]:
        """Repeat a range in earlier years, leaving out those that lack its first day."""
        first, last = (t.astimezone(self.calendar.zone) for t in (latest[0], latest[1] - _INSTANT))
        ranges: list[Range] = []
        for back in range(_YEARS_BACK):
            with suppress(ValueError, OverflowError, InvalidInput):
                start = first.replace(year=first.year - back)
                # February's last day differs from year to year.
                day = last.replace(year=last.year - back, day=min(last.day, 28))
                whole_month = (last + _INSTANT).day == 1
                end = (
                    self._whole("month", day)[1]
                    if whole_month
                    else day.replace(day=last.day) + _INSTANT
                )
                ranges.append((start, end))
        return ranges or [latest]
