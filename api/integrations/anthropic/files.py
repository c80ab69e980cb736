"""A tree of text files as facts: a path is a subject, and the content its exclusive object.

A directory exists while it has anything in it. One that has been emptied is a fact of its own.
"""

import json
import unicodedata
from functools import cached_property
from typing import Any, Literal

from ....ledger.model.results import Fact
from ...client.memory import Memory
from ...client.transaction import Transaction

ROOT = "/memories"
_FILE, _DIRECTORY = "FILE", "EMPTY_DIRECTORY"

Path = tuple[str, ...]  # The names below the root.


class Tree:
    """The files of a memory, or of an open commit before its first write."""

    def __init__(self, source: Memory | Transaction) -> None:
        self._source = source

    @cached_property
    def leaves(self) -> dict[Path, Fact]:
        """Every file and every empty directory."""
        facts = [*self._source.facts(predicate=_DIRECTORY), *self._source.facts(predicate=_FILE)]
        return {path: fact for fact in facts if (path := _path_of(fact))}

    def file(self, path: Path) -> Fact | None:
        """Read one file, and no other."""
        found = self._source.facts(subject=_subject(path), predicate=_FILE) if path else []
        return found[-1] if found else None

    def kind(self, path: Path) -> Literal["file", "directory"] | None:
        if (leaf := self.leaves.get(path)) and is_file(leaf):
            return "file"
        return "directory" if not path or self.under(path) else None

    def under(self, path: Path) -> dict[Path, Fact]:
        """The leaves at `path` or below it."""
        return {each: fact for each, fact in self.leaves.items() if each[: len(path)] == path}

    def is_blocked(self, path: Path) -> bool:
        """Whether a file stands where `path` needs a directory."""
        return any(self.kind(path[:depth]) == "file" for depth in range(1, len(path)))


class Editor(Tree):
    """Makes one change to the tree, under the scope's lock."""

    def __init__(self, tx: Transaction) -> None:
        super().__init__(tx)
        self._tx = tx

    def create(self, path: Path, content: str) -> None:
        self._fill(path)
        self.write(path, content)

    def write(self, path: Path, content: str) -> None:
        self._tx.remember(**_file(path, content))

    def remove(self, path: Path) -> None:
        for fact in self.under(path).values():
            self._tx.end(fact)
        self._keep_parent(path)

    def move(self, old: Path, new: Path) -> None:
        """Each fact supersedes the one at its old path, so `history` follows a renamed file."""
        self._fill(new)
        for path, fact in self.under(old).items():
            moved = new + path[len(old) :]
            claim = _file(moved, content_of(fact)) if is_file(fact) else _directory(moved)
            self._tx.supersede(fact, **claim)
        if new[: len(old) - 1] != old[:-1]:
            self._keep_parent(old)

    def _fill(self, path: Path) -> None:
        """The directories above `path` are no longer empty."""
        for fact in filter(None, (self.leaves.get(path[:depth]) for depth in range(len(path)))):
            self._tx.end(fact)

    def _keep_parent(self, gone: Path) -> None:
        if gone[:-1] and self.under(gone[:-1]).keys() == self.under(gone).keys():
            self._tx.remember(**_directory(gone[:-1]))


def is_file(fact: Fact) -> bool:
    return fact.predicate == _FILE


def content_of(fact: Fact) -> str:
    """The content as it was written. If it has been corrected through the ledger, that counts."""
    body, stored = fact.object if isinstance(fact.object, str) else fact.text, fact.metadata
    if isinstance(exact := stored.get("exact"), str) and _as_stored(exact) == body:
        return exact
    return f"{stored.get('starts_with', '')}{body}{stored.get('ends_with', '')}"


def _file(path: Path, content: str) -> dict[str, Any]:
    """The ledger trims an object and normalises it, so the metadata has what that would lose."""
    body = content.strip()
    before = content[: len(content) - len(content.lstrip())]
    lost = {"starts_with": before, "ends_with": content[len(before) + len(body) :]}
    if _as_stored(content) != body:
        lost = {"exact": content}
    metadata = {name: text for name, text in lost.items() if text}
    slot = {"subject": _subject(path), "predicate": _FILE}
    return slot | {"object": body, "exclusive": True, "metadata": metadata}


def _directory(path: Path) -> dict[str, Any]:
    return {"subject": _subject(path), "predicate": _DIRECTORY, "object": True}


def _as_stored(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _subject(path: Path) -> str:
    """A path that the ledger would trim or normalise is spelled as JSON."""
    whole = "/".join((ROOT, *path))
    return whole if _as_stored(whole) == whole else json.dumps(whole)


def _path_of(fact: Fact) -> Path | None:
    """The inverse of `_subject`, or None for a fact that is not at any path inside the root."""
    whole = fact.subject or ""
    try:
        whole = json.loads(whole) if whole.startswith('"') else whole
    except ValueError:
        return None
    path = tuple(whole.split("/")[2:])
    return path if _subject(path) == fact.subject and not {"", ".", ".."} & set(path) else None
