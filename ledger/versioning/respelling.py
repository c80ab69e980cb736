"""Applying declarations to writes that were stored before them, or on another branch.

The rule is that each write of a branch counts in the form that its live declarations give it: the
fact and slot of the declared spelling, and exclusive if that is declared. A new write is stored in
that form, with what its caller said in `as_said`. When a declaration is made, reverted or brought
back, the commit adds a `restate` record for each write whose form changes.

A restatement has only ids and flags. The write keeps its place in the fold, and its own commit
decides whether it is live. So reverting a declaration gives the state that there would have been
without it, and the fold still reads no content, which an erasure may take.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from ..db.session import Session, array
from ..format.records import CARRIED, RESPELLING, WritePosition, WriteRecord, references
from ..model.identity import Identity, name_key
from ..model.predicates import Predicate, Vocabulary
from ..model.rendering import count, one_line
from ..rules.fold import Fold
from ..rules.intervals import end_of
from ..store.contents import Contents
from ..store.declarations import Declaration
from ..store.heads import Head
from ..store.reverts import CommitSet, Revert, as_restated, undone_by
from ..store.slots import linked_writes, slots_of
from ..writing.content_buffer import ContentBuffer

_SLOTS_AT_ONCE = 2_000

# The first 18 characters of a key are those that all spellings of a name share.
_SLOTS_WITH_PREDICATES = """
SELECT DISTINCT slot FROM everwas.claims WHERE scope = %(scope)s
  AND (left(predicate_key::text, 18) IN (SELECT left(unnest(%(keys)s::uuid[])::text, 18))) IS TRUE
"""


class Reading(NamedTuple):
    """How the declarations read one write."""

    predicate: str
    exclusive: bool  # By a declaration.
    many_valued: bool  # The declaration that was in force for it allowed no exclusive write.
    # It was said of one spelling, which has since become one of a predicate with many values. What
    # it displaces or ends there stays confined to what was said of that spelling.
    confined_to: str | None
    made_exclusive_by: Declaration | None  # If that came after the write.


class Speller:
    """A branch's declarations, as they stand once `reverts` have been made."""

    def __init__(self, declarations: Sequence[Declaration], reverts: Sequence[Revert]) -> None:
        self.dead = undone_by(reverts)
        self._live = [each for each in declarations if not self.dead.has(each.seq)]
        self._singly = [Vocabulary([each.predicate]) for each in self._live]
        self._ever = [Vocabulary([each.predicate]) for each in declarations]
        self._reverts = sorted(reverts, key=lambda revert: revert.seq)
        self.knows = cache(self._knows)
        self._read = cache(self._read_after)
        self._dead_after = cache(lambda count: undone_by(self._reverts[:count]))

    def read(self, predicate: str, seq: int) -> Reading:
        """For a write in commit `seq` that was said of `predicate`."""
        return self._read(predicate, bisect_left(self._live, seq, key=lambda each: each.seq))

    def dead_at(self, seq: int) -> CommitSet:
        """What had been reverted when commit `seq` was made."""
        return self._dead_after(bisect_left(self._reverts, seq, key=lambda revert: revert.seq))

    def _knows(self, predicate: str) -> bool:
        """Whether any declaration, live or not, has this spelling. An erased one has none."""
        return any(each.find(predicate) for each in self._ever)

    def _read_after(self, predicate: str, earlier: int) -> Reading:
        """The `earlier` declarations apply together, and then each later one in turn."""
        then = Vocabulary(each.predicate for each in self._live[:earlier]).find(predicate)
        name, exclusive = (then.name, then.exclusive) if then else (predicate, False)
        confined_to = made_exclusive_by = None
        for declaration, spellings in zip(
            self._live[earlier:], self._singly[earlier:], strict=True
        ):
            if later := spellings.find(name):
                confined_to = None if later.exclusive else confined_to or name
                if later.exclusive and not exclusive:
                    exclusive, made_exclusive_by = True, declaration
                name = later.name
        many_valued = bool(then and not then.exclusive)
        return Reading(name, exclusive, many_valued, confined_to, made_exclusive_by)


