"""A call's arguments are declared once, and every surface that has the call has them all."""

import asyncio
import inspect
from datetime import timedelta

import pytest
import typer
from fastapi import FastAPI

from everwas import AsyncMemory, InvalidInput, Ledger, Memory, Transaction
from everwas.api.cli.main import application
from everwas.api.cli.options import options_of
from everwas.api.client.signatures import SHARED_ARGUMENTS, descriptions_of, parameters_of
from everwas.api.http import feed, leases, lineage, reads, writes
from everwas.api.mcp.server import over_http
from everwas.api.translate.arguments import arguments_of
from everwas.ledger.base.times import Time

CALLS = {
    f"{owner.__name__}.{name}": call
    for owner in (Memory, Ledger, Transaction)
    for name, call in inspect.getmembers(owner, inspect.isroutine)
    if not name.startswith("_")
}

# The command, route or tool of a call has the call's name, unless it is listed here.
COMMANDS = {
    "Memory.commits": "log",
    "Memory.import_file": "import",
    "Memory.log": None,
    "Memory.proposal": "review",
    "Memory.set_mirror": "mirror",
    "Ledger.commits": "log",
    "Ledger.create_token": "token create",
    "Ledger.import_store": "import",
    "Ledger.revoke_token": "token revoke",
}
ROUTES = {
    "Memory.follow": "changes",
    "Memory.proposal": "review",
    "Ledger.commits": None,
    "Ledger.declare": "declare-scopes",
    "Ledger.erase": "erase-scopes",
    "Ledger.facts": "facts-scopes",
    "Ledger.revert": "revert-scopes",
    "Ledger.search": "search-scopes",
}

# An argument has its own name, or else one of these.
OTHER_NAMES = {
    "start": {"from"},
    "end": {"to"},
    "aliases": {"alias"},
    "fact": {"facts"},
    "facts": {"fact"},
    "messages": {"file"},
    "path": {"folder", "source"},
    "pattern": {"scopes"},
    "point": {"points"},
    "run": {"run_name"},
    "wait": {"no_wait"},
}

FUNCTIONS = {"progress", "count_tokens", "within"}  # Only Python can pass one.
DATES_THAT_CORRECT_REFUSES = {"correct.valid_from", "correct.valid_to", "correct.ttl"}
NOT_OVER_HTTP = {
    "search.reranker",  # The server chooses which models it runs and pays for.
    "verify.against",  # It would name a file on the server.
    *("verify.verifier", "verify.allow_drops"),  # These go with `against`.
    *("checkpoint.sign", "checkpoint.record"),  # A private key stays with its owner.
}
# Every argument takes room in a model's prompt, so the tools leave these to the host.
NOT_FOR_MODELS = {
    *("message", "key", "expect_head", "unchanged_since", "said_at", "wait", "by_actor", "pattern"),
    *("confidence", "ttl", "valid_at", "also", "blame.as_of", "where", "status", "update.type"),
    *("search.mode", "search.reranker", "facts.object", "facts.type"),
    *("run", "actor"),
    *("alias.dry_run", "alias.expect_effect"),
    *(f"search.{name}" for name in ("subject", "predicate", "object", "type")),
    *(f"correct.{name}" for name in ("subject", "predicate", "exclusive", "type")),
}


def missing(offered, renamed, exceptions=()):
    """Each `call.argument` that a surface lacks, given its operations' arguments by name."""
    lacking = set()
    for qualified, call in CALLS.items():
        has = offered.get(renamed.get(qualified, call.__name__))
        for name in (p.name for p in parameters_of(call) if has is not None):
            if not has & {name, *OTHER_NAMES.get(name, ())} and name not in exceptions:
                lacking.add(f"{call.__name__}.{name}")
    assert {name for name in renamed.values() if name} <= offered.keys()
    return lacking - set(exceptions)


def test_every_command_has_the_arguments_of_its_call():
    offered, waiting = {}, list(typer.main.get_command(application()).commands.items())
    for name, command in waiting:
        waiting += [(f"{name} {sub}", c) for sub, c in getattr(command, "commands", {}).items()]
        offered[name] = {o.lstrip("-").replace("-", "_") for p in command.params for o in p.opts}
    assert missing(offered, COMMANDS, FUNCTIONS) == DATES_THAT_CORRECT_REFUSES | {
        "create_token.scopes"  # It is --scope, repeated.
    }


