"""Having a model read one stored source, a part at a time, with no lock held."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ...ledger.base.display import printable
from ...ledger.base.times import Calendar, parse_timestamp
from ...ledger.base.validation import check_json
from ...ledger.errors import InvalidInput
from ...ledger.model.conversations import ASSISTANTS, Turn, read_turns
from ...ledger.model.identity import Identity
from ...ledger.model.ids import new_id
from ...ledger.model.rendering import clip
from ...ledger.model.results import ERASED, Claim, Commit, claim_of
from ..models.chat import PermanentModelError, Reply, TransientModelError
from ..shutdown import pause
from .changes import Item
from .prompt import Question, Unreadable, parts, read_items
from .reply_shapes import shape_fault
from .validation import Checker, Proposed

_CALLS_A_PART = 3
_CONTEXT_CHARS = 600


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
        said_at = min(said_at, parse_timestamp(asked["said_at"])) if "said_at" in asked else said_at
        kept = (turn.less_recalled() for turn in turns if not turn.instructs)
        left_out = ("tool", "function") + (() if asked.get("assistant") else ASSISTANTS)
        return cls(commit, [turn for turn in kept if turn.text], said_at, left_out)

    def gives_facts(self, turn: Turn) -> bool:
        return turn.role.lower() not in self.roles_left_out


@dataclass
class Reading:
    items: list[Item] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    # The items of earlier parts, by the stand-in ids under which later parts are shown their facts.
    provisional: dict[str, Item] = field(default_factory=dict)

    @property
    def standing(self) -> list[tuple[Item, Proposed]]:
        return [(item, item.proposed) for item in self.items if item.proposed and not item.reason]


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
    for n, part in enumerate(parts(turns, size)):
        if not (sources := [turn for turn in part if source.gives_facts(turn)]):
            continue
        question = pose(part, sources, earlier)
        for said in _items(ask, question, reading.replies):
            reading.items.append(item := _checked(said, n, question, checker))
            if item.proposed is None:
                continue
            command, named = item.proposed.command, item.proposed.named
            item.needs = reading.provisional.get(named.id) if named else None
            if command.op != "end" and (command.object is not None or command.text):
                identity = command.identity(named and _identity(named))
                earlier.append(claim_of(new_id(), identity.body(), command.given_wording()))
                reading.provisional[earlier[-1].id] = item
            if named in earlier and command.op != "remember":
                earlier.remove(named)
    return reading


def _checked(said: Any, part: int, question: Question, checker: Checker) -> Item:
    fields = said if isinstance(said, dict) else {}
    op, names_a_fact = fields.get("op"), str(fields.get("fact")) in question.known
    takes_away = op == "end" or (op == "supersede" and names_a_fact)
    slots, shapeless = checker.slots(said, question), bool(shape_fault(said))
    item = Item(_storable(said), part, slots, takes_away, shapeless)
    try:
        item.proposed = checker.check(said, question)
    except InvalidInput as error:
        item.reason = str(error)
    else:
        command = item.proposed.command
        declared = checker.vocabulary.find(command.predicate)
        item.exclusive = declared.exclusive if declared else command.exclusive
    return item


def _items(ask: Callable[[Question], Reply], question: Question, replies: list[str]) -> list[Any]:
    """Ask until the reply is sound. The last one may have some misshapen items, but not all."""
    for call in range(1, _CALLS_A_PART + 1):
        try:
            reply = ask(question)
            replies.append(_storable(reply.text))
            if reply.fault:
                raise Unreadable(reply.fault)
            items = read_items(reply.text)
            faults = list(filter(None, map(shape_fault, items)))
            if faults and (call < _CALLS_A_PART or len(faults) == len(items)):
                raise Unreadable(f"an item does not fit the schema: {faults[0]}")
            return items
        except TransientModelError as error:
            if call == _CALLS_A_PART:
                raise
            pause(0.5 * call if error.seconds is None else error.seconds)
        except Unreadable as error:
            if call == _CALLS_A_PART:
                raise PermanentModelError(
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
