"""Reading one page of facts, without reading the facts before or after it.

The state projection indexes every sort key that a fact has ever had. A page walks that index from
its cursor, in each layer of the branch, and reads the facts that it meets as they are at the point
in question. An outdated key only leads to a fact that turns out to belong elsewhere. So the work is
that of the page itself, plus the keys in between whose facts are filtered out or not yet known.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from ...ledger.base.display import excerpt
from ...ledger.base.validation import check_count
from ...ledger.db.session import Session
from ...ledger.errors import Ambiguous, InvalidInput, NotFound
from ...ledger.model.commands import fact_reference
from ...ledger.model.ids import is_id
from ...ledger.model.results import Fact
from ...ledger.store.contents import Contents
from ...ledger.store.heads import Head
from .composed import statements
from .filters import Filter
from .ordering import in_order, key_range, place_of, sort_key_of
from .projection import STATE
from .view import View, facts_of_rows

_MOST_AT_ONCE = 10_000
_FEW = 50  # A result with under this many more facts than a page may be read whole.


@dataclass(frozen=True)
class Page:
    """Up to `limit` facts, from those that come after the fact `after`. None sets no bound."""

    limit: int | None
    after: Fact | None

    @classmethod
    def of(
        cls,
        session: Session,
        head: Head,
        limit: object,
        after: object,
        read_by_id: Callable[[str], list[Fact]],
    ) -> "Page":
        """Check a caller's arguments, and find the fact that `after` names."""
        limit = None if limit is None else check_count(limit, "limit")
        return cls(limit, None if after is None else _cursor(session, head, after, read_by_id))

    def cut(self, facts: Iterable[Fact]) -> list[Fact]:
        """Take this page from facts that are in order."""
        if self.after:
            last = place_of(self.after)
            facts = (fact for fact in facts if place_of(fact) > last)
        return list(islice(facts, self.limit))

    def read(self, view: View, moment: datetime, only: Filter) -> list[Fact]:
        """Read this page of the facts that pass a filter."""
        if self.limit == 0:
            return []
        # A build of an outdated variant, which serves until it is replaced, has no sort keys.
        has_keys = all(build.variant == STATE.variant for build in view.builds)
        is_whole = self.limit is None and self.after is None and not only.subject_prefix
        if not has_keys or is_whole or "ids" in only.params:
            return self.cut(view.facts(moment, only))
        if "predicate_key" in only.params or "value_key" in only.params:
            # If few facts pass, a walk passes a whole scope or a slot's whole history to find them.
            # The unpaged statement finds them several times sooner, so it gets the first try.
            enough = min(self.limit or 0, _MOST_AT_ONCE) + _FEW
            if len(facts := view.facts(moment, only, at_most=enough)) < enough:
                return self.cut(facts)
        return self._walk(view, moment, only)

    def _walk(self, view: View, moment: datetime, only: Filter) -> list[Fact]:
        statement = statements.select_facts_in_key_range(view.source, only.shape)
        low, high = key_range(only.subject, only.predicate, only.subject_prefix)
        low = max(low, sort_key_of(self.after)) if self.after else low
        params = view.head.params(**view.params, **only.params, moment=moment, high=high)
        # One more than the page, since a walk usually meets the cursor's own fact first.
        count = None if self.limit is None else min(self.limit + 1, _MOST_AT_ONCE)
        # For each layer that has keys left, the lowest key that its walk has not passed.
        unread = dict.fromkeys(range(len(view.builds)), low)
        found: dict[str, Fact] = {}
        while unread:
            layer = min(unread, key=unread.__getitem__)
            walked = {"walked_build": view.builds[layer].id, "walked_end": view.ends[layer]}
            rows = view.session.execute(
                statement, params | walked | {"low": unread.pop(layer), "count": count}
            )
            found.update(
                (fact.id, fact) for fact in facts_of_rows(view.head.scope_name, rows, moment)
            )
            if count and len(rows) >= count:
                unread[layer] = rows[-1][-1] + "00"
            if unread and self.limit and len(found) >= self.limit:
                # Every fact whose key is below all that are unread has been found.
                page = self.cut(in_order(found.values()))
                if len(page) == self.limit and sort_key_of(page[-1]) < min(unread.values()):
                    return page
        return self.cut(in_order(found.values()))


def _cursor(
    session: Session, head: Head, after: object, read_by_id: Callable[[str], list[Fact]]
) -> Fact:
    """A `Fact` marks the place that it had when it was read, even if it has changed since."""
    try:
        prefix = fact_reference(after)
    except InvalidInput:
        raise InvalidInput(f"after: {excerpt(after)} is not a fact or a fact's id") from None
    contents = Contents(session, head)
    if isinstance(after, Fact):
        contents.load([prefix] if is_id(prefix) else [])
        if prefix not in contents.claims and prefix not in contents.erased:
            raise NotFound(f"after: fact {excerpt(after.short_id)} is not in this scope")
        return after
    try:
        fact = contents.find(prefix).fact
    except (NotFound, Ambiguous) as error:
        error.args = (f"after: {error}",)
        raise
    if not (known := read_by_id(fact)):
        raise NotFound(f"after: fact {prefix} is not known on this branch at that point")
    return known[0]
