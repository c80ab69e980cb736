"""Feeding the desk: from the tip tables for the usual write, and from the log for the rest."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from ..base.times import BEGINNING, format_timestamp
from ..db.session import Session, array
from ..format.records import WriteRecord
from ..rules.decider import Decider, FactSnapshot
from ..rules.intervals import Net, Spans, without
from ..rules.state import Ending, FactState
from ..store.heads import END_OF_LOG, Head
from ..store.log import IN_BRANCH, IN_SEGMENT, LATEST_EVENT, query_segments
from ..store.reverts import CommitSet, read_reverts, undone_by
from ..store.slots import linked_writes, slots_of, wordings_of
from .content_buffer import ContentBuffer

_Row = tuple[datetime, datetime, datetime]  # plan_until, valid_from, valid_to


_PERIOD = (
    f"SELECT fact, plan_until, valid_from, valid_to FROM everwas.tip_periods WHERE {IN_BRANCH}"
)
_TIP = f"""
LEFT JOIN LATERAL (
    SELECT exclusive, corrected, ending::text, wording, worded_at::text FROM everwas.tip_facts
    WHERE {IN_BRANCH} AND fact = p.fact LIMIT 1) tip ON true
"""

# The periods from `since` on, of one fact or of its whole slot. One earlier period of the fact
# shows whether it has any, and a row with no period carries the tips if there is none at all.
_SURFACE = f"""
SELECT (SELECT said_at FROM everwas.tip_slots
WHERE {IN_BRANCH} AND slot = %(slot)s::uuid), p.*, tip.*
FROM (
    ({_PERIOD} AND {{column}} = %({{column}})s::uuid AND valid_to >= %(since)s ORDER BY valid_to)
    UNION ALL
    ({_PERIOD} AND fact = %(fact)s::uuid AND valid_to < %(since)s AND plan_until = '-infinity'
     ORDER BY valid_to DESC LIMIT 1)
    UNION ALL
    SELECT %(fact)s::uuid, NULL, NULL, NULL
) p {_TIP}
"""
_FACT_SURFACE = _SURFACE.format(column="fact")
_SLOT_SURFACE = _SURFACE.format(column="slot")

_ALL_PERIODS = f"""
SELECT range_agg(tstzrange(valid_from, valid_to))
FROM ({_PERIOD} AND fact = %(fact)s::uuid AND plan_until = '-infinity' ORDER BY valid_to) p
"""
_PRESENT = f"""
SELECT s.* FROM unnest(%(slots)s::uuid[]) wanted, LATERAL (
    SELECT slot, said_at FROM everwas.tip_slots WHERE {IN_BRANCH} AND slot = wanted LIMIT 1) s
"""
_ENDINGS = f"""
SELECT wanted, e.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT ending::text FROM everwas.events WHERE {IN_SEGMENT} AND fact = wanted AND seq <= %(end)s
    {LATEST_EVENT}) e
"""

_WHOLE = f"""
SELECT p.*, tip.* FROM (
    SELECT wanted, period.* FROM unnest(%(slots)s::uuid[]) wanted, LATERAL (
        {_PERIOD} AND slot = wanted ORDER BY valid_to) period
    UNION ALL
    SELECT NULL, unnest(%(facts)s::uuid[]), NULL, NULL, NULL
) p {_TIP.replace("fact = p.fact", "fact = p.fact AND p.valid_to IS NULL")}
"""


class Loaded(NamedTuple):
    """Some slots' facts, each with its slot, and their live writes."""

    facts: dict[str, str]
    live: list[WriteRecord]


