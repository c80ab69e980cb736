"""The transaction that `with memory.commit() as tx` gives: several writes in one commit."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from ...ledger.base.read_notes import tell
from ...ledger.base.times import Calendar, Time
from ...ledger.errors import InvalidInput
from ...ledger.model.commands import WriteName, make_command
from ...ledger.model.results import Claim, Fact, Receipt
from ...ledger.queries.points import Point, Position
from ...ledger.writing.open_commit import OpenCommit
from ...projections.state.filters import Filter
from ...projections.state.queries import read_open_commit
from .authority import Authority
from .recording import Recorder
from .signatures import documents_arguments, given
from .writes import OF_THE_COMMIT, Writes

# The arguments of `retract` that make a commit of their own.
OF_AN_UNDO = ("cascade", "dry_run", "expect_effect")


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

    def _write(self, op: WriteName, arguments: dict[str, Any]) -> Claim:
        if arguments.pop("wait", False):
            raise InvalidInput("wait: belongs to the whole commit; give it to commit()")
        for name in OF_THE_COMMIT:
            if name in arguments:
                raise InvalidInput(f"{name}: belongs to the whole commit; give it to commit()")
        for name in (name for name in OF_AN_UNDO if arguments.pop(name, None)):
            raise InvalidInput(f"{name}: a retraction in a commit's block takes none")
        if "unchanged_since" in arguments:
            arguments["unchanged_since"] = self._seq_of(arguments["unchanged_since"])
        command = make_command(op, self._actor, self._calendar, arguments)
        command.premises = command.premises and self._authority.hiding(command.premises)
        # The values that all the writes share were checked when the commit was opened.
        for name in self._shared.keys() - arguments.keys():
            setattr(command, name, self._shared[name])
        with self._mutex:
            return self._pending.add(command)
