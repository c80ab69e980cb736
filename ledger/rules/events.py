"""Turning the time that facts gained and lost into events, each with its kind and cause."""

from datetime import datetime
from typing import Literal, NamedTuple

from ..base.times import BEGINNING, FOREVER, TICK
from .intervals import Net, Spans, add, common, end_of, remove
from .state import Ending, FactState, Op, Write

Kind = Literal["asserted", "reconfirmed", "retracted", "superseded"]
Cause = Op | Literal["late_arrival", "revert"]
LOSSES = ("retracted", "superseded")


class Effect(NamedTuple):
    """One event, before the writer has added its number and the fact's wording."""

    kind: Kind
    spans: Spans
    cause: Cause
    by: FactState | None = None


EventsByFact = dict[FactState, list[Effect]]


def effects_of(
    write: Write, own: FactState | None, moved: dict[FactState, Net], *, late: bool, reworded: bool
) -> EventsByFact:
    """Return the events of `write` for each fact that it touched, its `own` fact first."""
    found: EventsByFact = {}
    for fact, net in ({own: Net()} | moved if own else moved).items():
        gained = _gain(write, fact, net, late=late, reworded=reworded and fact is own)
        found[fact] = [gained] if gained else []
        if net.lost:
            found[fact] += losses(write, fact, net.lost, own, late=late)
    return found


def _gain(write: Write, fact: FactState, net: Net, *, late: bool, reworded: bool) -> Effect | None:
    """The event for what `fact` gained or was told again. Its state is that after `write`."""
    own = fact.id == write.fact
    if own and write.op in ("remember", "supersede") and _held_before(fact, net, write.start):
        return Effect("reconfirmed", net.gained, write.op)
    if net.gained:
        aside = late and not own and write.op != "retract"
        return Effect("asserted", net.gained, "late_arrival" if aside else write.op)
    if reworded and fact.spans and not net.lost:
        return Effect("reconfirmed", [], write.op)
    return None


def losses(
    write: Write, fact: FactState, lost: Spans, own: FactState | None, *, late: bool
) -> list[Effect]:
    """Return the events for the time that `fact` lost. `own` is the fact that `write` names."""
    rest = lost.copy()
    cuts = write.op in ("end", "retract")
    winners: dict[FactState, Spans] = {}
    # The newest write takes time for its own fact, so the usual case needs no search.
    if own and not cuts and not late:
        taken = rest.copy() if write.lapses and own is not fact else common(rest, own.spans)
        if part := remove(rest, taken):
            winners[own] = part
    if rest:
        _share_out(fact, rest, winners)

    def cause(by: FactState | None) -> Cause:
        asked = (own is fact or own is None) if cuts else (by is own or fact.id == write.old)
        return write.op if asked or not late else "late_arrival"

    found = [Effect("superseded", spans, cause(by), by) for by, spans in winners.items()]
    if rest:
        found.append(Effect("retracted", rest, cause(None)))
    return sorted(found, key=lambda effect: effect.spans[0])


def effects_of_revert(fact: FactState, net: Net, *, reworded: bool) -> list[Effect]:
    """Return the events of a fact when earlier writes were turned off or on."""
    rest = net.lost.copy()
    winners: dict[FactState, Spans] = {}
    _share_out(fact, rest, winners)
    lost = [Effect("superseded", spans, "revert", by) for by, spans in winners.items()]
    lost += [Effect("retracted", rest, "revert")] if rest else []
    lost.sort(key=lambda effect: effect.spans[0])
    if net.gained:
        return [Effect("asserted", net.gained, "revert"), *lost]
    return [Effect("reconfirmed", [], "revert")] if reworded and fact.spans and not lost else lost


def ending_from_fold(fact: FactState) -> Ending | None:
    """Return why the last period of `fact` ends, judging by the fold alone."""
    if fact.spans:
        end = fact.spans[-1][1]
        return None if end == FOREVER else _why_ends(fact, end)[0]
    if fact.corrected_to or fact.shadowed.past(BEGINNING):
        return "superseded"
    return fact.cut_at[min(fact.cut_at)] if fact.cut_at else "retracted"


def ending(
    write: Write, fact: FactState, effects: list[Effect], before: Ending | None
) -> tuple[Ending | None, FactState | None]:
    """Return why the last period of `fact` ends after `effects`, which is its later status.

    If it gained time only up to another fact, as by a late arrival, that fact is returned too.
    """
    end = fact.spans[-1][1] if fact.spans else BEGINNING
    if end == FOREVER:
        return None, None
    for effect in effects:
        if effect.kind in LOSSES and effect.spans[-1][0] >= end:
            if effect.cause in ("end", "retract"):
                return "ended" if effect.cause == "end" else "retracted", None
            return "superseded" if effect.by else _why_ends(fact, end)[0], None
        if effect.kind not in LOSSES and effect.spans and effect.spans[-1][1] == end:
            as_stated = fact.id == write.fact and end == write.valid_to
            return ("expired", None) if as_stated else _why_ends(fact, end)
    if before is None and not fact.spans:
        return ending_from_fold(fact), None
    return before, None


def _why_ends(fact: FactState, end: datetime) -> tuple[Ending, FactState | None]:
    winners: dict[FactState, Spans] = {}
    _share_out(fact, [(end, end + TICK)], winners)
    if winners:
        return "superseded", next(iter(winners))
    if any(end_of(shadowed.spans, end) for shadowed in fact.shadowed.past(end, end + TICK)):
        return "superseded", None
    return fact.cut_at.get(end, "expired" if fact.spans else "retracted"), None


def _held_before(fact: FactState, net: Net, moment: datetime) -> bool:
    if end_of(net.lost, moment):
        return True
    return bool(end_of(fact.spans, moment)) and not end_of(net.gained, moment)


def _share_out(fact: FactState, lost: Spans, winners: dict[FactState, Spans]) -> None:
    """Move from `lost` to `winners` the time that went to a fact which holds it now."""

    def credit(winner: FactState, spans: Spans) -> None:
        if part := common(common(lost, spans), winner.spans):
            add(winners.setdefault(winner, []), remove(lost, part))

    for winner, spans in fact.corrected_to if lost else ():
        credit(winner, spans)
    shadowed_there = fact.shadowed.past(lost[0][0], lost[-1][1]) if lost else []
    for shadowed in sorted(shadowed_there, key=lambda shadowed: -shadowed.override.order):
        spans = common(lost, shadowed.spans)
        for override in fact.slot.overrides.over(spans, shadowed.override.order):
            if override is shadowed.override or override.hides(shadowed):
                credit(override.fact, common(spans, override.spans))
                spans[:] = common(spans, lost)
