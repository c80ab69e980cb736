"""`everwas.mem0` beside mem0 itself, on pgvector, with `infer=False` and the same embedder."""

import inspect
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from psycopg_pool import ConnectionPool
from word_vectors import DIMENSIONS, vector_of

import everwas.mem0
from everwas import Embedder, Ledger

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::everwas.EverwasWarning")]

VOCABULARY = ["tea", "jam", "oslo", "bern", "cello", "chess", "nuts", "canoe", "red", "blue"]
NO_SUCH_ID = "00000000-0000-4000-8000-000000000000"


def halved(text):
    """everwas stores unit vectors at half precision, so both get numbers that it can hold."""
    vector = np.array(vector_of(text))
    return (vector / np.linalg.norm(vector)).astype(np.float16).tolist()


WORDS = Embedder("words", lambda texts: [halved(text) for text in texts])


@pytest.fixture
def theirs(mem0, their_url, tmp_path):
    unused = {
        "provider": "openai",
        "config": {"api_key": "x", "openai_base_url": "http://127.0.0.1:1"},
    }
    with ConnectionPool(their_url, min_size=1, open=True) as pool:
        store = {"connection_pool": pool, "embedding_model_dims": DIMENSIONS, "hnsw": False}
        config = {"vector_store": {"provider": "pgvector", "config": store}}
        config |= {
            "llm": unused,
            "embedder": unused,
            "history_db_path": str(tmp_path / "history.db"),
        }
        with mem0.Memory.from_config(config) as memory:
            memory.embedding_model = SimpleNamespace(embed=lambda text, action: halved(text))
            memory.llm = None
            yield memory


@pytest.fixture
def ours(private):
    with Ledger.open(private.url, embedder=WORDS) as ledger:
        yield everwas.mem0.Memory(ledger=ledger)


def random_call(rng, added):
    """A method's name and its arguments. A `memory_id` is the number of an earlier memory."""

    def text():
        words = " ".join(rng.sample(VOCABULARY, rng.randint(1, 3)))
        return rng.choice(["{}", "{}", "{}", " {}\n", "{} cafe\u0301"]).format(words)

    def ids():
        pools = {
            "user_id": ["ana", "bo", " ana ", 7],
            "agent_id": ["coach", "ana"],
            "run_id": ["r"],
        }
        keys = rng.sample(list(pools), rng.choice([1] * 12 + [2] * 6 + [3, 0]))
        chosen = {key: rng.choice(pools[key]) for key in keys}
        return chosen | rng.choice([{}] * 30 + [{"user_id": "a b"}, {"agent_id": ""}])

    def metadata():
        values = {"tag": rng.choice("ab"), "n": rng.randrange(4), "none": None, "user_id": "eve"}
        return rng.choice([None, dict(rng.sample(list(values.items()), rng.randint(0, 3)))])

    def expiry():
        day = (datetime.now(UTC) + timedelta(days=rng.choice([-9, -2, 2, 9]))).date()
        return rng.choice(
            [None, None, day, day.isoformat(), day.isoformat(), rng.choice([3, "soon"])]
        )

    def listing(nested):
        tests = [{}, {}, {}, {"tag": "a"}, {"n": {"gte": 2}}, {"tag": ["a", "c"]}, {"tag": "*"}]
        tests += [{"role": "user"}, {"n": {"in": [0, 3]}}]
        # Only its `search` knows these.
        tests += [
            {"OR": [{"tag": "b"}, {"n": 1}]},
            {"n": {"near": 1, "gt": 0}},
            {"OR": []},
        ] * nested
        asked = {"filters": ids() | rng.choice(tests), "show_expired": rng.random() < 0.3}
        return asked | rng.choice([{"top_k": 500}] * 30 + [{"top_k": -1}, {"user_id": "ana"}])

    def message():
        role = rng.choice(["user", "user", "assistant", "system"])
        content = rng.choice([text(), text(), text(), None, [{"type": "text", "text": text()}]])
        return {"role": role, "content": content} | rng.choice([{}, {"name": "Ana"}])

    known = {"memory_id": rng.choice([*range(added)[-12:], None])}
    match rng.choices(["add", "update", "delete", "delete_all", "read"], [12, 10, 3, 0.5, 20])[0]:
        case "add":
            said = rng.choice([text(), text(), message(), [message(), message()]] * 9 + [[], 5])
            more = rng.choice([{}] * 3 + [{"expiration_date": expiry()}]) | {"infer": False}
            more |= {"memory_type": "other"} if rng.random() < 0.03 else {}
            return "add", {"messages": said, "metadata": metadata(), **ids(), **more}
        case "update":
            changes = {"text": text(), "metadata": metadata(), "expiration_date": expiry()}
            return "update", known | dict(rng.sample(list(changes.items()), rng.randint(0, 3)))
        case "delete":
            return "delete", known
        case "delete_all":
            return "delete_all", ids()
    # mem0 adds to a score if the text has all of the query's words, and no text has "what".
    query = {"query": f"what {text()}", "threshold": rng.choice([0, 0.1, 0.3] * 5 + [2])}
    reads = [("get_all", listing(False)), ("search", listing(True) | query)]
    return rng.choice([("get", known), ("history", known), *reads, reads[1]])


