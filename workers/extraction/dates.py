"""Work out an item's valid time from the date phrases that a model copied out of a message.

The model only copies words such as "last March". All arithmetic on dates is done here.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from ...ledger.base.display import excerpt
from ...ledger.base.times import Calendar
from ...ledger.errors import InvalidInput
from ...ledger.model.english import durations
from ...ledger.model.english.lengths import LENGTH, ROUGHLY, UNIT, Length, read_length
from ...ledger.model.english.time_phrases import MONTH, Span, read_span
from .evidence import find_words, sentence_around

_STARTS = r"(?:(?:ever since|since|from|starting|beginning(?! of)|effective|as of|as from|by) )*"
_ENDS = r"(?:(?:up )?(?:until|till|til|to|by|before|through|thru|throughout) )+"
_INCLUDES = r"(?:through|thru|throughout|all(?: of)?|for(?: the rest of| all of| the whole)?) "
_LASTS = (
    rf"(?:for )?{ROUGHLY}(?P<way>(?:the )?(?:next|coming|last|past) |another )?"
    rf"(?P<length>{LENGTH}|(?<=[a-z] ){UNIT})(?: more| now| already| only)?"
)
_OF_A_BEGINNING = r"\b(?:mov|start|begin|join|arriv|relocat)\w*"
_OF_AN_ENDING = (
    r"\b(?:end|expir|finish|stop|clos|leav|quit|laps|return|retir)\w*|"
    r"\b(?:over|up|out|due|back|done|until|till)\b"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# Words beside a date that change its meaning, and that a model may fail to copy. Each pair is a
# pattern for the start of the copied phrase, and a pattern for the words before it.
_QUALIFIERS_BEFORE = (
    (r"(?:19|20)\d\d", rf"(?:{_DAY} (?:of )?)?{MONTH}(?: {_DAY})?,?"),
    (MONTH, rf"(?:the )?{_DAY}(?: of)?"),
    (rf"{_DAY}\b", MONTH),
    (LENGTH, r"over|more than|at least|up to|another"),
    (
        r"(?!(?:from|since|until|till|to|through|for|in) )",
        r"(?:(?:last|next|this|since|in|for|before|after|until|till|by|through|every|past|early"
        r"|late|mid|(?:end|start|beginning|middle|rest) of"
        r"|\w+ (?:day|week|month|year)s?(?: before| after| from| on))(?: the)?[ -]?)+",
    ),
)
_QUALIFIERS_AFTER = (
    r"(?:,? (?:ago|from now|and a half|earlier|later"
    r"|(?:before|after) (?:last|next|yesterday|tomorrow)"
    r"|(?:of )?(?:(?:last|next|this) (?:week|month|year)|(?:19|20)\d\d)"
    rf"|(?:(?:the )?{_DAY} )?(?:of )?(?!may [a-z]){MONTH}|(?:the )?\d\d?(?:st|nd|rd|th)"
    r"|\d\d?(?=[.,]|$))\b)*"
)


@dataclass
class Dates:
    """The valid time of an item.

    Attributes:
        start: When the fact began to hold, if that is known.
        end: When the fact stops holding, if that is known.
        unread: For "from" or "until", the reason why that phrase could not be read.
        inferred: The rule that was used, if the dates come from the quote and not from the model.
    """

    start: datetime | None = None
    end: datetime | None = None
    unread: dict[str, str] = field(default_factory=dict)
    inferred: str | None = None


@dataclass(frozen=True)
class DateReader:
    """Reads the dates of an item whose `quote` is from `message`.

    `past` is the model's answer to whether the dates lie before `said_at`, if it gave one.
    """

    message: str
    quote: str
    said_at: datetime
    calendar: Calendar
    past: bool | None = None

    def read(self, start: str | None, end: str | None, *, ends_a_fact: bool = False) -> Dates:
        """Convert an item's "from" and "until" phrases. A phrase that fails goes into `unread`."""
        dates = Dates()
        for name, phrase in (("from", start), ("until", end)):
            try:
                if phrase and name == "from":
                    dates.start = self._start(self._with_qualifiers(phrase), end, ends_a_fact)
                elif phrase:
                    dates.end = self._end(self._with_qualifiers(phrase), dates, ends_a_fact)
            except InvalidInput as error:
                dates.unread[name] = str(error)
            except (ValueError, OverflowError):
                dates.unread[name] = f"{excerpt(phrase)} is outside the years 1-9999"
        return dates

    def infer(self, is_about: Callable[[str], bool], *, ends_a_fact: bool = False) -> Dates:
        """Find a start or a length that the quote states outright, for an item with no dates.

        `is_about` returns whether the item is about the state that is dated. In "my sister is in
        Oslo for 3 days", the stay ends and the kinship does not.
        """
        if durations.names_a_time(self._sentence_without(self.quote)):
            return Dates()
        coming = durations.coming_state(self.quote)
        passing = None if ends_a_fact else durations.passing_state(self.quote)
        # A phrase such as "in 500 years" gives no usable date.
        with suppress(InvalidInput):
            if coming and is_about(coming.state):
                start = self._span(coming.start, past=False).start
                return Dates(start=start, inferred="the start that the quote states")
        if passing and is_about(passing.state):
            end = passing.length.after(self.said_at, self.calendar.zone)
            return Dates(end=end, inferred="the length that the quote states")
        return Dates()

    @cached_property
    def _sentence(self) -> str:
        return sentence_around(self.quote, self.message)

    @property
    def _is_past(self) -> bool:
        """Whether the dates lie in the past, by the model's answer or else by the quote's tense."""
        if self.past is not None:
            return self.past
        now_or_later = durations.speaks_of_now_or_later(self.quote)
        return durations.speaks_of_past(self.quote) or not now_or_later

    def _start(self, phrase: str, until: str | None, ends_a_fact: bool) -> datetime:
        """Return the instant for a "from" phrase.

        A day, month or year stands for its first instant, except that a plan for the current month
        or year starts when it is said.
        """
        if lasts := _length_in(phrase):
            if not durations.lasts_until_now(self._sentence) or _looks_ahead(phrase):
                raise InvalidInput(f"{excerpt(phrase)} gives no date")
            return lasts.before(self.said_at, self.calendar.zone)
        if ends_a_fact and re.match(_ENDS, phrase):
            return self._end(phrase, Dates(), ends_a_fact)
        words = re.sub(f"^{_STARTS}", "", phrase)
        past = "since" in phrase or (self._is_past and not self._is_a_plan(words))
        span = self._span(words, past=past)
        if until and "since" not in phrase:
            # A faulty end is reported when the end itself is read.
            with suppress(InvalidInput):
                span = self._completed_by(self._with_qualifiers(until), words, span)
        if not past and span.unit != "day" and span.start < self.said_at < span.end:
            return self.said_at
        return span.start

    def _completed_by(self, until: str, words: str, start: Span) -> Span:
        """Give a start the month or year of its end, as in "from March to May 2019"."""
        if re.fullmatch(rf"(?:on )?the {_DAY}", words) and re.search(rf"\b{MONTH}\b", until):
            shared = "%Y-%m"
        elif re.search(rf"\b{MONTH}\b", words) and re.search(rf"\b{MONTH}\b.* \d{{4}}", until):
            shared = "%Y"
        else:
            return start
        end = self._span(re.sub(f"^{_ENDS}", "", until), past=self._is_past)
        closest = self._span(words, past=True, near=end.start)
        one, other = (
            f"{each.start.astimezone(self.calendar.zone):{shared}}" for each in (closest, end)
        )
        return closest if one == other or start.start > end.start else start

    def _end(self, phrase: str, dates: Dates, ends_a_fact: bool) -> datetime:
        """Return the instant for an "until" phrase.

        A day that the phrase names is included. A longer span is included too, unless it follows
        "until" or a similar word.
        """
        if lasts := _length_in(phrase):
            return lasts.after(self._start_of_length(phrase, dates), self.calendar.zone)
        included = re.match(_INCLUDES, phrase)
        words = phrase[included.end() :] if included else re.sub(f"^{_ENDS}", "", phrase)
        if included and (unit := re.fullmatch(r"(?:the )?(day|week|month|year)", words)):
            words = f"this {unit[1]}"
        is_bare = words == phrase and not ends_a_fact
        begins = self._is_a_plan(words) or re.search(_OF_A_BEGINNING, self.quote.lower())
        if is_bare and begins and not re.search(_OF_AN_ENDING, self.quote.lower()):
            raise InvalidInput(f"{excerpt(phrase)} says when something starts, not when it ends")
        span = self._span_after(words, dates.start)
        if phrase.startswith("for ") and span.unit == "moment":  # As in "for now".
            raise InvalidInput(f"{excerpt(phrase)} gives no date")
        includes_span = (
            included
            or span.unit in ("day", "weekend")
            or (is_bare and span.end > self.said_at)
            # "Until June", said in June of something that goes on, cannot mean its first day.
            or (span.start <= dates.start if dates.start else self._is_under_way(span, ends_a_fact))
        )
        end = span.end if includes_span and not phrase.startswith("before") else span.start
        if dates.start and end <= dates.start:
            raise InvalidInput(f"{excerpt(phrase)} is not after its start")
        return end

    def _is_under_way(self, span: Span, ends_a_fact: bool) -> bool:
        return span.start <= self.said_at < span.end and not (ends_a_fact and self._is_past)

    def _span_after(self, words: str, start: datetime | None) -> Span:
        """Read an end relative to its start: "from Monday until Friday" means the next Friday."""
        if start is None:
            return self._span(words, past=self._is_past and not self._is_a_plan(words))
        first = self._span(words, past=False, near=start)
        if first.end > self.said_at:
            return first
        if not self._is_past:
            return self._span(words, past=False)
        if first != self._span(words, past=True):
            raise InvalidInput(f"{excerpt(words)} has come more than once since its start")
        return first

    def _start_of_length(self, phrase: str, dates: Dates) -> datetime:
        """Return the instant from which a length such as "for 3 days" counts.

        That is the item's start if it has one, and the time of the message only if nothing in the
        sentence suggests another time.
        """
        if _looks_ahead(phrase) and not (dates.start and dates.start > self.said_at):
            return self.said_at
        looks_back = durations.lasts_until_now(self._sentence)
        if dates.start and not looks_back:
            return dates.start
        if (
            looks_back
            or dates.unread
            or self._is_past
            or durations.speaks_of_past(self.quote)
            or durations.names_a_time(self._sentence_without(phrase))
        ):
            raise InvalidInput(f"{excerpt(phrase)} gives no date")
        return self.said_at

    def _is_a_plan(self, words: str) -> bool:
        """Return whether `words` are like "in 2 weeks", in a quote that is not about the past."""
        is_ahead = re.match(rf"in {ROUGHLY}{LENGTH}", words)
        return bool(is_ahead) and not durations.speaks_of_past(self.quote)

    def _span(self, words: str, *, past: bool, near: datetime | None = None) -> Span:
        return read_span(words, self.said_at, self.calendar, past=past, near=near)

    def _with_qualifiers(self, phrase: str) -> str:
        """Return `phrase` in lower case, extended by the words that qualify it in the message."""
        places = (find_words(phrase, text, whole=True) for text in (self._sentence, self.message))
        if not (found := next(filter(None, places), None)):
            raise InvalidInput(f"{excerpt(phrase)} is not in the message")
        text, (start, end) = found.string, found.span()
        before, words = text[max(0, start - 60) : start].lower(), found[0].lower()
        for head, qualifier in _QUALIFIERS_BEFORE:
            if re.match(head, words) and (more := re.search(rf"\b(?:{qualifier})[ -]\Z", before)):
                before, words = before[: more.start()], more[0] + words
        after = re.match(_QUALIFIERS_AFTER, text[end : end + 60].lower())
        return " ".join((words + (after[0] if after else "")).split()).strip(".,")

    def _sentence_without(self, words: str) -> str:
        sentence = self._sentence
        found = find_words(words, sentence)
        return f"{sentence[: found.start()]} {sentence[found.end() :]}" if found else sentence


def _length_in(phrase: str) -> Length | None:
    """Return the length in "for 3 days" or "the past week", or None for a date like "next week"."""
    found = re.fullmatch(_LASTS, phrase)
    if not found or re.fullmatch(rf"(?:for )?(?:(?:next|last) )?{UNIT}", phrase):
        return None
    return read_length(found["length"])


def _looks_ahead(phrase: str) -> bool:
    return bool(re.search(r"\b(?:next|coming|another|more)\b", phrase))
