"""Points: the ways in which a caller can name a position in a scope's history.

A point is a commit number, a time, a hash prefix, `HEAD`, `HEAD~n`, or the name of a step, tag or
branch. A text that could mean two of these is refused.
"""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

from ..base.display import excerpt
from ..base.times import BEGINNING, Calendar, format_timestamp
from ..base.validation import check_count, check_name
from ..db.pool import Database
from ..db.session import Session
from ..errors import InvalidInput, NotFound
from ..store.branches import Tag, branch_status, find_tag
from ..store.heads import MAIN, BranchRef, Head, read_head, settle
from ..store.log import IN_SEGMENT, commits_at, commits_with_hash, query_segments

Point = int | datetime | date | str

_BEFORE_HEAD = re.compile(r"HEAD~(\d{0,18})", re.ASCII)
_NUMBER = re.compile(r"(#?)(\d{1,18})", re.ASCII)
_SEQ = re.compile(r"#\d{1,18}", re.ASCII)
_HASH_PREFIX = re.compile(r"[0-9a-fA-F]{4,64}")

_SELECT_COMMITS = f"SELECT seq FROM everwas.commits WHERE {IN_SEGMENT}"
_SELECT_LAST_COMMIT_AT_TIME = f"""
{_SELECT_COMMITS} AND recorded_at <= %(moment)s ORDER BY recorded_at DESC, seq DESC LIMIT 1
"""
# The second half finds a step whose writes a merge has carried, under a commit with another label.
_SELECT_LAST_COMMIT_OF_STEP = f"""
({_SELECT_COMMITS} AND step = %(step)s AND seq <= %(seq)s
 ORDER BY recorded_at DESC, seq DESC LIMIT 1)
UNION ALL
(SELECT seq FROM everwas.writes WHERE {IN_SEGMENT} AND step = %(step)s AND seq <= %(seq)s
 ORDER BY made_at DESC LIMIT 1)
"""


class Position(NamedTuple):
    """A resolved point: one commit of one branch.

    Attributes:
        head: The head of the branch to read.
        seq: The number of the commit, or 0 for the empty start.
        moment: The valid time that a read at this position looks at by default.
        step: The step's label, if the point was given as one.
        known_at: The recorded time that the point stands for, or None for the head as it is now.
    """

    head: Head
    seq: int
    moment: datetime
    step: str | None = None
    known_at: datetime | None = None


class _Step(NamedTuple):
    label: str
    last: int


_Target = int | datetime | BranchRef | Tag | _Step


def is_built_in(text: str) -> bool:
    """Return whether `text` always names a point, so that a step so labelled needs `step:`."""
    return text in ("HEAD", MAIN) or bool(_BEFORE_HEAD.fullmatch(text) or _SEQ.fullmatch(text))