class WriteModel:
    """Loads slots onto a `Decider`, and works out which stored rows its changes replace.

    `flush` must store everything that is pending, this tip's changes included.
    """

    def __init__(
        self, session: Session, head: Head, contents: ContentBuffer, flush: Callable[[], None]
    ) -> None:
        self._contents = contents
        self._session = session
        self._head = head
        self._flush = flush
        self.decider = Decider()
        self._stored: dict[str, dict[str, set[_Row]]] = {}  # By slot, then fact.
        self._surfaces: set[str] = set()
        self._cut_short: set[str] = set()  # Facts with earlier periods than those loaded.

    @cached_property
    def undone(self) -> CommitSet:
        return undone_by(read_reverts(self._session, self._head))

    def inherited(self, slots: Iterable[str]) -> set[str]:
        """Those of `slots` that this branch has no tip for, as it has not touched them yet."""
        if not self._head.ancestors:
            return set()
        rows = self._session.rows(_PRESENT, self._head.params(slots=array(slots)))
        return set(slots) - {slot for slot, _ in rows}

    def clear_surfaces(self, among: Iterable[str] | None = None) -> None:
        """A surface was loaded for one write, so another write needs it stored and read anew."""
        if self._surfaces and (among is None or not self._surfaces.isdisjoint(among)):
            self._flush()
            self._forget(self._surfaces)
            self._surfaces = set()
            self._cut_short.clear()

    def load_surface(self, slot: str, fact: str | None, since: datetime, *, rivals: bool) -> None:
        decider, state = self.decider, self.decider.fold.slot(slot)
        self._surfaces.add(slot)
        if (
            decider.history.pop(slot, None) is not None
        ):  # The slot is new, so there is nothing to read.
            return
        params = self._head.params(slot=slot, fact=fact, since=since)
        for row in self._session.rows(_SLOT_SURFACE if rivals else _FACT_SURFACE, params):
            said_at, fact_id, plan_until, start, end, *tip = row
            decider.said_at[slot] = said_at or BEGINNING
            if self._keep_tip(fact_id, *tip):
                state.fact(fact_id).said = True
            if end is not None:
                decider.fold.seed(state.fact(fact_id), [(start, end)], plan_until)
                self._rows(slot, fact_id).add((plan_until, start, end))
                if end < since:
                    self._cut_short.add(fact_id)

    def load_whole(self, slots: Iterable[str], *, afresh: bool = False) -> Loaded:
        """Fold `slots`, and the slots linked to them, from the log.

        With `afresh`, what is stored about their facts is not trusted, and is replaced.
        """
        self.clear_surfaces()
        decider = self.decider
        wanted = {slot for slot in slots if slot not in decider.history}
        if not wanted:
            return Loaded({}, [])
        # The link to a slot that is here already can only be a reverted or restated one.
        records = linked_writes(self._session, self._head, wanted)
        wanted = (wanted | slots_of(records)) - decider.history.keys()
        facts = {record.fact: record.slot for record in records if record.slot in wanted}
        live = [write for write in self.undone.live(records) if write.slot in wanted]
        decider.adopt(wanted, (write.for_rules() for write in live))
        self._load_stored(wanted, facts)
        if stale := wanted if afresh else self.inherited(wanted):
            self._derive_whole({f: slot for f, slot in facts.items() if slot in stale}, live)
        return Loaded(facts, live)

    def refold(
        self, slots: set[str], stored: list[WriteRecord], live: list[WriteRecord]
    ) -> dict[FactState, Net]:
        """Fold `slots` from the `live` writes, in place of those that count among the `stored`.

        Return the facts whose rows change, with the time that each gains and loses.
        """
        decider, facts = self.decider, {record.fact: record.slot for record in stored}
        self._load_stored(slots, facts)
        before = {slot: self._stored.get(slot, {}) for slot in slots}
        if inherited := self.inherited(slots):
            until_now = self.undone.live(stored)
            decider.adopt(slots, (write.for_rules() for write in until_now))
            self._derive_whole({f: s for f, s in facts.items() if s in inherited}, until_now)
            for slot in inherited:
                states, said_at = (
                    decider.fold.slot(slot).facts,
                    decider.said_at.get(slot, BEGINNING),
                )
                before[slot] = {id_: _rows_of(fact, said_at) for id_, fact in states.items()}
            decider.unfold(slots)
        decider.adopt(slots, (write.for_rules() for write in live))

        moved: dict[FactState, Net] = {}
        for slot in sorted(slots):
            decider.changed.setdefault(slot, set())
            state, said_at = decider.fold.slot(slot), decider.said_at.get(slot, BEGINNING)
            for fact in map(state.fact, [*state.facts, *before[slot]]):
                rows, corrected = before[slot].get(fact.id, set()), bool(fact.corrected_to)
                tip = decider.snapshots.get(fact.id)
                if rows != _rows_of(fact, said_at) or (tip and tip.corrected != corrected):
                    was = sorted((start, end) for plan, start, end in rows if plan == BEGINNING)
                    net = moved[fact] = Net()
                    net.gain(without(fact.spans, was))
                    net.lose(without(was, fact.spans))
                    decider.changed[slot].add(fact.id)
        return moved

    def periods(self, slot: str, fact: str) -> Spans:
        """All the periods of a fact on the desk, also those before the surface that was loaded."""
        if fact not in self._cut_short:
            return self.decider.fold.slot(slot).fact(fact).spans
        self._flush()
        return self._session.value(_ALL_PERIODS, self._head.params(fact=fact)) or []

    def _load_stored(self, slots: set[str], facts: Iterable[str]) -> None:
        params = self._head.params(slots=array(slots), facts=array(facts))
        for slot, fact, plan_until, start, end, *tip in self._session.rows(_WHOLE, params):
            self._keep_tip(fact, *tip)
            if end is not None:
                self._rows(slot, fact).add((plan_until, start, end))

    def first_wrong(self, slots: set[str]) -> str | None:
        """A fact, or else a slot, whose stored rows are not what the log gives."""
        decider, loaded = self.decider, self.load_whole(slots)
        stored = dict(decider.snapshots)
        self._derive_whole(loaded.facts, loaded.live)
        said_at = dict(self._session.rows(_PRESENT, self._head.params(slots=array(slots))))
        for slot in sorted(slots):
            state, mark = decider.fold.slot(slot), said_at.get(slot, BEGINNING)
            for fact in sorted({*state.facts, *self._stored.get(slot, ())}):
                # A plan whose time has come is dropped only when its fact next changes.
                rows = {r for r in self._rows(slot, fact) if not BEGINNING < r[0] <= mark}
                was, now = stored.get(fact), decider.snapshots.get(fact)
                if was and now:
                    was.corrected &= now.corrected  # One too many only costs a longer fold.
                    was.ending = was.ending if rows else now.ending  # It may have had no event.
                if rows != _rows_of(state.fact(fact), mark) or was != now:
                    return fact
            if any(write.said_at > mark for write in decider.history[slot]):
                return slot
        return None

    def _derive_whole(self, facts: dict[str, str], live: list[WriteRecord]) -> None:
        self.derive(facts, live)
        for fact, ending in self.endings(facts, END_OF_LOG).items():
            if fact in self.decider.snapshots:
                self.decider.snapshots[fact].ending = ending

    def endings(self, facts: Iterable[str], seq: int) -> dict[str, Ending | None]:
        """As the log had them at commit `seq`, for the facts that it had by then."""
        return dict(
            query_segments(self._session, self._head, _ENDINGS, facts=array(facts), end=seq)
        )

    def derive(self, facts: dict[str, str], live: list[WriteRecord]) -> None:
        """Work out the tips of `facts`, given with their slots, all but their endings."""
        decider, contents = self.decider, self._contents
        writes = [write for write in live if write.gives and write.fact in facts]
        for fact, slot in facts.items():
            decider.snapshots.pop(fact, None)
            decider.changed[slot].add(fact)
        for write in writes:
            decider.changed[write.slot].add(write.fact)
            tip = decider.snapshots.setdefault(write.fact, FactSnapshot())
            tip.exclusive |= write.exclusive
            tip.corrected = bool(decider.fold.slot(write.slot).fact(write.fact).corrected_to)
        wordings = wordings_of(writes, contents)
        for fact, (wording, worded_at) in wordings.items():
            decider.snapshots[fact].wording = contents.store(wording, contents.claims[fact].salt)
            decider.snapshots[fact].worded_at = worded_at

    def keep_only(self, slots: Iterable[str]) -> None:
        """Free the memory of all other slots."""
        self._flush()
        self.clear_surfaces()
        self._forget(self.decider.history.keys() - self.decider.linked(slots))

    def take_changes(self) -> dict[str, Any]:
        """What `everwas.save_tip` needs to catch up with the desk."""
        decider = self.decider
        slots: dict[str, str] = {}
        facts: dict[str, Any] = {}  # An erased fact may be on its way from one slot to another.
        stale: list[Any] = []
        fresh: list[Any] = []
        unsaid: list[str] = []
        for slot, changed in decider.changed.items():
            slots[slot] = format_timestamp(said_at := decider.said_at.get(slot, BEGINNING))
            for fact in changed:
                if tip := decider.snapshots.get(fact):
                    flags = tip.exclusive, tip.corrected, tip.ending
                    facts[fact] = fact, *flags, tip.wording, tip.worded_at
                else:
                    unsaid.append(fact)
                stored = self._rows(slot, fact)
                rows = _rows_of(decider.fold.slot(slot).fact(fact), said_at)
                stale += [(slot, fact, *map(format_timestamp, row)) for row in stored - rows]
                fresh += [(slot, fact, *map(format_timestamp, row)) for row in rows - stored]
                self._stored[slot][fact] = rows
        decider.changed.clear()
        snapshots = list(facts.values())
        return {
            "slots": slots,
            "facts": snapshots,
            "unsaid": unsaid,
            "stale": stale,
            "fresh": fresh,
        }

    def _keep_tip(self, fact: str, exclusive: bool | None, *rest: Any) -> bool:
        if exclusive is not None and fact not in self.decider.snapshots:
            corrected, ending, wording, worded_at = rest
            tip = FactSnapshot(exclusive, corrected, ending, wording, json.loads(worded_at))
            self.decider.snapshots[fact] = tip
        return exclusive is not None

    def _rows(self, slot: str, fact: str) -> set[_Row]:
        return self._stored.setdefault(slot, {}).setdefault(fact, set())

    def _forget(self, slots: set[str]) -> None:
        self.decider.forget(slots)
        for slot in slots:
            self._stored.pop(slot, None)


def _rows_of(fact: FactState, said_at: datetime) -> set[_Row]:
    rows = {(BEGINNING, *span) for span in fact.spans}
    for plan_until, spans in fact.plans.items():
        if plan_until > said_at:
            rows.update((plan_until, *span) for span in spans)
    return rows
