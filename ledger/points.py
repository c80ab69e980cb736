"""Points: the ways to name a place in a branch's history."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

from .database import Database, Session
from .errors import InvalidInput, NotFound
from .heads import Address, Head, read_head, settle
from .times import BEGINNING, Calendar, stamp
from .values import check_count, check_name, excerpt

Point = int | datetime | date | str

_BACK = re.compile(r"HEAD~(\d{0,18})", re.ASCII)
_NUMBER = re.compile(r"(#?)(\d{1,18})", re.ASCII)
_HASH_PREFIX = re.compile(r"[0-9a-fA-F]{4,64}")

_COMMITS = "SELECT seq FROM everwas.commits WHERE scope = %(scope)s AND branch = %(branch)s"
_AT_TIME = f"{_COMMITS} AND recorded_at <= %(moment)s ORDER BY recorded_at DESC, seq DESC LIMIT 1"
_OF_STEP = f"""
{_COMMITS} AND step = %(step)s AND seq <= %(seq)s ORDER BY recorded_at DESC, seq DESC LIMIT 1
"""
_BY_HASH = f"""
{_COMMITS} AND hash BETWEEN decode(%(low)s, 'hex') AND decode(%(high)s, 'hex')
ORDER BY hash LIMIT 2
"""
_TIME_OF = """
SELECT recorded_at FROM everwas.commits
WHERE scope = %(scope)s AND branch = %(branch)s AND seq = %(seq)s
"""


class Place(NamedTuple):
    """A commit, and the moment in the world that a read there looks at by default."""

    seq: int
    moment: datetime


class Locator:
    """Resolves points against one reading of a branch's head."""

    def __init__(
        self, database: Database, session: Session, address: Address, calendar: Calendar
    ) -> None:
        self._database = database
        self._address = address
        self._calendar = calendar
        self.session = session
        self.head: Head = read_head(session, address)

    def place(self, point: Point | None, field: str) -> Place:
        """Resolve `point`; None is the head. A time may first wait for a writer in flight."""
        if isinstance(point, str):
            target = self._interpret(check_name(point, field), field)
        elif isinstance(point, date):
            target = self._calendar.read(point, field)
        else:
            target = None if point is None else check_count(point, field)
        if target is None:
            return Place(self.head.seq, self.head.now)
        return self._at(target, field) if isinstance(target, datetime) else self._of(target, field)

    def window(self, start: Point | None, end: Point | None) -> tuple[int, int]:
        """The commits in `(start, end]`, by default all."""
        first = 0 if start is None else self.place(start, "start").seq
        last = self.place(end, "end").seq
        if first > last:
            raise InvalidInput(f"the start, #{first}, is after the end, #{last}")
        return first, last

    def _of(self, seq: int, field: str) -> Place:
        if not 0 <= seq <= self.head.seq:
            raise NotFound(f"{field}: there is no commit #{seq}; the head is #{self.head.seq}")
        return Place(seq, self.session.value(_TIME_OF, self.head.params(seq=seq)) or BEGINNING)

    def _at(self, moment: datetime, field: str) -> Place:
        if moment > self.head.now:
            raise InvalidInput(
                f"{field}: {stamp(moment)} is in the future, where what is known can still change; "
                "to see what is planned for then, use valid_at"
            )
        if moment > max(self.head.recorded_at, self.head.read_through):
            self._database.refuse_self_wait(self._address.scope)
            self.head = settle(self.session, self._address, moment)
        return Place(self.session.value(_AT_TIME, self.head.params(moment=moment)) or 0, moment)

    def _interpret(self, text: str, field: str) -> int | datetime | None:
        head, number = self.head, _NUMBER.fullmatch(text)
        readings: dict[str, int | datetime | None] = {}
        if text in ("HEAD", self._address.branch):
            readings["the head"] = None
        elif back := _BACK.fullmatch(text):
            if (steps := int(back[1] or 1)) > head.seq and not self._last_of(text):
                raise NotFound(f"{field}: {text} is before the start; the head is #{head.seq}")
            readings["a count back from the head"] = head.seq - steps
        elif number and number[1]:
            readings["a commit number"] = int(number[2])
        elif _HASH_PREFIX.fullmatch(text):
            bounds = head.params(low=text.ljust(64, "0"), high=text.ljust(64, "f"))
            for (seq,) in self.session.rows(_BY_HASH, bounds):
                readings[f"the hash of #{seq}"] = seq
        elif not number:
            with suppress(InvalidInput):
                readings["a time"] = self._calendar.read(text, field)
        if seq := self._last_of(text):
            readings[f"the step that ends at #{seq}"] = seq
        elif number and not number[1] and (not readings or int(number[2]) <= head.seq):
            # A bare number is a convenience for shells, where "#" starts a comment.
            readings["a commit number"] = int(number[2])
        if len(readings) > 1:
            raise InvalidInput(
                f"{field}: {excerpt(text)} could be {' or '.join(readings)}; "
                "name the commit as #seq, or a step as step:LABEL"
            )
        if readings:
            return readings.popitem()[1]
        if text.startswith("step:") and (seq := self._last_of(text.removeprefix("step:"))):
            return seq
        if re.match(r"\d+[-/.]\d+[-/.]\d", text):
            self._calendar.read(text, field)  # Says what is wrong with it as a time.
        raise NotFound(
            f"{field}: {excerpt(text)} is no step, time, hash prefix, #seq, HEAD or HEAD~n here"
        )

    def _last_of(self, step: str) -> int | None:
        return self.session.value(_OF_STEP, self.head.params(step=step, seq=self.head.seq))
