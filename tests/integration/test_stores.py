"""Importing other stores. `stores/make.py` says how their own libraries wrote the samples."""

import json
import pickle
import socket
import sqlite3
import zipfile
from contextlib import closing

import psycopg
import pytest
from helpers import git, objects, unpack_stores
from psycopg.types.json import Jsonb

from everwas import InvalidInput, Ledger, Unavailable
from everwas.workers.importers.stores.mem0 import in_qdrant


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    unpack_stores(folder)
    return folder


@pytest.fixture
def ledger(private):
    return private.ledger


def texts(ledger, scope, **filters):
    return sorted(fact.text for fact in ledger.scope(scope).facts(**filters))


def contents(path):
    return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}


def test_mem0_with_its_history_and_then_what_is_new(ledger, stores):
    before = contents(stores / "mem0-late")
    first = ledger.import_store(stores / "mem0-early")
    assert (first.imported, first.skipped) == (7 + 5, [])  # History rows, and live memories.
    second = ledger.import_store(stores / "mem0-late")
    assert (second.imported + second.already, second.scopes["ana"]) == (10 + 3, 3)
    assert texts(ledger, "ana") == ["Likes tea", "Lives in Ghent"]
    assert texts(ledger, "ana", status="ended") == ["Owns a canoe"]
    assert texts(ledger, "mem0 (no owner)", status="any") == ["Has a secret"]
    ana = ledger.scope("ana")
    ended = ana.blame(ana.find("Riga"))[-1]
    assert (ended.by.text, "overwrote" in ended.inferred) == ("Lives in Ghent", True)
    assert {"mem0_id", "topic"} <= ana.blame(ended.fact).replaced_by[0].metadata.keys()
    assert ledger.scope("bo").log()[0].actor == "coach"
    assert "no steps" in ledger.scopes()[0].cannot_tell[0]
    assert ledger.import_store(stores / "mem0-late").imported == 0
    assert contents(stores / "mem0-late") == before


def test_mem0s_get_all_export(ledger, stores):
    assert ledger.import_store(stores / "mem0-early.json", scope="mine").imported == 4
    again = ledger.import_store(stores / "mem0-late.json", scope="mine")
    assert (again.imported, again.already, list(again.scopes)) == (1, 1, ["mine"])
    assert texts(ledger, "mine", status="superseded") == ["Lives in Riga"]
    assert ledger.import_store(stores / "mem0-late.json", scope="mine").imported == 0
    assert {*ledger.import_store(stores / "mem0-late", scope="mine").scopes} >= {"mine", "mine/bo"}


def test_mem0s_table_in_postgres(ledger, stores, make_database):
    url = make_database()
    with psycopg.connect(url, autocommit=True) as sql:
        for name in ("mem0", "mem0migrations"):
            sql.execute(f"CREATE TABLE {name} (id uuid PRIMARY KEY, vector text, payload jsonb)")
        for memory, payload in in_qdrant(list(stores.glob("mem0-late/**/storage.sqlite"))):
            sql.execute("INSERT INTO mem0 VALUES (%s, NULL, %s)", (memory, Jsonb(payload)))
    source = "postgresql://?" + "&".join(
        f"{k}={v}" for k, v in psycopg.conninfo.conninfo_to_dict(url).items()
    )
    ledger.import_store(source, scope="u/{}", history=stores / "mem0-late" / "history.db")
    assert texts(ledger, "u/ana", status="any") == ["Likes tea", "Lives in Ghent", "Lives in Riga"]
    with pytest.raises(InvalidInput, match="table"):
        ledger.import_store(source, table="missing")


