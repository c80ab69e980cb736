"""The keyword index against BM25 worked out plainly, with blocks so small that each edge is met."""

import gzip
import math
import random
from contextlib import suppress

import psycopg
import pytest
from helpers import ROOT, day, slow
from hosted import bag_of_words

from everwas import Conflict, Embedder, InvalidInput, Ledger
from everwas.ledger.store.heads import BranchRef, read_head
from everwas.projections.rewind import rewind
from everwas.projections.search import postings

WORDS = ["fig", "pear", "plum", "kiwi", "lime"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(postings, "_BLOCK_BYTES", 3 * postings.POSTING.size)
    monkeypatch.setattr(postings, "_BLOCKS_AT_ONCE", 4)
    monkeypatch.setattr(postings, "_POSTINGS_REMOVED_AT_ONCE", 7)
    monkeypatch.setattr(postings.Appender, "MOST_POSTINGS", 15)


def write_texts(memory, rng, commits):
    """Return the texts that were known at each commit. Each is its own by its last word."""
    known, texts = {}, []
    for seq in range(1, commits + 1):
        with memory.commit() as tx:
            for _ in range(rng.choice([1, 2, 7])):
                texts.append(" ".join([*rng.choices(WORDS, k=rng.randint(1, 6)), f"n{len(texts)}"]))
                tx.remember(texts[-1], metadata={"odd": len(texts) % 2})
        known[seq] = list(texts)
        if rng.random() < 0.6:
            memory.search("fig", mode="keyword")
    return known


def bm25(texts, query, erased=()):
    """An erased text still counts as a document, with no words."""
    split = {text: text.split() for text in texts if text not in erased}
    average, scores = max(sum(map(len, split.values())) / len(texts), 1), {}
    for term in query:
        having = {text: words for text, words in split.items() if term in words}
        rarity = math.log(1 + (len(texts) - len(having) + 0.5) / (len(having) + 0.5))
        for text, words in having.items():
            n, damping = words.count(term), 0.9 * (0.6 + 0.4 * len(words) / average)
            scores[text] = scores.get(text, 0) + rarity * n * 1.9 / (n + damping)
    return scores


def assert_scores(memory, known, rng, erased=()):
    for seq, texts in known.items():
        query = rng.sample(WORDS, 2)
        expected = bm25(texts, query, erased)
        odd = {text: score for text, score in expected.items() if texts.index(text) % 2 == 0}
        for where, wanted in ((None, expected), ({"odd": 1}, odd)):
            hits = memory.search(" ".join(query), mode="keyword", as_of=seq, where=where, limit=99)
            assert {hit.fact.text: hit.score for hit in hits} == pytest.approx(wanted)
    assert memory.verify().problem is None


@pytest.mark.parametrize("seed", [1, *map(slow, range(2, 6))])
def test_scores_are_right_at_each_commit_through_a_rewind_and_erasures(ledger, memory, scope, seed):
    rng = random.Random(seed)
    known = write_texts(memory, rng, 8)
    assert_scores(memory, known, rng)

    with ledger._database.session() as session:
        rewind(session, read_head(session, BranchRef(scope)), rng.randint(1, 6))
    assert_scores(memory, known, rng)

    erased = rng.sample(known[8], len(known[8]) // 3)
    for some in (erased[:1], erased[1:]):
        memory.erase(mentions=[text.split()[-1] for text in some])
    left = {fact.text for fact in memory.facts()}
    assert 0 < len(left) <= len(known[8]) - len(erased)
    assert_scores(memory, known, rng, set(known[8]) - left)


def test_an_erasure_reaches_the_postings_of_format_1_and_those_added_to_them(
    make_database, cli, monkeypatch
):
    monkeypatch.setattr("everwas.projections.base._QUICKLY_BUILT", 0)  # So the old build serves.
    monkeypatch.setenv("EVERWAS_URL", url := make_database(bare=True))
    with psycopg.connect(url) as sql:
        dump = gzip.decompress((ROOT / "tests/format1/database.sql.gz").read_bytes())
        sql.execute(dump + b"; RESET ALL")
    assert cli("db", "upgrade").status == 0
    with Ledger.open(url) as ledger, psycopg.connect(url, autocommit=True) as sql:
        memory = ledger.scope("team/one")
        [old] = (hit.fact for hit in memory.search("tea", mode="keyword"))
        new = [memory.remember(text).fact for text in ("green tea", "black tea")]
        assert len(memory.search("tea", mode="keyword")) == 3
        blocks = "SELECT octet_length(later) / 8 FROM everwas.postings WHERE term = 'tea'"
        assert sql.execute(blocks).fetchall() == [(2,)]
        memory.erase([old, new[0]])
        assert sql.execute(blocks).fetchall() == [(0,)]
        assert [hit.fact for hit in memory.search("tea", mode="keyword")] == new[1:]
        memory.erase(new[1])
        assert sql.execute(blocks).fetchall() == []


def test_a_walk_goes_back_through_the_blocks_of_a_link(memory):
    for n in range(8):
        memory.remember(subject="hub", predicate="HAS", object=n)
    for seq in (8, 5, 4, 1):
        assert [fact.object for fact in memory.related("hub", as_of=seq)] == [*range(seq)][::-1]


def test_the_best_are_found_behind_many_better_that_do_not_pass(memory):
    with memory.commit() as tx:
        for n in range(250):
            tx.remember(f"fig fig n{n}", valid_from=day(0), valid_to=day(1))
        for n in range(3):
            tx.remember(f"fig {'and more ' * n}")
    hits = memory.search("fig", mode="keyword", limit=2)
    assert [hit.fact.text.split() for hit in hits] == [["fig"], ["fig", "and", "more"]]


def test_a_count_and_a_length_beyond_two_bytes_are_stored_as_the_largest(memory):
    memory.remember("a " * 70_000)
    memory.remember("a b")
    assert len(memory.search("a", mode="keyword")) == 2 and memory.verify().ok


def change(memory, rng):
    facts = memory.facts(status="any")
    said = {"said_at": day(rng.randrange(9)), "source": rng.choice([None, "mail", "call"])}
    kind = rng.choice(["new"] * 4 + ["reconfirm", "end", "retract", "revert", "declare"])
    if kind == "new" or not facts:
        since = rng.choice([None, None, day(rng.randrange(9))])
        slot = {"subject": rng.choice("ABCDEF"), "predicate": rng.choice(["has", "owns"])}
        more = {"exclusive": rng.random() < 0.3, "valid_from": since}
        memory.remember(**slot, object=f"fig {rng.choice(WORDS)}", **said, **more)
    elif kind == "revert":
        memory.revert(memory.commits(last=1)[0].seq)
    elif kind == "declare":
        memory.declare("has", exclusive=False, aliases=["owns"])
    else:
        getattr(memory, kind)(rng.choice(facts), **said)


@pytest.mark.parametrize("seed", [1, *map(slow, range(2, 12))])
def test_the_hint_that_a_fact_was_said_once_changes_no_answer(private, seed):
    def answers():
        return [
            memory.search("fig pear", as_of=seq, valid_at=day(n), limit=50)
            for seq in range(1, memory.commits(last=1)[0].seq + 1, 3)
            for n in (2, 5, 9)
        ]

    rng = random.Random(seed)
    with Ledger.open(private.url, embedder=Embedder("words", bag_of_words)) as ledger:
        memory = ledger.scope("s")
        for _ in range(20):
            with suppress(Conflict, InvalidInput):
                change(memory, rng)
            if rng.random() < 0.5:
                memory.search("fig", mode="keyword")
        memory.remember("fig at last", said_at=day(4))
        ledger.catch_up()
        assert memory.verify().problem is None
        hinted = answers()
        clear = "UPDATE everwas.documents SET said_once = false WHERE said_once"
        assert private.sql.execute(clear).rowcount
        assert answers() == hinted and any(hinted)
