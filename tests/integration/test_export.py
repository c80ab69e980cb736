"""The Git export, read with real git."""

import hashlib
import json
import unicodedata

import pytest
from helpers import git, lives
from markdown_it import MarkdownIt

from everwas import Conflict, InvalidInput, NotFound, verify_export
from everwas.projections.git.format import pages


@pytest.fixture
def story(ledger, scope):
    first, second = (ledger.scope(scope, actor=name) for name in ("first-agent", "second-agent"))
    lives(first, "Bern", 1, step="one", source="I live in Bern")
    first.remember("The office is closed on Fridays")
    lives(second, "Oslo", 9, step="three", source="I moved\nto Oslo", message="Moved")
    return first


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def page(folder, name):
    return next((folder / "subjects").glob(f"{name}-*.md"))


def test_each_commit_keeps_its_actor_time_and_source(story, tmp_path):
    done = story.export(tmp_path)
    assert (done.head, done.added) == (3, 3)
    git(tmp_path, "fsck", "--strict")
    assert git(tmp_path, "status", "--porcelain") == ""
    listed = git(
        tmp_path, "log", "--reverse", "--format=%an %at %(trailers:key=Everwas-Hash,valueonly)"
    )
    assert listed.split() == [
        word
        for c in story.commits()
        for word in (c.actor, str(int(c.recorded_at.timestamp())), c.hash)
    ]
    assert "[three] Moved\n\n> I moved\n> to Oslo" in git(tmp_path, "log", "-1", "--format=%B")


def test_plain_git_tells_the_story(story, tmp_path):
    story.export(tmp_path)
    patch = git(tmp_path, "log", "-p", "-1")
    assert "+- **LIVES_IN** Bern · from 2020-01-02 to 2020-01-10, then superseded" in patch
    assert '"record"' not in patch
    blamed = git(tmp_path, "blame", page(tmp_path, "ana")).splitlines()
    assert "second-agent" in next(line for line in blamed if "Oslo" in line)
    assert f"[Ana](subjects/{page(tmp_path, 'ana').name})" in (tmp_path / "index.md").read_text()
    assert "closed on Fridays" in page(tmp_path, "no-subject").read_text()
    assert "I live in Bern" in next((tmp_path / "timeline").iterdir()).read_text()


def test_it_is_the_same_in_one_go_or_several_whatever_the_git_settings(
    story, tmp_path, monkeypatch
):
    story.export(tmp_path / "whole")
    (tmp_path / ".gitconfig").write_text("[core]\nautocrlf=true\n[init]\ndefaultBranch=x\n")
    with monkeypatch.context() as patch:
        for name in ("HOME", "GIT_DIR", "GIT_INDEX_FILE"):
            patch.setenv(name, str(tmp_path))
        added = [story.export(tmp_path / "steps", as_of=seq).added for seq in (1, 3, 3)]
    assert added == [1, 2, 0]
    assert git(tmp_path / "whole", "rev-parse", "main") == git(
        tmp_path / "steps", "rev-parse", "main"
    )
    assert files(tmp_path / "whole") == files(tmp_path / "steps")


