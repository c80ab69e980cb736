"""Time in a question, newer over older, long texts, near-duplicates and other languages."""

import gzip
import json

import numpy as np
import psycopg
import pytest
from helpers import ROOT, day, slow
from hosted import bag_of_words
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from everwas import Embedder, InvalidInput, Ledger
from everwas.projections.search.passages import passages
from everwas.workers.models.local import LocalEmbedding

BAG = Embedder("bag", bag_of_words)
FILLER = "Nothing of note happened on that long and quiet afternoon. "
LONG = f"{FILLER * 60}The spare key is under the blue flowerpot. {FILLER * 40}".strip()


@pytest.fixture
def ledger(url):
    with Ledger.open(url, embedder=BAG) as opened:
        yield opened


def texts(hits):
    return [hit.fact.text for hit in hits]


@pytest.mark.parametrize("mode", ["keyword", "vector", "hybrid"])
def test_a_time_in_the_question_counts_from_valid_at(memory, mode):
    memory.add("We talked about that 3 days ago", said_at="2024-04-20")
    memory.add("Apples", said_at="2024-05-07T09:00:00Z")
    memory.remember("Pears", said_at="2024-05-08T09:00:00Z")
    memory.add("Plums", said_at="2024-05-10")

    def first(phrase, valid_at):
        return texts(memory.search(f"What did we say {phrase}?", mode=mode, valid_at=valid_at))[0]

    assert first("3 days ago", "2024-05-10T12:00:00Z") == "Apples"
    assert first("3 days ago", "2024-05-11") == "Pears"
    assert first("on May 10th", "2026-01-01") == "Plums"
    assert first("last month", "2024-05-11").startswith("We talked")
    notes = memory.search("What did we say in 2019?", mode=mode).notes
    assert notes == ["nothing was said at the time of '2019'"]


def test_said_since_and_until_keep_facts_with_a_live_write_in_between(ledger, memory, scope):
    for n in (1, 2, 3):
        memory.remember(f"tea {n}", said_at=day(n))
    branch = memory.branch("b")
    again = branch.remember("tea 1", said_at=day(5))

    def said(since, until, reader=branch, **more):
        return sorted(texts(reader.search("tea", said_since=since, said_until=until, **more)))

    assert said(day(2), day(3)) == ["tea 2", "tea 3"]
    assert said(None, day(1)) == said(day(4), None) == ["tea 1"]
    assert said(day(4), None, memory) == said(day(4), None, as_of=3) == []
    assert texts(ledger.search(scope, "tea", said_since=day(3))) == ["tea 3"]
    assert [fact.text for fact in branch.context("tea", said_since=day(4)).facts] == ["tea 1"]
    branch.revert(again.seq)
    assert said(day(4), None) == []
    with pytest.raises(InvalidInput, match=r"^said_until"):
        said(day(2), day(1))


@pytest.mark.parametrize("write", ["add", "remember"])
def test_a_later_change_outranks_what_it_updates(url, scope, write):
    with Ledger.open(url, embedder="local") as ledger:
        memory = ledger.scope(scope)
        said = ["I live in Leeds", "I moved to York", "My sister moved to Bath", "I quit sugar"]
        for n, text in enumerate(said):
            getattr(memory, write)(text, said_at=day(10 * n))
        now = memory.search("Where do I live?")
        assert texts(now)[:2] == ["I moved to York", "I live in Leeds"]
        assert now[0].explanation.factors["newer"] > 1
        assert texts(memory.search("Where did I live before?"))[0] == "I live in Leeds"
        assert texts(memory.search("Where do I live?", valid_at=day(5))) == ["I live in Leeds"]


def test_a_restatement_outranks_the_older_one_with_no_model(url, scope):
    with Ledger.open(url) as ledger:
        memory = ledger.scope(scope)
        memory.add("My best chess rating, my very best rating, is 1400", said_at=day(1))
        memory.add("Today my best chess rating went past 1500 or so", said_at=day(2))
        assert "1500" in texts(memory.search("What is my best chess rating?"))[0]
        assert "1400" in texts(memory.search("What was my best chess rating at first?"))[0]


def test_a_request_brings_up_a_standing_instruction(memory):
    for text in ("Always give a recipe in grams", "That recipe for bread was a good recipe"):
        memory.add(text)
    assert texts(memory.search("Can you suggest a recipe?"))[0].startswith("Always")
    assert texts(memory.search("Which recipe did I like?"))[0].startswith("That")


