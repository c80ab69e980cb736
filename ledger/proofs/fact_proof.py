"""The proof that a fact was recorded: making one, and checking one with no database.

Each part of a proof vouches for the one before it. The fact's words give the digests in a write's
line, the commit's lines give a leaf, and the audit path leads from that leaf to a signed root.
docs/storage.md defines the file.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from hashlib import sha256
from os import PathLike

from ..base.read_notes import tell
from ..base.times import format_short
from ..db.session import Session
from ..errors import InvalidInput, NotFound
from ..format.encoding import line, parse_line
from ..format.records import (
    ClaimRecord,
    CommitRecord,
    ContentRecord,
    Record,
    Said,
    Tombstone,
    WriteRecord,
    is_intact,
)
from ..limits import MAX_PROOF_BYTES
from ..model.results import Claim
from ..queries.blame import fact_at
from ..store.contents import ContentCache, Contents
from ..store.heads import Head
from ..store.log import IN_BRANCH, WRITE_COLUMNS, log_records, of_fact, writes_at
from .files import Document, read_document, read_verifier
from .merkle import audit_path, root_from_path
from .signed_note import Unsound, Verifier, from_base64, to_base64
from .signing import SigningKey
from .tree_head import TreeHead, commit_hashes

HEADING = "everwas proof 1\n"
_INCLUSION = "c2sp.org/tlog-proof@v1\nindex "
_INDEX_AND_PATH = re.compile(re.escape(_INCLUSION) + r"(0|[1-9][0-9]{0,17})((?:\n.{44}){0,64})")

_SELECT_WRITES_OF_FACT = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes
WHERE {IN_BRANCH} AND {of_fact("%(fact)s::uuid")} ORDER BY said_at
"""


@dataclass(frozen=True)
class Proven:
    """The result of checking a proof. It is true if `ok` is, and otherwise has only a `problem`.

    Attributes:
        ok: Whether the key's holder has signed a history in which this fact was recorded.
        problem: What is wrong with the proof, or None if `ok`.
        fact: The fact, in the words of the write that recorded it.
        actor: Who made that write.
        valid_from: When the fact began to be true, by that write.
        valid_to: When it stops being true, if the write said so.
        seq: The number of the write's commit.
        hash: The hash of that commit.
        recorded_at: When that commit was recorded, by the ledger's clock.
        origin: The first line of the checkpoint, which names the key and the scope's first commit.
        size: How many commits the checkpoint covers.
        notes: What qualifies the time or the words.
    """

    ok: bool
    problem: str | None = None
    fact: Claim | None = None
    actor: str | None = None
    valid_from: datetime | None = None
    valid_to: datetime | None = None
    seq: int | None = None
    hash: str | None = None
    recorded_at: datetime | None = None
    origin: str | None = None
    size: int | None = None
    notes: list[str] = field(default_factory=list, hash=False)

    def __bool__(self) -> bool:
        return self.ok


def prove(session: Session, main: Head, prefix: str, seq: int | None, key: SigningKey) -> str:
    """Return the proof of a fact's first write on main, or of its write in the commit `seq`."""
    contents = Contents(session, main)
    asked = contents.find(prefix)
    write = _write_of(session, main, asked, seq)
    contents.load([write.fact], filter(None, [write.wording]))
    if write.fact in contents.erased:
        raise NotFound(f"the words in which fact {asked.fact[:8]} was recorded have been erased")
    words = "".join(line(contents.record(each)) for each in (write.fact, write.wording) if each)
    lines = "".join(map(line, log_records(session, main, write.seq - 1, write.seq)))
    path = audit_path(partial(commit_hashes, session, main), write.seq - 1, main.seq)
    inclusion = "".join(f"{each}\n" for each in (write.seq - 1, *map(to_base64, path)))
    proof = f"{HEADING}{words}\n{lines}\n{_INCLUSION}{inclusion}\n{key.sign_head(session, main)}"
    if (found := verify_proof(proof, str(key.verifier))).problem:
        raise InvalidInput(f"commit #{write.seq} gives no sound proof: {found.problem}")

    now = fact_at(session, main, contents.claim(asked.fact), main.seq, main.now)
    if now.status not in ("active", "scheduled"):
        tell(f"the fact is {now.status} by now, which the proof does not show")
    if found.fact and (found.fact.id, found.fact.text) != (now.id, now.text):
        tell(f"the proof has the fact as #{write.seq} recorded it, and it reads otherwise now")
    return proof


