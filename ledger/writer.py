"""Appending to a branch under its scope's lock."""

import gc
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from .aging import Aging, Types
from .batch import MOST_CHARS
from .database import Session
from .errors import Conflict, EverwasError, InvalidInput, Overtaken
from .heads import Address, lock_head, peek_head
from .limits import MAX_WRITES
from .lines import CommitHash, hashed_line
from .new_contents import NewContents
from .records import FORMAT, ClaimRecord, CommitRecord, EventRecord, WriteRecord, new_id
from .requests import Envelope, Request
from .rules.desk import FactTip, digs, reword
from .rules.effects import Found
from .rules.spans import end_of
from .rules.state import Write
from .slots import expect_unchanged, slots_of
from .times import FOREVER, TICK
from .tip import Tip
from .values import canonical
from .vocabulary import vocabulary_of

_PENDING_WRITES = 2_000
_FOLDED_WRITES = 30_000
_CACHED_CHARS = 16_000_000

_APPEND = """
SELECT everwas.append(%(scope)s, %(branch)s, %(batch)s::jsonb),
       everwas.save_tip(%(scope)s, %(branch)s, %(tip)s::jsonb)
"""
_APPEND_IN_TURN = """
SELECT everwas.append_in_turn(%(scope)s, %(branch)s, %(turn)s, %(batch)s::jsonb, %(tip)s::jsonb)
"""


