"""Which writes count. A commit is *live* unless a later live commit reverts it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..db.session import Session, array
from ..format.records import WriteRecord
from ..rules.intervals import add, end_of, without
from .heads import Head
from .log import IN_SEGMENT, query_segments, write_records, writes_at

Runs = list[tuple[int, int]]  # Of commits, half-open.

_SELECT_REVERTS = f"""
SELECT seq, reverts, drops FROM everwas.commits
WHERE {IN_SEGMENT} AND (reverts IS NOT NULL OR drops IS NOT NULL)
ORDER BY recorded_at DESC, seq DESC
"""


def runs_of(seqs: Iterable[int]) -> Runs:
    """Return commit numbers as sorted, half-open runs."""
    runs: Runs = []
    add(runs, [(seq, seq + 1) for seq in sorted(seqs)])
    return runs


@dataclass
class CommitSet:
    """A set of whole commits, and of single writes by their `(seq, n)`.

    It stands for what a commit reverts, for all that is not live, or for a caller's selection.
    """

    commits: Runs = field(default_factory=list)
    writes: set[tuple[int, int]] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.commits or self.writes)

    def has(self, seq: int, n: int = 0) -> bool:
        """Whether it has commit `seq`, or with `n` that one write of it."""
        return end_of(self.commits, seq) is not None or (seq, n) in self.writes

    def covers(self, other: "CommitSet") -> bool:
        """Whether it has all that `other` has."""
        return not without(other.commits, self.commits) and all(self.has(*w) for w in other.writes)

    def live(self, writes: Iterable[WriteRecord]) -> list[WriteRecord]:
        """Return the writes that are not in this set, each as its last restatement has it."""
        current = as_restated(writes)
        return [w for w in current if not self.has(w.seq, w.n)] if self else current

    def include(self, more: "CommitSet") -> None:
        add(self.commits, more.commits)
        self.writes |= more.writes

    def multirange(self) -> str:
        """Return the whole commits as a Postgres `int8multirange`."""
        return array(f"[{first},{stop})" for first, stop in self.commits)

    def params(self) -> dict[str, str]:
        """Return the parameters `reverted` and `dropped`, by which SQL tells what is not live."""
        dropped = array(f'"{seq} {n}"' for seq, n in self.writes)
        return {"reverted": self.multirange(), "dropped": dropped}

    def marks(self) -> dict[str, list[list[int]] | None]:
        """Return the fields `reverts` and `drops` of a commit that undoes this set."""
        return {
            "reverts": [[first, stop - 1] for first, stop in self.commits] or None,
            "drops": [list(write) for write in sorted(self.writes)] or None,
        }


class Revert(NamedTuple):
    """A commit that undoes something."""

    seq: int
    undoes: CommitSet


def as_restated(records: Iterable[WriteRecord]) -> list[WriteRecord]:
    """The writes among `records`, with the restatements among them applied."""
    records = [record for record in records if record.op != "alias"]
    last = {r.target: r for r in sorted(r for r in records if r.restates)}
    if not last:
        return records
    writes = (record for record in records if not record.restates)
    return [w.restated_by(last[w.position]) if w.position in last else w for w in writes]


def read_reverts(session: Session, head: Head) -> list[Revert]:
    """Return every commit of the branch that undoes something, whether it is live or not."""
    rows = query_segments(session, head, _SELECT_REVERTS) if head.has_reverts else ()
    return [revert_of(*row) for row in rows]


def revert_of(seq: int, reverts: list[list[int]] | None, drops: list[list[int]] | None) -> Revert:
    """Read a revert from those columns of its commit."""
    runs = [(first, last + 1) for first, last in reverts or ()]
    return Revert(seq, CommitSet(runs, {(seq, n) for seq, n in drops or ()}))


def undone_by(reverts: Iterable[Revert], end: int | None = None) -> CommitSet:
    """Return all that is not live once commit `end`, by default the last, has been made."""
    dead = CommitSet()
    for seq, undoes in sorted(reverts, key=lambda revert: -revert.seq):
        if (end is None or seq <= end) and not dead.has(seq):
            dead.include(undoes)
    return dead


def liveness_changes(
    session: Session, head: Head, one: CommitSet, other: CommitSet
) -> list[WriteRecord]:
    """Return the writes that are live by one of the two sets, and not by the other."""
    runs = without(one.commits, other.commits) + without(other.commits, one.commits)
    found = {w for first, stop in runs for w in write_records(session, head, first - 1, stop - 1)}
    found.update(writes_at(session, head, one.writes ^ other.writes))
    turned = (w for w in found if one.has(w.seq, w.n) != other.has(w.seq, w.n))
    return sorted(write for write in turned if write.op not in ("restate", "alias"))