class _Giver(NamedTuple):
    """An earlier write that gave a fact: the predicate that it was said of, and its new form."""

    said_of: str | None
    form: WriteRecord


class Respelling:
    """Works out the forms of some slots' writes, in the order of the log.

    `records` are all those of the slots and of the slots linked to them. Claims that the new forms
    need are provisional, until a writer appends a record that refers to them.
    """

    def __init__(
        self, contents: ContentBuffer, speller: Speller, records: Sequence[WriteRecord]
    ) -> None:
        self._contents = contents
        self._speller = speller
        self._writes = sorted(record for record in records if record.op != "restate")
        self.current = {write.position: write for write in as_restated(records)}
        self._versions: dict[WritePosition, list[WriteRecord]] = defaultdict(list)
        for record in sorted(records):
            self._versions[record.target].append(record)
        self._givers: dict[str, list[_Giver]] = defaultdict(list)  # By each fact they ever gave.
        self._parts: dict[tuple[str, str], str] = {}
        self._made_exclusive: dict[int, tuple[Declaration, set[WritePosition]]] = {}
        facts = {fact for record in records for fact in references(record)[0]}
        contents.load(facts, (d for w in self._writes for d in (w.as_said, w.wording) if d))
        self._identities = {fact: contents.identity(fact) for fact in facts - contents.erased}
        self._slot_names = {contents.claims[f].slot: i[:2] for f, i in self._identities.items()}

    def forms(self) -> dict[WritePosition, WriteRecord]:
        """Each write as it should now count."""
        erased = [write for write in self._writes if write.fact not in self._identities]
        known = [write for write in self._writes if write.fact in self._identities]
        self._contents.look_up(filter(None, map(self._likely_identity, known)))
        forms = {write.position: self._form(write) for write in known}
        forms |= {write.position: self._form_of_erased(write) for write in erased}
        for seq in sorted(self._made_exclusive):
            self._leave_a_value(forms, *self._made_exclusive[seq])
        return forms

    def _leave_a_value(
        self,
        forms: dict[WritePosition, WriteRecord],
        by: Declaration,
        made_exclusive: set[WritePosition],
    ) -> None:
        """Keep a declaration from leaving a slot with no value, where it had one.

        That would happen if the value said last has been ended or corrected away since. In such a
        slot, only the writes of the facts that still held become exclusive.
        """
        earlier = [w for w in self._speller.dead.live(forms.values()) if w.seq < by.seq]
        if len({write.slot for write in earlier}) == len(earlier):
            return
        plain = {position: forms[position]._replace(exclusive=False) for position in made_exclusive}
        before = self._holding([plain.get(w.position, w) for w in earlier], by.recorded_at)
        emptied = set(before.values()) - set(self._holding(earlier, by.recorded_at).values())
        forms |= {p: w for p, w in plain.items() if w.slot in emptied and w.fact not in before}

    def _holding(self, writes: list[WriteRecord], moment: datetime) -> dict[str, str]:
        held = holding(writes, moment)
        return {fact: slot for fact, slot in held.items() if fact not in self._contents.erased}

    def _is_exclusive(self, write: WriteRecord, reading: Reading, anyway: bool) -> bool:
        if anyway or not (reading.exclusive and write.gives and self._slot_names[write.slot][0]):
            return anyway
        if by := reading.made_exclusive_by:
            self._made_exclusive.setdefault(by.seq, (by, set()))[1].add(write.position)
        return True

    def _as_said(self, write: WriteRecord) -> tuple[str | None, bool | None]:
        """Its predicate, and whether it was exclusive. None is as the fact that it named."""
        if said := self._contents.value(write.as_said):
            return said["predicate"], said["exclusive"]
        return self._identities[write.fact].predicate, write.exclusive

    def _likely_identity(self, write: WriteRecord) -> Identity | None:
        predicate = self._as_said(write)[0]
        name = predicate and self._speller.read(predicate, write.seq).predicate
        return self._identities[write.fact]._replace(predicate=name) if name else None

    def _form(self, write: WriteRecord) -> WriteRecord:
        predicate, asked = self._as_said(write)
        # A write that names a fact means whatever the write that gave that fact now counts as.
        givers = (
            self._givers_of(write.old or write.fact, write) if write.old or not predicate else []
        )
        giver = next((g for g in givers if g.said_of == predicate), givers[0] if givers else None)
        form = self.current[write.position]
        if write.old and giver:
            form = form._replace(old=giver.form.fact, old_slot=giver.form.slot)
        said_of = predicate or (giver and giver.said_of) or self._identities[write.fact].predicate
        if said_of and self._speller.knows(said_of):
            followed = giver and not predicate and self._predicate_of(giver.form)
            reading = self._speller.read(followed or said_of, write.seq)
            exclusive = bool(asked)
            if giver and asked is None and not reading.many_valued:
                exclusive = self._was_exclusive(givers, giver.form.fact, write.seq)
            form = self._respelled(write, form, reading, exclusive)
            if write.as_said or (form.fact, form.exclusive) != (write.fact, write.exclusive):
                said = {"predicate": predicate, "exclusive": asked}
                form = form._replace(as_said=self._contents.offer(said, form.fact))
        form = _linked(form, self.current[write.position])
        for fact in {each.fact for each in self._versions[write.position]} if write.gives else ():
            self._givers[fact].append(_Giver(said_of, form))
        return form

    def _givers_of(self, fact: str, write: WriteRecord) -> list[_Giver]:
        """The earlier writes that counted as giving `fact` when `write` was made.

        One that a merge is about to carry was made on another branch, under other spellings.
        """

        def gave_it_then(giver: _Giver) -> bool:
            versions = self._versions[giver.form.position]
            return [v.fact for v in versions if v.position < write.position][-1] == fact

        givers = [g for g in self._givers.get(fact, []) if g.form.position < write.position]
        return givers if write.seq > CARRIED else list(filter(gave_it_then, givers))

    def _respelled(
        self, write: WriteRecord, form: WriteRecord, reading: Reading, exclusive: bool
    ) -> WriteRecord:
        stored = self._identities[write.fact]
        claim = self._contents.offer_claim(stored._replace(predicate=reading.predicate))
        return form._replace(
            fact=claim.fact,
            slot=claim.slot,
            claim=claim.digest,
            wording=self._contents.offer(self._contents.value(write.wording), claim.fact),
            exclusive=self._is_exclusive(write, reading, exclusive),
            confined_to=self._confinement(write, reading, claim.slot, exclusive),
        )

    def _form_of_erased(self, write: WriteRecord) -> WriteRecord:
        """An erased fact keeps its id and follows its slot, so what it displaced stays so."""
        form = current = self.current[write.position]
        if write.old and (givers := self._givers_of(write.old, write)):
            form = form._replace(old=givers[0].form.fact, old_slot=givers[0].form.slot)
        subject, predicate = self._slot_names.get(write.slot, (None, None))
        if subject and predicate and self._speller.knows(predicate):
            reading = self._speller.read(predicate, write.seq)
            slot = self._contents.slot_of(Identity(subject, reading.predicate)) or form.slot
            form = form._replace(
                slot=slot,
                exclusive=self._is_exclusive(write, reading, write.exclusive),
                confined_to=self._confinement(write, reading, slot, write.exclusive),
            )
        return _linked(form, current)

    def _confinement(
        self, write: WriteRecord, reading: Reading, slot: str, exclusive: bool
    ) -> str | None:
        """The part of `slot` that the write counts in, where that matters to the fold.

        The part for the declared name has the slot's id. That for another spelling is numbered by
        its first write, so that the log shows nothing of the spelling.
        """
        stored = self._slot_names[write.slot][1]
        spelling = reading.confined_to
        if spelling is None and reading.many_valued and not reading.exclusive:
            if write.confined_to and stored == reading.predicate:
                return write.confined_to
            # A merge is carrying it from a branch that did not have the declaration.
            spelling = stored if exclusive or (write.seq > CARRIED and not write.as_said) else None
        if spelling == reading.predicate:
            return slot if exclusive or write.whole_slot else None
        return spelling and self._parts.setdefault(
            (slot, spelling), f"{write.seq:016x}{write.n:016x}"
        )

    def _predicate_of(self, form: WriteRecord) -> str | None:
        return self._contents.identity(form.fact).predicate

    def _was_exclusive(self, givers: list[_Giver], fact: str, seq: int) -> bool:
        dead = self._speller.dead_at(seq)
        forms = (giver.form for giver in givers if giver.form.fact == fact)
        return any(form.exclusive and not dead.has(*form.position) for form in forms)


