"""Whatever a parser is given, it takes it or raises `InvalidInput`, with a message of one line."""

import copy
import json
import shutil
import tarfile
import uuid

import pytest
from helpers import ROOT, day, git, lives, slow
from mutation import TIMES, as_bytes, fuzz, garbled, read_chain, reshaped, spelled, write_chain

from everwas import InvalidInput, Ledger, NotFound, Unavailable, verify_export
from everwas.ledger.format.encoding import line, parse_line
from everwas.ledger.format.records import CommitRecord, EventRecord, WriteRecord
from everwas.projections.git.inbound.page_parser import numbered, read_line
from everwas.workers.importers.files.history import FIELDS
from everwas.workers.models.hosted import Service

HOME = {"subject": "Ana", "predicate": "LIVES_IN"}
ROWS = [
    HOME | {"object": "Bern", "exclusive": True, "recorded_at": "2020-01-02", "step": "a"},
    HOME | {"object_json": "[1]", "ttl": "3 days", "recorded_at": "2020-01-03", "actor": "bo"},
    {"text": "Tea", "metadata": {"a": [1]}, "confidence": "50%", "recorded_at": "2020-01-04"},
    HOME | {"op": "end", "at": "2020-02-01", "source": {"k": 1}, "recorded_at": "2020-01-05"},
    HOME | {"op": "retract", "valid_from": "2020-01-03", "recorded_at": "2020-01-06"},
]
CSV = """Desks
recorded_at;subject;predicate;object;exclusive;valid_from;confidence;metadata
2020-01-20;Zoë;desk;"4; ""north""
side";TRUE;;0,5;
2020-03-15;Zoë;desk;9 south;yes;15 Feb 2020;;"{""a"": 1}"
"""
RECORD_FIELDS = sorted({*CommitRecord._fields, *WriteRecord._fields, *EventRecord._fields})


def fresh(ledger):
    return ledger.scope(f"fuzz-{uuid.uuid4().hex}", actor="tester")


@pytest.fixture(scope="module")
def ledger(make_database):
    with Ledger.open(make_database()) as opened:
        yield opened


@pytest.fixture
def exported(memory, tmp_path):
    memory.declare("LIVES_IN", exclusive=True, aliases=["home"])
    bern = lives(memory, "Bern", 1, stop=30, step="a", source={"k": 1}, message="why").fact
    memory.supersede(bern, "Ana moved", object="Rome", said_at=day(9), confidence=0.5)
    memory.remember("She likes *tea*", subject="Ana", type="preference", metadata={"a": 1})
    memory.revert(memory.end(**HOME).seq)
    memory.add("I keep bees")
    memory.tag("v1")
    memory.branch("side").remember("aside")
    memory.export(tmp_path / "export")
    return tmp_path / "export"


def test_points(memory, exported):
    known = ["HEAD", "HEAD~2", "#3", "2", "tag:v1", "step:a", "branch:side", memory.verify().hash]

    def attempt(rng):
        point = garbled(rng, rng.choice([*known, *known, *TIMES]))
        point = reshaped(rng, point) if rng.random() < 0.2 else point
        assert memory.diff(0, point).end <= memory.head() + 1

    assert all(fuzz(400, attempt, (InvalidInput, NotFound)))


@pytest.mark.parametrize("form", ["lines", "array", "csv"])
def test_history_files(ledger, tmp_path, form):
    def attempt(rng):
        spoilt = rng.random() < 0.5 or form == "csv"
        rows = ROWS if spoilt else reshaped(rng, ROWS, FIELDS)
        text = CSV if form == "csv" else json.dumps(rows, indent=1)
        if form == "lines" and isinstance(rows, list):
            text = "\n".join(map(json.dumps, rows))
        encoding = rng.choice(["utf-8"] * 4 + ["utf-16"])
        content = (garbled(rng, text) if spoilt else text).encode(encoding, "surrogatepass")
        (tmp_path / "history").write_bytes(content[: -1 if rng.random() < 0.05 else None])
        memory = fresh(ledger)
        try:
            memory.import_file(tmp_path / "history", keep_unknown=rng.random() < 0.3)
        except InvalidInput:
            assert memory.head() == 0
            raise
        assert memory.verify().ok

    assert all(fuzz(120, attempt))


