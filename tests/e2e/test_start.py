"""What a command imports, which is most of its time. `benchmarks/start.py` measures that."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from helpers import ROOT, in_processes, lives

from everwas.api.cli.index import COMMANDS
from everwas.api.cli.main import application

NEVER = ["pydantic", "numpy", "alembic", "dramatiq", "fastapi", "httpx", "rich.console"]
NOT_EVERY_DAY = [
    *NEVER,
    *("sqlalchemy", "filelock", "everwas.api.client.memory", "everwas.projections.git.mirror"),
    *("everwas.ledger.versioning", "everwas.ledger.proofs", "everwas.ledger.replication"),
    *("everwas.workers.importers", "everwas.workers.extraction"),
]
GUARDED = {"statements", "job_statements", "sql", "tables", "bm25"}  # By `late_import`.
PROGRAM = """
import sys
from everwas.__main__ import main
try:
    main()
finally:
    print(*sys.modules, file=sys.stderr)
"""


@pytest.fixture
def start(url, scope, tmp_path):
    """Runs a command in a new process, and gives its output and the modules that it imported."""
    settings = {"EVERWAS_URL": url, "EVERWAS_SCOPE": scope, "EVERWAS_CACHE": str(tmp_path)}
    plain = {k: v for k, v in os.environ.items() if k not in ("FORCE_COLOR", "TTY_COMPATIBLE")}

    def run(*arguments, **more):
        command = [sys.executable, "-P", "-c", PROGRAM, *arguments]
        done = subprocess.run(command, env=plain | settings | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout, set(done.stderr.split())

    return run


@pytest.mark.parametrize("option", ["--version", "--help"])
def test_the_version_and_the_help_import_no_command(start, option):
    said, imported = start(option)
    assert "everwas" in said
    assert imported & {*NOT_EVERY_DAY, "psycopg", "everwas.api.cli.options"} == set()


@pytest.mark.parametrize(
    "command",
    [
        ["remember", "Ana has left Bern"],
        ["facts", "--subject", "Ana"],
        ["log", "--last", "5", "--json"],
        pytest.param(["search", "Bern", "--mode", "keyword"], marks=pytest.mark.slow),
    ],
    ids=lambda command: command[0],
)
def test_an_everyday_command_imports_only_its_part(start, memory, command):
    lives(memory, "Bern")
    said, imported = start(*command)
    if command[0] in ("facts", "search"):  # Their SQL is compiled once.
        assert "sqlalchemy" in imported
        said, imported = start(*command)
    assert "Bern" in said
    other_half = "projections.base" if command[0] == "remember" else "ledger.writing"
    scoring = {"numpy", "filelock"} if command[0] == "search" else set()
    assert imported & {*NOT_EVERY_DAY, f"everwas.{other_half}"} == scoring


@pytest.mark.slow
def test_a_program_imports_at_once_what_a_command_puts_off(url, scope):
    """An import in the middle of a call could meet another thread's, or a fork."""
    code = """ledger = Ledger.open(sys.argv[1], workers=False)
memory, before = ledger.scope(sys.argv[2]), set(sys.modules)
memory.retract(memory.remember("Bern", wait=True).fact)
memory.facts(where={"a": 1}), memory.search("Bern"), ledger.catch_up(sys.argv[2])
print(*(name for name in sys.modules.keys() - before if name.startswith("everwas")))"""
    [late] = in_processes(1, code, url, scope)
    assert {name.rpartition(".")[2] for name in late.split()} <= GUARDED


@pytest.mark.slow
def test_compiled_sql_is_not_used_if_it_is_outdated_or_damaged(start, memory, tmp_path):
    lives(memory, "Bern")
    junk = shutil.ignore_patterns(".*", "tests", "docs", "benchmarks", "__pycache__")
    copy = shutil.copytree(ROOT, tmp_path / "copy" / "everwas", ignore=junk)

    def compiles(**more):
        said, imported = start("facts", "--subject", "Ana", PYTHONPATH=str(copy.parent), **more)
        assert "Bern" in said
        return "sqlalchemy" in imported

    assert [compiles(), compiles()] == [True, False]
    [file] = (tmp_path / "statements").iterdir()
    assert "Ana" not in json.dumps(json.loads(file.read_text())[0])
    (copy / "ledger" / "db" / "tables.py").touch()
    assert [compiles(), compiles()] == [True, False]
    file.write_text(file.read_text()[:100])
    assert compiles()
    assert compiles(EVERWAS_CACHE=str(file / "no folder"))


def test_the_index_has_every_command_with_its_summary():
    commands = typer.main.get_command(application()).commands
    listed = {name: summary for names in COMMANDS.values() for name, summary in names.items()}
    assert listed == {name: each.get_short_help_str(500) for name, each in commands.items()}
    for name in listed:
        assert name in typer.main.get_command(application(name)).commands
    files = Path(ROOT, "api", "cli").glob("*.py")
    assert {f.stem for f in files if re.search("^app = ", f.read_text(), re.M)} == COMMANDS.keys()
