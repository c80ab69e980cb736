"""Telling from an English statement's wording when it starts to hold, and for how long.

When in doubt, each function answers that the statement does not say, so that no fact expires or is
postponed because of a guess.
"""

import re
from typing import NamedTuple

from .lengths import LENGTH, ROUGHLY, UNIT, Length, read_length
from .time_phrases import MONTH, WEEKDAY

_MAX_STATEMENT_CHARS = 200

_PRESENT = r"\b(?:am|is|are|will|going to|starts?|begins?|leaves?)\b|\w'(?:m|re|s|ll)\b"
_PAST = r"\b(?:was|were|had|been|did|ago|since|used to|went|spent|took|last)\b"
_ENDS_IN_ED = r"\b\w{2,}[^e\W]ed\b"
_PARTICIPLE = rf"(?:{_ENDS_IN_ED}|(?:been|had|known|kept|held|run|driven|taught|done|worn|led)\b)"
_PERFECT = rf"(?:\bha(?:ve|s)(?:n't)?|'ve|'s)(?: \w+ly| not| now| only| already)? {_PARTICIPLE}"
_OTHER_TIME = (
    rf"\b(?:{WEEKDAY}s?|{MONTH}|{UNIT}s?|tomorrow|tonight|weekends?|mornings?|afternoons?|"
    r"evenings?|spring|summer|autumn|fall|winter|christmas|easter|next|soon|later|then|someday|"
    r"sometime|eventually|starting|beginning|after|before|when|whenever|once|until|noon|midnight|"
    r"\d+(?:st|nd|rd|th| ?[ap]m)|(?:19|20)\d\d|(?:at|from) \d+)\b|\d[:/.-]\d"
)
_NOT_ONE_PLAIN_CLAUSE = (
    r"[?\n,:;\"\u201c(\u2013\u2014]|[.!] +\S| - |n't\b|"
    r"\b(?:and|but|so|or|because|as|while|which|who|whom|whose|that|where|how|what|why|now|already|"
    r"not|no|never|if|unless|would|could|can|should|must|might|maybe|perhaps|probably|every|each|"
    r"per|usually|normally|typically|generally|sometimes|always|often|daily|weekly|first|"
    r"says?|said|thinks?|told|suppose|imagine)\b"
)

# Matches "I'm in Paris for 3 days".
_TEMPORARY_STATE = (
    r"(?P<subject>(?:[\w'-]+ ){0,3}?[\w-]+)"
    r"(?:(?P<future>(?:'ll| will|(?:'m|'re|'s| am| is| are) going to) be|'ll| will)"
    r"|'m|'re|'s| am| is| are) (?P<state>.+?) "
    rf"for {ROUGHLY}(?P<ahead>the next |the coming |another )?(?P<length>{LENGTH}|{UNIT})"
    r"(?: more| only)?"
)
# Matches "I'll be back in an hour". Elsewhere "in" gives a start, but here it says how long the
# speaker is away.
_AWAY = rf"(?:i|we)(?:'ll| will) be (?P<state>back) in {ROUGHLY}(?P<length>{LENGTH})"
_PERSON = r"i|we|you|he|she|they"
_WHEREABOUTS = (
    r"(?:(?:only|just|still|currently|staying|back) )*"
    r"(?:in|at|on|away|out|off|here|there|abroad|closed|visiting|travell?ing)\b"
)
# Words which show that the length is not that of a state that has begun, as in "able to run for an
# hour", "$90 for 3 days" or "looking for a week".
_NO_STATE = (
    r"[$€£%]|^\d|^(?:an?|the|my|our|to)\b|\b(?:to|good|valid|enough|able|fine|due|ready|sorry|"
    r"grateful|thankful|eligible|responsible|paid|charged|booked|scheduled|planned|sufficient|"
    r"(?:look|ask|pay|wait|hop|aim|apply|search|sav|pack|plan|book|prepar|train|charg|go|com|"
    r"mov|leav|head|fly|rent|offer|budgett?)(?:n|p)?ing)\b"
)
# Matches "I am moving to York in 2 weeks".
_FUTURE_STATE = (
    r"(?:[\w'-]+ ){0,3}?[\w-]+"
    r"(?:'ll| will|(?:'m|'re|'s| am| is| are) \w+ing| (?:start|begin|move|land|arrive|join)s?) "
    rf"(?P<state>.+?) (?P<start>in {ROUGHLY}(?:{LENGTH})(?:'s?)?(?: time)?)"
)


