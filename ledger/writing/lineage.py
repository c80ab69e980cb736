"""The writer's part in lineage: checking premises and blocks, and marking what a run had seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..base.display import excerpt
from ..errors import Ambiguous, Conflict, NotFound
from ..format.records import WriteRecord
from ..limits import MAX_WRITES
from ..lineage.cascade import PREMISES_LOCK
from ..lineage.reads import seen_by_run
from ..lineage.scope_log import ScopeLog
from ..model.commands import CommitMetadata, Premise
from ..store.contents import Contents
from ..store.heads import BranchRef, read_head
from ..store.log import IN_SEGMENT, WRITE_COLUMNS, query_segments
from ..store.slots import linked_writes

if TYPE_CHECKING:
    from .writer import Writer

# A cascade waits for this lock before its last look, so it either finds the write, or the write
# finds that its premise has fallen.
_SELECT_SCOPE_OF_PREMISE = f"""
SELECT id, pg_advisory_xact_lock_shared({PREMISES_LOCK}, scope) FROM everwas.directory
WHERE name = %(name)s
"""
_SELECT_BLOCKS_OF_FACT = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes
WHERE {IN_SEGMENT} AND fact = %(fact)s::uuid AND blocks ORDER BY valid_from
"""


class WriterLineage:
    """What one `Writer` has looked up about premises and blocks."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._links: dict[Premise, tuple[str, str | None]] = {}  # The link, and any note on it.
        self._scopes: dict[str, tuple[str | None, ScopeLog]] = {}
        self._written: set[str] = set()
        self._blocked: dict[str, WriteRecord] = {}  # By this writer.

    def links(self, premises: Sequence[Premise]) -> tuple[list[str], list[str]]:
        """Return the links to store for `premises`, and notes on those that no longer hold.

        A premise that does not exist and one that the caller may not read raise the same error.
        """
        for premise in (each for each in premises if each not in self._links):
            self._links[premise] = self._look_up(premise)
        found = [self._links[premise] for premise in premises]
        return [link for link, _ in found], [note for _, note in found if note]

    def of_conversation(self, meta: CommitMetadata) -> CommitMetadata:
        """Keep a conversation's run and premises in its basis, where an extraction finds them."""
        if meta.passes_on is None:
            return meta
        links, notes = self.links(meta.passes_on)
        self._writer.note(notes)
        more = {
            name: value for name, value in (("run", meta.run), ("derived_from", links)) if value
        }
        return replace(meta, basis=(meta.basis or {}) | more or None, links=links)

    def marked(self, record: WriteRecord, meta: CommitMetadata) -> WriteRecord:
        """Return a new write with its run, and with what that run had been shown."""
        if len(self._written) < MAX_WRITES:  # An import has no end, and names no premises.
            self._written.add(record.fact)
        if meta.run is None:
            return record
        asked = meta.run, record.actor, record.fact, meta.said_in_run_at
        until, was_shown = seen_by_run(self._writer.session, self._writer.head, *asked)
        echo = was_shown and record.gives and record.old != record.fact
        return record._replace(run=meta.run, shown_until=until, echo=echo)

    def note_block(self, record: WriteRecord) -> None:
        if record.blocks:
            self._blocked[record.fact] = record

    def refuse_if_blocked(self, fact: str, slot: str) -> None:
        """Raise `Conflict` if a live retraction blocks this fact."""
        writer = self._writer
        block = self._blocked.get(fact)
        if block is None and writer.head.has_blocks:
            if writer.head.vocabulary:  # The retraction may have been of another spelling.
                records = linked_writes(writer.session, writer.head, [slot])
            else:
                rows = query_segments(
                    writer.session, writer.head, _SELECT_BLOCKS_OF_FACT, fact=fact
                )
                records = [WriteRecord(*row) for row in rows]
            live = writer.write_model.undone.live(records)
            block = next((write for write in live if write.blocks and write.fact == fact), None)
        if block:
            raise Conflict(
                f"fact {fact[:8]} was retracted and blocked by {excerpt(block.actor)} in "
                f"#{block.seq}; revert that to let it be said again"
            )

    def _look_up(self, premise: Premise) -> tuple[str, str | None]:
        writer = self._writer
        is_own = premise.scope in (None, writer.head.scope_name)
        scope_id, log = self._scope(
            writer.head.scope_name if is_own else str(premise.scope), is_own
        )
        try:
            if not (is_own or scope_id):
                raise NotFound
            contents = writer.contents if is_own else Contents(writer.session, log.head)
            fact = contents.find(premise.fact).fact
        except (NotFound, Ambiguous) as error:
            said = error if isinstance(error, Ambiguous) else f"there is no fact {premise.fact}"
            raise NotFound(f"derived_from: {said}") from None
        note = None
        if not (is_own and fact in self._written):
            log.load_facts([fact])
            if log.is_over(fact, writer.head.now):
                note = f"its premise {fact[:8]} does not hold any more"
        return fact if is_own else f"{scope_id}:{fact}", note

    def _scope(self, name: str, is_own: bool) -> tuple[str | None, ScopeLog]:
        if name not in self._scopes:
            session = self._writer.session
            scope_id = None if is_own else session.value(_SELECT_SCOPE_OF_PREMISE, {"name": name})
            head = self._writer.head if is_own else read_head(session, BranchRef(name))
            self._scopes[name] = scope_id, ScopeLog(session, head)
        return self._scopes[name]
