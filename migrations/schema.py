"""What a server must offer, which schema it has, and how to bring that up to date."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psycopg

from ..ledger.base.display import excerpt
from ..ledger.base.fork_safety import late_import
from ..ledger.db.connection import translate
from ..ledger.db.session import LIFT_TIME_LIMITS, Session
from ..ledger.db.session import SCHEMA_REVISION as REVISION
from ..ledger.errors import Unavailable

if TYPE_CHECKING:
    from alembic.config import Config
    from sqlalchemy import Connection

log = logging.getLogger("everwas")

Connect = Callable[[], psycopg.Connection[Any]]

OLDEST_POSTGRES = 15
OLDEST_PGVECTOR = (0, 8)

_SELECT_SERVER = """
SELECT current_setting('server_version_num')::integer, current_setting('server_encoding'),
       current_setting('fsync') = 'on',
       (SELECT extversion FROM pg_extension WHERE extname = 'vector'),
       to_regclass('everwas.alembic_version') IS NOT NULL
"""
_SELECT_PGVECTOR_ON_OFFER = (
    "SELECT default_version FROM pg_available_extensions WHERE name = 'vector'"
)
GUARDED_TABLES = ("commits", "writes", "events", "tags", "claims", "contents", "erased")
# Each of them has two such triggers.
COUNT_GUARDS = """
SELECT count(*) FROM pg_trigger WHERE tgrelid = to_regclass({})
  AND tgname ~ '^(immutable|unchanging|erasable)' AND tgenabled IN ('O', 'A')
"""
_SELECT_UNGUARDED_TABLES = f"""
SELECT name FROM unnest(%(tables)s::text[]) name
WHERE 2 > ({COUNT_GUARDS.format("'everwas.' || name")})
"""
# Postgres would otherwise notice that an upgrade was killed, and free its locks, only once the
# statement in hand had ended; or after two hours, if the client's machine has gone.
_UPGRADE_SETTINGS = """
SET LOCAL client_connection_check_interval = '500ms'; SET LOCAL tcp_keepalives_idle = 30;
SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3;
SET LOCAL maintenance_work_mem = '256MB'
"""
MIGRATION_LOCK = int.from_bytes(b"everwas")


@dataclass(frozen=True)
class Server:
    """What was found on a server. Each `*_problem` says what is wrong, or is None."""

    postgres: tuple[int, int]
    encoding: str
    fsync: bool
    pgvector: str | None  # The version that is installed, or else the one that could be.
    revision: str | None

    @classmethod
    def inspect(cls, session: Session) -> "Server":
        """Ask the server for its versions and settings, and for the schema's revision."""
        [(version, encoding, fsync, pgvector, migrated)] = session.rows(_SELECT_SERVER)
        return cls(
            postgres=divmod(version, 10_000),
            encoding=encoding,
            fsync=fsync,
            pgvector=pgvector or session.value(_SELECT_PGVECTOR_ON_OFFER),
            revision=session.value("SELECT version_num FROM everwas.alembic_version")
            if migrated
            else None,
        )

    @property
    def postgres_problem(self) -> str | None:
        if self.postgres[0] < OLDEST_POSTGRES:
            return (
                f"the server is Postgres {self.postgres[0]}; {OLDEST_POSTGRES} or later is needed"
            )
        if self.encoding != "UTF8":
            return f"the database's encoding is {self.encoding}; create it with ENCODING 'UTF8'"
        return None

    @property
    def pgvector_problem(self) -> str | None:
        if self.pgvector is None:
            return "the server lacks the pgvector extension; install pgvector 0.8 or later there"
        if tuple(map(int, self.pgvector.split(".")[:2])) < OLDEST_PGVECTOR:
            return f"the server has pgvector {self.pgvector}; 0.8 or later is needed"
        return None

    @property
    def behind(self) -> bool:
        """Whether `upgrade` has work to do."""
        return self.revision is None or (self.revision.isdigit() and self.revision < REVISION)

    @property
    def schema_problem(self) -> str | None:
        if self.revision is None:
            return "the database has no everwas schema; run `everwas db upgrade`"
        if self.behind:
            return f"the schema is at {self.revision}, not {REVISION}; run `everwas db upgrade`"
        if self.revision != REVISION:
            return (
                f"the schema is at {excerpt(self.revision)}, newer than the {REVISION} that this "
                "everwas knows; upgrade everwas"
            )
        return None

    def require(self, *, upgrading: bool = False) -> None:
        """Raise `Unavailable` with every problem, but for an old schema if `upgrading`."""
        schema = None if upgrading and self.behind else self.schema_problem
        if problems := [p for p in (self.postgres_problem, self.pgvector_problem, schema) if p]:
            raise Unavailable("; and ".join(problems))


def unguarded_tables(session: Session) -> list[str]:
    """Return the immutable tables whose trigger has been dropped or disabled."""
    rows = session.rows(_SELECT_UNGUARDED_TABLES, {"tables": list(GUARDED_TABLES)})
    return [table for (table,) in rows]


def expected_pause(connect: Connect, revision: str) -> int:
    """Return about how many seconds the upgrade from `revision` would keep others waiting."""
    with _transaction(connect) as (connection, config):
        return _expected_pause(connection, config, revision)


def upgrade(connect: Connect) -> None:
    """Migrate to `REVISION` in one transaction. Processes that do so at once take turns.

    For a ledger that exists, this logs how long it will take, and then each step.
    """
    with _transaction(connect) as (connection, config):
        from alembic import command
        from alembic.runtime.migration import MigrationContext

        from . import pause

        connection.exec_driver_sql(LIFT_TIME_LIMITS)
        connection.exec_driver_sql(_UPGRADE_SETTINGS)
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
        connection.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
        connection.exec_driver_sql(
            "SELECT set_config('search_path', extnamespace::regnamespace::text, true) "
            "FROM pg_extension WHERE extname = 'vector'"
        )
        # IF NOT EXISTS would still ask for the right to create schemas.
        if not connection.exec_driver_sql("SELECT to_regnamespace('everwas')").scalar():
            connection.exec_driver_sql("CREATE SCHEMA everwas")
        where = {"version_table_schema": "everwas"}
        old = MigrationContext.configure(connection, opts=where).get_current_revision()
        if old == REVISION:
            return
        if old:
            pause.announce(old, REVISION, _expected_pause(connection, config, old))
            pause.begin(connection)
        began = time.monotonic()

        def progress(step: int, steps: int, name: str) -> None:
            if old:
                log.info("%4.0f s  step %d of %d: %s", time.monotonic() - began, step, steps, name)

        config.attributes.update(connection=connection, progress=progress)
        command.upgrade(config, REVISION)
    if old:
        log.info("The pause is over, after %.0f s.", time.monotonic() - began)


def _expected_pause(connection: "Connection", config: "Config", revision: str) -> int:
    from alembic.script import ScriptDirectory

    from . import pause

    scripts = ScriptDirectory.from_config(config).iterate_revisions(REVISION, revision)
    return pause.estimate(connection, [script.module.SECONDS_A_GB for script in scripts])


@contextmanager
def _transaction(connect: Connect) -> Iterator[tuple["Connection", "Config"]]:
    with late_import():
        import sqlalchemy
        from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=connect,
        poolclass=sqlalchemy.NullPool,
        isolation_level="READ COMMITTED",
    )
    try:
        with engine.begin() as connection:
            yield connection, config
    except sqlalchemy.exc.DBAPIError as error:  # pyright: ignore[reportAttributeAccessIssue]
        raise translate(error.orig) from error
