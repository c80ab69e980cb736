"""A writer's view of content: it gives new claims their ids, and buffers what is to be stored."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..base.canonical_json import canonical
from ..db.session import Session, array
from ..format.records import (
    ClaimRecord,
    ContentRecord,
    WriteRecord,
    digest,
    references,
    seal_content,
)
from ..model.identity import Identity, Keys, name_key
from ..model.ids import new_fact_id, new_id, new_slot_id
from ..store.contents import Contents
from ..store.duplicate_ids import claim_of_branch
from ..store.heads import Head
from .batch import Batch

# For a claim that is new, this still finds its slot, if another claim is in it. An equality
# in place of BETWEEN would cancel the order that selects the index.
_SELECT_CLAIMS_BY_KEYS = """
SELECT c.fact, coalesce(c.slot, other.slot), c.digest, c.salt, c.body,
       (SELECT slots FROM everwas.twins
        WHERE scope = %(scope)s AND subject_key = k.subject AND predicate_key = k.predicate),
       CASE WHEN c.fact IS NULL AND k.subject <> '{nobody}'
                 AND (other.slot IS NULL OR k.predicate = '{nobody}')
            THEN everwas.spelled_otherwise(%(scope)s, k.subject, k.predicate) END
FROM {} k (subject, predicate, value, n)
LEFT JOIN LATERAL (
    SELECT * FROM everwas.claims
    WHERE scope = %(scope)s AND subject_key = k.subject AND predicate_key = k.predicate
      AND value_key BETWEEN k.value AND k.value
    ORDER BY value_key LIMIT 1) c ON true
LEFT JOIN LATERAL (
    SELECT slot FROM everwas.claims
    WHERE scope = %(scope)s AND subject_key = k.subject AND predicate_key = k.predicate
      AND c.fact IS NULL
    ORDER BY value_key LIMIT 1) other ON true
