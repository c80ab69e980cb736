"""A hold closes every door to erasure, and only a release in this database opens them again."""

import json

import psycopg
import pytest
from helpers import git, lives, objects, tamper
from remains import pg_dump

from everwas import Conflict, InvalidInput, Ledger, NotFound, verify_export


def names(memory):
    return [hold.name for hold in memory.holds()]


def test_every_way_of_erasing_is_refused_and_writes_go_on(memory):
    fact = lives(memory, "Bern", 1, source="said", key="Ana").fact
    side = memory.branch("side")
    placed = side.hold("case 7", message="counsel's notice")
    memory.hold("audit")
    first = memory.holds()[0]
    assert (first.name, first.message, first.actor) == ("case 7", "counsel's notice", "tester")
    assert (first.seq, first.hash, side.head()) == (2, placed.hash, 1)
    for way in [
        {"fact": fact},
        {"subject": "Ana"},
        {"mentions": "nothing at all"},
        {"sources_older_than": 0.001},
        {"everything": True},
        {"everything": True, "dry_run": True},
    ]:
        with pytest.raises(Conflict, match="under the holds 'audit', 'case 7'"):
            side.erase(**way)
    memory.correct(fact, object="Basel")
    assert objects(memory.facts()) == ["Basel"]
    assert memory.release("audit").notes == ["the scope stays under 'case 7'"]
    with pytest.raises(Conflict, match="under the hold 'case 7'"):
        memory.erase(fact)
    memory.release("case 7")
    assert memory.erase(fact).facts == [fact.id] and memory.verify().ok


def test_no_revert_or_restore_lifts_a_hold_or_brings_one_back(memory):
    lives(memory, "Bern")
    placed = memory.hold("case")
    for done in (memory.revert(placed.seq), memory.restore(0), memory.revert(by_actor="tester")):
        assert "this lifts no hold; only `release` does" in done.notes
    assert names(memory) == ["case"] and memory.verify().ok
    assert "brings back no hold" in memory.revert(memory.release("case").seq).notes[0]
    assert names(memory) == [] and memory.verify().ok


def test_what_is_not_clear_is_refused_or_noted(memory):
    assert "this creates it" in memory.hold("case", key="k").notes[0]
    assert memory.hold("case", key="k").repeated
    with pytest.raises(Conflict, match="already"):
        memory.hold("case")
    with pytest.raises(NotFound, match="only under 'case'"):
        memory.release("cse")
    for refused in (lambda: memory.hold(" "), lambda: memory.proposing().release("case")):
        with pytest.raises(InvalidInput):
            refused()
    assert memory.head() == 1
    memory.release("case")
    assert "released since" in memory.hold("case", key="k").notes[0] and not memory.holds()


def test_the_database_refuses_and_verify_finds_what_its_owner_does(private):
    memory, sql = private.ledger.scope("s"), private.sql.execute
    lives(memory, "Bern", key="k")
    memory.hold("case")
    for statement, why in {
        "INSERT INTO everwas.erased SELECT scope, uuid_send(fact) FROM everwas.claims": "'case'",
        "DELETE FROM everwas.claims": "recorded as erased",
        "DELETE FROM everwas.requests": "'case'",
        "DELETE FROM everwas.scopes": "'case'",
        "DELETE FROM everwas.holds": "that the last commit releases",
        "UPDATE everwas.holds SET name = 'other'": "immutable",
        "TRUNCATE everwas.holds": "immutable",
    }.items():
        with pytest.raises(psycopg.Error, match=why):
            sql(statement)
    tamper(private.sql, "DELETE FROM everwas.holds")
    assert "hold of commit #2 is gone" in memory.verify().problem
    memory.erase(everything=True)
    assert memory.verify().problem == "commit #3 erases under the hold of commit #2"


