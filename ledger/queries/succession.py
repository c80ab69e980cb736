"""Which facts took one another's place: the chain that `history` lists, and a fact's successor."""

from collections import defaultdict
from datetime import datetime

from ..db.session import Session
from ..errors import NotFound
from ..format.records import EventRecord, WritePosition, WriteRecord
from ..model.results import Claim, Fact
from ..rules.fold import Fold
from ..rules.intervals import Spans, end_of
from ..store.aliases import current_claim
from ..store.contents import Contents
from ..store.heads import END_OF_LOG, Head
from ..store.reverts import as_restated, read_reverts, undone_by
from ..store.slots import linked_writes
from .blame import blame, claims_at, events_of, fact_after


def successor_of(
    session: Session, head: Head, old: str, moment: datetime, but: WriteRecord | None = None
) -> Claim | None:
    """Return the fact that holds at `moment` in place of `old`, leaving out the write `but`."""
    fact, seen = old, {but.fact} if but else set[str]()
    while fact and fact not in seen:
        seen.add(fact)
        spans: Spans = []
        by = None
        for event in events_of(session, head, [fact], END_OF_LOG):
            if not but or (event.seq, event.write) != but.position:
                event.apply_to(spans)
                by = event.by or by
        if fact != old and end_of(spans, moment):
            return claims_at(session, head, [fact], END_OF_LOG)[0]
        fact = by
    return None


def history(session: Session, head: Head, prefix: str, seq: int, moment: datetime) -> list[Fact]:
    """Return the facts that replaced one another, as of commit `seq`, given the id of any one.

    The live writes are folded again, so a reverted replacement is no link. A fact that came back
    stands where it last took over. An erased fact is left out, and still links its neighbours.
    """
    contents = Contents(session, head)
    claim = current_claim(session, head, contents, prefix, seq)
    records = [w for w in linked_writes(session, head, [claim.slot]) if w.seq <= seq]
    if not records:
        raise NotFound(f"fact {claim.fact[:8]} was not known yet at #{seq}")
    # The caller may hold the id that the fact had before a declaration respelled it.
    own: set[WritePosition] = {w.target for w in records if w.fact == claim.fact and w.gives}
    starts = {w.fact for w in as_restated(records) if w.position in own} or {claim.fact}
    chain = _chain(undone_by(read_reverts(session, head), seq).live(records), starts)
    events: dict[str, list[EventRecord]] = defaultdict(list)
    for event in events_of(session, head, chain, seq):
        events[event.fact].append(event)
    claims = claims_at(session, head, [fact for fact in chain if fact in events], seq)
    facts = [fact_after(head, c, events[c.id], moment) for c in claims if not c.erased]
    return facts or [blame(session, head, claim.fact, seq, moment).fact]


def _chain(live: list[WriteRecord], starts: set[str]) -> list[str]:
    """The facts that replacements connect with `starts`, in the order in which they took over."""
    fold, links = Fold(), defaultdict[str, set[str]](set)
    order: dict[str, int] = {}
    for n, write in enumerate(sorted(live, key=WriteRecord.for_rules)):
        moved = fold.apply(write.for_rules())
        if write.gives:
            replaced = {fact.id for fact, net in moved.items() if net.lost} - {write.fact}
            order[write.fact] = n if replaced else order.get(write.fact, n)
            for fact in replaced:
                links[fact].add(write.fact)
                links[write.fact].add(fact)
    found, waiting = set(starts), list(starts)
    while waiting:
        more = links[waiting.pop()] - found
        found |= more
        waiting += more
    return sorted(found, key=lambda fact: order.get(fact, -1))
