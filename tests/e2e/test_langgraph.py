"""Where the LangGraph store follows LangGraph's `PostgresStore`."""

import asyncio
import random
import time
from datetime import date

import pytest
from hosted import bag_of_words
from langgraph.store.base import GetOp, PutOp

from everwas import Embedder, EverwasWarning, InvalidInput, LangGraphStore, Ledger
from everwas.api.integrations import langgraph as langgraph_store
from everwas.projections.search import searcher
from everwas.projections.state import view

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def store(memory):
    return LangGraphStore(memory)


def keys(items):
    return [item.key for item in items]


def test_a_new_store_is_empty_and_warns_of_nothing(store):
    assert store.get(("a",), "k") is asyncio.run(store.aget(("a",), "k")) is None
    assert store.search(("a",)) == store.search((), query="x") == store.list_namespaces() == []
    store.put(("a",), "k", {"text": "x"})
    assert keys(store.search(("a",), query="x")) == ["k"]


def test_lists_numbers_and_tuples_are_read_as_json_would(store):
    store.batch([PutOp(["a", "b"], 7, {1: (2, 3), "by_year": {2024: "x"}})])
    stored = {"1": [2, 3], "by_year": {"2024": "x"}}
    assert store.get(["a", "b"], 7).value == store.batch([GetOp(("a", "b"), 7)])[0].value == stored
    assert keys(store.search(["a"], filter={1: (2, 3)})) == ["7"]
    assert store.list_namespaces(prefix=["a"], suffix=["b"]) == [("a", "b")]
    for bad in ({"x": {1}}, {"x": float("nan")}, {(1, 2): 3}, ["x"]):
        with pytest.raises(InvalidInput, match="value"):
            store.put(("a",), "bad", bad)
    assert store.memory.head() == 1


def test_filters_order_dates_and_numbers_and_refuse_what_they_cannot_read(store):
    for bad in ({"v": {"$in": [1]}}, {"v": {"$gt": None}}, {"$or": [{"v": 1}]}):
        with pytest.raises(InvalidInput, match="filter"):
            store.search((), filter=bad)
    values = {"jan": "2025-01-20", "feb": "2025-02-01T09:00", "name": "Nan", "yes": True}
    values |= {"one": 1, "ten": 10, "spelled": "9", "huge": 2**60 + 1, "null": None}
    store.batch([PutOp(("a",), key, {"v": value}) for key, value in values.items()])
    for wanted, found in [
        ({"$gte": "2025-01-21", "$lt": "2026-01-01"}, {"feb"}),
        ({"$gt": date(2025, 1, 1), "$lte": date(2025, 1, 20)}, {"jan"}),
        ({"$gt": "M"}, {"name"}),
        ({"$gt": 2, "$lte": 10.0}, {"ten", "spelled"}),
        ({"$gt": 2**60}, {"huge"}),
        (True, {"yes"}),
        ({"$eq": 1.0}, {"one"}),
    ]:
        assert set(keys(store.search((), filter={"v": wanted}))) == found, wanted


@pytest.mark.parametrize("seed", range(2))
def test_an_item_is_created_by_its_first_put_and_updated_by_each(store, seed):
    rng, times = random.Random(seed), {}
    for _ in range(50):
        key = rng.choice("abc")
        if rng.random() < 0.2:
            store.delete(("n",), key)
            times.pop(key, None)
            continue
        store.put(("n",), key, {"v": rng.randrange(2)}, ttl=rng.choice([None, 60]))
        now = store.memory.commits(last=1)[0].recorded_at
        times[key] = times.pop(key, (now,))[0], now
        found = [(item.key, (item.created_at, item.updated_at)) for item in store.search(("n",))]
        assert found == list(times.items())[::-1]
    before = store.search(("n",))
    store.put(("n",), before[0].key, before[0].value)
    store.memory.revert("HEAD")
    assert store.search(("n",)) == before


def test_an_item_is_found_by_meaning_as_soon_as_it_is_put(url, scope, monkeypatch):
    def embed(texts):
        return bag_of_words([text.replace("hungry", "pizza pizza") for text in texts])

    with Ledger.open(url, embedder=Embedder("food", embed)) as ledger:
        store = LangGraphStore(ledger.scope(scope))
        store.put(("u",), "food", {"text": "I love pizza"})
        for _ in range(3):
            store.put(("u",), "job", {"text": "I am a plumber"})
        found = store.search(("u",), query="I am hungry")
        assert keys(found) == ["food", "job"] and 1 > found[0].score > found[1].score > 0
        with_keywords = LangGraphStore(store.memory, mode="hybrid")
        assert keys(with_keywords.search(("u",), query="I am hungry")) == ["job", "food"]

        monkeypatch.setattr(langgraph_store, "_EMBEDDED_BY_THE_STORE", 1)
        monkeypatch.setattr(searcher, "EMBEDDED_BY_A_SEARCH", 1)
        store.batch([PutOp(("u",), key, {"text": key}) for key in "xy"])
        with pytest.warns(EverwasWarning, match="2 texts not embedded yet"):
            asyncio.run(store.asearch(("u",), query="hungry"))


def test_a_search_goes_on_by_keyword_and_warns_if_the_model_refuses(url, scope, hosted):
    hosted.poison = "pizza"
    with Ledger.open(url, embedder="openai:m-32") as ledger:
        store = LangGraphStore(ledger.scope(scope))
        store.put(("u",), "food", {"text": "I love pizza"})
        with pytest.warns(EverwasWarning):
            assert keys(store.search(("u",), query="love")) == ["food"]


def test_only_the_fields_in_index_are_searched(url, scope):
    embedded = []
    model = Embedder("words", lambda texts: (embedded.extend(texts), bag_of_words(texts))[1])
    with Ledger.open(url, embedder=model) as ledger:
        store = LangGraphStore(ledger.scope(scope), index={"fields": ["title"]}, mode="hybrid")
        store.put(("u",), "a", {"title": "cello", "body": "pizza"})
        store.put(("u",), "b", {"title": "cello", "tags": [{"t": "pizza"}]}, index=["tags[*].t"])
        store.put(("u",), "c", {"body": "pizza"})
        found = store.search(("u",), query="pizza")
        assert keys(found) == ["b", "a", "c"] and found[2].score is None
        assert {"cello", "pizza"} <= set(embedded)
        with pytest.raises(InvalidInput, match="embed"):
            LangGraphStore(store.memory, index={"embed": "openai:x"})


def test_a_read_refreshes_a_ttl_unless_told_not_to(memory):
    def ends():
        return [fact.periods[-1].valid_to for fact in memory.facts()]

    store = LangGraphStore(memory, ttl={"default_ttl": 0.1})
    store.put(("u",), "k", {"v": 1})
    first = store.get(("u",), "k", refresh_ttl=False)
    for read in (lambda **o: store.get(("u",), "k", **o), lambda **o: store.search(("u",), **o)):
        before = ends()
        time.sleep(0.1)
        read(refresh_ttl=False)
        assert ends() == before
        read()
        assert ends() > before
    assert store.get(("u",), "k") == first


def test_a_search_reads_only_its_namespace_and_the_items_that_pass(store, monkeypatch):
    store.batch([PutOp((name,), str(n), {"n": n}) for name in ("a", "b") for n in range(50)])
    built, real = [], view.claim_of
    monkeypatch.setattr(view, "claim_of", lambda *parts: (built.append(1), real(*parts))[1])
    assert sorted(keys(store.search(("a",), filter={"n": {"$lt": 3}}))) == ["0", "1", "2"]
    assert len(built) == 3
