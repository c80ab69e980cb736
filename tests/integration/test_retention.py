"""Erasing by age: when it is asked for, and by a policy that the workers carry out."""

import threading

import psycopg
import pytest
from helpers import days_ahead, lives, objects, wait_for
from remains import pg_dump

from everwas import InvalidInput, Ledger, Locked
from everwas.api.client.internals import runtime_of
from everwas.projections import erase as scrub
from everwas.workers import notifier, process, retention


def texts(memory):
    return {fact.text for fact in memory.facts(status="any")}


def test_the_last_write_on_any_branch_and_in_any_spelling_decides(private):
    memory = private.ledger.scope("s")
    said = {text: memory.remember(text).fact for text in ("old", "again", "aside")}
    for subject in ("Ana", "Bo"):
        memory.remember(subject=subject, predicate="boss", object="Zqx" + subject)
    days_ahead(private.sql, 40)
    memory.reconfirm(said["again"])
    memory.branch("side").reconfirm(said["aside"])
    memory.declare("REPORTS_TO", exclusive=True, aliases=["boss"])
    memory.remember(subject="Bo", predicate="REPORTS_TO", object="ZqxBo")
    memory.remember("new, of long ago", said_at="2020-01-01")
    done = memory.erase(older_than="30d")
    assert said["old"].id in done.facts and len(done.facts) == 3
    left = {"again", "aside", "new, of long ago", "Bo boss ZqxBo", "Bo REPORTS_TO ZqxBo"}
    assert texts(memory) == left and "ZqxAna" not in pg_dump(private.url)
    assert memory.erase(older_than="30d").seq is None and memory.verify().ok


def test_a_policy_for_sources_takes_verbatim_messages_too(private):
    memory = private.ledger.scope("s")
    memory.add("My card is 4111 1111", extract="verbatim")
    memory.remember("Pays by card", source="My card is 4111 1111")
    private.ledger.catch_up()
    days_ahead(private.sql, 91)
    memory.add("Hello again", extract="verbatim")
    [note] = memory.erase(sources_older_than="90d", dry_run=True).notes
    assert "leaves 1 verbatim message" in note
    memory.retain(sources="90d")
    assert memory.retention().applied_at is None
    private.ledger.catch_up()
    assert texts(memory) == {"Pays by card", "Hello again"}
    assert "4111 1111" not in pg_dump(private.url) and memory.verify().ok
    [last] = memory.commits(last=1)
    assert (last.actor, last.step, memory.retention().error) == ("retention", "retention", None)
    private.ledger.catch_up()
    assert memory.head() == last.seq and memory.retention().applied_at > last.recorded_at


def test_an_ended_fact_is_kept_for_that_long_after_it_ended(private):
    memory, catch_up = private.ledger.scope("s"), private.ledger.catch_up
    memory.retain(ended="30d", facts="365d")
    lives(memory, "Bern")
    memory.remember("lapses", ttl="20d")
    memory.remember("planned", valid_from="2200-01-01")
    memory.retract(memory.remember("wrong").fact)
    memory.proposing().remember("proposed")
    memory.reject(memory.proposing().remember("rejected").proposal)
    days_ahead(private.sql, 40)
    lives(memory, "Oslo")
    catch_up()
    holding = {"planned", "Ana LIVES_IN Oslo"}
    assert texts(memory) == holding | {"lapses", "Ana LIVES_IN Bern"}
    dump = pg_dump(private.url)
    assert '"text":"proposed"' in dump and '"text":"rejected"' not in dump
    days_ahead(private.sql, 71)
    catch_up()
    assert texts(memory) == holding
    days_ahead(private.sql, 366)
    catch_up()
    assert objects(memory.facts(status="any")) == ["Oslo"] and memory.verify().ok


