"""A follower gets every commit, or is told that a pull has moved the history."""

import asyncio
import json
import re

import httpx
import pytest
from helpers import git

from everwas import AsyncLedger, Conflict, EverwasWarning


@pytest.fixture
def pull(served, memory, scope, tmp_path):
    """Adds commits in another database, and pulls them into the served one. Both have #1."""
    git(tmp_path, "init", "-q", "--bare", "-b", "main", hub := tmp_path / "hub.git")
    memory.remember("shared")
    memory.push(hub)
    served.ledger.clone(hub)

    def pull(count):
        for _ in range(count):
            memory.remember(f"remote {memory.head() + 1}")
        memory.push(hub)
        return served.ledger.scope(scope).pull(hub)

    return pull


@pytest.fixture
def local(served, scope, pull):
    return served.ledger.scope(scope)


def texts(commits):
    return [commit.writes[0].fact.text for commit in commits]


@pytest.mark.parametrize(("own", "pulled"), [(1, 2), (1, 1), (3, 1)])
def test_a_follower_of_commits_that_were_set_aside_is_told(local, pull, own, pulled):
    behind, ahead = local.follow(idle=0), local.follow(idle=0)
    for n in range(own):
        local.remember(f"local {n}")
        last = next(ahead)
    assert pull(pulled).diverged
    for moved in (lambda: next(ahead), lambda: local.follow(last.hash)):
        with pytest.raises(Conflict, match=r"history has moved.*follow from #1 "):
            moved()
    assert texts(behind) == [f"remote {n + 2}" for n in range(pulled)]
    if own > pulled:
        with pytest.raises(Conflict, match="history has moved"):
            local.follow(last.seq)
    else:
        with pytest.warns(EverwasWarning, match="follow from #1"):
            local.follow(last.seq)
    assert list(local.follow(local.commits()[-1].hash, idle=0)) == []


def test_the_async_follower_is_told_and_that_of_a_branch_goes_on(served, local, pull, scope):
    local.remember("local")
    side = local.branch("side")
    on_the_side = side.follow(idle=0)

    async def main():
        async with AsyncLedger.open(served.url) as ledger:
            commits = ledger.scope(scope).follow(1, idle=0)
            assert (await anext(commits)).seq == 2
            pull(2)
            with pytest.raises(Conflict, match="history has moved"):
                await anext(commits)

    asyncio.run(main())
    side.remember("on the side")
    assert texts(on_the_side) == ["on the side"]


def test_the_feed_tells_a_client_that_is_connected_or_comes_back(served, local, pull, scope):
    def resumed(event_id):
        headers, query = {"Last-Event-ID": event_id}, {"scope": scope, "idle": 0}
        return api.get("/v1/changes", params=query, headers=headers)

    def ids(answer):
        return re.findall(r"^id: (.*)", answer.raise_for_status().text, re.M)

    with httpx.Client(base_url=served.address, trust_env=False, timeout=30) as api:
        local.remember("local")
        with api.stream("GET", "/v1/changes", params={"scope": scope}) as stream:
            pull(2)
            sent = stream.read().decode()
        assert sent.startswith("id: 2\n")
        assert json.loads(sent.partition("event: error\ndata: ")[2])["error"] == "Conflict"

        refused = resumed("2")
        assert (refused.status_code, "history has moved" in refused.text) == (409, True)
        assert ids(resumed("1")) == ["1", "02", "3"]
        assert ids(resumed("02")) == ["02", "3"]
        assert resumed("two").status_code == 422

        local.remember("local again")
        pull(1)
        assert resumed("4").status_code == 409
        assert ids(resumed("02")) == ["02", "3", "04"]
        doubtful = api.get("/v1/changes", params={"scope": scope, "after": 4, "idle": 0})
        assert "follow from #3" in doubtful.headers["Everwas-Note"]
