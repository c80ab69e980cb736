"""Moving in from a table that LangGraph's own `PostgresStore` has written."""

import random

import pytest
from word_vectors import DIMENSIONS, vector_of

import everwas

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("fields", [None, ["text"]])
def test_the_items_are_the_same_after_each_import(peer, their_url, ledger, memory, scope, fields):
    index = {
        "dims": DIMENSIONS,
        "embed": lambda texts: list(map(vector_of, texts)),
        "fields": fields,
    }
    kind, rng = peer("langgraph.store.postgres").PostgresStore, random.Random(1)
    ours = everwas.LangGraphStore(memory)

    def items(store):
        found = store.search((), limit=999, refresh_ttl=False)
        return {(i.namespace, i.key): (i.value, i.created_at, i.updated_at) for i in found}

    with kind.from_conn_string(their_url, index=index if fields else None) as theirs:
        theirs.setup()
        for _ in range(4):
            for _ in range(30):
                where = (
                    tuple(rng.choices(["a", " b", "e\u0301"], k=2)),
                    rng.choice(["k", "k.1", ""]),
                )
                if rng.random() < 0.25:
                    theirs.delete(*where)
                else:
                    value = {"text": rng.choice(["tea", " jam"]), "n": rng.choice([1, 2.5])}
                    theirs.put(*where, value, ttl=rng.choice([None, None, 60, 90]))
            report = ledger.import_store(their_url, scope=scope)
            assert (report.store, report.skipped) == ("langgraph", [])
            assert items(ours) == items(theirs)
            assert ("chosen fields" in " ".join(report.notes)) == bool(fields)
        assert ledger.import_store(their_url, scope=scope).scopes == {scope: 0}
