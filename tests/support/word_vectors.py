"""An embedding model in which texts are near one another if they share words."""

import random
import unicodedata
from functools import cache

from everwas import Embedder

DIMENSIONS = 32


@cache
def _of_word(word):
    rng = random.Random(word)
    return [rng.gauss(0, 1) for _ in range(DIMENSIONS)]


def vector_of(text):
    words = unicodedata.normalize("NFC", text).lower().split()
    return [sum(parts) for parts in zip(*map(_of_word, words), strict=True)]


WORDS = Embedder("words", lambda texts: map(vector_of, texts))
