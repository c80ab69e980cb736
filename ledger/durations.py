"""Lengths of time in plain English, and the statements that are over once theirs has passed."""

import re
from datetime import timedelta

_UNITS = {"sec": 1, "min": 60, "h": 3_600, "day": 86_400, "night": 86_400, "week": 604_800}
_UNITS |= {"month": 30 * 86_400, "year": 365 * 86_400}
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_AMOUNTS: dict[str, float] = {word: n for n, word in enumerate(_NUMBERS, 1)}
_AMOUNTS |= {"half an": 0.5, "half a": 0.5, "a couple of": 2, "a few": 3, "an": 1, "a": 1}
_AMOUNTS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "forty-five": 45, "forty": 40}

_PART = (
    rf"(\d{{1,4}}(?:\.\d{{1,3}})?|{'|'.join(_AMOUNTS)})?(?: more)? ?"
    r"(sec(?=ond)|min|h(?=ours?\b|rs?\b|\b)|day|night|week|month|year)(?:ond|ute|our|r)?s?\b"
)
_LENGTH = re.compile(
    r"\b(?P<how>for|in) (?:about |around |just |only |roughly )?(?P<ahead>the next |another )?"
    rf"(?P<parts>{_PART}(?:,? (?:and )?(?=\d){_PART})?)(?P<half> and a half)?"
)
_STATE = re.compile(r"\b(?:am|is|are|will|going to|starts?|begins?|leaves?)\b|\w'(?:m|re|s|ll)\b")
_PAST = re.compile(r"\b(?:was|were|had|been|did|ago|since|used to|went|spent|took|last)\b")
_ENDS_IN_ED = re.compile(r"\b\w{2,}[^e\W]ed\b")
_NOT_PLAIN = re.compile(
    r"[?\n,]|[.!;] +\S|\b(?:and|but|so|because|now|already)\b|"
    r"\b(?:not|never|if|would|could|every|each|per|usually|always|often|daily|"
    r"weekly|first|an? (?:day|night|week))\b|n't\b"
)
_LONGEST_STATEMENT = 200


def _plain(text: str) -> str:
    return text.lower().replace("\u2019", "'")


def length_in(phrase: str) -> timedelta | None:
    """The length in "for 2 hours" or "in half an hour". A month is 30 days."""
    found = _LENGTH.search(_plain(phrase))
    return _length(found) if found else None


def speaks_of_past(text: str) -> bool:
    """As "she lived there" does, and "the lab is closed" does not."""
    plain = _plain(text)
    verb = _ENDS_IN_ED.search(plain)
    return bool(_PAST.search(plain) or (verb and not _STATE.search(plain[: verb.start()])))


def speaks_of_now_or_later(text: str) -> bool:
    return bool(_STATE.search(_plain(text)))


def passing_state(text: str) -> timedelta | None:
    """How long a statement such as "I'm in Paris for 3 days" holds, if that is all that it says."""
    plain = _plain(text[: _LONGEST_STATEMENT + 1])
    if len(plain) > _LONGEST_STATEMENT or len(lengths := list(_LENGTH.finditer(plain))) != 1:
        return None
    [found] = lengths
    rest = plain[: found.start()] + plain[found.end() :]
    if not _STATE.search(plain[: found.start()]) or _NOT_PLAIN.search(rest) or speaks_of_past(text):
        return None
    # "I am married for 3 years" and "it is the best in 3 years" look back.
    return None if "year" in found["parts"] and not found["ahead"] else _length(found)


def _length(found: re.Match[str]) -> timedelta | None:
    seconds = 0.0
    for amount, unit in re.findall(_PART, found["parts"]):
        if not amount and not found["ahead"]:  # As in "for days".
            return None
        number = _AMOUNTS.get(amount) or float(amount or 1)
        seconds += (number + 0.5 * bool(found["half"])) * _UNITS[unit]
    return timedelta(seconds=seconds) if 1 <= seconds <= 100 * _UNITS["year"] else None
