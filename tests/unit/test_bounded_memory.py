"""What keeps work on a whole history small: the cache that overflows, and freeing at once."""

import gc
import random

import pytest
from helpers import day

from everwas.ledger.base.disk_cache import DiskCache
from everwas.ledger.base.garbage import collecting_seldom
from everwas.ledger.rules.decider import Decider
from everwas.ledger.rules.state import Write


def test_a_disk_cache_answers_as_a_dict_does():
    rng, cache, plain = random.Random(1), DiskCache(3, str, int), {}
    for n in range(2_000):
        key = f"key {rng.randrange(40)}"
        assert cache.get(key) == plain.get(key)
        if rng.random() < 0.2:
            assert cache.pop(key, None) == plain.pop(key, None)
        elif rng.random() < 0.5:
            cache[key] = plain[key] = n
    assert dict(cache) == plain


@pytest.fixture
def thresholds():
    before = gc.get_threshold()
    yield before
    gc.set_threshold(*before)


def test_the_collectors_thresholds_come_back_after_an_error(thresholds):
    with pytest.raises(KeyError), collecting_seldom():
        with collecting_seldom():
            pass
        assert gc.get_threshold()[0] > thresholds[0]
        raise KeyError
    assert gc.get_threshold() == thresholds


@pytest.mark.parametrize("own", [0, 10**6])
def test_a_programs_own_thresholds_are_kept(thresholds, own):
    gc.set_threshold(own)
    with collecting_seldom():
        assert gc.get_threshold()[0] == own
    assert gc.get_threshold()[0] == own


def test_forgotten_slots_leave_no_cycles():
    decider = Decider()
    writes = [Write(day(n), n, 1, "remember", "s", f"f{n % 3}", exclusive=True) for n in range(6)]
    writes.append(Write(day(7), 7, 1, "correct", "t", "g", old="f2", old_slot="s"))
    gc.collect()
    with collecting_seldom():
        decider.adopt(["s", "t"], writes)
        decider.forget(["s", "t"])
        assert gc.collect() == 0
