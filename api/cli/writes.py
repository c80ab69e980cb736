"""The commands that write. Each takes the options of the call of the same name."""

import inspect
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ...ledger.store.heads import MAIN
from . import options as o
from .render import changes as show_changes
from .render.terminal import report

app = Typer()


def _text(metavar: str, about: str) -> tuple[Any, None]:
    return Annotated[str | None, o.text_option(metavar=metavar, about=about)], None


_REQUIRED = inspect.Parameter.empty
_ID = "The fact's id, or the start of it."
_FACT = {"fact": (Annotated[str, Argument(help=_ID)], _REQUIRED)}
_TEXT = {"text": (Annotated[str | None, Argument(help="The fact in words.")], None)}
_TRIPLE = {
    "subject": (o.Subject, None),
    "predicate": (o.Predicate, None),
    "object": (o.Object, None),
    "object_json": (o.ObjectJson, None),
}
_TARGET = {
    "fact": (Annotated[str | None, Argument(help=f"{_ID} Or give a claim or a slot.")], None),
    **_TRIPLE,
    "text": _text("TEXT", "The claim's text, if it has no object."),
}
_RANGE = {
    "valid_from": _text("TIME", "From when."),
    "valid_to": _text("TIME", "Until when, or `forever`."),
}
_LIFETIME = {**_RANGE, "ttl": _text("DURATION", "For how long, such as 90m or 3d.")}
_WORDING = {
    "exclusive": (
        Annotated[bool, Option("--exclusive", help="It is the slot's only value.")],
        False,
    ),
    "type": (o.Type, None),
    "confidence": (Annotated[float | None, Option(help="From 0 to 1.", show_default=False)], None),
    "metadata": _text("JSON", "A JSON object."),
}
_COMMON = {
    "scope": (o.Scope, None),
    "actor": (o.Actor, None),
    "source": _text("TEXT", "The words that caused this."),
    "said_at": _text("TIME", "When they were said. Default: now."),
    "step": (o.Step, None),
    "message": (o.Message, None),
    "key": (o.Key, None),
    "expect_head": (o.ExpectHead, None),
    "unchanged_since": _text("POINT", "Fail if its slot has changed since."),
    "propose": (Annotated[bool, Option("--propose", help="Leave it for review.")], False),
    "branch": (o.Branch, MAIN),
    "as_json": (o.Json, False),
}


def _command(name: str, about: str, parameters: dict[str, tuple[Any, Any]]) -> None:
    def run(
        *, scope: str | None, branch: str, actor: str | None, as_json: bool, **given: Any
    ) -> None:
        if "object" in given:
            given["object"] = o.either_object(given["object"], given.pop("object_json"))
        if "metadata" in given:
            given["metadata"] = o.parse_json(given["metadata"], "--metadata")
        with o.writing(scope, branch, actor, creates=name == "remember") as memory:
            memory = memory.proposing() if given.pop("propose") else memory
            report(getattr(memory, name)(**given), as_json, show_changes.receipt)

    # Typer reads a command's options from its signature, and the six share most of theirs.
    every = parameters | _COMMON
    run.__annotations__ = {key: annotation for key, (annotation, _) in every.items()}
    run.__signature__ = inspect.Signature(  # pyright: ignore[reportFunctionMemberAccess]
        [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
            for key, (kind, default) in every.items()
        ]
    )
    app.command(name, help=about)(run)


_command(
    "remember",
    "Record that something is true.\n\n"
    "Example: everwas remember --scope hr --subject Alice --predicate REPORTS_TO --object Dana "
    '--exclusive --source "Dana is my manager."',
    _TEXT | _TRIPLE | _LIFETIME | _WORDING,
)
_command("reconfirm", "Record that a fact is still true.", _FACT)
_command(
    "supersede",
    "Replace a fact because the world changed.\n\nExample: everwas supersede 3f9a2c1b --object Eve",
    _FACT | _TEXT | _TRIPLE | _LIFETIME | _WORDING,
)
_command(
    "correct",
    "Replace a fact because we had it wrong.\n\nExample: everwas correct 3f9a2c1b --object Dina",
    _FACT | _TEXT | _TRIPLE | _WORDING,
)
_command(
    "end",
    "Record that a fact stopped being true.\n\nExample: everwas end 3f9a2c1b --at 2026-06-30",
    _TARGET | {"at": _text("TIME", "When it stopped. Default: when this was said.")},
)
_command(
    "retract",
    "Record that a fact never was true. What it displaced comes back.",
    _TARGET | _RANGE,
)
