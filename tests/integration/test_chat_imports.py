"""Exports of conversations: their trees, markers, wrappings, and later versions."""

import io
import json
import zipfile

import pytest

from everwas import InvalidInput
from everwas.workers.importers.chats import conversations as chats

ROOT = "00000000-0000-4000-8000-000000000000"


@pytest.fixture
def load(ledger, scope, tmp_path):
    def load(content, name="chats.json"):
        saved = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(saved.encode() if isinstance(saved, str) else saved)
        return ledger.import_store(tmp_path / name, scope=scope)

    return load


def said(memory, **filters):
    facts = sorted(memory.facts(**filters), key=lambda fact: (fact.object["turn"], fact.text))
    return [fact.text for fact in facts]


def claude(*messages, **more):
    """Each message is its text, which is also its id, its parent, and perhaps other fields."""
    listed = [
        {"uuid": text, "text": text, "parent_message_uuid": parent}
        | {"sender": "assistant" if text.startswith("A") else "human"}
        | {"created_at": f"2025-01-01T00:00:{n:02}Z", **dict(*fields)}
        for n, (text, parent, *fields) in enumerate(messages)
    ]
    return [{"uuid": "chat", "name": "Goats", "chat_messages": listed, **more}]


def sharegpt(*texts, **more):
    turns = [{"from": ("human", "gpt")[n % 2], "value": text} for n, text in enumerate(texts)]
    return {"conversations": turns, **more}


