"""Claims and slots that have two ids, because two databases each gave them one before a pull.

The table `twins` lists them. Each branch's history uses only one id of a pair, so a writer looks
for the one that its branch has used, and a merge translates the writes that it carries.
"""

from collections.abc import Iterable
from functools import cached_property

from ..base.canonical_json import canonical
from ..db.session import Session
from ..format.records import ClaimRecord
from ..model.identity import Identity, Keys
from .heads import Head

_IN_SLOT = "scope = %(scope)s AND subject_key = k.subject AND predicate_key = k.predicate"
_RECORD_DUPLICATES = f"""
INSERT INTO everwas.twins
SELECT %(scope)s, k.subject, k.predicate, ARRAY (SELECT DISTINCT unnest(
    array_agg(either.slot) FILTER (WHERE k.shared)
    || (SELECT slots FROM everwas.twins WHERE {_IN_SLOT})))
FROM jsonb_to_recordset(%(claims)s::jsonb) k (
    subject uuid, predicate uuid, value uuid, slot uuid, shared boolean),
LATERAL (
    (SELECT slot FROM everwas.claims WHERE {_IN_SLOT} AND value_key BETWEEN k.value AND k.value
     ORDER BY value_key LIMIT 1)
    UNION ALL
    SELECT slot FROM (
        SELECT slot FROM everwas.claims WHERE {_IN_SLOT} AND k.shared
        ORDER BY value_key LIMIT 1) first
    WHERE slot <> k.slot
) other,
LATERAL (VALUES (k.slot), (other.slot)) either (slot)
GROUP BY k.subject, k.predicate
ON CONFLICT (scope, subject_key, predicate_key) DO UPDATE SET slots = excluded.slots
"""
_SELECT_CLAIMS_WITH_KEYS = f"""
SELECT c.* FROM (SELECT %(subject_key)s::uuid, %(predicate_key)s::uuid) k (subject, predicate),
LATERAL (
    SELECT fact, slot, digest, salt, body FROM everwas.claims
    WHERE {_IN_SLOT} AND value_key BETWEEN %(value_key)s::uuid AND %(value_key)s::uuid
    ORDER BY value_key) c
"""
_ANY_WRITE = """SELECT true FROM everwas.writes
WHERE scope = %(scope)s AND branch = %(branch)s AND seq <= %(upto)s"""
_SELECT_IS_USED = f"""
SELECT ({_ANY_WRITE} AND slot = %(slot)s::uuid
        AND (%(fact)s::uuid IS NULL OR %(fact)s::uuid IN (fact, old)) ORDER BY said_at LIMIT 1)
    OR ({_ANY_WRITE} AND old_slot = %(slot)s::uuid
        AND (%(fact)s::uuid IS NULL OR old = %(fact)s::uuid) ORDER BY said_at LIMIT 1)
"""
_SELECT_HAS_TWINS = "SELECT true FROM everwas.twins WHERE scope = %(scope)s LIMIT 1"
_SELECT_TWINS_OF_FACT = f"""
SELECT twin.fact FROM (
    SELECT subject_key, predicate_key, value_key FROM everwas.claims
    WHERE scope = %(scope)s AND fact = %(fact)s::uuid LIMIT 1) k (subject, predicate, value),
LATERAL (
    SELECT fact FROM everwas.claims WHERE {_IN_SLOT} AND value_key BETWEEN k.value AND k.value
    ORDER BY value_key) twin
"""


class Twins:
    """Looks up the other ids of facts, by which links and recorded reads may still name them."""

    def __init__(self, session: Session, head: Head) -> None:
        self._session, self._head = session, head
        self._found: dict[str, set[str]] = {}

    @cached_property
    def _has_any(self) -> bool:
        return bool(self._session.value(_SELECT_HAS_TWINS, self._head.params()))

    def of(self, fact: str) -> set[str]:
        if fact not in self._found and self._has_any:
            rows = self._session.rows(_SELECT_TWINS_OF_FACT, self._head.params(fact=fact))
            self._found[fact] = {twin for (twin,) in rows} - {fact}
        return self._found.get(fact, set())


def note_twins(
    session: Session, head: Head, arriving: Iterable[tuple[ClaimRecord, Identity]]
) -> None:
    """Record which of the `arriving` claims this database already has under another id.

    Call this before they are stored. They must all come from one branch's history.
    """
    claims = [
        dict(zip(("subject", "predicate", "value"), identity.keys(), strict=True))
        | {"slot": claim.slot, "shared": identity.shares_slot}
        for claim, identity in arriving
    ]
    session.rows(_RECORD_DUPLICATES, head.params(claims=canonical(claims)))


def claim_of_branch(
    session: Session, head: Head, keys: Keys, slots: list[str]
) -> tuple[ClaimRecord | None, str | None]:
    """Return the claim with these keys that the branch uses or may use, and its slot.

    `slots` are the duplicate ids of that slot.
    """

    def used(slot: str, fact: str | None = None) -> bool:
        params = (part.params(slot=slot, fact=fact) for part in head.segments())
        return any(session.value(_SELECT_IS_USED, each) for each in params)

    slot = next(filter(used, slots), min(slots, default=None))
    rows = session.rows(_SELECT_CLAIMS_WITH_KEYS, head.params(**keys._asdict()))
    claims = sorted(ClaimRecord(*row) for row in rows if slot in (None, row[1]))
    if len(claims) > 1:
        claims = [claim for claim in claims if used(claim.slot, claim.fact)] or claims
    return next(iter(claims), None), slot
