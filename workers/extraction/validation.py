"""Check each item that a model proposes against the source, and turn the item into a write."""

import unicodedata
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from ...ledger.base.display import as_text, excerpt
from ...ledger.base.times import Calendar
from ...ledger.base.validation import check_json, check_words
from ...ledger.errors import InvalidInput
from ...ledger.model.commands import Command, make_command
from ...ledger.model.conversations import Turn
from ...ledger.model.identity import folded
from ...ledger.model.predicates import Vocabulary
from ...ledger.model.results import Claim
from ...ledger.rules.state import Op
from ...ledger.store.extraction_queue import KEPT_WITHOUT
from .dates import DateReader, Dates
from .evidence import find_words, mentions
from .known_names import KnownNames, spelling_among
from .prompt import Question
from .reply_shapes import filled_fields, shape_fault

Slot = tuple[str, str]  # A subject and a predicate, both folded.

_FIRST_PERSON = ("i", "me")
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class ProposedWrite:
    """A write that the source supports.

    Attributes:
        command: The write.
        named: The fact that the write ends, supersedes or reconfirms. It may be a provisional fact
            from an earlier item.
        caveats: What the item had that the write leaves out, such as an unreadable date.
    """

    command: Command
    named: Claim | None
    caveats: list[str]


@dataclass(frozen=True)
class Checker:
    """Validates the items of one extraction, and builds their commands."""

    actor: str
    said_at: datetime
    model: str
    calendar: Calendar
    language: str
    vocabulary: Vocabulary
    names: KnownNames = field(default_factory=KnownNames)

    def check(self, item: Any, question: Question) -> ProposedWrite:
        """Return the write for `item`, or raise `InvalidInput` with the reason for rejecting it."""
        if fault := shape_fault(item := check_json(item, "item")):
            raise InvalidInput(fault)
        given, kind, named = filled_fields(item), item["op"], None
        if kind != "new" and not (named := question.known.get(str(given["fact"]))):
            raise InvalidInput(f"it names a fact that was not shown, {excerpt(given['fact'])}")
        turn, quote = _find_quote(given["quote"], question)
        said_at = turn.said_at or self.said_at
        # An end or a reconfirmation takes its value from the fact that it names.
        value = _value(vars(named) if named and kind != "supersede" else given)
        if kind != "end":
            self._require_support(value, turn, question)
        reader = DateReader(
            turn.text, quote, said_at, self.calendar, _parse_boolean(given.get("past"))
        )
        dates = self._dates(reader, given, value)
        caveats = [f"{KEPT_WITHOUT} date: {reason}" for reason in dates.unread.values()]

        arguments: dict[str, Any] = {"fact": named, "said_at": said_at}
        if kind == "end":
            arguments["at"] = dates.end or dates.start
        else:
            arguments |= {"valid_from": dates.start, "valid_to": dates.end}
        if kind in ("new", "supersede"):
            arguments |= self._claim(given, named, turn, question)
            arguments |= _options(given, dates, question, caveats)
            declared = self.vocabulary.find(arguments["predicate"] or (named and named.predicate))
            if declared and not declared.exclusive:
                # The predicate's declaration overrules the model.
                arguments["exclusive"] = False
        op: Op = "remember" if kind in ("new", "reconfirm") else kind
        command = make_command(op, self.actor, self.calendar, arguments)
        basis = {"quote": quote, "model": self.model}
        basis |= {"inferred": dates.inferred} if dates.inferred else {}
        return ProposedWrite(replace(command, basis=basis), named, caveats)

    def slots(self, item: Any, question: Question) -> set[Slot]:
        """Return the slots that `item` touches, as far as can be told even if it is invalid."""
        given = filled_fields(item) if isinstance(item, dict) else {}
        named = None if given.get("op") == "new" else question.known.get(str(given.get("fact")))
        pairs = [(named.subject, named.predicate)] if named else []
        if not named or given.get("op") == "supersede":
            subject = given.get("subject") or (named and named.subject)
            predicate = given.get("predicate") or (named and named.predicate)
            is_speaker = folded(str(subject)) in _FIRST_PERSON
            subjects = [turn.speaker for turn in question.sources] if is_speaker else [subject]
            pairs += ((each, predicate) for each in subjects)
        return {
            (folded(subject), folded(declared.name if declared else predicate))
            for subject, predicate in pairs
            if isinstance(subject, str) and isinstance(predicate, str)
            for declared in [self.vocabulary.find(predicate)]
        }

    def _claim(
        self, given: dict[str, Any], named: Claim | None, turn: Turn, question: Question
    ) -> dict[str, Any]:
        """Return the arguments that state the item's fact, with names spelled as in the scope."""
        subject = given.get("subject") and self._subject(given["subject"], named, turn, question)
        if predicate := given.get("predicate"):
            predicate = self._predicate(
                check_words(predicate, "predicate"), subject, named, question
            )
        claim = {"subject": subject, "predicate": predicate, "metadata": turn.metadata or None}
        return claim | {name: given.get(name) for name in ("object", "text")}

    def _predicate(
        self, given: str, subject: str | None, named: Claim | None, question: Question
    ) -> str:
        """Return the scope's spelling of the predicate `given`.

        A declared predicate is respelled too, because its declaration may later be reverted.
        """
        shown = [name for each in self.vocabulary.predicates for name in (each.name, *each.aliases)]
        shown += (each for each in question.predicates if isinstance(each, str))
        known = spelling_among(given, [named and named.predicate]) or self.names.predicate(
            given, subject or (named and named.subject), shown
        )
        return given if self.vocabulary.find(given) and not self.vocabulary.find(known) else known

    def _subject(self, given: str, named: Claim | None, turn: Turn, question: Question) -> str:
        """Return the scope's spelling of a subject, refusing one that the model made up."""
        name = turn.speaker if folded(given) in _FIRST_PERSON else check_words(given, "subject")
        shown = [*(each.subject for each in question.known.values()), *question.subjects]
        speaker = spelling_among(name, (each.speaker for each in question.turns))
        texts = [each.text for each in question.turns]
        if not (speaker or spelling_among(name, shown) or mentions(texts, name, self.language)):
            raise InvalidInput(f"the source does not mention {excerpt(name)}")
        return (
            spelling_among(name, [named and named.subject])
            or spelling_among(name, shown)
            or self.names.subject(speaker or name)
        )

    def _require_support(self, value: str, turn: Turn, question: Question) -> None:
        """Refuse a `value` that neither the quoted message nor the one before it mentions.

        The message before counts because an answer such as "Yes, since May" depends on it.
        """
        at = question.turns.index(turn)
        around = [each.text for each in question.turns[max(0, at - 1) : at + 1]]
        is_answer = value.lower() in ("true", "false", "yes", "no")
        if not is_answer and not mentions(around, value, self.language):
            raise InvalidInput(f"the quoted message does not mention {excerpt(value)}")

    def _dates(self, reader: DateReader, given: dict[str, Any], value: str) -> Dates:
        start, end = (str(given[name]) if name in given else None for name in ("from", "until"))
        ends_a_fact = given["op"] == "end"
        if not (start or end):
            return reader.infer(
                lambda state: mentions([state], value, self.language), ends_a_fact=ends_a_fact
            )
        dates = reader.read(start, end, ends_a_fact=ends_a_fact)
        if dates.end and not dates.start and dates.end <= reader.said_at and not ends_a_fact:
            raise InvalidInput(f"it was over by {excerpt(end)}, and has no start")
        return dates


