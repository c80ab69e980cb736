"""Up to each limit all works. Past it comes a refusal that names it, and nothing is stored."""

import json
import re
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from helpers import ROOT, serving, slow

from everwas import InvalidInput, Ledger, Unavailable, verify_export
from everwas.api.bootstrap.settings import Settings
from everwas.ledger import limits
from everwas.ledger.limits import (
    MAX_COMBINING_MARKS,
    MAX_DEPTH,
    MAX_INTEGER_BITS,
    MAX_NAME_CHARS,
    MAX_PARTS,
    MAX_QUERY_CHARS,
    MAX_REPLY_CHARS,
    MAX_RESPONSE_BYTES,
    MAX_ROW_CHARS,
    MAX_ROW_PARTS,
    MAX_SOURCE_CHARS,
    MAX_TEXT_CHARS,
    MAX_WRITES,
)
from everwas.workers.extraction.prompt import Unreadable, read_items
from everwas.workers.models.hosted import Service

MCP = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


def tool_call(**arguments):
    call = {"name": "remember", "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})


@pytest.mark.parametrize(
    ("field", "limit", "make"),
    [
        *((name, MAX_NAME_CHARS, "\U0001f600".__mul__) for name in ("step", "key")),
        *((name, MAX_TEXT_CHARS, "x".__mul__) for name in ("subject", "object", "message")),
        ("metadata", MAX_TEXT_CHARS, lambda n: {"ab": ["x" * (n - 3), "y"]}),
        ("metadata", MAX_DEPTH, nested),
        slow("source", MAX_PARTS, lambda n: [[0] * (n - 1)]),
        ("object", MAX_INTEGER_BITS, lambda n: 2**n - 1),
        ("text", MAX_COMBINING_MARKS, lambda n: "x" + "\u0316" * n),
    ],
    ids=lambda value: "" if callable(value) else None,
)
def test_a_value_is_kept_up_to_its_limit_and_refused_past_it(memory, field, limit, make):
    with pytest.raises(InvalidInput, match=f"^{field}: .*({limit:,}|{limit})"):
        memory.remember(**{"text": "fine", field: make(limit + 1)})
    assert memory.head() == 0
    done = memory.remember(**{"text": "fine", field: make(limit)})
    assert field == "key" or (vars(done) | vars(done.fact))[field] == make(limit)


@pytest.fixture
def patient(private):
    """On a busy machine, a large value keeps a commit idle for long."""
    with Ledger.open(private.url, idle_timeout=900) as ledger:
        yield ledger


def test_a_text_or_source_past_its_limit_is_refused(memory):
    for field, limit in {"text": MAX_TEXT_CHARS, "source": MAX_SOURCE_CHARS}.items():
        with pytest.raises(InvalidInput, match=f"^{field}: .* limit is {limit:,}$"):
            memory.remember(**{"text": "fine", field: "x" * (limit + 1)})
    assert memory.head() == 0


@pytest.mark.slow
def test_the_longest_text_and_source_are_searched_exported_cloned_and_verified(patient, tmp_path):
    memory = patient.scope("large")
    text = ("a" * 62 + ". ") * (MAX_TEXT_CHARS // 64 - 1) + "haystack needle".rjust(64)
    source = "s" * MAX_SOURCE_CHARS
    memory.remember(text, source=source, metadata=nested(MAX_DEPTH))
    assert [len(hit.fact.text) for hit in memory.search("needle")] == [MAX_TEXT_CHARS]
    memory.export(tmp_path / "export")
    patient.clone(tmp_path / "export", scope="copy")
    assert verify_export(tmp_path / "export") == patient.scope("copy").verify()
    assert memory.verify().ok
    assert len(patient.scope("copy").log()[0].source) == MAX_SOURCE_CHARS


def test_a_query_has_a_limit(memory):
    memory.remember("tea")
    assert len(memory.search("tea".ljust(MAX_QUERY_CHARS, "!"))) == 1
    for call in (memory.search, memory.context):
        with pytest.raises(InvalidInput, match=f"^query: .* limit is {MAX_QUERY_CHARS:,}"):
            call("x" * (MAX_QUERY_CHARS + 1))


@pytest.mark.parametrize(
    ("before", "row"),
    [("", '{{"text": "tea"{}}}'), slow("text,type\n", "tea,{}\n")],
    ids=["json", "csv"],
)
def test_a_files_row_has_a_limit(patient, tmp_path, before, row):
    memory = patient.scope("rows")
    room = MAX_ROW_CHARS - len(row.format(""))
    (tmp_path / "file").write_text(before + row.format(" " * (room + 1)))
    with pytest.raises(InvalidInput, match=rf"^line \d: a row .* limit is {MAX_ROW_CHARS:,}"):
        memory.import_file(tmp_path / "file")
    assert memory.head() == 0
    (tmp_path / "file").write_text(before + row.format(" " * room))
    assert memory.import_file(tmp_path / "file").writes == 1


def test_commas_in_a_string_are_no_parts(memory, tmp_path):
    source = '\\"' + "," * (MAX_ROW_PARTS + 1)
    (tmp_path / "json").write_text(json.dumps({"text": "a", "source": source}))
    (tmp_path / "csv").write_text('text,source\nb,"\n' + source.replace('"', '""') + '"\n')
    for name in ("json", "csv"):
        memory.import_file(tmp_path / name)
    assert [event.source.strip() == source for event in memory.log()] == [True, True]


@pytest.mark.slow
def test_a_conversation_over_the_limit_is_skipped_and_the_others_are_imported(
    ledger, scope, tmp_path
):
    long = [{"role": "user", "content": "x" * (MAX_SOURCE_CHARS // 8)}] * 8
    chats = [{"messages": each} for each in ([{"role": "user", "content": "tea"}], long)]
    (tmp_path / "chats").write_text("\n".join(map(json.dumps, chats)))
    report = ledger.import_store(tmp_path / "chats", scope=scope)
    assert (report.imported, len(report.skipped)) == (1, 8)
    assert f"limit is {MAX_SOURCE_CHARS:,}" in report.skipped[0].reason


def test_a_models_reply_has_a_limit(hosted):
    assert read_items('{"items": [1]}'.rjust(MAX_REPLY_CHARS)) == [1]
    with pytest.raises(Unreadable, match=f"limit is {MAX_REPLY_CHARS:,}"):
        read_items('{"items": [1]}'.rjust(MAX_REPLY_CHARS + 1))
    hosted.reply = "x" * MAX_RESPONSE_BYTES
    with pytest.raises(Unavailable, match=f"limit of {MAX_RESPONSE_BYTES:,} bytes"):
        Service(hosted.url, "key-hunter2", 60).embed("m-2", ["a"])


UNDER_A_CAP = """
import resource, sys
from everwas import InvalidInput, Ledger

memory, path = Ledger.open(sys.argv[1]).scope(sys.argv[2]), sys.argv[3]
laughs = ["ha"]
for _ in range(40):
    laughs = [laughs] * 10

def endless(start, piece):
    with open(path, "wb") as file:
        file.write(start + piece * (70_000_000 // len(piece)))
        file.truncate(1 << 34)
    memory.import_file(path)

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (600 << 20),) * 2)
for attempt in [
    lambda: memory.remember("x", source=laughs),
    lambda: memory.remember("x", metadata={"a": ["x" * 1_000_000] * 100_000}),
    lambda: memory.remember(object=[2**4000] * 900_000),
    lambda: memory.remember("x", valid_from=laughs),
    lambda: memory.remember("x", ttl=" " * 50_000_000 + "1" * 50_000_000),
    lambda: memory.remember("\\u0301\\u0316" * 2_000_000),
    lambda: memory.add([{"role": "user", "content": "x" * 1_000_000}] * 100_000),
    lambda: endless(b'{"text": "', b"x"),
    lambda: endless(b'{"object": [', b"[],"),
    lambda: endless(b"text\\n", b"x"),
    lambda: endless(b'text\\n"', b"x" * 999 + b"\\n"),
]:
    try:
        attempt()
    except InvalidInput as error:
        print(str(error).partition(":")[0])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_huge_input_is_refused_in_600_mb(url, scope, memory, tmp_path):
    command = [sys.executable, "-c", UNDER_A_CAP, url, scope, tmp_path / "endless"]
    ran = subprocess.run(command, capture_output=True, text=True)
    fields = ["source", "metadata", "object", "valid_from", "ttl", "text", "messages"]
    assert ran.stdout.splitlines() == [*fields, "line 1", "line 1", "line 2", "line 2"], ran.stderr
    assert memory.head() == 0


@pytest.fixture
def api(served, scope):
    given = {"base_url": served.address, "params": {"scope": scope}, "headers": MCP}
    with httpx.Client(**given, trust_env=False, timeout=120) as client:
        yield client


@pytest.mark.parametrize("path", ["/v1/remember", slow("/mcp")])
def test_a_body_has_a_limit_whether_or_not_it_states_its_length(api, served, scope, path):
    limit = Settings.load().max_request_bytes
    body = (tool_call(text="tea") if path == "/mcp" else '{"text": "tea"}').ljust(limit).encode()
    chunked = api.post(path, content=iter([body, b" "]))
    assert (chunked.status_code, chunked.json()["error"]) == (413, "InvalidInput")
    assert f"limit is {limit:,} bytes" in chunked.json()["message"]

    server = urlsplit(served.address)
    with socket.create_connection((server.hostname, server.port), 60) as unsent:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {limit + 1}\r\n\r\n"
        unsent.sendall(head.encode())
        assert unsent.recv(12) == b"HTTP/1.1 413"
    assert served.ledger.scope(scope).head() == 0
    assert api.post(path, content=body).status_code == 200
    assert served.ledger.scope(scope).head() == 1


def test_a_body_of_too_many_parts_or_writes_is_refused(api, served, scope):
    for encoding in ("utf-8", "utf-16"):
        body = '{"text": "\\"", "source": [' + "0," * MAX_ROW_PARTS + "0]}"
        refused = api.post("/v1/remember", content=body.encode(encoding))
        assert (refused.status_code, f"{MAX_ROW_PARTS:,}" in refused.text) == (413, True)
    refused = api.post("/v1/commit", json={"writes": [{"text": "x"}] * (MAX_WRITES + 1)})
    assert refused.status_code == 400
    assert refused.json()["message"] == f"writes: 100,001 of them, and the limit is {MAX_WRITES:,}"
    assert served.ledger.scope(scope).head() == 0


@pytest.mark.parametrize("levels", [MAX_DEPTH + 1, 300, 900, 100_000])
def test_deep_nesting_is_the_callers_fault(api, served, scope, levels):
    deep = "[" * levels + "]" * levels
    for path, body in [
        ("/v1/remember", f'{{"object": {deep}}}'),
        ("/v1/remember", f'{{"text": {deep}}}'),
        ("/v1/commit", f'{{"writes": [{{"text": "x", "metadata": {{"a": {deep}}}}}]}}'),
        ("/v1/add", f'{{"messages": [{{"role": "user", "content": {deep}}}]}}'),
    ]:
        assert api.post(path, content=body).status_code in (400, 422)
    answer = api.post("/mcp", content=tool_call(text="?").replace('"?"', deep))
    assert answer.status_code == 400 or answer.json()["result"]["isError"]
    assert served.ledger.scope(scope).head() == 0


def test_each_token_has_its_own_rate_and_other_callers_that_of_their_address(private, monkeypatch):
    monkeypatch.setenv("EVERWAS_MAX_REQUEST_RATE", "0.001")
    monkeypatch.setenv("EVERWAS_MAX_REQUEST_BYTES", "20")
    one, two = (private.ledger.create_token(a, scopes=["*"], rights="write").secret for a in "ab")
    direct = {"trust_env": False, "timeout": 120}
    with serving(private.url) as address, httpx.Client(base_url=address, **direct) as api:

        def send(token, path="/v1/remember", text="x"):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return api.post(path, params={"scope": "s"}, json={"text": text}, headers=headers)

        assert [send(token).status_code for token in ("bad", "worse", None)] == [401, 429, 429]
        assert [send(one).status_code, send(one, "/mcp").status_code] == [200, 429]
        assert send(two, text="x" * 20).status_code == 413
        refused = send(one)
        assert (refused.status_code, refused.json()["error"]) == (429, "TooManyRequests")
        assert 0 < int(refused.headers["Retry-After"]) <= 1_000
        assert [api.get(path).status_code for path in ("/", "/health")] == [429, 200]
    with Ledger.open(private.url) as ledger:
        assert ledger.scope("s").head() == 1


def test_the_page_states_every_limit():
    """Each limit needs a mention of its own, with its unit, even if another has the same value."""
    page = " ".join((ROOT / "docs/reference/limits.md").read_text().split())
    units = {"CHARS": "characters", "DEPTH": "levels", "PARTS": "(parts|commas)"}
    units |= {word: word.lower() for word in ("BITS", "BYTES", "HITS", "MARKS", "WRITES")}
    missing = []
    for name, value in vars(limits).items():
        if name.startswith("MAX") and type(value) is int:
            unit = units.get(name.rpartition("_")[2], "")
            page, found = re.subn(rf" {value:,} {unit}", " ", page, count=1)
            missing += [] if found else [name]
    assert missing == []