def test_a_pickle_in_qdrants_folder_runs_no_code(ledger, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (folder := tmp_path / "collection" / "mem0").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "storage.sqlite")) as points, points:
        points.execute("CREATE TABLE points (id TEXT, point BLOB)")
        points.execute("INSERT INTO points VALUES ('a', ?)", [pickle.dumps(Marker())])
    assert len(ledger.import_store(tmp_path).skipped) == 1
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("runs", [["late"], ["early", "late"]])
def test_graphiti(ledger, stores, runs):
    reports = [ledger.import_store(stores / f"graphiti-{run}.kuzu") for run in runs]
    assert sum(report.imported for report in reports) == 6 + 5  # Episodes and edges.
    hr = ledger.scope("hr")
    assert [step.label for step in hr.steps()] == ["intro", "again", "past", "reorg"]
    life = hr.blame(hr.find("Dana"))
    assert [(e.kind, e.step, bool(e.inferred)) for e in life] == [
        ("asserted", "intro", False),
        ("reconfirmed", "again", False),
        ("superseded", "reorg", True),
    ]
    assert (life[0].source, life.replaced_by[0].object) == ("Alice reports to Dana.", "Eve")
    assert objects(hr.facts(as_of="past", valid_at="2024-07-01")) == ["Dana"]
    assert objects(hr.facts(valid_at="2024-07-01")) == ["Eve"]
    assert objects(hr.facts(valid_at="2020-01-01")) == ["Norvo"]
    assert texts(ledger, "lab") == ["Bo cleans the scope daily", "Bo uses the scope"]


def test_neo4j_out_of_reach_is_said_without_its_password(ledger):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="Neo4j at bolt://127") as raised:
            ledger.import_store(f"bolt://neo4j:hunter2@127.0.0.1:{unheard.getsockname()[1]}")
    assert "hunter2" not in str(raised.value)


def test_temporalmemai(ledger, stores):
    assert [
        ledger.import_store(stores / f"temporalmem-{r}.db").imported
        for r in ("early", "late", "late")
    ] == [3, 1, 0]
    facts = {fact.text: fact for fact in ledger.scope("ana").facts(status="any")}
    assert [facts[text].status for text in ("Lives in Riga", "Lives in Ghent", "Likes tea")] == [
        "superseded",
        "active",
        "ended",
    ]
    [(start, end)] = facts["Is in Oslo"].periods
    assert (round((end - start).total_seconds()), facts["Likes tea"].confidence) == (7200, 0.8)


def test_the_mcp_memory_file(ledger, tmp_path):
    def run(*observations):
        rows = [
            {"type": "entity", "name": "Ana", "entityType": "person", "observations": observations},
            {"type": "relation", "from": "Ana", "to": "Nobody", "relationType": "knows"},
            {"type": "relation", "from": "Ana", "relationType": "knows"},
        ]
        (tmp_path / "memory.json").write_text("\n".join(map(json.dumps, rows)))
        report = ledger.import_store(tmp_path / "memory.json", scope="s")
        return report.imported, report.already, len(report.skipped)

    assert run("Likes tea", "Likes jam") == (4, 0, 1)
    ledger.scope("s").retract(ledger.scope("s").find("jam"))
    assert run("Likes jam") == (0, 3, 1)
    assert texts(ledger, "s") == ["Ana IS_A person", "Ana knows Nobody"]
    assert [run("Likes tea"), run("Likes tea")] == [(1, 2, 1), (0, 3, 1)]
    assert "Likes tea" in texts(ledger, "s")
    (tmp_path / "other.json").write_text('{"type": "entity", "name": "Bo", "entityType": "dog"}')
    with pytest.raises(InvalidInput, match="another MCP file"):
        ledger.import_store(tmp_path / "other.json", scope="s")


