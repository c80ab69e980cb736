"""The tables that SQLAlchemy declares are those that the migrations make and the records fill."""

import pytest
import sqlalchemy
from pgvector import Vector
from pgvector.sqlalchemy import VECTOR
from sqlalchemy import bindparam, cast, func, insert, select
from sqlalchemy.dialects.postgresql import ARRAY

from everwas import Unavailable
from everwas.ledger.db import tables
from everwas.ledger.format import records

DESCRIBE_SCHEMA = """
SELECT concat_ws(' ', attrelid::regclass, attname, format_type(atttypid, atttypmod),
                 attcollation::regcollation, attnotnull, attidentity, pg_get_expr(adbin, adrelid))
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE relnamespace = 'everwas'::regnamespace AND relkind = 'r'
UNION ALL
SELECT concat_ws(' ', conrelid::regclass, pg_get_constraintdef(oid))
FROM pg_constraint WHERE connamespace = 'everwas'::regnamespace
UNION ALL
SELECT indexdef FROM pg_indexes WHERE schemaname = 'everwas'
UNION ALL
SELECT concat_ws(' ', typname, array_agg(enumlabel ORDER BY enumsortorder))
FROM pg_type t JOIN pg_enum ON enumtypid = t.oid
WHERE typnamespace = 'everwas'::regnamespace GROUP BY typname
"""


def test_the_migrations_give_the_declared_schema(private):
    def describe():
        return {row for (row,) in private.sql.execute(DESCRIBE_SCHEMA) if "alembic" not in row}

    migrated = describe()
    [(in_indexes,)] = private.sql.execute("SELECT pg_get_functiondef('everwas.fact_key'::regproc)")
    private.sql.execute(f"DROP SCHEMA everwas CASCADE; CREATE SCHEMA everwas; {in_indexes}")
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: private.sql, poolclass=sqlalchemy.StaticPool
    )
    tables.metadata.create_all(engine)
    assert len(migrated) > 200
    assert describe() == migrated


@pytest.mark.parametrize(
    ("record", "table", "not_in_record"),
    [
        (records.CommitRecord, tables.commits, "scope branch"),
        (records.WriteRecord, tables.writes, "scope branch"),
        (records.EventRecord, tables.events, "scope branch"),
        (records.ClaimRecord, tables.claims, "scope subject_key predicate_key value_key"),
        (records.ContentRecord, tables.contents, "scope"),
        (records.Tombstone, tables.erased, "scope"),
    ],
)
def test_a_records_fields_are_its_tables_columns(record, table, not_in_record):
    assert sorted([*record._fields, *not_in_record.split()]) == sorted(table.columns.keys())


def test_core_statements_share_the_sessions_transaction_adapters_and_errors(ledger):
    contents, row = tables.contents, {"scope": -1, "digest": "ab", "salt": "cd", "body": "100%"}
    find = select(contents).where(contents.c.scope == -1, contents.c.digest == bindparam("digest"))
    with pytest.raises(Unavailable, match="duplicate key"), ledger._database.session() as session:
        session.execute(insert(contents), row)
        assert session.execute(find, {"digest": "ab"}) == [tuple(row.values())]
        session.execute(insert(contents).values(row))
    with ledger._database.session() as session:
        assert session.execute(find, {"digest": "ab"}) == []


def test_vectors_go_in_and_come_out_alone_and_in_arrays(ledger):
    kind, vectors = VECTOR(), [Vector([1, 2]), Vector([3, 0.5])]
    with ledger._database.session() as session:
        one = select(cast(bindparam("one"), kind))
        assert session.execute(one, {"one": vectors[0]}) == [(vectors[0],)]
        many = select(func.unnest(bindparam("many", type_=ARRAY(kind))))
        assert session.execute(many, {"many": vectors}) == [(vector,) for vector in vectors]
