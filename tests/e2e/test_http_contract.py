"""What an HTTP client can rely on: the schemas of replies, pages, and leases."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import pytest
from helpers import ROOT, lives, wait_for


@pytest.fixture
def ledger(served):
    return served.ledger


@pytest.fixture
def api(served, scope):
    """A client for one scope, which checks every reply against the OpenAPI document."""
    document = httpx.get(f"{served.address}/openapi.json", trust_env=False, timeout=30).json()
    for schema in document["components"]["schemas"].values():
        schema.setdefault("additionalProperties", False)

    def check(reply):
        route = document["paths"][reply.request.url.path][reply.request.method.lower()]
        schema = route["responses"][str(reply.status_code)]["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator(document | schema).validate(json.loads(reply.read()))

    hooks = {"response": [check]}
    with httpx.Client(
        base_url=served.address, trust_env=False, timeout=30, event_hooks=hooks
    ) as client:
        client.document = document
        yield client


@pytest.fixture
def story(memory, scope, ledger):
    for n, city in enumerate(["Bern", "Oslo", "Rome"]):
        fact = lives(memory, city, step=f"step {n}", source={"n": n}, metadata={"n": n}).fact
        memory.reconfirm(fact)
        memory.remember(f"Text {n}")
        memory.tag(f"tag-{n}")
        memory.branch(f"branch-{n}")
        memory.declare(f"P{n}", exclusive=True)
        memory.proposing().supersede(fact, object=f"Near {city}")
        ledger.declare(f"{scope}/{n}*", "P", exclusive=False)
        ledger.scope(f"{scope}/{n}").remember("Text")
    memory.erase(memory.remember("Gone").fact)
    return fact


def test_every_reply_has_a_schema_that_it_fits(api, memory, scope, story):
    values = {"scope": scope, "scopes": f"{scope}*", "fact": story.id, "query": "Ana"}
    values |= {"name": memory.proposals()[0].name}
    for path, methods in api.document["paths"].items():
        [(method, route)] = methods.items()
        [content] = route["responses"]["200"]["content"].values()
        assert content["schema"], path
        if method == "get" and path not in ("/v1/changes", "/metrics"):
            names = (each["name"] for each in route.get("parameters", ()))
            query = {name: values[name] for name in names if name in values}
            query |= {"actor": "tester"} if path.endswith("/agent") else {}
            assert api.get(path, params=query).status_code == 200, path
    for name, body in {
        "update": {"fact": story.id, "metadata": {"n": None}},
        "commit": {"writes": [{"op": "update", "fact": story.id, "type": "t"}, {"text": "x"}]},
        "add": {"messages": "Hello"},
        "revert": {"points": [3]},
        "merge": {"name": "branch-0"},
        "reject": {"name": values["name"]},
        "branch": {"name": "new"},
        "tag": {"name": "last"},
        "erase": {"mentions": "Oslo", "dry_run": True},
        "retain": {"sources": "90d"},
        "hold": {"name": "case", "message": "why"},
    }.items():
        assert api.post(f"/v1/{name}", params={"scope": scope}, json=body).status_code == 200, name
    for name, body in {
        "erase-scopes": {"mentions": ["Oslo"]},
        "revert-scopes": {"by_actor": "tester", "dry_run": True},
        "declare-scopes": {"predicate": "Q", "exclusive": True},
        "undeclare": {"predicate": "Q"},
    }.items():
        assert api.post(f"/v1/{name}", params={"scopes": f"{scope}*"}, json=body).is_success, name
    for path in ("holds", "retention", "status", "view/state"):
        assert api.get(f"/v1/{path}", params={"scope": scope}).json(), path


def test_every_list_has_pages_that_add_up_to_it(api, scope, story):
    values = {"scope": scope, "scopes": f"{scope}*", "fact": story.id}
    for n in range(3):
        api.post("/v1/lock", params={"scope": scope}, json={"name": f"lock {n}"})
    inside, seen = {"/v1/diff": "changes", "/v1/blame": "events"}, []
    for path, methods in api.document["paths"].items():
        content = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        is_list = content.get("application/json", {}).get("schema", {}).get("type") == "array"
        if "/view/" in path or not (is_list or path in inside):
            continue
        names = [each["name"] for each in methods["get"]["parameters"]]
        query = {name: values[name] for name in names if name in values}

        def items(reply, path=path):
            return reply.json()[inside[path]] if path in inside else reply.json()

        whole, reply = (
            items(api.get(path, params=query)),
            api.get(path, params=query | {"limit": 1}),
        )
        paged = items(reply)
        while "next" in reply.links:
            paged += (page := items(reply := api.get(reply.links["next"]["url"])))
            assert len(page) <= 1
        assert sorted(map(json.dumps, paged)) == sorted(map(json.dumps, whole)), path
        seen += [path] * (len(whole) > 1)
    assert len(seen) >= 14
    assert "after" in api.get("/v1/steps", params={"scope": scope, "after": "?"}).json()["message"]


def test_leases_keep_others_out_and_fence_the_writes_of_one_that_ran_out(api, memory, scope):
    def post(route, under=None, **body):
        headers = {"Everwas-Lease": under} if under else {}
        return api.post(f"/v1/{route}", params={"scope": scope}, json=body, headers=headers)

    lease = post("lock", name="job").json()["lease"]
    assert post("lock", name="job", wait=0).status_code == 423
    assert post("remember", lease, text="Under it").is_success
    assert post("renew", lease=lease, ttl=0.05).is_success
    wait_for(lambda: not api.get("/v1/locks", params={"scope": scope}).json())
    with memory.lock("job", wait=0):
        assert post("remember", lease, text="Too late").status_code == 423
        assert post("unlock", lease=lease).status_code == 423
        assert post("lock", name="job", wait=0).status_code == 423
    assert post("remember", "nonsense", text="x").status_code == 400

    def count(_):
        lease = post("lock", name="job").json()["lease"]
        post("remember", lease, subject="n", predicate="is", object=memory.head(), exclusive=True)
        assert post("unlock", lease=lease).is_success

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count, range(8)))
    assert len(memory.facts(subject="n", status="any")) == 8


@pytest.mark.slow
def test_a_generated_typescript_client_compiles_strictly_and_runs(api, served, scope, tmp_path):
    if not shutil.which("npm"):
        pytest.skip("this needs Node.js and npm")
    shutil.copytree(ROOT / "examples" / "typescript", tmp_path, dirs_exist_ok=True)
    (tmp_path / "openapi.json").write_text(
        httpx.get(f"{served.address}/openapi.json", trust_env=False, timeout=30).text
    )
    for command in (
        "install --no-audit --no-fund",
        "run build",
        f"start -- {served.address} {scope}",
    ):
        done = subprocess.run(
            ["npm", *command.split()], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert "free -> pro" in done.stdout
