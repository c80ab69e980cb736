"""The writer, which turns commands into hashed records and appends them to a branch.

For each command it finds or makes the claim's ids (`content_buffer.py`), loads the slot
(`write_model.py`), has the rules decide the events, and adds the records to the commit's hash.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from ..base.canonical_json import canonical
from ..base.times import FOREVER, TICK
from ..db.session import Session
from ..errors import Conflict, EverwasError, InvalidInput, NotFound
from ..format.basis import CUSTODY_KEYS
from ..format.encoding import CommitHash, hashed_line
from ..format.records import FORMATS, ClaimRecord, CommitRecord, EventRecord, WriteRecord
from ..limits import MAX_WRITES, MOST_CHARS
from ..model.commands import Command, CommitMetadata
from ..model.fact_types import Types
from ..model.identity import Identity
from ..model.ids import new_id
from ..model.results import Claim
from ..rules.decider import FactSnapshot, needs_history, reword
from ..rules.events import EventsByFact
from ..rules.intervals import end_of
from ..rules.state import Write
from ..store.aliases import current_claim
from ..store.declarations import STEP, renew_version, vocabulary_of
from ..store.extraction_queue import follow_liveness
from ..store.heads import BranchRef, Head, lock_head, read_head
from ..store.slots import expect_unchanged, slots_of
from .content_buffer import ContentBuffer
from .edits import complete_edit
from .lineage import WriterLineage
from .write_model import Expected, WriteModel
from .write_notes import (
    add_note,
    note_on_spelling,
    notes_on_block,
    notes_on_command,
    notes_on_write,
)

# What a write raises when it is not to be made. The commit can go on after these.
REFUSALS = (InvalidInput, NotFound, Conflict)

_WRITES_PER_FLUSH = 2_000
_FOLDED_WRITES = 30_000
_CACHED_CHARS = 16_000_000
_UNSAID = FactSnapshot()

_APPEND_AND_SAVE_MODEL = """
SELECT everwas.append(%(scope)s, %(branch)s, %(batch)s::jsonb),
       everwas.save_tip(%(scope)s, %(branch)s, %(changes)s::jsonb)
