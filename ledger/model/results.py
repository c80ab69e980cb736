"""The objects that the ledger returns to callers: facts, events, writes and commits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from ..base.display import as_text
from ..base.times import BEGINNING, FOREVER
from ..rules.events import Cause, Kind
from ..rules.intervals import Spans, end_of
from ..rules.state import Ending, Op
from .entities import Alias

# Whether a fact holds at some time, will hold later, or else why it stopped holding.
Status = Literal["active", "scheduled"] | Ending
Closing = Literal["merged", "discarded"]
T = TypeVar("T")
# How many characters of a fact's id are shown to people.
SHORT_ID = 8
_EMPTY_CLAIM_FIELDS = dict.fromkeys(
    ("text", "subject", "predicate", "object", "type", "confidence")
)
# What is shown in place of content that has been erased.
ERASED = "[erased]"


class Period(NamedTuple):
    """A range of valid time, which is the time in the world during which a fact is true.

    Attributes:
        valid_from: The first instant of the period, or None if it has no start.
        valid_to: The first instant after the period, or None if it has no end.
    """

    valid_from: datetime | None
    valid_to: datetime | None


def periods_of(spans: Spans) -> list[Period]:
    """Convert the rules' spans to public periods, in which an open end is None."""
    return [Period(None if a == BEGINNING else a, None if b == FOREVER else b) for a, b in spans]


def spans_of(periods: Sequence[Period]) -> Spans:
    """Convert public periods to the rules' spans, whose open ends are `BEGINNING` and `FOREVER`."""
    return [(start or BEGINNING, end or FOREVER) for start, end in periods]


def status_at(moment: datetime, spans: Spans, ending: Ending | None) -> Status:
    """Return the status at `moment` of a fact that holds in `spans` and then ends by `ending`."""
    if end_of(spans, moment):
        return "active"
    return "scheduled" if spans and spans[-1][0] > moment else ending or "retracted"


def triple_text(subject: str | None, predicate: str | None, value: Any) -> str:
    """Join a subject, predicate and object into the text of a fact that was given no text."""
    parts = subject, predicate, None if value is None else as_text(value)
    return " ".join(part for part in parts if part)


@dataclass(frozen=True)
class Claim:
    """What a fact says, as it was worded at some point, without the periods in which it holds.

    Attributes:
        id: The fact's id, as 32 hexadecimal digits. Calls also accept a unique prefix of it.
        text: The fact in words. If no text was given, the subject, predicate and object joined by
            spaces.
        subject: Who or what the fact is about, if that was given.
        predicate: The relation or property, such as `lives_in`, if that was given.
        object: The value, which may be any JSON value. None for a fact that has only a text.
        type: The type of memory, such as `preference`, which sets how the fact ages.
        confidence: How sure the writer was, from 0 to 1, if that was given.
        metadata: The writer's own JSON data about the fact.
        erased: Whether the fact has been erased, so that only its id is left.
    """

    id: str
    text: str
    subject: str | None = None
    predicate: str | None = None
    object: Any = field(default=None, hash=False)
    type: str | None = None
    confidence: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    erased: ClassVar[bool] = False

    @property
    def short_id(self) -> str:
        """The first eight characters of the id, as the command line shows it."""
        return self.id[:SHORT_ID]


@dataclass(frozen=True)
class ErasedClaim(Claim):
    """All that the log still shows of an erased fact."""

    text: str = ERASED
    erased: bool = True  # pyright: ignore[reportIncompatibleVariableOverride]


@dataclass(frozen=True, kw_only=True)
class Fact(Claim):
    """A claim together with the periods in which it holds. It has all the fields of `Claim`.

    Attributes:
        status: The fact's status at the time that the read asked about: `active` if it holds then,
            `scheduled` if it holds later, and otherwise why it stopped (`expired`, `ended`,
            `superseded` or `retracted`).
        periods: All the periods in which the fact holds, earliest first.
        scope: The name of the scope that has the fact. It is left out when facts are compared.
    """

    status: Status
    periods: Sequence[Period] = field(hash=False)
    scope: str = field(default="", compare=False)


