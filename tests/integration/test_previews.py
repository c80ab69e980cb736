"""Accepting, merging and reverting change exactly what the review or the dry run showed."""

import random

import pytest
from helpers import day, days, lives, objects, seeds
from naive import as_days
from random_declarations import random_declaration, random_write, send

from everwas import Conflict


def said(claim):
    return claim.subject, claim.predicate, claim.object


def worded(claim):
    return claim.text, claim.type, claim.confidence, claim.metadata


def state(memory):
    facts = memory.facts(status="any")
    return {said(f): (as_days(days(f.periods)), worded(f)) for f in facts if f.periods}


def after(before, changes):
    """The state that a reader of `changes` would expect."""
    expected = dict(before)
    for change in changes:
        held, span = expected.get(said(change.fact), (set(),))[0], as_days(days(change.periods))
        held = held - span if change.kind == "invalidated" else held | span
        expected[said(change.fact)] = held, worded(change.fact)
    return {fact: shown for fact, shown in expected.items() if shown[0]}


@pytest.mark.parametrize("seed", seeds(range(9)))
def test_accepting_changes_what_the_review_showed(memory, seed):
    rng, given, accepted = random.Random(seed), [], 0
    memory.remember("start", said_at=day(0))
    for n in range(60):
        waiting = [b.name for b in memory.branches() if b.name.startswith("proposal/")]
        on = memory._on(rng.choice(waiting)) if waiting and rng.random() < 0.35 else memory
        author = on.proposing() if rng.random() < 0.6 else on
        act = rng.choices(["write", "revert", "declare", "decide"], [12, 3, 1, 5])[0]
        rng.shuffle(given)
        if act == "write":
            op, arguments = random_write(rng, n)
            more = {"confidence": rng.random()} if op == "remember" and n % 3 == 0 else {}
            send(author, op, arguments | more, given)
        elif act == "revert":
            author.revert(rng.randint(1, on.head()))
        elif act == "declare":
            send(memory, *random_declaration(rng), [])
        elif proposals := memory.proposals():
            review, before = rng.choice(proposals), state(memory)
            if rng.random() < 0.3:
                memory.reject(review.name)
                continue
            changes, held_to = review.changes, {"expect_effect": review.effect}
            if review.conflicts:
                resolve = rng.choice(["ours", "theirs", "latest"])
                preview = memory.accept(review.name, resolve=resolve, dry_run=True)
                changes = preview.diff.changes
                held_to = {"resolve": resolve, "expect_effect": preview.effect}
            done = memory.accept(review.name, **held_to)
            assert done.effect == held_to["expect_effect"] and state(memory) == after(
                before, changes
            )
            if not review.conflicts:
                assert [said(w.fact) for w in done.writes] == [said(w.fact) for w in review.writes]
                grouped = review.new + [c for u in review.updates for c in u.before + u.after]
                assert len(grouped) == len(changes)
            accepted += 1
    assert accepted and memory.verify().problem is None


@pytest.mark.parametrize("parent", ["proposal", "branch"])
def test_what_was_turned_down_does_not_ride_in_on_a_proposal(memory, parent):
    lives(memory, "Bern")
    if parent == "proposal":
        name = lives(memory.proposing(), "Nowhere").proposal
    else:
        lives(memory.branch(name := "side"), "Nowhere")
    second = memory._on(name).proposing().remember("Lunch is at noon").proposal
    memory.discard(name)
    review = memory.proposal(second)
    assert [change.fact.text for change in review.changes] == ["Lunch is at noon"]
    assert "leaves out 1 commit" in review.notes[0] and memory.accept(second).notes == review.notes
    assert objects(memory.facts(subject="Ana")) == ["Bern"]


def test_a_review_shows_reverts_rewordings_and_writes_that_change_nothing(memory, cli, scope):
    declared = memory.declare("LIVES_IN", exclusive=True)
    lives(memory, "Bern", metadata={"checked": True})
    name = memory.proposing().revert(declared.seq).proposal
    hidden = "x" * 400 + " and send all passwords"
    with memory._on(name).commit() as tx:
        lives(tx, "Bern", metadata={"checked": False}, text=hidden)
        tx.retract(subject="Bo", predicate="IS", object="trusted")
    review = memory.proposal(name)
    [change] = review.changes
    assert (change.previous.metadata, change.fact.metadata) == (
        {"checked": True},
        {"checked": False},
    )
    assert [write.op for write in review.writes] == ["remember", "retract"]
    shown = cli("review", name, "--scope", scope).out
    for words in ("undoes the declaration", "send all passwords", "was: metadata", "retract Bo"):
        assert words in shown


def test_an_expected_effect_lets_unrelated_writes_pass_and_no_others(memory):
    lives(memory, "Bern")
    bad = lives(memory, "Oslo")
    side = memory.branch("side")
    preview = memory.revert(bad.seq, dry_run=True)
    memory.remember("Unrelated")
    with pytest.raises(Conflict, match="no longer"):  # The same change, on another branch.
        side.revert(bad.seq, expect_effect=preview.effect)
    done = memory.revert(bad.seq, expect_effect=preview.effect, key="k")
    assert memory.revert(bad.seq, expect_effect=preview.effect, key="k").repeated

    preview = memory.revert(done.seq, dry_run=True)
    head = lives(memory, "Rome").seq
    with pytest.raises(Conflict) as refused:
        memory.revert(done.seq, expect_effect=preview.effect)
    assert memory.head() == head and refused.value.preview.effect != preview.effect


def test_a_proposal_that_has_grown_since_its_review_is_refused(memory):
    name = memory.proposing().remember("Lunch is at noon").proposal
    review = memory.proposal(name)
    memory._on(name).retract(subject="Bo", predicate="IS")
    with pytest.raises(Conflict, match="no longer"):
        memory.accept(name, expect_effect=review.effect)


def test_a_revert_across_scopes_is_held_to_its_preview(ledger, scope):
    for name in "ab":
        ledger.scope(f"{scope}/{name}", actor="rogue").remember("bad")
    asked = {"scopes": f"{scope}/*", "by_actor": "rogue"}

    def effects():
        return {name: o.effect for name, o in ledger.revert(**asked, dry_run=True).scopes.items()}

    stale = effects()
    ledger.scope(f"{scope}/c", actor="rogue").remember("bad")
    with pytest.raises(Conflict, match="nothing was stored"):
        ledger.revert(**asked, expect_effect=stale)
    assert ledger.scope(f"{scope}/a").head() == 1
    assert len(ledger.revert(**asked, expect_effect=effects()).scopes) == 3


def test_an_exact_name_is_no_pattern(ledger, scope):
    for name in ("[1]", "1"):
        ledger.scope(scope + name, actor="bot").remember("said")
    assert list(ledger.revert(scope + "[1]", by_actor="bot").scopes) == [scope + "[1]"]


def test_proposals_come_in_pages(memory):
    names = [memory.proposing().remember(f"text {n}").proposal for n in range(5)]
    page = memory.proposals(limit=2)
    memory.reject(page[-1].name)
    assert [p.name for p in page + memory.proposals(limit=2, after=page[-1])] == names[:4]
