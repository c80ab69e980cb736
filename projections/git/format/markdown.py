"""The lines of an export's pages, and its commit messages. What people said stays plain text."""

import re
from collections import Counter

from ....ledger.model.results import Claim, Commit, Event, Period
from ....ledger.rules.state import Ending
from . import wording

_EVENTS_SHOWN = 40
_SOURCES_SHOWN = 10
_SOURCE_CHARS = 2_000

# An underscore between letters or digits is not markup, and predicates are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])")


def escape(text: str) -> str:
    """`text` as one line of Markdown that shows just that text, wherever it is not at the start."""
    return wording.one_line(_MARKUP.sub(r"\\\g<0>", text)).replace("·", "&middot;")


def fact_lines(claim: Claim, periods: list[Period], ending: Ending | None) -> list[str]:
    """One line a period, so that `git blame` names the commit behind each."""
    said = [_statement(claim)]
    if text := wording.added_text(claim):
        said.append(f"“{escape(text)}”")
    whens = [wording.period_text(period) for period in periods]
    if whens and ending not in (None, "expired"):
        whens[-1] += f", then {ending}"
    extras = [escape(detail) for detail in wording.details(claim)]
    return ["- " + " · ".join([*said, when, *extras, f"`{claim.short_id}`"]) for when in whens]


class CommitSummary:
    """What is told of a commit, gathered from it a part at a time. `commit` is the first part."""

    commit: Commit

    def __init__(self) -> None:
        self.writes = 0
        self.kinds: Counter[str] = Counter()
        self.events: list[Event] = []
        self.actors: set[str] = set()
        self._quotes: dict[str, None] = {}
        self._sources: dict[str, None] = {}

    def add(self, part: Commit) -> None:
        self.commit = self.commit if self.writes or self.kinds else part
        self.writes += len(part.writes)
        self.kinds.update(event.kind for event in part.events)
        self.events += part.events[: _EVENTS_SHOWN - len(self.events)]
        self.actors.update(write.actor for write in part.writes)
        for origin in (part, *part.writes):
            quote = getattr(origin, "quote", None)
            for kept, said in ((self._quotes, quote), (self._sources, origin.source)):
                if said and len(kept) < _SOURCES_SHOWN:
                    kept[wording.json_text(said)] = None

    @property
    def sources(self) -> list[str]:
        return [wording.clip(source, _SOURCE_CHARS) for source in self._quotes or self._sources]


def timeline_entry(gist: CommitSummary) -> str:
    commit = gist.commit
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
    if others := sorted(gist.actors - {commit.actor}):
        lines += "", f"With writes by {escape(wording.clip(', '.join(others), _SOURCE_CHARS))}."
    for source in gist.sources:
        lines += "", f"> “{escape(source)}”"
    lines += "", *map(_event_line, gist.events)
    if (more := gist.kinds.total() - len(gist.events)) > 0:
        lines.append(f"- and {wording.count(more, 'more event')}")
    if not gist.kinds:
        lines.append("Nothing changed.")
    return "\n".join(lines) + "\n"


def commit_message(gist: CommitSummary) -> str:
    """Each of the user's lines starts with a mark, so that none can pass for a trailer."""
    commit, kinds = gist.commit, gist.kinds
    if commit.message and commit.message.strip():
        summary = commit.message.strip().splitlines()[0]
    elif act := wording.action(commit):
        summary = act
    elif len(commit.writes) == gist.writes == 1:
        write = commit.writes[0]
        summary = f"{write.op} {wording.arrow(write.fact, whole_slot=write.whole_slot)}"
    else:
        summary = ", ".join(f"{n:,} {kind}" for kind, n in sorted(kinds.items())) or "no change"
    label = f"[{commit.step}]" if commit.step else f"[#{commit.seq}]"
    paragraphs = [wording.one_line(f"{label} {wording.clip(summary, 100)}")]
    for source in gist.sources:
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
    return "- " + " · ".join([*parts, f"`{event.fact.short_id}`"])


def _brief_statement(claim: Claim) -> str:
    value = escape(wording.clip(wording.value_text(claim), 200))
    return f"**{escape(claim.predicate)}** {value}" if claim.predicate else value