def outcome(memory, ids, name, arguments):
    """What a call gives or raises, with each id as its number, and no times but for their order."""
    if "memory_id" in arguments:
        number = arguments["memory_id"]
        arguments = arguments | {"memory_id": NO_SUCH_ID if number is None else ids[number]}
    try:
        result = getattr(memory, name)(**arguments)
    except Exception as error:  # noqa: BLE001
        kind = getattr(error, "error_code", None) or isinstance(error, ValueError)
        return kind, str(error).replace(arguments.get("memory_id", NO_SUCH_ID), "ID")
    if name == "add":
        ids += (item["id"] for item in result["results"])
    if name == "history":
        return [plain(row | {"id": row["memory_id"], "memory_id": None}, ids) for row in result]
    if result and "results" in result:
        scores = [item.get("score", 0) for item in result["results"]]
        assert scores == sorted(scores, reverse=True)
        return sorted((plain(item, ids) for item in result["results"]), key=lambda item: item["id"])
    return plain(result, ids) if result and "id" in result else result


def plain(item, ids):
    item = item | {"id": ids.index(item["id"])}
    if "created_at" in item:
        created, updated = (
            datetime.fromisoformat(item.pop(k)) for k in ("created_at", "updated_at")
        )
        item["changed"] = updated > created
    if item.get("score") is not None:
        item["score"] = Near(item["score"])
    return item


class Near(float):
    __hash__ = float.__hash__

    def __eq__(self, other):
        return abs(self - other) < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_random_calls_give_what_mem0_gives(ours, theirs, seed):
    rng, our_ids, their_ids, hits = random.Random(seed), [], [], 0
    for step in range(250):
        call = random_call(rng, len(our_ids))
        found = outcome(ours, our_ids, *call)
        assert found == outcome(theirs, their_ids, *call), (step, call)
        hits += call[0] == "search" and isinstance(found, list) and len(found)
    assert hits > 10 and ours.ledger.verify().ok


def test_ids_survive_an_import_of_the_store(ours, theirs, their_url, tmp_path):
    rng, ids = random.Random(9), []
    for _ in range(2):
        for _ in range(150):
            outcome(theirs, ids, *random_call(rng, len(ids)))
        report = ours.ledger.import_store(their_url, history=tmp_path / "history.db")
        assert report.skipped == []
        for memory_id in ids:
            assert ours.get(memory_id) == theirs.get(memory_id)
            if theirs.get(memory_id):
                mine, other = (
                    [r["new_memory"] for r in m.history(memory_id)] for m in (ours, theirs)
                )
                assert mine == other
    for _ in range(100):
        call = random_call(rng, len(ids))
        if call[0] not in ("add", "history"):
            assert outcome(ours, ids, *call) == outcome(theirs, ids, *call), call


@pytest.mark.parametrize("kind", ["Memory", "AsyncMemory"])
def test_the_calls_have_mem0s_arguments(mem0, kind):
    def arguments(module, name):
        found = inspect.signature(getattr(getattr(module, kind), name)).parameters.values()
        return [(p.name, p.kind, type(p.default) is object or p.default) for p in found]

    calls = ["add", "get", "get_all", "search", "update", "delete", "delete_all", "history"]
    for name in [*calls, "reset", "close"]:
        assert arguments(everwas.mem0, name) == arguments(mem0, name), name


def test_mem0s_own_error_and_config_classes_still_work(peer, mem0, private, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    config = peer("mem0.configs.base").MemoryConfig(custom_instructions="Be brief")
    with pytest.warns(everwas.EverwasWarning, match="custom_instructions") as caught:
        memory = everwas.mem0.Memory(config)
    with memory, pytest.raises(peer("mem0.exceptions").ValidationError, match="At least one"):
        memory.add("tea")
    assert len(caught) == 1
