"""Write the Python and command-line reference pages from the code. `make docs` runs this file.

To change a page, change the docstring or the help text that it comes from.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import griffe
import typer

import everwas
from everwas.api.cli.main import application

FOLDER = Path(__file__).parent / "reference"
GENERATED = "<!-- Generated from the code by `make docs`. Do not edit this page. -->"

PYTHON_INTRODUCTION = """\
# Python reference

The public interface is what `everwas` exports, and it only grows. Results are read, not
constructed, and may gain fields. The [glossary](../glossary.md) explains the words, and
[Errors](errors.md) says what any call may raise. A `Time`, a `Duration` and a `Point` may each be
[written in several ways](../explanation/two-clocks.md#points). A write's `Result` is a `Receipt`
on a `Memory`, and a `Claim` on a `Transaction`."""

COMMAND_LINE_INTRODUCTION = """\
# Command-line reference

[Using the command line](../guides/shell.md) has the exit statuses, and what the commands share."""

MAIN_CLASSES = ["Ledger", "Memory", "Transaction", "Lease"]
LINE_LENGTH = 100


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Make a Markdown table, or an empty string if there are no rows."""
    headings = list(headings)
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [headings, ["---"] * len(headings), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def page(parts: Iterable[str]) -> str:
    return "\n\n".join([GENERATED, *filter(None, parts)]) + "\n"


def definition(thing: Any) -> Any:
    """Parse the source of a class or function, which spells types as their author did."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def signature(name: str, function: Any) -> str:
    """Show a call with its types and defaults, one argument to a line if it is long."""
    node = definition(function)
    arguments = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    types = {a.arg: a.annotation for a in ast.walk(node.args) if isinstance(a, ast.arg)}
    parts = []
    for argument in arguments:
        stars = {argument.VAR_POSITIONAL: "*", argument.VAR_KEYWORD: "**"}.get(argument.kind, "")
        if argument.kind is argument.KEYWORD_ONLY and not any(p[0] == "*" for p in parts):
            parts.append("*")
        part = f"{stars}{argument.name}"
        if annotation := types.get(argument.name):
            part += f": {ast.unparse(annotation)}"
        if (default := argument.default) is not argument.empty:
            part += f" = {default.__name__ if callable(default) else repr(default)}"
        parts.append(part)
    result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    text = f"{name}({', '.join(parts)}){result}"
    if len(text) > LINE_LENGTH:
        text = "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])
    return f"```py\n{text}\n```"


def sections(thing: Any) -> list[Any]:
    """Split a Google-style docstring into its text, `Args`, `Returns` and other sections."""
    has_one = ast.get_docstring(definition(thing)) if inspect.isclass(thing) else thing.__doc__
    return griffe.Docstring(has_one or "").parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    )


def prose(thing: Any) -> Iterator[str]:
    """Render a docstring, all but its `Attributes`, which `fields` shows with their types."""
    for section in sections(thing):
        match section.kind.value:
            case "text":
                yield section.value
            case "parameters" | "other parameters":
                rows = ((f"`{each.name}`", each.description) for each in section.value)
                yield table(["Argument", "Meaning"], rows)
            case "returns" | "yields" as kind:
                yield f"**{kind.title()}:** {section.value[0].description}"
            case "raises" | "warns" as kind:
                rows = ((f"`{each.annotation}`", each.description) for each in section.value)
                yield table([kind.title(), "When"], rows)
            case "admonition":
                yield f"**{section.title}:** {section.value.description}"
            case "attributes":
                pass
            case other:
                raise ValueError(f"{thing.__qualname__}: cannot render a section of {other}")


def own_classes(cls: type) -> list[type]:
    """The class and its private bases, whose members the reference shows as the class's own."""
    shown_elsewhere = {
        inherited
        for base in cls.__mro__[1:]
        if base.__name__ in everwas.__all__
        for inherited in base.__mro__
    }
    ours = (base for base in cls.__mro__ if base.__module__.startswith("everwas"))
    return [base for base in ours if base not in shown_elsewhere]


def fields(cls: type) -> str:
    """Tabulate a class's public fields and properties."""
    types, meanings = {}, {}
    for base in reversed(own_classes(cls)):
        for node in definition(base).body:
            if isinstance(node, ast.AnnAssign):
                types[ast.unparse(node.target)] = ast.unparse(node.annotation)
            elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
                types[ast.unparse(node.targets[0])] = type(node.value.value).__name__
            elif isinstance(node, ast.FunctionDef) and isinstance(vars(base)[node.name], property):
                types[node.name] = ast.unparse(node.returns) if node.returns else ""
                meanings[node.name] = ast.get_docstring(node) or ""
        for section in sections(base):
            if section.kind.value == "attributes":
                meanings |= {each.name: each.description for each in section.value}
    rows = (
        (f"`{name}`", f"`{types[name]}`" if types.get(name) else "", meanings.get(name, ""))
        for name in types | meanings
        if not name.startswith("_")
    )
    return table(["Field", "Type", "Meaning"], rows)


def methods(cls: type) -> dict[str, Any]:
    """A class's public methods by name. Those of an `Async` class repeat their synchronous twin."""
    names = {name for base in own_classes(cls) for name in vars(base) if not name.startswith("_")}
    members = {
        name: getattr(cls, name) for name in sorted(names - set(inspect.get_annotations(cls)))
    }
    calls = {n: m for n, m in members.items() if inspect.isfunction(m) or inspect.ismethod(m)}
    return {} if cls.__name__.startswith("Async") else calls


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[`{heading.rpartition('.')[2].removeprefix('everwas ')}`](#{anchor})"


def describe(name: str) -> Iterator[str]:
    """Document one exported class or function."""
    thing = getattr(everwas, name)
    yield f"## {name}"
    if not inspect.isclass(thing):
        yield signature(name, thing)
        yield from prose(thing)
        return
    if bases := [base.__name__ for base in thing.__bases__ if base.__name__ in everwas.__all__]:
        yield f"Extends {', '.join(map(link, bases))}."
    if name == "LangGraphStore":  # The other classes are not constructed, or are dataclasses.
        yield signature(name, thing.__init__)
    yield from prose(thing)
    yield fields(thing)
    calls = methods(thing)
    if len(calls) > 3:
        yield " · ".join(link(f"{name}.{method}") for method in calls)
    for method, function in calls.items():
        yield f"### {name}.{method}"
        yield signature(method, function)
        yield from prose(function)


def python_reference() -> str:
    names = list(dict.fromkeys([*MAIN_CLASSES, *sorted([*everwas.__all__, "LangGraphStore"])]))
    parts = [part for name in names for part in describe(name)]
    return page([PYTHON_INTRODUCTION, " · ".join(map(link, names)), *parts])


def commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    yield name, command
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", subcommand)


def describe_command(name: str, command: Any) -> Iterator[str]:
    """Document one command with the words of its `--help`."""
    context = typer.Context(command, info_name=name)
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    help_text = inspect.cleandoc(command.help or "")
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    yield f"## {name}"
    yield f"`{usage}`"
    yield re.sub(r"^Example: (everwas .*)$", r"```sh\n\1\n```", help_text, flags=re.M)
    yield table(["Argument or option", "Meaning"], ((f"`{o}`", text) for o, text in records))


def command_line_reference() -> str:
    found = dict(commands("everwas", typer.main.get_command(application())))
    parts = [part for name, command in found.items() for part in describe_command(name, command)]
    return page([COMMAND_LINE_INTRODUCTION, " · ".join(map(link, list(found)[1:])), *parts])


PAGES = {"python.md": python_reference, "command-line.md": command_line_reference}

if __name__ == "__main__":
    for file_name, generate in PAGES.items():
        (FOLDER / file_name).write_text(generate(), encoding="utf-8")
