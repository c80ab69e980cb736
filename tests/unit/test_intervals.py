"""Sets of half-open spans, against Python's own sets of whole numbers."""

from itertools import groupby, product

import pytest

from everwas.ledger.rules.intervals import Net, add, common, end_of, remove, within, without


def spans(numbers):
    """The numbers as sorted spans, none of which touch."""
    runs = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1] + 1) for run in (list(pairs) for _, pairs in runs)]


def subsets(size):
    return [{n for n in range(size) if bits >> n & 1} for bits in range(1 << size)]


PAIRS = list(product(subsets(6), repeat=2))


def test_add_merges_in_place_and_returns_only_the_new_time():
    for one, other in PAIRS:
        held = spans(one)
        assert (add(held, spans(other)), held) == (spans(other - one), spans(one | other))


def test_remove_cuts_in_place_and_returns_only_the_time_that_was_there():
    for one, other in PAIRS:
        held = spans(one)
        assert (remove(held, spans(other)), held) == (spans(one & other), spans(one - other))


@pytest.mark.parametrize(
    ("ours", "of_sets"), [(common, set.intersection), (without, set.difference)]
)
def test_common_and_without_leave_their_arguments_alone(ours, of_sets):
    for one, other in PAIRS:
        given = spans(one), spans(other)
        assert ours(*given) == spans(of_sets(one, other))
        assert given == (spans(one), spans(other))


def test_within_clips_at_both_ends():
    for held, start, length in product(subsets(6), range(-1, 7), range(1, 8)):
        expected = spans(held & set(range(start, start + length)))
        assert within(spans(held), start, start + length) == expected


def test_a_span_holds_its_start_and_not_its_end():
    found = [end_of([(1, 3), (4, 5)], moment) for moment in range(6)]
    assert found == [None, 3, 3, None, 5, None]


def test_gains_and_losses_that_cancel_out_leave_nothing():
    for first, second, last in product(subsets(4), repeat=3):
        net = Net()
        for before, after in ((first, second), (second, last)):
            net.gain(spans(after - before))
            net.lose(spans(before - after))
        assert (net.gained, net.lost) == (spans(last - first), spans(first - last))
        assert bool(net) == (first != last)