@pytest.mark.parametrize("graph", [False, True], ids=["exact", "hnsw"])
def test_all_of_a_long_text_is_embedded_and_its_match_is_quoted(private, monkeypatch, graph):
    for module in ("vectors", "queries") if graph else ():
        monkeypatch.setattr(f"everwas.projections.search.{module}.EXACT_UP_TO", 5)
    model = Embedder("pots", lambda texts: [[1, 9 * ("pot" in text)] for text in texts])
    with Ledger.open(private.url, embedder=model) as ledger:
        memory = ledger.scope("s")
        fact = memory.remember(LONG).fact
        with memory.commit() as tx:
            for n in range(25):
                tx.remember(f"note {n}")
        ledger.catch_up()
        first, *rest = memory.search("teapot", mode="vector")
        assert (first.fact, len(rest), rest[0].passage) == (fact, 9, None)
        assert first.explanation.cosine == pytest.approx(1) and "flowerpot" in first.passage
        for budget in (2_000, 80):
            context = memory.context("Where is the spare key?", max_tokens=budget)
            assert "under the blue flowerpot" in context and "] … " in context
        assert ledger.replay().indexed["vectors"] == 25 + len(passages(LONG)) and ledger.verify().ok
        memory.erase(fact)
        assert "flowerpot" not in memory.context("teapot") and ledger.verify().ok
    if not graph:
        assert private.sql.execute("SELECT count(*) FROM everwas.vectors").fetchone() == (25,)


def test_a_refused_passage_is_noted_and_alone_sent_again(url, scope):
    sent, refusing = [], [True]

    def embed(texts):
        sent.extend(texts)
        return [None if refusing and "flowerpot" in text else [1.0] for text in texts]

    with Ledger.open(url, embedder=Embedder("fussy", embed)) as ledger:
        ledger.scope(scope).remember(LONG, wait=True)
        assert "refused the text of 1 fact" in ledger.scope(scope).search("key").notes[0]
        sent.clear(), refusing.clear()
        ledger.retry(scope)
        ledger.catch_up(scope)
        assert len(sent) == 1 and ledger.scope(scope).search("key").notes == []


@pytest.mark.parametrize("long", [False, True])
def test_a_released_ledger_answers_until_its_long_texts_are_embedded_whole(
    make_database, cli, monkeypatch, long
):
    monkeypatch.setattr("everwas.projections.base._QUICKLY_BUILT", 0)
    monkeypatch.setenv("EVERWAS_URL", url := make_database(bare=True))
    with psycopg.connect(url) as sql:
        dump = gzip.decompress((ROOT / "tests/format1/database.sql.gz").read_bytes())
        sql.execute(dump + b"; RESET ALL; SET session_replication_role = replica")
        # Spaces in the JSON make a claim look long to the migration, and change nothing else.
        sql.execute("UPDATE everwas.claims SET body = body || repeat(' ', %s)", [1_000 * long])
    assert cli("db", "upgrade").status == 0
    with Ledger.open(url, embedder=Embedder("words", bag_of_words)) as ledger:
        memory = ledger.scope("team/one")
        hits = memory.search("tea", mode="vector")
        assert (hits.mode, hits[0].fact.subject) == ("vector", "Bo")
        assert ("past the start of a long text" in str(hits.notes)) == long
        with pytest.warns(match="older keyword index"):
            near = memory.related("Bo", hops=1)
        ledger.catch_up()
        assert near and set(near) == set(memory.related("Bo", hops=1))
        assert memory.search("tea").notes == []
    with psycopg.connect(url) as sql:
        variants = "SELECT DISTINCT variant FROM everwas.builds WHERE projection = 'vectors'"
        assert sql.execute(f"{variants} AND branch = 0").fetchall() == [("words",)]


def test_a_context_shows_near_duplicates_once(memory):
    for text in ("Bo likes tea", "bo likes tea.", "Bo  likes tea!", "Bo does not like tea"):
        memory.remember(text)
    context = memory.context("tea")
    assert (len(context.facts), context.omitted) == (2, 0) and "does not like" in context


def test_a_model_with_no_onnx_runs_in_numpy(tmp_path):
    rng, size = np.random.default_rng(1), 8
    dense = [f"attention.self.{part}" for part in ("query", "key", "value")]
    dense += [f"{part}.dense" for part in ("attention.output", "intermediate", "output")]
    shapes = {
        f"embeddings.{k}_embeddings.weight": (9, size) for k in ("word", "position", "token_type")
    }
    shapes |= {f"encoder.layer.0.{name}.weight": (size, size) for name in dense}
    shapes |= {f"encoder.layer.0.{name}.bias": (size,) for name in dense}
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        shapes |= {f"{name}.LayerNorm.{part}": (size,) for part in ("weight", "bias")}
    save_file({k: rng.normal(size=v) for k, v in shapes.items()}, tmp_path / "model.safetensors")
    config = {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 9}
    (tmp_path / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({"a": 0, "b": 1}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    embed, said = LocalEmbedding(str(tmp_path), tmp_path), ["a b", "b a", "b " * 20]
    together = embed(said)
    assert np.allclose(together, [embed([text])[0] for text in said], atol=1e-4)
    assert not np.allclose(together[0], together[1], atol=1e-2)


@pytest.mark.parametrize("embedder", [slow("multilingual")])
def test_the_multilingual_model_finds_across_scripts(url, scope, embedder):
    said = {"dog": "Мы завели щенка", "plane": "航班星期二出发", "doctor": "أعمل جراحا في المستشفى"}
    with Ledger.open(url, embedder=embedder) as ledger:
        memory = ledger.scope(scope)
        for text in said.values():
            memory.remember(text)
        assert {word: texts(memory.search(word))[0] for word in said} == said
