"""The types that every importer of another store produces, and helpers that they share."""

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


class PlannedWrite(NamedTuple):
    """One write that an importer asks for.

    Attributes:
        op: The operation.
        arguments: The operation's arguments.
        old: The arguments that name the fact to be replaced. If the scope has no such fact, the
            write becomes a plain `remember`.
        inferred: The rule behind the write, if the store does not state it and it is a guess.
    """

    op: Op
    arguments: dict[str, Any]
    old: dict[str, Any] | None = None
    inferred: str | None = None


class Entry(NamedTuple):
    """The writes that become one commit, with that commit's metadata.

    Attributes:
        owner: The user or group whose memory this is, if the store has owners.
        key: Identifies the entry in every run, so that it is imported only once. It is stored.
        at: When the store recorded this. Entries without a time come last.
        records: How many of the store's own records the entry stands for, in the report.
        already: How many related records the scope has from earlier imports.
        earlier_commits: The commits of those imports, which may still be queued for extraction.
    """

    owner: str | None
    key: str
    at: datetime | None
    writes: list[PlannedWrite]
    step: str | None = None
    actor: str | None = None
    source: Any = None
    message: str | None = None
    records: int = 1
    already: int = 0
    earlier_commits: tuple[int, ...] = ()


@dataclass(frozen=True)
class Skipped:
    """A record of another store that was not imported.

    Attributes:
        record: Names the record, by its id or by its place in the file.
        reason: Why the record was not imported.
    """

    record: str
    reason: str


class Note(NamedTuple):
    """A remark for the report, about something that the caller may not expect."""

    text: str


class EarlierImports(Protocol):
    """Lets an importer look at what earlier imports left in the ledger. `Loader` implements it."""

    def facts(self, owner: str | None, where: dict[str, Any]) -> list[Fact]:
        """Return the facts of any status in the owner's scope whose metadata matches `where`."""
        ...

    def last_said(self, owner: str | None, key: str) -> dict[str, str]:
        """Map each value of the metadata field `key` to the text of the last write that had it."""
        ...

    def owner_with(self, key: str) -> str | None:
        """Return the owner under whom an entry with this key was imported before, if any."""
        ...

    def commits_from(self, stores: Collection[str]) -> Iterator[Commit]:
        """Yield the scope's commits that imported one of `stores` and have not been reverted."""
        ...

    def new_id(self, seed: str) -> str:
        """Return a random id or, in a throwaway import, one that is derived from `seed`."""
        ...


StoreContents = Iterable[Entry | Skipped | Note]


@dataclass(frozen=True)
class Store:
    """An importer for one store that has been recognised.

    Attributes:
        name: The kind of store. It is part of every idempotency key, and must not change.
        read: Reads the store without changing it. Entries may come in any order, and those with the
            same time keep the order in which they came.
        cannot_tell: What this kind of store does not record.
        has_owners: Whether entries have owners, each of whom gets a scope.
        has_conversations: Whether entries have sources from which facts can be extracted.
    """

    name: str
    read: Callable[[EarlierImports], StoreContents]
    cannot_tell: list[str] = field(default_factory=list)
    has_owners: bool = False
    has_conversations: bool = False


def parse_time(value: object) -> datetime | None:
    """Convert ISO text, a Unix time or a database driver's time to a UTC datetime.

    A Unix time may be in seconds or milliseconds, and a time with no zone is taken as UTC. Returns
    None for anything that cannot be read as a time.
    """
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


def non_empty(**fields: Any) -> dict[str, Any]:
    """Return the keyword arguments that are neither None nor empty, as a dict."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def label(name: str | None) -> str | None:
    """Make `name` printable and short enough to be a step or an actor, or None if it is blank."""
    return printable(str(name)).strip()[:MAX_NAME_CHARS] or None if name else None


def same_words(stored: str, given: str) -> bool:
    """Return whether the ledger would store the text `given` as `stored`."""
    return stored == unicodedata.normalize("NFC", given).strip()
