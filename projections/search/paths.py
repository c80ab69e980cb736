"""Following links onward from a search's hits, for a question that takes two facts to answer.

In "who does the owner of Atlas report to?", the hits show that "Atlas" is a name. One of its
links leads to the owner, and one of the owner's is the answer. Both are chosen by how well they
match what is left of the question without that name.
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

_STARTS = 6  # The most facts from which links are followed.
_WEAKEST_START = 0.5  # If the question names nothing: the share of the best match that a hit needs.
_FETCHED, _READ, _SHOWN = 100, 30, 5  # How many links of one name.
_BACKWARD = 0.7  # The factor for a second link into a name. Those out of it say more about it.
_REPEATED = 0.6  # The factor for each better link of the same kind.

_Kind = tuple[End, str | None]  # An end and a predicate.


class _Path(NamedTuple):
    """A fact, one that is one link further on, and how well the two answer together."""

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
    linking = [hit for hit in hits if not is_message(hit.fact) and ends_of(hit.fact)]
    names = dict.fromkeys(name for hit in linking for name in _names(hit.fact))
    if known := [name for name in names if question.names(name)][:_STARTS]:
        asked = reword(question.less(known))
        matches = _matches(_linked(indexes, _both_sides(known)), asked, known)
        starts = _best(matches, known, Counter(), backward=1.0)
    else:
        strong = _WEAKEST_START * max((hit.explanation.match for hit in hits), default=0.0)
        starts = [(h.fact, h.explanation.match) for h in linking if h.explanation.match >= strong]
    links = [
        (start, strength, _linked(indexes, _onward_ends(start, question), start))
        for start, strength in starts[:_STARTS]
    ]
    matches = _matches([c for *_, found in links for c in found], asked, known)
    paths: list[_Path] = []
    for start, strength, found in links:
        # The start's siblings, such as all else that its owner owns, seldom answer anything.
        kinds = Counter({(end, start.predicate): 3 for end in ends_of(start)})
        best = _best({c: matches[c] for c in found}, _names(start), kinds, _BACKWARD)
        paths += (_Path(strength**2 * score, start, fact) for fact, score in best[:_SHOWN])
    paths.sort(key=lambda path: -path.score)
    needed = [[path.start, path.onward] for path in paths if _asks_more(question, path.start)]
    # A hit that could have had the name in the question, and has not, waits for the paths.
    aside = [hit.fact for hit in linking if known and set(known).isdisjoint(_names(hit.fact))]
    turns = zip_longest(([fact] for fact in facts if fact not in aside), needed)
    first = [fact for turn in turns for some in turn for fact in some or ()]
    in_order = (*first, *facts, *(path.onward for path in paths))
    return list({(fact.scope, fact.id): fact for fact in in_order}.values())


def _onward_ends(start: Fact, question: Question) -> list[End]:
    """Choose where to go from a fact. If it answers the whole question, go only past its object."""
    if _asks_more(question, start):
        return _both_sides([name for name in _names(start) if not question.names(name)])
    return [("subject", name) for side, name in ends_of(start) if side == "object"]


def _both_sides(names: list[str]) -> list[End]:
    return [(side, name) for side in SIDES for name in names]


def _linked(indexes: list[Index], ends: list[End], start: Fact | None = None) -> list[Candidate]:
    """Fetch a few facts of each kind with one of these ends, other than messages and `start`."""
    found = (index.linked(ends, OF_EACH_KIND, _FETCHED, _FETCHED) for index in indexes if ends)
    candidates = (c for each in found for c in each.values())
    return [c for c in candidates if not c.conversation and not (start and c.fact == start.id)]


def _matches(links: list[Candidate], asked: Prepared, known: list[str]) -> dict[Candidate, float]:
    """Work out how well each link matches the question without the `known` names."""
    question = asked.question
    words = question.without(set(terms(" ".join(known), question.language)))
    one_each = {(c.index, c.doc): c for c in links}
    for index in dict.fromkeys(c.index for c in links):
        own = {doc: c for (holder, doc), c in one_each.items() if holder is index}
        score_candidates(index, own, asked.bm25(index, words), asked.vectors.get(index))
    matches = asked.ranker("hybrid", 0.0).matches(list(one_each.values()))
    return {c: matches[one_each[c.index, c.doc]] for c in links}


def _best(
    matches: dict[Candidate, float], names: list[str], kinds: Counter[_Kind], backward: float
) -> list[tuple[Fact, float]]:
    """Score the links of `names`, best first. `kinds` counts the better ones of each kind."""
    scored: list[tuple[Fact, float]] = []
    for fact, match in _read(matches):
        if end := next((end for end in ends_of(fact) if end[1] in names), None):
            way = 1.0 if end[0] == "subject" else backward
            scored.append((fact, (1 + 2 * match) * way * _REPEATED ** kinds[end, fact.predicate]))
            kinds[end, fact.predicate] += 1
    return sorted(scored, key=lambda pair: -pair[1])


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
