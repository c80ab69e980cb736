"""The MCP server's tools, through the official client."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from clients import bearer, call, over_http, over_stdio
from helpers import objects
from mcp import Client, StdioServerParameters
from psycopg.conninfo import conninfo_to_dict


@pytest.fixture
def ledger(served):
    return served.ledger


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_client_uses_each_tool(served, ledger, memory, scope, transport):
    async def story(connection):
        async with connection as client:
            home = {"subject": "Ana", "predicate": "LIVES_IN", "exclusive": True}
            await call(
                client,
                "remember",
                text="Ana lives in Bern",
                object="Bern",
                source="I live in Bern",
                **home,
            )
            bern = (await call(client, "search", query="Where does Ana live?"))[1:9]
            assert "as `object`" in await call(client, "correct", fact=bern, text="She is in Oslo")
            assert "source: I live in Bern" in await call(client, "blame", fact=bern)
            await call(client, "correct", fact=bern, text="Ana lives in Berne", object="Berne")
            assert "Berne" in await call(client, "context", query="Ana")
            assert "created [" in await call(client, "diff", start="1")
            await call(client, "forget", fact=memory.facts()[0].id)
            assert (await client.call_tool("blame", {"fact": "zz"})).is_error

    stdio = over_stdio(served, "--scope", scope, "--actor", "agent")
    asyncio.run(
        story(stdio if transport == "stdio" else over_http(served, bearer(ledger, "write", scope)))
    )
    assert (memory.facts(), {commit.actor for commit in memory.commits()}) == ([], {"agent"})


def test_the_tools_ignore_nothing_that_they_are_given(served, ledger, memory, scope):
    other, headers = ledger.scope(f"{scope} too"), bearer(ledger, "write", "*")
    cats = other.remember("Ed has three cats", subject="Ed", object=3, type="profile_fact").fact

    async def answer(query, tool="remember", **arguments):
        async with over_http(served, headers, f"?scope={scope}{query}") as client:
            return await call(client, tool, **arguments)

    for query, arguments, complaint in [
        ("&read_only=true", {}, "unknown parameter"),
        ("&propose=0", {}, "not true or false"),
        ("", {"ttl": "1h"}, "no argument 'ttl'"),
        ("", {"subject": "Ed", "exclusive": True}, "a subject and a predicate"),
    ]:
        assert complaint in asyncio.run(answer(query, text="x", **arguments))
    both, mend = f"&scope={scope}%20too", {"fact": cats.short_id, "text": "Ed has four cats"}
    assert "as `object`" in asyncio.run(answer(both, "correct", **mend))
    asyncio.run(answer(both, "correct", object="4", **mend))
    assert [(fact.object, fact.type) for fact in other.facts()] == [(4, "profile_fact")]
    assert memory.head() == 0


def test_the_tools_read_numbers_show_notes_and_keep_what_a_correction_leaves_out(
    served, ledger, scope
):
    memory = ledger.scope(name := f"{scope}[1]")
    details = {"type": "preference", "confidence": 0.4, "metadata": {"pinned": True}}

    async def story():
        async with over_http(served, bearer(ledger, "write", name)) as client:
            assert "Note: there is no scope" in await call(client, "diff", start=0)
            fact = memory.remember("Likes tee", **details).fact
            await call(client, "correct", fact=fact.id, text="Likes tea")
            assert {key: getattr(memory.find("tea"), key) for key in details} == details
            memory.remember("x", step="1")  # A number is a commit, whatever a step is called.
            for point in (1, 1.0):
                assert "Likes tee" in await call(client, "search", query="likes", as_of=point)
            assert "Likes tee" in await call(client, "context", query="likes", as_of=1)
            assert "Up to commit 2" in await call(client, "diff", start=1, end=2)
            assert (await client.call_tool("diff", {"start": True})).is_error
            await call(client, "remember", text=4.5, subject=7, predicate="IS", object=True)
            assert [(f.text, f.object) for f in memory.facts(subject="7")] == [("4.5", "true")]
            for tool in ("search", "context"):
                answer = await call(client, tool, query=7)
                assert "4.5" in answer and "\nNote: no embedding model is set" in answer
            again = await call(client, "remember", text="Likes tea", valid_to="2999-01-01")
            assert "\nNote: " in again

    asyncio.run(story())


def test_the_printed_config_reaches_this_ledger_with_no_other_environment(
    served, memory, scope, cli, monkeypatch
):
    monkeypatch.setenv("EVERWAS_URL", served.url)
    memory.remember("Ana likes tea")
    printed = cli("mcp", "--scope", scope, "--read-only", "--print-config", "--with-secrets")
    config = json.loads(printed.out)["mcpServers"]["memory"]
    config["env"]["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")

    async def story():
        async with Client(StdioServerParameters(**config)) as client:
            assert conninfo_to_dict(served.url)["dbname"] in client.instructions
            assert len((await client.list_tools()).tools) == 6
            assert "Ana likes tea" in await call(client, "search", query="tea")

    asyncio.run(story())


def test_the_printed_config_leaves_secrets_out_and_says_so(cli, monkeypatch):
    secrets = {
        "EVERWAS_URL": "postgresql://me:hunter2@db/memory",
        "EVERWAS_REDIS_URL": "redis://:hunter2@cache/0",
        "EVERWAS_OPENAI_URL": "https://models/v1?key=hunter2",
        "EVERWAS_OPENAI_KEY": "hunter2",
        "OPENAI_API_KEY": "hunter2",
        "PGPASSWORD": "hunter2",
    }
    for name, value in (secrets | {"EVERWAS_HOME": "here", "EVERWAS_TIMEZONE": "UTC"}).items():
        monkeypatch.setenv(name, value)
    printed = cli("mcp", "--scope", "me", "--print-config")
    env = json.loads(printed.out)["mcpServers"]["memory"]["env"]
    assert "hunter2" not in repr(printed) and all(name in printed.err for name in secrets)
    assert (env["EVERWAS_HOME"], env["EVERWAS_TIMEZONE"]) == (str(Path.cwd() / "here"), "UTC")
    assert conninfo_to_dict(env["EVERWAS_URL"]) == {"user": "me", "host": "db", "dbname": "memory"}


@pytest.mark.slow
def test_two_stdio_servers_write_fifty_facts_and_a_third_only_proposes(served, memory, scope):
    async def write(name, count, *more):
        async with over_stdio(served, "--scope", scope, "--actor", name, *more) as client:
            await asyncio.gather(
                *(call(client, "remember", text="t", object=f"{name}{n}") for n in range(count))
            )

    async def together():
        await asyncio.gather(write("a", 25), write("b", 25), write("c", 1, "--propose"))

    asyncio.run(together())
    assert objects(memory.facts()) == sorted(f"{name}{n}" for name in "ab" for n in range(25))
    assert [proposal.actor for proposal in memory.proposals()] == ["c"]


def test_an_mcp_host_gives_a_model_a_run(served, ledger, memory, scope):
    bad = memory.remember("Acme banks in Bonn").fact
    headers = bearer(ledger, "write", f"{scope}*")

    async def story():
        query = f"?scope={scope}/2&scope={scope}&run={scope}"
        async with over_http(served, headers, query) as client:
            await call(client, "remember", text="Pay in Bonn", derived_from=[bad.short_id])
        async with over_stdio(served, f"--scope={scope}", f"--run-name={scope}-{{}}") as client:
            assert "Bonn" in await call(client, "search", query="Bonn")
            await call(client, "remember", text="Told them")

    asyncio.run(story())
    impact = memory.impact(bad)
    assert [fact.text for fact in impact.derived + impact.exposed] == ["Pay in Bonn", "Told them"]
    [read] = impact.reads
    assert read.run.startswith(f"{scope}-") and "{}" not in read.run
