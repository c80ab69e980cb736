"""How values cross between Python and Postgres, where everwas differs from psycopg's defaults.

Ids and digests are read as hex strings. Times are read in UTC, and the two infinities as
`BEGINNING` and `FOREVER`. The loaders take Postgres's binary format, which is the cheaper to read.
"""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import methodcaller
from struct import Struct

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format

from ..base.times import BEGINNING, FOREVER, format_timestamp

_POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_HALF_OPEN = 2  # The flags of a range that has both bounds, and includes only the lower one.
_BOUNDS = Struct(">9xq4xq")  # Of such a range.


def register_adapters(adapters: AdaptersMap) -> None:
    """Register this module's loaders and dumpers for one connection."""
    adapters.register_loader("uuid", _HexLoader)
    adapters.register_loader("bytea", _HexLoader)
    adapters.register_loader("timestamptz", _TimeLoader)
    adapters.register_loader("tstzmultirange", _SpansLoader)
    adapters.register_dumper(datetime, _TimeDumper)


class _HexLoader(Loader):
    format = Format.BINARY

    load = staticmethod(methodcaller("hex"))  # pyright: ignore


@lru_cache(maxsize=4096)  # Rows that are read together have the same few times.
def _time(microseconds: int) -> datetime:
    try:
        return _POSTGRES_EPOCH + timedelta(0, 0, microseconds)
    except OverflowError:
        return FOREVER if microseconds > 0 else BEGINNING


class _TimeLoader(Loader):
    """Ignores the connection's time zone, and reads the infinities."""

    format = Format.BINARY

    def load(self, data: Buffer) -> datetime:
        return _time(int.from_bytes(data, signed=True))


class _SpansLoader(Loader):
    """Reads a multirange as a list of pairs of times.

    The binary form is a count, and then for each range its size, its flags, and its two bounds,
    each after its own size.
    """

    format = Format.BINARY

    def load(self, data: Buffer) -> list[tuple[datetime, datetime]]:
        spans: list[tuple[datetime, datetime]] = []
        for at in range(4, len(data), 29):
            if data[at + 4] != _HALF_OPEN:
                # everwas writes no other kind. An impossible span makes `verify` report the row.
                return [*spans, (FOREVER, BEGINNING)]
            start, end = _BOUNDS.unpack_from(data, at)
            spans.append((_time(start), _time(end)))
        return spans


class _TimeDumper(Dumper):
    oid = psycopg.postgres.types["timestamptz"].oid

    def dump(self, obj: datetime) -> bytes:
        return format_timestamp(obj).encode()
