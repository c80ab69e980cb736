"""From a stored source to one commit of facts: ask the model, then check again under the lock."""

from dataclasses import dataclass, replace

from ...ledger.aging import Types
from ...ledger.commits import read_commits
from ...ledger.database import Database, Session
from ...ledger.draft import Draft, drafting
from ...ledger.erasure import erasures
from ...ledger.errors import Conflict, InvalidInput
from ...ledger.heads import Address, Head, read_head
from ...ledger.log import HERE, commits_at
from ...ledger.messages import Turn
from ...ledger.requests import Envelope, Request
from ...ledger.rules.spans import end_of
from ...ledger.slots import expect_unchanged, linked_writes
from ...ledger.sources import Rejected
from ...ledger.times import Calendar
from ...ledger.vocabulary import vocabulary_of
from ...ledger.words import ERASED, Claim
from ...ledger.writer import Writer
from ...projections.search.keywords import Keywords
from ...projections.search.query import Searcher
from .background import FACTS_SHOWN, names_in_use, related_facts
from .items import Checker, Proposed
from .prompt import Question
from .reading import Chat, Reading, Source, read

# How often the model reads a source, if what it spoke of keeps changing in the meantime.
_ROUNDS = 2

_PENDING = f"SELECT state = 'pending' FROM everwas.extractions WHERE {HERE} AND seq = %(seq)s"
_DONE = f"""
UPDATE everwas.extractions SET state = 'done', model = %(model)s, error = NULL, result = %(result)s
WHERE {HERE} AND seq = %(seq)s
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

    def extract(self, address: Address, seq: int, model: str) -> None:
        """The commit and the end of the job are one transaction, so the facts come once."""
        rounds = 0
        while True:
            with self.database.session(lane="models") as session:
                seen = read_head(session, address)
                erased = erasures(session, seen)
                source = Source.of(read_commits(session, seen, seq - 1, seq)[0], self.calendar)
                reading = self._read(session, seen, source, model)
            asked = source.commit
            envelope = Envelope(asked.actor, asked.step)
            with drafting(self.database, address, self.types, envelope) as draft:
                session, head = draft.writer.session, draft.writer.head
                if not session.value(_PENDING, head.params(seq=seq)):
                    return
                if erasures(session, head) != erased:
                    continue  # Its replies may repeat what it was shown, and that is gone.
                rounds += 1
                if rounds == _ROUNDS or _unchanged(draft.writer, reading, seen.seq):
                    self._commit(draft, source, reading, model)
                    session.rows(_DONE, head.params(seq=seq, model=model, result=head.seq + 1))
                    return

    def _read(self, session: Session, head: Head, source: Source, model: str) -> Reading:
        vocabulary = vocabulary_of(session, head)
        subjects, used = names_in_use(session, head)
        predicates = [*vocabulary.predicates, *(p for p in used if not vocabulary.find(p))]

        def pose(turns: list[Turn], sources: list[Turn], earlier: list[Claim]) -> Question:
            text = "\n".join(turn.text for turn in sources)
            related = related_facts(session, head, text, self.keywords, self.searcher)
            session.commit_so_far()
            session.linger("0")
            known = {f"F{n}": c for n, c in enumerate([*related, *earlier[-FACTS_SHOWN:]], 1)}
            return Question(turns, sources, known, subjects, predicates, list(self.types))

        actor, language = source.commit.actor, self.keywords.language
        return read(
            source,
            self.part_chars,
            pose,
            lambda question: self.chat(model, question.messages(), question.schema()),
            Checker(actor, source.said_at, model, self.calendar, language, vocabulary),
        )

    def _commit(self, draft: Draft, source: Source, reading: Reading, model: str) -> None:
        writer, stored = draft.writer, source.commit
        [record] = commits_at(writer.session, writer.head, [stored.seq])
        rejected, kept = list(reading.rejected), dict[int, Proposed]()
        for n, proposed in enumerate(reading.proposed):
            earlier = reading.provisional.get(proposed.named.id if proposed.named else "")
            if earlier is not None and earlier not in kept:
                rejected.append(Rejected(proposed.item, "the fact that it names was rejected"))
            elif reason := _objection(writer, proposed, stored=earlier is None):
                rejected.append(Rejected(proposed.item, reason))
            else:
                kept[n] = proposed
                rejected += (Rejected(proposed.item, caveat) for caveat in proposed.caveats)

        message = None if stored.message == ERASED else stored.message
        basis = {"extracts": stored.seq, "model": model, "replies": reading.replies}
        writer.begin(
            Envelope(
                stored.actor,
                stored.step,
                message,
                basis=basis | {"rejected": list(map(vars, rejected))},
            )
        )
        writer.cite(str(record.source))
        made: dict[int, str] = {}
        for n, proposed in kept.items():
            request = replace(proposed.request, source=stored.source, message=message)
            if request.named in reading.provisional:
                request = replace(request, named=made[reading.provisional[request.named]])
            made[n] = draft.add(request).id
        draft.finish(even_if_empty=True)


def _as_stored(writer: Writer, proposed: Proposed) -> Request:
    named = proposed.named
    request = proposed.request
    if named:
        request = replace(
            request,
            subject=request.subject or named.subject,
            predicate=request.predicate or named.predicate,
        )
    return vocabulary_of(writer.session, writer.head).apply(replace(request, exclusive=False), None)


def _unchanged(writer: Writer, reading: Reading, since: int) -> bool:
    """Whether the slots that the model spoke of are as they were when it was shown them."""
    named = [
        p.named.id for p in reading.proposed if p.named and p.named.id not in reading.provisional
    ]
    writer.contents.load(named)
    slots = {writer.contents.claims[fact].slot for fact in named}
    slots |= writer.contents.look_up(_as_stored(writer, p).identity() for p in reading.proposed)
    try:
        expect_unchanged(writer.session, writer.head, slots, since)
    except Conflict:
        return False
    return True


def _objection(writer: Writer, proposed: Proposed, *, stored: bool) -> str | None:
    """Why the ledger, as it is now, will not take this."""
    request, contents, tip = proposed.request, writer.contents, writer.tip
    try:
        request.dates(writer.commit.recorded_at)
    except InvalidInput as error:
        return str(error)
    named = contents.find(proposed.named.id) if proposed.named and stored else None
    if named:
        tip.load_whole([named.slot])
        if not end_of(
            tip.desk.fold.slot(named.slot).fact(named.fact).spans, writer.commit.recorded_at
        ):
            return "the fact that it names has stopped holding in the meantime"
    identity = _as_stored(writer, proposed).identity()
    if request.op == "end" or identity.whole_slot or not (claim := contents.known(identity)):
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
    quote = str((request.basis or {})["quote"]).lower()
    if any(earlier and (earlier in quote or quote in earlier) for earlier in quotes):
        return f"the same words gave this fact before, and #{last} took it back"
    return None
