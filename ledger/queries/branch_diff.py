"""The diff between positions on two branches, from what each has done since they forked."""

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
    """Return the changes that lead from `start` to `end`, which may be on different branches.

    The result undoes what only `start` has, then applies what only `end` has. Changes that both
    sides made cancel out.
    """
    fork = min(start.seq, end.seq, start.head.shared_with(end.head))
    ahead = diff(session, end.head, fork, end.seq)
    if fork == start.seq:
        return ahead
    behind = diff(session, start.head, fork, start.seq)

    # Add up the time that each fact gains and loses on the way back to the fork and on to the end.
    nets: dict[str, Net] = defaultdict(Net)
    undone = [_opposite(change) for change in reversed(behind.changes)]
    for change in (*undone, *ahead.changes):
        net = nets[change.fact_id]
        (net.lose if change.kind == "invalidated" else net.gain)(spans_of(change.periods))
    both = {c.fact_id for c in undone} & {c.fact_id for c in ahead.changes}
    reworded = {c.fact_id for c in undone if c.previous or not c.periods}
    was = _claims_by_id(session, start, both | reworded)
    now = _claims_by_id(session, end, both | reworded)

    changes = [*reversed(list(_net_changes(ahead.changes, nets))), *_net_changes(undone, nets)]
    # A fact whose periods are the same on both sides may still have been reconfirmed or reworded.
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
    """Return the change that undoes `change`, marked as made only on the starting side."""
    kind = "created" if change.kind == "invalidated" else "invalidated"
    kind = kind if change.periods else "reconfirmed"
    return replace(change, kind=kind, by=None, retroactive=False, only_at_start=True)


def _net_changes(changes: list[Change], nets: dict[str, Net]) -> Iterator[Change]:
    """Yield `changes` newest first, each cut down to the time that `nets` still has for it.

    The time that is yielded is removed from `nets`, so that no time is reported twice.
    """
    for change in reversed(changes):
        net = nets[change.fact_id]
        left: Spans = net.lost if change.kind == "invalidated" else net.gained
        if spans := remove(left, spans_of(change.periods)):
            yield replace(change, periods=periods_of(spans))


def _claims_by_id(session: Session, position: Position, facts: set[str]) -> dict[str, Claim]:
    return {
        claim.id: claim for claim in claims_at(session, position.head, list(facts), position.seq)
    }
