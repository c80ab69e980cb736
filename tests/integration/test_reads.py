"""Points, the two clocks, and the log, diff and blame."""

from datetime import timedelta

import pytest
from helpers import day, days, lives, objects

from everwas import Ambiguous, InvalidInput, NotFound


def summary(diff):
    return [(change.kind, change.fact.object) for change in diff.changes]


def test_every_way_to_name_a_point(memory):
    lives(memory, "Bern", step="early")
    second = lives(memory, "Oslo", step="early")
    lives(memory, "Nice", step="late")
    when = second.recorded_at
    for point in (
        2,
        "#2",
        "2",
        "HEAD~1",
        "HEAD~",
        "early",
        "step:early",
        when,
        when.isoformat(),
        second.hash,
        second.hash[:12].upper(),
    ):
        assert objects(memory.facts(as_of=point)) == ["Oslo"], point
    for point in (None, "HEAD", "main", "late"):
        assert objects(memory.facts(as_of=point)) == ["Nice"], point
    assert objects(memory.facts(as_of=when - timedelta(microseconds=1))) == ["Bern"]
    assert memory.facts(as_of=0) == memory.facts(as_of="1999-01-01") == []


@pytest.mark.parametrize("point", [9, "#9", "HEAD~2", "no-such-step", "0123456789abcdef"])
def test_a_point_that_does_not_exist(memory, point):
    lives(memory, "Bern")
    with pytest.raises(NotFound, match="as_of"):
        memory.facts(as_of=point)


def test_a_point_that_fits_two_readings_is_refused(memory):
    first = lives(memory, "Bern")
    for label in ("2020-05-01", first.hash[:8]):
        lives(memory, label, step=label)
        with pytest.raises(InvalidInput, match=r"could be the step .* or "):
            memory.facts(as_of=label)
        assert objects(memory.facts(as_of=f"step:{label}")) == [label]


def test_a_step_that_is_a_number_is_the_step(memory):
    lives(memory, "Bern")
    lives(memory, "Oslo", step="1")
    assert objects(memory.facts(as_of="1")) == ["Oslo"]


def test_valid_at_follows_as_of_unless_it_is_given(memory):
    done = memory.remember(object="brief", ttl=timedelta(microseconds=1))
    assert memory.facts() == memory.facts(as_of="HEAD") == []
    assert memory.facts(as_of=1) == memory.facts(as_of=done.recorded_at) == [done.fact]
    assert memory.facts(valid_at=done.recorded_at) == [done.fact]


def test_the_two_clocks_are_independent(memory):
    lives(memory, "Bern", 1)
    lives(memory, "Oslo", start=10)
    asked = [(1, 5), (1, 15), (2, 5), (2, 10)]
    found = [memory.facts(as_of=seq, valid_at=day(n))[0].object for seq, n in asked]
    assert found == ["Bern", "Bern", "Bern", "Oslo"]


def test_events_with_equal_times_page_once_each_and_in_order(memory):
    for commit in range(2):
        with memory.commit(said_at=day(1)) as tx:
            for n in range(16):
                tx.remember(object=commit * 16 + n)
    pages, after = [], None
    while page := memory.log(after=after, limit=5):
        pages, after = pages + page, page[-1]
    assert pages == memory.log()
    assert [event.fact.object for event in pages] == list(range(32))
    assert memory.log(1) == memory.log(after=(1, 16)) == pages[16:]
    assert memory.log(end=1, after=(1, 14)) == pages[14:16]


def test_steps_are_listed_with_their_changes(ledger, memory, scope):
    lives(memory, "Bern", step="a")
    lives(memory, "Bern")
    lives(memory, "Bern", step="b")
    lives(ledger.scope(scope, actor="other"), "Oslo", step="a")
    a, b = memory.steps()
    assert (a.label, a.first_seq, a.last_seq, a.commits) == ("a", 1, 4, 2)
    assert (a.created, a.invalidated, a.actors, b.reconfirmed) == (2, 1, ["other", "tester"], 1)


def test_a_diff_lists_changes_with_their_causes_and_then_supersessions(memory):
    lives(memory, "Bern", 1, step="one")
    memory.remember(object="tea", step="one")
    lives(memory, "Oslo", 9, start=5, step="two", source="I moved last week")
    memory.remember(object="tea", step="two")
    diff = memory.diff("one", "two")
    assert summary(diff) == [("created", "Oslo"), ("invalidated", "Bern"), ("reconfirmed", "tea")]
    assert [change.retroactive for change in diff.changes] == [True, True, False]
    [lost] = diff.invalidated
    assert (lost.step, lost.actor, lost.source) == ("two", "tester", "I moved last week")
    assert days(lost.periods) == [(5, None)]
    assert [(s.old.object, s.new.object) for s in diff.supersessions] == [("Bern", "Oslo")]
    assert not memory.diff("two", "HEAD")
    with pytest.raises(InvalidInput, match="after the end"):
        memory.diff("two", "one")