def _options(
    given: dict[str, Any], dates: Dates, question: Question, caveats: list[str]
) -> dict[str, Any]:
    """Return a new fact's type, confidence and exclusiveness. An invalid one adds a caveat."""
    kind, confidence, exclusive = (given.get(name) for name in ("type", "confidence", "exclusive"))
    options = {
        "type": kind if kind in list(question.types) else None,
        "confidence": confidence
        if type(confidence) in (int, float) and 0 <= float(confidence or 0) <= 1
        else None,
        "exclusive": _parse_boolean(exclusive),
    }
    if "until" in dates.unread and options["type"] in question.lifetimes:
        # The message gives an end that could not be read, and the type's lifetime would be a wrong
        # one.
        options["type"] = None
    caveats += (
        f"{KEPT_WITHOUT} {name}, {excerpt(given[name])}"
        for name, value in options.items()
        if value is None and name in given
    )
    return options


def _value(fields: dict[str, Any]) -> str:
    return as_text(fields["text"] if fields.get("object") is None else fields["object"])


def _parse_boolean(value: object) -> bool | None:
    """Read a boolean. A server that does not enforce the schema may send "true" as a string."""
    return _BOOLEANS.get(str(value).lower())


def _find_quote(quote: str, question: Question) -> tuple[Turn, str]:
    """Return the message that contains `quote`, and the quote as that message spells it."""
    if not any(map(str.isalnum, quote)):
        raise InvalidInput("it quotes nothing")
    for turn in question.sources:
        if found := find_words(quote, turn.text):
            return turn, unicodedata.normalize("NFC", turn.text)[found.start() : found.end()]
    raise InvalidInput("the source does not have the quoted words")
