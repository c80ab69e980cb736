"""An exception at any call within a commit: the commit is whole, or else it raises."""

import gc
import sys
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from helpers import day, slow

from everwas import EverwasError, InvalidInput


class Interrupt(Exception):
    pass


@contextmanager
def raising(error, at):
    """Raise `error` as the Python or C function numbered `at` is called. Gives whether it did."""
    calls, fired = count(), []

    def profile(frame, event, function):
        # An exception that lands in a finaliser or a generator's clean-up is dropped by Python.
        own = frame.f_globals["__name__"].startswith("everwas") and frame.f_code.co_name[0] != "<"
        # No signal is handled between a block's end and its lock's release. This one would keep the
        # lock of the late imports for good, and later tests' threads would wait for it.
        releases = getattr(function, "__qualname__", "") == "RLock.__exit__"
        if own and not releases and event in ("call", "c_call") and next(calls) == at:
            fired.append(True)
            raise error("cut short")

    sys.setprofile(profile)
    try:
        yield fired
    finally:
        sys.setprofile(None)


CALLS = {
    "facts": lambda tx, slot, old: tx.facts(**slot),
    "remember": lambda tx, slot, old: tx.remember(**slot, object="new", exclusive=True, type="t"),
    "late": lambda tx, slot, old: tx.remember(**slot, object="new", exclusive=True, said_at=day(1)),
    "correct": lambda tx, slot, old: tx.correct(old, object="new", source="words"),
}


def every(step):
    return pytest.mark.parametrize("step", [step, slow(1)])


@every(7)
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("error", [Interrupt, InvalidInput])
def test_an_exception_caught_inside_the_block_leaves_a_whole_commit_or_none(
    memory, call, error, step
):
    outcomes = set()
    for at in range(0, 10_000, step):
        slot = {"subject": f"s{at}", "predicate": "p"}
        old = memory.remember(**slot, object="old").fact
        head = memory.head()
        try:
            with memory.commit(key=f"k{at}") as tx:
                tx.remember(f"before {at}")
                with suppress(error), raising(error, at) as fired:
                    CALLS[call](tx, slot, old)
                tx.remember(f"after {at}")
        except EverwasError:
            assert memory.head() == head and tx.result is None
            outcomes.add("nothing")
        else:
            [stored] = memory.commits(head)
            assert (stored.hash, stored.writes) == (tx.result.hash, tx.result.writes)
            assert stored.events == tx.result.events
            assert [w.fact.text for w in stored.writes[:: len(stored.writes) - 1]] == [
                f"before {at}",
                f"after {at}",
            ]
            outcomes.add("whole")
        if not fired:
            break
    assert outcomes == {"whole", "nothing"} and memory.verify().problem is None


def block(memory, slot, old):
    with memory.commit() as tx:
        tx.supersede(old, object="new")
        tx.remember(**slot, object="more")


def merge(memory, slot, old):
    memory.merge(slot["subject"])


WHOLE_CALLS = {
    "one statement": lambda memory, slot, old: memory.remember(**slot, object="new"),
    "block": block,
    "revert": lambda memory, slot, old: memory.revert("HEAD"),
    "merge": merge,
}


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # A connection may be left to be collected.
@every(41)
@pytest.mark.parametrize("call", WHOLE_CALLS)
def test_an_exception_anywhere_in_a_call_leaves_the_ledger_sound_and_usable(
    ledger, scope, call, step
):
    for at in range(0, 100_000, step):
        memory, slot = ledger.scope(f"{scope} {at}"), {"subject": "s", "predicate": "p"}
        done = memory.remember(**slot, object="old")
        if call == "merge":
            memory.branch(slot["subject"]).remember(**slot, object="new")
        try:
            with raising(Interrupt, at) as fired:
                WHOLE_CALLS[call](memory, slot, done.fact)
        except Interrupt:
            assert memory.head() in (done.seq, done.seq + 1)
        else:
            assert not fired and memory.head() == done.seq + 1
            break
        gc.collect(0)  # A `with` block that was never left ends when its generator is freed.
        assert memory.remember("next") and memory.verify().problem is None
    gc.collect()
    assert 20 < at < 10_000