class Writer:
    """Takes the lock, then makes commits: `begin`, any number of `write`s, `seal`.

    Records go to the database in batches, and the last ones on `flush`. They count once the
    session commits. Each is also shown to `seen`, in hash order.

    Without the `lock` it makes one commit, in one `flush`, and raises `Overtaken` if it cannot.
    """

    def __init__(
        self,
        session: Session,
        address: Address,
        types: Types | None = None,
        seen: Callable[[WriteRecord | EventRecord], object] = lambda record: None,
        *,
        lock: bool = True,
    ) -> None:
        self.session = session
        self.head, self._turn = (
            (lock_head(session, address), None) if lock else peek_head(session, address)
        )
        self.contents = NewContents(session, self.head)
        self.tip = Tip(session, self.head, self.contents, self.flush)
        self._pending = self.contents.unsaved
        self._said: dict[str, str | None] = {}
        self._types = types or {}
        self._seen = seen
        self._held: list[tuple[WriteRecord, list[EventRecord]]] = []
        self._torn = False

    def begin(
        self,
        envelope: Envelope,
        recorded_at: datetime | None = None,
        imported_at: datetime | None = None,
    ) -> None:
        if self.head.closed:
            raise Conflict(f"this branch was {self.head.closed}, and takes no more commits")
        self._said.clear()
        self.commit = CommitRecord(
            seq=self.head.seq + 1,
            recorded_at=recorded_at or max(self.head.now, self.head.recorded_at + TICK),
            actor=envelope.actor,
            format=FORMAT,
            parent=self.head.hash,
            step=envelope.step,
            message=self._keep(envelope.message),
            source=self._keep(envelope.source),
            basis=self._keep(envelope.basis),
            imported_at=imported_at,
        )
        self._hash = CommitHash(self.commit)
        self._writes = self._events = 0

    @property
    def is_full(self) -> bool:
        return self._writes >= MAX_WRITES

    def mark(self, **fields: Any) -> None:
        """Say what the commit reverts, merges, closes or erases, before anything is added to it."""
        self.commit = self.commit._replace(**fields)
        self._hash = CommitHash(self.commit)

    def cite(self, source: str) -> None:
        """Give the commit, and writes with the same source, one that is stored already."""
        self.contents.load(digests=[source])
        self._said[self.contents.contents[source].body] = source
        self.mark(source=source)

    def write(self, request: Request, unchanged_since: int | None = None) -> WriteRecord:
        """Decide one write. If it is refused, the commit is as it was and can go on."""
        self._check_whole()
        if self.is_full:
            raise InvalidInput(f"too many writes for one commit; the limit is {MAX_WRITES:,}")
        said_at, valid_to = request.dates(self.commit.recorded_at)
        named = self.contents.find(request.named) if request.named else None
        meant = named and self.contents.identity(named.fact)
        vocabulary = vocabulary_of(self.session, self.head)
        request = vocabulary.apply(request, meant)
        identity = request.identity(meant)
        if meant:  # The id may be that of a twin on another branch.
            self.contents.look_up([meant, identity])
            named = self.contents.claim_for(meant)[0]
        if unchanged_since is not None:
            slots = self.contents.look_up([identity]) | ({named.slot} if named else set())
            expect_unchanged(self.session, self.head, slots, unchanged_since)
        claim, new_slot = self.contents.claim_for(identity)

        self._torn = True
        if new_slot:
            self.tip.desk.adopt([claim.slot])
        old = named if request.op in ("supersede", "correct") else None
        given = request.given_wording()
        self._writes += 1
        record = WriteRecord(
            seq=self.commit.seq,
            n=self._writes,
            op=request.op,
            said_at=said_at,
            slot=claim.slot,
            fact=claim.fact,
            claim=claim.digest,
            actor=request.actor,
            valid_from=request.valid_from,
            valid_to=valid_to,
            old=old and old.fact,
            old_slot=old.slot if old and old.slot != claim.slot else None,
            whole_slot=identity.whole_slot,
            exclusive=request.exclusive,
            wording=self.contents.store(given or None, claim.salt),
            message=self._keep(request.message),
            source=self._keep(request.source),
            basis=self._keep(request.basis),
        )
        inherits_from = named if request.op not in ("end", "retract") else None
        write = self._load(asked := record.for_rules(), inherits_from)
        if (declared := vocabulary.find(identity.predicate)) and not declared.exclusive:
            write = asked  # The fact may have been exclusive before it was declared otherwise.
        if write.valid_to is None and (end := self._default_end(write, request)):
            write = write._replace(valid_to=end)
        if write is not asked:
            record = record._replace(exclusive=write.exclusive, valid_to=write.valid_to)
        self._decide(record, write, given)
        self._torn = False
        return record

    def carry(self, writes: Sequence[WriteRecord]) -> None:
        """Add writes from another commit, just as they were said there."""
        for first in range(0, len(writes), _PENDING_WRITES):
            batch = writes[first : first + _PENDING_WRITES]
            self.contents.load_for(batch)
            self.prefetch_slots(slots_of(batch))
            for write in batch:
                self._writes += 1
                record = write._replace(seq=self.commit.seq, n=self._writes)
                self._decide(record, record.for_rules(), self.contents.value(write.wording) or {})

    def add_event(self, event: EventRecord) -> None:
        """Number and hash an event. Those that no write caused must come before the first write."""
        self._events += 1
        event = EventRecord(event.seq, self._events, *event[2:])
        self._seen(event)
        self._pending.events.append(self._hash.add(event))

    def seal(self, key: str | None = None, fingerprint: str | None = None) -> CommitRecord:
        self._check_whole()
        self._release()
        commit = self.commit._replace(hash=self._hash.hex())
        self._pending.commits.append(hashed_line(commit))
        if key is not None:
            request = {"key": key, "seq": commit.seq, "fingerprint": fingerprint}
            self._pending.requests.append(canonical(request))
        self.head = self.head._replace(
            seq=commit.seq,
            hash=commit.hash,
            recorded_at=commit.recorded_at,
            has_reverts=self.head.has_reverts or bool(commit.reverts or commit.drops),
            closed=commit.closes,
        )
        return commit

    def prefetch(self, requests: Sequence[Request]) -> None:
        """Read in a few queries what these writes will need, and let go of what they will not."""
        self._said.clear()
        if self.contents.size() > _CACHED_CHARS:
            self.flush()
            self.contents.clear()
        slots = self.contents.look_up(r.identity() for r in requests if not r.named)
        self.prefetch_slots(slots)
        self.flush(wait=False)  # Postgres stores the last lot while this one is decided.

    def prefetch_slots(self, slots: set[str]) -> None:
        desk = self.tip.desk
        if sum(map(len, desk.history.values())) > _FOLDED_WRITES:
            self.tip.keep_only(slots)
            gc.collect()  # A fold is all cycles, and would linger until the next was as large.
        self.tip.load_whole(slots)
        tips = (desk.tips.get(fact) for fact in self.contents.claims)
        self.contents.load(digests=(tip.wording for tip in tips if tip and tip.wording))

    def flush(self, *, wait: bool = True) -> None:
        self._release()
        if self._turn is not None and not self._pending.commits:
            raise Overtaken
        if not self._pending.has_log() and not self.tip.desk.changed:
            return
        tip = canonical(self.tip.take_changes())
        params = self.head.params(batch=self._pending.take(), tip=tip, turn=self._turn)
        if self._turn is None:
            (self.session.rows if wait else self.session.send)(_APPEND, params)
        elif self.session.store(_APPEND_IN_TURN, params) != [(True,)]:
            raise Overtaken("by another writer")

    def _load(self, write: Write, inherits_from: ClaimRecord | None) -> Write:
        """Bring the write's slots to the desk, and settle whether it is exclusive."""
        tip, desk = self.tip, self.tip.desk
        tip.clear_surfaces(among=write.slots)
        missing = [slot for slot in write.slots if slot not in desk.history]
        beside = any(desk.history.get(slot) for slot in write.slots)
        if missing and (digs(write) or beside or tip.inherited(missing)):
            tip.load_whole(missing)
            missing = []
        since = min(write.start, write.said_at)
        if inherits_from:
            if missing:
                tip.load_surface(inherits_from.slot, inherits_from.fact, since, rivals=False)
            if desk.tips.get(inherits_from.fact, FactTip()).exclusive:
                write = write._replace(exclusive=True)
        if missing:
            tip.load_surface(
                write.slot, write.fact, since, rivals=write.exclusive or not write.fact
            )
        return write

    def _default_end(self, write: Write, request: Request) -> datetime | None:
        """The lifetime of the type given, or of the fact's own if this makes it hold again."""
        if write.fact is None or write.op not in ("remember", "supersede"):
            return None
        kind, desk = request.wording.get("type"), self.tip.desk
        tip = desk.tips.get(write.fact)
        if kind is None and tip and tip.wording and "type" in tip.worded_at:
            self.contents.load(digests=[tip.wording])
            held = end_of(desk.fold.slot(write.slot).fact(write.fact).spans, write.said_at)
            kind = None if held else (self.contents.value(tip.wording) or {}).get("type")
        lifetime = self._types.get(kind or "", Aging()).lifetime
        return write.start + min(lifetime, FOREVER - write.start) if lifetime else None

    def _decide(self, record: WriteRecord, write: Write, given: dict[str, Any]) -> None:
        desk, fact = self.tip.desk, record.fact
        before = desk.tips.get(fact) or FactTip()
        wording, worded_at = before.wording, before.worded_at
        if given:
            self.contents.load(digests=[wording] if wording else [])
            current = self.contents.value(wording) or {}
            merged, worded_at = reword(current, worded_at, given, write.said_at)
            wording = self.contents.store(merged, self.contents.claims[fact].salt)
        reworded = wording != before.wording
        while (found := desk.decide(write, reworded=reworded)) is None:
            self.tip.load_whole(write.slots)
        if given:
            desk.tips[fact].wording, desk.tips[fact].worded_at = wording, worded_at
        self._held.append((record, self._events_of(record, found)))
        if not desk.waiting:
            self._release()
        if len(self._pending.writes) >= _PENDING_WRITES or self._pending.chars > MOST_CHARS:
            self.flush()

    def _events_of(self, write: WriteRecord, found: Found) -> list[EventRecord]:
        tips = self.tip.desk.tips
        return [
            EventRecord(
                seq=write.seq,
                n=0,
                kind=effect.kind,
                cause=effect.cause,
                slot=fact.slot.id,
                fact=fact.id,
                spans=effect.spans,
                write=write.n,
                by=effect.by and effect.by.id,
                wording=tips[fact.id].wording,
                ending=tips[fact.id].ending,
            )
            for fact, effects in found.items()
            for effect in effects
        ]

    def _release(self) -> None:
        """Number and hash the held writes and their events. They are held while one is waiting."""
        desk = self.tip.desk
        settled = {write.n: found for write, found in desk.settle().items()} if desk.waiting else {}
        for write, events in self._held:
            self._seen(write)
            self._pending.writes.append(self._hash.add(write))
            for event in events or self._events_of(write, settled.get(write.n, {})):
                self.add_event(event)
        self._held.clear()

    def _keep(self, said: Any) -> str | None:
        """Store a source or message, once a commit, under a salt of its own."""
        if said is None:
            return None
        body = canonical(said)
        if body not in self._said:
            self._said[body] = self.contents.store(said, new_id())
        return self._said[body]

    def _check_whole(self) -> None:
        if self._torn:
            raise EverwasError("an earlier write in this commit was cut short; nothing was stored")
