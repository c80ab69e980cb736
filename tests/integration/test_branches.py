"""Tags, branches, merges and proposals."""

import psycopg
import pytest
from helpers import day, lives, objects, tamper, timeline

from everwas import Conflict, Embedder, InvalidInput, Ledger, NotFound


def add_one(memory):
    with memory.commit() as tx:
        [old] = tx.facts(subject="jobs", predicate="done")
        tx.remember(subject="jobs", predicate="done", object=old.object + 1, exclusive=True)


def likes(memory, thing, said=None, **more):
    return memory.remember(
        subject="Ana", predicate="LIKES", object=thing, said_at=day(said), **more
    )


def test_a_tag_never_moves(private):
    memory = private.ledger.scope("s")
    lives(memory, "Bern")
    assert memory.tag("v1") == memory.tag("v1", 1)
    lives(memory, "Rome")
    with pytest.raises(Conflict, match="never move"):
        memory.tag("v1")
    for change in ("UPDATE everwas.tags SET seq = 2", "DELETE FROM everwas.tags"):
        with pytest.raises(psycopg.errors.RestrictViolation):
            private.sql.execute(change)
    assert objects(memory.facts(as_of="v1")) == ["Bern"]
    assert [(tag.name, tag.seq) for tag in memory.tags()] == [("v1", 1)]


def test_names_that_would_be_confused_are_refused(memory):
    lives(memory, "Bern")
    memory.tag("v1")
    memory.branch("side")
    for make in (memory.tag, memory.branch):
        for name in ("HEAD", "12", "#1", "a~1", "step:x", " "):
            with pytest.raises(InvalidInput):
                make(name)
    for make, name in [(memory.tag, "side"), (memory.branch, "v1"), (memory.branch, "main")]:
        with pytest.raises(Conflict):
            make(name)
    lives(memory, "Rome", step="v1")
    with pytest.raises(InvalidInput, match="could be the tag"):
        memory.facts(as_of="v1")
    assert [objects(memory.facts(as_of=p)) for p in ("tag:v1", "step:v1")] == [["Bern"], ["Rome"]]


def test_every_read_on_a_branch_sees_its_own_history_only(memory):
    first = lives(memory, "Bern", 1, step="load")
    later = lives(memory, "Oslo", 5)
    side = memory.branch("side", first.seq)
    rome = lives(side, "Rome", 9, step="load")
    side.tag("there")
    assert (rome.seq, side.head(), memory.head()) == (2, 2, 2)
    assert (
        timeline(side) == timeline(memory, as_of="side") == {"Bern": [(1, 9)], "Rome": [(9, None)]}
    )
    assert objects(memory.facts(as_of="there")) == ["Rome"]
    assert objects(side.facts(as_of=later.recorded_at)) == ["Bern"]
    assert objects(side.facts(as_of="main")) == objects(memory.facts()) == ["Oslo"]
    assert [commit.hash for commit in side.commits()] == [first.hash, rome.hash]
    assert [(step.label, step.commits) for step in side.steps()] == [("load", 2)]
    assert [claim.object for claim in side.blame(first.fact).replaced_by] == ["Rome"]
    assert [hit.fact.object for hit in side.search("Ana lives")] == ["Rome"]
    assert "Bern" in side.context("Ana lives", depth="temporal").text
    assert "Oslo" not in side.context("Ana lives", depth="temporal").text
    assert {event.hash for event in memory.log("main", "side")} == {rome.hash}
    for missing in (lambda: side.blame(later.fact), lambda: side.facts(as_of=later.hash)):
        with pytest.raises(NotFound):
            missing()
    assert side.verify().hash == rome.hash


def test_a_diff_between_branches_leaves_out_what_both_did(memory):
    tea = likes(memory, "tea", 1).fact
    side = memory.branch("side")
    for each, own in ((memory, "jam"), (side, "figs")):
        likes(each, "rice", 2)
        likes(each, own, 3)
    memory.correct(tea, "Ana adores tea", object="tea")
    changes = memory.diff("main", "side").changes
    assert sorted((c.kind, c.fact.object, c.only_at_start, c.previous_text) for c in changes) == [
        ("created", "figs", False, None),
        ("invalidated", "jam", True, None),
        ("reconfirmed", "tea", True, "Ana adores tea"),
    ]


