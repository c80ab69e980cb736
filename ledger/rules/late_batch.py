"""Sharing out the result of one fold among several late writes that were folded together."""

from bisect import bisect_right
from collections import defaultdict
from datetime import datetime
from operator import attrgetter

from .events import EventsByFact, effects_of, losses
from .fold import Fold
from .intervals import Net, add
from .state import FactState, Write

_start = attrgetter("start")


def share_out(
    fold: Fold, writes: dict[Write, bool], moved: dict[FactState, Net]
) -> dict[Write, EventsByFact]:
    """The events of each of `writes`, which say whether they reworded their fact.

    Each span goes to the write that asked for it: the last to start at or before it, among those
    that give time to its new holder or cut it from its old one. The last write gets the rest.
    """
    giving: dict[str | None, list[Write]] = defaultdict(list)
    cutting: dict[str | None, list[Write]] = defaultdict(list)
    for write in sorted(writes, key=_start):
        (cutting if write.op in ("end", "retract") else giving)[write.fact].append(write)
    last = next(reversed(writes))

    def asker(among: list[Write], moment: datetime) -> Write:
        return among[max(0, bisect_right(among, moment, key=_start) - 1)] if among else last

    def own(write: Write) -> FactState | None:
        return fold.slot(write.slot).fact(write.fact) if write.fact else None

    nets: dict[Write, dict[FactState, Net]] = {write: defaultdict(Net) for write in writes}
    for write in writes:
        if fact := own(write):
            nets[write][fact] = Net()
    for fact, net in moved.items():
        nets[last].setdefault(fact, Net())  # Its plans may have changed, if nothing else.
        for span in net.gained:
            add(nets[asker(giving[fact.id], span[0])][fact].gained, [span])
        for lost in losses(last, fact, net.lost, None, late=True):
            among = giving[lost.by.id] if lost.by else cutting[fact.id] or cutting[None]
            for span in lost.spans:
                add(nets[asker(among, span[0])][fact].lost, [span])
    return {
        write: effects_of(write, own(write), nets[write], late=True, reworded=reworded)
        for write, reworded in writes.items()
    }