def construct_unchecked(kind: type[T], fields: dict[str, Any], /, **more: Any) -> T:
    """Build a frozen dataclass without calling its constructor, which takes ten times as long.

    Nothing checks the fields or fills in defaults, so the caller must give every field.
    """
    instance = object.__new__(kind)
    instance.__dict__.update(fields, **more)
    return instance


def claim_of(fact: str, identity: dict[str, Any], wording: dict[str, Any]) -> Claim:
    """Build the claim of the fact with id `fact` from its stored identity and wording."""
    claim = construct_unchecked(
        Claim, {**_EMPTY_CLAIM_FIELDS, "metadata": {}, **identity, **wording}, id=fact
    )
    if claim.text is None:
        claim.__dict__["text"] = triple_text(claim.subject, claim.predicate, claim.object)
    return claim


def fact_of(
    scope: str, claim: Claim, spans: Spans, ending: Ending | None, moment: datetime
) -> Fact:
    """Build a fact that holds in `spans` and then ends by `ending`, with its status at `moment`."""
    status, periods = status_at(moment, spans, ending), periods_of(spans)
    return construct_unchecked(Fact, vars(claim), status=status, periods=periods, scope=scope)


def has_words(claim: Claim, words: str) -> bool:
    """Return whether each of `words` occurs in the claim's text or triple, in any letter case."""
    said = f"{claim.text} {triple_text(claim.subject, claim.predicate, claim.object)}".casefold()
    return all(word in said for word in words.casefold().split())


