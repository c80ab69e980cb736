"""mem0's routes under tokens. `tests/peers/` runs mem0's own clients against them."""

import pytest
from fastapi.testclient import TestClient

from everwas.api.http.app import create_app


@pytest.fixture
def api(private):
    return TestClient(create_app(private.ledger), base_url="http://127.0.0.1")


def key(ledger, rights, *scopes):
    return {
        "Authorization": f"Token {ledger.create_token('app', scopes=scopes, rights=rights).secret}"
    }


def add(api, text, headers=None, **more):
    body = {"messages": [{"role": "user", "content": text}], "agent_id": "coach"} | more
    return api.post("/v3/memories/add/", json=body, headers=headers)


def test_a_token_reaches_only_its_own_users_and_rights(api, private):
    open_server = {"Authorization": "Token anything"}
    assert "no chat model" in add(api, "ana's tea", open_server, user_id="ana").json()["notes"][0]
    hidden = add(api, "bo's tea", user_id="bo").json()["results"][0]["id"]
    ana, proposer = key(private.ledger, "write", "ana"), key(private.ledger, "propose", "*")
    everyone, batch = (
        {"filters": {"agent_id": "coach"}},
        {"memories": [{"memory_id": hidden, "text": "x"}]},
    )
    for method, path, body, for_ana in [
        ("GET", "/v1/ping/", None, 200),
        ("GET", "/v1/entities/", None, 200),
        ("POST", "/v3/memories/", everyone, 200),
        ("POST", "/v3/memories/search/", everyone | {"query": "tea"}, 200),
        (
            "POST",
            "/v3/memories/search/",
            {"query": "tea", "filters": {"user_id": ["ana", "bo"]}},
            403,
        ),
        ("POST", "/v3/memories/", {"filters": {"OR": [{"user_id": "bo"}]}}, 403),
        ("GET", f"/v1/memories/{hidden}/", None, 404),
        ("GET", f"/v1/memories/{hidden}/history/", None, 404),
        ("POST", "/v3/memories/add/", {"messages": "x", "user_id": "bo"}, 403),
        ("PUT", f"/v1/memories/{hidden}/", {"text": "x"}, 404),
        ("PUT", "/v1/batch/", batch, 404),
        ("DELETE", "/v1/batch/", batch, 404),
        ("DELETE", f"/v1/memories/{hidden}/", None, 404),
        ("DELETE", "/v1/memories/?user_id=bo", None, 403),
        ("DELETE", "/v2/entities/user/bo/", None, 403),
        ("DELETE", "/v1/memories/?agent_id=coach", None, 200),
    ]:
        for headers in ({}, open_server):
            assert api.request(method, path, json=body, headers=headers).status_code == 401, path
        if method in ("PUT", "DELETE") or path.endswith("/add/"):
            assert api.request(method, path, json=body, headers=proposer).status_code == 403, path
        reply = api.request(method, path, json=body, headers=ana)
        assert reply.status_code == for_ana, (path, reply.text)
        assert for_ana != 200 or ("bo's" not in reply.text and '"bo"' not in reply.text), path
    assert [len(private.ledger.scope(name).facts()) for name in ("ana", "bo")] == [0, 1]


def test_what_is_not_served_says_so_and_changes_nothing(api, private):
    tea = add(api, "tea", user_id="ana").json()["results"][0]["id"]
    batch = {"memories": [{"memory_id": tea, "text": "jam"}, {"memory_id": "none", "text": "x"}]}
    for method, path, body, status, message in [
        ("POST", "/v1/feedback/", {}, 501, "does not serve"),
        ("GET", "/api/v1/webhooks/projects/everwas/", None, 501, "does not serve"),
        ("POST", "/v1/memories/", {}, 501, "does not serve"),
        ("POST", "/v3/memories/add/", {"messages": "x", "user_id": "ana", "odd": 1}, 422, "odd"),
        ("POST", "/v3/memories/", {"filters": {"n": 1}}, 400, "at least one of"),
        ("DELETE", "/v1/memories/", None, 400, "at least one of"),
        ("DELETE", "/v1/memories/?user_id=ana&metadata=x", None, 400, "metadata"),
        ("DELETE", "/v1/memories/?user_id=ana&filters=(", None, 400, "not JSON"),
        ("PUT", f"/v1/memories/{tea}/", {}, 400, "at least one of"),
        ("PUT", "/v1/batch/", batch, 404, "'none' not found"),
    ]:
        reply = api.request(method, path, json=body)
        assert (reply.status_code, message in reply.json()["detail"]) == (status, True), reply.text
    assert private.ledger.scope("ana").head() == 1
    huge = {"Content-Length": str(1 << 40)}
    assert api.put(f"/v1/memories/{tea}/", content=b"{}", headers=huge).status_code == 413
