"""Reading what people said: claims, wordings, sources and messages.

The log holds only ids and digests. The content that they stand for is in tables of its own, so that
an erasure can delete it and leave every hash as it is.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from itertools import chain, islice
from typing import Any, TypeVar

from ..db.session import Session, array
from ..errors import Ambiguous, NotFound, Unavailable
from ..format.records import ClaimRecord, ContentRecord, LogRecord, Said, Tombstone, references
from ..limits import MOST_CHARS
from ..model.identity import Identity
from ..model.results import Claim, ErasedClaim, claim_of
from .heads import Head

T = TypeVar("T")
References = tuple[list[str], list[str]]  # Facts, and digests.
_ITEMS_NOT_WORTH_SIZING = 4
_decode = json.JSONDecoder().raw_decode  # A body has no white space to skip.

_SELECT_CONTENT_AS = """
SELECT c.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT fact, slot, digest, salt, {body} FROM everwas.claims
    WHERE scope = %(scope)s AND fact = wanted LIMIT 1) c
UNION ALL
SELECT NULL, NULL, c.* FROM unnest(%(digests)s::text[]) wanted, LATERAL (
    SELECT digest, salt, {body} FROM everwas.contents
    WHERE scope = %(scope)s AND digest = decode(wanted, 'hex') LIMIT 1) c
"""
_SELECT_CONTENT = _SELECT_CONTENT_AS.format(body="body")
_SELECT_SMALL_CONTENT = _SELECT_CONTENT_AS.format(
    body="CASE WHEN octet_length(body) <= 4000 THEN body END, octet_length(body)"
)

_SELECT_CLAIMS_BY_PREFIX = """
SELECT fact, slot, digest, salt, body FROM everwas.claims
WHERE scope = %(scope)s AND fact BETWEEN %(low)s::uuid AND %(high)s::uuid
ORDER BY fact LIMIT 100
"""
_SELECT_ERASED = """
SELECT e.* FROM unnest(%(ids)s::text[]) wanted, LATERAL (
    SELECT id FROM everwas.erased WHERE scope = %(scope)s AND id = decode(wanted, 'hex') LIMIT 1) e
"""
_SELECT_ERASED_BY_PREFIX = """
SELECT true FROM everwas.erased WHERE scope = %(scope)s AND length(id) = 16
  AND id BETWEEN decode(%(low)s, 'hex') AND decode(%(high)s, 'hex') LIMIT 1
"""


def erased_among(session: Session, head: Head, ids: Iterable[str]) -> set[str]:
    """Return those of these fact ids and digests that have been erased."""
    return {found for (found,) in session.rows(_SELECT_ERASED, head.params(ids=array(ids)))}


class ContentCache:
    """Content in memory, by fact id and by digest. Erased content reads as None."""

    def __init__(self) -> None:
        self.claims: MutableMapping[str, ClaimRecord] = {}
        self.contents: MutableMapping[str, ContentRecord] = {}
        self.erased: set[str] = set()

    def put(self, record: Said) -> None:
        if isinstance(record, ClaimRecord):
            self.claims[record.fact] = record
        elif isinstance(record, ContentRecord):
            self.contents[record.digest] = record
        else:
            self.erased.add(record.id)

    def record(self, key: str) -> Said:
        """Return the claim of a fact, or the content with a digest, or else its tombstone."""
        return Tombstone(key) if key in self.erased else self.claims.get(key) or self.contents[key]

    def value(self, digest: str | None) -> Any:
        """Return the JSON value that a digest stands for, or None if it is erased."""
        return None if digest is None or digest in self.erased else _read(self.contents, digest)

    def identity(self, fact: str) -> Identity:
        """Return what a fact claims. It must not be erased."""
        return Identity(**_read(self.claims, fact))

    def claim(self, fact: str, wording: str | None = None) -> Claim:
        """Return a fact's claim in the wording with this digest."""
        if fact in self.erased:
            return ErasedClaim(fact)
        return claim_of(fact, _read(self.claims, fact), self.value(wording) or {})


def _read(records: Mapping[str, Any], key: str) -> Any:
    if key not in records:
        raise Unavailable(f"the log refers to content {key[:8]}, which is missing; run verify")
    return _decode(records[key].body)[0]


def _record(row: tuple[Any, ...]) -> ClaimRecord | ContentRecord:
    return ClaimRecord._make(row[:5]) if row[0] else ContentRecord._make(row[2:5])