def test_a_snapshot_holds_nothing_learned_later(story, tmp_path):
    assert story.export(tmp_path, as_of="one").head == 1
    everything = git(tmp_path, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    assert not any("Oslo" in git(tmp_path, "cat-file", "-p", name) for name in everything.split())
    assert verify_export(tmp_path).hash == story.commits()[0].hash
    with pytest.raises(NotFound, match="no commits"):
        story.export(tmp_path / "none", as_of=0)


def test_a_clone_verifies_and_a_commit_file_hashes_to_its_commit(story, tmp_path):
    story.export(tmp_path / "a")
    git(tmp_path, "-c", "core.autocrlf=true", "clone", "-q", "a", "b")
    assert verify_export(tmp_path / "b") == story.verify()
    last = max((tmp_path / "b").glob("verify/*/*.commit"))
    assert hashlib.sha256(last.read_bytes()).hexdigest() == story.verify().hash


@pytest.mark.parametrize(
    ("pattern", "old", "new", "problem"),
    [
        ("verify/*/*2.commit", "first-agent", "other-agent", "#2 does not match"),
        ("verify/*/*3.commit", "second-agent", "other-agent", "#3 does not match"),
        ("verify/*/*2.commit", '"seq":2', '"seq":"2"', "cannot be read"),
        ("verify/*/*2.commit", ":", ": ", "cannot be read"),
        ("verify/*/*1.content", "Bern", "Bonn", "altered"),
        ("verify/*/*1.content", '"salt":"', '"salt":"zz', "altered"),
        ("verify/*/*2.commit", None, None, "#2 is missing"),
        ("verify/*/*3.commit", None, None, "not what the commits say"),
        ("verify/*/*.commit", None, None, "no commits"),
        ("verify/*/*3.content", None, None, "cannot be read"),
        ("subjects/ana-*", "Oslo", "Orly", "not what the commits say"),
        ("timeline/*", None, None, "not what the commits say"),
    ],
)
def test_a_changed_export_does_not_verify(story, tmp_path, pattern, old, new, problem):
    story.export(tmp_path)
    for path in list(tmp_path.glob(pattern)):
        path.write_text(path.read_text().replace(old, new)) if old else path.unlink()
    found = verify_export(tmp_path)
    assert not found.ok
    assert problem in found.problem


def test_an_added_page_does_not_verify_and_another_folder_is_no_export(story, tmp_path):
    story.export(tmp_path)
    (tmp_path / "subjects" / "bo.md").write_text("# Bo\n")
    assert "subjects/bo.md comes from no commit" in verify_export(tmp_path).problem
    with pytest.raises(InvalidInput, match="not an everwas export"):
        verify_export(tmp_path / "subjects")


def edit(folder):
    page(folder, "ana").write_text("mine")


def squat(folder):
    (folder / "subjects" / f"no-subject-{hashlib.sha256().hexdigest()[:6]}.md").write_text("mine")
    (folder / ".gitignore").write_text("no-subject*")


@pytest.mark.parametrize(
    "meddle",
    [
        edit,
        squat,
        lambda folder: (edit(folder), git(folder, "commit", "-am", "mine")),
        lambda folder: (edit(folder), git(folder, "commit", "-a", "--amend", "--no-edit")),
        lambda folder: git(folder, "switch", "-c", "review"),
    ],
    ids=["edit", "ignored file", "commit", "amend", "branch"],
)
def test_it_never_overwrites_someone_elses_work(story, tmp_path, meddle):
    story.export(tmp_path, as_of=1)
    meddle(tmp_path)
    before = files(tmp_path), git(tmp_path, "for-each-ref")
    with pytest.raises(Conflict, match="nothing was changed"):
        story.export(tmp_path)
    assert (files(tmp_path), git(tmp_path, "for-each-ref")) == before


def test_it_leaves_other_folders_and_histories_alone(story, ledger, scope, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for prepare in (
        lambda: None,
        lambda: git(tmp_path, "init"),
        lambda: git(tmp_path, "commit", "--allow-empty", "-m", "x"),
    ):
        prepare()
        before = sorted(tmp_path.rglob("*"))
        with pytest.raises(Conflict):
            story.export(tmp_path)
        assert sorted(tmp_path.rglob("*")) == before
    with pytest.raises(InvalidInput, match="cannot export"):
        story.export(tmp_path / "notes.txt")

    story.export(tmp_path / "inner")
    other = ledger.scope(scope + "-other")
    [other.remember(object=n) for n in range(4)]
    with pytest.raises(Conflict, match="another history"):
        other.export(tmp_path / "inner")
    with pytest.raises(Conflict, match="already goes up to #3"):
        story.export(tmp_path / "inner", as_of=2)
    assert git(tmp_path, "rev-list", "--count", "HEAD") == "1\n"


@pytest.mark.parametrize("lost", ["index.md", "verify/0000/0000001.commit"])
def test_a_damaged_export_is_not_called_current(story, tmp_path, lost):
    story.export(tmp_path)
    (tmp_path / lost).unlink()
    as_everwas = "-c", "user.name=everwas", "-c", "user.email="
    git(tmp_path, *as_everwas, "commit", "-a", "--amend", "--no-edit")
    with pytest.raises(Conflict, match=lost):
        story.export(tmp_path)


@pytest.mark.parametrize("before", [0, 1])
def test_an_export_that_was_cut_short_is_finished_by_the_next(story, tmp_path, monkeypatch, before):
    def interrupt(*_):
        page(tmp_path, "no-subject").unlink()
        raise KeyboardInterrupt

    if before:
        story.export(tmp_path, as_of=before)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("everwas.projections.git.checkout.Checkout._arrive", interrupt)
        story.export(tmp_path)
    written = page(tmp_path, "ana").read_text()
    edit(tmp_path)
    with pytest.raises(Conflict):
        story.export(tmp_path)
    page(tmp_path, "ana").write_text(written)
    assert story.export(tmp_path).head == 3
    assert (verify_export(tmp_path).ok, git(tmp_path, "status", "--porcelain")) == (True, "")


def test_a_reviewers_own_notes_may_stay(story, tmp_path):
    story.export(tmp_path, as_of=1)
    (tmp_path / "notes.txt").write_text("mine")
    assert story.export(tmp_path).added == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_awkward_subjects_get_safe_files_of_their_own(memory, tmp_path):
    subjects = ["Ana", "ana", "a", "a/b", "..", ".git", "CON", "index", "北京", "x" * 400, "Zoë"]
    for subject in [*subjects, unicodedata.normalize("NFD", "Zoë")]:
        memory.remember(subject=subject, predicate="is", object=1)
    memory.export(tmp_path / "out")
    git(tmp_path / "out", "fsck", "--strict")
    names = [path.name for path in (tmp_path / "out" / "subjects").iterdir()]
    assert len({name.lower() for name in names}) == len(subjects)
    assert all(name.isascii() and len(name) < 60 and name[0].isalnum() for name in names)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_what_people_said_stays_text(ledger, scope, tmp_path):
    nasty = "<b>x</b> [l](//e) ![i](u) *a* _b_ `c` &amp; \\\n\n# h\n\nEverwas-Seq: 9\n\x1b[2J"
    memory = ledger.scope(scope + nasty, actor="Eve <e@x> 0 +0000\ncommitter")
    memory.remember(
        nasty,
        **dict.fromkeys(
            ["subject", "predicate", "object", "step", "source", "message", "type"], nasty
        ),
    )
    memory.remember("1. not a list")
    memory.export(tmp_path)
    git(tmp_path, "fsck", "--strict")
    assert git(tmp_path, "log", "--format=%(trailers:key=Everwas-Seq,valueonly)").split() == [
        "2",
        "1",
    ]
    assert "\x1b" not in git(tmp_path, "log", "-p")
    for path in tmp_path.rglob("*.md"):
        html = MarkdownIt().render(path.read_text())
        assert not any(
            tag in html for tag in ("<b>", "<img", "<em>", "<ol", 'href="//e', "<code>c<")
        )
        assert html.count("<h1>") == 1
    assert "&lt;b&gt;x&lt;/b&gt; [l](//e) ![i](u) *a* _b_ `c` &amp;amp;" in MarkdownIt().render(
        page(tmp_path, "b-x").read_text()
    )
    assert verify_export(tmp_path).ok


def test_a_commit_from_before_1970_passes_fsck(memory, tmp_path):
    (tmp_path / "old").write_text(json.dumps({"recorded_at": "1931-05-01", "text": "It opened"}))
    memory.import_file(tmp_path / "old")
    memory.export(tmp_path / "out")
    git(tmp_path / "out", "fsck", "--strict")
    assert "1931-05-01" in (tmp_path / "out" / "timeline" / "1931-05.md").read_text()
    assert "Imported on" in (tmp_path / "out" / "index.md").read_text()


def test_full_pages_and_folders_go_on_in_new_ones(memory, tmp_path, monkeypatch):
    for name, limit in {
        "_FACTS_A_PAGE": 2,
        "_PERIODS_A_FACT": 2,
        "_PAGES_A_FOLDER": 3,
        "_TIMELINE_CHARS": 600,
    }.items():
        monkeypatch.setattr(pages, name, limit)
    for n in range(18):
        lives(memory, n % 2 if n < 8 else n, n)
    memory.export(tmp_path, as_of=11)
    memory.export(tmp_path)
    written = {name: text.decode() for name, text in files(tmp_path).items()}
    subjects = "".join(text for name, text in written.items() if name.startswith("subjects"))
    assert all(fact.short_id in subjects for fact in memory.facts(status="any"))
    assert "has 2 earlier periods" in subjects
    assert "(subjects/2/index.md)" in written["index.md"]
    assert "[Ana (page 6)](ana-" in written["subjects/2/index.md"]
    assert len(list((tmp_path / "timeline").iterdir())) > 3
    assert verify_export(tmp_path).ok
