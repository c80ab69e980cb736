"""Taking a bad fact back with all that came of it."""

import threading
from types import SimpleNamespace

import pytest
from helpers import day, objects

from everwas import Conflict, InvalidInput, Ledger, Unfinished

IBAN = {"subject": "Acme", "predicate": "IBAN"}


@pytest.fixture
def incident(ledger, scope):
    """A scraper has written a wrong account, and two agents have used it."""
    team = ledger.scope(f"{scope}/team", actor="clerk")
    team.remember(**IBAN, object="good", exclusive=True)
    ledger.scope(f"{scope}/team", actor="scraper").remember(**IBAN, object="bad", exclusive=True)

    def agent(name, run):
        return ledger.scope(f"{scope}/{name}", actor="billing", run=scope + run)

    [bad] = agent("team", "1").facts(**IBAN)
    plan = agent("seven", "1").remember("plan", derived_from=[bad]).fact
    agent("eight", "2").remember("summary", derived_from=[plan])
    agent("team", "1").remember(**IBAN, object="bad", exclusive=True)
    agent("seven", "1").remember("told")
    ledger.scope(f"{scope}/seven").remember("innocent")

    def held():
        return sorted(fact.object or fact.text for fact in ledger.facts(f"{scope}/*"))

    return SimpleNamespace(team=team, bad=bad, plan=plan, held=held, all=f"{scope}/*", agent=agent)


BEFORE = ["bad", "innocent", "plan", "summary", "told"]


def test_one_step_takes_it_all_back_and_undoes_that_again(ledger, incident):
    def undo(level, **more):
        return ledger.revert(incident.all, by_actor="scraper", cascade=level, **more)

    assert len(undo("derived", dry_run=True).scopes) == 1  # The echo named no premise.
    preview = undo("exposed", dry_run=True)
    assert len(preview.scopes) == 3 and incident.held() == BEFORE
    done = undo("exposed", expect_effect={s: o.effect for s, o in preview.scopes.items()})
    assert incident.held() == ["good", "innocent"]
    assert {each.step for each in done.scopes.values()} == {done.step}
    assert not undo("exposed").scopes
    ledger.revert(incident.all, done.step)
    assert incident.held() == BEFORE
    assert all(ledger.scope(name).verify().ok for name in done.scopes)


def test_a_cascade_follows_from_what_a_plain_revert_took(ledger, incident):
    incident.team.revert(by_actor="scraper")
    assert incident.held() == BEFORE
    incident.team.revert(by_actor="scraper", cascade="exposed")
    assert incident.held() == ["good", "innocent"]


@pytest.mark.parametrize("key", [None, "once"])
@pytest.mark.parametrize("named", [{"object": "bad"} | IBAN, IBAN])
def test_a_retraction_cascades_in_one_commit_a_scope(ledger, incident, named, key):
    head, left = incident.team.head(), ["good"] * ("object" in named) + ["innocent"]
    done = incident.team.retract(**named, cascade="exposed", key=key)
    assert incident.held() == left and incident.team.verify().ok
    again = incident.team.retract(**named, cascade="exposed", key=key)
    assert again.repeated and incident.team.head() == again.seq == done.seq == head + 1
    ledger.revert(incident.all, done.step)
    assert incident.held() == BEFORE
    incident.team.retract(**named, cascade="exposed", key=key)
    assert incident.held() == (BEFORE if key else left)


def test_a_repair_is_not_exposed_to_what_it_repairs(incident):
    fixer = incident.agent("team", "3")
    fixer.correct(fixer.get(incident.bad), object="mended")
    incident.team.retract(incident.bad, cascade="exposed", block=True)
    assert "mended" in incident.held() and "plan" not in incident.held()


def test_a_retraction_stands_though_its_run_has_seen_what_falls(incident):
    incident.agent("seven", "3").get(incident.plan)
    done = incident.agent("team", "3").retract(incident.bad, cascade="exposed")
    assert incident.held() == ["good", "innocent"] and not done.survivors and not done.notes


