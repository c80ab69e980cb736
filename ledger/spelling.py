"""Moving facts to their predicate's declared spelling, and tying each to the fact that it was.

A *respelling* is a `correct` that says nothing of its own. So it goes when the old fact is reverted
or erased, where any other correction would stay.
"""

from collections.abc import Iterable

from .liveness import Undone
from .phrases import own_text
from .records import WriteRecord
from .requests import Request
from .slots import linked_writes
from .vocabulary import RESPELLING, Vocabulary, standing
from .words import Claim
from .writer import Writer

_SLOTS_AT_ONCE = 2_000


def respell(writer: Writer, vocabulary: Vocabulary, claims: Iterable[Claim]) -> None:
    """Correct, in the open commit, those of `claims` that have another spelling."""
    writer.head = writer.head._replace(vocabulary=vocabulary.text())
    for claim in claims:
        if name := vocabulary.respelled(claim.predicate):
            said = {"type": claim.type, "confidence": claim.confidence}
            said |= {"metadata": claim.metadata or None}
            request = Request("correct", writer.commit.actor, claim.id, predicate=name)
            request.object, request.text, request.basis = claim.object, own_text(claim), RESPELLING
            request.wording = {field: value for field, value in said.items() if value is not None}
            writer.write(request)


def respell_gains(writer: Writer, gained: dict[str, str]) -> None:
    """For the facts, given with their slots, that a merge or a revert has brought to main."""
    head, tip, contents = writer.head, writer.tip, writer.contents
    if head.branch != 0:
        return
    vocabulary = standing(writer.session, head, head.seq, tip.undone)
    contents.load(gained)
    claims: list[Claim] = []
    for fact, slot in gained.items():
        if vocabulary.respelled(contents.claim(fact).predicate):
            tip.load_whole([slot])
            if tip.desk.fold.slot(slot).fact(fact).spans:
                wording = tip.desk.tips[fact].wording
                contents.load(digests=filter(None, [wording]))
                claims.append(contents.claim(fact, wording))
    respell(writer, vocabulary, claims)


def orphaned(writer: Writer, turned: Iterable[WriteRecord], dead: Undone) -> Undone:
    """The respellings of facts that nobody says once the `turned` writes are `dead`."""
    found, slots = Undone(), sorted({w.slot for w in turned if dead.has(w.seq, w.n)})
    for first in range(0, len(slots), _SLOTS_AT_ONCE):
        writes = linked_writes(writer.session, writer.head, slots[first : first + _SLOTS_AT_ONCE])
        said: set[str] = set()
        for write in sorted(dead.live(writes), key=WriteRecord.for_rules):
            if write.op == "correct" and write.basis and write.old not in said:
                writer.contents.load(digests=[write.basis])
                if writer.contents.value(write.basis) == RESPELLING:
                    found.writes.add((write.seq, write.n))
                    continue
            if write.gives:
                said.add(write.fact)
    return found
