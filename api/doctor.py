"""Is everything in place? Each check says what it found, and what to do if that is not enough."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version
from typing import Literal

from ..ledger.database import Session
from ..ledger.errors import Unavailable
from ..ledger.phrases import count
from ..ledger.values import excerpt
from ..migrations.schema import Server, unguarded_tables
from ..projections.state import STATE
from .connect import Target
from .settings import Settings


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "note", "failed"]
    detail: str


def examine(settings: Settings) -> list[Check]:
    checks = [Check("everwas", "ok", f"{version('everwas')}, on Python {python_version()}")]
    if shutil.which("git"):
        checks.append(Check("git", "ok", "installed"))
    else:
        checks.append(Check("git", "note", "not installed, and `export` needs it"))
    try:
        target = Target(settings)
        with closing(target.database()) as database:
            server = target.inspect(database)
            checks += Check("connection", "ok", target.name), *_server(server)
            if not server.schema_problem:
                with database.session() as session:
                    checks += _guards(session), _lag(session)
    except Unavailable as error:
        checks.append(Check("connection", "failed", str(error)))
    return checks


def _check(name: str, problem: str | None, found: str) -> Check:
    return Check(name, "failed", problem) if problem else Check(name, "ok", found)


def _server(server: Server) -> Iterator[Check]:
    yield _check("postgres", server.postgres_problem, "{}.{}".format(*server.postgres))
    yield _check("pgvector", server.pgvector_problem, str(server.pgvector))
    unsafe = None if server.fsync else "fsync is off, so a power cut can lose stored commits"
    yield _check("durability", unsafe, "fsync is on")
    yield _check("schema", server.schema_problem, f"at {server.revision}, which is current")


def _guards(session: Session) -> Check:
    tables = ", ".join(unguarded_tables(session))
    problem = f"the trigger that refuses changes is off on: {tables}" if tables else None
    return _check("immutability", problem, "the database refuses changes to the log")


def _lag(session: Session) -> Check:
    behind = STATE.lag(session)
    if not behind:
        return Check("projections", "ok", "no lag")
    worst = max(behind, key=behind.__getitem__)
    return Check(
        "projections",
        "note",
        f"state lags by {count(sum(behind.values()), 'commit')} in {count(len(behind), 'scope')}, "
        f"most in {excerpt(worst)}; the next read catches up",
    )
