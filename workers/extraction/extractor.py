"""From a stored source to one commit of facts: ask the model, then check again under the lock."""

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
from ...ledger.store.heads import BranchRef, Head, read_head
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
from .known_names import Names
from .model_calls import Reading, Source, read
from .prompt import Question
from .prompt_context import FACTS_SHOWN, names_in_use, related_facts, stored_predicate
from .validation import Checker, Proposed

# How often the model reads a source, if what it spoke of keeps changing in the meantime.
_ROUNDS = 2

_PENDING = f"SELECT state = 'pending' FROM everwas.extractions WHERE {IN_BRANCH} AND seq = %(seq)s"
_DONE = f"""
UPDATE everwas.extractions SET state = 'done', model = %(model)s, error = NULL, result = %(result)s
WHERE {IN_BRANCH} AND seq = %(seq)s
"""


@dataclass(frozen=True)
class Extractor:
    """`model` is this process's own, if it has one."""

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

        The commit and the end of the job are one transaction, so the facts come once.
        """
        rounds = 0
        while True:
            with self.database.session(lane="models") as session:
                seen = read_head(session, address)
                erased = erasures(session, seen)
                source = Source.of(read_commits(session, seen, seq - 1, seq)[0], self.calendar)
                reading = self._read(session, seen, source, model)
            asked = source.commit
            meta = CommitMetadata(asked.actor, asked.step)
            with open_commit(self.database, address, self.types, meta) as pending:
                session, head = pending.writer.session, pending.writer.head
                if not session.value(_PENDING, head.params(seq=seq)):
                    return []
                if erasures(session, head) != erased:
                    continue  # Its replies may repeat what it was shown, and that is gone.
                rounds += 1
                if rounds == _ROUNDS or _unchanged(pending.writer, reading, seen.seq):
                    notes = self._commit(pending, source, reading, model)
                    session.rows(_DONE, head.params(seq=seq, model=model, result=head.seq + 1))
                    return notes

    def _read(self, session: Session, head: Head, source: Source, model: str) -> Reading:
        vocabulary = vocabulary_of(session, head)
        subjects, used = names_in_use(session, head)
        predicates = [*vocabulary.predicates, *(p for p in used if not vocabulary.find(p))]
        lifetimes = {name: aging.lifetime for name, aging in self.types.items() if aging.lifetime}
        names = Names(
            partial(known_spelling, session, head), partial(stored_predicate, session, head)
        )

        def pose(turns: list[Turn], sources: list[Turn], earlier: list[Claim]) -> Question:
            text = "\n".join(turn.text for turn in sources)
            related = related_facts(session, head, text, self.keywords, self.searcher)
            session.commit_so_far()
            session.set_idle_timeout("0")
            known = {f"F{n}": c for n, c in enumerate([*related, *earlier[-FACTS_SHOWN:]], 1)}
            return Question(turns, sources, known, subjects, predicates, [*self.types], lifetimes)

        actor, language = source.commit.actor, self.keywords.language
        return read(
            source,
            self.part_chars,
            pose,
            lambda question: self.chat(model, question.messages(), question.schema()),
            Checker(actor, source.said_at, model, self.calendar, language, vocabulary, names),
        )

    def _commit(
        self, pending: OpenCommit, source: Source, reading: Reading, model: str
    ) -> list[str]:
        writer, stored = pending.writer, source.commit
        [record] = commits_at(writer.session, writer.head, [stored.seq])
        for item, proposed in reading.standing:
            item.reason = _objection(writer, proposed, stored=item.needs is None)
        reject_together(reading.items)
        rejected = [Rejected(item.said, item.reason) for item in reading.items if item.reason]
        rejected += (Rejected(item.said, c) for item, p in reading.standing for c in p.caveats)

        message = None if stored.message == ERASED else stored.message
        basis = {"extracts": stored.seq, "model": model, "replies": reading.replies}
        writer.begin(
            CommitMetadata(
                stored.actor,
                stored.step,
                message,
                basis=basis | {"rejected": list(map(vars, rejected))},
            )
        )
        writer.cite(str(record.source))
        made: dict[Item, str] = {}
        for item, proposed in reading.standing:
            command = self._keeping_wording(writer, proposed)
            named = made[item.needs] if item.needs else command.named
            made[item] = pending.add(
                replace(command, named=named, source=stored.source, message=message)
            ).id
        receipt = pending.finish(even_if_empty=True)
        return receipt.notes if receipt else []

    def _keeping_wording(self, writer: Writer, proposed: Proposed) -> Command:
        """The proposed write, changed so that a known fact loses nothing by being said again.

        The conversation's metadata is added to the fact's own, which may pin it. A fact that holds
        for good does not get a type that expires.
        """
        command, contents, decider = proposed.command, writer.contents, writer.write_model.decider
        wording = dict(command.wording)
        expires = self.types.get(wording.get("type", ""), Aging()).lifetime
        if not (expires or "metadata" in wording):
            return command
        if not (claim := contents.known(_as_stored(writer, proposed).identity())):
            return command
        writer.write_model.load_whole([claim.slot])
        if (tip := decider.snapshots.get(claim.fact)) and tip.wording and "metadata" in wording:
            contents.load(digests=[tip.wording])
            own = contents.claim(claim.fact, tip.wording).metadata
            wording["metadata"] = own | wording["metadata"]
        spans = decider.fold.slot(claim.slot).fact(claim.fact).spans
        if expires and end_of(spans, command.dates(writer.commit.recorded_at)[0]) == FOREVER:
            del wording["type"]
        return replace(command, wording=wording)


def _as_stored(writer: Writer, proposed: Proposed) -> Command:
    named = proposed.named
    command = proposed.command
    if named:
        command = replace(
            command,
            subject=command.subject or named.subject,
            predicate=command.predicate or named.predicate,
        )
    return vocabulary_of(writer.session, writer.head).apply(replace(command, exclusive=False), None)


def _unchanged(writer: Writer, reading: Reading, since: int) -> bool:
    """Whether the slots that the model spoke of are as they were when it was shown them."""
    named = [p.named.id for item, p in reading.standing if p.named and not item.needs]
    writer.contents.load(named)
    slots = {writer.contents.claims[fact].slot for fact in named}
    slots |= writer.contents.look_up(_as_stored(writer, p).identity() for _, p in reading.standing)
    try:
        expect_unchanged(writer.session, writer.head, slots, since)
    except Conflict:
        return False
    return True


def _objection(writer: Writer, proposed: Proposed, *, stored: bool) -> str | None:
    """Why the ledger, as it is now, will not take this."""
    command, contents, tip = proposed.command, writer.contents, writer.write_model
    try:
        command.dates(writer.commit.recorded_at)
    except InvalidInput as error:
        return str(error)
    named = contents.find(proposed.named.id) if proposed.named and stored else None
    if named:
        tip.load_whole([named.slot])
        if not end_of(
            tip.decider.fold.slot(named.slot).fact(named.fact).spans, writer.commit.recorded_at
        ):
            return "the fact that it names has stopped holding in the meantime"
    identity = _as_stored(writer, proposed).identity()
    if command.op == "end" or identity.whole_slot or not (claim := contents.known(identity)):
        return None
    writes = tip.undone.live(linked_writes(writer.session, writer.head, [claim.slot]))
    withdrawn = (
        w.seq
        for w in writes
        if (w.op == "retract" and (w.whole_slot or w.fact == claim.fact))
        or (w.op == "correct" and w.old == claim.fact != w.fact)
    )
    last = max(withdrawn, default=0)
    drawn = [w.basis for w in writes if w.fact == claim.fact and w.basis and w.seq < last]
    contents.load(digests=drawn)
    quotes = [str((contents.value(basis) or {}).get("quote") or "").lower() for basis in drawn]
    quote = str((command.basis or {})["quote"]).lower()
    if any(earlier and (earlier in quote or quote in earlier) for earlier in quotes):
        return f"the same words gave this fact before, and #{last} took it back"
    return None
