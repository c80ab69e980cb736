"""Bisect: finding the commit at which a fact began to hold, or a test began to fail."""

from collections.abc import Callable
from datetime import datetime
from itertools import groupby

from ..db.session import Session
from ..errors import InvalidInput, NotFound
from ..rules.intervals import Spans, end_of
from ..store.contents import Contents
from ..store.heads import Head
from .blame import events_of


def first_holding(
    session: Session, head: Head, prefix: str, start: int, end: int, valid_at: datetime | None
) -> int:
    """Return the first commit in `(start, end]` at which a fact began to hold.

    The fact is the one whose id starts with `prefix`. It must hold at `valid_at`, or without that
    at any time. A fact may come and go, so this reads its events in order instead of doing a binary
    search. Raises `NotFound` if there is no such commit.
    """
    fact = Contents(session, head).find(prefix).fact
    spans: Spans = []
    held = False
    for seq, events in groupby(events_of(session, head, [fact], end), key=lambda e: e.seq):
        for event in events:
            event.apply_to(spans)
        held_before, held = held, bool(end_of(spans, valid_at) if valid_at else spans)
        if held and not held_before and seq > start:
            return seq
    raise NotFound(f"fact {fact[:8]} did not begin to hold between #{start} and #{end}")


def first_failing(passes: Callable[[int], object], good: int, bad: int) -> int:
    """Find by binary search a commit that fails the test `passes` while its parent passes.

    Raises `InvalidInput` unless commit `good` passes and commit `bad` fails.
    """
    if passes(bad):
        raise InvalidInput(f"the test passes at the end, #{bad}, so there is nothing to find")
    if not passes(good):
        raise InvalidInput(f"the test fails at the start, #{good}; start where it still passes")
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if passes(middle) else (good, middle)
    return bad
