"""The HTTP API, on a real server with no tokens."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest
from helpers import lives, objects

from everwas.api.translate import json_output

HOME = {"subject": "Ana", "predicate": "LIVES_IN", "exclusive": True}


@pytest.fixture
def ledger(served):
    return served.ledger


@pytest.fixture
def api(served, scope):
    class Client(httpx.Client):
        def read(self, route, **parameters):
            return self.get(f"/v1/{route}", params={"scope": scope} | parameters)

        def write(self, route, query=(), headers=None, **body):
            return self.post(
                f"/v1/{route}", params={"scope": scope, **dict(query)}, json=body, headers=headers
            )

    with Client(base_url=served.address, trust_env=False, timeout=30) as client:
        yield client


def test_reads_give_the_very_bytes_of_the_command_line(
    api, memory, scope, served, cli, monkeypatch
):
    monkeypatch.setenv("EVERWAS_URL", served.url)
    lives(memory, "Zürich \u202e<b>", 1, step="a", source={"k": 1e22}, type="profile_fact")
    fact = lives(memory, "Rome", 2, step="b").fact.id
    memory.tag("v1")
    name = memory.proposing().remember("maybe").proposal
    for route, arguments, parameters in [
        ("diff", ["--from", 1, "--to", "v1"], {"from": 1, "to": "v1"}),
        ("diff", ["--step", "a"], {"step": "a"}),
        ("facts", ["--status", "any"], {"status": "any"}),
        ("blame", [fact[:8]], {"fact": fact[:8]}),
        ("search", ["Ana", "--as-of", 1], {"query": "Ana", "as_of": 1}),
        ("context", ["Ana"], {"query": "Ana"}),
        ("review", [name], {"name": name}),
        *((route, [], {}) for route in ("log", "steps", "tags", "branches", "proposals", "verify")),
    ]:
        printed = cli(route, *arguments, "--scope", scope, "--json").out
        assert api.read(route, **parameters).content == printed.encode() != b"[]\n", route


def test_writes_undo_branches_and_review(api, memory):
    bern = api.write("remember", {"actor": "ada"}, object="Bern", **HOME).json()
    assert (bern["seq"], bern["actor"]) == (1, "ada")
    rome = api.write("supersede", fact=bern["fact"]["id"], object="Rome").json()
    changed = {(event["kind"], event["fact"]["object"]) for event in rome["events"]}
    assert changed == {("asserted", "Rome"), ("superseded", "Bern")}
    assert api.write("revert", points=[2], dry_run=True).json()["dry_run"]
    assert api.write("restore", point=1).json()["seq"] == 3
    assert objects(memory.facts()) == ["Bern"]
    side = api.write("branch", name="side").json()
    assert (side["name"], side["parent"], side["forked_at"]) == ("side", "main", 3)
    writes = [{"object": 1}, {"object": "Oslo", **HOME}]
    both = api.write("commit", {"branch": "side"}, writes=writes).json()
    assert [write["fact"]["object"] for write in both["writes"]] == [1, "Oslo"]
    assert objects(memory.facts()) == ["Bern"]
    name = api.write("remember", {"propose": True}, object="Kyiv", **HOME).json()["proposal"]
    assert api.write("merge", name="side").json()["merges"] == "side"
    refused = api.write("accept", name=name)
    assert (refused.status_code, len(refused.json()["conflicts"])) == (409, 1)
    assert api.write("accept", name=name, resolve="theirs").json()["merges"] == name
    assert objects(memory.facts(subject="Ana")) == ["Kyiv"]
    assert api.write("add", messages="Hello").json()["notes"]


def test_errors_are_typed_and_store_nothing(api, memory):
    memory.remember("x")
    for answer, status, name in [
        (api.write("remember"), 400, "InvalidInput"),
        (api.write("remember", text="a\0"), 400, "InvalidInput"),
        (api.write("remember", txet="a"), 422, "InvalidInput"),
        (api.write("commit", writes=[{"text": "fine"}, {"op": "correct"}]), 400, "InvalidInput"),
        (api.write("remember", text="y", expect_head=0), 409, "Conflict"),
        (api.read("facts", asof="1"), 400, "InvalidInput"),
        (api.read("facts", as_of=["1", "0"]), 400, "InvalidInput"),
        (api.read("facts", as_of="nowhere"), 404, "NotFound"),
        (api.read("diff", scope="no such scope"), 404, "NotFound"),
        (api.read("facts", store="/etc"), 404, "NotFound"),
        (api.get("/v1/export"), 404, "NotFound"),
    ]:
        assert (answer.status_code, answer.json()["error"]) == (status, name), answer.text
    assert memory.head() == 1


def test_an_idempotency_key_stores_once(api, memory):
    sent = [api.write("remember", headers={"Idempotency-Key": "k"}, text=text) for text in "aab"]
    assert [answer.status_code for answer in sent] == [200, 200, 409]
    assert (sent[1].json()["repeated"], memory.head()) == (True, 1)


@pytest.mark.parametrize("route", ["facts", "log"])
def test_pages_are_stable_while_others_write(api, memory, route):
    for n in range(10, 17):
        memory.remember(object=n)
    answer, seen = api.read(route, limit=3, **({"to": 7} if route == "log" else {})), []
    while True:
        seen += (item.get("fact", item)["object"] for item in answer.json())
        memory.end(object=10 + len(seen) % 7)
        if "next" not in answer.links:
            break
        answer = api.get(answer.links["next"]["url"])
    assert seen == list(range(10, 17))


def test_pages_of_facts_go_on_after_the_last_one_on_any_branch(api, memory):
    memory.remember(object=10)
    side = memory.branch("side")
    for n in range(11, 16):
        side.remember(object=n)
    memory.remember(object=99)

    def numbers(answer):
        return [fact["object"] for fact in answer.json()]

    first = api.read("facts", as_of="side", limit=2, offset=1)
    assert numbers(first) == [11, 12]
    onward = httpx.URL(first.links["next"]["url"])
    assert (onward.params["after"], "offset" in onward.params) == (first.json()[-1]["id"], False)
    side.end(object=13)
    second = api.get(onward)
    third = api.get(second.links["next"]["url"])
    assert (numbers(second), numbers(third), third.links) == ([13, 14], [15], {})
    assert numbers(api.read("facts", offset=1)) == [99]
    assert api.read("facts", limit=2, after="not an id").status_code == 400


def test_the_feed_follows_and_resumes(api, memory, scope):
    def commits(lines):
        return (json.loads(line[6:])["seq"] for line in lines if line.startswith("data: "))

    memory.remember("before")
    following = memory.follow(idle=0)
    with api.stream("GET", "/v1/changes", params={"scope": scope}) as stream:
        lines = stream.iter_lines()
        assert next(lines) == "id: 1"
        memory.remember("one\n\ndata: two")
        assert next(commits(lines)) == 2
    memory.remember("missed")
    resumed = api.get(
        "/v1/changes", params={"scope": scope, "idle": 0}, headers={"Last-Event-ID": "2"}
    )
    assert list(commits(resumed.text.split("\n"))) == [3]
    assert [commit.seq for commit in following] == [2, 3]


def test_a_reads_notes_come_in_a_header(api, memory):
    odd = "Zoë, 100% 北京/*"
    answer = api.read("facts", scope=odd, where='{"n": {"gte": 3}}')
    notes = [unquote(note) for note in answer.headers["Everwas-Note"].split(",")]
    assert answer.json() == [] and odd in notes[0] and len(notes) == 2
    memory.remember("x")
    assert "Everwas-Note" not in api.read("facts").headers


def with_repeats(node, root):
    """What a client does with `same_as`."""
    if isinstance(node, list):
        return [with_repeats(item, root) for item in node]
    if not isinstance(node, dict):
        return node
    whole = {name: with_repeats(item, root) for name, item in node.items() if name != "same_as"}
    for name, pointer in node.get("same_as", {}).items():
        whole[name] = root
        for key in pointer.split("/")[1:]:
            key = key.replace("~1", "/").replace("~0", "~")
            whole[name] = whole[name][int(key) if isinstance(whole[name], list) else key]
    return whole


@pytest.mark.parametrize("field", ["source", "structured source", "message", "text", "metadata"])
def test_a_large_value_is_given_once_when_its_repeats_pass_a_megabyte(
    api, memory, scope, served, cli, monkeypatch, field
):
    monkeypatch.setenv("EVERWAS_URL", served.url)
    large = "long" * 5_000
    value = {"said": [large]} if field in ("structured source", "metadata") else large
    shared = {field.split()[-1]: value}
    of_each = shared if field in ("text", "metadata") else {}

    def commit(count):
        writes = [{"object": f"{count} {n}", **of_each} for n in range(count)]
        return api.write("commit", writes=writes, **({} if of_each else shared)).text

    assert commit(2).count(large) >= 4
    replies = [commit(60), api.read("commits").text, api.read("diff").text, api.read("log").text]
    replies.append(cli("log", "--scope", scope, "--json").out)
    replies.append(api.read("changes", after=1, idle=0).text.partition("data: ")[2])
    assert [reply.count(large) for reply in replies] == [1] * 6

    by_scope = {"a/~b": memory.commits()}
    short = json.loads(json_output.to_json(by_scope))
    monkeypatch.setattr(json_output, "_REPEATED_CHARS", float("inf"))
    assert with_repeats(short, short) == json.loads(json_output.to_json(by_scope)) != short


def test_other_sites_are_kept_out(api, served):
    for path in ("/v1/scopes", "/", "/mcp"):
        for headers in (
            {"Host": "rebound.example"},
            {"Origin": "http://other.example"},
            {"Origin": "null"},
        ):
            assert api.get(path, headers=headers).status_code == 403
    assert api.get("/v1/scopes", headers={"Origin": served.address}).status_code == 200
    assert "default-src 'self'" in api.get("/").headers["Content-Security-Policy"]


def test_health_and_metrics(api, memory):
    memory.remember("x")
    api.read("head")
    assert api.get("/health").json() == {"ok": True}
    metrics = api.get("/metrics").text
    assert 'everwas_request_seconds_count{method="GET",route="/v1/head",status="200"}' in metrics
    assert 'everwas_behind{projection="keywords"}' in metrics


def test_beyond_loopback_it_does_not_start_without_tokens(cli):
    done = cli("serve", "--host", "0.0.0.0")
    assert (done.status, "token" in done.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [False, True], ids=["any scope", "a scope that exists"])
def test_schemathesis_finds_no_server_error(served, memory, scope, tmp_path, fixed):
    lives(memory, "Bern", step="a")
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\nscope = "{scope}"\nbranch = "main"' * fixed
    )
    conforming = ("status_code", "content_type", "response_headers", "response_schema")
    checks = ["not_a_server_error", *(f"{part}_conformance" for part in conforming)]
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{served.address}/openapi.json"),
        *("--checks", ",".join(checks), "--phases", "fuzzing", "--seed", "1"),
        *("--max-examples", "10" if fixed else "3", "--exclude-path", "/v1/changes"),
        *("--suppress-health-check", "all", "--generation-database", "none"),
        *("--request-timeout", "60"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
