"""Format 2: declarations that belong to branches, and keys that group a name's spellings."""

import json
import re
from pathlib import Path

from alembic import context, op

revision = "0002"
down_revision = "0001"

# How long the upgrade takes for each GB of these tables, from `benchmarks/upgrade.py`.
SECONDS_A_GB = {
    **{"claims": 40, "documents": 25, "writes": 19, "confirmations": 6, "vectors": 5},
    **dict.fromkeys(
        ["commits", "events", "requests", "state_facts", "tip_facts", "tip_periods"], 14
    ),
}

# `name_key` as it is at this revision. A migration must not follow later changes to it. Postgres
# before 18 folds case differently from Python, so outside ASCII it is told what Python does.
_NEW_KEY = r"""
CREATE FUNCTION everwas.new_key(name text) RETURNS uuid LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    folded text;
BEGIN
    name := coalesce(name, '');
    IF octet_length(name) = length(name) THEN
        folded := lower(translate(name, E' _-\t\n\x0b\f\r\x1c\x1d\x1e\x1f', '') COLLATE "C");
    ELSE
        SELECT string_agg(coalesce(jsonb '{folds}' ->> letter, letter), '' ORDER BY n) INTO folded
        FROM string_to_table(name, NULL) WITH ORDINALITY letters (letter, n);
    END IF;
    RETURN encode(substr(sha256(convert_to(folded, 'UTF8')), 1, 8)
               || substr(sha256(convert_to(name, 'UTF8')), 1, 8), 'hex');
END $$;
"""
# ALTER TYPE writes the table anew and sorts its indexes, where an UPDATE would insert into them row
# by row and leave the table twice as large.
_FILE_UNDER_NEW_KEYS = """
UPDATE everwas.twins t SET (subject_key, predicate_key) = (
    SELECT everwas.new_key(body::json ->> 'subject'), everwas.new_key(body::json ->> 'predicate')
    FROM everwas.claims c
    WHERE (c.scope, c.subject_key, c.predicate_key) = (t.scope, t.subject_key, t.predicate_key)
    LIMIT 1)
WHERE (scope, subject_key, predicate_key) IN (
    SELECT scope, subject_key, predicate_key FROM everwas.claims);

ALTER TABLE everwas.claims
    ALTER subject_key TYPE uuid USING everwas.new_key(body::json ->> 'subject'),
    ALTER predicate_key TYPE uuid USING everwas.new_key(body::json ->> 'predicate');
DROP FUNCTION everwas.new_key;
"""


def upgrade() -> None:
    folder = Path(__file__).parent
    steps = {"claims' keys": _NEW_KEY.format(folds=json.dumps(_folds())) + _FILE_UNDER_NEW_KEYS}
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
        steps[part] = (folder / f"0002_{part}.sql").read_text(encoding="utf-8")
    for n, (name, script) in enumerate(steps.items(), 1):
        context.config.attributes["progress"](n, len(steps), name)
        op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
    op.execute("DROP PROCEDURE everwas.grant_like")


def _folds() -> dict[str, str]:
    """What becomes of each character that a key's first half changes. None is past plane 1."""
    letters = "".join(map(chr, range(0x20000)))
    folds = {letter: letter.casefold() for letter in letters if letter.casefold() != letter}
    return folds | dict.fromkeys(re.findall(r"[\s_-]", letters), "")
