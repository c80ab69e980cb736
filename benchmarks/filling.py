"""A large scope, made in SQL in a fraction of the time that its writes would take.

Its rows are those that single exclusive writes leave, and go into the indexes in the same order.
Only the hashes and digests are made up, so all but `verify` and export work on it.
"""

from collections.abc import Iterable

import psycopg

# A subject, a predicate, an object and perhaps a source: ASCII text that JSON does not escape.
Row = tuple[str, str, str, str | None]

_DEFINITIONS = """
CREATE TEMP TABLE given (seq bigserial, subject text, predicate text, object text, source text);
CREATE FUNCTION pg_temp.hash(said text) RETURNS bytea RETURN sha256(said::bytea);
CREATE FUNCTION pg_temp.half(said text) RETURNS text
    RETURN left(encode(pg_temp.hash(said), 'hex'), 16);
CREATE FUNCTION pg_temp.key(said text) RETURNS uuid
    RETURN left(encode(pg_temp.hash(said), 'hex'), 32)::uuid;
CREATE FUNCTION pg_temp.at(seq bigint) RETURNS timestamptz
    RETURN timestamptz '2024-01-01Z' + seq * interval '1 second';
CREATE FUNCTION pg_temp.made(seq bigint) RETURNS text
    RETURN to_hex((1704067200 + seq) * 1000000000);
CREATE FUNCTION pg_temp.name_key(name text) RETURNS uuid RETURN {name_key};
CREATE FUNCTION pg_temp.fact(seq bigint) RETURNS uuid STRICT RETURN {fact};
CREATE FUNCTION pg_temp.slot(seq bigint) RETURNS uuid RETURN {slot};
"""
# How each revision of the schema makes its keys and ids.
_REVISIONS = {
    "0001": {
        "name_key": "pg_temp.key(name)",
        "fact": "pg_temp.key('fact ' || seq)",
        "slot": "pg_temp.key('slot ' || seq)",
        "fact_key": "fact",
    },
    "0002": {
        "name_key": "(pg_temp.half(lower(translate(name, ' _-', ''))) || pg_temp.half(name))::uuid",
        "fact": "(pg_temp.half('fact ' || seq) || pg_temp.made(seq))::uuid",
        "slot": "(pg_temp.made(seq) || pg_temp.half('slot ' || seq))::uuid",
        "fact_key": "everwas.fact_key(fact)",
    },
}
_STORE = """
SET work_mem = '256MB'; SET jit = off;
CREATE TEMP TABLE planned AS
SELECT *, pg_temp.at(seq) AS at, pg_temp.fact(seq) AS fact,
       pg_temp.slot(first_value(seq) OVER same) AS slot,
       pg_temp.fact(lag(seq) OVER same) AS old, pg_temp.at(lead(seq) OVER same) AS until,
       pg_temp.hash('claim ' || seq) AS claim,
       CASE WHEN source IS NOT NULL THEN pg_temp.hash('source ' || seq) END AS said
FROM given WINDOW same AS (PARTITION BY subject, predicate ORDER BY seq) ORDER BY seq;

INSERT INTO everwas.claims
SELECT {scope}, fact, slot, pg_temp.name_key(subject), pg_temp.name_key(predicate),
       pg_temp.key('object "' || object || '"'), claim, uuid_send(gen_random_uuid()),
       format('{{"object":"%s","predicate":"%s","subject":"%s"}}', object, predicate, subject)
FROM planned;
INSERT INTO everwas.contents
SELECT {scope}, said, uuid_send(gen_random_uuid()), '"' || source || '"' FROM planned
WHERE source IS NOT NULL;

INSERT INTO everwas.commits (scope, branch, seq, recorded_at, format, hash, parent, actor, source)
SELECT {scope}, 0, seq, at, 1, sha256(int8send(seq)),
       CASE WHEN seq > 1 THEN sha256(int8send(seq - 1)) END, 'filler', said
FROM planned;
INSERT INTO everwas.writes (
    scope, branch, seq, n, op, said_at, slot, fact, whole_slot, exclusive, claim, actor, source)
SELECT {scope}, 0, seq, 1, 'remember', at, slot, fact, false, true, claim, 'filler', said
FROM planned;
INSERT INTO everwas.events
SELECT {scope}, 0, seq, n, 1, kind::everwas.kind, 'remember', ending::everwas.ending, slot, own, by,
       tstzmultirange(tstzrange(at, 'infinity'))
FROM planned, LATERAL (
    VALUES (1, 'asserted', NULL, fact, NULL::uuid), (2, 'superseded', 'superseded', old, fact)
) e (n, kind, ending, own, by)
WHERE own IS NOT NULL;

INSERT INTO everwas.tip_slots SELECT {scope}, 0, slot, at FROM planned WHERE until IS NULL;
INSERT INTO everwas.tip_facts
SELECT {scope}, 0, {fact_key}, true, false,
       CASE WHEN until IS NOT NULL THEN everwas.ending 'superseded' END, NULL, '{{}}'
FROM planned;
INSERT INTO everwas.tip_periods
SELECT {scope}, 0, slot, {fact_key}, '-infinity', at, coalesce(until, 'infinity') FROM planned;

INSERT INTO everwas.branches (scope, branch, name, head, hash, recorded_at)
SELECT {scope}, 0, 'main', max(seq), sha256(int8send(max(seq))), max(at) FROM planned;
"""


def fill(url: str, scope: str, rows: Iterable[Row]) -> int:
    """Make the scope, with a commit for each row, and return the number of its events."""
    with psycopg.connect(url, autocommit=True) as connection:
        [(revision,)] = connection.execute("SELECT version_num FROM everwas.alembic_version")
        connection.execute(_DEFINITIONS.format(**_REVISIONS[revision]))
        columns = "subject, predicate, object, source"
        with connection.cursor().copy(f"COPY given ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        [(number,)] = connection.execute("SELECT scope FROM everwas.lock_scope(%s, 0)", [scope])
        connection.execute(_STORE.format(scope=number, **_REVISIONS[revision]))
        connection.execute("DISCARD TEMP")
        connection.execute("VACUUM ANALYZE")
        counting = "SELECT count(*) FROM everwas.events WHERE scope = %s"
        return connection.execute(counting, [number]).fetchone()[0]
