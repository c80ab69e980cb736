"""What `everwas doctor` checks on a Citus cluster."""

import json
from collections.abc import Iterator
from typing import Any, Literal

from ...ledger.db.session import Session
from ...ledger.model.rendering import count
from ...migrations.distribute import SELECT_IS_DISTRIBUTED, SELECT_TABLES_TO_SHARD
from ...migrations.schema import COUNT_GUARDS, GUARDED_TABLES

Finding = tuple[str, Literal["ok", "note", "failed"], str]

_CLOCKS_MAY_DIFFER_SECONDS = 1

_ASK_WORKERS = """
SELECT nodename || ':' || nodeport, success, result FROM pg_catalog.run_command_on_workers($$
    SELECT json_build_object(
        'fsync', current_setting('fsync')::boolean,
        'logical', current_setting('wal_level') = 'logical',
        'clock', extract(epoch FROM clock_timestamp()),
        'in_doubt', (SELECT count(*) FROM pg_prepared_xacts
                     WHERE database = current_database() AND prepared < now() - interval '2 min'))
$$)
"""
_SELECT_CLOCK = "SELECT extract(epoch FROM clock_timestamp())::float8"
_SELECT_UNSHARDED = f"""
SELECT name FROM ({SELECT_TABLES_TO_SHARD}) t (name) WHERE NOT EXISTS (
    SELECT FROM pg_dist_partition own JOIN pg_dist_partition scopes USING (colocationid)
    WHERE own.logicalrelid = name::regclass AND scopes.logicalrelid = 'everwas.scopes'::regclass)
"""
_COUNT_SHARDS = "SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'everwas.scopes'::regclass"
_SELECT_UNGUARDED = """
SELECT DISTINCT name FROM unnest(%(tables)s::text[]) name,
    pg_catalog.run_command_on_shards(('everwas.' || name)::regclass, %(count_guards)s)
WHERE result <> '2'
"""


def examine_cluster(session: Session) -> Iterator[Finding]:
    """Check each worker, and that the ledger is sharded and guarded on them."""
    before, answers = session.value(_SELECT_CLOCK), session.rows(_ASK_WORKERS)
    span = before, session.value(_SELECT_CLOCK)
    for worker, answered, result in answers:
        if answered:
            yield _worker(worker, json.loads(result), *span)
        else:
            yield "worker", "failed", f"{worker} does not answer, so its scopes cannot be used"
    if not session.rows(SELECT_IS_DISTRIBUTED):
        yield "shards", "note", "the ledger is all on the coordinator; run `everwas db distribute`"
    elif tables := [name for (name,) in session.rows(_SELECT_UNSHARDED)]:
        yield "shards", "failed", f"not sharded together with everwas.scopes: {', '.join(tables)}"
    elif all(answered for _, answered, _ in answers):
        asked = {"tables": list(GUARDED_TABLES), "count_guards": COUNT_GUARDS.format("'%s'")}
        if tables := sorted(name for (name,) in session.rows(_SELECT_UNGUARDED, asked)):
            off = f"the trigger that refuses changes is off on a shard of: {', '.join(tables)}"
            yield "shards", "failed", off
        else:
            shards = count(session.value(_COUNT_SHARDS), "shard")
            yield "shards", "ok", f"{shards} on {count(len(answers), 'worker')}, all guarded"


def _worker(name: str, found: dict[str, Any], asked_at: float, answered_at: float) -> Finding:
    skew = max(asked_at - found["clock"], found["clock"] - answered_at)
    troubles = {
        "fsync is off, so a power cut can lose stored commits": not found["fsync"],
        "wal_level is not logical, so its shards cannot move under writers": not found["logical"],
        f"its clock is {skew:.0f} s from the coordinator's": skew > _CLOCKS_MAY_DIFFER_SECONDS,
        "it has old prepared transactions; run SELECT recover_prepared_transactions()": (
            found["in_doubt"]
        ),
    }
    said = [trouble for trouble, has in troubles.items() if has]
    return "worker", "note" if said else "ok", "; ".join([f"{name} answers", *said])
