"""Reverting: folding slots again without some of their writes, and recording the difference."""

from collections import defaultdict
from dataclasses import dataclass, field

from .diff import Diff, diff
from .draft import Draft
from .liveness import Revert, Undone, flipped, read_reverts, undone_by
from .records import EventRecord, WriteRecord
from .rules.desk import FactTip
from .rules.effects import effects_of_revert, ending_from_fold
from .rules.spans import Net, common
from .slots import slots_of
from .sources import drawn_from, follow_liveness
from .spelling import orphaned, respell_gains
from .times import FOREVER
from .words import Fact, Receipt, fact_of, periods_of, status_at
from .writer import Writer

_SLOTS_AT_ONCE = 2_000


@dataclass(frozen=True)
class Survivor:
    """A fact that a reverted write gave, and that stays because `actors` said it too."""

    fact: Fact
    actors: list[str] = field(hash=False)


@dataclass(frozen=True, kw_only=True)
class Outcome(Receipt):
    """The commit that a revert, restore or merge made, or in a `dry_run` would have made."""

    diff: Diff = field(hash=False)
    survivors: list[Survivor] = field(hash=False)
    dry_run: bool


def conclude(draft: Draft, survivors: list[Survivor], *, dry_run: bool) -> Outcome:
    """Finish the commit. A dry run is the real thing, rolled back."""
    if draft.writer.head.vocabulary and not draft.repeats:
        respell_gains(draft.writer, draft.gained())
    receipt, session = draft.finish(even_if_empty=True), draft.writer.session
    assert receipt is not None
    changes = diff(session, draft.writer.head, receipt.seq - 1, receipt.seq)
    if dry_run:
        session.rollback()
    return Outcome(**vars(receipt), diff=changes, survivors=survivors, dry_run=dry_run)


def revert(writer: Writer, undoes: Undone) -> list[Survivor]:
    """Make the open commit, which must be empty so far, undo these and what came of them."""
    session, head, tip = writer.session, writer.head, writer.tip
    undoes.include(drawn_from(session, head, undoes))
    reverts = read_reverts(session, head)
    before, after = undone_by(reverts), undone_by([*reverts, Revert(writer.commit.seq, undoes)])
    if head.vocabulary:
        orphans = orphaned(writer, flipped(session, head, before, after), after)
        undoes.include(orphans)
        after.include(orphans)
    writer.mark(**undoes.marks())
    turned: dict[str, list[WriteRecord]] = defaultdict(list)
    for write in flipped(session, head, before, after):
        turned[write.slot].append(write)

    # Undoing the last commits, and nothing else, goes back to a state that the log has seen.
    [(first, stop), *_] = undoes.commits or [(0, 0)]
    back_to = first - 1 if stop == head.seq + 1 and not undoes.writes else 0

    survivors: list[Survivor] = []
    slots, done = list(turned), set[str]()
    for first in range(0, len(slots), _SLOTS_AT_ONCE):
        batch = set(slots[first : first + _SLOTS_AT_ONCE]) - done
        # The tip has the state before, once a branch has made its own from what it inherits.
        tip.keep_only(())
        tip.undone = before
        tip.load_whole(tip.inherited(batch))
        tip.keep_only(())
        tip.undone = after
        writes = tip.load_whole(batch)
        group = slots_of(writes)
        done |= group
        own = [write for slot in group for write in turned.get(slot, ())]
        live = after.live(writes)
        _record(writer, group, live, own, back_to)
        gone = [write for write in own if write.gives and after.has(write.seq, write.n)]
        survivors += _survivors(writer, gone, live)
    tip.undone = after
    follow_liveness(session, head, after)
    return survivors


def _record(
    writer: Writer,
    slots: set[str],
    live: list[WriteRecord],
    turned: list[WriteRecord],
    back_to: int,
) -> None:
    tip, desk = writer.tip, writer.tip.desk
    moved = tip.outdated(sorted(slots))
    facts = {write.fact: write.slot for write in turned}
    facts |= {fact.id: fact.slot.id for fact in moved}
    facts |= {write.old: write.old_slot or write.slot for write in turned if write.old}
    was = {fact: desk.tips.get(fact, FactTip()) for fact in facts}
    tip.derive(facts, live)
    known = tip.endings(facts, back_to) if back_to else {}
    for fact_id, slot in facts.items():
        fact, before, now = desk.fold.slot(slot).fact(fact_id), was[fact_id], desk.tips.get(fact_id)
        # A fact that nobody says any more is still shown in the words that it last had.
        wording = (now or before).wording
        effects = effects_of_revert(
            fact, moved.get(fact, Net()), reworded=wording != before.wording
        )
        ending = known.get(fact_id, ending_from_fold(fact)) if effects else before.ending
        if now:
            now.ending = ending
        for kind, spans, cause, by in effects:
            writer.add_event(
                EventRecord(
                    *(writer.commit.seq, 0, kind, cause, slot, fact_id, spans),
                    by=by and by.id,
                    wording=wording,
                    ending=ending,
                )
            )


def _survivors(writer: Writer, gone: list[WriteRecord], live: list[WriteRecord]) -> list[Survivor]:
    desk = writer.tip.desk
    staying = {
        write.fact: spans
        for write in gone
        if (spans := desk.fold.slot(write.slot).fact(write.fact).spans)
        and common(spans, [(write.for_rules().start, write.valid_to or FOREVER)])
    }
    actors: dict[str, set[str]] = defaultdict(set)
    for write in live:
        if write.gives and write.fact in staying:
            actors[write.fact].add(write.actor)
    writer.contents.load(staying, filter(None, (desk.tips[fact].wording for fact in staying)))
    found: list[Survivor] = []
    for fact, spans in staying.items():
        if fact in writer.contents.erased:
            continue
        status = status_at(writer.commit.recorded_at, spans, desk.tips[fact].ending)
        claim = writer.contents.claim(fact, desk.tips[fact].wording)
        found.append(Survivor(fact_of(claim, status, periods_of(spans)), sorted(actors[fact])))
    return found
