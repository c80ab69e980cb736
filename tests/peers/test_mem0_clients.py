"""mem0's own clients against `everwas serve`."""

import asyncio
import os
import shutil
import subprocess
from contextlib import closing

import pytest
from helpers import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def secret(served, scope):
    return served.ledger.create_token("app", scopes=[f"{scope}*"], rights="write").secret


@pytest.fixture
def client(mem0, served, secret):
    client = mem0.MemoryClient(host=served.address, api_key=secret)
    with closing(client.client):
        yield client


def texts(reply):
    return [item["memory"] for item in reply["results"]]


def test_the_python_client(peer, client, served, scope):
    errors, mine = peer("mem0.exceptions"), {"user_id": scope}
    [tea] = client.add("Likes tea", user_id=scope, metadata={"n": 1}, infer=False)["results"]
    [jam] = client.add("Likes jam", filters=mine | {"agent_id": "cook"})["results"]
    assert texts(client.search("tea", filters={"AND": [mine, {"n": 1}]})) == ["Likes tea"]
    page = client.get_all(filters=mine, page=2, page_size=1)
    assert (page["count"], page["next"], texts(page)) == (2, None, ["Likes jam"])
    assert client.update(tea["id"], text="Likes chai")["metadata"] == {"n": 1}
    client.batch_update([{"memory_id": jam["id"], "text": "Likes honey"}])
    assert client.get(jam["id"])["memory"] == "Likes honey"
    assert {(e["type"], e["name"]) for e in client.users()["results"]} == {
        ("user", scope),
        ("agent", "cook"),
    }
    client.delete(tea["id"])
    assert [row["event"] for row in client.history(tea["id"])] == ["ADD", "UPDATE", "DELETE"]
    with pytest.raises(errors.MemoryNotFoundError):
        client.get(tea["id"])
    for remove in (
        lambda item: client.batch_delete([{"memory_id": item["id"]}]),
        lambda _: client.delete_all(agent_id="temp"),
        lambda _: client.delete_all(filters={"agent_id": "temp"}),
        lambda _: client.delete_users(agent_id="temp"),
    ):
        remove(client.add("For now", user_id=scope, agent_id="temp")["results"][0])
        assert texts(client.get_all(filters=mine)) == ["Likes honey"]
    client.reset()
    assert served.ledger.scope(scope).facts() == []
    assert {commit.actor for commit in served.ledger.scope(scope).commits()} == {"app"}


def test_the_python_client_is_told_what_is_refused(peer, mem0, client, served, scope):
    errors = peer("mem0.exceptions")
    with pytest.raises(errors.AuthenticationError, match="not for the scope"):
        client.add("Likes tea", user_id="another")
    with pytest.raises(errors.ValidationError, match="custom_categories"):
        client.add("Likes tea", user_id=scope, custom_categories=[{"a": "b"}])
    for call in (
        lambda: client.feedback("id", "POSITIVE"),
        lambda: client.create_memory_export("{}"),
        lambda: client.get_webhooks("everwas"),
        lambda: client.get_profile(scope),
        client.get_summary,
        client.project.get,
    ):
        with pytest.raises(errors.MemoryError, match="does not serve"):
            call()
    with peer("httpx").Client() as own, pytest.raises(ValueError, match="send a token"):
        mem0.MemoryClient(host=served.address, api_key="wrong", client=own)


def test_the_async_python_client(mem0, served, secret, scope):
    async def main():
        async with mem0.AsyncMemoryClient(host=served.address, api_key=secret) as client:
            await client.add("Likes tea", user_id=scope)
            return await client.search("tea", filters={"user_id": scope})

    assert texts(asyncio.run(main())) == ["Likes tea"]


def test_the_typescript_client(peer, served, tmp_path):
    if not shutil.which("npm"):
        pytest.skip("this needs Node.js and npm")
    shutil.copytree(ROOT / "examples" / "mem0-typescript", tmp_path, dirs_exist_ok=True)
    shutil.copy(ROOT / "tests" / "peers" / "mem0_client.mjs", tmp_path)
    secret = served.ledger.create_token("app", scopes=["ana", "bo"], rights="write").secret
    assert os.environ["MEM0_TELEMETRY"] == "false"
    env = os.environ | {"EVERWAS_HOST": served.address, "EVERWAS_TOKEN": secret}
    install = (
        "npm install --no-audit --no-fund --ignore-scripts --legacy-peer-deps --prefer-offline"
    )
    for command in (install, "node main.mjs", "node mem0_client.mjs"):
        done = subprocess.run(
            command.split(), cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert [fact.text for fact in served.ledger.scope("ana").facts()] == ["I play the viola"]
    assert served.ledger.scope("bo").head() > 5
