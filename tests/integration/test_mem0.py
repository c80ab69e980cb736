"""`everwas.mem0` as ledger data. `tests/peers/` compares it with mem0 itself."""

import asyncio
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import seeds, slow, unpack_stores
from model_replies import item
from word_vectors import WORDS

from everwas import EverwasWarning, InvalidInput, Ledger
from everwas.ledger.queries.mem0_ids import _SELECT_FACTS_IN_SLOT
from everwas.mem0 import AsyncMemory, Memory, ValidationError
from everwas.workers.importers.stores.mem0 import _HistoryReplay

ANA = {"user_id": "ana"}


@pytest.fixture(scope="module")
def ledger(url):
    with Ledger.open(url, embedder=WORDS) as opened:
        yield opened


@pytest.fixture
def m(ledger, scope):
    return Memory(ledger=ledger, scope=scope + "/{}")


@pytest.fixture
def ana(ledger, scope):
    return ledger.scope(f"{scope}/ana")


def add(m, text, **more):
    return m.add(text, **ANA | {"infer": False} | more)["results"][0]["id"]


def texts(reply):
    return [each["memory"] for each in reply["results"]]


def changes(m, memory_id):
    return [(row["event"], row["new_memory"]) for row in m.history(memory_id)]


def test_an_id_survives_an_update_which_diff_blame_and_revert_see(m, ana):
    tea = add(m, " likes tea\n", agent_id="coach", metadata={"n": 1})
    m.update(tea, "likes bleach", {"gone": None})
    assert (m.get(tea)["memory"], m.get(tea)["metadata"]) == (
        "likes bleach",
        {"n": 1, "gone": None},
    )
    assert [fact.text for fact in ana.history(ana.find("bleach"))] == ["likes tea", "likes bleach"]
    assert ana.blame(ana.find("tea"))[0].actor == "coach"
    assert tea not in ana.context("likes").text
    ana.revert("HEAD")
    assert m.get(tea)["memory"] == " likes tea\n"
    ana.update(ana.find("tea"), "likes jam")
    m.delete(tea)
    assert m.get(tea) is None
    assert changes(m, tea)[2:] == [
        ("UPDATE", " likes tea\n"),
        ("UPDATE", "likes jam"),
        ("DELETE", None),
    ]
    with pytest.raises(ValueError, match="not found"):
        m.update(tea, "x")


def test_agents_have_their_own_memories_across_users_beside_other_facts(m, ana):
    ana.remember("likes tea", metadata=ANA | {"agent_id": "coach"})
    first, second = add(m, "likes tea", agent_id="coach"), add(m, "likes tea", agent_id="cook")
    third = add(m, "likes jam", user_id="b?", agent_id="coach")
    for filters, expected in [
        (ANA, [first, second]),
        ({"agent_id": "coach"}, [first, third]),
        ({"user_id": ["b?", "bo"]}, [third]),
        ({"user_id": "*", "NOT": [{"agent_id": "coach"}]}, [second]),
        ({"user_id": "nobody"}, []),
    ]:
        assert [each["id"] for each in m.get_all(filters=filters)["results"]] == expected
        found = m.search("likes", filters=filters, threshold=0)["results"]
        assert sorted(each["id"] for each in found) == expected
    with pytest.warns(EverwasWarning, match="still has their history") as caught:
        m.delete_all(agent_id="coach")
        m.delete_all(agent_id="coach")
    assert len(caught) == 1
    assert [m.get(each) is None for each in (first, second, third)] == [True, False, True]
    assert len(ana.facts()) == 2


@pytest.mark.parametrize("mode", ["vector", "hybrid", "keyword"])
def test_scores_run_from_0_to_1_and_a_large_backlog_is_embedded_first(ledger, scope, mode):
    m, count = Memory(ledger=ledger, scope=scope, mode=mode), 260 if mode == "vector" else 5
    m.add([{"role": "user", "content": f"word{n} tea"} for n in range(count)], **ANA, infer=False)
    found = m.search("word3 tea", filters=ANA, top_k=3, explain=True)["results"]
    assert found[0]["memory"] == "word3 tea"
    assert 1.0001 > found[0]["score"] > found[1]["score"] >= found[2]["score"] >= 0
    assert found[0]["score_details"]["final_score"] == found[0]["score"]


def test_timestamp_and_reference_date(m):
    old = add(m, "lives in bern", timestamp=1_600_000_000)
    add(m, "lives in oslo", timestamp="2023-05-01T12:00Z")
    m.update(old, "lived in bern")
    assert m.get(old)["created_at"] == "2020-09-13T12:26:40+00:00"
    for day, expected in ("2019-01-01", 0), (1_650_000_000, 1), ("2023-05-01", 2):
        found = m.search("lives in bern", filters=ANA, reference_date=day)
        assert texts(found) == ["lives in bern", "lives in oslo"][:expected]


