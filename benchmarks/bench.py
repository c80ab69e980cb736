"""What a row works with: its sizes, a folder, and a database for each contender."""

import secrets
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from common import everwas, sql
from contenders.store import Store
from corpus import Corpus
from psycopg.conninfo import make_conninfo

S = TypeVar("S", bound=Store)


@dataclass
class Server:
    """It touches only the databases that it creates."""

    url: str
    cleanup: ExitStack

    def create(self, cleanup: ExitStack, template: str = "template1") -> str:
        name = f"everwas_bench_{secrets.token_hex(6)}"
        sql(self.url, f"CREATE DATABASE {name} TEMPLATE {template}")
        cleanup.callback(sql, self.url, f"DROP DATABASE {name} WITH (FORCE)")
        return name

    def url_of(self, database: str) -> str:
        return make_conninfo(self.url, dbname=database)

    @cached_property
    def empty_ledger(self) -> str:
        name = self.create(self.cleanup)
        everwas("db", "upgrade", url=self.url_of(name))
        return name


@dataclass
class Bench:
    """All that it hands out is closed or dropped with `cleanup`, when the row ends."""

    server: Server
    scale: float
    fast: bool
    history: Path | None
    cleanup: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus()

    def size(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    def folder(self) -> Path:
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))

    def database(self, *, ledger: bool) -> str:
        """The URL of a new database, with everwas's schema or without."""
        template = self.server.empty_ledger if ledger else "template1"
        return self.server.url_of(self.server.create(self.cleanup, template))

    def open(self, kind: type[S], **options: Any) -> S:
        store = kind(self.database(ledger=kind.is_ledger), **options)
        self.cleanup.callback(store.close)
        return store
