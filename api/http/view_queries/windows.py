"""Find the run of commits that the web view shows, from the two ends that a person chose."""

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

_SELECT_LAST_COMMIT_BY_TIME = f"""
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
    """Resolve `start` and `end`, each a point or a time, to a window of commits.

    The window starts after a point, but includes what was recorded at a time. By default it holds
    the last few commits.
    """
    session, head = at.session, at.head
    since = start_of(calendar, start, "from") if start and is_time(calendar, start) else None
    until = end_of(calendar, end, "to") if end and is_time(calendar, end) else None
    if until:
        last = _last_commit_by(session, head, until)
    else:
        last = at.here(_as_point(end), "to").seq if end else head.seq
    if since:
        first = _last_commit_by(session, head, max(since, BEGINNING + TICK) - TICK)
    else:
        first = at.here(_as_point(start), "from").seq if start else max(0, last - _LATEST_COMMITS)
    if first > last or (since and until and since > until):
        raise InvalidInput(f"from: {excerpt(start)} is after the end, {excerpt(end)}")
    found = commits_at(session, head, {first + 1, last} if first < last else ())
    times = [commit.recorded_at for commit in found] or [None]
    return Window(first, last, times[0], times[-1])


def start_of(calendar: Calendar, text: str, field: str) -> datetime:
    """Return the first instant that `text` names.

    Besides the usual forms, this reads a date with an offset, which is how the web view shows
    midnight.
    """
    calendar, text = _without_offset(calendar, text, field)
    return calendar.read(text, field)


def end_of(calendar: Calendar, text: str, field: str) -> datetime:
    """Return the last instant of the month, day, minute or second that `text` names.

    The web view shows times to the second, and a time that is copied from a commit must include
    that commit.
    """
    calendar, text = _without_offset(calendar, text, field)
    moment, clock = calendar.read_end(text, field), _CLOCK.search(text)
    if not clock or clock[2]:
        return moment
    return moment.replace(second=moment.second if clock[1] else 59, microsecond=999_999)


def _without_offset(calendar: Calendar, text: str, field: str) -> tuple[Calendar, str]:
    """Split a text like "2026-03-01 UTC+1" into a calendar in that zone and the bare date."""
    if not (match := _DATE_AND_OFFSET.fullmatch(text)):
        return calendar, text
    noon = "2000-01-01 12:00 "
    offset = calendar.read(noon + "UTC", field) - calendar.read(noon + match[2], field)
    return replace(calendar, zone=timezone(offset)), match[1]


def is_time(calendar: Calendar, text: str) -> bool:
    """Return whether `text` reads as a time. A bare number does not, since it names a commit."""
    with suppress(InvalidInput):
        return not text.isdecimal() and bool(start_of(calendar, text, "time"))
    return False


def _as_point(text: str) -> str:
    """Mark a bare number as a commit's number, so that it is not read as a step or a hash."""
    return f"#{text}" if text.isdecimal() else text


def _last_commit_by(session: Session, head: Head, moment: datetime) -> int:
    """Return the number of the last commit recorded at or before `moment`, or 0 if none was."""
    return max(
        (
            seq
            for (seq,) in query_segments(session, head, _SELECT_LAST_COMMIT_BY_TIME, moment=moment)
        ),
        default=0,
    )
