"""What the ledger hands back: facts, events and commits."""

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

Status = Literal["active", "scheduled"] | Ending
Closing = Literal["merged", "discarded"]
T = TypeVar("T")
SHORT_ID = 8
_UNSAID = dict.fromkeys(("text", "subject", "predicate", "object", "type", "confidence"))
ERASED = "[erased]"


class Period(NamedTuple):
    """Valid time, from `valid_from` up to but not including `valid_to`. None is unbounded."""

    valid_from: datetime | None
    valid_to: datetime | None


def periods_of(spans: Spans) -> list[Period]:
    return [Period(None if a == BEGINNING else a, None if b == FOREVER else b) for a, b in spans]


def spans_of(periods: Sequence[Period]) -> Spans:
    return [(start or BEGINNING, end or FOREVER) for start, end in periods]


def status_at(moment: datetime, spans: Spans, ending: Ending | None) -> Status:
    if end_of(spans, moment):
        return "active"
    return "scheduled" if spans and spans[-1][0] > moment else ending or "retracted"


def triple_text(subject: str | None, predicate: str | None, value: Any) -> str:
    """The text of a fact that was never given one."""
    parts = subject, predicate, None if value is None else as_text(value)
    return " ".join(part for part in parts if part)


@dataclass(frozen=True)
class Claim:
    """What a fact says, as it was worded at some point, apart from when it holds."""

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
        return self.id[:SHORT_ID]


@dataclass(frozen=True)
class ErasedClaim(Claim):
    """All that the log still shows of an erased fact."""

    text: str = ERASED
    erased: bool = True  # pyright: ignore[reportIncompatibleVariableOverride]


@dataclass(frozen=True, kw_only=True)
class Fact(Claim):
    """A claim with all the periods in which it holds, and its status at the time asked about."""

    status: Status
    periods: Sequence[Period] = field(hash=False)


def construct_unchecked(kind: type[T], fields: dict[str, Any], /, **more: Any) -> T:
    """An instance with all its fields given. A frozen class's own way takes ten times as long."""
    instance = object.__new__(kind)
    instance.__dict__.update(fields, **more)
    return instance


def claim_of(fact: str, identity: dict[str, Any], wording: dict[str, Any]) -> Claim:
    claim = construct_unchecked(Claim, {**_UNSAID, "metadata": {}, **identity, **wording}, id=fact)
    if claim.text is None:
        claim.__dict__["text"] = triple_text(claim.subject, claim.predicate, claim.object)
    return claim


def fact_of(c: Claim, status: Status, periods: Sequence[Period]) -> Fact:
    return construct_unchecked(Fact, vars(c), status=status, periods=periods)


def has_words(claim: Claim, words: str) -> bool:
    """Whether each of `words` occurs in its text or triple, in any letter case."""
    said = f"{claim.text} {triple_text(claim.subject, claim.predicate, claim.object)}".casefold()
    return all(word in said for word in words.casefold().split())


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Who said something, when, and on what words.

    `merged_by` brought it in from a branch. `quote` is the part of the source from which a `model`
    drew it, and `inferred` is the rule, where the source did not say it outright.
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


@dataclass(frozen=True, kw_only=True)
class Write(Origin):
    """What an agent asked for. `fact` is the claim as given, or the whole slot if `whole_slot`."""

    n: int
    op: Op
    fact: Claim
    old: Claim | None
    whole_slot: bool
    exclusive: bool
    valid_from: datetime | None
    valid_to: datetime | Literal["forever"] | None


@dataclass(frozen=True, kw_only=True)
class Event(Origin):
    """A change to one fact. `(seq, n)` is its place in the log, and `write` the `n` of its write.

    `periods` is the time gained or lost. `by` is the fact that took the time of a `superseded`
    one, or the fact up to which a gain runs, where a later one or a plan was already there.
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
        """Whether it alters time before it was said."""
        return bool(self.periods) and (self.periods[0].valid_from or BEGINNING) < self.said_at


@dataclass(frozen=True, kw_only=True)
class Commit:
    """Writes and their events, stored all or nothing.

    It `reverts` whole commits, and `drops` single writes, each given as its `(seq, n)`. `merges`
    names the branch whose writes it carries, and `closes` is set on a branch's last commit.
    `basis` records how everwas came to it: a model's replies, an import's store, a declaration.
    An erasure lists in `erases` the ids of the facts, and the digests of the other content, gone.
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


@dataclass(frozen=True, kw_only=True)
class Receipt(Commit):
    """The commit that a write made, or that an earlier one made under the same `key`.

    `fact` is the fact of the last write as the commit left it, or None for a whole slot.
    `proposal` names the branch that holds the commit, if it was only proposed. `notes` say
    whatever the call did that its caller may not expect. As a rule there are none.
    """

    fact: Fact | None
    proposal: str | None = None
    repeated: bool = field(default=False, compare=False)
    notes: list[str] = field(default_factory=list, compare=False)