def zipped(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


TREE = ("Q1", ROOT), ("A1", "Q1"), ("Q2", "A1"), ("A2", "Q2"), ("Q2b", "A1"), ("A2b", "Q2b")


@pytest.mark.parametrize(
    ("export", "expected"),
    [
        (claude(*TREE), "Q1 A1 Q2b A2b"),
        (claude(*TREE, current_leaf_message_uuid="A2"), "Q1 A1 Q2 A2"),
        (claude(*TREE, ("Q3", "A2")), "Q1 A1 Q2 A2 Q3"),
        (claude(*TREE, ("Q1b", ROOT)), "Q1b"),
        (claude(("Q1", None), ("A1", "Q1"), ("Q1b", None)), "Q1b"),
        (claude(("Q1", ROOT), ("A1", ROOT), ("Q2", ROOT)), "Q1 A1 Q2"),
        (claude(("Q1", ROOT), ("A1", "Q1"), ("A2", "missing"), ("Q3", "A2")), "Q1 A1 A2 Q3"),
        (claude(("Q1", "A1"), ("A1", "Q1")), "Q1 A1"),
    ],
)
def test_of_claudes_tree_only_the_last_path_is_imported(memory, load, export, expected):
    report = load(export)
    assert said(memory) == expected.split()
    assert report.imported + len(report.skipped) == len(export[0]["chat_messages"])


def test_a_later_export_ends_what_was_edited_away_and_an_older_one_changes_nothing(memory, load):
    load(claude(*TREE[:4]))
    report = load(claude(*TREE))
    assert (report.imported, report.already) == (2, 2)
    assert said(memory, status="any") == ["Q1", "A1", "Q2", "A2", "Q2b", "A2b"]
    assert load(claude(*TREE[:4])).imported == load(claude(*TREE)).imported == 0
    assert said(memory) == ["Q1", "A1", "Q2b", "A2b"]
    load(claude(*TREE, ("Q3", "A2")))
    assert said(memory) == ["Q1", "A1", "Q2", "A2", "Q3"]


def test_an_attachments_text_is_a_message_that_the_chat_model_does_not_read(memory, load):
    files = [{"file_name": "cv.txt", "extracted_content": "I am ill today"}, {"file_name": "a.png"}]
    export = claude(("Q1", ROOT, {"attachments": files}), ("A1", "Q1"))
    load(claude(("Q1", ROOT), ("A1", "Q1")))
    report = load(export)
    assert (report.imported, report.already, len(report.skipped)) == (1, 2, 1)
    [fact] = memory.facts(where={"attachment": "cv.txt"})
    assert (fact.text, fact.type) == ("I am ill today", "episodic_event")
    assert memory.commits()[-1].source is None


def test_a_faulty_entry_costs_only_itself(memory, load):
    [chat] = claude(("Q1", ROOT, {"content": [None, {"type": "text", "text": "Q1"}]}))
    chat["name"] = "Goats\0"
    chat["chat_messages"] += [None, 7, {"sender": "human", "text": "x" * 5_000_001}]
    message = {"author": {"role": "user"}, "content": {"parts": [None, "Q2"]}, "metadata": None}
    mapping = {
        "a": None,
        "b": {"parent": "a", "message": message},
        "c": {"parent": "b", "message": 1},
    }
    report = load([None, chat, {"id": "other", "mapping": mapping, "current_node": "c"}, "text"])
    assert (said(memory), len(report.skipped)) == (["Q1", "Q2"], 7)


def test_markers_that_an_earlier_import_kept_go_with_the_next(memory, load, monkeypatch):
    export = claude(("Q1", ROOT), ("A1", "Q1", {"text": "Hourly \ue200cite\ue202turn0news1\ue201"}))
    with monkeypatch.context() as earlier:
        earlier.setattr(chats, "shown_text", lambda text, role: text)
        load(export)
    assert [load(export).imported for _ in range(2)] == [1, 0]
    assert said(memory, status="any") == ["Q1", "Hourly"]


def test_an_export_is_found_in_folders_and_nested_zips(ledger, memory, scope, tmp_path):
    short, long = (json.dumps(claude(*TREE[:n])) for n in (2, 4))
    (tmp_path / "zips").mkdir()
    for n, text in enumerate((short, long.encode("utf-16"))):
        (tmp_path / "zips" / f"part-{n}.zip").write_bytes(zipped(**{"conversations.json": text}))
    (tmp_path / "zips" / "projects.zip").write_bytes(zipped(**{"projects.json": "[]"}))
    inner = zipped(**{"conversations-000.json": long, "upload.zip": "not a zip"})
    (tmp_path / "account.zip").write_bytes(zipped(**{"Activity/Conversations_1.zip": inner}))
    for name in ("zips", "account.zip"):
        assert ledger.import_store(tmp_path / name, scope=scope + name).imported == 4
        assert len(ledger.scope(scope + name).log()) == 4
    (tmp_path / "zips" / "part-2.zip").write_bytes(inner[:50])
    with pytest.raises(InvalidInput, match=r"cannot read .*part-2\.zip"):
        ledger.import_store(tmp_path / "zips", scope=scope)
    assert memory.head() == 0


HI = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


@pytest.mark.parametrize(
    "saved",
    [
        [{"Role": "User", "Content": "Hi"}, {"Role": " ASSISTANT", "Content": "Hello"}],
        [{"speaker": "Human:", "text": "Hi"}, {"speaker": "Claude", "text": "Hello"}],
        sharegpt("Hi", "Hello")["conversations"],
        [sharegpt("Hi", "Hello")["conversations"]],
        {"messages": sharegpt("Hi", "Hello")["conversations"]},
        {"Conversation": HI},
        {"version": 1, "data": [None, {"messages": HI}]},
        [None, *HI],
        [{"exported": "today"}, {"messages": []}, {"messages": HI}],
        [
            HI[0] | {"content": {"type": "text", "text": "Hi"}},
            {"role": "model", "parts": ["Hello"]},
        ],
        [HI[0], HI[1] | {"content": [{"type": "reasoning", "text": "Hm"}, {"text": "Hello"}]}],
        f"{json.dumps(HI[:1])}\r\n{json.dumps(HI[1:])}\r\n",
        json.dumps(HI, indent=2).encode("utf-16"),
    ],
    ids=range(13),
)
def test_chat_files_as_people_save_them(memory, load, saved):
    load(saved)
    assert sorted((f.subject, f.text) for f in memory.facts()) == [
        ("assistant", "Hello"),
        ("user", "Hi"),
    ]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (f"```json\n{json.dumps(HI)}\n```\n", "Markdown fence"),
        (f"// Monday\n{json.dumps(HI)}", "no comments"),
        (str(HI), "double quotes"),
        (json.dumps(HI).replace('"Hi"', '"Hi",'), "trailing comma"),
        ('[{"role": "user", "content": "Zoë"}]'.encode("cp1252"), "not UTF-8"),
    ],
    ids=range(5),
)
def test_a_chat_file_that_is_not_json_is_refused_with_the_cause(load, saved, cause):
    with pytest.raises(InvalidInput, match=f"line 1.*{cause}"):
        load(saved)


