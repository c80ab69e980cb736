"""everwas, with default settings but for the embedder."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from common import expect, load
from corpus import PREDICATE, Corpus

from everwas import Embedder, Ledger, Memory

from .store import ACTOR, Store, Triple


class Everwas(Store):
    is_ledger = True

    def __init__(self, url: str, corpus: Corpus | None = None, **options: Any) -> None:
        self.url = url
        embedder = Embedder("corpus", corpus.embed) if corpus else "none"
        self.ledger = Ledger.open(url, **{"embedder": embedder, **options})
        self.scope = cache(self._scope)

    def _scope(self, name: str) -> Memory:
        return self.ledger.scope(name, actor=ACTOR)

    def write(self, scope: str, fact: Triple) -> None:
        self.scope(scope).remember(**fact)

    def replace(self, scope: str, facts: list[Triple]) -> None:
        with self.scope(scope).commit() as tx:
            tx.remember_many(fact | {"exclusive": True} for fact in facts)

    def read(self, scope: str, subject: str, **when: Any) -> object:
        [fact] = self.scope(scope).facts(subject=subject, predicate=PREDICATE, **when)
        return fact.object

    def import_file(self, scope: str, path: Path) -> None:
        self.scope(scope).import_file(path)

    def put(self, scope: str, texts: list[str]) -> None:
        if len(texts) == 1:
            self.scope(scope).remember(texts[0])
        else:
            with self.scope(scope).commit() as tx:
                for text in texts:
                    tx.remember(text)
        self.ledger.catch_up(scope)

    def fill(self, scopes: dict[str, list[str]]) -> None:
        self.load({scope: ({"text": text} for text in texts) for scope, texts in scopes.items()})

    def load(self, scopes: dict[str, Iterable[dict[str, Any]]]) -> int:
        """Import each scope's rows, and leave no work behind. Return the number of events."""
        events = sum(load(self.scope(scope), rows).events for scope, rows in scopes.items())
        self.ledger.catch_up()
        self.vacuum()
        return events

    def search(self, scope: str, query: str, mode: str = "vector", **filters: Any) -> list[str]:
        hits = self.scope(scope).search(query, mode=mode, **filters)
        expect((hits.mode, hits.pending), (mode, 0), "the search's mode and pending texts")
        return [hit.fact.text for hit in hits]

    def count(self) -> int:
        return sum(len(self.scope(scope.name).facts()) for scope in self.ledger.scopes())

    def close(self) -> None:
        self.ledger.close()


class EverwasCallByCall(Everwas):
    """Makes one call for each write of a commit."""

    def replace(self, scope: str, facts: list[Triple]) -> None:
        with self.scope(scope).commit() as tx:
            for fact in facts:
                tx.remember(**fact, exclusive=True)
