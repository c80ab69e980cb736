"""The erasable half of the ledger: claims, wordings, sources and messages."""

import json
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any

from .database import Session, array
from .errors import Ambiguous, NotFound, Unavailable
from .heads import Head
from .identity import Identity, Keys
from .records import (
    ClaimRecord,
    ContentRecord,
    LogRecord,
    Said,
    Tombstone,
    WriteRecord,
    new_id,
    references,
    seal_content,
)
from .twins import own_twin
from .words import Claim, ErasedClaim

_LOAD = """
SELECT c.* FROM unnest(%(facts)s::uuid[]) wanted, LATERAL (
    SELECT fact, slot, digest, salt, body FROM everwas.claims
    WHERE scope = %(scope)s AND fact = wanted LIMIT 1) c
UNION ALL
SELECT NULL, NULL, c.* FROM unnest(%(digests)s::text[]) wanted, LATERAL (
    SELECT digest, salt, body FROM everwas.contents
    WHERE scope = %(scope)s AND digest = decode(wanted, 'hex') LIMIT 1) c
"""

# For a claim that is new, this still finds its slot, if another claim is in it. An equality
# in place of BETWEEN would cancel the order that selects the index.
_LOOK_UP = """
SELECT c.fact,
       coalesce(c.slot, (
           SELECT slot FROM everwas.claims
           WHERE scope = %(scope)s AND subject_key = k.subject AND predicate_key = k.predicate
           ORDER BY value_key LIMIT 1)),
       c.digest, c.salt, c.body,
       (SELECT slots FROM everwas.twins
        WHERE scope = %(scope)s AND subject_key = k.subject AND predicate_key = k.predicate)
FROM unnest(%(subjects)s::uuid[], %(predicates)s::uuid[], %(values)s::uuid[])
     WITH ORDINALITY k (subject, predicate, value, n)
LEFT JOIN LATERAL (
    SELECT * FROM everwas.claims
    WHERE scope = %(scope)s AND subject_key = k.subject AND predicate_key = k.predicate
      AND value_key BETWEEN k.value AND k.value
    ORDER BY value_key LIMIT 1) c ON true
ORDER BY k.n
"""

_BY_PREFIX = """
SELECT fact, slot, digest, salt, body FROM everwas.claims
WHERE scope = %(scope)s AND fact BETWEEN %(low)s::uuid AND %(high)s::uuid
ORDER BY fact LIMIT 100
"""
_ERASED = """
SELECT e.* FROM unnest(%(ids)s::text[]) wanted, LATERAL (
    SELECT id FROM everwas.erased WHERE scope = %(scope)s AND id = decode(wanted, 'hex') LIMIT 1) e
"""
_ERASED_BY_PREFIX = """
SELECT true FROM everwas.erased WHERE scope = %(scope)s AND length(id) = 16
  AND id BETWEEN decode(%(low)s, 'hex') AND decode(%(high)s, 'hex') LIMIT 1
"""


def erased_among(session: Session, head: Head, ids: Iterable[str]) -> set[str]:
    """Those of these fact ids and digests that have been erased."""
    return {found for (found,) in session.rows(_ERASED, head.params(ids=array(ids)))}


class Shelf:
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
        """The claim of a fact, or the content with a digest."""
        return Tombstone(key) if key in self.erased else self.claims.get(key) or self.contents[key]

    def value(self, digest: str | None) -> Any:
        return None if digest is None or digest in self.erased else _read(self.contents, digest)

    def identity(self, fact: str) -> Identity:
        return Identity(**_read(self.claims, fact))

    def claim(self, fact: str, wording: str | None = None) -> Claim:
        if fact in self.erased:
            return ErasedClaim(fact)
        return Claim.of(fact, _read(self.claims, fact), self.value(wording) or {})


def _read(records: Mapping[str, Any], key: str) -> Any:
    if key not in records:
        raise Unavailable(f"the log refers to content {key[:8]}, which is missing; run verify")
    return json.loads(records[key].body)


class Contents(Shelf):
    """A scope's content, fetched as it is needed."""

    def __init__(self, session: Session, head: Head) -> None:
        super().__init__()
        self._session = session
        self._head = head

    def load(self, facts: Iterable[str] = (), digests: Iterable[str] = ()) -> None:
        facts = {fact for fact in facts if fact not in self.claims} - self.erased
        digests = {digest for digest in digests if digest not in self.contents} - self.erased
        if facts or digests:
            wanted = {"scope": self._head.scope, "facts": array(facts), "digests": array(digests)}
            for row in (rows := self._session.rows(_LOAD, wanted)):
                self.put(ClaimRecord(*row) if row[0] else ContentRecord(*row[2:]))
            if len(rows) < len(facts) + len(digests):
                self.erased |= erased_among(self._session, self._head, facts | digests)

    def load_for(self, records: Iterable[LogRecord]) -> None:
        wanted = [references(record) for record in records]
        self.load((f for facts, _ in wanted for f in facts), (d for _, ds in wanted for d in ds))

    def find(self, prefix: str) -> ClaimRecord:
        """The one fact whose id starts with `prefix`."""
        bounds = self._head.params(low=prefix.ljust(32, "0"), high=prefix.ljust(32, "f"))
        if prefix in self.claims:
            ids = {prefix}
        else:
            for row in self._session.rows(_BY_PREFIX, bounds):
                self.put(ClaimRecord(*row))
            ids = {fact for fact in self.claims if fact.startswith(prefix)}
        found = sorted(fact for fact in ids if not self.identity(fact).whole_slot)
        if not found and self._session.value(_ERASED_BY_PREFIX, bounds):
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