def test_a_chat_file_in_another_encoding(cli, memory, scope, tmp_path):
    (tmp_path / "chat").write_bytes('[{"role": "user", "content": "Zoë"}]'.encode("cp1252"))
    assert cli("import", "chat", "--scope", scope, "--encoding", "cp1252").status == 0
    assert said(memory) == ["Zoë"]


def test_a_messages_time_is_read_or_reported(memory, load):
    times = "1 March 2024 10:00", "1709290800", "01/02/2024"
    report = load([HI[0] | {"timestamp": time} for time in times])
    assert [write.said_at.hour for write in memory.commits()[0].writes] == [10, 11, 11]
    assert ["day first or month first" in note for note in report.notes] == [True]


def test_a_history_file_with_chats_as_sources_is_no_chat_file(cli, memory, scope, tmp_path):
    (tmp_path / "rows").write_text(json.dumps([{"text": "Tea", "source": [{"messages": HI}]}]))
    (tmp_path / "more").write_text(json.dumps([{"text": "Jam", "author": "user"}]))
    cli("import", "rows", "--scope", scope)
    cli("import", "more", "--scope", scope, "--keep-unknown")
    assert {(fact.text, fact.object) for fact in memory.facts()} == {("Tea", None), ("Jam", None)}


@pytest.mark.parametrize("ids", [{}, {"id": 7}])
def test_a_longer_version_brings_only_what_is_new(memory, load, ids):
    load([sharegpt("a", "b", **ids)])
    report = load([sharegpt("x"), sharegpt("a", "b", "c", **ids)], "renamed.json")
    assert (report.imported, report.already) == (2, 2)
    assert load([sharegpt("a", "b", "c", "d", **ids)]).imported == 1
    assert load([sharegpt("a", **ids)], "shorter.json").imported == 0
    name = memory.commits()[0].writes[0].fact.object["conversation"]
    turns = {f.object["turn"]: f.text for f in memory.facts() if f.object["conversation"] == name}
    assert (turns, len(memory.facts())) == (dict(enumerate("abcd", 1)), 5)


def test_a_chat_that_is_still_there_is_not_taken_for_the_start_of_another(memory, load):
    load([sharegpt("a", "b")])
    assert load([sharegpt("a", "b", "c"), sharegpt("a", "b")]).imported == 3
    assert load([sharegpt("a", "b", "c", id="other")]).imported == 3


@pytest.mark.parametrize("erased", ["Q1", "A1", "Q2"])
@pytest.mark.parametrize("kind", ["sharegpt", "claude"])
def test_a_longer_version_does_not_bring_back_an_erased_message(memory, load, kind, erased):
    texts = [text for text, _ in TREE[:4]]
    short, long = (
        [sharegpt(*texts[:n])] if kind == "sharegpt" else claude(*TREE[:n]) for n in (3, 4)
    )
    load(short)
    memory.erase(next(fact for fact in memory.facts() if fact.text == erased))
    report = load(long)
    assert (report.imported, "erased" in report.notes[0]) == (1, True)
    assert said(memory) == [text for text in texts if text != erased]
    assert erased not in json.dumps([commit.source for commit in memory.commits()])


def test_a_conversations_id_is_no_digest_of_its_words(ledger, scope, tmp_path):
    (tmp_path / "chat").write_text(json.dumps(HI[:1]))
    for name in "ab":
        ledger.import_store(tmp_path / "chat", scope=scope + name)
    [one], [other] = (ledger.scope(scope + name).facts() for name in "ab")
    assert one.object != other.object


def test_a_clone_knows_what_was_imported_and_a_revert_forgets_it(
    ledger, memory, scope, load, tmp_path
):
    load([sharegpt("a", "b")])
    ledger.clone(memory.export(tmp_path / "export").path, scope=scope + "-copy")
    assert ledger.import_store(tmp_path / "chats.json", scope=scope + "-copy").imported == 0
    memory.revert(1)
    assert load([sharegpt("a", "b", "c")]).imported == 3


def test_a_zip_file_that_is_passed_over_is_named(load):
    inner = zipped(**{"conversations.json": json.dumps(claude(("Q2", ROOT)))})
    files = {"conversations.json": json.dumps(claude(("Q1", ROOT))), "export-2025.zip": inner}
    [note] = load(zipped(**files), "export.zip").notes
    assert "export-2025.zip was not looked into" in note