class Contents(ContentCache):
    """A cache of one scope's content, which fetches what it is asked to `load`."""

    def __init__(self, session: Session, head: Head) -> None:
        super().__init__()
        self._session = session
        self._head = head
        self.scope_name = head.scope_name

    def load(self, facts: Iterable[str] = (), digests: Iterable[str] = ()) -> None:
        """Fetch, in one query, whichever of these claims and other contents are not cached."""
        facts = {fact for fact in facts if fact not in self.claims} - self.erased
        digests = {digest for digest in digests if digest not in self.contents} - self.erased
        if facts or digests:
            wanted = {"scope": self._head.scope, "facts": array(facts), "digests": array(digests)}
            for row in (rows := self._session.rows(_SELECT_CONTENT, wanted)):
                self.put(_record(row))
            if len(rows) < len(facts) + len(digests):
                self.erased |= erased_among(self._session, self._head, facts | digests)

    def load_small(self, facts: set[str], digests: set[str]) -> dict[str, int]:
        """Fetch those of these that are small, and return the sizes of the others."""
        wanted = {"scope": self._head.scope, "facts": array(facts), "digests": array(digests)}
        large: dict[str, int] = {}
        for row in self._session.rows(_SELECT_SMALL_CONTENT, wanted):
            if row[4] is None:
                large[row[0] or row[2]] = row[5]
            else:
                self.put(_record(row))
        return large

    def load_for(self, records: Iterable[LogRecord]) -> None:
        """Fetch all the content that these records refer to."""
        wanted = [references(record) for record in records]
        self.load((f for facts, _ in wanted for f in facts), (d for _, ds in wanted for d in ds))

    def was_erased(self, prefix: str) -> bool:
        """Whether the id of an erased fact starts with `prefix`."""
        return bool(self._session.value(_SELECT_ERASED_BY_PREFIX, self._bounds(prefix)))

    def _bounds(self, prefix: str) -> dict[str, Any]:
        return self._head.params(low=prefix.ljust(32, "0"), high=prefix.ljust(32, "f"))

    def find(self, prefix: str) -> ClaimRecord:
        """Return the one fact whose id starts with `prefix`, or raise `NotFound` or `Ambiguous`."""
        if prefix in self.claims:
            ids = {prefix}
        else:
            for row in self._session.rows(_SELECT_CLAIMS_BY_PREFIX, self._bounds(prefix)):
                self.put(ClaimRecord(*row))
            ids = {fact for fact in self.claims if fact.startswith(prefix)}
        found = sorted(fact for fact in ids if not self.identity(fact).whole_slot)
        if not found and self.was_erased(prefix):
            raise NotFound(f"fact {prefix} has been erased")
        if not found:
            raise NotFound(f"no fact in this scope has an id that starts with {prefix}")
        if len(found) > 1:
            listed = ", ".join(fact[: len(prefix) + 7] for fact in found[:8])
            raise Ambiguous(
                f"several facts have an id that starts with {prefix}: {listed}"
                + (" and more" if len(found) > 8 else ""),
                [self.claim(fact) for fact in found],
            )
        return self.claims[found[0]]


def in_runs(
    session: Session, head: Head, items: Iterable[T], needs: Callable[[T], References], most: int
) -> Iterator[tuple[list[T], Contents]]:
    """Yield lists of up to `most` items, each with a cache of the content that it `needs`.

    A list ends early once its content is large, so memory stays bounded.
    """
    items = iter(items)
    while page := list(islice(items, most)):
        needed, whole = list(map(needs, page)), Contents(session, head)
        facts, digests = _together(needed)
        large = whole.load_small(facts, digests) if len(page) > _ITEMS_NOT_WORTH_SIZING else {}
        if sum(large.values()) <= MOST_CHARS:
            whole.load(facts, digests)
            yield page, whole
            continue
        first, counted, size = 0, set[str](), 0
        for end, (facts, digests) in enumerate(needed, 1):
            for key in large.keys() & {*facts, *digests} - counted:
                counted.add(key)
                size += large[key]
            if size > MOST_CHARS or end == len(page):
                contents = Contents(session, head)
                contents.load(*_together(needed[first:end]))
                yield page[first:end], contents
                first, counted, size = end, set(), 0


def _together(needed: list[References]) -> tuple[set[str], set[str]]:
    facts, digests = zip(*needed, strict=True)
    return set(chain.from_iterable(facts)), set(chain.from_iterable(digests))
