"""The write model: the state that is needed to decide a write, and the tables that keep it.

The `tip_*` tables have each slot's current periods and each fact's snapshot. They are written in
the same transaction as the log, so they are never behind. The usual write is decided from them
alone, and costs the same whatever the slot's history. A retraction, a correction or a late arrival
is decided from the slot's full history, which is read from the log.
"""

import json
from collections.abc import Callable, Iterable, Set
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from ..base.times import BEGINNING, format_timestamp
from ..db.session import Session, array
from ..format.records import WriteRecord
from ..model.identity import Identity
from ..rules.decider import Decider, FactSnapshot
from ..rules.intervals import Net, Spans, without
from ..rules.state import Ending, FactState
from ..store.heads import END_OF_LOG, Head
from ..store.log import IN_BRANCH, IN_SEGMENT, LATEST_EVENT, of_fact, query_segments
from ..store.reverts import CommitSet, read_reverts, undone_by
from ..store.slots import linked_writes, slots_of, wordings_of
from .content_buffer import ContentBuffer

_PeriodRow = tuple[datetime, datetime, datetime]  # plan_until, valid_from, valid_to


_OF_FACT = "fact_key = everwas.fact_key(%(fact)s::uuid)"
_SELECT_PERIODS = f"""
SELECT everwas.fact_id(fact_key) AS fact, plan_until, valid_from, valid_to FROM everwas.tip_periods
WHERE {IN_BRANCH}"""
_JOIN_SNAPSHOT = f"""
LEFT JOIN LATERAL (
    SELECT exclusive, corrected, ending::text, wording, worded_at::text FROM everwas.tip_facts
    WHERE {IN_BRANCH} AND fact_key = everwas.fact_key(p.fact) LIMIT 1) snapshot ON true
"""

# The periods from `since` on, of one fact or of its whole slot. One earlier period of the fact
# shows whether it has any, and a row with no period carries the snapshot if there is none at all.
_SELECT_CURRENT = f"""
SELECT (SELECT said_at FROM everwas.tip_slots
WHERE {IN_BRANCH} AND slot = %(slot)s::uuid), p.*, snapshot.*
FROM (
    ({_SELECT_PERIODS} AND {{}} AND valid_to >= %(since)s ORDER BY valid_to)
    UNION ALL
    ({_SELECT_PERIODS} AND {_OF_FACT} AND valid_to < %(since)s
     AND plan_until = '-infinity' ORDER BY valid_to DESC LIMIT 1)
    UNION ALL
    SELECT %(fact)s::uuid, NULL, NULL, NULL
) p {_JOIN_SNAPSHOT}
"""
_SELECT_CURRENT_OF_FACT = _SELECT_CURRENT.format(_OF_FACT)
_SELECT_CURRENT_OF_SLOT = _SELECT_CURRENT.format("slot = %(slot)s::uuid")

# The same for many slots, by whether their rivals are wanted.
_FROM_WANTED = {"slot": "wanted.slot_id", "fact": "wanted.fact_id", "since": "wanted.since"}
_FROM_WANTED |= {"scope": "%(scope)s", "branch": "%(branch)s"}
_SELECT_MANY_CURRENT = {
    rivals: f"""
    SELECT wanted.slot_id, found.*
    FROM unnest(%(slots)s::uuid[], %(facts)s::uuid[], %(times)s::timestamptz[])
         wanted (slot_id, fact_id, since),
    LATERAL ({one % _FROM_WANTED} OFFSET 0) found"""
    for rivals, one in ((False, _SELECT_CURRENT_OF_FACT), (True, _SELECT_CURRENT_OF_SLOT))
}

_SELECT_ALL_PERIODS_OF_FACT = f"""
SELECT range_agg(tstzrange(valid_from, valid_to))
FROM ({_SELECT_PERIODS} AND {_OF_FACT} AND plan_until = '-infinity' ORDER BY valid_to) p
"""
_SELECT_STORED_SLOTS = f"""
SELECT s.* FROM unnest(%(slots)s::uuid[]) wanted, LATERAL (
    SELECT slot, said_at FROM everwas.tip_slots WHERE {IN_BRANCH} AND slot = wanted LIMIT 1) s
"""
_SELECT_ENDINGS = f"""
SELECT wanted, e.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT ending::text FROM everwas.events
    WHERE {IN_SEGMENT} AND {of_fact("wanted")} AND seq <= %(end)s {LATEST_EVENT}) e
"""

