"""Following links onward from a search's hits, for a question that takes two facts to answer.

In "who does the owner of Atlas report to?", the search finds who owns Atlas. The other fact has
that owner at one end, and matches what is left of the question without "Atlas".
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from ...ledger.model.conversations import is_message
from ...ledger.model.results import Fact
from .candidates import Candidate
from .gathering import Prepared, score_candidates
from .links import SIDES, End, ends_of
from .queries import Index
from .question import Question
from .searcher import Hit
from .tokenizer import terms
from .walks import OF_EACH_KIND

_STARTS = 5  # The most hits from which links are followed.
_WEAKEST_START = 0.5  # As a share of the best hit's score.
_FETCHED, _READ, _SHOWN = 100, 30, 5  # How many links of one hit.
_BACKWARD = 0.7  # The factor for a link into a name. Those out of it say more about it.
_REPEATED = 0.6  # The factor for each better link of the same kind, the hit itself included.


class _Path(NamedTuple):
    """A hit, a fact that is one link further on, and how well the two answer together."""

    score: float
    start: Fact
    onward: Fact


def with_links(
    indexes: list[Index],
    hits: Sequence[Hit],
    asked: Prepared,
    reword: Callable[[str], Prepared],
) -> list[Fact]:
    """List the hits' facts and those that they link to, by their claim to a context's room.

    `reword` gives `asked` with the vectors of another text.
    """
    question, facts = asked.question, [hit.fact for hit in hits]
    best = max((hit.explanation.unreranked for hit in hits), default=0.0) or 1.0
    strength = {id(hit.fact): hit.explanation.unreranked / best for hit in hits}
    linking = [fact for fact in facts if not is_message(fact) and ends_of(fact)]
    named = [fact for fact in linking if any(map(question.names, _names(fact)))]
    starts = named or [fact for fact in linking if strength[id(fact)] >= _WEAKEST_START]
    links = [(start, _links(indexes, start, question)) for start in starts[:_STARTS]]
    if not (candidates := [c for _, found in links for c in found]):
        return facts

    known = [name for fact in named for name in _names(fact) if question.names(name)]
    matches = _matches(candidates, reword(question.less(known)) if known else asked, known)
    paths = [
        path._replace(score=path.score * strength[id(start)])
        for start, found in links
        for path in _best_paths(start, {c: matches[c] for c in found})
    ]
    paths.sort(key=lambda path: -path.score)
    needed = [[path.start, path.onward] for path in paths if _asks_more(question, path.start)]
    # A hit that could have had the name in the question, and has not, waits for the paths.
    aside = {id(fact) for fact in linking} - {id(fact) for fact in named} if named else set[int]()
    turns = zip_longest(([fact] for fact in facts if id(fact) not in aside), needed)
    first = [fact for turn in turns for some in turn for fact in some or ()]
    in_order = (*first, *facts, *(path.onward for path in paths))
    return list({(fact.scope, fact.id): fact for fact in in_order}.values())


def _links(indexes: list[Index], start: Fact, question: Question) -> list[Candidate]:
    """Fetch the facts beyond a hit. If it answers the whole question, go only past its object."""
    ends: list[End] = [("subject", name) for side, name in ends_of(start) if side == "object"]
    if _asks_more(question, start):
        ends = [(side, n) for side in SIDES for n in _names(start) if not question.names(n)]
    found = (index.linked(ends, OF_EACH_KIND, _FETCHED, _FETCHED) for index in indexes if ends)
    return [c for each in found for c in each.values() if c.fact != start.id and not c.conversation]


def _matches(links: list[Candidate], asked: Prepared, known: list[str]) -> dict[Candidate, float]:
    """Work out how well each link matches the question without the `known` names."""
    question = asked.question
    words = asked.words(question.without(set(terms(" ".join(known), question.language))))
    one_each = {(c.index, c.doc): c for c in links}
    for index in dict.fromkeys(c.index for c in links):
        own = {doc: c for (holder, doc), c in one_each.items() if holder is index}
        score_candidates(index, own, words, asked.vectors.get(index))
    matches = asked.ranker("hybrid", 0.0).matches(list(one_each.values()))
    return {c: matches[one_each[c.index, c.doc]] for c in links}


def _best_paths(start: Fact, matches: dict[Candidate, float]) -> list[_Path]:
    kinds = Counter((end, start.predicate) for end in ends_of(start))
    paths: list[_Path] = []
    for fact, match in _read(matches):
        if end := next((end for end in ends_of(fact) if end[1] in _names(start)), None):
            factor = (1.0 if end[0] == "subject" else _BACKWARD) * _REPEATED ** kinds[
                end, fact.predicate
            ]
            kinds[end, fact.predicate] += 1
            paths.append(_Path((1 + 2 * match) * factor, start, fact))
    return sorted(paths, key=lambda path: -path.score)[:_SHOWN]


def _read(matches: dict[Candidate, float]) -> Iterator[tuple[Fact, float]]:
    """Read the facts of the best candidates, best first."""
    best = sorted(matches, key=lambda c: (-matches[c], -c.doc))[:_READ]
    facts = {
        (index, fact.id): fact
        for index in dict.fromkeys(c.index for c in best)
        for fact in index.facts(c.fact for c in best if c.index is index)
    }
    return ((facts[c.index, c.fact], matches[c]) for c in best if (c.index, c.fact) in facts)


def _asks_more(question: Question, fact: Fact) -> bool:
    """Whether the question has a word that the fact has not."""
    parts = fact.text, fact.predicate or "", *_names(fact)
    words = " ".join(part[:1_000] for part in parts)
    return bool(question.without(set(terms(words, question.language))))


def _names(fact: Fact) -> list[str]:
    return [name for _, name in ends_of(fact)]
