"""A survey: all that an erasure will touch, found before it takes the scope's lock."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from ..base.display import as_text
from ..base.times import BEGINNING
from ..db.session import Session, is_in
from ..lineage.reads import calls_that_ask
from ..model.identity import text_key
from ..store.contents import Contents
from ..store.heads import Head
from .tail import Outdated, Tail, every, read_marks
from .targets import SHORTEST_VALUE, Erasure, ErasurePlanner, ErasureSet, among, rows_of
from .text_match import KeyMention

# These stores give their items no ids, so their importers use a digest of the content as the
# idempotency key. Such a key would confirm a guess at the erased content.
_KEY_MADE_FROM_CONTENT = re.compile("(mcp-memory|chatgpt|claude|sharegpt|openai) [0-9a-f]{32} ")
# A read is recorded without the lock, so one may become visible this long after its time.
_READ_IN_FLIGHT = timedelta(seconds=5)
_IN_SCOPE = "scope = %(scope)s"
_COMMITS, _WRITES, _EVENTS, _REQUESTS = (
    f"{every(table)} t WHERE {_IN_SCOPE}" for table in ("commits", "writes", "events", "requests")
)
_USES_CONTENT = " OR ".join(map(among, ("message", "source", "basis")))
_USES_FACTS = " OR ".join(among(column, "facts") for column in ("fact", "old"))

_SELECT_AFFECTED_COMMITS = f"""
SELECT branch, seq FROM {_COMMITS} AND ({_USES_CONTENT})
UNION SELECT branch, seq FROM {_WRITES} AND ({_USES_CONTENT} OR {_USES_FACTS})
"""
_SELECT_CITING_WRITES = f"SELECT ROW(branch, seq, n)::text FROM {_WRITES} AND {among('source')}"
_SELECT_CITATIONS = f"""
SELECT branch, fact, seq, write FROM {_EVENTS} AND NOT {among("fact", "facts")}
  AND {is_in("ROW(branch, seq, write)::text", _SELECT_CITING_WRITES)}
"""
_SELECT_REQUESTS = f"SELECT branch, key, seq, fingerprint FROM {_REQUESTS}"
_SELECT_FACTS_BUT_NOT_SLOTS = f"""
SELECT fact FROM ({rows_of("claims", "fact", "facts", "fact, value_key")}) c
WHERE value_key <> '{text_key(None)}'
"""
_SELECT_NAMES = f"""
SELECT 'scope', name FROM everwas.scopes WHERE {_IN_SCOPE}
UNION SELECT 'branch', name FROM everwas.branches WHERE {_IN_SCOPE}
UNION SELECT 'tag', name FROM everwas.tags WHERE {_IN_SCOPE}
UNION SELECT 'actor', actor FROM {_COMMITS}
UNION SELECT 'actor', actor FROM {_WRITES}
UNION SELECT 'step', step FROM {_COMMITS}
UNION SELECT 'run', run FROM {_WRITES}
UNION SELECT named.* FROM everwas.reads, LATERAL (VALUES ('run', run), ('actor', actor)) named
WHERE {_IN_SCOPE} AND at >= %(since)s
"""
_SELECT_CLOCK = "SELECT everwas.clock()"
_SELECT_BRANCH_NAMES = f"SELECT branch, name FROM everwas.branches WHERE {_IN_SCOPE}"
_SELECT_ANY_STORED = f"""
SELECT EXISTS ({rows_of("claims", "fact", "facts", "fact")})
    OR EXISTS ({rows_of("contents", "digest", "digests", "digest")})