def test_a_branch_copies_no_log_and_embeds_only_what_is_new(private):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return [[1.0 + ("Rome" in text), 1.0 + ("tea" in text)] for text in texts]

    with Ledger.open(private.url, embedder=Embedder("toy", embed)) as ledger:
        memory = ledger.scope("s")
        lives(memory, "Bern")
        likes(memory, "tea")
        ledger.catch_up()
        embedded.clear()
        side = memory.branch("side")
        assert private.sql.execute("SELECT count(*) FROM everwas.writes").fetchone() == (2,)
        lives(side, "Rome")
        likes(side, "tea")
        ledger.catch_up()
        assert embedded == ["Ana lives in Rome"]
        hits = side.search("Rome", mode="vector")
        assert ([hit.fact.object for hit in hits], hits.pending) == (["Rome", "tea"], 0)
        assert {lag.branch for lag in ledger.status() if lag.current} == {"main", "side"}


def test_a_merge_is_one_commit_that_keeps_who_said_what_and_closes_the_branch(
    ledger, scope, memory
):
    mistake = likes(memory, "liver", 1)
    memory.branch("side")
    side = ledger.scope(scope, actor="agent", branch="side")
    lives(side, "Rome", 5, source="I moved")
    side.revert(likes(side, "glue").seq, mistake.seq)
    likes(memory, "tea", 9)
    assert memory.merge("side", dry_run=True).dry_run
    done = memory.merge("side")
    assert (done.seq, done.actor, done.merges, done.reverts) == (3, "tester", "side", [1])
    [write] = done.writes
    assert (write.actor, write.merged_by, write.source) == ("agent", "tester", "I moved")
    assert write.said_at == day(5)
    assert objects(memory.facts()) == ["Rome", "tea"]
    for closed in (lambda: side.remember("x"), lambda: memory.merge("side")):
        with pytest.raises(Conflict, match="merged"):
            closed()
    memory.revert(done.seq)
    assert objects(memory.facts()) == ["liver", "tea"]


def test_two_branches_that_each_add_one_conflict(memory):
    memory.remember(subject="jobs", predicate="done", object=0, exclusive=True)
    for name in "ab":
        add_one(memory.branch(name))
    memory.merge("a")
    with pytest.raises(Conflict, match="jobs --done-->") as raised:
        memory.merge("b")
    [clash] = raised.value.conflicts
    assert objects(clash.ours) == objects(clash.theirs) == [0, 1]
    assert (memory.head(), [branch.name for branch in memory.branches()]) == (2, ["main", "b"])


@pytest.mark.parametrize(
    ("resolve", "expected"),
    [
        ("ours", {"Bern": [(1, 5)], "Oslo": [(5, None)]}),
        ("theirs", {"Bern": [(1, 3)], "Rome": [(3, None)]}),
        ("latest", {"Bern": [(1, 3)], "Rome": [(3, 5)], "Oslo": [(5, None)]}),
    ],
)
def test_a_side_is_chosen_for_the_conflict_alone(memory, resolve, expected):
    lives(memory, "Bern", 1)
    side = memory.branch("side")
    for each, city, said, thing in ((side, "Rome", 3, "figs"), (memory, "Oslo", 5, "jam")):
        with each.commit() as tx:
            lives(tx, city, said)
            likes(tx, thing)
    memory.merge("side", resolve=resolve)
    assert timeline(memory, predicate="LIVES_IN") == expected
    assert objects(memory.facts(predicate="LIKES")) == ["figs", "jam"]


def test_the_same_change_on_both_sides_is_no_conflict(memory):
    tea, jam = likes(memory, "tea").fact, likes(memory, "jam").fact
    for each in (memory.branch("side"), memory):
        likes(each, "figs")
        each.end(tea)
        each.retract(jam)
        lives(each, "Rome", 3)
    memory.merge("side")
    assert objects(memory.facts()) == ["Rome", "figs"]


def test_a_change_that_the_other_side_would_silently_undo_is_a_conflict(memory):
    bern = lives(memory, "Bern").fact
    lives(memory.branch("side"), "Rome")
    memory.reconfirm(bern)
    with pytest.raises(Conflict):
        memory.merge("side")


def test_a_closed_branch_can_be_read_and_gives_up_its_name(ledger, scope, memory):
    side = memory.branch("side")
    side.remember(object=1)
    side.branch("leaf").remember(object=2)
    with pytest.raises(InvalidInput, match="into its parent"):
        memory.merge("leaf")
    with pytest.raises(InvalidInput, match="no parent"):
        memory.discard("main")
    side.merge("leaf")
    memory.discard("side", message="no good")
    assert objects(side.facts()) == [1, 2]
    assert memory.branch("side").facts() == []
    statuses = {branch.name: branch.status for branch in memory.branches(closed=True)}
    assert statuses == {"main": "open", "side~1": "discarded", "leaf": "merged", "side": "open"}
    assert scope in [found.name for found in ledger.scopes()]