def test_a_fact_that_came_and_went_is_in_the_log_but_not_the_diff(memory):
    lives(memory, "Bern", 1)
    oslo = lives(memory, "Oslo", 5).fact
    memory.reconfirm(oslo)
    memory.retract(oslo)
    assert summary(memory.diff(1)) == []
    assert len(memory.log(1)) == 5
    assert summary(memory.diff(3)) == [("invalidated", "Oslo"), ("created", "Bern")]


def test_restating_a_fact_in_one_commit_shows_only_the_difference(memory):
    bern = lives(memory, "Bern", 1, stop=20).fact
    with memory.commit() as tx:
        tx.retract(bern)
        lives(tx, "Bern", start=3, stop=25)
    changes = [(change.kind, days(change.periods)) for change in memory.diff(1).changes]
    assert changes == [("invalidated", [(1, 3)]), ("created", [(20, 25)])]


def test_a_supersession_skips_a_successor_that_came_and_went(memory):
    lives(memory, "Bern", 1)
    memory.correct(lives(memory, "Olso", 5).fact, object="Oslo")
    [replaced] = memory.diff(1).supersessions
    assert (replaced.old.object, replaced.new.object) == ("Bern", "Oslo")


def test_a_diff_shows_the_wording_that_was_replaced(memory):
    memory.correct(lives(memory, "Bern", text="old words").fact, "new words", object="Bern")
    [change] = memory.diff(1).changes
    assert (change.previous_text, change.fact.text) == ("old words", "new words")


def test_blame_tells_a_life(ledger, memory, scope):
    lives(memory, "Riga", 1)
    bern = lives(ledger.scope(scope, actor="a"), "Bern", 5, source="moved").fact
    ledger.scope(scope, actor="b").reconfirm(bern, source="still here", said_at=day(7))
    oslo = lives(ledger.scope(scope, actor="c"), "Oslo", 9, source="moved again").fact
    life = memory.blame(bern.id[:8])
    assert [(event.kind, event.actor, event.source) for event in life] == [
        ("asserted", "a", "moved"),
        ("reconfirmed", "b", "still here"),
        ("superseded", "c", "moved again"),
    ]
    assert [life.fact] == memory.facts(object="Bern", status="any")
    assert [event.fact.object for event in life.replaced] == ["Riga"]
    assert [claim.id for claim in life.replaced_by] == [oslo.id]
    assert memory.blame(bern, as_of=3).fact.status == "active"
    with pytest.raises(NotFound, match="not known yet"):
        memory.blame(bern, as_of=1)


def test_blame_explains_a_late_arrival(memory):
    lives(memory, "Oslo", 9, start=4)
    overtaken = memory.blame(lives(memory, "Nice", 6).fact)
    assert (len(overtaken), [write.seq for write in overtaken.idle]) == (0, [2])
    shortened = memory.blame(lives(memory, "Bern", 1).fact)
    assert [claim.object for claim in shortened.replaced_by] == ["Oslo"]


def test_the_log_diff_and_blame_need_no_projection(private):
    memory = private.ledger.scope("s")
    fact = lives(memory, "Bern").fact
    private.sql.execute(
        "DROP TABLE everwas.state_periods, everwas.state_facts, everwas.builds CASCADE"
    )
    lives(memory, "Oslo")
    assert (len(memory.log()), len(memory.diff().changes), len(memory.blame(fact))) == (3, 3, 2)


def test_an_ambiguous_prefix_or_search_lists_candidates(memory):
    with memory.commit() as tx:
        ids = [tx.remember(f"Bo keeps hive {n:02}").id for n in range(17)]
    prefix = next(i[0] for i in ids if sum(other[0] == i[0] for other in ids) > 1)
    for attempt in (memory.blame, memory.retract):
        with pytest.raises(Ambiguous) as raised:
            attempt(prefix)
        assert {c.id for c in raised.value.candidates} == {i for i in ids if i[0] == prefix}
    with pytest.raises(Ambiguous, match="17 facts") as raised:
        memory.find("bo HIVE")
    assert memory.find("hive 07").id == ids[7]
    with pytest.raises(NotFound):
        memory.find("wasps")
