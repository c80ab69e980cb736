"""From when and for how long an English statement holds, as far as its own wording says.

Each test errs towards "it does not say", so that nothing expires or is put off by a guess.
"""

import re
from typing import NamedTuple

from .lengths import LENGTH, ROUGHLY, UNIT, Length, read_length
from .time_phrases import MONTH, WEEKDAY

_LONGEST = 200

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

_PASSING = (
    r"(?P<subject>(?:[\w'-]+ ){0,3}?[\w-]+)"
    r"(?:(?P<future>(?:'ll| will|(?:'m|'re|'s| am| is| are) going to) be|'ll| will)"
    r"|'m|'re|'s| am| is| are) (?P<state>.+?) "
    rf"for {ROUGHLY}(?P<ahead>the next |the coming |another )?(?P<length>{LENGTH}|{UNIT})"
    r"(?: more| only)?"
)
# Elsewhere "in" gives a start. Here it says how long the speaker is away.
_AWAY = rf"(?:i|we)(?:'ll| will) be (?P<state>back) in {ROUGHLY}(?P<length>{LENGTH})"
_PERSON = r"i|we|you|he|she|they"
_WHEREABOUTS = (
    r"(?:(?:only|just|still|currently|staying|back) )*"
    r"(?:in|at|on|away|out|off|here|there|abroad|closed|visiting|travell?ing)\b"
)
# What lasts for the length is not a state that has begun: "able to run", "$90", "looking for".
_NO_STATE = (
    r"[$€£%]|^\d|^(?:an?|the|my|our|to)\b|\b(?:to|good|valid|enough|able|fine|due|ready|sorry|"
    r"grateful|thankful|eligible|responsible|paid|charged|booked|scheduled|planned|sufficient|"
    r"(?:look|ask|pay|wait|hop|aim|apply|search|sav|pack|plan|book|prepar|train|charg|go|com|"
    r"mov|leav|head|fly|rent|offer|budgett?)(?:n|p)?ing)\b"
)
_COMING = (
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
    """True of "she lived there", and false of "the lab is closed"."""
    plain = _plain(text)
    verb = re.search(_ENDS_IN_ED, plain)
    in_past = verb and not re.search(_PRESENT, plain[: verb.start()])
    return bool(in_past or re.search(_PAST, plain))


def speaks_of_now_or_later(text: str) -> bool:
    return bool(re.search(_PRESENT, _plain(text)))


def lasts_until_now(text: str) -> bool:
    """True of "I have lived here for a year", and false of "I lived there for a year"."""
    return bool(
        re.search(rf"{_PERFECT}|\b(?:now|already|so far|the (?:last|past))\b", _plain(text))
    )


def names_a_time(text: str) -> bool:
    """Whether `text` has any word that may tell a time, readable or not."""
    return bool(re.search(_OTHER_TIME, _plain(text)))


def passing_state(text: str) -> Passing | None:
    """The state and length in "I'm in Paris for 3 days", if that is all that `text` says."""
    if away := _whole_clause(_AWAY, text, "length"):
        return (length := read_length(away["length"])) and Passing("away", length)
    found = _whole_clause(_PASSING, text, "length", "ahead")
    if not found or not (length := read_length(found["length"])):
        return None
    state, is_ahead = found["state"], found["ahead"] or "more" in found[0][found.end("state") :]
    if not found["ahead"] and re.fullmatch(rf"{UNIT}|a (?:sec|second|minute)", found["length"]):
        return None
    if not is_ahead:
        is_placed = re.match(_WHEREABOUTS, state)
        if re.search(_NO_STATE, state) or lasts_until_now(text):
            return None
        # "My record is holding my breath for 2 minutes" tells of no state.
        if not (is_placed or re.fullmatch(_PERSON, found["subject"]) or " " not in state):
            return None
        # "I am married for 3 years" and "I'm working here for 6 months" may well look back.
        if length.months >= 12 or (length.months and not (is_placed or found["future"])):
            return None
    return Passing(state, length)


def coming_state(text: str) -> Coming | None:
    """The state and start in "I am moving to York in 2 weeks", if that is all that `text` says."""
    found = _whole_clause(_COMING, text, "start")
    return Coming(found["state"], found["start"]) if found else None


def _whole_clause(pattern: str, text: str, *time_groups: str) -> re.Match[str] | None:
    """A match of all of `text`, if it is one plain clause with no time outside `time_groups`."""
    if len(text) > _LONGEST or not re.search(rf"(?<![a-z]){UNIT}s?\b", plain := _plain(text)):
        return None
    if not (found := re.fullmatch(pattern, plain.strip().rstrip(".! "))):
        return None
    rest = plain[: min(found.start(name) for name in time_groups if found[name])]
    is_plain = not (re.search(_NOT_ONE_PLAIN_CLAUSE, rest) or re.search(_PRESENT, found["state"]))
    return found if is_plain and not names_a_time(rest) and not speaks_of_past(rest) else None


def _plain(text: str) -> str:
    return re.sub(r"[^\S\n]+", " ", text.lower().replace("\u2019", "'"))
