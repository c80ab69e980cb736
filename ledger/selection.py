"""Picking commits out of a branch by step, actor and time."""

from dataclasses import dataclass
from datetime import datetime

from .database import Session
from .errors import InvalidInput
from .heads import Head
from .liveness import Undone, runs_of
from .log import HERE, STRETCH, along
from .times import BEGINNING, FOREVER, Calendar, stamp
from .values import canonical, check_name

# A commit that mixes actors, as a merge or an import may, gives the `n` of the actor's own writes.
_PICK = f"""
SELECT c.seq, c.step, CASE WHEN w.mixed AND NOT (c.merges IS NOT NULL AND c.actor = %(actor)s)
                           THEN w.own END
FROM everwas.commits c, LATERAL (
    SELECT array_agg(n) FILTER (WHERE actor = %(actor)s) AS own,
           bool_or(actor <> %(actor)s) AS mixed
    FROM everwas.writes WHERE {HERE} AND seq = c.seq AND %(actor)s::text IS NOT NULL) w
WHERE {STRETCH} AND recorded_at BETWEEN %(since)s AND %(until)s {{}}
  AND (%(actor)s::text IS NULL OR c.actor = %(actor)s OR w.own IS NOT NULL)
ORDER BY recorded_at, seq
"""
_BY_TIME, _BY_STEP = _PICK.format(""), _PICK.format("AND step = %(step)s")


@dataclass(frozen=True)
class Selection:
    """The commits that meet all the conditions given. `since` and `until` are both included."""

    step: str | None = None
    actor: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def of(
        cls, calendar: Calendar, step: object, by_actor: object, since: object, until: object
    ) -> "Selection":
        first = None if since is None else calendar.read(since, "since")
        last = None if until is None else calendar.read(until, "until")
        if first and last and first > last:
            raise InvalidInput(f"since: {stamp(first)} is after until, {stamp(last)}")
        return cls(
            None if step is None else check_name(step, "step"),
            None if by_actor is None else check_name(by_actor, "by_actor"),
            first,
            last,
        )

    def __bool__(self) -> bool:
        return self != Selection()

    def fingerprint(self) -> str:
        times = [moment and stamp(moment) for moment in (self.since, self.until)]
        return canonical([self.step, self.actor, *times])

    def pick(self, session: Session, head: Head, but_step: str | None = None) -> Undone:
        rows = along(
            session,
            head,
            _BY_STEP if self.step else _BY_TIME,
            step=self.step,
            actor=self.actor,
            since=self.since or BEGINNING,
            until=self.until or FOREVER,
        )
        picked = [(seq, own) for seq, step, own in rows if step is None or step != but_step]
        return Undone(
            runs_of(seq for seq, own in picked if own is None),
            {(seq, n) for seq, own in picked for n in own or ()},
        )
