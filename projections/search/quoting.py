"""Finding the part of a long text that matched a query."""

import re
from collections.abc import Callable, Mapping

from .passages import passages
from .tokenizer import terms

_SENTENCE = re.compile(r".+?(?:[.!?]\s+|[\n\u3002\uff01\uff1f\u0964]+|$)", re.DOTALL)
_MOST_SCORED = 200  # Only the passages that look most promising are split into terms.


def best_passage(
    text: str, weights: Mapping[str, float], cosines: Mapping[int, float], language: str
) -> str:
    """Pick the passage that matches best, by the terms' `weights` and the passages' `cosines`."""
    parts = passages(text)
    scored = range(len(parts))
    if len(parts) > _MOST_SCORED:
        rough = [_rough_weight(part, weights) for part in parts]
        scored = sorted(scored, key=lambda n: -rough[n])[:_MOST_SCORED]
    by_words = _scaled({n: _weight(parts[n], weights, language) for n in scored})
    by_meaning = _scaled(cosines)
    best = max(range(len(parts)), key=lambda n: 1.3 * by_words.get(n, 0) + by_meaning.get(n, 0))
    return _marked(parts[best], before=best > 0, after=best < len(parts) - 1)


def best_sentences(
    text: str, weights: Mapping[str, float], language: str, fits: Callable[[str], bool]
) -> str | None:
    """Cut a text down to its best sentence and as many around it as fit. None if that is none."""
    sentences = _SENTENCE.findall(text.strip("… "))
    scores = [_weight(sentence, weights, language) for sentence in sentences]
    if not any(scores):  # It matched by meaning alone, and nothing tells where.
        return None

    def quote(start: int, stop: int) -> str:
        before, after = start > 0 or text[0] == "…", stop < len(sentences) or text[-1] == "…"
        return _marked("".join(sentences[start:stop]).strip(), before=before, after=after)

    start = scores.index(max(scores))
    if not fits(quote(start, stop := start + 1)):
        return None
    while True:
        wider = [(start, stop + 1)] * (stop < len(sentences)) + [(start - 1, stop)] * (start > 0)
        wider = [span for span in wider if fits(quote(*span))]
        if not wider:
            return quote(start, stop)
        start, stop = max(wider, key=lambda span: sum(scores[slice(*span)]))


def _weight(text: str, weights: Mapping[str, float], language: str) -> float:
    return sum(weights[term] for term in weights.keys() & terms(text, language))


def _rough_weight(text: str, weights: Mapping[str, float]) -> float:
    """Weigh a text by substrings. A stem's last letter may not be the word's, as in "citi"."""
    lower = text.casefold()
    return sum(weight for term, weight in weights.items() if term[: max(len(term) - 1, 3)] in lower)


def _scaled(scores: Mapping[int, float]) -> dict[int, float]:
    best = max(scores.values(), default=0.0)
    return {n: score / best for n, score in scores.items()} if best > 0 else {}


def _marked(text: str, *, before: bool, after: bool) -> str:
    return f"{'… ' * before}{text}{' …' * after}"
