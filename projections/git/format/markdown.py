"""Render the lines of an export's pages, and its Git commit messages.

Users' text is escaped, so that it can never act as Markdown or as a Git trailer.
"""

import re
from collections import Counter

from ....ledger.format.records import EventRecord, LogRecord, WriteRecord
from ....ledger.model.results import Claim, Commit, Event, Link, Period
from ....ledger.rules.state import Ending
from ....ledger.store.contents import ContentCache
from ....ledger.store.hydration import assemble
from . import wording

_PREMISES_SHOWN = 10
_EVENTS_SHOWN = 40
_SOURCES_SHOWN = 10
_SOURCE_CHARS = 2_000

# An underscore between letters or digits is not markup, and predicates are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$_](?<![^\W_]_(?=[^\W_]))")


def escape(text: str) -> str:
    """Escape `text` as one line of Markdown that displays exactly that text.

    The result is not safe at the start of a line, where it could begin a list.
    """
    return wording.one_line(_MARKUP.sub(_backslashed, text)).replace("·", "&middot;")


def _backslashed(match: re.Match[str]) -> str:
    return "\\" + match[0]


def fact_lines(claim: Claim, periods: list[Period], ending: Ending | None) -> list[str]:
    """Render a fact as one line for each period, so that `git blame` names each period's commit."""
    statement = [_statement(claim)]
    if text := wording.added_text(claim):
        statement.append(f"“{escape(text)}”")
    period_texts = [wording.period_text(period) for period in periods]
    if period_texts and ending not in (None, "expired"):
        period_texts[-1] += f", then {ending}"
    extras = [escape(detail) for detail in wording.details(claim)]
    return [
        "- " + " · ".join([*statement, when, *extras, f"`{claim.short_id}`"])
        for when in period_texts
    ]


class CommitSummary:
    """What the timeline and the Git commit message need to know about one ledger commit.

    A large commit is added in parts, and only a bounded sample of it is kept.

    Attributes:
        commit: A sample of the first part, which has the commit's metadata.
        writes: The number of writes in all parts.
        kinds: The number of events of each kind.
        events: The first few events.
        actors: The actors of the writes.
    """

    commit: Commit

    def __init__(self) -> None:
        self.writes = 0
        self.kinds: Counter[str] = Counter()
        self.events: list[Event] = []
        self.actors: set[str] = set()
        self._quotes: dict[str, None] = {}
        self._sources: dict[str, None] = {}

    def add(self, records: list[LogRecord], cache: ContentCache) -> None:
        """Add the next part of the commit: its own record, and then more of those in it."""
        [part] = assemble(_sample(records, _EVENTS_SHOWN - len(self.events)), cache)
        self.commit = self.commit if self.writes or self.kinds else part
        self.writes += sum(isinstance(each, WriteRecord) and _is_said(each) for each in records)
        self.kinds.update(each.kind for each in records if isinstance(each, EventRecord))
        self.events += part.events[: _EVENTS_SHOWN - len(self.events)]
        self.actors.update(write.actor for write in part.writes)
        for origin in (part, *part.writes):
            quote = getattr(origin, "quote", None)
            for kept, text in ((self._quotes, quote), (self._sources, origin.source)):
                if text and len(kept) < _SOURCES_SHOWN:
                    kept[wording.json_text(text)] = None

    @property
    def sources(self) -> list[str]:
        """The first few quotes of the commit or, if it has none, its first few sources."""
        return [wording.clip(source, _SOURCE_CHARS) for source in self._quotes or self._sources]


def _is_said(write: WriteRecord) -> bool:
    return write.op not in ("restate", "alias")


def _sample(records: list[LogRecord], events: int) -> list[LogRecord]:
    """Leave out the records after the first `events` events that add nothing to a summary."""
    sample, origins, is_full = list[LogRecord](), set[object](), False
    for record in records:
        if isinstance(record, WriteRecord):
            # The events of one write are worded by each other, so they stay together.
            is_full, origin = events <= 0, (record.actor, record.source, record.basis)
            if not is_full or not _is_said(record) or origin not in origins:
                sample.append(record)
            if _is_said(record):
                origins.add(origin)
        elif not is_full:
            sample.append(record)
            events -= isinstance(record, EventRecord)
    return sample


