"""Reads and declarations over a pattern of scopes."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from helpers import day, lives, lock_waiters, objects, seeds, wait_for
from random_teamwork import play

from everwas import Conflict, EverwasWarning, InvalidInput, Ledger, NotFound
from everwas.ledger.db.connection import Connection
from everwas.projections.state import many_scopes


def placed(facts):
    return [(fact.scope, fact) for fact in facts]


@pytest.mark.parametrize("seed", seeds(range(3)))
def test_a_pattern_reads_what_the_loop_reads(ledger, scope, seed, monkeypatch):
    monkeypatch.setattr(many_scopes, "_FEW", 2)
    rng, times = random.Random(seed), [None]
    memories = [ledger.scope(f"{scope}/{n}", actor=f"a{n % 2}") for n in range(4)]
    for n, memory in enumerate(memories):
        play(memory, 10 * seed + n, 12)
        if n % 2:
            memory.declare("IS", exclusive=False)
        times += [commit.recorded_at for commit in memory.commits()]
    ledger.scope(f"{scope}x").remember(subject="x", predicate="is", object="a")
    choices = {"subject": "x", "predicate": "is", "by_actor": "a1", "status": "any"}
    for _ in range(25):
        asked = {name: value for name, value in choices.items() if rng.random() < 0.4}
        asked |= {"as_of": rng.choice(times), "valid_at": day(rng.randrange(50))}
        expected = [fact for memory in memories for fact in memory.facts(**asked)]
        assert placed(ledger.facts(f"{scope}/*", **asked)) == placed(expected)
        paged, size = [], rng.randint(1, 6)
        while page := ledger.facts(f"{scope}/*", limit=size, after=after(rng, paged), **asked):
            assert len(page) <= size
            paged += page
        assert placed(paged) == placed(expected)
        hits = ledger.search(f"{scope}/*", "x y z", mode="keyword", limit=999, **asked)
        assert {(hit.fact.scope, hit.fact.id) for hit in hits} == {
            (f.scope, f.id) for f in expected
        }


def after(rng, facts):
    last = facts[-1] if facts else None
    return last and rng.choice([last, last.id, f"{last.scope}:{last.id}"])


def test_the_number_of_statements_does_not_grow_with_the_scopes(ledger, scope, monkeypatch):
    sent, real = [], Connection.rows
    monkeypatch.setattr(Connection, "rows", lambda *call: (sent.append(1), real(*call))[1])
    ledger.declare(f"{scope}/*", "PLAN", exclusive=True)
    counts = []
    for size in (3, 30):
        for n in range(size):
            memory = ledger.scope(f"{scope}/{size}/{n}")
            memory.remember(subject="they", predicate="plan", object="pro")
            memory.revert(memory.remember(subject="they", predicate="plan", object="free").seq)
        sent.clear()
        for as_of in (None, datetime.now(UTC)):
            found = ledger.facts(f"{scope}/{size}/*", predicate="Plan", object="pro", as_of=as_of)
            assert len(found) == size
        counts.append(len(sent))
    assert counts[0] == counts[1]


def test_an_exact_name_wins_and_a_pattern_that_fits_nothing_says_so(ledger, scope):
    lives(ledger.scope(f"{scope}/a"), "Bern")
    assert objects(ledger.facts(f"{scope}/[ab]")) == ["Bern"]
    lives(ledger.scope(f"{scope}/[ab]"), "Oslo")
    assert objects(ledger.facts(f"{scope}/[ab]")) == ["Oslo"]
    with pytest.warns(EverwasWarning, match="no scope fits"):
        assert ledger.facts(f"{scope}/z*") == []
    assert "no scope fits" in ledger.search(f"{scope}/z*", "Ana").notes[-1]
    for bad, error in (("nonsense", InvalidInput), ("0" * 32, NotFound), (7, InvalidInput)):
        with pytest.raises(error, match="after"):
            ledger.facts(f"{scope}/*", after=bad)
    with pytest.raises(InvalidInput, match="future"):
        ledger.facts(f"{scope}/*", as_of=day(9_000))


@pytest.mark.parametrize("exists", [True, False], ids=["a scope", "a scope's first commit"])
def test_a_read_of_the_past_waits_for_a_commit_in_flight(private, exists):
    memory, writing, done = private.ledger.scope("c/1"), threading.Event(), threading.Event()
    private.ledger.scope("c/1" if exists else "c/0").remember("Early")

    def write():
        with memory.commit() as tx:
            tx.remember("In flight")
            writing.set()
            done.wait(30)

    with ThreadPoolExecutor() as threads:
        threads.submit(write)
        writing.wait(30)
        reading = threads.submit(private.ledger.facts, "c/*", as_of=datetime.now(UTC))
        wait_for(lambda: lock_waiters(private.sql))
        done.set()
        assert sorted(fact.text for fact in reading.result()) == ["Early", "In flight"]


def test_also_takes_patterns_and_context_names_each_lines_scope(ledger, memory, scope):
    memory.remember("Tea for me")
    ledger.scope(f"{scope}/1").remember("Tea for them")
    lines = memory.context("tea", also=[f"{scope}/*"]).splitlines()[1:]
    assert {line.rpartition(", in ")[2] for line in lines} == {f"{scope})", f"{scope}/1)"}
    assert scope not in memory.context("tea")


def test_a_vocabulary_for_a_pattern_reaches_old_and_new_scopes(private, make_database, tmp_path):
    ledger = private.ledger

    def two_plans(memory, **first):
        memory.remember(subject="they", predicate="tier", object="free", **first)
        memory.remember(subject="they", predicate="plan", object="pro")

    two_plans(ledger.scope("c/old"))
    asked = {"exclusive": True, "aliases": ["tier"], "actor": "lead"}
    assert ledger.declare("c/*", "PLAN", dry_run=True, **asked).scopes["c/old"].diff
    assert ledger.declarations() == [] and ledger.scope("c/old").predicates() == []
    assert list(ledger.declare("c/*", "PLAN", **asked).scopes) == ["c/old"]
    assert ledger.declare("c/*", "PLAN", **asked).already == ["c/old"]
    with pytest.raises(Conflict, match="tier"):
        ledger.declare("c/*", "LEVEL", **asked)

    two_plans(ledger.scope("c/new"), expect_head=0)
    proposed = ledger.scope("c/proposed")
    proposed.accept(
        proposed.proposing().remember(subject="they", predicate="tier", object="pro").proposal
    )
    rows = [
        {"subject": "they", "predicate": "tier", "object": plan, "recorded_at": f"202{n}-01-01"}
        for n, plan in enumerate(["free", "pro"])
    ]
    (tmp_path / "h.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "declares" in ledger.scope("c/imported").import_file(tmp_path / "h.jsonl").notes[0]
    two_plans(ledger.scope("other"))
    assert [(f.predicate, f.object) for f in ledger.facts("c/*")] == [("PLAN", "pro")] * 4
    assert len(ledger.facts("other")) == 2 and ledger.verify().ok
    assert ledger.scope("c/new").commits()[0].actor == "lead"

    with Ledger.open(make_database()) as restored:
        restored.load(ledger.backup(tmp_path).path)
        assert restored.declarations() == ledger.declarations()
    ledger.undeclare("c/*", "plan")
    two_plans(ledger.scope("c/later"))
    assert len(ledger.facts("c/later")) == 2
    with pytest.raises(NotFound):
        ledger.undeclare("c/*", "plan")
