"""Checking recorded reads against what is known now, to find the answers that were wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ...ledger.base.canonical_json import canonical
from ...ledger.db.session import Session
from ...ledger.lineage.impact import current_facts
from ...ledger.lineage.reads import Read
from ...ledger.lineage.scope_log import ScopeLog
from ...ledger.model.results import Fact, spans_of
from ...ledger.queries.points import Position
from ...ledger.rules.intervals import end_of
from ...ledger.store.branches import parents_to_open
from ...ledger.store.heads import BranchRef, Head, read_head
from .filters import Filter
from .queries import read_facts


@dataclass(frozen=True)
class Rechecked:
    """A recorded read that was wrong, by what is known now.

    Attributes:
        read: The read.
        wrong: The ids of the facts that it showed as active, and that did not hold at its
            `valid_at`.
        missed: For a `facts` with no limit, the ids of those that held and that it did not show.
    """

    read: Read
    wrong: list[str] = field(hash=False)
    missed: list[str] = field(hash=False)


class Rechecker:
    """Judges the reads of one branch. Those of a merged branch are judged by what it went into."""

    def __init__(self, session: Session, address: BranchRef) -> None:
        self._session = session
        self._then = self._now = head = read_head(session, address)
        if head.closed == "merged":
            parent = parents_to_open(session, head)[-1].name
            self._now = read_head(session, address._replace(branch=parent))
        self._log = ScopeLog(session, self._now)
        self._facts: dict[str, Fact | None] = {}  # By the id that is current. None if erased.
        self._matching: dict[str, list[Fact]] = {}  # By the filters that they pass.

    def wrong_among(self, reads: Sequence[Read]) -> Iterator[Rechecked]:
        shown = {fact for read in reads for fact in read.fact_ids}
        self._log.load_facts(shown)
        new = {now for fact in shown for now in self._log.current_ids(fact)} - self._facts.keys()
        self._facts |= dict.fromkeys(new)
        self._facts |= {
            f.id: f for f in current_facts(self._session, self._now, new, self._now.seq)
        }
        for read in reads:
            active = [fact for fact in read.fact_ids if fact not in read.inactive]
            wrong = [fact for fact in active if self._was_wrong(fact, read.valid_at)]
            if (missed := self._missed(read, active)) or wrong:
                yield Rechecked(read, wrong, missed)

    def _was_wrong(self, fact: str, moment: datetime) -> bool:
        known = [now for now in map(self._facts.get, self._log.current_ids(fact)) if now]
        return bool(known) and not any(_held(now, moment) for now in known)

    def _missed(self, read: Read, active: list[str]) -> list[str]:
        filters = dict(read.filters)
        is_whole = read.limit is None and not filters.keys() & {"after", "offset"}
        if read.call != "facts" or read.erased or not is_whole:
            return []
        if filters.pop("status", "active") not in ("active", "any"):
            return []
        if (key := canonical(filters)) not in self._matching:
            self._matching[key] = self._read(
                self._now, self._now.seq, Filter.of(**filters, status="any")
            )
        shown = {now for fact in active for now in self._log.current_ids(fact)}
        held = {
            f.id: None for f in self._matching[key] if _held(f, read.valid_at) and f.id not in shown
        }
        # A fact that was known to hold then only failed the filter, and was not missed.
        known = (
            self._read(self._then, min(read.seq, self._then.seq), Filter.by_id(held))
            if held
            else []
        )
        for fact in (fact for fact in known if _held(fact, read.valid_at)):
            del held[fact.id]
        return list(held)

    def _read(self, head: Head, seq: int, only: Filter) -> list[Fact]:
        return read_facts(self._session, Position(head, seq, head.now), only)


def _held(fact: Fact, moment: datetime) -> bool:
    return end_of(spans_of(fact.periods), moment) is not None
