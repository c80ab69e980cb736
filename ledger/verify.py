"""Checking a chain of commits, wherever its records come from."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from .branches import list_branches, list_tags
from .database import Session
from .errors import InvalidInput
from .heads import END_OF_LOG, Address, Head, read_head
from .identity import Identity
from .log import PAGE, commits_at, full_records, hash_at
from .records import (
    FORMAT,
    ClaimRecord,
    CommitHash,
    CommitRecord,
    ContentRecord,
    LogRecord,
    Record,
    WriteRecord,
    is_intact,
    references,
)
from .values import excerpt

_CLAIM_KEYS = """
SELECT fact, body, subject_key, predicate_key, value_key FROM everwas.claims
WHERE scope = %(scope)s AND fact > %(after)s::uuid ORDER BY fact LIMIT %(page)s
"""


@dataclass(frozen=True)
class Verification:
    """`commits` were found sound, ending in `hash`. If not `ok`, `problem` is the first fault."""

    ok: bool
    commits: int
    hash: str | None
    problem: str | None = None

    def __bool__(self) -> bool:
        return self.ok

    def failing(self, problem: str) -> "Verification":
        return Verification(False, self.commits, self.hash, problem)


class _Broken(Exception):
    pass


class _Chain:
    def __init__(self, after: CommitRecord | None) -> None:
        self.sound = after
        self._open: tuple[CommitRecord, CommitHash] | None = None
        # For a claim, its digest and slot if it is intact. For other content, whether it is.
        self._claims: dict[str, str] = {}
        self._contents: dict[str, bool] = {}

    def add(self, record: Record) -> None:
        if isinstance(record, ClaimRecord):
            self._claims[record.fact] = record.digest + record.slot if is_intact(record) else ""
        elif isinstance(record, ContentRecord):
            self._contents[record.digest] = is_intact(record)
        elif isinstance(record, CommitRecord):
            self.close()
            self._begin(record)
            self._check_content(record)
        elif self._open and self._open[0].seq == record.seq:
            self._open[1].add(record)
            self._check_content(record)
        else:
            self.close()
            raise _Broken(f"commit #{record.seq} is missing, yet it has writes or events")

    def close(self) -> None:
        if self._open:
            (commit, computed), self._open = self._open, None
            if computed.hex() != commit.hash:
                raise _Broken(f"commit #{commit.seq} does not match its hash")
            self.sound = commit

    def _begin(self, commit: CommitRecord) -> None:
        before = self.sound
        expected = before.seq + 1 if before else 1
        if commit.seq != expected:
            raise _Broken(f"commit #{expected} is missing; #{commit.seq} stands in its place")
        if commit.format != FORMAT:
            raise _Broken(f"commit #{commit.seq} has the unknown format {commit.format}")
        if commit.parent != (before and before.hash):
            raise _Broken(f"commit #{commit.seq} does not follow from the one before it")
        if before and commit.recorded_at < before.recorded_at:
            raise _Broken(f"commit #{commit.seq} is recorded earlier than the one before it")
        if before and before.closes:
            raise _Broken(f"commit #{commit.seq} comes after its branch was {before.closes}")
        runs, writes = commit.reverts or [], commit.drops or []
        if any(len(pair) != 2 or not 0 < pair[0] < commit.seq for pair in runs + writes) or any(
            not first <= last < commit.seq for first, last in runs
        ):
            raise _Broken(f"commit #{commit.seq} reverts something that did not come before it")
        self._open = commit, CommitHash(commit)

    def _check_content(self, record: LogRecord) -> None:
        facts, digests = references(record)
        for fact in facts:
            found = self._claims.get(fact)
            if isinstance(record, WriteRecord) and fact == record.fact and found:
                found = found == record.claim + record.slot
            if not found:
                fault = "missing" if found is None else "altered"
                raise _Broken(f"commit #{record.seq}: the claim of fact {fact[:8]} is {fault}")
        for wanted in digests:
            if not (intact := self._contents.get(wanted)):
                fault = "missing" if intact is None else "altered"
                raise _Broken(f"commit #{record.seq}: content {wanted[:8]} is {fault}")


def verify_records(records: Iterable[Record], after: CommitRecord | None = None) -> Verification:
    """Check records that come in hash order, each after the content that it refers to."""
    chain, problem = _Chain(after), None
    try:
        for record in records:
            chain.add(record)
        chain.close()
    except (_Broken, InvalidInput) as error:
        problem = str(error)
    last = chain.sound
    return Verification(problem is None, last.seq if last else 0, last and last.hash, problem)


def verify(session: Session, address: Address) -> Verification:
    """Check a branch, and for main all the others too. The session must be a snapshot."""
    head = read_head(session, address)
    if not (found := _verify_branch(session, head, -1)):
        return found
    for branch in list_branches(session, head)[1:] if head.branch == 0 else ():
        other = read_head(session, address._replace(branch=branch.name))
        if not (own := _verify_branch(session, other, other.forked_at)):
            return found.failing(f"branch {excerpt(branch.name)}: {own.problem}")
    for tag in list_tags(session, head) if head.branch == 0 else ():
        owner = read_head(session, address._replace(branch=tag.branch))
        if hash_at(session, owner, tag.seq) != tag.hash:
            return found.failing(f"tag {excerpt(tag.name)} has been moved")
    after = "0" * 32
    while rows := session.rows(_CLAIM_KEYS, head.params(after=after, page=PAGE)):
        for after, body, *keys in rows:
            if not _filed_rightly(body, keys):
                return found.failing(f"the claim of fact {after[:8]} is filed under other keys")
    return found


def _verify_branch(session: Session, head: Head, start: int) -> Verification:
    after = next(iter(commits_at(session, head, [start])), None)
    found = verify_records(full_records(session, head, start, END_OF_LOG), after)
    if found.ok and (found.commits, found.hash) != (head.seq, head.hash):
        return found.failing(f"the log ends at #{found.commits}, not at its head, #{head.seq}")
    return found


def _filed_rightly(body: str, keys: list[str]) -> bool:
    try:
        return list(Identity(**json.loads(body)).keys()) == keys
    except (ValueError, TypeError, AttributeError):
        return False
