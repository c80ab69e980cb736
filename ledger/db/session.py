"""A session: the statements of one transaction, and helpers for writing them."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from psycopg.pq import TransactionStatus

from ..base.fork_safety import late_import
from ..errors import Unavailable
from .connection import Connection, Params

if TYPE_CHECKING:
    from sqlalchemy import ClauseElement

SCHEMA_REVISION = "0002"
# By default, Postgres takes two hours to notice that a client's machine has gone.
_KEEPALIVES = """
SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10;
SET LOCAL tcp_keepalives_count = 3
"""
# `transaction_timeout` came with Postgres 17.
LIFT_TIME_LIMITS = """
SET LOCAL statement_timeout = 0;
SELECT set_config('transaction_timeout', '0', true)
WHERE current_setting('transaction_timeout', true) IS NOT NULL
"""


def array(hex_strings: Iterable[str]) -> str:
    """Spell ids or digests as one array parameter."""
    return "{" + ",".join(hex_strings) + "}"


def is_in(column: str, query: str) -> str:
    """Return the SQL condition that `column` is among the rows of `query`, which runs only once.

    A plain `IN` runs `query` again for each row if Postgres guesses that its result is large, and
    may become a join that does the same. Postgres always takes an array to be small. So use this
    only where the result is bounded by what the caller asked for, and not by the scope.
    """
    return f"({column} IN (SELECT unnest(ARRAY({query})))) IS TRUE"


class Compiled(NamedTuple):
    """The SQL of a SQLAlchemy Core statement, and the values that the statement holds."""

    sql: str
    held: Params


_compiled: "WeakKeyDictionary[ClauseElement, Compiled]" = WeakKeyDictionary()


def compile_statement(statement: "ClauseElement | Compiled") -> Compiled:
    """Compile a statement. The result is cached for as long as the statement object lives."""
    if isinstance(statement, Compiled):
        return statement
    if (found := _compiled.get(statement)) is None:
        with late_import():
            from sqlalchemy.dialects.postgresql.psycopg import dialect

        compiled: Any = statement.compile(dialect=dialect(paramstyle="pyformat"))
        held = {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}
        # psycopg parses a statement of over 4,096 characters anew each time that it runs.
        sql = re.sub(r"((?:SELECT|,) \w+\.(\w+)) AS \2\b", r"\1", str(compiled))
        found = _compiled[statement] = Compiled(sql, held)
    return found


class NeedsPrimary(Exception):
    """A standby cannot answer this read. No caller sees this, as `Replica.answer` catches it."""


class Session:
    """A transaction on one connection, whose `rows`, `send` and `script` it offers as its own.

    With `autocommit` each statement stands alone, until `begin`. That saves a read two round
    trips, and at READ COMMITTED it sees just the same.
    """

    on_standby = False
    # Call this after a long pause, to see what was written meanwhile also on a standby.
    keep_up: Callable[[], object] = staticmethod(lambda: None)

    def __init__(
        self, connection: Connection, begin: str, idle_ms: int, *, autocommit: bool
    ) -> None:
        self._connection = connection
        self._begin = begin
        self._autocommit = autocommit
        self._begun = False
        self.is_open = True
        self.is_borrowed = connection.is_borrowed
        self.has_citus = connection.has_citus
        self.idle_ms = idle_ms
        self.scope_numbers = connection.scope_numbers
        self.rows = connection.rows
        self.send = connection.send
        self.script = connection.script
        if not autocommit:
            self.begin()

    def execute(self, statement: "ClauseElement", params: Params | None = None) -> list[Any]:
        """Run a SQLAlchemy Core statement in this session, and return its rows as tuples.

        `params` gives the values of its `bindparam`s. Compiling costs more than a short query, so
        keep a statement that runs often in a constant. SQLAlchemy only writes the SQL: values are
        adapted as for `rows`, and a list is matched with `== any_(...)` and not with `in_`.
        """
        sql, held = compile_statement(statement)
        return self.rows(sql, {**held, **(params or {})})

    def value(self, sql: str, params: Params | None = None) -> Any:
        """Run a statement, and return the first column of its first row, or None."""
        rows = self.rows(sql, params)
        return rows[0][0] if rows else None

    def now(self) -> datetime:
        """Read the ledger's clock. Citus lets no UPDATE call it, so one that needs it is told."""
        return self.value("SELECT everwas.clock()")

    def rows_by_sorting(self, sql: str, params: Params | None = None) -> list[Any]:
        """Run a statement that compares sets as large as a scope, as with `EXCEPT`.

        Postgres never spills the hash table of a set operation to disk, but it does spill a sort.
        So this stays within `work_mem`.
        """
        self.begin()
        self.script("SET LOCAL enable_sort = on; SET LOCAL enable_hashagg = off")
        rows = self.rows(sql, params)
        self.script("SET LOCAL enable_sort = off; SET LOCAL enable_hashagg = on")
        return rows

    def need_primary(self, why: str) -> None:
        """Have a read that is on a standby start again on the primary."""
        if self.on_standby:
            raise NeedsPrimary(why)

    def begin(self) -> None:
        """Begin the transaction, unless it has begun."""
        if not self._begun:
            self._begun = True
            self.script(self._begin)

    def store(self, sql: str, params: Params) -> list[Any]:
        """Run a statement that commits by itself, or else is the last of its transaction."""
        try:
            return self.rows(sql, params)
        except Unavailable as error:
            raise _in_doubt(error) from error

    def commit(self) -> None:
        """Commit the transaction, or raise `Unavailable` if that failed or is in doubt."""
        if self._begun:
            self._connection.wait()
            # Postgres answers the COMMIT of a failed transaction with a rollback, and no error.
            if self._connection.status != TransactionStatus.INTRANS:
                raise Unavailable("the transaction had already failed, so nothing was stored")
            try:
                self.script("COMMIT")
            except Unavailable as error:
                raise _in_doubt(error) from error

    def commit_so_far(self) -> None:
        """Commit what the session has done so far, and leave it ready for more."""
        if self._begun:
            self._begun = not self._autocommit
            self.script(f"COMMIT;{self._begin}" if self._begun else "COMMIT")

    def rollback(self) -> None:
        """Undo all that the session has done so far, and leave it ready for more."""
        if self._begun:
            self._connection.rollback(then="" if self._autocommit else self._begin)
            self._begun = not self._autocommit

    def set_idle_timeout(self, limit: str) -> None:
        """Let the transaction sit idle for up to `limit`, with no snapshot to hold up vacuum."""
        if self._begun:
            self.script(f"SET LOCAL idle_in_transaction_session_timeout = '{limit}';{_KEEPALIVES}")

    def lift_time_limits(self) -> None:
        """Lift the server's time limits on statements for the rest of the transaction.

        This is for work that grows with a scope, such as building an index.
        """
        self.begin()
        self.script(LIFT_TIME_LIMITS)


def _in_doubt(error: Unavailable) -> Unavailable:
    return Unavailable(
        f"{error}; the commit may or may not have been stored, "
        "and a write with a `key` is safe to send again"
    )
