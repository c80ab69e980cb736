"""Reverting, declaring and aliasing: folding slots again, and recording the difference as events.

None changes an earlier record. A revert lists the commits that no longer count, and a declaration
or an alias adds restatements (`respelling.py`). The slots that this touches are then folded from
their writes, and compared with the write model.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..base.display import excerpt
from ..base.times import FOREVER
from ..format.records import EventRecord, WriteRecord
from ..model.predicates import Predicate, Vocabulary
from ..model.results import Fact, fact_of
from ..rules.decider import FactSnapshot
from ..rules.events import Cause, Effect, effects_of_revert, ending_from_fold
from ..rules.intervals import Net, common, end_of
from ..rules.state import Ending, FactState
from ..store.aliases import links_in, live_entities, read_links
from ..store.declarations import Declaration, live_vocabulary, read_declarations
from ..store.extraction_queue import drawn_from
from ..store.reverts import (
    CommitSet,
    Revert,
    as_restated,
    liveness_changes,
    read_reverts,
    undone_by,
)
from ..store.slots import linked_writes, slots_of
from ..writing.write_notes import notes_on_block
from ..writing.writer import Writer
from .aliasing import names_touched, notes_on_joined, notes_on_turned
from .respelling import (
    Speller,
    holding,
    note_on_displaced,
    orphaned,
    restatements,
    slots_naming,
    slots_with,
)

_SLOTS_AT_ONCE = 2_000


@dataclass(frozen=True)
class Survivor:
    """A fact that a reverted write gave, and that stays because others said it too.

    Attributes:
        fact: The fact, as the revert leaves it.
        actors: Those whose writes of it still count.
    """

    fact: Fact
    actors: list[str] = field(hash=False)


@dataclass
class Consequences:
    """What a commit does besides its events. `terms` are the rest of what its effect covers."""

    survivors: list[Survivor] = field(default_factory=list)
    terms: list[Any] = field(default_factory=list)


def revert(writer: Writer, undoes: CommitSet, aliases: Sequence[WriteRecord] = ()) -> Consequences:
    """Make the open commit undo these commits and writes, and what was extracted from them.

    The commit must be empty so far. `undoes` gains whatever else has to go with it. A merge also
    gives the `aliases` that it carries, since the slots can be folded only once in a commit.
    """
    session, head = writer.session, writer.head
    undoes.include(drawn_from(session, head, undoes))
    reverts = [*read_reverts(session, head), Revert(writer.commit.seq, undoes)]
    before, after = writer.write_model.undone, undone_by(reverts)
    turned, restated, done = liveness_changes(session, head, before, after), [], Consequences()
    if head.vocabulary or aliases:
        if orphans := orphaned(session, head, writer.contents, slots_of(turned), after):
            undoes.include(orphans)
            after.include(orphans)
            turned = liveness_changes(session, head, before, after)
        declarations = read_declarations(session, head)
        changed = [each for each in declarations if before.has(each.seq) != after.has(each.seq)]
        if changed:
            live_vocabulary(declarations, after).refuse_shared_spellings()
        for seq, _, predicate in changed:
            verb = "undoes" if after.has(seq) else "brings back"
            writer.note([f"this {verb} the declaration of {excerpt(predicate.name)} in #{seq}"])
            done.terms.append([verb, seq])
        # A declaration also takes away the aliases that an earlier one of the same name had.
        names = Vocabulary(each.predicate for each in changed)
        affected = (each.predicate for each in declarations if names.find(each.predicate.name))
        slots = slots_of(turned) | slots_with(session, head, affected)
        links = read_links(session, head)
        flipped = [k for k in links if before.has(k.seq, k.n) != after.has(k.seq, k.n)]
        writer.note(notes_on_turned(flipped, after))
        done.terms += ([link.seq, link.n, after.has(link.seq, link.n)] for link in flipped)
        added = links_in(aliases, writer.contents)
        speller = Speller(declarations, reverts, [*links, *added])
        renamed = names_touched([*flipped, *added], live_entities(links, before), speller.entities)
        slots |= slots_naming(session, head, renamed)
        restated = list(restatements(session, head, writer.contents, speller, slots))
    writer.mark(**undoes.marks())

    # Undoing the last commits, and nothing else, goes back to a state that the log has seen.
    [(first, stop), *_] = undoes.commits or [(0, 0)]
    back_to = first - 1 if stop == head.seq + 1 and not undoes.writes and not aliases else 0
    refolding = _Refolding(writer, after, turned, restated, "revert", back_to)
    refolding.run()
    writer.restate(aliases)
    writer.note(note_on_displaced(writer.contents, refolding.displaced))
    done.survivors = refolding.survivors
    return done


def declare(writer: Writer, predicate: Predicate) -> Consequences:
    """Apply the declaration that the open commit makes to all the branch's earlier writes."""
    session, head = writer.session, writer.head
    new = Declaration(writer.commit.seq, writer.commit.recorded_at, predicate)
    declarations = [*read_declarations(session, head), new]
    live_vocabulary(declarations, writer.write_model.undone).refuse_shared_spellings()
    speller = Speller(declarations, read_reverts(session, head), read_links(session, head))
    slots = slots_with(session, head, [predicate])
    restated = list(restatements(session, head, writer.contents, speller, slots))
    refolding = _Refolding(writer, writer.write_model.undone, [], restated, "correct")
    refolding.run()
    writer.note(note_on_displaced(writer.contents, refolding.displaced))
    return Consequences(terms=[vars(predicate)])


