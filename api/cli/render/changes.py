"""How diffs, commits and the log look in a terminal."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ....ledger.model import rendering
from ....ledger.model.results import Claim, Commit, Event, Origin, Receipt, Write
from ....ledger.queries.diff import Change, Diff, Supersession
from .facts import CLAIM_CHARS, claim_parts, claim_text, origin_parts, said, successor, wording
from .terminal import Line, Part, indented, line, notes

MARGIN = 15
MARKS = {
    "created": ("+", "green"),
    "asserted": ("+", "green"),
    "reconfirmed": ("=", "cyan"),
    "invalidated": ("-", "red"),
    "superseded": ("-", "red"),
    "retracted": ("-", "red"),
}
_LOSS_REASONS = {
    "end": "ended",
    "retract": "retracted as never true",
    "correct": "corrected",
    "revert": "reverted",
    "late_arrival": "displaced by a late arrival",
}
_GAIN_REASONS = {
    "retract": "back, now that what displaced it is retracted",
    "correct": "as a correction",
    "revert": "back after a revert",
    "late_arrival": "because of a late arrival",
}
_LONG_CHARS = 100


def mark(kind: str) -> list[Part]:
    """The margin that names a kind of change, such as `+ CREATED`."""
    sign, colour = MARKS[kind]
    return [(f"{sign} {kind.upper()}".ljust(MARGIN), f"bold {colour}")]


def effect(change: Change | Event) -> list[Part]:
    """The time that a change gained or lost, and why."""
    when = rendering.periods_text(change.periods)
    other = change.by and f"{successor(change.fact, change.by)} ({change.by.short_id})"
    if isinstance(change, Change) and change.only_at_start:
        reasons = [when, "as this commit is only on the starting side"]
    elif change.kind == "reconfirmed":
        reworded = {"correct": "reworded", "revert": "reworded by a revert"}.get(change.cause)
        reasons = [when and f"now also {when}", reworded]
    elif MARKS[change.kind][0] == "+":
        reasons = [when + (f", up to {other}" if other else ""), _GAIN_REASONS.get(change.cause)]
    elif other and change.cause not in ("end", "retract"):
        reasons = [
            when,
            f"{'corrected to' if change.cause == 'correct' else 'superseded by'} {other}",
        ]
    else:
        reasons = [when, _LOSS_REASONS.get(change.cause, "displaced")]
    text = " · ".join(filter(None, reasons))
    marks = [
        change.retroactive and "retroactive",
        change.inferred and f"inferred: {change.inferred}",
    ]
    flagged = " · ".join(mark for mark in marks if mark)
    return (
        [text, " · " if text and flagged else None, (flagged, "bold yellow")]
        if text or flagged
        else []
    )


def changes(listed: Sequence[Change]) -> Iterator[Line]:
    """A list of changes, under a heading for each commit and source."""
    heading = above = None
    for change in listed:
        if heading != _heading_key(change):
            yield from _next_heading(change, heading, [line()])
            heading = _heading_key(change)
        # Further periods of the same fact go under its one line.
        again, above = (
            above == (heading, change.kind, change.fact),
            (heading, change.kind, change.fact),
        )
        yield from (
            [indented(MARGIN, *effect(change))] if again and change.periods else _change(change)
        )
        if change.previous_text:
            yield from text_diff(change.previous_text, change.fact.text, MARGIN)


def diff(found: Diff) -> Iterator[Line]:
    """A diff's changes, its supersessions, and a line of counts."""
    yield from changes(found.changes)
    if found.supersessions:
        yield from (line(), line(("SUPERSESSIONS", "bold")))
        for replaced in found.supersessions:
            yield from _supersession(replaced)
    window = (f"  after #{found.start}, up to #{found.end}", "dim")
    if not found:
        yield line("No changes", window)
        return
    counts = [
        f"{len(getattr(found, kind)):,} {kind}"
        for kind in ("created", "invalidated", "reconfirmed")
    ]
    if retroactive := sum(change.retroactive for change in found.changes):
        counts[-1] += f" ({retroactive:,} retroactive)"
    yield from (
        line(),
        line(
            (f"{rendering.count(len(found.changes), 'change')}: ", "bold"),
            ", ".join(counts),
            window,
        ),
    )


def commit(made: Commit) -> Iterator[Line]:
    """A commit's events, write by write, and the writes that changed nothing."""
    events: dict[int | None, list[Event]] = defaultdict(list)
    for event in made.events:
        events[event.write].append(event)
    heading = None
    if (act := rendering.act(made)) or not made.writes:
        yield from _heading(made, made.hash)
        yield indented(
            2, (act or ("changes nothing" if made.source is None else "stores this source"), "bold")
        )
        heading = made.seq, made.actor, made.recorded_at, made.message, made.source, None
        for event in events[None]:
            yield from _change(event)
    for write in made.writes:
        if heading != _heading_key(write):
            yield from _next_heading(write, heading, [], made.hash)
            heading = _heading_key(write)
        for event in events[write.n]:
            yield from _change(event)
        if not events[write.n]:
            yield Line([request_text(write)], [("· NO CHANGE".ljust(MARGIN), "dim")])


