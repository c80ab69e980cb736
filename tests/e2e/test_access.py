"""What a token may do, over HTTP and MCP."""

import asyncio

import httpx
import psycopg
import pytest
from clients import bearer, call, over_http

RIGHTS = ["read", "propose", "write", "admin"]
# What each route that is not a GET takes, with a body that has the right shape.
POSTS = {
    **dict.fromkeys(("remember", "end", "retract", "revert"), ("propose", {})),
    **dict.fromkeys(("reconfirm", "update", "supersede", "correct"), ("propose", {"fact": "ab"})),
    **dict.fromkeys(
        ("merge", "accept", "reject", "discard", "tag", "branch"), ("write", {"name": "n"})
    ),
    "add": ("propose", {"messages": "x"}),
    "commit": ("propose", {"writes": [{"text": "x"}]}),
    "restore": ("propose", {"point": 0}),
    "alias": ("propose", {"name": "a", "others": ["b"], "dry_run": True}),
    "consolidate": ("propose", {}),
    "declare": ("write", {"predicate": "P", "exclusive": True}),
    "declare-scopes": ("admin", {"predicate": "P", "exclusive": True}),
    "undeclare": ("admin", {"predicate": "P"}),
    "lock": ("write", {"name": "n", "wait": 0}),
    **dict.fromkeys(("renew", "unlock"), ("write", {"lease": "0" * 16})),
    **dict.fromkeys(("hold", "release"), ("admin", {"name": "n"})),
    "retain": ("admin", {}),
    "rename-scope": ("admin", {"new": "the scope's own name"}),
    "drop-scope": ("admin", {"dry_run": True}),
    "erase": ("admin", {"mentions": "nothing at all"}),
    "erase-scopes": ("admin", {"mentions": ["nothing at all"]}),
    "revert-scopes": ("admin", {"by_actor": "nobody"}),
}
TOOLS = {
    "remember": ("propose", {"text": "x"}),
    "correct": ("propose", {"fact": "ab", "text": "x"}),
    "update": ("propose", {"fact": "ab", "text": "x"}),
    "alias": ("propose", {"name": "a", "others": ["a"]}),
    "facts": ("read", {}),
    "forget": ("propose", {"fact": "ab"}),
    "search": ("read", {"query": "x"}),
    "context": ("read", {"query": "x"}),
    "related": ("read", {"name": "x"}),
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
        body = {"new": scope} if path == "/v1/rename-scope" else body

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


def reaches(api, headers, *scopes):
    answers = (api.get("/v1/head", params={"scope": name}, headers=headers) for name in scopes)
    return [answer.status_code == 200 for answer in answers]


@pytest.mark.parametrize(
    ("name", "other", "a_pattern_before"),
    [
        ("[1]", "1", False),
        ("[eu]", "e", True),
        ("[0-9]", "7", True),
        ("[!x]", "y", True),
        ("?", "s", True),
        ("*", "/any", True),
    ],
)
def test_a_token_for_an_exact_name_reaches_no_other_scope(
    api, ledger, scope, name, other, a_pattern_before
):
    name, other = scope + name, scope + other
    ledger.scope(other).remember("not yours")
    earlier = bearer(ledger, "admin", name)
    assert reaches(api, earlier, name, other) == [True, a_pattern_before]
    ledger.scope(name).remember("yours")
    for headers in (earlier, bearer(ledger, "admin", name)):
        assert reaches(api, headers, name, other) == [True, False]
        assert [each["name"] for each in api.get("/v1/scopes", headers=headers).json()] == [name]
        for route in ("checkpoint", "status"):
            assert f'"{other}"' not in api.get(f"/v1/{route}", headers=headers).text
        assert "everwas_scopes 1.0" in api.get("/metrics", headers=headers).text


def test_a_feed_ends_when_its_token_stops_being_a_pattern(api, ledger, scope):
    headers = bearer(ledger, "read", f"{scope}[ab]")
    with api.stream("GET", "/v1/changes", params={"scope": f"{scope}a"}, headers=headers) as stream:
        ledger.scope(f"{scope}[ab]").remember("now it is a name")
        ledger.scope(f"{scope}a").remember("not yours")
        sent = stream.read().decode()
    assert "Forbidden" in sent and "not yours" not in sent


def test_no_caller_can_shut_tokens_out_by_writing_to_their_pattern(api, ledger, scope):
    def write(name, headers, route="remember", body=None):
        query, body = {"scope": name}, body or {"text": "x"}
        return api.post(f"/v1/{route}", params=query, json=body, headers=headers).status_code

    pattern = f"{scope}/*"
    own = bearer(ledger, "write", pattern)
    assert write(f"{scope}/ana", own) == 200
    assert write(pattern, own) == write(pattern, own, "branch", {"name": "b"}) == 403
    assert write(pattern, bearer(ledger, "propose", f"{scope}*")) == 403
    assert reaches(api, own, f"{scope}/ana") == [True]
    alone = bearer(ledger, "write", f"{scope} 5*")
    assert write(f"{scope} 5*", alone) == write(f"{scope} 5*", alone) == 200


def test_token_create_says_how_it_reads_a_doubtful_entry(cli, served, scope, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", served.url)
    served.ledger.scope(f"{scope}*").remember("x")
    for entry, said in [("[eu]", "read as a pattern"), ("*", "that one alone")]:
        assert said in cli("token", "create", "agent", "--scope", scope + entry).err
    assert not cli("token", "create", "agent", "--scope", f"{scope}/*", "--scope", "team[1]").err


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


def test_every_tool_refuses_another_scope_and_a_lesser_right(api, served, ledger, memory, scope):
    async def refused(headers, query, **more):
        async with over_http(served, headers, query) as client:
            offered = {tool.name for tool in (await client.list_tools()).tools}
            assert offered == {
                tool for tool, (needs, _) in TOOLS.items() if needs == "read" or headers != reader
            }
            answers = {
                tool: await call(client, tool, **given, **more)
                for tool, (_, given) in TOOLS.items()
            }
        return {tool for tool, answer in answers.items() if "Forbidden" in answer}

    foreign, reader = bearer(ledger, "admin", "another"), bearer(ledger, "read", scope)
    assert api.post("/mcp", json={}).status_code == 401
    assert asyncio.run(refused(foreign, f"?scope={scope}")) == TOOLS.keys()
    assert (
        asyncio.run(refused(bearer(ledger, "admin", "*"), "?scope=another", scope=scope))
        == TOOLS.keys()
    )
    assert asyncio.run(refused(reader, "")) == {"remember", "update", "correct", "forget", "alias"}
    assert asyncio.run(refused(bearer(ledger, "propose", scope), "")) == set()
    assert (memory.head(), len(memory.proposals())) == (0, 1)


def test_a_pattern_covers_only_the_scopes_that_the_token_is_for(api, ledger, scope):
    for name in ("a/1", "a/2", "b/1"):
        ledger.scope(f"{scope}/{name}").remember("Tea")
    headers, mine = bearer(ledger, "admin", f"{scope}/a/*"), [f"{scope}/a/1", f"{scope}/a/2"]

    def get(route, **query):
        return api.get(f"/v1/{route}", params=query, headers=headers)

    assert [fact["scope"] for fact in get("facts-scopes", scopes="*").json()] == mine
    for hits in (
        get("search-scopes", scopes="*", query="tea"),
        get("search", scope=mine[0], also="*", query="tea"),
    ):
        assert sorted(hit["scope"] for hit in hits.json()["hits"]) == mine
    hidden, missing = (get("facts-scopes", scopes=f"{scope}/{name}/*") for name in "bc")
    assert hidden.status_code == missing.status_code == 403
    for pattern, status in (("*", 403), (f"{scope}/a/*", 200)):
        asked = {"params": {"scopes": pattern}, "json": {"predicate": "P", "exclusive": True}}
        assert api.post("/v1/declare-scopes", **asked, headers=headers).status_code == status
    other = bearer(ledger, "admin", "another")
    assert api.get("/v1/declarations", headers=other).json() == []


def test_lineage_keeps_to_the_tokens_scopes_and_rights(api, ledger, memory, scope):
    def post(headers, route, body, at=scope, **query):
        return api.post(f"/v1/{route}", params={"scope": at, **query}, json=body, headers=headers)

    def get(headers, route, **query):
        return api.get(f"/v1/{route}", params=query, headers=headers)

    bad, _ = (memory.remember(text).fact for text in ("Bad", "Next"))
    hidden = ledger.scope(f"x{scope}", actor="other", run=scope)
    secret = hidden.remember(
        "Secret", derived_from=[ledger.scope(scope, actor="other", run=scope).get(bad)]
    ).fact
    reader, writer, admin = (bearer(ledger, r, f"{scope}*") for r in ("read", "write", "admin"))

    unknown = "f" * 32
    refusals = [
        post(writer, "remember", {"text": "x", "derived_from": [f"{at}:{fact}"]}).text.replace(
            fact, ""
        )
        for at, fact in (
            (secret.scope, secret.id),
            (secret.scope, unknown),
            (scope, unknown),
            ("no", unknown),
        )
    ]
    assert len(set(refusals)) == 1 and "NotFound" in refusals[0]

    run = f"{scope}-1"
    assert len(get(reader, "facts", scope=scope, run=run, limit=1).json()) == 1
    assert [(r.fact_ids, r.limit) for r in ledger.reads(run)] == [([bad.id], 1)]
    ledger.scope(f"{scope}/2", actor="innocent", run=run).remember("By another actor")
    assert post(writer, "remember", {"text": "Own"}, f"{scope}/2", run=run).is_success

    seen = get(writer, "impact", scope=scope, fact=bad.short_id).json()
    assert [f["text"] for f in seen["derived"] + seen["exposed"]] == ["Own"] and len(
        seen["notes"]
    ) == 2
    assert {read["actor"] for read in seen["reads"] + get(writer, "reads").json()} == {"agent"}
    assert get(writer, "reads", by_actor="other").status_code == 403
    assert len(get(admin, "reads", scope=scope).json()) == 2
    assert get(admin, "reads", fact=f"{secret.scope}:{secret.id}").status_code == 404

    retraction = {"fact": bad.id, "cascade": "exposed"}
    assert post(writer, "retract", retraction).status_code == 403 and memory.get(bad) == bad
    done = post(admin, "retract", retraction).json()
    assert list(done["cascade"]["scopes"]) == [scope, f"{scope}/2"] and "token" in done["notes"][0]
    assert [f.text for f in ledger.facts(f"*{scope}*")] == ["Next", "By another actor", "Secret"]
    assert [e["wrong"] for e in get(admin, "recheck", scopes=scope).json()] == [[bad.id]] * 2


def test_a_review_says_nothing_of_a_premise_that_the_token_may_not_read(api, ledger, memory, scope):
    secret = (hidden := ledger.scope(f"x{scope}")).remember("Secret").fact
    memory.remember("Start"), memory.proposing().remember("Built", derived_from=[secret])
    hidden.retract(secret)
    for scopes, notes in ((f"{scope}*", 0), (f"*{scope}", 1)):
        headers = bearer(ledger, "admin", scopes)
        [proposal] = api.get("/v1/proposals", params={"scope": scope}, headers=headers).json()
        assert len(proposal["notes"]) == notes
