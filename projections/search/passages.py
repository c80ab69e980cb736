"""Cutting a long text into passages, each of which an embedding model reads whole.

The vectors of a text are numbered by its passages, so the cuts are part of the stored index.
"""

import re
from collections.abc import Iterator

# About 250 tokens in any script. Small encoders are trained on no more, and a vector of a longer
# text loses its details with any model.
PASSAGE_BYTES = 1_000

# Where to cut, best first: after a paragraph, a line, a sentence, a clause, or a word.
_BREAKS = tuple(
    re.compile(f".*{pattern}", re.DOTALL)
    for pattern in (r"\n\s*\n", r"\n", r"(?:[.!?]\s|[\u3002\uff01\uff1f\u0964])", r"[,;:]\s", r"\s")
)


def is_long(text: str) -> bool:
    """Whether a text has more than one passage."""
    return len(text[: PASSAGE_BYTES + 1].encode()) > PASSAGE_BYTES


def passages(text: str) -> list[str]:
    """Cut a text into passages of at most `PASSAGE_BYTES`. A short text is its only passage."""
    if not is_long(text):
        return [text]
    return [passage for piece in _pieces(text) if (passage := piece.strip())] or [text[:1]]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(ahead := text[start : start + 2 * PASSAGE_BYTES].encode()) > PASSAGE_BYTES:
        # The last two share what is left. A scrap such as "Hope this helps!" is close to anything.
        window = ahead[: min(PASSAGE_BYTES, len(ahead) * 2 // 3)].decode(errors="ignore")
        breaks = (pattern.match(window, len(window) // 2) for pattern in _BREAKS)
        length = next((found.end() for found in breaks if found), len(window))
        yield window[:length]
        start += length
    yield text[start:]
