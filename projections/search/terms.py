"""From text to the terms that BM25 counts.

Postgres' own parser takes a run of CJK for one word, drops "not", and makes `c` of both C++ and C#.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator
from datetime import date

import Stemmer

LANGUAGES = tuple(Stemmer.algorithms())
STEMMER = Stemmer.version()  # Its stems may change with it.
_TERM_CHARS = 80
_SHORT_CHARS = 100_000

# Scripts that are written without spaces: Thai, Lao, Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
# With Indic vowel signs. Each turn of a group takes memory, so a turn takes a whole run.
_LETTERS = rf"(?:[^\W_{_UNSPACED}]+|[\u0900-\u0963\u0966-\u0dff]+)+"
_WORD = rf"{_LETTERS}(?:'{_LETTERS})*(?:\+\+|#(?!\w))?"
# It is slow to compile, so that is left to its first use.
_TOKEN = rf"([{_UNSPACED}]+)|{_WORD}(?:[-_./:@]{_WORD})*|[\u2600-\u27bf\U0001f300-\U0001faff]"
_PARTS = re.compile(r"[-_./:@]|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# The marks on Latin and Greek letters, and the vowel points of Hebrew and Arabic.
_ACCENT = re.compile("(?<=[A-Za-z\u0391-\u03c9])[\u0300-\u036f]+|[\u0591-\u05bd\u064b-\u0652]")
_NAME_INSIDE = re.compile(r"(?<=\w )[A-Z][a-z]+")

# They say what sort of question it is, not what it is about. They are indexed all the same, and a
# query of nothing else finds them.
_ASKING = frozenset(
    "a about an and any are as at be been by can could did do does for from had has have he her "  # noqa: SIM905
    "his how i if in is it its me my of on or our she that the their them they this to was we were "
    "what when where which who whom why will with would you your".split()
)

_MONTHS = "january february march april may june july august september october november december"
_MONTH = f"({_MONTHS.replace(' ', '|')})"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_SPELLED_DATE = re.compile(rf"\b(?:{_DAY} (?:of )?)?{_MONTH}(?: {_DAY})?(?:,? ?(\d{{4}}))?\b")
_NUMERIC_DATE = re.compile(r"\b((?:19|20)\d\d)(?:-(\d\d)(?:-(\d\d))?)?\b")


class _Stemmers(threading.local):
    def __init__(self) -> None:
        self.by_language: dict[str, Stemmer.Stemmer] = {}


_stemmers = _Stemmers()


def terms(text: str, language: str) -> list[str]:
    return _stem(list(_words(text)), language)


def query_terms(query: str, language: str) -> list[str]:
    words = list(_words(query))
    names = _NAME_INSIDE.findall(query)  # As in "Where does Will live?"
    telling = [word for word in words if word not in _ASKING or word.title() in names]
    return list(dict.fromkeys([*_stem(telling or words, language), *_dates_named(query.lower())]))


def date_terms(said_on: date) -> list[str]:
    """Terms by which a query that names a day, month or year finds what was said then."""
    year, month, day = said_on.isoformat().split("-")
    return [f"@{year}", f"@-{month}", f"@{year}-{month}", f"@-{month}-{day}"]


def _words(text: str) -> Iterator[str]:
    """Most of a text is plain words between spaces, which need none of the patterns."""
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
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text.replace("\u2019", "'")))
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


def _stem(words: list[str], language: str) -> list[str]:
    if language not in _stemmers.by_language:
        _stemmers.by_language[language] = Stemmer.Stemmer(language)
    return _stemmers.by_language[language].stemWords(words)


def _dates_named(query: str) -> Iterator[str]:
    for before, name, after, year in _SPELLED_DATE.findall(query):
        month, day = f"{_MONTHS.split().index(name) + 1:02}", before or after
        if name not in ("may", "march") or day or year or f"in {name}" in query:
            yield from _date(year, month, day and day.zfill(2))
    for year, month, day in _NUMERIC_DATE.findall(query):
        yield from _date(year, month, day) if month else [f"@{year}"]


def _date(year: str, month: str, day: str) -> list[str]:
    return [f"@{year}-{month}", *([f"@-{month}-{day}"] if day else [])]
