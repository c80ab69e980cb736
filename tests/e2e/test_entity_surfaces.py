"""Aliases and duplicates on the command line, and over HTTP."""

import json

import httpx
import pytest


def three_names(memory):
    for name in ("Robert Smith", "Bob Smith", "robert smith"):
        memory.remember(subject=name, predicate="LIKES", object=f"tea no. {memory.head()}")


def test_the_commands_find_propose_and_make_an_alias(cli, memory, scope):
    three_names(memory)
    here = "--scope", scope
    assert "nickname" in cli("duplicates", *here).out
    [filed] = json.loads(cli("consolidate", *here, "--json").out)
    assert "also called robert smith, Bob Smith" in cli("review", filed["name"], *here).out
    assert "Dry run" in cli("alias", "Robert Smith", "Bob Smith", "Bob", *here, "--dry-run").out
    assert (
        "aliases Bob Smith, Bob to" in cli("alias", "Robert Smith", "Bob Smith", "Bob", *here).out
    )
    out = cli("entities", "Bob", *here).out
    assert "Bob, Bob Smith" in out and "robert smith" not in out


@pytest.mark.slow
def test_a_token_that_may_only_propose_files_an_alias_for_review(served, scope):
    three_names(memory := served.ledger.scope(scope))
    token = served.ledger.create_token("bot", scopes=[scope], rights="propose")
    headers = {"Authorization": f"Bearer {token.secret}"}
    with httpx.Client(base_url=served.address, headers=headers, trust_env=False, timeout=30) as api:
        here = {"scope": scope}
        [group] = api.get("/v1/duplicates", params=here).json()
        name, *others = group["members"]
        done = api.post("/v1/alias", params=here, json={"name": name, "others": others}).json()
        assert len(api.get("/v1/entities", params=here).json()) == 3
        memory.accept(done["proposal"])
        [entity] = api.get("/v1/entities", params=here).json()
    assert (entity["name"], entity["facts"]) == ("Robert Smith", 3)
