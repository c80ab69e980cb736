"""The command line."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from helpers import lives, objects, run_each


@pytest.fixture
def cli(cli, scope, monkeypatch):
    monkeypatch.setenv("EVERWAS_SCOPE", scope)
    return cli


def on_a_terminal(*arguments):
    """All that the real program sends to a terminal."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "everwas", *map(str, arguments)]
    env = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "CI")} | {"TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_every_write_has_a_command(cli, memory):
    def write(*arguments):
        ran = cli(*arguments, "--json")
        assert (ran.status, ran.err) == (0, "")
        return json.loads(ran.out)

    first = write(
        "remember",
        "--subject",
        "a",
        "--predicate",
        "p",
        "--object-json",
        "1",
        "--exclusive",
        "--actor",
        "me",
        "--metadata",
        '{"k": 2}',
        "--said-at",
        "2020-01-01",
        "--ttl",
        "9000d",
    )
    assert (first["actor"], first["fact"]["metadata"]) == ("me", {"k": 2})
    assert first["fact"]["periods"][0]["valid_from"] == "2020-01-01T00:00:00.000000Z"
    assert write("reconfirm", first["fact"]["id"])["events"][0]["kind"] == "reconfirmed"
    second = write("supersede", first["fact"]["id"][:8], "--object", "2", "--expect-head", "2")
    third = write("correct", second["fact"]["id"], "--object", "3")
    assert objects(memory.facts()) == ["3"]
    assert write("retract", third["fact"]["id"])["fact"]["status"] == "retracted"
    assert objects(memory.facts()) == [1]
    write("end", "--subject", "a", "--predicate", "p")
    assert memory.facts() == []
    assert "NO CHANGE" in cli("end", "--text", "never said").out


def test_a_diff_reads_well(cli, memory):
    bern = lives(memory, "Bern", 1).fact
    memory.remember("Ana likes tea")
    oslo = lives(memory, "Oslo", 9, start=5, step="call", source="I moved last week").fact
    memory.remember("Ana likes tea")
    out = cli("diff", "--from", "2").out
    for expected in (
        "#3  call  tester",
        "“I moved last week”  said 2020-01-10",
        f"\n+ CREATED      Ana --LIVES_IN--> Oslo  {oslo.short_id}\n",
        f"\n- INVALIDATED  Ana --LIVES_IN--> Bern  {bern.short_id}\n",
        f"from 2020-01-06 · superseded by Oslo ({oslo.short_id}) · retroactive",
        "\n= RECONFIRMED  “Ana likes tea”",
        "SUPERSESSIONS\n  Ana --LIVES_IN--> Bern ⇒ Oslo",
        "3 changes: 1 created, 1 invalidated, 1 reconfirmed",
    ):
        assert expected in out
    assert cli("diff", "--step", "call").out == cli("diff", "--from", "#2", "--to", "call").out
    assert cli("diff", "--exit-code").status == 1
    assert cli("diff", "--exit-code", "--from", "HEAD").status == 0


def test_a_long_text_that_replaces_another_gets_a_line_diff(cli, memory):
    steps = [f"Step {n} of the runbook" for n in range(30)]
    old = memory.remember("\n".join(steps)).fact
    steps[20] = "Page the duty manager"
    memory.supersede(old, "\n".join(steps))
    for out in (cli("diff", "--from", "1").out, cli("blame", old.id).out):
        lines = [line.strip() for line in out.splitlines()]
        at = lines.index("- Step 20 of the runbook")
        assert lines[at + 1 : at + 3] == ["+ Page the duty manager", "Step 21 of the runbook"]
        assert "Step 12 of" not in out


def test_blame_reads_well_and_does_not_guess(cli, memory):
    bern = lives(memory, "Bern", 1, source="I am in Bern").fact
    oslo = lives(memory, "Oslo", 9, source="I moved").fact
    out = cli("blame", "ana bern", "--search").out
    assert out == cli("blame", bern.short_id).out
    for expected in (
        "superseded · holds from 2020-01-02 to 2020-01-10",
        "+ ASSERTED     #1  tester",
        "“I am in Bern”",
        "- SUPERSEDED   #2",
        f"Replaced by    Ana --LIVES_IN--> Oslo  {oslo.short_id}",
    ):
        assert expected in out
    ran = cli("blame", "Ana", "--search")
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert [line.split()[0] for line in ran.out.splitlines()] == [bern.short_id, oslo.short_id]


def test_reads_print_text_and_json(cli, memory, scope):
    fact = lives(memory, "Bern", 1, step="one").fact
    lives(memory, "Oslo", 9)
    for arguments, expected in {
        ("scopes",): scope,
        ("steps",): "one",
        ("log",): "Oslo",
        ("facts", "--as-of", "one"): "Bern",
        ("facts", "--valid-at", "2020-01-05", "--object", "Bern"): "Bern",
        ("facts", "--status", "any"): "superseded",
        ("blame", fact.id): "Oslo",
        ("diff",): "Oslo",
        ("verify",): memory.verify().hash,
        ("replay", "--scope", scope): "2",
        ("export", "out"): "out",
        ("verify", "out"): memory.verify().hash,
        ("search", "oslo", "--explain", "--also", scope): "Oslo",
        ("search", "ana", "--object", "Oslo", "--limit", "1"): "Oslo",
        ("context", "oslo", "--depth", "temporal"): "Bern",
        ("add", "Hello there"): "Hello there",
        ("status", "--scope", scope): "keywords",
        ("retry", "--scope", scope): "0",
    }.items():
        text, data = cli(*arguments), cli(*arguments, "--json")
        assert (text.status, data.status) == (0, 0), text.err
        assert expected in text.out
        assert expected in json.dumps(json.loads(data.out))


def test_doctor_prints_text_and_json(private, cli, monkeypatch):
    # It examines every scope, and other tests leave stopped jobs in the shared database.
    monkeypatch.setenv("EVERWAS_URL", private.url)
    text, data = cli("doctor"), cli("doctor", "--json")
    assert (text.status, data.status) == (0, 0), text.err
    assert "pgvector" in text.out
    assert "pgvector" in json.dumps(json.loads(data.out))


def test_a_long_log_says_what_it_left_out(cli, memory):
    for n in range(52):
        memory.remember(object=n)
    assert "This starts at #3" in cli("log").out
    assert (
        cli("log", "--from", "0").out.count("ASSERTED")
        == len(json.loads(cli("log", "--json").out))
        == 52
    )
    assert cli("log", "--last", "2").out.count("ASSERTED") == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["facts", "--scope", "no such"], "there is no scope 'no such'"),
        (["verify", "--scope", "no such"], "there is no scope"),
        (["replay", "--scope", "no such"], "there is no scope"),
        (["end", "--text", "x", "--scope", "no such"], "there is no scope"),
        (["facts", "--branch", "b"], "no branch 'b'"),
        (["facts", "--as-of", "2999-01-01"], "in the future"),
        (["facts", "--where", "{"], "--where"),
        (["diff", "--step", "x"], "there is no step"),
        (["blame", "Bern"], "not a fact's id"),
        (["remember", "x", "--expect-head", "0"], "but it is #1"),
        (["remember", "--object-json", "null"], "but null"),
        (["remember", "x", "--confidence", "high"], "--confidence"),
        (["import", "absent\n.csv"], "cannot read absent"),
        (["verify", "."], "not an everwas export"),
        (["db", "stop"], "only its embedded server"),
        (["dif"], "No such command"),
        (["log", "--nope"], "--nope"),
    ],
)
def test_an_error_is_one_line_and_status_2(cli, memory, arguments, cause):
    lives(memory, "Bern")
    ran = cli(*arguments)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert cause in ran.err


