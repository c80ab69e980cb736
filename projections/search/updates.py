"""Newer beats older: lifting a later statement above the one that it seems to bring up to date.

With no chat model, "I moved to York" ends no fact and has no word of "Where do I live?". But it is
later than "I live in Leeds", from the same speaker, reports a change, and is near both in meaning.
This is only a guess, so it only changes the order: the older statement comes next.
"""

from collections.abc import Iterator
from dataclasses import replace

from .candidates import Candidate
from .ranking import Explanation, Ranked

_LEADERS, _LEADING = 3, 0.8  # How many of the best may be overtaken, and their share of the best.
# A report of a change needs this mean cosine with the query and the older text. Some models give
# that to any two texts, so it must also be this share of the way from the background to 1.
_NEAR, _ABOVE_BACKGROUND = 0.33, 0.15
_AS_RELEVANT = 0.4  # The share of the older text's cosine with the query that it needs.
# A text that reports no change must match nearly as well, and say nearly the same.
_AS_GOOD, _ALIKE = 0.85, 0.6
_RIVAL = 0.8  # A report this near, as a share of the nearest, is lifted too.
_MOST_LIFTED, _MARGIN = 2, 1.02


def newest_first(ranked: Ranked) -> Ranked:
    """Give the factor `newer` to the candidates that update one of the best, and rank again."""
    why = dict(ranked)
    leaders = [c for c, w in ranked[:_LEADERS] if w.score >= _LEADING * ranked[0][1].score]
    lifted: dict[Candidate, Explanation] = {}
    for old in leaders:
        score = why[old].score
        for new in _updates(old, why) if len(lifted) < _MOST_LIFTED else ():
            score = max(score * _MARGIN, why[new].score)
            if score > lifted.get(new, why[new]).score > 0:
                factors = why[new].factors | {"newer": score / why[new].score}
                lifted[new] = replace(why[new], factors=factors)
    return sorted((why | lifted).items(), key=lambda pair: -pair[1].score) if lifted else ranked


def _updates(old: Candidate, why: dict[Candidate, Explanation]) -> list[Candidate]:
    """Pick the candidates that update `old`, oldest first."""
    nearness = dict(_nearness(old, why))
    best = sorted(nearness, key=lambda c: -nearness[c])[:_MOST_LIFTED]
    return sorted((c for c in best if nearness[c] >= _RIVAL * nearness[best[0]]), key=_said)


def _nearness(
    old: Candidate, why: dict[Candidate, Explanation]
) -> Iterator[tuple[Candidate, float]]:
    later = {c.doc: c for c in why if _may_update(c, old, why)}
    for doc, alike in old.index.cosine_with(old.doc, list(later)).items():
        new = later[doc]
        nearness = (alike + (new.cosine or 0.0)) / 2
        others = (c.cosine for c in why if c.cosine is not None and c not in (old, new))
        background = min(others, default=0.0)
        near = nearness >= max(_NEAR, background + _ABOVE_BACKGROUND * (1 - background))
        if near and (new.changes or alike >= _ALIKE):
            yield new, nearness


def _may_update(new: Candidate, old: Candidate, why: dict[Candidate, Explanation]) -> bool:
    if new.index is not old.index or new.subject != old.subject or _said(new) <= _said(old):
        return False
    if not new.cosine or not old.cosine or (new.confidence or 1) < (old.confidence or 1):
        return False
    if new.changes:
        return new.cosine >= _AS_RELEVANT * old.cosine
    together = new.confirmed_at == old.confirmed_at
    return not together and why[new].match >= _AS_GOOD * why[old].match


def _said(c: Candidate) -> tuple[float, int]:
    return c.confirmed_at.timestamp() if c.confirmed_at else 0.0, c.doc
