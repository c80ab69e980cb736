"""A candidate: a document that a search has found, with what the ranking needs to know of it."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from ..state.filters import Shape
from ..state.view import Source

if TYPE_CHECKING:
    from .queries import Index


@dataclass(eq=False, slots=True)
class Candidate:
    """One wording of one fact that passes the search's filter."""

    index: "Index"
    doc: int
    fact: str
    length: int  # In words.
    subject: str | None
    type: str | None
    confidence: float | None
    conversation: str | None  # Only a message has one.
    asks: bool  # Whether the text has a question mark.
    confirmed_at: datetime | None  # When the fact was last said.
    sources: int  # How many distinct sources have said the fact.
    cues: int = 0  # The sum of its `Cue`s.
    cosine: float | None = None
    bm25: float | None = None
    in_time: bool = False  # Whether the fact was said at a time that the query names.


class CandidateShape(NamedTuple):
    """All that the SQL depends on which checks a document and describes it as a `Candidate`."""

    source: Source
    filter: Shape
    # Whether the confirmations come from several builds, or some of them may have been reverted.
    sift_confirmations: bool
    narrowed: bool  # Whether only the documents in `among` can pass the filter.
    timed: bool = False  # Whether a fact must have been said within `said`.
