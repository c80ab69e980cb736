"""Reading another program's tables in Postgres, without changing anything there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import psycopg
from psycopg import sql

from ....ledger.base.urls import check_postgres_url
from ....ledger.errors import InvalidInput, Unavailable

_SELECT_TABLES = """
SELECT table_schema, table_name, array_agg(column_name::text) FROM information_schema.columns
WHERE coalesce(%(table)s, table_name) IN (table_name, table_schema || '.' || table_name)
  AND table_schema NOT IN ('pg_catalog', 'information_schema')
GROUP BY 1, 2 ORDER BY 1, 2
"""


class Table(NamedTuple):
    url: str
    schema: str
    name: str
    columns: Sequence[str]

    def __repr__(self) -> str:  # The URL may have a password.
        return f"{self.schema}.{self.name}"

    def has(self, *columns: str) -> bool:
        return set(columns) <= set(self.columns)

    def rows(self, statement: str, *others: "Table") -> Iterator[Any]:
        """Run a query in which `{0}` stands for this table, and `{1}` on for the `others`."""
        names = (sql.Identifier(table.schema, table.name) for table in (self, *others))
        with _connected(self.url) as server, server.cursor("rows") as rows:
            yield from rows.execute(sql.SQL(statement).format(*names))  # pyright: ignore


def tables_at(url: str, table: str | None = None) -> list[Table]:
    """List a database's tables, or only those called `table`, with or without their schema."""
    url = check_postgres_url(url, "the URL of the store's Postgres")
    with _connected(url) as server:
        return [Table(url, *row) for row in server.execute(_SELECT_TABLES, {"table": table})]


@contextmanager
def _connected(url: str) -> Iterator[psycopg.Connection[Any]]:
    try:
        with psycopg.connect(url, connect_timeout=10) as server:
            server.read_only = True
            yield server
    except psycopg.ProgrammingError as error:
        why = error.diag.message_primary or "the URL is faulty"
        raise InvalidInput(f"the store's table cannot be read: {why}") from None
    except psycopg.Error as error:
        raise Unavailable(f"the store's Postgres: {str(error).splitlines()[0]}") from None