class NewContents(Contents):
    """The writer's content: it also gives new claims their ids, and keeps what is to be stored."""

    def __init__(self, session: Session, head: Head) -> None:
        super().__init__(session, head)
        self._facts: dict[Keys, ClaimRecord | None] = {}
        self._slots: dict[tuple[str, str], str] = {}
        # Random, but for a throwaway import, whose ids must be the same each time.
        self.id_for: Callable[[Keys], str] = lambda keys: new_id()
        self.unsaved_claims: list[tuple[ClaimRecord, Keys]] = []
        self.unsaved_contents: list[ContentRecord] = []

    def clear(self) -> None:
        """Free the memory, once all is saved."""
        for cache in (self.claims, self.contents, self._facts, self._slots):
            cache.clear()

    def look_up(self, identities: Iterable[Identity]) -> set[str]:
        """Fetch in one query whichever of these claims exist, and return their stored slots."""
        wanted = {identity.keys(): identity for identity in identities}
        self._fetch([keys for keys in wanted if keys not in self._facts])
        slots = {self._slot(keys, identity) for keys, identity in wanted.items()}
        return {slot for slot in slots if slot}

    def claim_for(self, identity: Identity) -> tuple[ClaimRecord, bool]:
        """The stored claim, or else a new one, and whether its slot is new as well."""
        keys = identity.keys()
        if keys not in self._facts:
            self._fetch([keys])
        if known := self._facts[keys]:
            return known, False
        slot = self._slot(keys, identity)
        claim = ClaimRecord(self.id_for(keys), slot or new_id(), *seal_content(identity.body()))
        self._facts[keys] = self.claims[claim.fact] = claim
        self._slots[keys[:2]] = claim.slot
        self.unsaved_claims.append((claim, keys))
        return claim, slot is None

    def known(self, identity: Identity) -> ClaimRecord | None:
        self.look_up([identity])
        return self._facts[identity.keys()]

    def translate(self, writes: Sequence[WriteRecord]) -> list[WriteRecord]:
        """Writes from another branch, in the ids that this one uses. Only twins change."""
        facts = {fact for write in writes for fact in references(write)[0]}
        self.load(facts)
        identities = {fact: self.identity(fact) for fact in facts - self.erased}
        self.look_up(identities.values())
        own = {fact: self.claim_for(identity)[0] for fact, identity in identities.items()}
        # An erased fact has no twin to be known by, but follows the others of its slot.
        slots = {self.claims[fact].slot: claim.slot for fact, claim in own.items()}

        def translated(write: WriteRecord) -> WriteRecord:
            if (claim := own.get(write.fact)) and claim.fact != write.fact:
                self.load(digests=filter(None, [write.wording]))
                wording = self.store(self.value(write.wording), claim.salt)
                write = write._replace(fact=claim.fact, claim=claim.digest, wording=wording)
            old = own[write.old].fact if write.old in own else write.old
            slot, old_slot = (slots.get(s, s) for s in (write.slot, write.old_slot or write.slot))
            return write._replace(
                slot=slot, old=old, old_slot=old_slot if old_slot != slot else None
            )

        return [translated(write) for write in writes]

    def store(self, value: Any, salt: str) -> str | None:
        """Keep `value`, and return the digest by which the log refers to it."""
        if value is None:
            return None
        content = seal_content(value, salt)
        if content.digest not in self.contents:
            self.put(content)
            self.unsaved_contents.append(content)
        return content.digest

    def _slot(self, keys: Keys, identity: Identity) -> str | None:
        if known := self._facts[keys]:
            return known.slot
        return self._slots.get(keys[:2]) if identity.shares_slot else None

    def _fetch(self, wanted: list[Keys]) -> None:
        if not wanted:
            return
        subjects, predicates, values = map(array, zip(*wanted, strict=True))
        params = self._head.params(subjects=subjects, predicates=predicates, values=values)
        for keys, row in zip(wanted, self._session.rows(_LOOK_UP, params), strict=True):
            claim, slot = ClaimRecord(*row[:5]) if row[0] else None, row[1]
            if (twins := row[5]) is not None:
                claim, slot = own_twin(self._session, self._head, keys, twins)
            self._facts[keys] = claim
            if claim:
                self.put(claim)
            if slot:
                self._slots[keys[:2]] = slot
