"""Selecting the commits and writes of a branch by step, actor and time."""

from dataclasses import dataclass
from datetime import datetime

from ..base.canonical_json import canonical
from ..base.display import excerpt
from ..base.times import BEGINNING, FOREVER, Calendar, format_timestamp
from ..base.validation import check_name
from ..db.session import Session
from ..errors import Conflict, InvalidInput
from ..store.heads import Head
from ..store.log import IN_BRANCH, IN_SEGMENT, query_segments
from ..store.reverts import CommitSet, read_reverts, runs_of, undone_by

# A merge or an import may hold the writes of several actors. So each row also gives the `n` of the
# selected actor's own writes, and whether the commit has writes of anyone else.
_SELECT_MATCHING_COMMITS = f"""
SELECT c.seq, c.step, c.merges IS NOT NULL AND c.actor = %(actor)s, c.reverters, w.own, w.mixed,
       c.reverts IS NOT NULL OR c.drops IS NOT NULL
FROM everwas.commits c, LATERAL (
    SELECT array_agg(n) FILTER (WHERE actor = %(actor)s) AS own,
           bool_or(actor <> %(actor)s) AS mixed
    FROM everwas.writes WHERE {IN_BRANCH} AND seq = c.seq AND op <> 'restate'
      AND %(actor)s::text IS NOT NULL) w
WHERE {IN_SEGMENT} AND recorded_at BETWEEN %(since)s AND %(until)s {{}}
  AND (%(actor)s::text IS NULL OR c.actor = %(actor)s OR w.own IS NOT NULL
       OR %(actor)s = ANY (c.reverters))
ORDER BY recorded_at, seq
"""
_SELECT_MATCHING_MERGED_WRITES = f"""
SELECT seq, n FROM everwas.writes
WHERE {IN_SEGMENT} AND made_at BETWEEN %(since)s AND %(until)s {{}}
  AND actor = coalesce(%(actor)s, actor)
ORDER BY made_at
"""


@dataclass(frozen=True)
class Selection:
    """Conditions on commits, all of which must be met. It is false if there are none.

    Attributes:
        step: The label of the step.
        actor: Who made the commit or write.
        since: The earliest recorded time that is included.
        until: The latest recorded time as it was given, with a bare date as the start of that day.
            Only the fingerprint uses this.
        through: The last instant that is included. For a bare date, that is the end of the day.
    """

    step: str | None = None
    actor: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    through: datetime | None = None

    @classmethod
    def of(
        cls, calendar: Calendar, step: object, by_actor: object, since: object, until: object
    ) -> "Selection":
        """Check a caller's arguments, and build the selection from them."""
        first = None if since is None else calendar.read(since, "since")
        last = None if until is None else calendar.read_end(until, "until")
        if first and last and first > last:
            raise InvalidInput(
                f"since: {format_timestamp(first)} is after until, {format_timestamp(last)}"
            )
        return cls(
            None if step is None else check_name(step, "step"),
            None if by_actor is None else check_name(by_actor, "by_actor"),
            first,
            None if until is None else calendar.read(until, "until"),
            last,
        )

    def __bool__(self) -> bool:
        return self != Selection()

    def fingerprint(self) -> str:
        """Return the text by which an idempotency key recognizes a repeat of this selection.

        Digests of this text are stored, so its form must never change.
        """
        times = [moment and format_timestamp(moment) for moment in (self.since, self.until)]
        return canonical([self.step, self.actor, *times])

    def pick(
        self, session: Session, head: Head, *, to_undo: bool = False, but_step: str | None = None
    ) -> CommitSet:
        """Return the commits and single writes of the branch that meet the conditions.

        A write that a merge has carried also matches by the step and time of its original commit.
        Reverts whose step is `but_step` are left out. With `to_undo`, this raises `Conflict` for a
        merge that mixes a revert by the actor with the work of others, since that cannot be undone
        in part.
        """
        params = {"step": self.step, "actor": self.actor}
        params |= {"since": self.since or BEGINNING, "until": self.through or self.until or FOREVER}
        step_condition = "AND step = %(step)s" if self.step else ""
        whole_commits: list[int] = []
        single_writes: set[tuple[int, int]] = set()
        for seq, step, merged, reverters, own_writes, mixed, undoes in query_segments(
            session, head, _SELECT_MATCHING_COMMITS.format(step_condition), **params
        ):
            if undoes and step is not None and step == but_step:
                continue
            others = mixed or set(reverters or ()) - {self.actor}
            if self.actor is None or merged or not others:
                whole_commits.append(seq)
            elif self.actor not in (reverters or ()):
                single_writes.update((seq, n) for n in own_writes or ())
            elif to_undo and not undone_by(read_reverts(session, head)).has(seq):
                raise Conflict(
                    f"#{seq} merges a revert by {excerpt(self.actor)} with the work of others, "
                    "and the two cannot be parted; revert it by its number first"
                )
            else:
                whole_commits.append(seq)
        picked = CommitSet(runs_of(whole_commits), single_writes)
        if self.step or self.since or self.until:
            carried = query_segments(
                session, head, _SELECT_MATCHING_MERGED_WRITES.format(step_condition), **params
            )
            picked.writes.update(write for write in carried if not picked.has(*write))
        return picked
