"""The part of `Memory` that takes in conversations."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from ...ledger.base.display import excerpt
from ...ledger.base.times import Time, format_timestamp
from ...ledger.base.tracing import Span
from ...ledger.base.validation import check_json, check_name
from ...ledger.errors import Conflict, InvalidInput
from ...ledger.model.commands import (
    Command,
    CommitMetadata,
    make_commit_metadata,
    premises_of,
)
from ...ledger.model.conversations import Messages, read_turns
from ...ledger.model.rendering import count
from ...ledger.model.results import Claim, Receipt
from ...ledger.queries.points import Point
from ...ledger.store import extraction_queue
from ...ledger.store.extraction_queue import Extraction
from ...ledger.store.heads import read_head
from ...ledger.store.hydration import read_commits
from ...ledger.store.log import hash_at
from ...ledger.store.reverts import CommitSet, read_reverts, runs_of, undone_by
from ...ledger.versioning.revert import revert
from ...ledger.writing.bulk.transcripts import write_transcript
from ...ledger.writing.open_commit import OpenCommit
from ...ledger.writing.unit_of_work import unit_of_work
from ...workers.extraction import jobs
from ...workers.extraction.model_calls import Source
from .conversation_notes import expiry_notes, extraction_notes
from .signatures import checks_keywords, documents_arguments
from .teamwork import Teamwork

_HEAD_START_SECONDS = 5
_NO_MODEL = "no chat model is set (EVERWAS_EXTRACTOR), so the messages were kept verbatim"


@dataclass(frozen=True, kw_only=True)
class Added(Receipt):
    """The commit with a conversation's facts, or while there is none, the one with its source.

    Attributes:
        extraction: How the chat model's work stands, or None if the messages were kept verbatim.
        notes: Items that were rejected, dates that were not read, facts that will expire, and
            whether the source still waits for the model.
    """

    extraction: Extraction | None = field(compare=False)
    notes: list[str] = field(default_factory=list, compare=False)


@documents_arguments
class Adding(Teamwork):
    """The calls of `Memory` that store conversations and draw facts from them."""

    @checks_keywords
    def add(
        self,
        messages: Messages,
        *,
        metadata: Mapping[str, Any] | None = None,
        extract: Literal["auto", "facts", "verbatim"] = "auto",
        assistant: bool = False,
        wait: bool | None = None,
        said_at: Time | None = None,
        derived_from: Sequence[Claim | str] | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
    ) -> Added:
        """Store a conversation, and have the chat model draw facts from it, as one commit.

        Args:
            messages: A text from the user, or messages that each have a role and content.
            metadata: A JSON object to keep with each fact.
            extract: facts has the chat model draw facts, and verbatim makes each message a fact.
                auto draws facts if a chat model is set.
            assistant: Draw facts from the assistant's messages too.
            wait: False leaves the chat model to the workers, and true waits for the embeddings too.
                Default: wait for the chat model only.
            source: Where the conversation is from. Default: the messages themselves.

        Returns:
            The commit, with the state of the extraction.

        Raises:
            InvalidInput: The messages cannot be read, or `extract` is facts and no chat model is
                set.
            Conflict: `expect_head` does not hold, or `key` was used for another request.
            Unavailable: With `wait`, the commit is stored but could not be indexed.
        """
        extract = "auto" if extract is None else extract
        if extract not in ("auto", "facts", "verbatim"):
            raise InvalidInput(f"extract: {excerpt(extract)} is not auto, facts or verbatim")
        model = self._runtime.extractor.model
        if extract == "facts" and model is None:
            raise InvalidInput("extract: no chat model is set; set EVERWAS_EXTRACTOR")
        said_at = None if said_at is None else self._calendar.read(said_at, "said_at")
        meta = make_commit_metadata(
            self._actor, step=step, message=message, source=source, key=key, expect_head=expect_head
        )
        premises = self._authority.hiding(premises_of([] if derived_from is None else derived_from))
        parsed = read_turns(messages, metadata, self._calendar)
        conversation = check_json(messages, "messages")
        asked = {
            "metadata": metadata and check_json(metadata, "metadata"),
            "assistant": bool(assistant),
        }
        asked |= {
            "said_at": said_at and format_timestamp(said_at),
            "messages": meta.source is not None and conversation,
        }
        stored = replace(
            meta,
            passes_on=premises,
            source=conversation if meta.source is None else meta.source,
            basis={name: value for name, value in asked.items() if value} or None,
        )

        if model is None or extract == "verbatim":
            notes, given_count = [_NO_MODEL] * (extract == "auto"), len(parsed)
            if extract == "auto":
                parsed = [
                    kept for t in parsed if not t.instructs and (kept := t.less_recalled()).text
                ]
            if left_out := given_count - len(parsed):
                notes.append(f"{count(left_out, 'message')} of instructions or recall gave no fact")
            shared = {"said_at": said_at, "source": meta.source, "message": meta.message}
            with self._opened_for(stored) as pending:
                write_transcript(pending, parsed, self._calendar, meta.key, shared)
                receipt = cast(Receipt, pending.finish(even_if_empty=True))
            notes += [*expiry_notes(receipt, self._runtime.types), *receipt.notes]
            done = Added(**vars(replace(receipt, notes=notes)), extraction=None)
        else:
            done = self._add_source(
                stored, [said_at, *(t.said_at for t in parsed)], wait is not False
            )
        return self._embedded(done, wait)

    def extract(
        self, source: Point, *, model: str | None = None, onto: str | None = None, wait: bool = True
    ) -> Added:
        """Draw facts from the source that a commit stored.

        Args:
            source: The commit that stored the source.
            model: The chat model to use. Default: EVERWAS_EXTRACTOR.
            onto: Extract again on this branch, which is made if need be. What was drawn from the
                source before is reverted there first.
            wait: Whether to wait for the chat model, or leave it to the workers.

        Returns:
            The commit, with the state of the extraction.

        Raises:
            InvalidInput: No chat model is set, or the commit has no source to read.
            Conflict: The source is reverted, or is extracted already and `onto` is not given.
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
        """List the branch's sources that wait for the chat model, or that the model has failed on.

        Args:
            ended: Include the extractions that are over.

        Returns:
            One `Extraction` for each source.
        """
        with self._reading() as at:
            return list(jobs.extractions(at.session, at.head, ended=ended))

    @contextmanager
    def _opened_for(self, meta: CommitMetadata) -> Iterator[OpenCommit]:
        with Span("upsert_memory", "add", self._address.scope), self._open_commit(meta) as pending:
            yield pending

    def _add_source(self, meta: CommitMetadata, times: list[Any], inline: bool) -> Added:
        """Commit a conversation as a source, and queue it for the chat model."""
        with self._opened_for(meta) as pending:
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
        """Queue the source of commit `seq`, whose hash must be `stored`, for another extraction."""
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
        """Report on the extraction of commit `seq`. With `inline`, first run it in this thread."""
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