def holding(writes: Iterable[WriteRecord], moment: datetime) -> dict[str, str]:
    """The facts that hold at `moment` by these writes, each with its slot."""
    (fold := Fold()).replay(write.for_rules() for write in writes)
    facts = (fact for slot in fold.slots.values() for fact in slot.facts.values())
    return {fact.id: fact.slot.id for fact in facts if end_of(fact.spans, moment)}


def note_on_displaced(contents: Contents, facts: Sequence[str]) -> list[str]:
    """The note for `facts` that a declaration of one value has displaced, if there are any."""
    contents.load(facts[:5])
    named = [one_line(contents.claim(fact)) for fact in facts[:5]]
    named += [f"and {len(facts) - 5:,} more"] if len(facts) > 5 else []
    reason = "gave way to what was said later, as the predicate is declared exclusive"
    return [f"{count(len(facts), 'fact')} that held {reason}: {'; '.join(named)}"] if facts else []


def _linked(form: WriteRecord, current: WriteRecord) -> WriteRecord:
    """`form`, with an `old_slot` only where the fact that it replaces is in another slot."""
    if not form.old:
        return form
    old_slot = form.old_slot or current.slot
    return form._replace(old_slot=old_slot if old_slot != form.slot else None)


def restatements(
    session: Session, head: Head, contents: ContentBuffer, speller: Speller, slots: Iterable[str]
) -> Iterator[WriteRecord]:
    """A `restate` for each write of `slots` whose form is out of date. The writer numbers them."""
    for records in _in_groups(session, head, slots):
        respelling = Respelling(contents, speller, records)
        for position, form in sorted(respelling.forms().items()):
            if (was := respelling.current[position]).for_rules() != form.for_rules():
                yield was.restated_as(form)