def test_the_scope_is_implied_only_when_there_is_no_doubt(cli, private, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    monkeypatch.delenv("EVERWAS_SCOPE")
    lives(private.ledger.scope("team/eng"), "Bern")
    assert "Bern" in cli("facts").out
    assert "say which memory to write to" in cli("remember", "x").err
    assert "did you mean 'team/eng'" in cli("facts", "--scope", "team/en").err
    lives(private.ledger.scope("team/ops"), "Oslo")
    assert "'team/eng', 'team/ops'" in cli("facts").err


def test_a_broken_chain_is_status_1(cli, private, scope, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    lives(private.ledger.scope(scope), "Bern")
    run_each(
        private.sql,
        "ALTER TABLE everwas.commits DISABLE TRIGGER unchanging;"
        "UPDATE everwas.commits SET actor = 'x'",
    )
    assert cli("verify")[:2] == (1, "BROKEN  commit #1 does not match its hash\n")
    assert "run verify" in cli("export", "out").err
    assert "is off on: commits" in cli("doctor").err


def test_what_people_said_is_never_obeyed_by_the_terminal(cli, ledger, scope):
    nasty = "[red]x[/] :smile: \x1b]0;title\x07 \x9b2J \u202e\r\n+ CREATED forged"
    memory = ledger.scope(scope, actor=nasty)
    said = dict.fromkeys(["subject", "predicate", "object", "step", "source", "message"], nasty)
    memory.supersede(old := memory.remember(nasty, **said).fact, object=nasty + "\nmore")
    for arguments in (
        ["diff"],
        ["log"],
        ["steps"],
        ["facts"],
        ["blame", old.id],
        ["log", "--json"],
    ):
        for out in (cli(*arguments).out, on_a_terminal(*arguments)):
            assert "[red]x[/]" in out
            assert not any(
                part in out for part in ("\x1b]", "\x07", "\x9b", "\u202e", "\n+ CREATED forged")
            )


def test_output_that_is_cut_off_is_not_a_success(cli, memory):
    memory.remember("word " * 50_000)
    command = f"PYTHONUNBUFFERED=1 '{sys.executable}' -m everwas log --json"
    for script, status in ((f"ulimit -f 8; {command} > out", 2), (f"{command} | head -1", 141)):
        ran = subprocess.run(["bash", "-o", "pipefail", "-c", script], capture_output=True)
        assert (ran.returncode, b"Traceback" in ran.stderr) == (status, False)


def test_an_import_shows_progress_on_a_terminal_only(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("text\nfirst\nsecond\n")
    assert cli("import", "rows.csv") == (
        0,
        "Imported 2 writes as 1 commit with 2 events. The head is #1.\n",
        "",
    )
    shown = on_a_terminal("import", "rows.csv")
    assert "Importing" in shown and "100%" in shown


@pytest.mark.slow
def test_the_demo_runs_twice_and_touches_nothing_of_the_users(cli, private, tmp_path, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    private.ledger.scope("demo").remember("mine")
    (tmp_path / "everwas-demo").mkdir()
    (tmp_path / "everwas-demo" / "mine").touch()
    first, second = cli("demo"), cli("demo")
    assert (first.status, second.status) == (0, 0)
    told = [run.out.partition("--dry-run")[0] for run in (first, second)]
    assert told[0].replace("Added 4 Git commits to", "Nothing to add to") == told[1]
    for expected in (
        "+ CREATED      Marta --SHIPS_TO--> Oslo",
        "- RETRACTED",
        "--as-of",
        "OK  4 commits",
        "2 derived and 1 exposed; 2 reads in 2 runs.",
        "Would revert in 3 scopes",
    ):
        assert expected in first.out
    assert [(found.name, found.head) for found in private.ledger.scopes()] == [
        ("demo", 1),
        ("demo-2", 4),
        ("demo-2/customer-7", 2),
        ("demo-2/customer-8", 1),
        ("demo-2/team", 3),
    ]
    for command in first.out.split("Try next:\n")[1].splitlines():
        subprocess.run(
            command.replace("python", sys.executable), shell=True, check=True, capture_output=True
        )
    assert [fact.object for fact in private.ledger.facts("demo-2/*")] == ["GB29 NWBK"]
    assert cli("demo").status == 0


def test_facts_come_in_pages(cli, memory):
    ids = [memory.remember(object=n).fact.short_id for n in (1, 2, 3)]
    page = json.loads(cli("facts", "--limit", 1, "--after", ids[0], "--json").out)
    assert [fact["object"] for fact in page] == [2]


def test_ctrl_c_during_the_imports_prints_no_traceback():
    program = """
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(
    lambda event, of: event == "import" and of[0] == "psycopg" and os.kill(os.getpid(), 2)
)
runpy.run_module("everwas", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", program, "scopes"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGINT, b"", b"")
