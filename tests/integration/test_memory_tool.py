"""`everwas.anthropic.MemoryTool`, beside the SDK's own tool on a file system."""

import asyncio
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import seeds


@pytest.fixture(scope="module")
def sdk():
    """It is slow to import, so only the process that runs these tests does that."""
    import anthropic.tools

    import everwas.anthropic

    return anthropic.tools, everwas.anthropic


@pytest.fixture
def tool(sdk, memory):
    return sdk[1].MemoryTool(memory)


def call(tool, command, **fields):
    try:
        return tool.call({"command": command, **fields})
    except Exception as error:
        if type(error).__name__ != "ToolError":
            raise
        return f"refused: {error}"


def random_command(rng, files):
    def path():
        if files and rng.random() < 0.6:
            return rng.choice(files)
        names = rng.choices(
            ["a", "a", "b.md", "B", ".hidden", "e\u0301", "\u00e9", "c "], k=rng.randint(0, 3)
        )
        odd = rng.choice([[]] * 12 + [[".."], ["."], [""], ["..", ".."], ["\n"]])
        return "/".join([rng.choice(["/memories"] * 30 + ["/etc", "memories"]), *names, *odd])

    def text():
        parts = ["tea", "jam", "tea", "\n", "\n", " ", "\r\n", "e\u0301", "x" * 700]
        return "".join(rng.choices(parts, k=rng.randint(0, 6)))

    lines = rng.choice([None, None, [rng.randint(-1, 3), rng.randint(-2, 4)]])
    return rng.choice(
        [
            ("view", {"path": path(), "view_range": lines}),
            ("create", {"path": path(), "file_text": text()}),
            ("create", {"path": path(), "file_text": text()}),
            (
                "str_replace",
                {
                    "path": path(),
                    "old_str": rng.choice(["tea", "jam", "xx", ""]),
                    "new_str": text(),
                },
            ),
            ("insert", {"path": path(), "insert_line": rng.randint(-1, 3), "insert_text": text()}),
            ("rename", {"old_path": path(), "new_path": path()}),
            ("delete", {"path": path()}) if rng.random() < 0.5 else ("view", {"path": "/memories"}),
        ]
    )


@pytest.mark.parametrize("seed", seeds(range(3)))
def test_random_commands_give_what_the_sdks_own_tool_gives(sdk, tool, tmp_path, seed):
    rng, theirs = random.Random(seed), sdk[0].BetaLocalFilesystemMemoryTool(str(tmp_path))

    def without_sizes_of_directories(reply):
        return re.sub(r"(?m)^\S+\t(?=.*/$)|(?<=hidden items:\n)\S+", "", reply)

    for step in range(250 if seed else 100):
        files = [f"/{p.relative_to(tmp_path)}" for p in sorted(tmp_path.rglob("*")) if p.is_file()]
        name, fields = random_command(rng, files)
        found, expected = (
            without_sizes_of_directories(call(t, name, **fields)) for t in (tool, theirs)
        )
        assert found == expected, (step, name, fields)
    assert files and tool.memory.verify().ok
    for path in files:
        assert call(tool, "view", path=path) == call(theirs, "view", path=path)


def test_two_agents_that_edit_one_file_lose_no_edit(sdk, tool, ledger, scope):
    call(tool, "create", path="/memories/plan.md", file_text="end\n")

    def edit(n):
        own = sdk[1].MemoryTool(ledger.scope(scope, actor=f"agent {n % 2}"))
        if n % 2:
            return call(
                own, "insert", path="/memories/plan.md", insert_line=0, insert_text=f"<{n}>"
            )
        return call(
            own, "str_replace", path="/memories/plan.md", old_str="end", new_str=f"<{n}>\nend"
        )

    with ThreadPoolExecutor(4) as threads:
        assert all("edited" in reply for reply in threads.map(edit, range(16)))
    found = re.findall(r"<(\d+)>", call(tool, "view", path="/memories/plan.md"))
    assert sorted(map(int, found)) == list(range(16))


def test_a_file_is_a_fact_with_history_and_undo(tool, memory):
    memory.remember(subject="/etc/passwd", predicate="FILE", object="not one of the tool's")
    call(tool, "create", path="/memories/a.md", file_text="Likes tea\n")
    call(tool, "str_replace", path="/memories/a.md", old_str="tea", new_str="bleach")
    memory.revert("HEAD")
    call(tool, "rename", old_path="/memories/a.md", new_path="/memories/d/b.md")
    [fact] = memory.facts(subject="/memories/d/b.md")
    assert [(f.subject, f.object) for f in memory.history(fact)] == [
        ("/memories/a.md", "Likes tea"),
        ("/memories/d/b.md", "Likes tea"),
    ]
    memory.update(fact, object="Likes jam")
    assert call(tool, "view", path="/memories/d/b.md").endswith("1\tLikes jam\n     2\t")
    assert "passwd" not in call(tool, "view", path="/memories")
    assert tool.clear_all_memory() == "All memory cleared"
    assert [fact.subject for fact in memory.facts()] == ["/etc/passwd"]


def test_faulty_commands_are_refused_and_a_proposal_says_so(sdk, tool, memory):
    for name, fields, message in [
        ("create", {"path": "/memories/a/../../x", "file_text": ""}, "outside the root"),
        ("create", {"path": "/memories/" + "n" * 256, "file_text": ""}, "too many characters"),
        ("create", {"path": "/memories/a"}, "file_text: expected a string"),
        ("create", {"path": "/memories/a", "file_text": "\0"}, "NUL"),
        ("view", {"path": "/memories", "view_range": "all"}, "view_range"),
        ("insert", {"path": "/memories/a", "insert_line": "x", "insert_text": ""}, "a number"),
    ]:
        assert re.match(f"refused: .*{message}", call(tool, name, **fields))
    assert memory.head() == 0
    careful = sdk[1].AsyncMemoryTool(memory.proposing())
    reply = asyncio.run(
        careful.call({"command": "create", "path": "/memories/a", "file_text": "x"})
    )
    assert "awaits review" in reply and memory.facts() == []


@pytest.mark.slow
def test_the_sdk_is_needed_only_for_the_tool_and_mem0_never():
    hidden = "import sys; sys.modules.update(anthropic=None, mem0=None); import everwas.mem0"
    code = f"{hidden}; print('imported'); import everwas.anthropic"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "imported\n" and "pip install 'everwas[anthropic]'" in done.stderr