@pytest.mark.parametrize("seed", seeds(range(3)))
def test_random_edits_expiry_and_undo_agree_with_a_dict(m, ana, seed):
    rng, ids, states = random.Random(seed), [], [{}]
    for _ in range(45):
        state, text = dict(states[-1]), rng.choice(["tea", "jam", " tea"])
        expires = rng.choice([None, None, "2001-01-01", "2999-01-01", "2998-01-01"])
        chosen, action = rng.choice(list(state) or [None]), rng.random()
        if chosen is None or action < 0.15:
            ids.append(add(m, text, expiration_date=expires))
            state[ids[-1]] = text, expires
        elif action < 0.75:
            m.update(chosen, text, expiration_date=expires)
            state[chosen] = text, expires
        else:
            m.delete(chosen)
            del state[chosen]
        states.append(state)
        if rng.random() < 0.25:
            ana.revert("HEAD")
            states.pop()
        found = {
            each: (got["memory"], got.get("expiration_date"))
            for each in ids
            if (got := m.get(each))
        }
        assert found == states[-1]
        listed = m.get_all(filters=ANA, top_k=99, show_expired=True)["results"]
        assert sorted(each["id"] for each in listed) == sorted(found)
        assert len(ana.facts()) == sum(day != "2001-01-01" for _, day in found.values())
    assert all(changes(m, each)[-1][1] == states[-1].get(each, [None])[0] for each in ids)
    assert ana.verify().ok


@pytest.mark.parametrize("call", ["get", *map(slow, ["get_all", "search", "search by agent"])])
def test_a_cascade_takes_back_what_a_run_added_after_it_saw_a_bad_memory(ledger, m, scope, call):
    bad, good = add(m, "bad iban", agent_id=scope), add(m, "likes tea", user_id="cy")
    worker = Memory(ledger=ledger, scope=scope + "/{}", run=f"{scope} ticket")
    assert {
        "get": lambda: worker.get(bad),
        "get_all": lambda: texts(worker.get_all(filters=ANA)),
        "search": lambda: texts(worker.search("iban", filters=ANA)),
        "search by agent": lambda: texts(worker.search("iban", filters={"agent_id": scope})),
    }[call]()
    exposed = add(worker, "refund to that iban", user_id="bo")
    ledger.revert(f"{scope}/*", by_actor=scope, cascade="exposed")
    assert [m.get(each) is None for each in (bad, exposed, good)] == [True, True, False]


def test_updates_from_many_threads_lose_no_key(m):
    tea = add(m, "likes tea")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: m.update(tea, f"tea {n}", {f"k{n}": n}), range(12)))
    assert len(m.get(tea)["metadata"]) == 12


def test_erasing_and_reset_take_every_version_and_nothing_else(ledger, m, ana, scope, tmp_path):
    erasing = Memory(ledger=ledger, scope=scope + "/{}", erase_on_delete=True)
    other = add(Memory(ledger=ledger, scope=scope + "/other/{}"), "another program's")
    ana.remember("not a memory")
    for remove in (erasing.delete, lambda _: erasing.delete_all("ana"), lambda _: m.reset()):
        m.update(secret := add(m, "a secret"), "another secret")
        remove(secret)
        assert m.history(secret) == []
        assert [fact.text for fact in ana.facts(status="any")] == ["not a memory"]
    assert m.get(other)


def test_a_clone_and_a_branch_leave_the_memory_where_it_is(ledger, m, ana, scope, tmp_path):
    tea = add(m, "likes tea")
    ana.export(tmp_path / "export")
    ledger.clone(tmp_path / "export", scope=f"{scope}/a clone")
    draft = ana.branch("draft")
    draft.update(draft.find("tea"), "likes jam")
    assert m.get(tea)["memory"] == "likes tea"
    ana.merge("draft")
    assert m.get(tea)["memory"] == "likes jam"
    m.delete(tea)
    assert m.get(tea) is None and ledger.scope(f"{scope}/a clone").facts()


@pytest.mark.parametrize("first_release", [False, True])
def test_ids_survive_an_import(ledger, m, scope, tmp_path, monkeypatch, first_release):
    unpack_stores(tmp_path, "mem0-")
    with monkeypatch.context() as patch:
        if first_release:
            patch.setattr(_HistoryReplay, "_has_bare_texts", lambda *_: True)
        ledger.import_store(tmp_path / "mem0-early", scope=scope + "/{}")
    ledger.import_store(tmp_path / "mem0-late", scope=scope + "/{}")
    theirs = json.loads((tmp_path / "mem0-late.json").read_text())["results"]
    [moved] = [each for each in theirs if "Ghent" in each["memory"]]
    if not first_release:
        assert [m.get(each["id"]) for each in theirs] == [e | {"score": None} for e in theirs]
    m.update(moved["id"], "Lives in Bern")
    assert [text[9:] for _, text in changes(m, moved["id"])] == ["Riga", "Ghent", "Bern"]
    assert sorted(texts(m.get_all(filters=ANA))) == ["Likes tea", "Lives in Bern"]