def log(commits: Sequence[Commit]) -> Iterator[Line]:
    """Several commits, with a blank line between them."""
    for number, made in enumerate(commits):
        yield from [line()] if number else []
        yield from commit(made)
    if not commits:
        yield line("No commits")


def logs(found: Mapping[str, Sequence[Commit]]) -> Iterator[Line]:
    """The commits of several scopes, each under its scope's name."""
    for scope, commits in found.items():
        yield from (line((scope, "bold underline")), *log(commits), line())
    total = rendering.count(sum(map(len, found.values())), "commit")
    yield line((f"{total} in {rendering.count(len(found), 'scope')}", "bold"))


def receipt(made: Receipt) -> Iterator[Line]:
    """A write's commit, whether it was a repeat or a proposal, and its notes."""
    yield from commit(made)
    if made.repeated:
        yield line(("Already stored under this key; nothing was added.", "dim"))
    if made.proposal:
        yield line(
            "Proposed as ", (made.proposal, "bold"), "; `everwas proposals` lists those open."
        )
    yield from notes(made.notes)


def request_text(write: Write, limit: int = CLAIM_CHARS) -> str:
    """What a write asked for: its operation and its claim."""
    claim = rendering.arrow(write.fact, "*") if write.whole_slot else claim_text(write.fact, limit)
    return f"{write.op} {claim}"


def text_diff(old: str, new: str, indent: int) -> Iterator[Line]:
    """Compare two texts line by line, or sentence by sentence if neither has a line break."""
    pattern = r"\r?\n" if "\n" in old + new else r"(?<=[.!?;])\s+|(?<=[。！？])"  # noqa: RUF001
    styles = {"+": "green", "-": "red", " ": "dim"}
    hunks = list(difflib.unified_diff(re.split(pattern, old), re.split(pattern, new), n=2))
    for text in hunks[3:]:
        if text[0] == "@":
            yield indented(indent, ("  …", "dim"))
        else:
            yield Line(
                [(text[1:], styles[text[0]])], [" " * indent, (f"{text[0]} ", styles[text[0]])]
            )


def long_text_diff(old: Claim, new: Claim, indent: int) -> Iterator[Line]:
    """Compare the objects or texts of two claims, if they are too long to compare by eye."""
    for pair in ((old.object, new.object), (old.text, new.text)):
        texts = [text for text in pair if isinstance(text, str)]
        if len(set(texts)) == 2 and any("\n" in text or len(text) > _LONG_CHARS for text in texts):
            yield from text_diff(texts[0], texts[1], indent)
            return


def _heading_key(origin: Origin) -> tuple[object, ...]:
    """Consecutive changes with the same key share one heading."""
    return origin.seq, origin.actor, origin.said_at, origin.message, origin.source, origin.quote


def _next_heading(
    origin: Origin, above: tuple[object, ...] | None, gap: list[Line], commit_hash: str = ""
) -> Iterator[Line]:
    """A new heading, or only the new quote if the commit and actor are those `above`."""
    if above and above[:2] == _heading_key(origin)[:2] and origin.quote:
        yield from said(replace(origin, message=None), 2)
    else:
        yield from gap if above else []
        yield from _heading(origin, commit_hash)


def _heading(origin: Origin | Commit, commit_hash: str = "") -> Iterator[Line]:
    yield line(*origin_parts(origin), (f"  {commit_hash[:8]}", "dim"))
    yield from said(origin, 2)


def _change(change: Change | Event) -> Iterator[Line]:
    yield Line(claim_parts(change.fact), mark(change.kind))
    reworded = isinstance(change, Change) and change.previous
    if MARKS[change.kind][0] == "+" or change.cause == "correct" or reworded:
        yield from wording(change.fact, MARGIN)
    if parts := effect(change):
        yield indented(MARGIN, *parts)


def _supersession(replaced: Supersession) -> Iterator[Line]:
    old, new = replaced.old, replaced.new
    where = f"  #{replaced.seq} {replaced.step or ''}"
    ids = f"  {old.short_id} ⇒ {new.short_id}"
    lines = list(long_text_diff(old, new, 4))
    before = rendering.arrow(old, rendering.clip(" ".join(rendering.value_text(old).split()), 60))
    yield indented(
        2, (before, "red"), " ⇒ ", (successor(old, new), "green"), (ids, "yellow"), (where, "dim")
    )
    yield from lines
