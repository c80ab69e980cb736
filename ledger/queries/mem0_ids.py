"""Finding one of mem0's memories by its id, which does not say in which scope it is."""

import hashlib
import json
from uuid import UUID

from ..db.session import SCHEMA_REVISION, Session
from ..model.identity import name_key
from ..model.mem0_memories import SUBJECT
from ..model.results import Fact, claim_of, fact_of
from ..store.log import LATEST_EVENT, of_fact

# The subject's key is a constant, so that a generic plan can use the index that is partial on it.
# The write model is never behind, and has the present of main. Under a schema of another revision
# this finds nothing, and the next statement says why.
_SELECT_FACTS_IN_SLOT = f"""
SELECT s.name, c.fact, c.body, latest.ending::text, p.spans,
       (SELECT body FROM everwas.contents WHERE scope = c.scope AND digest = latest.wording),
       greatest(everwas.clock(), s.read_through)
FROM (
    SELECT scope, fact, body FROM everwas.claims
    WHERE subject_key = '{name_key(SUBJECT)}'
      AND predicate_key BETWEEN %(key)s::uuid AND %(key)s::uuid
      AND (SELECT true FROM everwas.alembic_version WHERE version_num = '{SCHEMA_REVISION}')
    ORDER BY predicate_key, scope) c,
LATERAL (SELECT name, read_through FROM everwas.scopes WHERE scope = c.scope LIMIT 1) s,
LATERAL (
    SELECT ending, wording FROM everwas.events
    WHERE scope = c.scope AND branch = 0 AND {of_fact("c.fact")} {LATEST_EVENT}) latest,
LATERAL (
    SELECT range_agg(tstzrange(valid_from, valid_to)) AS spans FROM everwas.tip_periods
    WHERE scope = c.scope AND branch = 0 AND fact_key = everwas.fact_key(c.fact)
      AND plan_until = '-infinity') p
"""
_CHECK_SCHEMA = f"SELECT everwas.expect_schema('{SCHEMA_REVISION}')"
_SELECT_SCOPES_THAT_MAY_HAVE = [
    f"""SELECT name FROM everwas.scopes s, LATERAL (
        SELECT FROM everwas.{table} WHERE scope = s.scope AND {condition} LIMIT 1) found"""
    for table, condition in [
        ("claims", "fact = %(fact)s::uuid"),
        ("requests", "branch = 0 AND key BETWEEN %(key)s AND %(key)s || '~'"),
    ]
]


def facts_in_slot(session: Session, memory_id: str) -> list[Fact]:
    """Return the facts of any status in the memory's slot, on main, in whichever scope."""
    facts: list[Fact] = []
    for row in session.rows(_SELECT_FACTS_IN_SLOT, {"key": name_key(memory_id)}):
        scope, fact, identity, ending, spans, wording, now = row
        claim = claim_of(fact, json.loads(identity), json.loads(wording) if wording else {})
        facts.append(fact_of(scope, claim, spans or [], ending, now))
    return facts


def scopes_that_may_have(session: Session, memory_id: str) -> list[str]:
    """For a memory that has no slot: look in every scope, with two probes of an index in each.

    Such a memory is a fact that a chat model drew, whose id is the fact's. Or an import of the
    first release stored it as a bare text, under an idempotency key that was made from its id.
    """
    key = f"mem0 {hashlib.sha256(memory_id.encode()).hexdigest()[:32]} "
    session.rows(_CHECK_SCHEMA)
    wanted = {"fact": fact_id_in(memory_id) or "0" * 32, "key": key}
    rows = (row for sql in _SELECT_SCOPES_THAT_MAY_HAVE for row in session.rows(sql, wanted))
    return sorted({name for (name,) in rows})


def fact_id_in(memory_id: str) -> str | None:
    """Return the id of a fact that is spelled as this UUID, or None if it is no UUID."""
    try:
        return UUID(memory_id).hex
    except ValueError:
        return None
