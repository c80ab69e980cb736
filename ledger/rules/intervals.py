"""Sets of valid time: sorted lists of half-open spans, in which touching spans are merged."""

from bisect import bisect_left, bisect_right
from datetime import datetime
from operator import itemgetter
from typing import TypeVar

Span = tuple[datetime, datetime]
Spans = list[Span]
T = TypeVar("T", datetime, int)  # Runs of commits are kept in the same way.

_start, _end = itemgetter(0), itemgetter(1)


def within(spans: list[tuple[T, T]], start: T, end: T) -> list[tuple[T, T]]:
    """The part of `spans` that lies in `[start, end)`."""
    found = spans[bisect_right(spans, start, key=_end) : bisect_left(spans, end, key=_start)]
    if found:
        found[0] = (max(found[0][0], start), found[0][1])
        found[-1] = (found[-1][0], min(found[-1][1], end))
    return found


def reaching(spans: Spans, moment: datetime) -> Spans:
    """The spans that end at or after `moment`: all that a change from then on can touch."""
    return spans[bisect_left(spans, moment, key=_end) :]


def add(spans: list[tuple[T, T]], more: list[tuple[T, T]]) -> list[tuple[T, T]]:
    """Add `more` to `spans` in place, and return the time that is new."""
    gained: list[tuple[T, T]] = []
    for start, end in more:
        if start < end and (not spans or spans[-1][1] < start):  # The usual case needs no search.
            spans.append((start, end))
            gained.append((start, end))
            continue
        first, last = bisect_left(spans, start, key=_end), bisect_right(spans, end, key=_start)
        reached = start
        for held_from, held_to in spans[first:last]:
            if reached < held_from:
                gained.append((reached, held_from))
            reached = max(reached, held_to)
        if reached < end:
            gained.append((reached, end))
        merged_from = min(start, spans[first][0]) if first < last else start
        spans[first:last] = [(merged_from, max(reached, end))]
    return gained


def remove(spans: list[tuple[T, T]], less: list[tuple[T, T]]) -> list[tuple[T, T]]:
    """Take `less` out of `spans` in place, and return the time that was there."""
    lost: list[tuple[T, T]] = []
    for start, end in less:
        first, last = bisect_right(spans, start, key=_end), bisect_left(spans, end, key=_start)
        if first < last:
            lost += within(spans[first:last], start, end)
            edges = (spans[first][0], start), (end, spans[last - 1][1])
            spans[first:last] = [edge for edge in edges if edge[0] < edge[1]]
    return lost


def common(one: list[tuple[T, T]], other: list[tuple[T, T]]) -> list[tuple[T, T]]:
    """Return the time that is in both sets."""
    few, many = (one, other) if len(one) <= len(other) else (other, one)
    return [part for start, end in few for part in within(many, start, end)]


def without(spans: list[tuple[T, T]], less: list[tuple[T, T]]) -> list[tuple[T, T]]:
    """Return a copy of `spans` with `less` taken out."""
    rest = spans.copy()
    remove(rest, common(spans, less))
    return rest


def end_of(spans: list[tuple[T, T]], moment: T) -> T | None:
    """Where the span that holds `moment` ends, or None if no span holds it."""
    at = bisect_right(spans, moment, key=_end)
    return spans[at][1] if at < len(spans) and spans[at][0] <= moment else None


class Net:
    """What a run of gains and losses comes to, once those that cancel out are gone."""

    __slots__ = ("gained", "lost")

    def __init__(self) -> None:
        self.gained: Spans = []
        self.lost: Spans = []

    def __bool__(self) -> bool:
        return bool(self.gained or self.lost)

    def gain(self, spans: Spans) -> None:
        """Add time, cancelling any of it that was lost before."""
        add(self.gained, without(spans, remove(self.lost, spans)) if self.lost else spans)

    def lose(self, spans: Spans) -> None:
        """Remove time, cancelling any of it that was gained before."""
        add(self.lost, without(spans, remove(self.gained, spans)) if self.gained else spans)
