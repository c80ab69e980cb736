"""The fold, on worked stories and against the naive model. Times are day numbers."""

import random
from dataclasses import replace
from itertools import permutations

import pytest
from folding import folded
from helpers import seeds, slow
from naive import Said, World, as_days, random_history


def one(value, at, **more):
    """An exclusive `remember`."""
    return Said("remember", "home", value, at, exclusive=True, **more)


def many(value, at, **more):
    return Said("remember", "home", value, at, **more)


def end(value, at, **more):
    return Said("end", "home", value, at, **more)


def retract(value, at, **more):
    return Said("retract", "home", value, at, **more)


def supersede(old, value, at, slot="home", **more):
    return Said("supersede", slot, value, at, old=("home", old), **more)


def correct(old, value, at, slot="home", **more):
    return Said("correct", slot, value, at, old=("home", old), **more)


STORIES = {
    "a fact holds from when it was said": ([one("Bern", 2)], {"Bern": [(2, None)]}),
    "an exclusive value ends the one before": (
        [one("Bern", 2), one("Oslo", 9)],
        {"Bern": [(2, 9)], "Oslo": [(9, None)]},
    ),
    "an exclusive value ends all the others": (
        [many("Bern", 2), many("Nice", 3), one("Oslo", 9)],
        {"Bern": [(2, 9)], "Nice": [(3, 9)], "Oslo": [(9, None)]},
    ),
    "a value that is not exclusive displaces nothing": (
        [one("Bern", 2), many("Oslo", 9)],
        {"Bern": [(2, None)], "Oslo": [(9, None)]},
    ),
    "a value that returns has two periods": (
        [one("Bern", 2), one("Oslo", 9), one("Bern", 12)],
        {"Bern": [(2, 9), (12, None)], "Oslo": [(9, 12)]},
    ),
    "a stay with an end gives the time after it back": (
        [one("Bern", 2), one("Nice", 8, stop=12)],
        {"Bern": [(2, 8), (12, None)], "Nice": [(8, 12)]},
    ),
    "a move dated back before the old home leaves nothing of it": (
        [one("Bern", 5), one("Oslo", 9, start=3)],
        {"Oslo": [(3, None)]},
    ),
    "the present leaves a plan alone": (
        [one("Oslo", 6, start=50), one("Nice", 30)],
        {"Nice": [(30, 50)], "Oslo": [(50, None)]},
    ),
    "forever overrides a plan": (
        [one("Oslo", 6, start=50), one("Nice", 30, stop="forever")],
        {"Nice": [(30, None)]},
    ),
    "a plan overrides an earlier plan": (
        [one("Oslo", 6, start=50), one("Nice", 7, start=40)],
        {"Nice": [(40, None)]},
    ),
    "a retracted plan gives its time to what went around it": (
        [one("Bern", 2), one("Oslo", 6, start=50), one("Nice", 10), retract("Oslo", 15)],
        {"Bern": [(2, 10)], "Nice": [(10, None)]},
    ),
    "saying a fact again keeps its end": (
        [many("Bern", 3, stop=40), many("Bern", 30)],
        {"Bern": [(3, 40)]},
    ),
    "saying a fact again after its end starts a new period": (
        [many("Bern", 3, stop=20), many("Bern", 30)],
        {"Bern": [(3, 20), (30, None)]},
    ),
    "an end brings nothing back": (
        [one("Bern", 2), one("Oslo", 9), end("Oslo", 14)],
        {"Bern": [(2, 9)], "Oslo": [(9, 14)]},
    ),
    "a retraction brings back what was displaced": (
        [one("Bern", 2), one("Oslo", 9), retract("Oslo", 14)],
        {"Bern": [(2, None)]},
    ),
    "a retraction brings back only what no later value hides": (
        [one("Bern", 2), one("Oslo", 9), one("Nice", 12), retract("Oslo", 14)],
        {"Bern": [(2, 12)], "Nice": [(12, None)]},
    ),
    "a fact that was ended while hidden comes back only up to its end": (
        [one("Bern", 2), one("Oslo", 9), end("Bern", 11), retract("Oslo", 14)],
        {"Bern": [(2, 11)]},
    ),
    "a retraction of a range leaves the rest": (
        [one("Bern", 2), one("Oslo", 9), retract("Oslo", 20, start=11, stop=14)],
        {"Bern": [(2, 9), (11, 14)], "Oslo": [(9, 11), (14, None)]},
    ),
    "a retraction does not bind what is said after it": (
        [retract("Bern", 1), one("Bern", 2)],
        {"Bern": [(2, None)]},
    ),
    "a retraction of the slot leaves nothing": (
        [one("Bern", 2), one("Oslo", 9), retract(None, 14)],
        {},
    ),
    "an end of the slot spares a plan": (
        [one("Bern", 2), one("Oslo", 6, start=50), end(None, 10)],
        {"Bern": [(2, 10)], "Oslo": [(50, None)]},
    ),
    "an end of the slot with a date spares no plan": (
        [one("Bern", 2), one("Oslo", 6, start=50), end(None, 10, start=10)],
        {"Bern": [(2, 10)]},
    ),
    "supersede ends only the fact that it names": (
        [many("Bern", 2), many("Nice", 3), supersede("Bern", "Oslo", 9)],
        {"Bern": [(2, 9)], "Nice": [(3, None)], "Oslo": [(9, None)]},
    ),
    "a fact superseded from another slot comes back": (
        [many("Bern", 2), supersede("Bern", "Oslo", 9, "work"), Said("retract", "work", None, 12)],
        {"Bern": [(2, None)]},
    ),
    "a correction takes over every period": (
        [one("Bern", 2), one("Oslo", 9), one("Bern", 12), correct("Bern", "Bonn", 15)],
        {"Bonn": [(2, 9), (12, None)], "Oslo": [(9, 12)]},
    ),
    "a correction takes over hidden time too": (
        [one("Bern", 2), one("Oslo", 9), correct("Bern", "Bonn", 10), retract("Oslo", 11)],
        {"Bonn": [(2, None)]},
    ),
    "retracting a correction frees what the wrong fact displaced": (
        [one("Bern", 2), one("Oslo", 9), correct("Oslo", "Orly", 10), retract("Orly", 11)],
        {"Bern": [(2, None)]},
    ),
    "a correction of a fact that was never said is a remember": (
        [correct("Bern", "Bonn", 15)],
        {"Bonn": [(15, None)]},
    ),
    "a value that lapses does not give the time after it back": (
        [one("Bern", 2), one("Nice", 8, stop=12, lapses=True)],
        {"Bern": [(2, 8)], "Nice": [(8, 12)]},
    ),
    "a value that lapses leaves a plan alone": (
        [one("Oslo", 6, start=50), one("Nice", 8, stop=12, lapses=True)],
        {"Nice": [(8, 12)], "Oslo": [(50, None)]},
    ),
    "a value that lapses lasts longer when it is said again": (
        [one("Nice", 8, stop=12, lapses=True), one("Nice", 10, stop=14, lapses=True)],
        {"Nice": [(8, 14)]},
    ),
    "retracting a value that lapsed brings back all that it displaced": (
        [one("Bern", 2), one("Nice", 8, stop=12, lapses=True), retract("Nice", 20)],
        {"Bern": [(2, None)]},
    ),
    "a confined write displaces only its own part of the slot": (
        [
            one("Bern", 2, confined_to="a"),
            one("Nice", 3, confined_to="b"),
            one("Oslo", 9, confined_to="a"),
        ],
        {"Bern": [(2, 9)], "Nice": [(3, None)], "Oslo": [(9, None)]},
    ),
    "a confined end of the slot ends only its own part": (
        [one("Bern", 2, confined_to="a"), many("Nice", 3), end(None, 9, confined_to="a")],
        {"Bern": [(2, 9)], "Nice": [(3, None)]},
    ),
    "a write that is not confined reaches every part": (
        [one("Bern", 2, confined_to="a"), one("Nice", 3, confined_to="b"), one("Oslo", 9)],
        {"Bern": [(2, 9)], "Nice": [(3, 9)], "Oslo": [(9, None)]},
    ),
}


