"""One scope's writes as lineage sees them: what each gives, what it repairs, and under which ids.

Slots are loaded when the graph first reaches them, so the work follows what is found.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from ..base.times import BEGINNING, FOREVER
from ..db.session import Session, array
from ..format.records import WriteRecord
from ..queries.selection import Selection
from ..rules.fold import Fold
from ..rules.intervals import Spans, add, without
from ..store.duplicate_ids import Twins
from ..store.heads import END_OF_LOG, Head
from ..store.log import IN_SEGMENT, of_fact, query_segments
from ..store.reverts import CommitSet, Revert, as_restated, read_reverts, undone_by
from ..store.slots import linked_writes, slots_of

_SELECT_SLOTS_OF_FACTS = f"""
SELECT w.slot FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT slot FROM everwas.writes
    WHERE {IN_SEGMENT} AND {of_fact("wanted")} ORDER BY said_at LIMIT 1) w
"""
_SELECT_SLOTS_BY_FORMER_IDS = f"""
SELECT slot FROM everwas.writes WHERE {IN_SEGMENT} AND former_ids IS NOT NULL
  AND former_ids && %(facts)s::uuid[]
ORDER BY said_at
"""


@dataclass(eq=False)
class Said:
    """A write that counts, in the form that its branch's declarations give it.

    Attributes:
        log: The scope that has it.
        record: The write.
        is_seed: Whether it is among those that a cascade starts by reverting.
        supports: Whether it gives its fact, and has not had all its time retracted or corrected.
        repairs: The facts that it ends, retracts, corrects or supersedes.
    """

    log: ScopeLog
    record: WriteRecord
    is_seed: bool
    supports: bool = False
    repairs: set[str] = field(default_factory=set)


class ScopeLog:
    """The loaded slots of one branch, as of commit `seq`.

    For a cascade, the writes that `undoes` or an earlier commit of the `step` takes back still
    count, as its seeds. So a cascade also follows from what a plain revert took back earlier.
    """

    def __init__(
        self,
        session: Session,
        head: Head,
        seq: int = END_OF_LOG,
        step: str | None = None,
        undoes: CommitSet | None = None,
    ) -> None:
        self.session, self.head, self.seq = session, head, min(seq, head.seq)
        reverts = [each for each in read_reverts(session, head) if each.seq <= self.seq]
        own = Selection(step).pick(session, head) if step and reverts else CommitSet()
        self.dead_now = undone_by(reverts)
        others = [each for each in reverts if not own.has(each.seq) or self.dead_now.has(each.seq)]
        self.dead_before = undone_by(others)
        self._undoes = undoes or CommitSet()
        # A retraction that falls still takes its time, or a later plan would differ from the first.
        self._dead_as_asked = undone_by([*others, Revert(head.seq + 1, self._undoes)])
        self.dead_after = undone_by([*reverts, Revert(head.seq + 1, self._undoes)])
        self.givers: dict[str, list[Said]] = defaultdict(list)
        self._slots: set[str] = set()
        self._facts: set[str] = set()
        self._fold, self._twins = Fold(), Twins(session, head)
        self._stored_as: dict[str, set[str]] = defaultdict(set)  # By the id that is current.
        self._became: dict[str, set[str]] = defaultdict(set)

    def load_facts(self, facts: Iterable[str]) -> list[Said]:
        """Load the slots of these facts, erased or not, and return the writes that are new."""
        if not (missing := set(facts) - self._facts):
            return []
        self._facts |= missing
        found = self._load_by(_SELECT_SLOTS_OF_FACTS, missing)
        if self.head.vocabulary and (unknown := set(filter(self._is_unknown, missing))):
            found += self._load_by(_SELECT_SLOTS_BY_FORMER_IDS, unknown)
        for fact in filter(self._is_unknown, missing):
            found += self.load_facts(twins := self._twins.of(fact))
            became = {now for twin in twins for now in self.current_ids(twin)}
            self._became[fact] = set(filter(self.givers.get, became))
        return found

    def load(self, slots: Iterable[str]) -> list[Said]:
        """Load these slots and those linked to them, and return the writes that are new."""
        if not (missing := set(slots) - self._slots):
            return []
        stored = linked_writes(self.session, self.head, missing)
        records = [w for w in stored if w.seq <= self.seq and w.slot not in self._slots]
        self._slots |= missing | slots_of(stored)
        self._facts.update(record.fact for record in records)
        writes = {write.position: write for write in as_restated(records)}
        ids = [(fact, r.target) for r in records for fact in (r.fact, *(r.former_ids or ()))]
        for fact, position in ids:
            if (now := writes.get(position)) and now.gives and now.fact != fact:
                self._became[fact].add(now.fact)
        found = [
            Said(self, write, is_seed=self.dead_after.has(*at))
            for at, write in writes.items()
            if self._undoes.has(*at) or not (self.dead_before.has(*at) and self.dead_after.has(*at))
        ]
        found.sort(key=lambda said: said.record.for_rules())
        self._find_repairs(found)
        _find_support(found, self._dead_as_asked)
        for said in (said for said in found if said.record.gives):
            self.givers[said.record.fact].append(said)
        for former in {fact for fact, _ in ids} & self._became.keys():
            for current in self.current_ids(former):
                self._stored_as[current].add(former)
        return found

    def current_ids(self, fact: str) -> set[str]:
        """The ids that a loaded fact has now: a declaration, an alias or a pull may move it."""
        return {fact} if self.givers.get(fact) else self._became.get(fact) or {fact}

    def known_as(self, fact: str) -> set[str]:
        """All the ids by which a link or a read may name a loaded fact."""
        own = {fact, *self._stored_as.get(fact, ())}
        return own.union(*map(self._twins.of, own))

    def spans_of(self, fact: str) -> Spans:
        """The periods of a loaded fact, under the ids that it has now."""
        spans: Spans = []
        for current in self.current_ids(fact):
            for said in self.givers.get(current, ())[:1]:
                add(spans, self._fold.slot(said.record.slot).fact(current).spans)
        return spans

    def is_over(self, fact: str, moment: datetime) -> bool:
        """Whether a loaded fact neither holds at `moment`, nor will later."""
        return not any(end > moment for _, end in self.spans_of(fact))

    def _load_by(self, sql: str, facts: set[str]) -> list[Said]:
        rows = query_segments(self.session, self.head, sql, facts=array(facts))
        return self.load(slot for (slot,) in rows)

    def _is_unknown(self, fact: str) -> bool:
        return not (self.givers.get(fact) or self._became.get(fact))

    def _find_repairs(self, in_order: list[Said]) -> None:
        for said in in_order:
            write = said.record
            said.repairs = {
                f.id for f, net in self._fold.apply(write.for_rules()).items() if net.lost
            }
            said.repairs.update(filter(None, [write.old, None if write.gives else write.fact]))


def _find_support(in_order: list[Said], dead: CommitSet) -> None:
    """Going backwards, gather the time that is taken from each fact and slot by what stays."""
    taken: dict[str, Spans] = defaultdict(list)
    for said in reversed(in_order):
        write = said.record
        start = BEGINNING if write.op == "correct" else write.for_rules().start
        spans = [(start, write.valid_to or FOREVER)]
        if write.gives:
            said.supports = bool(without(without(spans, taken[write.fact]), taken[write.slot]))
        if write.op == "retract" and not dead.has(*write.position):
            add(taken[write.slot if write.whole_slot else write.fact], spans)
        elif write.op == "correct" and write.old != write.fact and not dead.has(*write.position):
            add(taken[str(write.old)], spans)
