"""The package as it is installed, and docs that cannot go stale."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from functools import cache
from itertools import pairwise

import pytest
import typer
from helpers import ROOT
from markdown_it import MarkdownIt

from everwas.api.bootstrap.settings import Settings
from everwas.api.cli.main import application
from everwas.workers.importers.files.history import FIELDS

SOURCE = ["api", "ledger", "migrations", "projections", "workers"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs/reference"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def test_the_list_of_packages_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        path.parent.relative_to(ROOT) for top in SOURCE for path in (ROOT / top).rglob("*.py")
    }
    folders |= {path.relative_to(ROOT / "dropin") for path in (ROOT / "dropin").iterdir()}
    assert set(listed) == {"everwas", *(".".join(("everwas", *folder.parts)) for folder in folders)}


@pytest.mark.slow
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
    for name in ("mem0", "anthropic"):
        assert (site / "everwas" / name / "__init__.py").is_file()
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


def test_the_runbooks_sql_runs(private):
    statements = blocks(ROOT / "docs/operations/runbook.md", "sql")
    assert statements
    for statement in statements:
        private.sql.execute(statement)


def code_spans(text):
    return re.findall(r"`([^`]+)`", re.sub(r"^```.*?^```", "", text, flags=re.S | re.M))


def names_with_a_row(page):
    """What the first column of the page's tables has in code spans."""
    cells = re.findall(r"^\|([^|]*)\|", page.read_text(), re.M)
    return {span for cell in cells for span in code_spans(cell)}


def test_every_setting_and_field_is_documented():
    """An example or a longer name that contains it does not count."""
    settings = {f"EVERWAS_{name.upper()}" for name in Settings.__dataclass_fields__}
    missing = settings - names_with_a_row(REFERENCE / "settings.md")
    missing |= set(FIELDS) - names_with_a_row(REFERENCE / "history-files.md")
    assert not missing, f"not documented: {sorted(missing)}"


def test_the_generated_reference_is_current():
    pages = runpy.run_path(str(ROOT / "docs/generate_reference.py"))["PAGES"]
    stale = [name for name, make in pages.items() if (REFERENCE / name).read_text() != make()]
    assert pages and not stale, f"run `make docs` and commit {stale}"


def test_the_reference_has_every_pinned_call_field_command_and_option():
    """The pinned surface is listed by other code than the pages, so this finds what they omit."""
    sections = {}
    for page in ("python.md", "command-line.md"):
        _, *parts = re.split(r"^#+ (.*)$", (REFERENCE / page).read_text(), flags=re.M)
        sections |= dict(zip(parts[::2], parts[1::2], strict=True))
    missing = []
    for line in (ROOT / "tests/surface.txt").read_text().splitlines():
        name, _, members = line.partition(":")
        if name.startswith("everwas "):
            wanted = re.findall(r"(?<!\S)--[\w-]+", members)
        elif re.fullmatch(r"(?!Async)[A-Z][\w.]*(\(\))?", name):
            wanted = re.findall(r"(?<!\S)(?:\d+\.|\*)?([a-z_]\w*)", members)
        else:
            continue
        name = name.removesuffix("()")
        words = re.findall(r"[\w-]+", sections.get(name, ""))
        missing += [(name, w) for w in wanted if w not in words and f"{name}.{w}" not in sections]
    assert missing == []


def test_every_source_path_in_the_manual_exists():
    tops = "|".join([*SOURCE, "benchmarks", "docs", "examples", "tests", r"\.ci"])
    named = {
        (page.name, path)
        for page in PAGES
        for span in code_spans(page.read_text())
        for path in re.findall(rf"(?<!\S)(?:{tops})/[\w./*-]*", span)
    }
    assert len(named) > 30
    assert sorted(pair for pair in named if not any(ROOT.glob(pair[1].rstrip("/")))) == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(PAGES) - listed == {ROOT / "README.md", index}


def test_the_commands_in_examples_are_ones_that_everwas_takes():
    text = "\n".join(b for page in PAGES for kind in ("sh", "console") for b in blocks(page, kind))
    examples = re.findall(r"^(?:\$ |\w+=\S+ )?everwas ([^>|&\n]*)", text, re.M)
    assert len(examples) > 20
    for example in examples:
        command, words = typer.main.get_command(application()), shlex.split(example, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(example, words)


def test_each_guarantee_names_tests_that_exist():
    tests = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/explanation/guarantees.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in tests] == []


@cache
def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    tokens = MarkdownIt().parse(page.read_text())
    titles = (text.content for tag, text in pairwise(tokens) if tag.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
