"""Search: matching, filters, the past, ranking and models."""

import json
import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from helpers import day, lives, slow, wait_for
from hosted import bag_of_words

from everwas import Embedder, InvalidInput, Ledger, Unavailable
from everwas.projections.search.embedding import unit_vectors

MODES = ["keyword", "vector", "hybrid"]
BAG = Embedder("bag", bag_of_words)


@pytest.fixture
def ledger(url):
    with Ledger.open(url, embedder=BAG) as opened:
        yield opened


def texts(hits):
    return [hit.fact.text for hit in hits]


def fill(memory, tmp_path, rows):
    (tmp_path / "rows").write_text(json.dumps(rows, default=str))
    memory.import_file(tmp_path / "rows")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("北京", "我住在北京市"),
        ("C++", "Bo writes C++ daily"),
        ("c#", "Bo writes C# daily"),
        ("runs", "Zoë was running"),
        ("zoe", "Zoë was running"),
        ("INV-2024-17", "Paid INV-2024-17"),
        ("user id", "Call getUserId first"),
        ("http", "Use parseHTTPResponse"),
        ("Αθηνα", "Αθήνα"),
        ("not vegan", "Al is not vegan"),
        ("the who", "The Who"),
        ("किताब", "यह किताब है"),
    ],
)
def test_keywords(memory, query, expected):
    with memory.commit() as tx:
        for text in (
            "我住在北京市",
            "京都在北方",
            "Bo writes C++ daily",
            "Bo writes C# daily",
            "Bo writes C daily",
            "Zoë was running",
            "Paid INV-2024-17",
            "Paid 17 INV 2024",
            "Call getUserId first",
            "Use parseHTTPResponse",
            "Αθήνα",
            "Al is vegan",
            "Al is not vegan",
            "The Who",
            "यह किताब है",
        ):
            tx.remember(text)
    first, *rest = memory.search(query, mode="keyword")
    assert first.fact.text == expected
    assert all(hit.score < first.score for hit in rest)


def test_the_keyword_score_is_bm25(memory):
    for text in ("fig fig pear", "fig plum plum plum kiwi", "kiwi"):
        memory.remember(text)
    rarity = math.log(1 + (3 - 2 + 0.5) / (2 + 0.5))
    expected = [
        rarity * n * 1.9 / (n + 0.9 * (0.6 + 0.4 * size / 3)) for n, size in ((2, 3), (1, 5))
    ]
    assert [hit.score for hit in memory.search("fig", mode="keyword")] == pytest.approx(expected)


@pytest.mark.parametrize(
    "query", ["'; DROP TABLE x; --", "%", "a & !b | (c", '{"\\}', "!basic", "?"]
)
def test_a_query_is_only_text(ledger, memory, scope, query):
    memory.remember("plain words", type="profile_fact")
    ledger.catch_up(scope)
    assert [len(memory.search(query, mode=mode)) for mode in MODES] == [0, 1, 1]


