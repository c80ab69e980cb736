"""How a fact's life looks in a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from ....ledger.model import rendering
from ....ledger.model.results import Event, Write
from ....ledger.queries.blame import Blame, Grounds
from .changes import MARGIN, effect, long_text_diff, mark, request_text, text_diff
from .facts import STATUS_STYLES, claim_parts, origin_parts, said, wording
from .terminal import Line, indented, line

_SOURCE_CHARS = 2_000
_REPLACED_SHOWN = 10


def blame(life: Blame) -> Iterator[Line]:
    """A fact as it stands, then each write of it in order, and what replaced it."""
    fact = life.fact
    yield line(*claim_parts(fact))
    yield from wording(fact, 2)
    when = rendering.periods_text(fact.periods, most=6)
    status = (fact.status, f"bold {STATUS_STYLES.get(fact.status, 'red')}")
    yield indented(2, status, f" · holds {when or 'at no time'}")

    replaced: dict[tuple[int, int | None], list[Event]] = defaultdict(list)
    for event in life.replaced:
        replaced[event.seq, event.write].append(event)
    premises: dict[tuple[int, int], list[Grounds]] = defaultdict(list)
    for each in life.premises:
        premises[each.seq, each.n].append(each)
    text = None
    for entry in sorted([*life.events, *life.idle], key=_place):
        yield line()
        lead = (
            mark(entry.kind) if isinstance(entry, Event) else [("· NO CHANGE".ljust(MARGIN), "dim")]
        )
        reverted = ("  since reverted", "bold red") if _place(entry) in life.reverted else None
        yield Line([*origin_parts(entry), reverted], lead)
        yield from said(entry, MARGIN, _SOURCE_CHARS)
        if isinstance(entry, Write):
            yield indented(MARGIN, request_text(entry))
        else:
            if parts := effect(entry):
                yield indented(MARGIN, *parts)
            if text not in (None, entry.fact.text):
                yield from text_diff(text, entry.fact.text, MARGIN)
            if entry.kind == "superseded" and entry.by:
                yield from long_text_diff(entry.fact, entry.by, MARGIN)
            text = entry.fact.text
        yield from map(_premise, premises.pop(_place(entry), []))
        yield from _replaced(replaced.pop(_place(entry), []))

    if life.replaced_by:
        yield line()
    for claim in life.replaced_by[-_REPLACED_SHOWN:]:
        yield Line(claim_parts(claim, ""), [("Replaced by".ljust(MARGIN), "bold")])
    if (more := len(life.replaced_by) - _REPLACED_SHOWN) > 0:
        yield indented(MARGIN, (f"and {more:,} before these", "dim"))


def _place(entry: Event | Write) -> tuple[int, int]:
    """The commit and the write that an entry belongs to."""
    return entry.seq, entry.n if isinstance(entry, Write) else entry.write or 0


def _replaced(events: list[Event]) -> Iterator[Line]:
    for event in events[:_REPLACED_SHOWN]:
        yield indented(MARGIN, "replaced ", *claim_parts(event.fact, ""))
    if (more := len(events) - _REPLACED_SHOWN) > 0:
        yield indented(MARGIN, (f"and {more:,} more", "dim"))


def _premise(premise: Grounds) -> Line:
    if (fact := premise.fact) is None:
        why = "erased" if premise.scope else "in a scope that is not here"
        return indented(MARGIN, "derived from ", (premise.fact_id[:8], "yellow"), f", {why}")
    status = None if fact.status == "active" else (f"  {fact.status}", "red")
    scope = (f"  {fact.scope}", "magenta")
    return indented(MARGIN, "derived from ", *claim_parts(fact, ""), scope, status)
