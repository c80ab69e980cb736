"""Build the Markdown pages of an export, as a pure function of the commits so far.

There are pages for each subject, a timeline by month, and indexes. Every page and folder is bounded
in size, and a fact never moves between pages, so the work for one commit does not grow with the
history.
"""

import hashlib
import re
import unicodedata
from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime

from ....ledger.base.disk_cache import DiskCache
from ....ledger.base.times import BEGINNING, format_timestamp, parse_timestamp
from ....ledger.format.records import EventRecord
from ....ledger.model.results import Claim, periods_of
from ....ledger.rules.intervals import Spans
from ....ledger.rules.state import Ending
from ....ledger.store.heads import BranchRef
from .markdown import CommitSummary, escape, fact_lines, timeline_entry
from .wording import count, time_text

NO_SUBJECT = "Facts with no subject"
NOTHING = "Nothing holds at any time."
FOLDERS = ("subjects", "timeline")
_FACTS_A_PAGE = 200
_PERIODS_A_FACT = 200
_PAGES_A_FOLDER = 500
_TIMELINE_CHARS = 32_000

# A line's predicate, the start of its period, and its text. Pages are sorted in that order.
_Line = tuple[str, str, str]


@dataclass(eq=False)
class _Page:
    """One page of a subject. `lines` holds the rendered lines of each fact, by the fact's id."""

    path: str
    title: str
    lines: dict[str, list[_Line]] = field(default_factory=dict)  # By fact.

    def text(self) -> str:
        lines = sorted(line for lines in self.lines.values() for line in lines)
        body = "\n".join(line for *_, line in lines) or NOTHING
        return f"# {self.title}\n\n{body}\n"


def _pack_fact(fact: tuple[str, Spans]) -> tuple[str, list[tuple[str, str]]]:
    return fact[0], [(format_timestamp(start), format_timestamp(end)) for start, end in fact[1]]


def _unpack_fact(packed: tuple[str, list[tuple[str, str]]]) -> tuple[str, Spans]:
    return packed[0], [(parse_timestamp(start), parse_timestamp(end)) for start, end in packed[1]]


