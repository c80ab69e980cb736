"""Atomic commits, `key` and `expect_head`."""

from datetime import UTC, datetime, timedelta
from time import sleep

import pytest
from helpers import kinds, lives, objects

from everwas import Conflict, InvalidInput, NotFound


def test_a_commit_carries_its_provenance(memory):
    done = memory.remember("The lift is out", step="rounds", message="seen", source={"by": "cam"})
    [stored] = memory.commits()
    assert (stored.seq, stored.hash, stored.recorded_at) == (1, done.hash, done.recorded_at)
    assert (stored.actor, stored.step, stored.message) == ("tester", "rounds", "seen")
    assert stored.source == {"by": "cam"}
    assert stored.events == done.events == memory.log()
    assert done.events[0].said_at == done.recorded_at == done.fact.periods[0].valid_from


def test_a_block_is_one_commit_and_sees_its_own_writes(memory):
    lives(memory, "Bern")
    with memory.commit(step="move", source="the letter") as tx:
        oslo = lives(tx, "Oslo")
        assert objects(tx.facts(subject="Ana")) == ["Oslo"]
        assert objects(memory.facts()) == ["Bern"]
        tx.correct(oslo, object="Orly", source="the postscript")
        assert tx.result is None
    assert (tx.result.seq, tx.result.fact.object) == (2, "Orly")
    assert [write.source for write in tx.result.writes] == ["the letter", "the postscript"]
    assert objects(memory.facts()) == ["Orly"]


def test_an_exception_stores_nothing_not_even_the_scope(ledger, memory, scope):
    with pytest.raises(ZeroDivisionError), memory.commit() as tx:
        lives(tx, "Bern")
        assert len(tx.facts()) == 1
        raise ZeroDivisionError
    assert (tx.result, memory.head(), memory.facts()) == (None, 0, [])
    assert scope not in [found.name for found in ledger.scopes()]
    assert lives(memory, "Oslo").seq == 1


def test_a_refused_write_leaves_the_rest_of_its_block_standing(memory):
    with memory.commit() as tx:
        lives(tx, "Bern")
        with pytest.raises(InvalidInput, match="valid_to"):
            lives(tx, "Oslo", stop=3)
        with pytest.raises(NotFound):
            tx.end("abcdef0123")
        with pytest.raises(InvalidInput, match="give it to commit"):
            lives(tx, "Oslo", key="k")
    assert kinds(tx.result) == [("asserted", "Bern")]
    assert memory.verify().ok


def test_a_block_with_no_writes_makes_no_commit(memory):
    with memory.commit(step="nothing") as tx:
        assert tx.facts() == []
    assert (tx.result, memory.head()) == (None, 0)


def test_a_write_after_its_block_is_refused_not_lost(memory):
    with memory.commit() as tx:
        lives(tx, "Bern")
    with pytest.raises(InvalidInput, match="has ended"):
        lives(tx, "Oslo")


@pytest.mark.slow
def test_a_commit_larger_than_a_batch_is_whole(memory):
    with memory.commit() as tx:
        for number in range(2_500):
            tx.remember(subject=f"s{number % 700}", predicate="n", object=number, exclusive=True)
    assert objects(memory.facts()) == list(range(1_800, 2_500))
    assert memory.verify().ok


def test_a_repeated_key_returns_the_first_commit(memory):
    first = lives(memory, "Bern", key="k", expect_head=0)
    lives(memory, "Oslo")
    again = lives(memory, "Bern", key="k", expect_head=0)
    assert again == first
    assert (first.repeated, again.repeated, memory.head()) == (False, True, 2)


def test_a_repeat_is_recognised_even_when_it_could_no_longer_be_made(memory):
    soon = datetime.now(UTC) + timedelta(seconds=1)
    first = memory.remember("The door is open", valid_to=soon, key="k")
    sleep(max(0, (soon - datetime.now(UTC)).total_seconds()))
    assert memory.remember("The door is open", valid_to=soon, key="k") == first


@pytest.mark.parametrize(
    "other", [{"city": "Oslo"}, {"source": "x"}, {"step": "x"}, {"exclusive": False}, {"said": 3}]
)
def test_other_content_under_a_used_key_is_a_conflict(memory, other):
    lives(memory, "Bern", key="k")
    with pytest.raises(Conflict, match="'k' was used by commit #1"):
        lives(memory, **{"city": "Bern", "key": "k"} | other)
    assert memory.head() == 1


def test_a_key_covers_a_whole_block(memory):
    def send(*cities):
        with memory.commit(key="k") as tx:
            for city in cities:
                lives(tx, city, exclusive=False)
                tx.facts()
        return tx.result

    assert send("Bern", "Oslo") == send("Bern", "Oslo")
    with pytest.raises(Conflict):
        send("Bern", "Oslo", "Nice")
    assert (memory.head(), objects(memory.facts())) == (1, ["Bern", "Oslo"])
    assert memory.verify().ok


def test_a_stale_head_is_a_conflict_that_names_the_head(memory):
    lives(memory, "Bern", expect_head=0)
    with pytest.raises(Conflict, match="at #0, but it is #1"):
        lives(memory, "Oslo", expect_head=0)
    with pytest.raises(Conflict), memory.commit(expect_head=5):
        pytest.fail("the block must not run")
    assert lives(memory, "Oslo", expect_head=1).seq == 2


def test_a_little_clock_skew_is_clamped_and_more_is_refused(memory):
    done = memory.remember("near", said_at=datetime.now(UTC) + timedelta(minutes=4))
    assert done.events[0].said_at == done.recorded_at
    with pytest.raises(InvalidInput, match="said_at"):
        memory.remember("far", said_at=datetime.now(UTC) + timedelta(minutes=6))


def test_an_unknown_branch_is_not_created_by_a_write(ledger, scope):
    with pytest.raises(NotFound, match="no branch 'draft'"):
        ledger.scope(scope, branch="draft").remember("x")
