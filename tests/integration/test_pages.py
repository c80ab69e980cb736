"""Pages of facts add up to the unpaged list, and their sort keys are derived like any other row."""

import gzip
import random
from contextlib import suppress

import psycopg
import pytest
from helpers import ROOT, day, lives, seeds

from everwas import Conflict, InvalidInput, Ledger, NotFound, Unavailable

LONG = "".join(random.Random(0).choices("abcdefgh", k=3_000))  # Too long for a B-tree entry.
SUBJECTS = ["Ana", "Ana B", "ana", "Émile", "\uff21", "\U0001f600", LONG + "b", LONG + "a"]
TEXTS = [None, None, "a", "B", "é", LONG + "z", LONG + "y", LONG[:300]]
FILTERS = [
    {},
    *({"status": status} for status in ("any", "scheduled", "superseded", "retracted", "expired")),
    {"subject": "Ana", "status": "any"},
    {"subject": LONG + "a", "status": "any"},
    {"subject": "Ana", "predicate": "IS"},
    {"subject": "Ana", "predicate": "IS", "status": "any"},
    {"predicate": "HAS", "status": "any"},
    {"object": 1, "status": "any"},
    {"type": "note", "where": {"odd": True}, "status": "any"},
]
KEYS = "SELECT sort_key FROM everwas.state_facts WHERE sort_key IS NOT NULL"


def in_pages(memory, limit, *, by_id=False, **arguments):
    facts = page = memory.facts(limit=limit, **arguments)
    while len(page) == limit:
        page = memory.facts(limit=limit, after=page[-1].id if by_id else page[-1], **arguments)
        facts = facts + page
    assert len(page) < limit
    return facts


def write_at_random(memory, rng, count):
    """Write facts, and move some of them by a new wording, an earlier start or a retraction."""
    written = []
    for _ in range(count):
        start = rng.choice([None, 1, 2, 3, 9_000])
        arguments = {
            "valid_from": day(start),
            "valid_to": day(start + 2) if start and rng.random() < 0.3 else None,
            "type": rng.choice([None, "note"]),
            "metadata": {"odd": rng.random() < 0.5},
        }
        with suppress(Conflict, NotFound):
            if written and rng.random() < 0.15:
                memory.retract(rng.choice(written).fact)
            elif written and rng.random() < 0.1:
                memory.revert(rng.choice(written).seq)
            elif rng.random() < 0.25:
                written.append(memory.remember(rng.choice(TEXTS[2:]), **arguments))
            else:
                triple = {
                    "subject": rng.choice(SUBJECTS[:1] * 5 + SUBJECTS),
                    "predicate": (predicate := rng.choice(["IS", "HAS"])),
                    "object": rng.randrange(3),
                    "exclusive": predicate == "IS",
                }
                written.append(memory.remember(rng.choice(TEXTS), **triple, **arguments))
        if rng.random() < 0.2:
            memory.facts(limit=1)  # The projection catches up in batches of many sizes.


@pytest.mark.parametrize("seed", seeds(range(3)))
def test_pages_add_up_to_the_list_on_both_clocks_and_on_branches(memory, seed):
    rng = random.Random(seed)
    write_at_random(memory, rng, 35)
    branch = memory.branch("b")
    write_at_random(branch, rng, 12)
    write_at_random(memory, rng, 6)
    assert len(branch.facts(status="any")) > 15
    for only in FILTERS:
        for reader in (memory, branch):
            at = rng.choice([{}, {}, {"as_of": rng.randrange(10, 25)}, {"valid_at": day(2.5)}])
            paged = in_pages(reader, rng.choice([2, 5]), by_id=rng.random() < 0.5, **only, **at)
            assert paged == reader.facts(**only, **at), (seed, only, at)
    everything = branch.facts(status="any")
    assert branch.facts(status="any", after=everything[3]) == everything[4:]
    assert memory.verify().ok


def test_a_slot_with_many_values_that_hold_is_paged(memory):
    with memory.commit() as tx:
        for n in range(70):
            tx.remember(subject="Ana", predicate="LIKES", object=n)
    slot = {"subject": "Ana", "predicate": "LIKES"}
    assert in_pages(memory, 15, **slot) == memory.facts(**slot)


def test_a_fact_keeps_its_place_as_a_cursor_though_it_changes_or_is_erased(memory):
    a, b, c = (memory.remember(text, valid_from=day(1)).fact for text in "abc")
    memory.retract(b)
    assert memory.facts(after=b) == [c]
    assert memory.facts(after=b.id, as_of=3) == [c]
    memory.erase(b)
    assert memory.facts(after=b) == [c]
    assert memory.facts(after=a.short_id, limit=5) == [c]
    assert memory.facts(limit=0) == []


