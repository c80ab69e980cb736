"""The stored form of the log and its content."""

import os
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from .rules.effects import LOSSES, Cause, Kind
from .rules.spans import Spans, add, remove
from .rules.state import Ending, Op, Write
from .values import canonical, excerpt

# A commit, an export or a backup states the oldest format that can hold it.
FORMATS = (1, 2)
FORMAT = 1
Closing = Literal["merged", "discarded"]
_INNER_PAD, _OUTER_PAD = (bytes(byte ^ pad for byte in range(256)) for pad in (0x36, 0x5C))


class CommitRecord(NamedTuple):
    seq: int
    recorded_at: datetime
    actor: str
    format: int
    parent: str | None = None
    step: str | None = None
    message: str | None = None
    source: str | None = None
    basis: str | None = None
    imported_at: datetime | None = None
    reverts: list[list[int]] | None = None  # Runs of commits, each as its first and last.
    drops: list[list[int]] | None = None  # Single writes, each as its `seq` and `n`.
    merges: str | None = None
    reverters: list[str] | None = None  # Who made the reverts that a merge carries.
    closes: Closing | None = None
    erases: list[str] | None = None  # Ids of facts, and digests of other content.
    hash: str = ""  # Not part of the line.


class WriteRecord(NamedTuple):
    seq: int
    n: int
    op: Op
    said_at: datetime
    slot: str
    fact: str
    claim: str
    actor: str
    valid_from: datetime | None = None
    valid_to: datetime | None = None
    old: str | None = None
    old_slot: str | None = None
    whole_slot: bool = False
    exclusive: bool = False
    wording: str | None = None
    message: str | None = None
    source: str | None = None
    basis: str | None = None
    made_at: datetime | None = None  # With `step`: of its first commit, if a merge has carried it.
    step: str | None = None

    @property
    def gives(self) -> bool:
        """Whether it says that its fact is true, rather than that it is not."""
        return self.op not in ("end", "retract")

    def for_rules(self) -> Write:
        fact = None if self.whole_slot else self.fact
        return Write(
            *(self.said_at, self.seq, self.n, self.op, self.slot, fact),
            *(self.valid_from, self.valid_to, self.exclusive, self.old, self.old_slot),
        )


class EventRecord(NamedTuple):
    seq: int
    n: int
    kind: Kind
    cause: Cause
    slot: str
    fact: str
    spans: Spans
    write: int | None = None
    by: str | None = None
    wording: str | None = None
    ending: Ending | None = None

    def apply_to(self, held: Spans) -> None:
        """Bring the periods of its fact up to date. This is all that replaying an event takes."""
        (remove if self.kind in LOSSES else add)(held, self.spans)


class ClaimRecord(NamedTuple):
    """The identity of a fact. One with neither an object nor a text stands for its whole slot."""

    fact: str
    slot: str
    digest: str
    salt: str
    body: str


class ContentRecord(NamedTuple):
    """A wording, a source, a message or a basis."""

    digest: str
    salt: str
    body: str


class Tombstone(NamedTuple):
    """Stands in for the claim of a fact, or for the content with a digest, that was erased."""

    id: str


LogRecord = CommitRecord | WriteRecord | EventRecord
Said = ClaimRecord | ContentRecord | Tombstone
Record = LogRecord | Said


def newer_format(what: str, found: object) -> str:
    """The refusal of something that a later release has stored."""
    return (
        f"{what} has the unknown format {excerpt(found)}, which needs a newer everwas; "
        f"this one reads formats up to {FORMATS[-1]}"
    )


def new_id() -> str:
    """128 random bits, for an id or a salt."""
    return os.urandom(16).hex()


def is_id(key: str) -> bool:
    """Whether it is the id of a fact, rather than a digest."""
    return len(key) == 32


def digest(salt: str, body: str) -> str:
    """HMAC-SHA-256. `hmac` gives the same, but OpenSSL 3 is slow to set it up."""
    key = bytes.fromhex(salt).ljust(64, b"\0")
    inner = sha256(key.translate(_INNER_PAD) + body.encode()).digest()
    return sha256(key.translate(_OUTER_PAD) + inner).hexdigest()


def is_intact(record: ClaimRecord | ContentRecord) -> bool:
    try:
        return digest(record.salt, record.body) == record.digest
    except ValueError:
        return False


def seal_content(value: Any, salt: str | None = None) -> ContentRecord:
    salt, body = salt or new_id(), canonical(value)
    return ContentRecord(digest(salt, body), salt, body)


def provenance(record: CommitRecord | WriteRecord) -> tuple[str | None, ...]:
    return record.message, record.source, record.basis


def references(record: LogRecord) -> tuple[list[str], list[str]]:
    """The facts, and the digests of other content, that `record` refers to."""
    if isinstance(record, EventRecord):
        facts, digests = (record.fact, record.by), (record.wording,)
    elif isinstance(record, WriteRecord):
        facts, digests = (record.fact, record.old), (record.wording, *provenance(record))
    else:
        facts, digests = (), provenance(record)
    return [fact for fact in facts if fact], [digest for digest in digests if digest]
