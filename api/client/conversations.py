"""The part of `Memory` that takes in conversations."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Unpack, cast

from ...ledger.base.display import excerpt
from ...ledger.base.times import format_timestamp
from ...ledger.base.validation import check_json, check_name
from ...ledger.errors import Conflict, EverwasError, InvalidInput, Unavailable
from ...ledger.model.commands import Command, CommitMetadata, make_commit_metadata
from ...ledger.model.conversations import Messages, read_turns
from ...ledger.model.rendering import count
from ...ledger.model.results import Receipt
from ...ledger.queries.points import Point
from ...ledger.store import extraction_queue
from ...ledger.store.extraction_queue import Extraction
from ...ledger.store.heads import read_head
from ...ledger.store.hydration import read_commits
from ...ledger.store.log import hash_at
from ...ledger.store.reverts import CommitSet, read_reverts, runs_of, undone_by
from ...ledger.versioning.revert import revert
from ...ledger.writing.bulk.transcripts import write_transcript
from ...ledger.writing.unit_of_work import unit_of_work
from ...workers.catch_up import catch_up
from ...workers.extraction import jobs
from ...workers.extraction.model_calls import Source
from .conversation_notes import expiry_notes, extraction_notes
from .teamwork import Teamwork
from .writes import Provenance, check_keywords

_HEAD_START_SECONDS = 5
_NO_MODEL = "no chat model is set (EVERWAS_EXTRACTOR), so the messages were kept verbatim"


@dataclass(frozen=True, kw_only=True)
class Added(Receipt):
    """The commit with a conversation's facts, or while there is none, the one with its source.

    Its `notes` tell of items that were rejected, dates that were not read, facts that will expire,
    and a source that still waits.
    """

    extraction: Extraction | None = field(compare=False)
    notes: list[str] = field(default_factory=list, compare=False)


class Adding(Teamwork):
    def add(
        self,
        messages: Messages,
        *,
        metadata: Mapping[str, Any] | None = None,
        extract: Literal["auto", "facts", "verbatim"] = "auto",
        assistant: bool = False,
        wait: bool | None = None,
        **provenance: Unpack[Provenance],
    ) -> Added:
        """Store a conversation, and have the chat model draw facts from it, as one commit.

        With `extract="verbatim"`, or with no model, each message is a fact instead. Facts are drawn
        from the `assistant`'s turns only if that is set. `wait=False` leaves the model to the
        workers, and `wait=True` waits for the embeddings too.
        """
        check_keywords("add", provenance, Provenance)
        extract = "auto" if extract is None else extract
        if extract not in ("auto", "facts", "verbatim"):
            raise InvalidInput(f"extract: {excerpt(extract)} is not auto, facts or verbatim")
        model = self._runtime.extractor.model
        if extract == "facts" and model is None:
            raise InvalidInput("extract: no chat model is set; set EVERWAS_EXTRACTOR")
        given = provenance.pop("said_at", None)
        said_at = None if given is None else self._calendar.read(given, "said_at")
        meta = make_commit_metadata(self._actor, **cast(Any, provenance))
        turns = read_turns(messages, metadata, self._calendar)
        whole = check_json(messages, "messages")
        asked = {
            "metadata": metadata and check_json(metadata, "metadata"),
            "assistant": bool(assistant),
        }
        asked |= {
            "said_at": said_at and format_timestamp(said_at),
            "messages": meta.source is not None and whole,
        }
        stored = replace(
            meta,
            source=whole if meta.source is None else meta.source,
            basis={name: value for name, value in asked.items() if value} or None,
        )

        if model is None or extract == "verbatim":
            notes, given_turns = [_NO_MODEL] * (extract == "auto"), len(turns)
            if extract == "auto":
                turns = [
                    kept for t in turns if not t.instructs and (kept := t.less_recalled()).text
                ]
            if left_out := given_turns - len(turns):
                notes.append(f"{count(left_out, 'message')} of instructions or recall gave no fact")
            shared = {"said_at": said_at, "source": meta.source, "message": meta.message}
            with self._open_commit(stored) as pending:
                write_transcript(pending, turns, self._calendar, meta.key, shared)
                receipt = cast(Receipt, pending.finish(even_if_empty=True))
            notes += [*expiry_notes(receipt, self._runtime.types), *receipt.notes]
            done = Added(**vars(replace(receipt, notes=notes)), extraction=None)
        else:
            done = self._add_source(
                stored, [said_at, *(t.said_at for t in turns)], wait is not False
            )
        if wait:
            try:
                catch_up(self._database, self._runtime.registry, [self._address.scope], None)
            except EverwasError as error:
                raise Unavailable(
                    f"commit #{done.seq} is stored, but not indexed: {error}"
                ) from error
        return done

    def extract(
        self, source: Point, *, model: str | None = None, onto: str | None = None, wait: bool = True
    ) -> Added:
        """Draw facts from the source that a commit stored, or with `onto` do so again on a branch.

        On that branch, which is made if need be, what was drawn from it before is reverted first.
        """
        self._refuse_if_proposing("extract")
        model = None if model is None else check_name(model, "model")
        if not (model or self._runtime.extractor.model):
            raise InvalidInput("model: give one, or set EVERWAS_EXTRACTOR")
        with self._reading() as at:
            seq = at.here(source, "source").seq
            commits = read_commits(at.session, at.head, seq - 1, seq)
            if commits and (first := (commits[0].basis or {}).get("extracts")):
                seq, commits = first, read_commits(at.session, at.head, first - 1, first)
        if not commits:
            raise InvalidInput("source: #0 is the empty start, not a commit")
        Source.of(commits[0], self._calendar)
        memory = self
        if onto is not None:
            there = any(branch.name == onto for branch in self.branches())
            memory = self._on(onto) if there else self.branch(onto)
        memory._queue_again(seq, commits[0].hash, model, replacing=onto is not None, wait=wait)
        return memory._outcome(seq, None, wait)

    def extractions(self, *, ended: bool = False) -> list[Extraction]:
        """The branch's sources that are waiting or have failed, and with `ended` the others too."""
        with self._reading() as at:
            return list(jobs.extractions(at.session, at.head, ended=ended))

    def _add_source(self, meta: CommitMetadata, times: list[Any], inline: bool) -> Added:
        with self._open_commit(meta) as pending:
            writer = pending.writer
            for said_at in times:  # A time that every write would be refused for is refused now.
                Command("remember", self._actor, said_at=said_at).dates(writer.commit.recorded_at)
            receipt = cast(Receipt, pending.finish(even_if_empty=True))
            if not receipt.repeated:
                model = self._runtime.extractor.model
                extraction_queue.queue(
                    writer.session, writer.head, receipt.seq, model, inline * _HEAD_START_SECONDS
                )
        memory = self._on(receipt.proposal) if receipt.proposal else self
        return memory._outcome(receipt.seq, receipt, inline)

    def _queue_again(
        self, seq: int, stored: str, model: str | None, *, replacing: bool, wait: bool
    ) -> None:
        with unit_of_work(self._database, self._address.scope, self._actor) as unit:
            session, head = unit.session, unit.head(self._address.branch)
            dead = undone_by(read_reverts(session, head))
            if hash_at(session, head, seq) != stored or dead.has(seq):
                raise Conflict(f"#{seq} is reverted, or not in the history of that branch")
            if head.closed:
                raise Conflict(f"this branch was {head.closed}, and takes no more commits")
            drawn = extraction_queue.drawn_from(session, head, CommitSet(runs_of([seq])))
            if not dead.covers(drawn):
                if not replacing:
                    raise Conflict(f"#{seq} is extracted already; do it again `onto` a branch")
                writer = unit.writer(self._address.branch)
                writer.begin(CommitMetadata(self._actor, message=f"To extract #{seq} again"))
                revert(writer, drawn)
                writer.seal()
                writer.flush()
            extraction_queue.queue(session, head, seq, model, wait * _HEAD_START_SECONDS)

    def _outcome(self, seq: int, receipt: Receipt | None, inline: bool) -> Added:
        runtime, notes = self._runtime, receipt.notes if receipt else []
        with self._database.session() as session:
            job = next(jobs.extractions(session, read_head(session, self._address), seq), None)
        if inline and job and job.state not in ("done", "cancelled", "erased"):
            most = runtime.registry.max_attempts
            job, of_writes = jobs.finish(runtime.extractor, self._address, seq, most)
            notes = [*notes, *of_writes]
            runtime.wake(self._address.scope)
        shown = (job and job.result) or seq
        with self._database.session() as session:
            [commit] = read_commits(session, read_head(session, self._address), shown - 1, shown)
        more = {"proposal": receipt.proposal, "repeated": receipt.repeated} if receipt else {}
        notes = [*extraction_notes(job, commit), *expiry_notes(commit, runtime.types), *notes]
        return Added(**vars(commit), fact=None, extraction=job, notes=notes, **cast(Any, more))
