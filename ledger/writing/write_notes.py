"""The notes on a receipt: where a write did what the rules say, and its caller may expect else."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from ..base.display import excerpt
from ..base.times import BEGINNING, FOREVER, TICK, format_short
from ..format.records import EventRecord, WriteRecord
from ..model.commands import Command
from ..model.identity import Identity
from ..model.rendering import one_line
from ..model.results import Claim
from ..queries.points import is_built_in
from ..queries.succession import successor_of
from ..rules.events import LOSSES
from ..rules.intervals import Spans, end_of
from ..store.declarations import STEP

if TYPE_CHECKING:
    from .writer import Writer

MOST_NOTES = 20
_MORE = "there is more to note, which is left out"


def add_note(notes: list[str], note: str) -> None:
    """Add a note once, up to a number that a person would still read."""
    note = note if len(notes) < MOST_NOTES else _MORE
    notes += [] if note in notes else [note]


def notes_on_step(step: str | None) -> list[str]:
    if step is not None and is_built_in(step):
        return [
            f"as a point, {excerpt(step)} keeps its built-in meaning; "
            f"name this step as {excerpt('step:' + step)}"
        ]
    if step == STEP:
        return [f"declarations have the step {excerpt(STEP)} too; revert this by its number"]
    return []


def notes_on_command(command: Command, identity: Identity) -> list[str]:
    """Return the notes that follow from the command alone, without reading the ledger."""
    if command.exclusive and not identity.shares_slot:
        others = " but the fact that it names" if command.op != "remember" else ""
        return [
            f"exclusive needs both a subject and a predicate, so this displaced nothing{others}"
        ]
    return []


def note_on_spelling(given: Identity, known: Identity) -> str:
    """Return the note for a new slot whose name is spelled nearly as a known one."""
    if given.subject != known.subject:
        return (
            f"{excerpt(given.subject)} is a new subject, apart from {excerpt(known.subject)}, "
            "which this scope has already; subjects compare exactly, until an alias joins them"
        )
    return (
        f"{excerpt(given.predicate)} is a new predicate of {excerpt(given.subject)}, apart from "
        f"{excerpt(known.predicate)}; to make them one, declare it"
    )


def notes_on_write(
    writer: Writer, command: Command, write: WriteRecord, start: datetime, events: list[EventRecord]
) -> Iterator[str]:
    """Yield the notes for a write from `start` on that has just been decided, and gave `events`."""
    if not write.gives:
        if not events:
            held = "nothing in that slot held" if write.whole_slot else "that did not hold"
            when = "from then on" if write.op == "end" else "at any time that it names"
            yield f"this {write.op} changed nothing, as {held} {when}"
        return
    spans = writer.write_model.decider.fold.slot(write.slot).fact(write.fact).spans
    if write.op != "correct":
        yield from _on_dates(command, write, start, spans, events)
    if write.old and write.old != write.fact:
        yield from _on_wording_left_behind(writer, command, write)
        if not any(event.fact == write.old and event.kind in LOSSES for event in events):
            yield _on_nothing_replaced(writer, write, events)


def notes_on_block(writer: Writer, block: WriteRecord) -> Iterator[str]:
    """Yield a note if a live block, whose slot is folded, has not taken its fact away.

    A retraction takes only what was said before it. A merge, a revert or a `said_at` can put one
    before a write that it would have refused.
    """
    spans = writer.write_model.decider.fold.slot(block.slot).fact(block.fact).spans
    if any(end > writer.commit.recorded_at for _, end in spans):
        yield (
            f"fact {block.fact[:8]} is blocked but still holds, as it was said after that "
            "retraction; retract it again"
        )


def _on_dates(
    command: Command, write: WriteRecord, start: datetime, spans: Spans, events: list[EventRecord]
) -> Iterator[str]:
    fact = write.fact[:8]
    if not spans or spans[-1][1] <= start:
        yield f"fact {fact} gained no time, as what was said later overrides this write"
    if (command.valid_to or command.ttl) and write.valid_to and end_of(spans, write.valid_to):
        yield (
            f"fact {fact} already held past {format_short(write.valid_to)}, and {write.op} never "
            "shortens a fact; use end"
        )
    said_again = next((event for event in events if event.kind == "reconfirmed"), None)
    end = (said_again and end_of(spans, start)) or FOREVER
    if said_again and not said_again.spans and not write.valid_to and end != FOREVER:
        yield f"fact {fact} still ends at {format_short(end)}; valid_to='forever' lifts that"
    if said_again and command.valid_from and start > BEGINNING and end_of(spans, start - TICK):
        yield (
            f"fact {fact} already held before {format_short(start)}, and {write.op} never shortens "
            "a fact; retract the earlier range"
        )
    if write.lapses and write.valid_to and any(event.kind in LOSSES for event in events):
        yield (
            f"fact {fact} expires at {format_short(write.valid_to)} because of its type, and "
            "what it replaced will not come back then; for that, give a ttl"
        )


def _on_wording_left_behind(writer: Writer, command: Command, write: WriteRecord) -> Iterator[str]:
    old, new = writer.claim(str(write.old)), writer.claim(write.fact)
    had = (name for name in ("type", "confidence", "metadata") if _has(old, name))
    lost = [name for name in had if not _has(new, name) and name not in command.wording]
    lost += (
        ["object"] if write.op == "correct" and _has(old, "object") > _has(new, "object") else []
    )
    if lost:
        listed = " or ".join(filter(None, [", ".join(lost[:-1]), lost[-1]]))
        yield (
            f"the new fact {new.short_id} does not have the {listed} of {old.short_id}; "
            f"{write.op} keeps only what is given again"
        )


def _has(claim: Claim, name: str) -> bool:
    return bool(claim.metadata) if name == "metadata" else getattr(claim, name) is not None


def _on_nothing_replaced(writer: Writer, write: WriteRecord, events: list[EventRecord]) -> str:
    old = str(write.old)
    if write.op == "correct":
        return f"fact {old[:8]} held at no time, so its correction gained none; use remember"
    gone = f"fact {old[:8]} no longer held, so it lost nothing"
    writer.flush()
    successor = successor_of(writer.session, writer.head, old, write.for_rules().start, write)
    if successor is None:
        return gone
    displaced = any(event.fact == successor.id and event.kind in LOSSES for event in events)
    return (
        f"{gone}; {successor.short_id} ({one_line(successor)}) had taken "
        f"its place, and {'this write displaced that' if displaced else 'now both hold'}"
    )