"""


@dataclass(frozen=True)
class Asked:
    """What an erasure asks for: its kind, and how to find what is to go."""

    kind: str
    find: Callable[[ErasurePlanner, Head], ErasureSet]
    names: Callable[[str], bool] | None = None  # Whether a name has what is to go.
    keys: Callable[[str], bool] = lambda key: False  # Whether an idempotency key is to go.
    ids: Sequence[str] = ()  # The facts, if it names them.
    queries: Callable[[Any], bool] | None = None  # Whether a recorded query is to go.

    def __or__(self, other: "Asked") -> "Asked":
        return Asked(
            f"{self.kind} {other.kind}",
            lambda planner, head: self.find(planner, head) | other.find(planner, head),
            _either(self.names, other.names),
            lambda key: self.keys(key) or other.keys(key),
            queries=_either(self.queries, other.queries),
        )


def _either(*tests: Callable[[Any], bool] | None) -> Callable[[Any], bool]:
    return lambda value: any(test(value) for test in tests if test)


class Survey:
    """What an erasure would take and touch. `session` must be a snapshot, or have the lock.

    Attributes:
        head: The head of main when the survey began. Ages count from its `now`.
        erasure: What goes.
        facts: Those of its claims that are facts, and not whole slots.
        kinds_of_names: The kinds of name, such as `step`, of which one has the text that was asked
            for. Names cannot be erased.
    """

    def __init__(self, session: Session, head: Head, asked: Asked) -> None:
        self.head = head
        self.erasure = Erasure()
        self.facts: set[str] = set()
        self.kinds_of_names: set[str] = set()
        self._asked = asked
        self._session = session
        self._marks = read_marks(session, head)
        self._commits: set[tuple[int, int]] = set()
        self._requests: set[tuple[int, str]] = set()  # Those of the affected commits.
        self._fingerprints: set[str] = set()
        self._reads_since = BEGINNING
        began, planner = session.value(_SELECT_CLOCK), ErasurePlanner(session, head)
        found = asked.find(planner, head)
        self._add(planner, found, found, began)

    def catch_up(self, session: Session, head: Head) -> int:
        """Add what has been written since, as `session` sees it, and return how many writes.

        The last session must still be open. Raises `Outdated` if the tail does not suffice, as when
        a new write makes an old fact match, whose earlier history has not been looked at.
        """
        if head.scope != self.head.scope:
            raise Outdated
        began = session.value(_SELECT_CLOCK)
        tail, known = Tail(session, head, self._marks), self.erasure
        planner = ErasurePlanner(session, self.head, tail, known)
        new = self._asked.find(planner, self.head) - known
        if new and self._session.value(_SELECT_ANY_STORED, new.params(head)):
            raise Outdated
        self._session, self._marks = session, tail.marks
        used = new | ErasureSet(known.facts & tail.facts, known.digests & tail.digests)
        self._add(planner, new, used, began)
        return tail.length

    def commits(self) -> dict[str, list[int]]:
        """Return the numbers of the commits that lose content, by the name of their branch."""
        names = dict(self._session.rows(_SELECT_BRANCH_NAMES, self.head.params()))
        found = defaultdict[str, list[int]](list)
        for branch, seq in sorted(self._commits):
            found[names[branch]].append(seq)
        return dict(found)

    def _add(
        self, planner: ErasurePlanner, new: ErasureSet, used: ErasureSet, began: datetime
    ) -> None:
        """Take in what is `new`, and the traces of all that is `used` where `planner` looks."""
        self.erasure.facts |= new.facts
        self.erasure.digests |= new.digests
        if used:
            self.facts.update(fact for (fact,) in planner.rows(_SELECT_FACTS_BUT_NOT_SLOTS, new))
            self._commits.update(planner.rows(_SELECT_AFFECTED_COMMITS, used))
        if used.digests:
            self.erasure.citations.update(planner.rows(_SELECT_CITATIONS, used))
        if fits := self._asked.names:
            named = planner.rows(_SELECT_NAMES, since=self._reads_since)
            self.kinds_of_names.update(kind for kind, name in named if name and fits(name))
        if fits := self._asked.queries:
            self.erasure.calls |= calls_that_ask(self._session, self.head, fits, self._reads_since)
        self._reads_since = began - _READ_IN_FLIGHT
        self._add_requests(planner, new)

    def _add_requests(self, planner: ErasurePlanner, new: ErasureSet) -> None:
        """Find the fingerprints and the idempotency keys that would confirm a guess.

        Every other key stays, so that a late repeat of its request cannot store the content again.
        """
        rows, erasure = planner.rows(_SELECT_REQUESTS), self.erasure
        affected = [row for row in rows if (row[0], row[2]) in self._commits]
        self._requests.update(row[:2] for row in affected)
        self._fingerprints.update(row[3] for row in affected if row[3])
        erasure.fingerprints.update(row[:2] for row in rows if row[3] in self._fingerprints)
        gone = {key for _, key in erasure.keys} | {r[1] for r in rows if self._asked.keys(r[1])}
        if erasure.facts and (affected or new.facts):
            gone |= self._revealing({key for _, key in self._requests} - gone)
        erasure.keys.update(r[:2] for r in (*rows, *self._requests) if r[1] in gone)

    def _revealing(self, keys: set[str]) -> set[str]:
        """Return those of these keys that show, or were made from, what an erased fact says."""
        found = set(filter(_KEY_MADE_FROM_CONTENT.match, keys))
        if others := keys - found:
            (contents := Contents(self._session, self.head)).load(self.erasure.facts)
            claims = map(contents.identity, contents.claims)
            said = (as_text(v) for c in claims for v in (c.subject, c.object, c.text) if v)
            found.update(filter(KeyMention(t for t in said if len(t) >= SHORTEST_VALUE), others))
        return found