def test_a_repository_of_markdown_commit_by_commit(ledger, tmp_path):
    def commit(message, text):
        (tmp_path / "memories" / "people" / "ana.md").write_text(text)
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "-m", message)

    git(tmp_path, "init")
    (tmp_path / "memories" / "people").mkdir(parents=True)
    (tmp_path / "index.md").write_text("- Ana")
    core = "# Ana\n\n## Core [ALWAYS_LOAD]\n- Role: {}\n- Born in\n  Riga\n\n## Notes\n"
    commit("Meet Ana", core.format("chemist") + "- Owns a canoe\n")
    assert ledger.import_store(tmp_path, scope="s").skipped[0].record.startswith("index.md")
    commit("A new job", core.format("head of the laboratory") + "Keeps bees.\n")
    assert ledger.import_store(tmp_path, scope="s").scopes == {"s": 1}
    memory = ledger.scope("s")
    assert texts(ledger, "s", where={"pinned": True}) == [
        "Born in Riga",
        "Role: head of the laboratory",
    ]
    found = memory.diff(1)
    assert [(s.old.text, s.new.predicate) for s in found.supersessions] == [
        ("Role: chemist", "Core")
    ]
    assert {(c.actor, c.message, bool(c.inferred)) for c in found.invalidated} == {
        ("Reviewer", "A new job", True)
    }
    assert texts(ledger, "s", predicate="Notes") == ["Keeps bees."]

    git(tmp_path, "reset", "--hard", "HEAD~")
    (tmp_path / "zoo").mkdir()
    (tmp_path / "zoo" / "ana.md").write_text("- An otter")
    commit(
        "Again", core.format("chemist").replace("Notes", "Notes [ALWAYS_LOAD]") + "- Owns a canoe\n"
    )
    ledger.import_store(tmp_path, scope="s")
    assert "Keeps bees." in texts(ledger, "s", status="ended")
    assert texts(ledger, "s", predicate="Notes", where={"pinned": True}) == ["Owns a canoe"]
    assert texts(ledger, "s", subject="zoo/ana") == ["An otter"]


def chatgpt(*more):
    def node(parent, role, parts, at=None, **extra):
        message = {"author": {"role": role}, "content": {"parts": parts}, "create_time": at}
        return {"parent": parent, "message": message | extra}

    mapping = {
        "root": {"parent": None, "message": None},
        "hidden": node(
            "root", "user", ["about me"], metadata={"is_visually_hidden_from_conversation": True}
        ),
        "draft": node("hidden", "user", ["a typo"], 1_700_000_000.5),
        "ask": node("hidden", "user", [{"asset": "image"}, "Ana has a cat"], 1_700_000_010),
        "tool": node("ask", "tool", ["42"]),
        "nul": node("tool", "assistant", ["a\0b"]),
        "reply": node("nul", "assistant", ["Nice"], 1_700_000_020),
    }
    mapping |= {text: node("reply", "user", [text], 1_700_000_030) for text in more}
    return json.dumps([{"id": "c1", "title": "Pets", "mapping": mapping}])


