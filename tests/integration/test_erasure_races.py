"""An erasure looks without the scope's lock. What is written meanwhile must not escape it."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from helpers import day, lives, seeds, wait_for
from hosted import bag_of_words
from remains import pg_dump

from everwas import Conflict, Embedder, InvalidInput, Ledger, NotFound
from everwas.ledger.erasure.survey import Survey
from everwas.projections import erase as scrub
from everwas.projections.search import erasing

MARKER = "Zqxmarker"


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs the next of its functions each time that an erasure is about to take the lock."""
    waiting, lock = [], scrub.unit_of_work

    def late(*arguments):
        if waiting:
            waiting.pop(0)()
        return lock(*arguments)

    monkeypatch.setattr(scrub, "unit_of_work", late)
    return waiting


@pytest.fixture
def surveys(monkeypatch):
    """Lists the surveys of a whole scope, and compares each erasure's with one under the lock."""
    made, carry_out = [], scrub.carry_out

    def checked(writer, survey, meta):
        whole = Survey(writer.session, survey.head, survey._asked)
        assert survey.erasure == whole.erasure
        assert (survey.facts, survey.commits()) == (whole.facts, whole.commits())
        assert survey.kinds_of_names == whole.kinds_of_names
        return carry_out(writer, survey, meta)

    monkeypatch.setattr(scrub, "carry_out", checked)
    monkeypatch.setattr(scrub, "Survey", lambda *given: made.append(1) or Survey(*given))
    return made


def test_new_writes_are_erased_without_looking_at_the_scope_again(private, meanwhile, surveys):
    with Ledger.open(private.url, embedder=Embedder("words", bag_of_words)) as ledger:
        memory = ledger.scope("s")
        known = lives(memory, MARKER, 1).fact
        memory.remember("kept")

        def write():
            memory.reconfirm(known, source="said again")
            memory.remember(f"new {MARKER}", metadata={"who": MARKER}, key=f"k {MARKER}")
            memory.remember("kept too", source=MARKER)
            memory.branch("side", key=f"b {MARKER}").remember(f"aside {MARKER}")
            ledger.scope("s", run="r").facts(predicate=MARKER)
            ledger.catch_up()

        meanwhile.append(write)
        done = memory.erase(mentions=MARKER)
        assert (len(done.facts), done.keys, len(surveys)) == (3, 2, 1)
        dump = pg_dump(private.url).lower()
        assert MARKER.lower() not in dump and "said again" not in dump
        assert {fact.text for fact in memory.facts()} == {"kept", "kept too"}
        assert ledger.verify().ok


def test_an_old_fact_that_comes_to_match_goes_with_its_past(memory, meanwhile, surveys):
    old = [memory.remember(subject="Bo", predicate="HAS", object=n, source=n) for n in range(1, 8)]
    meanwhile += [lambda o=o: memory.remember(MARKER, **triple(o.fact)) for o in old]
    done = memory.erase(mentions=MARKER)
    # Each survey was outdated, so the last one was made under the lock.
    assert len(done.facts) == len(surveys) == 5
    assert [e.source for e in memory.log()[:7]] == ["[erased]"] * 5 + [6, 7]


def test_a_fact_that_is_merged_under_another_spelling_meanwhile_goes(memory, meanwhile, surveys):
    memory.remember("kept")
    fact = lives(draft := memory.branch("draft"), MARKER).fact
    memory.declare("HOME", exclusive=False, aliases=[fact.predicate])
    meanwhile.append(lambda: memory.merge("draft"))
    assert len(memory.erase(fact).facts) == len(surveys) == 2
    assert [f.text for f in memory.facts()] == [f.text for f in draft.facts()] == ["kept"]


def triple(fact):
    return {"subject": fact.subject, "predicate": fact.predicate, "object": fact.object}


def test_a_hold_or_a_new_write_that_comes_in_time_saves_a_fact(memory, meanwhile, surveys):
    saved, lost = (memory.remember(text).fact for text in ("saved", "lost"))
    meanwhile.append(lambda: memory.hold("case"))
    with pytest.raises(Conflict, match="'case'"):
        memory.erase(everything=True)
    memory.release("case")
    meanwhile.append(lambda: memory.reconfirm(saved))
    assert memory.erase(older_than=0.000_001, dry_run=True).facts == sorted([saved.id, lost.id])
    with pytest.MonkeyPatch.context() as patch:
        cutoff = memory.commits(last=1)[0].recorded_at
        patch.setattr("everwas.api.client.erasure.ago", lambda *_: cutoff)
        assert memory.erase(older_than="1d").facts == [lost.id]