"""


class _Checked(NamedTuple):
    """A command that may be made, in the declared spelling, and the fact that it names."""

    command: Command
    identity: Identity
    named: Identity | None
    as_said: dict[str, Any] | None
    said_at: datetime
    valid_to: datetime | None
    links: list[str]
    notes: list[str]


class Writer:
    """Takes the scope's lock, then makes commits: `begin`, any number of `write`s, and `seal`.

    Records go to the database in batches, and the last ones on `flush`. They count once the session
    commits. Each record is also shown to `seen`, in hash order. `notes` gathers what the writes did
    that their caller may not expect.
    """

    stores = True  # If not, records are decided and hashed, and never sent.

    def __init__(
        self,
        session: Session,
        address: BranchRef,
        types: Types | None = None,
        seen: Callable[[WriteRecord | EventRecord], object] = lambda record: None,
    ) -> None:
        self.session = session
        self.head = self._open(address)
        self.contents = ContentBuffer(session, self.head)
        self.write_model = WriteModel(session, self.head, self.contents, self.flush)
        self.lineage = WriterLineage(self)
        self.notes: list[str] = []
        self.repeating = False  # Whether the commit is an earlier one that is being sent again.
        self._pending = self.contents.unsaved
        self._said: dict[tuple[str, str], str | None] = {}
        self._last_said: dict[str, tuple[Any, str]] = {}
        self._types = types or {}
        self._seen = seen
        self._unhashed: list[tuple[WriteRecord, list[EventRecord]]] = []
        self._interrupted = False

    def _open(self, address: BranchRef) -> Head:
        return lock_head(self.session, address)

    def begin(
        self,
        meta: CommitMetadata,
        recorded_at: datetime | None = None,
        imported_at: datetime | None = None,
    ) -> None:
        """Open the next commit. Only an import gives its own `recorded_at` and `imported_at`."""
        if self.head.closed:
            raise Conflict(f"this branch was {self.head.closed}, and takes no more commits")
        self._said.clear()
        self.meta = meta
        self.commit = CommitRecord(
            seq=self.head.seq + 1,
            recorded_at=recorded_at or max(self.head.now, self.head.recorded_at + TICK),
            actor=meta.actor,
            format=FORMATS[0],
            parent=self.head.hash,
            step=meta.step,
            message=self._store_once("message", meta.message),
            source=self._store_once("source", meta.source),
            basis=self._store_once("basis", meta.basis),
            imported_at=imported_at,
        )
        self._hash = CommitHash(self.commit, FORMATS)
        self._writes = self._events = 0
        self._aliases = False
        self._format = 2 if CUSTODY_KEYS.intersection(meta.basis or ()) else FORMATS[0]

    @property
    def is_full(self) -> bool:
        return self._writes >= MAX_WRITES

    def mark(self, **fields: Any) -> None:
        """Set fields of the open commit, such as what it reverts. It must have no records yet."""
        self.commit = self.commit._replace(**fields)
        self._hash = CommitHash(self.commit, FORMATS)

    def cite(self, source: str) -> None:
        """Make the stored content with this digest the source of the commit and its writes."""
        self.contents.load(digests=[source])
        self._said["source", self.contents.contents[source].body] = source
        self.mark(source=source)

    def note(self, notes: Iterable[str]) -> None:
        """Add notes for the receipt."""
        for note in notes:
            add_note(self.notes, note)

    def write(self, command: Command, unchanged_since: int | None = None) -> WriteRecord:
        """Decide one write and add it to the open commit.

        If it is refused, the commit is as it was and can go on. After any other exception, the
        commit cannot be sealed.
        """
        self._refuse_if_interrupted()
        self._interrupted = True
        try:
            checked = self._check(command, unchanged_since)
        except REFUSALS:
            self._interrupted = False
            raise
        self.note(checked.notes + notes_on_command(command, checked.identity))
        record = self._make(checked)
        self._interrupted = False
        return record

    def _check(self, asked: Command, unchanged_since: int | None) -> _Checked:
        """Make every check that can refuse a write. This changes nothing but caches."""
        if self.is_full:
            raise InvalidInput(f"too many writes for one commit; the limit is {MAX_WRITES:,}")
        said_at, valid_to = asked.dates(self.commit.recorded_at)
        held = self.contents.find(asked.named).fact if asked.named else None
        named_id = (
            held and current_claim(self.session, self.head, self.contents, held, self.head.seq).fact
        )
        named = self.contents.identity(named_id) if named_id else None
        keeps_object = asked.edits and asked.object is None and named and named.object is not None
        vocabulary, notes = vocabulary_of(self.session, self.head), list[str]()
        if self.repeating:  # It is decided only for its claim, and the rules may have changed.
            asked = replace(asked, exclusive=False, edits=None)
        elif asked.edits and named:
            asked, notes = complete_edit(
                self, asked, vocabulary.respell(named), said_at, self._types
            )
            said_at, valid_to = asked.dates(self.commit.recorded_at)
        command, as_said = asked, None
        if self.head.vocabulary:
            said = replace(asked, object=None, text=None) if keeps_object else asked
            command, as_said = vocabulary.apply(asked, named), vocabulary.as_said(said, named, held)
            # The id may be another branch's duplicate, or the fact's under an earlier spelling.
            named = named and vocabulary.respell(named)
        identity = command.identity(named)
        if named or unchanged_since is not None:
            slots = self.contents.look_up([identity, named] if named else [identity])
            if unchanged_since is not None:
                expect_unchanged(self.session, self.head, slots, unchanged_since)
        known = self.contents.known(identity)
        links, on_links = list[str](), list[str]()
        if not self.repeating:
            if command.premises:
                links, on_links = self.lineage.links(command.premises)
            if known and not command.removes_time:
                self.lineage.refuse_if_blocked(known.fact, known.slot)
        links = sorted({*links, *self.meta.links})
        return _Checked(
            command, identity, named, as_said, said_at, valid_to, links, notes + on_links
        )

    def _make(self, checked: _Checked) -> WriteRecord:
        command, identity = checked.command, checked.identity
        named = checked.named and self._claim_for(checked.named)
        claim = self._claim_for(identity)
        old = named if command.op in ("supersede", "correct") else None
        given = command.given_wording()
        self._writes += 1
        record = WriteRecord(
            seq=self.commit.seq,
            n=self._writes,
            op=command.op,
            said_at=checked.said_at,
            slot=claim.slot,
            fact=claim.fact,
            claim=claim.digest,
            actor=command.actor,
            valid_from=command.valid_from,
            valid_to=checked.valid_to,
            old=old and old.fact,
            old_slot=old.slot if old and old.slot != claim.slot else None,
            whole_slot=identity.whole_slot,
            exclusive=command.exclusive,
            wording=self.contents.store(given or None, claim.salt),
            message=self._store_once("message", command.message),
            source=self._store_once("source", command.source),
            basis=self._store_once("basis", command.basis),
            as_said=self.contents.store(checked.as_said, claim.salt),
            derived_from=checked.links or None,
            blocks=bool(command.blocks),
        )
        record = self.lineage.marked(record, self.meta)
        write = self._load(asked := record.for_rules(), named if record.gives else None)
        if write is not asked:
            declared = vocabulary_of(self.session, self.head).find(identity.predicate)
            if declared and not declared.exclusive:
                write = asked  # The fact may have been exclusive before it was declared otherwise.
        if write.valid_to is None and (end := self._default_end(write, command)):
            # Also if it is not exclusive, since a later declaration may make it so.
            lapses = end != FOREVER and bool(write.old or identity.shares_slot)
            write = write._replace(valid_to=end, lapses=lapses)
        if write is not asked:
            settled = {name: getattr(write, name) for name in ("exclusive", "valid_to", "lapses")}
            record = record._replace(**settled)
        events = self._decide(record, write, given)
        if not (waiting := self.write_model.decider.waiting) or write not in waiting:
            self.note(notes_on_write(self, command, record, write.start, events))
        return record

    def _claim_for(self, identity: Identity) -> ClaimRecord:
        claim, new_slot = self.contents.claim_for(identity)
        if new_slot:
            self.write_model.decider.adopt([claim.slot])
            if known := self.contents.spelled_otherwise(identity):
                self.note([note_on_spelling(identity, known)])
        return claim

    def claim(self, fact: str) -> Claim:
        """Return a loaded fact's claim, as the writes so far have worded it."""
        snapshot = self.write_model.decider.snapshots.get(fact)
        if wording := snapshot and snapshot.wording:
            self.contents.load(digests=[wording])
        return self.contents.claim(fact, wording)

    def carry(self, writes: Sequence[WriteRecord]) -> None:
        """Add the writes that a merge brings over, with their own times and actors."""
        for first in range(0, len(writes), _WRITES_PER_FLUSH):
            batch = writes[first : first + _WRITES_PER_FLUSH]
            self.contents.load_for(batch)
            self._make_room(slots := slots_of(batch))
            self.write_model.load_history(slots)
            self._load_wordings(slots)
            for write in batch:
                self._writes += 1
                record = write._replace(seq=self.commit.seq, n=self._writes)
                if record.gives:
                    self.lineage.refuse_if_blocked(record.fact, record.slot)
                self.contents.accept_for(record)
                self._decide(record, record.for_rules(), self.contents.value(write.wording) or {})

    def restate(self, restatements: Iterable[WriteRecord]) -> None:
        """Add `restate` and `alias` records. The events that they cause must have been added."""
        for each in restatements:
            self._writes += 1
            self._aliases |= each.op == "alias"
            own = {"actor": self.commit.actor, "said_at": self.commit.recorded_at}
            record = each._replace(
                seq=self.commit.seq, n=self._writes, **own if each.restates else {}
            )
            self.contents.accept_for(record)
            self._unhashed.append((record, []))
            if len(self._unhashed) >= _WRITES_PER_FLUSH:
                self.flush()
        self.flush()

    def add_event(self, event: EventRecord) -> None:
        """Number and hash an event. Those that no write caused must come before the first write."""
        self._events += 1
        event = EventRecord._make((event.seq, self._events, *event[2:]))
        self._seen(event)
        self._pending.events.append(self._hash.add(event))

    def as_it_stands(self) -> CommitRecord:
        """Return the open commit, with the format and hash that it has if nothing is added."""
        self._hash_decided_writes()
        return self.commit._replace(format=self._format, hash=self._hash.hex(self._format))

    def seal(self, key: str | None = None, fingerprint: str | None = None) -> CommitRecord:
        """Close the open commit under an idempotency `key`, if any, and move the head to it."""
        self._refuse_if_interrupted()
        commit = self.as_it_stands()
        self._pending.commits.append(hashed_line(commit))
        if key is not None:
            used = {"key": key, "seq": commit.seq, "fingerprint": fingerprint}
            self._pending.requests.append(canonical(used))
        self.head = self.head._replace(
            seq=commit.seq,
            hash=commit.hash,
            recorded_at=commit.recorded_at,
            has_reverts=self.head.has_reverts or bool(commit.reverts or commit.drops),
            closed=commit.closes,
        )
        if commit.reverts or commit.drops:
            follow_liveness(self.session, self.head, self.write_model.undone)
        declares = commit.basis and commit.step == STEP
        if declares or self._aliases or ((commit.reverts or commit.drops) and self.head.vocabulary):
            self.flush()
            self.head = renew_version(self.session, self.head)
        return commit

    def read_ahead(self, commands: Iterable[Command], *, to_keep: bool = False) -> None:
        """Read in a few queries what these commands would otherwise each read for itself.

        A slot's current periods serve only one write. With `to_keep`, a slot that is written again
        and again gets its full history, and other slots are dropped if too many writes are held.
        """
        vocabulary, model = vocabulary_of(self.session, self.head), self.write_model
        asked = [(each, vocabulary.respell(each.identity())) for each in commands if not each.named]
        slots = self.contents.look_up(identity for _, identity in asked)
        if to_keep:
            self._make_room(slots)
        expected, with_history = dict[str, Expected](), set[str]()
        for command, identity in asked if slots - model.decider.history.keys() else ():
            slot = self.contents.slot_of(identity)
            if slot is None or slot in model.decider.history:
                continue
            if command.op == "retract" or (
                to_keep and (slot in expected or slot in model.partly_loaded)
            ):
                with_history.add(slot)
            elif slot not in expected:
                claim, declared = self.contents.known(identity), vocabulary.find(command.predicate)
                times = command.valid_from, command.said_at, self.head.recorded_at
                rivals = (declared or command).exclusive or identity.whole_slot
                expected[slot] = Expected(
                    identity,
                    claim and claim.fact,
                    min(filter(None, times)),
                    rivals,
                    command.said_at,
                )
        expected = {slot: each for slot, each in expected.items() if slot not in with_history}
        model.load_history(with_history | model.read_ahead(expected))
        self._load_wordings(slots)

    def prefetch(self, commands: Sequence[Command]) -> None:
        """Between two lots of an import: read what the next needs, and drop what it does not."""
        self._said.clear()
        if self.contents.size() > _CACHED_CHARS:
            self.flush()
            self.contents.clear()
        self.read_ahead(commands, to_keep=True)
        self.flush(wait=False)  # Postgres stores the last lot while this one is decided.
        self.write_model.forget_current_periods()

    def _make_room(self, slots: set[str]) -> None:
        if sum(map(len, self.write_model.decider.history.values())) > _FOLDED_WRITES:
            self.keep_only(slots)

    def _load_wordings(self, slots: set[str]) -> None:
        """Fetch how the facts of `slots` are worded, if their claims are loaded."""
        decider, claims = self.write_model.decider, self.contents.claims
        folded = filter(None, map(decider.fold.slots.get, slots))
        facts = (fact for slot in folded for fact in slot.facts if fact in claims)
        snapshots = filter(None, map(decider.snapshots.get, facts))
        self.contents.load(digests=(each.wording for each in snapshots if each.wording))

    def keep_only(self, slots: Iterable[str]) -> None:
        """Store what is pending, and free the memory of all other slots."""
        if self.stores:  # Otherwise they could not be read again.
            self.write_model.keep_only(slots)

    def flush(self, *, wait: bool = True) -> None:
        """Send the pending records to Postgres. Without `wait`, errors surface later."""
        self._hash_decided_writes()
        if self.stores and (self._pending.has_log() or self.write_model.decider.changed):
            changes = canonical(self.write_model.take_changes())
            params = self.head.params(batch=self._pending.take(), changes=changes)
            (self.session.rows if wait else self.session.send)(_APPEND_AND_SAVE_MODEL, params)

    def _load(self, write: Write, inherits_from: ClaimRecord | None) -> Write:
        """Load what is needed of the write's slots, and return it with `exclusive` inherited."""
        model, decider = self.write_model, self.write_model.decider
        model.forget_current_periods(among=(slots := write.slots))
        missing = [slot for slot in slots if slot not in decider.history]
        beside = any(map(decider.history.get, slots))
        if missing and (needs_history(write) or beside or model.inherited(missing)):
            model.load_history(missing)
            missing = []
        since = min(write.start, write.said_at)
        if inherits_from:
            if missing:
                model.load_current_periods(
                    inherits_from.slot, inherits_from.fact, since, rivals=False
                )
            if decider.snapshots.get(inherits_from.fact, _UNSAID).exclusive:
                write = write._replace(exclusive=True)
        if missing:
            model.load_current_periods(
                write.slot, write.fact, since, rivals=write.exclusive or not write.fact
            )
        return write

    def _default_end(self, write: Write, command: Command) -> datetime | None:
        """Return the end that a type's lifetime gives the write, if it does.

        That is the type given, or else the fact's own if this write makes the fact hold again.
        """
        if write.fact is None or write.op not in ("remember", "supersede"):
            return None
        kind, decider = command.wording.get("type"), self.write_model.decider
        snapshot = decider.snapshots.get(write.fact)
        if kind is None and snapshot and snapshot.wording and "type" in snapshot.worded_at:
            self.contents.load(digests=[snapshot.wording])
            held = end_of(decider.fold.slot(write.slot).fact(write.fact).spans, write.said_at)
            kind = None if held else (self.contents.value(snapshot.wording) or {}).get("type")
        aging = self._types.get(kind or "")
        lifetime = aging and aging.lifetime
        return write.start + min(lifetime, FOREVER - write.start) if lifetime else None

    def _decide(
        self, record: WriteRecord, write: Write, given: dict[str, Any]
    ) -> list[EventRecord]:
        self.lineage.note_block(record)
        decider, fact = self.write_model.decider, record.fact
        before = decider.snapshots.get(fact) or _UNSAID
        wording, worded_at = before.wording, before.worded_at
        if given:
            self.contents.load(digests=[wording] if wording else [])
            current = self.contents.value(wording) or {}
            merged, worded_at = reword(current, worded_at, given, write.said_at)
            wording = self.contents.store(merged, self.contents.claims[fact].salt)
        reworded = wording != before.wording
        while (found := decider.decide(write, reworded=reworded)) is None:
            self.write_model.load_history(write.slots)
        if given:
            decider.snapshots[fact].wording, decider.snapshots[fact].worded_at = wording, worded_at
        self._unhashed.append((record, events := self._events_of(record, found)))
        if not decider.waiting:
            self._hash_decided_writes()
        if len(self._pending.writes) >= _WRITES_PER_FLUSH or self._pending.chars > MOST_CHARS:
            self.flush()
        return events

    def _events_of(self, write: WriteRecord, found: EventsByFact) -> list[EventRecord]:
        snapshots = self.write_model.decider.snapshots
        return [
            EventRecord(
                write.seq, 0, kind, cause, fact.slot.id, fact.id, spans, write.n, by and by.id,
                snapshots[fact.id].wording, snapshots[fact.id].ending,
            )
            for fact, effects in found.items()
            for kind, spans, cause, by in effects
        ]  # fmt: skip

    def _hash_decided_writes(self) -> None:
        """Number and hash the decided writes and their events, first settling any late ones."""
        decider = self.write_model.decider
        settled = (
            {write.n: found for write, found in decider.settle().items()} if decider.waiting else {}
        )
        for write, events in self._unhashed:
            if write.blocks and not write.restates:
                self.note(notes_on_block(self, write))
            self._seen(write)
            self._format = max(self._format, write.format)
            self._pending.writes.append(self._hash.add(write))
            for event in events or self._events_of(write, settled.get(write.n, {})):
                self.add_event(event)
        self._unhashed.clear()

    def _store_once(self, field: str, said: Any) -> str | None:
        """Store a source, message or basis, once a commit, under a salt of its own.

        Equal texts in two fields are stored apart, since an erasure may take only one of them.
        """
        if said is None:
            return None
        last, body = self._last_said.get(field, (None, ""))
        if last is not said:  # Many writes in a row may share one large source.
            self._last_said[field] = said, (body := canonical(said))
        if (field, body) not in self._said:
            self._said[field, body] = self.contents.store(said, new_id())
        return self._said[field, body]

    def _refuse_if_interrupted(self) -> None:
        if self._interrupted:
            raise cut_short()


class Rehearsal(Writer):
    """Decides a commit without the lock, and stores nothing. Its session should be a snapshot."""

    stores = False

    def _open(self, address: BranchRef) -> Head:
        return read_head(self.session, address)


def cut_short() -> EverwasError:
    """Return the error for a commit in which an earlier call was interrupted."""
    return EverwasError("an earlier call in this commit was cut short; nothing was stored")
