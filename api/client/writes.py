"""The five writes. On a `Memory` each is a commit, and on a `Transaction` all are one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypedDict, TypeVar, Unpack

from ...ledger.base.times import Duration, Time
from ...ledger.errors import InvalidInput
from ...ledger.model.results import Claim
from ...ledger.queries.points import Point
from ...ledger.rules.state import Op

Result = TypeVar("Result")


class Stamp(TypedDict, total=False):
    """What any commit may carry.

    `key` makes it safe to send again: a repeat returns the first commit, and other content under
    the same key is a `Conflict`. So is an `expect_head` that is not the current head.
    """

    step: str | None
    message: str | None
    source: Any
    key: str | None
    expect_head: int | None


class Provenance(Stamp, total=False):
    """What a commit of writes may carry."""

    said_at: Time | None


class Guarded(Provenance, total=False):
    """What any write may carry. If its slot has an event after `unchanged_since`, it conflicts."""

    unchanged_since: Point | None


class Details(Guarded, total=False):
    """What a new fact may carry besides its text.

    `valid_from` defaults to `said_at`, and `valid_to` to forever or to `valid_from + ttl`.
    """

    subject: str | None
    predicate: str | None
    object: Any
    exclusive: bool
    valid_from: Time | None
    valid_to: Time | None
    ttl: Duration | None
    type: str | None
    confidence: float | None
    metadata: Mapping[str, Any] | None


class Target(Guarded, total=False):
    """A claim, known or not, in place of a fact. A subject and predicate alone are their slot."""

    subject: str | None
    predicate: str | None
    object: Any
    text: str | None


def check_keywords(call: str, given: Mapping[str, Any], allowed: Any) -> None:
    for name in given:
        if name not in allowed.__optional_keys__:
            raise InvalidInput(f"{call}() has no argument `{name}`")


class Writes(ABC, Generic[Result]):
    """Wherever a `fact` is asked for, it may be a `Fact`, an id, or the start of just one id."""

    def remember(self, text: str | None = None, **details: Unpack[Details]) -> Result:
        """It is true. This never shortens the fact, and displaces others only if `exclusive`."""
        check_keywords("remember", details, Details)
        return self._write("remember", {"text": text, **details})

    def reconfirm(self, fact: Claim | str, **provenance: Unpack[Guarded]) -> Result:
        """It is still true: a `remember` with no dates, exclusive if an earlier one was."""
        check_keywords("reconfirm", provenance, Guarded)
        if fact is None:
            raise InvalidInput("fact: reconfirm needs a fact")
        return self._write("remember", {"fact": fact, **provenance})

    def supersede(
        self, fact: Claim | str, text: str | None = None, **details: Unpack[Details]
    ) -> Result:
        """The world changed: the new fact is remembered, and `fact` loses the same range.

        The new fact inherits a subject and predicate that are left out.
        """
        check_keywords("supersede", details, Details)
        return self._write("supersede", {"fact": fact, "text": text, **details})

    def correct(
        self, fact: Claim | str, text: str | None = None, **details: Unpack[Details]
    ) -> Result:
        """We had it wrong: the new fact takes over the periods of `fact`, so it takes no dates.

        It inherits a subject and predicate that are left out, and also the object or text if
        neither is given. If that makes it the same fact, only the wording changes.
        """
        check_keywords("correct", details, Details)
        return self._write("correct", {"fact": fact, "text": text, **details})

    def end(
        self, fact: Claim | str | None = None, *, at: Time | None = None, **target: Unpack[Target]
    ) -> Result:
        """It stopped being true `at` a time, by default when this was said. Nothing comes back."""
        check_keywords("end", target, Target)
        return self._write("end", {"fact": fact, "at": at, **target})

    def retract(
        self,
        fact: Claim | str | None = None,
        *,
        valid_from: Time | None = None,
        valid_to: Time | None = None,
        **target: Unpack[Target],
    ) -> Result:
        """It never was true, at all or over the range. What it had displaced there is back."""
        check_keywords("retract", target, Target)
        dates = {"valid_from": valid_from, "valid_to": valid_to}
        return self._write("retract", {"fact": fact, **dates, **target})

    @abstractmethod
    def _write(self, op: Op, arguments: dict[str, Any]) -> Result: ...
