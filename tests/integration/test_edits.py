"""People edit the Markdown of an export, and a pull records what they meant."""

import pytest
from helpers import git, lives, objects, timeline

from everwas import Conflict, InvalidInput, verify_export


@pytest.fixture
def folder(memory, tmp_path):
    lives(memory, "Bern", 1)
    lives(memory, "Rome", 10, text="Ana moved", confidence=0.5)
    memory.remember("She likes *tea*", subject="Ana")
    memory.export(tmp_path / "export")
    return tmp_path / "export"


def edit(folder, old, new, message="Mend it"):
    [page] = folder.glob("subjects/ana-*.md")
    text = page.read_text()
    assert old in text
    page.write_text(text.replace(old, new))
    git(folder, "commit", "-am", message)


def line_with(folder, words):
    [page] = folder.glob("subjects/ana-*.md")
    return next(line for line in page.read_text().splitlines(True) if words in line)


def cities(memory):
    return timeline(memory, predicate="LIVES_IN")


def test_an_edit_is_a_correction_by_the_git_author_and_the_export_goes_on(memory, folder):
    edit(folder, "Rome", "Roma", "Local spelling")
    with pytest.raises(Conflict, match="pull first"):
        memory.export(folder)
    assert memory.pull(folder, dry_run=True).edits
    assert memory.head() == 3

    [commit] = memory.pull(folder).edits
    [write] = commit.writes
    assert (commit.actor, commit.message, write.op) == ("Reviewer", "Local spelling", "correct")
    assert "now: **LIVES_IN** Roma" in write.source
    assert cities(memory) == {"Bern": [(1, 10)], "Roma": [(10, None)]}
    assert memory.facts(object="Roma")[0].confidence == 0.5
    assert memory.pull(folder).edits == []

    edit(folder, "Roma", "Rom")
    memory.pull(folder)
    assert cities(memory) == {"Bern": [(1, 10)], "Rom": [(10, None)]}
    assert memory.export(folder).added == 2
    assert verify_export(folder) == memory.verify()
    assert git(folder, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "from 2020-01-11 ·",
            "from 2020-01-11 to 2020-01-21 ·",
            {"Bern": [(1, 10)], "Rome": [(10, 20)]},
        ),
        ("from 2020-01-11 ·", "from 2020-01-06 ·", {"Bern": [(1, 5)], "Rome": [(5, None)]}),
        ("from 2020-01-11 ·", "from 2020-01-16 ·", {"Bern": [(1, 15)], "Rome": [(15, None)]}),
        (
            "Rome · “Ana moved” · from 2020-01-11",
            "Riga · from 2020-01-06",
            {"Bern": [(1, 5)], "Riga": [(5, None)]},
        ),
        (None, "", {"Bern": [(1, None)]}),
    ],
)
def test_dates_and_deletions(memory, folder, old, new, expected):
    edit(folder, old or line_with(folder, "Rome"), new)
    memory.pull(folder)
    assert cities(memory) == expected


def test_wording_new_lines_and_new_pages(memory, folder):
    edit(folder, "“Ana moved”", '"Ana has moved"')
    edit(folder, "confidence 0.5", "confidence 0.9 · type profile_fact")
    edit(folder, "\\*tea\\*", "coffee")
    edit(folder, "# Ana\n", "# Ana\n- **AGE** 41 · from 2020-01-01\n- She has a cat\n")
    (folder / "subjects" / "bo.md").write_text('# Bo\r\n\r\n* **AGE** "7"\r\n')
    (folder / "NOTES.txt").write_text("mine")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add Bo")
    assert len(memory.pull(folder).edits) == 5
    [rome] = memory.facts(object="Rome")
    assert (rome.text, rome.confidence, rome.type) == ("Ana has moved", 0.9, "profile_fact")
    assert [fact.object for fact in memory.facts(predicate="AGE")] == [41, "7"]
    texts = [fact.text for fact in memory.facts(subject="Ana") if not fact.predicate]
    assert texts == ["She likes coffee", "She has a cat"]
    memory.export(folder)
    assert verify_export(folder).ok
    assert (folder / "NOTES.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "bad",
    [
        "just prose",
        "- **AGE**",
        "- **AGE** 3 · from yesteryear",
        "- x · soon",
        "- x · confidence 7",
    ],
)
def test_a_line_that_cannot_be_read_is_named_and_nothing_is_stored(memory, folder, bad):
    edit(folder, "Bern", "Berne")
    edit(folder, "# Ana\n\n", f"# Ana\n\n{bad}\n")
    with pytest.raises(InvalidInput, match=r"^subjects/ana-\w+\.md:3: "):
        memory.pull(folder)
    assert memory.head() == 3
    edit(folder, bad, "- mended")
    memory.pull(folder)
    assert memory.find("mended") and "Berne" in cities(memory)


