"""Undo, branches, review and Git on the command line."""

import json
import sys

import pytest
from helpers import git, lives, objects

HOME = "--subject", "Ana", "--predicate", "LIVES_IN", "--exclusive", "--object"


@pytest.fixture
def run(cli, scope, memory, monkeypatch):
    monkeypatch.setenv("EVERWAS_SCOPE", scope)
    lives(memory, "Bern")

    def succeed(*arguments):
        done = cli(*arguments)
        assert done.status == 0, done.err
        return done.out

    return succeed


def test_an_incident_is_found_previewed_reverted_and_undone(run, memory, scope):
    run("remember", *HOME, "Atlantis", "--actor", "agent-7")
    memory.remember("it rains")
    run("remember", "it rains", "--actor", "agent-7")
    which = "--scopes", scope[:-1] + "?", "--by-actor", "agent-7", "--since", "2020-01-01"
    assert "2 commits in 1 scope" in run("log", *which)
    preview = run("revert", *which, "--dry-run")
    assert "- INVALIDATED  Ana --LIVES_IN--> Atlantis" in preview
    assert "“it rains”" in preview.partition("STILL HOLDS")[2]
    assert json.loads(run("revert", *which, "--step", "fix", "--json"))["scopes"][scope]["seq"] == 5
    assert "1 already done" in run("revert", *which, "--step", "fix")
    assert "since reverted" in run("blame", "--search", "Atlantis")
    assert "reverts #2, #4" in run("log", "--last", 1)
    run("revert", "--scopes", scope, "fix")
    assert objects(memory.facts(subject="Ana")) == ["Atlantis"]
    assert "reverts #2..#6" in run("restore", 1)


def test_bisect_by_fact_and_by_command(run, memory):
    seqs = {
        commit.hash: commit.seq
        for commit in [*memory.commits(), *(lives(memory, c) for c in "abc")]
    }
    assert run("bisect", "--search", "Bern").startswith("#1 ")
    check = f"import sys; sys.exit({seqs}.get(sys.argv[1], 0) >= 3)"
    assert run("bisect", "--run", "--", sys.executable, "-c", check, "{}").startswith("#3 ")


def test_a_conflict_is_shown_side_by_side_and_then_resolved(run, cli, memory):
    run("tag", "v1")
    run("remember", *HOME, "Oslo")
    run("branch", "side", "--at", "v1")
    run("remember", *HOME, "Rome", "--branch", "side")
    assert "only on the starting side" in run("diff", "--from", "main", "--to", "side")
    refused = cli("merge", "side")
    assert (refused.status, refused.err.count("\n")) == (2, 1)
    assert "Oslo" in refused.out.partition("theirs")[0] and "Rome" in refused.out
    run("merge", "side", "--resolve", "theirs")
    assert objects(memory.facts()) == ["Rome"]
    run("branch", "other")
    run("discard", "other")
    assert [row.split()[3] for row in run("branches", "--closed").splitlines()[2:]] == [
        "merged",
        "discarded",
    ]
    assert "v1" in run("tags")


def test_proposals_are_reviewed(run, memory):
    move, note = (
        json.loads(run("remember", *what, "--propose", "--actor", "agent", "--json"))["proposal"]
        for what in ([*HOME, "Rome"], ["\x1b[2Jgossip"])
    )
    assert move in run("proposals")
    assert "UPDATES (1)" in run("review", move)
    assert "NEW MEMORIES (1)" in (shown := run("review", note)) and "\x1b" not in shown
    assert "agent, merged by lead" in run("accept", move, "--actor", "lead")
    run("reject", note, "--actor", "lead", "--message", "hearsay")
    assert "Rejected by lead" in run("review", note)
    assert objects(memory.facts()) == ["Rome"]


def test_push_clone_pull_and_mirror(run, ledger, scope, memory, tmp_path):
    git(tmp_path, "init", "--bare", "remote.git")
    copy = "--scope", f"{scope}-copy"
    assert "Pushed 1 commit" in run("push", "remote.git")
    assert "Took in 1 commit" in run("clone", "remote.git", *copy)
    assert "Nothing new" in run("clone", "remote.git", *copy)
    run("remember", "here")
    run("remember", "there", *copy)
    assert "is current" in run("mirror", "remote.git")
    assert "on the branch diverged/" in run("pull", "remote.git", *copy)
    assert "No mirror" in run("mirror", "--off")


def test_a_bad_fact_is_traced_and_taken_back_from_a_shell(cli, memory, scope):
    bad, there = memory.remember("Bad \x1b[2J").fact, ("--scope", f"{scope}/2")
    assert cli("get", bad.short_id, "--scope", scope, "--run-name", scope).status == 0
    cli("remember", "Plan", "--derived-from", f"{scope}:{bad.short_id}", *there)
    cli("remember", "Told", "--run-name", scope, *there)
    tree = cli("impact", "--search", "Bad", "--scope", scope).out
    assert [row.split()[:2] for row in tree.splitlines()[1:4]] == [
        ["├─", "shown"],
        ["├─", "derived"],
        ["└─", "exposed"],
    ]
    assert "\x1b" not in tree and f"showed {bad.short_id}" in cli("reads", "--run-name", scope).out
    assert "derived from “Bad" in cli("blame", "--search", "Plan", *there).out
    ended = memory.end(bad)
    assert "Plan" in cli("stale", *there).out
    memory.revert(ended.seq)
    done = cli("retract", bad.short_id, "--cascade", "exposed", "--block", "--scope", scope)
    assert "Reverted in 2 scopes" in done.out and "0 facts" in cli("facts", *there).out
    assert f"wrong  {bad.short_id}" in cli("recheck", scope).out
    assert "blocked" in cli("remember", bad.text, "--scope", scope).err
