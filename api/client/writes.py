"""The writes. On a `Memory` each is a commit, and on a `Transaction` all are one commit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from ...ledger.base.times import Duration, Time
from ...ledger.errors import InvalidInput
from ...ledger.lineage.graph import Level
from ...ledger.model.commands import WriteName
from ...ledger.model.results import Claim
from ...ledger.queries.points import Point
from .signatures import checks_keywords, documents_arguments, given

# The arguments of a write that describe its whole commit.
OF_THE_COMMIT = ("step", "key", "expect_head")

Result = TypeVar("Result")


@documents_arguments
class Writes(ABC, Generic[Result]):
    """The writes that `Memory` and `Transaction` share. An argument that is None is left out."""

    @checks_keywords
    def remember(
        self,
        text: str | None = None,
        *,
        subject: str | None = None,
        predicate: str | None = None,
        object: Any = None,
        exclusive: bool | None = False,
        valid_from: Time | None = None,
        valid_to: Time | None = None,
        ttl: Duration | None = None,
        type: str | None = None,
        confidence: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        said_at: Time | None = None,
        derived_from: Sequence[Claim | str] | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        unchanged_since: Point | None = None,
        wait: bool = False,
    ) -> Result:
        """Record that something is true.

        Give a text, an object, or both. Remembering a known fact again never shortens it, and other
        facts are displaced only if this one is exclusive.

        Returns:
            The commit's `Receipt`. In a transaction, the `Claim` that was written.

        Raises:
            InvalidInput: There is neither a text nor an object, or the dates contradict each other.
            Conflict: `expect_head` or `unchanged_since` does not hold, or `key` was used for
                another request.
        """
        return self._write("remember", given(locals()))

    @checks_keywords
    def reconfirm(
        self,
        fact: Claim | str,
        *,
        said_at: Time | None = None,
        derived_from: Sequence[Claim | str] | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        unchanged_since: Point | None = None,
        wait: bool = False,
    ) -> Result:
        """Record that a fact is still true.

        This is `remember` with no dates. The write is exclusive if an earlier write of the fact
        was.

        Returns:
            The commit's `Receipt`. In a transaction, the `Claim` that was written.

        Raises:
            NotFound: No fact has that id.
            Ambiguous: Several ids start that way.
            Conflict: `expect_head` or `unchanged_since` does not hold, or `key` was used for
                another request.
        """
        if fact is None:
            raise InvalidInput("fact: reconfirm needs a fact")
        return self._write("remember", given(locals()))

    @checks_keywords
    def update(
        self,
        fact: Claim | str,
        text: str | None = None,
        *,
        object: Any = None,
        metadata: Mapping[str, Any] | None = None,
        type: str | None = None,
        confidence: float | None = None,
        derived_from: Sequence[Claim | str] | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        unchanged_since: Point | None = None,
        wait: bool = False,
    ) -> Result:
        """Edit a fact that holds, keeping all that is left out, also the date on which it ends.

        This is a `supersede`. A new object makes a new fact, with a new id, and so does a new text
        of a fact that has no object. Any other change rewords the same fact.

        Args:
            fact: The fact to edit: its id, or the start of just one id.
            text: The new text.
            object: The new value.
            metadata: Keys to add or replace in the fact's metadata. One that is null is removed.

        Returns:
            The commit's `Receipt`. In a transaction, the `Claim` that was written.

        Raises:
            InvalidInput: Nothing to change was given.
            NotFound: No fact has that id.
            Ambiguous: Several ids start that way.
            Conflict: The fact no longer holds; the error names its successor. Or `expect_head` or
                `unchanged_since` does not hold, or `key` was used for another request.
        """
        return self._write("update", given(locals()))

    @checks_keywords
    def supersede(
        self,
        fact: Claim | str,
        text: str | None = None,
        *,
        subject: str | None = None,
        predicate: str | None = None,
        object: Any = None,
        exclusive: bool | None = False,
        valid_from: Time | None = None,
        valid_to: Time | None = None,
        ttl: Duration | None = None,
        type: str | None = None,
        confidence: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        said_at: Time | None = None,
        derived_from: Sequence[Claim | str] | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        unchanged_since: Point | None = None,
        wait: bool = False,
    ) -> Result:
        """Replace a fact because the world has changed.

        The new fact is remembered, and the old fact stops holding over the same range of time. The
        new fact inherits a subject and predicate that are left out.

        Args:
            fact: The fact to replace: its id, or the start of just one id.
            text: The new fact in words.

        Returns:
            The commit's `Receipt`. In a transaction, the `Claim` that was written.

        Raises:
            InvalidInput: There is neither a new text nor a new object.
            NotFound: No fact has that id.
            Ambiguous: Several ids start that way.
            Conflict: `expect_head` or `unchanged_since` does not hold, or `key` was used for
                another request.
        """
        return self._write("supersede", given(locals()))

    @checks_keywords
    def correct(
        self,
        fact: Claim | str,
        text: str | None = None,
        *,
        subject: str | None = None,
        predicate: str | None = None,
        object: Any = None,
        exclusive: bool | None = False,
        valid_from: Time | None = None,
        valid_to: Time | None = None,
        ttl: Duration | None = None,
        type: str | None = None,
        confidence: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        said_at: Time | None = None,
        derived_from: Sequence[Claim | str] | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        unchanged_since: Point | None = None,
        wait: bool = False,
    ) -> Result:
        """Replace a fact because it was wrong from the start.

        The new fact takes over the periods of the old one. It inherits a subject and predicate that
        are left out, and also the object or text if neither is given. If that makes it the same
        fact, only the wording changes.

        Args:
            fact: The fact to replace: its id, or the start of just one id.
            text: What the fact should have said.
            valid_from: Refused, because the new fact keeps the dates of the old one.
            valid_to: Refused, as `valid_from` is.
            ttl: Refused, as `valid_from` is.

        Returns:
            The commit's `Receipt`. In a transaction, the `Claim` that was written.

        Raises:
            InvalidInput: Dates were given. To change dates, retract or remember a range.
            NotFound: No fact has that id.
            Ambiguous: Several ids start that way.
            Conflict: `expect_head` or `unchanged_since` does not hold, or `key` was used for
                another request.
        """
        return self._write("correct", given(locals()))

    @checks_keywords
    def end(
        self,
        fact: Claim | str | None = None,
        *,
        at: Time | None = None,
        subject: str | None = None,
        predicate: str | None = None,
        object: Any = None,
        text: str | None = None,
        said_at: Time | None = None,
        derived_from: Sequence[Claim | str] | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        unchanged_since: Point | None = None,
        wait: bool = False,
    ) -> Result:
        """Record that a fact stopped being true. What the fact had displaced does not come back.

        Name the fact by its id, or state its claim, which need not be known yet. A subject and a
        predicate alone end every fact in their slot.

        Args:
            fact: The fact's id, or the start of just one id. Or give a claim or a slot instead.
            at: When the fact stopped being true. Default: when this was said.
            text: The claim's text, if it has no object.

        Returns:
            The commit's `Receipt`. In a transaction, the `Claim` that was written.

        Raises:
            InvalidInput: Both a fact and a claim were given, or neither.
            NotFound: No fact has that id.
            Ambiguous: Several ids start that way.
            Conflict: `expect_head` or `unchanged_since` does not hold, or `key` was used for
                another request.
        """
        return self._write("end", given(locals()))

    @checks_keywords
    def retract(
        self,
        fact: Claim | str | None = None,
        *,
        valid_from: Time | None = None,
        valid_to: Time | None = None,
        subject: str | None = None,
        predicate: str | None = None,
        object: Any = None,
        text: str | None = None,
        said_at: Time | None = None,
        derived_from: Sequence[Claim | str] | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        unchanged_since: Point | None = None,
        wait: bool = False,
        block: bool = False,
        cascade: Level | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
    ) -> Result:
        """Record that a fact never was true. What the fact had displaced comes back.

        Name the fact as for `end`. With dates, only that range of time is retracted.

        Args:
            fact: The fact's id, or the start of just one id. Or give a claim or a slot instead.
            valid_from: The start of the range to retract. Default: the beginning of time.
            valid_to: The end of the range to retract. Default: forever.
            text: The claim's text, if it has no object.
            block: Refuse every later write of this claim, until this retraction is reverted.

        Returns:
            The commit's `Receipt`, which with `dry_run` is an `Outcome`, and with `cascade` a
            `Cascaded`. In a transaction, the `Claim` that was written.

        Raises:
            InvalidInput: Both a fact and a claim were given, or neither; or a range was given with
                `block` or `cascade`.
            Unfinished: The cascade failed in some scopes. The same call again takes up the rest.
            NotFound: No fact has that id.
            Ambiguous: Several ids start that way.
            Conflict: `expect_head` or `unchanged_since` does not hold, or `key` was used for
                another request.
        """
        return self._write("retract", given(locals()))

    @abstractmethod
    def _write(self, op: WriteName, arguments: dict[str, Any]) -> Result:
        """Check and make one write. `arguments` has only those that are not None."""