def test_a_hold_suspends_a_policy_and_much_goes_in_several_commits(private, monkeypatch):
    monkeypatch.setattr(retention, "_AT_ONCE", 2)
    memory = private.ledger.scope("s")
    for n in range(5):
        memory.remember(f"fact {n}")
    memory.hold("case")
    assert "under 'case'" in memory.retain(facts="1d").notes[0]
    days_ahead(private.sql, 2)
    private.ledger.catch_up()
    assert len(memory.facts()) == 5 and memory.retention().error is None
    released = memory.release("case")
    private.ledger.catch_up("s")
    assert not memory.facts() and memory.head() == released.seq + 3 and memory.verify().ok


@pytest.mark.slow
def test_a_policy_that_is_withdrawn_in_time_erases_nothing(private, monkeypatch):
    memory, lock = private.ledger.scope("s"), scrub.unit_of_work
    memory.remember("kept")
    memory.retain(facts="1d")
    days_ahead(private.sql, 2)
    monkeypatch.setattr(scrub, "unit_of_work", lambda *given: memory.retain() and lock(*given))
    private.ledger.catch_up()
    assert texts(memory) == {"kept"} and memory.retention() is None


@pytest.mark.slow
def test_a_worker_carries_it_out_and_a_failure_shows_in_status(private):
    memory, stop = private.ledger.scope("s"), threading.Event()
    memory.remember("old")
    memory.retain(facts="1d")
    days_ahead(private.sql, 2)
    with Ledger.open(private.url, lock_timeout=0.05) as ledger:
        with private.sql.transaction():
            private.sql.execute("UPDATE everwas.scopes SET turn = turn")
            with pytest.raises(Locked):
                ledger.catch_up()
        assert "lock" in ledger.status()[0].retention.error
    days_ahead(private.sql, 3)
    runtime = runtime_of(private.ledger)
    serving = runtime.extractor, runtime.registry, None, 1, stop
    (worker := threading.Thread(target=process.serve, args=serving)).start()
    try:
        wait_for(lambda: memory.retention().applied_at)
    finally:
        stop.set()
        worker.join()
    assert not memory.facts() and memory.retention().error is None


@pytest.mark.slow
def test_a_ledger_with_workers_of_its_own_carries_it_out(private, monkeypatch):
    monkeypatch.setattr(notifier, "_RETENTION_SECONDS", 0.05)
    with Ledger.open(private.url, workers=True) as ledger:
        (memory := ledger.scope("s")).remember("old")
        days_ahead(private.sql, 2)
        memory.retain(facts="1d")
        wait_for(lambda: memory.retention().applied_at)
        assert not memory.facts()


@pytest.mark.slow
def test_a_policy_is_in_a_backup_and_nothing_but_retain_sets_one(private, make_database, tmp_path):
    memory = private.ledger.scope("s")
    memory.remember("a fact")
    with pytest.raises(InvalidInput, match=r"facts: .* not a positive duration"):
        memory.retain(facts="soon")
    made = memory.retain(sources="90d", facts="365d")
    assert "only `retain`" in memory.revert(made.seq).notes[0]
    assert "ended facts" not in memory.retain(sources="30d", ended="1d").notes[0]
    memory.export(tmp_path / "pages")
    assert "only `retain`" in private.ledger.clone(tmp_path / "pages", scope="copy").notes[0]
    assert private.ledger.scope("copy").retention() is None
    with Ledger.open(make_database()) as other:
        [note] = other.load(private.ledger.backup(tmp_path).path).notes
        assert "sources for 30d, ended facts for 1d" in note
        assert other.scope("s").retention() == memory.retention()


def test_reads_age_out_but_not_under_a_hold(private):
    ledger, agent = private.ledger, private.ledger.scope("s", run="r")
    agent.remember("a fact")
    agent.search("old query")
    agent.retain(reads="30d")
    agent.hold("case")
    days_ahead(private.sql, 31)
    agent.search("new query")
    ledger.catch_up()
    for statement in ("DELETE FROM everwas.reads", "UPDATE everwas.reads SET asked = NULL"):
        with pytest.raises(psycopg.Error, match="'case'"):
            private.sql.execute(statement)
    assert [read.query for read in ledger.reads("r")] == ["old query", "new query"]
    agent.release("case")
    ledger.catch_up()
    assert [read.query for read in ledger.reads("r")] == ["new query"] and texts(agent)
