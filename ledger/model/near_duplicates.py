"""Whether two claims say the same thing in nearly the same words.

Each claim is reduced to its *gist*: its words in order, without the differences that carry no
meaning. Two claims are near-duplicates only if their gists are equal. Nothing is scored, so a word
that the rules do not know, such as any name, number or negation, always keeps two claims apart.
The rules for words are for English. Other languages get those for case, spacing and punctuation.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from ..base.canonical_json import canonical
from .conversations import is_message
from .english.wordings import CONTRACTIONS, FILLERS, NUMBERS, PREPOSITIONS, SYNONYMS
from .identity import folded
from .rendering import object_text, own_text
from .results import Claim

_LONGEST = 2_000  # A longer text is compared as it is.
# A number keeps its sign and separators, and a word its inner dots. A symbol is a word too, but for
# the punctuation of a sentence.
_WORD = re.compile(
    r"(?:(?<!\w)-)?\.?\d+(?:[.,:/-]\d+)*(?:\w+|['\"])?"  # A number, with its unit if attached.
    r"|(?i:\bno,)|!=|\w+(?:[.'@]\w+)*(?:-(?![\w-]))?"
    r"|[^\w\s.,;:!\"'()\[\]-]"
)
_THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+")
_CASED_UNIT = re.compile(r"[\d.,]*(?:[KMGT]i?[Bb](?:ps)?|[Mm](?:W|Wh|Hz|Pa))")  # Mb is not MB.
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u3002\u3001", "''\"\"--.,")
_INSIDE_NAME = re.compile(r"[_-]+|(?<=[a-z])(?=[A-Z])")


class _Word(NamedTuple):
    text: str  # In lower case.
    is_name: bool = False  # It had a capital, so it has no synonym.


def are_near_duplicates(a: Claim, b: Claim) -> bool:
    """Return whether two claims say the same. It looks at neither their dates nor their metadata.

    This is never true of texts that differ in a number, a name or a negation.
    """
    return gist(a) == gist(b) and _same_parts(a, b)


def gist(claim: Claim) -> tuple[str, ...]:
    """Return a key that near-duplicates share, by which many claims can be grouped in one pass."""
    return _gist_of(_sentence(claim))


def _same_parts(a: Claim, b: Claim) -> bool:
    """Two claims may have one text, and yet be about different subjects or values."""
    if a.subject and b.subject and folded(a.subject) != folded(b.subject):
        return False
    if a.object is None or b.object is None or (is_message(a) and is_message(b)):
        return True
    if isinstance(a.object, dict | list) or isinstance(b.object, dict | list):
        return canonical(a.object) == canonical(b.object)
    return _gist_of(object_text(a.object)) == _gist_of(object_text(b.object))


def _sentence(claim: Claim) -> str:
    """All that a claim says, as one text."""
    if (text := own_text(claim)) is None:
        relation = _INSIDE_NAME.sub(" ", claim.predicate or "").lower()
        value = claim.object if isinstance(claim.object, str) else canonical(claim.object)
        return f"{claim.subject or ''} {relation} {value}"
    named = not claim.subject or claim.subject.casefold() in text.casefold()
    return text if named and not is_message(claim) else f"{claim.subject} {text}"


def _gist_of(text: str) -> tuple[str, ...]:
    if len(text) > _LONGEST:
        return (text,)
    text = unicodedata.normalize("NFC", text).translate(_QUOTES)
    words = list(_plain_words(_phrase_moved_back(text), shouted=text.isupper()))
    return tuple(_in_plain_order(_without_emphasis(_with_synonyms(words)))) or (text,)


def _phrase_moved_back(text: str) -> str:
    """`In 2020, Ana moved` is `Ana moved in 2020`."""
    phrase, comma, rest = text.partition(", ")
    first, *others = phrase.split() or [""]
    fronted = comma and first.lower() in PREPOSITIONS and 0 < len(others) <= 3
    return f"{rest} {first.lower()} {' '.join(others)}" if fronted else text


def _plain_words(text: str, *, shouted: bool) -> Iterator[_Word]:
    """Split a text, spell out its contractions and numbers, and leave out what means nothing."""
    found = _WORD.findall(text)
    for n, written in enumerate(found):
        word = written.casefold()
        if _CASED_UNIT.fullmatch(written) and not shouted:
            yield _Word(written, is_name=True)
            continue
        # An article is no name at the start, and is one at the end, as in "plan a".
        is_name = written != word and not shouted and (n > 0 or word not in ("a", "an", "the"))
        if word in FILLERS and not is_name and n + 1 < len(found):
            before = found[n - 1].casefold() if n else ""
            if word in ("a", "an", "the"):
                if found[n + 1].casefold() not in ("few", "little", "is", "and", "or"):
                    continue
            elif before != "not" and not before.endswith("n't"):  # As in "not really".
                continue
        for part in _spelled_out(word):
            part = part.replace(",", "") if _THOUSANDS.fullmatch(part) else NUMBERS.get(part, part)
            yield _Word(part, is_name)


def _spelled_out(word: str) -> list[str]:
    if word in CONTRACTIONS:
        return CONTRACTIONS[word].split()
    if word.endswith("n't"):
        return [word[:-3], "not"]
    return [word[:-2], "'s"] if word.endswith("'s") else [word]


def _with_synonyms(words: list[_Word]) -> list[str]:
    """Replace each phrase that has a synonym by that, the longest first."""
    found: list[str] = []
    at = 0
    while at < len(words):
        for end in range(min(at + 4, len(words)), at, -1):
            phrase = words[at:end]
            synonym = SYNONYMS.get(tuple(word.text for word in phrase))
            if synonym and not any(word.is_name for word in phrase):
                found += synonym
                at = end
                break
        else:
            found.append(words[at].text)
            at += 1
    return found


def _without_emphasis(words: list[str]) -> list[str]:
    """`likes tea very much` is `likes tea`, and `is 34 years old` is `is 34`."""
    if words[-2:] == ["years", "old"] and words[-4:-3] == ["is"]:
        return words[:-2]
    if "likes" in words and words[-2:] == ["very", "much"]:
        return words[:-2]
    return words


def _in_plain_order(words: list[str]) -> list[str]:
    """`Dana is Ana's manager` and `the manager of Ana is Dana` are `Ana's manager is Dana`."""
    if words.count("is") != 1 or words.count("'s") + words.count("of") != 1:
        return words
    if not {"not", "no", "never", *PREPOSITIONS}.isdisjoint(words):
        return words
    at = words.index("is")
    owned, other = words[:at], words[at + 1 :]
    if {"'s", "of"}.isdisjoint(owned):
        owned, other = other, owned
    if "of" in owned:
        at = owned.index("of")
        owned = [*owned[at + 1 :], "'s", *owned[:at]]
    return [*owned, "is", *other]
