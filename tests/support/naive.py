"""The rules, followed one day at a time with no thought for speed, and random histories for them.

Each day has a pile of cards. A write puts a card on every day of its range, and the card lists the
cards that it hides. A fact holds on a day if it has a card there that is neither ended nor hidden.
"""

import random
from dataclasses import dataclass, field

FIRST, LAST = -1, 70  # These two days stand for all time before and all time after.


@dataclass
class Said:
    op: str
    slot: str
    value: str | None  # None is the whole slot.
    at: int
    start: int | None = None
    stop: int | str | None = None
    exclusive: bool = False
    old: tuple[str, str] | None = None
    text: str | None = None
    lapses: bool = False  # `stop` ends only its own fact. What it displaces stays displaced.
    confined_to: str | None = None  # It affects only facts that were said in this part of its slot.

    @property
    def fact(self):
        return self.slot, self.value


@dataclass(eq=False)
class Card:
    fact: tuple[str, str]
    starts: int
    hides: list = field(default_factory=list)
    ended: bool = False


class World:
    def __init__(self, writes):
        self.piles = {day: [] for day in range(FIRST, LAST + 1)}
        self.texts, self.said_in = {}, set()
        for write in sorted(writes, key=lambda write: write.at):
            if write.op in ("end", "retract"):
                self._take_away(write)
                continue
            if write.op == "correct" and write.old in self.texts:
                self._correct(write)
            else:
                self._remember(write)
            self.texts[write.fact] = write.text or self.texts.get(write.fact)
            self.said_in.add((write.fact, write.confined_to))

    def showing(self, day):
        hidden = {card for top in self.piles[day] for card in top.hides}
        return [card for card in self.piles[day] if not card.ended and card not in hidden]

    def held(self):
        """The days on which each fact holds."""
        found = {}
        for day in self.piles:
            for card in self.showing(day):
                found.setdefault(card.fact, set()).add(day)
        return found

    def _in_reach(self, write, fact):
        in_part = write.confined_to is None or (fact, write.confined_to) in self.said_in
        return fact[0] == write.slot and in_part

    def _rivals(self, write, day):
        cards = self.piles[day] if write.exclusive else []
        others = [card for card in cards if card.fact not in (write.fact, write.old)]
        return [card for card in others if self._in_reach(write, card.fact)]

    def _remember(self, write):
        start = write.at if write.start is None else write.start
        stop = write.stop if isinstance(write.stop, int) else LAST + 1
        about_now = (write.stop is None or write.lapses) and start <= write.at
        mine = self.held().get(write.fact, set())
        if about_now and write.at in mine and not write.lapses:
            stop = next(day for day in range(write.at, LAST + 2) if day not in mine)
        for day in range(start, LAST + 1 if write.lapses else stop):
            rivals = self._rivals(write, day)
            plans = [
                c for c in self.showing(day) if about_now and c in rivals and c.starts > write.at
            ]
            replaced = [c for c in self.piles[day] if c.fact == write.old != write.fact]
            card = Card(write.fact, start, rivals + replaced, ended=day >= stop)
            self.piles[day] += [card, *(Card(plan.fact, plan.starts, [card]) for plan in plans)]

    def _correct(self, write):
        for day, pile in self.piles.items() if write.old != write.fact else ():
            rivals = self._rivals(write, day)
            starts = {card.starts for card in self.showing(day) if card.fact == write.old}
            for card in pile:
                if card.fact == write.old and write.old[0] == write.slot:
                    card.fact = write.fact
                elif card.fact == write.old:
                    card.ended = True
            pile += [Card(write.fact, start, rivals) for start in starts]

    def _take_away(self, write):
        default = FIRST if write.op == "retract" else write.at
        stop = write.stop if isinstance(write.stop, int) else LAST + 1
        for day in range(default if write.start is None else write.start, stop):
            for card in list(self.piles[day]):
                in_slot = write.value is None and self._in_reach(write, card.fact)
                spared = write.op == "end" and write.start is None and card.starts > write.at
                if card.fact == write.fact or (in_slot and not spared):
                    card.ended = True
                    if write.op == "retract":
                        self.piles[day].remove(card)


def as_days(periods):
    """Periods, as pairs of day numbers, in the form that `World.held` gives."""
    return {
        day
        for start, stop in periods
        for day in range(FIRST if start is None else start, LAST + 1 if stop is None else stop)
    }


def random_history(seed, length, lapsing=False):
    """Writes in order of arrival: mostly the newest, some late, some about the past or future."""
    rng = random.Random(seed)
    slots, values = "xyz"[: rng.choice([1, 1, 2, 3])], "abcd"[: rng.randint(2, 4)]
    known, newest, writes = [], 0, []
    for _ in range(length):
        at = min(newest + rng.randrange(3), 40) if rng.random() < 0.8 else rng.randint(0, newest)
        newest = max(newest, at)
        op = rng.choices(["remember", "supersede", "correct", "end", "retract"], [9, 3, 2, 2, 4])[0]
        op = "remember" if op in ("supersede", "correct") and not known else op
        write = Said(op, rng.choice(slots), rng.choice(values), at)
        if op != "correct" and rng.random() < 0.5:
            write.start = rng.randrange(45)
        if op not in ("correct", "end") and rng.random() < 0.35:
            start = at if write.start is None else write.start
            write.stop = start + rng.randint(1, 15) if rng.random() < 0.8 else "forever"
        if op in ("end", "retract"):
            write.value = None if rng.random() < 0.25 else write.value
        else:
            write.exclusive = rng.random() < 0.6
            write.text = rng.choice([None, None, "one way", "another way"])
            write.old = None if op == "remember" else rng.choice(known)
            write.lapses = lapsing and isinstance(write.stop, int) and rng.random() < 0.7
            known.append(write.fact)
        writes.append(write)
    return writes


@dataclass
class Line:
    """A branch, as its commits: each has its writes, and the commits or writes that it reverts."""

    commits: list = field(default_factory=list)

    def add(self, writes=(), reverts=()):
        self.commits.append((list(writes), set(reverts)))

    def dead(self, upto=None):
        dead = set()
        for seq, (_, reverts) in reversed(list(enumerate(self.commits[:upto], 1))):
            if seq not in dead:
                dead |= reverts
        return dead

    def live(self, upto=None, after=0):
        dead = self.dead(upto)
        return [
            write
            for seq, (writes, _) in enumerate(self.commits[:upto], 1)
            for n, write in enumerate(writes, 1)
            if seq > after and not {seq, (seq, n)} & dead
        ]

    def merge(self, other, fork):
        """Take in all that `other` has done since commit `fork`, as one commit."""
        dead = other.dead()
        own = [c for seq, c in enumerate(other.commits, 1) if seq > fork and seq not in dead]
        undone = (what for _, reverts in own for what in reverts)
        shared = [w for w in undone if (w if isinstance(w, int) else w[0]) <= fork]
        self.add(other.live(after=fork), shared)
