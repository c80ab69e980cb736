"""The tools that a model gets over MCP.

A tool offers fewer arguments than the Python call behind it, since every one takes room in the
model's prompt. It names those that it shares with the call in `arguments_from`, and declares
itself those that it narrows or words for a model.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, get_origin

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field, StrictInt

from ...ledger.base.display import as_text, excerpt
from ...ledger.base.read_notes import collecting_notes, tell
from ...ledger.errors import EverwasError, InvalidInput, NotFound
from ...ledger.model.conversations import is_message
from ...ledger.model.results import Fact
from ..auth.access import Caller, Forbidden
from ..auth.tokens import Rights
from ..client.internals import showing, unrecorded
from ..client.memory import Memory
from ..client.signatures import parameters_of
from ..translate.arguments import (
    POINT,
    Argument,
    Arguments,
    Handler,
    arguments_of,
    text_type,
    with_arguments,
)
from ..translate.text_input import either_object
from . import replies


def _about(description: str) -> Any:
    return Field(description=description)


Scope = Annotated[str | None, _about("Only if the host gave you several. Default: the first.")]
FactId = Annotated[str, _about("The id in square brackets, from another tool's answer.")]


class Host(NamedTuple):
    """What the host has chosen for a model."""

    caller: Caller
    actor: str | None
    scopes: Sequence[str]
    propose: bool
    run: str | None


Pinned = Callable[[Context], Host]


def arguments_from(call: Handler, *names: str) -> Callable[[Handler], Handler]:
    """Give a tool the named arguments of a Python call, which it receives as `arguments`."""

    def annotate(argument: Argument) -> Any:
        about = _about(argument.schema_description)
        if argument.form is POINT:  # A model may give a commit's number as a number.
            return Annotated[str | StrictInt | None, about]
        if get_origin(argument.form.in_json) is dict:
            return Annotated[argument.form.in_json | None, about]
        return Annotated[text_type(argument), about]

    others = [parameter.name for parameter in parameters_of(call) if parameter.name not in names]
    return lambda tool: with_arguments(tool, arguments_of(call, others), annotate)


def writing_tools(pinned: Pinned) -> list[Handler]:
    """The tools that store something, for a host whose choices `pinned` gives."""

    @arguments_from(
        Memory.remember,
        *("subject", "predicate", "object", "valid_from", "valid_to", "metadata", "step", "source"),
        "derived_from",
    )
    def remember(
        ctx: Context,
        text: Annotated[str, _about("The fact, as one sentence that stands alone.")],
        arguments: Arguments,
        exclusive: Annotated[
            bool, _about("It replaces others of this subject and predicate.")
        ] = False,
        replaces: Annotated[str | None, _about("The id of a fact that was true until now.")] = None,
        type: Literal["profile_fact", "preference", "episodic_event", "temp_state", "task_state"]
        | None = None,
        scope: Scope = None,
    ) -> replies.Stored:
        """Store one fact. If something has changed, give `replaces` or `exclusive`."""
        arguments |= {"exclusive": exclusive, "type": type}
        has_slot = arguments.get("subject") and arguments.get("predicate")
        with _opened(pinned, ctx, "propose", scope, replaces) as (memory, _):
            _find_premises(pinned, ctx, arguments)
            if exclusive and not replaces and not has_slot:
                raise InvalidInput("exclusive: give a subject and a predicate, or use `replaces`")
            return replies.receipt(
                memory.supersede(replaces, text, **arguments)
                if replaces
                else memory.remember(text, **arguments)
            )

    @arguments_from(Memory.correct, "metadata", "step", "source", "derived_from")
    def correct(
        ctx: Context,
        fact: FactId,
        text: Annotated[str, _about("What it should have said.")],
        arguments: Arguments,
        object: Annotated[str | None, _about("The right value, if it has one.")] = None,
        scope: Scope = None,
    ) -> replies.Stored:
        """Mend a fact that was wrong from the start. For one that has changed, use `remember`."""
        with _opened(pinned, ctx, "propose", scope, fact) as (memory, _):
            _find_premises(pinned, ctx, arguments)
            old = unrecorded(memory).get(fact)
            value = _corrected_value(old, text, object)
            kept: dict[str, Any] = {"type": old.type, "confidence": old.confidence}
            kept["metadata"] = old.metadata | arguments.pop("metadata", {}) or None
            return replies.receipt(memory.correct(fact, text, object=value, **kept, **arguments))

    @arguments_from(Memory.update, "text", "object", "metadata", "step", "source", "derived_from")
    def update(
        ctx: Context, fact: FactId, arguments: Arguments, scope: Scope = None
    ) -> replies.Stored:
        """Edit a fact that still holds. What you leave out is kept."""
        with _opened(pinned, ctx, "propose", scope, fact) as (memory, _):
            _find_premises(pinned, ctx, arguments)
            if "object" in arguments:
                arguments["object"] = _typed_like(unrecorded(memory).get(fact), arguments["object"])
            return replies.receipt(memory.update(fact, **arguments))

    @arguments_from(Memory.end, "step", "source")
    def forget(
        ctx: Context,
        fact: FactId,
        arguments: Arguments,
        never_true: Annotated[
            bool, _about("It was a mistake, so what it replaced is back.")
        ] = False,
        scope: Scope = None,
    ) -> replies.Stored:
        """Record that a fact has stopped being true. It stays in the history."""
        with _opened(pinned, ctx, "propose", scope, fact) as (memory, _):
            return replies.receipt(
                (memory.retract if never_true else memory.end)(fact, **arguments)
            )

    @arguments_from(Memory.alias, "step", "source")
    def alias(
        ctx: Context,
        name: Annotated[str, _about("The fullest name.")],
        others: Annotated[list[str], _about("Its other names, spelled as the facts have them.")],
        arguments: Arguments,
        scope: Scope = None,
    ) -> replies.Stored:
        """Record that several names are one person or thing. Only if you are sure."""
        with _opened(pinned, ctx, "propose", scope) as (memory, _):
            return replies.receipt(memory.alias(name, others, **arguments))

    return [remember, update, correct, forget, alias]


def reading_tools(pinned: Pinned) -> list[Handler]:
    """The tools that only read, for a host whose choices `pinned` gives."""

    @arguments_from(
        Memory.search, "as_of", "filters", "step", "said_since", "said_until", "min_similarity"
    )
    def search(
        ctx: Context,
        query: str,
        arguments: Arguments,
        limit: Annotated[int, Field(ge=1, le=replies.MAX_LINES)] = 10,
        scope: Scope = None,
    ) -> replies.Facts:
        """Find facts by meaning and by keyword, best first, each with its id and dates."""
        with _opened(pinned, ctx, "read", scope) as (memory, others):
            hits = memory.search(query, limit=limit, also=others, **arguments)
            replies.tell_all(hits.notes)
            return replies.facts([hit.fact for hit in hits], with_scope=bool(others))

    @arguments_from(Memory.facts, "as_of", "subject", "predicate", "filters", "step", "after")
    def facts(
        ctx: Context,
        arguments: Arguments,
        limit: Annotated[int, Field(ge=1, le=replies.MAX_LINES)] = 20,
        scope: Scope = None,
    ) -> replies.Facts:
        """List all the facts of one scope that hold and match, a page at a time."""
        with _opened(pinned, ctx, "read", scope) as (memory, others):
            found = showing(memory, slice(limit)).facts(limit=limit + 1, **arguments)
            if others:
                tell(f"this lists only your first scope; the others are {', '.join(others)}")
            following = found[limit - 1].id if len(found) > limit else None
            return replies.facts(found[:limit], with_scope=False, following=following)

    @arguments_from(Memory.context, "as_of", "filters", "step", "said_since", "said_until")
    def context(
        ctx: Context,
        query: str,
        arguments: Arguments,
        depth: Annotated[
            Literal["wide", "deep", "temporal"], _about("`temporal` adds the past.")
        ] = "wide",
        max_tokens: Annotated[int, Field(ge=50, le=20_000)] = 2_000,
        scope: Scope = None,
    ) -> replies.Composed:
        """All that is worth knowing for a task or question: the profile, and the relevant facts."""
        with _opened(pinned, ctx, "read", scope) as (memory, others):
            found = memory.context(
                query, depth=depth, max_tokens=max_tokens, also=others, **arguments
            )
            replies.tell_all(found.notes)
            return replies.Composed(
                lines=found.splitlines() or ["Nothing is known."],
                text=found.text,
                fact_ids=[fact.id for fact in found.facts],
                omitted=found.omitted,
            )

    @arguments_from(Memory.related, "as_of", "hops", "predicate")
    def related(
        ctx: Context,
        name: str,
        arguments: Arguments,
        limit: Annotated[int, Field(ge=1, le=replies.MAX_LINES)] = 20,
        scope: Scope = None,
    ) -> replies.Facts:
        """The facts that are linked to a subject or object, nearest first."""
        with _opened(pinned, ctx, "read", scope) as (memory, _):
            return replies.facts(memory.related(name, limit=limit, **arguments), with_scope=False)

    @arguments_from(Memory.diff, "end")
    def diff(
        ctx: Context,
        start: Annotated[str | StrictInt, _about("A time, a commit number, a tag, or HEAD~n.")],
        arguments: Arguments,
        scope: Scope = None,
    ) -> replies.Changes:
        """What the memory has learned, lost and heard again between two points."""
        with _opened(pinned, ctx, "read", scope) as (memory, _):
            found = memory.diff(start, **arguments)
            heading = f"Up to commit {found.end}:"
            return replies.listing(heading, found.changes, "No changes.", found.end)

    def blame(ctx: Context, fact: FactId, scope: Scope = None) -> replies.Changes:
        """Why a fact is believed: who said it, when, on what words, and what replaced it."""
        with _opened(pinned, ctx, "read", scope, fact) as (memory, _):
            life = memory.blame(fact)
            heading, if_none = replies.fact_line(life.fact), "No write of it changed anything."
            return replies.listing(heading, life.events, if_none, fact=life.fact)

    return [search, facts, context, related, diff, blame]


@contextmanager
def _opened(
    pinned: Pinned, context: Context, rights: Rights, scope: str | None, fact: str | None = None
) -> Iterator[tuple[Memory, list[str]]]:
    """Give the memory for a tool call, and if no scope was named, the others to search with it.

    With a `fact` and no scope, the memory is that of the scope which has the fact. An error in the
    block reaches the model as a `ToolError`.
    """
    try:
        caller, actor, scopes, propose, run = pinned(context)
        if scope is not None and scope not in scopes:
            raise Forbidden(f"{excerpt(scope)} is not one of your scopes: {', '.join(scopes)}")
        caller.require(rights, *scopes)
        if fact and scope is None and len(scopes) > 1:
            scope = next((s for s in scopes if _has(caller.memory("read", s), fact)), None)
        # The host named scopes, so one that looks like a pattern must not reach any others.
        pinned_only = replace(caller, limited_to=scopes)
        memory = pinned_only.memory(
            rights, scope or scopes[0], actor=actor, propose=propose, run=run
        )
        yield memory, [] if scope else list(scopes[1:])
    except EverwasError as error:
        raise ToolError(f"{type(error).__name__}: {error}") from error


def _find_premises(pinned: Pinned, context: Context, arguments: Arguments) -> None:
    """A model knows a fact by its id alone, so look for each premise in the host's scopes."""
    if premises := arguments.get("derived_from"):
        host = pinned(context)
        for n, fact in enumerate(premises):
            homes = (
                scope for scope in host.scopes if _has(host.caller.memory("read", scope), fact)
            )
            premises[n] = fact if ":" in fact else next((f"{s}:{fact}" for s in homes), fact)


def _has(memory: Memory, fact: str) -> bool:
    with suppress(NotFound), collecting_notes():
        return memory.get(fact) is not None
    return False


def _corrected_value(old: Fact, text: str, given: str | None) -> Any:
    """The object of a correction. One that is left out stays only if the new text still has it."""
    if old.object is None or is_message(old):
        return old.object if given is None else given
    named = as_text(old.object)
    if given is None and named.casefold() not in text.casefold():
        raise InvalidInput(f"its value is {excerpt(named)}; give that or the right one as `object`")
    return old.object if given is None else _typed_like(old, given)


def _typed_like(old: Fact, given: str) -> Any:
    """A model gives every object as text. If the old one is no text, this one is read as JSON."""
    if not isinstance(old.object, str | None):
        with suppress(InvalidInput):
            return either_object(None, given)
    return given
