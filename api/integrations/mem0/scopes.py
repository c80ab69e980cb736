"""Where mem0's memories are kept: a scope for each user, and the way from an id to its scope."""

import glob
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from ....ledger.base.validation import check_name, check_string
from ....ledger.errors import InvalidInput, NotFound
from ....ledger.model.mem0_memories import ID, owner_of
from ....ledger.model.results import Fact
from ....ledger.queries.mem0_ids import fact_id_in, facts_in_slot, scopes_that_may_have
from ...auth.tokens import Rights
from ...client.internals import is_visible, runtime_of
from ...client.ledger import Ledger
from ...client.memory import Memory
from . import items
from .filters import Filters, users_in

# Gives a scope's memory, for a caller who needs these rights there and may name an actor.
Opener = Callable[[Rights, str, str | None], Memory]


@dataclass(frozen=True)
class Scopes:
    """The scopes whose names are `template` with a user, or else an agent or a run, for `{}`.

    `reader` has the ledger's `run` and `actor` if reads are recorded, for those across scopes.
    """

    ledger: Ledger
    template: str
    open: Opener
    reader: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def pattern(self) -> str:
        return "*".join(map(glob.escape, self.template.split("{}")))

    def names(self) -> list[str]:
        """The scopes that exist."""
        return [scope.name for scope in self.ledger.scopes() if self._covers(scope.name)]

    def name_of(self, owner: str) -> str:
        return check_name(self.template.replace("{}", owner), "the scope of that id")

    def named_by(self, filters: Filters) -> list[str] | None:
        """The only scopes that can have what passes the filters, or None if any might."""
        users = users_in(filters)
        return None if users is None else sorted(set(map(self.name_of, users)))

    def facts(self, filters: Filters, status: str, limit: int | None = None) -> list[Fact]:
        """List the memories of one status that pass the filters, by scope and then oldest first."""
        asked: dict[str, Any] = {"filters": only_memories(filters), "status": status}
        if (names := self.named_by(filters)) is None:
            return self.ledger.facts(self.pattern, **asked, **self.reader, limit=limit)
        readers = [self.open("read", name, None) for name in names]
        return [fact for each in readers for fact in each.facts(**asked, limit=limit)][:limit]

    def versions(self, memory_id: object) -> list[Fact]:
        """Return all the facts that the memory has been, in no order. They are in one scope."""
        try:
            memory_id = check_string(str(memory_id), "memory_id")
        except InvalidInput:
            return []
        database = runtime_of(self.ledger).database
        with database.session(autocommit=True) as session:
            found = [f for f in facts_in_slot(session, memory_id) if self._covers(f.scope)]
            others = [] if found else scopes_that_may_have(session, memory_id)
        for name in filter(self._covers, others):
            found += self._without_slot(self.open("read", name, None), memory_id)
        if len(found) < 2:
            return found
        # A clone has the same ids as its original, which is the scope that is named for the owner.
        home = min(found, key=lambda fact: (not self.is_home(fact), fact.scope))
        return [fact for fact in found if fact.scope == home.scope]

    def all_versions(self, memory_id: object) -> list[Fact]:
        """As `versions`, with those from before the memory's first update gave it a slot."""
        if not (found := self.versions(memory_id)):
            return []
        earlier = self._without_slot(self.open("read", found[0].scope, None), str(memory_id))
        return list({fact.id: fact for fact in [*earlier, *found]}.values())

    def _without_slot(self, memory: Memory, memory_id: str) -> list[Fact]:
        found = memory.facts(where={ID: memory_id}, status="any")
        with suppress(NotFound):
            found += [memory.get(fact)] if (fact := fact_id_in(memory_id)) else []
        return [fact for fact in found if items.id_of(fact) == memory_id]

    def _covers(self, scope: str) -> bool:
        return fnmatchcase(scope, self.pattern) and is_visible(self.ledger, scope)

    def is_home(self, fact: Fact) -> bool:
        """Whether a memory is in the scope that is named for its owner."""
        return self.template.replace("{}", owner_of(fact.metadata) or "") == fact.scope


def only_memories(filters: Mapping[str, Any]) -> Filters:
    """Add to the filters that a fact must be a memory, and not some other fact of its scope."""
    return {**filters, ID: filters.get(ID, "*")}
