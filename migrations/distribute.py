"""Sharding a ledger by scope over the workers of a Citus cluster.

The schema is the same as on one server. This only tells Citus where its parts belong.
"""

import logging
from typing import Any

import psycopg

from ..ledger.db.connection import translate
from ..ledger.db.pool import ON_EACH_NODE, PLANNER_SETTINGS
from ..ledger.db.session import LIFT_TIME_LIMITS
from ..ledger.errors import Unavailable
from .schema import MIGRATION_LOCK, Connect

log = logging.getLogger("everwas")

DEFAULT_SHARDS = 32

# A table is sharded if it has a scope's number, and otherwise stays on the coordinator. Those that
# others refer to come first.
SELECT_TABLES_TO_SHARD = """
SELECT c.oid::regclass::text, attname::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE relnamespace = 'everwas'::regnamespace AND relkind = 'r' AND relname <> 'directory'
  AND attname IN ('scope', 'former_scope') AND atttypid = 'integer'::regtype
ORDER BY relname <> 'scopes', relname <> 'branches', relname
"""
# A call of this is sent whole to the worker that has `in_scope`.
_DELEGATED = "remember_at_once"
# These are called for a row of a query, so on a worker, and use only the scope of that row.
_NESTED = ("has_live_write", "periods_at", "spelled_otherwise", "settle", "delete_scope")
_OWN_SETTINGS = {
    _DELEGATED: ON_EACH_NODE | PLANNER_SETTINGS,
    "facts_at": ON_EACH_NODE,  # Other programs call this, with settings of their own.
    **dict.fromkeys(_NESTED, ON_EACH_NODE | {"citus.allow_nested_distributed_execution": "on"}),
}

_SELECT_FUNCTIONS = """
SELECT proname::text, oid::regprocedure::text FROM pg_proc
WHERE pronamespace = 'everwas'::regnamespace ORDER BY oid
"""
_SELECT_TRIGGERS = """
SELECT quote_ident(tgname), tgrelid::regclass::text, pg_get_triggerdef(t.oid)
FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
WHERE relnamespace = 'everwas'::regnamespace AND NOT tgisinternal
"""
_REFUSE_TRUNCATE = """
CREATE TRIGGER never_emptied BEFORE TRUNCATE ON {} EXECUTE FUNCTION everwas.refuse_change()
"""
SELECT_IS_DISTRIBUTED = (
    "SELECT FROM pg_dist_partition WHERE logicalrelid = 'everwas.scopes'::regclass"
)
_SELECT_WORKERS = "SELECT FROM pg_dist_node WHERE groupid > 0 AND isactive AND noderole = 'primary'"


def distribute(connect: Connect, shards: int = DEFAULT_SHARDS) -> bool:
    """Shard the ledger, in one transaction, and log each table. Return False if it was sharded."""
    try:
        with connect() as connection, connection.transaction():
            return _distribute(connection, shards)
    except psycopg.Error as error:
        raise translate(error) from error


def _distribute(connection: psycopg.Connection[Any], shards: int) -> bool:
    def run(sql: Any, *params: object) -> list[Any]:
        cursor = connection.execute(sql, params or None)
        return cursor.fetchall() if cursor.description is not None else []

    run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
    run(LIFT_TIME_LIMITS)
    run("SET LOCAL search_path = pg_catalog")
    if not run("SELECT FROM pg_extension WHERE extname = 'citus'"):
        raise Unavailable(
            "this database lacks the citus extension; run CREATE EXTENSION citus in it, on the "
            "coordinator and on each worker, and then citus_add_node for each worker"
        )
    run("SET LOCAL citus.multi_shard_modify_mode = sequential")
    run("SELECT pg_advisory_xact_lock(%s)", MIGRATION_LOCK)
    if run(SELECT_IS_DISTRIBUTED):
        return False
    if not run(_SELECT_WORKERS):
        raise Unavailable("the cluster has no workers; run citus_add_node for each one")
    run("LOCK everwas.directory, everwas.scopes")  # Every call starts with one of these.

    # The triggers would take the copying for new writes, and would refuse to let the originals go.
    triggers = run(_SELECT_TRIGGERS)
    for name, table, _ in triggers:
        run(f"DROP TRIGGER {name} ON {table}")

    tables = run(SELECT_TABLES_TO_SHARD)
    for n, (table, column) in enumerate(tables, 1):
        log.info("table %d of %d: %s", n, len(tables), table)
        beside = "shard_count => %s" if table == "everwas.scopes" else "colocate_with => %s"
        given = shards if table == "everwas.scopes" else "everwas.scopes"
        run(f"SELECT create_distributed_table(%s, %s, {beside})", table, column, given)
    run("SELECT create_reference_table('everwas.alembic_version')")
    # Citus leaves the original rows where no query shows them, and so no erasure would reach them.
    for table, _ in tables:
        run("SELECT truncate_local_data_after_distributing_table(%s)", table)

    run("SET LOCAL citus.propagate_set_commands = local")
    run("SET LOCAL check_function_bodies = off")  # Some use tables that only the coordinator has.
    for name, function in run(_SELECT_FUNCTIONS):
        for setting, value in _OWN_SETTINGS.get(name, {}).items():
            run(f"ALTER FUNCTION {function} SET {setting} = {value}")
        if name == _DELEGATED:
            run(
                "SELECT create_distributed_function(%s, 'in_scope', 'everwas.scopes', true)",
                function,
            )
        else:
            run("SELECT create_distributed_function(%s)", function)

    run("SET LOCAL citus.enable_unsafe_triggers = on")
    for _, table, definition in triggers:
        # Citus silently keeps a trigger off the shards if TRUNCATE is among its events.
        run(definition.replace(" OR TRUNCATE ON ", " ON "))
        if " OR TRUNCATE ON " in definition:
            run(_REFUSE_TRUNCATE.format(table))
    return True
