"""Having a model read one stored source, a part at a time, with no lock held."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ...ledger.errors import InvalidInput, Unavailable
from ...ledger.identity import Identity
from ...ledger.messages import ASSISTANTS, Turn, read_turns
from ...ledger.phrases import clip
from ...ledger.records import new_id
from ...ledger.sources import Rejected
from ...ledger.times import Calendar, unstamp
from ...ledger.values import check_json, printable
from ...ledger.words import ERASED, Claim, Commit, claim_of
from .items import Checker, Proposed
from .prompt import Question, Unreadable, parts, read_items

_CALLS_A_PART = 3
_CONTEXT_CHARS = 600


class Reply(NamedTuple):
    """`fault` says why `text` is not a whole answer, if the server knows."""

    text: str
    fault: str | None = None


class Busy(Unavailable):
    """A failure that may pass. The server may have said how many `seconds` to wait."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class Hopeless(Unavailable):
    """The model answers, but not usefully, so asking it again later would be no better."""


Chat = Callable[[str, list[dict[str, str]], dict[str, Any]], Reply]


class Source(NamedTuple):
    commit: Commit
    turns: list[Turn]
    said_at: datetime
    roles_left_out: tuple[str, ...]

    @classmethod
    def of(cls, commit: Commit, calendar: Calendar) -> "Source":
        """Any commit whose source is a text or a conversation will do."""
        asked = commit.basis or {}
        if (messages := asked.get("messages", commit.source)) is None:
            raise InvalidInput(f"commit #{commit.seq} has no source to extract from")
        if "erased" in asked or commit.source == ERASED:
            raise InvalidInput(f"the source of commit #{commit.seq} has been erased")
        turns = read_turns(messages, asked.get("metadata"), calendar)
        said_at = commit.writes[0].said_at if commit.writes else commit.recorded_at
        said_at = min(said_at, unstamp(asked["said_at"])) if "said_at" in asked else said_at
        kept = (turn.less_recalled() for turn in turns if not turn.instructs)
        left_out = ("tool", "function") + (() if asked.get("assistant") else ASSISTANTS)
        return cls(commit, [turn for turn in kept if turn.text], said_at, left_out)

    def gives_facts(self, turn: Turn) -> bool:
        return turn.role.lower() not in self.roles_left_out


@dataclass
class Reading:
    proposed: list[Proposed] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    # Stand-ins for the facts that earlier parts propose, by the place of each in `proposed`.
    provisional: dict[str, int] = field(default_factory=dict)


def read(
    source: Source,
    size: int,
    pose: Callable[[list[Turn], list[Turn], list[Claim]], Question],
    ask: Callable[[Question], Reply],
    checker: Checker,
) -> Reading:
    reading, earlier = Reading(), list[Claim]()
    # What is only context is there to be referred to, so the end of it is enough.
    turns = [
        t if source.gives_facts(t) else t._replace(text=t.text[-_CONTEXT_CHARS:])
        for t in source.turns
    ]
    for part in parts(turns, size):
        if not (sources := [turn for turn in part if source.gives_facts(turn)]):
            continue
        question = pose(part, sources, earlier)
        for item in _items(ask, question, reading.replies):
            try:
                proposed = checker.check(item, question)
            except InvalidInput as error:
                reading.rejected.append(Rejected(_storable(item), str(error)))
                continue
            request = proposed.request
            if request.op != "end" and (request.object is not None or request.text):
                said = request.identity(proposed.named and _identity(proposed.named))
                earlier.append(claim_of(new_id(), said.body(), request.given_wording()))
                reading.provisional[earlier[-1].id] = len(reading.proposed)
            if proposed.named in earlier and request.op != "remember":
                earlier.remove(proposed.named)
            reading.proposed.append(proposed)
    return reading


def _items(ask: Callable[[Question], Reply], question: Question, replies: list[str]) -> list[Any]:
    for call in range(1, _CALLS_A_PART + 1):
        try:
            reply = ask(question)
            replies.append(_storable(reply.text))
            if reply.fault:
                raise Unreadable(reply.fault)
            return read_items(reply.text)
        except Busy as error:
            if call == _CALLS_A_PART:
                raise
            time.sleep(min(10, 0.5 * call if error.seconds is None else error.seconds))
        except Unreadable as error:
            if call == _CALLS_A_PART:
                raise Hopeless(
                    f"the model's reply is of no use, {call} times over: {error}"
                ) from None
    raise AssertionError


def _identity(claim: Claim) -> Identity:
    return Identity(claim.subject, claim.predicate)


def _storable(value: Any) -> Any:
    """`value`, or if Postgres would not take it, its spelling."""
    try:
        return check_json(value, "reply")
    except InvalidInput:
        return clip(printable(value if isinstance(value, str) else ascii(value)), 100_000)