def test_markdown_lines(exported):
    [page] = exported.glob("subjects/ana-*.md")
    text = page.read_text()

    def attempt(rng):
        for found in numbered("subjects/ana.md", as_bytes(garbled(rng, text))):
            assert read_line(*found).statement

    assert all(fuzz(2_000, attempt))


def test_edited_pages(memory, exported):
    [page] = exported.glob("subjects/ana-*.md")
    text = page.read_text()
    git(exported, "commit", "--allow-empty", "-m", "Edit")

    def attempt(rng):
        page.write_bytes(as_bytes(garbled(rng, text)))
        git(exported, "commit", "--amend", "--allow-empty", "-am", "Edit")
        assert memory.pull(exported, dry_run=True).dry_run

    assert all(fuzz(20, attempt))


def test_an_exports_lines(exported):
    files = sorted(exported.glob("verify/*/*.co*"))
    lines = [x for file in files for x in file.read_text().splitlines(True) if '"record"' in x]

    def attempt(rng):
        text = rng.choice(lines)
        if rng.random() < 0.3:
            text = garbled(rng, text)
        else:
            text = spelled(reshaped(rng, json.loads(text), RECORD_FIELDS)) + "\n"
        assert line(parse_line(text)) == text

    assert all(fuzz(4_000, attempt))


def cloned_soundly(ledger, folder):
    """Clone it, and use whatever was let in."""
    memory = ledger.scope(ledger.clone(folder, scope=f"fuzz-{uuid.uuid4().hex}").scope)
    assert memory.verify().ok
    memory.facts(status="any"), memory.log(), memory.search("Ana"), memory.tags()


def test_a_damaged_export(ledger, exported):
    shutil.rmtree(exported / ".git")
    files = sorted(file for file in (exported / "verify").rglob("*") if file.is_file())

    def attempt(rng):
        file = rng.choice(files)
        before = file.read_text()
        file.write_bytes(as_bytes(garbled(rng, before)))
        try:
            sound = verify_export(exported).ok
            cloned_soundly(ledger, exported)
            assert sound or file.name == "export.json"
        finally:
            file.write_text(before)

    assert fuzz(60, attempt)[1]


def test_an_export_whose_hashes_are_right_but_whose_fields_are_malformed(ledger, exported):
    shutil.rmtree(exported / ".git")
    chain = read_chain(exported)
    write_chain(exported, chain)
    assert verify_export(exported).ok
    faults = dict.fromkeys(("fact", "slot", "salt", "claim", "wording"), ("x", "F" * 32, "0" * 33))
    faults |= dict.fromkeys(("actor", "step"), ("", "\0", "\ud800", "x" * 3_000))
    faults |= {"n": (0, 2**31), "recorded_at": ("infinity",), "said_at": ("infinity",)}
    faults["spans"] = ([["infinity", "-infinity"]],)
    faults["body"] = None, "\0", {"text": float("nan")}, json.loads("[" * 99 + "]" * 99)

    def attempt(rng):
        crafted = copy.deepcopy(chain)
        record = rng.choice([each for commit in crafted for half in commit for each in half])
        name = rng.choice(sorted(record.keys() & faults))
        record[name] = rng.choice(faults[name])
        write_chain(exported, crafted)
        assert not verify_export(exported)
        ledger.clone(exported, scope="crafted")

    assert fuzz(60, attempt)[0] == ledger.scope("crafted").head() == 0


def test_a_crafted_export_whose_hashes_are_right(ledger, exported):
    shutil.rmtree(exported / ".git")
    chain = read_chain(exported)
    write_chain(exported, chain)
    assert verify_export(exported).ok

    def attempt(rng):
        crafted = [list(commit) for commit in chain]
        commit, half = rng.choice(crafted), rng.randrange(2)
        changed = reshaped(rng, commit[half], RECORD_FIELDS)
        commit[half] = changed if isinstance(changed, list) else [changed]
        write_chain(exported, crafted)
        verify_export(exported)
        cloned_soundly(ledger, exported)

    assert all(fuzz(80, attempt))


