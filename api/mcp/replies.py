"""What a tool answers: short lines of text for a model, and the same as structured output."""

import inspect
import json
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel, Field

from ...ledger.base.display import as_text, printable
from ...ledger.base.read_notes import collecting_notes, tell
from ...ledger.base.times import format_short, format_timestamp
from ...ledger.model import rendering
from ...ledger.model.results import SHORT_ID, Event, Fact, Period, Receipt, Status
from ...ledger.queries.diff import Change

MAX_LINES = 100
_FACT_CHARS, _CHANGE_CHARS = 1_500, 300


class Span(BaseModel):
    """A period. Null is no bound."""

    valid_from: str | None
    valid_to: str | None


class FactOut(BaseModel):
    """A fact. If it is `clipped`, its text was cut, or its object or metadata left out."""

    id: str
    scope: str
    text: str
    subject: str | None
    predicate: str | None
    object: Any
    type: str | None
    metadata: dict[str, Any] | None
    status: Status
    periods: list[Span] = Field(description="The latest three.")
    clipped: bool


class ChangeOut(BaseModel):
    """Time that a fact gained or lost, or its being said again."""

    kind: str
    fact_id: str
    text: str
    periods: list[Span]
    replaced_by: str | None
    actor: str
    recorded_at: str
    source: str | None


class Reply(BaseModel):
    """The base of every answer. `lines` is its text, which structured output leaves out."""

    lines: list[str] = Field([], exclude=True)
    notes: list[str] = []

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        schema = handler.resolve_ref_schema(handler(core_schema))
        schema["properties"].pop("lines", None)
        return schema


class Facts(Reply):
    """Facts, best or first at the top. To get the next page, give `next` as `after`."""

    facts: list[FactOut]
    next: str | None = None


class Composed(Reply):
    """Text for a prompt, with the ids of the facts in it."""

    text: str
    fact_ids: list[str]
    omitted: int


class Changes(Reply):
    """The first changes up to commit `seq`, and how many `more` there are."""

    seq: int | None = None
    fact: FactOut | None = None
    changes: list[ChangeOut]
    more: int


class Stored(Changes):
    """The commit of a write. If there is a `proposal`, it counts once that is accepted."""

    proposal: str | None


def as_tool(tool: Callable[..., Reply]) -> Callable[..., Any]:
    """Make a tool that gives `tool`'s answer in both forms, with the notes told during the call."""

    @wraps(tool)
    def call(*arguments: Any, **keywords: Any) -> CallToolResult:
        with collecting_notes() as notes:
            reply = tool(*arguments, **keywords)
        reply.notes = notes
        lines = [*reply.lines, *(f"Note: {note}." for note in notes)]
        text = TextContent(type="text", text="\n".join(map(printable, lines)))
        return CallToolResult(content=[text], structured_content=reply.model_dump(mode="json"))

    signature = inspect.signature(tool)
    returns: Any = Annotated[CallToolResult, signature.return_annotation]
    shown: Any = call
    shown.__signature__ = signature.replace(return_annotation=returns)
    shown.__annotations__ = tool.__annotations__ | {"return": returns}
    return shown


def tell_all(notes: list[str]) -> None:
    """Add a result's notes to the tool's answer."""
    for note in notes:
        tell(note)


def fact_line(fact: Fact) -> str:
    """A fact on one line, with its short id, status and periods."""
    when = rendering.periods_text(fact.periods) or "at no time"
    text = rendering.clip(rendering.line_text(fact), _FACT_CHARS)
    return f"[{fact.short_id}] {text} ({fact.status}, {when})"


def facts(found: Sequence[Fact], *, with_scope: bool, following: str | None = None) -> Facts:
    """Facts, a line each."""
    lines = [fact_line(fact) + (f" in scope {fact.scope}" if with_scope else "") for fact in found]
    lines += [f"There are more; go on with after={following}"] if following else []
    return Facts(
        lines=lines or ["Nothing found."], facts=list(map(fact_out, found)), next=following
    )


def receipt(done: Receipt) -> Stored:
    """What a write stored or proposed, and the events that it caused."""
    stored = (
        f"Proposed as {done.proposal}; it counts once it is accepted."
        if done.proposal
        else f"Stored as commit {done.seq}."
    )
    tell_all(done.notes)
    listed = listing(stored, done.events, "It changed nothing.", done.seq, done.fact)
    return Stored(**dict(listed), proposal=done.proposal)


def listing(
    heading: str,
    changes: Sequence[Change | Event],
    if_none: str,
    seq: int | None = None,
    fact: Fact | None = None,
) -> Changes:
    """The heading and the first changes, a line each, with a count of those that are left out."""
    first = changes[: MAX_LINES - 1]
    shown, more = list(map(_change_out, first)), len(changes) - len(first)
    lines = [heading, *(list(map(_change_line, first, shown)) or [if_none])]
    lines += [f"and {more:,} more lines"] if more else []
    return Changes(lines=lines, seq=seq, fact=fact and fact_out(fact), changes=shown, more=more)


def fact_out(fact: Fact) -> FactOut:
    """A fact for structured output, within a size that a prompt can take."""
    names = {name: getattr(fact, name) for name in ("text", "subject", "predicate", "type")}
    shown = {name: text and rendering.clip(text, _FACT_CHARS) for name, text in names.items()}
    values = {"object": fact.object, "metadata": fact.metadata}
    shown |= {
        k: v if len(json.dumps(v, ensure_ascii=False)) <= _FACT_CHARS else None
        for k, v in values.items()
    }
    place = {"id": fact.id, "scope": fact.scope, "status": fact.status}
    fields: dict[str, Any] = shown | place | {"clipped": shown != names | values}
    return FactOut(**fields, periods=_spans(fact.periods))


def _change_out(change: Change | Event) -> ChangeOut:
    words = change.quote or (change.source and as_text(change.source))
    replaced = change.by if change.kind in ("superseded", "invalidated") else None
    return ChangeOut(
        kind=change.kind,
        fact_id=change.fact.id,
        text=rendering.clip(rendering.line_text(change.fact), _CHANGE_CHARS),
        periods=_spans(change.periods),
        replaced_by=replaced and replaced.id,
        actor=change.actor,
        recorded_at=format_timestamp(change.recorded_at),
        source=rendering.clip(words, _CHANGE_CHARS) if words else None,
    )


def _change_line(change: Change | Event, out: ChangeOut) -> str:
    parts = [
        f"{out.kind} [{change.fact.short_id}] {out.text}",
        rendering.periods_text(change.periods),
        out.replaced_by and f"replaced by [{out.replaced_by[:SHORT_ID]}]",
        f"by {out.actor} on {format_short(change.recorded_at)}",
        out.source and f"source: {out.source}",
    ]
    return "; ".join(part for part in parts if part)


def _spans(periods: Sequence[Period]) -> list[Span]:
    bounds = ([bound and format_timestamp(bound) for bound in period] for period in periods[-3:])
    return [Span(valid_from=start, valid_to=end) for start, end in bounds]
