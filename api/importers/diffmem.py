"""A Git repository of Markdown, as DiffMem keeps one. Each bullet or paragraph is a fact."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ...ledger.values import printable
from ...projections.git.repository import Repository
from .entries import Earlier, Entry, Found, Said, Skipped, Store, moment

_CANNOT_TELL = [
    "Markdown does not say when a line was true, or whether an edit is a change or a correction",
    "a commit does not record a line being said again",
]
_REWRITTEN = "a line was replaced by a similar one under the same heading"
_REMOVED = "the line was removed, which is taken as its end"
_REWRITTEN_AWAY = "the commit that had this line is no longer in the history"
_PIN = "[ALWAYS_LOAD]"
_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_BULLET = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s+")
_NOTHING = re.compile(r"[-*_=]{3,}|/START|/END|```\w*|")
_ALIKE = 0.6
_MOST_COMPARED = 50


class _Line(NamedTuple):
    subject: str
    predicate: str | None
    text: str


_Lines = dict[_Line, dict[str, Any]]  # With the metadata of each.


def store(folder: Path) -> Store:
    return Store("markdown", lambda earlier: _read(Repository(folder), earlier), _CANNOT_TELL)


def _read(repository: Repository, earlier: Earlier) -> Found:
    form = "--format=%H%x00%an%x00%ct%x00%B"
    log = repository.git("log", "-z", "--first-parent", "--reverse", form, "HEAD", "--")
    files: dict[str, _Lines] = {}
    first_called: dict[str, str] = {}
    subjects: dict[str, str] = {}  # A file's name, or its path if another has that name.
    holders: Counter[_Line] = Counter()
    before, latest = None, 0
    with repository.reading() as read:
        for commit, author, time, message in zip(*[iter(log.split("\0"))] * 4, strict=False):
            paths = repository.changed(before, commit) if before else repository.paths(commit, ".")
            before, latest = commit, max(latest, int(time))  # Git's dates may run backwards.
            added: _Lines = {}
            removed: list[_Line] = []
            read_here = 0
            for path in paths:
                name = PurePosixPath(path)
                namesake = first_called.setdefault(name.stem, path)
                subject = name.stem if namesake == path or not read(commit, namesake) else path[:-3]
                now = _parse(
                    path, printable(subjects.setdefault(path, subject)), read(commit, path)
                )
                if isinstance(now, str):
                    yield Skipped(f"{printable(path)} in {commit[:8]}", now)
                    continue
                was, files[path] = files.get(path, {}), now
                added |= {
                    line: metadata
                    for line, metadata in now.items()
                    if (was[line] != metadata if line in was else not holders[line])
                }
                holders.update(now.keys() - was.keys())
                holders.subtract(was.keys() - now.keys())
                removed += sorted(was.keys() - now.keys(), key=str)
                read_here += 1
            moved = added.keys() & set(removed)
            gone = [line for line in dict.fromkeys(removed) if not holders[line]]
            writes = list(_writes({k: v for k, v in added.items() if k not in moved}, gone))
            if read_here:
                message = printable(message.strip().partition("\n")[0]) or None
                yield Entry(
                    None,
                    commit,
                    moment(latest),
                    writes,
                    commit[:12],
                    author,
                    None,
                    message,
                    read_here,
                )

    # What an earlier run took from commits that have since been rewritten.
    ever = {(line.subject, unicodedata.normalize("NFC", line.text)) for line in holders}
    for fact in earlier.facts(None, {"imported_from": "markdown"}):
        if fact.status == "active" and (fact.subject, fact.text) not in ever:
            ending = Said("end", {"fact": fact}, None, _REWRITTEN_AWAY)
            yield Entry(None, f"{fact.id} {before}", None, [ending], records=0)


def _parse(path: str, subject: str, content: bytes | None) -> _Lines | str:
    """The lines of a file, or the reason why it has none."""
    name = PurePosixPath(path)
    if name.suffix.lower() != ".md":
        return "it is not Markdown"
    if path in ("index.md", "episodes_index.md", "repo_guide.md", "README.md"):
        return "it describes the other files"
    try:
        text = (content or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        return "it is not UTF-8"
    if "\0" in text:
        return "it is not text"
    lines: _Lines = {}
    headings: list[tuple[int, str]] = []
    for block in _blocks(text):
        if found := _HEADING.fullmatch(block):
            headings = [*(h for h in headings if h[0] < len(found[1])), (len(found[1]), found[2])]
        elif said := block.replace(_PIN, "").strip():
            under = [title.replace(_PIN, "").strip() for depth, title in headings if depth > 1]
            pinned = _PIN in block or any(_PIN in title for _, title in headings)
            line = _Line(subject, under[-1] or None if under else None, said)
            lines[line] = {"imported_from": "markdown", "file": printable(path)} | (
                {"pinned": True} if pinned else {}
            )
    return lines


def _blocks(text: str) -> Iterator[str]:
    """Headings, bullets and paragraphs, each on one line."""
    block: list[str] = []
    for line in [*text.splitlines(), ""]:
        bullet, alone = (
            _BULLET.match(line),
            _NOTHING.fullmatch(line.strip()) or line.startswith("#"),
        )
        if block and (bullet or alone):
            yield " ".join(block)
            block = []
        if line.startswith("#"):
            yield line.strip()
        elif not alone:
            block.append(line[bullet.end() if bullet else 0 :].strip())


def _writes(added: _Lines, gone: list[_Line]) -> Iterator[Said]:
    by_heading: dict[tuple[str, str | None], list[_Line]] = defaultdict(list)
    for line in gone:
        by_heading[line.subject, line.predicate].append(line)
    for line, metadata in added.items():
        arguments = line._asdict() | {"metadata": metadata}
        rivals = by_heading[line.subject, line.predicate]
        old = max(rivals[:_MOST_COMPARED], key=_likeness(line), default=None)
        if old and _likeness(line)(old) >= _ALIKE:
            rivals.remove(old)
            yield Said("supersede", arguments, old._asdict(), _REWRITTEN)
        else:
            yield Said("remember", arguments)
    yield from (
        Said("end", line._asdict(), None, _REMOVED) for rest in by_heading.values() for line in rest
    )


def _likeness(new: _Line) -> Callable[[_Line], float]:
    """Lines with the same label, as in `Role: …`, are alike whatever follows it."""
    label = new.text.partition(":")[0] if ":" in new.text[:40] else None

    def to(old: _Line) -> float:
        ratio = difflib.SequenceMatcher(None, old.text[:500], new.text[:500]).ratio()
        return ratio + bool(label and old.text.startswith(f"{label}:"))

    return to
