"""What every importer of another store gives: entries, each to be one commit, and what it skips."""

import math
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from ...ledger.rules.state import Op
from ...ledger.words import Fact


class Said(NamedTuple):
    """One write. `old` is the claim that it replaces, and `inferred` the rule, if it is a guess."""

    op: Op
    arguments: dict[str, Any]
    old: dict[str, Any] | None = None
    inferred: str | None = None
    once: bool = False  # Left out if the ledger has this claim in these words already.


class Entry(NamedTuple):
    """`key` is the same in every run. It stands for `records` of the store's own."""

    owner: str | None
    key: str
    at: datetime | None
    writes: list[Said]
    step: str | None = None
    actor: str | None = None
    source: Any = None
    message: str | None = None
    records: int = 1


@dataclass(frozen=True)
class Skipped:
    """A record of the store that was not imported."""

    record: str
    reason: str


class Earlier(Protocol):
    """What earlier runs left in the ledger."""

    def facts(self, owner: str | None, where: dict[str, Any]) -> list[Fact]: ...

    def last_said(self, owner: str | None, key: str) -> dict[str, str]:
        """For each value of this metadata key, the text of the last write that had it."""
        ...

    def owner_with(self, key: str) -> str | None: ...


Found = Iterable[Entry | Skipped]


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
            value = datetime.fromisoformat(value)
        elif isinstance(value, int | float) and math.isfinite(value) and value > 0:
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


def same_words(stored: str, given: str) -> bool:
    """Whether the ledger would store `given` as `stored`."""
    return stored == unicodedata.normalize("NFC", given).strip()
