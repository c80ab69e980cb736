"""An import or a pull never takes part of its input for the whole."""

import json

import pytest
from helpers import git, lives

from everwas import InvalidInput


def chat(question):
    return {"messages": [{"role": "user", "content": question}]}


def test_every_list_of_conversations_in_a_wrapper_is_imported(ledger, memory, scope, tmp_path):
    file = tmp_path / "splits.json"
    file.write_text(json.dumps({"train": [chat("Tea?")], "tags": ["a"], "test": [chat("Milk?")]}))

    assert ledger.import_store(file, scope=scope).imported == 2
    assert {fact.text for fact in memory.facts()} == {"Tea?", "Milk?"}


def test_mem0_metadata_may_have_the_names_of_mem0s_own_fields(ledger, memory, scope, tmp_path):
    own = {"score": 7, "id": "ticket-1", "memory": "long-term"}
    row = {"id": "m1", "memory": "Likes tea", "score": 0.3, "user_id": "ana", "metadata": own}
    file = tmp_path / "mem0.json"
    file.write_text(json.dumps({"results": [row]}))

    ledger.import_store(file, scope=scope)

    [fact] = memory.facts()
    assert (fact.text, fact.metadata) == ("Likes tea", own | {"user_id": "ana", "mem0_id": "m1"})


@pytest.mark.parametrize("damage", ["missing", "garbled"])
def test_a_page_that_git_cannot_read_is_not_taken_for_a_deleted_one(memory, tmp_path, damage):
    lives(memory, "Bern", 1)
    folder = memory.export(tmp_path / "export").path
    [page] = folder.glob("subjects/ana-*.md")
    page.write_text(page.read_text() + "- **LIKES** tea\n")
    git(folder, "commit", "-am", "Add a fact")
    blob = git(folder, "rev-parse", f"HEAD:subjects/{page.name}").strip()
    stored = folder / ".git" / "objects" / blob[:2] / blob[2:]
    stored.unlink()
    if damage == "garbled":
        stored.write_bytes(b"not zlib")

    with pytest.raises(InvalidInput, match=f"cannot read subjects/{page.name}"):
        memory.pull(folder)
    assert [fact.object for fact in memory.facts()] == ["Bern"]


def edit_both_periods(memory, tmp_path, first, second):
    """Export a fact that has two periods, and commit an addition to each of its lines."""
    for city, day in (("Bern", 1), ("Rome", 5), ("Bern", 9)):
        lives(memory, city, day)
    folder = memory.export(tmp_path / "export").path
    [page] = folder.glob("subjects/ana-*.md")
    additions = iter([first, second])
    lines = page.read_text().splitlines()
    page.write_text("\n".join(f"{x} · {next(additions)}" if "Bern" in x else x for x in lines))
    git(folder, "commit", "-am", "Add details")
    return folder


def test_changes_on_several_lines_of_one_fact_are_all_recorded(memory, tmp_path):
    memory.pull(edit_both_periods(memory, tmp_path, "confidence 0.5", "type preference"))

    [fact] = memory.facts()
    assert (fact.object, fact.confidence, fact.type) == ("Bern", 0.5, "preference")


def test_lines_of_one_fact_that_disagree_are_refused(memory, tmp_path):
    folder = edit_both_periods(memory, tmp_path, "confidence 0.5", "confidence 0.9")

    with pytest.raises(InvalidInput, match="another line gives this fact a different confidence"):
        memory.pull(folder)
    assert memory.head() == 3
