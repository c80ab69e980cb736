"""All that programs may depend on. Run this file to print it."""

import asyncio
import dataclasses
import inspect
import re
from collections import defaultdict
from pathlib import Path

import typer

import everwas
from everwas.api.bootstrap.runtime import Runtime
from everwas.api.bootstrap.settings import Settings
from everwas.api.cli.main import application
from everwas.api.http.app import create_app
from everwas.api.mcp.server import over_http
from everwas.workers.importers.files.history import FIELDS

ROOT = Path(__file__).parents[1]


def parameters(function):
    """With the place of each that may be given by position, and each default."""
    listed = (p for p in inspect.signature(function).parameters.values() if p.name != "self")
    for n, p in enumerate(listed):
        default = p.default.__name__ if callable(p.default) else repr(p.default)
        place = {p.KEYWORD_ONLY: "", p.VAR_POSITIONAL: "*"}.get(p.kind, f"{n}.")
        yield f"{place}{p.name}{'' if p.default is p.empty else f'={default}'}"


def python():
    for name in [*everwas.__all__, "LangGraphStore"]:
        thing = getattr(everwas, name)
        if not inspect.isclass(thing) or name in ("Embedder", "LangGraphStore"):
            yield f"{name}()", parameters(thing)
        for base in thing.__mro__[:-1] if inspect.isclass(thing) else ():
            if base is not thing and (
                base.__name__ in everwas.__all__ or base.__module__ == "builtins"
            ):
                yield name, [f"({base.__name__})"]
            elif base.__module__.startswith("everwas"):
                members = {*vars(base), *vars(base).get("__annotations__", ())}
                yield name, (members := [member for member in members if member[0] != "_"])
                # Another test holds the asynchronous calls to the synchronous ones.
                for member in members if not name.startswith("Async") else ():
                    value = getattr(thing, member, None)
                    if inspect.isfunction(value) or inspect.ismethod(value):
                        yield f"{name}.{member}()", parameters(value)


def marked(name, default, required):
    return f"{name}!" if required else f"{name}={default}" if default else name


def fields(shape):
    required = shape.get("required", ())
    return [marked(k, v.get("default"), k in required) for k, v in shape["properties"].items()]


def command_line():
    waiting = list(typer.main.get_command(application()).commands.items())
    for name, command in waiting:
        waiting += [(f"{name} {sub}", c) for sub, c in getattr(command, "commands", {}).items()]
        for n, p in enumerate(command.params):
            named = p.opts + p.secondary_opts if p.opts[0][0] == "-" else [f"{n}.{p.name}"]
            yield f"everwas {name}", [marked(each, p.default, p.required) for each in named]


def served():
    ledger = everwas.Ledger(Runtime(Settings.load()))
    described = create_app(ledger).openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items() if "/view/" not in path else ():
            yield (
                f"{method.upper()} {path}",
                [
                    marked(f"?{p['name']}", p["schema"].get("default"), p["required"])
                    for p in route.get("parameters", ())
                ],
            )
            for body in route.get("requestBody", {}).get("content", {}).values():
                shape = described["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]
                yield f"{method.upper()} {path}", fields(shape)
    for tool in asyncio.run(over_http(ledger).list_tools()):
        yield f"MCP {tool.name}", fields(tool.input_schema)


def surface():
    found = defaultdict(set)
    for name, parts in (*python(), *command_line(), *served()):
        found[name].update(parts)
    found["settings"] = {f"EVERWAS_{field.name.upper()}" for field in dataclasses.fields(Settings)}
    sql = (ROOT / "migrations/versions/0002_reads.sql").read_text()
    view = sql.partition("CREATE VIEW everwas.current_facts")[2].partition("\nFROM")[0]
    found["SQL current_facts"] = set(re.findall(r" AS (\w+)(?:,|$)", view))
    arguments = re.findall(r"FUNCTION everwas.facts_at\((.*?)\)", sql, re.S)[0].split(",")
    found["SQL facts_at()"] = {f"{n}.{each.split()[0]}" for n, each in enumerate(arguments)}
    return dict(found) | {"history files": set(FIELDS)}


if __name__ == "__main__":
    for name, parts in sorted(surface().items()):
        print(f"{name}:", *sorted(parts))