def _write_of(session: Session, main: Head, claim: ClaimRecord, seq: int | None) -> WriteRecord:
    """A fact that a declaration respelled was recorded by the write that this restates."""
    rows = session.rows(_SELECT_WRITES_OF_FACT, main.params(fact=claim.fact))
    places = {WriteRecord(*row).target for row in rows}
    for write in writes_at(session, main, (p for p in places if seq in (None, p[0]))):
        if write.gives:
            return write
    where = "on main" if seq is None else f"in #{seq}"
    raise NotFound(f"no write {where} states fact {claim.fact[:8]}")


def verify_proof(proof: Document, verifier: Document) -> Proven:
    """Check a proof that `Memory.prove` made, with no database.

    Args:
        proof: The proof's file, or its text.
        verifier: The verifier key of whoever signed it, or a file that holds that key.

    Returns:
        What the proof shows, or what is wrong with it. A fault raises no error.

    Raises:
        InvalidInput: The file cannot be read.
    """
    try:
        return _check(read_document(proof, "proof", MAX_PROOF_BYTES), read_verifier(verifier))[0]
    except Unsound as error:
        return Proven(False, str(error))


def read_signed(against: object, verifier: Document) -> TreeHead:
    """Read a signed checkpoint, or the one in a proof. Raises `Unsound` unless all of it checks."""
    if not isinstance(against, str | PathLike):
        raise InvalidInput("verifier: give `against` too, as a signed checkpoint or its file")
    text, key = read_document(against, "against", MAX_PROOF_BYTES), read_verifier(verifier)
    return _check(text, key)[1] if text.startswith(HEADING) else TreeHead.open(text, key)


def _check(proof: str, verifier: Verifier) -> tuple[Proven, TreeHead]:
    if not HEADING.startswith(proof[: len(HEADING)]):
        raise Unsound("this is not a proof that everwas can read; give a checkpoint as `against`")
    if len(parts := proof.removeprefix(HEADING).split("\n\n", 3)) < 4:
        raise Unsound("the proof is cut short")
    words, lines, inclusion, note = parts
    head = TreeHead.open(note, verifier)

    leaf = sha256(lines.encode() + b"\n").digest()
    if not (found := _INDEX_AND_PATH.fullmatch(inclusion)):
        raise Unsound("the proof's audit path is malformed")
    index, path = int(found[1]), [from_base64(each) for each in found[2].split("\n")[1:]]
    if {*map(len, path)} - {32} or root_from_path(leaf, index, head.size, path) != head.root:
        raise Unsound("the proof has been altered: its commit is not in the signed tree")

    commit, *others = _records(lines)
    if not isinstance(commit, CommitRecord) or commit.seq != index + 1:
        raise Unsound("the signed tree does not have a commit of that number there")
    said = _records(words)
    write = _write_that_says(said, others)
    contents = ContentCache()
    for record in (each for each in said if isinstance(each, Said)):
        contents.put(record)
    notes = ["the write's text and metadata are left out, as erased"] if contents.erased else []
    if commit.imported_at:
        real = format_short(commit.imported_at)
        notes.append(f"that time comes from an imported history; the import was made at {real} UTC")
    proven = Proven(
        ok=True,
        fact=contents.claim(write.fact, write.wording),
        actor=write.actor,
        valid_from=write.valid_from or write.said_at,
        valid_to=write.valid_to,
        seq=commit.seq,
        hash=leaf.hex(),
        recorded_at=commit.recorded_at,
        origin=head.origin,
        size=head.size,
        notes=notes,
    )
    return proven, head


def _records(lines: str) -> list[Record]:
    try:
        return [parse_line(f"{text}\n") for text in lines.split("\n")]
    except InvalidInput as error:
        raise Unsound(f"the proof cannot be read: {error}") from None


def _write_that_says(said: list[Record], records: list[Record]) -> WriteRecord:
    """Return the write whose digests are those of `said`: a claim, and any wording."""
    match said:
        case [ClaimRecord() as claim]:
            wording = None
        case [ClaimRecord() as claim, ContentRecord() as content] if is_intact(content):
            wording = content.digest
        case [ClaimRecord() as claim, Tombstone(id=wording)]:
            pass
        case _:
            claim = wording = None
    if claim and is_intact(claim):
        wanted = claim.fact, claim.slot, claim.digest, wording
        for w in (each for each in records if isinstance(each, WriteRecord)):
            if w.gives and (w.fact, w.slot, w.claim, w.wording) == wanted:
                return w
    raise Unsound("the proof has been altered: its commit did not record these words")
