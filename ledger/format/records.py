"""The records in which the log and its content are stored.

The log is made of commit, write and event records, which hold ids, times, flags and digests. What
people said is kept apart from the log, in claim and content records, so that it can be erased
without changing any hash.

The field names of these tuples are stored format: they are the keys of the hashed lines and the
names of columns. Never rename one. A new field must default to None or False, which a line leaves
out, so that earlier hashes stay the same. docs/storage.md describes each field.
"""

import hmac
from datetime import datetime
from typing import Any, Literal, NamedTuple, cast

from ..base.canonical_json import canonical
from ..base.display import excerpt
from ..model.ids import new_id
from ..model.results import Closing
from ..rules.events import LOSSES, Cause, Kind
from ..rules.intervals import Spans, add, remove
from ..rules.state import Ending, Op, Write

# A commit, an export or a backup states the oldest format that can hold it.
FORMATS = (1, 2)
FORMAT = 1
# Format 1 moved a fact to its declared spelling by a `correct` with this basis. The text is stored
# and compared, so never reword it.
RESPELLING = {"inferred": "the declared spelling"}
# Both sides of a merge number their commits on from the fork. While a merge is planned, the
# branch's commits are numbered from this value instead, so that they can be told from the parent's
# and are folded after them.
CARRIED = 2**62
WritePosition = tuple[int, int]  # The `seq` and `n` of a write.


class CommitRecord(NamedTuple):
    """A commit as it is stored. `message`, `source` and `basis` are digests of content."""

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
    hash: str = ""  # This field is not part of the hashed line.


class WriteRecord(NamedTuple):
    """A write as it is stored.

    `slot`, `fact`, `old` and `old_slot` are ids. `claim`, `wording`, `message`, `source` and
    `basis` are digests of content. A record with the op `restate` is not a caller's write: it gives
    an earlier write the form that a change of declarations calls for. One with the op `alias` says
    that the name in `fact` is another for that in `old`. The fold sees neither.
    """

    seq: int
    n: int
    op: Op | Literal["restate", "alias"]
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
    # If a merge carried the write, these two are the time and step of its original commit.
    made_at: datetime | None = None
    step: str | None = None
    # The rest came with format 2.
    lapses: bool = False  # `valid_to` is its type's lifetime, which limits only its own fact.
    as_said: str | None = None  # Digest of what its caller said, before any declaration or alias.
    confined_to: str | None = None  # See `rules.state.Write`.
    restates: list[int] | None = None  # For a `restate`, the position of the write.
    replaces: list[str] | None = None  # For a `restate`, the write's `old` and that fact's slot.
    # Each premise is a fact's id, after its scope's id and a colon if it is in another scope.
    derived_from: list[str] | None = None
    run: str | None = None
    shown_until: datetime | None = None  # The time of the last read that its run had made.
    echo: bool = False  # Its run had been shown the very fact that it gives.
    blocks: bool = False  # For a `retract`: while it is live, nobody may give its fact again.
    former_ids: list[str] | None = None  # What `fact` was on its branch, if a merge respelled it.

    def __hash__(self) -> int:
        return hash((self.seq, self.n, self.fact))

    @property
    def position(self) -> WritePosition:
        """The `(seq, n)` of this record."""
        return self.seq, self.n

    @property
    def target(self) -> WritePosition:
        """The position of the write that this record is, or restates."""
        return (self.restates[0], self.restates[1]) if self.restates else (self.seq, self.n)

    @property
    def format(self) -> int:
        """The oldest format that can hold this record."""
        return 2 if self.op == "alias" or any(self[_FIRST_OF_FORMAT_2:]) else 1

    @property
    def gives(self) -> bool:
        """Whether the write says that its fact is true, rather than that it is not."""
        return self.op in ("remember", "supersede", "correct")

    def for_rules(self) -> Write:
        """Return the part of this write that the rules need."""
        fact = None if self.whole_slot else self.fact
        return Write(
            self.said_at, self.seq, self.n, cast(Op, self.op), self.slot, fact, self.valid_from,
            self.valid_to, self.exclusive, self.old, self.old_slot, self.lapses, self.confined_to,
        )  # fmt: skip

    def restated_as(self, form: "WriteRecord") -> "WriteRecord":
        """Return the `restate` record that gives this write the ids and flags of `form`.

        That record's `old` is the fact that the write counted as until now, which links the two
        slots.
        """
        return WriteRecord(
            *(self.seq, self.n, "restate", self.said_at, form.slot, form.fact, form.claim),
            actor=self.actor,
            old=self.fact,
            old_slot=self.slot if self.slot != form.slot else None,
            exclusive=form.exclusive,
            wording=form.wording,
            confined_to=form.confined_to,
            restates=[self.seq, self.n],
            replaces=[form.old, form.old_slot or form.slot] if form.old else None,
        )

    def restated_by(self, record: "WriteRecord") -> "WriteRecord":
        """Return this write in the form that the `restate` in `record` gives it."""
        old, old_slot = record.replaces or (None, None)
        return self._replace(
            slot=record.slot,
            fact=record.fact,
            claim=record.claim,
            old=old,
            old_slot=old_slot if old_slot != record.slot else None,
            exclusive=record.exclusive,
            wording=record.wording,
            confined_to=record.confined_to,
        )


