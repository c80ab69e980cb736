"""Turn a stored source into one commit of facts.

The model is asked with no lock held, since it is slow. Its items are then checked again under the
scope's lock, against the ledger as it is by then.
"""

from dataclasses import dataclass, replace
from functools import partial

from ...ledger.base.times import FOREVER, Calendar
from ...ledger.db.pool import Database
from ...ledger.db.session import Session
from ...ledger.erasure.erase import erasures
from ...ledger.errors import Conflict, InvalidInput
from ...ledger.model.commands import Command, CommitMetadata
from ...ledger.model.conversations import Turn
from ...ledger.model.fact_types import Aging, Types
from ...ledger.model.results import ERASED, Claim
from ...ledger.rules.intervals import end_of
from ...ledger.store.declarations import vocabulary_of
from ...ledger.store.extraction_queue import Rejected
from ...ledger.store.heads import BranchRef, Head, read_head, scope_gone
from ...ledger.store.hydration import read_commits
from ...ledger.store.log import IN_BRANCH, commits_at
from ...ledger.store.slots import expect_unchanged, linked_writes
from ...ledger.store.subjects import known_spelling
from ...ledger.writing.open_commit import OpenCommit, open_commit
from ...ledger.writing.writer import Writer
from ...projections.search.keywords import Keywords
from ...projections.search.searcher import Searcher
from ..models.chat import Chat
from .changes import Item, reject_together
from .known_names import KnownNames
from .model_calls import ExtractedItems, Source, extract_items
from .prompt import Question
from .prompt_context import FACTS_SHOWN, names_in_use, related_facts, stored_predicate
from .validation import Checker, ProposedWrite

# The most times that the model reads a source, if the slots that its items touch keep changing
# while it works.
_MAX_ROUNDS = 2

_SELECT_IS_PENDING = (
    f"SELECT state = 'pending' FROM everwas.extractions WHERE {IN_BRANCH} AND seq = %(seq)s"
)
_MARK_EXTRACTION_DONE = f"""
UPDATE everwas.extractions SET state = 'done', model = %(model)s, error = NULL, result = %(result)s
WHERE {IN_BRANCH} AND seq = %(seq)s
"""


@dataclass(frozen=True)
class Extractor:
    """Runs extractions.

    Attributes:
        model: The chat model that this process is configured with, if any.
        part_chars: The most characters of a source that the model is sent in one call.
    """

    database: Database
    chat: Chat
    model: str | None
    part_chars: int
    calendar: Calendar
    types: Types
    keywords: Keywords
    searcher: Searcher

    def extract(self, address: BranchRef, seq: int, model: str) -> list[str]:
        """Commit the facts of the source in commit `seq`, and return the notes of their writes.

        The facts are committed in the same transaction that marks the job done, so they are written
        exactly once.
        """
        rounds = 0
        while True:
            with self.database.session(pool="models") as session:
                seen = read_head(session, address)
                erased = erasures(session, seen)
                source = Source.of(read_commits(session, seen, seq - 1, seq)[0], self.calendar)
                extracted = self._ask_model(session, seen, source, model)
            source_commit = source.commit
            meta = CommitMetadata(source_commit.actor, source_commit.step)
            with open_commit(self.database, address, self.types, meta) as pending:
                session, head = pending.writer.session, pending.writer.head
                if head.scope != seen.scope:
                    raise scope_gone()
                if not session.value(_SELECT_IS_PENDING, head.params(seq=seq)):
                    return []
                if erasures(session, head) != erased:
                    # The replies, which are stored, may repeat content that has just been erased.
                    continue
                rounds += 1
                if rounds == _MAX_ROUNDS or _unchanged(pending.writer, extracted, seen.seq):
                    notes = self._commit(pending, source, extracted, model)
                    session.rows(
                        _MARK_EXTRACTION_DONE,
                        head.params(seq=seq, model=model, result=head.seq + 1),
                    )
                    return notes

    def _ask_model(
        self, session: Session, head: Head, source: Source, model: str
    ) -> ExtractedItems:
        """Have the model read `source`, showing it the related facts that hold at `head`."""
        vocabulary = vocabulary_of(session, head)
        subjects, used = names_in_use(session, head)
        predicates = [*vocabulary.predicates, *(p for p in used if not vocabulary.find(p))]
        lifetimes = {name: aging.lifetime for name, aging in self.types.items() if aging.lifetime}
        names = KnownNames(
            partial(known_spelling, session, head), partial(stored_predicate, session, head)
        )

        def build_question(
            turns: list[Turn], sources: list[Turn], earlier: list[Claim]
        ) -> Question:
            text = "\n".join(turn.text for turn in sources)
            related = related_facts(session, head, text, self.keywords, self.searcher)
            # The model may take minutes, and no transaction may stay open or time out meanwhile.
            session.commit_so_far()
            session.set_idle_timeout("0")
            known = {f"F{n}": c for n, c in enumerate([*related, *earlier[-FACTS_SHOWN:]], 1)}
            return Question(turns, sources, known, subjects, predicates, [*self.types], lifetimes)

        actor, language = source.commit.actor, self.keywords.language
        return extract_items(
            source,
            self.part_chars,
            build_question,
            lambda question: self.chat(model, question.messages(), question.schema()),
            Checker(actor, source.said_at, model, self.calendar, language, vocabulary, names),
        )

    def _commit(
        self, pending: OpenCommit, source: Source, extracted: ExtractedItems, model: str
    ) -> list[str]:
        """Write the accepted items as one commit, whose basis keeps the replies and rejections."""
        writer, stored = pending.writer, source.commit
        [record] = commits_at(writer.session, writer.head, [stored.seq])
        for item, proposed in extracted.accepted:
            item.reason = _objection(writer, proposed, stored=item.needs is None)
        reject_together(extracted.items)
        rejected = [Rejected(item.raw, item.reason) for item in extracted.items if item.reason]
        rejected += (Rejected(item.raw, c) for item, p in extracted.accepted for c in p.caveats)

        message = None if stored.message == ERASED else stored.message
        basis = {"extracts": stored.seq, "model": model, "replies": extracted.replies}
        writer.begin(
            CommitMetadata(
                stored.actor,
                stored.step,
                message,
                basis=basis | {"rejected": list(map(vars, rejected))},
                run=(stored.basis or {}).get("run"),
                said_in_run_at=stored.recorded_at,
                links=(stored.basis or {}).get("derived_from", ()),
            )
        )
        writer.cite(str(record.source))
        fact_ids: dict[Item, str] = {}
        for item, proposed in extracted.accepted:
            command = self._keeping_wording(writer, proposed)
            named = fact_ids[item.needs] if item.needs else command.named
            fact_ids[item] = pending.add(
                replace(command, named=named, source=stored.source, message=message)
            ).id
        receipt = pending.finish(even_if_empty=True)
        return receipt.notes if receipt else []

    def _keeping_wording(self, writer: Writer, proposed: ProposedWrite) -> Command:
        """Return the proposed command, adjusted so that restating a known fact loses nothing.

        The conversation's metadata is added to the fact's own, which may pin the fact. A fact that
        holds with no end does not get a type that expires.
        """
        command, contents, decider = proposed.command, writer.contents, writer.write_model.decider
        wording = dict(command.wording)
        expires = self.types.get(wording.get("type", ""), Aging()).lifetime
        if not (expires or "metadata" in wording):
            return command
        if not (claim := contents.known(_as_stored(writer, proposed).identity())):
            return command
        writer.write_model.load_history([claim.slot])
        if (
            (snapshot := decider.snapshots.get(claim.fact))
            and snapshot.wording
            and "metadata" in wording
        ):
            contents.load(digests=[snapshot.wording])
            own = contents.claim(claim.fact, snapshot.wording).metadata
            wording["metadata"] = own | wording["metadata"]
        spans = decider.fold.slot(claim.slot).fact(claim.fact).spans
        if expires and end_of(spans, command.dates(writer.commit.recorded_at)[0]) == FOREVER:
            del wording["type"]
        return replace(command, wording=wording)


