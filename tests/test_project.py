"""The package as it is installed, and docs that cannot go stale."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
import typer
from helpers import ROOT

from everwas.api.cli.main import application
from everwas.api.importers.history import FIELDS
from everwas.api.settings import Settings

SOURCE = ["api", "ledger", "migrations", "projections", "workers"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def test_the_list_of_packages_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        path.parent.relative_to(ROOT) for top in SOURCE for path in (ROOT / top).rglob("*.py")
    }
    assert set(listed) == {"everwas", *(".".join(("everwas", *folder.parts)) for folder in folders)}


def test_the_demo_runs_from_a_wheel_beside_a_users_own_modules(tmp_path):
    source, site, project = (tmp_path / name for name in ("source", "site", "project"))
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True, cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"everwas"}
        wheel.extractall(site)
    project.mkdir()
    for name in SOURCE:
        (project / f"{name}.py").write_text("raise ImportError('the user\\'s own module')")
    env = os.environ | {"PYTHONPATH": str(site), "EVERWAS_HOME": str(tmp_path / "home")}

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=project, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert python("-c", "import everwas; print(everwas.__file__)").startswith(str(site))
    try:
        assert "OK  4 commits" in python("-m", "everwas", "demo")
    finally:
        python("-m", "everwas", "db", "stop")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_examples_run(page, private, monkeypatch, tmp_path):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    names["ledger"].close()
    assert private.ledger.scopes()


def test_every_command_option_setting_and_field_is_documented():
    manual = "\n".join(page.read_text() for page in PAGES)
    wanted = {f"`EVERWAS_{name.upper()}`" for name in Settings.__dataclass_fields__} | {
        f"`{f}`" for f in FIELDS
    }
    waiting = list(typer.main.get_command(application()).commands.items())
    for name, command in waiting:
        waiting += [(f"{name} {sub}", c) for sub, c in getattr(command, "commands", {}).items()]
        wanted |= {f"`{name}", *(flag for p in command.params for flag in p.opts if flag[0] == "-")}
    assert [name for name in sorted(wanted) if name not in manual] == []


def test_the_commands_in_examples_are_ones_that_everwas_takes():
    text = "\n".join(b for page in PAGES for kind in ("sh", "console") for b in blocks(page, kind))
    examples = re.findall(r"^(?:\$ |\w+=\S+ )?everwas ([^>\n]*)", text, re.M)
    assert len(examples) > 20
    for example in examples:
        command, words = typer.main.get_command(application()), shlex.split(example, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(example, words)


def test_each_guarantee_names_tests_that_exist():
    tests = "".join(file.read_text() for file in (ROOT / "tests").glob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in tests] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
