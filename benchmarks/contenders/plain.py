"""Plain SQL: bare psycopg on one connection, in autocommit, with every statement prepared."""

import json
from pathlib import Path

import psycopg
from corpus import DIMENSIONS, Corpus
from pgvector.psycopg import register_vector

from .store import ACTOR, Store, Triple

_COLUMNS = """id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, scope text, actor text,
recorded_at timestamptz DEFAULT now()"""
_INSERT = "INSERT INTO facts (scope, actor, fact) VALUES (%s, %s, %s)"


class Plain(Store):
    def __init__(
        self, url: str, corpus: Corpus | None = None, *, graph: bool = False, slots: bool = False
    ) -> None:
        self.url, self._corpus = url, corpus
        self._connection = psycopg.connect(url, autocommit=True, prepare_threshold=0)
        run = self._connection.execute
        if corpus:
            run("CREATE EXTENSION IF NOT EXISTS vector")
            register_vector(self._connection)
            run(f"CREATE TABLE facts ({_COLUMNS}, text text, embedding vector({DIMENSIONS}))")
            index = "USING hnsw (embedding vector_ip_ops)" if graph else "(scope)"
            run(f"CREATE INDEX ON facts {index}")
        else:
            run(f"CREATE TABLE IF NOT EXISTS facts ({_COLUMNS}, fact jsonb)")
        if slots:
            run("CREATE INDEX ON facts (scope, (fact->>'subject'), id)")
        self._cursor = self._connection.cursor()

    def write(self, scope: str, fact: Triple) -> None:
        self._cursor.execute(_INSERT, (scope, ACTOR, json.dumps(fact)))

    def replace(self, scope: str, facts: list[Triple]) -> None:
        self._cursor.executemany(_INSERT, [(scope, ACTOR, json.dumps(fact)) for fact in facts])

    def read(self, scope: str, subject: str) -> object:
        [(fact,)] = self._cursor.execute(
            "SELECT fact FROM facts WHERE scope = %s AND fact->>'subject' = %s "
            "ORDER BY id DESC LIMIT 1",
            (scope, subject),
        )
        return fact["object"]

    def import_file(self, scope: str, path: Path) -> None:
        statement = "COPY facts (scope, actor, fact) FROM STDIN"
        with path.open() as lines, self._cursor.copy(statement) as copy:
            for line in lines:
                copy.write_row((scope, ACTOR, line))

    def put(self, scope: str, texts: list[str]) -> None:
        self._cursor.executemany(
            "INSERT INTO facts (scope, actor, text, embedding) VALUES (%s, %s, %s, %b)",
            [(scope, ACTOR, text, self._corpus.vector(text)) for text in texts],
        )

    def search(self, scope: str, query: str) -> list[str]:
        found = self._cursor.execute(
            "SELECT text FROM facts WHERE scope = %s ORDER BY embedding <#> %b LIMIT 10",
            (scope, self._corpus.vector(query)),
        )
        return [text for (text,) in found.fetchall()]

    def set(self, name: str, value: str) -> None:
        self._cursor.execute("SELECT set_config(%s, %s, false)", (name, value))

    def count(self) -> int:
        return self._one("SELECT count(*) FROM facts")

    def close(self) -> None:
        self._connection.close()
