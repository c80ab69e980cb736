"""Import a Git repository of Markdown notes, such as DiffMem keeps.

Each bullet or paragraph is a fact, whose subject is the file's name and whose predicate is the
heading above it. Each Git commit becomes a ledger commit of the lines that it changed.
"""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ....ledger.base.display import printable
from ....projections.git.repository import Repository
from ..files.markdown_facts import plain_heading, statements
from ..model import (
    EarlierImports,
    Entry,
    PlannedWrite,
    Skipped,
    Store,
    StoreContents,
    non_empty,
    parse_time,
)

_CANNOT_TELL = [
    "Markdown does not say when a line was true, or whether an edit is a change or a correction",
    "a commit does not record a line being said again",
]
_REWRITTEN = "a line was replaced by a similar one under the same heading"
_REMOVED = "the line was removed, which is taken as its end"
_OUTDATED = "no commit in the history has this line, so it ends at this import"
_INDEX_FILES = re.compile(
    r"README\.md|(?:users/[^/]+/|memories/)?index\.md|(?:.*/)?(?:episodes_index|repo_guide)\.md"
)
_MIN_SIMILARITY = 0.6
_MOST_COMPARED = 50


class _Line(NamedTuple):
    subject: str
    predicate: str | None
    text: str


# Maps each line to its metadata.
_Lines = dict[_Line, dict[str, Any]]


def store(folder: Path) -> Store:
    """Return the importer for the Git repository in `folder`."""
    return Store("markdown", lambda earlier: _read(Repository(folder), earlier), _CANNOT_TELL)


def _read(repository: Repository, earlier: EarlierImports) -> StoreContents:
    """Yield an entry for each Git commit on the first-parent line, oldest first."""
    form = "--format=%H%x00%an%x00%ct%x00%B"
    log = repository.git("log", "-z", "--first-parent", "--reverse", form, "HEAD", "--")
    files: dict[str, _Lines] = {}
    first_path_by_name: dict[str, str] = {}
    # Each path's subject is the file's name, or its whole path if another file has that name.
    subjects: dict[str, str] = {}
    # How many files have each line. A line ends only when no file has it.
    holders: Counter[_Line] = Counter()
    before, latest = None, 0
    with repository.reading() as read:
        for commit, author, time, message in zip(*[iter(log.split("\0"))] * 4, strict=False):
            paths = repository.changed(before, commit) if before else repository.paths(commit, ".")
            # Git's dates may run backwards, and the entries must keep the order of the commits.
            before, latest = commit, max(latest, int(time))
            added: _Lines = {}
            removed: list[_Line] = []
            read_here = 0
            for path in paths:
                name = PurePosixPath(path)
                namesake = first_path_by_name.setdefault(name.stem, path)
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
                    parse_time(latest),
                    writes,
                    commit[:12],
                    author,
                    None,
                    message,
                    read_here,
                )

    current_lines = {line: metadata for lines in files.values() for line, metadata in lines.items()}
    yield from _outdated(earlier, holders.keys(), current_lines, str(before))


def _outdated(
    earlier: EarlierImports, ever: Iterable[_Line], current_lines: _Lines, head_commit: str
) -> StoreContents:
    """End the facts from earlier imports that no Git commit yields any more.

    Their commit may have been rewritten, or their markup may have been taken for text. A current
    line whose words were part of such a fact is added in its place.
    """
    facts = earlier.facts(None, {"imported_from": "markdown"})
    given = {(line.subject, _nfc(line.text)) for line in ever}
    still_valid = {
        fact.id: (fact.subject, fact.text)
        for fact in facts
        if (fact.subject, fact.text) in given
        and (not fact.predicate or plain_heading(fact.predicate) == fact.predicate)
    }
    have = set(still_valid.values())
    missing: dict[str | None, list[_Line]] = defaultdict(list)
    for line in current_lines:
        if (line.subject, _nfc(line.text)) not in have:
            missing[line.subject].append(line)
    for fact in facts:
        if fact.status == "active" and fact.id not in still_valid:
            words = _words(fact.text)
            held = (line for line in missing[fact.subject] if _words(line.text) <= words)
            writes = [PlannedWrite("end", {"fact": fact}, None, _OUTDATED)]
            writes += (
                PlannedWrite("remember", x._asdict() | {"metadata": current_lines[x]}) for x in held
            )
            yield Entry(None, f"{fact.id} {head_commit}", None, writes, records=0)


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", _nfc(text)))


def _parse(path: str, subject: str, content: bytes | None) -> _Lines | str:
    """Return the lines of a file, or a string with the reason for skipping the file."""
    name = PurePosixPath(path)
    if name.suffix.lower() != ".md":
        return "it is not Markdown"
    if _INDEX_FILES.fullmatch(path):
        return "it describes the other files"
    try:
        text = (content or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        return "it is not UTF-8"
    if "\0" in text:
        return "it is not text"
    metadata = {"imported_from": "markdown", "file": printable(path)}
    return {
        _Line(subject, each.heading, each.text): metadata
        | non_empty(pinned=each.pinned or None, done=each.done)
        for each in statements(text)
    }


def _writes(added: _Lines, gone: list[_Line]) -> Iterator[PlannedWrite]:
    """Yield the writes for one commit. An added line supersedes a similar line that is `gone`."""
    by_heading: dict[tuple[str, str | None], list[_Line]] = defaultdict(list)
    for line in gone:
        by_heading[line.subject, line.predicate].append(line)
    for line, metadata in added.items():
        arguments = line._asdict() | {"metadata": metadata}
        candidates = by_heading[line.subject, line.predicate]
        old = max(candidates[:_MOST_COMPARED], key=_likeness(line), default=None)
        if old and _likeness(line)(old) >= _MIN_SIMILARITY:
            candidates.remove(old)
            yield PlannedWrite("supersede", arguments, old._asdict(), _REWRITTEN)
        else:
            yield PlannedWrite("remember", arguments)
    yield from (
        PlannedWrite("end", line._asdict(), None, _REMOVED)
        for rest in by_heading.values()
        for line in rest
    )


def _likeness(new: _Line) -> Callable[[_Line], float]:
    """Return a function that scores how similar an old line is to `new`.

    Lines with the same label, as in `Role: …`, are similar whatever follows the label.
    """
    label = new.text.partition(":")[0] if ":" in new.text[:40] else None

    def score(old: _Line) -> float:
        ratio = difflib.SequenceMatcher(None, old.text[:500], new.text[:500]).ratio()
        return ratio + bool(label and old.text.startswith(f"{label}:"))

    return score
