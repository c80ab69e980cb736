"""Check that a message has the words that a model claims to have found in it."""

import re
import unicodedata

from ...projections.search.tokenizer import query_terms, terms
from .inflection import share_inflected

_QUOTE_MARKS = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_SENTENCE_END = r"[.!?]\s|[\u3002\uff01\uff1f\n]"


def find_words(words: str, text: str, *, whole: bool = False) -> re.Match[str] | None:
    """Find the first place where `text` has `words`, ignoring case, spacing and quote marks.

    With `whole`, the words may not be part of a longer word or number. The match's positions refer
    to the NFC form of `text`.
    """
    pattern = r"\s+".join(map(re.escape, _normalised(words).strip("\"' .\u3002").split()))
    if whole:
        pattern = rf"(?<![a-z0-9])(?<!\d[/.:-]){pattern}(?![a-z0-9]|[/.:-]\d)"
    return (
        re.search(pattern, _normalised(text), re.IGNORECASE)
        if any(map(str.isalnum, words))
        else None
    )


def sentence_around(quote: str, text: str) -> str:
    """Return the sentence or sentences of `text` that contain `quote`."""
    if not (found := find_words(quote, text)):
        return quote
    before = re.split(_SENTENCE_END, found.string[: found.start()])[-1]
    return before + found[0] + re.split(_SENTENCE_END, found.string[found.end() :], maxsplit=1)[0]


def mentions(messages: list[str], value: str, language: str) -> bool:
    """Return whether `messages` have at least half the content words of `value`, in any form."""
    source = " ".join(messages)
    wanted = set(query_terms(value, language)) - {"user"}
    found = wanted & set(terms(source, language))
    if (found and 2 * len(found) >= len(wanted)) or find_words(value, source):
        return True
    return (value.strip() != "" and value in source) or share_inflected(value, messages) >= 0.5


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_QUOTE_MARKS)
