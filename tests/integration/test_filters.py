"""`filters`, `by_actor`, `step` and `min_similarity`, on every read that takes them."""

import random

import pytest
from helpers import day, lives, objects, seeds
from hosted import bag_of_words
from plain_filters import passes, random_filter, random_metadata

from everwas import Embedder, EverwasWarning, InvalidInput, Ledger
from everwas.projections.search import metadata_index, queries


def ids(facts):
    return [fact.id for fact in facts]


@pytest.fixture
def ledger(url):
    with Ledger.open(url, embedder=Embedder("words", bag_of_words)) as opened:
        yield opened


@pytest.mark.parametrize("seed", seeds(range(6)))
def test_filters_agree_with_a_plain_evaluator(ledger, memory, scope, seed, monkeypatch):
    monkeypatch.setattr(queries, "_WORTH_NARROWING", 0)
    monkeypatch.setattr(metadata_index, "_MOST_TERMS", 9)
    rng, memories = random.Random(seed), [memory]
    for turn in range(6):
        with memories[-1].commit() as tx:
            for _ in range(14):
                dates = {"valid_from": day(start := rng.randrange(9)), "valid_to": day(start + 9)}
                tx.remember(f"thing {rng.randrange(50)}", metadata=random_metadata(rng), **dates)
        if turn == 2:
            memory.revert(2)
            memory.erase(rng.choice(memory.facts(status="any")))
        if turn == 3:
            memories.append(memory.branch("side"))
    for n in range(70):
        filters, reader = random_filter(rng), rng.choice(memories)
        when = {"as_of": rng.choice([None, rng.randint(1, 5)]), "valid_at": day(rng.randrange(14))}
        expected = [fact for fact in reader.facts(**when) if passes(fact.metadata, filters)]
        assert reader.facts(filters=filters, **when) == expected, filters
        assert reader.facts(filters=filters, limit=3, **when) == expected[:3], filters
        mode = rng.choice(["keyword", "vector", "hybrid"])
        hits = reader.search("thing", filters=filters, limit=99, mode=mode, **when)
        assert sorted(hit.fact.id for hit in hits) == sorted(ids(expected)), filters
        if n % 5 == 0:
            found = reader.context("thing", filters=filters, max_tokens=20_000, **when).facts
            assert sorted(ids(found)) == sorted(ids(expected))
        if when["as_of"] is None:
            with reader.commit() as tx:
                assert tx.facts(filters=filters, valid_at=when["valid_at"]) == expected
            if reader is memory:
                assert ledger.facts(scope, filters=filters, **when) == expected
    assert memory.verify().ok


@pytest.mark.parametrize(
    ("filters", "said"),
    [
        ({"a": {"like": 1}}, "no operator 'like'"),
        ({"OR": [{"a": {"$regex": "x"}}]}, r"filters.OR\[0\].*\$regex"),
        ({"$xor": []}, "xor"),
        ({"a": {"in": "abc"}}, "in takes a list"),
        ({"AND": {"a": 1}}, "AND takes a list"),
        ({"NOT": [1]}, "NOT takes a list"),
        ({"a": {}}, "no operator"),
        ({"a": float("nan")}, "not a JSON number"),
        ("a = 1", "expected a JSON object"),
        ({"OR": [{"a": 1}] * 1_001}, "limit is 1,000"),
        ({"a": {"in": [1] * 200_000}}, "too long"),
    ],
)
def test_a_malformed_filter_is_named(memory, filters, said):
    with pytest.raises(InvalidInput, match=said):
        memory.facts(filters=filters)


def test_a_filter_that_cannot_mean_what_it_looks_like_says_so(memory):
    memory.remember("x", metadata={"a": True})
    for filters in ({"a": {"gt": False}}, {"or": [{"a": True}]}):
        with pytest.warns(EverwasWarning):
            assert memory.facts(filters=filters) == []


def test_by_actor_and_step_count_only_live_writes(ledger, memory, scope):
    ann, bob = (ledger.scope(scope, actor=name) for name in ("ann", "bob"))
    lives(ann, "Bern", exclusive=False, step="one")
    again = lives(bob, "Bern", exclusive=False, step="two")
    side = bob.branch("side")
    side.remember(subject="Ana", predicate="lives in", object="Oslo", step="one")

    def found(reader, **only):
        listed = objects(reader.facts(**only))
        assert listed == objects(hit.fact for hit in reader.search("Ana", **only))
        if reader is memory and "as_of" not in only:
            assert listed == objects(ledger.facts(scope, **only))
        return listed

    assert found(memory, by_actor="ann") == found(memory, by_actor="bob") == ["Bern"]
    assert found(memory, by_actor="bob", step="one") == []
    assert found(side, by_actor="bob", step="one") == ["Oslo"]
    memory.revert(again.seq)
    assert found(memory, by_actor="bob") == []
    assert found(memory, by_actor="bob", as_of=again.seq) == ["Bern"]
    ann.merge("side")
    memory.declare("HOME", exclusive=False, aliases=["lives in"])
    assert found(memory, by_actor="bob", step="one", predicate="lives in") == ["Oslo"]
    assert found(memory, by_actor="tester") == []
    with bob.commit(step="three") as tx:
        tx.remember(subject="Bo", object=1)
        assert objects(tx.facts(step="three")) == [1]


def test_a_search_finds_by_meaning_what_was_just_written(memory):
    memory.remember("Ana plays the cello")
    memory.remember("Invoices are due on Fridays")
    hits = memory.search("cello", mode="vector")
    assert (hits.mode, hits.pending, hits.notes, len(hits)) == ("vector", 0, [], 2)
    least = (hits[0].explanation.cosine + hits[1].explanation.cosine) / 2
    assert [hit.fact for hit in memory.search("cello", min_similarity=least)] == [hits[0].fact]
    assert memory.search("cello", min_similarity=0.999) == []
    for bad in ({"min_similarity": 2}, {"min_similarity": 0.5, "mode": "keyword"}):
        with pytest.raises(InvalidInput, match="min_similarity"):
            memory.search("cello", **bad)


def test_wait_returns_once_the_write_is_embedded_or_says_why_not(ledger, memory, scope, url):
    def behind():
        return [lag for lag in ledger.status(scope) if not lag.current]

    fact = memory.remember("First", wait=True).fact
    assert not behind()
    assert memory.update(fact, "Second", wait=True).notes == behind() == []
    with memory.commit(wait=True) as tx:
        tx.remember("Third")
        with pytest.raises(InvalidInput, match="wait"):
            tx.remember("Fourth", wait=True)
    assert not behind()
    with Ledger.open(url) as plain:
        unembedded = plain.scope(scope)
        assert "no embedding model" in unembedded.remember("Fifth", wait=True).notes[0]
        assert "could not be tried" in unembedded.search("Fifth", min_similarity=0.9).notes[-1]
