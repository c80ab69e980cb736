"""Ways to reach a served ledger: a token's header, and MCP clients on both transports."""

import os
import sys
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


def bearer(ledger, rights, *scopes):
    token = ledger.create_token("agent", scopes=scopes, rights=rights)
    return {"Authorization": f"Bearer {token.secret}"}


@asynccontextmanager
async def over_http(served, headers, query=""):
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=30) as http,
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
