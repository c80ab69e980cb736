"""Every call that stores something is safe to send again, and a key tells nothing once erased."""

import hashlib
import os
import random
import time

import httpx
import pytest
from helpers import lives

from everwas import InvalidInput, Locked, Unavailable


def test_each_route_honours_its_key(served):
    memory = served.ledger.scope("s", actor="bot")
    lives(memory, "Bern")
    memory.branch("old")
    proposal = memory.proposing().remember("Lunch is at noon").proposal
    bodies = {
        "tag": ({"name": "v1"}, {"name": "v2"}),
        "branch": ({"name": "side"}, {"name": "other"}),
        "discard": ({"name": "old", "message": "why"}, {"message": "another reason"}),
        "reject": ({"name": proposal, "message": "why"}, {"message": "another reason"}),
        "declare": ({"predicate": "P", "exclusive": True}, {"exclusive": False}),
        "revert-scopes": ({"by_actor": "bot"}, {"message": "other"}),
        "erase": ({"subject": "Ana"}, {"subject": "Bo"}),
    }
    memory.remember(subject="Bo", object=1)
    for route, (body, other) in bodies.items():
        params = {"scopes" if route == "revert-scopes" else "scope": "s"}

        def post(body, route=route, params=params):
            url, headers = f"{served.address}/v1/{route}", {"Idempotency-Key": route}
            return httpx.post(
                url, params=params, json=body, headers=headers, trust_env=False, timeout=30
            )

        first = post(body)
        head = lives(memory, f"after {route}").seq
        again = post(body)
        assert (first.status_code, again.status_code) == (200, 200), (route, again.text)
        shown = [reply.json().get("scopes", {"s": reply.json()})["s"] for reply in (first, again)]
        assert shown[0].get("hash") == shown[1].get("hash")
        assert post(body | other).status_code == 409, route
        assert memory.head() == head
    assert "said since" in again.json()["not_reached"][0] and memory.facts(subject="Ana")


def test_an_erasure_takes_the_keys_that_tell_what_it_erases(private):
    memory, mail = private.ledger.scope("s"), "ana.silva@example.org"
    telling = [
        "welcome-ana-silva",
        "AnaSilva:2",
        f"mail/{mail}",
        hashlib.sha256(mail.encode()).hexdigest(),
    ]
    for key in [*telling, "request 7"]:
        memory.remember(subject="Ana Silva", predicate="MAIL", object=mail, key=key)
    memory.remember("Bananas are yellow", key="banana silvan")
    name = memory.proposing().remember("Hello", subject="Ana Silva", key="p").proposal
    assert name != "proposal/" + hashlib.sha256(b"main p").hexdigest()[:12]
    assert memory.erase(subject="Ana Silva").keys == len(telling)
    left = private.sql.execute("SELECT key FROM everwas.requests ORDER BY key").fetchall()
    assert [key for (key,) in left] == ["banana silvan", "p", "request 7"]
    with pytest.raises(InvalidInput, match="must not repeat"):
        memory.erase(subject="Ana Silva", key="forget Ana Silva")


def test_a_message_stays_when_an_equal_source_is_erased(memory):
    with memory.commit(message="same", source="same") as tx:
        tx.remember("In a block")
    memory.remember("Alone", message="same", source="same")
    time.sleep(0.01)
    memory.erase(sources_older_than=0.001)
    assert [(e.message, e.source) for e in memory.log()] == [("same", "[erased]")] * 2


@pytest.mark.parametrize("field", ["conversation", "turn", "role"])
@pytest.mark.parametrize("predicate", [None, "REF"])
def test_mentions_looks_into_an_object_that_is_shaped_like_a_messages(memory, field, predicate):
    place = {"conversation": "c", "turn": 1, "role": "user"} | {field: "ana@example.org"}
    memory.remember(subject="ticket", predicate=predicate, object=place)
    memory.add("Hello there")
    assert len(memory.erase(mentions="ana@example.org").facts) == 1
    assert memory.erase(mentions="user").facts == []


@pytest.mark.parametrize("call", ["tag", "branch"])
def test_nothing_is_stored_under_a_lease_that_has_run_out(memory, call):
    memory.remember("first")
    with memory.lock("work", ttl=0.01):
        time.sleep(0.02)
        with pytest.raises(Locked, match="has run out"):
            getattr(memory, call)("late")
    assert memory.tags() == [] and len(memory.branches()) == 1


def test_the_longest_names_make_a_lock(ledger):
    rng = random.Random(0)
    scope, name = ("".join(chr(rng.randrange(0x20000, 0x2A000)) for _ in range(500)) for _ in "ab")
    with ledger.scope(scope).lock(name):
        assert [
            (lock.name, lock.process.endswith(str(os.getpid()))) for lock in ledger.locks(scope)
        ] == [(name, True)]


def test_a_process_stops_once_the_schema_has_moved_on(private):
    memory = private.ledger.scope("s")
    first = lives(memory, "Bern")
    memory.facts()
    private.sql.execute("UPDATE everwas.alembic_version SET version_num = '9999'")
    for call in (
        lambda: memory.remember("In one statement"),
        lambda: memory.end(first.fact),
        lambda: memory.facts(subject="Ana", predicate="LIVES_IN"),
        lambda: memory.facts(as_of=first.recorded_at),
        lambda: memory.search("Bern"),
        lambda: memory.erase(everything=True),
    ):
        with pytest.raises(Unavailable, match=r"now at 9999.*restart this process"):
            call()
    with pytest.raises(Exception, match="works with 0001"):  # As the first release would begin.
        private.sql.execute("SELECT * FROM everwas.open_head('s', 'main', 1000)")
    assert private.sql.execute("SELECT head FROM everwas.branches").fetchall() == [(1,)]