@pytest.mark.slow
def test_an_exports_register(ledger, exported, tmp_path):
    aside = tmp_path / "register"
    git(exported, "worktree", "add", str(aside), "everwas/register")
    register = json.loads((aside / "register.json").read_text())

    def attempt(rng):
        (aside / "register.json").write_text(json.dumps(reshaped(rng, register)))
        git(aside, "commit", "--amend", "--allow-empty", "-am", "Register")
        cloned_soundly(ledger, exported)

    assert fuzz(20, attempt)[1]


def test_a_model_servers_answer_that_cannot_be_read_is_the_servers_failure(hosted):
    service = Service(hosted.url, "key-hunter2", 5)
    said = [{"role": "system", "content": ""}, {"role": "user", "content": '{"known": []}'}]
    chat = {"choices": [{"message": {"content": '{"scores": [1]}'}, "finish_reason": "stop"}]}
    calls = [
        (lambda: service.chat("m", said, {}).text, chat, str),
        (lambda: service.rerank_by_chat("m", "q", ["a"]), chat, list),
        (lambda: service.embed("m-2", ["a"]), {"data": [{"index": 0, "embedding": [1, 0]}]}, list),
        (lambda: service.rerank("m", "q", ["a"]), {"results": [{"relevance_score": 1}]}, list),
    ]

    def attempt(rng):
        call, reply, kind = rng.choice(calls)
        hosted.reply = reshaped(rng, reply)
        assert isinstance(call(), kind)

    assert all(fuzz(200, attempt, (Unavailable,)))


def said(role, text, **more):
    return {"author": {"role": role}, "content": {"parts": [text]}, "create_time": 1.6e9} | more


STORES = {
    "chatgpt": [
        {
            "id": "c",
            "title": "Bees",
            "current_node": "b",
            "mapping": {
                "a": {"message": said("user", "I keep bees", id="a"), "parent": None},
                "x": {"message": said("assistant", "Draft", id="x"), "parent": "a"},
                "b": {"message": said("assistant", "Nice", id="b"), "parent": "a"},
            },
        }
    ],
    "claude": [
        {
            "uuid": "c",
            "name": "Bees",
            "created_at": "2020-01-01T00:00:00Z",
            "chat_messages": [
                {"uuid": "m", "sender": "human", "content": [{"type": "text", "text": "Bees"}]}
            ],
        }
    ],
    "sharegpt": [{"id": 1, "conversations": [{"from": "human", "value": "Bees"}]}],
    "openai": [{"role": "user", "name": "Ana", "content": "Bees", "said_at": "2020-01-01"}],
    "mcp": [
        {"type": "entity", "name": "Ana", "entityType": "person", "observations": ["Bees"]},
        {"type": "relation", "from": "Ana", "to": "Bo", "relationType": "knows"},
    ],
}


@pytest.mark.parametrize("kind", [*STORES, slow("mem0")])
def test_other_stores_json(ledger, tmp_path, kind):
    with tarfile.open(ROOT / "tests" / "stores" / "stores.tar.xz") as archive:
        sample = STORES.get(kind) or json.load(archive.extractfile("mem0-late.json"))
    keys = ["expiration_date", "actor_id", "agent_id", "name", "id", "recipient", "metadata"]

    def attempt(rng):
        text = json.dumps(reshaped(rng, sample, keys))
        (tmp_path / "store").write_bytes(
            as_bytes(garbled(rng, text) if rng.random() < 0.2 else text)
        )
        for scope in ledger.import_store(tmp_path / "store", scope=uuid.uuid4().hex).scopes:
            assert ledger.scope(scope).verify().ok

    assert fuzz(90 if kind == "mem0" else 40, attempt)[0]