@dataclass(frozen=True)
class Link:
    """A write's premise, as the log has it. `blame` shows the fact itself.

    Attributes:
        scope_id: The id of the premise's scope, or None if that is the write's own.
        fact_id: The id of the premise.
    """

    scope_id: str | None
    fact_id: str

    @classmethod
    def stored_as(cls, text: str) -> Link:
        scope, _, fact = text.rpartition(":")
        return cls(scope or None, fact)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Who said something, when, and on what evidence. Writes, events and changes share these.

    Attributes:
        seq: The number of the commit.
        recorded_at: When the ledger stored the commit.
        said_at: When the statement was made. It is earlier than `recorded_at` for a late arrival.
        actor: The agent or person who made the statement.
        step: The label of the step of work that the commit belongs to, if it has one.
        message: The reason that the actor gave, if any.
        source: The JSON value that the actor gave as evidence, such as a conversation, if any.
        merged_by: The actor who merged the statement in from a branch, if it came from one.
        quote: The part of the source from which a model drew the statement, if one did.
        model: The name of that model.
        inferred: The rule by which everwas worked the statement out, if the source did not say it
            outright.
        run: The piece of an agent's work in which the statement was made, if it has a name.
        derived_from: The facts that the actor named as the statement's premises.
    """

    seq: int
    recorded_at: datetime
    said_at: datetime
    actor: str
    step: str | None
    message: str | None
    source: Any = field(hash=False)
    merged_by: str | None
    quote: str | None
    model: str | None
    inferred: str | None
    run: str | None
    derived_from: list[Link] = field(hash=False)


@dataclass(frozen=True, kw_only=True)
class Write(Origin):
    """One thing that an actor asked for. Its events say what came of the request.

    A write also has the fields that say where it came from: `seq`, `recorded_at`, `said_at`,
    `actor`, `step`, `message`, `source`, `merged_by`, `quote`, `model` and `inferred`.

    Attributes:
        n: The write's number within its commit, from 1.
        op: The operation: `remember`, `supersede`, `correct`, `end` or `retract`.
        fact: The claim as it was given. If `whole_slot` is true, it has only a subject and a
            predicate.
        old: For a `supersede` or `correct`, the fact that is replaced. Otherwise None.
        whole_slot: Whether the write ends or retracts every value of a subject's predicate.
        exclusive: Whether the fact displaces the other values of its subject and predicate.
        valid_from: The start of the valid time that was given, or None for the default.
        valid_to: The end of the valid time: an instant, `"forever"` if that was stated, or None.
        echo: Whether the write says again a fact that its run had been shown.
        blocks: Whether it is a retraction that keeps its claim from being written again.
    """

    n: int
    op: Op
    fact: Claim
    old: Claim | None
    whole_slot: bool
    exclusive: bool
    valid_from: datetime | None
    valid_to: datetime | Literal["forever"] | None
    echo: bool
    blocks: bool


@dataclass(frozen=True, kw_only=True)
class Event(Origin):
    """A change to one fact, caused by a write, a revert or a declaration.

    An event also has the fields that say where it came from: `seq`, `recorded_at`, `said_at`,
    `actor`, `step`, `message`, `source`, `merged_by`, `quote`, `model` and `inferred`.

    Attributes:
        n: The event's number within its commit, from 1. `(seq, n)` is its position in the log.
        kind: `asserted` if the fact gained time, `reconfirmed` if it was said again or reworded,
            `superseded` if it lost time to another fact, and `retracted` if it lost time otherwise.
        fact_id: The id of the fact that changed.
        fact: The fact's claim, as it was worded after the event.
        periods: The valid time that the fact gained or lost.
        cause: The operation of the write, or `late_arrival` for a side effect of a write that was
            said before others already stored, or `revert`.
        by: For a `superseded` fact, the fact that took its time. For a gain, the fact at which the
            gain stops, if a later or a future-dated fact was already there. Otherwise None.
        ending: Why the fact's last period ends after this event, or None if that period has no end.
        write: The `n` of the write that caused the event, or None if no single write did.
        hash: The hash of the event's commit.
    """

    n: int
    kind: Kind
    fact_id: str
    fact: Claim
    periods: list[Period] = field(hash=False)
    cause: Cause
    by: Claim | None
    ending: Ending | None
    write: int | None
    hash: str

    @property
    def retroactive(self) -> bool:
        """Whether the event changes valid time that lies before the moment when it was said."""
        return bool(self.periods) and (self.periods[0].valid_from or BEGINNING) < self.said_at


@dataclass(frozen=True, kw_only=True)
class Commit:
    """A group of writes and their events, which the ledger stores all together or not at all.

    Attributes:
        seq: The commit's number in its branch's history, counted from 1 without gaps.
        hash: The SHA-256 hash that covers this commit and, through its parent, all earlier ones.
        recorded_at: When the ledger stored the commit.
        actor: The agent or person who made the commit.
        step: The label of the step of work that the commit belongs to, if it has one.
        message: The reason that the actor gave, if any.
        source: The JSON value that the actor gave as evidence, if any.
        basis: How everwas came to make the commit: a model's replies, the store that was imported,
            or a declaration. None for an ordinary write.
        imported_at: When the commit was imported, if `recorded_at` was taken from an imported
            history.
        reverts: The numbers of the commits that this one reverts in full.
        drops: The single writes that this commit reverts, each as its `(seq, n)`.
        merges: The name of the branch whose writes this commit carries, if it is a merge.
        closes: `merged` or `discarded` on the last commit of a closed branch. Otherwise None.
        erases: For an erasure, the ids of the facts and the digests of the other content that were
            destroyed.
        writes: What was asked for, in order.
        events: What changed as a result, in order.
        aliases: The names that the commit makes one entity.
    """

    seq: int
    hash: str
    recorded_at: datetime
    actor: str
    step: str | None
    message: str | None
    source: Any = field(hash=False)
    basis: dict[str, Any] | None = field(hash=False)
    imported_at: datetime | None
    reverts: list[int] = field(hash=False)
    drops: list[tuple[int, int]] = field(hash=False)
    merges: str | None
    closes: Closing | None
    erases: list[str] = field(hash=False)
    writes: list[Write] = field(hash=False)
    events: list[Event] = field(hash=False)
    aliases: list[Alias] = field(default_factory=list, hash=False)


@dataclass(frozen=True, kw_only=True)
class Receipt(Commit):
    """The result of a write: the commit that holds it. It has all the fields of `Commit`.

    Attributes:
        fact: The fact of the last write, as the commit left it. None if that write was for a whole
            slot.
        proposal: The name of the branch that holds the commit, if the write was only proposed.
        repeated: Whether an earlier call with the same `key` made the commit, so that this call
            stored nothing.
        notes: Sentences about anything that the call did which its caller may not expect. Usually
            there are none.
    """

    fact: Fact | None
    proposal: str | None = None
    repeated: bool = field(default=False, compare=False)
    notes: list[str] = field(default_factory=list, compare=False)