def test_with_no_chat_model_infer_keeps_the_messages_and_warns_once(url, scope, monkeypatch):
    async def main():
        async with AsyncMemory(scope=scope) as m:
            with pytest.warns(EverwasWarning, match="no chat model") as caught:
                await m.add("likes tea", **ANA)
                await m.add(
                    [{"role": "system", "content": "x"}, {"role": "user", "content": "jam"}], **ANA
                )
            assert [warning.filename for warning in caught] == [__file__]
            return await m.get_all(filters=ANA), await m.search("tea", filters=ANA)

    monkeypatch.setenv("EVERWAS_URL", url)
    assert list(map(texts, asyncio.run(main()))) == [["likes tea", "jam"], ["likes tea"]]


@pytest.mark.parametrize("erase", [Memory.reset, slow(lambda m: m.delete_all("ana"))])
def test_the_configs_models_are_used_and_other_keys_named(url, scope, hosted, monkeypatch, erase):
    monkeypatch.setenv("EVERWAS_URL", url)
    server = {"openai_base_url": hosted.url, "api_key": "key-hunter2"}
    config = {
        "llm": {"provider": "openai", "config": {"model": "chat", "temperature": 0.2} | server},
        "embedder": {"provider": "openai", "config": {"model": "m-32"} | server},
        "reranker": {"provider": "zero_entropy"},
        "vector_store": {"provider": "qdrant"},
        "version": "v1.1",
    }
    with pytest.warns(EverwasWarning) as caught:
        m = Memory.from_config(config, scope=scope + "/{}", erase_on_delete=True)
    named = [str(warning.message).split()[1] for warning in caught]
    assert named == ["llm.config.temperature", "reranker", "vector_store"]
    with m:
        hosted.script = [[item("I live in Bern", "Bern", subject="user")], []]
        [added] = m.add("I live in Bern", **ANA, expiration_date="2999-01-01")["results"]
        assert m.add("Nothing secret", **ANA) == {"results": []}
        assert (added["event"], m.get(added["id"])["memory"]) == ("ADD", added["memory"])
        [fact] = m.ledger.scope(f"{scope}/ana").facts()
        assert (fact.object, fact.periods[-1].valid_to.year) == ("Bern", 2999)
        m.update(added["id"], "Lives in Oslo")
        [hit] = m.search("Lives in Oslo", filters=ANA)["results"]
        assert (hit["id"], changes(m, hit["id"])[0]) == (added["id"], ("ADD", added["memory"]))
        erase(m)
        assert not re.search("Bern|Oslo|secret", repr(m.ledger.scope(f"{scope}/ana").commits()))


def test_bad_input_is_refused_or_named_and_stores_nothing(m, ana):
    with pytest.raises(ValidationError, match="At least one of") as refused:
        m.add("tea")
    assert refused.value.error_code == "VALIDATION_001"
    for call, message in [
        (lambda: add(m, "tea", user_id="*"), "stands for any"),
        (lambda: add(m, "tea\0"), "NUL"),
        (lambda: add(m, ["tea"]), r"messages\[0\]"),
        (lambda: add(m, "tea", metadata={"a": {1}}), "metadata.a"),
        (lambda: add(m, "tea", timestamp=1e30), "timestamp"),
        (lambda: m.search("tea", filters=ANA | {"data": "tea"}), "search for the text"),
        (lambda: m.get_all(filters=["ana"]), "filters"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            call()
    for call, note in [
        (lambda: m.add(" ", **ANA), "no text"),
        (lambda: m.search("tea", filters=ANA, limit=3), "`limit`"),
        (lambda: m.search("tea", filters=ANA, rerank=True), "no reranker"),
    ]:
        with pytest.warns(EverwasWarning, match=note):
            assert call() == {"results": []}
    assert [m.get(odd) for odd in ("", "x", "\0", "\ud800", None, "0" * 32)] == [None] * 6
    assert ana.head() == 0


def test_a_memory_is_found_by_its_id_through_an_index(ledger):
    with ledger._database.session() as session:
        plan = session.rows(f"EXPLAIN {_SELECT_FACTS_IN_SLOT}", {"key": "0" * 32})
    assert "claims_by_mem0_id" in str(plan)