_SELECT_STORED_ROWS = f"""
SELECT p.*, snapshot.* FROM (
    SELECT wanted, period.* FROM unnest(%(slots)s::uuid[]) wanted, LATERAL (
        {_SELECT_PERIODS} AND slot = wanted ORDER BY valid_to) period
    UNION ALL
    SELECT NULL, unnest(%(facts)s::uuid[]), NULL, NULL, NULL
) p {_JOIN_SNAPSHOT.replace("LIMIT 1", "AND p.valid_to IS NULL LIMIT 1")}
"""


class Loaded(NamedTuple):
    """Some slots' facts, each with its slot, and their live writes."""

    facts: dict[str, str]
    live: list[WriteRecord]


class Expected(NamedTuple):
    """What a coming write will need of its slot."""

    identity: Identity
    fact: str | None  # None if its claim is not stored yet.
    since: datetime  # The write neither starts nor is said before this.
    rivals: bool
    said_at: datetime | None  # If the write states it.


class WriteModel:
    """Loads slots into a `Decider`, and works out which stored rows its changes replace.

    `flush` must store all that the writer has pending, with this model's changes.
    """

    def __init__(
        self, session: Session, head: Head, contents: ContentBuffer, flush: Callable[[], None]
    ) -> None:
        self._contents = contents
        self._session = session
        self._head = head
        self._flush = flush
        self.decider = Decider()
        self._stored: dict[str, dict[str, set[_PeriodRow]]] = {}  # By slot, then fact.
        self._partly_loaded: set[str] = set()
        self._read_ahead: dict[str, tuple[Expected, list[Any]]] = {}  # Rows, until they are loaded.
        self._has_earlier_periods: set[str] = set()  # Facts with earlier periods than those loaded.

    @cached_property
    def undone(self) -> CommitSet:
        """The commits and writes of the branch that are reverted."""
        return undone_by(read_reverts(self._session, self._head))

    def inherited(self, slots: Iterable[str]) -> set[str]:
        """Return those of `slots` that have no rows yet, as the branch has not written to them."""
        if not self._head.ancestors or self._read_ahead.keys() >= set(slots):
            return set()
        rows = self._session.rows(_SELECT_STORED_SLOTS, self._head.params(slots=array(slots)))
        return set(slots) - {slot for slot, _ in rows}

    @property
    def partly_loaded(self) -> Set[str]:
        """The slots that were loaded for one write only."""
        return self._partly_loaded

    def read_ahead(self, expected: dict[str, Expected]) -> set[str]:
        """Read the current periods of many slots at once, for `load_current_periods` to use.

        Return the slots for which those will not do: the ones whose write is a late arrival, and
        the ones that the branch has not written to.
        """
        self.forget_current_periods(among=expected)
        self._read_ahead = {slot: (each, []) for slot, each in expected.items()}
        for rivals, sql in _SELECT_MANY_CURRENT.items():
            if wanted := {slot: each for slot, each in expected.items() if each.rivals == rivals}:
                facts = array(each.fact or "NULL" for each in wanted.values())
                times = array(format_timestamp(each.since) for each in wanted.values())
                params = self._head.params(slots=array(wanted), facts=facts, times=times)
                for row in self._session.rows(sql, params):
                    self._read_ahead[row[0]][1].append(row[1:])
        unfit, wordings = set[str](), set[str]()
        for slot, (each, rows) in self._read_ahead.items():
            mark = rows[0][0]
            if (each.said_at or mark) < mark if mark else self._head.ancestors:
                unfit.add(slot)
            wordings.update(row[-2] for row in rows if row[1] == each.fact and row[-2])
        for slot in unfit:
            del self._read_ahead[slot]
        self._contents.load(digests=wordings)
        return unfit

    def forget_current_periods(self, among: Iterable[str] | None = None) -> None:
        """Store and drop the slots that were loaded for one write only.

        With `among`, nothing is done unless one of those slots is loaded so.
        """
        if self._partly_loaded and (among is None or not self._partly_loaded.isdisjoint(among)):
            self._flush()
            self._forget(self._partly_loaded)
            self._partly_loaded = set()
            self._has_earlier_periods.clear()

    def load_current_periods(
        self, slot: str, fact: str | None, since: datetime, *, rivals: bool
    ) -> None:
        """Load a fact's periods from `since` on, and with `rivals` those of its whole slot."""
        decider, state = self.decider, self.decider.fold.slot(slot)
        self._partly_loaded.add(slot)
        if decider.history.pop(slot, None) is not None:
            return  # The slot is new, so there is nothing to read.
        ahead, rows = self._read_ahead.pop(slot, (None, []))
        claim = ahead and self._contents.known(ahead.identity)
        if (
            ahead
            and claim
            and claim.fact == fact
            and ahead.since <= since
            and ahead.rivals >= rivals
        ):
            since = ahead.since
        else:
            sql = _SELECT_CURRENT_OF_SLOT if rivals else _SELECT_CURRENT_OF_FACT
            rows = self._session.rows(sql, self._head.params(slot=slot, fact=fact, since=since))
        for row in rows:
            said_at, fact_id, plan_until, start, end, *snapshot = row
            decider.said_at[slot] = said_at or BEGINNING
            if self._keep_snapshot(fact_id, *snapshot):
                state.fact(fact_id).said = True
            if end is not None:
                decider.fold.seed(state.fact(fact_id), [(start, end)], plan_until)
                self._rows(slot, fact_id).add((plan_until, start, end))
                if end < since:
                    self._has_earlier_periods.add(fact_id)

    def load_history(self, slots: Iterable[str], *, afresh: bool = False) -> Loaded:
        """Fold `slots`, and the slots linked to them, from the log.

        With `afresh`, the stored snapshots of their facts are not trusted, and are worked out
        again.
        """
        decider = self.decider
        wanted = {slot for slot in slots if slot not in decider.history}
        if not wanted:
            return Loaded({}, [])
        # The log lacks the pending writes of partly loaded slots, so those must be stored first.
        self.forget_current_periods(among=wanted)
        records = linked_writes(self._session, self._head, wanted)
        if not self._partly_loaded.isdisjoint(slots_of(records)):
            self.forget_current_periods()
            records = linked_writes(self._session, self._head, wanted)
        # The link to a slot that is here already can only be a reverted or restated one.
        wanted = (wanted | slots_of(records)) - decider.history.keys()
        facts = {record.fact: record.slot for record in records if record.slot in wanted}
        live = [write for write in self.undone.live(records) if write.slot in wanted]
        decider.adopt(wanted, (write.for_rules() for write in live))
        self._load_stored(wanted, facts)
        if stale := wanted if afresh else self.inherited(wanted):
            self._derive_with_endings({f: slot for f, slot in facts.items() if slot in stale}, live)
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
            self._derive_with_endings({f: s for f, s in facts.items() if s in inherited}, until_now)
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
                snapshot = decider.snapshots.get(fact.id)
                if rows != _rows_of(fact, said_at) or (
                    snapshot and snapshot.corrected != corrected
                ):
                    was = sorted((start, end) for plan, start, end in rows if plan == BEGINNING)
                    net = moved[fact] = Net()
                    net.gain(without(fact.spans, was))
                    net.lose(without(was, fact.spans))
                    decider.changed[slot].add(fact.id)
        return moved

    def periods(self, slot: str, fact: str) -> Spans:
        """Return all the periods of a loaded fact, also those before the ones that were loaded."""
        if fact not in self._has_earlier_periods:
            return self.decider.fold.slot(slot).fact(fact).spans
        self._flush()
        return self._session.value(_SELECT_ALL_PERIODS_OF_FACT, self._head.params(fact=fact)) or []

    def _load_stored(self, slots: set[str], facts: Iterable[str]) -> None:
        for slot in self._read_ahead.keys() & slots:
            del self._read_ahead[slot]
        params = self._head.params(slots=array(slots), facts=array(facts))
        for slot, fact, plan_until, start, end, *snapshot in self._session.rows(
            _SELECT_STORED_ROWS, params
        ):
            self._keep_snapshot(fact, *snapshot)
            if end is not None:
                self._rows(slot, fact).add((plan_until, start, end))

    def first_wrong(self, slots: set[str]) -> str | None:
        """Return the id of a fact, or else a slot, whose rows differ from what the log gives."""
        decider, loaded = self.decider, self.load_history(slots)
        stored = dict(decider.snapshots)
        self._derive_with_endings(loaded.facts, loaded.live)
        said_at = dict(
            self._session.rows(_SELECT_STORED_SLOTS, self._head.params(slots=array(slots)))
        )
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

    def _derive_with_endings(self, facts: dict[str, str], live: list[WriteRecord]) -> None:
        self.derive(facts, live)
        for fact, ending in self.endings(facts, END_OF_LOG).items():
            if fact in self.decider.snapshots:
                self.decider.snapshots[fact].ending = ending

    def endings(self, facts: Iterable[str], seq: int) -> dict[str, Ending | None]:
        """Return why each fact's last period ended, as of commit `seq`, if it was known by then."""
        return dict(
            query_segments(self._session, self._head, _SELECT_ENDINGS, facts=array(facts), end=seq)
        )

    def derive(self, facts: dict[str, str], live: list[WriteRecord]) -> None:
        """Work out the snapshots of `facts`, given with their slots, all but their endings."""
        decider, contents = self.decider, self._contents
        writes = [write for write in live if write.gives and write.fact in facts]
        for fact, slot in facts.items():
            decider.snapshots.pop(fact, None)
            decider.changed[slot].add(fact)
        for write in writes:
            decider.changed[write.slot].add(write.fact)
            snapshot = decider.snapshots.setdefault(write.fact, FactSnapshot())
            snapshot.exclusive |= write.exclusive
            snapshot.corrected = bool(decider.fold.slot(write.slot).fact(write.fact).corrected_to)
        wordings = wordings_of(writes, contents)
        for fact, (wording, worded_at) in wordings.items():
            decider.snapshots[fact].wording = contents.store(wording, contents.claims[fact].salt)
            decider.snapshots[fact].worded_at = worded_at

    def keep_only(self, slots: Iterable[str]) -> None:
        """Store what is pending, and drop all slots but `slots` and those linked to them."""
        self._flush()
        self.forget_current_periods()
        self._forget(self.decider.history.keys() - self.decider.linked(slots))

    def take_changes(self) -> dict[str, Any]:
        """Return the changes since the last call, in the form that `everwas.save_tip` takes."""
        decider = self.decider
        slots: dict[str, str] = {}
        facts: dict[str, Any] = {}  # An erased fact may be on its way from one slot to another.
        stale: list[Any] = []
        fresh: list[Any] = []
        unsaid: list[str] = []
        for slot, changed in decider.changed.items():
            slots[slot] = format_timestamp(said_at := decider.said_at.get(slot, BEGINNING))
            for fact in changed:
                if snapshot := decider.snapshots.get(fact):
                    flags = snapshot.exclusive, snapshot.corrected, snapshot.ending
                    facts[fact] = fact, *flags, snapshot.wording, snapshot.worded_at
                else:
                    unsaid.append(fact)
                stored = self._rows(slot, fact)
                rows = _rows_of(decider.fold.slot(slot).fact(fact), said_at)
                for row in stored ^ rows:
                    (fresh if row in rows else stale).append(
                        (slot, fact, *map(format_timestamp, row))
                    )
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

    def _keep_snapshot(self, fact: str, exclusive: bool | None, *rest: Any) -> bool:
        if exclusive is not None and fact not in self.decider.snapshots:
            corrected, ending, wording, worded_at = rest
            times = {} if worded_at == "{}" else json.loads(worded_at)
            self.decider.snapshots[fact] = FactSnapshot(
                exclusive, corrected, ending, wording, times
            )
        return exclusive is not None

    def _rows(self, slot: str, fact: str) -> set[_PeriodRow]:
        return self._stored.setdefault(slot, {}).setdefault(fact, set())

    def _forget(self, slots: set[str]) -> None:
        self.decider.forget(slots)
        for slot in slots:
            self._stored.pop(slot, None)


def _rows_of(fact: FactState, said_at: datetime) -> set[_PeriodRow]:
    """Return the rows that a fact should have: its periods, and the plans still ahead."""
    rows = {(BEGINNING, *span) for span in fact.spans}
    for plan_until, spans in fact.plans.items():
        if plan_until > said_at:
            rows.update((plan_until, *span) for span in spans)
    return rows