_FIRST_OF_FORMAT_2 = WriteRecord._fields.index("lapses")


class EventRecord(NamedTuple):
    """An event as it is stored. `slot`, `fact` and `by` are ids, and `wording` is a digest."""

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
        """Update `held`, the periods of the event's fact, in place. This replays the event."""
        (remove if self.kind in LOSSES else add)(held, self.spans)


class ClaimRecord(NamedTuple):
    """The stored `Identity` of a fact, with the ids of the fact and its slot.

    A claim that has neither an object nor a text stands for its whole slot.
    """

    fact: str
    slot: str
    digest: str
    salt: str
    body: str


class ContentRecord(NamedTuple):
    """A stored wording, source, message, basis or `as_said`. `body` is canonical JSON."""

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
    """Return the error message for `what`, which a later release stored in the format `found`."""
    return (
        f"{what} has the unknown format {excerpt(found)}, which needs a newer everwas; "
        f"this one reads formats up to {FORMATS[-1]}"
    )


def digest(salt: str, body: str) -> str:
    """Return the HMAC-SHA-256 of `body`, with the salt as its key."""
    return hmac.digest(bytes.fromhex(salt), body.encode(), "sha256").hex()


def is_intact(record: ClaimRecord | ContentRecord) -> bool:
    """Return whether a record's body and salt still give its digest."""
    try:
        return digest(record.salt, record.body) == record.digest
    except ValueError:
        return False


def seal_content(value: Any, salt: str | None = None) -> ContentRecord:
    """Return the content record for a JSON value, with a new random salt unless one is given."""
    salt, body = salt or new_id(), canonical(value)
    return ContentRecord(digest(salt, body), salt, body)


def is_as_said(value: Any) -> bool:
    """Return whether a JSON value has the shape of a write's `as_said`."""
    kinds = {"predicate": str, "exclusive": bool, "subject": str, "object": str, "named": str}
    shaped = isinstance(value, dict) and {"predicate", "exclusive"} <= value.keys() <= kinds.keys()
    return shaped and all(isinstance(part, kinds[name] | None) for name, part in value.items())


def provenance(record: CommitRecord | WriteRecord) -> tuple[str | None, ...]:
    """Return the digests of a record's message, source and basis, with None for a missing one."""
    return record.message, record.source, record.basis


def references(record: LogRecord) -> tuple[list[str], list[str]]:
    """Return the ids of the facts, and the digests of the other content, that `record` uses."""
    if isinstance(record, EventRecord):
        facts, digests = (record.fact, record.by), (record.wording,)
    elif isinstance(record, WriteRecord):
        facts = record.fact, record.old, record.replaces[0] if record.replaces else None
        facts += tuple(record.former_ids or ())
        digests = record.wording, record.as_said, *provenance(record)
    else:
        facts, digests = (), provenance(record)
    return [*filter(None, facts)], [*filter(None, digests)]
