"""What a server must offer, which schema it has, and how to bring that up to date."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from ..ledger.base.display import excerpt
from ..ledger.db.connection import translate
from ..ledger.db.session import LIFT_TIME_LIMITS, Session
from ..ledger.db.session import SCHEMA_REVISION as REVISION
from ..ledger.errors import Unavailable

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
_SELECT_UNGUARDED_TABLES = """
SELECT name
FROM unnest(ARRAY['commits', 'writes', 'events', 'tags', 'claims', 'contents', 'erased']) name
WHERE 2 > (
    SELECT count(*) FROM pg_trigger WHERE tgrelid = to_regclass('everwas.' || name)
      AND tgname IN ('immutable', 'unchanging', 'erasable') AND tgenabled IN ('O', 'A'))
"""
_MIGRATION_LOCK = int.from_bytes(b"everwas")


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
    return [table for (table,) in session.rows(_SELECT_UNGUARDED_TABLES)]


def upgrade(connect: Callable[[], psycopg.Connection[Any]]) -> None:
    """Migrate to `REVISION` in one transaction. Processes that do so at once take turns."""
    import sqlalchemy
    from alembic import command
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
            connection.exec_driver_sql(LIFT_TIME_LIMITS)
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            connection.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
            connection.exec_driver_sql(
                "SELECT set_config('search_path', extnamespace::regnamespace::text, true) "
                "FROM pg_extension WHERE extname = 'vector'"
            )
            # IF NOT EXISTS would still ask for the right to create schemas.
            if not connection.exec_driver_sql("SELECT to_regnamespace('everwas')").scalar():
                connection.exec_driver_sql("CREATE SCHEMA everwas")
            config.attributes["connection"] = connection
            command.upgrade(config, REVISION)
    except sqlalchemy.exc.DBAPIError as error:  # pyright: ignore[reportAttributeAccessIssue]
        raise translate(error.orig) from error
