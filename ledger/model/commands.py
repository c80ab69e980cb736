"""Commands: the writes that callers ask for, checked as far as is possible without a database."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from ..base.canonical_json import canonical
from ..base.display import excerpt
from ..base.times import FOREVER, Calendar, format_timestamp, read_duration
from ..base.validation import (
    check_count,
    check_json,
    check_mapping,
    check_name,
    check_object,
    check_string,
    check_words,
    comparable,
)
from ..errors import InvalidInput
from ..limits import MAX_PREMISES, MAX_SKEW
from ..rules.state import Op
from .identity import Identity
from .results import Claim, Fact

# The operations that only take time away from facts. The others say that their fact is true.
REMOVING_OPS = ("end", "retract")

WriteName = Op | Literal["update"]

_ID_PREFIX = re.compile(r"[0-9a-f]{1,32}")


class Premise(NamedTuple):
    """A fact that a caller names: its scope, or None for the caller's own, and its id or prefix."""

    scope: str | None
    fact: str


@dataclass
class CommitMetadata:
    """What a caller says about a commit as a whole.

    Attributes:
        actor: Who makes the commit.
        step: The label of the step of work that the commit belongs to.
        message: The reason for the commit.
        source: The evidence for the commit, as any JSON value.
        key: The idempotency key, which makes a repeat of the call return the first call's commit.
        expect_head: The number that the branch's last commit must have, or else the call is
            refused.
        proposed: Whether the commit goes to a proposal, to wait for review.
        basis: How everwas came to make the commit. `format/basis.py` lists the keys.
        run: The run that its writes carry.
        said_in_run_at: When the run said what the writes rest on, if that was before this commit.
        links: Premises, as they are stored, that all its writes have.
        passes_on: For a conversation, the premises that its facts are to have.
    """

    actor: str
    step: str | None = None
    message: str | None = None
    source: Any = None
    key: str | None = None
    expect_head: int | None = None
    proposed: bool = False
    basis: dict[str, Any] | None = None
    run: str | None = None
    said_in_run_at: datetime | None = None
    links: Sequence[str] = ()
    passes_on: Sequence[Premise] | None = None

    def fingerprint(self) -> str:
        """Return the text by which an idempotency key recognizes a repeat of this metadata.

        Digests of this text are stored, so its form must never change.
        """
        return canonical([self.actor, self.step, self.message, self.source, self.basis])


