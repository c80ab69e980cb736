"""How facts, and the words behind them, look in a terminal."""

import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from ....ledger.base.display import as_text
from ....ledger.base.times import format_short
from ....ledger.model import rendering
from ....ledger.model.results import Claim, Commit, Fact, Origin
from .terminal import Line, Part, indented, line

STATUS_STYLES = {"active": "green", "scheduled": "cyan"}
CLAIM_CHARS = 160
_SOURCE_CHARS = 300
UNCLIPPED = sys.maxsize  # As a limit: a review shows all that it asks to accept.


def short(text: str, limit: int = CLAIM_CHARS) -> str:
    """`text` on one line, cut to `limit` characters."""
    return rendering.clip(" ⏎ ".join(text.splitlines()), limit)


def claim_text(claim: Claim, limit: int = CLAIM_CHARS) -> str:
    """A claim's subject, predicate and value, on one line."""
    return rendering.arrow(claim, short(rendering.value_text(claim), limit))


def claim_parts(claim: Claim, style: str = "bold", limit: int = CLAIM_CHARS) -> list[Part]:
    """A claim and its short id, styled."""
    return [(claim_text(claim, limit), style), "  ", (claim.short_id, "yellow")]


def successor(old: Claim, new: Claim) -> str:
    """The text of `new`, without the subject and predicate if they are those of `old`."""
    same_slot = (old.subject, old.predicate) == (new.subject, new.predicate)
    return short(rendering.value_text(new), 60) if same_slot else short(claim_text(new), 80)


def wording(claim: Claim, indent: int, limit: int = CLAIM_CHARS) -> Iterator[Line]:
    """The lines for what a claim says beyond its triple: its own text and its details."""
    if not rendering.said_in_words(claim) and (text := rendering.own_text(claim)):
        yield indented(indent, short(text, limit))
    if details := rendering.details(claim):
        yield indented(indent, (short(" · ".join(details), limit), "dim"))


def origin_parts(origin: Origin | Commit) -> list[Part]:
    """A change's commit number, step, actor and time."""
    step = origin.step and (f"  {origin.step}", "magenta")
    merger = origin.merged_by if isinstance(origin, Origin) else None
    merger = None if merger == origin.actor else merger
    return [
        (f"#{origin.seq}", "bold"),
        step,
        f"  {origin.actor}",
        f" in {origin.run}" if isinstance(origin, Origin) and origin.run else None,
        merger and f", merged by {merger}",
        (f"  {format_short(origin.recorded_at)}", "dim"),
    ]


def said(origin: Origin | Commit, indent: int, limit: int = _SOURCE_CHARS) -> Iterator[Line]:
    """The lines for a change's message and source, with the time said if that is earlier."""
    if origin.message:
        yield indented(indent, short(origin.message, limit))
    earlier = isinstance(origin, Origin) and format_short(origin.said_at) != format_short(
        origin.recorded_at
    )
    when = (
        (f"said {format_short(origin.said_at)}", "dim")
        if isinstance(origin, Origin) and earlier
        else None
    )
    quote = origin.quote if isinstance(origin, Origin) else None
    if origin.source is not None:
        words = (f"“{short(quote or _spoken(origin.source), limit)}”", "italic")
        model = (
            (f"  read by {origin.model}", "dim") if isinstance(origin, Origin) and quote else None
        )
        yield indented(indent, words, when and "  ", when, model)
    elif when:
        yield indented(indent, when)


def _spoken(source: object) -> str:
    """A conversation as lines of speech, and anything else as it is."""
    listed: Any = source if isinstance(source, list) else [source]
    if listed and all(
        isinstance(m, dict) and isinstance(m.get("content"), str) and "role" in m for m in listed
    ):
        return "\n".join(f"{m.get('name') or m['role']}: {m['content']}" for m in listed)
    return as_text(source)


def fact_lines(fact: Fact, lead: Sequence[tuple[str, str]] = ()) -> Iterator[Line]:
    """A fact with its id, periods and wording, after any `lead` such as a score."""
    when = rendering.periods_text(fact.periods, most=2) or "at no time"
    status = (f"  {fact.status}", STATUS_STYLES.get(fact.status, "red"))
    parts = [
        (claim_text(fact), "bold"),
        (f"  {when}", "dim"),
        None if fact.status == "active" else status,
    ]
    yield Line(parts, [*lead, (fact.short_id, "yellow"), "  "])
    yield from wording(fact, 10 + sum(len(text) for text, _ in lead))


def facts(found: Sequence[Fact]) -> Iterator[Line]:
    """A list of facts, and their count."""
    for fact in found:
        yield from fact_lines(fact)
    yield line((rendering.count(len(found), "fact"), "dim"))


def facts_by_scope(found: Sequence[Fact]) -> Iterator[Line]:
    """Facts that are in order of scope, under a heading for each, and their count."""
    for scope, own in groupby(found, key=lambda fact: fact.scope):
        yield line((scope, "magenta"))
        for fact in own:
            yield from fact_lines(fact, [("  ", "")])
    scopes = rendering.count(len({fact.scope for fact in found}), "scope")
    yield line((f"{rendering.count(len(found), 'fact')} in {scopes}", "dim"))


def candidates(claims: Sequence[Claim], most: int = 25) -> Iterator[Line]:
    """The first `most` of some claims, a line each, for the user to choose among."""
    for claim in claims[:most]:
        status = (f"  {claim.status}", "dim") if isinstance(claim, Fact) else None
        yield Line([claim_text(claim), status], [(claim.short_id, "yellow"), "  "])
    if len(claims) > most:
        yield line(("and more", "dim"))