def slots_with(session: Session, head: Head, predicates: Iterable[Predicate]) -> set[str]:
    """The scope's slots that have any spelling of these predicates."""
    keys = {name_key(name) for each in predicates for name in (each.name, *each.aliases)}
    rows = session.rows(_SLOTS_WITH_PREDICATES, head.params(keys=array(keys))) if keys else []
    return {slot for (slot,) in rows}


def orphaned(
    session: Session, head: Head, contents: ContentBuffer, slots: Iterable[str], dead: CommitSet
) -> CommitSet:
    """Format 1's respellings of facts that nobody says any more, once `dead` is reverted.

    Those are corrections that say nothing of their own, so they go with the fact that they moved.
    """
    found = CommitSet()
    for records in _in_groups(session, head, slots):
        said: set[str] = set()
        for write in sorted(dead.live(records), key=WriteRecord.for_rules):
            if write.op == "correct" and write.basis and write.old not in said:
                contents.load(digests=[write.basis])
                if contents.value(write.basis) == RESPELLING:
                    found.writes.add(write.position)
                    continue
            if write.gives:
                said.add(write.fact)
    return found


def _in_groups(session: Session, head: Head, slots: Iterable[str]) -> Iterator[list[WriteRecord]]:
    """The records of `slots` and of those linked to them, each once, a bounded number at a time."""
    ordered, done = sorted(slots), set[str]()
    for first in range(0, len(ordered), _SLOTS_AT_ONCE):
        records = linked_writes(session, head, set(ordered[first : first + _SLOTS_AT_ONCE]) - done)
        done |= slots_of(records)
        yield records
