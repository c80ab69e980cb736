"""Writing facts out as text for a prompt, within a budget of tokens."""

import re
from collections.abc import Callable, Iterable
from datetime import tzinfo
from itertools import zip_longest
from typing import Literal

from ...ledger.base.display import printable
from ...ledger.base.times import day_in
from ...ledger.model.conversations import CONTEXT_HEADINGS, is_message
from ...ledger.model.rendering import clip, line_text
from ...ledger.model.results import Fact, Period

Depth = Literal["basic", "wide", "deep", "temporal"]
DEPTHS: tuple[Depth, ...] = ("basic", "wide", "deep", "temporal")

_FACT_CHARS = 1_500
_PIECE = re.compile(r" ?[A-Za-z]{1,4}|.", re.DOTALL)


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
    line: Callable[[Fact], str],
    notes: list[str],
) -> Context:
    """Fill the budget with whole facts. `sections` are the basic, found, related and past facts."""
    basic, hits, related, past = ([(n, f) for f in facts] for n, facts in enumerate(sections))
    pinned = [entry for entry in basic if entry[1].metadata.get("pinned") is True]
    # The sections alternate, so that a long profile cannot crowd out the hits, and related facts
    # cannot crowd out the past ones.
    wanted: dict[tuple[str, str], tuple[int, Fact]] = {}
    for section, fact in [*pinned, *_interleave(hits, basic), *_interleave(past, related)]:
        wanted.setdefault((fact.scope, fact.id), (section, fact))

    chosen: list[tuple[int, Fact]] = []
    room, opened = max_tokens, set[int]()
    for section, fact in wanted.values():
        heading = "" if section in opened else f"\n{CONTEXT_HEADINGS[section]}:\n"
        if (cost := count_tokens(f"{heading}{line(fact)}\n")) <= room:
            room -= cost
            opened.add(section)
            chosen.append((section, fact))
    # A tokenizer may count more tokens in the whole text than in its lines one by one.
    while count_tokens(text := _render(chosen, line)) > max_tokens and chosen:
        chosen.pop()
    cited = [fact for _, fact in sorted(chosen, key=lambda entry: entry[0])]
    context = Context(text)
    context.facts, context.omitted, context.notes = cited, len(wanted) - len(chosen), notes
    return context


def _interleave(*lists: list[tuple[int, Fact]]) -> Iterable[tuple[int, Fact]]:
    return (entry for entries in zip_longest(*lists) for entry in entries if entry)


def _render(chosen: list[tuple[int, Fact]], line: Callable[[Fact], str]) -> str:
    blocks = (
        [f"{heading}:", *(line(fact) for section, fact in chosen if section == n)]
        for n, heading in enumerate(CONTEXT_HEADINGS)
    )
    return "\n\n".join("\n".join(lines) for lines in blocks if len(lines) > 1)


def context_line(fact: Fact, zone: tzinfo, *, with_scope: bool) -> str:
    """Write a fact on one line, so that no fact can pass for a heading or for another fact."""
    when = [_dates(period, zone, said=is_message(fact)) for period in fact.periods[-3:]]
    status = [] if fact.status == "active" else [fact.status]
    scope = [f"in {printable(' '.join(fact.scope.split()))}"] if with_scope else []
    remarks = ", ".join([*when, *status, *scope])
    text = printable(" ".join(clip(line_text(fact), _FACT_CHARS).split()))
    return f"- [{fact.short_id}] {text} ({remarks})"


def _dates(period: Period, zone: tzinfo, *, said: bool) -> str:
    start, end = (bound and day_in(zone, bound).isoformat() for bound in period)
    if end:
        return f"{start} to {end}" if start else f"until {end}"
    return f"{'said' if said else 'from'} {start}" if start else "always"
