"""Newer beats older: lifting a later statement above one that it seems to bring up to date.

With no chat model, nothing ends "I live in Leeds". A later text by the same speaker updates it in
one of two ways. It *restates* it, with as many of the question's words: "I live in York". Or it
*reports a change* that is near in meaning, perhaps with none of them: "I moved to York".
Either is only a guess, so it only changes the order, and the older statement comes next.
"""

from dataclasses import replace

from ...ledger.model.english.changes import is_about_another
from .candidates import Candidate
from .cues import Cue
from .gathering import Prepared
from .ranking import Ranked

_LEADERS, _LEADING = 5, 0.8  # How many of the best may be overtaken, and their share of the best.
_MOST_UPDATES, _MARGIN = 2, 1.02

# A restatement is among the first hits. It has these shares of the query's weight and of the older
# text's BM25 score, and of its cosine. A long text's cosine is diluted by whatever else it says.
_FIRST_HITS, _OF_THE_QUERY, _OF_THE_WORDS = 10, 0.6, 0.8
_OF_THE_COSINE, _OF_THE_COSINE_IF_LONG, _LONG = 0.85, 0.55, 30

# A report is among the nearest to the query, with this share of the older text's cosine.
_NEAREST, _AS_RELEVANT = 6, 0.4
# It needs this mean cosine with the query and the older text. Some models give that to any two
# texts, so it must also be this share of the way from the least cosine in the pool to 1.
_NEAR, _ABOVE_THE_LEAST = 0.33, 0.15
_RIVAL = 0.8  # A report that is less near than this share of the nearest is about something else.


def newest_first(ranked: Ranked, asked: Prepared) -> Ranked:
    """Give the factor `newer` to the candidates that update one of the best, and rank again."""
    why, pool = dict(ranked), [c for c, _ in ranked]
    nearest = sorted(pool, key=lambda c: -(c.cosine or 0.0))
    least_bm25 = _OF_THE_QUERY * sum(asked.weights.values())
    scores: dict[Candidate, float] = {}
    for place, old in enumerate(pool[:_LEADERS]):
        if (score := why[old].score) < _LEADING * ranked[0][1].score:
            break
        restated = [c for c in pool[place:_FIRST_HITS] if _restates(c, old, least_bm25)]
        updates = list(dict.fromkeys(_reports(old, nearest) + restated))
        for new in sorted(_of_the_same(old, updates, asked)[:_MOST_UPDATES], key=_said):
            score = scores[new] = max(score * _MARGIN, scores.get(new, why[new].score))
    for c, score in scores.items():
        if score > why[c].score > 0:
            why[c] = replace(why[c], factors=why[c].factors | {"newer": score / why[c].score})
    return sorted(why.items(), key=lambda pair: -pair[1].score) if scores else ranked


def _restates(new: Candidate, old: Candidate, least_bm25: float) -> bool:
    if new.confirmed_at == old.confirmed_at or not _follows(new, old):
        return False
    share = _OF_THE_COSINE_IF_LONG if new.length > _LONG else _OF_THE_COSINE
    by_meaning = new.cosine is None or new.cosine >= share * (old.cosine or 0.0)
    return by_meaning and (new.bm25 or 0.0) > max(least_bm25, _OF_THE_WORDS * (old.bm25 or 0.0))


def _reports(old: Candidate, nearest: list[Candidate]) -> list[Candidate]:
    """Pick the reports of a change to what `old` says, nearest first."""
    least = _AS_RELEVANT * (old.cosine or 1.0)
    later = {
        c.doc: c
        for c in nearest[:_NEAREST]
        if c.cues & Cue.CHANGE and (c.cosine or 0.0) >= least and _follows(c, old)
    }
    if not later:
        return []
    others = (c.cosine for c in nearest if c.cosine and c is not old and c.doc not in later)
    floor = min(others, default=0.0)
    alike = old.index.cosine_with(old.doc, list(later))
    near = {later[doc]: (cosine + (later[doc].cosine or 0.0)) / 2 for doc, cosine in alike.items()}
    enough = max(
        _NEAR, floor + _ABOVE_THE_LEAST * (1 - floor), *(_RIVAL * n for n in near.values())
    )
    return sorted((c for c in near if near[c] >= enough), key=lambda c: -near[c])


def _of_the_same(old: Candidate, updates: list[Candidate], asked: Prepared) -> list[Candidate]:
    """Leave out the updates that are about someone else, as "My sister moved to York" is."""
    if not updates:
        return []
    texts = {fact.id: fact.text for fact in old.index.facts(c.fact for c in (old, *updates))}
    known = f"{asked.question.text} {old.subject or ''} {texts.get(old.fact, '')}"
    return [c for c in updates if c.fact in texts and not is_about_another(texts[c.fact], known)]


def _follows(new: Candidate, old: Candidate) -> bool:
    """Whether `new` was said later, of the same subject and with no less confidence."""
    sure, was_sure = (1.0 if c.confidence is None else c.confidence for c in (new, old))
    same = new.index is old.index and new.subject == old.subject
    return same and sure >= was_sure and _said(new) > _said(old)


def _said(c: Candidate) -> tuple[float, int]:
    return c.confirmed_at.timestamp() if c.confirmed_at else 0.0, c.doc
