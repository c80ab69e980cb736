"""The checks of `everwas doctor`. Each says what it found, and what to do about a problem."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from platform import python_version
from typing import Literal

from ...ledger.base.times import format_short
from ...ledger.db.replica import Replica
from ...ledger.db.session import Session
from ...ledger.errors import Unavailable
from ...ledger.model.rendering import count
from ...migrations.schema import Server, unguarded_tables
from ...projections.registry import Lag, unit_of
from ...projections.search.embedding import refusal_note
from ...workers.backup_schedule import Schedule
from .cluster_checks import examine_cluster
from .privileges import Login
from .runtime import Runtime
from .settings import Settings

_SELECT_IS_READ_ONLY = "SELECT current_setting('transaction_read_only') = 'on'"
_USE_PGVECTOR = "SELECT '[1]'::vector::halfvec <#> '[1]'::halfvec"
_GRANTS_SHOWN = 5


@dataclass(frozen=True)
class Check:
    """The result of one check."""

    name: str
    status: Literal["ok", "note", "failed"]
    detail: str


def examine(settings: Settings) -> list[Check]:
    """Check the installation, the server, the login and the background work."""
    checks = [Check("everwas", "ok", f"{version('everwas')}, on Python {python_version()}")]
    if shutil.which("git"):
        checks.append(Check("git", "ok", "installed"))
    else:
        checks.append(Check("git", "note", "not installed, and `export` needs it"))
    try:
        with closing(Runtime(settings)) as runtime:
            server = runtime.target.inspect(runtime.database)
            checks += Check("connection", "ok", runtime.target.name), *_server(server)
            if not server.schema_problem:
                with runtime.database.session() as session:
                    checks += _guards(session), (login := _login(session))
                    if session.has_citus:
                        checks += (Check(*finding) for finding in examine_cluster(session))
                    if login.status != "failed" and not any(map(_is_lost_worker, checks)):
                        checks.append(_lag(runtime.registry.lags(session)))
            checks += [_replica(runtime.replica)] if runtime.replica else []
            checks.append(_redis(settings.redis_url))
            checks += [_backups(runtime.backups)] if runtime.backups else []
    except Unavailable as error:
        checks.append(Check("connection", "failed", str(error)))
    return checks


def _is_lost_worker(check: Check) -> bool:
    return (check.name, check.status) == ("worker", "failed")


def _check(name: str, problem: str | None, found: str) -> Check:
    return Check(name, "failed", problem) if problem else Check(name, "ok", found)


def _server(server: Server) -> Iterator[Check]:
    yield _check("postgres", server.postgres_problem, "{}.{}".format(*server.postgres))
    yield _check("pgvector", server.pgvector_problem, str(server.pgvector))
    if server.fsync:
        yield Check("durability", "ok", "fsync is on")
    else:
        unsafe = (
            "fsync is off, so a power cut can lose stored commits, unless the service makes them "
            "durable in its own way, as Neon does"
        )
        yield Check("durability", "note", unsafe)
    yield _check("schema", server.schema_problem, f"at {server.revision}, which is current")


def _guards(session: Session) -> Check:
    tables = ", ".join(unguarded_tables(session))
    problem = f"the trigger that refuses changes is off on: {tables}" if tables else None
    return _check("immutability", problem, "the database refuses changes to the log")


def _login(session: Session) -> Check:
    """Check that the login has all that its role needs, can use pgvector, and may write."""
    login = Login.inspect(session)
    if login.lacks:
        more = len(login.lacks) - _GRANTS_SHOWN
        lacks = ", ".join(login.lacks[:_GRANTS_SHOWN]) + (f" and {more} more" if more > 0 else "")
        said = f"to work as everwas_{login.role}, {login.name} must be granted {lacks}"
        return Check("login", "failed", said)
    if login.role != "auditor":
        try:
            session.value(_USE_PGVECTOR)
        except Unavailable as error:
            session.rollback()
            return Check("login", "failed", f"{login.name} cannot use pgvector: {error}")
    if session.value(_SELECT_IS_READ_ONLY):
        said = f"{login.name} gets read-only transactions, as on a standby; even `facts` writes"
        said += ", so give a standby as EVERWAS_READ_URL"
        return Check("login", "note" if login.role == "auditor" else "failed", said)
    return Check("login", "ok", f"{login.name} has all that everwas_{login.role} needs")


def _lag(lags: list[Lag]) -> Check:
    if stopped := [lag for lag in lags if lag.stopped]:
        jobs = count(len(stopped), "job")
        return Check("projections", "failed", f"{jobs} stopped: {stopped[0].error}; see `status`")
    behind: Counter[str] = Counter()
    for lag in lags:
        behind[lag.projection] += lag.behind
    said = [f"{name} lags by {count(n, unit_of(name))}" for name, n in behind.items() if n]
    refused = list(dict.fromkeys(fact for lag in lags for fact in lag.refused))
    said += [refusal_note(refused)] if refused else []
    return Check("projections", "note" if said else "ok", ", ".join(said) or "no lag")


def _replica(replica: Replica) -> Check:
    try:
        health = replica.health()
    except Unavailable as error:
        return Check("replica", "failed", f"{error}; reads go to the primary")
    troubles = {
        "its replay is paused": health.is_paused,
        "it is not connected to the primary": not health.is_streaming,
        "hot_standby_feedback is off, so vacuum can send a long read to the primary": (
            not health.gives_feedback
        ),
    }
    said = [trouble for trouble, found in troubles.items() if found]
    lag = f"{replica.name} is a standby, {count(health.bytes_behind, 'byte')} of WAL behind"
    return Check("replica", "note" if said else "ok", "; ".join([lag, *said]))


def _backups(schedule: Schedule) -> Check:
    if (last := schedule.last()) is None:
        return Check("backups", "note", f"none in {schedule.folder} yet; a worker takes them")
    overdue = datetime.now(UTC) - last > 2 * schedule.every
    said = f"the last is of {format_short(last)}"
    return _check("backups", f"{said}, and the next is long overdue" if overdue else None, said)


def _redis(url: str | None) -> Check:
    if url is None:
        return Check("redis", "ok", "not set, so the workers run inside each process")
    import redis

    try:
        with redis.Redis.from_url(url, socket_timeout=2, socket_connect_timeout=2) as client:
            client.ping()
    except (redis.RedisError, ValueError, TypeError) as error:
        return Check("redis", "failed", f"Redis does not answer: {type(error).__name__}")
    return Check("redis", "ok", "answers")