@pytest.mark.parametrize(
    "bad",
    [
        {"query": "a\0"},
        {"query": " "},
        {"query": "x" * 10_001},
        {"mode": "fuzzy"},
        {"limit": -1},
        {"also": "team"},
        {"reranker": "best"},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_bad_arguments_are_named(memory, bad):
    with pytest.raises(InvalidInput, match=f"^{next(iter(bad))}"):
        memory.search(**{"query": "x"} | bad)


@pytest.mark.parametrize("mode", MODES)
def test_a_search_of_the_past_finds_what_it_found_then(ledger, memory, scope, mode):
    lives(memory, "Bern", 1, text="Ana has a flat in Bern")
    memory.remember("Bo has a flat tyre")
    ledger.catch_up(scope)
    then = memory.search("flat", mode=mode, as_of=2)
    lives(memory, "Bern", 3, text="Ana rents a loft in Bern")
    lives(memory, "Oslo", 5, text="Ana has a flat in Oslo, a flat flat")
    ledger.catch_up(scope)
    assert memory.search("flat", mode=mode, as_of=2) == then
    assert len(then) == 2
    assert "Bern" not in str(texts(memory.search("flat Bern", mode=mode)))
    assert texts(memory.search("loft", mode=mode, valid_at=day(4))) == ["Ana rents a loft in Bern"]
    assert memory.search("flat", mode=mode, as_of=0) == []


@pytest.mark.parametrize("size", [500, slow(5_000)])
@pytest.mark.parametrize("graph", [False, True], ids=["exact", "hnsw"])
def test_every_filter_applies_before_the_limit(
    ledger, memory, scope, tmp_path, monkeypatch, graph, size
):
    for module in ("vectors", "queries") if graph else ():
        monkeypatch.setattr(f"everwas.projections.search.{module}.EXACT_UP_TO", 100)
    slot = {"subject": "s", "predicate": "p", "exclusive": True}
    rows = [slot | {"object": n, "text": f"s tea {n}", "said_at": day(n / 9)} for n in range(size)]
    rows += [{"op": "end", "subject": "s", "predicate": "p"}]
    rows += [
        {
            "text": f"far off tea {n} and much else",
            "subject": f"far{n % 2}",
            "type": f"t{n % 2}",
            "metadata": {"k": n % 2},
        }
        for n in range(20)
    ]
    fill(memory, tmp_path, rows)
    ledger.catch_up(scope)
    for mode in MODES:
        search = partial(memory.search, "s tea", mode=mode)
        assert [hit.fact.status for hit in search()] == ["active"] * 10
        assert [hit.fact.status for hit in search(status="superseded", limit=100)] == [
            "superseded"
        ] * 100
        for only in ({"subject": "far1"}, {"type": "t1"}, {"where": {"k": 1}}):
            assert [hit.fact.subject for hit in search(limit=50, **only)] == ["far1"] * 10


def test_many_scopes_on_one_connection_each_give_all_their_hits(private, tmp_path):
    with Ledger.open(private.url, embedder=BAG) as ledger:
        for n in range(50):
            fill(
                ledger.scope(f"u_{n}"),
                tmp_path,
                [{"text": f"note {k}", "metadata": {"n": n}} for k in range(12)],
            )
        ledger.catch_up()
        for n in range(150):
            hits = ledger.scope(f"u_{n % 50}").search("note", mode=MODES[n % 3])
            assert [hit.fact.metadata["n"] for hit in hits] == [n % 50] * 10


def test_a_large_scope_uses_a_graph_that_finds_the_nearest(private, cluster, tmp_path, monkeypatch):
    for module in ("vectors", "queries"):
        monkeypatch.setattr(f"everwas.projections.search.{module}.EXACT_UP_TO", 500)
    rng = random.Random(1)
    points = {f"p{n}": [rng.gauss(0, 1) for _ in range(12)] for n in range(2_030)}
    model = Embedder("points", lambda names: [points[name] for name in names])
    unit = dict(zip(points, unit_vectors(model, list(points)), strict=True))
    stored, queries = list(points)[:2_000], list(points)[2_000:]
    with Ledger.open(private.url, embedder=model) as ledger:
        fill(ledger.scope("s"), tmp_path, [{"text": name} for name in stored])
        ledger.catch_up()
        ledger.replay(projection="vectors")
        found = 0
        for query in queries:
            exact = sorted(stored, key=lambda name: math.dist(unit[name], unit[query]))[:10]
            found += len({*exact} & {*texts(ledger.scope("s").search(query, mode="vector"))})
    assert found >= 0.97 * 300
    scans = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname LIKE 'vectors_near%'"
    if cluster:
        shards = f"SELECT sum(idx_scan) FROM ({scans}) shard"
        scans = f"SELECT sum(result::integer) FROM run_command_on_workers($${shards}$$)"

    assert wait_for(lambda: private.sql.execute(scans).fetchall() == [(30,)], 15)


def test_what_is_not_embedded_yet_is_found_by_keyword_and_counted(
    ledger, memory, scope, monkeypatch
):
    monkeypatch.setattr("everwas.projections.search.searcher.EMBEDDED_BY_A_SEARCH", 0)
    memory.remember("old tea")
    hits = memory.search("tea")
    assert (texts(hits), hits.mode, hits.pending) == (["old tea"], "keyword", 1)
    ledger.catch_up(scope)
    memory.remember("new coffee")
    hits = memory.search("coffee")
    assert (texts(hits)[0], hits.mode, hits.pending) == ("new coffee", "hybrid", 1)
    assert "1 text not embedded yet" in hits.notes[0]
    assert texts(memory.search("coffee", mode="vector")) == ["new coffee", "old tea"]
    ledger.catch_up(scope)
    assert (memory.search("coffee").pending, memory.search("coffee").notes) == (0, [])


@pytest.mark.parametrize("embedder", ["none", "local:/no/such/model"])
def test_with_no_model_at_hand_keywords_work_and_say_so(url, scope, embedder):
    with Ledger.open(url, embedder=embedder) as ledger:
        ledger.scope(scope).remember("green tea")
        ledger.catch_up(scope)
        assert "vectors" not in ledger.replay(scope).indexed
        hits = ledger.scope(scope).search("tea")
    assert (texts(hits), hits.mode) == (["green tea"], "keyword")
    assert "keyword search" in hits.notes[0]


def test_the_default_model_finds_by_meaning(url, scope):
    with Ledger.open(url, embedder="local") as ledger:
        memory = ledger.scope(scope)
        for text in ("Bo adopted a puppy", "The invoice is overdue", "Al plays the cello"):
            memory.remember(text)
        ledger.catch_up(scope)
        hits = memory.search("who has a dog?")
    assert (texts(hits)[0], hits.mode, hits.notes) == ("Bo adopted a puppy", "hybrid", [])


def test_several_scopes_are_searched_as_of_one_moment(ledger, memory, scope):
    team = ledger.scope(scope + "/team")
    team.remember("Refunds take five days")
    memory.remember("Bo asked for a refund", step="asked")
    team.remember("Refunds are paused")
    ledger.scope(scope + "/other").remember("Refunds are secret")
    found = {
        (hit.scope, hit.fact.text)
        for hit in memory.search("refund", also=[scope + "/team"], as_of="asked")
    }
    assert found == {(scope, "Bo asked for a refund"), (scope + "/team", "Refunds take five days")}
    assert len(ledger.scope(scope + "/new").search("refund", also=[scope + "/team", scope])) == 3


def test_freshness_confidence_and_sources_enter_the_score(memory, monkeypatch):
    monkeypatch.setattr("everwas.projections.search.searcher.EMBEDDED_BY_A_SEARCH", 0)
    old = datetime.now(UTC) - timedelta(days=365)
    memory.remember("tea plain")
    memory.remember("tea profile", type="profile_fact", said_at=old)
    stale = memory.remember("tea stale", type="preference", said_at=old)
    memory.remember("tea unsure", confidence=0.2)
    for n in range(3):
        memory.remember("tea backed", source=f"letter {n}")
        memory.remember("tea echoed", source="one letter")

    def why(**more):
        return {hit.fact.text[4:]: hit for hit in memory.search("tea", **more)}

    hits = why()
    score = {name: hit.score for name, hit in hits.items()}
    assert (
        score["backed"]
        > score["plain"]
        == score["profile"]
        == score["echoed"]
        > score["stale"]
        > score["unsure"]
    )
    assert (hits["backed"].explanation.sources, hits["stale"].explanation.freshness) == (
        3,
        pytest.approx(0.5),
    )
    for hit in hits.values():
        parts = hit.explanation
        assert hit.score == pytest.approx(
            (parts.match + parts.context) * math.prod(parts.factors.values())
        )
    assert why(valid_at=old)["stale"].explanation.freshness == 1
    memory.reconfirm(stale.fact)
    assert why()["stale"].explanation.freshness == pytest.approx(1, abs=1e-4)
    assert why(as_of=stale.seq)["stale"].explanation.freshness == pytest.approx(0.5)


def test_a_type_gives_a_default_lifetime_as_valid_time(url, memory, scope):
    def lasts(done):
        start, end = done.fact.periods[-1]
        return end and end - start

    cold = memory.remember("Bo has a cold", type="temp_state", said_at=day(1))
    assert (lasts(cold), cold.fact.status, memory.head()) == (timedelta(days=3), "expired", 1)
    assert (
        lasts(memory.reconfirm(cold.fact))
        == lasts(memory.reconfirm(cold.fact))
        == timedelta(days=3)
    )
    assert lasts(memory.remember("brief", type="temp_state", ttl="2h")) == timedelta(hours=2)
    assert lasts(memory.remember("lasting", type="temp_state", valid_to="forever")) is None
    assert lasts(memory.remember("name", type="profile_fact")) is None
    with Ledger.open(
        url, types={"temp_state": {"lifetime": None}, "alert": {"lifetime": "1h"}}
    ) as other:
        assert lasts(other.scope(scope).remember("a", type="temp_state")) is None
        assert lasts(other.scope(scope).remember("b", type="alert")) == timedelta(hours=1)
    with pytest.raises(InvalidInput, match="types"):
        Ledger.open(url, types={"alert": {"life": "1h"}})


@pytest.mark.parametrize(("old", "new"), [("a-384", "b-768"), ("a-384", "b-384")])
def test_the_old_index_answers_until_the_new_models_is_whole(private, hosted, tmp_path, old, new):
    with Ledger.open(private.url, embedder=f"openai:{old}") as ledger:
        fill(ledger.scope("s"), tmp_path, [{"text": f"note n{n}"} for n in range(300)])
        ledger.catch_up()
    with Ledger.open(private.url, embedder=f"openai:{new}") as ledger:
        asked = []

        def search(*_):
            [hit] = ledger.scope("s").search("note n299", mode="vector", limit=1)
            assert (hit.fact.text, hit.explanation.cosine) == ("note n299", pytest.approx(1))
            asked.append(hosted.requests[-1][1]["model"])

        search()
        assert ledger.replay(projection="vectors", progress=search).indexed == {"vectors": 300}
        search()
    assert asked == [old] * 4 + [new]
    assert private.sql.execute("SELECT count(*) FROM everwas.vectors").fetchone() == (300,)


@pytest.mark.parametrize(
    ("embed", "cause"),
    [
        (lambda texts: [], "0 vectors for 1 texts"),
        (lambda texts: [[math.nan] * 64], "not finite"),
        (lambda texts: [[1.0] * 3], "3 dimensions where its other vectors have 64"),
        (lambda texts: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_model_fails_visibly_and_search_goes_on(url, ledger, memory, scope, embed, cause):
    memory.remember("green tea")
    ledger.catch_up(scope)
    with Ledger.open(url, embedder=Embedder("bag", embed)) as faulty:
        faulty.scope(scope).remember("black tea")
        with pytest.raises(Unavailable, match=cause):
            faulty.catch_up(scope)
        hits = faulty.scope(scope).search("tea")
    assert (len(hits), hits.mode) == (2, "keyword")
    assert cause in hits.notes[0]


@pytest.mark.parametrize("reranker", ["cohere:m", "chat:m", lambda _, texts: map(len, texts)])
def test_a_reranker_has_the_last_word(url, scope, hosted, reranker):
    with Ledger.open(url) as ledger:
        memory = ledger.scope(scope)
        for text in ("tea", "tea and a bun", "tea with a good deal of cake"):
            memory.remember(text)
        [hit] = memory.search("tea", limit=1, reranker=reranker)
        assert (hit.fact.text, hit.score, hit.explanation.reranked) == (
            "tea with a good deal of cake",
            28,
            28,
        )
        for hosted.poison, hosted.reply in (
            [] if callable(reranker) else [("tea", None), (None, {"odd": 1})]
        ):
            hits = memory.search("tea", reranker=reranker)
            assert texts(hits)[0] == "tea"
            assert "the reranker failed" in hits.notes[-1]
            assert "hunter2" not in hits.notes[-1]


def test_each_scope_answers_from_its_own_fullest_index(private):
    first, second, third = (Embedder(name, partial(bag_of_words, seed=name)) for name in "abc")
    for model in (first, second):
        with Ledger.open(private.url, embedder=model) as ledger:
            for name in ("team", "user"):
                ledger.scope(name).remember(f"{name} tea {model.name}")
            ledger.catch_up()
    with Ledger.open(private.url, embedder=[third, second, first]) as ledger:
        ledger.replay("team")
        hits = ledger.scope("user").search("tea", mode="vector", also=["team", "typo"])
    assert (len(hits), hits.pending) == (4, 0)
    assert all(hit.explanation.cosine > 0 for hit in hits)
    assert hits.notes == [
        "the index of 'b' answers until the new one is whole",
        "there is no scope 'typo'",
    ]


def test_searches_that_wait_for_a_model_keep_no_write_waiting(url, ledger, memory, scope):
    memory.remember("tea")
    ledger.catch_up(scope)
    waiting, go = [], threading.Event()
    slow = Embedder("bag", lambda texts: waiting.append(1) or (go.wait(60) and bag_of_words(texts)))
    with Ledger.open(url, embedder=slow) as busy, ThreadPoolExecutor(40) as pool:
        searches = [pool.submit(busy.scope(scope).search, "tea") for _ in range(40)]
        wait_for(lambda: len(waiting) >= 16)
        assert busy.scope(scope).remember("coffee").seq == 2
        assert not any(search.done() for search in searches)
        go.set()
    assert {texts(search.result())[0] for search in searches} == {"tea"}


def test_a_name_that_is_also_a_function_word_counts(memory):
    for who in ("Will", "Bob"):
        memory.remember(subject=who, predicate="lives_in", object="Rome")
    assert memory.search("Where does Will live?")[0].fact.subject == "Will"