def test_what_cannot_cascade_is_refused(incident):
    team, bad = incident.team, incident.bad
    with pytest.raises(InvalidInput, match="range"):
        team.retract(bad, valid_from=day(1), cascade="derived")
    with pytest.raises(Conflict, match="would stay"):
        team.retract(bad, said_at=day(1), cascade="derived")
    with pytest.raises(InvalidInput, match="derived or exposed"):
        team.revert(2, cascade=True)
    with pytest.raises(InvalidInput, match="only proposes"):
        team.proposing().revert(2, cascade="derived")
    with team.commit() as tx, pytest.raises(InvalidInput, match="cascade"):
        tx.retract(bad, cascade="derived")
    assert team.retract(bad, dry_run=True).diff.changes and incident.held() == BEFORE


def test_a_preview_holds_the_cascade_to_what_it_showed(ledger, incident):
    preview = incident.team.retract(incident.bad, cascade="derived", dry_run=True)
    incident.agent("nine", "9").remember("late", derived_from=[incident.plan])
    with pytest.raises(Conflict) as refused:
        incident.team.retract(incident.bad, cascade="derived", expect_effect=preview.effect)
    assert "bad" in incident.held()
    effect = refused.value.preview.effect
    incident.team.retract(incident.bad, cascade="derived", expect_effect=effect)
    assert incident.held() == ["good", "innocent", "told"]


@pytest.mark.parametrize("after", [1, 2])
def test_a_cascade_that_was_cut_short_resumes(ledger, incident, after):
    seen = []

    def die(scope):
        seen.append(scope)
        if len(seen) == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ledger.revert(incident.all, by_actor="scraper", cascade="exposed", progress=die)
    done = ledger.revert(incident.all, by_actor="scraper", cascade="exposed")
    assert len(done.scopes) == 3 - after and done.scopes.keys().isdisjoint(seen)
    assert incident.held() == ["good", "innocent"]


def test_a_locked_scope_is_reported_and_taken_up_later(url, ledger, scope, incident):
    held, release = threading.Event(), threading.Event()

    def hold():
        with ledger.scope(f"{scope}/seven").commit():
            held.set(), release.wait(60)

    (thread := threading.Thread(target=hold)).start()
    held.wait(60)
    with Ledger.open(url, lock_timeout=0.2) as hasty, pytest.raises(Unfinished) as cut:
        hasty.scope(f"{scope}/team").retract(incident.bad, cascade="derived")
    release.set(), thread.join()
    assert list(cut.value.report.failed) == [f"{scope}/seven"] and "plan" in incident.held()
    done = incident.team.retract(incident.bad, cascade="derived")
    assert list(done.cascade.scopes) == [f"{scope}/seven"] and done.repeated
    assert incident.held() == ["good", "innocent", "told"]


@pytest.mark.parametrize("previewed", [False, True])
def test_a_write_that_lands_meanwhile_is_taken_or_reported(ledger, scope, incident, previewed):
    asked = {"by_actor": "scraper", "cascade": "exposed"}
    preview = ledger.revert(incident.all, **asked, dry_run=True)
    effects = {name: each.effect for name, each in preview.scopes.items()} if previewed else None

    def land(name):
        if name.endswith("team") and incident.team.head() == 4:
            incident.agent("nine", "9").remember("late", derived_from=[incident.plan])

    if previewed:
        with pytest.raises(Unfinished, match="landed here meanwhile"):
            ledger.revert(incident.all, **asked, expect_effect=effects, progress=land)
        ledger.revert(incident.all, **asked)
    else:
        assert "meanwhile" in ledger.revert(incident.all, **asked, progress=land).notes[0]
    assert incident.held() == ["good", "innocent"]


def test_a_write_that_is_still_uncommitted_is_waited_for(ledger, scope, incident):
    def cascade():
        incident.team.retract(incident.bad, cascade="derived")

    with incident.agent("nine", "9").commit() as tx:
        tx.remember("in flight", derived_from=[incident.plan])
        (thread := threading.Thread(target=cascade)).start()
        thread.join(1)
    thread.join()
    assert incident.held() == ["good", "innocent", "told"]


