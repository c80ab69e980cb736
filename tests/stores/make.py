"""Writes stores.tar.xz with the other libraries themselves. Run it in an environment of its own:

    pip install mem0ai==2.2.1 graphiti-core==0.31.2 kuzu==0.11.3 httpx
    pip install --no-deps --ignore-requires-python temporalmemai==0.1.0 python-dotenv

Only their models are stood in for. Each store is kept twice: part way, and at the end.
"""

import asyncio
import json
import os
import shutil
import tarfile
import tempfile
from datetime import UTC, datetime
from pathlib import Path

os.environ.update(MEM0_TELEMETRY="False", GRAPHITI_TELEMETRY_ENABLED="false", OPENAI_API_KEY="none")
os.environ["MEM0_DIR"] = tempfile.mkdtemp()


def vector(text):
    return [1.0 + sum(text.encode()[n::8]) % 7 for n in range(8)]


def mem0_memory(vectors, history):
    from mem0 import Memory

    memory = Memory.from_config({"vector_store": vectors, "history_db_path": str(history)})
    memory.embedding_model.embed = lambda text, *_, **__: vector(text)
    return memory


def mem0(out):
    late = out / "mem0-late"
    late.mkdir()
    config = {"path": str(late / "qdrant"), "on_disk": True, "embedding_model_dims": 8}
    memory = mem0_memory({"provider": "qdrant", "config": config}, late / "history.db")

    def add(text, user, **more):
        return memory.add(text, user_id=user, infer=False, **more)["results"][0]["id"]

    home, tea = add("Lives in Riga", "ana", metadata={"topic": "home"}), add("Likes tea", "ana")
    twin, canoe = add("Likes tea", "ana"), add("Owns a canoe", "ana")
    add("Plays chess", "bo", agent_id="coach")
    memory.delete(add("Has a secret", "cy"))
    shutil.copytree(late, out / "mem0-early")
    (out / "mem0-early.json").write_text(json.dumps(memory.get_all(filters={"user_id": "ana"})))
    memory.update(home, "Lives in Ghent")
    memory.delete(twin)
    memory.delete(canoe)
    assert memory.get(tea)
    (out / "mem0-late.json").write_text(json.dumps(memory.get_all(filters={"user_id": "ana"})))


async def graphiti(out):
    import kuzu
    from graphiti_core import Graphiti
    from graphiti_core.cross_encoder.client import CrossEncoderClient
    from graphiti_core.driver.kuzu_driver import KuzuDriver
    from graphiti_core.embedder import EmbedderClient
    from graphiti_core.llm_client import LLMClient
    from graphiti_core.search import search, search_utils

    class Model(LLMClient):
        async def _generate_response(self, messages, response_model=None, *_, **__):
            return answer(response_model.__name__, messages[-1].content)

    class Embedder(EmbedderClient):
        async def create(self, input_data):
            return vector(str(input_data))

        async def create_batch(self, input_data_list):
            return [vector(text) for text in input_data_list]

    class Ranker(CrossEncoderClient):
        async def rank(self, query, passages):
            return [(passage, 1.0) for passage in passages]

    def answer(kind, prompt):
        subject, name, target, fact, start, end, contradicts = said
        if kind == "ExtractedEntities":
            return {
                "extracted_entities": [{"name": n, "entity_type_id": 0} for n in (subject, target)]
            }
        if kind == "ExtractedEdges":
            edge = {"source_entity_name": subject, "target_entity_name": target, "fact": fact}
            return {"edges": [edge | {"relation_type": name, "valid_at": start, "invalid_at": end}]}
        if kind == "EdgeDuplicate":
            lines = [line for line in prompt.split("{") if contradicts and contradicts in line]
            found = [int(line.split("idx")[1].split(":")[1].split(",")[0]) for line in lines]
            return {"duplicate_facts": [], "contradicted_facts": found}
        return {"entity_resolutions": [], "summaries": [], "valid_at": None, "invalid_at": None}

    async def nothing(*_, **__):
        return []

    # Kuzu downloads its full-text extension, so the search for candidates is by vector alone.
    for module in (search, search_utils):
        module.edge_fulltext_search = module.node_fulltext_search = nothing

    dana = "Alice", "REPORTS_TO", "Dana", "Alice reports to Dana", "2024-01-01", None, None
    norvo = "Alice", "WORKED_AT", "Norvo", "Alice worked at Norvo", "2019-01-01", "2021-01-01", None
    eve = "Alice", "REPORTS_TO", "Eve", "Alice reports to Eve", "2024-06-01", None, "to Dana"
    story = [
        ("hr", "intro", *dana),
        ("hr", "again", *dana),
        ("hr", "past", *norvo),
        ("lab", "kit", "Bo", "USES", "Scope", "Bo uses the scope", None, None, None),
        None,
        ("hr", "reorg", *eve),
        ("lab", "more", "Bo", "USES", "Scope", "Bo cleans the scope daily", None, None, None),
    ]
    path = out / "graphiti-late.kuzu"
    driver = KuzuDriver(str(path))
    connection = kuzu.Connection(driver.db)

    async def execute(query, parameters=None):
        return connection.execute(query, parameters)

    driver.client.execute = execute  # On its own threads, Kuzu crashes.
    for n, episode in enumerate([*story, None], 1):
        if episode is None:
            connection.execute("CHECKPOINT")
            if n < len(story):
                shutil.copy(path, out / "graphiti-early.kuzu")
            continue
        group, name, *said = episode
        driver._database = group
        client = Graphiti(
            graph_driver=driver, llm_client=Model(None), embedder=Embedder(), cross_encoder=Ranker()
        )
        await client.add_episode(
            name, said[3] + ".", "chat", datetime(2024, n, 2, tzinfo=UTC), group_id=group
        )


def temporalmem(out):
    from temporalmemai import Memory
    from temporalmemai.models import FactCandidate
    from temporalmemai.storage.sqlite_store import SqliteStore
    from temporalmemai.temporal.engine import TemporalEngine

    class Nothing:
        def __getattr__(self, name):
            return lambda *_, **__: None

    memory = Memory.__new__(Memory)  # Its constructor wants a Qdrant server.
    memory.metadata_store = store = SqliteStore(str(out / "temporalmem-late.db"))
    memory.embedder = memory.vector_store = Nothing()
    facts = [
        FactCandidate(text="Lives in Riga", category="profile", kind="home_location"),
        FactCandidate(text="Likes tea", category="preference", slot="drink", confidence=0.8),
        FactCandidate(
            text="Is in Oslo", category="temp_state", kind="current_location", duration_in_hours=2
        ),
    ]
    rows = TemporalEngine(store).process_write_batch(facts, "ana", "turn-1")
    for row in rows:
        store.insert(row)
    shutil.copy(store.path, out / "temporalmem-early.db")
    memory.update(rows[0].id, "Lives in Ghent")
    memory.delete(rows[1].id)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mem0(Path(folder))
        asyncio.run(graphiti(Path(folder)))
        temporalmem(Path(folder))
        with tarfile.open(Path(__file__).with_name("stores.tar.xz"), "w:xz") as archive:
            for each in sorted(Path(folder).iterdir()):
                archive.add(
                    each,
                    each.name,
                    filter=lambda info: info.replace(uname="", gname="", deep=False),
                )
