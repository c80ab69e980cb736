"""Applying declarations and aliases to writes that were stored before them, or on another branch.

The rule is that each write of a branch counts in the form that its live declarations give it: the
fact and slot of the declared spelling, and exclusive if that is declared. A new write is stored in
that form, with what its caller said in `as_said`. When a declaration is made, reverted or brought
back, the commit adds a `restate` record for each write whose form changes. An alias is a
declaration in all of this: it gives a write's subject and object their entity's name.

A restatement has only ids and flags. The write keeps its place in the fold, and its own commit
decides whether it is live. So reverting a declaration gives the state that there would have been
without it, and the fold still reads no content, which an erasure may take.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from ..db.session import Session, array
from ..format.records import CARRIED, RESPELLING, WritePosition, WriteRecord, references
from ..model.entities import Link
from ..model.identity import Identity, name_key
from ..model.predicates import Predicate, Vocabulary
from ..model.rendering import count, one_line
from ..rules.fold import Fold
from ..rules.intervals import end_of
from ..store.aliases import HAS_A_NAME, keys_of_names, live_entities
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
_SLOTS_WITH_NAMES = (
    f"SELECT DISTINCT slot FROM everwas.claims WHERE scope = %(scope)s AND {HAS_A_NAME}"
)


class Reading(NamedTuple):
    """How the declarations read one write."""

    predicate: str | None
    exclusive: bool  # By a declaration.
    many_valued: bool  # The declaration that was in force for it allowed no exclusive write.
    # It was said of one spelling, which has since become one of a predicate with many values. What
    # it displaces or ends there stays confined to what was said of that spelling.
    confined_to: str | None
    made_exclusive_by: Declaration | None  # If that came after the write.


class Speller:
    """A branch's declarations and aliases, as they stand once `reverts` have been made."""

    def __init__(
        self,
        declarations: Sequence[Declaration],
        reverts: Sequence[Revert],
        links: Sequence[Link] = (),
    ) -> None:
        self.dead = undone_by(reverts)
        self.entities = live_entities(links, self.dead)
        self._names = {name.text for link in links for name in (link.name, link.other)} - {None}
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

    def has_name(self, value: object) -> bool:
        """Whether any alias, live or not, has this name. An erased name is in none."""
        return isinstance(value, str) and value in self._names

    def name_for(self, said: Any, current: Any) -> Any:
        """The subject or object for a write that was `said` of one, and counts under `current`."""
        erased = not self.has_name(said) and self.entities.has_erased_name(current)
        return self.entities.name_of(current if erased else said)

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
    stored_as: str  # The fact in its own record.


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
        self._writes = sorted(r for r in records if r.op not in ("restate", "alias"))
        self.current = {write.position: write for write in as_restated(records)}
        self._versions: dict[WritePosition, list[WriteRecord]] = defaultdict(list)
        for record in sorted(records):
            self._versions[record.target].append(record)
        self._givers: dict[str, list[_Giver]] = defaultdict(list)  # By each fact they ever gave.
        self._parts: dict[tuple[str, str], str] = {}
        self._made_exclusive: dict[int, tuple[Declaration, set[WritePosition]]] = {}
        facts = {fact for record in records for fact in references(record)[0]}
        forms = (*self._writes, *self.current.values())
        contents.load(facts, (d for w in forms for d in (w.as_said, w.wording) if d))
        self._identities = {fact: contents.identity(fact) for fact in facts - contents.erased}
        self._slot_names = {contents.claims[f].slot: i[:2] for f, i in self._identities.items()}

    def forms(self) -> dict[WritePosition, WriteRecord]:
        """Each write as it should now count."""
        writes = list(map(self._as_far_as_known, self._writes))
        erased = [write for write in writes if write.fact not in self._identities]
        known = [write for write in writes if write.fact in self._identities]
        self._contents.look_up(filter(None, map(self._likely_identity, known)))
        forms = {write.position: self._form(write) for write in known}
        forms |= {write.position: self._form_of_erased(write) for write in erased}
        for seq in sorted(self._made_exclusive):
            self._leave_a_value(forms, *self._made_exclusive[seq])
        return forms

    def _as_far_as_known(self, write: WriteRecord) -> WriteRecord:
        """A write that has outlived the name that it was stored under is taken as it counts now."""
        current = self.current[write.position]
        if write.fact in self._identities or current.fact not in self._identities:
            return write
        return current._replace(as_said=None, old=write.old, old_slot=write.old_slot)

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

    def _as_said(self, write: WriteRecord) -> dict[str, Any]:
        """Its subject, predicate, object and `exclusive`. None is as the fact that it `named`."""
        stored = self._identities[write.fact]
        plain = {"predicate": stored.predicate, "exclusive": write.exclusive}
        return self._contents.value(write.as_said) or plain

    def _likely_identity(self, write: WriteRecord) -> Identity | None:
        said = self._as_said(write)
        predicate = said["predicate"] and self._speller.read(said["predicate"], write.seq).predicate
        if not predicate and not self._speller.entities:
            return None
        return self._renamed(write, said, None)._replace(predicate=predicate)

    def _form(self, write: WriteRecord) -> WriteRecord:
        said = self._as_said(write)
        predicate, asked = said["predicate"], said["exclusive"]
        # A write that names a fact means whatever the write that gave that fact now counts as.
        names_a_fact = write.old or not predicate or "named" in said
        givers = self._givers_of(write.old or write.fact, write) if names_a_fact else []
        giver = self._meant(givers, said, write)
        form = self.current[write.position]
        if write.old and giver:
            form = form._replace(old=giver.form.fact, old_slot=giver.form.slot)
        said_of = predicate or (giver and giver.said_of) or self._identities[write.fact].predicate
        identity, reading = self._renamed(write, said, giver), None
        if said_of and self._speller.knows(said_of):
            followed = giver and not predicate and self._predicate_of(giver.form)
            reading = self._speller.read(followed or said_of, write.seq)
        elif self._has_entity(write, said) or (giver and giver.form.fact != giver.stored_as):
            current = self._identities.get(form.fact, identity)
            reading = Reading(current.predicate, False, False, None, None)
            asked = asked if asked is None else form.exclusive
        if reading:
            exclusive = bool(asked)
            if giver and asked is None and not reading.many_valued:
                exclusive = self._was_exclusive(givers, giver.form.fact, write.seq)
            form = self._respelled(write, form, identity, reading, exclusive)
            form = form._replace(as_said=self._offer_as_said(write, form, said))
        form = _linked(form, self.current[write.position])
        for fact in {each.fact for each in self._versions[write.position]} if write.gives else ():
            self._givers[fact].append(_Giver(said_of, form, write.fact))
        return form

    def _meant(
        self, givers: list[_Giver], said: dict[str, Any], write: WriteRecord
    ) -> _Giver | None:
        """Of the writes that gave the fact that `write` names, the one that its caller meant."""
        if named := said.get("named"):
            dead = self._speller.dead_at(write.seq)
            givers = [g for g in givers if g.stored_as == named] or givers
            givers = [g for g in givers if not dead.has(*g.form.position)] or givers
        alike = (giver for giver in givers if giver.said_of == said["predicate"])
        return next(alike, givers[0] if givers else None)

    def _has_entity(self, write: WriteRecord, said: dict[str, Any]) -> bool:
        """Whether an alias has ever touched the write, or does now."""
        stored, current = self._identities[write.fact], self.current[write.position]
        now = self._identities.get(current.fact, stored)
        names = stored.subject, stored.object, now.subject, now.object
        touched = len(said) > 2 or (stored.subject, stored.object) != (now.subject, now.object)
        return touched or any(map(self._speller.has_name, names))

    def _renamed(self, write: WriteRecord, said: dict[str, Any], giver: _Giver | None) -> Identity:
        """The write's identity, with the subject and the object that it now has."""
        stored = self._identities[write.fact]
        current = self._identities.get(self.current[write.position].fact, stored)

        def name(part: str) -> Any:
            if giver and said.get(part, "") is None:
                return getattr(self._contents.identity(giver.form.fact), part)
            given = said.get(part) or getattr(stored, part)
            return self._speller.name_for(given, getattr(current, part))

        return stored._replace(subject=name("subject"), object=name("object"))

    def _offer_as_said(
        self, write: WriteRecord, form: WriteRecord, said: dict[str, Any]
    ) -> str | None:
        """The `as_said` that the write needs if a merge stores it in this form."""
        stored, now = self._identities[write.fact], self._contents.identity(form.fact)
        names = {
            part: given
            for part in ("subject", "object")
            if (given := getattr(stored, part)) != getattr(now, part)
        }
        if write.old and form.old != write.old and self._speller.entities:
            names["named"] = write.old
        if write.as_said or names or (form.fact, form.exclusive) != (write.fact, write.exclusive):
            return self._contents.offer(names | said, form.fact)
        return None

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
        self,
        write: WriteRecord,
        form: WriteRecord,
        identity: Identity,
        reading: Reading,
        exclusive: bool,
    ) -> WriteRecord:
        claim = self._contents.offer_claim(identity._replace(predicate=reading.predicate))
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
        subject_now, predicate_now = self._slot_names.get(current.slot, (None, None))
        name = self._speller.name_for(subject, subject_now) if subject else subject_now
        if subject and predicate and self._speller.knows(predicate):
            reading = self._speller.read(predicate, write.seq)
            slot = self._contents.slot_of(Identity(name, reading.predicate)) or form.slot
            form = form._replace(
                slot=slot,
                exclusive=self._is_exclusive(write, reading, write.exclusive),
                confined_to=self._confinement(write, reading, slot, write.exclusive),
            )
        elif (predicate := predicate_now or predicate) and self._speller.has_name(
            subject_now or subject
        ):
            if subject or name in self._speller.entities:
                slot = self._contents.slot_of(
                    Identity(self._speller.entities.name_of(name), predicate)
                )
                form = form._replace(slot=slot or form.slot)
            elif not self._speller.knows(predicate):
                form = form._replace(slot=write.slot)  # The alias that moved it is reverted.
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


def note_on_displaced(
    contents: Contents, facts: Sequence[str], *, by_alias: bool = False
) -> list[str]:
    """The note for `facts` that a declaration of one value, or an alias, has displaced."""
    contents.load(facts[:5])
    named = [one_line(contents.claim(fact)) for fact in facts[:5]]
    named += [f"and {len(facts) - 5:,} more"] if len(facts) > 5 else []
    why = "under another name" if by_alias else "later, as the predicate is declared exclusive"
    reason = f"gave way to what was said {why}"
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


def slots_naming(session: Session, head: Head, names: set[str]) -> set[str]:
    """The scope's slots in which some claim has one of these names as its subject or object."""
    rows = session.rows(_SLOTS_WITH_NAMES, head.params(**keys_of_names(names))) if names else []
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