def join(writer: Writer, aliases: Sequence[WriteRecord]) -> Consequences:
    """Add `alias` records to the open commit, and apply them to the branch's earlier writes."""
    session, head, dead = writer.session, writer.head, writer.write_model.undone
    links, added = read_links(session, head), links_in(aliases, writer.contents)
    speller = Speller(
        read_declarations(session, head), read_reverts(session, head), [*links, *added]
    )
    before = live_entities(links, dead)
    slots = slots_naming(session, head, names_touched(added, before, speller.entities))
    restated = list(restatements(session, head, writer.contents, speller, slots))
    refolding = _Refolding(writer, dead, [], restated, "correct")
    refolding.run()
    writer.restate(aliases)
    writer.note(notes_on_joined(added, before, speller.entities))
    writer.note(note_on_displaced(writer.contents, refolding.displaced, by_alias=True))
    names = {speller.entities.name_of(link.name.text) for link in added} - {None}
    return Consequences(terms=[speller.entities.names_of(name) for name in sorted(names)])


class _Refolding:
    """Folds again the slots of the writes that are `turned` on or off, and of those `restated`.

    What is `dead` does not count from here on. If the state that this leads to is that of an
    earlier commit, that is `back_to`.
    """

    def __init__(
        self,
        writer: Writer,
        dead: CommitSet,
        turned: list[WriteRecord],
        restated: list[WriteRecord],
        cause: Cause,
        back_to: int = 0,
    ) -> None:
        self._writer = writer
        self._dead = dead
        self._turned = turned
        # Numbered so that they come after any earlier restatement. The writer numbers them again.
        self._restated = [r._replace(seq=writer.commit.seq, n=n) for n, r in enumerate(restated)]
        self._cause: Cause = cause
        self._back_to = back_to
        self._touched = {write.position for write in turned} | {r.target for r in restated}
        self._restated_in: dict[str, list[WriteRecord]] = defaultdict(list)
        for record in self._restated:
            for slot in slots_of([record]):
                self._restated_in[slot].append(record)
        self.survivors: list[Survivor] = []
        self.displaced: list[str] = []  # The facts that held, and under a declaration do not.

    def run(self) -> None:
        writer = self._writer
        slots = list(dict.fromkeys(write.slot for write in (*self._turned, *self._restated)))
        done = set[str]()
        for first in range(0, len(slots), _SLOTS_AT_ONCE):
            if batch := set(slots[first : first + _SLOTS_AT_ONCE]) - done:
                writer.keep_only(())
                done |= self._refold(batch)
        writer.write_model.undone = self._dead
        writer.restate(self._restated)

    def _refold(self, slots: set[str]) -> set[str]:
        """Record the events of `slots` and of those linked to them, and return all of these."""
        writer, model = self._writer, self._writer.write_model
        while True:
            stored = linked_writes(writer.session, writer.head, slots)
            slots = slots | slots_of(stored)
            restated = {record for slot in slots for record in self._restated_in.get(slot, ())}
            if slots_of(restated) <= slots:
                break
            slots |= slots_of(restated)
        records = [*stored, *sorted(restated)]
        live = self._dead.live(records)
        moved = model.refold(slots, stored, live)
        writes = [w for w in as_restated(records) if w.position in self._touched]
        former = [w for w in as_restated(stored) if w.position in self._touched] if restated else []
        respelled = {str(record.old): record.fact for record in sorted(restated)}
        self._record([*former, *writes], moved, live, respelled)
        if self._cause == "revert":
            self._find_displaced(former, moved, live)
        touched = {write.fact for write in writes}
        for block in (w for w in live if w.blocks and w.fact in touched):
            writer.note(notes_on_block(writer, block))
        gone = [w for w in writes if w.gives and self._dead.has(*w.position)]
        turned = [write for write in gone if not model.undone.has(*write.position)]
        self.survivors += _survivors(writer, turned, live)
        return slots

    def _find_displaced(
        self, former: list[WriteRecord], moved: dict[FactState, Net], live: list[WriteRecord]
    ) -> None:
        """List the facts that a revert displaces by making other writes exclusive.

        That happens when it brings a declaration back, or touches a slot that format 1 left with
        several values under one.
        """
        was = {write.position: write.exclusive for write in former}
        if any(write.exclusive and was.get(write.position) is False for write in live):
            moment = self._writer.commit.recorded_at
            plain = (w._replace(exclusive=was.get(w.position, w.exclusive)) for w in live)
            held = holding(plain, moment).keys() - holding(live, moment).keys()
            self.displaced += (fact.id for fact in moved if fact.id in held)

    def _record(
        self,
        touched: list[WriteRecord],
        moved: dict[FactState, Net],
        live: list[WriteRecord],
        respelled: dict[str, str],
    ) -> None:
        writer, model, decider = (
            self._writer,
            self._writer.write_model,
            self._writer.write_model.decider,
        )
        facts = {fact.id: fact.slot.id for fact in moved}
        facts = {write.fact: write.slot for write in touched} | facts
        facts |= {write.old: write.old_slot or write.slot for write in touched if write.old}
        was = {fact: decider.snapshots.get(fact, FactSnapshot()) for fact in facts}
        model.derive(facts, live)
        known = model.endings(facts, self._back_to) if self._back_to else {}
        states = {fact: decider.fold.slot(slot).fact(fact) for fact, slot in facts.items()}
        for fact_id, fact in states.items():
            before, now = was[fact_id], decider.snapshots.get(fact_id)
            # A fact that nobody says any more is still shown in the words that it last had.
            wording, net = (now or before).wording, moved.get(fact, Net())
            effects = effects_of_revert(fact, net, reworded=wording != before.wording)
            if fact_id in respelled and fact_id in writer.contents.erased:
                effects = []  # It has only followed its slot, and no read shows it.
            ending = known.get(fact_id, ending_from_fold(fact)) if effects else before.ending
            if self._cause == "correct" and effects:
                heir = states[respelled.get(fact_id, fact_id)]
                moment = writer.commit.recorded_at
                if end_of(net.lost, moment) and not end_of(heir.spans, moment):
                    self.displaced.append(fact_id)
                if heir is not fact and net.lost:
                    effects, ending = (
                        [Effect("superseded", net.lost, "correct", heir)],
                        "superseded",
                    )
            if now:
                now.ending = ending
            self._add_events(fact, effects, wording, ending)

    def _add_events(
        self, fact: FactState, effects: Iterable[Effect], wording: str | None, ending: Ending | None
    ) -> None:
        for kind, spans, _, by in effects:
            self._writer.add_event(
                EventRecord(
                    *(self._writer.commit.seq, 0, kind, self._cause, fact.slot.id, fact.id, spans),
                    by=by and by.id,
                    wording=wording,
                    ending=ending,
                )
            )


def _survivors(writer: Writer, gone: list[WriteRecord], live: list[WriteRecord]) -> list[Survivor]:
    decider = writer.write_model.decider
    staying = {
        write.fact: spans
        for write in gone
        if (spans := decider.fold.slot(write.slot).fact(write.fact).spans)
        and common(spans, [(write.for_rules().start, write.valid_to or FOREVER)])
    }
    actors: dict[str, set[str]] = defaultdict(set)
    for write in live:
        if write.gives and write.fact in staying:
            actors[write.fact].add(write.actor)
    writer.contents.load(
        staying, filter(None, (decider.snapshots[fact].wording for fact in staying))
    )
    found: list[Survivor] = []
    for fact, spans in staying.items():
        if fact in writer.contents.erased:
            continue
        snapshot, moment = decider.snapshots[fact], writer.commit.recorded_at
        claim = writer.contents.claim(fact, snapshot.wording)
        stays = fact_of(writer.head.scope_name, claim, spans, snapshot.ending, moment)
        found.append(Survivor(stays, sorted(actors[fact])))
    return found