@dataclass
class Command:
    """One write that a caller asks for, after its arguments have been checked.

    Most fields are the arguments of `Memory.remember` that have the same names.

    The field names are stored format, because `fingerprint` includes them. Never rename one, and
    give a new one the default None. Otherwise a repeat of a call under a stored idempotency key
    would be refused as a different call.

    Attributes:
        named: The id, or id prefix, of the existing fact that the caller pointed at.
        wording: The `type`, `confidence` and `metadata` that were given.
        basis: The `quote` that supports the write, or the rule by which it was `inferred`.
        unchanged_since: Refuse the write if one of its slots has an event after this commit.
        edits: The write is an `update`, which the writer completes from the fact that it names.
        premises: The facts that were given as `derived_from`.
        blocks: The write is a `retract` that keeps its claim from being written again.
    """

    op: Op
    actor: str
    named: str | None = None
    subject: str | None = None
    predicate: str | None = None
    object: Any = None
    text: str | None = None
    exclusive: bool = False
    valid_from: datetime | None = None
    valid_to: datetime | None = None
    ttl: timedelta | None = None
    wording: dict[str, Any] = field(default_factory=dict)
    said_at: datetime | None = None
    message: str | None = None
    source: Any = None
    basis: dict[str, Any] | None = None
    unchanged_since: int | None = None
    edits: bool | None = None
    premises: list[Premise] | None = None
    blocks: bool | None = None

    @property
    def removes_time(self) -> bool:
        """Whether the write says that a fact is not true, rather than that it is."""
        return self.op in REMOVING_OPS

    def identity(self, named: Identity | None = None) -> Identity:
        """Return the identity of the written fact, with missing parts taken from `named`."""
        named = named or Identity()
        subject, predicate = self.subject or named.subject, self.predicate or named.predicate
        if self.object is not None:
            return Identity(subject, predicate, self.object)
        if self.text is not None:
            return Identity(subject, predicate, None, self.text)
        return Identity(subject, predicate, named.object, named.text)

    def given_wording(self) -> dict[str, Any]:
        """Return the wording fields that the caller gave.

        The text counts as wording only if there is an object. Otherwise it is part of the identity.
        """
        worded = self.text is not None and self.object is not None
        gives = worded and not self.removes_time
        return {"text": self.text, **self.wording} if gives else self.wording

    def dates(self, recorded_at: datetime) -> tuple[datetime, datetime | None]:
        """Return `said_at` and `valid_to` for a commit that is stored at `recorded_at`.

        Raises `InvalidInput` if `said_at` is in the future, or if the period would be empty.
        """
        said_at = self.said_at or recorded_at
        if said_at - recorded_at > MAX_SKEW:
            raise InvalidInput(
                f"said_at: {format_timestamp(said_at)} is after the commit's time, "
                f"{format_timestamp(recorded_at)}; for something that will be true later, "
                "use valid_from"
            )
        said_at = min(said_at, recorded_at)
        start, end = self.valid_from or said_at, self.valid_to
        if self.ttl:
            if FOREVER - start <= self.ttl:
                raise InvalidInput("ttl: reaches past the year 9999; leave it out for no end")
            end = start + self.ttl
        if end is not None and end <= start and (self.valid_from or self.op != "retract"):
            default = "" if self.valid_from else ", which defaults to when it was said"
            raise InvalidInput(
                f"valid_to: {format_timestamp(end)} is not after valid_from, "
                f"{format_timestamp(start)}{default}"
            )
        return said_at, end

    def fingerprint(self) -> str:
        """Return the text by which an idempotency key recognizes a repeat of this command.

        It does not depend on when the command is sent. Digests of it are stored, so its form must
        never change.
        """
        given = {name: value for name, value in vars(self).items() if value is not None}
        given.pop("unchanged_since", None)
        if self.premises:  # A scope may be renamed, and its old name must then be gone.
            given["premises"] = sorted(premise.fact for premise in self.premises)
        for name, value in given.items():
            if isinstance(value, datetime):
                given[name] = format_timestamp(value)
            elif isinstance(value, timedelta):
                given[name] = value.total_seconds()
        return canonical(given | {"object": comparable(self.object)})


def make_commit_metadata(
    actor: str,
    *,
    step: object = None,
    message: object = None,
    source: object = None,
    key: object = None,
    expect_head: object = None,
) -> CommitMetadata:
    """Check the arguments that apply to a whole commit. `actor` must be checked already."""
    return CommitMetadata(
        actor,
        None if step is None else check_name(step, "step"),
        None if message is None else check_string(message, "message"),
        check_json(source, "source"),
        None if key is None else check_name(key, "key"),
        None if expect_head is None else check_count(expect_head, "expect_head"),
    )


def make_command(
    op: WriteName, actor: str, calendar: Calendar, arguments: dict[str, Any]
) -> Command:
    """Check the arguments of a write, and build its command. None counts as left out."""
    checked: dict[str, Any] = {}
    wording: dict[str, Any] = {}
    for name, value in arguments.items():
        if value is None:
            continue
        match name:
            case "fact":
                checked["named"] = fact_reference(value)
            case "text" | "subject" | "predicate":
                checked[name] = check_words(value, name)
            case "object":
                checked[name] = check_object(value)
            case "exclusive" if isinstance(value, bool):
                checked[name] = value
            case "exclusive":
                raise InvalidInput(f"exclusive: expected true or false, got {excerpt(value)}")
            case "valid_to" if isinstance(value, str) and value.strip().lower() == "forever":
                checked[name] = FOREVER
            case "at" | "valid_from" | "valid_to" | "said_at":
                checked["valid_from" if name == "at" else name] = _read_time(calendar, value, name)
            case "ttl":
                checked[name] = read_duration(value, name)
            case "type":
                wording[name] = check_words(value, name)
            case "confidence":
                wording[name] = _check_confidence(value)
            case "metadata":
                wording[name] = check_mapping(value, name)
            case "message":
                checked[name] = check_string(value, name)
            case "source":
                checked[name] = check_json(value, name)
            case "derived_from":
                checked["premises"] = premises_of(value) or None
            case "block" if isinstance(value, bool):
                checked["blocks"] = value or None
            case "block":
                raise InvalidInput(f"block: expected true or false, got {excerpt(value)}")
            case "unchanged_since":
                checked[name] = check_count(value, name)
            case _:
                raise InvalidInput(f"{op} has no argument {excerpt(name)}")
    if op == "update":
        if not wording and checked.keys().isdisjoint(("text", "object")):
            raise InvalidInput("update: give a text, an object, metadata, a type or a confidence")
        op, checked["edits"] = "supersede", True
    command = Command(op, actor, wording=wording, **checked)
    _check_combination(command)
    return command


