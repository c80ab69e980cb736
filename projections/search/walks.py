"""Following links: outward from a name for `related`, and onward from a search's hits."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from ...ledger.base.display import excerpt
from ...ledger.model.conversations import is_message
from ...ledger.model.rendering import count
from ...ledger.model.results import Fact
from .candidates import Candidate
from .gathering import Prepared, score_candidates
from .links import SIDES, End, ends_of
from .queries import Index
from .question import Question
from .searcher import OUTDATED, Hit
from .tokenizer import terms

_OF_EACH_KIND = 3  # The facts that each kind of link gets before any kind gets more.
_STARTS = 5  # The most hits from which a context follows links.
_WEAKEST_START = 0.5  # As a share of the best hit's score.
_FROM_A_NAME, _SHOWN_FROM_A_HIT = 100, 5
_BACKWARD = 0.7  # The factor for a link that leads into a name. Those out of it say more about it.


class Path(NamedTuple):
    """A hit, a fact that is one link further on, and how well the two answer together."""

    score: float
    start: Fact
    onward: Fact


class Neighbourhood(NamedTuple):
    """The facts near a name, and notes on whatever is missing from them."""

    facts: list[Fact]
    notes: list[str]


def related(layers: list[Index], name: str, hops: int, limit: int) -> Neighbourhood:
    """List up to `limit` facts within `hops` links of `name`, nearest first."""
    most = limit + 1  # One more shows whether there are more.
    found: dict[str, Fact] = {}
    reached, names = {name}, [name]
    for _ in range(hops):
        if not layers or not names or len(found) >= most:
            break
        # The links by which these names were reached are found again, and take up room.
        ring = facts_at(layers, [(side, n) for n in names for side in SIDES], most + len(found))
        ring = [fact for fact in ring if fact.id not in found][: most - len(found)]
        found.update((fact.id, fact) for fact in ring)
        names = list({n: None for fact in ring for _, n in ends_of(fact) if n not in reached})
        reached.update(names)
    notes = [OUTDATED] if any(index.outdated for index in layers) else []
    if len(found) > limit:
        notes.append(
            f"more than {count(limit, 'fact')} are that near to {excerpt(name)}; "
            "raise `limit`, or give a `predicate`"
        )
    return Neighbourhood(list(found.values())[:limit], notes)


def facts_at(layers: list[Index], ends: list[End], most: int) -> list[Fact]:
    """Read up to `most` facts with one of these ends: the newest of each kind, and then more."""
    ids: dict[str, None] = {}
    for each in (_OF_EACH_KIND, most):
        for index in layers:
            found = index.linked(ends, each, most).values()
            ids.update((c.fact, None) for c in sorted(found, key=lambda c: -c.doc))
    facts = {fact.id: fact for fact in layers[0].facts(ids)}
    wanted = set(ends)
    in_turn = (facts[fact] for fact in ids if fact in facts)
    return [fact for fact in in_turn if not wanted.isdisjoint(ends_of(fact))][:most]


def paths_from(indexes: list[Index], hits: Sequence[Hit], asked: Prepared) -> list[Path]:
    """Find the facts one link beyond the best hits, best first.

    In "who does the owner of Atlas report to?", the search finds who owns Atlas. The fact that is
    wanted has that owner at one end, and matches the words of the question that are left over.
    """
    question = asked.question
    strong = [hit for hit in hits if _strength(hit) >= _WEAKEST_START * _strength(hits[0])]
    starts = [hit for hit in strong if not is_message(hit.fact) and ends_of(hit.fact)]
    named = [hit for hit in starts if any(question.names(name) for _, name in ends_of(hit.fact))]
    weighed: list[tuple[Hit, Candidate, float]] = []
    for hit in (named or starts)[:_STARTS]:
        left_over = question.without(set(terms(_words_of(hit.fact), question.language)))
        for side, ends in _onward_ends(hit.fact, question, bool(left_over)).items():
            for index in indexes:
                found = index.linked(ends, _OF_EACH_KIND, _FROM_A_NAME, kinds=_FROM_A_NAME)
                score_candidates(index, found, asked.words(left_over), asked.vectors.get(index))
                factor = 1.0 if side == "subject" else _BACKWARD
                weighed += (
                    (hit, c, factor)
                    for c in found.values()
                    if c.fact != hit.fact.id and not c.conversation
                )
    return _best_paths(weighed, asked, _strength(hits[0])) if weighed else []


def along_paths(hits: Sequence[Fact], paths: Sequence[Path]) -> list[Fact]:
    """Order facts by their claim to a context's room: hits and whole paths take turns."""
    turns = zip_longest(([hit] for hit in hits), ([path.start, path.onward] for path in paths))
    facts = (fact for turn in turns for some in turn for fact in some or ())
    return list({(fact.scope, fact.id): fact for fact in facts}.values())


def _onward_ends(fact: Fact, question: Question, asks_more: bool) -> dict[str, list[End]]:
    """Choose where to go from a hit. If it answers the whole question, that is only forward."""
    if asks_more:
        names = [name for _, name in ends_of(fact) if not question.names(name)]
        return {side: [(side, name) for name in names] for side in SIDES if names}
    forward: list[End] = [("subject", name) for side, name in ends_of(fact) if side == "object"]
    return {"subject": forward} if forward else {}


def _best_paths(
    weighed: list[tuple[Hit, Candidate, float]], asked: Prepared, best_hit: float
) -> list[Path]:
    matches = asked.ranker("hybrid", 0.0).matches([c for _, c, _ in weighed])
    by_start: dict[tuple[str, str], list[tuple[float, Hit, Candidate]]] = {}
    for hit, c, factor in weighed:
        score = _strength(hit) / (best_hit or 1.0) * (1 + 2 * matches[c]) * factor
        by_start.setdefault((hit.scope, hit.fact.id), []).append((score, hit, c))
    best = [
        entry
        for entries in by_start.values()
        for entry in sorted(entries, key=lambda e: (-e[0], -e[2].doc))[:_SHOWN_FROM_A_HIT]
    ]
    facts = {
        (index.scope, fact.id): fact
        for index in dict.fromkeys(c.index for _, _, c in best)
        for fact in index.facts({c.fact for _, _, c in best if c.index is index})
    }
    paths = (
        Path(score, hit.fact, fact)
        for score, hit, c in best
        if (fact := facts.get((c.index.scope, c.fact))) and _names(fact) & _names(hit.fact)
    )
    return sorted(paths, key=lambda path: -path.score)


def _strength(hit: Hit) -> float:
    """A hit's score before any reranker, whose scale is unknown."""
    return hit.explanation.unreranked


def _names(fact: Fact) -> set[str]:
    return {name for _, name in ends_of(fact)}


def _words_of(fact: Fact) -> str:
    return " ".join([fact.text[:1_000], fact.predicate or "", *(n[:200] for n in _names(fact))])
