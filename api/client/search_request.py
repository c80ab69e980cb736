"""Running a search on any set of scopes, for `Memory.search`, `context` and `Ledger.search`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, get_args

from ...ledger.base.display import excerpt
from ...ledger.base.times import BEGINNING, FOREVER, Time
from ...ledger.base.validation import check_count, check_words
from ...ledger.db.pool import Database
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput
from ...ledger.limits import MAX_HITS, MAX_QUERY_CHARS
from ...ledger.model.english.time_mentions import Range
from ...ledger.queries.points import Position
from ...projections.search.context import Context
from ...projections.search.embedding import Reranker
from ...projections.search.queries import Index, open_indexes, were_whole
from ...projections.search.ranking import Mode
from ...projections.search.searcher import Hits
from ...projections.search.walks import Neighbourhood
from ...projections.state.filters import Filter
from ..bootstrap.runtime import Runtime
from .recording import Shown

T = TypeVar("T", Hits, Context, Neighbourhood)
# Finds where to read in each scope, and adds to the notes that it is given.
Locator = Callable[[Session, list[str]], list[Position]]


@dataclass(frozen=True)
class SearchRequest:
    """The checked arguments of a search."""

    runtime: Runtime
    query: str
    mode: Mode
    limit: int
    only: Filter
    valid_at: Time | None
    reranker: Reranker | None
    min_similarity: float | None
    said: Range | None

    @classmethod
    def of(cls, runtime: Runtime, **arguments: Any) -> "SearchRequest":
        """Check the arguments of `Memory.search`, without those that are None."""
        only, mode = Filter.of(**arguments), arguments.get("mode", "")
        if mode not in get_args(Mode):
            raise InvalidInput(f"mode: {excerpt(mode)} is not hybrid, keyword or vector")
        if (limit := check_count(arguments.get("limit"), "limit")) > MAX_HITS:
            raise InvalidInput(f"limit: at most {MAX_HITS:,}; `facts` gives them all")
        if (least := arguments.get("min_similarity")) is not None:
            if (
                isinstance(least, bool)
                or not isinstance(least, int | float)
                or not -1 <= least <= 1
            ):
                raise InvalidInput(
                    f"min_similarity: expected a number from -1 to 1, got {excerpt(least)}"
                )
            if mode == "keyword":
                raise InvalidInput("min_similarity: a keyword search has no cosine to compare")
        query, models = check_query(arguments.get("query")), runtime.models
        asked = arguments.get("reranker")
        reranker = models.default_reranker if asked is None else models.reranker(asked)
        said = read_said(runtime, arguments.get("said_since"), arguments.get("said_until"))
        valid_at = arguments.get("valid_at")
        return cls(runtime, query, mode, limit, only, valid_at, reranker, least, said)

    def run(self, locate: Locator, shown: Shown) -> Hits:
        """Search the scopes that `locate` finds, and rank their hits together."""

        def search(indexes: list[Index]) -> Hits:
            asked = self.query, self.mode, self.limit, self.reranker, self.min_similarity
            return self.runtime.searcher.search(indexes, *asked)

        hits = on_indexes(self.runtime, locate, shown, self.valid_at, self.only, search, self.said)
        shown.facts = [hit.fact for hit in hits]
        if not hits and (note := self.only.note_if_empty()):
            hits.notes.append(note)
        return hits


def check_query(query: object) -> str:
    return check_words(query, "query", MAX_QUERY_CHARS)


def read_said(runtime: Runtime, since: Time | None, until: Time | None) -> Range | None:
    """Read `said_since` and `said_until` as the range that includes both."""
    if since is None and until is None:
        return None
    start = BEGINNING if since is None else runtime.calendar.read(since, "said_since")
    last = FOREVER if until is None else runtime.calendar.read(until, "said_until")
    if last < start:
        raise InvalidInput("said_until: it is before said_since")
    return start, last if last == FOREVER else last + timedelta(microseconds=1)


def on_indexes(
    runtime: Runtime,
    locate: Locator,
    shown: Shown,
    valid_at: Time | None,
    only: Filter,
    read: Callable[[list[Index]], T],
    said: Range | None = None,
) -> T:
    """Run `read` on the search indexes of some scopes, and again if one was replaced meanwhile."""
    moment = None if valid_at is None else runtime.calendar.read(valid_at, "valid_at")
    keywords = runtime.registry.keywords

    def search(database: Database) -> tuple[T, list[Index]]:
        with database.session(autocommit=True, pool="models") as session:
            located = locate(session, notes := list[str]())
            shown.read_at(
                *(positions := [at._replace(moment=moment or at.moment) for at in located])
            )
            while True:
                opened = (
                    open_indexes(session, at, only, keywords, said) for at in positions if at.seq
                )
                result = read(indexes := [index for layers in opened for index in layers])
                if were_whole(indexes):
                    result.notes.extend(notes)
                    return result, indexes

    result, indexes = runtime.read(search)
    for scope in {index.scope for index in indexes}:
        runtime.wake(scope, wrote=False)
    return result
