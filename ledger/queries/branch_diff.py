"""The diff between places on two branches, from what each has done since they parted."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..db.session import Session
from ..model.results import Claim, periods_of, spans_of
from ..rules.intervals import Net, Spans, remove
from .blame import claims_at
from .diff import Change, Diff, diff
from .points import Position


def compare(session: Session, start: Position, end: Position) -> Diff:
    fork = min(start.seq, end.seq, start.head.shared_with(end.head))
    ahead = diff(session, end.head, fork, end.seq)
    if fork == start.seq:
        return ahead
    behind = diff(session, start.head, fork, start.seq)

    nets: dict[str, Net] = defaultdict(Net)
    undone = [_opposite(change) for change in reversed(behind.changes)]
    for change in (*undone, *ahead.changes):
        net = nets[change.fact_id]
        (net.lose if change.kind == "invalidated" else net.gain)(spans_of(change.periods))
    both = {c.fact_id for c in undone} & {c.fact_id for c in ahead.changes}
    reworded = {c.fact_id for c in undone if c.previous or not c.periods}
    was = _claims(session, start, both | reworded)
    now = _claims(session, end, both | reworded)

    changes = [*reversed(list(_lasting(ahead.changes, nets))), *_lasting(undone, nets)]
    shown = {change.fact_id for change in changes}
    for change in (*reversed(ahead.changes), *undone):
        fact = change.fact_id
        if fact not in shown and change.kind == "reconfirmed":
            if was[fact] != now[fact] if fact in was else not change.only_at_start:
                changes.append(replace(change, periods=[], fact=now.get(fact, change.fact)))
            shown.add(fact)
    for n, change in enumerate(changes):
        if (fact := change.fact_id) in was and change.kind == "reconfirmed":
            differs = was[fact].text != now[fact].text
            changes[n] = replace(
                change,
                previous=was[fact] if was[fact] != now[fact] else None,
                previous_text=was[fact].text if differs else None,
            )
    replaced = {(c.seq, c.fact_id) for c in changes if c.by and not c.only_at_start}
    supersessions = [s for s in ahead.supersessions if (s.seq, s.old.id) in replaced]
    changes.sort(key=lambda change: (not change.only_at_start, change.seq))
    return Diff(start.seq, end.seq, changes, supersessions)


def _opposite(change: Change) -> Change:
    kind = "created" if change.kind == "invalidated" else "invalidated"
    kind = kind if change.periods else "reconfirmed"
    return replace(change, kind=kind, by=None, retroactive=False, only_at_start=True)


def _lasting(changes: list[Change], nets: dict[str, Net]) -> Iterator[Change]:
    """Newest first, cut down to the time that is still to be accounted for in `nets`."""
    for change in reversed(changes):
        net = nets[change.fact_id]
        left: Spans = net.lost if change.kind == "invalidated" else net.gained
        if spans := remove(left, spans_of(change.periods)):
            yield replace(change, periods=periods_of(spans))


def _claims(session: Session, place: Position, facts: set[str]) -> dict[str, Claim]:
    return {claim.id: claim for claim in claims_at(session, place.head, list(facts), place.seq)}
