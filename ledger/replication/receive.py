"""Taking in commits that another database made, as they are, under the scope's lock."""

import json
from collections.abc import Iterable

from ..base.times import BEGINNING
from ..db.session import Session
from ..erasure import erase as erasure
from ..errors import InvalidInput
from ..format.encoding import hashed_line, line
from ..format.records import (
    ClaimRecord,
    CommitRecord,
    ContentRecord,
    EventRecord,
    Record,
    Tombstone,
    WriteRecord,
)
from ..limits import MAX_SKEW, MOST_CHARS
from ..model.identity import Identity
from ..store import declarations
from ..store.branches import branch_status, create_branch, list_branches, spare_name
from ..store.contents import Contents, erased_among
from ..store.duplicate_ids import note_twins
from ..store.extraction_queue import follow_liveness
from ..store.heads import BranchRef, Head, lock_head, read_head
from ..store.log import IN_BRANCH, commits_at
from ..store.reverts import CommitSet, read_reverts, undone_by
from ..writing.batch import Batch
from ..writing.write_model_rebuild import remake_write_model

DIVERGED = "diverged/"
_RECORDS_AT_ONCE = 4_000
_SLOTS_TRACKED = 100_000

_APPEND = "SELECT everwas.append(%(scope)s, %(branch)s, %(batch)s::jsonb)"
_SET_HEAD = f"""
UPDATE everwas.branches
SET head = %(seq)s, hash = decode(%(hash)s, 'hex'), recorded_at = %(recorded_at)s,
    closed = %(closed)s::everwas.closing
WHERE {IN_BRANCH}
"""
_NOTE_SET_ASIDE = f"""
UPDATE everwas.branches SET set_aside = set_aside || int8range(%(seq)s, head, '(]')
WHERE {IN_BRANCH}
"""
_MOVE_ROWS_ASIDE = f"UPDATE everwas.{{}} SET branch = %(aside)s WHERE {IN_BRANCH} AND seq > %(seq)s"
_MOVE_EXTRACTIONS_ASIDE = f"""
UPDATE everwas.extractions SET branch = %(aside)s WHERE {IN_BRANCH} AND result > %(seq)s
"""
_SET_ANCESTORS = f"""
UPDATE everwas.branches
SET ancestors = %(ancestors)s::integer[], forks = %(forks)s::bigint[],
    parent = CASE WHEN parent = %(old)s THEN %(aside)s ELSE parent END
WHERE {IN_BRANCH}
"""


def receive(session: Session, address: BranchRef, records: Iterable[Record]) -> int:
    """Append verified records that continue from the head, and return how many commits they are."""
    head = lock_head(session, address)
    slots: set[str] | None = set()  # Those whose write model is to be remade. None is all.
    batch: list[Record] = []
    chars = 0
    for record in records:
        if isinstance(record, CommitRecord):
            if record.recorded_at - head.now > MAX_SKEW:
                raise InvalidInput(f"commit #{record.seq} is dated in the future; check the clocks")
            slots = None if record.reverts or record.drops else slots
        elif isinstance(record, WriteRecord) and slots is not None:
            slots.add(record.slot)
            slots = None if len(slots) > _SLOTS_TRACKED else slots
        batch.append(record)
        chars += len(getattr(record, "body", ""))
        if len(batch) >= _RECORDS_AT_ONCE or chars > MOST_CHARS:
            _append(session, head, batch)
            chars = 0
    _append(session, head, batch)
    if added := read_head(session, address).seq - head.seq:
        remake_write_model(session, address, slots)
        head = read_head(session, address)
        head = declarations.renew_version(session, head)
        closed = CommitSet([(1, head.seq + 1)]) if head.closed else None
        follow_liveness(session, head, closed or undone_by(read_reverts(session, head)))
    return added


def set_aside(session: Session, address: BranchRef, fork: int, actor: str) -> str:
    """Move the commits after `fork` to a new branch, tags and all, and return its name."""
    head = lock_head(session, address)
    name = f"{DIVERGED}{str(head.hash)[:8]}"
    name = spare_name(session, head, name) if branch_status(session, head, name) else name
    others = [address._replace(branch=branch.name) for branch in list_branches(session, head)]
    create_branch(session, head, fork, name, actor, head.now)
    aside = read_head(session, address._replace(branch=name))
    session.rows(_SET_HEAD, aside.params(**_head_columns(head)))
    session.rows(_NOTE_SET_ASIDE, head.params(seq=fork))
    last = next(iter(commits_at(session, head, [fork])), None)
    back = {"hash": last and last.hash, "recorded_at": last.recorded_at if last else BEGINNING}
    session.rows(_SET_HEAD, head.params(seq=fork, closed=None, **back))
    for table in ("commits", "writes", "events", "requests", "tags", "extractions"):
        session.rows(_MOVE_ROWS_ASIDE.format(table), head.params(aside=aside.branch, seq=fork))
    session.rows(_MOVE_EXTRACTIONS_ASIDE, head.params(aside=aside.branch, seq=fork))

    # A branch that forked from one of the moved commits now descends from the new branch.
    for other in (read_head(session, each) for each in others):
        ancestry = list(zip(other.ancestors, other.forks, strict=True))
        for n, (ancestor, upto) in enumerate(ancestry):
            if ancestor == head.branch and upto > fork:
                ancestors = [*aside.ancestors, aside.branch, *other.ancestors[n + 1 :]]
                moved = {"ancestors": ancestors, "forks": [*aside.forks, *other.forks[n:]]}
                session.rows(
                    _SET_ANCESTORS, other.params(old=head.branch, aside=aside.branch, **moved)
                )
    declarations.renew_version(session, read_head(session, address))
    remake_write_model(session, address, None)
    remake_write_model(session, address._replace(branch=name), None)
    return name


def _head_columns(head: Head) -> dict[str, object]:
    return {name: getattr(head, name) for name in ("seq", "hash", "recorded_at", "closed")}


def _append(session: Session, head: Head, records: list[Record]) -> None:
    """Store a batch of records, leaving out content that was erased here, and empty the list."""
    batch = Batch()
    claims = {record.fact: record for record in records if isinstance(record, ClaimRecord)}
    if tombstones := [record.id for record in records if isinstance(record, Tombstone)]:
        erasure.mark(session, head, tombstones)
    stored = Contents(session, head)
    stored.load(claims)
    digests = (record.digest for record in records if isinstance(record, ContentRecord))
    gone = stored.erased | erased_among(session, head, digests)  # Nothing brings these back.
    if any(claims[fact] != claim for fact, claim in stored.claims.items()):
        raise InvalidInput("an incoming fact has the id of a different fact in this scope")
    new = [(c, _identity(c)) for f, c in claims.items() if f not in stored.claims and f not in gone]
    note_twins(session, head, new)
    for claim, identity in new:
        batch.add_claim(claim, identity.keys())
    for record in records:
        if isinstance(record, ContentRecord) and record.digest not in gone:
            batch.add_content(record)
        elif isinstance(record, CommitRecord):
            batch.commits.append(hashed_line(record))
        elif isinstance(record, WriteRecord | EventRecord):
            (batch.writes if isinstance(record, WriteRecord) else batch.events).append(line(record))
    session.rows(_APPEND, head.params(batch=batch.take()))
    records.clear()


def _identity(claim: ClaimRecord) -> Identity:
    try:
        identity = Identity(**json.loads(claim.body))
        identity.keys()
    except (ValueError, TypeError, AttributeError):
        raise InvalidInput(f"the claim of fact {claim.fact[:8]} cannot be read") from None
    return identity
