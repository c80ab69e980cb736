"""Hosted models with limits, moods and keys, against a local stand-in."""

from datetime import UTC, datetime, timedelta

import pytest
from helpers import git, wait_for
from hosted import Hosted

from everwas import Ledger, Unavailable


@pytest.fixture
def ledger(url, hosted):
    with Ledger.open(url, embedder="openai:m-32") as opened:
        yield opened


def remember_all(memory, texts):
    with memory.commit() as tx:
        return [tx.remember(text) for text in texts]


def sent_texts(body):
    return body.get("input") or body.get("documents") or [body["messages"][1]["content"]]


def limited(status, message, texts=1_000, words=10_000, word="\0"):
    """An objection to too many texts, to a text of too many words, and to one word."""

    def objection(body):
        sent = sent_texts(body)
        if len(sent) > texts or any(len(t.split()) > words or word in t for t in sent):
            return status, message, {}
        return None

    return objection


def vectors(ledger, scope):
    return next(lag for lag in ledger.status(scope) if lag.projection == "vectors")


@pytest.mark.parametrize(
    ("status", "message", "most"),
    [
        (413, "batch size 128 > maximum allowed batch size 32", 32),
        (400, "at most 100 requests can be in one batch", 100),
        (422, "no", 10),
        (500, "input is too large to process. increase the physical batch size", 1_000),
    ],
)
def test_batches_are_halved_and_long_texts_shortened(
    ledger, memory, scope, hosted, status, message, most
):
    hosted.objection = limited(status, message, texts=most, words=512)
    remember_all(memory, [*(f"note n{n}" for n in range(140)), "walrus " + "ab " * 1_300])
    ledger.catch_up(scope)
    assert len(hosted.requests) < 45
    for query, start in (("note n139", "note n139"), ("walrus " + "ab " * 900, "walrus")):
        hits = memory.search(query, mode="vector")
        assert (hits.mode, hits.pending, hits.notes) == ("vector", 0, [])
        assert hits[0].fact.text.startswith(start) and hits[0].explanation.cosine > 0.99


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_refused_text_blocks_no_other_and_is_reported(
    ledger, memory, scope, hosted, cli, caplog, monkeypatch, status
):
    hosted.objection = limited(status, "not that", word="taboo")
    _, taboo, _ = remember_all(memory, ["green tea", "taboo topic", "black tea"])
    ledger.catch_up(scope)
    told = f"refused the text of 1 fact ({taboo.id[:8]})"
    monkeypatch.setenv("EVERWAS_EMBEDDER", "openai:m-32")
    hits = memory.branch("b").search("topic", mode="vector")
    assert (hits[0].fact.id, len(hits), hits.pending) == (taboo.id, 3, 0)
    replayed = ledger.replay(scope, projection="vectors")
    for said in (hits.notes[0], caplog.text, cli("status", "--scope", scope).out, *replayed.notes):
        assert told in " ".join(said.split())
    assert (vectors(ledger, scope).current, vectors(ledger, scope).refused) == (True, (taboo.id,))
    assert memory.verify().ok

    hosted.objection = lambda _: None
    hosted.requests.clear()
    assert ledger.retry(scope) == 1
    assert memory.verify().ok
    ledger.catch_up(scope)
    assert hosted.embedded() == ["taboo topic"]
    assert memory.search("topic").notes == []
    assert memory.verify().ok


def test_a_refusal_goes_with_an_erased_fact_and_with_commits_set_aside(
    ledger, memory, scope, hosted, tmp_path
):
    hosted.objection = limited(400, "not that", word="taboo")
    first, second = remember_all(memory, ["taboo one", "taboo two"])
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "hub.git")
    memory.push(tmp_path / "hub.git")
    ledger.clone(tmp_path / "hub.git", scope=f"{scope} copy")
    copy = ledger.scope(f"{scope} copy")
    copy.remember("taboo three")
    ledger.catch_up(scope)
    ledger.catch_up(f"{scope} copy")
    memory.erase(first)
    assert vectors(ledger, scope).refused == (second.id,)
    memory.push(tmp_path / "hub.git")
    assert copy.pull(tmp_path / "hub.git").diverged
    assert vectors(ledger, f"{scope} copy").refused == (second.id,)
    assert memory.verify().ok and copy.verify().ok


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_server_that_takes_nothing_gets_no_text_blamed(ledger, memory, scope, hosted, status):
    hosted.objection = lambda _: (status, "no such model", {})
    remember_all(memory, [f"note {n}" for n in range(100)])
    with pytest.raises(Unavailable, match="no such model"):
        ledger.catch_up(scope)
    assert len(hosted.requests) < 10
    assert (vectors(ledger, scope).behind, vectors(ledger, scope).refused) == (100, ())