def _as_stored(writer: Writer, proposed: ProposedWrite) -> Command:
    """Return the proposed command with the subject and predicate under which it would be stored."""
    named = proposed.named
    command = proposed.command
    if named:
        command = replace(
            command,
            subject=command.subject or named.subject,
            predicate=command.predicate or named.predicate,
        )
    return vocabulary_of(writer.session, writer.head).apply(replace(command, exclusive=False), None)


def _unchanged(writer: Writer, extracted: ExtractedItems, since: int) -> bool:
    """Return whether no commit after `since` has changed a slot that the accepted items touch."""
    named = [p.named.id for item, p in extracted.accepted if p.named and not item.needs]
    writer.contents.load(named)
    slots = {writer.contents.claims[fact].slot for fact in named}
    slots |= writer.contents.look_up(
        _as_stored(writer, p).identity() for _, p in extracted.accepted
    )
    try:
        expect_unchanged(writer.session, writer.head, slots, since)
    except Conflict:
        return False
    return True


def _objection(writer: Writer, proposed: ProposedWrite, *, stored: bool) -> str | None:
    """Return the reason why the ledger, as it is now, rejects a write, or None if it does not.

    `stored` is false if the fact that the write names comes from this same extraction.
    """
    command, contents, write_model = proposed.command, writer.contents, writer.write_model
    try:
        command.dates(writer.commit.recorded_at)
    except InvalidInput as error:
        return str(error)
    named = contents.find(proposed.named.id) if proposed.named and stored else None
    if named:
        write_model.load_history([named.slot])
        if not end_of(
            write_model.decider.fold.slot(named.slot).fact(named.fact).spans,
            writer.commit.recorded_at,
        ):
            return "the fact that it names has stopped holding in the meantime"
    identity = _as_stored(writer, proposed).identity()
    if command.op == "end" or identity.whole_slot or not (claim := contents.known(identity)):
        return None
    try:
        writer.lineage.refuse_if_blocked(claim.fact, claim.slot)
    except Conflict as error:
        return str(error)
    # Extracting from the same words again must not bring back a fact that was withdrawn.
    writes = write_model.undone.live(linked_writes(writer.session, writer.head, [claim.slot]))
    withdrawn = (
        w.seq
        for w in writes
        if (w.op == "retract" and (w.whole_slot or w.fact == claim.fact))
        or (w.op == "correct" and w.old == claim.fact != w.fact)
    )
    last = max(withdrawn, default=0)
    bases = [w.basis for w in writes if w.fact == claim.fact and w.basis and w.seq < last]
    contents.load(digests=bases)
    quotes = [str((contents.value(basis) or {}).get("quote") or "").lower() for basis in bases]
    quote = str((command.basis or {})["quote"]).lower()
    if any(earlier and (earlier in quote or quote in earlier) for earlier in quotes):
        return f"the same words gave this fact before, and #{last} took it back"
    return None