def test_a_bad_limit_or_cursor_is_named(memory, ledger, scope):
    first, second = (memory.remember(text).fact for text in "ab")
    foreign = ledger.scope(f"{scope} other").remember("c").fact
    for arguments, error, words in [
        ({"limit": -1}, InvalidInput, "limit: expected a whole number"),
        ({"limit": True}, InvalidInput, "limit: expected a whole number"),
        ({"after": "next"}, InvalidInput, "after: .* is not a fact or a fact's id"),
        ({"after": 7}, InvalidInput, "after: .* is not a fact or a fact's id"),
        ({"after": foreign}, NotFound, "after: .* is not in this scope"),
        ({"after": foreign.id}, NotFound, "after: no fact in this scope"),
        ({"after": second.id, "as_of": 1}, NotFound, "after: .* is not known"),
    ]:
        with pytest.raises(error, match=words):
            memory.facts(**arguments)
    memory.erase(first)
    with pytest.raises(NotFound, match=r"after: .* has been erased"):
        memory.facts(after=first.id)


def test_sort_keys_are_stored_once_and_are_erased_replayed_and_verified(private):
    memory, sql = private.ledger.scope("s"), private.sql
    bern = lives(memory, "Bern", 1).fact
    lives(memory, "Bern", 2, metadata={"checked": True})
    lives(memory, "Faro", 3)
    lives(branch := memory.branch("b"), "Bern", 4, start=0)
    assert len(branch.facts(status="any", limit=5)) == 2

    def keys():
        return sorted(key for (key,) in sql.execute(KEYS))

    on_main = sql.execute(f"{KEYS} AND build = (SELECT min(build) FROM everwas.state_facts)")
    assert any(b"Bern" in key for (key,) in on_main)
    memory.erase(bern)
    assert (left := keys())
    assert all(b"Faro" in key for key in left)
    private.ledger.replay(projection="state")
    assert keys() == left
    assert memory.verify().ok
    for damage in ("sort_key = 'Bern' WHERE sort_key IS NULL", "sort_key = NULL"):
        sql.execute(f"UPDATE everwas.state_facts SET {damage}")
        assert "the state projection differs" in memory.verify().problem
        private.ledger.replay(projection="state")


def test_a_fact_gets_no_new_key_while_its_place_stays(private):
    memory = private.ledger.scope("s")
    for n in range(3):
        lives(memory, "Bern", n, metadata={"n": n})
        memory.facts(limit=1)
    lives(memory, "Faro", 5)
    assert len(memory.facts(status="any", limit=5)) == 2
    assert len(private.sql.execute(KEYS).fetchall()) == 2


def test_a_released_ledger_gives_pages_before_and_after_its_state_is_rebuilt(
    make_database, cli, monkeypatch
):
    monkeypatch.setattr("everwas.projections.base._QUICKLY_BUILT", 0)
    monkeypatch.setenv("EVERWAS_URL", url := make_database(bare=True))
    with psycopg.connect(url) as sql:
        dump = gzip.decompress((ROOT / "tests/format1/database.sql.gz").read_bytes())
        sql.execute(dump + b"; RESET ALL")
    assert cli("db", "upgrade").status == 0
    variants = "SELECT variant FROM everwas.builds WHERE projection = 'state' AND branch = 0"
    with Ledger.open(url) as ledger, psycopg.connect(url, autocommit=True) as sql:
        memory = ledger.scope("team/one")
        memory.remember("Said after the upgrade")
        assert in_pages(memory, 2, status="any") == (facts := memory.facts(status="any"))
        assert len(facts) > 2
        assert set(sql.execute(variants)) == {("1",)}
        ledger.catch_up()
        assert set(sql.execute(variants)) == {("2",)}
        assert in_pages(memory, 2, status="any") == facts
        assert ledger.verify().ok


def test_an_erasure_stops_at_a_projection_that_it_cannot_reach(private):
    memory = private.ledger.scope("s")
    fact = memory.remember("a secret").fact
    private.sql.execute(
        "INSERT INTO everwas.builds (scope, branch, projection, variant, serving) "
        "SELECT scope, 0, 'graph', '1', true FROM everwas.scopes"
    )
    with pytest.raises(Unavailable, match="has a graph projection"):
        memory.erase(fact)
    assert memory.facts() == [fact]