def test_a_failure_after_the_last_commit_says_what_was_stored(url, ledger, scope, incident):
    with ledger.scope(f"{scope}/nine").commit() as tx, Ledger.open(url, lock_timeout=0.2) as hasty:
        tx.remember("late", derived_from=[incident.plan])
        with pytest.raises(Unfinished, match="could not look") as cut:
            hasty.scope(f"{scope}/team").retract(incident.bad, cascade="derived")
    assert len(cut.value.report.scopes) == 3
    incident.team.retract(incident.bad, cascade="derived")
    assert incident.held() == ["good", "innocent", "told"]


def test_branches_are_left_alone_and_named(ledger, scope, incident):
    ledger.scope(f"{scope}/seven").branch("draft").remember("aside", derived_from=[incident.bad])
    trial = incident.team.branch("trial").retract(incident.bad, cascade="exposed")
    assert "stays on that branch" in trial.notes[-1] and incident.held() == BEFORE
    assert objects(ledger.scope(f"{scope}/team", branch="trial").facts()) == ["good"]
    done = incident.team.retract(incident.bad, cascade="derived")
    assert done.cascade.branches[f"{scope}/seven"] == ["draft"]


def test_a_cascade_follows_a_fact_that_a_declaration_has_respelled(ledger, scope, memory):
    bad = memory.remember(subject="Acme", predicate="account", object="bad").fact
    other = ledger.scope(scope + "/2")
    plan = other.remember("plan", derived_from=[bad]).fact
    memory.declare("IBAN", exclusive=True, aliases=["account"])
    [now] = memory.facts()
    assert memory.impact(now).derived == [plan] and other.stale() == []
    memory.retract(now, cascade="derived")
    assert other.facts() == [] and memory.verify().ok


@pytest.mark.parametrize("named", [{"object": "bad"} | IBAN, IBAN])
def test_a_retraction_is_not_taken_by_its_own_cascade(incident, named):
    """Its run has looked at what came of the fact, as whoever repairs it would."""
    incident.agent("seven", "3").facts()
    done = incident.agent("team", "3").retract(**named, cascade="exposed")
    assert incident.held() == ["good"] * ("object" in named) + ["innocent"] and not done.notes


def test_a_retraction_that_falls_does_not_widen_the_cascade(memory):
    bad = memory.remember("bad").fact
    plan = memory.remember("plan", derived_from=[bad]).fact
    memory.remember("summary", derived_from=[plan])
    memory.retract(plan, derived_from=[bad])
    preview = memory.revert(1, cascade="derived", dry_run=True)
    assert not memory.revert(1, cascade="derived", expect_effect=preview.effect).notes
    assert [fact.text for fact in memory.facts()] == ["summary"]


def test_a_cascade_follows_both_ids_that_a_pull_has_given_a_claim(
    ledger, scope, memory, private, tmp_path
):
    memory.remember("shared")
    memory.export(tmp_path / "out")
    private.ledger.clone(tmp_path / "out")
    theirs = memory.remember("bad").fact
    memory.export(tmp_path / "out")
    here, other = private.ledger.scope(scope), private.ledger.scope("other")
    ours = here.remember("bad", valid_from=day(1)).fact
    here.remember("plan", derived_from=[ours]), other.remember("summary", derived_from=[ours])
    private.ledger.scope(scope, run="r").get(ours)
    private.ledger.scope("other", run="r").remember("told")
    here.pull(tmp_path / "out")
    here.merge(here.branches()[1].name, resolve="latest")
    assert here.find("bad").id == theirs.id != ours.id
    assert here.stale() == other.stale() == private.ledger.recheck("*") == []
    assert len(here.impact(theirs).derived) == 2 and len(private.ledger.reads(fact=theirs)) == 1
    here.retract(theirs, cascade="exposed")
    assert [fact.text for fact in private.ledger.facts("*")] == ["shared"]
