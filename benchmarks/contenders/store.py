"""The calls that the rows make. A contender has those of the rows that it is in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common import sql

ACTOR = "agent-1"
Triple = dict[str, Any]


class Store:
    is_ledger = False
    url: str

    def write(self, scope: str, fact: Triple) -> None:
        """Store one fact in a new slot, durably."""
        raise NotImplementedError

    def replace(self, scope: str, facts: list[Triple]) -> None:
        """Give each fact's slot that value."""
        raise NotImplementedError

    def read(self, scope: str, subject: str) -> object:
        """The value of a slot that `replace` has filled."""
        raise NotImplementedError

    def import_file(self, scope: str, path: Path) -> None:
        """Store a file of JSON Lines, durably."""
        raise NotImplementedError

    def put(self, scope: str, texts: list[str]) -> None:
        """Store texts, and return once a vector search can find them."""
        raise NotImplementedError

    def search(self, scope: str, query: str) -> list[str]:
        """The 10 nearest texts."""
        raise NotImplementedError

    def set(self, name: str, value: str) -> None:
        """Change a Postgres setting on the connection that searches."""
        raise NotImplementedError

    def count(self) -> int:
        """How many facts are stored. Where they get vectors, how many of those."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def fill(self, scopes: dict[str, list[str]]) -> None:
        """As `put`, by the quickest way. pgvector advises building a graph after the load."""
        with self._graphs_last():
            for scope, texts in scopes.items():
                for start in range(0, len(texts), 500):
                    self.put(scope, texts[start : start + 500])
        self.vacuum()

    def vacuum(self) -> None:
        sql(self.url, "VACUUM ANALYZE")

    def bytes_used(self) -> int:
        """Of all its tables and indexes."""
        return int(self._one("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"))

    def _one(self, query: str) -> Any:
        return sql(self.url, query)[0][0]

    @contextmanager
    def _graphs_last(self) -> Iterator[None]:
        query = "SELECT indexname, indexdef FROM pg_indexes WHERE indexdef LIKE '%USING hnsw%'"
        graphs = sql(self.url, query)
        for name, _ in graphs:
            sql(self.url, f"DROP INDEX {name}")
        yield
        # A parallel build needs that much shared memory, which a container may not have.
        room = "SET maintenance_work_mem = '512MB'; SET max_parallel_maintenance_workers = 0"
        for _, definition in graphs:
            sql(self.url, f"{room}; {definition}")
