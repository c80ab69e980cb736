"""The part of `Memory` that answers from the log: what changed, when, and because of whom."""

import time
from collections.abc import Callable, Iterator
from itertools import islice

from ...ledger.base.display import excerpt
from ...ledger.base.times import Duration, Time
from ...ledger.base.validation import check_count
from ...ledger.errors import InvalidInput
from ...ledger.format.records import EventRecord
from ...ledger.lineage.premises import with_premises
from ...ledger.model.commands import fact_reference
from ...ledger.model.results import Claim, Commit, Event
from ...ledger.queries.bisect import first_failing, first_holding
from ...ledger.queries.blame import Blame, blame
from ...ledger.queries.branch_diff import compare
from ...ledger.queries.diff import Diff
from ...ledger.queries.points import Point
from ...ledger.queries.selection import Selection
from ...ledger.rules.intervals import add, within
from ...ledger.store.heads import read_head
from ...ledger.store.hydration import describe, read_commits
from ...ledger.store.log import Step, event_records, list_steps
from ...ledger.store.reverts import CommitSet, Runs, runs_of
from .base import MemoryBase
from .routing import on_replica
from .signatures import documents_arguments
from .subscription import POLL_SECONDS, Follower


@documents_arguments
class History(MemoryBase):
    """The calls of `Memory` that read the log."""

    def head(self) -> int:
        """Read the number of the branch's last commit.

        Returns:
            The commit's `seq`, or 0 if there is no commit.
        """
        with self._database.session(autocommit=True) as session:
            return read_head(session, self._address).seq

    @on_replica
    def log(
        self,
        start: Point | None = None,
        end: Point | None = None,
        *,
        by_actor: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        after: Event | tuple[int, int] | None = None,
        limit: int | None = None,
    ) -> list[Event]:
        """List the events after `start` and up to `end`.

        Args:
            after: To get the next page, the last event received, or its `(seq, n)`.
            limit: The most events to give. Default: all.

        Returns:
            The events, oldest first.

        Raises:
            NotFound: A point names nothing in this history.
        """
        only = Selection.of(self._calendar, None, by_actor, since, until)
        limit = None if limit is None else check_count(limit, "limit")
        seen = _position(after)
        with self._reading(warn=True) as at:
            head, first, last = at.window(start, end)
            picked = only.pick(at.session, head) if only else None

            def records() -> Iterator[EventRecord]:
                for begin, stop in _runs(picked, max(first, seen[0] - 1), last):
                    since_seq, n = seen if seen[0] == begin else (begin - 1, None)
                    for event in event_records(at.session, head, since_seq, stop - 1, n):
                        if picked is None or picked.has(event.seq, event.write or 0):
                            yield event

            commits = describe(at.session, head, list(islice(records(), limit)))
        return [event for commit in commits for event in commit.events]

    @on_replica
    def commits(
        self,
        start: Point | None = None,
        end: Point | None = None,
        *,
        by_actor: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        last: int | None = None,
        limit: int | None = None,
    ) -> list[Commit]:
        """List the commits after `start` and up to `end`, with their writes and events.

        Args:
            limit: Only this many of the oldest commits. The next page starts after the last.

        Returns:
            The commits, oldest first.

        Raises:
            NotFound: A point names nothing in this history.
        """
        only = Selection.of(self._calendar, None, by_actor, since, until)
        if last is not None and limit is not None:
            raise InvalidInput("give either last or limit, not both")
        with self._reading(warn=True) as at:
            head, first, final = at.window(start, end)
            runs = _runs(only.pick(at.session, head) if only else None, first, final)
            if last is not None:
                mirrored = [(-stop, -begin) for begin, stop in reversed(runs)]
                runs = [(-b, -a) for a, b in reversed(_first(mirrored, check_count(last, "last")))]
            if limit is not None:
                runs = _first(runs, check_count(limit, "limit"))
            return [c for a, b in runs for c in read_commits(at.session, head, a - 1, b - 1)]

    def follow(
        self, after: Point | None = None, *, idle: Duration | None = None
    ) -> Iterator[Commit]:
        """Give each commit after a point, as it is made.

        To resume, pass the `hash` or `seq` of the last commit seen. Prefer the hash: if a pull has
        given that `seq` to another commit, there is only a warning.

        Args:
            after: Begin after this point. Default: the head.
            idle: Stop once no commit has come for this long. Default: never.

        Returns:
            An iterator that waits for each next commit.

        Raises:
            NotFound: A point names nothing in this history.
            Conflict: A pull has moved the last commit seen off the branch.
        """
        follower = Follower(self, after, idle)

        def commits() -> Iterator[Commit]:
            while (fresh := follower.poll()) is not None:
                yield from fresh
                time.sleep(0 if fresh else POLL_SECONDS)

        return commits()

    @on_replica
    def steps(self) -> list[Step]:
        """List the step labels, with what each step changed.

        Returns:
            The steps, in order of first use.
        """
        with self._reading(warn=True) as at:
            return list_steps(at.session, at.head)

    @on_replica
    def diff(self, start: Point | None = None, end: Point | None = None) -> Diff:
        """Show what changed between two points.

        The points may be on different branches, as in `diff("main", "experiment")`.

        Returns:
            The changes. The result is false if there are none.

        Raises:
            NotFound: A point names nothing in this history.
        """
        with self._reading(warn=True) as at:
            return compare(at.session, *at.ends(start, end))

    @on_replica
    def blame(self, fact: Claim | str, *, as_of: Point | None = None) -> Blame:
        """Tell who asserted, reconfirmed and retired a fact, when, and on what words.

        Returns:
            The fact, with the events of its life and the premises of its writes.

        Raises:
            NotFound: No fact had that id at `as_of`.
            Ambiguous: Several ids start that way.
        """
        prefix = fact_reference(fact)
        with self._reading() as at:
            place = at.place(as_of, "as_of")
            life = blame(at.session, place.head, prefix, place.seq, place.moment)
            return with_premises(at.session, place.head, life, self._visible)

    def bisect(
        self,
        sought: Claim | str | Callable[[int], object],
        start: Point | None = None,
        end: Point | None = None,
        *,
        valid_at: Time | None = None,
    ) -> Commit:
        """Find the first commit after which a fact holds, or a test fails.

        Args:
            sought: A fact, or a test. A test is given a `seq` to use as `as_of`, and must return
                true at `start` and false at `end`.
            valid_at: The time at which the fact must hold. Default: any time.

        Returns:
            That commit.

        Raises:
            NotFound: The fact did not begin to hold between `start` and `end`.
            InvalidInput: The test fails at `start`, or passes at `end`.
        """
        moment = None if valid_at is None else self._calendar.read(valid_at, "valid_at")
        with self._reading() as at:
            head, first, last = at.window(start, end)
        if callable(sought):
            if moment or head.branch != at.head.branch:
                raise InvalidInput("bisect: a test takes no valid_at, and no end on another branch")
            seq = first_failing(sought, first, last)
        else:
            with self._database.session() as session:
                seq = first_holding(session, head, fact_reference(sought), first, last, moment)
        with self._database.session() as session:
            return read_commits(session, head, seq - 1, seq)[0]


def _runs(picked: CommitSet | None, start: int, end: int) -> Runs:
    """The commits in `(start, end]` of which anything was picked."""
    if start >= end:
        return []
    if picked is None:
        return [(start + 1, end + 1)]
    runs = runs_of(seq for seq, _ in picked.writes)
    add(runs, picked.commits)
    return within(runs, start + 1, end + 1)


def _first(runs: Runs, count: int) -> Runs:
    """The first `count` numbers of `runs`."""
    kept: Runs = []
    for begin, stop in runs:
        if count > 0:
            kept.append((begin, min(stop, begin + count)))
        count -= stop - begin
    return kept


def _position(after: object) -> tuple[int, int]:
    match after:
        case None:
            return 0, 0
        case Event():
            return after.seq, after.n
        case (seq, n):
            return check_count(seq, "after"), check_count(n, "after")
        case _:
            raise InvalidInput(f"after: expected an event or its (seq, n), got {excerpt(after)}")