class Pages:
    """The current text of every page of an export, updated one commit at a time."""

    def __init__(self, address: BranchRef) -> None:
        self._address = address
        self._imported_at: datetime | None = None
        # For each fact, the path of its page and the periods in which it holds.
        self._facts: MutableMapping[str, tuple[str, Spans]] = DiskCache(
            20_000, _pack_fact, _unpack_fact
        )
        # For each subject, the paths of its pages.
        self._subjects: MutableMapping[str, tuple[str, ...]] = DiskCache(20_000)
        # For each folder, the path and title of each of its pages.
        self._folders: list[tuple[tuple[str, str], ...]] = [()]
        self._pages: MutableMapping[str, _Page] = DiskCache(2_000, vars, lambda kept: _Page(**kept))
        self._timeline: MutableMapping[str, str] = DiskCache(10)
        self._month, self._part = "", 0
        # In a fork, the ids of the facts and the paths of the pages that it has copied.
        self._copied: set[str] | None = None

    def fork(self) -> "Pages":
        """Return a copy-on-write view of these pages, for rendering a branch.

        The view is valid only until another commit is added to the original.
        """
        other = copy(self)
        other._facts, other._pages = ChainMap({}, self._facts), ChainMap({}, self._pages)
        other._subjects, other._timeline = (
            ChainMap({}, self._subjects),
            ChainMap({}, self._timeline),
        )
        other._folders, other._copied = self._folders.copy(), set()
        return other

    def add_entry(self, summary: CommitSummary) -> set[str]:
        """Put the next commit on the timeline, and return the paths that this changes."""
        if summary.commit.seq != 1:
            return {self._extend_timeline(summary)}
        self._imported_at = summary.commit.imported_at
        return {self._extend_timeline(summary), "index.md"}

    def add_events(self, events: Iterable[tuple[EventRecord, Claim]]) -> set[str]:
        """Apply events, each with its fact, to the pages, and return the paths that change."""
        changed, latest = set[str](), dict[str, tuple[str, Spans, Claim, Ending | None]]()
        for event, claim in events:
            if claim.erased:
                continue
            path, spans = self._facts.get(claim.id) or self._assign_page(claim, changed)
            if self._needs_copy(claim.id):
                self._facts[claim.id] = path, (spans := spans.copy())
            event.apply_to(spans)
            latest[claim.id] = path, spans, claim, event.ending
        for path, spans, claim, ending in latest.values():
            if (lines := _render_fact(claim, spans, ending)) != self._pages[path].lines[claim.id]:
                self._writable_page(path).lines[claim.id] = lines
                changed.add(path)
        return changed

    def paths(self) -> list[str]:
        """List the paths of all indexes, subjects' pages and timeline pages."""
        return [*map(_index_path, range(len(self._folders))), *self._pages, *self._timeline]

    def text(self, path: str) -> str:
        """Render the page at `path`."""
        if page := self._pages.get(path):
            return page.text()
        if path in self._timeline:
            return self._timeline[path]
        return self._render_index(0 if path == "index.md" else int(path.split("/")[1]) - 1)

    def _needs_copy(self, key: str) -> bool:
        """Return whether a fork must copy this fact or page now, before first changing it."""
        if self._copied is None or key in self._copied:
            return False
        self._copied.add(key)
        return True

    def _writable_page(self, path: str) -> _Page:
        if self._needs_copy(path):
            self._pages[path] = replace(self._pages[path], lines=self._pages[path].lines.copy())
        return self._pages[path]

    def _assign_page(self, claim: Claim, changed: set[str]) -> tuple[str, Spans]:
        """Assign a new fact to its subject's last page, starting a new page if that one is full."""
        subject = claim.subject
        pages = self._subjects.get(subject or "", ())
        if not pages or len(self._pages[pages[-1]].lines) >= _FACTS_A_PAGE:
            if len(self._folders[-1]) >= _PAGES_A_FOLDER:
                self._folders.append(())
                changed.add("index.md")
            folder = len(self._folders) - 1
            title = NO_SUBJECT if subject is None else escape(subject)
            title += f" (page {len(pages) + 1})" if pages else ""
            page = _Page(self._free_path(folder, subject, len(pages) + 1), title)
            self._pages[page.path] = page
            self._folders[-1] += ((page.path, title),)
            self._subjects[subject or ""] = pages = (*pages, page.path)
            changed |= {page.path, _index_path(folder)}
        self._writable_page(pages[-1]).lines[claim.id] = []
        self._facts[claim.id] = place = pages[-1], Spans()
        return place

    def _free_path(self, folder: int, subject: str | None, part: int) -> str:
        """Choose an unused path for a new page of `subject`.

        The name is lower-case ASCII with a digest, so it is valid and distinct on any file system.
        """
        letters = unicodedata.normalize("NFKD", subject or "no subject").encode("ascii", "ignore")
        slug = "-".join(re.findall("[a-z0-9]+", letters.decode().lower()))[:40].strip("-")
        digest = hashlib.sha256((subject or "").encode()).hexdigest()
        inside = f"subjects/{folder + 1}" if folder else "subjects"
        suffix = f"_{part:03}" if part > 1 else ""
        paths = (f"{inside}/{slug or 'subject'}-{digest[:n]}{suffix}.md" for n in range(6, 65))
        return next(path for path in paths if path not in self._pages)

    def _extend_timeline(self, summary: CommitSummary) -> str:
        """Append a commit's entry to the timeline, and return the path of the page that took it."""
        month = summary.commit.recorded_at.isoformat()[:7]
        if month != self._month:
            self._month, self._part = month, 1
        elif len(self._timeline[self._timeline_path()]) > _TIMELINE_CHARS:
            self._part += 1
        path = self._timeline_path()
        self._timeline[path] = self._timeline.get(path, f"# {month}\n") + timeline_entry(summary)
        return path

    def _timeline_path(self) -> str:
        return f"timeline/{self._month}{f'_{self._part:04}' if self._part > 1 else ''}.md"

    def _render_index(self, folder: int) -> str:
        pages = sorted(self._folders[folder], key=lambda page: (page[1].casefold(), page[0]))
        links = [f"- [{title}]({p.rpartition('/')[2] if folder else p})" for p, title in pages]
        if folder:
            return "\n".join([f"# Subjects, folder {folder + 1}", "", *links, ""])
        lines = [
            f"# {escape(self._address.scope)}",
            "",
            "An everwas memory, with one Git commit for each commit of its ledger. A subject's",
            "page has a line for each period in which a fact holds. The [timeline](timeline)",
            "tells who changed what, and on what words. `everwas verify DIR` checks all of it",
            "against the hash chain in `verify/`. Times are UTC.",
        ]
        if self._imported_at:
            lines += (
                "",
                f"Imported on {time_text(self._imported_at)}: earlier times are the file's own.",
            )
        lines += "", "## Subjects", "", *links
        more = range(1, len(self._folders))
        lines += (f"- [More subjects, folder {n + 1}]({_index_path(n)})" for n in more)
        return "\n".join([*lines, ""])


def is_export_path(path: str) -> bool:
    """Return whether `path` belongs to the export. People may keep their own files elsewhere."""
    return path.split("/")[0] in (*FOLDERS, "verify", "index.md", ".gitattributes")


def _index_path(folder: int) -> str:
    return f"subjects/{folder + 1}/index.md" if folder else "index.md"


def _render_fact(claim: Claim, spans: Spans, ending: Ending | None) -> list[_Line]:
    """Render the latest periods of a fact, with a note if earlier ones are left out."""
    predicate, shown = claim.predicate or "", spans[-_PERIODS_A_FACT:]
    texts = fact_lines(claim, periods_of(shown), ending)
    lines = [
        (predicate, format_timestamp(start), text)
        for (start, _), text in zip(shown, texts, strict=True)
    ]
    if earlier := len(spans) - len(shown):
        note = f"- `{claim.short_id}` has {count(earlier, 'earlier period')}, not listed"
        lines.append((predicate, format_timestamp(BEGINNING), note))
    return lines