def test_a_pull_brings_a_hold_and_neither_lifts_it_nor_erases_under_it(ledger, memory, tmp_path):
    hub, copy = tmp_path / "hub.git", ledger.scope(f"copy of {tmp_path}")
    git(tmp_path, "init", "-q", "--bare", "-b", "main", hub)
    lives(memory, "Oslo", 1)
    memory.erase(mentions="Oslo")
    fact = lives(memory, "Bern", 2).fact
    memory.hold("case")
    memory.push(hub)
    name = f"copy of {tmp_path}"
    assert "is in force here" in ledger.clone(hub, scope=name).notes[0]
    memory.release("case")
    memory.push(hub)
    assert "until it is released here" in copy.pull(hub).notes[0]
    memory.erase(fact)
    memory.push(hub)
    for door in (lambda: copy.pull(hub), lambda: ledger.clone(hub, scope=name)):
        with pytest.raises(Conflict, match="under the hold 'case'"):
            door()
    assert objects(copy.facts()) == ["Bern"] and copy.verify().ok
    copy.release("case")
    assert copy.pull(hub).erased and not copy.facts() and not copy.holds() and copy.verify().ok
    ledger.clone(hub, scope=f"{name} 2")
    assert not ledger.scope(f"{name} 2").holds() and ledger.scope(f"{name} 2").verify().ok


@pytest.mark.slow
def test_a_hold_outlasts_the_pull_that_sets_its_commit_aside(ledger, memory, scope, tmp_path):
    lives(memory, "Bern", 1)
    memory.export(tmp_path)
    ledger.clone(tmp_path, scope=f"{scope} copy")
    (copy := ledger.scope(f"{scope} copy")).hold("case")
    lives(memory, "Oslo", 2)
    memory.export(tmp_path)
    [aside] = copy.pull(tmp_path).diverged
    copy.discard(aside)
    assert names(copy) == ["case"] and copy.verify().ok
    copy.release("case")
    assert copy.erase(subject="Ana").facts and copy.verify().ok


@pytest.mark.slow
def test_a_backup_keeps_holds_and_a_released_one_can_be_erased(private, make_database, tmp_path):
    memory = private.ledger.scope("s")
    lives(memory, "Bern")
    memory.hold("Zqx v. Acme", message="about Zqx")
    memory.release("Zqx v. Acme")
    memory.export(tmp_path / "pages")
    assert memory.erase(mentions="Zqx").texts == 3 and "Zqx" not in pg_dump(private.url)
    memory.hold("case", message="why")
    memory.export(tmp_path / "pages")
    assert verify_export(tmp_path / "pages").ok
    path = private.ledger.backup(tmp_path).path
    with Ledger.open(make_database()) as other:
        other.load(path)
        assert other.scope("s").holds() == memory.holds() and other.verify().ok
        with pytest.raises(Conflict, match="under the hold 'case'"):
            other.load(path)


def test_on_the_command_line(cli, scope):
    assert "there is no scope" in cli("hold", "case", "--scope", scope).err
    cli("remember", "a fact", "--scope", scope)
    assert "places the hold 'case'" in cli("hold", "case", "--scope", scope, "--message", "why").out
    cli("retain", "--scope", scope, "--sources", "90d")
    refused = cli("erase", "--everything", "--scope", scope)
    assert refused.status == 2 and "under the hold 'case'" in refused.err
    shown = " ".join(cli("status", "--scope", scope).out.split())
    assert "case" in shown and "sources for 90d suspended by a hold" in shown
    [lag, *_] = json.loads(cli("status", "--scope", scope, "--json").out)
    assert (lag["holds"][0]["message"], lag["retention"]["sources"]) == ("why", 90 * 86_400)
    assert "keep only sources for 90d" in cli("release", "case", "--scope", scope).out
    assert "No hold" in cli("holds", "--scope", scope).out
    assert "drops the rule" in cli("retain", "--scope", scope).out
    assert "keeps everything" in cli("retention", "--scope", scope).out
