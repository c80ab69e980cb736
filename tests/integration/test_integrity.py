"""Immutability, the hash chain, erasable content, and rebuilding what is derived."""

import hmac
import json

import psycopg
import pytest
from helpers import day, lives, objects, timeline

LOG = ["commits", "writes", "events"]
TIP = ["tip_slots", "tip_facts", "tip_periods"]
STATE = ["state_facts", "state_periods"]


@pytest.fixture
def story(private):
    memory = private.ledger.scope("s")
    lives(memory, "secret Bern", 1, source="secret source", text="secret text", type="secret type")
    lives(memory, "secret Oslo", 5, message="secret message", metadata={"secret": 1}, key="secret")
    lives(memory, "secret Nice", 9, start=40)
    assert memory.verify().ok
    return memory


def dump(sql, table):
    return sorted(
        row
        for (row,) in sql.execute(f"SELECT (to_jsonb(t) - 'build')::text FROM everwas.{table} t")
    )


def test_the_database_refuses_to_change_the_log_or_its_content(private, story):
    for table in [*LOG, "claims", "contents"]:
        for statement in ("UPDATE {} SET scope = scope", "DELETE FROM {}", "TRUNCATE {}"):
            with pytest.raises(psycopg.errors.RestrictViolation):
                private.sql.execute(statement.format(f"everwas.{table}"))
    assert story.verify().ok


def test_what_people_said_is_only_in_the_erasable_tables(private, story):
    story.facts()
    for table in LOG + TIP + STATE:
        # A sort key holds the start of a fact's words, and an erasure clears it.
        kept = (json.loads(row) | {"sort_key": None} for row in dump(private.sql, table))
        rows = " ".join(map(json.dumps, kept))
        assert rows and "secret" not in rows and b"secret".hex() not in rows and "Ana" not in rows


def test_equal_words_leave_no_equal_trace_in_the_log(private):
    for name in "ab":
        lives(private.ledger.scope(name), "Bern", text="words", source="words")
    for column in ("fact", "slot", "claim", "wording", "source"):
        query = f"SELECT count(DISTINCT {column}) FROM everwas.writes"
        assert private.sql.execute(query).fetchone() == (2,)


def test_a_claims_body_and_digest_are_those_that_the_format_page_defines(private):
    memory, odd = private.ledger.scope("s"), 'Zoë "z"\n\u2028\\🙂'
    claims = [{"text": odd}, {"subject": odd, "predicate": odd, "object": {"b": [1.5], "a": odd}}]
    for claim in claims:
        memory.remember(**claim)
        with private.ledger.scope("t").commit() as tx:
            tx.remember(**claim)
    spelled = {"sort_keys": True, "ensure_ascii": False, "separators": (",", ":")}
    rows = private.sql.execute("SELECT body, salt, digest FROM everwas.claims").fetchall()
    assert sorted(row[0] for row in rows) == sorted(json.dumps(c, **spelled) for c in 2 * claims)
    for body, salt, digest in rows:
        assert digest == hmac.digest(salt, body.encode(), "sha256")


def test_replay_rebuilds_every_derived_table_from_the_log(private, story):
    story.correct(story.find("Oslo"), "reworded", object="Orly", said_at=day(12))
    private.ledger.catch_up()
    before = {table: dump(private.sql, table) for table in TIP + STATE}
    private.sql.execute(f"TRUNCATE {', '.join(f'everwas.{table}' for table in TIP + STATE)}")
    replayed = private.ledger.replay()
    assert (replayed.scopes, replayed.commits) == (1, 4)
    assert {table: dump(private.sql, table) for table in TIP + STATE} == before


def test_replay_repairs_a_damaged_projection_and_tip(private, story):
    right = timeline(story)
    for table in ("state_periods", "tip_periods"):
        private.sql.execute(f"UPDATE everwas.{table} SET valid_from = '1990-01-01'")
    assert timeline(story) != right
    private.ledger.replay("s")
    with story.commit() as tx:
        assert timeline(story) == timeline(tx) == right


def test_a_projection_of_another_version_is_rebuilt_by_the_next_read(private, story):
    right = story.facts(status="any")
    private.sql.execute("UPDATE everwas.builds SET variant = '0'; TRUNCATE everwas.state_facts")
    assert story.facts(status="any") == right


def test_a_read_catches_up_only_as_far_as_it_needs(private, story):
    assert objects(story.facts(as_of=2)) == ["secret Oslo"]
    assert private.sql.execute("SELECT checkpoint FROM everwas.builds").fetchall() == [(2,)]
