"""Exports under other people's Git settings, other formats, leases and interruptions."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import day, git, lives, objects, wait_for

from everwas import InvalidInput, Locked, Unavailable, verify_export
from everwas.ledger.base.disk_cache import DiskCache
from everwas.ledger.format.records import FORMATS
from everwas.projections.git.format import pages


def bare(folder, *options):
    git(folder.parent, "init", "--bare", "-b", "main", *options, folder.name)
    return folder


def configure(monkeypatch, tmp_path, text):
    (tmp_path / "gitconfig").write_text(text)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))


def test_the_wording_of_the_timeline_is_stored_format(memory, tmp_path):
    for n in range(16):
        fact = lives(memory, "Bern", start=2 * n, stop=2 * n + 1).fact
    memory.revert(1, 2, 4, 6, 8, 10, 12, 14)
    memory.retract(fact)
    memory.branch("side").remember("Tea")
    memory.merge("side")
    memory.erase(memory.find("Tea"))
    memory.export(tmp_path)
    told = "".join(page.read_text() for page in sorted(tmp_path.glob("timeline/*.md")))
    for words in (
        r"This reverts \#1..\#2, \#4, \#6, \#8, \#10, \#12 and 1 more.",
        "from 2020-01-31 to 2020-02-01 (and 5 earlier periods) · cause: retract",
        "This merges side.",
        r"- asserted: \[erased\] · from",
        "This erases 1 fact and 0 other texts.",
    ):
        assert words in told
    subjects = git(tmp_path, "log", "--format=%s").splitlines()
    assert subjects[-1] == "[#1] remember Ana --LIVES_IN--> Bern"


def test_facts_with_no_subject_keep_one_page_among_many_subjects(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "DiskCache", lambda size, *rest: DiskCache(2, *rest))
    memory.remember("First")
    with memory.commit() as tx:
        for n in range(10):
            tx.remember("Is here", subject=f"s{n}")
    memory.remember("Last")
    memory.export(tmp_path)
    [page] = tmp_path.glob("subjects/no-subject*")
    assert ["First" in page.read_text(), "Last" in page.read_text()] == [True, True]


def stated_format(folder, commit):
    return json.loads(git(folder, "show", f"{commit}:verify/export.json"))["format"]


def test_the_manifest_states_the_highest_format_so_far(memory, private, tmp_path):
    lives(memory, "Bern")
    memory.branch("early").remember("Tea")
    memory.export(tmp_path / "steps")
    memory.declare("HOME", exclusive=True, aliases=["LIVES_IN"])  # Format 1 cannot hold this.
    lives(memory, "Rome")
    memory.branch("late").remember("Jam")
    for name in ("steps", "once"):
        memory.export(folder := tmp_path / name)
        points = "main~2", "main~1", "main", "early", "late"
        assert [stated_format(folder, point) for point in points] == [1, 2, 2, 1, 2]
        assert verify_export(folder).ok
    assert git(tmp_path / "steps", "rev-parse", "main") == git(folder, "rev-parse", "main")
    assert private.ledger.clone(folder).head == 3


@pytest.mark.parametrize(
    ("stated", "error"),
    [(max(FORMATS) + 1, "needs a newer everwas"), (True, "cannot read"), ("1", "cannot read")],
)
def test_an_export_of_an_unknown_format_is_refused(ledger, memory, tmp_path, stated, error):
    lives(memory, "Bern")
    memory.export(tmp_path)
    (tmp_path / "verify" / "export.json").write_text(json.dumps({"format": stated}))
    git(tmp_path, "commit", "-am", "A later everwas")
    for read in (verify_export, ledger.clone, memory.pull):
        with pytest.raises(InvalidInput, match=error):
            read(tmp_path)


def test_nothing_is_stored_or_sent_under_a_lease_that_has_run_out(private, tmp_path):
    ledger, remote = private.ledger, bare(tmp_path / "remote.git")
    memory, copy = ledger.scope("s"), ledger.scope("copy")
    lives(memory, "Bern")
    memory.export(tmp_path / "export")
    (tmp_path / "rows").write_text('{"text": "a"}')
    (tmp_path / "chat").write_text('{"role": "user", "content": "Hi"}')
    with memory.lock("job", ttl=60):
        private.sql.execute("UPDATE everwas.leases SET expires_at = '2000-01-01'")
        for call in (
            lambda: ledger.clone(tmp_path / "export", scope="copy"),
            lambda: copy.pull(tmp_path / "export"),
            lambda: copy.import_file(tmp_path / "rows"),
            lambda: ledger.import_store(tmp_path / "chat", scope="copy"),
            lambda: memory.push(remote),
            lambda: memory.set_mirror(remote),
            lambda: memory.set_mirror(None),
        ):
            with pytest.raises(Locked, match="run out"):
                call()
    assert (copy.head(), memory.mirror(), git(remote, "for-each-ref")) == (0, None, "")


def test_a_careful_git_configuration_does_not_stop_a_round_trip(
    ledger, memory, scope, tmp_path, monkeypatch
):
    remote = bare(tmp_path / "remote.git")
    configure(
        monkeypatch,
        tmp_path,
        "[safe]\nbareRepository = explicit\n[transfer]\nfsckObjects = true\n"
        "[fetch]\nprune = true\npruneTags = true\n[push]\ndefault = nothing\ngpgSign = true\n"
        "recurseSubmodules = check\n[core]\nautocrlf = true\n[color]\nui = always\n",
    )
    secret = memory.remember("A secret").fact
    memory.tag("v1")
    memory.push(remote)
    memory.erase(secret)
    memory.push(remote.as_uri())
    for n, source in enumerate((remote, remote.as_uri())):
        assert ledger.clone(source, scope=f"{scope}-{n}").head == 2


def test_someone_elses_repository_is_used_if_git_is_told_to_trust_it(memory, tmp_path, monkeypatch):
    lives(memory, "Bern")
    memory.export(folder := tmp_path / "export")
    lives(memory, "Rome")
    # Git's own switch for its tests makes every repository look like another user's.
    (wrapper := tmp_path / "git").write_text(
        f'#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec "{shutil.which("git")}" "$@"\n'
    )
    wrapper.chmod(0o755)
    git(folder, "config", "safe.directory", "*")  # A repository cannot vouch for itself.
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    configure(monkeypatch, tmp_path, "")
    with pytest.raises(Unavailable, match=r"dubious ownership.*safe\.directory"):
        memory.export(folder)
    configure(monkeypatch, tmp_path, f"[safe]\ndirectory = {folder}\n")
    assert (memory.export(folder).added, memory.pull(folder).commits) == (1, 0)


@pytest.mark.parametrize("as_url", [False, True])
def test_a_remote_with_sha256_ids(ledger, memory, scope, tmp_path, as_url):
    folder = bare(tmp_path / "remote.git", "--object-format=sha256")
    remote = folder.as_uri() if as_url else folder
    lives(memory, "Bern", 1)
    memory.tag("v1")
    memory.push(remote)
    git(tmp_path, "clone", "remote.git", "work")
    [page] = tmp_path.glob("work/subjects/*.md")
    page.write_text(page.read_text().replace("Bern", "Berne"))
    git(tmp_path / "work", "commit", "-am", "In French")
    git(tmp_path / "work", "push")
    memory.pull(remote)
    memory.push(remote)
    assert ledger.clone(remote, scope=f"{scope}-copy").tags == ["v1"]
    assert objects(ledger.scope(f"{scope}-copy").facts()) == ["Berne"]


def edited(memory, folder, value, old, new):
    memory.remember(subject="Ana", predicate="HAS", object=value, said_at=day(0))
    memory.export(folder)
    [page] = folder.glob("subjects/*.md")
    assert old in page.read_text()
    page.write_text(page.read_text().replace(old, new))
    git(folder, "commit", "-am", "Edit")


@pytest.mark.parametrize(
    "typed",
    [
        *('{"a": 2', '{"a": 2,}', "{'a': 2}", "{a: 2}", "{“a”: 2}", '"a": 2}', '{"a": NaN}'),
        *('{"a": 1, "a": 2}', "[1, 2", "[a, b]", '"open', "null", '1 · metadata {"k": }'),
    ],
)
def test_an_edit_to_malformed_json_is_refused(memory, tmp_path, typed):
    edited(memory, tmp_path, {"a": 1}, '{"a": 1}', typed)
    with pytest.raises(InvalidInput, match=r"\.md:3: .* not a valid JSON value"):
        memory.pull(tmp_path)
    assert memory.head() == 1


@pytest.mark.parametrize(
    ("value", "old", "new", "expected", "notes"),
    [
        ("{draft", "draft", "final", "{final", 0),
        ("{draft", "2020-01-01", "2019-01-01", "{draft", 0),
        ("tea", "tea", "[draft] plan", "[draft] plan", 0),
        ("tea", "tea", '"Dune" by Herbert', '"Dune" by Herbert', 0),
        ("tea", "tea", '"{open"', "{open", 0),
        (41, "** 41", "** 41,5", "41,5", 1),
    ],
)
def test_text_that_is_not_json_stays_text(memory, tmp_path, value, old, new, expected, notes):
    edited(memory, tmp_path, value, old, new)
    assert (len(memory.pull(tmp_path).notes), objects(memory.facts())) == (notes, [expected])


def test_ctrl_c_in_an_export_is_quiet_and_the_next_run_finishes(memory, scope, url, tmp_path):
    with memory.commit() as tx:
        for n in range(300):
            tx.remember("x" * 500, subject=f"s{n}")
    # This Git never reads what it is sent, so the export is interrupted while it writes.
    (wrapper := tmp_path / "git").write_text(
        f'#!/bin/sh\ncase "$*" in *fast-import*) head -c 1 >/dev/null; touch "{tmp_path}/began"; '
        f'exec sleep 60;; esac\nexec "{shutil.which("git")}" "$@"\n'
    )
    wrapper.chmod(0o755)
    command = [sys.executable, "-m", "everwas", "export", tmp_path / "export", "--scope", scope]
    env = os.environ | {"EVERWAS_URL": url, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, start_new_session=True) as run:
        wait_for((tmp_path / "began").exists)
        os.killpg(run.pid, signal.SIGINT)
        said = run.stderr.read().decode()
        assert ("Traceback" in said, run.wait()) == (False, 130), said
    assert memory.export(tmp_path / "export").added == 1
