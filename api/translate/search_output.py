"""The results of `search` and `context` as records, since JSON has no list or text with fields."""

from dataclasses import dataclass

from ...ledger.model.results import Fact
from ...projections.search.context import Context
from ...projections.search.ranking import Mode
from ...projections.search.searcher import Hit, Hits


@dataclass(frozen=True)
class SearchResult:
    """A search's hits, best first, with the attributes of `Hits`, which a list would lose."""

    hits: list[Hit]
    mode: Mode
    pending: int
    notes: list[str]


@dataclass(frozen=True)
class ContextResult:
    """A context's text, with its attributes."""

    text: str
    facts: list[Fact]
    omitted: int
    notes: list[str]


def search_fields(hits: Hits) -> SearchResult:
    return SearchResult(hits, **vars(hits))


def context_fields(context: Context) -> ContextResult:
    return ContextResult(context.text, **vars(context))