class PointResolver:
    """Resolves points against one reading of a branch's head.

    A tag or a branch name may lead to another branch. So callers must read from the `head` of the
    returned position, and not from the resolver's.
    """

    def __init__(
        self, database: Database, session: Session, address: BranchRef, calendar: Calendar
    ) -> None:
        self._database = database
        self._ref = address
        self._calendar = calendar
        self.session = session
        self.head: Head = read_head(session, address)

    def place(self, point: Point | None, field: str) -> Position:
        """Resolve `point`, where None means the head. Errors name the argument `field`.

        Resolving a recent time may wait for a write that is in progress.
        """
        if isinstance(point, str):
            target = self._interpret(check_name(point, field), field)
        elif isinstance(point, date):
            target = self._calendar.read(point, field)
        else:
            target = self._ref if point is None else check_count(point, field)
        match target:
            case BranchRef():
                head = self._head_of(target.branch)
                return Position(head, head.seq, head.now)
            case Tag():
                owner = self._head_of(target.branch)
                shared = target.seq <= self.head.shared_with(owner)
                return self._at_commit(self.head if shared else owner, target.seq, field)
            case _Step():
                return self._at_commit(self.head, target.last, field)._replace(step=target.label)
            case datetime():
                return self._at_time(target, field)
            case _:
                return self._at_commit(self.head, target, field)

    def here(self, point: Point | None, field: str) -> Position:
        """Resolve a point that must be in this branch's own history."""
        position = self.place(point, field)
        if position.seq > self.head.shared_with(position.head):
            raise InvalidInput(
                f"{field}: {excerpt(point)} is on another branch, not in this one's history"
            )
        return position._replace(head=self.head)

    def ends(self, start: Point | None, end: Point | None) -> tuple[Position, Position]:
        """Resolve the two ends of a range, which default to the empty start and the head."""
        first, last = self.place(0 if start is None else start, "start"), self.place(end, "end")
        if first.seq > last.seq and first.head.branch == last.head.branch:
            raise InvalidInput(f"the start, #{first.seq}, is after the end, #{last.seq}")
        return first, last

    def window(self, start: Point | None, end: Point | None) -> tuple[Head, int, int]:
        """Return the commits that `end` has and `start` lacks, as a head and `(first, last]`."""
        first, last = self.ends(start, end)
        return last.head, min(first.seq, last.seq, last.head.shared_with(first.head)), last.seq

    def _head_of(self, branch: str) -> Head:
        if branch == self._ref.branch:
            return self.head
        return read_head(self.session, self._ref._replace(branch=branch))

    def _at_commit(self, head: Head, seq: int, field: str) -> Position:
        if not 0 <= seq <= head.seq:
            raise NotFound(f"{field}: there is no commit #{seq}; the head is #{head.seq}")
        found = commits_at(self.session, head, [seq] if seq else [])
        moment = found[0].recorded_at if found else BEGINNING
        return Position(head, seq, moment, known_at=moment)

    def _at_time(self, moment: datetime, field: str) -> Position:
        """Return the position of the last commit that was recorded at or before `moment`."""
        if moment > self.head.now:
            raise InvalidInput(
                f"{field}: {format_timestamp(moment)} is in the future, where what is known "
                "can still change; to see what is planned for then, use valid_at"
            )
        if moment > max(self.head.recorded_at, self.head.read_through):
            # A write in progress could still commit with a time before `moment`, and change the
            # answer. Wait for it, and make sure that later commits get later times.
            self.session.need_primary("as_of is after the head")
            self._database.refuse_self_wait(self._ref.scope)
            self.head = settle(self.session, self._ref, self.head, moment)
        seq = self._latest_seq(_SELECT_LAST_COMMIT_AT_TIME, moment=moment)
        return Position(self.head, seq, moment, known_at=moment)

    def _interpret(self, text: str, field: str) -> _Target:
        """Work out what `text` names. Raises if it could name several things, or names none."""
        head, number = self.head, _NUMBER.fullmatch(text)
        # The built-in names win over a step with the same label, which needs the prefix `step:`.
        if text in ("HEAD", MAIN):
            return self._ref._replace(branch=MAIN) if text == MAIN else self._ref
        if back := _BEFORE_HEAD.fullmatch(text):
            if (steps := int(back[1] or 1)) > head.seq:
                raise NotFound(f"{field}: {text} is before the start; the head is #{head.seq}")
            return head.seq - steps
        if number and number[1]:
            return int(number[2])
        readings = self._readings_of_name(text)
        if not number and not _HASH_PREFIX.fullmatch(text):
            with suppress(InvalidInput):
                readings["a time"] = self._calendar.read(text, field)
        else:
            named = bool(readings)
            if _HASH_PREFIX.fullmatch(text):
                for seq in commits_with_hash(self.session, head, text)[:2]:
                    readings[f"the hash of #{seq}"] = seq
            # A bare number is a convenience for shells, where "#" starts a comment.
            if number and not named and (not readings or int(text) <= head.seq):
                readings["a commit number"] = int(text)
        if len(readings) > 1:
            raise InvalidInput(
                f"{field}: {excerpt(text)} could be {' or '.join(readings)}; "
                "name the commit as #seq, or write step:LABEL, tag:NAME or branch:NAME"
            )
        kind, colon, name = text.partition(":")
        if not readings and colon and name and kind in ("step", "tag", "branch"):
            readings = {
                k: v for k, v in self._readings_of_name(name).items() if k.startswith(f"the {kind}")
            }
        if readings:
            return readings.popitem()[1]
        if re.match(r"\d+[-/.]\d+[-/.]\d", text):
            self._calendar.read(text, field)  # This raises an error that says why it is no time.
        raise NotFound(
            f"{field}: {excerpt(text)} is no step, tag, branch, time, hash prefix, #seq, "
            "HEAD or HEAD~n here"
        )

    def _readings_of_name(self, name: str) -> dict[str, _Target]:
        """Return the branch, tag and step called `name`, each under a description for errors."""
        readings: dict[str, _Target] = {}
        if name == self._ref.branch or branch_status(self.session, self.head, name):
            readings["the branch"] = self._ref._replace(branch=name)
        if tag := find_tag(self.session, self.head, name):
            readings[f"the tag of #{tag.seq}"] = tag
        if seq := self._latest_seq(_SELECT_LAST_COMMIT_OF_STEP, step=name, seq=self.head.seq):
            readings[f"the step that ends at #{seq}"] = _Step(name, seq)
        return readings

    def _latest_seq(self, sql: str, **params: object) -> int:
        return max(
            (seq for (seq,) in query_segments(self.session, self.head, sql, **params)), default=0
        )
