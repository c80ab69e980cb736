"""The run of commits that the web view shows, from the two ends that a person typed or dragged."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from ....ledger.base.display import excerpt
from ....ledger.base.times import BEGINNING, TICK, Calendar
from ....ledger.db.session import Session
from ....ledger.errors import InvalidInput
from ....ledger.queries.points import PointResolver
from ....ledger.store.heads import Head
from ....ledger.store.log import IN_SEGMENT, commits_at, query_segments

_LATEST_COMMITS = 12
_CLOCK = re.compile(r"(?<![\d:+-])\d\d?:\d\d(:\d\d([.,]\d)?)?", re.ASCII)
_DATE_AND_OFFSET = re.compile(r"(\d{4}-\d\d-\d\d) (UTC\S*)", re.ASCII)

_LAST_BY = f"""
SELECT seq FROM everwas.commits WHERE {IN_SEGMENT} AND recorded_at <= %(moment)s
ORDER BY recorded_at DESC, seq DESC LIMIT 1
"""


@dataclass(frozen=True)
class Window:
    """The commits in `(start, end]`, with the times of the first and the last, if there are any."""

    start: int
    end: int
    first_at: datetime | None
    last_at: datetime | None


def find_window(
    at: PointResolver, calendar: Calendar, start: str | None, end: str | None
) -> Window:
    """Each end is a point or a time. By default the window is the last few commits.

    The window starts after a point, but includes what was recorded at a time.
    """
    session, head = at.session, at.head
    since = start_of(calendar, start, "from") if start and is_time(calendar, start) else None
    until = end_of(calendar, end, "to") if end and is_time(calendar, end) else None
    if until:
        last = _last_by(session, head, until)
    else:
        last = at.here(_as_point(end), "to").seq if end else head.seq
    if since:
        first = _last_by(session, head, max(since, BEGINNING + TICK) - TICK)
    else:
        first = at.here(_as_point(start), "from").seq if start else max(0, last - _LATEST_COMMITS)
    if first > last or (since and until and since > until):
        raise InvalidInput(f"from: {excerpt(start)} is after the end, {excerpt(end)}")
    found = commits_at(session, head, {first + 1, last} if first < last else ())
    times = [commit.recorded_at for commit in found] or [None]
    return Window(first, last, times[0], times[-1])


def start_of(calendar: Calendar, text: str, field: str) -> datetime:
    """Read a time, also in the form in which the web view shows midnight: a date and an offset."""
    calendar, text = _without_offset(calendar, text, field)
    return calendar.read(text, field)


def end_of(calendar: Calendar, text: str, field: str) -> datetime:
    """The last instant of the month, day, minute or second that `text` names.

    Times are shown to the second, so one that is copied from a commit must include that commit.
    """
    calendar, text = _without_offset(calendar, text, field)
    moment, clock = calendar.read_end(text, field), _CLOCK.search(text)
    if not clock or clock[2]:
        return moment
    return moment.replace(second=moment.second if clock[1] else 59, microsecond=999_999)


def _without_offset(calendar: Calendar, text: str, field: str) -> tuple[Calendar, str]:
    """For "2026-03-01 UTC+1", a calendar in that zone, and the bare date."""
    if not (match := _DATE_AND_OFFSET.fullmatch(text)):
        return calendar, text
    noon = "2000-01-01 12:00 "
    offset = calendar.read(noon + "UTC", field) - calendar.read(noon + match[2], field)
    return replace(calendar, zone=timezone(offset)), match[1]


def is_time(calendar: Calendar, text: str) -> bool:
    """Whether `text` reads as a time. A bare number does not: it names a commit."""
    with suppress(InvalidInput):
        return not text.isdecimal() and bool(start_of(calendar, text, "time"))
    return False


def _as_point(text: str) -> str:
    """A bare number is a commit's, even where a step or a hash could be read into it."""
    return f"#{text}" if text.isdecimal() else text


def _last_by(session: Session, head: Head, moment: datetime) -> int:
    return max(
        (seq for (seq,) in query_segments(session, head, _LAST_BY, moment=moment)), default=0
    )
