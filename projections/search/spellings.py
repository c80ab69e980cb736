"""The other ways in which people type a word of a Latin or Cyrillic language.

A text and a query both count each word under all its spellings. So they meet if they have one in
common, and score higher the more they share.
"""
# ruff: noqa: RUF001, RUF002  # The letters that look like others are meant.

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress

CYRILLIC = re.compile("[\u0400-\u052f]")

# Punctuation that has several forms, as its plainest one, and characters that do not show.
PUNCTUATION = str.maketrans(
    dict.fromkeys("`\u00b4\u02b9\u02bb\u02bc\u02bd\u02be\u02bf\u2018\u2019\u201b\u2032\ua78c", "'")
    | dict.fromkeys("\u2010\u2011\u2012\u2212", "-")
    | dict.fromkeys("\u00ad\u200d\u200e\u200f\u2060\ufeff", "")
    | {"\u00b7": ".", "\u0140": "l.", "\u013f": "L."}  # As in Catalan's "col·legi".
)

# The marks on Latin, Greek and Cyrillic letters, but for those that make й, ё, ї and ў.
_ACCENT = re.compile(
    "(?<=[a-z\u00df-\u02af\u03b1-\u03c9])[\u0300-\u036f]+"
    "|(?<=[\u0400-\u052f])[\u0300-\u0305\u0307\u0309-\u036f]+"
)
_MARK = re.compile("[\u0300-\u036f]")
# Letters that Unicode does not describe as another letter with a mark.
_LATIN = str.maketrans(
    {"æ": "ae", "œ": "oe", "þ": "th", "ð": "d", "ı": "i", "ŋ": "n", "ə": "e", "ɛ": "e", "ɔ": "o"}
)
_CYRILLIC = str.maketrans("iієәөүұһъ", "ииеаоуухь")
# What is typed for a letter where the keyboard lacks it, if that is not just its base letter.
_SPELLED_OUT = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "đ": "dj", "ə": "a"}
)
# Without their apostrophe, English endings would make "shell" of "she'll" and "Don" of "don't".
_ENGLISH_ENDING = re.compile(r"'(ll|d)$")
_NEGATION = re.compile(r"n't$")
_JOINED = re.compile(r"[-']|(?<=[^\W\d])\.(?=[^\W\d])")


def without_accents(word: str) -> str:
    """Remove the accents from a lower-case word, keeping letters of their own such as ł and й."""
    if word.isascii():
        return word
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word)))


def plain(word: str) -> str:
    """Spell a lower-case word in the basic letters of its alphabet: "lodz" for "łódź", е for ё."""
    if word.isascii():
        return word
    word = "".join(map(_base_letter, _MARK.sub("", unicodedata.normalize("NFD", word))))
    table = _CYRILLIC if CYRILLIC.search(word) else _LATIN
    return unicodedata.normalize("NFC", word.translate(table))


def punctuated(word: str) -> Iterator[str]:
    """Yield the word, the word without its punctuation, and the words that an apostrophe joins."""
    yield word
    if not _ENGLISH_ENDING.search(word):
        yield _JOINED.sub("", word)
    if "'" in word and not _NEGATION.search(word) and not re.search("[-_./:@]", word):
        first, *rest = word.split("'")
        parts = [first, *(part for part in rest if part not in ("ll", "re", "ve"))]
        yield from (part for part in parts if len(part) > 1)


def spelled_out(word: str) -> str:
    """Spell a word as on a keyboard that lacks its letters: "mueller" for "müller"."""
    return plain(word.translate(_SPELLED_OUT))


def _base_letter(letter: str) -> str:
    """Find a letter's base by its Unicode name: ł is LATIN SMALL LETTER L WITH STROKE."""
    name, described, _ = unicodedata.name(letter, "").partition(" WITH ")
    if described and name.startswith(("LATIN", "CYRILLIC")):
        with suppress(KeyError):
            return unicodedata.lookup(name)
    return letter
