"""The transaction that `with memory.commit() as tx` gives: several writes in one commit."""

import threading
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import tell
from ...ledger.base.times import Calendar, Time
from ...ledger.errors import InvalidInput
from ...ledger.limits import MAX_WRITES
from ...ledger.model.commands import Command, WriteName, make_command
from ...ledger.model.results import Claim, Fact, Receipt
from ...ledger.queries.points import Point, Position
from ...ledger.writing.open_commit import OpenCommit
from ...ledger.writing.writer import REFUSALS
from ...projections.state.filters import Filter
from ...projections.state.queries import read_open_commit
from .authority import Authority
from .recording import Recorder
from .signatures import documents_arguments, given, parameters_of
from .writes import OF_THE_COMMIT, Writes

# The arguments of `retract` that make a commit of their own.
OF_AN_UNDO = ("cascade", "dry_run", "expect_effect")
_OF_REMEMBER = {each.name for each in parameters_of(Writes.remember)}


@documents_arguments
class Transaction(Writes[Claim]):
    """Reads and writes under the scope's lock, stored as one commit when the block ends.

    Each write returns the claim that it wrote, and may have its own `source`, `message` and
    `said_at`. One that is refused leaves the others standing. If a call is cut short in any other
    way, as by a signal, the commit raises when the block ends, even if that exception was caught.
    """

    def __init__(
        self,
        pending: OpenCommit,
        actor: str,
        calendar: Calendar,
        shared: dict[str, Any],
        seq_of: Callable[[Point], int],
        authority: Authority,
        recorder: Recorder,
    ) -> None:
        self._pending = pending
        self._actor = actor
        self._calendar = calendar
        self._shared = shared
        self._seq_of = seq_of
        self._authority = authority
        self._recorder = recorder
        self._mutex = threading.RLock()

    @property
    def result(self) -> Receipt | None:
        """The commit, once the block has ended. A block with no writes makes none."""
        return self._pending.receipt

    def facts(
        self,
        *,
        valid_at: Time | None = None,
        subject: str | None = None,
        predicate: str | None = None,
        object: Any = None,
        type: str | None = None,
        where: Mapping[str, Any] | None = None,
        filters: Mapping[str, Any] | None = None,
        by_actor: str | None = None,
        step: str | None = None,
        status: str = "active",
        limit: int | None = None,
        after: Fact | str | None = None,
    ) -> list[Fact]:
        """List the facts that match, as `Memory.facts` does, with this block's writes included.

        Args:
            valid_at: The time in the world at which facts are judged. Default: the commit's time.
            limit: The most facts to give. Default: all.
            after: To get the next page, the last fact of the page before, or its id.

        Returns:
            The matching facts, in the order of `Memory.facts`.

        Raises:
            NotFound: `after` names no fact.
        """
        arguments = given(locals())
        only, writer = Filter.of(**arguments), self._pending.writer
        moment = writer.commit.recorded_at
        if valid_at is not None:
            moment = self._calendar.read(valid_at, "valid_at")
        database = self._pending.unit.database
        scope = writer.head.scope_name
        with self._mutex, self._recorder.reading("facts", scope, arguments) as shown:
            shown.read_at(Position(writer.head, writer.head.seq, moment))
            shown.facts = found = self._pending.read(
                lambda: read_open_commit(database, writer, moment, only, limit, after)
            )
        if not found and after is None and (note := only.note_if_empty()):
            tell(note)
        return found

    def remember_many(self, facts: Iterable[Mapping[str, Any]]) -> list[Claim]:
        """Do as a `remember` of each fact in turn, with a few round trips for all of them.

        Args:
            facts: For each fact, the arguments of `remember`.

        Returns:
            The `Claim` that was written for each.

        Raises:
            InvalidInput: A fact cannot be used. The error gives its index, and the facts before it
                may have been written, so let the error end the block.
            Conflict: A fact is blocked, or its `unchanged_since` does not hold.
        """
        if isinstance(facts, str | Mapping) or not isinstance(facts, Iterable):
            raise InvalidInput(f"facts: expected a list of mappings, got {excerpt(facts)}")
        commands, claims = list[Command](), list[Claim]()
        for fact in islice(facts, MAX_WRITES + 1):
            try:
                commands.append(self._command("remember", _arguments_of_remember(fact)))
            except REFUSALS as error:
                raise _about(len(commands), error) from None
        with self._mutex:
            try:
                for claim in self._pending.add_many(commands):
                    claims.append(claim)
            except REFUSALS as error:
                raise _about(len(claims), error) from None
        return claims

    def _write(self, op: WriteName, arguments: dict[str, Any]) -> Claim:
        command = self._command(op, arguments)
        with self._mutex:
            return self._pending.add(command)

    def _command(self, op: WriteName, arguments: dict[str, Any]) -> Command:
        if arguments.pop("wait", False):
            raise InvalidInput("wait: belongs to the whole commit; give it to commit()")
        for name in OF_THE_COMMIT:
            if name in arguments:
                raise InvalidInput(f"{name}: belongs to the whole commit; give it to commit()")
        for name in OF_AN_UNDO:
            if arguments.pop(name, None):
                raise InvalidInput(f"{name}: a retraction in a commit's block takes none")
        if "unchanged_since" in arguments:
            arguments["unchanged_since"] = self._seq_of(arguments["unchanged_since"])
        command = make_command(op, self._actor, self._calendar, arguments)
        command.premises = command.premises and self._authority.hiding(command.premises)
        # The values that all the writes share were checked when the commit was opened.
        for name in self._shared.keys() - arguments.keys():
            setattr(command, name, self._shared[name])
        return command


def _arguments_of_remember(fact: object) -> dict[str, Any]:
    if not isinstance(fact, Mapping):
        raise InvalidInput(f"expected a mapping of remember's arguments, got {excerpt(fact)}")
    for name in fact.keys() - _OF_REMEMBER:
        raise InvalidInput(f"remember() has no argument {excerpt(name)}")
    return given(fact)


def _about(n: int, error: Exception) -> Exception:
    """Return `error`, whose message now names the fact with the index `n`."""
    error.args = (f"facts[{n}]: {error}",)
    return error
