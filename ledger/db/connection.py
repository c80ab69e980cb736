"""One connection: statements out, rows back, and the driver's errors translated.

It speaks through psycopg's libpq layer and adapters, and not its cursors. A cursor costs about as
much as a short statement does, and cannot leave one running while Python gets the next ready.
"""

import itertools
import os
import re
import select
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, cast
from weakref import WeakKeyDictionary

import psycopg
from pgvector.psycopg.vector import register_vector_info
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader, PyFormat, Transformer
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.types import TypeInfo

from ..base.times import BEGINNING, FOREVER, format_timestamp
from ..errors import EverwasError, InvalidInput, Locked, Unavailable

Connection = psycopg.Connection[Any]
Params = Mapping[str, Any]

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_HALF_OPEN = 2
_MOST_PREPARED = 400
_PLACEHOLDER = re.compile(r"%(?:\((\w+)\)s|%)")
_ROWS, _FAILED = ExecStatus.TUPLES_OK.value, ExecStatus.FATAL_ERROR.value
_SELECT_VECTOR_TYPE = """
SELECT t.oid, t.typarray FROM pg_extension e, pg_type t
WHERE e.extname = 'vector' AND (t.typname, t.typnamespace) = ('vector', e.extnamespace)
"""
_SCHEMA_DIFFERS = (
    psycopg.errors.UndefinedColumn,
    psycopg.errors.UndefinedFunction,
    psycopg.errors.UndefinedTable,
)


@dataclass(frozen=True, slots=True)
class Packed:
    """A parameter in the binary form of whatever type the statement casts it to."""

    data: bytes


def translate(error: BaseException | None) -> EverwasError:
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return Locked("another writer held the lock for longer than EVERWAS_LOCK_TIMEOUT")
    if isinstance(error, psycopg.errors.DeadlockDetected):
        return Locked("two open commits were each waiting for the other's scope; this one gave way")
    if isinstance(error, psycopg.errors.IdleInTransactionSessionTimeout):
        return Locked("the commit sat idle for longer than EVERWAS_IDLE_TIMEOUT and lost its lock")
    detail = " ".join(str(error).split())
    if isinstance(error, psycopg.Error) and error.diag.message_primary:
        detail = "; ".join(filter(None, [error.diag.message_primary, error.diag.message_hint]))
    if isinstance(error, _SCHEMA_DIFFERS):
        detail += "; if the schema has been upgraded, upgrade everwas and restart this process"
    return Unavailable(f"Postgres: {detail}")