def test_verify_finds_a_fault_on_any_branch(private):
    memory = private.ledger.scope("s")
    memory.remember("x")
    memory.branch("side").remember("y")
    tamper(private.sql, "UPDATE everwas.writes SET actor = 'z' WHERE branch = 1")
    assert memory.verify().problem == "branch 'side': commit #2 does not match its hash"


def test_a_proposal_waits_for_review_and_the_history_shows_both_people(ledger, scope, memory):
    lives(memory, "Bern", 1)
    jam = likes(memory, "jam", 1).fact
    agent = ledger.scope(scope, actor="agent").proposing()
    with agent.commit(message="from today's call", key="call-1") as tx:
        lives(tx, "Rome", 5)
        likes(tx, "tea", 5)
        tx.retract(jam)
    assert objects(agent.facts()) == ["Bern", "jam"]
    [found] = memory.proposals()
    assert (found.name, found.actor, found.message) == (
        tx.result.proposal,
        "agent",
        "from today's call",
    )
    assert objects(change.fact for change in found.new) == ["tea"]
    pairs = [
        ([c.fact.object for c in u.before], [c.fact.object for c in u.after]) for u in found.updates
    ]
    assert pairs == [(["Bern"], ["Rome"]), (["jam"], [])]

    memory.accept(found.name.removeprefix("proposal/")[:6])
    assert objects(memory.facts()) == ["Rome", "tea"]
    [event] = memory.blame(memory.find("Rome"))
    assert (event.actor, event.merged_by) == ("agent", "tester")
    assert [(p.status, p.decided_by) for p in memory.proposals("any")] == [("accepted", "tester")]


def test_a_rejected_proposal_keeps_its_reason_and_is_not_proposed_twice(memory):
    lives(memory, "Bern")
    agent = memory.proposing()
    name = lives(agent, "Rome", key="k").proposal
    lives(memory, "Oslo")
    assert memory.proposal(name).conflicts
    memory.reject(name, message="hearsay")
    assert lives(agent, "Rome", key="k").repeated
    with agent.commit():
        pass
    assert [(p.status, p.reason) for p in memory.proposals("any")] == [("rejected", "hearsay")]
    with pytest.raises(Conflict):
        memory.accept(name)
    undo = agent.revert(2).proposal
    with pytest.raises(InvalidInput, match="only proposes"):
        agent.accept(undo)
    memory.accept(undo)
    assert objects(memory.facts()) == ["Bern"]


@pytest.mark.parametrize("close", ["merge", "discard"])
def test_a_branch_of_a_closed_branch_merges_into_the_one_above(memory, close):
    lives(memory, "Bern", 1)
    lives(memory.branch("side"), "Rome", 2)
    getattr(memory, close)("side")
    likes(memory, "tea")
    lives(memory.branch("retry", "side"), "Oslo", 3)
    assert memory.verify().ok
    done = memory.merge("retry")
    assert (
        objects(write.fact for write in done.writes) == ["Oslo", "Rome"][: 1 + (close == "discard")]
    )
    assert list(timeline(memory, predicate="LIVES_IN")) == ["Bern", "Rome", "Oslo"]


def test_merged_writes_are_still_found_by_their_own_step_time_and_key(ledger, scope, memory):
    memory.branch("side")
    side = ledger.scope(scope, actor="agent", branch="side")
    first = side.remember(object=1, step="job", key="k")
    side.remember(object=2)
    memory.merge("side")
    assert ledger.scope(scope, actor="agent").remember(object=1, step="job", key="k").repeated
    for which in ({"points": ["job"]}, {"by_actor": "agent", "until": first.recorded_at}):
        preview = memory.revert(*which.pop("points", ()), dry_run=True, **which)
        assert objects(change.fact for change in preview.diff.changes) == [1]


def test_a_merged_revert_keeps_its_author(ledger, scope, memory):
    fact = likes(memory, "tea").fact
    memory.accept(ledger.scope(scope, actor="agent").proposing().revert(1).proposal)
    assert (memory.blame(fact)[-1].actor, memory.blame(fact)[-1].merged_by) == ("agent", "tester")
    memory.revert(by_actor="agent")
    assert objects(memory.facts()) == ["tea"]


def test_reverts_that_would_undo_each_other_conflict(memory):
    likes(memory, "tea")
    memory.revert(1)
    memory.branch("side").revert(2)
    memory.revert(1)
    with pytest.raises(Conflict):
        memory.merge("side")
    memory.merge("side", resolve="theirs")
    assert objects(memory.facts()) == ["tea"]


def test_two_successors_of_one_fact_conflict(memory):
    fact = memory.remember("Standup at ten").fact
    memory.branch("side").supersede(fact, "Standup at nine")
    memory.supersede(fact, "Standup at noon")
    with pytest.raises(Conflict):
        memory.merge("side")