def assert_agrees(history, seed=None):
    found = {fact: as_days(periods) for fact, periods in folded(history).items()}
    assert found == World(history).held(), f"seed {seed}"


@pytest.mark.parametrize("story", STORIES)
def test_a_story_gives_its_periods_in_any_order_of_arrival(story):
    history, expected = STORIES[story]
    for arrived in permutations(history):
        assert {value: periods for (_, value), periods in folded(arrived).items()} == expected
    assert_agrees(history)


def test_of_two_values_said_at_once_the_later_commit_wins():
    assert folded([one("Bern", 2), one("Oslo", 2)]) == {("home", "Oslo"): [(2, None)]}
    assert folded([one("Oslo", 2), one("Bern", 2)]) == {("home", "Bern"): [(2, None)]}


def test_a_retraction_looks_through_hundreds_of_later_values():
    history = [one("Bern", 0), one("Oslo", 1)]
    history += [one("Nice", 2 * n, stop=2 * n + 1) for n in range(1, 400)]
    periods = folded([*history, retract("Oslo", 900)])
    assert periods["home", "Bern"] == [(0, 2), *((n, n + 1) for n in range(3, 799, 2)), (799, None)]


@pytest.mark.parametrize("batch", seeds(range(8)))
def test_the_fold_alone_agrees_on_many_more(batch):
    for seed in range(1000 + batch * 100, 1100 + batch * 100):
        assert_agrees(random_history(seed, 30), seed)


@pytest.mark.parametrize("batch", [0, *map(slow, range(1, 6))])
def test_the_fold_agrees_when_some_writes_lapse(batch):
    for seed in range(batch * 60, batch * 60 + 60):
        assert_agrees(random_history(seed, 24, lapsing=True), seed)


def confined_history(seed, shared_values):
    """A history whose slots have become parts of the slot `home`, and that history before."""
    history = [w for w in random_history(seed, 24) if not w.old or w.old[0] == w.slot]

    def joined(write):
        prefix = "" if shared_values else write.slot
        value, old = write.value and prefix + write.value, write.old and prefix + write.old[1]
        return replace(
            write, slot="home", value=value, old=old and ("home", old), confined_to=write.slot
        )

    return list(map(joined, history)), history


@pytest.mark.parametrize("batch", seeds(range(3)))
def test_confined_writes_keep_the_periods_that_they_had_in_slots_of_their_own(batch):
    for seed in range(batch * 60, batch * 60 + 60):
        joined, apart = confined_history(seed, shared_values=False)
        expected = {("home", slot + value): held for (slot, value), held in folded(apart).items()}
        assert folded(joined) == expected, f"seed {seed}"
        assert_agrees(joined, seed)


@pytest.mark.parametrize("batch", seeds(range(3)))
def test_the_fold_agrees_when_one_value_is_said_in_several_parts(batch):
    for seed in range(batch * 60, batch * 60 + 60):
        assert_agrees(confined_history(seed, shared_values=True)[0], seed)


def test_the_order_of_arrival_matters_only_between_writes_said_at_once():
    for seed in range(30):
        history = list({write.at: write for write in random_history(seed, 30)}.values())
        shuffled = random.Random(seed).sample(history, len(history))
        assert folded(shuffled) == folded(history), f"seed {seed}"
