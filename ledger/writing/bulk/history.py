"""Loading a history: many commits in one transaction, with the times that they state."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ...base.garbage import collecting_seldom
from ...base.times import BEGINNING, format_timestamp
from ...db.pool import Database
from ...errors import InvalidInput, NotFound
from ...model.commands import Command, CommitMetadata
from ...model.fact_types import Types
from ...store.heads import BranchRef
from ..batch import in_batches
from ..unit_of_work import unit_of_work
from ..writer import Writer
from .history_notes import RowWatcher

_BATCH = 1_000


class Row(NamedTuple):
    """One write of a history. `where` names it in an error, such as "line 7"."""

    where: str
    command: Command
    step: str | None = None
    recorded_at: datetime | None = None
    chars: int = 0  # Of the file that it took, roughly.


@dataclass(frozen=True)
class Imported:
    """What an import stored.

    Attributes:
        commits: How many commits it made.
        writes: How many writes they hold.
        events: How many events those caused.
        head: The number of the branch's last commit.
        notes: Whatever it did that its caller may not expect.
    """

    commits: int
    writes: int
    events: int
    head: int
    notes: list[str] = field(default_factory=list, compare=False)


@collecting_seldom()
def import_rows(
    database: Database, address: BranchRef, actor: str, types: Types, rows: Iterable[Row]
) -> Imported:
    """Store all of `rows` or none. Neighbours with the same step and time form one commit."""
    current, watcher = None, RowWatcher()

    def add(batch: list[Row]) -> None:
        nonlocal current
        writer.prefetch([row.command for row in batch])
        for row in batch:
            try:
                if current != (row.step, row.recorded_at) or writer.is_full:
                    if current:
                        writer.seal()
                    _begin(writer, row, creates_scope=start.seq == start.branch == 0)
                    current = row.step, row.recorded_at
                watcher.expect(row.where, row.command.said_at or row.recorded_at)
                writer.write(row.command)
            except (InvalidInput, NotFound) as error:
                raise InvalidInput(f"{row.where}: {error}") from error
            while writer.notes:
                watcher.note(f"{row.where}: {writer.notes.pop(0)}")
        watcher.check()

    with unit_of_work(database, address.scope, actor) as unit:
        writer = unit.writer(address.branch, types, watcher.see)
        start = writer.head
        for batch in in_batches(rows, _BATCH, lambda row: row.chars):
            add(batch)
        if current is None:
            raise InvalidInput("there are no rows to import")
        writer.seal()
        watcher.check()
        writer.flush()
    commits, notes = writer.head.seq - start.seq, watcher.notes()
    return Imported(commits, watcher.writes, watcher.events, writer.head.seq, notes)


def _begin(writer: Writer, row: Row, *, creates_scope: bool) -> None:
    head, command, stated = writer.head, row.command, row.recorded_at
    if stated and not creates_scope:
        raise InvalidInput(
            "recorded_at: only an import that creates its scope may state it, and this scope "
            "exists; import into a new scope, or call the field said_at"
        )
    if stated and stated > head.now:
        raise InvalidInput(f"recorded_at: {format_timestamp(stated)} is in the future")
    if stated == BEGINNING:
        raise InvalidInput("recorded_at: the first instant of year 1 stands for no time")
    if stated and stated < head.recorded_at:
        raise InvalidInput(
            f"recorded_at: {format_timestamp(stated)} is before that of the row above, "
            f"{format_timestamp(head.recorded_at)}; give it on every row, oldest first"
        )
    meta = CommitMetadata(command.actor, row.step, command.message, command.source)
    writer.begin(meta, stated, imported_at=head.now if creates_scope else None)
