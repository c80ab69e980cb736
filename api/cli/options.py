"""The options that commands share, and the memory that they lead to."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from typer import Option

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput, NotFound, Unavailable
from ...ledger.store.heads import MAIN
from ...workers.catch_up import Report
from ..bootstrap.settings import Settings
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.arguments import either_object as either_object
from ..translate.arguments import parse_json as parse_json
from .render.terminal import complain, progress_bar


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
At = Annotated[str | None, text_option(metavar="POINT", about="Where. Default: HEAD.")]
Scopes = Annotated[
    str | None,
    text_option(metavar="PATTERN", about="Every scope that fits, as in 'customer/*'."),
]
ByActor = Annotated[str | None, text_option(metavar="NAME", about="Only what this actor wrote.")]
Since = Annotated[
    str | None, text_option(metavar="TIME", about="Only what was recorded from then.")
]
Until = Annotated[str | None, text_option(metavar="TIME", about="Only what was recorded by then.")]
Message = Annotated[str | None, text_option(metavar="TEXT", about="Why.")]
Step = Annotated[str | None, text_option(metavar="LABEL", about="A label for the commit.")]
Key = Annotated[
    str | None, text_option("--key", metavar="KEY", about="Makes it safe to send again.")
]
ExpectHead = Annotated[
    int | None, text_option(metavar="SEQ", about="Fail unless this is the head.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would change, and store nothing.")]
ExpectEffect = Annotated[
    str | None,
    text_option(metavar="DIGEST", about="Fail unless it does what the dry run or review showed."),
]
Resolve = Annotated[
    Literal["ours", "theirs", "latest"] | None,
    Option(help="Which side to keep where the two conflict.", show_default=False),
]
History = Annotated[str | None, text_option(metavar="FILE", about="mem0's history database.")]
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
ValidAt = Annotated[
    str | None, text_option(metavar="TIME", about="True then. Default: the time of --as-of.")
]
Where = Annotated[str | None, text_option(metavar="JSON", about="The metadata must contain this.")]
Status = Annotated[
    str, Option(help="active, scheduled, expired, ended, superseded, retracted or any.")
]


def projection_progress(progress: Callable[[str, int, int | None], None]) -> Report:
    return lambda scope, projection, done, total: progress(f"{scope}: {projection}", done, total)


@contextmanager
def opened(*scopes: str | None) -> Iterator[Ledger]:
    """The ledger, which must have `scopes`, so that a mistyped name does not pass for an empty one.

    A command is over too soon for workers of its own.
    """
    with Ledger.open(workers=False) as ledger:
        for name in scopes:
            if name is not None and not ledger.scope(name)._exists():
                close = difflib.get_close_matches(name, [s.name for s in ledger.scopes()], n=1)
                hint = f"did you mean {excerpt(close[0])}?" if close else "see `everwas scopes`"
                raise NotFound(f"there is no scope {excerpt(name)}; {hint}")
        yield ledger


@contextmanager
def writing(
    scope: str | None, branch: str, actor: str | None, *, creates: bool = True
) -> Iterator[Memory]:
    """The memory to write to. It is never guessed."""
    name = Settings.load().scope if scope is None else scope
    if name is None:
        raise InvalidInput("say which memory to write to, with --scope or EVERWAS_SCOPE")
    with opened(None if creates else name) as ledger:
        yield ledger.scope(name, actor=actor, branch=branch)


@contextmanager
def reading(
    scope: str | None, branch: str, also: Sequence[str] = (), *, embedded: bool = False
) -> Iterator[Memory]:
    """The memory to read. If it is wanted `embedded` and there is no Redis, that is done here."""
    settings = Settings.load()
    name = settings.scope if scope is None else scope
    with opened(name, *also) as ledger:
        name = only_scope(ledger) if name is None else name
        if embedded and settings.workers and not settings.redis_url:
            try:
                with progress_bar() as progress:
                    for each in (name, *also):
                        ledger.catch_up(each, progress=projection_progress(progress))
            except Unavailable as error:
                complain(f"could not embed: {error}")
        yield ledger.scope(name, branch=branch)


def one_way_to_name_scopes(scope: str | None, branch: str) -> None:
    if scope is not None or branch != MAIN:
        raise InvalidInput("--scopes covers main in each scope, and takes no --scope or --branch")


def only_scope(ledger: Ledger) -> str:
    names = [scope.name for scope in ledger.scopes()]
    if not names:
        raise NotFound("the ledger has no scopes yet; try `everwas demo`")
    if len(names) > 1:
        some = ", ".join(map(excerpt, names[:5])) + (", …" if len(names) > 5 else "")
        raise InvalidInput(f"say which memory, with --scope or EVERWAS_SCOPE: {some}")
    return names[0]
