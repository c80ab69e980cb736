"""Turning text into the terms that BM25 counts.

Postgres' own parser is not used, because it takes a run of CJK for one word, drops "not", and makes
`c` of both C++ and C#.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import Stemmer

from .spellings import CYRILLIC, PUNCTUATION, plain, punctuated, spelled_out, without_accents

LANGUAGES = tuple(Stemmer.algorithms())
STEMMER = Stemmer.version()  # Stems may change from one version to the next.
_TERM_CHARS = 80
_SHORT_CHARS = 100_000

# Scripts that are written without spaces: Thai, Lao, Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
# Letters include accents and Indic vowel signs. Each repeat of a group costs the matcher memory, so
# the group takes a whole run of letters at a time.
_LETTERS = rf"(?:[^\W_{_UNSPACED}]+[\u0300-\u036f]*|[\u0900-\u0963\u0966-\u0dff]+)+"
_WORD = rf"{_LETTERS}(?:'{_LETTERS})*(?:\+\+|#(?!\w))?"
# This pattern is slow to compile, so that is left to its first use.
_TOKEN = rf"([{_UNSPACED}]+)|{_WORD}(?:[-_./:@]{_WORD})*|[\u2600-\u27bf\U0001f300-\U0001faff]"
_PARTS = re.compile(r"[-_./:@]|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_VOWEL_POINT = re.compile("[\u0591-\u05bd\u064b-\u0652]")  # Of Hebrew and Arabic.
_NAME_INSIDE = re.compile(r"(?<=\w )[A-Z][a-z]+")

# These words say what sort of question a query is, and not what it is about. They are indexed all
# the same, and a query that has no other words finds them.
_STOP_WORDS = frozenset(
    "a about an and any are as at be been by can could did do does for from had has have he her "  # noqa: SIM905
    "his how i if in is it its me my of on or our she that the their them they this to was we were "
    "what when where which who whom why will with would you your".split()
)


class _Stemmers(threading.local):
    def __init__(self) -> None:
        self.by_language: dict[str, Stemmer.Stemmer] = {}


_stemmers = _Stemmers()


def spellings(text: str, language: str) -> list[tuple[str, ...]]:
    """List, for each word of a text, the terms of all its spellings, the written one first."""
    return [_terms_of(word, language) for word in _words(text)]


def terms(text: str, language: str) -> list[str]:
    """List the terms of all the spellings of all the words of a text."""
    return [term for word in spellings(text, language) for term in word]


def query_spellings(query: str, language: str) -> list[tuple[str, ...]]:
    """List the `spellings` of the words that say what a query is about."""
    words = list(_words(query))
    names = _NAME_INSIDE.findall(query)  # As in "Where does Will live?"
    content_words = [word for word in words if word not in _STOP_WORDS or word.title() in names]
    found = (_terms_of(word, language) for word in content_words or words)
    # A stop word does not count as another spelling either, as "you" would of "you're".
    asked = ((first, *(term for term in rest if term not in _STOP_WORDS)) for first, *rest in found)
    return list({word[0]: word for word in asked}.values())


def query_terms(query: str, language: str) -> list[str]:
    """List the first term of each of `query_spellings`."""
    return [word[0] for word in query_spellings(query, language)]


def _words(text: str) -> Iterator[str]:
    """Split a text into words, with a shortcut for plain ASCII words between spaces."""
    if len(text) > _SHORT_CHARS or not text.isascii():
        yield from _tokens(text)
        return
    for piece in text.split():
        word = piece.rstrip(".,")
        if word.isalpha() and (word.islower() or word.istitle()):
            yield word.lower()[:_TERM_CHARS]
        else:
            yield from _tokens(piece)


def _tokens(text: str) -> Iterator[str]:
    text = text.translate(PUNCTUATION)
    if not text.isascii():
        text = _VOWEL_POINT.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", text)
    for match in re.finditer(_TOKEN, text):
        if run := match[1]:
            yield from run
            yield from (run[at : at + 2] for at in range(len(run) - 1))
            continue
        # An identifier counts whole, so that it beats texts which only share its parts.
        parts = _PARTS.split(match[0])
        for word in (match[0], *parts) if len(parts) > 1 else parts:
            yield word.casefold()[:_TERM_CHARS]


@lru_cache(maxsize=20_000)
def _terms_of(word: str, language: str) -> tuple[str, ...]:
    stem, found = _stemmer(language).stemWord, list[str]()
    for form in punctuated(word):
        found += map(stem, (without_accents(form), plain(form), spelled_out(form)))
        # A stemmer for another script leaves Cyrillic words as they are.
        if CYRILLIC.search(form) and language not in ("russian", "serbian"):
            found.append(plain(_stemmer("russian").stemWord(without_accents(form))))
    return tuple(dict.fromkeys(found))


def _stemmer(language: str) -> Stemmer.Stemmer:
    if language not in _stemmers.by_language:
        _stemmers.by_language[language] = Stemmer.Stemmer(language)
    return _stemmers.by_language[language]