def fact_reference(fact: object) -> str:
    """Return the id or id prefix that `fact`, which is a claim or a string, stands for."""
    if isinstance(fact, Claim):
        return fact.id
    prefix = check_string(fact, "fact").strip().lower().replace("-", "")
    if not _ID_PREFIX.fullmatch(prefix):
        raise InvalidInput(f"fact: {excerpt(fact)} is not a fact's id or the start of one")
    return prefix


def premise_of(fact: object) -> Premise:
    """Read a `Fact` of any scope, a claim or id of the caller's own, or the text `SCOPE:ID`."""
    if isinstance(fact, str) and ":" in fact:
        scope, _, fact = fact.rpartition(":")
        return Premise(check_name(scope, "scope"), fact_reference(fact))
    return Premise(fact.scope or None if isinstance(fact, Fact) else None, fact_reference(fact))


def premises_of(given: object) -> list[Premise]:
    """Check the `derived_from` of a write."""
    if not isinstance(given, list | tuple):
        raise InvalidInput(f"derived_from: expected a list of facts, got {excerpt(given)}")
    if len(given) > MAX_PREMISES:
        raise InvalidInput(f"derived_from: {len(given):,} facts, and the limit is {MAX_PREMISES:,}")
    try:
        return list(dict.fromkeys(map(premise_of, given)))
    except InvalidInput as error:
        raise InvalidInput(f"derived_from: {error}") from None


def _read_time(calendar: Calendar, value: object, name: str) -> datetime:
    moment = calendar.read(value, name)
    if moment == FOREVER and name != "valid_to":
        raise InvalidInput(f"{name}: must be before the end of time")
    return moment


def _check_confidence(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InvalidInput(f"confidence: expected a number from 0 to 1, got {excerpt(value)}")
    return float(value)


def _check_combination(command: Command) -> None:
    """Raise `InvalidInput` if the arguments, each valid alone, do not suit the operation."""
    op, claim = command.op, command.identity()
    if command.ttl and command.valid_to:
        raise InvalidInput("ttl: give either ttl or valid_to, not both")
    if command.blocks and (command.valid_from or command.valid_to):
        raise InvalidInput("block: a retraction with a range cannot block its claim")
    if command.blocks and not command.named and claim.whole_slot:
        raise InvalidInput("block: give the one fact or claim to block, and not a whole slot")
    if command.removes_time:
        if command.named and claim.body():
            raise InvalidInput(f"{op}: give either a fact or a claim, not both")
        if not command.named and claim.whole_slot and not claim.shares_slot:
            raise InvalidInput(f"{op}: give a fact, a claim, or a subject and a predicate")
    elif op != "remember" and not command.named:
        raise InvalidInput(f"fact: {'update' if command.edits else op} needs the fact to replace")
    elif not command.named and claim.whole_slot:
        raise InvalidInput("remember: give a text or an object")
    elif op == "supersede" and not (claim.body() or command.edits):
        raise InvalidInput("supersede: give the new text or object")
    elif op == "correct" and (command.valid_from or command.valid_to or command.ttl):
        raise InvalidInput(
            "correct: the new fact takes over the old one's periods, so it takes no dates; "
            "to change dates, retract or remember a range"
        )