ORDER BY k.n
"""
_SELECT_ONE_CLAIM = _SELECT_CLAIMS_BY_KEYS.format(
    "(SELECT %(subject_key)s::uuid, %(predicate_key)s::uuid, %(value_key)s::uuid, 1)",
    nobody=name_key(None),
)
_SELECT_MANY_CLAIMS = _SELECT_CLAIMS_BY_KEYS.format(
    "unnest(%(subject_key)s::uuid[], %(predicate_key)s::uuid[], %(value_key)s::uuid[]) "
    "WITH ORDINALITY",
    nobody=name_key(None),
)


class ContentBuffer(Contents):
    """Stored content together with the new content of the open commits.

    New content is either *stored*, which adds it to `unsaved` at once, or *offered*. Planning a
    merge or a declaration needs ids for claims that may never be written, so what is offered is
    added only when `accept_for` sees a record that refers to it.
    """

    def __init__(self, session: Session, head: Head) -> None:
        super().__init__(session, head)
        self._facts: dict[Keys, ClaimRecord | None] = {}
        self._keyed: dict[tuple[Any, ...], Keys] = {}
        self._slots: dict[tuple[str, str], str] = {}
        # A known claim that is spelled nearly as a new slot is. And for the slots that are not
        # stored yet, the first claim under each key, and under each group of spellings.
        self._spelled_otherwise: dict[tuple[str, str], Identity] = {}
        self._first_under: dict[str, Identity] = {}
        self._offered: dict[str, tuple[ClaimRecord, Keys] | ContentRecord] = {}
        # A throwaway import replaces this, since its ids must be the same each time.
        self.id_for: Callable[[Keys], str] = lambda keys: new_fact_id()
        self.unsaved = Batch()

    def size(self) -> int:
        """Return roughly how many bytes the cached content takes."""
        records = (*self.claims.values(), *self.contents.values())
        return sum(len(record.body) + 800 for record in records)

    def clear(self) -> None:
        """Empty the caches. All that is unsaved must have been flushed."""
        lookups = self._facts, self._slots, self._keyed, self._spelled_otherwise, self._first_under
        for cache in (self.claims, self.contents, self._offered, *lookups):
            cache.clear()

    def look_up(self, identities: Iterable[Identity]) -> set[str]:
        """Fetch in one query whichever of these claims exist, and return their stored slots."""
        wanted = {self._keys(identity): identity for identity in identities}
        self._fetch([keys for keys in wanted if keys not in self._facts])
        slots = {self._slot(keys, identity) for keys, identity in wanted.items()}
        return {slot for slot in slots if slot}

    def claim_for(self, identity: Identity) -> tuple[ClaimRecord, bool]:
        """Return the stored claim, or else store a new one, and whether its slot is new too."""
        slot = self.slot_of(identity)
        claim = self._offer_claim(identity, slot)
        self._accept(claim.fact)
        return claim, slot is None

    def slot_of(self, identity: Identity) -> str | None:
        """Return the id of the slot that a claim is or would be in, if that slot exists."""
        keys = self._keys(identity)
        if keys not in self._facts:
            self._fetch([keys])
        return self._slot(keys, identity)

    def offer_claim(self, identity: Identity) -> ClaimRecord:
        """Return the stored claim, or else offer a new one."""
        return self._offer_claim(identity, self.slot_of(identity))

    def _offer_claim(self, identity: Identity, slot: str | None) -> ClaimRecord:
        keys = self._keys(identity)
        if known := self._facts[keys]:
            return known
        salt, body = new_id(), canonical(identity.body())
        claim = ClaimRecord(
            self.id_for(keys), slot or new_slot_id(), digest(salt, body), salt, body
        )
        self._facts[keys] = self.claims[claim.fact] = claim
        self._slots[keys[:2]] = claim.slot
        self._offered[claim.fact] = claim, keys
        return claim

    def offer(self, value: Any, fact: str) -> str | None:
        """Offer `value` under the salt of a fact's claim, and return its digest."""
        if value is None:
            return None
        content = seal_content(value, self.claims[fact].salt)
        if content.digest not in self.contents:
            self.put(content)
            self._offered[content.digest] = content
        return content.digest

    def accept_for(self, write: WriteRecord) -> None:
        """Store whatever `write` refers to that has only been offered so far."""
        for keys in references(write) if self._offered else ():
            for key in keys:
                self._accept(key)

    def spelled_otherwise(self, identity: Identity) -> Identity | None:
        """For a slot's first claim, return a known one with nearly its subject or predicate."""
        if identity.subject is None:
            return None
        subject, predicate, _ = self._keys(identity)
        found = self._spelled_otherwise.get((subject, predicate))
        is_new = self._first_under.setdefault(subject, identity) is identity
        of_subject = self._first_under.setdefault(subject[:16], identity)
        of_predicate = self._first_under.setdefault(subject + predicate[:16], identity)
        if found is None and is_new and of_subject.subject != identity.subject:
            return of_subject
        return found or (of_predicate if of_predicate.predicate != identity.predicate else None)

    def known(self, identity: Identity) -> ClaimRecord | None:
        """Return the claim with this identity, if the scope has one."""
        if (keys := self._keys(identity)) not in self._facts:
            self._fetch([keys])
        return self._facts[keys]

    def translate(self, writes: Sequence[WriteRecord]) -> list[WriteRecord]:
        """Return another branch's writes in the ids that this branch uses.

        They differ only where a pull has given one claim two ids; see `store/duplicate_ids.py`.
        """
        facts = {fact for write in writes for fact in references(write)[0]}
        self.load(facts)
        identities = {fact: self.identity(fact) for fact in facts - self.erased}
        self.look_up(identities.values())
        own = {fact: self.offer_claim(identity) for fact, identity in identities.items()}
        # An erased fact has no claim to look up, so it follows the others of its slot.
        slots = {self.claims[fact].slot: claim.slot for fact, claim in own.items()}

        def translated(write: WriteRecord) -> WriteRecord:
            if (claim := own.get(write.fact)) and claim.fact != write.fact:
                self.load(digests=filter(None, [write.wording, write.as_said]))
                write = write._replace(
                    fact=claim.fact,
                    claim=claim.digest,
                    wording=self.offer(self.value(write.wording), claim.fact),
                    as_said=self.offer(self.value(write.as_said), claim.fact),
                )
            if write.confined_to in slots:
                write = write._replace(confined_to=slots[write.confined_to])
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
            self.unsaved.add_content(content)
        self._accept(content.digest)
        return content.digest

    def _accept(self, key: str) -> None:
        offered = self._offered.pop(key, None)
        if isinstance(offered, ContentRecord):
            self.unsaved.add_content(offered)
        elif offered:
            self.unsaved.add_claim(*offered)

    def _keys(self, identity: Identity) -> Keys:
        value, name = identity.object, identity
        if value is not None and type(value) is not str:
            # A list cannot be a key of a dict, and to a dict 1 is the same as true.
            name = identity.subject, identity.predicate, repr(value)
        return self._keyed.get(name) or self._keyed.setdefault(name, identity.keys())

    def _slot(self, keys: Keys, identity: Identity) -> str | None:
        if known := self._facts[keys]:
            return known.slot
        return self._slots.get(keys[:2]) if identity.shares_slot else None

    def _fetch(self, wanted: list[Keys]) -> None:
        if not wanted:
            return
        sql, asked = _SELECT_ONE_CLAIM, wanted[0]
        if len(wanted) > 1:
            sql, asked = _SELECT_MANY_CLAIMS, Keys(*map(array, zip(*wanted, strict=True)))
        rows = self._session.rows(sql, self._head.params(**asked._asdict()))
        for keys, row in zip(wanted, rows, strict=True):
            claim, slot = ClaimRecord(*row[:5]) if row[0] else None, row[1]
            if (slots := row[5]) is not None:
                claim, slot = claim_of_branch(self._session, self._head, keys, slots)
            if claim:
                self.put(claim)
            if slot:
                self._slots[keys[:2]] = slot
            if row[6]:
                self._spelled_otherwise[keys[:2]] = Identity(**json.loads(row[6]))
            self._facts[keys] = claim