@pytest.mark.parametrize(("reranker", "words"), [("cohere:m", 50), ("chat:m", 90)])
def test_a_reranker_is_fitted_to_its_server_too(memory, hosted, reranker, words):
    hosted.objection = limited(413, "no", texts=4, words=words, word="taboo")
    long = "tea " + "ab " * 200
    remember_all(memory, [*(f"tea {'x' * n}" for n in range(1, 12)), long.strip(), "taboo tea tea"])
    hits = memory.search("tea", mode="keyword", limit=4, reranker=reranker)
    assert [hit.fact.text[:7] for hit in hits] == ["taboo t", "tea ab ", "tea xxx", "tea xxx"]
    assert [hit.explanation.reranked for hit in hits][::2] == [None, 15]
    assert hits.notes == ["the reranker refused 1 text; each keeps its place"]


def test_embedding_waits_as_asked_and_a_search_does_not(ledger, memory, scope, hosted, monkeypatch):
    monkeypatch.setattr("everwas.workers.models.hosted.pause", (waits := []).append)
    memory.remember("green tea")
    hosted.objection = lambda _: None if waits else (429, "slow down", {"Retry-After": "60"})
    ledger.catch_up(scope)
    assert (waits, vectors(ledger, scope).current) == ([60], True)

    waits.clear()
    hosted.requests.clear()
    first, second = memory.search("tea"), memory.search("tea")
    assert (waits, len(hosted.requests), first.mode, len(second)) == ([], 1, "keyword", 1)
    assert "answered 429" in first.notes[0] and "asked for a wait" in second.notes[0]


def test_a_batch_that_is_too_slow_is_tried_again_at_half_the_size(ledger, memory, scope, hosted):
    hosted.objection = limited(504, "timed out", texts=40)
    remember_all(memory, [f"note {n}" for n in range(100)])
    for _ in range(2):
        with pytest.raises(Unavailable, match="timed out"):
            ledger.catch_up(scope)
    ledger.catch_up(scope)
    assert [len(body["input"]) for _, body in hosted.requests] == [100, 50, 25, 25, 25, 25]


def test_a_failed_job_rests_as_long_as_the_server_asked(url, scope, hosted):
    hosted.objection = lambda _: (502, "later", {"Retry-After": "100"})
    with Ledger.open(url, embedder="openai:m-32", workers=True) as ledger:
        ledger.scope(scope).remember("tea")
        retry_at = wait_for(
            lambda: vectors(ledger, scope).error and vectors(ledger, scope).retry_at
        )
    assert retry_at > datetime.now(UTC) + timedelta(seconds=60)


@pytest.mark.parametrize(("status", "message"), [(401, "who?"), (400, "API key not valid.")])
def test_a_wrong_key_fails_at_once_and_names_its_setting(url, scope, hosted, status, message):
    hosted.objection = lambda _: (status, message, {})
    with Ledger.open(url, embedder="openai:m-32", workers=True) as ledger:
        remember_all(memory := ledger.scope(scope), ["green tea", "black tea"])
        wait_for(lambda: vectors(ledger, scope).stopped)
        lag = vectors(ledger, scope)
        assert (lag.attempts, lag.retry_at, len(hosted.requests)) == (1, None, 1)
        assert "check EVERWAS_OPENAI_KEY" in lag.error
        assert "check EVERWAS_COHERE_KEY" in memory.search("tea", reranker="cohere:m").notes[-1]
    with Ledger.open(url, embedder="openai:m-32", extractor="small") as ledger:
        hosted.requests.clear()
        with pytest.raises(Unavailable, match="check EVERWAS_OPENAI_KEY"):
            ledger.scope(f"{scope} chat").add("I keep bees")
        assert (len(hosted.requests), ledger.status(f"{scope} chat")[-1].stopped) == (1, True)
        hosted.objection = lambda _: None
        ledger.catch_up(scope)
        ledger.scope(scope).remember("white tea")
        assert not vectors(ledger, scope).stopped


def test_chat_and_embeddings_each_have_their_own_server_and_key(url, scope, hosted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    with Hosted() as other:
        monkeypatch.setenv("EVERWAS_EMBEDDER_URL", other.url)
        other.objection = lambda _: None if other.keys[-1] else (401, "who?", {})
        with Ledger.open(url, embedder="openai:m-32", extractor="small") as ledger:
            ledger.scope(scope).add("I keep bees")
            ledger.scope(scope).remember("tea")
            with pytest.raises(Unavailable, match="EVERWAS_EMBEDDER_KEY is not set"):
                ledger.catch_up(scope)
        monkeypatch.setenv("EVERWAS_EMBEDDER_KEY", "key-hunter2")
        with Ledger.open(url, embedder="openai:m-32") as ledger:
            ledger.catch_up(scope)
    assert other.keys == [None, "Bearer key-hunter2"]
    assert {path for path, _ in hosted.requests} == {"/v1/chat/completions"}
