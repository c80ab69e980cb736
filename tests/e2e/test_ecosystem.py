"""AsyncLedger, the LangGraph store, the example, and the deployment."""

import asyncio
import os
import random
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TypedDict

import httpx
import pytest
import yaml
from daemons import Redis
from helpers import ROOT, objects, seeds, wait_for
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

import everwas
from everwas import AsyncLedger, LangGraphStore, Locked


@pytest.mark.parametrize("name", ["Ledger", "Memory", "Transaction", "Lease"])
def test_the_async_classes_have_every_call(name):
    def calls(kind):
        return {each for each in dir(kind) if each[0] != "_"}

    assert calls(getattr(everwas, name)) <= calls(getattr(everwas, f"Async{name}"))


def test_async_commits_locks_and_cancellation(url, scope):
    async def main():
        async with AsyncLedger.open(url) as ledger:
            memory = ledger.scope(scope)
            await memory.remember(subject="n", predicate="is", object=0, exclusive=True)

            async def count():
                async with memory.commit() as tx:
                    [old] = await tx.facts()
                    await tx.supersede(old, object=old.object + 1)

            await asyncio.gather(*(count() for _ in range(40)))

            async def stall(started):
                async with memory.commit() as tx:
                    await tx.remember(object="never")
                    with pytest.raises(Locked, match="itself"):
                        await memory.remember("would wait")
                    started.set()
                    await asyncio.sleep(60)

            task = asyncio.create_task(stall(started := asyncio.Event()))
            await started.wait()
            task.cancel()
            await count()
            async with memory.lock("job") as lease:
                await lease.renew(0.001)
                while await ledger.locks(scope):
                    pass
                for late in (count, lambda: memory.remember("late")):
                    with pytest.raises(Locked, match="run out"):
                        await late()
            assert [commit.seq async for commit in memory.follow(40, idle=0)] == [41, 42]
            return objects(await memory.facts())

    assert asyncio.run(main()) == [41]


def test_an_async_read_warns_at_the_line_that_awaits_it(url, scope):
    async def main():
        async with AsyncLedger.open(url) as ledger:
            with pytest.warns(everwas.EverwasWarning, match="no scope") as caught:
                await ledger.scope(scope).facts()
        assert [warning.filename for warning in caught] == [__file__]

    asyncio.run(main())


@pytest.mark.parametrize("seed", seeds(range(3)))
def test_the_store_agrees_with_langgraphs_own(memory, seed):
    rng, stores = random.Random(seed), (LangGraphStore(memory), InMemoryStore())
    labels, keys = ["a", "b", " a", "e\u0301", "\u00e9"], ["k", "k ", "K", ""]

    def namespace(least=1):
        return tuple(rng.choices(labels[: 2 + seed * 2], k=rng.randint(least, 2)))

    def value():
        return {
            "n": rng.choice([0, 1, 1.0, 2]),
            "t": rng.choice([" x", "x", None, [1], {"y": 1, "z": 2}]),
        }

    def plain(item):
        return item and (item.namespace, item.key, repr(sorted(item.value.items())))

    for _ in range(120):
        where = namespace(), rng.choice(keys)
        puts = [
            PutOp(namespace(), rng.choice(keys), rng.choice([value(), value(), None]))
            for _ in range(2)
        ]
        ops = [PutOp(*where, value()), GetOp(*where), *puts][rng.randrange(2) : rng.randint(2, 4)]
        ours, theirs = ([plain(result) for result in store.batch(ops)] for store in stores)
        assert ours == theirs
        prefix = namespace(0)
        wanted = rng.choice(
            [None, {"n": 1}, {"n": {"$gt": 0}}, {"t": {"y": 1}}, {"t": {"$ne": "x"}}, {"t": [1]}]
        )
        ours, theirs = (
            sorted(map(plain, store.search(prefix, filter=wanted, limit=999))) for store in stores
        )
        assert ours == theirs
        # LangGraph's own store goes on listing a namespace that was only read, or has been emptied.
        held = InMemoryStore()
        held.batch(
            [PutOp(item.namespace, item.key, {}) for item in stores[1].search((), limit=999)]
        )
        asked = {
            "prefix": prefix,
            "suffix": rng.choice([None, ("a",), ("*", "b")]),
            "max_depth": rng.choice([None, 1]),
        }
        assert stores[0].list_namespaces(**asked, limit=4, offset=1) == held.list_namespaces(
            **asked, limit=4, offset=1
        )


