"""How commands get their options, and the ledger or memory that those options lead to.

A command that mirrors a Python call takes that call's arguments through `options_of`. It declares
only what belongs to the command line, such as `--scope` and `--json`.

A command's time is mostly imports. So it names the class that it works with, which for the everyday
commands is one part of `Memory`, such as `Reading`, and nothing here imports the whole.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_origin

from typer import Argument, Option

from ...ledger.base.display import excerpt
from ...ledger.base.scope_patterns import is_pattern, matching
from ...ledger.errors import InvalidInput, NotFound, Unavailable
from ...ledger.store.heads import MAIN
from ..bootstrap.runtime import Runtime
from ..bootstrap.settings import Settings
from ..client.base import MemoryBase
from ..client.internals import memory_of, runtime_of, scope_exists
from ..client.ledger_base import LedgerBase
from ..translate.arguments import (
    TEXT_NAMES,
    Handler,
    own_names,
    text_arguments_of,
    text_type,
    with_arguments,
)
from ..translate.arguments import Argument as CallArgument
from .render.terminal import complain, progress_bar

if TYPE_CHECKING:
    from ...workers.catch_up import Report
    from ..client.ledger import Ledger

L = TypeVar("L", bound=LedgerBase)
M = TypeVar("M", bound=MemoryBase)


def text_option(*names: str, metavar: str, about: str) -> Any:
    """Declare an option that takes a value, and whose help shows no default."""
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
Scopes = Annotated[
    str | None,
    text_option(metavar="PATTERN", about="Every scope that fits, as in 'customer/*'."),
]
Run = Annotated[
    str | None,
    text_option(
        "--run-name",
        metavar="NAME",
        about="A piece of an agent's work. Its reads are recorded, and its writes carry the name.",
    ),
]
Reader = Annotated[
    str | None,
    text_option(metavar="NAME", about="Who reads in a run. Default: EVERWAS_ACTOR, or your login."),
]
History = Annotated[str | None, text_option(metavar="FILE", about="mem0's history database.")]
Propose = Annotated[bool, Option("--propose", help="Leave the change for review.")]

# Help shows these in place of the placeholder of the argument's type, which says less.
_PLACEHOLDERS = {
    "also": "SCOPE",
    "by_actor": "NAME",
    "expect_effect": "DIGEST",
    "expect_head": "SEQ",
    "key": "KEY",
    "model": "NAME",
    "onto": "BRANCH",
    "step": "LABEL",
}
_OPTION_NAMES = TEXT_NAMES | {"aliases": "alias", "run": "run-name"}


def options_of(
    call: Handler, *, positional: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Handler], Handler]:
    """Give a command the arguments of a Python call, which it receives together as `arguments`.

    Args:
        call: A public call, such as `Memory.facts`.
        positional: Optional arguments that are typed without a flag, as the required ones are.
        without: Arguments to leave out, besides those that the command declares itself.
    """

    def decorate(command: Handler) -> Handler:
        derived = text_arguments_of(call, {*without, *own_names(command)})
        flags = {argument.name: _flag(argument.name) for argument in derived}

        def annotate(argument: CallArgument) -> Any:
            # A description names other arguments as Python does, and help names their flags.
            about = re.sub(r"`(\w+)`", lambda m: flags.get(m[1], m[0]), argument.description)
            if argument.positional or argument.name in positional:
                return Annotated[text_type(argument), Argument(help=about, show_default=False)]
            repeatable = get_origin(argument.form.in_text) is list
            option = Option(
                flags[argument.name],
                metavar=_PLACEHOLDERS.get(argument.name, argument.form.placeholder),
                help=f"{about} May be repeated." if repeatable else about,
                show_default=bool(argument.default),
            )
            return Annotated[text_type(argument), option]

        return with_arguments(command, derived, annotate, _flag)

    return decorate


def _flag(name: str) -> str:
    return "--" + _OPTION_NAMES.get(name, name).replace("_", "-")


def projection_progress(progress: Callable[[str, int, int | None], None]) -> "Report":
    """Adapt a progress bar to the reports of `Ledger.catch_up` and `Ledger.replay`."""
    return lambda scope, projection, done, total: progress(f"{scope}: {projection}", done, total)


def opened(*scopes: str | None) -> AbstractContextManager["Ledger"]:
    """As `opened_as`, for a command that needs the whole `Ledger`."""
    from ..client.ledger import Ledger

    return opened_as(Ledger, *scopes)


@contextmanager
def opened_as(kind: type[L], *scopes: str | None) -> Iterator[L]:
    """Open the ledger for one command, without workers, since a command is over too soon.

    The ledger must have each of `scopes`, so that a mistyped name does not pass for an empty scope.
    """
    with closing(Runtime(Settings.load(workers=False)).checked()) as runtime:
        ledger = kind(runtime)
        for name in scopes:
            if name is not None and not scope_exists(memory_of(ledger, MemoryBase, name)):
                close = difflib.get_close_matches(name, [s.name for s in ledger.scopes()], n=1)
                hint = f"did you mean {excerpt(close[0])}?" if close else "see `everwas scopes`"
                raise NotFound(f"there is no scope {excerpt(name)}; {hint}")
        yield ledger


@contextmanager
def writing(
    kind: type[M],
    scope: str | None,
    branch: str,
    actor: str | None,
    *,
    creates: bool = True,
    run: str | None = None,
) -> Iterator[M]:
    """Open the memory to write to. Its scope is never guessed, and must exist unless `creates`."""
    name = Settings.load().scope if scope is None else scope
    if name is None:
        raise InvalidInput("say which memory to write to, with --scope or EVERWAS_SCOPE")
    with opened_as(LedgerBase, None if creates else name) as ledger:
        yield memory_of(ledger, kind, name, actor, branch, run)


@contextmanager
def reading(
    kind: type[M],
    scope: str | None,
    branch: str,
    also: Sequence[str] = (),
    *,
    embedded: bool = False,
    run: str | None = None,
    actor: str | None = None,
) -> Iterator[M]:
    """Open the memory to read. With no scope named, that is the ledger's only scope.

    If the command wants the facts `embedded` and there is no Redis, they are embedded here first.
    """
    name = Settings.load().scope if scope is None else scope
    with opened_as(LedgerBase, name, *(each for each in also if not is_pattern(each))) as ledger:
        name = only_scope(ledger) if name is None else name
        embed_first(ledger, [name, *also] * embedded)
        yield memory_of(ledger, kind, name, actor, branch, run)


def embed_first(ledger: LedgerBase, patterns: Sequence[str]) -> None:
    """Extract and embed for these scopes here, unless there is a Redis with workers on it."""
    settings = Settings.load()
    if patterns and settings.workers and not settings.redis_url:
        from ...workers.catch_up import catch_up_all

        names = [scope.name for scope in ledger.scopes()] if any(map(is_pattern, patterns)) else []
        try:
            with progress_bar() as progress:
                runtime, shown = runtime_of(ledger), projection_progress(progress)
                for name in (n for each in patterns for n in matching(each, names) or [each]):
                    catch_up_all(runtime.extractor, runtime.registry, [name], shown)
        except Unavailable as error:
            complain(f"could not embed: {error}")


def one_way_to_name_scopes(scope: str | None, branch: str) -> None:
    """Refuse `--scope` and `--branch` in a command that was given `--scopes`."""
    if scope is not None or branch != MAIN:
        raise InvalidInput("--scopes covers main in each scope, and takes no --scope or --branch")


def only_scope(ledger: LedgerBase) -> str:
    """The name of the ledger's only scope. Raises an error if there are none or several."""
    names = [scope.name for scope in ledger.scopes()]
    if not names:
        raise NotFound("the ledger has no scopes yet; try `everwas demo`")
    if len(names) > 1:
        some = ", ".join(map(excerpt, names[:5])) + (", …" if len(names) > 5 else "")
        raise InvalidInput(f"say which memory, with --scope or EVERWAS_SCOPE: {some}")
    return names[0]
