"""The part of `Memory` that stores each write as a commit of its own."""

from typing import Any

from ...ledger.base.tracing import Operation, Span
from ...ledger.model.commands import (
    Command,
    CommitMetadata,
    WriteName,
    make_command,
    make_commit_metadata,
)
from ...ledger.model.results import Receipt
from ...ledger.writing import single_writes  # noqa: F401  # `Runtime` counts on this.
from .base import MemoryBase
from .writes import OF_THE_COMMIT, Writes

_OPERATIONS: dict[str, Operation] = {
    "remember": "upsert_memory",
    "end": "delete_memory",
    "retract": "delete_memory",
}


class Writing(Writes[Receipt], MemoryBase):
    """The calls of `Memory` that write a fact. `Memory` adds to `retract` the means to undo."""

    def _write(self, op: WriteName, arguments: dict[str, Any]) -> Receipt:
        command, meta, wait = self._command(op, arguments)
        with Span(_OPERATIONS.get(op, "update_memory"), op, self._address.scope) as span:
            done = self._runtime.single_writes.write(self._address, self._as_mine(meta), command)
            span.touched([write.fact for write in done.writes])
            return self._embedded(done, wait)

    def _command(
        self, op: WriteName, arguments: dict[str, Any]
    ) -> tuple[Command, CommitMetadata, bool]:
        """Check a write's arguments, and return it with its commit's metadata and its `wait`."""
        wait = arguments.pop("wait", False)
        of_commit = {name: arguments.pop(name, None) for name in OF_THE_COMMIT}
        if (point := arguments.get("unchanged_since")) is not None:
            arguments["unchanged_since"] = self._seq_of(point)
        command = make_command(op, self._actor, self._calendar, arguments)
        meta = make_commit_metadata(
            self._actor, message=command.message, source=command.source, **of_commit
        )
        command.premises = command.premises and self._authority.hiding(command.premises)
        return command, meta, wait