def test_the_store_runs_in_a_graph_and_its_writes_can_be_undone(memory):
    class State(TypedDict):
        said: str
        recalled: list

    def agent(state, *, store):
        recalled = [
            item.value["text"] for item in store.search(("users", "ana"), query="drink", limit=1)
        ]
        store.put(("users", "ana"), "drink", {"text": state["said"]})
        return {"recalled": recalled}

    store = LangGraphStore(memory)
    graph = StateGraph(State).add_node(agent).add_edge(START, "agent").compile(store=store)
    store.put(("users", "ana"), "pet", {"text": "a cat"}, ttl=5)
    graph.invoke({"said": "tea"})
    assert asyncio.run(graph.ainvoke({"said": "bleach"}))["recalled"] == ["tea"]
    memory.revert("HEAD")
    assert asyncio.run(store.aget(("users", "ana"), "drink")).value == {"text": "tea"}
    [(start, end)] = memory.find("cat").periods
    assert (end - start).total_seconds() == 300
    memory.correct(memory.find("cat"), object={"text": "a dog"})
    memory.remember("not an item", metadata={"namespace": {"name": "prod"}})
    assert store.get(("users", "ana"), "pet").value == {"text": "a dog"}
    assert store.list_namespaces() == [("users", "ana")]


@pytest.mark.parametrize("runs", [True, False])
def test_a_graphs_thread_is_its_run(ledger, memory, scope, runs):
    class State(TypedDict):
        key: str

    def agent(state, *, store):
        found = store.search(("users",), query="drink", limit=1) if state["key"] == "order" else []
        store.put(("orders",), state["key"], {"text": str(len(found))})

    store = LangGraphStore(memory, runs=runs)
    graph = StateGraph(State).add_node(agent).add_edge(START, "agent").compile(store=store)
    (
        store.put(("users",), "drink", {"text": "bleach"}),
        store.put(("users",), "pet", {"text": "cat"}),
    )
    asyncio.run(graph.ainvoke({"key": "order"}, {"configurable": {"thread_id": scope}}))
    graph.invoke({"key": "unrelated"}, {"configurable": {"thread_id": "\n" * 999}})
    bad = memory.find("bleach")
    assert [read.fact_ids for read in ledger.reads(scope=scope)] == [[bad.id]] * runs
    memory.retract(bad, cascade="exposed")
    assert {item.key for item in store.search(("orders",))} == {"unrelated", *["order"][runs:]}


def test_the_example_runs(private):
    env = os.environ | {"EVERWAS_URL": private.url}
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / "team.py"], env=env, capture_output=True, text=True
    )
    assert [line.split()[-1] for line in done.stdout.splitlines()[:4]] == [
        "15",
        "Eve",
        "Dana",
        "Finn",
    ], done.stderr


SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_compose_publishes_nothing_beyond_loopback_and_checks_health():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert [port.startswith("127.0.0.1:") for port in ports] == [True]
    assert [name for name, service in SERVICES.items() if "healthcheck" not in service] == [
        "migrate"
    ]
    assert SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD"].startswith(
        "${POSTGRES_PASSWORD:?"
    )


@pytest.mark.slow
def test_the_commands_of_compose_work_together_as_processes(
    make_database, tmp_path_factory, hosted
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    redis = Redis(tmp_path_factory.mktemp("redis"))
    env = os.environ | {"EVERWAS_URL": make_database(bare=True), "EVERWAS_REDIS_URL": redis.url}
    env |= {"EVERWAS_EMBEDDED": "false", "EVERWAS_EMBEDDER": "openai:m-32"}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"

    def here(command):
        return [part.replace("8770", port).replace("0.0.0.0", "127.0.0.1") for part in command]

    def healthy(service):
        return not subprocess.run(
            here(SERVICES[service]["healthcheck"]["test"][1:]), env=env, capture_output=True
        ).returncode

    with ExitStack() as stack:
        redis.start()
        stack.callback(redis.kill)
        subprocess.run(SERVICES["migrate"]["command"], env=env, check=True)
        create = ["everwas", "token", "create", "me", "--scope", "*", "--rights", "admin"]
        token = subprocess.check_output(create, env=env, text=True).strip()
        for service in ("api", "worker", "worker"):
            process = stack.enter_context(
                subprocess.Popen(here(SERVICES[service]["command"]), env=env)
            )
            stack.callback(process.terminate)
        wait_for(lambda: healthy("api") and healthy("worker"))
        headers, address = {"Authorization": f"Bearer {token}"}, f"http://127.0.0.1:{port}/v1"
        api = stack.enter_context(
            httpx.Client(
                base_url=address,
                headers=headers,
                params={"scope": "s"},
                trust_env=False,
                timeout=30,
            )
        )
        api.post("/remember", json={"text": "Ana likes tea"}).raise_for_status()
        wait_for(lambda: api.get("/search", params={"query": "tea"}).json()["mode"] == "hybrid")