def timeline_entry(summary: CommitSummary) -> str:
    """Render a commit's section of the timeline."""
    commit = summary.commit
    title = [
        f"\\#{commit.seq}",
        wording.time_text(commit.recorded_at),
        commit.step and escape(commit.step),
    ]
    lines = ["", "## " + " · ".join(filter(None, title)), "", f"By {escape(commit.actor)}."]
    if commit.message:
        lines[-1] += f" “{escape(wording.clip(commit.message, _SOURCE_CHARS))}”"
    if act := wording.action(commit):
        lines += "", f"This {escape(act)}."
    if others := sorted(summary.actors - {commit.actor}):
        lines += "", f"With writes by {escape(wording.clip(', '.join(others), _SOURCE_CHARS))}."
    for source in summary.sources:
        lines += "", f"> “{escape(source)}”"
    lines += "", *map(_event_line, summary.events)
    if (more := summary.kinds.total() - len(summary.events)) > 0:
        lines.append(f"- and {wording.count(more, 'more event')}")
    if not summary.kinds:
        lines.append("Nothing changed.")
    return "\n".join(lines) + "\n"


def commit_message(summary: CommitSummary) -> str:
    """Render the Git commit message, which ends in trailers that name the ledger commit.

    Every line of users' text starts with a label or with `>`, so that none can pass for a trailer.
    """
    commit, kinds = summary.commit, summary.kinds
    if commit.message and commit.message.strip():
        subject = commit.message.strip().splitlines()[0]
    elif act := wording.action(commit):
        subject = act
    elif len(commit.writes) == summary.writes == 1:
        write = commit.writes[0]
        subject = f"{write.op} {wording.arrow(write.fact, whole_slot=write.whole_slot)}"
    else:
        subject = ", ".join(f"{n:,} {kind}" for kind, n in sorted(kinds.items())) or "no change"
    label = f"[{commit.step}]" if commit.step else f"[#{commit.seq}]"
    paragraphs = [wording.one_line(f"{label} {wording.clip(subject, 100)}")]
    for source in summary.sources:
        paragraphs.append("\n".join(f"> {wording.one_line(line)}" for line in source.splitlines()))
    paragraphs.append(f"Everwas-Seq: {commit.seq}\nEverwas-Hash: {commit.hash}\n")
    return "\n\n".join(paragraphs)


def _statement(claim: Claim) -> str:
    value = escape(wording.value_text(claim))
    if claim.predicate:
        return f"**{escape(claim.predicate)}** {value}"
    return value if wording.shown_by_text(claim) else f"→ {value}"


def _event_line(event: Event) -> str:
    subject = f"{escape(event.fact.subject)} " if event.fact.subject else ""
    parts = [f"{event.kind}: {subject}{_brief_statement(event.fact)}"]
    if event.periods:
        parts.append(wording.periods_text(event.periods))
    if event.kind == "superseded" and event.by:
        parts.append(f"by {_brief_statement(event.by)}")
    elif event.cause != "remember":
        parts.append(f"cause: {event.cause.replace('_', ' ')}")
    if event.inferred:
        parts.append(f"inferred: {escape(event.inferred)}")
    if event.derived_from:
        parts.append(f"derived from {_premises(event.derived_from)}")
    if event.run:
        parts.append(f"run: {escape(event.run)}")
    return "- " + " · ".join([*parts, f"`{event.fact.short_id}`"])


def _premises(links: list[Link]) -> str:
    """Name each premise by its id. Only ids are in the log, so the export stands by itself."""
    named = [
        f"`{link.fact_id[:8]}`" + (f" of the scope `{link.scope_id[:8]}`" if link.scope_id else "")
        for link in links[:_PREMISES_SHOWN]
    ]
    more = len(links) - len(named)
    return ", ".join(named) + (f" and {more:,} more" if more else "")


def _brief_statement(claim: Claim) -> str:
    value = escape(wording.clip(wording.value_text(claim), 200))
    return f"**{escape(claim.predicate)}** {value}" if claim.predicate else value