def test_a_chatgpt_export_and_a_later_one(ledger, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("conversations.json", chatgpt())
    report = ledger.import_store(tmp_path / "export.zip", scope="s")
    assert (report.imported, len({skipped.reason for skipped in report.skipped})) == (2, 4)
    [commit] = ledger.scope("s").commits()
    assert (commit.step, commit.recorded_at.timestamp()) == ("Pets", 1_700_000_020)
    assert [(w.fact.text, w.said_at.timestamp()) for w in commit.writes] == [
        ("Ana has a cat", 1_700_000_010),
        ("Nice", 1_700_000_020),
    ]
    (tmp_path / "conversations.json").write_text(chatgpt("And a dog"))
    again = ledger.import_store(tmp_path, scope="s")
    assert (again.imported, again.already, len(ledger.scope("s").log())) == (1, 2, 3)
    [edited] = json.loads(chatgpt("And a dog"))
    edited["mapping"]["draft"]["message"]["create_time"] = 1_700_000_040
    (tmp_path / "conversations.json").write_text(json.dumps([edited | {"current_node": "draft"}]))
    ledger.import_store(tmp_path, scope="s")
    assert texts(ledger, "s") == ["a typo"]


HI = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
CLAUDE = {
    "uuid": "c",
    "chat_messages": [
        {"sender": "human", "text": "Hi"},
        {"sender": "assistant", "content": [{"type": "text", "text": "Hello"}]},
    ],
}


@pytest.mark.parametrize(
    ("kind", "rows", "times"),
    [
        ("claude", [[CLAUDE]], 1),
        ("claude", [{"conversations": [CLAUDE]}], 1),
        (
            "sharegpt",
            [
                [
                    {
                        "conversations": [
                            {"from": "human", "value": "Hi"},
                            {"from": "gpt", "value": "Hello"},
                        ]
                    }
                ]
                * 2
            ],
            2,
        ),
        ("openai", [HI], 1),
        ("openai", HI, 1),
        ("openai", [{"messages": HI}, {"messages": HI}, {"other": 1}], 2),
    ],
)
def test_other_conversations(ledger, tmp_path, kind, rows, times):
    (tmp_path / "chats").write_text("\n".join(map(json.dumps, rows)))
    first, second = (ledger.import_store(tmp_path / "chats", scope="s") for _ in range(2))
    assert (first.store, first.imported, second.already) == (kind, 2 * times, 2 * times)
    assert texts(ledger, "s", subject="user") == ["Hi"] * times


def test_imported_conversations_can_be_queued_for_the_model(private, hosted, tmp_path):
    (tmp_path / "chats").write_text(chatgpt())
    hosted.script = [
        [
            {
                "op": "new",
                "quote": "has a cat",
                "subject": "Ana",
                "predicate": "OWNS",
                "object": "cat",
            }
        ]
    ]
    with Ledger.open(private.url, extractor="small") as ledger:
        for extract in (False, True, True):
            ledger.import_store(tmp_path / "chats", scope="s", extract=extract)
        ledger.catch_up()
        [fact] = ledger.scope("s").facts(predicate="OWNS")
    assert fact.periods[0].valid_from.timestamp() == 1_700_000_010


def test_the_outside_exports(ledger, data):
    reports = [
        ledger.import_store(file, scope=file.name) for file in sorted(data.glob("exports/*/*.json"))
    ]
    assert reports and all(report.imported and not report.skipped for report in reports)


def test_what_cannot_be_imported_says_why(cli, stores, tmp_path):
    for arguments, said in [
        ([stores / "mem0-late" / "history.db"], "whose each memory is"),
        ([tmp_path], "holds no store"),
        (["missing"], "cannot read"),
        (["https://example.invalid"], "starts with bolt://"),
        ([stores / "mem0-late", "--history", stores / "temporalmem-late.db"], "not mem0's history"),
    ]:
        done = cli("import", *arguments)
        assert (done.status, said in done.err) == (2, True), done.err


@pytest.mark.slow
def test_a_target_is_inspected_and_leaves_nothing_behind(cli, private, stores, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    target = "--target", stores / "graphiti-late.kuzu", "--scope", "hr"
    done = cli("diff", "--step", "reorg", "--json", *target)
    assert "supersessions are inferred" in done.err
    old = json.loads(done.out)["supersessions"][0]["old"]
    assert "inferred: the old edge ends" in cli("blame", old["id"][:8], *target).out
    assert "from mem0" in cli("scopes", "--target", stores / "mem0-late").out
    assert private.ledger.scopes() == []


@pytest.mark.parametrize("changed", [0, 1])
def test_one_of_two_mem0_memories_with_the_same_text_changes(ledger, tmp_path, changed):
    rows = [
        {"id": n, "memory": "Likes tea", "user_id": "u", "created_at": "2024-01-01"} for n in "ab"
    ]
    for more in (
        {},
        {"memory": "Likes jam", "updated_at": "2024-02-01", "expiration_date": "9999-12-31"},
    ):
        rows[changed] |= more
        (tmp_path / "all.json").write_text(json.dumps({"results": rows}))
        ledger.import_store(tmp_path / "all.json")
    assert texts(ledger, "u") == ["Likes jam", "Likes tea"]


def test_conversations_that_start_alike_are_kept_apart(ledger, tmp_path):
    for text in ("nuts", "Oslo"):
        (tmp_path / "chat.json").write_text(json.dumps([*HI, {"role": "user", "content": text}]))
        ledger.import_store(tmp_path / "chat.json", scope="s")
    assert texts(ledger, "s", subject="user") == ["Hi", "Hi", "Oslo", "nuts"]


def test_a_mem0_memory_that_was_written_after_it_expired_does_not_hold(ledger, scope, tmp_path):
    row = {"id": "a", "memory": "Sale", "user_id": scope, "created_at": "2024-03-01"}
    (tmp_path / "all.json").write_text(
        json.dumps({"results": [row | {"expiration_date": "2024-01-01"}]})
    )
    ledger.import_store(tmp_path / "all.json")
    assert [fact.status for fact in ledger.scope(scope).facts(status="any")] == ["expired"]