class Passing(NamedTuple):
    """A `state`, such as "in Paris", that holds for `length` from when it was said."""

    state: str
    length: Length


class Coming(NamedTuple):
    """A `state`, such as "to York", with the words for its `start`, such as "in 2 weeks"."""

    state: str
    start: str


def speaks_of_past(text: str) -> bool:
    """Return whether `text` is in the past tense: "she lived there", but not "it is closed"."""
    plain = _normalized(text)
    verb = re.search(_ENDS_IN_ED, plain)
    in_past = verb and not re.search(_PRESENT, plain[: verb.start()])
    return bool(in_past or re.search(_PAST, plain))


def speaks_of_now_or_later(text: str) -> bool:
    """Return whether `text` has a verb that marks the present or the future."""
    return bool(re.search(_PRESENT, _normalized(text)))


def lasts_until_now(text: str) -> bool:
    """Return whether `text` describes a time that reaches up to the present.

    That is true of "I have lived here for a year", and false of "I lived there for a year".
    """
    return bool(
        re.search(rf"{_PERFECT}|\b(?:now|already|so far|the (?:last|past))\b", _normalized(text))
    )


def names_a_time(text: str) -> bool:
    """Return whether `text` has any word that may give a time, even one that cannot be read."""
    return bool(re.search(_OTHER_TIME, _normalized(text)))


def passing_state(text: str) -> Passing | None:
    """Read a text that only states a temporary state, such as "I'm in Paris for 3 days".

    Returns None for any other text.
    """
    if away := _match_single_clause(_AWAY, text, "length"):
        return (length := read_length(away["length"])) and Passing("away", length)
    found = _match_single_clause(_TEMPORARY_STATE, text, "length", "ahead")
    if not found or not (length := read_length(found["length"])):
        return None
    state, is_ahead = found["state"], found["ahead"] or "more" in found[0][found.end("state") :]
    if not found["ahead"] and re.fullmatch(rf"{UNIT}|a (?:sec|second|minute)", found["length"]):
        return None
    if not is_ahead:
        is_placed = re.match(_WHEREABOUTS, state)
        if re.search(_NO_STATE, state) or lasts_until_now(text):
            return None
        # "My record is holding my breath for 2 minutes" describes no temporary state.
        if not (is_placed or re.fullmatch(_PERSON, found["subject"]) or " " not in state):
            return None
        # "I am married for 3 years" and "I'm working here for 6 months" may well mean the past.
        if length.months >= 12 or (length.months and not (is_placed or found["future"])):
            return None
    return Passing(state, length)


def coming_state(text: str) -> Coming | None:
    """Read a text that only states a future state, such as "I am moving to York in 2 weeks".

    Returns None for any other text.
    """
    found = _match_single_clause(_FUTURE_STATE, text, "start")
    return Coming(found["state"], found["start"]) if found else None


def _match_single_clause(pattern: str, text: str, *time_groups: str) -> re.Match[str] | None:
    """Match all of `text`, if it is one plain clause that has no time outside `time_groups`."""
    if len(text) > _MAX_STATEMENT_CHARS or not re.search(
        rf"(?<![a-z]){UNIT}s?\b", plain := _normalized(text)
    ):
        return None
    if not (found := re.fullmatch(pattern, plain.strip().rstrip(".! "))):
        return None
    rest = plain[: min(found.start(name) for name in time_groups if found[name])]
    is_plain = not (re.search(_NOT_ONE_PLAIN_CLAUSE, rest) or re.search(_PRESENT, found["state"]))
    return found if is_plain and not names_a_time(rest) and not speaks_of_past(rest) else None


def _normalized(text: str) -> str:
    """Return `text` in lower case, with single spaces and straight apostrophes."""
    return re.sub(r"[^\S\n]+", " ", text.lower().replace("\u2019", "'"))
