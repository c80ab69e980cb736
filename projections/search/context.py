"""Writing facts out as text for a prompt, within a budget of tokens."""

import re
from collections.abc import Callable, Container, Iterable
from datetime import tzinfo
from itertools import zip_longest
from typing import Literal, NamedTuple

from ...ledger.base.display import printable
from ...ledger.base.times import day_in
from ...ledger.model.conversations import CONTEXT_HEADINGS, is_message
from ...ledger.model.near_duplicates import are_near_duplicates, gist
from ...ledger.model.rendering import clip, line_text
from ...ledger.model.results import Fact, Period
from .gathering import Prepared
from .quoting import best_sentences
from .searcher import Hit

Depth = Literal["basic", "wide", "deep", "temporal"]
DEPTHS: tuple[Depth, ...] = ("basic", "wide", "deep", "temporal")

_FACT_CHARS = 1_500
_PIECE = re.compile(r" ?[A-Za-z]{1,4}|.", re.DOTALL)

# Writes a fact's line, with a part of its text or all of it.
Line = Callable[[Fact, str | None], str]
# Picks the part of a fact's text to show, or None for all, given a test of whether a part fits.
Quote = Callable[[Fact, Callable[[str | None], bool]], str | None]


class _Entry(NamedTuple):
    section: int
    fact: Fact
    line: str


class Context(str):
    """Text for a prompt, with the `facts` that it cites and how many were `omitted`."""

    facts: list[Fact]
    omitted: int
    notes: list[str]

    @property
    def text(self) -> str:
        return str.__str__(self)


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens, erring high: one for four letters, and one for every other byte."""
    return sum(1 if piece.isascii() else len(piece.encode()) for piece in _PIECE.findall(text))


def compose(
    sections: tuple[list[Fact], list[Fact], list[Fact], list[Fact]],
    max_tokens: int,
    count_tokens: Callable[[str], int],
    line: Line,
    notes: list[str],
    quote: Quote = lambda fact, fits: None,
) -> Context:
    """Fill the budget with facts. `sections` are the basic, found, related and past facts.

    `quote` picks the part of a long text to show. Near-duplicates are shown once.
    """
    basic, hits, related, past = ([(n, f) for f in facts] for n, facts in enumerate(sections))
    pinned = [entry for entry in basic if entry[1].metadata.get("pinned") is True]
    # The sections alternate, so that a long profile cannot crowd out the hits, and related facts
    # cannot crowd out the past ones.
    wanted: dict[tuple[str, str], tuple[int, Fact]] = {}
    for section, fact in [*pinned, *_interleave(hits, basic), *_interleave(past, related)]:
        wanted.setdefault((fact.scope, fact.id), (section, fact))
    kept = distinct(fact for _, fact in wanted.values())

    chosen: list[_Entry] = []
    room, opened = max_tokens, set[int]()
    for section, fact in (wanted[fact.scope, fact.id] for fact in kept):
        heading = "" if section in opened else f"\n{CONTEXT_HEADINGS[section]}:\n"

        def cost(part: str | None, heading: str = heading, fact: Fact = fact) -> int:
            return count_tokens(f"{heading}{line(fact, part)}\n")

        part = quote(fact, lambda part, room=room: cost(part) <= room)
        if (tokens := cost(part)) <= room:
            room -= tokens
            opened.add(section)
            chosen.append(_Entry(section, fact, line(fact, part)))
    # A tokenizer may count more tokens in the whole text than in its lines one by one.
    while count_tokens(text := _render(chosen)) > max_tokens and chosen:
        chosen.pop()
    cited = [entry.fact for entry in sorted(chosen, key=lambda entry: entry.section)]
    context = Context(text)
    context.facts, context.omitted, context.notes = cited, len(kept) - len(chosen), notes
    return context


def distinct(facts: Iterable[Fact]) -> list[Fact]:
    """Keep the first of each scope's near-duplicates. Those that held at other times all stay."""
    kept: list[Fact] = []
    alike: dict[object, list[Fact]] = {}
    for fact in facts:
        when = None if fact.status == "active" else tuple(fact.periods)
        others = alike.setdefault((fact.scope, when, gist(fact)), [])
        if not any(are_near_duplicates(fact, other) for other in others):
            others.append(fact)
            kept.append(fact)
    return kept


def quoting(hits: Iterable[Hit], asked: Prepared) -> Quote:
    """Quote the passage of a long hit that matched, or if room is short, its best sentences."""
    passages = {(hit.scope, hit.fact.id): hit.passage for hit in hits}

    def quote(fact: Fact, fits: Callable[[str | None], bool]) -> str | None:
        if (passage := passages.get((fact.scope, fact.id))) is None:
            return None
        if len(line_text(fact)) <= _FACT_CHARS and fits(None):
            return None
        if fits(passage):
            return passage
        return best_sentences(passage, asked.weights, asked.question.language, fits) or passage

    return quote


def _interleave(*lists: list[tuple[int, Fact]]) -> Iterable[tuple[int, Fact]]:
    return (entry for entries in zip_longest(*lists) for entry in entries if entry)


def _render(chosen: list[_Entry]) -> str:
    blocks = (
        [f"{heading}:", *(entry.line for entry in chosen if entry.section == n)]
        for n, heading in enumerate(CONTEXT_HEADINGS)
    )
    return "\n\n".join("\n".join(lines) for lines in blocks if len(lines) > 1)


def context_line(
    fact: Fact,
    part: str | None,
    *,
    zone: tzinfo,
    with_scope: bool,
    stale: Container[tuple[str, str]] = (),
) -> str:
    """Write a fact on one line, so that no fact can pass for a heading or for another fact."""
    when = [_dates(period, zone, said=is_message(fact)) for period in fact.periods[-3:]]
    status = [] if fact.status == "active" else [fact.status]
    status += ["stale: its premise no longer holds"] * ((fact.scope, fact.id) in stale)
    scope = [f"in {printable(' '.join(fact.scope.split()))}"] if with_scope else []
    remarks = ", ".join([*when, *status, *scope])
    text = printable(" ".join(clip(line_text(fact, part), _FACT_CHARS).split()))
    return f"- [{fact.short_id}] {text} ({remarks})"


def _dates(period: Period, zone: tzinfo, *, said: bool) -> str:
    start, end = (bound and day_in(zone, bound).isoformat() for bound in period)
    if end:
        return f"{start} to {end}" if start else f"until {end}"
    return f"{'said' if said else 'from'} {start}" if start else "always"
