"""The options that commands share, and the memory that they lead to."""

import difflib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Option

from ...ledger.errors import InvalidInput, NotFound
from ...ledger.values import excerpt
from ..ledger import Ledger
from ..memory import Memory
from ..settings import Settings


def text_option(*names: str, metavar: str, about: str) -> Any:
    return Option(*names, metavar=metavar, help=about, show_default=False)


Scope = Annotated[
    str | None,
    text_option(
        "--scope", metavar="NAME", about="The memory. Default: EVERWAS_SCOPE, or the only one."
    ),
]
Branch = Annotated[str, Option("--branch", metavar="NAME", help="The line of history.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Actor = Annotated[
    str | None,
    text_option(metavar="NAME", about="Who writes. Default: EVERWAS_ACTOR, or your login."),
]
AsOf = Annotated[str | None, text_option(metavar="POINT", about="As known then. Default: now.")]
Start = Annotated[
    str | None,
    text_option("--from", metavar="POINT", about="After this. Default: the empty start."),
]
End = Annotated[
    str | None, text_option("--to", metavar="POINT", about="Up to this. Default: HEAD.")
]
Subject = Annotated[str | None, text_option(metavar="TEXT", about="Whom or what it is about.")]
Predicate = Annotated[str | None, text_option(metavar="TEXT", about="The relation or attribute.")]
Object = Annotated[str | None, text_option("--object", metavar="TEXT", about="The value, as text.")]
ObjectJson = Annotated[str | None, text_option(metavar="JSON", about="The value, as any JSON.")]
Type = Annotated[str | None, text_option("--type", metavar="TEXT", about="The kind of memory.")]


def parse_json(text: str | None, option: str) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidInput(f"{option}: {excerpt(text)} is not valid JSON") from None


def either_object(text: str | None, as_json: str | None) -> Any:
    if as_json is None:
        return text
    if text is not None:
        raise InvalidInput("give either --object or --object-json, not both")
    if (value := parse_json(as_json, "--object-json")) is None:
        raise InvalidInput("--object-json: an object may be any JSON value but null")
    return value


@contextmanager
def writing(scope: str | None, branch: str, actor: str | None) -> Iterator[Memory]:
    """The memory to write to. It is never guessed."""
    name = Settings.load().scope if scope is None else scope
    if name is None:
        raise InvalidInput("say which memory to write to, with --scope or EVERWAS_SCOPE")
    with Ledger.open() as ledger:
        yield ledger.scope(name, actor=actor, branch=branch)


@contextmanager
def reading(scope: str | None, branch: str) -> Iterator[Memory]:
    """The memory to read. It must exist, so that a mistyped name does not pass for an empty one."""
    name = Settings.load().scope if scope is None else scope
    with Ledger.open() as ledger:
        memory = ledger.scope(_only_scope(ledger) if name is None else name, branch=branch)
        if name is not None and not memory.head():
            close = difflib.get_close_matches(name, [s.name for s in ledger.scopes()], n=1)
            hint = f"did you mean {excerpt(close[0])}?" if close else "`everwas scopes` lists them"
            raise NotFound(f"there is no scope {excerpt(name)}; {hint}")
        yield memory


def _only_scope(ledger: Ledger) -> str:
    names = [scope.name for scope in ledger.scopes()]
    if not names:
        raise NotFound("the ledger has no scopes yet; try `everwas demo`")
    if len(names) > 1:
        some = ", ".join(map(excerpt, names[:5])) + (", …" if len(names) > 5 else "")
        raise InvalidInput(f"say which memory, with --scope or EVERWAS_SCOPE: {some}")
    return names[0]
