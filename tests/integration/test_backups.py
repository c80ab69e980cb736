"""One file of the whole ledger, and the same ledger from that file."""

import gzip
import os
import subprocess
import sys
import threading

import pytest
from helpers import git, lives, tamper, timeline, wait_for

from everwas import Conflict, InvalidInput, Ledger, NotFound, Unfinished


def fill(ledger, tmp_path):
    memory = ledger.scope("team/a\n'", actor="agent")
    memory.declare("LIVES_IN", exclusive=True)
    lives(memory, "Bern", 1, key="first", source={"x": 1.5}, text="Zoë\u2028\r")
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "hub.git")
    memory.push(tmp_path / "hub.git")
    ledger.clone(tmp_path / "hub.git", scope="b")
    lives(memory, "Oslo", 5)
    memory.push(tmp_path / "hub.git")
    lives(laptop := ledger.scope("b"), "Oslo", 6)
    laptop.branch("early").remember("forked before the divergence")
    laptop.pull(tmp_path / "hub.git")
    memory.revert(3)
    memory.tag("v1")
    lives(memory.branch("side").branch("deeper"), "Rome", 7)
    memory.branch("empty", 0)
    memory.branch("merged").remember("secret", source="secret")
    memory.merge("merged")
    memory.erase(mentions="secret")
    ledger.scope("only a branch").branch("x").remember("here")
    return memory


def picture(ledger):
    found = {"tokens": ledger.tokens(), "scopes": ledger.scopes()}
    for scope in ledger.scopes():
        main = ledger.scope(scope.name)
        found[scope.name] = main.tags(), main.branches(closed=True), main.predicates()
        for branch in main.branches(closed=True):
            memory = ledger.scope(scope.name, branch=branch.name)
            found[scope.name, branch.name] = memory.commits(), memory.facts(status="any")
    return found


def test_loading_gives_the_same_ledger(private, make_database, tmp_path):
    memory = fill(private.ledger, tmp_path)
    private.ledger.create_token("bot", scopes=["team/*"], rights="write")
    taken = private.ledger.backup(tmp_path)
    assert taken.path.stat().st_mode & 0o777 == 0o600
    assert b"secret" not in gzip.decompress(taken.path.read_bytes())
    with Ledger.open(make_database()) as other:
        loaded = other.load(taken.path)
        assert (loaded.scopes, loaded.commits) == (taken.scopes, taken.commits)
        assert picture(other) == picture(private.ledger)
        assert other.verify(against=private.ledger.checkpoint()).ok
        copy = other.scope("team/a\n'", actor="agent")
        assert lives(copy, "Bern", 1, key="first", source={"x": 1.5}, text="Zoë\u2028\r").repeated
        for each in (copy, memory):
            lives(each, "Nice", 3)
        assert timeline(copy) == timeline(memory)
        with pytest.raises(Conflict, match="exists here"):
            other.load(taken.path)
    with Ledger.open(make_database()) as other:
        with pytest.raises(NotFound):
            other.load(taken.path, scope="c")
        assert list(other.load(taken.path, scope="b").scopes) == ["b"] and not other.tokens()
    with pytest.raises(Conflict, match="exists"):
        private.ledger.backup(taken.path)


def test_it_is_of_one_moment_while_writers_run(private, make_database, tmp_path):
    def write_in_turn(*_):
        for name in "abc":
            private.ledger.scope(name).remember("again")

    write_in_turn()
    in_a_thread = lambda *_: (t := threading.Thread(target=write_in_turn), t.start(), t.join())  # noqa: E731
    taken = private.ledger.backup(tmp_path / "file", progress=in_a_thread)
    with Ledger.open(make_database()) as other:
        other.load(taken.path)
        assert [s.head for s in other.scopes()] == [1, 1, 1]
    assert [s.head for s in private.ledger.scopes()] == [4, 4, 4]


def test_a_damaged_file_loads_nothing(private, make_database, tmp_path):
    fill(private.ledger, tmp_path)
    packed = private.ledger.backup(tmp_path / "good").path.read_bytes()
    text = gzip.decompress(packed)
    lines = text.splitlines(keepends=True)
    damaged = [b"", b"no backup", packed[:-3], packed[:900], packed[:500] + b"x" + packed[501:]]
    damaged += map(
        gzip.compress,
        [
            text.replace(b"Bern", b"Bonn"),
            text.replace(b'{"backup":', b'{"backup":99', 1),  # A format that is far newer.
            b"".join(lines[:-1]),
            b"".join(line for line in lines if b"Rome" not in line),
            b"".join(line for line in lines if b'"record":"erased"' not in line),
            text + b"more\n",
            text.replace(b'{"chain":', b'{"holds":[1]}\n{"chain":', 1),
        ],
    )
    with Ledger.open(make_database()) as other:
        for content in damaged:
            (tmp_path / "bad").write_bytes(content)
            with pytest.raises(InvalidInput):
                other.load(tmp_path / "bad")
        assert other.scopes() == []


def test_a_backup_that_would_not_load_says_so(private, tmp_path):
    for name in "ab":
        lives(private.ledger.scope(name), "Bern")
    tamper(private.sql, "UPDATE everwas.writes SET actor = 'x' WHERE scope = 1")
    with pytest.raises(Unfinished, match="scope 'a': commit #1 does not match") as raised:
        private.ledger.backup(tmp_path)
    assert raised.value.report.path.exists()


def test_workers_take_them_on_a_schedule_and_keep_the_last_few(private, tmp_path):
    lives(private.ledger.scope("s"), "Bern")
    (tmp_path / "mine.everwas.gz").write_text("not the schedule's")
    settings = {"URL": private.url, "BACKUP_DIR": tmp_path, "BACKUP_HOURS": 5e-5, "BACKUPS_KEPT": 2}
    env = os.environ | {f"EVERWAS_{name}": str(value) for name, value in settings.items()}
    seen = set()

    def several():
        seen.update(tmp_path.glob("2*"))
        return len(seen) >= 4

    with subprocess.Popen([sys.executable, "-m", "everwas", "worker"], env=env) as worker:
        try:
            wait_for(several)
        finally:
            worker.terminate()
    assert 2 <= len(list(tmp_path.glob("2*"))) <= 3 and not min(seen).exists()
    assert (tmp_path / "mine.everwas.gz").exists()


def test_on_the_command_line(private, make_database, cli, monkeypatch):
    lives(private.ledger.scope("s"), "Bern")
    monkeypatch.setenv("EVERWAS_URL", private.url)
    assert "1 scope and 1 commit" in cli("backup", "file").out
    before = cli("verify").out
    monkeypatch.setenv("EVERWAS_URL", make_database())
    assert "everwas load" in cli("import", "file", "--scope", "s").err
    assert cli("load", "file").status == 0 and cli("verify").out == before
