"""Format 2: declarations that belong to branches, and keys that group a name's spellings."""

import hashlib
import json
import re
from pathlib import Path

from alembic import op
from sqlalchemy import Connection, text

revision = "0002"
down_revision = "0001"

_NEXT_CLAIMS = text("""
SELECT scope, fact, body::jsonb -> 'subject', body::jsonb -> 'predicate',
       subject_key, predicate_key
FROM everwas.claims WHERE (scope, fact) > (:scope, CAST(:fact AS uuid))
ORDER BY scope, fact LIMIT 10000
""")
_NEW_KEYS = """
UPDATE everwas.{table} t SET subject_key = k.subject, predicate_key = k.predicate
FROM jsonb_to_recordset(CAST(:keys AS jsonb)) k (
    scope integer, fact uuid, subject uuid, predicate uuid, old_subject uuid, old_predicate uuid)
WHERE t.scope = k.scope AND {same_row}
"""
_OF_CLAIMS = text(_NEW_KEYS.format(table="claims", same_row="t.fact = k.fact"))
_OF_TWINS = text(
    _NEW_KEYS.format(
        table="twins",
        same_row="(t.subject_key, t.predicate_key) = (k.old_subject, k.old_predicate)",
    )
)


def upgrade() -> None:
    connection, folder = op.get_bind(), Path(__file__).parent
    for part in (
        "tables",
        "directory",
        "functions",
        "remember",
        "search",
        "vectors",
        "aliases",
        "reads",
        "mem0",
        "lineage",
        "holds",
        "scopes",
    ):
        script = (folder / f"0002_{part}.sql").read_text(encoding="utf-8")
        connection.exec_driver_sql(script, execution_options={"no_parameters": True})
    connection.exec_driver_sql("DROP PROCEDURE everwas.grant_like")
    _file_claims_under_new_keys(connection)


def _file_claims_under_new_keys(connection: Connection) -> None:
    """Recompute the claims' keys, in Python, since Postgres before 18 folds case differently."""
    connection.exec_driver_sql("ALTER TABLE everwas.claims DISABLE TRIGGER immutable")
    after = {"scope": 0, "fact": "0" * 32}
    while rows := connection.execute(_NEXT_CLAIMS, after).all():
        keys = [
            {"scope": scope, "fact": fact.hex, "subject": _key(subject), "predicate": _key(name)}
            | {"old_subject": old_subject.hex, "old_predicate": old_predicate.hex}
            for scope, fact, subject, name, old_subject, old_predicate in rows
        ]
        for statement in (_OF_CLAIMS, _OF_TWINS):
            connection.execute(statement, {"keys": json.dumps(keys)})
        after = {"scope": keys[-1]["scope"], "fact": keys[-1]["fact"]}
    connection.exec_driver_sql("ALTER TABLE everwas.claims ENABLE TRIGGER immutable")


def _key(name: str | None) -> str:
    """`name_key` as it is at this revision. A migration must not follow later changes to it."""
    halves = re.sub(r"[\s_-]+", "", name or "").casefold(), name or ""
    return "".join(hashlib.sha256(half.encode()).hexdigest()[:16] for half in halves)