class Wire:
    """Ids and digests come back as hex, and times in UTC. It is `pooled` behind a pooler."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._pq = connection.pgconn
        _sockets[connection] = connection.fileno(), os.fstat(connection.fileno())
        adapters = connection.adapters
        adapters.register_loader("uuid", _HexLoader)
        adapters.register_loader("bytea", _HexLoader)
        adapters.register_loader("timestamptz", _TimeLoader)
        adapters.register_loader("tstzmultirange", _SpansLoader)
        adapters.register_dumper(datetime, _TimeDumper)
        adapters.register_dumper(Packed, _PackedDumper)
        row = connection.execute(_SELECT_VECTOR_TYPE).fetchone()
        connection.rollback()
        if row:
            register_vector_info(connection, TypeInfo("vector", *row))
        self._adapt = Transformer(connection)
        self._readable = select.poll()
        self._readable.register(connection.fileno(), select.POLLIN)
        self._prepared: dict[tuple[str, Any], bytes | None] = {}
        self._numbers = itertools.count()
        self._running = False
        # At the login a pooler gives a process id of its own making. It hands each transaction to
        # another backend, and may not take prepared statements along.
        self.pooled = True
        self.pooled = self.rows("SELECT pg_backend_pid()") != [(self._pq.backend_pid,)]

    @property
    def status(self) -> int:
        """A `TransactionStatus`."""
        return self._pq.transaction_status

    def has_hung_up(self) -> bool:
        """A server has nothing to say to an idle connection but goodbye."""
        return bool(self._readable.poll(0))

    def rows(self, sql: str, params: Params | None = None) -> list[Any]:
        self.send(sql, params)
        return self.wait()

    def send(self, sql: str, params: Params | None = None) -> None:
        """Start a statement. If it fails, that is raised by whatever is next done here."""
        self.wait()
        text, names, formats = _numbered(sql)
        adapt, pq = self._adapt, self._pq
        try:
            values = adapt.dump_sequence([cast(Params, params)[name] for name in names], formats)
        except (psycopg.DataError, UnicodeError):
            raise InvalidInput("a NUL character or a lone surrogate cannot be stored") from None
        try:
            if name := self._name(sql, text):
                pq.send_query_prepared(name, values, adapt.formats, 1)
            else:
                pq.send_query_params(text, values, adapt.types, adapt.formats, 1)
            self._flush()
        except psycopg.Error as error:
            raise translate(error) from error

    def script(self, sql: str) -> None:
        """Run statements that have no parameters, and whose results are of no use."""
        self.wait()
        try:
            self._pq.send_query(sql.encode())
            self._flush()
            self._result()
        except psycopg.Error as error:
            raise translate(error) from error

    def wait(self) -> list[Any]:
        """The rows of the statement that is running, if one is."""
        if not self._running:
            return []
        try:
            result = self._result()
            if result.status != _ROWS or not (count := result.ntuples):
                return []
            self._adapt.set_pgresult(result)
            return self._adapt.load_rows(0, count, tuple)
        except psycopg.Error as error:
            raise translate(error) from error
        finally:
            self._adapt.set_pgresult(None)

    def close(self) -> None:
        """This rolls back as well."""
        if self.status == TransactionStatus.ACTIVE and self._connection in _sockets:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=2)
        self._connection.close()

    def _name(self, sql: str, text: bytes) -> bytes | None:
        """A statement is prepared when it comes for the second time."""
        if self.pooled:
            return None
        key = sql, self._adapt.types
        if (name := self._prepared.get(key)) is not None:
            return name
        if key in self._prepared:
            name = b"everwas_%d" % next(self._numbers)
            self._pq.send_prepare(name, text, self._adapt.types)
            self._flush()
            self._result()
        elif len(self._prepared) >= _MOST_PREPARED:
            self._prepared.clear()
            self.script("DEALLOCATE ALL")
        self._prepared[key] = name
        return name

    def _flush(self) -> None:
        self._running = True
        while self._pq.flush():
            either = select.poll()
            either.register(self._pq.socket, select.POLLIN | select.POLLOUT)
            either.poll()
            self._pq.consume_input()

    def _result(self) -> Any:
        pq, last = self._pq, None
        self._running = False
        try:
            while True:
                while pq.is_busy():
                    self._readable.poll()
                    pq.consume_input()
                if (result := pq.get_result()) is None:
                    break
                last = last if last is not None and last.status == _FAILED else result
        except psycopg.OperationalError:
            if last is None or last.status != _FAILED:  # Otherwise the server has said why.
                raise
        if last is not None and last.status == _FAILED:
            raise psycopg.errors.error_from_result(last)
        return last


@lru_cache(maxsize=2 * _MOST_PREPARED)
def _numbered(sql: str) -> tuple[bytes, tuple[str, ...], list[PyFormat]]:
    """`%(name)s` as `$1`, and the names in that order."""
    names: dict[str, int] = {}

    def number(found: re.Match[str]) -> str:
        return f"${names.setdefault(found[1], len(names) + 1)}" if found[1] else "%"

    return _PLACEHOLDER.sub(number, sql).encode(), tuple(names), [PyFormat.AUTO] * len(names)


_sockets: WeakKeyDictionary[Connection, tuple[int, os.stat_result]] = WeakKeyDictionary()


def _disown_sockets() -> None:
    """In a forked child, put /dev/null in the place of each of the parent's connections.

    Otherwise the child could end the parent's transaction, or keep its locks after it has died.
    """
    for number, socket in list(_sockets.values()):
        with suppress(OSError):  # It has been closed, and its number may since have been reused.
            if os.path.samestat(os.fstat(number), socket):
                nothing = os.open(os.devnull, os.O_RDWR)
                os.dup2(nothing, number, inheritable=False)
                os.close(nothing)
    _sockets.clear()


os.register_at_fork(after_in_child=_disown_sockets)


class _HexLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return data.hex()


def _time(data: Buffer) -> datetime:
    microseconds = int.from_bytes(data, signed=True)
    try:
        return _EPOCH + timedelta(0, 0, microseconds)
    except OverflowError:
        return FOREVER if microseconds > 0 else BEGINNING


class _TimeLoader(Loader):
    """Ignores the connection's time zone, and reads the infinities."""

    format = Format.BINARY

    def load(self, data: Buffer) -> datetime:
        return _time(data)


class _SpansLoader(Loader):
    """A count, then for each range its size, its flags, and its bounds with their sizes."""

    format = Format.BINARY

    def load(self, data: Buffer) -> list[tuple[datetime, datetime]]:
        spans: list[tuple[datetime, datetime]] = []
        for at in range(4, len(data), 29):
            if data[at + 4] != _HALF_OPEN:  # everwas writes no other, so no hash will fit this.
                return [*spans, (FOREVER, BEGINNING)]
            spans.append((_time(data[at + 9 : at + 17]), _time(data[at + 21 : at + 29])))
        return spans


class _TimeDumper(Dumper):
    oid = psycopg.postgres.types["timestamptz"].oid

    def dump(self, obj: datetime) -> bytes:
        return format_timestamp(obj).encode()


class _PackedDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: Packed) -> bytes:
        return obj.data