@pytest.mark.parametrize(("resolve", "city"), [("ours", "Oslo"), ("theirs", "Roma")])
def test_a_clash_with_a_newer_commit_is_a_conflict(memory, folder, resolve, city):
    edit(folder, "Rome", "Roma")
    edit(folder, "She likes", "She loves")
    lives(memory, "Oslo", 20)
    with pytest.raises(Conflict, match="LIVES_IN"):
        memory.pull(folder)
    assert (memory.head(), len(memory.branches(closed=True))) == (4, 1)
    memory.pull(folder, resolve=resolve)
    assert objects(memory.facts(predicate="LIVES_IN")) == [city]
    assert memory.blame(memory.find("loves"))[0].actor == "Reviewer"
    memory.export(folder)
    assert verify_export(folder).ok


def test_an_edit_pushed_to_a_remote_reaches_every_database_once(memory, scope, private, tmp_path):
    git(tmp_path, "init", "--bare", "-b", "main", "remote.git")
    remote, work = tmp_path / "remote.git", tmp_path / "work"
    lives(memory, "Rome", 10)
    memory.push(remote)
    git(tmp_path, "clone", "remote.git", "work")
    edit(work, "Rome", "Roma")
    git(work, "push")
    memory.remember("unrelated")
    with pytest.raises(Conflict, match="pull first"):
        memory.push(remote)
    memory.pull(remote)
    memory.push(remote)
    git(work, "pull", "--ff-only")
    assert verify_export(work) == memory.verify()
    private.ledger.clone(work)
    assert private.ledger.scope(scope).pull(remote).edits == []
    assert private.ledger.scope(scope).branches(closed=True) == memory.branches(closed=True)


def test_what_is_not_read_is_noted(memory, folder):
    (folder / "index.md").write_text("mine")
    git(folder, "commit", "-am", "Tidy")
    next(folder.glob("subjects/*.md")).write_text("# Ana\n")
    notes = memory.pull(folder).notes
    assert ["not committed" in notes[0], "index.md" in notes[1]] == [True, True]
    assert len(memory.facts()) == 2


def test_a_persons_git_pull_is_not_taken_for_an_edit(memory, tmp_path):
    git(tmp_path, "init", "--bare", "-b", "main", "remote.git")
    remote, work = tmp_path / "remote.git", tmp_path / "work"
    lives(memory, "Rome", 10)
    memory.push(remote)
    git(tmp_path, "clone", "remote.git", "work")
    edit(work, "Rome", "Roma")
    memory.remember("meanwhile")
    memory.push(remote)
    git(work, "pull", "--no-rebase", "--no-edit")
    git(work, "push")
    assert [write.op for write in memory.pull(remote).edits[0].writes] == ["correct"]
    assert memory.push(remote).added == 1


def test_a_second_pull_still_sees_what_the_pages_never_showed(memory, folder):
    memory.correct(memory.find("Rome"), "the ledger's words", object="Rome")
    edit(folder, "She likes", "She loves")
    memory.pull(folder)
    edit(folder, "She loves", "She adores")
    memory.pull(folder)
    edit(folder, "Ana moved", "a person's words")
    with pytest.raises(Conflict):
        memory.pull(folder)
    memory.pull(folder, resolve="theirs")
    assert {fact.text for fact in memory.facts()} == {"a person's words", "She adores *tea*"}


def test_an_edit_finds_its_line_though_an_earlier_edit_moved_its_dates(memory, folder):
    edit(folder, line_with(folder, "Rome"), "")
    edit(folder, "Bern", "Berne")
    assert memory.pull(folder).notes == []
    assert cities(memory) == {"Berne": [(1, None)]}
