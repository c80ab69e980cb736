"""Pages of a list. The `Link` header of each page but the last leads to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Query, Request, Response

from ...ledger.base.display import excerpt
from ...ledger.errors import NotFound
from .dependencies import answer

T = TypeVar("T")

Limit = Annotated[
    int | None,
    Query(ge=1, le=100_000, description="The size of a page. `Link` leads to the next one."),
]
Offset = Annotated[int, Query(ge=0, le=2**31)]


def next_page(request: Request, *dropped: str, **changed: object) -> dict[str, str]:
    """The `Link` header for the next page: this URL with `changed` parameters and no offset."""
    url = request.url.remove_query_params(["offset", *dropped]).include_query_params(**changed)
    return {"Link": f'<{url.path}?{url.query}>; rel="next"'}


@dataclass
class _Pager:
    """Cuts a page from a list that the ledger gives whole."""

    request: Request
    limit: Limit = None
    after: Annotated[str | None, Query(description="From the last page's `Link`.")] = None

    def answer(self, items: Sequence[T], key: Callable[[T], object]) -> Response:
        """Answer with a page of a list that only grows. `key` tells its items apart."""
        keys, start = [str(key(item)) for item in items], 0
        if self.after is not None:
            if self.after not in keys:
                raise NotFound(f"after: {excerpt(self.after)} is not in this list; start again")
            start = keys.index(self.after) + 1
        return self._first_of(items[start:], key)

    def answer_sorted(self, items: Sequence[T], key: Callable[[T], str]) -> Response:
        """Answer with a page of a list whose items come and go. Pages are in order of `key`."""
        if self.limit or self.after is not None:
            later = (item for item in items if self.after is None or key(item) > self.after)
            items = sorted(later, key=key)
        return self._first_of(items, key)

    def _first_of(self, items: Sequence[T], key: Callable[[T], object]) -> Response:
        if self.limit is None or len(items) <= self.limit:
            return answer(items)
        page = items[: self.limit]
        return answer(page, next_page(self.request, after=key(page[-1])))


Pager = Annotated[_Pager, Depends()]
