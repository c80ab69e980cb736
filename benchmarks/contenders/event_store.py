"""The `eventsourcing` library. A scope is an aggregate that stays in memory, so no write reads."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate
from psycopg.conninfo import conninfo_to_dict

from .store import ACTOR, Store, Triple


class Scope(Aggregate):
    class Remembered(Aggregate.Event):
        actor: str
        fact: dict[str, Any]


class EventSourcing(Store):
    """With `functions`, a save is one call of a database function, in place of a transaction."""

    def __init__(self, url: str, *, functions: bool = True) -> None:
        self.url, parts = url, conninfo_to_dict(url)
        names = ("dbname", "host", "port", "user", "password")
        self._application = Application(
            env={f"POSTGRES_{name.upper()}": str(parts.get(name, "")) for name in names}
            | {
                "PERSISTENCE_MODULE": "eventsourcing.postgres",
                "POSTGRES_ENABLE_DB_FUNCTIONS": "yes" if functions else "no",
                "POSTGRES_POOL_SIZE": "1",
                "POSTGRES_PRE_PING": "no",
            }
        )
        self._scopes: dict[str, Scope] = defaultdict(Scope)

    def write(self, scope: str, fact: Triple) -> None:
        aggregate = self._scopes[scope]
        aggregate.trigger_event(Scope.Remembered, actor=ACTOR, fact=fact)
        self._application.save(aggregate)

    def replace(self, scope: str, facts: list[Triple]) -> None:
        aggregate = self._scopes[scope]
        for fact in facts:
            aggregate.trigger_event(Scope.Remembered, actor=ACTOR, fact=fact)
        self._application.save(aggregate)

    def import_file(self, scope: str, path: Path) -> None:
        aggregate = self._scopes[scope]
        with path.open() as lines:
            for n, line in enumerate(lines, 1):
                aggregate.trigger_event(Scope.Remembered, actor=ACTOR, fact=json.loads(line))
                if n % 1000 == 0:
                    self._application.save(aggregate)
        if aggregate.pending_events:
            self._application.save(aggregate)

    def count(self) -> int:
        return self._one("SELECT count(*) FROM application_events WHERE topic LIKE '%Remembered'")

    def close(self) -> None:
        self._application.close()
