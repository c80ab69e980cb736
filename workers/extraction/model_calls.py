"""Have a model read one stored source, a part at a time, and collect its checked items."""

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
from .validation import Checker, ProposedWrite

_CALLS_A_PART = 3
_CONTEXT_CHARS = 600


class Source(NamedTuple):
    """A stored text or conversation, prepared for extraction.

    Attributes:
        commit: The commit that holds the source.
        turns: The messages, without instructions and without recalled memories.
        said_at: The time of messages that state none.
        roles_left_out: The roles whose messages are only context, and give no facts.
    """

    commit: Commit
    turns: list[Turn]
    said_at: datetime
    roles_left_out: tuple[str, ...]

    @classmethod
    def of(cls, commit: Commit, calendar: Calendar) -> "Source":
        """Prepare the source of `commit`, or raise `InvalidInput` if it is missing or erased."""
        basis = commit.basis or {}
        if (messages := basis.get("messages", commit.source)) is None:
            raise InvalidInput(f"commit #{commit.seq} has no source to extract from")
        if "erased" in basis or commit.source == ERASED:
            raise InvalidInput(f"the source of commit #{commit.seq} has been erased")
        turns = read_turns(messages, basis.get("metadata"), calendar)
        said_at = commit.writes[0].said_at if commit.writes else commit.recorded_at
        said_at = min(said_at, parse_timestamp(basis["said_at"])) if "said_at" in basis else said_at
        kept = (turn.less_recalled() for turn in turns if not turn.instructs)
        left_out = ("tool", "function") + (() if basis.get("assistant") else ASSISTANTS)
        return cls(commit, [turn for turn in kept if turn.text], said_at, left_out)

    def gives_facts(self, turn: Turn) -> bool:
        """Return whether facts may be extracted from `turn`."""
        return turn.role.lower() not in self.roles_left_out


@dataclass
class ExtractedItems:
    """What a model made of one source: its `items`, rejected ones too, and its raw `replies`."""

    items: list[Item] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    # A later part is shown the facts of earlier parts under provisional ids. This maps each such id
    # to its item.
    provisional: dict[str, Item] = field(default_factory=dict)

    @property
    def accepted(self) -> list[tuple[Item, ProposedWrite]]:
        """The items that are not rejected, each with its write."""
        return [(item, item.proposed) for item in self.items if item.proposed and not item.reason]


def extract_items(
    source: Source,
    size: int,
    build_question: Callable[[list[Turn], list[Turn], list[Claim]], Question],
    ask: Callable[[Question], Reply],
    checker: Checker,
) -> ExtractedItems:
    """Ask the model about each part of `source`, and check every item that it returns.

    Args:
        source: The text or conversation to read.
        size: The most characters in one part.
        build_question: Builds the request from a part's messages, those of them that may give
            facts, and the facts of earlier parts.
        ask: Sends a request to the model.
        checker: Validates each item.
    """
    extracted, earlier = ExtractedItems(), list[Claim]()
    # A message that is only context is there for the next to refer to, so its end is enough.
    turns = [
        t if source.gives_facts(t) else t._replace(text=t.text[-_CONTEXT_CHARS:])
        for t in source.turns
    ]
    for n, part in enumerate(parts(turns, size)):
        if not (sources := [turn for turn in part if source.gives_facts(turn)]):
            continue
        question = build_question(part, sources, earlier)
        for raw in _ask_for_items(ask, question, extracted.replies):
            extracted.items.append(item := _check_item(raw, n, question, checker))
            if item.proposed is None:
                continue
            command, named = item.proposed.command, item.proposed.named
            item.needs = extracted.provisional.get(named.id) if named else None
            if command.op != "end" and (command.object is not None or command.text):
                identity = command.identity(named and _identity(named))
                earlier.append(claim_of(new_id(), identity.body(), command.given_wording()))
                extracted.provisional[earlier[-1].id] = item
            if named in earlier and command.op != "remember":
                earlier.remove(named)
    return extracted


def _check_item(raw: Any, part: int, question: Question, checker: Checker) -> Item:
    """Check one item of a reply, and return it with its write or the reason for rejecting it."""
    fields = raw if isinstance(raw, dict) else {}
    op, names_a_fact = fields.get("op"), str(fields.get("fact")) in question.known
    ends_a_fact = op == "end" or (op == "supersede" and names_a_fact)
    slots, malformed = checker.slots(raw, question), bool(shape_fault(raw))
    item = Item(_storable(raw), part, slots, ends_a_fact, malformed)
    try:
        item.proposed = checker.check(raw, question)
    except InvalidInput as error:
        item.reason = str(error)
    else:
        command = item.proposed.command
        declared = checker.vocabulary.find(command.predicate)
        item.exclusive = declared.exclusive if declared else command.exclusive
    return item


def _ask_for_items(
    ask: Callable[[Question], Reply], question: Question, replies: list[str]
) -> list[Any]:
    """Ask the model until its reply is well formed, and return the reply's items.

    Every reply is appended to `replies`. The last attempt is accepted if at least one of its items
    fits the schema, and the others are then rejected one by one.
    """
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
    """Return `value` if Postgres can store it as JSON, and otherwise a printable form of it."""
    try:
        return check_json(value, "reply")
    except InvalidInput:
        return clip(printable(value if isinstance(value, str) else ascii(value)), 100_000)
