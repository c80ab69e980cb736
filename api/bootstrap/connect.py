"""From settings to a database: the server that a URL names, or else the embedded one."""

import re
from dataclasses import replace
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ...ledger.db.connection import DriverConnection
from ...ledger.db.pool import Database
from ...ledger.db.replica import Replica
from ...ledger.db.watchful import WatchfulConnection
from ...ledger.errors import Unavailable
from ...migrations import schema
from .embedded.server import EmbeddedServer
from .settings import Settings

# These give up on a server that has gone silent after a minute. The system would wait for hours.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_IMPATIENT = {"connect_timeout": 2, "tcp_user_timeout": 3_000}
_SECRET = re.compile("password|secret|scram")


class Target:
    """The server that the settings lead to. Making a `Target` opens no connection."""

    _defaults = _DEFAULTS

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.embedded: EmbeddedServer | None = None
        if settings.url is not None:
            self._options = {
                **self._defaults,
                **conninfo_to_dict(settings.url),
                "client_encoding": "UTF8",
            }
            where = [self._options.get(part) for part in ("host", "port")]
            self.name = (
                f"{':'.join(map(str, filter(None, where)))}/{self._options.get('dbname', '')}"
            )
        elif settings.embedded:
            self.embedded = EmbeddedServer(settings)
            self.name = f"embedded, in {settings.home}"
        else:
            raise Unavailable("EVERWAS_URL is not set, and EVERWAS_EMBEDDED forbids the fallback")

    @property
    def url(self) -> str:
        """A URL that `psql` takes, without any password."""
        if self.embedded:
            return self.embedded.url
        url = str(self._settings.url)
        given = conninfo_to_dict(url)
        shown = {name: value for name, value in given.items() if not _SECRET.search(name)}
        return url if shown == given else f"postgresql://?{urlencode(shown, quote_via=quote)}"

    @property
    def has_secret(self) -> bool:
        """Whether the settings' URL has a password, which `url` leaves out."""
        return not self.embedded and any(map(_SECRET.search, self._options))

    def connect(self) -> DriverConnection:
        """Open a connection, or raise `Unavailable` with the reason."""
        try:
            if self.embedded:
                return self.embedded.connect()
            return psycopg.connect(**self._options)  # pyright: ignore[reportArgumentType]
        except psycopg.Error as error:
            raise _unreachable(f"Postgres ({self.name})", error) from error

    def database(self) -> Database:
        """Return a new source of sessions on this server. It connects on first use."""
        settings = self._settings
        return Database(self.name, self.connect, settings.lock_timeout, settings.idle_timeout)

    def inspect(self, database: Database, *, upgrade: bool | None = None) -> schema.Server:
        """Return what the server offers, after migrating an old schema if `upgrade` is true.

        By default only the embedded server is migrated.
        """
        with database.session() as session:
            server = schema.Server.inspect(session)
        if server.behind and (self.embedded is not None if upgrade is None else upgrade):
            server.require(upgrading=True)
            schema.upgrade(self.connect)
            return self.inspect(database, upgrade=False)
        return server


class ReplicaTarget(Target):
    """The standby that the read URL leads to. It is given up quickly, as the primary can answer."""

    _defaults = _DEFAULTS | _IMPATIENT

    def __init__(self, settings: Settings) -> None:
        super().__init__(replace(settings, url=settings.read_url))

    def connect(self) -> DriverConnection:
        try:
            connection = WatchfulConnection.connect(**self._options)  # pyright: ignore
        except psycopg.Error as error:
            raise _unreachable(f"the replica ({self.name})", error) from error
        connection.is_alive = self._is_alive
        return connection

    def replica_of(self, primary: Database) -> Replica:
        """Return a new source of sessions on this standby. It connects on first use."""
        return Replica(self.name, self.connect, primary, self._settings.read_lag)

    def _is_alive(self) -> bool:
        try:
            self.connect().close()
        except Unavailable:
            return False
        return True


def _unreachable(server: str, error: psycopg.Error) -> Unavailable:
    reason = str(error).splitlines()[0].removeprefix("connection failed: ")
    return Unavailable(f"cannot connect to {server}: {reason}")
