"""Tokens, over HTTP and MCP, and MCP's two transports."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import httpx
import httpx2
import psycopg
import pytest
from helpers import objects
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

RIGHTS = ["read", "propose", "write", "admin"]
# What each route that is not a GET takes, with a body that has the right shape.
POSTS = {
    **dict.fromkeys(("remember", "end", "retract", "revert"), ("propose", {})),
    **dict.fromkeys(("reconfirm", "supersede", "correct"), ("propose", {"fact": "ab"})),
    **dict.fromkeys(
        ("merge", "accept", "reject", "discard", "tag", "branch"), ("write", {"name": "n"})
    ),
    "add": ("propose", {"messages": "x"}),
    "commit": ("propose", {"writes": [{"text": "x"}]}),
    "restore": ("propose", {"point": 0}),
    "declare": ("write", {"predicate": "P", "exclusive": True}),
    "erase": ("admin", {"mentions": "nothing at all"}),
    "revert-scopes": ("admin", {"by_actor": "nobody"}),
}
TOOLS = {
    "remember": ("propose", {"text": "x"}),
    "correct": ("propose", {"fact": "ab", "text": "x"}),
    "forget": ("propose", {"fact": "ab"}),
    "search": ("read", {"query": "x"}),
    "context": ("read", {"query": "x"}),
    "diff": ("read", {"start": "0"}),
    "blame": ("read", {"fact": "ab"}),
}


@pytest.fixture
def ledger(served):
    return served.ledger


@pytest.fixture
def api(served):
    with httpx.Client(base_url=served.address, trust_env=False, timeout=30) as client:
        yield client


def bearer(ledger, rights, *scopes):
    token = ledger.create_token("agent", scopes=scopes, rights=rights)
    return {"Authorization": f"Bearer {token.secret}"}


def test_every_route_refuses_no_token_another_scope_and_a_lesser_right(api, ledger, memory, scope):
    memory.remember("secret")
    own = {rights: bearer(ledger, rights, scope[:-1] + "*") for rights in RIGHTS}
    foreign = bearer(ledger, "admin", "another")
    paths = api.get("/openapi.json").json()["paths"]
    assert {path[4:] for path in paths if "post" in paths[path]} == POSTS.keys()
    for path, [(method, described)] in (
        (path, paths[path].items()) for path in paths if path != "/health"
    ):
        values = {
            "scope": scope,
            "scopes": scope,
            "idle": 0,
            "query": "x",
            "fact": "ab",
            "name": "n",
        }
        known = {parameter["name"] for parameter in described.get("parameters", ())}
        query = {name: value for name, value in values.items() if name in known}
        needed, body = POSTS[path[4:]] if method == "post" else ("read", None)

        def call(headers, method=method, path=path, query=query, body=body):
            return api.request(method, path, params=query, json=body, headers=headers)

        assert [call(h).status_code for h in ({}, {"Authorization": "Bearer ew_1"})] == [
            401,
            401,
        ], path
        if known & {"scope", "scopes"}:
            assert call(foreign).status_code == 403, path
        else:
            assert scope not in call(foreign).text, path
        for rights in RIGHTS:
            status = call(own[rights]).status_code
            assert (status == 403) == (RIGHTS.index(rights) < RIGHTS.index(needed)), (path, rights)
            assert status not in (401, 422, 500), (path, rights)
    for route in ("search", "context"):
        query = {"scope": "another", "query": "secret", "also": scope}
        assert api.get(f"/v1/{route}", params=query, headers=foreign).status_code == 403


def test_a_token_fixes_the_actor_and_may_only_propose(api, ledger, memory, scope):
    def remember(headers, **query):
        return api.post(
            "/v1/remember", params={"scope": scope} | query, json={"text": "x"}, headers=headers
        )

    assert remember(bearer(ledger, "propose", scope), propose=False).json()["proposal"]
    assert memory.head() == 0
    assert remember(writer := bearer(ledger, "write", scope)).json()["actor"] == "agent"
    assert remember(writer, actor="lead").status_code == 403


def test_a_token_is_stored_hashed_and_revoked_at_once(api, served, scope, cli, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", served.url)
    secret = cli("token", "create", "agent", "--scope", scope).out.strip()
    with psycopg.connect(served.url) as sql:
        assert secret[-48:] not in str(
            sql.execute("SELECT t::text FROM everwas.tokens t").fetchall()
        )
    headers = {"Authorization": f"Bearer {secret}"}
    with api.stream("GET", "/v1/changes", params={"scope": scope}, headers=headers) as stream:
        name = cli("token", "list").out.splitlines()[-1].split()[0]
        assert cli("token", "revoke", name).status == 0
        assert "Unauthenticated" in stream.read().decode()
    assert api.get("/v1/scopes", headers=headers).status_code == 401


@asynccontextmanager
async def over_http(served, headers, query=""):
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        Client(streamable_http_client(f"{served.address}/mcp{query}", http_client=http)) as client,
    ):
        yield client


def over_stdio(served, *arguments):
    env = os.environ | {"EVERWAS_URL": served.url}
    return Client(
        StdioServerParameters(
            command=sys.executable, args=["-m", "everwas", "mcp", *arguments], env=env
        )
    )


async def call(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


def test_every_tool_refuses_another_scope_and_a_lesser_right(api, served, ledger, memory, scope):
    async def refused(headers, query, **more):
        async with over_http(served, headers, query) as client:
            assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS.keys()
            answers = {
                tool: await call(client, tool, **given, **more)
                for tool, (_, given) in TOOLS.items()
            }
        return {tool for tool, answer in answers.items() if "Forbidden" in answer}

    foreign = bearer(ledger, "admin", "another")
    assert api.post("/mcp", json={}).status_code == 401
    assert asyncio.run(refused(foreign, f"?scope={scope}")) == TOOLS.keys()
    assert (
        asyncio.run(refused(bearer(ledger, "admin", "*"), "?scope=another", scope=scope))
        == TOOLS.keys()
    )
    assert asyncio.run(refused(bearer(ledger, "read", scope), "")) == {
        "remember",
        "correct",
        "forget",
    }
    assert asyncio.run(refused(bearer(ledger, "propose", scope), "")) == set()
    assert (memory.head(), len(memory.proposals())) == (0, 1)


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
