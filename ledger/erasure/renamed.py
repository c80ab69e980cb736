"""What an erasure takes where aliases have stored writes under other names than were said.

An erasure takes the writes that it would have taken without any alias, in all their forms. It
leaves the others, and a fact that one of those gives too.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime
from typing import NamedTuple

from ..db.session import Session
from ..format.records import WritePosition, WriteRecord, provenance
from ..model.entities import Entities
from ..model.identity import Identity, name_key, object_key
from ..store.aliases import HAS_A_NAME, aliases_of_scope, has_any_alias, keys_of_names, links_in
from ..store.contents import Contents
from ..store.heads import Head
from ..store.log import WRITE_COLUMNS
from .tail import Outdated, Tail, every

_IN_SCOPE = "scope = %(scope)s"
# Every record of a fact that some write has not always had, or was not said of.
_SELECT_RECORDS = f"""
SELECT branch, {WRITE_COLUMNS} FROM {every("writes")} w
WHERE {_IN_SCOPE} AND op <> 'alias' AND (fact IN (
    SELECT unnest(ARRAY[fact, CASE WHEN restates IS NOT NULL THEN old END] || former_ids)
    FROM {every("writes")} r WHERE {_IN_SCOPE}
      AND (restates IS NOT NULL OR as_said IS NOT NULL OR former_ids IS NOT NULL))) IS TRUE
"""
_SELECT_CLAIMS_NAMING = f"""
SELECT fact, subject_key, value_key FROM everwas.claims WHERE {_IN_SCOPE} AND {HAS_A_NAME}
"""


class _Write(NamedTuple):
    record: WriteRecord
    said: Identity | None  # None if all its forms are erased.
    facts: set[str]  # All that it has counted as, on any branch.
    current: str  # That which it counts as on its own branch.

    @property
    def who_what_when(self) -> object:
        """Who said what, and when. That is the same for a write and a merge's copy of it."""
        record = self.record
        return (record.actor, record.said_at, self.said.keys() if self.said else record.fact)


class Taken(NamedTuple):
    """The facts and the other content that go.

    The `copies` are those of the facts that only stood for writes which stay, with their sources.
    """

    facts: set[str]
    digests: set[str]
    copies: set[str]


class RenamedWrites:
    """The writes of a scope, or of its tail, that an alias may have renamed."""

    def __init__(self, session: Session, head: Head, tail: Tail | None) -> None:
        sql, params = (tail.narrow(_SELECT_RECORDS), tail.params) if tail else (_SELECT_RECORDS, {})
        rows = session.rows(sql, head.params(**params)) if has_any_alias(session, head) else []
        records = [(WriteRecord(*row), branch) for branch, *row in rows]
        records.sort(key=lambda pair: pair[0].position)
        if tail and any(record.restates for record, _ in records):
            raise Outdated  # The writes that it restates are not in the tail.
        self._contents = Contents(session, head)
        self._contents.load(
            (r.fact for r, _ in records), (r.as_said for r, _ in records if r.as_said)
        )
        self._restates: dict[WritePosition, list[tuple[WriteRecord, int]]] = defaultdict(list)
        for record, branch in (pair for pair in records if pair[0].restates):
            self._restates[record.target].append((record, branch))
        self._writes = [self._write(r, branch) for r, branch in records if not r.restates]
        self.as_said = {w.record.as_said for w in self._writes if w.record.as_said}

    def of_facts(self, facts: set[str], as_shown: bool) -> Taken:
        """What goes with these facts: the writes that were said as one, or that show as one."""
        near = [write for write in self._writes if write.facts & facts]
        own = {fact for w in near for fact in w.facts & facts if self._was_said_as(w, fact)}

        def is_asked(write: _Write) -> bool:
            if any(self._was_said_as(write, fact) for fact in write.facts & facts):
                return True
            # The id of a fact that nobody said under its names stands for whatever it was made of.
            return as_shown and (write.current in facts or not write.facts & facts <= own)

        return self._taken(facts, is_asked)

    def saying(
        self, facts: set[str], fits: Callable[[Identity], bool], wordings: Collection[str] = ()
    ) -> Taken:
        """What goes with `facts`, which were found by a test of their claims or wordings."""
        return self._taken(
            facts, lambda w: w.record.wording in wordings or bool(w.said and fits(w.said))
        )

    def _taken(self, facts: set[str], is_asked: Callable[[_Write], bool]) -> Taken:
        going, staying, digests = set[str](), set[str](), set[str]()
        asked = {write.who_what_when for write in self._writes if is_asked(write)}
        for write in self._writes:
            if write.who_what_when in asked:
                going |= write.facts
                digests.update(filter(None, (write.record.as_said, *provenance(write.record))))
            elif write.record.gives or write.record.whole_slot:
                staying |= write.facts
        return Taken(facts | (going - staying), digests, (facts & staying) - going)

    def _write(self, record: WriteRecord, branch: int) -> _Write:
        facts, current = [record.fact, *(record.former_ids or ())], record.fact
        for restate, on in self._restates.get(record.position, ()):
            if restate.old in facts:  # Otherwise it is for another branch's write of that number.
                facts.append(restate.fact)
                current = restate.fact if on == branch else current
        known = (self._identity(fact) for fact in (record.fact, current, *facts))
        said = next(filter(None, known), None)
        if said and (given := self._contents.value(record.as_said)):
            self._contents.load(filter(None, [named := given.get("named")]))
            held = (named and self._identity(named)) or said
            said = said._replace(
                predicate=given["predicate"] or said.predicate,
                **{p: given[p] or getattr(held, p) for p in ("subject", "object") if p in given},
            )
        return _Write(record, said, set(facts), current)

    def _was_said_as(self, write: _Write, fact: str) -> bool:
        said, claim = write.said, self._identity(fact)
        return (
            said is not None
            and claim is not None
            and said == claim._replace(predicate=said.predicate)
        )

    def _identity(self, fact: str) -> Identity | None:
        return self._contents.identity(fact) if fact in self._contents.claims else None


def unused_names(session: Session, head: Head, going: set[str], before: datetime) -> set[str]:
    """The names of the entities whose facts all go, and whose aliases are older than `before`."""
    records = aliases_of_scope(session, head)
    links = links_in(records, Contents(session, head))
    names = {name.id: name.text for link in links for name in (link.name, link.other) if name.text}
    if not names:
        return set()
    rows = session.rows(_SELECT_CLAIMS_NAMING, head.params(**keys_of_names(names.values())))
    used = {key for fact, *keys in rows if fact not in going and fact not in names for key in keys}
    young = {fact for r in records if r.said_at >= before for fact in (r.fact, r.old)}
    entities = Entities(links)
    kept = {
        entities.name_of(name)
        for fact, name in names.items()
        if fact in young or not used.isdisjoint((name_key(name), object_key(name)))
    }
    return {fact for fact, name in names.items() if entities.name_of(name) not in kept}
