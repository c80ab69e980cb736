"""Results as the short lines of text that a model gets from a tool."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from ...ledger.base.display import as_text, printable
from ...ledger.base.read_notes import collecting_notes, tell
from ...ledger.base.times import format_short
from ...ledger.model import rendering
from ...ledger.model.results import Event, Fact, Receipt
from ...ledger.queries.diff import Change

MAX_LINES = 100


def with_notes(tool: Callable[..., str]) -> Callable[..., str]:
    """Put the notes that are told during a call at the end of its answer."""

    @wraps(tool)
    def call(*arguments: Any, **keywords: Any) -> str:
        with collecting_notes() as notes:
            answer = tool(*arguments, **keywords)
        return "\n".join([answer, *(printable(f"Note: {note}.") for note in notes)])

    return call


def tell_all(notes: list[str]) -> None:
    """Add a result's notes to the end of the tool's answer."""
    for note in notes:
        tell(note)


def fact_line(fact: Fact) -> str:
    """A fact on one line, with its short id, status and periods."""
    when = rendering.periods_text(fact.periods) or "at no time"
    text = rendering.clip(rendering.line_text(fact), 1_500)
    return f"[{fact.short_id}] {text} ({fact.status}, {when})"


def _change(change: Change | Event) -> str:
    text = rendering.clip(rendering.line_text(change.fact), 300)
    words = change.quote or (change.source and as_text(change.source))
    parts = [
        f"{change.kind} [{change.fact.short_id}] {text}",
        rendering.periods_text(change.periods),
        change.kind in ("superseded", "invalidated")
        and change.by
        and f"replaced by [{change.by.short_id}]",
        f"by {change.actor} on {format_short(change.recorded_at)}",
        words and f"source: {rendering.clip(words, 300)}",
    ]
    return "; ".join(str(part) for part in parts if part)


def receipt(done: Receipt) -> str:
    """What a write stored or proposed, and the events that it caused."""
    stored = (
        f"Proposed as {done.proposal}; it counts once it is accepted."
        if done.proposal
        else f"Stored as commit {done.seq}."
    )
    tell_all(done.notes)
    return listing(stored, done.events, "It changed nothing.")


def listing(heading: str, changes: Sequence[Change | Event], if_none: str) -> str:
    """The heading and the first changes, a line each, with a count of those that are left out."""
    lines = [_change(change) for change in changes[: MAX_LINES - 1]] or [if_none]
    more = [f"and {len(changes) - len(lines):,} more lines"] if len(changes) > len(lines) else []
    return "\n".join(map(printable, [heading, *lines, *more]))