def test_every_route_has_the_arguments_of_its_call():
    app, offered = FastAPI(), {}
    for part in (reads, lineage, feed, writes, leases):
        app.include_router(part.routes)
    document = app.openapi()
    for path, methods in document["paths"].items():
        [route] = methods.values()
        names = {parameter["name"] for parameter in route["parameters"]}
        for body in route.get("requestBody", {}).get("content", {}).values():
            shape = body["schema"]["$ref"].rpartition("/")[2]
            names |= document["components"]["schemas"][shape]["properties"].keys()
        offered[path.removeprefix("/v1/")] = names
    assert missing(offered, ROUTES, FUNCTIONS) == DATES_THAT_CORRECT_REFUSES | NOT_OVER_HTTP


def test_every_tool_has_the_arguments_of_its_call_that_are_meant_for_a_model():
    tools = asyncio.run(over_http(ledger=None).list_tools())
    offered = {tool.name: set(tool.input_schema["properties"]) for tool in tools}
    assert not missing(offered, {}, FUNCTIONS | NOT_FOR_MODELS | DATES_THAT_CORRECT_REFUSES)


def test_the_python_calls_that_mirror_others_have_the_same_arguments():
    def names(call):
        return {parameter.name for parameter in parameters_of(call)}

    assert names(Memory.facts) - names(Transaction.facts) == {"as_of"}
    assert names(Memory.facts) - names(Memory.search) == {"after"}
    assert names(Ledger.facts) == names(Memory.facts) | {"pattern", "run", "actor"}
    assert names(Ledger.search) ^ names(Memory.search) == {"pattern", "also", "run", "actor"}
    assert parameters_of(Memory.accept) == parameters_of(Memory.merge)
    for name, call in inspect.getmembers(AsyncMemory, inspect.isfunction):
        if not name.startswith("_"):
            assert parameters_of(call) == parameters_of(getattr(Memory, name)), name


@pytest.mark.parametrize("call", [*CALLS.values()], ids=CALLS)
def test_a_call_spells_out_and_describes_its_arguments_and_result(call):
    assert all(p.kind is not p.VAR_KEYWORD for p in parameters_of(call))
    assert list(descriptions_of(call)) == [p.name for p in parameters_of(call)]
    if inspect.signature(call).return_annotation is not None:
        assert "Returns:" in call.__doc__ or "Yields:" in call.__doc__


def test_every_shared_description_is_used():
    used = {entry for call in CALLS.values() for entry in descriptions_of(call).items()}
    assert set(SHARED_ARGUMENTS.items()) <= used


@pytest.mark.parametrize(
    "name", ["remember", "end", "commit", "add", "revert", "restore", "merge", "accept"]
)
def test_an_unknown_keyword_is_invalid_input(name):
    with pytest.raises(InvalidInput, match=rf"{name}\(\) has no argument `colour`"):
        getattr(Memory, name)(None, colour="red")


def test_a_new_keyword_becomes_an_option_with_its_description(capsys):
    def call(self, *, older_than: Time | None = None, top: int = 3):
        """List some.

        Args:
            older_than: Only those from before then,
                among the `top`.
            top: How many.
        """

    app = typer.Typer(rich_markup_mode=None)
    app.command()(options_of(call)(lambda arguments: arguments))
    assert app([], standalone_mode=False) == {"top": 3}
    assert app(["--older-than", "2024"], standalone_mode=False) == {"older_than": "2024", "top": 3}
    app(["--help"], standalone_mode=False)
    shown = " ".join(capsys.readouterr().out.split())
    assert "--older-than TIME Only those from before then, among the --top." in shown


def test_a_type_with_no_form_is_refused_with_the_remedy():
    def call(self, age: timedelta): ...

    with pytest.raises(TypeError, match=r"`age` has the type .* needs a row in .*FORMS"):
        arguments_of(call)
