"""The shapes of those replies to the web view that its routes put together themselves."""

from datetime import datetime
from typing import TypedDict

from ...ledger.lineage.outline import OutlineRow
from ...ledger.model.custody import Hold, Retention
from ...ledger.model.results import Closing, Event, Fact
from ...ledger.queries.blame import Grounds
from ...ledger.store.branches import Branch
from ...ledger.versioning.proposals import Proposal
from ..auth.tokens import Rights
from .view_queries.actors import Trace
from .view_queries.overview import Rectangle
from .view_queries.windows import Window


class ViewStore(TypedDict):
    """Another store that the server shows."""

    name: str
    cannot_tell: list[str]


class ViewSession(TypedDict):
    """Who is calling, and what they can look at."""

    signed_in: bool
    actor: str
    rights: Rights
    zone: str
    stores: list[ViewStore]


class ViewState(TypedDict):
    """Where a branch stands, and a window on it."""

    head: int
    hash: str | None
    times: list[datetime]
    closed: Closing | None
    branching: list[int]
    erasures: int
    holds: list[Hold]
    retention: Retention | None
    window: Window | None
    problem: str | None


class ViewBranches(TypedDict):
    """The branches, and how many proposals wait."""

    branches: list[Branch]
    waiting: int


class ViewDecisions(TypedDict):
    """A page of decided proposals."""

    proposals: list[Proposal]
    next: int | None


class ViewSelection(TypedDict):
    """A body for /v1/revert."""

    by_actor: str | None
    since: datetime | None
    until: datetime | None
    points: list[int]


class ViewAgent(TypedDict):
    """A page of the scopes in which an actor has committed."""

    since: datetime | None
    until: datetime | None
    scopes: list[Trace]
    next: str | None


class ViewClocks(TypedDict):
    """Where a read stands on both clocks."""

    seq: int
    recorded_at: datetime | None
    valid_at: datetime | None


class ViewMoment(ViewClocks):
    """Where a read stands, and the spellings of a subject."""

    subjects: list[str] | str | None


class ViewFact(TypedDict):
    """The end of a fact's blame."""

    fact: Fact
    events: list[Event]
    earlier: int
    replaced: list[Event]
    reverted: list[tuple[int, int]]
    premises: list[Grounds]
    closed: Closing | None
    clocks: ViewClocks


class ViewImpact(TypedDict):
    """The first rows of a fact's impact, with the counts of all of it."""

    rows: list[OutlineRow]
    has_more: bool
    derived: int
    exposed: int
    runs: int
    notes: list[str]


class ViewSlot(TypedDict):
    """A slot's facts, and their periods on both clocks."""

    facts: list[Fact]
    rectangles: list[Rectangle]
