"""mem0 on pgvector, with `infer=False`.

It is handed a pool in autocommit, which spares it a BEGIN and a COMMIT on each call. Its `nlp`
extra is not installed, which spares it spaCy. Its history is a SQLite file unless `history` is off.
"""

import logging
import tempfile
from pathlib import Path
from typing import Any

from common import check, sql
from corpus import DIMENSIONS, Corpus
from psycopg_pool import ConnectionPool

from .store import ACTOR, Store, Triple


class _Precomputed:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self._corpus.vector(text).tolist()


class Mem0(Store):
    def __init__(
        self, url: str, corpus: Corpus, *, graph: bool = False, history: bool = True
    ) -> None:
        # mem0 reads its telemetry setting as it is imported, and is slow to import.
        from mem0 import Memory
        from mem0.memory import telemetry

        check(not telemetry.MEM0_TELEMETRY, "set MEM0_TELEMETRY=False")
        logging.getLogger("mem0.utils.spacy_models").setLevel(logging.ERROR)
        self.url, self._folder = url, tempfile.TemporaryDirectory()
        self._ids: dict[tuple[str, str], str] = {}
        options: dict[str, Any] = {"autocommit": True, "prepare_threshold": 0}
        self._pool = ConnectionPool(url, min_size=1, kwargs=options, open=True)
        store = {"connection_pool": self._pool, "embedding_model_dims": DIMENSIONS, "hnsw": graph}
        # It builds a client for each model, and neither is ever called.
        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        file = str(Path(self._folder.name, "history.db"))
        self._config = {
            "vector_store": {"provider": "pgvector", "config": store},
            "llm": unused,
            "embedder": unused,
            "history_db_path": file if history else ":memory:",
        }
        self.memory = Memory.from_config(self._config)
        self.memory.embedding_model, self.memory.llm = _Precomputed(corpus), None
        self.memory.vector_store.create_col()

    def with_its_own_pool(self) -> Any:
        """Another of mem0's objects on the same table, which connects as mem0 does by default."""
        store = {"connection_string": self.url, "embedding_model_dims": DIMENSIONS}
        own = {"vector_store": {"provider": "pgvector", "config": store}}
        other = type(self.memory).from_config(self._config | own)
        other.embedding_model, other.llm = self.memory.embedding_model, None
        return other

    def keep_history(self) -> None:
        """From here on, as with `history`."""
        from mem0.memory.storage import SQLiteManager

        self.memory.db.close()
        self.memory.db = SQLiteManager(str(Path(self._folder.name, "history.db")))

    def _add(self, scope: str, texts: list[str]) -> list[dict[str, Any]]:
        messages = [{"role": "user", "name": ACTOR, "content": text} for text in texts]
        return self.memory.add(messages, user_id=scope, infer=False)["results"]

    def write(self, scope: str, fact: Triple) -> None:
        self._add(scope, [" ".join(fact.values())])

    def replace(self, scope: str, facts: list[Triple]) -> None:
        for fact in facts:
            if known := self._ids.get((scope, fact["subject"])):
                self.memory.update(known, fact["object"])
            else:
                self._ids[scope, fact["subject"]] = self._add(scope, [fact["object"]])[0]["id"]

    def read(self, scope: str, subject: str) -> object:
        """By id, its quickest read. It has no slots, so the caller must keep the ids."""
        return self.memory.get(self._ids[scope, subject])["memory"]

    def put(self, scope: str, texts: list[str]) -> None:
        self._add(scope, texts)

    def fill(self, scopes: dict[str, list[str]]) -> None:
        if len(scopes) > 1:
            # mem0 has no index on the owner, and pgvector advises one for such a filter.
            sql(self.url, "CREATE INDEX ON mem0 ((payload->>'user_id'))")
        self.set("synchronous_commit", "off")  # It has no batches: each text is a commit.
        super().fill(scopes)
        self.set("synchronous_commit", self._one("SHOW synchronous_commit"))

    def search(self, scope: str, query: str) -> list[str]:
        found = self.memory.search(query, filters={"user_id": scope}, top_k=10, threshold=0)
        return [each["memory"] for each in found["results"]]

    def set(self, name: str, value: str) -> None:
        with self._pool.connection() as connection:
            connection.execute("SELECT set_config(%s, %s, false)", (name, value))

    def count(self) -> int:
        return self._one("SELECT count(vector) FROM mem0")

    def close(self) -> None:
        self.memory.close()
        self._pool.close()
        self._folder.cleanup()
