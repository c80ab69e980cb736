"""What every importer of another store gives: entries, each to be one commit, and what it skips."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from ...ledger.base.display import printable
from ...ledger.limits import MAX_NAME_CHARS
from ...ledger.model.results import Commit, Fact
from ...ledger.rules.state import Op


class Said(NamedTuple):
    """One write. `old` is the claim that it replaces, and `inferred` the rule, if it is a guess."""

    op: Op
    arguments: dict[str, Any]
    old: dict[str, Any] | None = None
    inferred: str | None = None


class Entry(NamedTuple):
    """`key` is the same in every run. It stands for `records` of the store's own.

    The scope has `already` more of the same records, in its `earlier_commits`.
    """

    owner: str | None
    key: str
    at: datetime | None
    writes: list[Said]
    step: str | None = None
    actor: str | None = None
    source: Any = None
    message: str | None = None
    records: int = 1
    already: int = 0
    earlier_commits: tuple[int, ...] = ()


@dataclass(frozen=True)
class Skipped:
    """A record of the store that was not imported."""

    record: str
    reason: str


class Note(NamedTuple):
    """Something about the store, or what became of it, that the caller may not expect."""

    text: str


class Earlier(Protocol):
    """What earlier runs left in the ledger."""

    def facts(self, owner: str | None, where: dict[str, Any]) -> list[Fact]: ...

    def last_said(self, owner: str | None, key: str) -> dict[str, str]:
        """For each value of this metadata key, the text of the last write that had it."""
        ...

    def owner_with(self, key: str) -> str | None: ...

    def commits_from(self, stores: Collection[str]) -> Iterator[Commit]:
        """The commits that imports of these stores made in the scope, less any that were undone."""
        ...

    def new_id(self, seed: str) -> str:
        """A random id. Only a throwaway import, which must repeat its ids, makes it from `seed`."""
        ...


Found = Iterable[Entry | Skipped | Note]


@dataclass(frozen=True)
class Store:
    """`read` only reads. Its entries may come in any order, but ties in time keep theirs."""

    name: str
    read: Callable[[Earlier], Found]
    cannot_tell: list[str] = field(default_factory=list)
    has_owners: bool = False
    has_conversations: bool = False


def moment(value: object) -> datetime | None:
    """From ISO text, epoch seconds or a driver's own type. A time with no zone is UTC."""
    try:
        if isinstance(value, str):
            seconds = re.fullmatch(r"\d{9,13}(?:\.\d+)?", text := value.strip())
            value = float(text) if seconds else datetime.fromisoformat(text)
        if isinstance(value, int | float) and math.isfinite(value) and value > 0:
            value = datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        elif to_native := getattr(value, "to_native", None):
            value = to_native()
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None


def present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def label(name: str | None) -> str | None:
    """`name` as a step or an actor."""
    return printable(str(name)).strip()[:MAX_NAME_CHARS] or None if name else None


def same_words(stored: str, given: str) -> bool:
    """Whether the ledger would store `given` as `stored`."""
    return stored == unicodedata.normalize("NFC", given).strip()
