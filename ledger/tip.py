"""Feeding the desk: from the tip tables for the usual write, and from the log for the rest."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from .database import Session, array
from .heads import Head
from .log import HERE, WRITE_COLUMNS
from .records import WriteRecord
from .rules.desk import Desk, FactTip
from .rules.state import FactState
from .times import BEGINNING, stamp

_Row = tuple[datetime, datetime, datetime]  # plan_until, valid_from, valid_to


_PERIOD = f"SELECT fact, plan_until, valid_from, valid_to FROM everwas.tip_periods WHERE {HERE}"
_TIP = f"""
LEFT JOIN LATERAL (
    SELECT exclusive, corrected, ending::text, wording, worded_at::text FROM everwas.tip_facts
    WHERE {HERE} AND fact = p.fact LIMIT 1) tip ON true
"""

# The periods from `since` on, of one fact or of its whole slot. One earlier period of the fact
# shows whether it has any, and a row with no period carries the tips if there is none at all.
_SURFACE = f"""
SELECT (SELECT said_at FROM everwas.tip_slots WHERE {HERE} AND slot = %(slot)s::uuid), p.*, tip.*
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

_HISTORY = f"""
WITH RECURSIVE linked (id) AS (
    SELECT unnest(%(slots)s::uuid[])
    UNION
    SELECT other FROM linked, LATERAL (
        (SELECT old_slot FROM everwas.writes
         WHERE {HERE} AND slot = linked.id AND old_slot IS NOT NULL ORDER BY old)
        UNION ALL
        (SELECT slot FROM everwas.writes WHERE {HERE} AND old_slot = linked.id ORDER BY said_at)
    ) link (other)
)
SELECT w.* FROM linked, LATERAL (
    SELECT {WRITE_COLUMNS} FROM everwas.writes
    WHERE {HERE} AND slot = linked.id ORDER BY said_at) w
"""

_WHOLE = f"""
SELECT p.*, tip.* FROM (
    SELECT period.* FROM unnest(%(slots)s::uuid[]) wanted, LATERAL (
        {_PERIOD} AND slot = wanted ORDER BY valid_to) period
    UNION ALL
    SELECT unnest(%(facts)s::uuid[]), NULL, NULL, NULL
) p {_TIP.replace("fact = p.fact", "fact = p.fact AND p.valid_to IS NULL")}
"""


class Tip:
    """Loads slots onto a `Desk`, and works out which stored rows its changes replace.

    `flush` must store everything that is pending, this tip's changes included.
    """

    def __init__(self, session: Session, head: Head, flush: Callable[[], None]) -> None:
        self._session = session
        self._head = head
        self._flush = flush
        self.desk = Desk()
        self._stored: dict[str, dict[str, set[_Row]]] = {}  # By slot, then fact.
        self._surfaces: set[str] = set()
        self.cut_short: set[str] = set()  # Facts with earlier periods than those loaded.

    def clear_surfaces(self, among: Iterable[str] | None = None) -> None:
        """A surface was loaded for one write, so another write needs it stored and read anew."""
        if self._surfaces and (among is None or not self._surfaces.isdisjoint(among)):
            self._flush()
            self._forget(self._surfaces)
            self._surfaces = set()
            self.cut_short.clear()

    def load_surface(self, slot: str, fact: str | None, since: datetime, *, rivals: bool) -> None:
        desk, state = self.desk, self.desk.fold.slot(slot)
        self._surfaces.add(slot)
        if (
            desk.history.pop(slot, None) is not None
        ):  # The slot is new, so there is nothing to read.
            return
        params = self._head.params(slot=slot, fact=fact, since=since)
        for row in self._session.rows(_SLOT_SURFACE if rivals else _FACT_SURFACE, params):
            said_at, fact_id, plan_until, start, end, *tip = row
            desk.said_at[slot] = said_at or BEGINNING
            if self._keep_tip(fact_id, *tip):
                state.fact(fact_id).said = True
            if end is not None:
                desk.fold.seed(state.fact(fact_id), [(start, end)], plan_until)
                self._rows(slot, fact_id).add((plan_until, start, end))
                if end < since:
                    self.cut_short.add(fact_id)

    def load_whole(self, slots: Iterable[str]) -> list[WriteRecord]:
        """Fold `slots`, and the slots linked to them, from the log. Return the writes read."""
        self.clear_surfaces()
        wanted = {slot for slot in slots if slot not in self.desk.history}
        if not wanted:
            return []
        rows = self._session.rows(_HISTORY, self._head.params(slots=array(wanted)))
        writes = [WriteRecord(*row) for row in rows]
        slot_of = {write.fact: write.slot for write in writes}
        wanted.update(slot_of.values())
        self.desk.adopt(wanted, (write.for_rules() for write in writes))
        params = self._head.params(slots=array(wanted), facts=array(slot_of))
        for fact, plan_until, start, end, *tip in self._session.rows(_WHOLE, params):
            self._keep_tip(fact, *tip)
            if end is not None:
                self._rows(slot_of[fact], fact).add((plan_until, start, end))
        return writes

    def keep_only(self, slots: Iterable[str]) -> None:
        """Free the memory of all other slots."""
        self._flush()
        self.clear_surfaces()
        self._forget(self.desk.history.keys() - self.desk.linked(slots))

    def take_changes(self) -> dict[str, Any]:
        """What `everwas.save_tip` needs to catch up with the desk."""
        desk = self.desk
        slots: dict[str, str] = {}
        facts: list[Any] = []
        stale: list[Any] = []
        fresh: list[Any] = []
        for slot, changed in desk.changed.items():
            slots[slot] = stamp(desk.said_at[slot])
            for fact in changed:
                tip = desk.tips[fact]
                facts.append({"fact": fact} | {name: getattr(tip, name) for name in tip.__slots__})
                stored = self._rows(slot, fact)
                rows = _rows_of(desk.fold.slot(slot).fact(fact), desk.said_at[slot])
                stale += (_period(slot, fact, row) for row in stored - rows)
                fresh += (_period(slot, fact, row) for row in rows - stored)
                self._stored[slot][fact] = rows
        desk.changed.clear()
        return {"slots": slots, "facts": facts, "stale": stale, "fresh": fresh}

    def _keep_tip(self, fact: str, exclusive: bool | None, *rest: Any) -> bool:
        if exclusive is not None and fact not in self.desk.tips:
            corrected, ending, wording, worded_at = rest
            tip = FactTip(exclusive, corrected, ending, wording, json.loads(worded_at))
            self.desk.tips[fact] = tip
        return exclusive is not None

    def _rows(self, slot: str, fact: str) -> set[_Row]:
        return self._stored.setdefault(slot, {}).setdefault(fact, set())

    def _forget(self, slots: set[str]) -> None:
        self.desk.forget(slots)
        for slot in slots:
            self._stored.pop(slot, None)


def _rows_of(fact: FactState, said_at: datetime) -> set[_Row]:
    rows = {(BEGINNING, *span) for span in fact.spans}
    for plan_until, spans in fact.plans.items():
        if plan_until > said_at:
            rows.update((plan_until, *span) for span in spans)
    return rows


def _period(slot: str, fact: str, row: _Row) -> dict[str, str]:
    plan_until, start, end = map(stamp, row)
    return {
        "slot": slot,
        "fact": fact,
        "plan_until": plan_until,
        "valid_from": start,
        "valid_to": end,
    }