@pytest.mark.slow
def test_lengths_are_summed_again_in_batches_and_later_after_a_crash(private, monkeypatch):
    memory = private.ledger.scope("s")
    for n in range(3):
        memory.remember(f"a text of some length {n}")
    private.ledger.catch_up()
    totals = "SELECT array_agg(total_length ORDER BY doc) FROM everwas.documents"
    [[[one, two, three]]] = private.sql.execute(totals).fetchall()
    with monkeypatch.context() as patch:
        patch.setattr(scrub, "sum_lengths_again", lambda *_: False)
        memory.erase(mentions="length 0")
    assert private.sql.execute(totals).fetchone() == ([one, two, three],) and memory.verify().ok
    monkeypatch.setattr(erasing, "_DOCUMENTS_AT_ONCE", 2)
    memory.erase(mentions="length 1")
    assert private.sql.execute(totals).fetchone() == ([0, 0, one],) and memory.verify().ok


def act(ledger, scope, rng):
    """One random call, which has the marker in a random place about half of the time."""
    main = ledger.scope(scope)
    memory = ledger.scope(scope, branch=rng.choice(main.branches()).name)
    facts = memory.facts(status="any")

    def word():
        return rng.choice([MARKER, *"abcdefg"]) + rng.choice(["", " word"])

    def said():
        fields = rng.sample(["source", "message", "key"], rng.randrange(3))
        return {name: f"{word()} {rng.randrange(999)}" for name in fields}

    def claim():
        wording = rng.choice([{}, {"text": word()}, {"metadata": {"m": word()}}, {"type": word()}])
        named = {"subject": rng.choice(["Ana", "Bo"]), "predicate": rng.choice(["P", "Q"])}
        return named | wording | {"object": word(), "said_at": day(rng.randrange(9))}

    def twice():
        first = claim()
        with memory.commit() as tx:
            tx.remember(**first | {"text": word()})
            tx.remember(**first | {"metadata": {"n": rng.random()}, "said_at": day(0)})

    calls = [
        *[lambda: memory.remember(**claim(), **said(), exclusive=rng.random() < 0.3)] * 5,
        twice,
        lambda: memory.reconfirm(rng.choice(facts), **said()),
        lambda: memory.supersede(rng.choice(facts), object=word(), **said()),
        lambda: memory.retract(rng.choice(facts), **said()),
        lambda: memory.revert(rng.randint(1, memory.head()), **said()),
        lambda: memory.add(word(), extract="verbatim", **said()),
        lambda: main.branch(f"b{rng.randrange(3)}"),
        lambda: main.merge(f"b{rng.randrange(3)}", resolve="both"),
        lambda: main.declare("P", exclusive=True, aliases=["Q"]),
        lambda: main.alias(*rng.choice([("Ana", ["Bo"]), ("Bo", ["Ana"]), ("a", [MARKER])])),
        lambda: ledger.scope(scope, run=word()).search(word()),
        lambda: ledger.catch_up(scope),
    ]
    with suppress(Conflict, InvalidInput, NotFound, IndexError):
        rng.choice(calls)()


@pytest.mark.parametrize("seed", seeds(range(6)))
def test_the_tail_adds_just_what_a_look_under_the_lock_finds(
    ledger, memory, scope, meanwhile, surveys, seed
):
    rng = random.Random(seed)
    lives(memory, "Bern")
    for _ in range(3):
        for _ in range(8):
            act(ledger, scope, rng)
        meanwhile[:] = [lambda: [act(ledger, scope, rng) for _ in range(4)]] * 2
        some = [fact.id for fact in memory.facts(status="any")[:2]]
        ways = {"mentions": MARKER, "subject": "Ana", "fact": some, "everything": True}
        ways |= {"sources_older_than": 0.02, "older_than": 0.1}
        way = rng.choice([*ways, "mentions"])
        memory.erase(**{way: ways[way]})
        assert memory.verify().problem is None


@pytest.mark.slow
def test_writers_go_on_while_an_erasure_waits_for_a_slow_builder(private):
    private.ledger.scope("s").remember(MARKER)
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with Ledger.open(private.url, lock_timeout=30) as ledger, ThreadPoolExecutor() as pool:
        with private.sql.transaction():
            private.sql.execute("SELECT everwas.lock_build(1, 0, 60000)")
            call = pool.submit(ledger.scope("s").erase, mentions=MARKER)
            wait_for(lambda: private.sql.execute(waiting).fetchone() == (1,))
            late = private.ledger.scope("s").remember(f"late {MARKER}").fact
            assert not call.done()
        assert late.id in call.result().facts and ledger.verify().ok
