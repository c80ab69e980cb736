"""LangGraph's `PostgresStore`, on one connection, which is quicker than its pool for one thread.

`from_conn_string` turns on autocommit and prepares every statement, and each call is pipelined.
"""

from contextlib import ExitStack
from itertools import count

from corpus import DIMENSIONS, Corpus
from langgraph.store.base import PutOp
from langgraph.store.postgres import PostgresStore

from .store import ACTOR, Store, Triple


class LangGraph(Store):
    """With no corpus it has no index, and stores no vectors."""

    def __init__(self, url: str, corpus: Corpus | None = None, *, graph: bool = False) -> None:
        self.url, self._keys, self._cleanup = url, count(), ExitStack()
        self._table = "store_vectors" if corpus else "store"
        index = corpus and {
            "dims": DIMENSIONS,
            "embed": corpus.embed,
            "fields": ["text"],
            "distance_type": "cosine",
            "ann_index_config": {"kind": "hnsw" if graph else "flat"},
        }
        self._store = self._cleanup.enter_context(PostgresStore.from_conn_string(url, index=index))
        self._store.setup()

    def write(self, scope: str, fact: Triple) -> None:
        self._store.put((scope,), fact["subject"], fact | {"actor": ACTOR})

    def replace(self, scope: str, facts: list[Triple]) -> None:
        self._store.batch([PutOp((scope,), fact["subject"], fact) for fact in facts])

    def read(self, scope: str, subject: str) -> object:
        return self._store.get((scope,), subject).value["object"]

    def put(self, scope: str, texts: list[str]) -> None:
        values = ({"text": text, "actor": ACTOR} for text in texts)
        self._store.batch([PutOp((scope,), str(next(self._keys)), value) for value in values])

    def search(self, scope: str, query: str) -> list[str]:
        return [item.value["text"] for item in self._store.search((scope,), query=query, limit=10)]

    def set(self, name: str, value: str) -> None:
        self._store.conn.execute("SELECT set_config(%s, %s, false)", (name, value))

    def count(self) -> int:
        return self._one(f"SELECT count(*) FROM {self._table}")

    def close(self) -> None:
        self._cleanup.close()
